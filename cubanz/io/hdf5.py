"""HDF5 tables: a group with a dataset for each column, as RAIL writes, or one compound dataset, as astropy does."""

from collections import Counter
from collections.abc import Collection, Generator, Sequence
from pathlib import Path

import h5py
import numpy as np

from .pandas_hdf5 import PandasSource, refuse_pickles
from .source import Chunk, Field, Source, astropy_columns, row_runs

ASTROPY_META = ".__table_column_meta__"


def hdf5_tables(path: Path) -> list[Source]:
    tables: list[Source] = []
    frames: list[str] = []  # pandas' groups, whose members are no tables of their own

    def visit(_: str, node: h5py.Group | h5py.Dataset) -> None:
        if node.name.startswith(tuple(frames)):
            return
        if isinstance(node, h5py.Group) and "pandas_type" in node.attrs:
            refuse_pickles(path, node)
            frames.append(node.name.rstrip("/") + "/")
            if _text(node.attrs["pandas_type"]) == "frame":
                tables.append(PandasSource(path, node))
            elif "table" in node:
                tables.append(Hdf5Source(path, node["table"]))
        elif isinstance(node, h5py.Group) or (node.dtype.names and node.ndim == 1):
            table = Hdf5Source(path, node)
            tables.extend([table] if table.fields else [])

    with h5py.File(path) as file:
        visit("/", file)
        file.visititems(visit)
    return tables


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class Hdf5Source(Source):
    rows: int

    def __init__(self, path: Path, node: h5py.Group | h5py.Dataset) -> None:
        self.path = path
        self.part = node.name
        if isinstance(node, h5py.Dataset):
            self.rows = len(node)
            metadata = astropy_columns(node.file.get(node.name + ASTROPY_META, []))
            shapes = {name: node.dtype[name].shape for name in node.dtype.names}
        else:
            columns = {
                name: item
                for name, item in node.items()
                if isinstance(item, h5py.Dataset) and item.ndim and not (item.dtype.names or ASTROPY_META in name)
            }
            self.rows = Counter(map(len, columns.values())).most_common(1)[0][0] if columns else 0
            shapes = {name: item.shape[1:] for name, item in columns.items() if len(item) == self.rows}
            metadata = {name: columns[name].attrs for name in shapes}
        self.fields = {}
        for name, shape in shapes.items():
            unit, description = (_text(metadata.get(name, {}).get(key, "")) for key in ("unit", "description"))
            self.fields[name] = Field(unit, int(np.prod(shape)) if shape else 0, description)

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        with h5py.File(self.path) as file:
            node = file[self.part]
            runs = row_runs(self.rows)
            compound = isinstance(node, h5py.Dataset)

            def read(wanted: list[str], rows: slice) -> Chunk:
                records = node.fields(wanted)[rows] if compound else {name: node[name][rows] for name in wanted}
                return {name: records[name] for name in wanted}

            varying = [name for name in names if (node.dtype[name] if compound else node[name].dtype).kind == "O"]
            longest = {name: max(read([name], rows)[name].astype("S").itemsize for rows in runs) for name in varying}
            for rows in runs:
                chunk = read(list(names), rows)
                yield chunk | {name: chunk[name].astype(f"S{size}") for name, size in longest.items()}
