"""The template engine: settings in, a `Fit` out. presets.py holds the named settings."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from .._util.messages import log, warn
from .._util.model_checks import require
from .._util.names import match_name
from .._util.settings import About
from .._util.threads import Pool
from ..catalog.sample import Sample
from ..coverage.target import read_target
from ..errors import CubanzError, listed
from ..io.rows import PIECE_ROWS
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK
from ..learning.data import PhotometrySettings, TrainingData
from ..learning.inputs import ASSUMED_ERROR, SAMPLE_ROWS, typical_noise
from ..learning.splitting import held_out_count
from ..photometry import MAG_PER_LOG, Photometry
from ..results import DESCRIPTIONS, Flag
from ..sed import priors
from ..sed.curves import Curve
from ..sed.filters import implied_filters, load_filters, mean_wavelength, survey_of
from ..sed.libraries import load_library
from ..sed.physics import template_error
from ..sed.redshift_range import highest_redshift
from ..sed.synthetic import Telescope, Templates, highest_covered, normalised
from ..templatefit.model import EXTRA_COLUMNS, NODE_LIMIT, Fit, Noise, reference_magnitudes
from ..templatefit.tuning import Tutor, consistent_prior
from .contract import FitArguments
from .fitted import RedshiftModel
from .redshift import RedshiftEstimator
from .training import FEWEST_SPECTRA, fit_to_spectra, training_sample

GRID_LIMIT = 50_000_000  # redshifts × templates × bands
TEMPLATE_LIMIT = 20_000
PIECE_VALUES = 1_300_000  # of p(z), held at once
PRIOR_WAVELENGTH = 8000  # Benítez measured his prior in F814W


@dataclass(frozen=True, kw_only=True)
class Settings(PhotometrySettings):
    """docs/templates.md describes these."""

    templates: Annotated[str, About("templates")] = "cww"
    interpolate: Annotated[int, About("interpolate", 0, 100)] = 0
    interpolate_in_log: Annotated[bool, About("interpolate_in_log")] = False
    combine: Annotated[bool, About("combine")] = False
    z_min: Annotated[float, About("z_min", 0, 20)] = 0.0
    z_max: Annotated[float, About("z_max", 0, 20)] = 0.0
    z_step: Annotated[float, About("z_step", 1e-4, 1)] = 0.01
    log_grid: Annotated[bool, About("log_grid")] = False
    madau: Annotated[bool, About("madau")] = True
    max_ebv: Annotated[float, About("max_ebv", 0, 5)] = 0.0
    ebv_step: Annotated[float, About("ebv_step", 1e-3, 5)] = 0.1
    age_limit: Annotated[bool, About("age_limit")] = True
    filter_cut: Annotated[float, About("filter_cut", 0, 0.5)] = 0.0
    error_floor: Annotated[float, About("error_floor", 0, 2)] = 0.03
    template_error: Annotated[float, About("template_error", 0, 1)] = 0.0
    prior: Annotated[str, About("prior", choices=("flat", "benitez", "luminosity", "self-consistent"))] = "flat"
    prior_band: Annotated[str, About("prior_band")] = ""
    marginalise: Annotated[bool, About("marginalise")] = True
    smoothing: Annotated[float, About("smoothing", 0, 1)] = 0.0
    best: Annotated[str, About("best", choices=("chi2", "peak"))] = "chi2"
    refine: Annotated[bool, About("refine")] = False
    learn: Annotated[bool, About("learn")] = True
    zero_points: Annotated[bool, About("zero_points")] = False
    repair: Annotated[int, About("repair", 0, 20)] = 0
    repair_bins: Annotated[int, About("repair_bins", 1, 20)] = 1
    keep_originals: Annotated[bool, About("keep_originals")] = False
    pliantness: Annotated[float, About("pliantness", 1e-3, 1e3)] = 2.0
    rho: Annotated[float, About("rho", 1e-4, 1e3)] = 0.05
    learn_prior: Annotated[bool, About("learn_prior")] = False

    def __post_init__(self) -> None:
        if self.z_max and not 3 <= self._nodes() <= NODE_LIMIT:
            raise CubanzError(
                f"z_min, z_max and z_step give {max(self._nodes(), 0):,} redshifts. The grid "
                f"must have 3 to {NODE_LIMIT:,}."
            )
        if self.combine and self.repair:
            raise CubanzError("Repair works on single templates. Set repair=0, or combine=false.")

    def _nodes(self) -> int:
        span = np.log((1 + self.z_max) / (1 + self.z_min)) if self.log_grid else self.z_max - self.z_min
        return int(np.ceil(span / self.z_step - 1e-6)) + 1

    def redshifts(self) -> np.ndarray:
        return self.redshift_at(np.arange(self._nodes()))

    def redshift_at(self, nodes: Any) -> Any:
        """The redshift of a node of the grid, or of each in an array."""
        steps = self.z_step * nodes
        return (1 + self.z_min) * np.exp(steps) - 1 if self.log_grid else self.z_min + steps


class TemplateFitter(RedshiftEstimator[Settings, Fit]):
    """A subclass is a preset: its `method`, its PRESET settings, and the EXTRAS among its columns."""

    SETTINGS = Settings
    FITTED = RedshiftModel[Fit]
    TAKES = ("target", "filters")
    FLAGS = RedshiftEstimator.FLAGS | Flag.GRID_EDGE | Flag.POOR_FIT
    EXTRAS: ClassVar[tuple[str, ...]] = ()
    LEAST_Z_MAX: ClassVar[float] = 1.5  # where the grid ends for a shallow catalogue

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.COLUMNS = DESCRIPTIONS | {name: EXTRA_COLUMNS[name] for name in ("chi2", "template", *cls.EXTRAS)}

    @property
    def piece_rows(self) -> int:
        return min(PIECE_VALUES // len(self.fitted.state.z) // BLOCK * BLOCK, PIECE_ROWS)

    def _check(self, fitted: RedshiftModel[Fit]) -> None:
        require(fitted.state.columns == ("chi2", "template", *self.EXTRAS), "its columns are not its method's")

    def _fit(self, given: FitArguments, pool: Pool) -> RedshiftModel[Fit]:
        settings = self.settings
        sample = training_sample(given, settings.use_errors)
        named = implied_filters(sample.origin) if given.filters is None else given.filters
        offsets = tuple(sample.reader.layout.columns[band].ab_offset for band in sample.photometry.bands)
        origin = replace(sample.origin, survey=sample.origin.survey or survey_of(named), ab_offsets=offsets)
        sample = replace(sample, origin=origin)
        spectra, aim = (
            sample.trainable() if settings.learn else 0,
            read_target(given.target, given.target_where, sample),
        )
        galaxies = aim if aim is not None and spectra < FEWEST_SPECTRA else sample.photometry
        rows = np.flatnonzero((galaxies.flux > 0).sum(axis=0) >= 2)
        some = galaxies.take(np.random.default_rng(self.seed).permutation(rows)[:SAMPLE_ROWS])
        fit, telescope, templates, band = self._build(sample, aim, named, some)

        def learn(data: TrainingData) -> Fit:
            return Tutor(fit, telescope, templates, data.training, data.held_out, data.pool).teach(
                settings, band, data.calibration
            )

        if spectra >= FEWEST_SPECTRA:
            # There is little to fit, so more spectra can judge it.
            model = fit_to_spectra(
                sample, aim, learn, self.seed, pool, lambda count: max(held_out_count(count), min(count // 2, 2000))
            )
        else:
            why = (
                f"there are {spectra} usable spectra, and learning needs {FEWEST_SPECTRA}"
                if settings.learn
                else "learn=false"
            )
            log.info("Nothing is learnt from redshifts (%s), so the intervals are not calibrated.", why)
            model = RedshiftModel(origin=origin, state=fit, spectra=0, held_out={})
        return replace(model, state=_with_prior_noted(model.state, some))

    def _redshifts(self, wanted: float, possible: float) -> np.ndarray:
        """The grid. Unless z_max is set, it goes from LEAST_Z_MAX as far towards `wanted` as is `possible`."""
        if self.settings.z_max:
            return self.settings.redshifts()
        z = replace(self.settings, z_max=max(min(wanted, possible), self.LEAST_Z_MAX)).redshifts()
        if wanted > max(possible, self.LEAST_Z_MAX):
            warn(
                "This catalogue may hold galaxies up to z = %.1f, but the grid must end at %.2f, so any beyond will "
                "get wrong redshifts. Use a larger z_step, fewer templates, or templates that reach Lyman α.",
                wanted,
                z[-1],
            )
        return z

    def _build(
        self, sample: Sample, target: Photometry | None, filters: str, some: Photometry
    ) -> tuple[Fit, Telescope, Templates, int]:
        """The model before any learning; what made it; and the prior's band."""
        settings = self.settings
        bands = sample.photometry.bands
        curves, library = load_filters(filters, bands, settings.filter_cut), load_library(settings.templates)
        excesses = np.arange(0, settings.max_ebv + 1e-9, settings.ebv_step)
        count = ((len(library) - 1) * (settings.interpolate + 1) + 1) * len(excesses)
        wavelengths = np.array([mean_wavelength(curve) for curve in curves])
        z = self._redshifts(
            _wanted_z_max(sample, target, wavelengths), _possible_z_max(settings, curves, library, count)
        )
        _require_size(len(z), count, len(bands), settings.combine)
        telescope = Telescope(curves, z, settings.madau)
        templates = telescope.binned(library).interpolated(settings.interpolate, settings.interpolate_in_log)
        templates = templates.reddened(excesses, telescope.rest)
        models = telescope.models(templates, settings.age_limit)
        if not models.any():
            raise CubanzError(
                "No template is younger than the universe and has light in these bands. See z_min and age_limit."
            )
        spacing = f"steps of {settings.z_step:g}" + " in ln(1+z)" * settings.log_grid
        facts = {"filters": filters, "redshift_grid": f"{z[0]:.3g} to {z[-1]:.3g} in {spacing}"}
        log.info(
            "Redshift grid: %s. %s templates, through the filters %s.",
            facts["redshift_grid"],
            f"{len(templates.names):,}",
            filters,
        )
        if any(offsets := sample.origin.ab_offsets):
            models = normalised(models * np.exp(np.array(offsets) / MAG_PER_LOG))
            facts["sdss_to_ab"] = listed(
                f"{band} {offset:+}" for band, offset in zip(bands, offsets, strict=True) if offset
            )
            log.info("SDSS magnitudes are put on the AB system with %s.", facts["sdss_to_ab"])
        floor = settings.error_floor if some.has_errors else np.hypot(settings.error_floor, ASSUMED_ERROR)
        share = np.full(len(bands), floor / MAG_PER_LOG, np.float32)
        model_error = settings.template_error * template_error(wavelengths / (1 + z[:, None]))
        fit = Fit(
            z=z.astype(np.float32),
            names=templates.names,
            models=models,
            noise=Noise(share, 0 * share, typical_noise(some)),
            prior=None,
            model_error=model_error.astype(np.float32) if settings.template_error else None,
            smoothing=settings.smoothing,
            combine=settings.combine,
            posterior=settings.best == "peak",
            refine=settings.refine,
            widening=1.0,
            columns=("chi2", "template", *self.EXTRAS),
            facts=facts,
        )
        band = _prior_band(settings.prior_band, bands, wavelengths)
        if settings.prior == "benitez":
            fit = replace(
                fit, prior=priors.benitez(z, priors.galaxy_kinds(library), settings.interpolate, fit.allowed, band)
            )
        elif settings.prior == "luminosity":
            fit = replace(fit, prior=priors.luminosity(z, fit.allowed, band))
        elif settings.prior == "self-consistent" and len(some) >= FEWEST_SPECTRA:
            fit = replace(fit, prior=consistent_prior(fit, some))
        elif settings.marginalise:
            fit = replace(fit, prior=priors.Prior.of("flat", np.ones((1, *fit.allowed.shape)), fit.allowed))
        if settings.prior == "self-consistent" and len(some) < FEWEST_SPECTRA:
            warn("%d galaxies are too few for a self-consistent prior, so it is flat.", len(some))
        return fit, telescope, templates, band


def _wanted_z_max(sample: Sample, target: Photometry | None, wavelengths: np.ndarray) -> float:
    """How far the galaxies of the catalogue and of any target may lie."""
    spectra = sample.z[~np.any([*sample.unfit.values(), sample.weights == 0], axis=0)]
    catalogues = [sample.photometry] if target is None else [sample.photometry, target]
    return max(highest_redshift(photometry, wavelengths, spectra) for photometry in catalogues)


def _possible_z_max(settings: Settings, filters: list[Curve], library: list[Curve], templates: int) -> float:
    """The highest z_max that the library covers, and that the limits on a model's size allow."""
    nodes = min(NODE_LIMIT, GRID_LIMIT // (templates * len(filters)))
    if settings.prior in ("benitez", "luminosity") or settings.learn_prior:
        nodes = min(nodes, priors.TABLE_LIMIT // (templates * priors.MAGNITUDE_BINS))
    with np.errstate(over="ignore"):
        z = settings.redshift_at(np.arange(nodes))
    return float(z[z < highest_covered(filters, library)].max(initial=0))


def _require_size(redshifts: int, templates: int, bands: int, combine: bool) -> None:
    if templates > (most := kernels.BASIS_LIMIT if combine else TEMPLATE_LIMIT):
        raise CubanzError(
            f"{templates:,} templates are over the limit of {most:,}{' for combinations' * combine}. Use fewer."
        )
    if redshifts * templates * bands > GRID_LIMIT:
        raise CubanzError(
            f"{redshifts:,} redshifts × {templates:,} templates × {bands} bands are over the limit of {GRID_LIMIT:,} "
            "model fluxes. Use fewer templates, or a larger z_step."
        )


def _prior_band(name: str, bands: tuple[str, ...], wavelengths: np.ndarray) -> int:
    if not name:
        return int(np.abs(wavelengths - PRIOR_WAVELENGTH).argmin())
    if (found := match_name(name, bands)) is None:
        raise CubanzError(f"The setting prior_band is {name}, but the bands are {listed(bands)}.")
    return bands.index(found)


def _with_prior_noted(fit: Fit, some: Photometry) -> Fit:
    prior = fit.prior
    if prior is None or len(prior.table) == 1:
        return fit
    last = len(prior.table) - 1
    note = f"{some.bands[prior.band]}, held between {prior.brightest:.1f} and {prior.brightest + prior.step * last:.1f}"
    if len(some):
        held = np.isin(prior.bins(reference_magnitudes(some, prior.band)), (0, last))
        note += f"; {held.mean():.0%} of these galaxies are at a limit"
    log.info("The %s prior's magnitude is %s.", prior.kind, note)
    return replace(fit, facts=fit.facts | {"prior_magnitude": note})
