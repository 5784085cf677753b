"""Reads a layout file: TOML in which the user says how each band is read. docs/layouts.md describes it."""

import math
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._util.names import match_name
from ..bands import in_wavelength_order, match_bands
from ..errors import CubanzError, listed, option, suggestion
from ..io.source import Source
from ..photometry import Origin, fewest_bands
from .band_columns import BandColumns, Layout
from .matching.translate import translation
from .options import ColumnOptions, LayoutFile
from .units import UNIT_HELP, Unit, parse_unit

LARGEST_OFFSET = 30  # magnitudes: enough to turn instrumental magnitudes into calibrated ones


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_list(value: Any, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(of, value))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


# What each key takes: in words, and as a test.
Rule = tuple[str, Callable[[Any], bool]]
TEXT: Rule = ("text in quotes", _is_text)
SWITCH: Rule = ("true or false", lambda value: isinstance(value, bool))
NUMBER: Rule = ("a number", lambda value: _is_number(value) and not math.isnan(value))
NUMBERS: Rule = ("a list of numbers, such as [99, nan]", lambda value: _is_list(value, _is_number))
COLUMNS: Rule = ('a list of columns, such as ["g-r"]', lambda value: _is_list(value, _is_text))
POSITIVE: Rule = ("a positive number", lambda value: _is_number(value) and 0 < value < math.inf)
FILE_KEYS: dict[str, Rule] = {
    "survey": TEXT,
    "family": TEXT,
    "redshift": TEXT,
    "extinction": ('"corrected", "uncorrected" or ""', lambda value: value in ("corrected", "uncorrected", "")),
    "bands": ("a table for each band, such as [bands.g]", lambda value: isinstance(value, dict)),
}
BAND_KEYS: dict[str, Rule] = {
    "value": TEXT,
    "error": TEXT,
    "unit": TEXT,
    "offset": (
        f"a number of magnitudes from -{LARGEST_OFFSET} to {LARGEST_OFFSET}",
        lambda value: _is_number(value) and abs(value) <= LARGEST_OFFSET,
    ),
    "filter": TEXT,
    "index": ("a whole number from 0", lambda value: type(value) is int and value >= 0),
    "inverse_variance": SWITCH,
    "error_unit": TEXT,
    "plus": COLUMNS,
    "minus": COLUMNS,
    "dust": TEXT,
    "dust_scale": ("a positive number, or 0", lambda value: _is_number(value) and 0 <= value < math.inf),
    "ab_offset": ("a number between -1 and 1", lambda value: _is_number(value) and abs(value) < 1),
    "undetected": NUMBERS,
    "unobserved": NUMBERS,
    "floor": NUMBER,
    "undetected_above": NUMBER,
    "limit": ("a column or a number", lambda value: _is_text(value) or NUMBER[1](value)),
    "limit_sigma": POSITIVE,
    "null_error_is_limit": SWITCH,
    "negative_error_is_limit": SWITCH,
}
NEED_ERROR = ("inverse_variance", "error_unit", "null_error_is_limit", "negative_error_is_limit")
NEED_MAGNITUDES = ("plus", "minus", "undetected_above")


@contextmanager
def _at(place: str) -> Iterator[None]:
    """Puts the place before the message of any mistake."""
    try:
        yield
    except CubanzError as error:
        raise CubanzError(f"{place}: {error}") from None


def _check(table: Any, rules: dict[str, Rule]) -> None:
    if not isinstance(table, dict):
        raise CubanzError(f"This must be a table with the keys value and unit, not {table!r}.")
    for key, value in table.items():
        if key not in rules:
            raise CubanzError(f"There is no key {key}.{suggestion(key, rules)} The keys: {listed(rules)}.")
        wanted, fits = rules[key]
        if not fits(value):
            raise CubanzError(f"{key} takes {wanted}, not {value!r}.")


def _unit(table: dict[str, Any], key: str, band: str) -> Unit:
    text = table.get(key, "")
    if text and (unit := parse_unit(text, band)):
        return unit
    cause = f"is {text!r}, which is not a unit of brightness" if text else "is not filled in"
    raise CubanzError(f"{key} {cause}. Give {UNIT_HELP}.")


def _band(table: Any, band: str, folder: Path) -> BandColumns:
    """One band's table as a record. A filter that is a file is looked for from `folder`."""
    _check(table, BAND_KEYS)
    given = {key: value for key, value in table.items() if value != ""}
    if "value" not in given:
        raise CubanzError("value is not filled in. Give the column that holds the magnitude or flux.")
    unit = given["unit"] = _unit(table, "unit", band)
    if "error" not in given and (keys := [key for key in NEED_ERROR if given.get(key)]):
        raise CubanzError(f"{keys[0]} needs an error column. Name one with error, or remove {keys[0]}.")
    if unit.njy and (keys := [key for key in NEED_MAGNITUDES if given.get(key)]):
        raise CubanzError(f"{keys[0]} is for magnitudes, but this band is in {unit.name}. Remove it, or correct unit.")
    if given.pop("error_unit", None):
        given["error_njy"] = _unit(table, "error_unit", band).njy
        if bool(given["error_njy"]) != bool(unit.njy):
            raise CubanzError("Of unit and error_unit, one is a flux and one a magnitude. Give both of one kind.")
    signs = {"plus": 1, "minus": -1}
    given["colours"] = tuple((name, sign) for key, sign in signs.items() for name in given.pop(key, ()))
    given |= {key: tuple(given[key]) for key in ("undetected", "unobserved") if key in given}
    if "filter" in given and (curve := folder / Path(given["filter"]).expanduser()).is_file():
        given["filter"] = str(curve)
    return BandColumns(**given)


def _place(file: LayoutFile, band: str) -> str:
    return f"{file.label}, [bands.{band}]"


@lru_cache(maxsize=16)
def _parsed(file: LayoutFile) -> tuple[dict[str, Any], dict[str, BandColumns]]:
    """The file's keys, and its bands."""
    with _at(file.label):
        try:
            document = tomllib.loads(file.text)
        except tomllib.TOMLDecodeError as error:
            raise CubanzError(f"{error}. Correct it there: a layout file is TOML.") from None
        _check(document, FILE_KEYS)
        if not document.get("bands"):
            raise CubanzError("It names no band. Add a table such as [bands.g], with a value and a unit.")
    bands = {}
    for band, table in document["bands"].items():
        with _at(_place(file, band)):
            bands[band] = _band(table, band, Path(file.path).parent)
    return document, bands


def _in_source(band: BandColumns, source: Source) -> BandColumns:
    """The band with its columns as the table spells them."""

    def column(name: str, key: str) -> str:
        found = source.column(name, key)
        width = source.fields[found].width
        if width and (band.index is None or band.index >= width):
            raise CubanzError(f"Column {found} holds {width} values in each row. Give an index from 0 to {width - 1}.")
        if not width and band.index is not None and key == "value":
            raise CubanzError(f"Column {found} holds one value in each row. Remove index.")
        return found

    named = {key: getattr(band, key) for key in ("value", "error", "limit", "dust")}
    spelt: dict[str, Any] = {key: column(name, key) for key, name in named.items() if isinstance(name, str)}
    return replace(band, colours=tuple((column(name, "a colour"), sign) for name, sign in band.colours), **spelt)


def _remembered(source: Source, origin: Origin) -> tuple[LayoutFile, dict[str, BandColumns]] | None:
    """A model's layout and those of its bands that this table has, if they are enough."""
    file = LayoutFile("", origin.given_layout)
    bands = {}
    for name, band in _parsed(file)[1].items():
        if match_name(band.value, source.names):
            bands[name] = band if not band.error or match_name(band.error, source.names) else replace(band, error=None)
    return (file, bands) if len(match_bands(origin.bands, list(bands))) >= fewest_bands(len(origin.bands)) else None


def _chosen(
    file: LayoutFile, bands: dict[str, BandColumns], options: ColumnOptions, origin: Origin | None
) -> dict[str, str]:
    """The bands to read, each with its name in the file."""
    chosen = match_bands(options.bands or list(bands), list(bands))
    if absent := [band for band in options.bands if band not in chosen]:
        raise CubanzError(f"{file.label} has no band {listed(absent)}. Choose from {listed(bands)}.")
    if origin and (shared := match_bands(origin.bands, list(chosen))):
        chosen = {band: chosen[name] for band, name in shared.items()}
    return {band: chosen[band] for band in in_wavelength_order(list(chosen))}


def layout_from_file(source: Source, options: ColumnOptions, origin: Origin | None) -> Layout | None:
    """The layout that the options name, or else the one that a model remembers if it fits. None if there is neither."""
    if options.translate:
        translated = translation(source, options.translate, options.unit)
        layout = layout_from_file(source, replace(options, layout=translated.layout, translate=None, unit=None), origin)
        return layout and replace(layout, left_out=translated.left_out, assumed=translated.assumed)
    if options.layout:
        file = options.layout
        bands = _parsed(file)[1]
    elif origin and origin.given_layout and not options.values and (found := _remembered(source, origin)):
        file, bands = found
    else:
        return None
    if clashing := [name for name in ("values", "errors", "unit") if getattr(options, name)]:
        raise CubanzError(
            f"{file.label} already names the columns and units. Leave out {option(clashing[0])}, or say it in a file "
            f"for {option('layout')}."
        )
    columns = {}
    for band, name in _chosen(file, bands, options, origin).items():
        with _at(_place(file, name)):
            wanted = options.deredden and not (origin and origin.extinction == "uncorrected")
            columns[band] = _in_source(bands[name] if wanted else replace(bands[name], dust=None), source)
    document = _parsed(file)[0]
    extinction = document.get("extinction", "")
    if any(band.dust for band in columns.values()):
        extinction = "corrected"
    elif not options.deredden and any(band.dust for band in bands.values()):
        extinction = ""
    redshift = options.redshift or match_name(document.get("redshift", ""), source.names)
    spare = set(source.names).difference(*(band.names for band in bands.values()))
    return Layout(
        columns=columns,
        pattern="a layout file",
        survey=document.get("survey", ""),
        family=document.get("family", ""),
        extinction=extinction,
        options=replace(options, layout=file, redshift=redshift),
        last_column=source.names[-1] if source.headerless and spare == {source.names[-1]} else None,
    )
