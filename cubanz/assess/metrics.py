"""How close redshifts come to the truth."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.columns import as_column, as_weights
from .._util.threads import slices
from ..errors import CubanzError
from ..pdfs.base import Pdfs

OUTLIER = 0.15  # the usual limit on |Δz| / (1 + z) in photometric surveys
MAD_TO_SIGMA = 1.4826  # makes the median absolute deviation of a Gaussian equal to its σ
GRID_POINTS = 2001  # steps of 0.0005 to 0.002 in z, several to the width of the narrowest p(z)
GRID_ROWS = 256  # galaxies on that grid at once, which is 2 MB
RESAMPLINGS = 100  # gives each bootstrap error to about 7%
MOST_RESAMPLED = 20_000  # rows in one resampling, to bound the time; errors are scaled to the whole sample
FEWEST = 5  # galaxies for an error, or for a figure in a bin
Scores = dict[str, float]


def median(values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted median, or NaN if there is no weight."""
    return quantile(values, weights, 0.5)


def quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The weighted quantile at `level`, or NaN if there is no weight. Equal weights interpolate, as NumPy does."""
    if not weights.sum() > 0:
        return np.nan
    if weights.min() == weights.max():
        return float(np.quantile(values, level))
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean, or NaN if there is no weight."""
    return float((values * weights).sum() / weights.sum()) if weights.sum() > 0 else np.nan


def scaled_residuals(z_true: np.ndarray, z_phot: np.ndarray) -> np.ndarray:
    """(z_phot - z_true) / (1 + z_true), on which NMAD and the outlier cut are defined."""
    return (z_phot - z_true) / (1 + z_true)


def nmad(scaled: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The normalised median absolute deviation of finite scaled residuals."""
    weights = np.ones(len(scaled)) if weights is None else weights
    return MAD_TO_SIGMA * median(np.abs(scaled - median(scaled, weights)), weights)


def outlier_fraction(scaled: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The share of scaled residuals beyond ±OUTLIER. NaN counts as an outlier."""
    weights = np.ones(len(scaled)) if weights is None else weights
    return mean(~(np.abs(scaled) <= OUTLIER), weights)


def effective_size(weights: np.ndarray) -> float:
    """How many galaxies of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def _trapezoid_of_square(curves: np.ndarray) -> np.ndarray:
    """The integral of the square of each column, for steps of one."""
    return np.einsum("ij,ij->j", curves, curves) - (curves[0] ** 2 + curves[-1] ** 2) / 2


def pdf_terms(pdfs: Pdfs, z_true: np.ndarray, top: float) -> np.ndarray:
    """Each galaxy's CDE loss, CRPS and PIT, on a grid from 0 to `top`. No estimate counts as a flat p(z)."""
    grid, step = np.linspace(0, top, GRID_POINTS, retstep=True, dtype=np.float32)
    z = np.maximum(z_true, 0).astype(np.float32)
    terms = np.empty((3, len(z)))
    cde, crps, pit = terms
    for rows in slices(len(z), GRID_ROWS):
        part = pdfs[rows]
        cdf_error = part.cdf(grid).T
        cdf_error -= grid[:, None] >= z[rows]
        cde[rows] = step * _trapezoid_of_square(part.pdf(grid).T) - 2 * part.pdf(z[rows, None])[:, 0]
        crps[rows] = step * _trapezoid_of_square(cdf_error)
        pit[rows] = part.pit(z[rows])
    flat = np.array([np.full(len(z), -1 / top), (z**3 + (top - z) ** 3) / (3 * top**2), z / top])
    return np.where(np.isnan(terms), flat, terms)


@dataclass(frozen=True)
class ScoredGalaxies:
    """Each galaxy's true redshift, its estimates, and its terms in the scores of p(z).

    `cde`, `crps` and `pit` are NaN if no p(z) were given. Rows with the same label in `groups` are measurements of
    one galaxy.
    """

    z_true: np.ndarray
    z_phot: np.ndarray
    z_mean: np.ndarray
    cde: np.ndarray
    crps: np.ndarray
    pit: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls,
        z_true: ArrayLike,
        z_phot: ArrayLike,
        z_mean: ArrayLike | None = None,
        pdfs: Pdfs | None = None,
        highest: float | None = None,
    ) -> Self:
        """From columns of one length. `highest` is the whole sample's highest redshift, if these are a part of it."""
        truth = as_column(z_true, "z_true")
        estimate = as_column(z_phot, "z_phot", len(truth))
        average = estimate if z_mean is None else as_column(z_mean, "z_mean", len(truth))
        if pdfs is not None and len(pdfs) != len(truth):
            raise CubanzError(f"There are {len(pdfs):,} p(z) for {len(truth):,} galaxies. Give lists of one length.")
        if not (len(truth) and np.isfinite(truth).all()):
            raise CubanzError("Scores need one or more galaxies, each with a true redshift. Leave out those with none.")
        top = max(1.0, 1.1 * (truth.max() if highest is None else highest))
        cde, crps, pit = np.full((3, len(truth)), np.nan) if pdfs is None else pdf_terms(pdfs, truth, top)
        return cls(
            z_true=truth, z_phot=estimate, z_mean=average, cde=cde, crps=crps, pit=pit, groups=np.arange(len(truth))
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            **{field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)}
        )

    def __len__(self) -> int:
        return len(self.z_true)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @property
    def has_pdfs(self) -> bool:
        return not np.isnan(self.pit).all()

    def scores(self, weights: np.ndarray | None = None) -> Scores:
        """The weighted scores by name, as docs/results.md defines them."""
        weights = np.ones(len(self)) if weights is None else np.asarray(weights, float)
        known = np.isfinite(self.z_phot) & np.isfinite(self.z_mean)
        scaled = scaled_residuals(self.z_true, self.z_phot)
        residual = (self.z_mean - self.z_true)[known]
        kept = weights[known]
        scores = {
            "rows": len(self),
            "no_estimate": int((~known).sum()),
            "rms": mean(residual**2, kept) ** 0.5,
            "sigma_z": mean((self.z_phot - self.z_true)[known] ** 2, kept) ** 0.5,
            "bias": mean(residual, kept),
            "nmad": nmad(scaled[known], kept),
            "outliers": outlier_fraction(scaled, weights),
        }
        if not self.has_pdfs:
            return scores
        order = np.argsort(self.pit)
        steps = np.concatenate([[0], np.cumsum(weights[order])]) / weights.sum()
        return scores | {
            "cde_loss": mean(self.cde, weights),
            "crps": mean(self.crps, weights),
            "pit_ks": float(max((steps[1:] - self.pit[order]).max(), (self.pit[order] - steps[:-1]).max())),
            "coverage68": mean(np.abs(self.pit - 0.5) < 0.34, weights),
            "coverage95": mean(np.abs(self.pit - 0.5) < 0.475, weights),
        }


def resampled_scores(galaxies: ScoredGalaxies, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """For each score, its value in each bootstrap resampling of whole galaxies less its value in the sample.

    The seed is fixed, so two codes' deviations on one sample are paired. They are NaN for fewer than FEWEST
    galaxies.
    """
    rng = np.random.default_rng(0)
    order = np.argsort(galaxies.groups, kind="stable")
    _, starts, lengths = np.unique(galaxies.groups[order], return_index=True, return_counts=True)
    size = max(len(starts) * min(len(galaxies), MOST_RESAMPLED) // len(galaxies), 1)

    def draw() -> np.ndarray:
        drawn = rng.integers(len(starts), size=size)
        counts = lengths[drawn]
        return order[np.arange(counts.sum()) + np.repeat(starts[drawn] - counts.cumsum() + counts, counts)]

    draws = (draw() for _ in range(RESAMPLINGS))
    runs = [galaxies.take(rows).scores(None if weights is None else weights[rows]) for rows in draws]
    whole = galaxies.scores(weights)
    return {
        name: np.array([run[name] - value for run in runs])
        * (np.sqrt(size / len(starts)) if size >= FEWEST else np.nan)
        for name, value in whole.items()
        if name not in ("rows", "no_estimate")
    }


def scores(
    z_true: ArrayLike,
    z_phot: ArrayLike,
    z_mean: ArrayLike | None = None,
    pdfs: Pdfs | None = None,
    weights: ArrayLike | None = None,
) -> Scores:
    """Score any code's redshifts against the true ones.

    Parameters
    ----------
    z_true : array_like
        The true redshifts. NaN or a masked value is an error.
    z_phot : array_like
        The point estimates. NaN or a masked value means no estimate: the galaxy is an outlier, and is left out of
        `rms`, `sigma_z`, `bias` and `nmad`.
    z_mean : array_like, optional
        The means of p(z), for `rms` and `bias`. The default is `z_phot`.
    pdfs : Pdfs, optional
        The p(z). A galaxy with none is scored as if its p(z) were flat.
    weights : array_like, optional
        One for each galaxy, finite and not negative.

    Returns
    -------
    dict
        `rows`, `no_estimate`, `rms`, `sigma_z`, `bias`, `nmad` and `outliers`; and with `pdfs`, `cde_loss`, `crps`,
        `pit_ks`, `coverage68` and `coverage95`.

    Examples
    --------
    >>> found = cubanz.scores([0.1, 0.2, 0.3, 0.4], [0.11, 0.19, 0.9, np.nan])
    >>> found["no_estimate"], found["outliers"]
    (1, 0.5)
    """
    galaxies = ScoredGalaxies.of(z_true, z_phot, z_mean, pdfs)
    return galaxies.scores(as_weights(weights, len(galaxies)))


def class_scores(labels: np.ndarray, probability: np.ndarray, weights: np.ndarray) -> Scores:
    """Accuracy, log loss and Brier score of the probabilities that the label is 1. No estimate counts as one half."""
    missing = np.isnan(probability)
    right = np.where(missing, 0.5, np.where(labels > 0, probability, 1 - probability.astype(float)))
    scores = {"rows": len(labels), "no_estimate": int(missing.sum()), "accuracy": mean(right > 0.5, weights)}
    return scores | {"log_loss": mean(-np.log(right), weights), "brier": mean((1 - right) ** 2, weights)}
