"""What a user may say about a catalogue's columns."""

from dataclasses import dataclass, fields
from typing import Any, Self

from .._util.names import name_list
from ..errors import CubanzError, listed, option, suggestion


@dataclass(frozen=True)
class ColumnOptions:
    """Each is also an option of the command line. docs/catalogues.md describes them."""

    bands: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    unit: str | None = None
    redshift: str | None = None
    where: str | None = None
    deredden: bool = True
    allow_mismatch: bool = False

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """The options from a caller's keywords. None stands for the default, and an unknown keyword is an error."""
        if not given:
            return cls()
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise CubanzError(
                    f"There is no option {name}.{suggestion(name, known)} Column options: {listed(known)}."
                )
        given = {name: value for name, value in given.items() if value is not None}
        lists: dict[str, Any] = {name: name_list(given.get(name)) for name in ("bands", "values", "errors")}
        if len(set(lists["bands"])) < len(lists["bands"]):
            raise CubanzError(f"{option('bands')} names a band twice: {listed(lists['bands'])}.")
        given |= {name: str(given[name]) for name in ("unit", "redshift", "where") if name in given}
        return cls(**given | lists)
