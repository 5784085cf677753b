"""What the template presets share: they read a catalogue, and build and tune a model with cubanz.templatefit."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .._util.messages import log
from .._util.model_checks import require
from .._util.threads import Pool
from ..catalog.samples.sample import Sample
from ..coverage.target import read_target
from ..io.rows import PIECE_ROWS
from ..kernels.tiles import BLOCK
from ..learning.inputs import SAMPLE_ROWS
from ..learning.splitting import held_out_count
from ..photometry import Photometry
from ..results import DESCRIPTIONS, Flag
from ..sed.filters import catalogue_filters, mean_wavelengths, survey_of
from ..sed.redshift_range import highest_redshift
from ..templatefit import build
from ..templatefit.intervals import with_raw_intervals, with_simulated_intervals
from ..templatefit.model import COMMON_COLUMNS, EXTRA_COLUMNS, TemplateModel
from ..templatefit.point_sources import POINT_SOURCE_COLUMNS, PointSources
from ..templatefit.settings import TemplateSettings
from ..templatefit.tuning import tune_model
from .contract import FitArguments
from .fitted import RedshiftModel
from .redshift import RedshiftEstimator
from .training import FEWEST_SPECTRA, fit_to_spectra, training_sample

PIECE_VALUES = 1_300_000  # of p(z), held at once: 5 MB for each thread


class _WithPointSources:
    """A class attribute that is `without` for a trained model that holds no stars, and `usual` otherwise."""

    def __init__(self, usual: object, without: object) -> None:
        self._usual = usual
        self._without = without

    def __get__(self, model: "TemplateFitter | None", owner: type) -> Any:
        lacks = model is not None and model._saved is not None and model.fitted.state.point_sources is None
        return self._without if lacks else self._usual


class TemplateFitter(RedshiftEstimator[TemplateSettings, TemplateModel]):
    """A subclass is a preset: its `method`, its PRESET settings, and the EXTRAS among its columns."""

    SETTINGS = TemplateSettings
    FITTED = RedshiftModel[TemplateModel]
    TAKES = ("spectra", "target", "filters")
    FLAGS = RedshiftEstimator.FLAGS | Flag.GRID_EDGE | Flag.POOR_FIT
    EXTRAS: ClassVar[tuple[str, ...]] = ()
    FITS_POINT_SOURCES: ClassVar[bool] = False
    LEAST_Z_MAX: ClassVar[float] = build.LEAST_Z_MAX

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.COLUMNS = DESCRIPTIONS | {name: EXTRA_COLUMNS[name] for name in COMMON_COLUMNS + cls.EXTRAS}
        if cls.FITS_POINT_SOURCES:
            columns: Any = _WithPointSources(cls.COLUMNS | POINT_SOURCE_COLUMNS, without=cls.COLUMNS)
            flags: Any = _WithPointSources(cls.FLAGS | Flag.POINT_SOURCE, without=TemplateFitter.FLAGS)
            cls.COLUMNS = columns
            cls.FLAGS = flags

    @property
    def piece_rows(self) -> int:
        return min(PIECE_VALUES // len(self.fitted.state.z) // BLOCK * BLOCK, PIECE_ROWS)

    def _check(self, fitted: RedshiftModel[TemplateModel]) -> None:
        require(fitted.state.columns == COMMON_COLUMNS + self.EXTRAS, "its columns are not its method's")
        require(self.FITS_POINT_SOURCES or not fitted.state.point_sources, "its columns are not its method's")

    def _fit(self, given: FitArguments, pool: Pool) -> RedshiftModel[TemplateModel]:
        settings = self.settings
        sample = training_sample(given, settings.use_errors)
        bands = sample.photometry.bands
        filters_name, filters = catalogue_filters(sample.origin, given.filters, settings.filter_cut)
        offsets = tuple(sample.reader.layout.columns[band].ab_offset for band in bands)
        origin = replace(sample.origin, survey=sample.origin.survey or survey_of(filters_name), ab_offsets=offsets)
        sample = replace(sample, origin=origin)
        spectra = sample.trainable() if settings.learn else 0
        target = read_target(given.target, given.target_where, sample)
        population = target if target is not None and spectra < FEWEST_SPECTRA else sample.photometry
        galaxies = _random_galaxies(population, self.seed)
        untuned = build.build_model(
            galaxies,
            filters,
            settings,
            filters_name=filters_name,
            wanted_z_max=_wanted_z_max(sample, target, mean_wavelengths(filters)),
            least_z_max=self.LEAST_Z_MAX,
            ab_offsets=offsets,
            extra_columns=self.EXTRAS,
        )
        if spectra >= FEWEST_SPECTRA:
            model = fit_to_spectra(
                sample, target, lambda data: tune_model(untuned, settings, data), self.seed, pool, _held_out_count
            )
        else:
            too_few = f"there are {spectra} usable spectra, and learning needs {FEWEST_SPECTRA}"
            why = too_few if settings.learn else "learn=false"
            log.info("Nothing is learnt from redshifts (%s).", why)
            if settings.simulate:
                state = with_simulated_intervals(untuned.model, galaxies, filters, offsets, self.seed)
            else:
                log.info("The intervals are not calibrated (simulate=false).")
                state = with_raw_intervals(untuned.model, "simulate=false")
            model = RedshiftModel(origin=origin, state=state, spectra=0, held_out={})
        if self.FITS_POINT_SOURCES:
            stars = PointSources.of(filters, offsets)
            state = replace(model.state, point_sources=stars, point_source_noise=untuned.model.noise)
            model = replace(model, state=state)
        fitter = build.build_fitter(galaxies, filters, offsets, settings)
        model = replace(model, state=build.with_prior_noted(model.state, galaxies), fitter=fitter)
        return model.with_typical_errors(sample, self.seed)


def _held_out_count(spectra: int) -> int:
    """Half of a small set, which is more than the networks hold out, since a template model has little to fit."""
    return max(held_out_count(spectra), min(spectra // 2, 2000))


def _random_galaxies(photometry: Photometry, seed: int) -> Photometry:
    """Up to SAMPLE_ROWS of the galaxies that are detected in two bands or more, in random order."""
    rows = np.flatnonzero((photometry.flux > 0).sum(axis=0) >= 2)
    return photometry.take(np.random.default_rng(seed).permutation(rows)[:SAMPLE_ROWS])


def _wanted_z_max(sample: Sample, target: Photometry | None, wavelengths: np.ndarray) -> float:
    """How far the galaxies of the catalogue and of any target may lie."""
    spectra = sample.z[~np.any([*sample.unfit.values(), sample.weights == 0], axis=0)]
    catalogues = [sample.photometry] if target is None else [sample.photometry, target]
    return max(highest_redshift(photometry, wavelengths, spectra) for photometry in catalogues)
