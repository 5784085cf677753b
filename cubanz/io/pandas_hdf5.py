"""DataFrames that pandas wrote to HDF5, as tables_io does for `.h5`. Nothing is unpickled, since that can run code."""

from collections.abc import Collection, Generator, Sequence
from pathlib import Path
from typing import Any

import h5py

from ..errors import CubanzError
from .source import Chunk, MemorySource, Source, row_runs

UNNAMED = b"N."  # the pickle of None, which is the name of an index that has none


def refuse_pickles(path: Path, group: h5py.Group) -> None:
    """Stops at a pandas table that cannot be read without unpickling."""
    if any(node.attrs.get("PSEUDOATOM") == b"object" for node in group.values()):
        pickled = "its columns of text or objects"
    elif "table" in group and "values_block_0" in group["table"].dtype.names:
        pickled = "its column names"
    else:
        return
    raise CubanzError(
        f"pandas stored {path.name}[{group.name}] with {pickled} as a pickle, and loading a pickle can run any code. "
        "If you trust the file, convert it in Python with pandas.read_hdf(FILE).to_parquet(NEW_FILE)."
    )


class PandasSource(Source):
    """A DataFrame in pandas' fixed format. An index with a name is a column."""

    path: Path
    rows: int

    def __init__(self, path: Path, group: h5py.Group) -> None:
        self.path = path
        self.part = group.name
        if "axis1" in group and "shape" in group["axis1"].attrs:  # pandas pickles the shape of an empty array
            raise CubanzError(f"{path.name}[{group.name}] is a DataFrame with no rows. Leave it out.")
        with self._store() as store:
            self.rows = int(store.get_storer(self.part).shape[0])
            self.fields = self._read(store, slice(0, 1)).fields

    def _store(self) -> Any:
        try:
            import pandas as pd
            from tables.parameters import ALLOW_PICKLE  # noqa: F401 (older versions ignore allow_pickle)
        except ImportError as error:
            raise CubanzError(
                f"{self.path.name} was written by pandas. Reading it needs the packages pandas and tables (3.12 or "
                "later): pip install 'cubanz[pandas]'."
            ) from error
        return pd.HDFStore(self.path, "r", allow_pickle=False)

    def _read(self, store: Any, rows: slice) -> Source:
        frame = store.select(self.part, start=rows.start, stop=rows.stop)
        named = [name for name in frame.index.names if name not in (None, UNNAMED, *frame.columns)]
        table = MemorySource(frame.reset_index(named) if named else frame)
        table.path = self.path
        return table

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        with self._store() as store:
            # An index of text is as wide as the longest value read, so it must be read at once.
            whole = any(
                column.dtype.kind == "S" for column in next(self._read(store, slice(0, 1)).chunks(names)).values()
            )
            for rows in [slice(0, self.rows)] if whole else row_runs(self.rows):
                yield from self._read(store, rows).chunks(names, exact)
