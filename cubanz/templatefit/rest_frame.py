"""Absolute magnitudes in rest-frame bands, from a fit at a given redshift."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from .._util.names import match_name
from ..errors import CubanzError, listed, option, suggestion
from ..photometry import AB_ZERO_POINT, Photometry
from ..sed.curves import Curve
from ..sed.filters import load_filters, mean_wavelengths
from ..sed.physics import dimming
from .fixed_redshift import HIGHEST_Z, FixedRedshiftFit, FixedRedshiftFitter, inverse_errors

STANDARD_BANDS = {
    band: f"{group}.{band}"
    for group, bands in {
        "galex": ("fuv", "nuv"),
        "bessell": ("U", "B", "V", "R", "I"),
        "sdss": ("u", "g", "r", "i", "z"),
        "vista": ("Y",),
        "2mass": ("J", "H", "Ks"),
        "wise": ("W1", "W2"),
    }.items()
    for band in bands
} | {"K": "2mass.Ks", "FUV": "galex.fuv", "NUV": "galex.nuv"}
ANCHOR_WIDTH = 0.1  # in ln(wavelength): half the distance between broad bands, so the nearest two count
ANCHOR_ERROR = 0.1  # how far the fit may be off near a band; measurements count once they are better than this
NEAREST_Z = 1e-4  # 0.4 Mpc; a lower redshift tells no distance
DISTANCE_NODES = 2000  # interpolation between so many is good to 1e-5 mag


@cache
def _dimming_table() -> tuple[np.ndarray, np.ndarray]:
    """The log of redshift, and `dimming` there."""
    z = np.geomspace(NEAREST_Z, HIGHEST_Z, DISTANCE_NODES)
    return np.log(z), dimming(z)


def _rest_filter(name: str, bands: Sequence[str], fitter: FixedRedshiftFitter) -> Curve:
    """The curve of a standard band, of one of the model's `bands`, or of `set.name`. Its name says which it is."""
    if name not in STANDARD_BANDS and (own := match_name(name, bands)):
        curve = fitter.filters[bands.index(own)]
        return Curve(f"the model's band {own}", curve.wavelength, curve.value)
    entry = STANDARD_BANDS.get(name, name)
    if not Path(entry).is_file():  # a folder's records could not tell that a file has changed
        with suppress(CubanzError):
            (curve,) = load_filters(f"rest={entry}", ["rest"])
            return Curve(entry, curve.wavelength, curve.value)
    raise CubanzError(
        f"{option('rest_frame')} names the band {name}, which is unknown.{suggestion(name, [*STANDARD_BANDS, *bands])} "
        f"Give one of {listed(STANDARD_BANDS)}; a band of the model ({listed(bands)}); or a filter of a set, as "
        "hsc.g is."
    )


@dataclass(frozen=True)
class RestFrame:
    """Some rest-frame `filters`, and the `fluxes` of a fitter's spectra through them, of shape (spectra, filters)."""

    fitter: FixedRedshiftFitter
    filters: list[Curve]
    fluxes: np.ndarray

    @classmethod
    def of(cls, names: Sequence[str], bands: Sequence[str], fitter: FixedRedshiftFitter) -> "RestFrame":
        """For the bands that a user named, and a model that has these `bands`."""
        filters = [_rest_filter(name, bands, fitter) for name in names]
        end = fitter.rest_wavelengths[-1]
        for name, wavelength in zip(names, mean_wavelengths(filters), strict=True):
            if wavelength > 0.85 * end:  # a broad band reaches 15% beyond its mean
                raise CubanzError(
                    f"{option('rest_frame')} names the band {name}, but this model's spectra end at "
                    f"{end / 1e4:.1f} µm. Leave it out."
                )
        return cls(fitter, filters, fitter.fluxes_through(filters, np.zeros(1))[0])

    def magnitudes(self, photometry: Photometry, fit: FixedRedshiftFit) -> np.ndarray:
        """Absolute AB magnitudes, of shape (filters, galaxies). NaN with no fit, no light, or a redshift of about 0.

        The fit gives each band's flux, which is then scaled to agree with the observed bands nearest to it.
        """
        z = np.where(fit.z >= NEAREST_Z, fit.z, np.nan)
        weight = inverse_errors(fit.sigma) ** 2 * fit.flux
        measured = weight * np.nan_to_num(photometry.flux)
        expected = weight * fit.flux
        emitted = np.log(self.fitter.wavelengths)[:, None] - np.log1p(z)
        flux = np.einsum("gs,sf->fg", fit.coefficients, self.fluxes)
        for row, wavelength in zip(flux, mean_wavelengths(self.filters), strict=True):
            nearness = np.exp(-0.5 * ((emitted - np.log(wavelength)) / ANCHOR_WIDTH) ** 2)
            row *= ((nearness * measured).sum(0) + ANCHOR_ERROR**-2) / ((nearness * expected).sum(0) + ANCHOR_ERROR**-2)
        apparent = AB_ZERO_POINT - 2.5 * np.log10(np.where(flux > 0, flux, np.nan))
        return apparent - np.interp(np.log(z), *_dimming_table())
