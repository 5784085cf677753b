"""Chooses among a catalogue's families, joins those that add bands, and names what is left out."""

from dataclasses import replace
from functools import lru_cache

from ...bands import match_bands, split_instrument, wavelength
from ...errors import CubanzError, listed, option
from ...io.source import Source
from ...photometry import Origin
from ..band_columns import AmbiguousPhotometryError, LeftOut
from ..conventions import GENERAL
from .brightness import are_magnitudes, first_values, unit_of, with_quantity, written_unit
from .families import FEWEST_BANDS, Family, Member, matches
from .names import colour_of, parsed

OTHER_MEANINGS = {"z", "zs", "zp", "y", "b"}  # redshifts, a position and a latitude, as well as bands
WISE = {"w1", "w2", "w3", "w4"}


def _is_known(member: Member) -> bool:
    part = parsed(member.value)
    return bool(wavelength(member.band) or (part and part.known))


@lru_cache(maxsize=64)
def candidates(families: tuple[Family, ...]) -> list[Family]:
    """The families whose names could be photometry: with a known filter, or with errors and a word such as "flux"."""

    def plausible(family: Family) -> bool:
        known = {member.band.lower() for member in family.members if _is_known(member)}
        if family.quantity:
            return bool(known) or family.has_errors or len(family.members) >= FEWEST_BANDS
        paired = sum(bool(member.error) for member in family.members)
        return paired >= FEWEST_BANDS or (len(known - OTHER_MEANINGS) > 0 and (paired > 0 or len(known) > 1))

    return list(filter(plausible, families))


def usable(source: Source, family: Family) -> Family | None:
    """A family without the members that only look like bands. Values are read only where names do not tell."""
    members = list(family.members)
    known = list(filter(_is_known, members))
    if not family.quantity:
        members = [member for member in members if member.error or not any(other.error for other in known)]
        plain = [member for member in members if not written_unit(source, member.value)]
        values = first_values(source, [member.value for member in plain]) if plain else {}
        members = [member for member in members if member not in plain or member.value in values]
        sure = tuple(m for m in members if m in known and m.band.lower() not in OTHER_MEANINGS) or tuple(members)
        if not sure:
            return None
        quantity = with_quantity(source, replace(family, members=sure)).quantity
        unit = written_unit(source, sure[0].value)

        def alike(member: Member) -> bool:
            if written_unit(source, member.value) != unit and not (member in known and member not in plain):
                return False
            if quantity == "mag":
                return member not in plain or are_magnitudes(values[member.value], share=0.5)
            beside_optical = member.band.lower() not in OTHER_MEANINGS or bool({"r", "i", "rp", "ip"} & family.filters)
            return bool(member.error or unit) and (member in known or bool(unit and known)) and beside_optical

        members = [replace(member, quantity=quantity) for member in members if alike(member)]
    elif known:
        members = [member for member in members if member.error or member in known]
    return with_quantity(source, replace(family, members=tuple(members))) if members else None


def _selecting(source: Source, family: Family) -> str:
    """The options that take this family and nothing else."""
    wider = "{band}" in family.pattern and any(
        (part := parsed(name)) and part.known and name not in [member.value for member in family.members]
        for name in matches(family.pattern, source.names)
    )
    return option("values", family.pattern) + (f" {option('bands', ','.join(family.bands))}" if wider else "")


def _lead(source: Source, found: list[Family], wanted: tuple[str, ...], origin: Origin | None) -> Family | None:
    """The family that is preferred. An error if nothing decides between two."""

    def size(family: Family) -> int:
        return len(match_bands(wanted, family.bands)) if wanted else len(family.members)

    def rank(family: Family) -> tuple[bool, ...]:
        convention = family.convention
        kind = (convention.survey, convention.family)
        surveyed = bool(convention.survey)
        return (
            size(family) < min(FEWEST_BANDS, largest),
            not (origin and family.pattern.lower() == origin.pattern.lower()),
            not (origin and surveyed and kind == (origin.survey, origin.family)),
            not surveyed,
            *(() if surveyed else (2 * size(family) < largest, convention.companion, not family.quantity)),
            *(() if surveyed else (family.quantity == "flux", not family.has_errors, convention is GENERAL)),
        )

    largest = max(map(size, found), default=0)
    ranked = sorted(found, key=rank)
    lead = None
    for family in ranked:
        checked = usable(source, family)
        if checked and (lead is None or size(checked) > size(lead)):
            lead = checked
        if checked and size(checked) >= min(FEWEST_BANDS, largest):
            rivals = [
                other
                for other in ranked
                if other is not family
                and rank(other) == rank(family)
                and (other.convention.survey != family.convention.survey or not family.convention.survey)
                and len(match_bands(checked.bands, other.bands)) >= FEWEST_BANDS
                and usable(source, other)
            ]
            if rivals:
                choices = listed(f"{_selecting(source, one)} ({' '.join(one.bands)})" for one in (checked, *rivals))
                raise AmbiguousPhotometryError(
                    f"{source.label} has more than one set of photometry. Choose with one of: {choices}.",
                    tuple(one.pattern for one in (checked, *rivals)),
                )
            break
    return lead


def _joined(source: Source, lead: Family, family: Family) -> Family:
    """`lead`, with the family's bands if they are further bands and their unit is known."""
    same_way = family.method == lead.method and family.quantity == lead.quantity
    repeated = len(family.filters & lead.filters)
    if repeated >= (FEWEST_BANDS if same_way else 1) or set(family.bands) & set(lead.bands):
        return lead
    survey = lead.convention.survey
    companion = family.convention.companion or family.filters <= WISE or family.pattern.lower() == "mag_{band}"
    listed_bands = bool(lead.convention.bands)  # then no other band has the survey's unit and extinction
    if survey and not ((same_way and not listed_bands) or companion or family.convention.survey == survey):
        return lead
    if not (same_way or any(map(_is_known, family.members))) or not (other := usable(source, family)):
        return lead
    members = [member for member in other.members if member.error or not lead.has_errors]
    if not same_way or listed_bands or other.quantity != lead.quantity:
        try:
            for member in members:
                unit_of(source, member)
        except CubanzError:
            return lead
    elif lead.quantity == "flux":
        members = [replace(member, convention=lead.convention) for member in members]
    return replace(lead, members=(*lead.members, *members))


def _with_colours(source: Source, family: Family) -> Family:
    """The family, with each band that a chain of colours leads to from one of its magnitudes."""
    members = {member.band: member for member in family.members}
    colours = {name: bands for name in source.names if (bands := colour_of(name))}
    for _ in colours:
        for name, (blue, red) in colours.items():
            for new, old, sign in ((blue, red, 1), (red, blue, -1)):
                if old in members and new not in members:
                    chain = (*members[old].colours, (name, sign))
                    members[new] = replace(members[old], band=new, error=None, colours=chain)
    return replace(family, members=tuple(members.values()))


def choose(
    source: Source, families: tuple[Family, ...], bands: tuple[str, ...], origin: Origin | None
) -> Family | None:
    """The catalogue's photometry, or None if it has none. `bands` are those that the user asked for."""
    found = candidates(families)
    lead = _lead(source, found, bands or (origin.bands if origin else ()), origin)
    if lead is None:  # one magnitude may anchor colours
        lone = (usable(source, family) for family in families if any(map(_is_known, family.members)))
        lead = next((family for family in lone if family and family.quantity == "mag"), None)
    if lead is None:
        return None
    for family in found:
        lead = _joined(source, lead, family)
    return _with_colours(source, lead) if len(lead.members) < FEWEST_BANDS and lead.quantity == "mag" else lead


def left_out(source: Source, families: tuple[Family, ...], used: Family, in_model: bool) -> tuple[LeftOut, ...]:
    """What looks like photometry and is not in `used`, with the way to add it."""
    taken = {name for member in used.members for name in (member.value, member.error)}
    notes = []
    for family in candidates(families):
        spare = [member for member in family.members if member.value not in taken]
        if not family.quantity:
            spare = [m for m in spare if m.band.lower() not in OTHER_MEANINGS or len(spare) >= FEWEST_BANDS]
            spare = spare if any(map(_is_known, family.members)) else []
        if not spare:
            continue
        new = any(split_instrument(member.band.lower())[1] not in used.filters for member in spare)
        if new and in_model:
            remedy = "The model was not trained on them. Train one that is."
        elif new or len(spare) < len(family.members) or len(spare) < FEWEST_BANDS:
            remedy = (
                f"To use them, add them to the file from {option('write_layout')}, and give it as {option('layout')}."
            )
        else:
            remedy = f"To use them instead, give {_selecting(source, family)}."
        notes.append(LeftOut(tuple(dict.fromkeys(member.value for member in spare)), remedy, new))
    vectors = [n for n, field in source.fields.items() if field.width and ("mag" in n.lower() or "flux" in n.lower())]
    named = taken | {name for family in families for member in family.members for name in (member.value, member.error)}
    if vectors := [
        name for name in vectors if name not in named and not any(w in name.lower() for w in ("err", "ivar"))
    ]:
        remedy = f"To use one instead, give it as {option('values')}, and name its elements with {option('bands')}."
        notes.append(LeftOut(tuple(vectors), remedy, new_bands=False))
    return tuple(notes)
