"""What a user may say about a catalogue's columns."""

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

from .._util.names import name_list
from ..errors import CubanzError, listed, option, suggestion


@dataclass(frozen=True)
class LayoutFile:
    """A layout or translate file's text: another machine needs no copy, and a folder's records notice a change."""

    path: str  # absolute, or empty for the layout that a model remembers
    text: str

    @classmethod
    def read(cls, path: object, keyword: str = "layout") -> Self:
        """The file at this path, which was given as the option `keyword`."""
        if isinstance(path, cls):
            return path
        if not isinstance(path, str | PathLike):
            raise CubanzError(f"{option(keyword)} takes the path of a {keyword} file, not a {type(path).__name__}.")
        file = Path(path).expanduser().absolute()
        try:
            return cls(str(file), file.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "It is not UTF-8 text"
            remedy = "`cubanz info CATALOGUE --write-layout FILE` makes one" if keyword == "layout" else "Check it"
            raise CubanzError(f"Cannot read the {keyword} file {path}: {cause}. {remedy}.") from None

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.path or "The model's layout"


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
    layout: LayoutFile | None = None
    translate: LayoutFile | None = None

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
        given |= {name: LayoutFile.read(given[name], name) for name in ("layout", "translate") if name in given}
        if "translate" in given and (clashing := [name for name in ("layout", "values", "errors") if given.get(name)]):
            raise CubanzError(f"{option('translate')} already names the columns. Leave out {option(clashing[0])}.")
        return cls(**given | lists)
