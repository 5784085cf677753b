"""Intergalactic absorption, dust, cosmology and the error of templates."""

from typing import Any

import numpy as np

from .absorption import LYMAN_LIMIT

HUBBLE = 70  # km/s/Mpc
MATTER = 0.3
COSMOLOGY = f"flat LambdaCDM, H0 = {HUBBLE} km/s/Mpc, Om0 = {MATTER}"


def calzetti(rest: np.ndarray) -> np.ndarray:
    """Magnitudes of attenuation for each unit of E(B-V) (Calzetti et al. 2000)."""
    x = 1e4 / np.maximum(rest, LYMAN_LIMIT)
    curve = np.where(rest < 6300, -2.156 + 1.509 * x - 0.198 * x**2 + 0.011 * x**3, -1.857 + 1.040 * x)
    return np.maximum(2.659 * curve + 4.05, 0)


def _cosmology() -> Any:
    from astropy.cosmology import FlatLambdaCDM

    return FlatLambdaCDM(H0=HUBBLE, Om0=MATTER)


def age_of_universe(z: np.ndarray) -> np.ndarray:
    """In Gyr."""
    return _cosmology().age(z).to_value("Gyr")


def dimming(z: np.ndarray) -> np.ndarray:
    """An apparent AB magnitude less the absolute one at the wavelength that it left with."""
    return _cosmology().distmod(np.maximum(z, 1e-4)).value - 2.5 * np.log10(1 + z)


def comoving_volume(z: np.ndarray) -> np.ndarray:
    """Mpc³ for each steradian and unit of redshift."""
    return _cosmology().differential_comoving_volume(z).value


def template_error(rest: np.ndarray) -> np.ndarray:
    """How much worse templates are than at 5500 Å: about 3.5 times at 1500 Å and at 2 µm."""
    return 1 + 8 * np.log10(rest / 5500) ** 2
