"""The simulated population as template fitting uses it: a library of spectra, and a prior."""

from dataclasses import replace

import numpy as np

from ..photometry import MAG_PER_LOG
from .curves import Curve
from .population import KNOTS, MAGNITUDES, BasisFluxes, BasisParameters, Population, basis_spectra
from .priors import Prior, require_size

BASIS = "fsps"
# Sums of the rest imitate these. Without them the training sets score as well, and a fit takes under half the time.
# One very dusty spectrum must stay: JWST has half as many outliers again without it.
LEFT_OUT = ("fsps2", "fsps4", "fsps6", "fsps9", "fsps10", "fsps11", "kcorrect3")
# Every very blue spectrum of the basis has strong lines, so a dropout with weak ones would be put at z = 1.
ALSO_WITHOUT_LINES = "starburst"
LINES_FROM = 1300  # Å: clear of the break at Lyman α
CONTINUUM_STEP = 0.002  # in ln(wavelength)
CONTINUUM_POINTS = 51  # of the running median: 10% in wavelength, over twice the span of Hβ and [O III]
MAGNITUDE_STRIDE = 3  # the prior's bins are 0.3 mag wide
# Spectroscopic targets are rarer galaxies than a magnitude's typical ones, and the luminosity functions are
# extrapolated beyond z = 6, so the prior is the counts to this power.
PRIOR_POWER = 0.5


def _without_lines(spectrum: Curve) -> Curve:
    """The spectrum, held below its running median from LINES_FROM on."""
    from scipy.ndimage import median_filter

    wavelength = spectrum.wavelength
    even = np.exp(np.arange(np.log(LINES_FROM), np.log(wavelength[-1]), CONTINUUM_STEP))
    medians = median_filter(np.interp(even, wavelength, spectrum.value), CONTINUUM_POINTS, mode="nearest")
    continuum = np.interp(wavelength, even, medians, left=np.inf)
    return replace(spectrum, name=f"{spectrum.name}_continuum", value=np.minimum(spectrum.value, continuum))


def population_library() -> list[Curve]:
    """Most of the population's spectra, with the correction that was fitted to real galaxies, and a blue continuum."""
    correction = BasisParameters.bundled(BASIS).correction
    library = [
        replace(c, value=c.value * np.exp(-np.interp(np.log(c.wavelength), KNOTS, correction) / MAG_PER_LOG))
        for c in basis_spectra(BASIS)
        if c.name not in LEFT_OUT
    ]
    return library + [_without_lines(c) for c in library if c.name == ALSO_WITHOUT_LINES]


def population_prior(z: np.ndarray, allowed: np.ndarray, band: int, curve: Curve) -> Prior:
    """The redshifts of the blue and red galaxies together, at each magnitude in the band with this filter curve."""
    magnitudes = MAGNITUDES[::MAGNITUDE_STRIDE]
    require_size(len(magnitudes), *allowed.shape)
    grid = BasisFluxes.of([curve], max(z[-1], 1))
    population = Population(grid, BASIS, BasisParameters.bundled(BASIS), 0, np.random.default_rng(0))
    densities = population.probabilities[::MAGNITUDE_STRIDE].sum(axis=1) / (1 + grid.z)
    table = np.array([np.interp(z, grid.z, row) for row in densities]) ** PRIOR_POWER
    step = float(magnitudes[1] - magnitudes[0])
    return Prior.of("population", table[:, :, None] * np.ones(allowed.shape), allowed, band, float(magnitudes[0]), step)
