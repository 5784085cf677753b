"""One model run over one catalogue, a piece at a time, so that memory does not grow with the catalogue."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .._util.atomic import PathName, check_outputs
from .._util.messages import log, progress, warn
from .._util.names import name_list
from .._util.threads import Pool, thread_count
from ..catalog.conventions import identifiers
from ..catalog.options import ColumnOptions
from ..coverage.zero_points import FEWEST_ROWS, SAMPLED_ROWS
from ..errors import CubanzError
from ..io.rows import Reservoir, Rows
from ..io.source import Chunk, Field, Source, chunk_rows, joined
from ..io.values import as_text
from ..io.writers import as_table, table_writer, writer_for
from ..pdfs.base import Pdfs
from ..pdfs.qp import check_pdf_name, pdf_writer
from ..results import FLAG_MEANINGS, Flag

if TYPE_CHECKING:
    from astropy.table import Table

    from .contract import Estimator

BITS = [flag.value for flag in Flag]


class Reader(Protocol):
    """Turns chunks of one catalogue into what a model takes."""

    source: Source

    @property
    def columns(self) -> list[str]: ...

    @property
    def exact(self) -> list[str]: ...

    def convert(self, chunk: Chunk) -> tuple[Any, np.ndarray]: ...

    def announce(self) -> None: ...

    def report(self, counts: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Tally:
    """How many rows there were, how many had each Flag, and the reader's counts of special values."""

    rows: int = 0
    flagged: Any = 0
    met: Any = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, np.add(self.flagged, other.flagged), np.add(self.met, other.met))

    def count(self, flag: Flag) -> int:
        return int(self.flagged[BITS.index(flag)]) if self.rows else 0

    def summary(self, place: object, flags: Flag) -> str:
        """With the share of rows that have each of these flags."""
        lines = (
            f"  flag {flag.value:<2} {self.count(flag) / max(self.rows, 1):7.2%} "
            f"{self.count(flag):>12,}  {FLAG_MEANINGS[flag]}"
            for flag in flags
        )
        return "\n".join([f"{self.rows:,} rows in {place}", *lines])


def passed_columns(source: Source, kept: Sequence[str], results: Iterable[str]) -> dict[str, str]:
    """The ids, positions and kept columns, each under a name that no other column has in any letter case."""
    passed, taken = {}, {name.lower() for name in results}
    for name in dict.fromkeys([*identifiers(source.names), *kept]):
        new = name
        while new.lower() in taken or (new != name and new in source.fields):
            new += "_input"
        if new != name:
            log.info("Column %s is written as %s, since that name is taken.", name, new)
        taken.add(new.lower())
        passed[new] = name
    return passed


class Prediction:
    """`passed` gives the catalogue's name for each column that goes through. `tally` grows during a run."""

    def __init__(
        self, model: "Estimator[Any, Any]", catalog: Any, keep: str | Sequence[str], options: ColumnOptions
    ) -> None:
        self.model, self.reader = model, model.reader(catalog, options)
        self.source = source = self.reader.source
        self.meta = model.provenance() | ({"WHERE": options.where} if options.where else {})
        kept = [source.column(name, "--keep") for name in name_list(keep)]
        self.passed = passed_columns(source, kept, model.COLUMNS)
        self.fields = {new: source.fields[name] for new, name in self.passed.items()}
        self.fields |= {name: Field(description=text) for name, text in model.COLUMNS.items()}
        self.rows = Rows(
            source, self.reader.columns, [*self.reader.exact, *self.passed.values()], options.where, model.piece_rows
        )
        self._filtered = bool(options.where)
        self.tally = Tally()

    def _work(self, piece: Chunk) -> tuple[Chunk, Pdfs | None, Tally, Any]:
        inputs, met = self.reader.convert(piece)
        columns, pdfs = self.model.answer(inputs)
        flagged = [np.count_nonzero(columns["flags"] & bit) for bit in BITS]
        return (
            {new: piece[name] for new, name in self.passed.items()} | columns,
            pdfs,
            Tally(chunk_rows(columns), flagged, met),
            inputs,
        )

    def pieces(self, threads: int | None) -> Iterator[tuple[Chunk, Pdfs | None]]:
        """Result columns and p(z), in order. There is always at least one piece."""
        self.reader.announce()
        self.tally, shown = Tally(), 0
        zero_points, sample = self.model.zero_points, Reservoir(SAMPLED_ROWS)
        stride = 1 if self._filtered else (self.source.rows or 0) // (2 * SAMPLED_ROWS) + 1  # to save time
        small = thread_count(threads) > 1 and self.source.rows is not None and self.source.rows <= self.model.piece_rows
        with Pool(1 if small else threads) as pool, progress("Predicting", self.source.rows) as advance:
            for columns, pdfs, tally, inputs in pool.stream(self._work, self.rows, ahead=2 * pool.threads):
                self.tally += tally
                if zero_points:
                    sample.add({"flux": inputs.flux.T[::stride]})
                advance(self.rows.read - shown)
                shown = self.rows.read
                yield columns, pdfs
        self.reader.report(self.tally.met)
        if zero_points and self.tally.rows >= FEWEST_ROWS:
            zero_points.warn_if_shifted(sample.sample()["flux"].T, inputs.bands)
        estimates, outside = (
            self.tally.rows - self.tally.count(Flag.NO_ESTIMATE),
            self.tally.count(Flag.OUTSIDE_COVERAGE),
        )
        if self.tally.rows and not estimates:
            warn("No row has enough measurements for an estimate. Check the columns and their unit.")
        elif outside > 0.8 * estimates:
            first = next(
                piece for piece in Rows(self.source, self.reader.columns, self.reader.exact, None) if chunk_rows(piece)
            )
            warn(
                "%.0f%% of the rows lie outside the training set's coverage, so their redshifts cannot be trusted. %s",
                100 * outside / estimates,
                self.model.why_outside(self.reader.convert(first)[0]),
            )

    def gather(self, threads: int | None, pdfs: list[Pdfs] | None = None) -> Chunk:
        whole: Chunk = {}
        parts: list[Chunk] = []
        for columns, batch in self.pieces(threads):
            if pdfs is not None:
                pdfs.append(self._required(batch))
            if self._filtered or self.source.rows is None or self.source.rows == chunk_rows(columns):
                parts.append(columns)
                continue
            for name, column in columns.items():
                if name not in whole:
                    empty = np.ma.masked_all if isinstance(column, np.ma.MaskedArray) else np.empty
                    whole[name] = empty((self.source.rows, *column.shape[1:]), column.dtype.newbyteorder("="))
                whole[name][self.tally.rows - len(column) : self.tally.rows] = column
        return {name: as_text(column) for name, column in (joined(parts) if parts else whole).items()}

    def _required(self, pdfs: Pdfs | None) -> Pdfs:
        if pdfs is None:
            raise CubanzError(f"A {self.model.method} model gives no p(z). Leave out --pdf.")
        return pdfs

    def table(self, threads: int | None) -> "Table":
        return as_table(self.gather(threads), self.fields, self.meta)

    def pdfs(self, threads: int | None) -> Pdfs:
        parts: list[Pdfs] = []
        columns = self.gather(threads, parts)
        whole = type(parts[0]).join(parts)
        whole.ancillary, whole.meta = columns, self.meta
        return whole

    def write(
        self, out: PathName, pdf: PathName | None, threads: int | None, stop: threading.Event | None = None
    ) -> None:
        check_outputs([out, pdf], [self.source.path])
        writer_for(out)
        if pdf is not None:
            check_pdf_name(pdf)
        with ExitStack() as stack:
            # The table takes its name last, so that it never stands without its p(z).
            write = stack.enter_context(table_writer(out, self.fields, self.meta))
            write_pdfs = None if pdf is None else stack.enter_context(pdf_writer(pdf, self.meta))
            for columns, pdfs in self.pieces(threads):
                if stop and stop.is_set():
                    raise KeyboardInterrupt
                write(columns)
                if write_pdfs:
                    pdfs = self._required(pdfs)
                    pdfs.ancillary = columns
                    write_pdfs(pdfs)
