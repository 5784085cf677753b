"""Where a HATS catalogue or collection keeps its rows."""

import re
from pathlib import Path

from ..errors import CubanzError

REPEATING = ("margin", "index")  # the kinds of table whose rows belong to another


def _property(file: Path, key: str) -> str:
    """The value of `key` in a Java properties file, or nothing."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CubanzError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
    found = re.search(rf"(?m)^\s*{key}[ \t]*[=:](.*)", text)
    value = found[1].strip() if found else ""
    return re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda escape: escape[2] or chr(int(escape[1], 16)), value)


def is_table(folder: Path) -> bool:
    return (folder / "dataset").is_dir() and any(folder.glob("*properties"))


def repeats_another(folder: Path) -> bool:
    """Whether this is the margin or the index of another table."""
    return is_table(folder) and any(
        _property(file, "dataproduct_type") in REPEATING for file in folder.glob("*properties")
    )


def partition_folders(folder: Path) -> list[Path] | None:
    """The folders that hold each row of a table, or of a collection's primary table, once. None if it is neither."""
    if (listing := folder / "collection.properties").is_file():
        primary = _property(listing, "hats_primary_table_url")
        folder = folder / primary
        if not (primary and is_table(folder)):
            raise CubanzError(
                f"{listing} gives {primary!r} as hats_primary_table_url, but no HATS table is there. "
                "Give the primary table's own folder."
            )
    elif not is_table(folder):
        return None
    return sorted((folder / "dataset").glob("Norder=*")) or [folder / "dataset"]
