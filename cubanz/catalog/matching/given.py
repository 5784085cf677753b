"""The photometry where a user, a model or the order of a table with no header says which columns hold it."""

import re
from dataclasses import replace

from ..._util.names import match_name
from ...bands import wavelength
from ...errors import CubanzError, listed, option
from ...io.source import Source
from ...photometry import Origin
from ..options import ColumnOptions
from .families import Family, Member, errors_of, expand, matches, recognised, shape_of, usual_case
from .names import colour_of, parsed

NEVER_A_VALUE = re.compile(r"err|ivar|flag", re.IGNORECASE)


def _member(source: Source, band: str, value: str, index: int | None = None) -> Member:
    part = parsed(value)
    quantity = "mag" if "mag" in value.lower() else "flux" if "flux" in value.lower() else part.quantity if part else ""
    return Member(band, value, errors_of(shape_of(source)).get(value), quantity=quantity, index=index)


def _fitting(source: Source, pattern: str, bands: tuple[str, ...], families: tuple[Family, ...]) -> list[Member]:
    """Every column that fits a pattern, except errors, flags and colours. `{band}` alone takes only what is a band."""
    errors = errors_of(shape_of(source))
    known = {m.value: m for family in families if family.pattern.lower() == pattern.lower() for m in family.members}
    scalars = [name for name, field in source.fields.items() if not field.width and name not in errors.values()]
    members = []
    for name, word in matches(pattern, scalars).items():
        if bands:
            wanted = name in known or word.lower() in map(str.lower, bands)
        elif pattern == "{band}":
            wanted = name in known or bool(wavelength(word))
        else:
            wanted = name in known or not (NEVER_A_VALUE.search(word) or colour_of(word))
        if wanted:
            members.append(known.get(name) or _member(source, word, name))
    return sorted(usual_case(tuple(members)), key=lambda member: not member.convention.survey)


def named(source: Source, options: ColumnOptions, families: tuple[Family, ...]) -> Family | None:
    """The family that the option `values` names, if the catalogue has it."""
    values = options.values
    if all("{band}" in value for value in values):
        members = {m.value: m for value in values for m in _fitting(source, value, options.bands, families)}
        if len({member.band for member in members.values()}) < len(members):
            raise CubanzError(f"{option('values', ','.join(values))} gives a band twice: {listed(members)}.")
        return Family(",".join(values), tuple(members.values())) if members else None
    for family in families:
        if [family.pattern.lower()] == [value.lower() for value in values] and set(options.bands) <= set(family.bands):
            return family
    if not any(match_name(name, source.names) for name in values):
        return None
    places = [
        (name, index)
        for name in (source.column(name, option("values")) for name in values)
        for index in (range(source.fields[name].width) or [None])
    ]
    bands = options.bands or [name if index is None else str(index + 1) for name, index in places]
    if len(bands) != len(places):
        raise CubanzError(
            f"{option('values')} gives {len(places)} values for each galaxy, but {option('bands')} names {len(bands)}."
        )
    listed_members = (_member(source, band, *place) for band, place in zip(bands, places, strict=True))
    return Family(",".join(values), tuple(listed_members))


def as_in_format_1(source: Source, origin: Origin) -> Family | None:
    """The columns that a format 1 model was trained on, under its names and its survey, if the catalogue has them."""
    families = recognised(shape_of(source), origin.survey, origin.pattern, alone=True)
    by_value = {member.value: member for family in families for member in family.members}
    by_band = {member.band: member for member in reversed(by_value.values())}
    own = {band: match_name(origin.pattern.replace("{band}", band), source.names) for band in origin.bands}
    if "{band}" not in origin.pattern or not any(own.values()):
        return None
    members = []
    for band in origin.bands:
        value = own[band] or expand("mag_{band} {band}mpro {band}_m_2mass", band, source.names)
        if member := (by_value.get(value) or _member(source, band, value)) if value else by_band.get(band):
            members.append(replace(member, band=band))
    if len(members) < len(origin.bands):
        return None
    return Family(origin.pattern, tuple(sorted(members, key=lambda member: not own[member.band])))


def with_errors(family: Family, source: Source, errors: tuple[str, ...]) -> Family:
    """The family, with the error columns that the option `errors` names."""
    if len(errors) == 1 and "{band}" in errors[0]:
        words = matches(family.pattern, source.names) if "{band}" in family.pattern else {}
        written = [words.get(member.value, member.band) for member in family.members]
        columns = [match_name(errors[0].replace("{band}", word), source.names) for word in written]
        if not any(columns):
            source.column(errors[0].replace("{band}", written[0]), option("errors"))
    else:
        given = [source.column(name, option("errors")) for name in errors]
        columns = [name for name in given for _ in range(source.fields[name].width or 1)]
    if len(columns) != len(family.members):
        raise CubanzError(
            f"{option('errors')} gives {len(columns)} errors for the bands {listed(family.bands)}. Give one each."
        )
    pairs = list(zip(family.members, columns, strict=True))
    if any(error and source.fields[error].width != source.fields[member.value].width for member, error in pairs):
        raise CubanzError(f"{option('errors')} must name vector columns where the values are vectors, and only there.")
    members = [replace(member, error=error) for member, error in pairs if member.value not in columns]
    return replace(family, members=tuple(members))


def by_position(source: Source, bands: tuple[str, ...]) -> tuple[Family, str | None]:
    """A table with no header holds magnitudes, then their errors, and then perhaps a redshift."""
    names = source.names
    count = len(bands) or len(names) // 2
    layout = f"{source.label} has no header, so it must hold N magnitudes, then their N errors, then any redshift."
    remedy = (
        f"Add a header, or name the columns col1, col2 and so on with {option('values')}, {option('errors')} and "
        f"{option('redshift')}."
    )
    if not count or len(names) not in (count, count + 1, 2 * count, 2 * count + 1):
        raise CubanzError(f"{layout} Its {len(names)} columns do not suit {count} bands. {remedy}")
    errors: list[str | None] = [*names[count : 2 * count]] if len(names) >= 2 * count else [None] * count
    for position, name in enumerate(names[: 2 * count if errors[0] else count]):
        typical = source.typical(name)
        if (not 5 < typical < 40 if position < count else typical > 12) and typical == typical:
            raise CubanzError(
                f"{layout} Column {position + 1} is typically {typical:.3g}, which does not suit "
                f"{'a magnitude' if position < count else 'an error'}. If there are no errors, give "
                f"{option('bands')}. {remedy}"
            )
    labels = bands or [str(number + 1) for number in range(count)]
    members = tuple(Member(band, names[at], errors[at], quantity="mag") for at, band in enumerate(labels))
    return Family("", members), names[-1] if len(names) in (count + 1, 2 * count + 1) else None
