"""Spectra are seldom like the survey that they serve. This weighs them to match it, and says what they miss."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._util.messages import log, warn
from .._util.model_checks import require, require_array
from .._util.threads import Pool
from ..assess.metrics import ScoredGalaxies, effective_size, resampled_scores
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..catalog.samples.sample import Sample
from ..errors import CubanzError, listed, option
from ..io.rows import Rows, sampled
from ..kernels.tiles import to_planes
from ..learning.classifier import Classifier, LabelledRows
from ..learning.inputs import AsinhTransform
from ..learning.splitting import split
from ..photometry import AB_ZERO_POINT, Origin, Photometry, Spectra
from .cells import FEWEST_IN_CELL
from .region import Coverage

TARGET_ROWS = 50_000  # enough to measure a share of 0.1%
CLASS_ROWS = 8000  # of each kind, for the classifier
FEWEST_TARGETS = 50  # fewer cannot train the classifier
LEAST_OVERLAP = 0.02  # of the target; about as many pass for covered by chance
RARE = 0.3  # a network gives a region little of its capacity below this share of its due
FEWEST_FOR_DENSITY = 500  # spectra; the odds from fewer are mostly noise
HISTOGRAM_BINS = 30
FEWEST_EFFECTIVE = 100  # fewer seldom include the outliers that rule the scores, so even their errors are wrong
BLIND_SPOT = (
    "Photometry cannot reveal spectra that are missing by redshift at fixed colour, as when a redshift desert defeats "
    "the spectrograph. No weight, error or flag here allows for that."
)


@dataclass(frozen=True)
class Reference:
    """Spectra for `nz`: the user's, or those in a model of format 1. The first `held` were not trained on."""

    spectra: Spectra
    held: int

    def __post_init__(self) -> None:
        photometry, rows = self.spectra.photometry, len(self.spectra.z)
        for planes in (photometry.flux, photometry.error):
            require_array("the spectra's photometry", np.nan_to_num(planes), np.float32, len(photometry.bands), rows)
        for column in (self.spectra.z, self.spectra.weights):
            require_array("the spectra", column, np.float32, rows)
        require(0 < self.held <= rows and self.spectra.weights.min() > 0, "its spectra are out of range")


def options_for_another(given: ColumnOptions, origin: Origin) -> ColumnOptions:
    """The options that were given for one catalogue, less those that cannot be meant for a second."""
    bands = () if origin.pattern else given.bands  # only a table with no header needs them named
    return replace(given, bands=bands, values=(), errors=(), unit=None, where=None, layout=None)


def read_target(catalog: Any, where: str | None, training: Sample) -> Photometry | None:
    """A random sample of the target's galaxies, in the training set's bands."""
    if catalog is None:
        return None
    origin = training.origin
    options = replace(options_for_another(training.reader.layout.options, origin), redshift=None)
    source = open_catalog(catalog, options, origin)
    reader = PhotometryReader(source, options, origin)
    if absent := [band for band in origin.bands if band not in reader.layout.columns]:
        raise CubanzError(
            f"The target, {source.label}, has no band {listed(absent)}, so it cannot be compared "
            "with the spectra. Train on the bands that both have, with "
            f"{option('bands', ','.join(reader.layout.columns))}."
        )
    reader.announce()
    some = sampled(Rows(source, reader.columns, reader.exact, where), TARGET_ROWS)
    photometry = reader.convert(next(some.chunks(reader.columns)))[0]
    photometry = photometry.take(photometry.measurable())
    if len(photometry) < FEWEST_TARGETS:
        raise CubanzError(
            f"The target, {source.label}, has {len(photometry)} usable rows. Give {FEWEST_TARGETS} or more."
        )
    return photometry


Odds = Callable[[Photometry], np.ndarray]


def target_odds(
    bands: AsinhTransform,
    spectra: Spectra,
    target: Photometry,
    target_weights: np.ndarray | None,
    seed: int,
    pool: Pool,
    errors: bool = True,
) -> Odds:
    """A function that gives the density of the target over that of the spectra, in magnitudes and any `errors`.

    The odds that a classifier gives on "target" against "spectrum" are the ratio of the two densities.
    """
    count = len(bands) + errors * len(bands.error_group())

    def planes(photometry: Photometry) -> np.ndarray:
        return to_planes(bands.tiles(photometry)[:, :count], len(photometry))

    rng = np.random.default_rng([seed, 1])
    kinds = []
    chosen = [rng.permutation(len(kind))[:CLASS_ROWS] for kind in (spectra, target)]
    for label, (photometry, weights) in enumerate(((spectra.photometry, spectra.weights), (target, target_weights))):
        rows = chosen[label]
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        kinds.append((planes(photometry.take(rows)), np.full(len(rows), label), shares / shares.sum()))
    features, labels, shares = (np.hstack(part) for part in zip(*kinds, strict=True))
    both = LabelledRows(features, labels.astype(np.float32), shares / shares.mean())
    if spectra.groups is None:  # the very split on which the answers of format 1 models rest
        held_out_rows, training_rows = np.split(rng.permutation(len(labels)), [len(labels) // 6])
    else:
        groups = np.concatenate([spectra.galaxy_numbers[chosen[0]], len(spectra) + chosen[1]])
        training_rows, held_out_rows = split(groups, len(labels) // 6, rng)
    training = both.take(training_rows)
    held_out = both.take(held_out_rows)
    classifier = Classifier.fit(training, held_out, (16, 16), 2, rng, pool, most_rounds=10, pairs=bands.colours())

    def odds(photometry: Photometry) -> np.ndarray:
        chance, _ = classifier.probabilities(planes(photometry))
        return chance / (1 - chance)

    return odds


def weights_like_target(spectra: Spectra, odds: Odds) -> np.ndarray:
    """Weights, of mean 1, with which the spectra are like the target."""
    ratios = odds(spectra.photometry)
    weights = spectra.weights * np.minimum(ratios, ratios.mean() * np.sqrt(len(ratios)))  # no one spectrum may rule
    return (weights / weights.mean()).astype(np.float32)


@dataclass(frozen=True)
class TargetMatch:
    """How a target's galaxies lie among the spectra. `odds` is None if too few of them are covered to compare."""

    photometry: Photometry
    outside: np.ndarray  # the spectra's coverage
    odds: Odds | None
    spectra: int
    why_outside: Callable[[], str]

    @classmethod
    def of(
        cls, bands: AsinhTransform, spectra: Spectra, coverage: Coverage, target: Photometry, seed: int, pool: Pool
    ) -> Self:
        tiles = bands.tiles(target)
        outside = coverage.outside(tiles, len(target))
        overlaps = (~outside).sum() >= max(LEAST_OVERLAP * len(target), FEWEST_TARGETS / 2)
        return cls(
            photometry=target,
            outside=outside,
            odds=target_odds(bands, spectra, target.take(~outside), None, seed, pool) if overlaps else None,
            spectra=len(spectra),
            why_outside=partial(coverage.why_outside, tiles, len(target), target.bands),
        )

    @property
    def overlaps(self) -> bool:
        return self.odds is not None

    def require_overlap(self) -> None:
        if not self.overlaps:
            raise CubanzError(
                f"The target and the spectra hardly overlap: {self.outside.mean():.1%} of its galaxies are outside "
                f"their coverage, so no weights can make them match. {self.why_outside()}"
            )

    def weights(self, spectra: Spectra) -> np.ndarray:
        """Weights with which these spectra are like the covered part of the target, if it has one."""
        return weights_like_target(spectra, self.odds) if self.odds else spectra.weights

    def support(self, photometry: Photometry) -> np.ndarray:
        """For each galaxy, 1 where spectra are at least RARE times as common as in the target, falling to 0."""
        if self.odds is None or self.spectra < FEWEST_FOR_DENSITY:
            return np.ones(len(photometry))
        return np.minimum(1 / (RARE * self.odds(photometry)), 1)

    def share_beyond(self) -> float:
        """The share of the target that lies outside the coverage, or where spectra are rare."""
        return float(1 - np.mean(~self.outside * self.support(self.photometry)))


def quantity_names(bands: tuple[str, ...]) -> list[str]:
    return [*bands, *(f"{blue}−{red}" for blue, red in itertools.pairwise(bands))]


def _quantities(bands: AsinhTransform, photometry: Photometry) -> np.ndarray:
    """Asinh magnitudes on the AB scale, and their colours."""
    magnitudes = to_planes(bands.tiles(photometry)[:, : len(bands)], len(photometry))
    magnitudes = magnitudes + (AB_ZERO_POINT - 2.5 * np.log10(bands.softening))[:, None]
    return np.vstack([magnitudes, -np.diff(magnitudes, axis=0)])


def _too_few(size: float) -> str:
    return (
        f"The held-out spectra count for only {int(size)} on the target, and {FEWEST_EFFECTIVE} are needed to say what "
        "scores to expect. Add spectra of galaxies like the target's."
    )


def _without_extremes(quantities: np.ndarray) -> np.ndarray:
    """With the FEWEST_IN_CELL lowest and highest of each row made equal, so that none stands alone in a histogram."""
    ordered = np.sort(quantities, axis=1)
    return quantities.clip(ordered[:, [FEWEST_IN_CELL - 1]], ordered[:, [-FEWEST_IN_CELL]])


@dataclass(frozen=True)
class Target:
    """counts[kind, quantity, bin] is of the spectra, the target, and the part of it that they do not cover."""

    expected: dict[str, float]
    effective_spectra: float
    galaxies: int
    uncovered: float
    uncovered_ranges: np.ndarray  # the central 80% of each quantity
    edges: np.ndarray
    counts: np.ndarray

    def __post_init__(self) -> None:
        require_array("the target's bins", self.edges, np.float64, None, HISTOGRAM_BINS + 1)
        require_array("the target's counts", self.counts, np.int64, 3, len(self.edges), HISTOGRAM_BINS)
        require_array("the target's ranges", self.uncovered_ranges, np.float64, len(self.edges), 2)

    @classmethod
    def of(
        cls,
        bands: AsinhTransform,
        spectra: Spectra,
        match: TargetMatch,
        held_out: ScoredGalaxies,
        weights: np.ndarray,
    ) -> Self:
        """`held_out` are answers for spectra, which `weights` make like the target."""
        target = match.photometry
        outside = match.outside
        known = _without_extremes(_quantities(bands, spectra.photometry))
        wanted = _quantities(bands, target)
        missed = wanted[:, outside & (outside.sum() >= FEWEST_IN_CELL)]  # fewer would be described one by one
        ends = np.percentile(np.hstack([known, wanted]).astype(float), [0.2, 99.8], axis=1).round(1)
        edges = np.linspace(ends[0] - 0.1, ends[1] + 0.1, HISTOGRAM_BINS + 1, axis=1, dtype=float).copy()
        counts = [
            [
                np.histogram(values.clip(bins[0], bins[-1]), bins)[0]
                for values, bins in zip(kind.astype(float), edges, strict=True)
            ]
            for kind in (known, wanted, missed)
        ]
        ranges = np.percentile(missed if missed.size else wanted, [10, 90], axis=1).T.astype(float).round(2).copy()
        scores = held_out.scores(weights)
        expected: dict[str, float] = {}
        for name, deviations in resampled_scores(held_out, weights).items():
            expected |= {name: scores[name], f"{name}_err": float(deviations.std())}
        size = effective_size(np.bincount(held_out.groups, weights)) if match.overlaps else 0.0
        if size < FEWEST_EFFECTIVE:
            warn("%s The intervals are rough too.", _too_few(size))
        if outside.mean() > 0.05:
            warn(
                "The spectra do not cover %.0f%% of the target. The scores to expect are for the rest.",
                100 * outside.mean(),
            )
        log.info(BLIND_SPOT)
        return cls(
            expected=expected,
            effective_spectra=size,
            galaxies=len(target),
            uncovered=float(outside.mean()),
            uncovered_ranges=ranges,
            edges=edges,
            counts=np.array(counts, np.int64),
        )

    def about(self, bands: tuple[str, ...]) -> dict[str, Any]:
        ranges = {
            name: f"{low:.2f} to {high:.2f}"
            for name, (low, high) in zip(quantity_names(bands), self.uncovered_ranges, strict=True)
            if self.counts[2].any()
        }
        about: dict[str, Any] = {"galaxies_sampled": self.galaxies}
        about |= {"effective_spectra": round(self.effective_spectra, 1), "expected": self.expected}
        if self.effective_spectra < FEWEST_EFFECTIVE:
            about |= {"expected": dict.fromkeys(self.expected, np.nan), "caution": _too_few(self.effective_spectra)}
        return about | {"uncovered_share": self.uncovered, "uncovered_lie_mostly_at": ranges}
