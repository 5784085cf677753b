"""A table of any kind, read in chunks of named columns."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._util.names import match_name
from .._util.threads import slices
from ..errors import CubanzError, listed, suggestion
from ..photometry import SENTINELS
from .values import as_floats, as_utf8, objects_to_numpy

CHUNK_ROWS = 65_536  # enough to hide the cost of a call, at half a megabyte for a float64 column
Chunk = dict[str, np.ndarray]


class Field(NamedTuple):
    unit: str = ""
    width: int = 0  # the length of a vector column
    description: str = ""

    def metadata(self) -> dict[str, str]:
        """The unit and description by name, leaving out any that is empty."""
        return {key: text for key, text in (("unit", self.unit), ("description", self.description)) if text}


class Source(ABC):
    """`label` is what messages call it. `rows` is None if only reading it all would tell."""

    label: str
    fields: dict[str, Field]
    rows: int | None
    path: Path | None = None
    part = ""  # the HDU or group, in a file that can hold several tables
    headerless = False

    @abstractmethod
    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        """At least one chunk, even of an empty table.

        A column in `exact` keeps its values, and has the same dtype in every chunk; it is masked in all or none.
        Any other is wanted only as numbers. Text from a file comes as UTF-8 bytes.
        """

    @property
    def names(self) -> list[str]:
        return list(self.fields)

    def column(self, name: str, purpose: str) -> str:
        """The table's spelling of a name that the user gave."""
        found = match_name(name, self.names)
        if found is None:
            raise CubanzError(
                f"{self.label} has no column {name} for {purpose}.{suggestion(name, self.names)} {self.seen()}"
            )
        return found

    def seen(self) -> str:
        """A sentence for messages that lists the columns."""
        return f"Columns seen: {listed(self.names)}."

    def typical(self, name: str) -> float:
        """The median of a column's first values, leaving out blanks and sentinels. NaN if none is left."""
        with closing(self.chunks([name])) as chunks:
            values = as_floats(next(chunks)[name][:CHUNK_ROWS], name, np.float64)
        values = values[np.isfinite(values) & ~np.isin(np.abs(np.trunc(values)), np.abs(SENTINELS))]
        return float(np.median(values)) if values.size else np.nan


def unique_names(names: Iterable[str]) -> list[str]:
    """A repeated name gets a number, and an empty one its position."""
    result: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, given in enumerate(names, 1):
        name = stem = given.strip() or f"col{position}"
        while name in result:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        result[name] = None
    return list(result)


def astropy_columns(lines: Sequence[bytes]) -> dict[str, dict[str, str]]:
    """Each column's unit and description, from the YAML that astropy puts in Parquet and HDF5 files."""
    if not len(lines):
        return {}
    from astropy.table.meta import get_header_from_yaml

    return {column["name"]: column for column in get_header_from_yaml(line.decode() for line in lines)["datatype"]}


def row_runs(rows: int, size: int = CHUNK_ROWS) -> list[slice]:
    """Consecutive runs of at most `size` rows. An empty table has one empty run."""
    return slices(rows, size) or [slice(0, 0)]


class MemorySource(Source):
    """An astropy table, a DataFrame, a structured array or a mapping of columns. Nothing in it is changed."""

    def __init__(self, table: Any, label: str = "the table") -> None:
        self.label = label
        if isinstance(table, np.ndarray) and table.dtype.names:
            table = {name: table[name] for name in table.dtype.names}
        elif hasattr(table, "colnames"):
            table = table.columns
        if not (isinstance(table, Mapping) or (hasattr(table, "items") and hasattr(table, "columns"))):
            raise CubanzError(
                "A catalogue is a path, an astropy Table, a DataFrame, an Arrow table, a structured array or a dict "
                f"of columns, not a {type(table).__name__}."
            )
        pairs = [
            (str(name), column if hasattr(column, "shape") else np.asarray(column)) for name, column in table.items()
        ]
        self._columns = dict(zip(unique_names(name for name, _ in pairs), (c for _, c in pairs), strict=True))
        self.fields = {name: _field(column) for name, column in self._columns.items()}
        lengths = {name: column.shape[0] if column.shape else None for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1 or None in lengths.values():
            sizes = listed(f"{name}: {length or 'not a list'}" for name, length in lengths.items())
            raise CubanzError(f"The columns of {label} must be lists of one length, but they are {sizes}.")
        self.rows = next(iter(lengths.values()), 0)

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        chunk = {name: _plain(self._columns[name]) for name in names}
        if self.path:
            chunk = {name: as_utf8(column) for name, column in chunk.items()}
        yield chunk


@lru_cache(maxsize=256)
def _spelt(unit: object) -> str:
    return str(unit)


def _field(column: Any) -> Field:
    # pandas answers for any attribute that is in its index.
    if not isinstance(column, np.ndarray) and hasattr(column, "iloc"):
        first = next(iter(column.dropna()), None) if column.dtype.kind == "O" else None
        return Field(width=len(first) if isinstance(first, list | np.ndarray) else 0)
    unit = getattr(column, "unit", None)
    width = math.prod(column.shape[1:]) if column.ndim > 1 else 0
    return Field("" if unit is None else _spelt(unit), width, getattr(column, "description", None) or "")


def _plain(column: Any) -> np.ndarray:
    """A NumPy array, masked if the column can be, without a copy where that is possible."""
    if isinstance(column, np.ndarray) and column.dtype.kind != "O":
        mask = getattr(column, "mask", None)
        data = np.asarray(getattr(column, "unmasked", column))
        return data if mask is None else np.ma.MaskedArray(data, np.asarray(mask))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return np.asarray(column)
    return objects_to_numpy(column)


def pieces(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """The same rows, in chunks of at most `size`."""
    for chunk in chunks:
        for rows in row_runs(chunk_rows(chunk), size):
            yield {name: column[rows] for name, column in chunk.items()}


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """New arrays, in native byte order."""
    return {
        name: (np.ma.concatenate if isinstance(column, np.ma.MaskedArray) else np.concatenate)(
            [c[name] for c in chunks]
        )
        for name, column in chunks[0].items()
    }


def chunk_rows(chunk: Chunk) -> int:
    return len(next(iter(chunk.values())))
