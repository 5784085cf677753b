"""Writes how a catalogue would be read as a layout file, for the user to correct."""

import textwrap
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import tomlkit

from .._util.atomic import whole_file
from .._util.messages import warn
from ..catalog.band_columns import AmbiguousPhotometryError, BandColumns, Layout
from ..catalog.layout import find_layout
from ..catalog.layout_file import BAND_KEYS
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.units import UNIT_HELP, parse_unit, spelling
from ..errors import CubanzError, listed
from ..io.source import Source

GUIDE = f"""\
value, error: the band's columns.
unit: {UNIT_HELP}.
offset: magnitudes to add, to correct the zero point.
filter: a name such as "sdss.g", or the path of a curve.
undetected, unobserved: lists of further values that mean so, such as [0, nan]."""
BLANK_BAND = {"value": "", "error": "", "unit": "", "offset": 0.0, "filter": ""}


def _comment(text: str) -> str:
    printable = ("".join(char if char.isprintable() else " " for char in line) for line in text.splitlines())
    return "".join(f"# {part}\n" for line in printable for part in textwrap.wrap(line, 110, break_on_hyphens=False))


def _table(name: str, band: BandColumns) -> dict[str, Any]:
    """A band's keys: the usual ones, and any other that differs from its default."""
    table = dict(BLANK_BAND)
    for field in fields(band):
        if field.name in BAND_KEYS and (value := getattr(band, field.name)) != field.default:
            table[field.name] = value
    table["unit"] = spelling(band.unit)
    if band.unit.to_ab and not _is_usual_vega(name, band):
        table |= {"unit": "AB", "offset": band.offset + band.unit.to_ab}
    if band.error_njy not in (0, band.unit.njy):
        table["error_unit"] = f"{band.error_njy!r} nJy"
    for key, wanted in (("plus", 1), ("minus", -1)):
        if colours := [column for column, sign in band.colours if sign == wanted]:
            table[key] = colours
    if not band.dust:
        table.pop("dust_scale", None)
    return table


def _is_usual_vega(name: str, band: BandColumns) -> bool:
    """Whether `unit = "vega"` gives a band of this name its offset to AB."""
    try:
        return parse_unit("vega", name) == band.unit
    except CubanzError:
        return False


def _document(layout: Layout) -> dict[str, Any]:
    extinction = "uncorrected" if any(band.dust for band in layout.columns.values()) else layout.extinction
    known = {"survey": layout.survey, "family": layout.family, "extinction": extinction}
    bands = {name: _table(name, band) for name, band in layout.columns.items()}
    return {key: text for key, text in known.items() if text} | {"bands": bands}


def _draft(source: Source, options: ColumnOptions) -> tuple[dict[str, Any], list[str], list[str]]:
    """The file's keys, its notes, and the questions that stopped the catalogue from being read."""
    try:
        layout = find_layout(source, options)
    except CubanzError as error:
        if isinstance(error, AmbiguousPhotometryError) and not options.values:
            document, notes, questions = _draft(source, replace(options, values=error.choices[:1]))
            return document, notes, [f"{error} The first is written here.", *questions]
        if options.layout or options.translate or options.unit:
            raise
        try:  # with any unit, to learn the columns
            document, notes, _ = _draft(source, replace(options, unit="nJy"))
        except CubanzError:
            return {"bands": {"g": BLANK_BAND}}, [], [str(error)]
        for name, table in document["bands"].items():
            stated = source.fields[table["value"]].unit
            table["unit"] = stated if stated and parse_unit(stated, name) else ""
        return document, notes, [str(error)]
    return _document(layout), [f"Left out: {listed(group.columns)}." for group in layout.left_out], []


def write_layout(catalog: object, path: str, **columns: Any) -> bool:
    """Writes what is understood of a catalogue to a new file. Returns False if the user must complete it."""
    if Path(path).expanduser().exists():
        raise CubanzError(f"{path} exists, and may hold your corrections. Remove it, or choose another name.")
    options = ColumnOptions.of(columns)
    source = open_catalog(catalog, options)
    document, notes, questions = _draft(source, options)
    heading = f"How cubanz reads {source.label}. Correct it, add a table for each further band, and use --layout."
    comments = [heading, GUIDE, *notes, *(f"To settle: {question}" for question in questions)]
    with whole_file(path) as draft:
        draft.write_text("\n".join([*map(_comment, comments), tomlkit.dumps(document)]), encoding="utf-8")
    if questions:
        warn('Complete %s before you use it: see its comment "To settle".', path)
    return not questions
