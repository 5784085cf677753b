"""Priors on redshift and template, in bins of one band's magnitude."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..errors import CubanzError
from .curves import Curve
from .physics import dimming
from .synthetic import between

TABLE_LIMIT = 60_000_000
MAGNITUDE_BINS = 121  # of Benítez's prior, which has the most: 20 to 32 in tenths
FLOOR = 1e-10  # of a bin's highest value
# Benítez (2000), Table 1, for ellipticals, spirals and irregulars.
ALPHA, Z_0, K_M = np.array([[2.465, 1.806, 0.906], [0.431, 0.390, 0.0626], [0.0913, 0.0636, 0.123]])
FRACTIONS, K_T = np.array([[0.35, 0.50], [0.450, 0.147]])
BRIGHTEST_GALAXIES = -24  # an absolute magnitude
# Between the three kinds, in the rest-frame ratio of F_λ at 3200-3700 Å to that at 5000-6000 Å.
BLUENESS_EDGES = (0.42, 0.81)


@dataclass(frozen=True)
class Prior:
    """table[bin, z, template]. A magnitude beyond the first or last bin is held there."""

    kind: str
    band: int
    brightest: float
    step: float
    table: np.ndarray

    def __post_init__(self) -> None:
        require_array("the prior", self.table, np.float32, None, None, None)
        require(
            self.table.size and self.table.min() >= 0 and self.step > 0 and abs(self.brightest) < 100,
            "the prior is out of range",
        )

    @classmethod
    def of(
        cls, kind: str, table: np.ndarray, allowed: np.ndarray, band: int = 0, brightest: float = 0, step: float = 1
    ) -> Self:
        table = np.maximum(table / table.max(axis=(1, 2), keepdims=True), FLOOR)
        return cls(
            kind, band, brightest, step, np.ascontiguousarray(np.where(allowed, table, 1e-8 * FLOOR), np.float32)
        )

    def bins(self, magnitudes: np.ndarray) -> np.ndarray:
        return np.clip(np.rint((magnitudes - self.brightest) / self.step), 0, len(self.table) - 1).astype(np.int16)


def require_size(*shape: int) -> None:
    """Refuses a prior whose table would have this shape, if that is too large."""
    if np.prod(shape) > TABLE_LIMIT:
        raise CubanzError(
            f"A prior of {' × '.join(map(str, shape))} values is over the limit of {TABLE_LIMIT:,}. Use "
            "fewer templates, or prior=flat."
        )


def galaxy_kinds(library: Sequence[Curve]) -> np.ndarray:
    """0 for an elliptical, 1 for a spiral and 2 for an irregular or starburst, by colour."""
    light = np.array([curve.binned(np.array([3200, 3700, 5000, 6000.0])) for curve in library])
    return np.digitize(2 * light[:, 0] / (light[:, 2] + 1e-300), BLUENESS_EDGES)


def benitez(z: np.ndarray, kinds: np.ndarray, interpolation: int, allowed: np.ndarray, band: int) -> Prior:
    """Templates of one kind share its fraction, and an interpolated template gets the interpolated prior."""
    excess = np.linspace(0, 12, MAGNITUDE_BINS)[:, None, None]
    require_size(len(excess), *allowed.shape)
    shapes = z[:, None] ** ALPHA * np.exp(-((z[:, None] / (Z_0 + K_M * excess)) ** ALPHA))
    fractions = FRACTIONS * np.exp(-K_T * excess)
    fractions = np.concatenate([fractions, 1 - fractions.sum(axis=2, keepdims=True)], axis=2)
    table = (shapes * fractions / np.trapezoid(shapes, z, axis=1)[:, None])[..., kinds] / np.bincount(kinds)[kinds]
    if allowed.shape[1] == 1:
        return Prior.of("benitez", table.sum(axis=2, keepdims=True), allowed, band, 20.0, 0.1)
    low, share = between(len(kinds), interpolation)
    table = table[..., low] * (1 - share) + table[..., np.minimum(low + 1, len(kinds) - 1)] * share
    return Prior.of("benitez", np.tile(table, allowed.shape[1] // len(low)), allowed, band, 20.0, 0.1)


def luminosity(z: np.ndarray, allowed: np.ndarray, band: int) -> Prior:
    """Flat, but for an exponential fall where a galaxy would be brighter than any known."""
    magnitudes = np.arange(12, 28.1, 0.25)
    require_size(len(magnitudes), *allowed.shape)
    excess = 10 ** (-0.4 * (magnitudes[:, None] - dimming(z) - BRIGHTEST_GALAXIES))
    table = np.exp(excess.min(axis=1, keepdims=True) - excess)
    return Prior.of("luminosity", table[:, :, None] * np.ones(allowed.shape), allowed, band, 12.0, 0.25)


def _smoothed(counts: np.ndarray, z: np.ndarray, width: float) -> np.ndarray:
    """Counts at the nodes, the last axis but one, as a density blurred by width × (1 + z)."""
    kernel = np.exp(-0.5 * ((z[:, None] - z) / np.maximum(width * (1 + z), np.gradient(z))) ** 2)
    return kernel / np.trapezoid(kernel, z, axis=0) @ counts


def self_consistent(z: np.ndarray, likelihoods: np.ndarray, allowed: np.ndarray, rounds: int = 4) -> Prior:
    """Each round's prior is the mean of the last round's posteriors, smoothed. likelihoods[galaxy, z, template]."""
    flat = likelihoods.reshape(len(likelihoods), -1)
    prior = allowed.astype(float)
    for _ in range(rounds):
        masses = (prior * np.gradient(z)[:, None]).ravel().astype(np.float32)
        counts = masses * (1 / (flat @ masses + 1e-30) @ flat)
        prior = _smoothed(counts.reshape(allowed.shape), z, 0.03) * allowed
        prior = prior / prior.max() + FLOOR
    return Prior.of("self-consistent", prior[None], allowed)


def learnt(
    z: np.ndarray, nodes: np.ndarray, shares: np.ndarray, magnitudes: np.ndarray, allowed: np.ndarray, band: int
) -> Prior:
    """From galaxies at these nodes, with each one's share in each template.

    A bin with few spectra leans on the whole sample, and the whole sample on a flat prior.
    """
    from scipy.ndimage import gaussian_filter1d

    step = 0.25  # in magnitude
    brightest, faintest = np.percentile(magnitudes, [0.2, 99.8])
    require_size(count := int((faintest - brightest) / step) + 2, *allowed.shape)
    counts = np.zeros((count, *allowed.shape))
    np.add.at(counts, (np.clip(np.rint((magnitudes - brightest) / step), 0, count - 1).astype(int), nodes), shares)
    width = 0.025 * max((len(nodes) / 5000) ** -0.2, 1)
    table = _smoothed(gaussian_filter1d(counts, 40 * width, axis=0, mode="reflect"), z, width)
    overall = table.sum(axis=0) / counts.sum()
    flat = 1 / ((z[-1] - z[0]) * allowed.shape[1])
    return Prior.of("learnt", table + 2 * overall + flat, allowed, band, float(brightest), step)
