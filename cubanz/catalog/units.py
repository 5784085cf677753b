"""The systems in which catalogues state brightness."""

import re
import warnings
from dataclasses import dataclass
from functools import lru_cache

from ..bands import VEGA_TO_AB
from ..errors import CubanzError, listed, option
from ..photometry import AB_ZERO_POINT

MAGGY = 10 ** (0.4 * AB_ZERO_POINT)  # in nJy
SDSS_SOFTENING = {"u": 1.4e-10, "g": 0.9e-10, "r": 1.2e-10, "i": 1.8e-10, "z": 7.4e-10}  # in maggies
UNIT_HELP = "AB, vega, asinh, nanomaggy, a zero point such as zp=25, or a flux unit such as uJy or erg/s/cm2/Hz"


@dataclass(frozen=True)
class Unit:
    """A flux unit if `njy` is positive, and otherwise a system of magnitudes."""

    name: str
    njy: float = 0
    to_ab: float = 0
    softening: float = 0  # b of an asinh magnitude, in nJy


def _for_band(table: dict[str, float], band: str, system: str) -> float:
    if band.lower() not in table:
        raise CubanzError(
            f"{system} magnitudes are known only for the bands {listed(table)}, not {band}. Give that band the unit "
            f"AB and an offset in a file for {option('layout')}, or leave it out with {option('bands')}."
        )
    return table[band.lower()]


def spelling(unit: Unit) -> str:
    """The text that `parse_unit` takes for this unit."""
    if unit.njy:
        return unit.name.replace("fluxes of zero point ", "zp=")
    return "asinh" if unit.softening else "vega" if unit.to_ab else "AB"


@lru_cache(maxsize=1024)
def parse_unit(text: str, band: str) -> Unit | None:
    """None if the text names no magnitude system or flux density."""
    word = re.sub(r"[\s_'\[\]]", "", text.lower())
    if word in ("ab", "mag", "mags", "magnitude", "magnitudes", "abmag", "mag(ab)", "magab"):
        return Unit("AB magnitudes")
    if word in ("asinh", "sdss"):
        return Unit("SDSS asinh magnitudes", softening=MAGGY * _for_band(SDSS_SOFTENING, band, "SDSS asinh"))
    if word in ("vega", "vegamag", "mag(vega)"):
        return Unit("Vega magnitudes", to_ab=_for_band(VEGA_TO_AB, band, "Vega"))
    if found := re.fullmatch(r"(nano|n)?(maggy|maggies|mgy)", word):
        return Unit("nanomaggies", MAGGY * 1e-9) if found[1] else Unit("maggies", MAGGY)
    if found := re.fullmatch(r"(?:zp=?)?(-?\d{1,2}(?:\.\d*)?)", word):
        return Unit(f"fluxes of zero point {found[1]}", 10 ** (0.4 * (AB_ZERO_POINT - float(found[1]))))
    from astropy import units

    for spelling in (text, "erg/s/cm2/Hz" if word == "cgs" else re.sub("(?i)jy", "Jy", text)):
        with warnings.catch_warnings(action="ignore"):
            unit = units.Unit(spelling, parse_strict="silent")
        if isinstance(unit, units.UnitBase) and unit.is_equivalent(units.nJy) and unit.to(units.nJy) > 0:
            return Unit(text, float(unit.to(units.nJy)))
    return None
