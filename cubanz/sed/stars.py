"""The bundled spectra of stars, brown dwarfs and a quasar, and their fluxes through filters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from ..photometry import MAG_PER_LOG
from .absorption import LYMAN_ALPHA, inoue
from .curves import Curve
from .synthetic import normalised

QUASAR_REDSHIFTS = np.expm1(np.arange(0.1, np.log(9), 0.025))  # to z = 8; a step is a tenth of a broad band
QUASAR_TILTS = (-0.4, 0, 0.4)  # added to the power of λ: quasars' slopes scatter by about 0.3 (Richards et al. 2003)


@dataclass(frozen=True)
class PointSourceSpectra:
    """Mean F_ν between `edges` in Å: a row of `stars` for each of `names`, and the `quasar` at rest."""

    edges: np.ndarray
    names: np.ndarray
    stars: np.ndarray
    quasar: np.ndarray

    @property
    def wavelength(self) -> np.ndarray:
        return np.sqrt(self.edges[1:] * self.edges[:-1])


@cache
def point_source_spectra() -> PointSourceSpectra:
    with (files("cubanz") / "data" / "stars.npz").open("rb") as file, np.load(file) as bundle:
        return PointSourceSpectra(**bundle)


def band_weights(filters: Sequence[Curve], ab_offsets: Sequence[float] = ()) -> np.ndarray:
    """Of shape (bins, bands): an F_ν in the bundled bins, times this, is the flux that the catalogue would hold."""
    spectra = point_source_spectra()
    weights = np.array([curve.binned(spectra.edges) for curve in filters]).T / spectra.wavelength[:, None]
    weights /= np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
    return weights * np.exp(np.array(ab_offsets) / MAG_PER_LOG) if len(ab_offsets) else weights


def star_fluxes(filters: Sequence[Curve], ab_offsets: Sequence[float] = ()) -> np.ndarray:
    """F_ν of shape (stars, bands) in float32, each star scaled so that its brightest band is 1.

    The rows are those of `point_source_spectra().names`: BT-Settl, halo stars, A stars, then blackbodies.
    `ab_offsets` are the magnitudes that put each band on the AB system; the fluxes are on the catalogue's own.
    """
    return normalised((point_source_spectra().stars @ band_weights(filters, ab_offsets))[None])[0]


def quasar_fluxes(filters: Sequence[Curve], ab_offsets: Sequence[float] = ()) -> np.ndarray:
    """As `star_fluxes`, with a row for the quasar at each of QUASAR_REDSHIFTS and QUASAR_TILTS."""
    spectra = point_source_spectra()
    wavelength = spectra.wavelength
    forest = wavelength < LYMAN_ALPHA
    emitted = np.tile(spectra.quasar, (len(QUASAR_REDSHIFTS), 1))
    emitted[:, forest] *= inoue(wavelength[forest], QUASAR_REDSHIFTS)
    observed = np.array(
        [np.interp(wavelength / (1 + z), wavelength, f, left=0) for z, f in zip(QUASAR_REDSHIFTS, emitted, strict=True)]
    )
    weights = band_weights(filters, ab_offsets)
    fluxes = np.array([(observed * wavelength**tilt) @ weights for tilt in QUASAR_TILTS])
    return normalised(fluxes).reshape(-1, len(filters))
