"""Finds the nearest catalogue row to each of some positions, reading the catalogue piece by piece."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from .repeats import directions, row_hashes

ARCSEC = np.radians(1 / 3600)
CELL_REACHES = 8  # a cell's width over the reach: wider cells pass more rows, and narrower ones are more to mark
SLOTS_PER_POINT = 32  # so that under a tenth of the table of cells is marked


class Nearest(NamedTuple):
    """For each position: the nearest row's position and distance, and how many rows lie within the radius."""

    degrees: np.ndarray
    arcsec: np.ndarray  # infinite if no row is within reach
    neighbours: np.ndarray


class _Cells:
    """A hash table of the cubic cells that come within `reach` of some unit vectors. It spares most tree searches."""

    def __init__(self, vectors: np.ndarray, reach: float) -> None:
        self._width = CELL_REACHES * reach
        self._bits = (SLOTS_PER_POINT * vectors.shape[1]).bit_length()
        self._marked = np.zeros(1 << self._bits, bool)
        for corner in product((-reach, reach), repeat=3):
            self._marked[self._slots(vectors + np.array(corner)[:, None])] = True

    def _slots(self, vectors: np.ndarray) -> np.ndarray:
        cells = ((vectors + 2) / self._width).astype(np.int64)
        return row_hashes(cells) >> np.uint64(64 - self._bits)

    def near(self, vectors: np.ndarray) -> np.ndarray:
        """A mask that includes each of these vectors that is within reach."""
        return np.asarray(self._marked[self._slots(vectors)])


def nearest_rows(positions: np.ndarray, pieces: Iterable[np.ndarray], radius: float, reach: float) -> Nearest:
    """Searches `pieces` out to `reach` around each position. Both hold RA and Dec in degrees, as two rows.

    `radius` and `reach` are in arcseconds. Only the pieces may hold NaN.
    """
    from scipy.spatial import KDTree

    vectors = directions(*positions)
    cells = _Cells(vectors, reach * ARCSEC)
    tree = KDTree(vectors.T, balanced_tree=False)
    count = positions.shape[1]
    found = Nearest(np.full((2, count), np.nan), np.full(count, np.inf), np.zeros(count, np.int32))
    for piece in pieces:
        degrees = piece[:, np.isfinite(piece[0])]
        vectors = directions(*degrees)
        near = np.flatnonzero(cells.near(vectors))
        rows = KDTree(vectors.T[near], balanced_tree=False)
        pairs = rows.sparse_distance_matrix(tree, reach * ARCSEC, output_type="ndarray")
        arcsec = pairs["v"] / ARCSEC
        np.add.at(found.neighbours, pairs["j"][arcsec <= radius], 1)
        np.minimum.at(found.arcsec, pairs["j"], arcsec)
        best = pairs[arcsec == found.arcsec[pairs["j"]]]
        found.degrees[:, best["j"]] = degrees[:, near[best["i"]]]
    return found
