"""Result columns as an astropy table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .source import Chunk, Field

if TYPE_CHECKING:
    from astropy.table import Table


def as_table(columns: Chunk, fields: dict[str, Field], meta: dict[str, Any]) -> "Table":
    """An astropy table that shares the memory of these columns."""
    from astropy.table import Column, MaskedColumn, Table

    # Table's constructor would make every column a second time, which is most of the cost of a small prediction.
    table = Table(meta=dict(meta), copy=False)
    for name, values in columns.items():
        kind = MaskedColumn if isinstance(values, np.ma.MaskedArray) else Column
        field = fields[name]
        column = kind(values, name, unit=field.unit or None, description=field.description or None, copy=False)
        column.info.parent_table = table
        table.columns[name] = column
    return table
