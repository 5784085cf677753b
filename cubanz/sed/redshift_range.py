"""How high a redshift a catalogue's galaxies may have."""

import numpy as np

from ..photometry import AB_ZERO_POINT, Photometry
from .absorption import LYMAN_ALPHA
from .physics import dimming

HIGHEST_KNOWN = 15.0  # no spectrum has confirmed a galaxy beyond it
# An absolute magnitude about one brighter than the knee of the ultraviolet luminosity function, at any z above 2.
LUMINOUS = -22.0
FAINT_PERCENTILE = 95  # the faintest few rows of a bright sample are failed measurements
SPECTRA_PERCENTILE = 99.5  # the highest few redshifts are often quasars or wrong
SPECTRA_MARGIN = 1.1  # room for the p(z) of the highest spectra


def highest_redshift(photometry: Photometry, wavelengths: np.ndarray, spectra: np.ndarray) -> float:
    """The redshift up to which galaxies like these are to be sought, rounded up to a tenth. Zero if nothing tells.

    `wavelengths` has each band's, in Å. `spectra` has any known redshifts. The result is the lower of the limits of
    the depth and the bands, unless the spectra go higher.
    """
    highest = min(_limit_of_depth(photometry), _limit_of_bands(wavelengths))
    if len(spectra):
        highest = max(highest, SPECTRA_MARGIN * float(np.percentile(spectra, SPECTRA_PERCENTILE)))
    return float(np.ceil(10 * highest - 1e-6) / 10)


def _limit_of_depth(photometry: Photometry) -> float:
    """Where a luminous galaxy is as faint as the faint ones here. Each counts by its brightest band, for dropouts."""
    flux = np.fmax.reduce(photometry.flux, axis=0)
    flux = flux[flux > 0]
    if not len(flux):
        return 0.0
    faint = AB_ZERO_POINT - 2.5 * np.log10(np.percentile(flux, 100 - FAINT_PERCENTILE))
    z = np.geomspace(0.01, HIGHEST_KNOWN, 200)
    return float(np.interp(faint, LUMINOUS + dimming(z), z))


def _limit_of_bands(wavelengths: np.ndarray) -> float:
    """Where Lyman α reaches the second reddest band. Beyond, a galaxy has one detection and no colour."""
    return float(np.sort(wavelengths)[-2] / LYMAN_ALPHA - 1)
