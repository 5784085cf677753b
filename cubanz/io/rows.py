"""Reads the chosen rows of a catalogue, in pieces."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._util.messages import log
from ..errors import CubanzError, option
from .files import reading
from .source import Chunk, MemorySource, Source, chunk_rows, joined, pieces
from .values import as_floats

# A little under a power of two, so that the planes of a piece do not compete for the same cache lines.
PIECE_ROWS = 16_320
ROW_NUMBER = "\0row"
TRAINING_LIMIT = 50_000_000  # rows held in memory at once, which take several gigabytes
MOST_PARTS = 1000  # a reservoir joins its parts at this many, since each costs memory even if it is empty
LEAST_WEIGHT = 1e-20  # as a share of the largest, so that no weight becomes zero in float32


class Rows:
    """Iterates over pieces of the rows that `where` selects. `read` counts all the rows gone through.

    With ROW_NUMBER among the names, each piece says where its rows stand in the catalogue.
    """

    def __init__(
        self, source: Source, names: Sequence[str], exact: Collection[str], where: str | None, size: int = PIECE_ROWS
    ) -> None:
        self._size = size
        self.source = source
        self.read = 0
        self.selected = 0
        self._where = None
        if where:
            from .where import Where

            self._where = Where(where, source)
        self._exact = list(dict.fromkeys([*exact, *(self._where.columns if self._where else ())]))
        self.names = list(dict.fromkeys([*names, *self._exact]))

    def __iter__(self) -> Iterator[Chunk]:
        self.read = self.selected = 0
        with reading(self.source.label):
            for piece in pieces(
                self.source.chunks([n for n in self.names if n != ROW_NUMBER], self._exact), self._size
            ):
                if ROW_NUMBER in self.names:
                    piece[ROW_NUMBER] = self.read + np.arange(chunk_rows(piece))
                self.read += chunk_rows(piece)
                if self._where:
                    passed = self._where(piece)
                    piece = {name: column[passed] for name, column in piece.items()}
                self.selected += chunk_rows(piece)
                yield piece
        if self._where:
            log.info("%s keeps %s of %s rows.", option("where"), f"{self.selected:,}", f"{self.read:,}")

    def within_limit(self) -> Iterator[Chunk]:
        """The same pieces, for a caller that holds them all. Over TRAINING_LIMIT rows is an error."""
        for piece in self:
            if (self.selected if self._where else self.source.rows or self.selected) > TRAINING_LIMIT:
                raise CubanzError(
                    f"{self.source.label} has over {TRAINING_LIMIT:,} rows, the limit for training and scoring. Select "
                    f"fewer with {option('where')}."
                )
            yield piece


class Reservoir:
    """A uniform random sample of at most `size` of the rows added, in their order."""

    def __init__(self, size: int, seed: int = 0) -> None:
        self._size = size
        self._rng = np.random.default_rng(seed)
        self._threshold = 1.0  # each row draws a random key, and stays if that is no greater
        self._parts: list[Chunk] = []
        self._keys: list[np.ndarray] = []

    def add(self, chunk: Chunk) -> None:
        keys = self._rng.random(chunk_rows(chunk))
        kept = np.flatnonzero(keys <= self._threshold)
        self._parts.append({name: column[kept] for name, column in chunk.items()})
        self._keys.append(keys[kept])
        if sum(map(len, self._keys)) > 2 * self._size or len(self._keys) > MOST_PARTS:
            self.sample()

    def sample(self) -> Chunk:
        """The rows chosen from all those added so far."""
        keys = np.concatenate(self._keys)
        whole = joined(self._parts)
        if len(keys) > self._size:
            self._threshold = np.partition(keys, self._size - 1)[self._size - 1]
        kept = keys <= self._threshold
        self._parts = [{name: column[kept] for name, column in whole.items()}]
        self._keys = [keys[kept]]
        return self._parts[0]


def sampled(rows: Rows, size: int) -> Source:
    """A table of at most `size` of these rows, which is read as their catalogue would be."""
    reservoir = Reservoir(size)
    for piece in rows:
        reservoir.add(piece)
    columns = reservoir.sample()
    whole = rows.source
    blank = np.full(chunk_rows(columns), np.nan, np.float32)
    unread = {
        name: np.broadcast_to(blank[:, None], (len(blank), f.width)) if f.width else blank
        for name, f in whole.fields.items()
    }
    table = MemorySource(unread | columns, whole.label)
    table.fields = whole.fields
    table.headerless = whole.headerless
    return table


class WeightSource:
    """Weights given as a column's name, as an array, or not at all. A blank weight is zero."""

    def __init__(self, source: Source, weights: str | ArrayLike | None, where: str | None) -> None:
        self.columns = [source.column(weights, option("weights"))] if isinstance(weights, str) else []
        self._array = None if self.columns else weights
        if self._array is not None and where:
            raise CubanzError(f"With {option('where')}, give the weights as the name of a column.")

    def of(self, piece: Chunk) -> np.ndarray:
        """The weights in this piece's column, or ones if there is no such column."""
        return (
            as_floats(piece[self.columns[0]], self.columns[0], np.float64)
            if self.columns
            else np.ones(chunk_rows(piece))
        )

    def joined(self, pieces: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """All the weights, from what `of` gave for each piece."""
        values = (
            np.concatenate(pieces)
            if self._array is None
            else as_floats(np.asanyarray(self._array), "of weights", np.float64)
        )
        if values.shape != (rows,):
            raise CubanzError(f"Give one weight for each of the {rows:,} rows, not an array of shape {values.shape}.")
        if (bad := (values < 0) | np.isinf(values)).any():
            raise CubanzError(
                f"{bad.sum():,} weights are negative or infinite, such as {values[bad][0]}. Correct them."
            )
        return np.nan_to_num(values)

    @staticmethod
    def normalised(weights: np.ndarray) -> np.ndarray:
        """With a mean of 1."""
        weights = np.maximum(weights / weights.max(), LEAST_WEIGHT)
        return (weights / weights.mean()).astype(np.float32)


def class_names(column: np.ndarray) -> np.ndarray:
    """Each value as trimmed lower-case text, which is empty where it is masked."""
    values, which = np.unique(np.ma.getdata(column), return_inverse=True)
    text = [
        v.decode(errors="replace") if isinstance(v, bytes) else f"{v:g}" if isinstance(v, float) else str(v)
        for v in values.tolist()
    ]
    return np.where(np.ma.getmaskarray(column), "", np.array([name.strip().lower() for name in text], str)[which])
