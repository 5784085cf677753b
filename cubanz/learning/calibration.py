"""Makes intervals hold the share of galaxies that they claim, judged on held-out spectra."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from .._util.model_checks import require
from ..assess.metrics import effective_size, quantile
from ..pdfs.base import Pdfs
from ..pdfs.mixtures import Mixtures
from ..photometry import Spectra

TAIL_SHARE = 0.15  # over 5%, so that the wide Gaussian can set the 95% interval while the core sets the 68%
WIDEST_TAIL = 12
BISECTIONS = 13  # enough to find a factor to 0.1%
SOFT_EDGE = (0.2, 0.48)  # in |PIT - 0.5|; the edge is centred on 0.34, the end of the 68% interval


def coverage(pdfs: Pdfs, truth: Spectra, level: float) -> float:
    """The weighted share of these galaxies that lie in their central interval of this probability."""
    return float(np.average(np.abs(pdfs.pit(truth.z) - 0.5) < level / 2, weights=truth.weights))


def widening(pdfs: Pdfs, truth: Spectra, expected: float = 1, trust: float = 0, limit: float = 30) -> float:
    """The factor for `Pdfs.widened` that makes the central 68% interval true.

    It matches the share of PIT values near the centre, through a soft edge that lessens the noise. `trust` is how
    many galaxies' worth of belief there is that the factor is `expected`. That belief never moves the
    answer by as much as its own noise.
    """

    def inside(pit: np.ndarray) -> np.ndarray:
        return np.clip((SOFT_EDGE[1] - np.abs(pit - 0.5)) / (SOFT_EDGE[1] - SOFT_EDGE[0]), 0, 1)

    known = np.isfinite(pdfs.mean())
    pdfs = pdfs[known]
    truth = truth.take(known)
    if not len(truth):
        return expected
    low, high = -np.log(limit), np.log(limit)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        too_narrow = np.average(inside(pdfs.widened(np.exp(middle)).pit(truth.z)), weights=truth.weights) < 0.68
        low, high = (middle, high) if too_narrow else (low, middle)
    size = effective_size(truth.galaxy_weights)
    measured = (low + high) / 2
    pull = (np.log(expected) - measured) * trust / (size + trust)
    noise = 0.7 / np.sqrt(size)  # of the log of a Gaussian sample's width
    return float(np.exp(measured + np.clip(pull, -noise, noise)))


@dataclass(frozen=True)
class ErrorShape:
    """Turns an estimate and its raw error into p(z): two Gaussians about the estimate, for the core and the tails."""

    scale: float = 1.0  # from a raw error to half the 68% interval
    tail: float = 1.0  # how much wider the second Gaussian is
    ceiling: float = 1e6  # an error of 100 mag propagates to an absurd one in z, but tells no less than nothing

    def __post_init__(self) -> None:
        require(
            0 < self.scale < 1e6 and self.ceiling > 0 and 1 <= self.tail <= WIDEST_TAIL,
            "an error scale is out of range",
        )

    @classmethod
    def fit(
        cls, estimate: np.ndarray, error: np.ndarray, truth: Spectra, rows: np.ndarray | slice = slice(None)
    ) -> Self:
        """So that the 68% and 95% intervals hold their shares of these galaxies."""
        misses = np.abs(estimate - truth.z) / error
        ceiling = max(1.5 * float(truth.z.std()), 0.01)
        core, wings = (quantile(misses[rows], truth.weights[rows], level) for level in (0.68, 0.95))
        if not core > 0:
            return cls(ceiling=ceiling)
        tails = np.linspace(1, WIDEST_TAIL, 30)
        ratios = [_half_width(tail, 0.95) / _half_width(tail, 0.68) for tail in tails]
        return cls(core, float(np.interp(wings / core, ratios, tails)), ceiling)

    def error(self, raw: np.ndarray) -> np.ndarray:
        return np.minimum(self.scale * raw, self.ceiling)

    def pdfs(self, estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
        """A batch for `Mixtures`."""
        batch = np.empty((3, 2, len(estimate)), np.float32)
        batch[0] = [[1 - TAIL_SHARE], [TAIL_SHARE]]
        batch[1] = estimate
        batch[2] = np.array([[1], [self.tail]], np.float32) * (self.error(error) / _half_width(self.tail, 0.68))
        return batch


@lru_cache(maxsize=256)
def _half_width(tail: float, level: float) -> float:
    """Of the central interval of an ErrorShape whose core has a width of 1."""
    batch = np.array([[1 - TAIL_SHARE, TAIL_SHARE], [100, 100], [1, tail]])[:, :, None]
    return float(Mixtures(batch).quantile(0.5 + level / 2)[0] - 100)
