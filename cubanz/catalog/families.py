"""Finds the sets of columns that could be a catalogue's photometry."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from .._util.names import match_name
from ..bands import wavelength
from ..errors import CubanzError, listed, option
from ..io.source import Source
from .conventions import BARE_ERRORS, CONVENTIONS, Convention
from .options import ColumnOptions

Shape = tuple[tuple[str, int], ...]  # each column's name and vector length
NOT_A_BAND = re.compile(r"err|ivar|sig(ma)?(_|$)|flag|(^|_)(lim|limit|snr|e|true|abs|rest)(_|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    band: str
    value: str
    error: str | None
    convention: Convention
    index: int | None = None  # within vector columns


@dataclass(frozen=True)
class Family:
    pattern: str
    members: tuple[Member, ...]

    @property
    def convention(self) -> Convention:
        return self.members[0].convention

    @property
    def bands(self) -> list[str]:
        return [member.band for member in self.members]


def expand(patterns: str, band: str, names: list[str]) -> str | None:
    """The first column that any of these patterns names."""
    return next(
        filter(None, (match_name(pattern.replace("{band}", band), names) for pattern in patterns.split())), None
    )


def _band_name(written: str) -> str:
    """Le PHARE names a band by its filter's path."""
    return re.sub(r"\.[a-z]+$", "", written.rpartition("/")[2]) if "/" in written else written


def _members(convention: Convention, shape: Shape) -> list[Member]:
    """Every column that fits the pattern."""
    widths, names, fixed = dict(shape), [name for name, _ in shape], convention.bands.split()
    if "{band}" not in convention.value:
        value, error = match_name(convention.value, names), expand(convention.errors, "", names)
        if value is None or widths[value] != len(fixed):
            return []
        error = error if error and widths[error] == len(fixed) else None
        return [Member(band, value, error, convention, index) for index, band in enumerate(fixed)]
    regex = re.compile(re.escape(convention.value).replace(r"\{band\}", "(.+)"), re.IGNORECASE)
    written = {name: found[1] for name in names if not widths[name] and (found := regex.fullmatch(name))}
    if fixed:
        exact = set(written.values()) & set(fixed)
        written = {
            n: w for n, w in written.items() if w in exact or match_name(w, [b for b in fixed if b not in exact])
        }
    shouting = all(name.isupper() and len(name) > 2 for name in written)
    members = []
    for name, word in written.items():
        band = (match_name(word, fixed) or word) if fixed else _band_name(word)
        band = band.lower() if shouting and band in "UGRIZ" and not fixed else band
        error = expand(convention.errors, word, names)
        members.append(Member(band, name, error if error and not widths[error] else None, convention))
    errors = {member.error for member in members}
    return [member for member in members if member.value not in errors]


def _by_kind(convention: Convention, members: list[Member]) -> list[Family]:
    """Parts `mag_psf_g` from `mag_aper_g`, and drops what only looks like a band."""
    groups: dict[str, list[Member]] = {}
    for member in (member for member in members if not NOT_A_BAND.search(member.band)):
        head, _, tail = member.band.rpartition("_")
        first, _, rest = member.band.partition("_")
        kind, band = "{band}", member.band
        if not wavelength(band) and head and wavelength(tail):
            kind, band = head + "_{band}", tail
        elif not wavelength(band) and rest and wavelength(first):
            kind, band = "{band}_" + rest, first
        band = band.lower() if member.value.isupper() and kind != "{band}" and band in "UGRIZ" else band
        groups.setdefault(kind, []).append(replace(member, band=band))
    families = []
    for kind, group in groups.items():
        known = [member for member in group if wavelength(member.band)]
        if any(member.error for member in group) or convention.needs_errors:
            bare = convention.value == "{band}" or convention.needs_errors
            group = [
                m
                for m in group
                if (m.error and (m in known or not convention.last_resort)) or (m in known and not bare)
            ]
        elif known or "_" not in convention.value:
            group = known
        if kind == "{band}" or len(group) >= 3:
            families.append(Family(convention.value.replace("{band}", kind), tuple(group)))
    return families


@lru_cache(maxsize=64)
def recognised(shape: Shape) -> tuple[Family, ...]:
    """Every family that the conventions find, the preferred first. No column is in two."""
    families: list[Family] = []
    taken: set[str | None] = set()
    names = [name for name, _ in shape]
    for convention in CONVENTIONS:
        if convention.marker and not any(re.fullmatch(convention.marker, name, re.IGNORECASE) for name in names):
            continue
        members = [member for member in _members(convention, shape) if member.value not in taken]
        if not convention.bands:
            found = _by_kind(convention, members)
        elif convention.value == "{band}":
            # Bare ugriz are SDSS's only when all five stand alone, without errors named in another way.
            others = match_name("y", names) and not match_name("x", names)
            foreign = any(not member.error and expand(BARE_ERRORS, member.band, names) for member in members)
            found = [Family("{band}", tuple(members))] if len(members) == 5 and not (others or foreign) else []
        else:
            found = [Family(convention.value, tuple(m for m in members if m.error or not convention.needs_errors))]
        for family in (family for family in found if family.members):
            families.append(family)
            taken |= {column for member in family.members for column in (member.value, member.error)}
    return tuple(families)


def shape_of(source: Source) -> Shape:
    return tuple((name, field.width) for name, field in source.fields.items())


def named(source: Source, options: ColumnOptions) -> Family | None:
    """The family that the option `values` names, if the catalogue has it."""
    values, shape = options.values, shape_of(source)
    if len(values) == 1:
        for family in recognised(shape):
            if family.pattern.lower() == values[0].lower() and set(options.bands) <= set(family.bands):
                return family
    own = Convention(None, None, values[0], " ".join(_likely_errors(values[0])), None)
    if len(values) == 1 and "{band}" in values[0]:
        members = _members(replace(own, bands=" ".join(options.bands)), shape)
        if not options.bands:
            members = [member for member in members if not NOT_A_BAND.search(member.band)]
            known = [member for member in members if wavelength(member.band)]
            members = known if len(known) >= 3 and values[0] == "{band}" else members
        return Family(values[0], tuple(members)) if members else None
    columns = [match_name(name, source.names) for name in values]
    if not any(columns):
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
    return Family(
        ",".join(values), tuple(Member(b, name, None, own, i) for b, (name, i) in zip(bands, places, strict=True))
    )


def _likely_errors(value: str) -> list[str]:
    inside = [re.sub("(?i)(mag|flux)", rf"\1{word}", value, count=1) for word in ("_err", "err", "_ivar")]
    return [pattern for pattern in (f"{value}_err", f"{value}err", f"e_{value}", *inside) if pattern != value]


def with_errors(family: Family, source: Source, errors: tuple[str, ...]) -> Family:
    """The family, with the error columns that the option `errors` names."""
    if len(errors) == 1 and "{band}" in errors[0]:
        regex = re.compile(re.escape(family.pattern).replace(r"\{band\}", "(.+)"), re.IGNORECASE)
        written = [
            found[1] if "{band}" in family.pattern and (found := regex.fullmatch(m.value)) else m.band
            for m in family.members
        ]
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
    own = Convention(None, None, "", "", "AB")
    labels = bands or [str(number + 1) for number in range(count)]
    members = tuple(Member(band, names[at], errors[at], own) for at, band in enumerate(labels))
    return Family("", members), names[-1] if len(names) in (count + 1, 2 * count + 1) else None
