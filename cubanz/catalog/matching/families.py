"""Groups a catalogue's columns into families: the sets that could each be its photometry."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..._util.names import match_name
from ...bands import INSTRUMENTS, split_instrument
from ...io.source import Source
from ..conventions import CONVENTIONS, GENERAL, Convention
from .names import paired_errors, parsed

Shape = tuple[tuple[str, int], ...]  # each column's name and vector length
FEWEST_BANDS = 3  # that make a family of their own
CAMERA = f"(?:(?:{'|'.join(INSTRUMENTS)})_)?"  # what a cross-match puts before a survey's own names


@dataclass(frozen=True)
class Member:
    band: str
    value: str
    error: str | None
    convention: Convention = GENERAL
    quantity: str = ""  # "mag", "flux", or empty until the values are seen
    index: int | None = None  # within vector columns
    colours: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Family:
    pattern: str
    members: tuple[Member, ...]
    method: str = ""  # the words of the pattern that say how it was measured

    @property
    def convention(self) -> Convention:
        return self.members[0].convention

    @property
    def quantity(self) -> str:
        return self.members[0].quantity

    @property
    def bands(self) -> list[str]:
        return [member.band for member in self.members]

    @cached_property
    def filters(self) -> set[str]:
        """The bands without their instruments, in lower case."""
        return {split_instrument(band.lower())[1] for band in self.bands}

    @property
    def has_errors(self) -> bool:
        return any(member.error for member in self.members)


def shape_of(source: Source) -> Shape:
    return tuple((name, field.width) for name, field in source.fields.items())


def expand(patterns: str, band: str, names: list[str]) -> str | None:
    """The first column that any of these patterns names."""
    return next(
        filter(None, (match_name(pattern.replace("{band}", band), names) for pattern in patterns.split())), None
    )


def matches(pattern: str, names: list[str], band: str = ".+", prefix: str = "") -> dict[str, str]:
    """For each column that fits a pattern, what stands in the place of {band}."""
    regex = re.compile(prefix + re.escape(pattern).replace(r"\{band\}", f"({band})", 1), re.IGNORECASE)
    return {name: found[1] for name in names if (found := regex.fullmatch(name))}


@lru_cache(maxsize=64)
def errors_of(shape: Shape) -> dict[str, str]:
    """The error column of each column that has one."""
    widths = dict(shape)
    return {value: error for value, error in paired_errors(list(widths)).items() if widths[value] == widths[error]}


def _general(names: list[str], errors: dict[str, str]) -> list[Family]:
    """The families that these columns form by their names alone."""
    parts = {name: found for name in names if (found := parsed(name))}
    sizes = Counter(part.pattern.lower() for part in parts.values())
    repeats = Counter((part.label_pattern.lower(), split_instrument(part.band.lower())[1]) for part in parts.values())
    groups: dict[str, Family] = {}
    for name, part in parts.items():
        if not (name in errors or part.quantity or (part.known and part.band == part.label)):
            continue
        # An unknown word beside several filters is a way of measuring. Beside one that is repeated, it is a camera.
        repeated = repeats[part.label_pattern.lower(), split_instrument(part.band.lower())[1]] > 1
        camera = repeated and sizes[part.pattern.lower()] < FEWEST_BANDS
        band, pattern = (part.label, part.label_pattern) if camera else (part.band, part.pattern)
        family = groups.get(pattern, Family(pattern, (), part.method))
        member = Member(band, name, errors.get(name), quantity=part.quantity)
        groups[pattern] = replace(family, members=(*family.members, member))
    return [replace(family, members=usual_case(family.members)) for family in groups.values()]


def usual_case(members: tuple[Member, ...]) -> tuple[Member, ...]:
    """Where whole names are in capitals, U, G, R, I and Z are SDSS-like bands and not Johnson's."""
    if not all(member.value.isupper() and len(member.value) > 2 for member in members):
        return members
    return tuple(replace(m, band=m.band.lower()) if m.band in tuple("UGRIZ") else m for m in members)


def _claimed(convention: Convention, shape: Shape, general: list[Family]) -> list[Member]:
    """The columns that a convention describes."""
    widths = dict(shape)
    names = list(widths)
    fixed = convention.bands.split()
    errors = errors_of(shape)
    if "{band}" not in convention.value:
        value = match_name(convention.value, names)
        if value is None or widths[value] != len(fixed):
            return []
        return [Member(band, value, errors.get(value), index=index) for index, band in enumerate(fixed)]
    if fixed:
        written = matches(convention.value, names, "|".join(fixed), "" if convention.marker else CAMERA)
        # Of R and r, only the one that is spelt as the survey spells it is the survey's.
        bands = {name: match_name(word, fixed) or word for name, word in written.items() if not widths[name]}
        found = [(n, band) for n, band in bands.items() if written[n] == band or band not in written.values()]
    else:
        written = matches(convention.value, names)
        alike = [family for family in general if family.pattern.lower() == convention.value.lower()]
        found = [(member.value, member.band) for family in alike for member in family.members]
    members = []
    for name, band in found:
        error = expand(convention.errors, written[name], names)
        if error or not convention.needs_errors:
            members.append(Member(band, name, error or errors.get(name)))
    complete = convention.value != "{band}" or len(members) >= len(fixed)
    return members if complete else []


@lru_cache(maxsize=64)
def recognised(shape: Shape, survey: str = "", pattern: str = "", alone: bool = False) -> tuple[Family, ...]:
    """Every family, with those of CONVENTIONS first and in their order. No column is in two.

    The columns that fit `pattern` are taken as `survey`'s without a marker. With `alone`, no other survey is claimed.
    """
    errors = errors_of(shape)
    taken = set(errors.values())
    scalars = [name for name, width in shape if not width and name not in taken]
    general = _general(scalars, errors)
    families = []
    for convention in CONVENTIONS:
        vouched = (convention.survey, convention.value.lower()) == (survey, pattern.lower())
        marker = re.compile(convention.marker or ".*", re.IGNORECASE)
        if not vouched and ((alone and convention.survey) or not any(marker.fullmatch(name) for name, _ in shape)):
            continue
        quantity = "mag" if convention.unit in ("AB", "asinh", "vega") else "flux"
        members = [member for member in _claimed(convention, shape, general) if member.value not in taken]
        if members:
            own = tuple(replace(member, convention=convention, quantity=quantity) for member in members)
            method = part.method if (part := parsed(members[0].value)) else ""
            families.append(Family(convention.value, own, method))
            taken |= {column for member in members for column in (member.value, member.error) if column}
    for family in general:
        if spare := tuple(member for member in family.members if member.value not in taken):
            families.append(replace(family, members=spare))
    return tuple(families)
