"""Several codes' redshifts for the same galaxies, and everything else that a report shows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from .._util.columns import as_column
from ..errors import CubanzError
from ..pdfs.base import Pdfs
from .binned import checked_edges, fractions, suitable_edges
from .metrics import Outcomes, Scores, resampled_scores
from .sky import SkyCheck

SCORES = ("rms", "sigma_z", "bias", "nmad", "outliers", "cde_loss", "crps", "pit_ks", "coverage68", "coverage95")
Position = tuple[np.ndarray, np.ndarray]


@dataclass
class Entry:
    """One code's answers. `columns` may hold odds, flags and n_clusters; `facts`, its times and its target's scores."""

    name: str
    outcomes: Outcomes
    stacked: np.ndarray | None
    columns: dict[str, np.ndarray]
    facts: dict[str, Any]

    @cached_property
    def scores(self) -> Scores:
        return self.outcomes.scores()

    @cached_property
    def moves(self) -> dict[str, np.ndarray]:
        return resampled_scores(self.outcomes)


@dataclass
class SkySection:
    """`label` says what the check's difference is. `counts` are histograms of z_phot: matched, then unmatched."""

    label: str
    check: SkyCheck
    trends: dict[str, np.ndarray]
    extinction: str | None = None
    counts: dict[str, np.ndarray] = field(default_factory=dict)


class Study:
    """Start one with the true redshifts, and `add` each code's. `edges` are the bins of every table and figure.

    Rows with the same label in `groups` are measurements of one galaxy, and are resampled together.
    """

    def __init__(
        self,
        z_true: ArrayLike,
        *,
        edges: Any = None,
        magnitude: ArrayLike | None = None,
        title: str = "",
        groups: ArrayLike | None = None,
    ) -> None:
        self.z_true, self.title = Outcomes.of(z_true, z_true).z_true, title
        rows = len(self.z_true)
        self._groups = np.arange(rows) if groups is None else np.asarray(groups)
        if self._groups.shape != (rows,):
            raise CubanzError(f"groups must hold one label for each of the {rows:,} rows.")
        given = None if edges is None else checked_edges(edges)
        self.edges = suitable_edges(self.z_true, 12) if given is None else given
        self.wide_edges = suitable_edges(self.z_true, 6) if given is None else given
        self.cells = np.linspace(0, 1.15 * max(np.percentile(self.z_true, 99.9), 0.05), 61)
        self.magnitude = None if magnitude is None else as_column(magnitude, "magnitude", rows)
        self.magnitude_name = "magnitude"
        self.entries: list[Entry] = []
        self.z_train: np.ndarray | None = None
        self.positions: dict[str, Position] = {}
        self.left_out: dict[str, str] = {}
        self.cautions: list[str] = []
        self.sky: SkySection | str = "These checks need a catalogue: give --catalog to `cubanz compare`."
        self.figures: dict[str, Any] = {}  # further ones, by caption

    def add(
        self,
        name: str,
        z_phot: ArrayLike,
        z_mean: ArrayLike | None = None,
        pdfs: Pdfs | None = None,
        facts: dict[str, Any] | None = None,
        **columns: ArrayLike,
    ) -> Entry:
        if any(entry.name == name for entry in self.entries):
            raise CubanzError(f"Two results are called {name}. Give each its own name.")
        outcomes = Outcomes.of(
            self.z_true, z_phot, pdfs.mean() if z_mean is None and pdfs is not None else z_mean, pdfs
        )
        stacked = None if pdfs is None else pdfs.stacked(np.linspace(0, self.cells[-1], 241))
        extras = {key: as_column(column, key, len(outcomes)) for key, column in columns.items()}
        if "flags" in extras:
            extras["flags"] = np.nan_to_num(extras["flags"], nan=1).astype(int)  # a blank flag means no estimate
        self.entries.append(Entry(name, replace(outcomes, groups=self._groups), stacked, extras, facts or {}))
        return self.entries[-1]

    def metrics(self) -> Table:
        """One row for each code, with bootstrap errors. NaN is what a code does not give."""
        rows = []
        for entry in self.entries:
            row = {"method": entry.name, "rows": entry.scores["rows"], "no_estimate": entry.scores["no_estimate"]}
            for name in SCORES:
                row |= {name: entry.scores.get(name, np.nan), f"{name}_err": np.std(entry.moves.get(name, np.nan))}
            row |= {
                f"f{k}": share for k, share in enumerate(fractions(self.z_true, entry.outcomes.z_phot, self.wide_edges))
            }
            row |= {name: entry.facts.get(name, np.nan) for name in ("train_seconds", "rows_per_second")}
            if any("target" in other.facts for other in self.entries):
                expected = entry.facts.get("target", {}).get("expected", {})
                row |= {f"target_{n}": expected.get(n, np.nan) for name in SCORES for n in (name, f"{name}_err")}
            rows.append(row)
        return Table(rows)

    def best(self, score: str) -> tuple[Entry, Entry | None, float] | None:
        """The code with the lowest score, the next, and the gap in units of its paired bootstrap error."""
        ranked = sorted(
            (e for e in self.entries if np.isfinite(e.scores.get(score, np.nan))), key=lambda e: e.scores[score]
        )
        if len(ranked) < 2:
            return (ranked[0], None, np.nan) if ranked else None
        first, second = ranked[:2]
        gap, error = second.scores[score] - first.scores[score], np.std(second.moves[score] - first.moves[score])
        return first, second, gap / error if error else 0.0

    def report(self, path: Any) -> None:
        """Writes one page of HTML that needs no other file."""
        from .report import write_report

        write_report(self, path)
