"""Filter curves, in response per photon: bundled sets, speclite's, or the user's own files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np

from .._util.names import match_name, name_list
from ..bands import filter_wavelengths, known_filter, spelt_as, split_instrument, wavelength
from ..errors import CubanzError, listed, option, suggestion
from ..photometry import Origin
from .curves import Curve
from .formats.filter_files import read_filter_file

# Short name: (speclite's set, the survey whose photometry that is)
SETS = {
    "sdss": ("sdss2010", "SDSS"), "decam": ("decamDR1", ""), "des": ("decamDR1", "DES"), "hsc": ("hsc2017", "HSC"),
    "lsst": ("lsst2023", "Rubin"), "panstarrs": ("panstarrs", "Pan-STARRS"), "wise": ("wise2010", ""),
    "2mass": ("twomass", ""), "cfht": ("cfht_megacam", ""), "euclid": ("Euclid", "Euclid"), "galex": ("galex", ""),
    "bessell": ("bessell", ""),
}  # fmt: skip
GROUPS = {"hst": ("acs", "wfc3", "wfpc2"), "nircam": ("jwst",), "miri": ("jwst",), "rubin": ("lsst",)}
BUILT_IN = "the built-in curves"  # for bands whose names tell their filters
NUMBER = re.compile(r"F([1-9]\d*)")  # a filter's place in a file of many, as EAZY writes it
ENERGY = "energy:"  # before a file or folder whose responses are per unit of energy
Loader = Callable[[], Curve]
LEGACY_SETS = {("S",): "decam,wise", ("N",): "BASS,MzLS,wise"}  # by PHOTSYS
TYPICAL_WIDTHS = ((r"\dm$", 0.1), (r"\dn$|nb\d", 0.015), (r"(ia|ib|^j)\d", 0.04))  # in ln(wavelength); else 0.22


def implied_filters(origin: Origin) -> str:
    """The filters that a catalogue's layout file, survey and band names tell, in the form that `load_filters` takes."""
    own = dict(zip(origin.bands, origin.filters, strict=False))
    named = [f"{band}={name}" for band, name in own.items() if name and not NUMBER.fullmatch(name)]
    implied = next((name for name, (_, survey) in SETS.items() if survey and survey == origin.survey), None)
    implied = LEGACY_SETS.get(origin.systems) if origin.survey == "Legacy Surveys" else implied  # type: ignore[arg-type]
    filters = ",".join([*named, *filter(None, [implied])]) or BUILT_IN
    if unknown := [band for band, load in _loaders(filters, origin.bands).items() if load is None]:
        if _numbers(origin) or origin.pattern == "F{band}":
            raise CubanzError(
                f"The filters of {listed(unknown)} are known by their numbers. Give EAZY's FILTER.RES as "
                f"{option('filters')}."
            )
        raise CubanzError(
            f"Synthetic photometry needs the filter curves of {listed(unknown)}, and the columns do not say which "
            f"they are. Give {option('filters')}: one or more of {listed(filter_wavelengths())}, or a folder of curves."
        )
    return filters


def _numbers(origin: Origin) -> dict[str, str]:
    """The bands to which a translate file or a layout gave a filter's number, each with that entry."""
    return {band: own for band, own in zip(origin.bands, origin.filters, strict=False) if NUMBER.fullmatch(own)}


def catalogue_filters(origin: Origin, given: str | None, cut: float = 0) -> tuple[str, list[Curve]]:
    """The name and the curves of a catalogue's filters: those `given` by the user, or else those that it implies."""
    name = implied_filters(origin) if given is None else given
    return name, load_filters(name, origin.bands, cut, _numbers(origin))


def curve_order(origin: Origin, given: str | None) -> list[int] | None:
    """The bands' indices in order of their curves. None if their names tell the order, or no curves are given."""
    by_name = all(map(wavelength, origin.bands)) and not _numbers(origin)
    if by_name or (given is None and (_numbers(origin) or not (origin.filters and all(origin.filters)))):
        return None
    return np.argsort(mean_wavelengths(catalogue_filters(origin, given)[1]), kind="stable").tolist()


def survey_of(filters: str) -> str:
    """The survey whose photometry this set of filters implies, or an empty string."""
    return SETS.get(filters.lower(), ("", ""))[1]


@cache
def _bundled(key: str) -> Curve:
    with (files("cubanz") / "data" / "filters.npz").open("rb") as file, np.load(file) as bundle:
        return Curve.of(key, *bundle[key])


def _per_photon(load: Loader) -> Curve:
    return load().per_photon()


def _is_filter_file(entry: str) -> bool:
    """A file that happens to have a set's name does not hide the set."""
    return Path(entry).expanduser().is_file() and entry.lower() not in (*SETS, *GROUPS, *filter_wavelengths())


def _numbered(band: str, entry: str, many: dict[str, dict[str, Loader]]) -> Loader:
    """The loader of a filter such as F363, from the first of `many`: the files of filters, by path."""
    if not many:
        raise CubanzError(f"{band}={entry} needs a file of numbered filters. Add FILTER.RES to {option('filters')}.")
    path, offered = next(iter(many.items()))
    if entry[1:] not in offered:
        raise CubanzError(
            f"The band {band} has the filter {entry}, but {path} holds only {sum(map(str.isdigit, offered))} filters. "
            "Correct the number, or give the filter file that it refers to."
        )
    return offered[entry[1:]]


def _offered(name: str) -> dict[str, Loader]:
    """A loader for each filter of a set, a folder or a file of many, by name."""
    if name.startswith(ENERGY) and Path(name.removeprefix(ENERGY)).expanduser().is_dir():
        return {band: partial(_per_photon, load) for band, load in _offered(name.removeprefix(ENERGY)).items()}
    if _is_filter_file(name):
        entries = read_filter_file(Path(name).expanduser())
        named = {entry.name: entry.curve for entry in entries if entry.lephare}
        return named | {str(entry.number): entry.curve for entry in entries}
    if (folder := Path(name).expanduser()).is_dir():
        paths = (path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith("."))
        return {path.stem: partial(Curve.read, path) for path in paths}
    written = name
    name = name.lower()
    if name in GROUPS:
        return {band: load for group in reversed(GROUPS[name]) for band, load in _offered(group).items()}
    if name in filter_wavelengths() and name not in SETS:
        return {band: partial(_bundled, f"{name}/{band}") for band in filter_wavelengths()[name]}
    curves = sorted(Path(str(files("speclite") / "data" / "filters")).glob("*-*.ecsv"))
    groups = {path.stem.partition("-")[0].lower() for path in curves}
    group = SETS.get(name, (name,))[0].lower()
    if group not in groups:
        known = sorted({*groups, *GROUPS, *filter_wavelengths()})
        raise CubanzError(
            f"{option('filters')} names {written}, which is no file, no folder and no set.{suggestion(name, known)} "
            f"The sets: {listed(known, 60)}."
        )
    own = (path for path in curves if path.stem.lower().startswith(group + "-"))
    return {path.stem.partition("-")[2]: partial(Curve.read, path) for path in own}


def _one_filter(entry: str) -> Loader:
    """The loader of a file, or of a filter written as `set.name`."""
    if entry.startswith(ENERGY) and (path := Path(entry.removeprefix(ENERGY)).expanduser()).is_file():
        return partial(_per_photon, partial(Curve.read, path))
    if (path := Path(entry).expanduser()).is_file():
        return partial(Curve.read, path)
    group, dot, name = entry.partition(".")
    if dot and "/" not in entry and (found := spelt_as(name, list(offered := _offered(group)))):
        return offered[found]
    raise CubanzError(f"The filter {entry} is no file, and no filter of a set, as sdss.g is. Check its name.")


def _exists(entry: str) -> bool:
    return os.path.exists(os.path.expanduser(entry))  # unlike Path.exists, it allows a list too long to be a path


def _loaders(filters: str, bands: Sequence[str], numbers: dict[str, str] | None = None) -> dict[str, Loader | None]:
    """For each band, what loads its curve, or None.

    In order of preference: an entry for the band; its number in `numbers`; a filter of its exact name; one in another
    letter case; the filter that its own name makes certain; and one that differs only in instrument or spelling.
    """
    entries = [filters] if _exists(filters) else [] if filters == BUILT_IN else name_list(filters)
    offers = {entry: _offered(entry) for entry in entries if "=" not in entry or _exists(entry)}
    many = {entry: offered for entry, offered in offers.items() if _is_filter_file(entry)}
    own = dict(numbers or {}) if many else {}
    own |= {band: entry for band, equals, entry in (e.partition("=") for e in entries) if equals and band in bands}
    given = {
        band: _numbered(band, entry, many) if NUMBER.fullmatch(entry) else _one_filter(entry)
        for band, entry in own.items()
    }
    if not any(map(NUMBER.fullmatch, own.values())):
        for path in (path for path, offered in many.items() if not any(match_name(b, list(offered)) for b in bands)):
            raise CubanzError(
                f"Nothing says which filters of {path} are those of {listed(bands, 6)}. Give their numbers with "
                f"{option('translate')}, or leave the file out of {option('filters')}."
            )
    sets = list(offers.values())

    def candidates(band: str) -> Iterator[Loader]:
        yield from (offered[band] for offered in (given, *sets) if band in offered)
        # A filter that is another band's exact name is not this band's in another letter case.
        spare = [{name: load for name, load in offered.items() if name not in bands} for offered in sets]
        yield from (offered[found] for offered in spare if (found := match_name(band, list(offered))))
        instruments, name = split_instrument(band)
        spelt = [
            offered[found] for offered in (sets if instruments else spare) if (found := spelt_as(name, list(offered)))
        ]
        if (known := known_filter(band)) and known.certain and (instruments or not spelt):
            yield _offered(known.group)[known.name]
        yield from spelt

    return {band: next(candidates(band), None) for band in bands}


def load_filters(
    filters: str, bands: Sequence[str], cut: float = 0, numbers: dict[str, str] | None = None
) -> list[Curve]:
    """A curve for each band. `cut` trims both ends below that share of the peak.

    `filters` has sets, folders, files of many filters, and entries like `g=sdss.g` or `J=j.txt`, with commas between.
    `numbers` gives bands their filters in such a file, as in `{"F150W": "F365"}`.
    """
    loaders = _loaders(filters, bands, numbers)
    if absent := [band for band, load in loaders.items() if load is None]:
        raise CubanzError(
            f"{filters} has no curve for the band {listed(absent)}. Add a set, a folder or BAND=FILE to "
            f"{option('filters')}, with a comma between, or leave the band out with {option('bands')}."
        )
    return [_trimmed(band, load(), cut) for band, load in loaders.items() if load]


def _trimmed(band: str, curve: Curve, cut: float) -> Curve:
    if curve.wavelength[curve.value.argmax()] < 912:
        raise CubanzError(
            f"The filter of {band} peaks at {curve.wavelength[curve.value.argmax()]:g}. Give wavelengths in Å."
        )
    first, last = np.flatnonzero(curve.value > cut * curve.value.max())[[0, -1]]
    if not cut:
        kept = slice(max(first - 1, 0), last + 2)
        return Curve(band, curve.wavelength[kept], curve.value[kept])
    wavelength = curve.wavelength[first : last + 1]
    return Curve(
        band, np.r_[wavelength[0] - 10, wavelength, wavelength[-1] + 10], np.r_[0, curve.value[first : last + 1], 0]
    )


def mean_wavelengths(filters: Sequence[Curve]) -> np.ndarray:
    """Each filter's wavelength in Å, averaged over its response."""
    return np.array([mean_wavelength(curve) for curve in filters])


def mean_wavelength(curve: Curve) -> float:
    return float(
        np.trapezoid(curve.value * curve.wavelength, curve.wavelength) / np.trapezoid(curve.value, curve.wavelength)
    )


def typical_filters(bands: Sequence[str]) -> list[Curve] | None:
    """A likely curve for each band, from its name alone. None unless every name tells a wavelength.

    A known name gets the curve of the best known survey that has it. Any other gets a box, as wide as its name
    suggests.
    """
    optical = "lsst" if "y" in map(str.lower, bands) else "sdss"
    curves = []
    for band in bands:
        if (centre := wavelength(band)) is None:
            return None
        if known := known_filter(band):
            likeliest = (
                _loaders(optical, [band])[band]
                if not known.certain and (band.islower() or known.group == "sdss")
                else None
            )
            curves.append(_trimmed(band, (likeliest or _offered(known.group)[known.name])(), 0))
        else:
            width = next((width for pattern, width in TYPICAL_WIDTHS if re.search(pattern, band.lower())), 0.22)
            curves.append(
                Curve(band, centre * np.exp(width * np.array([-0.55, -0.45, 0.45, 0.55])), np.array([0, 1.0, 1, 0]))
            )
    return curves
