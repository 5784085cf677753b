"""p(z) on a grid of redshifts, as template fits give it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from ..errors import CubanzError
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_planes, to_tiles
from .base import Pdfs, numbers
from .qp import QpLayout

BLUR_UNIT = 0.02  # the blur, over 1 + z, for a factor of 2. Saved models hold factors in this unit
NEGLIGIBLE = 1e-4  # of a kernel's peak: beyond 4.3σ of a Gaussian


def band_matrix(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    """The matrix without its negligible entries, and its bandwidth: the furthest of the rest from the diagonal."""
    matrix = np.where(matrix > NEGLIGIBLE * matrix.max(axis=0), matrix, 0).astype(np.float32)
    return matrix, int(np.abs(np.subtract(*np.nonzero(matrix))).max())


@lru_cache(maxsize=8)
def _blur(nodes: bytes, width: float) -> tuple[np.ndarray, int]:
    """Spreads each node's probability by width × (1 + z), and a tenth of it three times as far.

    Gives the matrix, which keeps all the probability on the grid, and its bandwidth.
    """
    z = np.frombuffer(nodes, np.float32).astype(float)
    distance = (z[:, None] - z) / (max(width, 1e-9) * (1 + z))
    kernel = 0.9 * np.exp(-0.5 * distance**2) + 0.1 / 3 * np.exp(-0.5 * (distance / 3) ** 2)
    cells = np.gradient(z)
    cells[[0, -1]] /= 2
    return band_matrix(kernel * cells / (cells @ kernel))


class Grids(Pdfs):
    """Each p(z) is linear between the nodes `z`, and zero outside them."""

    LINEAR = True

    def __init__(self, z: np.ndarray, tiles: np.ndarray, rows: int) -> None:
        self.z = z
        self._tiles = tiles
        self._rows = rows
        self.ancillary = {}

    @classmethod
    def of(cls, z: np.ndarray, densities: np.ndarray) -> Self:
        """From an array of shape (galaxies, nodes), at any scale."""
        z = numbers(z, "redshifts")
        densities = numbers(densities, "densities")
        if z.ndim != 1 or len(z) < 2 or densities.shape[1:] != z.shape or not (np.diff(z) > 0).all():
            raise CubanzError("Grids take two or more rising redshifts, and an array of shape (galaxies, redshifts).")
        with np.errstate(invalid="ignore", divide="ignore"):
            planes = densities.T / np.trapezoid(densities, z)
        return cls(np.ascontiguousarray(z, np.float32), to_tiles(planes), len(densities))

    @property
    def densities(self) -> np.ndarray:
        """p(z) at each of `z`, of shape (galaxies, nodes). NaN for a galaxy with no estimate."""
        return to_planes(self._tiles, self._rows).T

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        starts = BLOCK * np.cumsum([0] + [len(part._tiles) for part in parts])
        whole = cls(parts[0].z, np.concatenate([part._tiles for part in parts]), sum(map(len, parts)))
        if any(len(part) % BLOCK for part in parts[:-1]):
            rows = np.concatenate([start + np.arange(len(part)) for start, part in zip(starts, parts, strict=False)])
            whole._tiles = kernels.take_lanes(whole._tiles, rows)
        return whole

    def __len__(self) -> int:
        return self._rows

    def _form(self) -> str:
        return f"each at {len(self.z):,} redshifts from {self.z[0]:g} to {self.z[-1]:g}"

    def _take(self, rows: slice | np.ndarray) -> Self:
        chosen = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.arange(len(self))[rows]
        return type(self)(self.z, kernels.take_lanes(self._tiles, chosen), len(chosen))

    def _values(self, points: np.ndarray, cumulative: bool) -> np.ndarray:
        return kernels.grid_values(self._tiles, self.z, len(self), points, cumulative)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return kernels.grid_quantiles(self._tiles, self.z, len(self), levels)

    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        densities = self.densities
        return np.broadcast_to(self.z, densities.shape), densities

    def erase(self, rows: np.ndarray) -> None:
        block, lane = np.divmod(np.flatnonzero(rows), BLOCK)
        self._tiles[block, :, lane] = np.nan

    def widened(self, factor: float) -> Self:
        """Above 1, blurred by 0.02 (factor - 1)(1 + z). Below 1, raised to the power of 1 / factor²."""
        tiles = self._tiles
        if factor < 1:
            with np.errstate(invalid="ignore"):
                tiles = np.maximum(
                    (tiles / tiles.max(axis=1, keepdims=True)) ** np.float32(factor**-2), np.float32(1e-20)
                )
        matrix, bandwidth = _blur(self.z.tobytes(), BLUR_UNIT * max(factor - 1, 0))
        return type(self)(self.z, kernels.blurred_grids(tiles, self.z, matrix, bandwidth), len(self))

    def mode(self) -> np.ndarray:
        peaks = np.where(np.isnan(self._tiles[:, 0]), np.nan, self.z[self._tiles.argmax(axis=1)])
        return peaks.ravel()[: len(self)]

    def qp_layout(self) -> QpLayout:
        densities = self.densities
        densities = np.where(np.isfinite(densities).all(axis=1, keepdims=True), densities, 1 / np.ptp(self.z))
        meta = {"pdf_name": np.array([b"interp"]), "xvals": self.z[None].astype(float)}
        return QpLayout(meta=meta, data={"yvals": densities})
