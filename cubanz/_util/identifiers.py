"""The columns that tell a table's rows apart. Letter case never matters."""

# Each choice is a set of columns that serve together. The first that a table has is taken.
IDS = (
    ("release", "brickid", "objid"), ("brickid", "objid"), ("id",), ("objid",), ("objectid",), ("object_id",),
    ("coadd_object_id",), ("ls_id",), ("targetid",), ("source_id",), ("galaxy_id",), ("galid",), ("obj_id",),
    ("specobjid",), ("bestobjid",), ("uid",), ("sdss12",), ("sdss16",), ("designation",), ("number",), ("seq",),
    ("name",),
)  # fmt: skip
POSITIONS = (
    ("ra", "dec"), ("ra", "decl"), ("coord_ra", "coord_dec"), ("ra_icrs", "de_icrs"), ("raj2000", "dej2000"),
    ("raj2000", "decj2000"), ("_raj2000", "_dej2000"), ("alpha_j2000", "delta_j2000"), ("ramean", "decmean"),
    ("alphawin_j2000", "deltawin_j2000"), ("rastack", "decstack"), ("ra_deg", "dec_deg"),
    ("right_ascension", "declination"),
)  # fmt: skip


def first_present(choices: tuple[tuple[str, ...], ...], names: list[str]) -> list[str]:
    """The first choice whose columns are all among `names`, as `names` spells them. Empty if there is none."""
    lower = {name.lower(): name for name in reversed(names)}
    return next(([lower[part] for part in choice] for choice in choices if all(part in lower for part in choice)), [])


def identifiers(names: list[str]) -> list[str]:
    """The id and position columns among these."""
    return first_present(IDS, names) + first_present(POSITIONS, names)
