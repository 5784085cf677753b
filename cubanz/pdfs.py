"""p(z) for many galaxies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core import kernels
from .errors import CubanzError
from .parallel import slices

ROWS_AT_ONCE = 4096


class Pdfs(ABC):
    """One p(z) for each galaxy, zero below z = 0 and normalised above it. A galaxy with no estimate gives NaN.

    `pdf`, `cdf` and `quantile` take a number, giving one value for each galaxy; or a list, giving an array of shape
    (galaxies, len(list)); or an array of shape (galaxies, k), whose rows belong to the galaxies in turn.
    """

    ancillary: dict[str, np.ndarray]  # columns that `write` puts beside each p(z)
    meta: Mapping[str, object] = MappingProxyType({})

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _take(self, rows: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def _values(self, points: np.ndarray, cumulative: bool) -> np.ndarray:
        """Planes of the density or the CDF. `points` has one column, or one for each galaxy."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Planes of the quantiles and then the mean. `levels` is shaped like `points`."""

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self: ...

    @abstractmethod
    def erase(self, rows: np.ndarray) -> None:
        """Marks these galaxies as having no estimate."""

    @abstractmethod
    def widened(self, factor: float) -> Self:
        """The same p(z), made broader by about this factor."""

    @abstractmethod
    def mode(self) -> np.ndarray:
        """The redshift at which each p(z) is highest."""

    @abstractmethod
    def qp_layout(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The contents of the `meta` and `data` groups of a qp file."""

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        index = rows if isinstance(rows, slice) else np.atleast_1d(np.asarray(rows))
        part = self._take(index)
        part.ancillary = {name: column[index] for name, column in self.ancillary.items()}
        part.meta = dict(self.meta)
        return part

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: p(z) of {len(self):,} galaxies>"

    def _planes(self, points: ArrayLike) -> np.ndarray:
        array = np.asarray(points, np.float32)
        if array.ndim > 2 or (array.ndim == 2 and len(array) != len(self)):
            raise CubanzError(f"Give a number, a list or an array of shape ({len(self)}, k), not shape {array.shape}.")
        return np.ascontiguousarray(array.T if array.ndim == 2 else array.reshape(-1, 1))

    def pdf(self, z: ArrayLike) -> np.ndarray:
        """The probability density at z."""
        return _per_galaxy(self._values(self._planes(z), False), z)

    def cdf(self, z: ArrayLike) -> np.ndarray:
        """The probability below z."""
        return _per_galaxy(self._values(self._planes(z), True), z)

    def quantile(self, level: ArrayLike) -> np.ndarray:
        """The redshift below which this share of the probability lies."""
        levels = self._planes(level)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise CubanzError("A quantile's level must be between 0 and 1.")
        return _per_galaxy(self._quantiles(levels)[:-1], level)

    def summary(self, levels: Sequence[float]) -> np.ndarray:
        """One row for each of these quantiles, and one for the mean."""
        return self._quantiles(self._planes(levels))

    def mean(self) -> np.ndarray:
        return self.summary([])[0]

    def pit(self, z_true: ArrayLike) -> np.ndarray:
        """Each galaxy's CDF at its own true redshift."""
        return self.cdf(np.reshape(z_true, (-1, 1)))[:, 0]

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Random redshifts, as an array of shape (galaxies, size)."""
        return self.quantile(np.random.default_rng(seed).random((len(self), size), np.float32))

    def stacked(self, z: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """n(z): the weighted mean of the p(z) at these redshifts, over the galaxies that have an estimate."""
        shares = np.ones(len(self)) if weights is None else np.asarray(weights, float)
        if shares.shape != (len(self),):
            raise CubanzError(f"Give one weight for each of the {len(self):,} galaxies, not shape {shares.shape}.")
        total, count = np.zeros(np.size(z)), 0.0
        for rows in slices(len(self), ROWS_AT_ONCE):
            part = self._take(rows)
            known = np.isfinite(part.mean())
            total += shares[rows][known] @ part.pdf(np.ravel(z))[known]
            count += shares[rows][known].sum()
        return total / (count or np.nan)

    def write(self, path: str | PathLike[str]) -> None:
        """Saves an HDF5 file that `qp.read` opens."""
        from .catalog.writers import pdf_writer

        with pdf_writer(path, dict(self.meta)) as write:
            write(self)


def _per_galaxy(planes: np.ndarray, asked: ArrayLike) -> np.ndarray:
    return planes[0] if np.ndim(asked) == 0 else planes.T


class Mixtures(Pdfs):
    """Gaussian mixtures, held as one float32 array of shape (3, parts, galaxies): weights, means and widths."""

    def __init__(self, batch: np.ndarray) -> None:
        self.batch = np.ascontiguousarray(batch, np.float32)
        self.ancillary = {}
        if self.batch.ndim != 3 or len(self.batch) != 3 or not self.batch.shape[1]:
            raise CubanzError(f"Mixtures take an array of shape (3, parts, galaxies), not {self.batch.shape}.")

    @property
    def weights(self) -> np.ndarray:
        return self.batch[0].T

    @property
    def means(self) -> np.ndarray:
        return self.batch[1].T

    @property
    def stds(self) -> np.ndarray:
        return self.batch[2].T

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.batch for part in parts], axis=2))

    def __len__(self) -> int:
        return self.batch.shape[2]

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.batch[:, :, rows])

    def _values(self, points: np.ndarray, cumulative: bool) -> np.ndarray:
        return kernels.mixture_values(self.batch, points, cumulative)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return kernels.mixture_quantiles(self.batch, levels)

    def erase(self, rows: np.ndarray) -> None:
        self.batch[:, :, rows] = np.nan

    def widened(self, factor: float) -> Self:
        return type(self)(self.batch * np.array([1, 1, factor], np.float32)[:, None, None])

    def mode(self) -> np.ndarray:
        return kernels.mixture_modes(self.batch)

    def qp_layout(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        return {"pdf_name": np.array([b"mixmod"])}, {"weights": self.weights, "means": self.means, "stds": self.stds}
