"""What a model keeps of its simulation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._util.model_checks import require, require_array
from ..coverage.region import Coverage


@dataclass(frozen=True)
class Disagreement:
    """How the committee's mean redshifts differ where no spectra support them, in intervals of z_phot.

    An offset is a network's mean less the blend's, times the root of its share, so that their squares sum to a
    variance. `reliance` is how far galaxies inside the spectra's coverage still rest on the simulation, from 0 to 1.
    """

    cuts: np.ndarray  # between the intervals
    offsets: np.ndarray  # interval, network
    reliance: np.ndarray

    def __post_init__(self) -> None:
        require_array("the committee's intervals", self.cuts, np.float64, None)
        require_array("the committee's offsets", self.offsets, np.float64, len(self.cuts) + 1, None)
        require_array("the reliance on the simulation", self.reliance, np.float64, len(self.cuts) + 1)
        require((np.diff(self.cuts) > 0).all(), "its committee's intervals are out of order")

    def summed(
        self, z_phot: np.ndarray, outside: np.ndarray, weights: np.ndarray, bins: np.ndarray, count: int
    ) -> np.ndarray:
        """The weighted sum of each network's offsets in each of `count` bins. `bins` has each galaxy's."""
        intervals = np.searchsorted(self.cuts, z_phot)
        resting = weights * np.where(outside, 1, self.reliance[intervals])
        totals = np.bincount(bins * len(self.offsets) + intervals, resting, count * len(self.offsets))
        return totals.reshape(count, -1) @ self.offsets


@dataclass(frozen=True, kw_only=True)
class SimulationRecord:
    """`verdict` says whether the simulation was used, and why. The other fields are empty unless it was."""

    verdict: str
    filters: str = ""
    coverage: Coverage | None = None  # of the simulated galaxies
    highest_z: float = 0.0  # below which nearly all of them lie
    shares: dict[str, float] = field(default_factory=dict)  # of each committee, among the spectra
    widening: float = 1.0
    disagreement: Disagreement | None = None
    folds: int = 0  # of the cross-validation that gave the held-out scores
    scores: dict[str, float] = field(default_factory=dict)  # on simulated galaxies, if no spectra could give any

    def about(self) -> dict[str, Any]:
        """Its entry for `info`."""
        about: dict[str, Any] = {"used": self.coverage is not None, "why": self.verdict}
        if self.coverage is None:
            return about
        about |= {"filters": self.filters, "shares": dict(self.shares), "widening": self.widening}
        return about | ({"folds": self.folds} if self.folds else {"scores_on_simulated_galaxies": dict(self.scores)})
