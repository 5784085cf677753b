"""The steps that every redshift method takes with spectra: read them, hold some out, learn, and record the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.threads import Pool
from ..assess.metrics import ScoredGalaxies
from ..catalog.samples.sample import Sample, read_sample
from ..coverage.cells import Cells, RedshiftCounts
from ..coverage.fingerprint import Fingerprint
from ..coverage.region import Coverage
from ..coverage.target import Target, TargetMatch
from ..coverage.zero_points import ZeroPoints
from ..errors import CubanzError, listed, option
from ..learning.data import TrainingData
from ..learning.inputs import SAMPLE_ROWS, AsinhTransform
from ..learning.splitting import held_out_count, hold_out
from ..photometry import Origin, Photometry, Spectra
from ..sed.filters import curve_order
from .contract import FitArguments
from .fitted import RedshiftModel, StateT

FEWEST_SPECTRA = 20  # fewer leave too few to hold out
MOST_UNLABELLED = 100_000  # rows without spectra only show where galaxies lie in colour, and more add little


def training_sample(given: FitArguments, use_errors: bool) -> Sample:
    """The catalogue's rows with spectra, and a sample of the rest. Bands are in order of wavelength, if it is known."""
    sample = read_sample(
        given.catalog,
        given.options,
        weights=given.weights,
        errors=use_errors,
        features=given.features,
        spectra=given.spectra,
        radius=given.radius,
        most_unlabelled=MOST_UNLABELLED,
    )
    if len(sample.photometry.bands) < 3:
        source = sample.reader.source
        raise CubanzError(
            f"{source.label} has only the bands {listed(sample.photometry.bands)}, and training needs 3 or more. "
            f"{source.seen()} Name yours with {option('values')}."
        )
    if order := curve_order(sample.origin, given.filters):
        photometry = sample.photometry.take_bands(np.array(order))
        origin = sample.reader.origin(photometry.bands, set(sample.origin.systems))
        return replace(sample, photometry=photometry, origin=origin)
    return sample


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """A sample's spectra, split for training, with all that can be known of them before a method learns."""

    origin: Origin
    spectra: Spectra
    some: Spectra  # up to SAMPLE_ROWS of them, in random order
    data: TrainingData
    coverage: Coverage
    zero_points: ZeroPoints | None
    fingerprint: Fingerprint
    match: TargetMatch | None

    @classmethod
    def of(
        cls,
        sample: Sample,
        target: Photometry | None,
        seed: int,
        pool: Pool,
        count: Callable[[int], int] = held_out_count,
        same_catalogue: bool = False,
    ) -> Self:
        """`count` says how many spectra to hold out. A target from the `same_catalogue` has the same zero points."""
        rng = np.random.default_rng(seed)
        rows = sample.training_rows(FEWEST_SPECTRA)
        spectra = sample.spectra_in(rows)
        training_rows, held_out_rows = hold_out(spectra.galaxy_numbers, count, rng)
        some = spectra.take(np.concatenate([held_out_rows, training_rows])[-SAMPLE_ROWS:])
        bands = AsinhTransform.fit(some.photometry)
        training = spectra.take(rng.permutation(training_rows))
        held_out = spectra.take(held_out_rows)
        coverage = Coverage.fit(bands, some, rng)
        zero_points = ZeroPoints.fit(some, held_out.photometry, bands.softening, seed)
        if target is not None and zero_points and not same_catalogue:
            zero_points.require_same(target, sample.reader.layout.options.allow_mismatch)
        match = None if target is None else TargetMatch.of(bands, some, coverage, target, seed, pool)
        calibration = replace(held_out, weights=match.weights(held_out)) if match else held_out
        return cls(
            origin=sample.origin,
            spectra=spectra,
            some=some,
            data=TrainingData(training, held_out, calibration, bands, rng, pool),
            coverage=coverage,
            zero_points=zero_points,
            fingerprint=Fingerprint.of(spectra.photometry, sample.directions(rows)),
            match=match,
        )

    def model(self, state: StateT) -> RedshiftModel[StateT]:
        """The model with this state, before any scores."""
        return RedshiftModel(
            origin=self.origin,
            state=state,
            spectra=len(self.spectra),
            held_out={},
            bands=self.data.bands,
            coverage=self.coverage,
            redshift_counts=RedshiftCounts.of(self.spectra),
            zero_points=self.zero_points,
            fingerprint=self.fingerprint,
        )

    def with_scores(
        self, model: RedshiftModel[StateT], tested: Spectra, scored: ScoredGalaxies
    ) -> RedshiftModel[StateT]:
        """The model with what follows from the answers `scored` for spectra that it did not learn from."""
        bands = self.data.bands
        match = self.match
        return replace(
            model,
            held_out=scored.scores(tested.weights),
            target=Target.of(bands, self.some, match, scored, match.weights(tested)) if match else None,
            cells=Cells.of(bands, tested, scored.z_phot),
        )

    def fit(self, learn: Callable[[TrainingData], StateT]) -> RedshiftModel[StateT]:
        """The model whose state `learn` makes from the spectra alone, scored on those held out."""
        model = self.model(learn(self.data))
        return self.with_scores(model, self.data.held_out, model.scored(self.data.held_out, self.data.pool))


def fit_to_spectra(
    sample: Sample,
    target: Photometry | None,
    learn: Callable[[TrainingData], StateT],
    seed: int,
    pool: Pool,
    count: Callable[[int], int] = held_out_count,
) -> RedshiftModel[StateT]:
    """A model whose state `learn` makes from the sample's spectra. `count` says how many of them to hold out."""
    training_set = TrainingSet.of(sample, target, seed, pool, count)
    if training_set.match:
        training_set.match.require_overlap()
    return training_set.fit(learn)
