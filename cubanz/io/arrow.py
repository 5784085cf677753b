"""Parquet files and Arrow tables."""

from collections.abc import Collection, Generator, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from .source import CHUNK_ROWS, Chunk, Field, Source, astropy_columns, unique_names
from .values import Extent, to_numpy


class ArrowSource(Source):
    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        table = pa.table(table)
        self._table = table.rename_columns(unique_names(table.column_names))
        self.label = "the table"
        self.rows = len(table)
        self._describe(self._table.schema)

    def _describe(self, schema: pa.Schema) -> None:
        self._schema = schema
        described = astropy_columns((schema.metadata or {}).get(b"table_meta_yaml", b"").splitlines())
        self.fields = {}
        for field in schema:
            own = {key.decode(): text.decode(errors="replace") for key, text in (field.metadata or {}).items()}
            metadata = described.get(field.name, {}) | own
            self.fields[field.name] = Field(
                unit=str(metadata.get("unit", "")),
                width=self._width(field),
                description=metadata.get("description", ""),
            )

    def _width(self, field: pa.Field) -> int:
        if pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
            first = next(self._batches([field.name])).column(0).drop_null()
            return len(first[0]) if len(first) else 0
        return getattr(field.type, "list_size", 0)

    def _stored(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return iter(self._table.select(names).to_batches())

    def _batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if self.rows:
            yield from (batch for batch in self._stored(names) if len(batch))
        else:
            yield pa.RecordBatch.from_pylist([], pa.schema([self._schema.field(name) for name in names]))

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        extents = {name: Extent() for name in exact if not pa.types.is_floating(self._schema.field(name).type)}
        for batch in self._batches(list(extents)) if extents else ():
            for name, extent in extents.items():
                extent.update(batch[name])
        for batch in self._batches(names):
            yield {name: to_numpy(batch[name], name, extents.get(name)) for name in names}


class ParquetSource(ArrowSource):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self.path = path
        self.label = path.name
        with pq.ParquetFile(path) as file:
            self.rows = file.metadata.num_rows
            self._describe(file.schema_arrow)

    def _stored(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        # With a buffer and no reading ahead, memory does not depend on the size of a row group.
        with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from file.iter_batches(CHUNK_ROWS, columns=list(names), use_threads=False)
