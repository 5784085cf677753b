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
LEFT_OUT = ("fsps2", "fsps6", "fsps9", "fsps10", "fsps11", "kcorrect3")
MAGNITUDE_STRIDE = 3  # the prior's bins are 0.3 mag wide
# Spectroscopic targets are rarer galaxies than a magnitude's typical ones, and the luminosity functions are
# extrapolated beyond z = 6, so the prior is the counts to this power.
PRIOR_POWER = 0.7


def population_library() -> list[Curve]:
    """The population's spectra but for LEFT_OUT, each with the correction that was fitted to real galaxies."""
    correction = BasisParameters.bundled(BASIS).correction
    return [
        replace(c, value=c.value * np.exp(-np.interp(np.log(c.wavelength), KNOTS, correction) / MAG_PER_LOG))
        for c in basis_spectra(BASIS)
        if c.name not in LEFT_OUT
    ]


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
