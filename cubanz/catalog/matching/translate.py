"""Turns EAZY's translate file, which gives columns the numbers of their filters, into the text of a layout file."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..._util.names import match_name
from ...errors import CubanzError, option
from ...io.source import Source
from ..band_columns import LeftOut
from ..conventions import EAZY
from ..options import LayoutFile
from ..units import parse_unit, spelling
from .brightness import unit_of, written_unit
from .choice import candidates
from .families import Member, recognised, shape_of
from .names import parsed

NUMBERED = re.compile(r"([FE])0*([1-9]\d*)")  # a filter's flux or error


@dataclass(frozen=True)
class Meaning:
    """EAZY's name for a column, and the factor by which an error is multiplied."""

    name: str
    scale: float = 1


@dataclass(frozen=True)
class Translation:
    """What a translate file makes of one catalogue."""

    layout: LayoutFile
    left_out: tuple[LeftOut, ...]
    assumed: tuple[str, ...]


def _meanings(file: LayoutFile) -> dict[str, Meaning]:
    """What the file says of each column that it names."""
    meanings: dict[str, Meaning] = {}
    for number, line in enumerate(file.text.splitlines(), 1):
        words = line.partition("#")[0].replace(",", " ").split()
        if not words or words[:2] == ["column", "trans"]:  # the header of eazy-py's CSV form
            continue
        place = f"{file.label}, line {number}"
        try:
            column, name, *factor = words
            (scale,) = map(float, factor or ["1"])
        except ValueError:
            raise CubanzError(
                f"{place}: give a column, its name for EAZY such as F363 or E363, and any factor for an error, "
                f"not {line.strip()[:60]!r}."
            ) from None
        if not 0 < scale < math.inf:
            raise CubanzError(f"{place}: the factor for an error must be a positive number, not {factor[0]}.")
        if re.match(r"(?i)[FE]-?\d", name) and not NUMBERED.fullmatch(name):
            raise CubanzError(f"{place}: {name} is no filter's number. Write it as F363 or E363, counting from 1.")
        if meanings.setdefault(column, Meaning(name, scale)) != Meaning(name, scale):
            raise CubanzError(f"{place}: an earlier line translates {column} in another way. Remove one of them.")
    return meanings


def _numbered(meanings: dict[str, Meaning], kind: str) -> dict[str, list[str]]:
    """For each filter's number, the columns of its fluxes (`kind` F) or of its errors (E)."""
    columns: dict[str, list[str]] = {}
    for column, meaning in meanings.items():
        if (found := NUMBERED.fullmatch(meaning.name)) and found[1] == kind:
            columns.setdefault(found[2], []).append(column)
    return columns


def _band_names(columns: list[str]) -> dict[str, str]:
    """Each column's band: its name without words such as "flux", or all of it if that is needed to tell two apart."""
    short = {column: part.label if (part := parsed(column)) else column for column in columns}
    counts = Counter(short.values())
    return {column: band if counts[band] == 1 else column for column, band in short.items()}


def _band_table(source: Source, member: Member, unit_given: str | None, scale: float) -> dict[str, Any]:
    """A band's keys in a layout file, but for its filter. `scale` multiplies its error."""
    unit = unit_of(source, member, unit_given)
    table = {"value": member.value, "error": member.error, "unit": spelling(unit), "floor": EAZY.floor}
    written = written_unit(source, member.error or "") if unit_given is None else ""
    error_unit = (written and parse_unit(written, member.band)) or unit
    if scale != 1 and not error_unit.njy:
        raise CubanzError(f"The translate file scales {member.error}, which holds magnitudes. Remove its factor.")
    if error_unit.njy and error_unit.njy * scale != unit.njy:
        table["error_unit"] = f"{error_unit.njy * scale!r} nJy"
    return table


def translation(source: Source, file: LayoutFile, unit: str | None) -> Translation:
    """As in EAZY, a band is a pair of columns that are named F363 and E363, or are translated to such names."""
    import tomlkit

    meanings = {found: to for name, to in _meanings(file).items() if (found := match_name(name, source.names))}
    meanings |= {name: Meaning(name) for name in source.names if name not in meanings}
    errors = _numbered(meanings, "E")
    pairs: dict[str, tuple[str, str]] = {}
    unpaired = []
    for number, values in _numbered(meanings, "F").items():
        if len(errors.get(number, ())) == len(values):
            pairs |= {value: (error, number) for value, error in zip(values, errors.pop(number), strict=True)}
        else:
            unpaired += values
    unpaired += [name for names in errors.values() for name in names]
    if not pairs:
        raise CubanzError(
            f"{file.label} gives no columns of {source.label} a pair of names such as F363 and E363. {source.seen()} "
            "Check that it is this catalogue's translate file."
        )
    photometry = {m.value: m for family in candidates(recognised(shape_of(source))) for m in family.members}
    bands = {}
    assumed = False
    for value, band in _band_names(list(pairs)).items():
        error, number = pairs[value]
        known = photometry.get(value, Member(band, value, error))
        convention = known.convention if known.convention.unit or known.quantity == "mag" else EAZY
        member = Member(band, value, error, convention, known.quantity)
        bands[band] = _band_table(source, member, unit, meanings[error].scale) | {"filter": f"F{number}"}
        assumed |= convention.unit == EAZY.unit and not (convention.survey or unit or written_unit(source, value))
    redshift = next((name for name, meaning in meanings.items() if meaning.name == "z_spec"), "")
    spare = [name for name, member in photometry.items() if member.error and name not in (*pairs, *unpaired)]
    notes = (
        LeftOut(tuple(unpaired), f"{file.label} must give each filter as many errors (E) as fluxes (F)."),
        LeftOut(tuple(spare), f"To use them, add them and their errors to {file.label}.", new_bands=False),
    )
    return Translation(
        layout=LayoutFile(file.path, tomlkit.dumps({"redshift": redshift, "bands": bands})),
        left_out=tuple(note for note in notes if note.columns),
        assumed=(zero_point_assumed(),) if assumed else (),
    )


def zero_point_assumed() -> str:
    """The sentence for fluxes that are taken as EAZY takes them."""
    return f"The fluxes have no unit, and are taken at EAZY's zero point of 25. If not, give {option('unit')}."
