"""The statistics of Abdalla et al. (2011), section 4, from plain columns. A bin with too few galaxies gives NaN."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._util.columns import as_column
from ..errors import CubanzError
from .metrics import FEWEST

EDGE_LIMIT = 200
Columns = dict[str, np.ndarray]


def checked_edges(edges: ArrayLike, option: str = "--edges") -> np.ndarray:
    try:
        values = as_column(edges.split(",") if isinstance(edges, str) else edges, option)
    except (TypeError, ValueError):
        values = np.array([])
    if values.ndim != 1 or not (
        2 <= len(values) <= EDGE_LIMIT and (np.abs(values) <= 100).all() and (np.diff(values) > 0).all()
    ):
        raise CubanzError(f"{option} must be 2 to {EDGE_LIMIT} rising redshifts, such as 0.2,0.5,0.8.")
    return values


def suitable_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Round numbers at even steps, which span nearly all the values."""
    from matplotlib.ticker import MaxNLocator

    values = as_column(values, "values")
    low, high = np.nanpercentile(values, [0.5, 99.5]) if np.isfinite(values).any() else (0, 1)
    bins = int(np.clip(len(values) // (4 * FEWEST), 2, bins))
    return np.round(np.asarray(MaxNLocator(bins).tick_values(low, max(high, low + 0.02))), 6)


def in_bins(
    by: np.ndarray, values: np.ndarray, edges: np.ndarray, statistic: Callable[[np.ndarray], float]
) -> np.ndarray:
    """The statistic of the finite `values` in each bin of `by`."""
    by = as_column(by, "by")
    values = as_column(values, "values", len(by))
    bins = np.where(np.isfinite(values), np.digitize(by, edges) - 1, -1)
    return np.array(
        [statistic(values[bins == b]) if np.sum(bins == b) >= FEWEST else np.nan for b in range(len(edges) - 1)]
    )


def _paired(z_true: ArrayLike, z_phot: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth = as_column(z_true, "z_true")
    return truth, as_column(z_phot, "z_phot", len(truth))


def binned_statistics(z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike) -> Columns:
    """σ_z, σ68, σ_z2 and the bias in bins of z_spec (Eqs. 6–8), then σ_z3 and the bias in bins of z_phot (Eq. 9)."""
    truth, estimate = _paired(z_true, z_phot)
    bins = checked_edges(edges)
    misses = estimate - truth
    return {
        "z": (bins[1:] + bins[:-1]) / 2,
        "sigma_z": np.sqrt(in_bins(truth, misses**2, bins, np.mean)),
        "sigma_68": in_bins(truth, np.abs(misses), bins, lambda values: float(np.quantile(values, 0.68))),
        "sigma_z2": in_bins(truth, estimate, bins, np.std),
        "bias": in_bins(truth, misses, bins, np.mean),
        "sigma_z3": in_bins(estimate, truth, bins, np.std),
        "bias_by_z_phot": in_bins(estimate, misses, bins, np.mean),
    }


def fractions(z_true: ArrayLike, z_phot: ArrayLike, edges: ArrayLike) -> np.ndarray:
    """f0 to f4: the shares whose z_phot is 0 to 4 bins from their z_spec.

    The end bins are open, and f4 takes any further.
    """
    truth, estimate = _paired(z_true, z_phot)
    inner = checked_edges(edges)[1:-1]
    apart = np.abs(np.digitize(estimate, inner) - np.digitize(truth, inner))[np.isfinite(estimate + truth)]
    return np.bincount(np.minimum(apart, 4), minlength=5) / (len(apart) or np.nan)


def tomographic_bias(
    z_true: ArrayLike, z_phot: ArrayLike, z_mean: ArrayLike, edges: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """In each bin of z_phot, the stacked p(z)'s mean less the true mean, and its error."""
    truth, by = _paired(z_true, z_phot)
    misses = as_column(z_mean, "z_mean", len(truth)) - truth
    bins = checked_edges(edges)
    return in_bins(by, misses, bins, np.mean), in_bins(
        by, misses, bins, lambda values: values.std(ddof=1) / np.sqrt(len(values))
    )
