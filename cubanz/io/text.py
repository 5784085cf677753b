"""Text tables with any common separator, streamed through pyarrow."""

import gzip
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._util.identifiers import IDS, first_present, identifiers
from ..errors import CubanzError
from .source import Chunk, Field, Source
from .text_header import COMMENT_MARKS, RULE, is_comment, read_header, split
from .values import BLANKS, Extent, NotANumberError, parse_floats, to_numpy, without_blanks

HEADER_LINES = 5000
BLOCK_BYTES = 1 << 21
Texts = dict[str, pa.Array]


def open_text(path: Path, gzipped: bool) -> TextIO:
    opener = gzip.open if gzipped else open
    return opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace")


def passages(path: Path, gzipped: bool, skip: int) -> Iterator[str]:
    """The text after the first `skip` lines, in runs of whole rows."""
    with open_text(path, gzipped) as lines:
        for _ in range(skip):
            lines.readline()
        while text := lines.read(BLOCK_BYTES) + lines.readline():
            rest = list[str]()
            quotes = text.count('"') if '"' in text else 0
            while quotes % 2 and len(rest) < HEADER_LINES and (line := lines.readline()):  # a cell of several lines
                rest.append(line)
                quotes += line.count('"')
            yield text + "".join(rest)


def parse_cells(text: bytes, names: list[str], wanted: list[str], separator: str, *, quoted: bool) -> pa.Table:
    """The wanted columns of these rows, as text. Raises ArrowInvalid if a row has not one cell for each name."""
    # pyarrow's threads can abort the process at exit if they hold a Python object, so they get a copy.
    (copy := pa.BufferOutputStream()).write(text + b"\n")
    return csv.read_csv(
        pa.BufferReader(copy.getvalue()),
        csv.ReadOptions(use_threads=False, block_size=4 * len(text) + 16, column_names=names),
        csv.ParseOptions(delimiter=separator, quote_char='"' if quoted else False, newlines_in_values=True),
        csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
    )


class TextSource(Source):
    path: Path

    def __init__(self, path: Path, gzipped: bool) -> None:
        self.path, self.label, self.rows, self._gzipped = path, path.name, None, gzipped
        with open_text(self.path, self._gzipped) as lines:
            opening = [line.rstrip("\n") for line in islice(lines, HEADER_LINES)]
        self._header = header = read_header(opening, self.label)
        self.fields = {name: Field(unit) for name, unit in zip(header.names, header.units, strict=True)}
        self.headerless = header.headerless

    def _is_rule(self, row: str) -> bool:
        """Whether this is a row of dashes. With no id or position, a whole row of blanks such as -- is a galaxy."""
        if not RULE.fullmatch(row):
            return False
        cells = split(row, self._header.separator)
        return bool(identifiers(self.names)) or len(cells) != len(self.fields) or not set(cells) <= set(BLANKS)

    def _rows(self, lines: Iterable[str], start: int) -> Iterator[tuple[int, str]]:
        """The rows among these lines, without comments and blank lines, each with its line number from `start`."""
        separator, length = self._header.separator, len(self.fields)
        cell = f'(?:"(?:[^"]|"")*+"|(?!"))[^{separator}]*+'
        unclosed = re.compile(f'(?:{cell}[{separator}])*+"(?:[^"]|"")*+')
        numbered = enumerate((line.rstrip("\n") for line in lines), start)
        for number, row in numbered:
            blank = not row.strip(' \t,;|"') and (separator == " " or row.count(separator) + 1 != length)
            if blank or is_comment(row, separator, length) or self._is_rule(row):
                continue
            while separator != " " and '"' in row and unclosed.fullmatch(row) and (following := next(numbered, None)):
                row += "\n" + following[1]
                if any("\n" in word and word.count(separator) + 1 >= length for word in split(row, separator)):
                    raise CubanzError(
                        f"{self.label}, line {number}: a quotation mark opens a cell that takes in the next row. "
                        "Close the quotation or remove the mark."
                    )
            yield number, row

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. This is slow, and serves only to place a fault."""
        with open_text(self.path, self._gzipped) as lines:
            for number, row in self._rows(islice(lines, self._header.skip, None), self._header.skip + 1):
                yield number, split(row, self._header.separator)

    def _ragged(self) -> CubanzError:
        for number, words in self._cells():
            if len(words) != len(self.fields):
                return CubanzError(
                    f"{self.label}, line {number}: {len(words)} values, where other rows have {len(self.fields)}. "
                    "Complete the row or remove it."
                )
        return CubanzError(f"{self.label} has a quotation mark out of place. Close the quotation or remove it.")

    def _blocks(self, names: list[str], wanted: list[str], separator: str) -> Iterator[pa.RecordBatch]:
        parse = partial(parse_cells, names=names, wanted=wanted, separator=separator, quoted=len(names) > 1)
        start = self._header.skip + 1
        for text in passages(self.path, self._gzipped, self._header.skip):
            table = None
            encoded = text.encode()
            lines = int(np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n")))  # quicker than str.count
            if not any(mark[0] in text for mark in COMMENT_MARKS):
                with suppress(pa.ArrowInvalid):
                    table = parse(encoded)
            # Only where the lines are not plainly one row each is it worth going through them in Python.
            if table is None or len(table) != lines + (not text.endswith("\n")) or _may_be_ruled(table[names[0]]):
                table = parse("\n".join(row for _, row in self._rows(text.split("\n"), start)).encode())
            yield from table.to_batches()
            start += lines

    def _spaced(self, wanted: list[str]) -> Iterator[Texts]:
        for block in self._blocks(["line"], ["line"], "\x1f"):
            lines = pc.utf8_trim_whitespace(block.column(0))
            lines = lines.filter(pc.not_equal(lines, ""))
            if pc.any(pc.match_substring(lines, '"')).as_py():
                words = pa.array([split(line, " ") for line in lines.to_pylist()])
            else:
                words = pc.utf8_split_whitespace(lines)
            if pc.any(pc.not_equal(pc.list_value_length(words), len(self.fields))).as_py():
                raise self._ragged()
            yield {name: pc.list_element(words, self.names.index(name)) for name in wanted}

    def _separated(self, wanted: list[str]) -> Iterator[Texts]:
        # Where no id or position tells galaxies apart, a row of empty cells may be one that has no measurements.
        # It then stays, so that results line up with rows.
        telling = identifiers(self.names)
        for block in self._blocks(
            self.names, list(dict.fromkeys([self.names[0], *telling, *wanted])), self._header.separator
        ):
            if telling and pc.any(pc.equal(block[telling[0]], "")).as_py():
                block = block.filter(reduce(pc.or_, (pc.not_equal(column, "") for column in block.columns)))
            yield {name: block[name] for name in wanted}

    def _texts(self, wanted: list[str]) -> Iterator[Texts]:
        found = False
        try:
            for texts in (self._spaced if self._header.separator == " " else self._separated)(wanted):
                found = True
                yield texts
        except pa.ArrowInvalid as error:
            raise self._ragged() from error
        if not found:
            yield dict.fromkeys(wanted, pa.array([], pa.string()))

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        ids = first_present(IDS, self.names)
        kinds = {name: ColumnType(name, name in ids) for name in exact}
        if kinds:
            self.rows = 0
            for texts in self._texts(list(kinds)):
                self.rows += len(next(iter(texts.values())))
                for name, kind in kinds.items():
                    kind.update(texts[name])
        try:
            for texts in self._texts(list(names)):
                yield {n: kinds[n].convert(texts[n]) if n in kinds else parse_floats(texts[n], n) for n in names}
        except NotANumberError as error:
            at = self.names.index(error.column)
            line = next((number for number, words in self._cells() if words[at : at + 1] == [error.text]), None)
            raise NotANumberError(error.column, error.text, f"{self.label}, line {line}: ") from None


def _may_be_ruled(first: pa.ChunkedArray) -> bool:
    """Whether any of the rows' first cells starts as a row of dashes does."""
    stored = b"".join(chunk.buffers()[2] or b"" for chunk in first.chunks)
    if b"-" not in stored and b"=" not in stored:  # the usual case, and many times quicker to tell
        return False
    starts = pc.ascii_ltrim(first, " \t+|")
    return any(pc.any(pc.starts_with(starts, dashes)).as_py() for dashes in ("--", "=="))


class ColumnType:
    """The narrowest type that keeps every value of a column: int64, uint64, float64 or text."""

    def __init__(self, name: str, is_id: bool) -> None:
        self.name, self.is_id = name, is_id
        self.whole, self.real = [pa.int64(), pa.uint64()], not is_id
        self.as_text, self.as_number = Extent(), Extent()

    def update(self, text: pa.Array) -> None:
        self.as_text.update(text)
        if not (self.whole or self.real):
            return
        with suppress(pa.ArrowInvalid):
            if pa.int64() in self.whole and pc.all(pc.equal(text.cast(pa.int64()).cast(pa.string()), text)).as_py():
                self.whole = self.whole[:1] if pc.any(pc.starts_with(text, "-")).as_py() else self.whole
                return
        if not self.whole:
            self.real = self._parses(text) and not self._whole_beyond_floats(text)
            return
        tidy = without_blanks(text)
        self.as_number.nulls |= tidy.null_count > 0
        self.whole = [kind for kind in self.whole if self._round_trips(tidy, kind)]
        self.real = self.real and self._parses(text) and (bool(self.whole) or not self._whole_beyond_floats(text))

    @staticmethod
    def _round_trips(tidy: pa.Array, kind: pa.DataType) -> bool:
        try:
            return pc.all(pc.equal(tidy.cast(kind).cast(pa.string()), tidy)).as_py() is not False
        except pa.ArrowInvalid:
            return False

    @staticmethod
    def _whole_beyond_floats(text: pa.Array) -> bool:
        """Whether any value is a code, such as 007 or a 20-digit number, that a float would change."""
        whole = text.filter(pc.ascii_is_decimal(text))
        return bool(pc.any(pc.match_substring_regex(whole, r"^(0\d|\d{16})")).as_py())

    def _parses(self, text: pa.Array) -> bool:
        try:
            parse_floats(text, self.name)
        except NotANumberError:
            return False
        return True

    def convert(self, text: pa.Array) -> np.ndarray:
        if self.whole:
            try:
                numbers = text.cast(self.whole[0])
            except pa.ArrowInvalid:
                numbers = without_blanks(text).cast(self.whole[0])
            return to_numpy(numbers, self.name, self.as_number)
        return parse_floats(text, self.name) if self.real else to_numpy(text, self.name, self.as_text)
