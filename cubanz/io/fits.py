"""FITS binary tables, read and written a run of rows at a time. astropy handles the headers."""

import gzip
import shutil
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from .._util.messages import warn
from ..errors import CubanzError
from .source import CHUNK_ROWS, Chunk, Field, MemorySource, Source, row_runs, unique_names

CHUNK_BYTES = 1 << 24  # whole rows are read, so this bounds the memory for a wide table
CARD_TEXT = 68  # the characters of text that one header card holds
MOST_COLUMNS = 999  # the FITS standard's limit
RECORD = 2880  # a FITS file is made of records of this many bytes


def fits_tables(path: Path, gzipped: bool) -> list[Source]:
    from astropy.utils.exceptions import AstropyWarning

    tables: list[Source] = []
    with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(path, memmap=False) as hdus:
        for number, hdu in enumerate(hdus):
            table: Source
            if hdu.header.get("ZTABLE"):
                table = PackedSource(path, number - len(hdus))
            elif isinstance(hdu, fits.BinTableHDU):
                table = FitsSource(hdu, gzipped)
            elif isinstance(hdu, fits.TableHDU):
                table = MemorySource(np.rec.fromarrays([hdu.data[n] for n in hdu.data.names], names=hdu.data.names))
                table.fields = {column.name: Field(column.unit or "") for column in hdu.columns}
            else:
                continue
            table.path = path
            table.part = f"{number} {hdu.name}".strip()
            tables.append(table)
    return tables


class FitsSource(Source):
    path: Path
    rows: int

    def __init__(self, hdu: fits.BinTableHDU, gzipped: bool) -> None:
        self.rows = hdu.header["NAXIS2"]
        self._start = hdu.fileinfo()["datLoc"]
        self._gzipped = gzipped
        names = unique_names(column.name or "" for column in hdu.columns)
        self._columns = dict(zip(names, hdu.columns, strict=True))
        self._record = np.dtype([(name, column.dtype.newbyteorder(">")) for name, column in self._columns.items()])
        if self._record.itemsize != hdu.header["NAXIS1"]:
            raise OSError("its columns do not add up to the width of a row")
        self.fields = {}
        for number, (name, column) in enumerate(self._columns.items(), 1):
            width = int(np.prod(shape)) if (shape := self._record[name].shape) else 0
            self.fields[name] = Field(column.unit or "", width * (width > 1), str(hdu.header.get(f"TCOMM{number}", "")))

    @contextmanager
    def _data(self) -> Iterator[Any]:
        """The open file, at the table's first row."""
        with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
            file.seek(self._start)
            yield file

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        size = self._record.itemsize
        with self._data() as file:
            for rows in row_runs(self.rows, max(min(CHUNK_ROWS, CHUNK_BYTES // size), 1)):
                raw = file.read(wanted := (rows.stop - rows.start) * size)
                if len(raw) < wanted:
                    raise EOFError(f"it ends after {rows.start + len(raw) // size:,} of its {self.rows:,} rows")
                records = np.frombuffer(raw, self._record)
                yield {name: self._physical(name, records[name]) for name in names}

    def _physical(self, name: str, stored: np.ndarray) -> np.ndarray:
        """The values that the stored ones stand for."""
        column = self._columns[name]
        if column.format.format in "PQX":
            raise CubanzError(
                f"Column {name} of {self.label} holds bits or lists of varying length, which cannot be read."
            )
        stored = stored.reshape(len(stored)) if stored.ndim > 1 and not self.fields[name].width else stored
        if column.format.format == "L":
            return stored == ord("T")
        if stored.dtype.kind == "S":
            return np.strings.rstrip(stored, b" ")
        values = stored.astype(stored.dtype.newbyteorder("="))
        scale = column.bscale or 1
        zero = column.bzero or 0
        if stored.dtype.kind == "i" and scale == 1 and zero == -np.iinfo(values.dtype).min:
            values = values.view(f"u{values.itemsize}") + np.dtype(f"u{values.itemsize}").type(zero)
        elif scale != 1 or zero != 0:
            values = values * float(scale) + float(zero)
        nullable = stored.dtype.kind in "iu" and column.null is not None
        return np.ma.MaskedArray(values, stored == column.null) if nullable else values


class PackedSource(FitsSource):
    """A table that fpack compressed. astropy cannot read one, so CFITSIO's funpack writes it to a temporary file."""

    def __init__(self, path: Path, number: int) -> None:
        """`number` counts HDUs back from the end, since unpacking a primary image removes one at the start."""
        if not (funpack := shutil.which("funpack")):
            raise CubanzError(
                f"{path.name} holds a table compressed by fpack. Reading it needs the program funpack: install the "
                "package cfitsio (conda, Homebrew) or libcfitsio-bin (Debian, Ubuntu)."
            )
        folder = Path(tempfile.mkdtemp(prefix="cubanz"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # CFITSIO takes brackets and the like in a name for instructions, so it gets plain names.
        (folder / "packed.fits.fz").symlink_to(path.resolve())
        command = [funpack, "-O", "table.fits", "packed.fits.fz"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        self._unpacked = folder / "table.fits"
        if done.returncode:
            raise OSError(f"funpack could not unpack it into {folder.parent}")
        with fits.open(self._unpacked, memmap=False) as hdus:
            super().__init__(hdus[number], gzipped=False)

    @contextmanager
    def _data(self) -> Iterator[Any]:
        with self._unpacked.open("rb") as file:
            file.seek(self._start)
            yield file


def _printable(text: str) -> str:
    """A header holds only printable ASCII, so anything else is written as an escape."""
    return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)


def _fits_on_card(text: str) -> bool:
    return len(text) + text.count("'") <= CARD_TEXT


def _column_names(names: Collection[str]) -> dict[str, str]:
    """The name that each column has in the file. FITS lets no name run on to a second card."""
    written = {name: _printable(name) for name in names}
    taken = {name.lower() for name in written.values()}
    for number, (name, stem) in enumerate(written.items(), 1):
        if _fits_on_card(stem):
            continue
        stem = stem[:CARD_TEXT]
        while not _fits_on_card(short := f"{stem}_{number}") or short.lower() in taken:
            stem = stem[:-1]
        written[name] = short
        warn("Column %s is written as %s, since a FITS name has at most %d characters.", name, short, CARD_TEXT)
    return written


class FitsWriter:
    def __init__(self, path: Path, first: Chunk, fields: dict[str, Field], meta: dict[str, Any]) -> None:
        if len(first) > MOST_COLUMNS:
            raise CubanzError(f"FITS holds {MOST_COLUMNS} columns, not {len(first):,}. Keep fewer, or write Parquet.")
        names = _column_names(first)
        cards: list[tuple[str, object]] = [
            ("LONGSTRN", "OGIP 1.0")
        ]  # declares that long text goes on in CONTINUE cards
        formats = []
        for number, (name, column) in enumerate(first.items(), 1):
            code, stored = self._format(column)
            formats.append((name, stored, column.shape[1:]))
            count = int(np.prod(column.shape[1:])) * (stored.itemsize if code == "A" else 1)
            cards += [(f"TTYPE{number}", names[name]), (f"TFORM{number}", f"{count}{code}")]
            if column.ndim > 1 + (code != "A"):
                sizes = [stored.itemsize] * (code == "A") + list(column.shape[:0:-1])
                cards.append((f"TDIM{number}", f"({','.join(map(str, sizes))})"))
            if column.dtype.kind == "u" and column.itemsize > 1:
                cards.append((f"TZERO{number}", -int(np.iinfo(stored).min)))
            if column.dtype.kind in "iu" and isinstance(column, np.ma.MaskedArray):
                cards.append((f"TNULL{number}", self._null(column, stored)))
            texts = {"TUNIT": fields[name].unit, "TCOMM": fields[name].description}
            if names[name] != _printable(name):
                texts["TCOMM"] = f"{name} {texts['TCOMM']}".strip()
            cards += [(f"{key}{number}", _printable(text)) for key, text in texts.items() if text]
        self._record = np.dtype(formats)
        self._header = fits.BinTableHDU().header
        self._header.update(NAXIS1=self._record.itemsize, TFIELDS=len(first))
        self._header.extend(cards + [(key, _printable(v) if isinstance(v, str) else v) for key, v in meta.items()])
        self._file: BinaryIO = path.open("wb")
        self._file.write(fits.PrimaryHDU().header.tostring().encode() + self._header.tostring().encode())

    @staticmethod
    def _format(column: np.ndarray) -> tuple[str, np.dtype]:
        kind, size = column.dtype.kind, column.itemsize
        if kind == "S":
            return "A", column.dtype
        if kind == "b" or (kind, size, np.ma.isMaskedArray(column)) == ("u", 1, False):
            return "L" if kind == "b" else "B", np.dtype("u1")
        if kind in "iu":
            return {1: "I", 2: "I", 4: "J", 8: "K"}[size], np.dtype(f">i{max(size, 2)}")
        if kind == "c":
            return "M", np.dtype(">c16")
        return ("E", np.dtype(">f4")) if size <= 4 else ("D", np.dtype(">f8"))

    @staticmethod
    def _null(column: np.ndarray, stored: np.dtype) -> int:
        return int(np.iinfo(stored).max if column.dtype.kind == "u" else np.iinfo(stored).min)

    def write(self, chunk: Chunk) -> None:
        records = np.empty(len(next(iter(chunk.values()))), self._record)
        for name, column in chunk.items():
            data = np.ma.getdata(column)
            kind = column.dtype.kind
            stored = self._record[name].base
            if kind == "b":
                data = np.where(data, ord("T"), ord("F"))
            elif kind == "u" and data.itemsize > 1:
                data = (data ^ data.dtype.type(1 << (8 * data.itemsize - 1))).view(f"i{data.itemsize}")
            records[name] = data
            if isinstance(column, np.ma.MaskedArray):
                blank = self._null(column, stored) if kind in "iu" else {"S": b"", "b": 0}.get(kind, np.nan)
                records[name][np.ma.getmaskarray(column)] = blank
        self._file.write(records.data)
        self._header["NAXIS2"] += len(records)

    def close(self) -> None:
        with self._file as file:
            file.write(bytes(-file.tell() % RECORD))
            file.seek(RECORD)
            file.write(self._header.tostring().encode())
