"""p(z) for many galaxies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from os import PathLike
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.threads import slices
from ..errors import CubanzError
from .qp import QpLayout, pdf_writer

ROWS_AT_ONCE = 4096
NO_ESTIMATE_FLAG = 1  # the bit of the `flags` column that marks a galaxy with no p(z)


def numbers(values: ArrayLike, name: str, dtype: type = np.float64) -> np.ndarray:
    """An argument as a plain array, with NaN where it is masked."""
    try:
        array: np.ndarray = np.asarray(getattr(values, "unmasked", values), dtype)
    except (TypeError, ValueError) as error:
        raise CubanzError(f"The {name} must be numbers: {error}.") from error
    mask = getattr(values, "mask", None) if isinstance(values, np.ndarray) else None
    return array if mask is None else np.where(mask, dtype(np.nan), array)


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
    def qp_layout(self) -> QpLayout:
        """The contents of the `meta` and `data` groups of a qp file.

        A galaxy with no estimate gets a broad p(z), since in qp one NaN spoils the quantiles of all.
        """

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        index = rows if isinstance(rows, slice) else self._index(rows)
        part = self._take(index)
        part.ancillary = {name: column[index] for name, column in self.ancillary.items()}
        part.meta = dict(self.meta)
        return part

    def _index(self, rows: ArrayLike) -> np.ndarray:
        """Row numbers or booleans as a plain array. A masked boolean does not choose its row."""
        index = np.atleast_1d(np.asarray(rows))
        masked = np.isnan(numbers(rows, "rows"))
        if index.dtype.kind != "b":
            if masked.any():
                raise CubanzError("Some row numbers are masked or NaN. Leave them out.")
            return index if index.size else index.astype(int)
        if index.shape != (len(self),):
            raise CubanzError(f"Give one boolean for each of the {len(self):,} galaxies, not shape {index.shape}.")
        return index & ~masked

    def _column(self, values: ArrayLike, name: str) -> np.ndarray:
        """One number for each galaxy, with NaN where it is masked."""
        column = numbers(values, f"{name}s")
        if column.size != len(self) or column.squeeze().ndim > 1:
            raise CubanzError(f"Give one {name} for each of the {len(self):,} galaxies, not shape {column.shape}.")
        return column.ravel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: p(z) of {len(self):,} galaxies>"

    def _planes(self, points: ArrayLike) -> np.ndarray:
        array = numbers(points, "redshifts or levels", np.float32)
        if array.ndim > 2 or (array.ndim == 2 and len(array) != len(self)):
            raise CubanzError(f"Give a number, a list or an array of shape ({len(self)}, k), not shape {array.shape}.")
        return np.ascontiguousarray(array.T if array.ndim == 2 else array.reshape(-1, 1))

    def pdf(self, z: ArrayLike) -> np.ndarray:
        """The probability density at z."""
        return self._at(z, False)

    def cdf(self, z: ArrayLike) -> np.ndarray:
        """The probability below z."""
        return self._at(z, True)

    def _at(self, z: ArrayLike, cumulative: bool) -> np.ndarray:
        points = self._planes(z)
        values = self._values(points, cumulative)
        np.copyto(values, np.nan, where=np.isnan(points))
        return _per_galaxy(values, z)

    def quantile(self, level: ArrayLike) -> np.ndarray:
        """The redshift below which this share of the probability lies."""
        return _per_galaxy(self.summary(level)[:-1], level)

    def summary(self, levels: ArrayLike) -> np.ndarray:
        """One row for each of these quantiles, and one for the mean."""
        planes = self._planes(levels)
        if not np.all((planes >= 0) & (planes <= 1)):
            raise CubanzError("A quantile's level must be between 0 and 1.")
        return self._quantiles(planes)

    def mean(self) -> np.ndarray:
        return self.summary([])[0]

    def pit(self, z_true: ArrayLike) -> np.ndarray:
        """Each galaxy's CDF at its own true redshift, or NaN if that is masked or NaN."""
        return self.cdf(self._column(z_true, "redshift")[:, None])[:, 0]

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Random redshifts, as an array of shape (galaxies, size)."""
        return self.quantile(np.random.default_rng(seed).random((len(self), size), np.float32))

    def stacked(self, z: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """n(z): the weighted mean of the p(z) at these redshifts, over the galaxies that have an estimate."""
        shares = np.ones(len(self)) if weights is None else self._column(weights, "weight")
        if bad := np.count_nonzero(~np.isfinite(shares) | (shares < 0)):
            raise CubanzError(
                f"{bad:,} of the weights are masked, NaN, infinite or negative. Give 0 to leave a galaxy out."
            )
        z = numbers(z, "redshifts")
        total, count = np.zeros(np.size(z)), 0.0
        for rows in slices(len(self), ROWS_AT_ONCE):
            part = self._take(rows)
            known = np.isfinite(part.mean())
            total += shares[rows][known] @ part.pdf(np.ravel(z))[known]
            count += shares[rows][known].sum()
        return total / (count or np.nan)

    def write(self, path: str | PathLike[str]) -> None:
        """Saves an HDF5 file that `qp.read` opens. A galaxy with no estimate gets a broad p(z) and flag 1."""
        marked = copy(self)
        if (lost := np.isnan(self.mean())).any():
            z_phot = self.ancillary["z_phot"] if "z_phot" in self.ancillary else self.quantile(0.5)
            flags = self.ancillary.get("flags", 0) | lost * np.int16(NO_ESTIMATE_FLAG)
            marked.ancillary = self.ancillary | {"z_phot": np.where(lost, np.nan, z_phot), "flags": flags}
        with pdf_writer(path, dict(self.meta)) as write:
            write(marked)


def _per_galaxy(planes: np.ndarray, asked: ArrayLike) -> np.ndarray:
    return planes[0] if np.ndim(asked) == 0 else planes.T
