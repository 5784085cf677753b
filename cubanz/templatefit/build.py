"""Builds a template model from photometry, filter curves and settings. It needs no spectra."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._util.messages import log, warn
from .._util.names import match_name
from ..errors import CubanzError, listed
from ..kernels.loader import kernels
from ..learning.inputs import ASSUMED_ERROR, typical_noise
from ..photometry import MAG_PER_LOG, Photometry
from ..sed import priors
from ..sed.absorption import LYMAN_ALPHA, inoue, madau
from ..sed.curves import Curve
from ..sed.filters import mean_wavelengths
from ..sed.libraries import load_library
from ..sed.physics import template_error
from ..sed.population_templates import population_library, population_prior
from ..sed.redshift_range import highest_redshift
from ..sed.survey import reference_band
from ..sed.synthetic import FilterGrid, extended, highest_covered, normalised
from .fixed_redshift import FixedRedshiftFitter, reddest_needed
from .model import COMMON_COLUMNS, NODE_LIMIT, Noise, TemplateModel, reference_magnitudes
from .settings import TemplateSettings
from .tuning import UntunedModel, consistent_prior

GRID_LIMIT = 50_000_000  # redshifts × templates × bands: 200 MB of model fluxes
TEMPLATE_LIMIT = 20_000  # each is held at full spectral resolution while the grid is built
PRIOR_WAVELENGTH = 8000  # Benítez measured his prior in F814W
LEAST_Z_MAX = 1.5  # where the grid ends for a shallow catalogue: well beyond SDSS's galaxies
FEWEST_FOR_PRIOR = 20  # a self-consistent prior from fewer galaxies is only their own p(z)


def build_model(
    photometry: Photometry,
    filters: list[Curve],
    settings: TemplateSettings,
    *,
    filters_name: str = "given",
    wanted_z_max: float | None = None,
    least_z_max: float = LEAST_Z_MAX,
    ab_offsets: Sequence[float] = (),
    extra_columns: tuple[str, ...] = (),
) -> UntunedModel:
    """A template model for galaxies like those of `photometry`, which `tune_model` can then fit to spectra.

    Parameters
    ----------
    photometry : Photometry
        A sample of the galaxies. It gives the bands, their typical noise and any self-consistent prior.
    filters : list of Curve
        One for each band, in order.
    settings : TemplateSettings
        The library, grid, errors and prior.
    filters_name : str
        What messages and `info` call the filters.
    wanted_z_max : float, optional
        How far the grid should go if the settings have no z_max. By default it follows from `photometry`.
    least_z_max : float
        How far the grid goes at least, if the settings have no z_max.
    ab_offsets : sequence of float
        For each band, the magnitudes that put it on the AB system.
    extra_columns : tuple of str
        Which of EXTRA_COLUMNS the model gives, beside COMMON_COLUMNS.
    """
    bands = photometry.bands
    library = load_library(settings.templates)
    excesses = np.arange(0, settings.max_ebv + 1e-9, settings.ebv_step)
    count = ((len(library) - 1) * (settings.interpolate + 1) + 1) * len(excesses)
    wavelengths = mean_wavelengths(filters)
    if wanted_z_max is None:
        wanted_z_max = highest_redshift(photometry, wavelengths, spectra=np.empty(0))
    possible = _possible_z_max(settings, filters, library, count)
    z = _redshift_grid(settings, least=least_z_max, wanted=wanted_z_max, possible=possible)
    _require_size(redshifts=len(z), templates=count, bands=len(bands), combine=settings.combine)
    absorption = inoue if settings.inoue else madau
    library, extension = extended(library, filters, z[0])
    grid = FilterGrid(filters, z, absorption=absorption if settings.madau else None)
    templates = grid.binned(library).interpolated(settings.interpolate, settings.interpolate_in_log)
    templates = templates.reddened(excesses, grid.rest)
    fluxes = grid.models(templates, settings.age_limit)
    if not fluxes.any():
        raise CubanzError(
            "No template is younger than the universe and has light in these bands. See z_min and age_limit."
        )
    spacing = f"steps of {settings.z_step:g}" + " in ln(1+z)" * settings.log_grid
    facts = {"filters": filters_name, "redshift_grid": f"{z[0]:.3g} to {z[-1]:.3g} in {spacing}"}
    log.info(
        "Redshift grid: %s. %s templates, through the filters %s.", facts["redshift_grid"], f"{count:,}", filters_name
    )
    if extension:
        facts["extended_templates"] = extension
        log.info("Templates that end before the reddest band are extended: %s.", extension)
    if any(ab_offsets):
        fluxes = normalised(fluxes * np.exp(np.array(ab_offsets) / MAG_PER_LOG))
        facts["sdss_to_ab"] = listed(
            f"{band} {offset:+}" for band, offset in zip(bands, ab_offsets, strict=True) if offset
        )
        log.info("SDSS magnitudes are put on the AB system with %s.", facts["sdss_to_ab"])
    model_error = settings.template_error * template_error(wavelengths / (1 + z[:, None]))
    model = TemplateModel(
        z=z.astype(np.float32),
        names=templates.names,
        models=fluxes,
        noise=_noise(photometry, settings.error_floor),
        prior=None,
        model_error=model_error.astype(np.float32) if settings.template_error else None,
        smoothing=settings.smoothing,
        combine=settings.combine,
        posterior=settings.best == "peak",
        refine=settings.refine,
        widening=1.0,
        columns=COMMON_COLUMNS + extra_columns,
        facts=facts,
        stride=settings.stride,
        tails=settings.tails,
    )
    band = _prior_band(settings, photometry, wavelengths)
    prior = _prior(model, photometry, settings, z=z, library=library, band=band, curve=filters[band])
    return UntunedModel(model=replace(model, prior=prior), grid=grid, templates=templates, prior_band=band)


def build_fitter(
    photometry: Photometry, filters: list[Curve], ab_offsets: Sequence[float], settings: TemplateSettings
) -> FixedRedshiftFitter:
    """What fits galaxies like these at given redshifts.

    It has the settings' own templates if they are made to be summed as they stand, are the same at every redshift,
    and reach from Lyman α to the infrared. Otherwise it has the simulated population's.
    """
    library = population_library()
    if settings.combine and not (settings.interpolate or settings.max_ebv):
        own = load_library(settings.templates)
        covered = all(c.wavelength[0] < LYMAN_ALPHA and c.wavelength[-1] >= reddest_needed(filters) for c in own)
        if covered and not any(curve.by_redshift for curve in own):
            library = own
    return FixedRedshiftFitter.of(filters, library, _noise(photometry, settings.error_floor), ab_offsets)


def _redshift_grid(settings: TemplateSettings, least: float, wanted: float, possible: float) -> np.ndarray:
    """Unless z_max is set, the grid goes to `least`, and on as far towards `wanted` as is `possible`."""
    if settings.z_max:
        return settings.redshifts()
    z = replace(settings, z_max=max(min(wanted, possible), least)).redshifts()
    if wanted > max(possible, least):
        warn(
            "This catalogue may hold galaxies up to z = %.1f, but the grid must end at %.2f, so any beyond will "
            "get wrong redshifts. Use a larger z_step, fewer templates, or templates that reach Lyman α.",
            wanted,
            z[-1],
        )
    return z


def _noise(photometry: Photometry, error_floor: float) -> Noise:
    """The floor in magnitudes as a share of each flux, with an assumed error if the photometry has none."""
    floor = error_floor if photometry.has_errors else np.hypot(error_floor, ASSUMED_ERROR)
    share = np.full(len(photometry.bands), floor / MAG_PER_LOG, np.float32)
    return Noise(share=share, constant=np.zeros_like(share), limit=typical_noise(photometry))


def _prior(
    model: TemplateModel,
    photometry: Photometry,
    settings: TemplateSettings,
    z: np.ndarray,
    library: list[Curve],
    band: int,
    curve: Curve,
) -> priors.Prior | None:
    """The prior that the settings name, on the grid `z` in float64. None takes the best template at each redshift."""
    if settings.prior == "benitez":
        return priors.benitez(z, priors.galaxy_kinds(library), settings.interpolate, model.allowed, band)
    if settings.prior == "luminosity":
        return priors.luminosity(z, model.allowed, band)
    if settings.prior == "population":
        return population_prior(z, model.allowed, band, curve)
    if settings.prior == "self-consistent":
        if len(photometry) >= FEWEST_FOR_PRIOR:
            return consistent_prior(model, photometry)
        warn("%d galaxies are too few for a self-consistent prior, so it is flat.", len(photometry))
    if settings.marginalise:
        return priors.Prior.of("flat", np.ones((1, *model.allowed.shape)), model.allowed)
    return None


def _possible_z_max(settings: TemplateSettings, filters: list[Curve], library: list[Curve], templates: int) -> float:
    """The highest z_max that the library covers, and that the limits on a model's size allow."""
    nodes = min(NODE_LIMIT, GRID_LIMIT // (templates * len(filters)))
    if settings.prior in ("benitez", "luminosity", "population") or settings.learn_prior:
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


def _prior_band(settings: TemplateSettings, photometry: Photometry, wavelengths: np.ndarray) -> int:
    """The index of the band that the settings name, or else of the one that suits their prior."""
    name = settings.prior_band
    bands = photometry.bands
    if not name and settings.prior == "population" and len(photometry):
        return reference_band(photometry)
    if not name:
        return int(np.abs(wavelengths - PRIOR_WAVELENGTH).argmin())
    if (found := match_name(name, bands)) is None:
        raise CubanzError(f"The setting prior_band is {name}, but the bands are {listed(bands)}.")
    return bands.index(found)


def with_prior_noted(model: TemplateModel, photometry: Photometry) -> TemplateModel:
    """Adds to the model's facts its prior's range of magnitude, and the share of these galaxies at its limits."""
    prior = model.prior
    if prior is None or len(prior.table) == 1:
        return model
    last = len(prior.table) - 1
    faintest = prior.brightest + prior.step * last
    note = f"{photometry.bands[prior.band]}, held between {prior.brightest:.1f} and {faintest:.1f}"
    if len(photometry):
        held = np.isin(prior.bins(reference_magnitudes(photometry, prior.band)), (0, last))
        note += f"; {held.mean():.0%} of these galaxies are at a limit"
    log.info("The %s prior's magnitude is %s.", prior.kind, note)
    return replace(model, facts=model.facts | {"prior_magnitude": note})
