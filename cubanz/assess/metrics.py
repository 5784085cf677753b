"""How close redshifts come to the truth."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.columns import as_column, as_weights
from .._util.threads import slices
from ..errors import CubanzError
from ..pdfs.base import Pdfs

OUTLIER = 0.15
GRID_POINTS = 2001
RESAMPLINGS, MOST_RESAMPLED = 100, 20_000
FEWEST = 5  # galaxies for an error, or for a figure in a bin
Scores = dict[str, float]


def median(values: np.ndarray, weights: np.ndarray) -> float:
    return quantile(values, weights, 0.5)


def quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """NaN of no values."""
    if not weights.sum() > 0:
        return np.nan
    if weights.min() == weights.max():
        return float(np.quantile(values, level))
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / weights.sum()) if weights.sum() > 0 else np.nan


def effective_size(weights: np.ndarray) -> float:
    """How many galaxies of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def pdf_terms(pdfs: Pdfs, z_true: np.ndarray, top: float) -> np.ndarray:
    """Each galaxy's CDE loss, CRPS and PIT, on a grid from 0 to `top`. No estimate counts as a flat p(z)."""
    grid, step = np.linspace(0, top, GRID_POINTS, retstep=True, dtype=np.float32)
    z = np.maximum(z_true, 0).astype(np.float32)
    terms = np.empty((3, len(z)))
    for rows in slices(len(z), 256):
        part = pdfs[rows]
        density, below = part.pdf(grid).T, part.cdf(grid).T
        below -= grid[:, None] >= z[rows]
        squares = [np.einsum("ij,ij->j", y, y) - (y[0] ** 2 + y[-1] ** 2) / 2 for y in (density, below)]
        terms[:, rows] = step * squares[0] - 2 * part.pdf(z[rows, None])[:, 0], step * squares[1], part.pit(z[rows])
    flat = np.array([np.full(len(z), -1 / top), (z**3 + (top - z) ** 3) / (3 * top**2), z / top])
    return np.where(np.isnan(terms), flat, terms)


@dataclass(frozen=True)
class Outcomes:
    """For each galaxy, what the scores are made of. `cde`, `crps` and `pit` are NaN where there is no p(z) at all.

    Rows with the same label in `groups` are measurements of one galaxy.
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
        """`highest` is the whole sample's highest redshift, where these galaxies are a part of it."""
        truth = as_column(z_true, "z_true")
        estimate = as_column(z_phot, "z_phot", len(truth))
        average = estimate if z_mean is None else as_column(z_mean, "z_mean", len(truth))
        if pdfs is not None and len(pdfs) != len(truth):
            raise CubanzError(f"There are {len(pdfs):,} p(z) for {len(truth):,} galaxies. Give lists of one length.")
        if not (len(truth) and np.isfinite(truth).all()):
            raise CubanzError("Scores need one or more galaxies, each with a true redshift. Leave out those with none.")
        top = max(1.0, 1.1 * (truth.max() if highest is None else highest))
        cde, crps, pit = np.full((3, len(truth)), np.nan) if pdfs is None else pdf_terms(pdfs, truth, top)
        return cls(truth, estimate, average, cde, crps, pit, groups=np.arange(len(truth)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.z_true)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def has_pdfs(self) -> bool:
        return not np.isnan(self.pit).all()

    def scores(self, weights: np.ndarray | None = None) -> Scores:
        """docs/results.md defines each."""
        weights = np.ones(len(self)) if weights is None else np.asarray(weights, float)
        known = np.isfinite(self.z_phot) & np.isfinite(self.z_mean)
        scaled, residual = (self.z_phot - self.z_true) / (1 + self.z_true), (self.z_mean - self.z_true)[known]
        kept = weights[known]
        scores = {
            "rows": len(self),
            "no_estimate": int((~known).sum()),
            "rms": mean(residual**2, kept) ** 0.5,
            "sigma_z": mean((self.z_phot - self.z_true)[known] ** 2, kept) ** 0.5,
            "bias": mean(residual, kept),
            "nmad": 1.4826 * median(np.abs(scaled[known] - median(scaled[known], kept)), kept),
            "outliers": mean(~(np.abs(scaled) <= OUTLIER), weights),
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


def resampled_scores(outcomes: Outcomes, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """How far each score moves in each bootstrap resampling of whole galaxies. One sample is always resampled alike."""
    rng, order = np.random.default_rng(0), np.argsort(outcomes.groups, kind="stable")
    _, starts, lengths = np.unique(outcomes.groups[order], return_index=True, return_counts=True)
    size = max(len(starts) * min(len(outcomes), MOST_RESAMPLED) // len(outcomes), 1)

    def draw() -> np.ndarray:
        galaxies = rng.integers(len(starts), size=size)
        counts = lengths[galaxies]
        return order[np.arange(counts.sum()) + np.repeat(starts[galaxies] - counts.cumsum() + counts, counts)]

    draws = (draw() for _ in range(RESAMPLINGS))
    runs = [outcomes.take(rows).scores(None if weights is None else weights[rows]) for rows in draws]
    whole = outcomes.scores(weights)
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
    """The scores of any code's redshifts. Those of p(z) are there only if `pdfs` is."""
    outcomes = Outcomes.of(z_true, z_phot, z_mean, pdfs)
    return outcomes.scores(as_weights(weights, len(outcomes)))


def class_scores(labels: np.ndarray, probability: np.ndarray, weights: np.ndarray) -> Scores:
    """Of probabilities that the label is 1. No estimate counts as one half."""
    missing = np.isnan(probability)
    right = np.where(missing, 0.5, np.where(labels > 0, probability, 1 - probability.astype(float)))
    scores = {"rows": len(labels), "no_estimate": int(missing.sum()), "accuracy": mean(right > 0.5, weights)}
    return scores | {"log_loss": mean(-np.log(right), weights), "brier": mean((1 - right) ** 2, weights)}
