"""Decides how a catalogue is read: which columns, in which units, and with what correction for extinction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NoReturn

import numpy as np

from ..bands import in_wavelength_order, match_bands
from ..errors import CubanzError, listed, option
from ..io.source import Field, Source
from ..photometry import Origin
from .band_columns import BandColumns, Layout
from .conventions import AB_OFFSETS, NULL_ERROR, REDSHIFTS, Extinction
from .layout_file import layout_from_file
from .matching.brightness import infrared_system, unit_of, with_quantity
from .matching.choice import choose, left_out
from .matching.families import Family, Member, expand, recognised, shape_of
from .matching.given import as_in_format_1, by_position, named, with_errors
from .matching.translate import zero_point_assumed
from .options import ColumnOptions
from .units import parse_unit


def _family(
    source: Source, families: tuple[Family, ...], options: ColumnOptions, origin: Origin | None
) -> tuple[Family, ColumnOptions, str | None]:
    """The photometry, the options that then apply, and a headerless table's redshift."""
    family = None
    if origin and origin.given_values and not options.values:
        again = replace(options, values=origin.given_values, bands=options.bands or origin.given_bands)
        if family := named(source, again, families):
            options = again
    if origin and origin.format_1 and options.values in ((), origin.given_values):
        family = as_in_format_1(source, origin) or family
    if family is None and options.values:
        family = named(source, options, families)
        if family is None:
            given = option("values", ",".join(options.values))
            raise CubanzError(f"No column of {source.label} fits {given}. {source.seen()}")
    if family is None and source.headerless:
        family, last = by_position(
            source, options.bands or (origin.given_bands if origin and not origin.pattern else ())
        )
        return family, options, last
    family = family or choose(source, families, options.bands, origin)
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


def _band_columns(source: Source, member: Member, given: str | None, limits: bool) -> BandColumns:
    """How a member is read. `given` is a unit that overrides its own, and `limits` whether to heed upper limits."""
    unit = unit_of(source, member, given)
    written = source.fields[member.error].unit if member.error and given is None else ""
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
        colours=member.colours,
        ab_offset=AB_OFFSETS.get((convention.survey or "", member.band.lower()), 0.0),
        floor=convention.floor,
    )
    if limits:
        marks = NULL_ERROR if unit.to_ab and member.error else convention.limits
        columns = replace(columns, limit=expand(convention.limit, member.band, source.names), **marks)
    dust = expand(convention.dust, member.band, source.names) if convention.extinction == "uncorrected" else None
    if dust is None or source.fields[dust].width != source.fields[member.value].width:
        return columns
    scale = (
        0 if "transmission" in dust.lower() else convention.per_ebv[member.band.lower()] if "ebv" in dust.lower() else 1
    )
    return replace(columns, dust=dust, dust_scale=scale)


def _read_as(
    source: Source, family: Family, given: str | None, format_1: bool
) -> tuple[dict[str, BandColumns], tuple[str, ...]]:
    """How each band is read, in wavelength order; and a sentence for each unit that was assumed."""
    if format_1:  # it took a column with no unit for a magnitude, and knew no upper limits
        family = replace(family, members=tuple(replace(member, quantity="mag") for member in family.members))
    elif given is None:
        family = with_quantity(source, family)
    columns = {}
    doubtful: dict[str, list[str]] = {}
    for member in family.members:
        joined = member.quantity and family.quantity and member.quantity != family.quantity
        unit = None if joined else given
        if unit is None and not format_1 and (system := infrared_system(source, member, family)):
            unit, doubt = system
            doubtful.setdefault(unit, []).extend([member.value] if doubt else [])
        columns[member.band] = _band_columns(source, member, unit, limits=not format_1)
    assumed = tuple(
        f"Nothing says whether {listed(names)} are AB or Vega magnitudes, and they are taken as "
        f"{system.replace('vega', 'Vega')}. If not, set their unit in a file from {option('write_layout')}."
        for system, names in doubtful.items()
        if names
    )
    if family.convention.unit == "zp=25" and not (
        family.convention.survey or given or source.fields[family.members[0].value].unit
    ):
        assumed += (zero_point_assumed(),)
    return {band: columns[band] for band in in_wavelength_order(list(columns))}, assumed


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
    families = recognised(shape_of(source), *((origin.survey, origin.pattern) if origin else ()))
    family, options, last = _family(source, families, options, origin)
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
    used = replace(family, members=tuple(replace(member, band=band) for band, member in members.items()))
    format_1 = bool(origin and origin.format_1 and family.pattern.lower() == origin.pattern.lower())
    columns, assumed = _read_as(source, used, options.unit, format_1)
    unused = () if options.bands else left_out(source, families, used, in_model=origin is not None)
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
    survey = convention.survey or ""
    return Layout(
        columns, family.pattern, survey, convention.family or "", state or "", options, last, unused, assumed=assumed
    )


def find_redshift(source: Source, layout: Layout) -> str | None:
    """The column of spectroscopic redshifts, if there is one."""
    if layout.options.redshift:
        return source.column(layout.options.redshift, option("redshift"))
    return redshift_among(source, [name for name in source.names if name not in layout.used]) or layout.last_column


def redshift_among(source: Source, names: Sequence[str]) -> str | None:
    """The one of these columns whose name is most usual for spectroscopic redshifts, if there is one."""
    spare = [name for name in names if not source.fields[name].width]
    for usual in REDSHIFTS:
        for name in (name for name in spare if name.lower() == usual):
            if usual != "z" or not np.abs(source.typical(name)) > 8:
                return name
    return None
