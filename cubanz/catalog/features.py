"""Finds and reads the columns that a user gives as further inputs, such as sizes and shapes."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from .._util.names import match_name
from ..errors import CubanzError, listed, option
from ..io.source import Chunk, Source, chunk_rows
from ..io.values import as_floats
from ..photometry import SENTINELS

MOST_FEATURES = 256


def feature_columns(source: Source, wanted: Sequence[str]) -> tuple[str, ...]:
    """The columns that these names select, in any letter case. A * matches any text. A vector gives each element."""
    names = []
    for pattern in wanted:
        found = [source.column(pattern, option("features"))] if "*" not in pattern else _matching(source, pattern)
        for name in found:
            width = source.fields[name].width
            names += [f"{name}[{element}]" for element in range(width)] if width else [name]
    if len(set(names)) > MOST_FEATURES:
        raise CubanzError(f"{option('features')} selects {len(set(names))} columns; the limit is {MOST_FEATURES}.")
    return tuple(dict.fromkeys(names))


def _matching(source: Source, pattern: str) -> list[str]:
    if found := [name for name in source.names if fnmatchcase(name.lower(), pattern.lower())]:
        return found
    raise CubanzError(f"No column of {source.label} matches {pattern} of {option('features')}. {source.seen()}")


def _column_and_element(source: Source, name: str) -> tuple[str, int | None] | None:
    """Where a feature is, if the catalogue has it. `size[2]` is a column of that name, or an element of `size`."""
    if (column := match_name(name, source.names)) and not source.fields[column].width:
        return column, None
    parts = re.fullmatch(r"(.+)\[(\d+)]", name)
    if parts and (column := match_name(parts[1], source.names)) and int(parts[2]) < (source.fields[column].width or 0):
        return column, int(parts[2])
    return None


def trained_feature_columns(source: Source, names: Sequence[str], needed: bool) -> dict[str, tuple[str, int | None]]:
    """The column and any element of each feature that the catalogue has. If they are `needed`, it must have all."""
    columns = {name: found for name in names if (found := _column_and_element(source, name))}
    if needed and (absent := [name for name in names if name not in columns]):
        raise CubanzError(
            f"The model was trained with the features {listed(absent)}, which {source.label} lacks. {source.seen()} "
            f"Add them, or pass {option('allow_mismatch', True)} to take them as missing."
        )
    return columns


def read_features(chunk: Chunk, names: Sequence[str], columns: dict[str, tuple[str, int | None]]) -> np.ndarray:
    """A float32 row for each of `names`, with NaN for a blank, infinite or sentinel value and for an absent column."""
    planes = np.full((len(names), chunk_rows(chunk)), np.nan, np.float32)
    for plane, name in zip(planes, names, strict=True):
        if name in columns:
            column, element = columns[name]
            values = as_floats(chunk[column], column, np.float32)
            plane[:] = values if element is None else values[:, element]
    planes[np.isinf(planes) | np.isin(planes, SENTINELS)] = np.nan
    return planes
