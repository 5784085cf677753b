"""The steps that every redshift method takes with spectra: read them, hold some out, learn, and record the scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._util.threads import Pool
from ..catalog.sample import Sample, read_sample
from ..coverage.cells import Cells, RedshiftCounts
from ..coverage.fingerprint import Fingerprint
from ..coverage.region import Coverage
from ..coverage.target import Target, density_ratio, uncovered
from ..coverage.zero_points import ZeroPoints
from ..errors import CubanzError, listed, option
from ..learning.data import TrainingData
from ..learning.inputs import SAMPLE_ROWS, AsinhTransform
from ..learning.splitting import held_out_count, hold_out
from ..photometry import Photometry
from .contract import FitArguments
from .fitted import RedshiftModel, StateT

FEWEST_SPECTRA = 20  # fewer leave too few to hold out


def training_sample(given: FitArguments, use_errors: bool) -> Sample:
    """Every row of the catalogue that `fit` was given."""
    sample = read_sample(given.catalog, given.options, weights=given.weights, errors=use_errors)
    if len(sample.photometry.bands) < 3:
        source = sample.reader.source
        raise CubanzError(
            f"{source.label} has only the bands {listed(sample.photometry.bands)}, and training needs 3 or more. "
            f"{source.seen()} Name yours with {option('values')}."
        )
    return sample


def fit_to_spectra(
    sample: Sample,
    target: Photometry | None,
    learn: Callable[[TrainingData], StateT],
    seed: int,
    pool: Pool,
    count: Callable[[int], int] = held_out_count,
) -> RedshiftModel[StateT]:
    """A model whose state `learn` makes from the sample's spectra. `count` says how many of them to hold out."""
    rng = np.random.default_rng(seed)
    rows = sample.training_rows(FEWEST_SPECTRA)
    spectra = sample.spectra_in(rows)
    training_rows, held_out_rows = hold_out(spectra.galaxy_numbers, count, rng)
    some = spectra.take(np.concatenate([held_out_rows, training_rows])[-SAMPLE_ROWS:])
    bands = AsinhTransform.fit(some.photometry)
    training = spectra.take(rng.permutation(training_rows))
    held_out = calibration = spectra.take(held_out_rows)
    coverage = Coverage.fit(bands, some, rng)
    zero_points = ZeroPoints.fit(some, held_out.photometry, bands.softening, seed)
    if target is not None:
        if zero_points:
            zero_points.require_same(target, sample.reader.layout.options.allow_mismatch)
        outside = uncovered(target, bands, coverage)
        ratio = density_ratio(bands, some, target.take(~outside), None, seed, pool)
        calibration = replace(held_out, weights=ratio(held_out))
    model = RedshiftModel(
        origin=sample.origin,
        state=learn(TrainingData(training, held_out, calibration, bands, rng, pool)),
        spectra=len(spectra),
        held_out={},
        bands=bands,
        coverage=coverage,
        redshift_counts=RedshiftCounts.of(spectra),
        zero_points=zero_points,
        fingerprint=Fingerprint.of(spectra.photometry, sample.directions(rows)),
    )
    scored = model.scored(held_out, pool)
    return replace(
        model,
        held_out=scored.scores(held_out.weights),
        target=None if target is None else Target.of(bands, some, target, outside, scored, calibration.weights),
        cells=Cells.of(bands, held_out, scored.z_phot),
    )
