"""What a model keeps of its simulation."""

from dataclasses import dataclass, field
from typing import Any

from ..coverage.region import Coverage


@dataclass(frozen=True, kw_only=True)
class SimulationRecord:
    """`verdict` says whether the simulation was used, and why. The other fields are empty unless it was."""

    verdict: str
    filters: str = ""
    coverage: Coverage | None = None  # of the simulated galaxies
    highest_z: float = 0.0  # below which nearly all of them lie
    shares: dict[str, float] = field(default_factory=dict)  # of each committee, among the spectra
    widening: float = 1.0
    folds: int = 0  # of the cross-validation that gave the held-out scores
    scores: dict[str, float] = field(default_factory=dict)  # on simulated galaxies, if no spectra could give any

    def about(self) -> dict[str, Any]:
        """Its entry for `info`."""
        about: dict[str, Any] = {"used": self.coverage is not None, "why": self.verdict}
        if self.coverage is None:
            return about
        about |= {"filters": self.filters, "shares": dict(self.shares), "widening": self.widening}
        return about | ({"folds": self.folds} if self.folds else {"scores_on_simulated_galaxies": dict(self.scores)})
