"""Result columns in memory, and as an astropy table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .source import Chunk, Field

if TYPE_CHECKING:
    from astropy.table import Table


def as_table(columns: Chunk, fields: dict[str, Field], meta: dict[str, Any]) -> "Table":
    """An astropy table that shares the memory of these columns."""
    from astropy.table import Column, MaskedColumn, Table

    # The constructors of Table and Column would set every attribute again: most of the cost of a small prediction.
    table = Table(meta=dict(meta), copy=False)
    for name, values in columns.items():
        column = MaskedColumn(values, copy=False) if isinstance(values, np.ma.MaskedArray) else values.view(Column)
        field = fields[name]
        column.name = name
        if field.unit:
            column.unit = field.unit
        if field.description:
            column.description = field.description
        column.parent_table = table
        table.columns[name] = column
    return table


def empty_columns(like: Chunk, rows: int) -> Chunk:
    """Unfilled columns of so many rows, with the types of these, in native byte order.

    The plain numeric ones share one allocation. NumPy asks for huge pages only for a large array, and on small pages
    the first write to the columns takes a quarter of a prediction's time.
    """
    plain = [name for name, c in like.items() if c.ndim == 1 and c.dtype.kind in "fiu" and not np.ma.isMaskedArray(c)]
    plain.sort(key=lambda name: -like[name].itemsize)  # widest first, so that each is aligned
    ends = np.cumsum([0] + [rows * like[name].itemsize for name in plain])
    shared = dict(zip(plain, np.split(np.empty(ends[-1], np.uint8), ends[1:-1]), strict=False))
    columns: Chunk = {}
    for name, column in like.items():
        dtype = column.dtype.newbyteorder("=")
        empty = np.ma.masked_all if np.ma.isMaskedArray(column) else np.empty
        columns[name] = shared[name].view(dtype) if name in shared else empty((rows, *column.shape[1:]), dtype)
    return columns
