"""The statistics of Abdalla et al. (2011), section 4, from plain columns. A bin with too few galaxies gives NaN."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._util.columns import as_column
from ..errors import CubanzError, option
from .metrics import FEWEST, RESAMPLINGS

EDGE_LIMIT = 200  # more bins could not be read in a table or a figure
HIGHEST_EDGE = 100  # beyond any galaxy's redshift
MOST_DRAWN = 5000  # rows in one resampling of a bin, to bound the time; errors are scaled to the whole bin
Columns = dict[str, np.ndarray]


def checked_edges(edges: ArrayLike, name: str | None = None) -> np.ndarray:
    """Check the edges of redshift bins.

    Parameters
    ----------
    edges : array_like or str
        Rising redshifts, or the same as text with commas. NaN is an error.
    name : str, optional
        What an error message calls them. The default is the option `edges`.

    Returns
    -------
    ndarray
        The edges as floats.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> binned.checked_edges("0.2,0.5,0.8")
    array([0.2, 0.5, 0.8])
    """
    name = name or option("edges")
    try:
        values = as_column(edges.split(",") if isinstance(edges, str) else edges, name)
    except (TypeError, ValueError):
        values = np.array([])
    if values.ndim != 1 or not (
        2 <= len(values) <= EDGE_LIMIT and (np.abs(values) <= HIGHEST_EDGE).all() and (np.diff(values) > 0).all()
    ):
        raise CubanzError(f"{name} must be 2 to {EDGE_LIMIT} rising redshifts, such as 0.2,0.5,0.8.")
    return values


def suitable_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Choose round, evenly spaced edges that span nearly all the values.

    Parameters
    ----------
    values : array_like
        What will be binned. NaN is ignored.
    bins : int
        The most bins. A small sample gets fewer.

    Returns
    -------
    ndarray
        The edges.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0.02, 0.98, 400)
    >>> binned.suitable_edges(z, 5)
    array([0. , 0.2, 0.4, 0.6, 0.8, 1. ])
    """
    from matplotlib.ticker import MaxNLocator

    values = as_column(values, "values")
    low, high = np.nanpercentile(values, [0.5, 99.5]) if np.isfinite(values).any() else (0, 1)
    bins = int(np.clip(len(values) // (4 * FEWEST), 2, bins))
    return np.round(np.asarray(MaxNLocator(bins).tick_values(low, max(high, low + 0.02))), 6)


def in_bins(
    by: np.ndarray, values: np.ndarray, edges: np.ndarray, statistic: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Take a statistic of one column in bins of another.

    Parameters
    ----------
    by, values : array_like
        The column that is binned, and the one that is measured. A row is left out if either is NaN or masked.
    edges : array_like
        The rising edges of the bins.
    statistic : callable
        Takes one bin's values and gives a number.

    Returns
    -------
    ndarray
        One number for each bin, or NaN for a bin with under five rows.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> binned.in_bins(z, z, [0, 0.5, 1, 2], len)
    array([20., 20., nan])
    """
    by = as_column(by, "by")
    values = as_column(values, "values", len(by))
    bins = np.where(np.isfinite(values), np.digitize(by, edges) - 1, -1)
    return np.array(
        [statistic(values[bins == b]) if np.sum(bins == b) >= FEWEST else np.nan for b in range(len(edges) - 1)]
    )


def errors_in_bins(
    by: np.ndarray,
    values: np.ndarray,
    edges: np.ndarray,
    statistic: Callable[[np.ndarray], float],
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Find the bootstrap errors of what `in_bins` gives.

    Parameters
    ----------
    by, values, edges, statistic
        As for `in_bins`. A row with NaN is left out.
    groups : array_like, optional
        Rows with the same label are measurements of one galaxy, and count as one.

    Returns
    -------
    ndarray
        The standard error in each bin, or NaN for a bin with under five galaxies.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0, 1, 400)
    >>> binned.errors_in_bins(z, z, [0, 0.5, 1], np.mean).round(2)
    array([0.01, 0.01])
    """
    values = as_column(values, "values")
    labels = np.arange(len(values)) if groups is None else np.asarray(groups)
    rng = np.random.default_rng(0)

    def error(members: np.ndarray) -> float:
        rows = members.astype(int)
        galaxies = len(np.unique(labels[rows]))
        if galaxies < FEWEST:
            return np.nan
        size = min(galaxies, MOST_DRAWN)
        draws = rng.choice(values[rows], (RESAMPLINGS, size))
        return float(np.std([statistic(draw) for draw in draws]) * np.sqrt(size / galaxies))

    return in_bins(by, np.where(np.isfinite(values), np.arange(len(values)), np.nan), edges, error)


def _paired(z_true: ArrayLike, z_phot: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth = as_column(z_true, "z_true")
    return truth, as_column(z_phot, "z_phot", len(truth))


def _each_statistic(
    z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike, measure: Callable[..., np.ndarray]
) -> Columns:
    """The bins' centres, and what `measure`, which is called as `in_bins` is, gives for each statistic."""
    truth, estimate = _paired(z_true, z_phot)
    bins = checked_edges(edges)
    residuals = estimate - truth
    return {
        "z": (bins[1:] + bins[:-1]) / 2,
        "sigma_z": measure(truth, residuals**2, bins, lambda squares: np.sqrt(squares.mean())),
        "sigma_68": measure(truth, np.abs(residuals), bins, lambda values: np.quantile(values, 0.68)),
        "sigma_z2": measure(truth, estimate, bins, np.std),
        "bias": measure(truth, residuals, bins, np.mean),
        "sigma_z3": measure(estimate, truth, bins, np.std),
        "bias_by_z_phot": measure(estimate, residuals, bins, np.mean),
    }


def binned_statistics(z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike) -> Columns:
    """Measure scatter and bias in bins of redshift (Eqs. 6–9).

    Parameters
    ----------
    z_true, z_phot : array_like
        The true and estimated redshifts. A galaxy is left out if either is NaN or masked.
    edges : array_like
        The rising edges of the bins.

    Returns
    -------
    dict of ndarray
        `z`, the bins' centres; `sigma_z`, `sigma_68`, `sigma_z2` and `bias` in bins of z_true; and `sigma_z3` and
        `bias_by_z_phot` in bins of z_phot. A bin with under five galaxies gives NaN.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> binned.binned_statistics(z, z + 0.01, [0, 0.5, 1])["bias"]
    array([0.01, 0.01])
    """
    return _each_statistic(z_true, z_phot, edges, in_bins)


def binned_errors(z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike, groups: np.ndarray | None = None) -> Columns:
    """Find the bootstrap errors of `binned_statistics`.

    Parameters
    ----------
    z_true, z_phot, edges
        As for `binned_statistics`. A galaxy with NaN is left out.
    groups : array_like, optional
        Rows with the same label are measurements of one galaxy, and count as one.

    Returns
    -------
    dict of ndarray
        `z`, the bins' centres, and each statistic's standard error under its name.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0, 1, 400)
    >>> binned.binned_errors(z, 2 * z, [0, 0.5, 1])["bias"].round(2)
    array([0.01, 0.01])
    """
    return _each_statistic(z_true, z_phot, edges, partial(errors_in_bins, groups=groups))


def fractions(z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike) -> np.ndarray:
    """Find the shares of galaxies whose z_phot is 0 to 4 bins from their true redshift.

    Parameters
    ----------
    z_true, z_phot : array_like
        The true and estimated redshifts. A galaxy is left out if either is NaN or masked.
    edges : array_like
        The rising edges of the bins. The first and last bins are open.

    Returns
    -------
    ndarray
        f0 to f4, where f4 includes any that are further. They are NaN if no galaxy is left.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> binned.fractions([0.1, 0.1], [0.1, 0.3], [0, 0.2, 0.4])
    array([0.5, 0.5, 0. , 0. , 0. ])
    """
    truth, estimate = _paired(z_true, z_phot)
    inner = checked_edges(edges)[1:-1]
    apart = np.abs(np.digitize(estimate, inner) - np.digitize(truth, inner))[np.isfinite(estimate + truth)]
    return np.bincount(np.minimum(apart, 4), minlength=5) / (len(apart) or np.nan)


def tomographic_bias(
    z_true: ArrayLike, z_phot: ArrayLike, z_mean: ArrayLike, edges: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Measure the bias of the mean redshift in bins of z_phot.

    Parameters
    ----------
    z_true, z_phot, z_mean : array_like
        The true redshifts, the estimates and the means of p(z). A galaxy is left out if any is NaN or masked.
    edges : array_like
        The rising edges of the bins.

    Returns
    -------
    bias, error : ndarray
        For each bin, the stacked p(z)'s mean less the true mean, and its standard error. A bin with under five
        galaxies gives NaN.

    Examples
    --------
    >>> from cubanz.assess import binned
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> bias, error = binned.tomographic_bias(z, z, z + 0.02, [0, 0.5, 1])
    >>> bias
    array([0.02, 0.02])
    """
    truth, by = _paired(z_true, z_phot)
    residuals = as_column(z_mean, "z_mean", len(truth)) - truth
    bins = checked_edges(edges)
    bias = in_bins(by, residuals, bins, np.mean)
    error = in_bins(by, residuals, bins, lambda values: values.std(ddof=1) / np.sqrt(len(values)))
    return bias, error
