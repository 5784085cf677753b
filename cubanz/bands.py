"""What a band's name says about it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

from ._util.names import match_name

# Words that name an instrument or survey, and the sets of filters that it has. An empty one has no curves here.
INSTRUMENTS = {
    "sdss": "sdss", "lsst": "lsst", "rubin": "lsst", "decam": "decam", "des": "decam", "hsc": "hsc",
    "cfht": "cfht wircam", "megacam": "cfht", "wircam": "wircam", "ps1": "panstarrs", "ps": "panstarrs",
    "panstarrs": "panstarrs", "vista": "vista", "uvista": "vista", "vircam": "vista", "viking": "vista",
    "ukidss": "wfcam", "wfcam": "wfcam", "2mass": "2mass", "roman": "roman", "euclid": "euclid", "nisp": "euclid",
    "galex": "galex", "wise": "wise", "irac": "irac", "splash": "irac", "spitzer": "irac", "subaru": "suprimecam",
    "sc": "suprimecam", "suprimecam": "suprimecam", "suprime": "suprimecam", "acs": "acs", "wfc3": "wfc3",
    "wfpc2": "wfpc2", "hst": "acs wfc3 wfpc2", "jwst": "jwst", "nircam": "jwst", "miri": "jwst", "niriss": "niriss",
    "isaac": "isaac", "newfirm": "newfirm", "bessell": "bessell", "kids": "", "vst": "", "ctio": "", "vimos": "",
    "hawki": "", "ext": "", "new": "",
}  # fmt: skip
# A name with no instrument is sought in these sets, in turn. The first kind share their letters with other telescopes.
COMMON_SETS = ("sdss", "bessell", "vista", "wfcam", "newfirm")
DISTINCT_SETS = ("galex", "wise", "irac", "euclid", "acs", "wfc3", "jwst", "wfpc2", "niriss", "roman", "suprimecam")
# Other spellings of a filter's name, in lower case.
SPELLINGS = (
    (r"k", "ks"), (r"ks", "k"), (r"(?:ch)?([1-4])", r"ch\1"), (r"i[ab]0?(\d{3})", r"ia\1"),
    (r"[rzyjhkw](\d{3})", r"f\1"), (r"([ugriz])(?:p+|'|\+|s|star|\*|prime|java|[12])?", r"\1"), (r"([ri])c", r"\1"),
    (r"([riz])(?:pp)?", r"\1p"), (r"(b|v)j", r"\1"),
)  # fmt: skip
NIRCAM_NARROW = ("f212n", "f323n", "f405n", "f466n", "f470n")  # they have no curves here, and HST has names like them
VEGA_TO_AB = {"j": 0.91, "h": 1.39, "k": 1.85, "ks": 1.85, "w1": 2.699, "w2": 3.339, "w3": 5.174, "w4": 6.62}
_WORDS = "|".join(sorted(INSTRUMENTS, key=len, reverse=True))
_INSTRUMENT = re.compile(rf"^({_WORDS})[_. -]?(?=.)|(?<=.)[_. -]?({_WORDS})$", re.IGNORECASE)


@dataclass(frozen=True)
class KnownFilter:
    """The filter `name` of the set `group`. It is `certain` if the band's name could mean no other telescope's."""

    group: str
    name: str
    wavelength: float
    certain: bool


@cache
def filter_wavelengths() -> dict[str, dict[str, float]]:
    """For each set of filters, each curve's mean wavelength in Å. tools/bundle_filters.py makes the table."""
    return json.loads((files("cubanz") / "data" / "bands.json").read_bytes())


def split_instrument(band: str) -> tuple[list[str], str]:
    """The instruments that a band's name includes, in lower case; and the rest of it."""
    instruments = []
    while found := _INSTRUMENT.search(band):
        instruments.append((found[1] or found[2]).lower())
        band = band[: found.start()] + band[found.end() :]
    return instruments, band


def spelt_as(name: str, offered: Sequence[str]) -> str | None:
    """The offered filter that a name without an instrument means, in any letter case or usual spelling."""
    others = (found.expand(other) for pattern, other in SPELLINGS if (found := re.fullmatch(pattern, name.lower())))
    return match_name(name, offered) or next(filter(None, (match_name(other, offered) for other in others)), None)


@lru_cache(maxsize=4096)
def known_filter(band: str) -> KnownFilter | None:
    """The filter that a band's name most likely means, if any has a curve here."""
    table = filter_wavelengths()
    instruments, name = split_instrument(band)
    own = [group for word in instruments for group in INSTRUMENTS[word].split()]
    usual = () if name.isdigit() else COMMON_SETS + DISTINCT_SETS
    lettered = any(name.lower() == other.lower() for group in COMMON_SETS for other in table[group])
    exact = [(group, name) for group in usual if name in table[group]]
    alike = [(group, match_name(name, list(table[group]))) for group in usual]
    spelt = [(group, spelt_as(name, list(table[group]))) for group in (*own, *usual)]
    for group, found in (*spelt[: len(own)], *exact, *alike, *spelt[len(own) :]):
        if found:
            certain = group in own or (group in DISTINCT_SETS and not lettered and not instruments)
            return KnownFilter(group, found, table[group][found], certain)
    return None


def wavelength(band: str) -> float | None:
    """A band's mean wavelength in Å, from its filter's curve or else the number in its name. None if neither tells."""
    if known := known_filter(band):
        return known.wavelength
    instruments, name = split_instrument(band.lower())
    if not (found := re.fullmatch(r"f(\d{3,4})(?:w|m|n|lp|x)|(?:nb|ib|ia|j0?|[nm])(\d{3,4})", name)):
        return None
    # JWST and the infrared cameras of HST name a filter in units of 100 Å; the others in units of 10 Å.
    number = int(found[1] or found[2])
    jwst = any(INSTRUMENTS[word] in ("jwst", "niriss") for word in instruments) or name in NIRCAM_NARROW
    return number * (100 if number < 200 or (found[1] and (jwst or number >= 1000)) else 10)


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
