"""Makes intervals hold the share of galaxies that they claim, judged on held-out spectra."""

import numpy as np

from ..catalog.photometry import Spectra
from ..pdfs import Pdfs


def effective_size(weights: np.ndarray) -> float:
    """How many galaxies of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def widening(pdfs: Pdfs, truth: Spectra, trust: float = 0, limit: float = 30) -> float:
    """The factor for `Pdfs.widened` that makes the central 68% interval true.

    It matches the share of PIT values near the centre, through a soft edge that lessens the noise. `trust` is how
    many galaxies' worth of belief there is that the factor is 1.
    """

    def inside(pit: np.ndarray) -> np.ndarray:
        return np.clip((0.48 - np.abs(pit - 0.5)) / 0.28, 0, 1)

    known = np.isfinite(pdfs.mean())
    pdfs, z, weights = pdfs[known], truth.z[known], truth.weights[known]
    if not len(z):
        return 1.0
    low, high = -np.log(limit), np.log(limit)
    for _ in range(13):
        middle = (low + high) / 2
        too_narrow = np.average(inside(pdfs.widened(np.exp(middle)).pit(z)), weights=weights) < 0.68
        low, high = (middle, high) if too_narrow else (low, middle)
    size = effective_size(weights)
    return float(np.exp((low + high) / 2 * size / (size + trust)))
