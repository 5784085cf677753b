"""How the default method tells stars and quasars from galaxies: by the training file's labels, or by simulation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.messages import log
from .._util.model_checks import require
from .._util.threads import Pool
from ..catalog.samples.sample import Sample
from ..io.source import Chunk
from ..kernels.tiles import to_planes
from ..learning.classifier import Classifier, LabelledRows
from ..learning.inputs import MASKS, SAMPLE_ROWS, AsinhTransform, typical_noise
from ..learning.splitting import held_out_count, split
from ..photometry import Photometry
from ..results import Flag, flag_bits
from ..sed.curves import Curve
from ..sed.simulation import Simulation
from .simulated_stars import SimulatedStars

DESCRIPTIONS = {
    "p_star": "Probability of being a star, among objects like the training file's",
    "p_qso": "Probability of being a quasar, among objects like the training file's",
}
FEWEST_OF_A_CLASS = 30  # fewer leave none to hold out
SCARCE_STARS = 0.05  # for each galaxy; fewer are a galaxy survey's mistakes, and unlike most stars
MOST_LABELLED = 100_000  # so small a network gains nothing from more
# Larger networks, or more, gained nothing on splits of the training set of SDSS's classes.
HIDDEN = (32, 32, 32)
COMMITTEE = 2
FEWEST_GALAXIES = 800  # a third of fewer cannot set the simulated stars' threshold
SIMULATED_GALAXIES = 12_000  # a third of them set the threshold to about 0.1%
GALAXY_SCATTER = 0.03  # of the flux; real galaxies stray so far from simulated ones


def _planes(photometry: Photometry, tiles: np.ndarray) -> np.ndarray:
    """What the classifiers take in: the magnitudes and any features. NaN is missing."""
    magnitudes = np.where(
        np.isnan(photometry.flux), np.nan, to_planes(tiles[:, : len(photometry.bands)], len(photometry))
    )
    return magnitudes if photometry.features is None else np.vstack([magnitudes, photometry.features])


def _object_numbers(photometry: Photometry) -> np.ndarray:
    """A label for each row, which its copies share, so that a split keeps them together."""
    return np.nansum(photometry.flux, axis=0, dtype=float)


def _classifier(
    sample: Sample, bands: AsinhTransform, chosen: np.ndarray, others: np.ndarray, rng: np.random.Generator, pool: Pool
) -> Classifier | None:
    """What tells the rows of the mask `chosen` from those of `others`. None if either are too few."""
    if min(chosen.sum(), others.sum()) < FEWEST_OF_A_CLASS:
        return None
    rows = rng.permutation(np.flatnonzero(chosen | others))[:MOST_LABELLED]
    photometry = sample.photometry.take(rows)
    planes = _planes(photometry, bands.tiles(photometry))
    labelled = LabelledRows(planes, chosen[rows].astype(np.float32), np.ones(len(rows), np.float32))
    training, held_out = map(labelled.take, split(_object_numbers(photometry), held_out_count(len(rows)), rng))
    committee = Classifier.fit(training, held_out, HIDDEN, COMMITTEE, rng, pool, pairs=bands.colours(2))
    return committee.distilled(planes, rng)


def _simulated_galaxies(
    sample: Sample, curves: list[Curve], ab_offsets: Sequence[float], rng: np.random.Generator
) -> Photometry:
    """Galaxies as this catalogue would see them."""
    catalogue = sample.photometry.take(rng.permutation(np.flatnonzero(sample.photometry.measurable()))[:SAMPLE_ROWS])
    simulation = Simulation.of(catalogue, typical_noise(catalogue), curves, rng, None, ab_offsets)
    galaxies = simulation.galaxies(SIMULATED_GALAXIES, rng).photometry
    scatter = np.exp(GALAXY_SCATTER * rng.standard_normal(galaxies.flux.shape, np.float32))
    return replace(galaxies, flux=galaxies.flux * scatter).take(galaxies.measurable())


def _simulated_stars(
    sample: Sample,
    with_spectra: np.ndarray,
    bands: AsinhTransform,
    curves: list[Curve],
    ab_offsets: Sequence[float],
    rng: np.random.Generator,
) -> SimulatedStars:
    """Trained against the galaxies `with_spectra`. If those are few, they only check it, and others are simulated."""
    real = sample.photometry.take(rng.permutation(np.flatnonzero(with_spectra))[:SAMPLE_ROWS])
    few = len(real) < FEWEST_GALAXIES
    galaxies = _simulated_galaxies(sample, curves, ab_offsets, rng) if few else real
    training, held_out = map(galaxies.take, split(_object_numbers(galaxies), len(galaxies) // 3, rng))
    others = np.flatnonzero(sample.unlabelled() & sample.photometry.measurable())
    unlabelled = sample.photometry.take(rng.permutation(others)[:SAMPLE_ROWS])
    return SimulatedStars.fit(
        training, [held_out, real] if few else [held_out], unlabelled, bands, curves, ab_offsets, rng
    )


@dataclass(frozen=True)
class PointSources:
    """`stars` gives the probability of a star, and `quasars` that of a quasar if it is no star.

    `simulated` finds stars where few or none had labels. A model that was trained on quasars does not flag them.
    """

    stars: Classifier | None
    quasars: Classifier | None
    simulated: SimulatedStars | None
    flags_quasars: bool

    def __post_init__(self) -> None:
        require(self.stars or self.quasars or self.simulated, "it has nothing that finds stars or quasars")

    @property
    def columns(self) -> dict[str, str]:
        """The descriptions of the columns that it adds: one for each class that was learnt from labels."""
        learnt = {"p_star": self.stars, "p_qso": self.quasars}
        return {name: DESCRIPTIONS[name] for name, classifier in learnt.items() if classifier}

    def require_within(self, bands: int, features: int) -> None:
        """Raises InconsistentModelError unless it suits so many bands and features."""
        for classifier in filter(None, (self.stars, self.quasars)):
            require(len(classifier.softening) == bands + features, "its classifier has other inputs")
        if self.simulated:
            self.simulated.inputs.require_within((MASKS + 1) * bands)

    def answer(self, photometry: Photometry, tiles: np.ndarray) -> Chunk:
        """Its `columns`, and `flags`. `tiles` are from the model's bands. Safe in threads."""
        columns: Chunk = {}
        unwanted = p_star = np.zeros(len(photometry), np.float32)
        if self.stars or self.quasars:
            planes = _planes(photometry, tiles)
        if self.stars:
            unwanted = p_star = columns["p_star"] = self.stars.probabilities(planes)[0].astype(np.float32)
        if self.quasars:
            columns["p_qso"] = (1 - p_star) * self.quasars.probabilities(planes)[0].astype(np.float32)
            if self.flags_quasars:
                unwanted = p_star + columns["p_qso"]
        flagged = unwanted > 0.5
        if self.simulated:
            flagged |= self.simulated.found(tiles, len(photometry))
        return columns | {"flags": flag_bits(flagged, Flag.POINT_SOURCE | Flag.OUTSIDE_COVERAGE)}

    @classmethod
    def fit(
        cls,
        sample: Sample,
        bands: AsinhTransform,
        curves: list[Curve] | None,
        ab_offsets: Sequence[float],
        seed: int,
        pool: Pool,
    ) -> Self | None:
        """None if there are too few labels, and stars cannot be simulated for want of filter `curves`."""
        rng = np.random.default_rng([seed, 7])
        measurable = sample.photometry.measurable()
        with_spectra = sample.trainable_rows()
        is_star, is_quasar, is_galaxy = (measurable & (sample.classes == name) for name in ("star", "qso", "galaxy"))
        is_galaxy |= with_spectra & ~is_quasar
        stars = _classifier(sample, bands, is_star, is_galaxy | is_quasar, rng, pool)
        quasars = _classifier(sample, bands, is_quasar, is_galaxy, rng, pool)
        trained_on_quasars = bool((is_quasar & ~sample.not_galaxies).any())
        scarce = not stars or is_star.sum() < SCARCE_STARS * is_galaxy.sum()
        simulated = None
        # Real quasars can have a star's colours, so only labels may overrule a model that was trained on them.
        if curves and scarce and not trained_on_quasars and measurable.any():
            simulated = _simulated_stars(sample, with_spectra, bands, curves, ab_offsets, rng)
        if not (stars or quasars or simulated):
            return None
        found = cls(stars=stars, quasars=quasars, simulated=simulated, flags_quasars=not trained_on_quasars)
        if found.columns:
            log.info(
                "Learnt %s from %s stars, %s quasars and %s galaxies.",
                " and ".join(found.columns),
                *(f"{rows.sum():,}" for rows in (is_star, is_quasar, is_galaxy)),
            )
        return found
