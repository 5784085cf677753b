"""p(z) for many galaxies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.threads import slices
from ..errors import CubanzError, listed
from .qp import QpLayout, pdf_writer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PLOTTED = 100  # more curves than this cannot be told apart
ROWS_AT_ONCE = 4096  # in `stacked`, so that its memory does not grow with the sample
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
    """One p(z) for each galaxy, zero below z = 0 and normalised above it.

    `model.predict_pdf` makes these. Index them with a slice, row numbers or booleans to choose galaxies. A galaxy
    with no estimate gives NaN.

    Attributes
    ----------
    ancillary : dict of ndarray
        The result columns, which `write` puts beside each p(z).
    meta : mapping
        What `write` puts in the file's attributes.

    Examples
    --------
    >>> pdfs = model.predict_pdf(test[:3])
    >>> len(pdfs[1:])
    2
    """

    LINEAR: ClassVar[bool] = False  # whether p(z) is linear between its knots
    ancillary: dict[str, np.ndarray]  # columns that `write` puts beside each p(z)
    meta: Mapping[str, object] = MappingProxyType({})

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _form(self) -> str:
        """How each p(z) is held, in a few words."""

    @abstractmethod
    def _take(self, rows: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def _values(self, points: np.ndarray, cumulative: bool) -> np.ndarray:
        """The density or the CDF, of shape (k, galaxies). `points` has shape (k, 1) or (k, galaxies)."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The quantiles and then the mean, of shape (k + 1, galaxies). `levels` has shape (k, 1) or (k, galaxies)."""

    @abstractmethod
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising redshifts that resolve every peak, and the density at them. Both have shape (galaxies, k)."""

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The p(z) of all the parts in order, without their ancillary columns."""

    @abstractmethod
    def erase(self, rows: np.ndarray) -> None:
        """Marks these galaxies as having no estimate."""

    @abstractmethod
    def widened(self, factor: float) -> Self:
        """The same p(z), made broader by about this factor."""

    @abstractmethod
    def mode(self) -> np.ndarray:
        """Give the redshift at which each p(z) is highest.

        Returns
        -------
        ndarray
            One for each galaxy, or NaN if it has no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.mode().shape
        (3,)
        """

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
        galaxies = "1 galaxy" if len(self) == 1 else f"{len(self):,} galaxies"
        ancillary = f"; ancillary: {listed(self.ancillary, limit=12)}" if self.ancillary else ""
        return f"<{type(self).__name__}: p(z) of {galaxies}, {self._form()}{ancillary}>"

    def _planes(self, points: ArrayLike) -> np.ndarray:
        """The caller's redshifts or levels as float32, of shape (k, 1) or (k, galaxies)."""
        array = numbers(points, "redshifts or levels", np.float32)
        if array.ndim > 2 or (array.ndim == 2 and len(array) != len(self)):
            raise CubanzError(f"Give a number, a list or an array of shape ({len(self)}, k), not shape {array.shape}.")
        return np.ascontiguousarray(array.T if array.ndim == 2 else array.reshape(-1, 1))

    def pdf(self, z: ArrayLike) -> np.ndarray:
        """Give the probability density at z.

        Parameters
        ----------
        z : array_like
            A number or a list for all the galaxies, or an array of shape (galaxies, k) with a row for each. NaN
            gives NaN.

        Returns
        -------
        ndarray
            Of shape (galaxies,) for a number, or else (galaxies, k). NaN for a galaxy with no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.pdf([0.1, 0.2]).shape
        (3, 2)
        """
        return self._at(z, cumulative=False)

    def cdf(self, z: ArrayLike) -> np.ndarray:
        """Give the probability below z.

        Parameters
        ----------
        z : array_like
            A number or a list for all the galaxies, or an array of shape (galaxies, k) with a row for each. NaN
            gives NaN.

        Returns
        -------
        ndarray
            Of shape (galaxies,) for a number, or else (galaxies, k). NaN for a galaxy with no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.cdf(10).round(3).tolist()
        [1.0, 1.0, 1.0]
        """
        return self._at(z, cumulative=True)

    def _at(self, z: ArrayLike, cumulative: bool) -> np.ndarray:
        points = self._planes(z)
        values = self._values(points, cumulative)
        np.copyto(values, np.nan, where=np.isnan(points))
        return _per_galaxy(values, z)

    def quantile(self, level: ArrayLike) -> np.ndarray:
        """Give the redshift below which a share of the probability lies.

        Parameters
        ----------
        level : array_like
            Shares from 0 to 1; NaN is an error. A number or a list for all the galaxies, or an array of shape
            (galaxies, k) with a row for each.

        Returns
        -------
        ndarray
            Of shape (galaxies,) for a number, or else (galaxies, k). NaN for a galaxy with no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> low, high = pdfs.quantile([0.16, 0.84]).T
        >>> bool((low < high).all())
        True
        """
        return _per_galaxy(self.summary(level)[:-1], level)

    def summary(self, levels: ArrayLike) -> np.ndarray:
        """Give quantiles and the mean in one pass.

        Parameters
        ----------
        levels : array_like
            As for `quantile`.

        Returns
        -------
        ndarray
            Of shape (k + 1, galaxies): each quantile, then the mean. NaN for a galaxy with no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> median, mean = pdfs.summary([0.5])
        """
        planes = self._planes(levels)
        if not np.all((planes >= 0) & (planes <= 1)):
            raise CubanzError("A quantile's level must be between 0 and 1.")
        return self._quantiles(planes)

    def mean(self) -> np.ndarray:
        """Give the mean redshift of each p(z).

        Returns
        -------
        ndarray
            One for each galaxy, or NaN if it has no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.mean().shape
        (3,)
        """
        return self.summary([])[0]

    def pit(self, z_true: ArrayLike) -> np.ndarray:
        """Give the probability integral transform: each galaxy's CDF at its true redshift.

        Parameters
        ----------
        z_true : array_like
            One for each galaxy. NaN or a masked value gives NaN.

        Returns
        -------
        ndarray
            One for each galaxy, or NaN if it has no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> np.isnan(pdfs.pit([0.1, np.nan, 0.2])).tolist()
        [False, True, False]
        """
        return self.cdf(self._column(z_true, "redshift")[:, None])[:, 0]

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draw random redshifts from each p(z).

        Parameters
        ----------
        size : int
            How many for each galaxy.
        seed : int or numpy.random.Generator, optional
            Give one to repeat the draws.

        Returns
        -------
        ndarray
            Of shape (galaxies, size). NaN for a galaxy with no estimate.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.sample(100, seed=1).shape
        (3, 100)
        """
        return self.quantile(np.random.default_rng(seed).random((len(self), size), np.float32))

    def stacked(self, z: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """Give n(z): the weighted mean of the p(z), over the galaxies that have an estimate.

        Parameters
        ----------
        z : array_like
            The redshifts at which to give it.
        weights : array_like, optional
            One for each galaxy. A masked, NaN, infinite or negative weight is an error.

        Returns
        -------
        ndarray
            The density at each z. NaN if no galaxy has both an estimate and some weight.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.stacked(np.linspace(0, 1, 101)).shape
        (101,)
        """
        shares = np.ones(len(self)) if weights is None else self._column(weights, "weight")
        if bad := np.count_nonzero(~np.isfinite(shares) | (shares < 0)):
            raise CubanzError(
                f"{bad:,} of the weights are masked, NaN, infinite or negative. Give 0 to leave a galaxy out."
            )
        z = numbers(z, "redshifts")
        total = np.zeros(np.size(z))
        count = 0.0
        for rows in slices(len(self), ROWS_AT_ONCE):
            part = self._take(rows)
            known = np.isfinite(part.mean())
            total += shares[rows][known] @ part.pdf(np.ravel(z))[known]
            count += shares[rows][known].sum()
        return total / (count or np.nan)

    def plot(self, z_true: ArrayLike | None = None, *, axes: "Axes | None" = None) -> "Axes":
        """Draw each p(z) as a curve, over the range that holds 99.8% of its probability and any true redshift.

        Parameters
        ----------
        z_true : array_like, optional
            One for each galaxy, drawn as a dashed line in its curve's colour. NaN is not drawn.
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure that pyplot does not manage.

        Returns
        -------
        matplotlib.axes.Axes
            Its `figure` can be saved. A galaxy with no estimate has no curve.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.plot(test["Z"][:3]).figure.savefig("pdfs.png")
        """
        from matplotlib.figure import Figure

        if len(self) > MOST_PLOTTED:
            raise CubanzError(
                f"{len(self):,} p(z) are too many to draw; the limit is {MOST_PLOTTED}. Choose some, as in pdfs[:5], "
                "or draw their mean with `stacked`."
            )
        truths = np.full(len(self), np.nan) if z_true is None else self._column(z_true, "redshift")
        axes = axes or Figure(layout="constrained").add_subplot()
        ends = self.quantile([0.001, 0.999])
        for row in np.flatnonzero(np.isfinite(ends[:, 0])):
            low, high = ends[row]
            margin = 0.15 * (high - low)
            z = np.linspace(max(low - margin, 0), high + margin, 2000)
            (curve,) = axes.plot(z, self[row].pdf(z)[0])
            curve.sticky_edges.y.append(0)
            if np.isfinite(truths[row]):
                axes.axvline(truths[row], color=curve.get_color(), linestyle="--", linewidth=1)
        axes.set(xlabel="redshift", ylabel="p(z)")
        return axes

    def write(self, path: str | PathLike[str]) -> None:
        """Save an HDF5 file that `qp.read` opens.

        A galaxy with no estimate gets a broad p(z), a NaN `z_phot` and flag 1.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .hdf5 or .h5. A file that exists is replaced.

        Examples
        --------
        >>> pdfs = model.predict_pdf(test[:3])
        >>> pdfs.write("pdfs.hdf5")
        """
        marked = copy(self)
        if (lost := np.isnan(self.mean())).any():
            z_phot = self.ancillary["z_phot"] if "z_phot" in self.ancillary else self.quantile(0.5)
            flags = self.ancillary.get("flags", 0) | lost * np.int16(NO_ESTIMATE_FLAG)
            marked.ancillary = self.ancillary | {"z_phot": np.where(lost, np.nan, z_phot), "flags": flags}
        with pdf_writer(path, dict(self.meta)) as write:
            write(marked)


def _per_galaxy(planes: np.ndarray, asked: ArrayLike) -> np.ndarray:
    return planes[0] if np.ndim(asked) == 0 else planes.T
