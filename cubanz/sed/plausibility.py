"""Whether a catalogue's photometry can be that of galaxies, in the unit and on the system that it was read in."""

import numpy as np

from ..photometry import MAG_PER_LOG
from .population import MAGNITUDES
from .simulation import Simulation
from .survey import model_fits

ROWS = 300
MODELS = 3000
ERROR_FLOOR = 0.03  # of the flux: what so few models cannot match
# AB less Vega magnitudes at some wavelengths in Å, from the usual ultraviolet, optical and infrared bands.
VEGA_TO_AB = {
    1530: 2.2, 2300: 1.7, 3550: 0.92, 4400: -0.11, 4750: -0.1, 5500: 0.0, 6200: 0.16, 7500: 0.37, 8900: 0.53,
    10_000: 0.6, 12_400: 0.91, 16_500: 1.38, 21_600: 1.85, 34_000: 2.7, 46_000: 3.33, 120_000: 5.17, 220_000: 6.6,
}  # fmt: skip
UNIT_STEP = 7.5  # magnitudes: a factor of 1,000, as between mJy, µJy and nJy
# In mean log likelihood. Seven training sets gain at most 0.2 from any change, and at least 0.6 once made wrong.
LEAST_GAIN = 0.5
WORST_LOSS = 6  # for one galaxy, so that stars and failed measurements decide nothing
WORST_CHI2 = 6  # the median for each colour; those training sets give under 1.5


def has_galaxy_magnitudes(simulation: Simulation) -> bool:
    """Whether the catalogue's typical magnitude is one that galaxies have."""
    return bool(MAGNITUDES[0] + 1 < np.median(simulation.survey.magnitudes) < MAGNITUDES[-1] - 2)


def why_implausible(simulation: Simulation, rng: np.random.Generator) -> str | None:
    """A sentence on why this photometry is not that of galaxies, or None if it may be."""
    survey = simulation.survey
    typical = f"Its typical {survey.photometry.bands[survey.reference]} is {np.median(survey.magnitudes):.1f} in AB"
    if not has_galaxy_magnitudes(simulation):
        return f"{typical}."
    rows = rng.permutation(max(len(survey.magnitudes) * 2 // 3, 1))[:ROWS]  # the faintest tell little
    some = survey.photometry.take(rows)
    flux = np.nan_to_num(some.flux.T.astype(float))
    error = np.where(some.error.T > 0, some.error.T, survey.noise)
    weight = np.isfinite(some.flux.T) / (error**2 + (ERROR_FLOOR * flux) ** 2)
    populations = [simulation.population(number, rng) for number in (2, 3)]  # the pair with more variety

    def chi2(shift: float = 0, offsets: np.ndarray | float = 0) -> np.ndarray:
        """Of each row against each model, if true magnitudes are `shift` fainter and each band's `offsets` more."""
        magnitudes = rng.choice(survey.magnitudes[rows], MODELS // len(populations)) + shift
        models = np.hstack([own.relative_fluxes(own.draw(magnitudes, rng), rng) for own in populations]).T
        return model_fits(flux, weight, models * np.exp(offsets / MAG_PER_LOG)).chi2

    def log_likelihoods(chi2: np.ndarray) -> np.ndarray:
        least = chi2.min(axis=1)
        return np.log(np.exp((least[:, None] - chi2) / 2).mean(axis=1)) - least / 2

    as_read = chi2()
    likelihoods = log_likelihoods(as_read)

    def gain(other: np.ndarray) -> float:
        return float(np.clip(log_likelihoods(other) - likelihoods, -WORST_LOSS, WORST_LOSS).mean())

    wavelengths = simulation.grid.rest[0] * (1 + simulation.grid.z[0])
    vega = np.interp(wavelengths, list(VEGA_TO_AB), list(VEGA_TO_AB.values()))
    causes = {
        "Its colours suit Vega magnitudes better than AB.": gain(chi2(vega[survey.reference], vega)),
        f"{typical}, but its colours suit galaxies 1,000 times brighter.": gain(chi2(-UNIT_STEP)),
        f"{typical}, but its colours suit galaxies 1,000 times fainter.": gain(chi2(UNIT_STEP)),
    }
    if max(causes.values()) > LEAST_GAIN:
        return max(causes, key=causes.__getitem__)
    reduced = as_read.min(axis=1) / np.maximum((weight > 0).sum(axis=1) - 1, 1)
    return "No simulated galaxy has its colours." if np.median(reduced) > WORST_CHI2 else None
