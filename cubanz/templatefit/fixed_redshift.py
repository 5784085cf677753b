"""Fits a non-negative sum of spectra to each galaxy at a given redshift, from what a model's file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..kernels.loader import kernels
from ..photometry import MAG_PER_LOG, Photometry
from ..sed.absorption import LYMAN_ALPHA, inoue
from ..sed.curves import Curve
from ..sed.filters import mean_wavelengths
from ..sed.physics import template_error
from ..sed.synthetic import STEP, FilterGrid
from .model import Noise

BLUEST = 700.0  # Å in the rest frame; intergalactic and interstellar gas absorb what is bluer
LEAST_REDDEST = 56_000.0  # Å: the spectra reach at least so far, for rest-frame bands up to WISE's W2
SPECTRUM_STEP = 0.002  # in ln(wavelength): a seventh of a narrow band
FILTER_POINTS = 200  # a narrow band's edges, and a broad one's far wings, both fit in so many
PEAK = 1e4  # of each stored spectrum, so that float16 keeps eight orders of magnitude
Z_STEP = 0.004  # in ln(1+z); fluxes are interpolated between the nodes
HIGHEST_Z = 20.0
TEMPLATE_ERROR = 0.01  # of the flux at rest 5500 Å
BANDS_AT_ONCE = 8  # each holds up to 25 MB while its fluxes are summed


@dataclass(frozen=True)
class FixedRedshiftFit:
    """The best fits of some galaxies. A galaxy with no redshift, too few bands or no detection is NaN throughout.

    `coefficients` has shape (galaxies, spectra). `flux`, the model's, and `sigma`, the errors that the fit used, are
    in nJy with the shape of the photometry. The model has a flux in unobserved bands too.
    """

    z: np.ndarray
    coefficients: np.ndarray
    flux: np.ndarray
    sigma: np.ndarray
    chi2: np.ndarray


def inverse_errors(sigma: np.ndarray) -> np.ndarray:
    """1/σ, with 0 where a band is unobserved."""
    return np.divide(1, sigma, out=np.zeros(sigma.shape), where=sigma > 0)


def _thinned(curve: Curve, edges: np.ndarray) -> np.ndarray:
    """The curve's mean in each bin."""
    return curve.binned(edges) / np.diff(edges)


def _centres(edges: np.ndarray) -> np.ndarray:
    return np.sqrt(edges[1:] * edges[:-1])


def _spectrum_edges(count: int) -> np.ndarray:
    return BLUEST * np.exp(SPECTRUM_STEP * np.arange(count + 1))


def reddest_needed(filters: Sequence[Curve]) -> float:
    """The rest wavelength in Å to which spectra are kept for these filters."""
    return max(LEAST_REDDEST, *(float(curve.wavelength[-1]) for curve in filters))


@dataclass(frozen=True)
class FixedRedshiftFitter:
    """A model's filter curves and spectra. Its grid of fluxes is built on first use.

    `responses` has shape (bands, 2, points): wavelengths in Å, and the response per photon. `spectra` is F_ν with a
    row for each of `names`, at `rest_wavelengths`. `scales` takes each band's AB flux to the catalogue's system.
    """

    responses: np.ndarray
    names: tuple[str, ...]
    spectra: np.ndarray
    scales: np.ndarray
    noise: Noise

    def __post_init__(self) -> None:
        bands = len(self.noise.share)
        require_array("the filter curves", self.responses, np.float32, bands, 2, FILTER_POINTS)
        require_array("the spectra", self.spectra, np.float16, len(self.names), None)
        require_array("the bands' scales", self.scales, np.float32, bands)
        require(0 < len(self.names) <= kernels.SPECTRA_LIMIT, "its spectra are out of range")
        require(2 <= self.spectra.shape[1] <= 10_000, "its spectra are out of range")
        wavelengths = self.responses[:, 0]
        require(wavelengths.min() > 0 and wavelengths.max() < 1e12, "its filter curves are out of range")

    @classmethod
    def of(cls, filters: Sequence[Curve], library: Sequence[Curve], noise: Noise, ab_offsets: Sequence[float]) -> Self:
        """From a filter for each band, spectra in F_λ, and any magnitudes that put each band on the AB system."""
        responses = []
        for curve in filters:
            edges = np.geomspace(curve.wavelength[0], curve.wavelength[-1], FILTER_POINTS + 1)
            response = _thinned(curve, edges)
            responses.append([_centres(edges), response / response.max()])
        edges = _spectrum_edges(int(np.log(reddest_needed(filters) / BLUEST) / SPECTRUM_STEP) + 2)
        spectra = np.array([_thinned(curve, edges) for curve in library]) * _centres(edges) ** 2
        return cls(
            responses=np.array(responses, np.float32),
            names=tuple(curve.name for curve in library),
            spectra=(PEAK * spectra / spectra.max(axis=1, keepdims=True)).astype(np.float16),
            scales=np.exp(np.array(ab_offsets or [0] * len(filters)) / MAG_PER_LOG).astype(np.float32),
            noise=noise,
        )

    @cached_property
    def filters(self) -> list[Curve]:
        """Each band's curve, in the order of the model's bands."""
        return [Curve(f"band {at + 1}", *curve) for at, curve in enumerate(self.responses.astype(float))]

    @cached_property
    def wavelengths(self) -> np.ndarray:
        """Each band's mean wavelength in Å."""
        return mean_wavelengths(self.filters)

    @cached_property
    def rest_wavelengths(self) -> np.ndarray:
        """Those of `spectra`, in Å."""
        return _centres(_spectrum_edges(self.spectra.shape[1]))

    def fluxes_through(self, filters: Sequence[Curve], z: np.ndarray) -> np.ndarray:
        """Each spectrum's mean F_ν, with shape (redshifts, spectra, filters). Absorption is that of Inoue et al."""
        rest = self.rest_wavelengths
        library = [Curve(name, rest, row / rest**2) for name, row in zip(self.names, self.spectra, strict=True)]
        parts = []
        for start in range(0, len(filters), BANDS_AT_ONCE):
            grid = FilterGrid(filters[start : start + BANDS_AT_ONCE], z, absorption=inoue)
            parts.append(grid.fluxes(np.array([curve.binned(grid.edges) for curve in library])))
        return np.concatenate(parts, axis=2) / (STEP * (1 + z))[:, None, None]

    @cached_property
    def _grid(self) -> np.ndarray:
        z = np.expm1(np.arange(0, np.log1p(HIGHEST_Z) + 2 * Z_STEP, Z_STEP))
        return np.ascontiguousarray(self.fluxes_through(self.filters, z) * self.scales)

    def fit(self, photometry: Photometry, z: np.ndarray) -> FixedRedshiftFit:
        """The best fit of each galaxy at its redshift, which must lie from 0 to HIGHEST_Z. Safe in threads."""
        z = np.asarray(z, float)
        z = np.where((z >= 0) & (z <= HIGHEST_Z) & photometry.measurable(), z, np.nan)
        model_error = TEMPLATE_ERROR * template_error(self.wavelengths[:, None] / (1 + z))
        sigma = np.sqrt(self.noise.sigma(photometry).astype(float) ** 2 + (model_error * photometry.flux.clip(0)) ** 2)
        weight = inverse_errors(sigma)
        observed = np.where(weight > 0, photometry.flux, 0)
        coefficients, fitted = kernels.fit_between_nodes(
            self._grid, np.log1p(z) / Z_STEP, np.ascontiguousarray(observed.T, float), np.ascontiguousarray(weight.T)
        )
        flux = np.ascontiguousarray(fitted.T)
        chi2 = (((observed - flux) * weight) ** 2).sum(axis=0)
        return FixedRedshiftFit(z=z, coefficients=coefficients, flux=flux, sigma=sigma, chi2=chi2)

    def spectrum(self, coefficients: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        """One galaxy's fitted spectrum as it is observed: wavelengths in Å, and F_ν in nJy."""
        rest = self.rest_wavelengths
        flux = coefficients @ self.spectra.astype(float)
        if np.isfinite(z):
            flux[rest < LYMAN_ALPHA] *= inoue(rest[rest < LYMAN_ALPHA], np.array([z]))[0]
        return rest * (1 + z), flux
