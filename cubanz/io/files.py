"""Opens a path or a table as a `Source`. A file's first bytes say what it is, so its extension never misleads."""

import gzip
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from ..errors import CubanzError, listed
from .masks import with_masks
from .source import MemorySource, Source

FORMATS = "FITS, Parquet, HDF5, ECSV, VOTable, IPAC, or UTF-8 text such as CSV"


def split_part(catalog: str | PathLike[str]) -> tuple[Path, str | None]:
    """`survey.fits[2]` names one table of a file."""
    path = Path(catalog).expanduser()
    found = None if path.exists() else re.fullmatch(r"(.+)\[([^][]+)\]", str(path))
    return (Path(found[1]), found[2]) if found else (path, None)


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turns what the file libraries raise on a damaged file into a message."""
    try:
        yield
    except (CubanzError, MemoryError):
        raise
    except Exception as error:  # their parsers raise every kind
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise CubanzError(f"Cannot read {label}: {cause}. Check that the file is whole, and is {FORMATS}.") from error


def open_source(catalog: object, usable: Callable[[Source], bool] = lambda _: True) -> Source:
    """A path or a table as a `Source`. Of a file's several tables, it is the one named, or else the one `usable`."""
    if isinstance(catalog, Source):
        return catalog
    if not isinstance(catalog, str | PathLike):
        if type(catalog).__module__.startswith("pyarrow") and hasattr(catalog, "column_names"):
            from .arrow import ArrowSource

            return with_masks(ArrowSource(catalog))
        return with_masks(MemorySource(catalog))
    path, part = split_part(catalog)
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise CubanzError(f"{path} {cause}. Give the path of a catalogue file.")
    with reading(path.name):
        tables = _tables(path)
        for table in tables:
            table.path = path
            table.label = path.name
        tables = [with_masks(table) for table in tables]
    if not tables:
        raise CubanzError(f"{path.name} holds no table. Give a catalogue file, with one row for each galaxy.")
    if part is not None:
        chosen = [
            t for t in tables if part.strip("/").lower() in (t.part.strip("/").lower(), *t.part.lower().split(" ", 1))
        ]
    elif len(tables) > 1:
        chosen = [table for table in tables if usable(table)] or [max(tables, key=lambda table: len(table.fields))]
    else:
        chosen = tables
    if len(chosen) != 1:
        names = [f"{path.name}[{table.part.partition(' ')[0]}]" for table in chosen or tables]
        raise CubanzError(f"{path.name} holds these tables: {listed(names)}. Name one of them in place of the file.")
    return chosen[0]


def _tables(path: Path) -> list[Source]:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if gzipped else path.open("rb") as file:
        head = file.read(1 << 16)
    if head.startswith(b"SIMPLE  ="):
        from .fits import fits_tables

        return fits_tables(path, gzipped)
    if head.startswith(b"PAR1") and not gzipped:
        from .arrow import ParquetSource
        from .hive import with_partition_keys

        return [with_partition_keys(ParquetSource(path), path)]
    if b"\x89HDF\r\n\x1a\n" in head[:4104] and not gzipped:  # a user block of up to 4096 bytes may come first
        from .hdf5 import hdf5_tables

        return hdf5_tables(path)
    if b"\0" in head:
        raise CubanzError(f"{path.name} is not in a format that cubanz reads. Save it as {FORMATS}.")
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"# %ECSV"):
        from .ecsv import ecsv_table

        return [ecsv_table(path, gzipped) or _through_astropy(path, "ascii.ecsv")]
    if start.startswith(b"<") and b"<VOTABLE" in head:
        return _votables(path)
    if re.match(rb"(\\.*\n|\s*\n)*\|.*\|\s*\n(\|.*\|\s*\n)*(?!\|)", start) and not re.search(
        rb"(?m)^\|\s*[\d.]+\s*\|", head
    ):
        return [_through_astropy(path, "ascii.ipac")]
    from .text import TextSource

    return [TextSource(path, gzipped)]


def _through_astropy(path: Path, name: str) -> Source:
    from astropy.table import Table

    with warnings.catch_warnings(action="ignore"):
        return MemorySource(Table.read(path, format=name, guess=False, encoding="utf-8-sig"))


def _votables(path: Path) -> list[Source]:
    from astropy.io import votable

    tables: list[Source] = []
    with warnings.catch_warnings(action="ignore"):
        for number, element in enumerate(votable.parse(str(path)).iter_tables(), 1):
            table = MemorySource(element.to_table(use_names_over_ids=True))
            table.part = f"{number} {element.name or ''}".strip()
            tables.append(table)
    return tables
