"""What a band's name says about it."""

import re
from collections.abc import Sequence

from ._util.names import match_name

INSTRUMENTS = (
    "lsst|sdss|decam|des|hsc|cfht|megacam|ps1|ps|kids|vst|vista|uvista|ukidss|2mass|roman|euclid|nisp|galex|wise"
    "|irac|subaru|acs|wfc3|nircam|hst|jwst|new"
)
# Rough mean wavelengths in Å. They only put the bands in order.
WAVELENGTHS = {
    "fuv": 1530, "nuv": 2270, "u": 3600, "u_cfht": 3830, "b": 4400, "g": 4800, "v": 5500, "r": 6200, "vis": 7100,
    "i": 7690, "z": 8900, "yhsc": 9790, "y": 10200, "j": 12500, "h": 16400, "ks": 21500, "k": 21600,
    "w1": 33700, "w2": 46200, "w3": 121000, "w4": 222000, "ch1": 35600, "ch2": 45100, "ch3": 57600, "ch4": 79600,
}  # fmt: skip
# JWST and the infrared cameras of HST name a filter in units of 100 Å; the others in units of 10 Å.
INFRARED = {200, 210, 212, 250, 277, 323, 335, 356, 360, 405, 410, 430, 444, 460, 466, 470, 480, 560, 770}
VEGA_TO_AB = {"j": 0.91, "h": 1.39, "k": 1.85, "ks": 1.85, "w1": 2.699, "w2": 3.339, "w3": 5.174, "w4": 6.62}


def wavelength(band: str) -> float | None:
    """None if the name does not tell."""
    name = band.lower()
    if name in WAVELENGTHS:
        return WAVELENGTHS[name]
    name = re.sub(rf"^({INSTRUMENTS})[_.-]?|[_.-]?({INSTRUMENTS})$", "", name)
    if found := re.fullmatch(r"(?:f(\d{3,4})(?:w|m|n|lp)|(?:nb|ib|ia|j)0?(\d{3,4}))", name):
        number = int(found[1] or found[2])
        return number * (100 if number < 200 or (found[1] and (number in INFRARED or number >= 1000)) else 10)
    return WAVELENGTHS.get("ch" + name if band.lower().startswith("irac") and name.isdigit() else name)


def in_wavelength_order(bands: Sequence[str]) -> list[str]:
    """If any band's wavelength is unknown, the order given stands."""
    known = {band: wavelength(band) for band in bands}
    return sorted(bands, key=lambda band: known[band] or 0) if all(known.values()) else list(bands)


def match_bands(wanted: Sequence[str], offered: Sequence[str]) -> dict[str, str]:
    """The offered band for each wanted one that has any. No offered band serves twice."""
    spare = [band for band in offered if band not in wanted]
    found = {}
    for band in wanted:
        alias = {"k": "ks", "ks": "k"}.get(band.lower(), band)
        if name := band if band in offered else match_name(band, spare) or match_name(alias, spare):
            found[band] = name
            spare = [other for other in spare if other != name]
    return found
