"""ECSV tables: astropy reads the header, and the rows are streamed."""

import csv
import math
import warnings
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table
from astropy.table.meta import get_header_from_yaml

from ..errors import CubanzError
from .source import Chunk, MemorySource, Source
from .text import Texts, open_text, parse_cells, passages
from .values import Extent, as_floats, to_numpy


def _holds_cells(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Each row's cells, split as astropy splits them."""
    filled = (line.strip() + "\n" for line in lines if _holds_cells(line))
    return csv.reader(filled, delimiter=separator, skipinitialspace=True)


def ecsv_table(path: Path, gzipped: bool) -> Source | None:
    """The file's table, or None if it has columns that only astropy can build, such as times or ragged lists."""
    opening: list[str] = []

    def recorded(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            opening.append(line.rstrip("\n"))
            yield line

    with open_text(path, gzipped) as file:
        lines = recorded(file)
        next(filter(_holds_cells, lines), None)  # the line of names ends the header
        skip = len(opening)
        header = get_header_from_yaml(line.strip()[1:] for line in opening if line.lstrip().startswith("#"))
        separator = header.get("delimiter", " ")
        next(_rows(lines, separator), None)  # astropy needs a row to give a vector column its shape
    with warnings.catch_warnings(action="ignore"):
        first = Table.read(opening, format="ascii.ecsv", guess=False)
    stored = [column["name"] for column in header["datatype"]]
    if first.colnames != stored or not all(map(_can_stream, first.itercols())):
        return None
    return EcsvSource(path, gzipped, first, separator, skip)


def _can_stream(column: object) -> bool:
    if not isinstance(column, np.ndarray) or 0 in column.shape[1:]:
        return False
    if column.dtype.kind == "U":
        return column.ndim == 1
    return column.dtype.kind in "biuf" and column.itemsize <= 8


class EcsvSource(Source):
    """`first` holds the first row as astropy reads it. The rows begin after `skip` lines."""

    path: Path

    def __init__(self, path: Path, gzipped: bool, first: Table, separator: str, skip: int) -> None:
        self.path = path
        self.label = path.name
        self.rows = None
        self.fields = MemorySource(first).fields
        self._first = dict(zip(self.names, first.itercols(), strict=True))
        self._gzipped = gzipped
        self._separator = separator
        self._skip = skip

    def _split(self, text: str, wanted: list[str]) -> Texts:
        # pyarrow knows neither comments nor padding, so rows with those go through Python.
        padded = " " in text and (text[0] == " " or any(gap in text for gap in (self._separator + " ", " \n", "\n ")))
        if not (padded or "#" in text):
            with suppress(pa.ArrowInvalid):
                table = parse_cells(text.encode(), self.names, wanted, self._separator, quoted=True)
                return {name: table[name].combine_chunks() for name in wanted}
        rows = list(_rows(text.split("\n"), self._separator))
        for row in rows:
            if len(row) != len(self.fields):
                raise CubanzError(
                    f"{self.label}: the row that starts {self._separator.join(row)[:40]!r} has {len(row)} values for "
                    f"{len(self.fields)} columns. Complete the row or remove it."
                )
        places = {name: self.names.index(name) for name in wanted}
        return {name: pa.array([row[at] for row in rows], pa.string()) for name, at in places.items()}

    def _cells(self, wanted: list[str]) -> Iterator[Texts]:
        """At least one run of rows, with null for each masked value. A vector column's elements follow each other."""
        runs = passages(self.path, self._gzipped, self._skip)
        text: str | None = next(runs, "")
        while text is not None:
            yield {name: self._elements(cells, name) for name, cells in self._split(text, wanted).items()}
            text = next(runs, None)

    def _elements(self, cells: pa.Array, name: str) -> pa.Array:
        cells = pc.ascii_trim(cells, " \t")
        blank = pc.equal(cells, "")
        if not (width := self.fields[name].width):
            return pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells
        lists = pc.split_pattern(pc.if_else(blank, ",".join(["null"] * width), cells), ",")
        if pc.any(pc.not_equal(pc.list_value_length(lists), width)).as_py():
            raise CubanzError(f"{self.label}: not every row of column {name} has {width} values. Correct those rows.")
        elements = pc.ascii_trim(lists.flatten(), "[] \t\n")
        return pc.if_else(pc.equal(elements, "null"), None, elements)

    def _convert(self, cells: pa.Array, name: str, extent: Extent) -> np.ndarray:
        first = self._first[name]
        if first.dtype.kind == "U":
            return to_numpy(cells, name, extent)
        filled = cells.fill_null("0")
        try:
            try:
                values = filled.cast(pa.float64() if first.dtype.kind == "f" else pa.from_numpy_dtype(first.dtype))
            except pa.ArrowInvalid:
                if first.dtype.kind == "b":
                    raise
                values = np.array(filled.to_pylist(), first.dtype)  # NumPy reads more spellings, such as +1
        except (ValueError, OverflowError) as error:
            raise CubanzError(
                f"{self.label}: column {name} holds a value that is not {first.dtype} ({error}). "
                "Correct it or leave it empty."
            ) from error
        shape = (-1, *first.shape[1:])
        with np.errstate(over="ignore"):
            column = np.array(values, first.dtype).reshape(shape)
        return np.ma.MaskedArray(column, np.array(cells.is_null()).reshape(shape)) if extent.nulls else column

    def _numbers(self, cells: pa.Array, name: str) -> np.ndarray:
        column = self._convert(cells, name, Extent.of([cells]))
        return as_floats(column, name, np.float64) if isinstance(column, np.ma.MaskedArray) else column

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        extents = {name: Extent() for name in exact}
        if extents:
            rows = 0
            for texts in self._cells(list(extents)):
                for name, extent in extents.items():
                    extent.update(texts[name])
                rows += len(texts[name]) // math.prod(self._first[name].shape[1:])
            self.rows = rows
        for texts in self._cells(list(dict.fromkeys(names))):
            yield {
                name: self._convert(cells, name, extents[name]) if name in extents else self._numbers(cells, name)
                for name, cells in texts.items()
            }
