"""Finds the rows of a catalogue that are measurements of one object."""

from contextlib import suppress

import numpy as np

from ..._util.identifiers import IDS, POSITIONS, first_present, identifiers
from ...errors import CubanzError
from ...io.source import Chunk, Source
from ...io.values import as_floats

SAME_OBJECT = np.radians(1 / 3600)  # ground-based images do not resolve two objects within an arcsecond
# Rows under one id whose redshifts differ by more than this share of 1 + z are not one galaxy.
SAME_REDSHIFT = 0.01
# A value that more than this share of the rows have, and more than PLACEHOLDER_ROWS, stands for "unknown".
PLACEHOLDER_SHARE = 0.05
PLACEHOLDER_ROWS = 10


def repeat_columns(source: Source) -> list[str]:
    """The id and position columns that `repeat_groups` uses."""
    return [name for name in identifiers(source.names) if not source.fields[name].width]


def directions(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Unit vectors from angles in degrees, with a row for each axis."""
    ra, dec = np.radians(ra, dtype=float), np.radians(dec, dtype=float)
    return np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def sky_directions(columns: Chunk) -> np.ndarray | None:
    """Each row's unit vector, with NaN where it is blank. None if there are no positions in degrees."""
    if names := first_present(POSITIONS, list(columns)):
        with suppress(CubanzError), np.errstate(invalid="ignore"):
            return directions(*(as_floats(columns[name], name, np.float64) for name in names))
    return None


def row_hashes(planes: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each column of an integer array."""
    keys = np.zeros(planes.shape[1], np.uint64)
    for plane in planes:
        keys = (keys ^ (keys >> np.uint64(29))) + plane.astype(np.uint64)
        keys *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
    return keys


def _first_rows(keys: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same key."""
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


def _components(rows: int, pairs: np.ndarray) -> np.ndarray:
    """For each row, the first row that a chain of these pairs joins it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1], bool), pairs), shape=(rows, rows))
    return _first_rows(connected_components(links, directed=False)[1])


def _same_text(columns: list[np.ndarray]) -> np.ndarray:
    """For each row, the first with the same values. A masked row stands alone."""
    first = _first_rows(row_hashes(np.array([_first_rows(np.ma.getdata(column)) for column in columns])))
    masked = np.any([np.ma.getmaskarray(column) for column in columns], axis=0)
    return np.where(masked, np.arange(len(first)), first)


def _same_place(vectors: np.ndarray) -> np.ndarray:
    """For each row, the first within SAME_OBJECT of it, directly or through others."""
    from scipy.spatial import KDTree

    rows = np.arange(vectors.shape[1])
    known = np.isfinite(vectors).all(axis=0)
    first = np.where(known, _first_rows(row_hashes(vectors.view(np.int64))), rows)
    distinct = np.flatnonzero(known & (first == rows))
    close = KDTree(vectors.T[distinct], balanced_tree=False).query_pairs(SAME_OBJECT, output_type="ndarray")
    return _components(len(rows), np.hstack([[rows, first], distinct[close.T]])) if len(close) else first


def redshifts_agree(first: np.ndarray, z: np.ndarray) -> np.ndarray:
    """For each row, whether the redshifts of all rows with its label in `first` agree. NaN agrees with any."""
    lowest = np.full(len(z), np.inf)
    highest = np.full(len(z), -np.inf)
    np.fmin.at(lowest, first, z)
    np.fmax.at(highest, first, z)
    return ~((highest - lowest > SAME_REDSHIFT * (1 + lowest))[first])


def repeat_groups(columns: Chunk, planes: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
    """A label for each row: the number of the first row that measures the same object.

    Rows are one object if they share an id, lie within 1 arcsecond, or have identical `planes` (float32 measurements,
    with a column for each row). An id joins nothing if its rows disagree in `z`, as when a spreadsheet has rounded
    many ids into one. Nor does an id or position that a large share of the rows have.
    """
    rows = np.arange(planes.shape[1])
    if not len(rows):
        return rows
    found = [_first_rows(row_hashes(np.nan_to_num(planes, nan=0).view(np.uint32)))]
    if names := first_present(IDS, list(columns)):
        first = _same_text([columns[name] for name in names])
        found.append(first if z is None else np.where(redshifts_agree(first, z), first, rows))
    if (vectors := sky_directions(columns)) is not None:
        found.append(_same_place(vectors))
    elif names := first_present(POSITIONS, list(columns)):
        found.append(_same_text([columns[name] for name in names]))
    largest = max(PLACEHOLDER_SHARE * len(rows), PLACEHOLDER_ROWS)
    pairs = np.hstack(
        [np.array([rows, first])[:, (first != rows) & (np.bincount(first)[first] <= largest)] for first in found]
    )
    return _components(len(rows), pairs) if pairs.size else rows
