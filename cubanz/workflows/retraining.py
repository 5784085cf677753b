"""What happens beyond the spectra: each method is trained again on fewer of them, and on only the brighter ones."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from astropy.table import Table

from .._util.messages import held_back, log, warn
from .._util.names import name_list
from .._util.threads import Pool
from ..assess.entries import method_label, score_columns
from ..assess.metrics import ScoredGalaxies, resampled_scores
from ..assess.study import Study
from ..errors import CubanzError, listed, option
from ..io.source import Source
from ..methods.redshift import RedshiftEstimator
from .spectroscopy import Spectroscopy, controls

SIZES = (50, 500)  # tenfold steps. Each costs a training of every method
MOST_BRIGHT = 2000  # galaxies in the bright draw, beyond which the scores change little and the time grows
FEWEST_BRIGHT = 50  # with fewer, the scores would show the lack of spectra more than their brightness
MOST_SCORED = 4000  # test galaxies, which give NMAD to 2%
MOST_UNLABELLED = 10_000  # galaxies whose photometry stands for the whole training set
FEWEST_IN_BIN = 20  # test rows, which give NMAD to 25%
Model = RedshiftEstimator[Any, Any]
# Trains a model on a table, for any target. It adds a note to the list if it had to do without the target.
Trainer = Callable[[Model, list[str], Source, Source | None], object]


def checked_sizes(sizes: str | Sequence[int] | None) -> tuple[int, ...] | None:
    """Rising numbers of galaxies, from a list or from text with commas. "none" is empty, and None stays None."""
    if sizes is None:
        return None
    words = name_list(sizes if isinstance(sizes, str) else np.ravel(sizes).astype(str).tolist())
    if words == ("none",):
        return ()
    if not all(word.isdecimal() for word in words):
        raise CubanzError(f"{option('sizes')} takes numbers of spectra, such as 50,200,1000, or none.")
    return tuple(sorted(set(map(int, words))))


def _sizes_within(sizes: Sequence[int] | None, galaxies: int) -> list[int]:
    """The sizes below the training set's. A default size must be at most half of it, to show a difference."""
    if sizes is None:
        return [size for size in SIZES if 2 * size <= galaxies]
    if large := [str(size) for size in sizes if size >= galaxies]:
        warn("%s: no draw of %s, as the training set has %s galaxies.", option("sizes"), listed(large), f"{galaxies:,}")
    return [size for size in sizes if size < galaxies]


def random_places(galaxies: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place in a random order of the galaxies, so that `places < n` draws n whole galaxies."""
    distinct, numbers = np.unique(galaxies, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[numbers]


def bright_draw(galaxies: np.ndarray, magnitude: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The rows of up to MOST_BRIGHT galaxies from the brighter half, and the magnitude that divides the halves.

    `galaxies` numbers each row's galaxy from 0. A galaxy is as faint as its faintest row, and NaN is fainter than any.
    """
    faintest = np.full(galaxies.max() + 1, -np.inf)
    np.maximum.at(faintest, galaxies, np.where(np.isnan(magnitude), np.inf, magnitude))
    measured = faintest[np.isfinite(faintest)]
    limit = round(float(np.median(measured)), 2) if len(measured) else np.nan
    rows = np.flatnonzero(faintest[galaxies] < limit)
    return rows[random_places(galaxies[rows], seed) < MOST_BRIGHT], limit


def magnitude_bins(magnitude: np.ndarray, limit: float) -> Iterator[np.ndarray]:
    """The rows in up to two equally full bins that are brighter than the limit, and up to four that are not."""
    order = np.argsort(magnitude)
    for side, most in ((order[magnitude[order] < limit], 2), (order[magnitude[order] >= limit], 4)):
        if bins := min(most, len(side) // FEWEST_IN_BIN):
            yield from np.array_split(side, bins)


def _scores(galaxies: ScoredGalaxies) -> dict[str, float]:
    return score_columns(galaxies.scores(), resampled_scores(galaxies))


class Retraining:
    """Trains copies of the study's models on draws from the training set, and scores all on the same test rows."""

    def __init__(
        self, study: Study, training: Spectroscopy, testing: Spectroscopy, train: Trainer, seed: int, pool: Pool
    ) -> None:
        self._study = study
        self._training = training
        self._testing = testing
        self._train = train
        self._seed = seed
        self._pool = pool
        self._places = random_places(training.spectra.galaxy_numbers, seed)
        self._scored = random_places(testing.spectra.galaxy_numbers, seed) < MOST_SCORED
        self._unlabelled = training.table(self._places < MOST_UNLABELLED, redshifts=False)

    def _retrained(self, model: Model, draw: Source, target: Source | None, label: str) -> ScoredGalaxies | None:
        """The answers of a copy of the model that learnt from the draw. If it cannot, the study notes why."""
        log.info("Training %s on %s.", model.method, label)
        notes = self._study.retraining_notes
        without_target: list[str] = []
        try:
            with held_back():  # its warnings are about a draw that is poor on purpose
                again = copy(model)
                self._train(again, without_target, draw, target)
                scored = again.fitted.scored(self._testing.spectra_for(again).take(self._scored), self._pool)
        except Exception as error:  # one method's failure must not stop the others
            notes.append(f"{method_label(model.method)} has no scores for {label}. {why_failed(error)}")
            return None
        if without_target:
            notes.append(
                f"{method_label(model.method)} learnt from {label} with no target, as it refused the one given."
            )
        return scored

    def by_size(self, models: Sequence[Model], sizes: Sequence[int] | None, target: Source | None) -> Table | None:
        """A row of scores for each method and number of galaxies, the whole set included. None if no size is less."""
        galaxies = int(self._places.max()) + 1
        draws = {
            size: self._training.table(self._places < size) if size else self._unlabelled
            for size in _sizes_within(sizes, galaxies)
        }
        if not draws:
            return None
        entries = {entry.name: entry for entry in self._study.entries}
        rows = []
        for model in models:
            runs = {size: self._retrained(model, draw, target, f"{size:,} spectra") for size, draw in draws.items()}
            runs[galaxies] = entries[model.method].galaxies.take(self._scored)
            rows += [{"method": model.method, "spectra": size} | _scores(run) for size, run in runs.items() if run]
        return Table(rows)

    def by_magnitude(self, models: Sequence[Model]) -> Table | None:
        """A row of scores for each method and bin of magnitude, after training on bright spectra. None if too few."""
        numbers = self._training.spectra.galaxy_numbers
        bright, limit = bright_draw(numbers, controls(self._training.spectra.photometry)[0], self._seed)
        count = len(np.unique(numbers[bright]))
        magnitude = controls(self._testing.spectra.photometry)[0][self._scored]
        bins = list(magnitude_bins(magnitude, limit))
        if count < FEWEST_BRIGHT or not bins:
            self._study.retraining_notes.append(
                f"Scores against magnitude need {FEWEST_BRIGHT} galaxies in the brighter half of the training set, "
                f"and {FEWEST_IN_BIN} test galaxies in a bin."
            )
            return None
        draw = self._training.table(bright)
        places = [
            {
                "spectra": count,
                "bright_limit": limit,
                "mag_low": magnitude[rows].min(),
                "mag_median": np.median(magnitude[rows]),
                "mag_high": magnitude[rows].max(),
            }
            for rows in bins
        ]
        found = []
        for model in models:
            if run := self._retrained(model, draw, self._unlabelled, "the brighter spectra"):
                found += [
                    {"method": model.method} | place | _scores(run.take(rows))
                    for place, rows in zip(places, bins, strict=True)
                ]
        return Table(found) if found else None


def why_failed(error: Exception) -> str:
    """What to tell the user of a method that raised this."""
    return str(error) if isinstance(error, CubanzError) else f"It failed: {error!r}"
