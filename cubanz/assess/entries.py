"""What a study holds: each code's redshifts for the same galaxies. Figures and reports are drawn from this."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._util.columns import as_column
from ..errors import CubanzError, option
from .binned import checked_edges, suitable_edges
from .metrics import ScoredGalaxies, Scores, resampled_scores
from .sky import SkySection

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

Position = tuple[np.ndarray, np.ndarray]  # right ascension and declination, in degrees
SCORES = ("rms", "sigma_z", "bias", "nmad", "outliers", "cde_loss", "crps", "pit_ks", "coverage68", "coverage95")
ORIGINAL_METHOD = "cubanz"  # every other method follows another code's published description


def method_label(method: str) -> str:
    """What a report calls one of the package's methods, so that none is taken for the program that it follows."""
    return method if method == ORIGINAL_METHOD else f"{method} (our version)"


def score_columns(scores: Scores, deviations: dict[str, np.ndarray]) -> dict[str, float]:
    """A row of a table: the counts, and each of SCORES with its bootstrap error. NaN is a score that is not given."""
    row = {"rows": scores["rows"], "no_estimate": scores["no_estimate"]}
    for name in SCORES:
        row[name] = scores.get(name, np.nan)
        row[f"{name}_err"] = float(np.std(deviations.get(name, np.nan)))
    return row


@dataclass
class Entry:
    """One code's redshifts in a study, as `Study.add` returns them.

    Attributes
    ----------
    name : str
        The code's name, as in `Study.metrics`.
    galaxies : ScoredGalaxies
        Each galaxy's `z_true`, `z_phot`, `z_mean` and `pit`. NaN is no estimate.
    stacked : ndarray or None
        The mean p(z), at even steps over the range of the study's histograms.
    columns : dict of ndarray
        Any of `odds`, `flags` and `n_clusters`.
    facts : dict
        Any of `train_seconds`, `rows_per_second` and `target`, and `built_in` for one of the package's methods.

    Examples
    --------
    >>> from cubanz.assess.study import Study
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> study = Study(z)
    >>> entry = study.add("mine", z + 0.01)
    >>> entry.scores["outliers"]
    0.0
    """

    name: str
    galaxies: ScoredGalaxies
    stacked: np.ndarray | None
    columns: dict[str, np.ndarray]
    facts: dict[str, Any]

    @property
    def label(self) -> str:
        """What a report calls the code: its name, with "(our version)" if it is our version of another's."""
        return method_label(self.name) if self.facts.get("built_in") else self.name

    @cached_property
    def scores(self) -> Scores:
        """The scores by name, as `cubanz.scores` gives them."""
        return self.galaxies.scores()

    @cached_property
    def bootstrap_deviations(self) -> dict[str, np.ndarray]:
        """For each score, its value in each bootstrap resampling less its value in the whole sample."""
        return resampled_scores(self.galaxies)


class Ranking(NamedTuple):
    """The two entries with the lowest score, and the gap between them in units of its paired bootstrap error."""

    first: Entry
    second: Entry | None
    sigmas: float


class StudyData:
    """The galaxies, bins and entries of a `Study`, which describes the arguments."""

    def __init__(
        self,
        z_true: ArrayLike,
        *,
        edges: ArrayLike | None = None,
        magnitude: ArrayLike | None = None,
        title: str = "",
        groups: ArrayLike | None = None,
    ) -> None:
        self.z_true = ScoredGalaxies.of(z_true, z_true).z_true
        self.title = title
        rows = len(self.z_true)
        self._groups = np.arange(rows) if groups is None else np.asarray(groups)
        if self._groups.shape != (rows,):
            raise CubanzError(f"groups must hold one label for each of the {rows:,} rows.")
        given = None if edges is None else checked_edges(edges)
        self.edges = suitable_edges(self.z_true, 12) if given is None else given
        self.wide_edges = suitable_edges(self.z_true, 6) if given is None else given
        # The edges of every histogram of redshift, with room for estimates above the highest true one.
        self.cells = np.linspace(0, 1.15 * max(np.percentile(self.z_true, 99.9), 0.05), 61)
        self.magnitude = None if magnitude is None else as_column(magnitude, "magnitude", rows)
        self.magnitude_name = "magnitude"
        self.entries: list[Entry] = []
        self.z_train: np.ndarray | None = None
        self.positions: dict[str, Position] = {}
        self.left_out: dict[str, str] = {}
        self.cautions: list[str] = []
        self.sky: SkySection | str = f"These checks need a catalogue: give {option('catalog')} to `compare`."
        self.by_size: Table | None = None
        self.by_magnitude: Table | None = None
        self.retraining_notes: list[str] = []
        self.figures: dict[str, Figure] = {}  # further ones, by caption

    def best(self, score: str) -> Ranking | None:
        """Find the code with the lowest value of a score.

        Parameters
        ----------
        score : str
            A score's name, such as `nmad`. Codes for which it is absent or NaN are passed over.

        Returns
        -------
        Ranking or None
            `first`, `second`, and `sigmas`, the gap in units of its paired bootstrap error. With one code, `second`
            is None and `sigmas` is NaN. With none, the result is None.

        Examples
        --------
        >>> from cubanz.assess.study import Study
        >>> z = np.linspace(0.1, 0.9, 40)
        >>> study = Study(z)
        >>> entry = study.add("mine", z + 0.01)
        >>> other = study.add("theirs", z + 0.05)
        >>> study.best("rms").first.name
        'mine'
        """
        scored = [entry for entry in self.entries if np.isfinite(entry.scores.get(score, np.nan))]
        ranked = sorted(scored, key=lambda entry: entry.scores[score])
        if len(ranked) < 2:
            return Ranking(first=ranked[0], second=None, sigmas=np.nan) if ranked else None
        first, second = ranked[:2]
        gap = second.scores[score] - first.scores[score]
        error = np.std(second.bootstrap_deviations[score] - first.bootstrap_deviations[score])
        return Ranking(first=first, second=second, sigmas=gap / error if error else 0.0)
