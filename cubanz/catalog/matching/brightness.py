"""Whether a family holds magnitudes or fluxes, and in which unit."""

import re
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from ...bands import VEGA_TO_AB, split_instrument
from ...errors import CubanzError, option
from ...io.source import Source
from ...io.values import as_floats
from ..conventions import TWO_MASS_MARKERS
from ..units import UNIT_HELP, Unit, parse_unit
from .families import Family, Member
from .names import unit_in_name

MAGNITUDES = (5, 40)  # from the nearest galaxies in Vega to beyond any survey's depth
MAGNITUDE_SHARE = 0.9  # of a family's values; fluxes spread over too many decades to stay in that range
LARGEST_MAGNITUDE_ERROR = 2  # as a median
JUDGED_ROWS = 2000  # enough for those shares, and quick on a wide table


def written_unit(source: Source, column: str) -> str:
    """The unit that a column's name or its header gives. The name's wins over a plain "mag"."""
    header = source.fields[column].unit
    return header if header and header.lower() != "mag" else unit_in_name(column) or header


def first_values(source: Source, names: list[str]) -> dict[str, np.ndarray]:
    """The first values of each numeric column, without blanks, zeros and markers such as -99."""
    values = {}
    with closing(source.chunks(list(dict.fromkeys(names)), names)) as chunks:
        for name, column in next(chunks).items():
            with suppress(CubanzError):
                found = as_floats(column[:JUDGED_ROWS], name, np.float64).ravel()
                values[name] = found[(found > -90) & (found != 0) & ((found < 99) | (found > 100))]
    return values


def are_magnitudes(*columns: np.ndarray, share: float = MAGNITUDE_SHARE) -> bool:
    """Whether these values could be magnitudes. Columns with no values could."""
    values = np.concatenate([[], *columns])
    return bool(np.count_nonzero((values > MAGNITUDES[0]) & (values < MAGNITUDES[1])) >= share * values.size)


def with_quantity(source: Source, family: Family) -> Family:
    """Says of each member whether it is a magnitude or a flux: by its unit, its name, or else the family's values."""
    members = []
    for member in family.members:
        written = re.sub("(?i)vega", "ab", written_unit(source, member.value))  # Vega's offset needs a known band
        unit = parse_unit(written, "r") if written else None
        members.append(replace(member, quantity="flux" if unit.njy else "mag") if unit else member)
    if unsure := [member for member in members if not member.quantity]:
        values = first_values(source, [name for m in unsure for name in (m.value, m.error) if name])
        errors = np.concatenate([[], *(values.get(member.error or "", []) for member in unsure)])
        small = 2 * np.count_nonzero(errors < LARGEST_MAGNITUDE_ERROR) >= errors.size
        magnitudes = small and are_magnitudes(*(values.get(member.value, np.zeros(1)) for member in unsure))
        members = [replace(member, quantity=member.quantity or ("mag" if magnitudes else "flux")) for member in members]
    return replace(family, members=tuple(members))


def unit_of(source: Source, member: Member, given: str | None = None) -> Unit:
    """The unit that the user gave, or else the file's or the survey's. An error if none of them tells."""
    band = split_instrument(member.band)[1]
    if given is not None:
        if (unit := parse_unit(given, band)) is None:
            raise CubanzError(f"{option('unit', given)} is not a unit of brightness. Give {UNIT_HELP}.")
        return unit
    written = written_unit(source, member.value)
    stated = parse_unit(written, band) if written else None
    usual = parse_unit(member.convention.unit, band) if member.convention.unit else None
    if stated and (stated.njy or not usual or usual.njy or written.lower() != "mag"):
        return stated
    if usual and (stated or not written or not usual.njy):
        return usual
    if member.quantity == "mag" and (not written or "mag" in member.value.lower()):
        return Unit("AB magnitudes")
    cause = f"is in {written}, which is not a flux density" if written else "has no unit"
    raise CubanzError(
        f"Column {member.value} of {source.label} {cause}. Say what it holds with {option('unit')}: {UNIT_HELP}."
    )


def infrared_system(source: Source, member: Member, family: Family) -> tuple[str, bool] | None:
    """For a WISE or JHK magnitude whose system nothing states: "vega" or "AB", and whether that is in doubt.

    The archives of WISE and 2MASS give Vega magnitudes. A table that names these bands as it names its optical ones,
    as in `mag_w1`, has usually converted them, unless the names are VizieR's.
    """
    instruments, band = split_instrument(member.band.lower())
    stated = written_unit(source, member.value).lower() not in ("", "mag")
    if member.quantity != "mag" or member.convention.unit or stated or band not in VEGA_TO_AB:
        return None
    archival = member.value.lower() in (member.band.lower(), member.band.lower() + "mag")
    if band.startswith("w"):
        return ("vega", not member.value.lower().endswith("mag")) if archival else ("AB", True)
    marked = not instruments and any(name.lower() in TWO_MASS_MARKERS for name in source.names)
    if "2mass" in member.value.lower() or (archival and marked):
        return "vega", not marked
    return "AB", member.value.lower().endswith(f"{band}mag") or "w1" in family.filters
