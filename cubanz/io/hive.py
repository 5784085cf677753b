"""Hive partition keys: a Parquet file in the folder `tract=9813` has a column `tract` that it does not store."""

import os
from collections.abc import Collection, Generator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from .._util.names import match_name
from .source import Chunk, Field, Source, chunk_rows


def with_partition_keys(source: Source, path: Path) -> Source:
    """The table with a column for each `key=value` folder directly above its file. A stored column wins."""
    parents = Path(os.path.abspath(path)).parents
    folders = list(takewhile(lambda folder: folder.name.find("=") > 0, parents))[::-1]
    if not folders:
        return source
    from .text import ColumnType

    pattern = "/".join(folder.name.partition("=")[0] + "=*" for folder in folders)
    others = _partitions(folders[0].parent, pattern)
    keys = {}
    for name, value in _parsed([folder.name for folder in folders]).items():
        if match_name(name, source.names) is None:
            # The type suits every partition, so that one selection works on them all.
            kind = ColumnType(name, is_id=False)
            kind.update(pa.array([value, *(other.get(name, "") for other in others)]))
            keys[name] = kind.convert(pa.array([value]))
    return PartitionSource(source, keys)


def _parsed(folders: Sequence[str]) -> dict[str, str]:
    """The keys in these folders' names, with escapes undone. A null is empty."""
    import pyarrow.dataset as ds

    names = dict.fromkeys(folder.partition("=")[0] for folder in folders)
    partitioning = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    keys = ds.get_partition_keys(partitioning.parse("/".join(folders) + "/"))
    return {name: keys.get(name) or "" for name in names}


@lru_cache(maxsize=8)
def _partitions(top: Path, pattern: str) -> list[dict[str, str]]:
    """The keys of each partition under a folder, which is listed once for all its files."""
    return [_parsed(folder.relative_to(top).parts) for folder in top.glob(pattern) if folder.is_dir()]


class PartitionSource(Source):
    """`keys` has one row, which is repeated for each row of the table."""

    def __init__(self, source: Source, keys: Chunk) -> None:
        self._source = source
        self._keys = keys
        self.fields = source.fields | dict.fromkeys(keys, Field())
        self.label = source.label
        self.rows = source.rows
        self.path = source.path

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        stored = [name for name in names if name not in self._keys] or self._source.names[:1]
        for chunk in self._source.chunks(stored, [name for name in exact if name not in self._keys]):
            rows = chunk_rows(chunk)
            yield {name: self._keys[name].repeat(rows) if name in self._keys else chunk[name] for name in names}
