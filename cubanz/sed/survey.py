"""How a catalogue would record simulated galaxies: at its own magnitudes and depth, with its own missing bands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..photometry import AB_ZERO_POINT, MAG_PER_LOG, Photometry, Spectra
from .population import Galaxies, Population

# Most simulated galaxies have nearly a real one's magnitude. The rest reach further, for catalogues a little deeper.
MAGNITUDE_SCATTER = 0.1
WIDE_SHARE = 0.05
WIDE_SCATTER = 1.0
NEAR_ROWS = 8  # a simulated galaxy takes the depth of a row within so many places of its own magnitude
# Catalogues often raise their errors to a floor, to allow for poor templates. A galaxy's true scatter is about this
# share of that floor, with this spread in its log.
FLOOR_SHARE = 0.25
FLOOR_SPREAD = 0.9
TREND_BINS = 20
FEWEST_IN_BIN = 10
NOISE_ROWS = 300  # real galaxies for a guess at the noise, each compared with NOISE_MODELS simulated ones
NOISE_MODELS = 1500
NOISE_FLOOR = 0.015  # of the flux: what so few models cannot match


def reference_band(photometry: Photometry) -> int:
    """The band in which galaxies are best measured. Without errors, the reddest but one of those that most have."""
    observed = np.isfinite(photometry.flux).mean(axis=1)
    usual = observed >= 0.9 * observed.max()
    if not photometry.has_errors:
        return int(np.flatnonzero(usual)[-2:][0])
    with np.errstate(invalid="ignore", divide="ignore"):
        significance = np.nan_to_num(photometry.flux / photometry.error, posinf=0)
    # Errors often have a floor, so the faint end decides. A red band wins a tie, since far galaxies drop out of blue.
    faint = np.percentile(significance, 20, axis=1) * usual
    return int(np.flatnonzero(usual & (faint >= min(0.9 * faint.max(), faint.max())))[-1])


@dataclass(frozen=True)
class ModelFits:
    """Each array has a row for each galaxy and a column for each model."""

    chi2: np.ndarray
    scale: np.ndarray
    scale_variance: np.ndarray


def model_fits(flux: np.ndarray, weight: np.ndarray, models: np.ndarray) -> ModelFits:
    """Scales every model to every galaxy. Each array has a column for each band, and `weight` is 1 / variance."""
    models = models.astype(float)
    cross = (weight * flux) @ models.T
    variance = 1 / (weight @ (models**2).T + 1e-300)
    chi2 = (weight * flux**2).sum(axis=1, keepdims=True) - cross**2 * variance
    return ModelFits(chi2=chi2, scale=cross * variance, scale_variance=variance)


def _error_trend(flux: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median flux and error in bins of flux."""
    groups = np.array_split(np.argsort(flux), np.clip(len(flux) // FEWEST_IN_BIN, 1, TREND_BINS))
    return np.array([np.median(flux[rows]) for rows in groups]), np.array([np.median(error[rows]) for rows in groups])


@dataclass(frozen=True)
class Survey:
    """Rows of a catalogue that have the `reference` band, in order of their `magnitudes` in it.

    `noise` is each band's error in nJy, wherever the catalogue states none.
    """

    photometry: Photometry
    reference: int
    magnitudes: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, photometry: Photometry, noise: np.ndarray) -> Self:
        reference = reference_band(photometry)
        magnitudes = limited_magnitudes(photometry, reference, noise)
        order = np.argsort(magnitudes)[: np.isfinite(magnitudes).sum()]
        return cls(photometry.take(order), reference, magnitudes[order], noise)

    def draw_magnitudes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random magnitudes like the catalogue's. A small catalogue is smoothed more."""
        usual = MAGNITUDE_SCATTER + WIDE_SCATTER / np.sqrt(len(self.magnitudes))
        scatter = np.where(rng.random(count) < WIDE_SHARE, WIDE_SCATTER, usual)
        return rng.choice(self.magnitudes, count) + scatter * rng.standard_normal(count)

    def simulate(self, population: Population, count: int, rng: np.random.Generator) -> Spectra:
        """So many random galaxies of the population, as this survey would see them."""
        return self.observe(population, population.draw(self.draw_magnitudes(count, rng), rng), rng)

    def observe(self, population: Population, galaxies: Galaxies, rng: np.random.Generator) -> Spectra:
        """The galaxies with noise. Each takes the depth and the missing bands of a real row of like magnitude."""
        count = len(galaxies.nodes)
        rows = self._rows_like(galaxies.magnitudes, rng)
        flux = population.relative_fluxes(galaxies, rng)
        flux *= np.exp((AB_ZERO_POINT - galaxies.magnitudes) / MAG_PER_LOG).astype(np.float32)
        error = np.empty_like(flux)
        floor_share = FLOOR_SHARE * np.exp(FLOOR_SPREAD * rng.standard_normal(count, np.float32))
        for band in range(len(flux)):
            errors = self._error_model(band, rows)
            floor = self._error_floor(band) * flux[band]
            sigma = np.sqrt(np.maximum(errors(flux[band]) ** 2 - floor**2, 0) + (floor_share * floor) ** 2)
            flux[band] = self._recorded(band, flux[band] + sigma * rng.standard_normal(count, np.float32), sigma)
            error[band] = errors(flux[band])  # from the noisy flux, or a network could read the true one from it
        missing = np.isnan(self.photometry.flux[:, rows])
        flux[missing] = np.nan
        error[missing | (not self.photometry.has_errors)] = np.nan
        # Features are those of real rows, unrelated to the simulated redshifts, so that networks learn to ignore them.
        features = None if self.photometry.features is None else self.photometry.features[:, rows]
        photometry = replace(self.photometry, flux=flux, error=error, features=features)
        return Spectra(photometry, population.redshifts(galaxies, rng), np.ones(count, np.float32))

    def _rows_like(self, magnitudes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        last = len(self.magnitudes) - 1
        places = np.searchsorted(self.magnitudes, magnitudes) + rng.integers(-NEAR_ROWS, NEAR_ROWS, len(magnitudes))
        return (last - np.abs(last - np.abs(places))).clip(0, last)  # reflected at both ends

    def _error_floor(self, band: int) -> float:
        """The share of the flux below which the band's errors never fall, if its brightest rows all have it."""
        flux = self.photometry.flux[band]
        bright = flux > np.nanpercentile(np.append(flux, 0), 80)
        shares = self.photometry.error[band][bright] / flux[bright]
        shares = shares[shares > 0]
        return (
            float(np.percentile(shares, 5))
            if len(shares) and np.median(shares) < 1.5 * np.percentile(shares, 5)
            else 0.0
        )

    def _error_model(self, band: int, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function that moves the errors of these real rows to other fluxes, along the band's trend."""
        real_flux = self.photometry.flux[band]
        real_error = self.photometry.error[band]
        stated = np.isfinite(real_flux) & (real_error > 0)
        if not stated.any():
            return lambda _: np.full(len(rows), self.noise[band])
        fluxes, errors = _error_trend(real_flux[stated], real_error[stated])
        depth = np.where(stated, real_error / np.interp(np.nan_to_num(real_flux), fluxes, errors), 1)[rows]
        return lambda flux: depth * np.interp(flux, fluxes, errors)

    def _recorded(self, band: int, flux: np.ndarray, error: np.ndarray) -> np.ndarray:
        """Noisy fluxes as the catalogue would hold them. A catalogue of magnitudes cannot hold a negative one."""
        real = self.photometry.flux[band]
        if (real < 0).any():
            return flux
        if (real == 0).any():  # it marks what it does not detect
            detected = (real > 0) & (self.photometry.error[band] > 0)
            least = np.percentile(real[detected] / self.photometry.error[band][detected], 0.1) if detected.any() else 0
            return np.where(flux < least * error, 0, flux)
        return np.where(flux < 2 * error, (flux + np.hypot(flux, error)) / 2, flux)  # as asinh magnitudes do

    def with_fitted_noise(self, population: Population, rng: np.random.Generator) -> Self:
        """For a catalogue without errors: with the noise that best explains its scatter about the population."""
        rows = rng.permutation(len(self.magnitudes))[:NOISE_ROWS]
        flux = self.photometry.flux[:, rows].T.astype(float)
        seen = np.isfinite(flux)
        flux = np.nan_to_num(flux)
        models = population.relative_fluxes(population.draw(self.draw_magnitudes(NOISE_MODELS, rng), rng), rng).T
        models = models.astype(float)
        noise = 3.0 * self.noise  # expectation-maximisation comes down faster than it climbs
        for _ in range(12):
            weight = seen / (noise**2 + (NOISE_FLOOR * flux) ** 2)
            fits = model_fits(flux, weight, models)
            chances = np.exp((fits.chi2.min(axis=1, keepdims=True) - fits.chi2) / 2)
            chances /= chances.sum(axis=1, keepdims=True)
            residuals = flux**2 - 2 * flux * ((chances * fits.scale) @ models)
            residuals += (chances * (fits.scale**2 + fits.scale_variance)) @ models**2
            excess = (np.minimum(weight * residuals, 9).sum(axis=0) + 1) / (seen.sum(axis=0) + 1)  # 3σ at most
            noise *= excess
        return replace(self, noise=noise.astype(np.float32))


def limited_magnitudes(photometry: Photometry, band: int, noise: np.ndarray) -> np.ndarray:
    """AB magnitudes in one band, no fainter than each row's 1σ limit. NaN where the band is unobserved."""
    limit = np.where(photometry.error[band] > 0, photometry.error[band], noise[band])
    return AB_ZERO_POINT - MAG_PER_LOG * np.log(np.maximum(photometry.flux[band], limit).astype(float))
