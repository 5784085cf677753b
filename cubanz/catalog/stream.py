"""The one loop over a catalogue: a piece at a time and in threads, so that memory does not grow with its size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from .._util.messages import progress
from .._util.threads import Pool, thread_count
from ..io.rows import PIECE_ROWS, Rows
from ..io.source import Chunk, Source, chunk_rows

InputsT = TypeVar("InputsT")
InputsT_co = TypeVar("InputsT_co", covariant=True)
ResultT = TypeVar("ResultT")
QUEUED_PIECES = 2  # for each thread, so that none is idle while the caller writes a result


class Reader(Protocol[InputsT_co]):
    """Turns chunks of one catalogue into what a model takes."""

    source: Source

    @property
    def columns(self) -> list[str]:
        """The columns that `convert` needs."""

    @property
    def exact(self) -> list[str]:
        """Those of `columns` that must keep their own type."""

    def convert(self, chunk: Chunk) -> tuple[InputsT_co, np.ndarray]:
        """A model's inputs, and the counts of special values such as NaN. Safe in threads."""

    def announce(self) -> None:
        """Says which columns are taken."""

    def report(self, counts: np.ndarray) -> None:
        """Notes the summed counts of special values."""


@dataclass(frozen=True)
class Piece(Generic[InputsT]):
    """Consecutive selected rows, as read and as converted. `start` is how many selected rows came before."""

    columns: Chunk
    inputs: InputsT
    start: int


class CatalogStream(Generic[InputsT]):
    """The rows that `where` selects, with the reader's columns, any other `columns`, and `exact` ones of any type.

    `special_values` sums the reader's counts during a pass.
    """

    def __init__(
        self,
        reader: Reader[InputsT],
        where: str | None,
        *,
        columns: Sequence[str] = (),
        exact: Sequence[str] = (),
        piece_rows: int = PIECE_ROWS,
    ) -> None:
        self.reader = reader
        self.rows = Rows(reader.source, [*reader.columns, *columns], [*reader.exact, *exact], where, piece_rows)
        self.special_values = np.array(0)
        self._piece_rows = piece_rows

    def map(
        self, work: Callable[[Piece[InputsT]], ResultT], label: str, threads: int | None, *, notes: bool = True
    ) -> Iterator[ResultT]:
        """What `work` gives for each piece, in order. There is always at least one piece.

        `label` is the progress bar's. With `notes`, the reader announces its columns and reports its special values.
        """
        total = self.reader.source.rows
        threads = thread_count(threads)
        if total is not None and total <= self._piece_rows:
            threads = 1  # starting a thread would take longer than a few rows do

        def convert_and_work(task: tuple[Chunk, int]) -> tuple[ResultT, np.ndarray]:
            chunk, start = task
            inputs, counts = self.reader.convert(chunk)
            return work(Piece(chunk, inputs, start)), counts

        if notes:
            self.reader.announce()
        self.special_values = np.array(0)
        shown = 0
        tasks = ((chunk, self.rows.selected - chunk_rows(chunk)) for chunk in self.rows)
        with Pool(threads) as pool, progress(label, total) as advance:
            for result, counts in pool.stream(convert_and_work, tasks, ahead=QUEUED_PIECES * threads):
                self.special_values = self.special_values + counts
                advance(self.rows.read - shown)
                shown = self.rows.read
                yield result
        if notes:
            self.reader.report(self.special_values)
