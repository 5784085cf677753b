"""Writes result tables a chunk at a time."""

import errno
import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .._util.atomic import PathName, whole_file
from .._util.messages import warn
from .._util.threads import thread_count
from ..errors import CubanzError, listed
from .masks import MASK
from .source import Chunk, Field, MemorySource, unique_names
from .tables import as_table
from .values import as_utf8, to_arrow

if TYPE_CHECKING:
    import h5py
    import pyarrow as pa
    from astropy.table import Table

Fields = dict[str, Field]
Meta = dict[str, Any]
ROW_GROUP = 250_000  # a Parquet row group waits in memory; one of results is about 10 MB
HDF5_CHUNK_BYTES = 1 << 18  # within the 10 kB to 1 MB that h5py advises
FEWEST_HDF5_CHUNK_ROWS = 256  # a short first batch must not give tiny chunks to a long file


class Writer(Protocol):
    """Made from a path, the first chunk, the fields and the metadata. Every chunk has the first one's dtypes."""

    def write(self, chunk: Chunk) -> None: ...

    def close(self) -> None: ...


WriterMaker = Callable[[Path, Chunk, Fields, Meta], Writer]


def _astropy_header(first: Chunk, fields: Fields, meta: Meta) -> str:
    """The YAML from which astropy takes units, descriptions and metadata. JSON is a subset of YAML."""
    columns = [
        {"name": name, "datatype": "string" if column.dtype.kind == "S" else column.dtype.name}
        | fields[name].metadata()
        for name, column in first.items()
    ]
    return json.dumps({"datatype": columns, "meta": meta})


def _fits_writer(path: Path, first: Chunk, fields: Fields, meta: Meta) -> Writer:
    from .fits import FitsWriter

    return FitsWriter(path, first, fields, meta)


class ParquetWriter:
    def __init__(self, path: Path, first: Chunk, fields: Fields, meta: Meta) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        lengths = {f"table::len::{name}": str(c.itemsize) for name, c in first.items() if c.dtype.kind == "S"}
        self._schema = pa.schema(
            [
                pa.field(name, to_arrow(column[:0]).type, metadata=fields[name].metadata())
                for name, column in first.items()
            ],
            {
                "table_meta_yaml": _astropy_header(first, fields, meta),
                **lengths,
                **{k: str(v) for k, v in meta.items()},
            },
        )
        few_values = [name for name, column in first.items() if column.dtype.kind in "iu" and column.itemsize <= 2]
        self._file = pq.ParquetWriter(path, self._schema, use_dictionary=few_values)
        self._waiting: list[pa.RecordBatch] = []

    def write(self, chunk: Chunk) -> None:
        import pyarrow as pa

        self._waiting.append(pa.record_batch([to_arrow(column) for column in chunk.values()], schema=self._schema))
        if sum(map(len, self._waiting)) >= ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        import pyarrow as pa

        waiting, self._waiting = self._waiting, []
        if waiting:
            self._file.write_table(pa.Table.from_batches(waiting))

    def close(self) -> None:
        with self._file:
            self._flush()


class TextWriter(ABC):
    """A vector column becomes one column for each element."""

    SEPARATOR = ","

    def __init__(self, path: Path, first: Chunk, fields: Fields, meta: Meta) -> None:
        flat = list(self._flat(first))
        self._names = unique_names(name + suffix for name, suffix, _ in flat)
        columns = {name: column[:0] for name, (_, _, column) in zip(self._names, flat, strict=True)}
        header = self._header(
            columns, {new: fields[old] for new, (old, _, _) in zip(self._names, flat, strict=True)}, meta
        )
        self._file = path.open("wb")
        self._file.write(header.encode())

    @staticmethod
    def _flat(chunk: Chunk) -> Iterator[tuple[str, str, np.ndarray]]:
        for name, column in chunk.items():
            for index in np.ndindex(column.shape[1:]):
                yield name, "".join(f"_{i}" for i in index), column[(slice(None), *index)]

    @abstractmethod
    def _header(self, empty: Chunk, fields: Fields, meta: Meta) -> str: ...

    def _cells(self, column: np.ndarray) -> "pa.Array":
        return to_arrow(column)

    def write(self, chunk: Chunk) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc
        from pyarrow import csv

        arrays = [self._cells(column) for _, _, column in self._flat(chunk)]
        arrays = [pc.if_else(array, "True", "False") if array.type == pa.bool_() else array for array in arrays]
        text = pa.BufferOutputStream()
        options = csv.WriteOptions(include_header=False, batch_size=8192, delimiter=self.SEPARATOR)
        csv.write_csv(pa.table(arrays, self._names), text, options)
        self._file.write(text.getvalue())

    def close(self) -> None:
        self._file.close()


class CsvWriter(TextWriter):
    """Spreadsheets open these files, so no name or cell may be a formula."""

    _formulas = 0

    def _header(self, empty: Chunk, fields: Fields, meta: Meta) -> str:
        import csv

        text = io.StringIO()
        csv.writer(text).writerow(self._cells(np.array(list(empty))).to_pylist())
        return text.getvalue().removesuffix("\r\n") + "\n"

    def _cells(self, column: np.ndarray) -> "pa.Array":
        from .spreadsheets import without_formulas

        if column.dtype.kind not in "SU":
            return to_arrow(column)
        cells, formulas = without_formulas(to_arrow(column))
        self._formulas += formulas
        return cells

    def close(self) -> None:
        super().close()
        if self._formulas:
            warn(
                "An apostrophe was put before %s CSV cell(s) that a spreadsheet would run as a formula. "
                "Any other format keeps such text unchanged.",
                f"{self._formulas:,}",
            )


class EcsvWriter(TextWriter):
    def _header(self, empty: Chunk, fields: Fields, meta: Meta) -> str:
        text = io.StringIO()
        as_table(empty, fields, meta).write(text, format="ascii.ecsv", delimiter=",")
        return text.getvalue()


class HeaderlessWriter(TextWriter):
    SEPARATOR = " "

    def _header(self, empty: Chunk, fields: Fields, meta: Meta) -> str:
        return ""


class BackgroundWriter:
    """Writes each chunk in another thread while the caller makes the next. A failure is raised by the next call."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def write(self, chunk: Chunk) -> None:
        self._wait()
        self._pending = self._thread.submit(self._writer.write, chunk)

    def close(self) -> None:
        with closing_writers([self._writer]), self._thread:
            self._wait()


def without_masks(chunk: Chunk) -> Chunk:
    """HDF5 has no masks. A masked float is NaN; any other masked column gets a `.mask` beside it."""
    plain = {}
    for name, column in chunk.items():
        masked = isinstance(column, np.ma.MaskedArray)
        plain[name] = np.ma.filled(column, np.nan) if column.dtype.kind == "f" else np.ma.getdata(column)
        if masked and column.dtype.kind != "f":
            plain[name + MASK] = np.ma.getmaskarray(column)
    return plain


def append_datasets(group: "h5py.Group", chunk: Chunk) -> None:
    """Adds each column to the end of the group's dataset of that name, which is made if need be."""
    for name, column in chunk.items():
        if (name := _dataset_name(name)) not in group:
            rest = column.shape[1:]
            rows = max(
                min(len(column), HDF5_CHUNK_BYTES // column.itemsize // int(np.prod(rest))), FEWEST_HDF5_CHUNK_ROWS
            )
            group.create_dataset(name, (0, *rest), column.dtype, maxshape=(None, *rest), chunks=(rows, *rest))
        dataset = group[name]
        dataset.resize(len(dataset) + len(column), axis=0)
        dataset[len(dataset) - len(column) :] = column


def _dataset_name(name: str) -> str:
    return name.replace("/", "%2F")  # a slash would make a group


class Hdf5Writer:
    """One dataset for each column, as RAIL reads."""

    def __init__(self, path: Path, first: Chunk, fields: Fields, meta: Meta) -> None:
        import h5py

        # With no cache of chunks, a full disk shows in the write that meets it, and HDF5 can still close the file.
        self.file = h5py.File(path, "w", track_order=True, rdcc_nbytes=0)
        self._describe(first, fields, meta)

    def _describe(self, first: Chunk, fields: Fields, meta: Meta) -> None:
        self.file.attrs.update(meta)
        self._fields = fields

    def write(self, chunk: Chunk) -> None:
        append_datasets(self.file, without_masks(chunk))
        fields, self._fields = self._fields, {}
        for name, field in fields.items():
            self.file[_dataset_name(name)].attrs.update(field.metadata())

    def close(self) -> None:
        try:
            self.file.close()
        except RuntimeError as error:
            raise OSError(errno.EIO, str(error)) from error


class CompoundHdf5Writer(Hdf5Writer):
    """One compound dataset, as astropy reads."""

    def _describe(self, first: Chunk, fields: Fields, meta: Meta) -> None:
        from .hdf5 import ASTROPY_META

        plain = without_masks(first)
        header = _astropy_header(plain, dict.fromkeys(plain, Field()) | fields, meta)
        self.file["table" + ASTROPY_META] = np.array([header.encode()])

    def write(self, chunk: Chunk) -> None:
        plain = without_masks(chunk)
        record = [(name, column.dtype, column.shape[1:]) for name, column in plain.items()]
        append_datasets(self.file, {"table": np.rec.fromarrays(list(plain.values()), record)})


WRITERS: dict[str, WriterMaker] = {
    ".fits": _fits_writer, ".fit": _fits_writer, ".parquet": ParquetWriter, ".pq": ParquetWriter,
    ".parq": ParquetWriter, ".hdf5": Hdf5Writer, ".h5": CompoundHdf5Writer, ".ecsv": EcsvWriter,
    ".csv": CsvWriter,
}  # fmt: skip


def writer_for(path: PathName) -> WriterMaker:
    """The writer of the format that the extension names."""
    if (suffix := Path(path).suffix.lower()) not in WRITERS:
        raise CubanzError(f"Cannot tell a format from the name {path}. End it with one of: {listed(WRITERS)}.")
    return WRITERS[suffix]


@contextmanager
def closing_writers(writers: list[Writer]) -> Iterator[None]:
    """After a failure, a second one in closing would only hide the first."""
    try:
        yield
    except BaseException:
        for writer in writers:
            with suppress(Exception):
                writer.close()
        raise
    for writer in writers:
        writer.close()


@contextmanager
def table_writer(
    path: PathName, fields: Fields, meta: Meta, kind: WriterMaker | None = None, *, threads: int | None = 1
) -> Iterator[Callable[[Chunk], None]]:
    """Yields a function that takes each chunk. Without `kind`, the extension chooses the format.

    With several `threads`, text is formatted in one of them, so a chunk must not be changed afterwards.
    """
    make = kind or writer_for(path)
    writers: list[Writer] = []

    def write(chunk: Chunk) -> None:
        chunk = {name: as_utf8(column) for name, column in chunk.items()}
        if not writers:
            writer = make(draft, chunk, fields, meta)
            in_background = isinstance(writer, TextWriter) and thread_count(threads) > 1
            writers.append(BackgroundWriter(writer) if in_background else writer)
        writers[0].write(chunk)

    with whole_file(path) as draft, closing_writers(writers):
        yield write


def write_table(table: "Table", path: PathName) -> None:
    """Writes a whole table, in the format that the extension names."""
    source = MemorySource(table)
    with table_writer(path, source.fields, dict(table.meta)) as write:
        write(next(source.chunks(source.names)))
