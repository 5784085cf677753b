"""Decides how a catalogue is read: which columns, in which units, and with what correction for extinction."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NoReturn

import numpy as np

from ..bands import in_wavelength_order, match_bands
from ..errors import CubanzError, listed, option
from ..io.source import Field, Source
from ..photometry import Origin
from .band_columns import AmbiguousPhotometryError, BandColumns, Layout
from .conventions import AB_OFFSETS, REDSHIFTS, Extinction
from .families import Family, Member, by_position, expand, named, recognised, shape_of, with_errors
from .layout_file import layout_from_file
from .options import ColumnOptions
from .units import UNIT_HELP, Unit, parse_unit


def _candidates(source: Source) -> list[Family]:
    """Bare letters are bands only if they hold magnitudes or have a unit: `z` may be a redshift, and `y` a position."""

    def photometric(member: Member) -> bool:
        if member.convention.value != "{band}" or parse_unit(source.fields[member.value].unit, member.band):
            return True
        return not (typical := source.typical(member.value)) < 8 and not typical > 40

    families = recognised(shape_of(source))
    if any(len(family.members) >= 3 and family.convention.value != "{band}" for family in families[:1]):
        families = tuple(family for family in families if family.convention.value != "{band}")
    checked = (replace(family, members=tuple(filter(photometric, family.members))) for family in families)
    return [family for family in checked if family.members]


def _choose(source: Source, options: ColumnOptions, origin: Origin | None) -> Family | None:
    wanted = options.bands or (origin.bands if origin else ())
    found = _candidates(source)

    def size(family: Family) -> int:
        return len(match_bands(wanted, family.bands)) if wanted else len(family.members)

    def is_flux(family: Family) -> bool:
        return family.convention.unit not in ("AB", "asinh", "vega")

    if not found:
        return None
    enough = min(3, max(map(size, found)))
    leaders = [family for family in found if size(family) >= enough]
    if origin:
        alike = [
            f
            for f in leaders
            if origin.survey and (f.convention.survey, f.convention.family or "") == (origin.survey, origin.family)
        ]
        leaders = [family for family in leaders if family.pattern.lower() == origin.pattern.lower()] or alike or leaders
    lead = leaders[0]
    rivals = [
        other
        for other in leaders[1:]
        if not (other.convention.last_resort or (is_flux(other) and not is_flux(lead)))
        and (other.convention.survey != lead.convention.survey or not lead.convention.survey)
        and len(match_bands(lead.bands, other.bands)) >= max(enough, 1)
    ]
    if rivals:
        choices = listed(f"{option('values', family.pattern)} ({' '.join(family.bands)})" for family in (lead, *rivals))
        raise AmbiguousPhotometryError(
            f"{source.label} has more than one set of photometry. Choose with one of: {choices}.",
            tuple(family.pattern for family in (lead, *rivals)),
        )
    for other in found:
        if other.convention.companion and "{band}" in other.pattern and not match_bands(lead.bands, other.bands):
            plain = other.pattern == other.convention.value and all(
                m.error or not lead.members[0].error for m in other.members
            )
            lead = replace(lead, members=lead.members + other.members) if plain else lead
    return lead


def _family(source: Source, options: ColumnOptions, origin: Origin | None) -> tuple[Family, ColumnOptions, str | None]:
    """The photometry, the options that then apply, and a headerless table's redshift."""
    family = None
    if origin and origin.given_values and not options.values:
        again = replace(options, values=origin.given_values, bands=options.bands or origin.given_bands)
        if family := named(source, again):
            options = again
    if family is None and options.values:
        family = named(source, options)
        if family is None:
            given = option("values", ",".join(options.values))
            raise CubanzError(f"No column of {source.label} fits {given}. {source.seen()}")
    if family is None and source.headerless:
        family, last = by_position(
            source, options.bands or (origin.given_bands if origin and not origin.pattern else ())
        )
        return family, options, last
    family = family or _choose(source, options, origin)
    if family is None:
        raise CubanzError(
            f"Found no magnitudes or fluxes in {source.label}. {source.seen()} Name yours with {option('values')} and "
            f"{option('errors')}, as in {option('values', 'm_{band}')} and {option('errors', 'dm_{band}')}."
        )
    if origin and family.pattern.lower() == origin.pattern.lower():
        if not options.errors and expand(" ".join(origin.given_errors), family.bands[0], source.names):
            options = replace(options, errors=origin.given_errors)
        if origin.given_unit and not (options.unit or source.fields[family.members[0].value].unit):
            options = replace(options, unit=origin.given_unit)
    return (with_errors(family, source, options.errors) if options.errors else family), options, None


def _unit(source: Source, member: Member, given: str | None) -> Unit:
    if given is not None:
        if (unit := parse_unit(given, member.band)) is None:
            raise CubanzError(f"{option('unit', given)} is not a unit of brightness. Give {UNIT_HELP}.")
        return unit
    written = source.fields[member.value].unit
    stated = parse_unit(written, member.band) if written else None
    usual = parse_unit(member.convention.unit, member.band) if member.convention.unit else None
    if stated and (stated.njy or not usual or usual.njy or written.lower() != "mag"):
        return stated
    if usual and (stated or not written or not usual.njy):
        return usual
    flux_like = re.search("flux|^f(_|nu)", member.value, re.IGNORECASE) or member.convention.needs_errors
    if not (written or flux_like) and ("mag" in member.value.lower() or 8 < source.typical(member.value) < 35):
        return Unit("AB magnitudes")
    cause = f"is in {written}, which is not a flux density" if written else "has no unit"
    raise CubanzError(
        f"Column {member.value} of {source.label} {cause}. Say what it holds with {option('unit')}: {UNIT_HELP}."
    )


def _band_columns(source: Source, member: Member, options: ColumnOptions) -> BandColumns:
    unit = _unit(source, member, options.unit)
    written = source.fields[member.error].unit if member.error and options.unit is None else ""
    error_unit = parse_unit(written, member.band) if written else None
    if error_unit and bool(error_unit.njy) != bool(unit.njy):
        raise CubanzError(f"Column {member.value} holds {unit.name}, but its error {member.error} is in {written}.")
    convention = member.convention
    columns = BandColumns(
        member.value,
        unit,
        member.error,
        member.index,
        inverse_variance="ivar" in (member.error or "").lower(),
        error_njy=error_unit.njy if error_unit else 0,
        ab_offset=AB_OFFSETS.get((convention.survey or "", member.band.lower()), 0.0),
        floor=convention.floor,
    )
    dust = expand(convention.dust, member.band, source.names) if convention.extinction == "uncorrected" else None
    if dust is None or source.fields[dust].width != source.fields[member.value].width:
        return columns
    scale = (
        0 if "transmission" in dust.lower() else convention.per_ebv[member.band.lower()] if "ebv" in dust.lower() else 1
    )
    return replace(columns, dust=dust, dust_scale=scale)


class _Headings(Source):
    """A source's columns without its values."""

    def __init__(self, fields: tuple[tuple[str, Field], ...]) -> None:
        self.label, self.fields, self.rows = "", dict(fields), None

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> NoReturn:
        raise CubanzError("The values are needed.")


@lru_cache(maxsize=64)
def _from_headings(
    fields: tuple[tuple[str, Field], ...], options: ColumnOptions, origin: Origin | None
) -> Layout | None:
    try:
        return _layout(_Headings(fields), options, origin)
    except CubanzError:
        return None


def find_layout(source: Source, options: ColumnOptions, origin: Origin | None = None) -> Layout:
    """With a model's `origin`, only its bands are taken, under its names, and corrected as its own were."""
    if written := layout_from_file(source, options, origin):
        return written
    known = None if source.headerless else _from_headings(tuple(source.fields.items()), options, origin)
    return known or _layout(source, options, origin)


def _layout(source: Source, options: ColumnOptions, origin: Origin | None) -> Layout:
    family, options, last = _family(source, options, origin)
    members = {member.band: member for member in family.members if member.value != options.redshift}
    if options.bands:
        chosen = match_bands(options.bands, list(members))
        if absent := [band for band in options.bands if band not in chosen]:
            raise CubanzError(
                f"{source.label} has no band {listed(absent)}. Bands seen: {listed(members)}. {source.seen()}"
            )
        members = {band: members[name] for band, name in chosen.items()}
    if origin and (shared := match_bands(origin.bands, list(members))):
        members = {band: members[name] for band, name in shared.items()}
    columns = {band: _band_columns(source, members[band], options) for band in in_wavelength_order(list(members))}
    convention = family.convention
    state: Extinction | None = convention.extinction
    own = [found for band, found in columns.items() if members[band].convention is convention]
    if (
        own
        and all(band.dust for band in own)
        and options.deredden
        and not (origin and origin.extinction == "uncorrected")
    ):
        state = "corrected"
    else:
        columns = {band: replace(value, dust=None) for band, value in columns.items()}
        state = state if options.deredden or not (own and own[0].dust) else None
    return Layout(columns, family.pattern, convention.survey or "", convention.family or "", state or "", options, last)


def find_redshift(source: Source, layout: Layout) -> str | None:
    """The column of spectroscopic redshifts, if there is one."""
    if layout.options.redshift:
        return source.column(layout.options.redshift, option("redshift"))
    spare = [name for name in source.names if name not in layout.used and not source.fields[name].width]
    for usual in REDSHIFTS:
        for name in (name for name in spare if name.lower() == usual):
            if usual != "z" or not np.abs(source.typical(name)) > 8:
                return name
    return layout.last_column
