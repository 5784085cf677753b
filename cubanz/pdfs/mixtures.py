"""p(z) as Gaussian mixtures, as networks give it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..errors import CubanzError
from ..kernels.loader import kernels
from .base import Pdfs, numbers
from .qp import QpLayout

# Where the p(z) of a galaxy with no estimate ends. qp finds quantiles on one grid that spans all the mixtures of a
# file, so a higher end would coarsen those of the other galaxies.
BROAD_TOP = 2.0
KNOT_OFFSETS = np.linspace(-4, 4, 17, dtype=np.float32)  # in widths from each mean; two peaks are over a width apart
KNOT_GAP = 0.02  # in the narrowest width. Between closer knots, rounding would decide whether p(z) rises


class Mixtures(Pdfs):
    """Gaussian mixtures, held as one float32 array of shape (3, parts, galaxies): weights, means and widths."""

    def __init__(self, batch: np.ndarray) -> None:
        self.batch = np.ascontiguousarray(numbers(batch, "mixtures", np.float32))
        self.ancillary = {}
        if self.batch.ndim != 3 or len(self.batch) != 3 or not self.batch.shape[1]:
            raise CubanzError(f"Mixtures take an array of shape (3, parts, galaxies), not {self.batch.shape}.")

    @property
    def weights(self) -> np.ndarray:
        """Each Gaussian's weight, of shape (galaxies, parts). NaN for a galaxy with no estimate."""
        return self.batch[0].T

    @property
    def means(self) -> np.ndarray:
        """Each Gaussian's mean, of shape (galaxies, parts). NaN for a galaxy with no estimate."""
        return self.batch[1].T

    @property
    def stds(self) -> np.ndarray:
        """Each Gaussian's standard deviation, of shape (galaxies, parts). NaN for a galaxy with no estimate."""
        return self.batch[2].T

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.batch for part in parts], axis=2))

    def __len__(self) -> int:
        return self.batch.shape[2]

    def _form(self) -> str:
        return f"each a {self.batch.shape[1]}-Gaussian mixture"

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.batch[:, :, rows])

    def _values(self, points: np.ndarray, cumulative: bool) -> np.ndarray:
        return kernels.mixture_values(self.batch, points, cumulative)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return kernels.mixture_quantiles(self.batch, levels)

    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        z = self.means[:, :, None] + self.stds[:, :, None] * KNOT_OFFSETS
        z = np.maximum(z.reshape(len(self), -1), 0, order="C")
        z.sort(axis=1)
        gaps = np.arange(z.shape[1], dtype=np.float32) * (KNOT_GAP * self.stds.min(axis=1, keepdims=True))
        z = np.maximum.accumulate(z - gaps, axis=1) + gaps
        return z, self.pdf(z)

    def erase(self, rows: np.ndarray) -> None:
        self.batch[:, :, rows] = np.nan

    def widened(self, factor: float) -> Self:
        return type(self)(self.batch * np.array([1, 1, factor], np.float32)[:, None, None])

    def mode(self) -> np.ndarray:
        return kernels.mixture_modes(self.batch)

    def qp_layout(self) -> QpLayout:
        from .truncation import above_zero, broad_mixture  # scipy is slow to import

        batch = above_zero(self.batch)
        batch[:, :, ~np.isfinite(batch).all(axis=(0, 1))] = broad_mixture(batch.shape[1], BROAD_TOP)
        weights, means, stds = batch
        return QpLayout(
            meta={"pdf_name": np.array([b"mixmod"])}, data={"weights": weights.T, "means": means.T, "stds": stds.T}
        )
