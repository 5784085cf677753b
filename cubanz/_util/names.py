"""Names that users type."""

from collections.abc import Sequence


def match_name(wanted: str, names: Sequence[str]) -> str | None:
    """The name that is `wanted`, or else the only one that differs from it in letter case alone."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.lower() == wanted.lower()]
    return alike[0] if len(alike) == 1 else None


def name_list(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Names given as a list, or as text with commas between."""
    words = names.split(",") if isinstance(names, str) else names if names is not None else ()
    return tuple(word for name in words if (word := str(name).strip()))
