"""One model run over one catalogue, a piece at a time, so that memory does not grow with the catalogue."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from ..catalog.conventions import identifiers
from ..catalog.options import ColumnOptions, name_list
from ..catalog.rows import PIECE_ROWS, Rows
from ..catalog.source import Chunk, Field, chunk_rows
from ..catalog.writers import as_table, check_pdf_name, pdf_writer, table_writer, writer_for
from ..errors import CubanzError
from ..outputs import PathName, check_outputs
from ..parallel import Pool, thread_count
from ..pdfs import Pdfs
from ..reporting import log, progress
from ..results import FLAG_MEANINGS, Flag
from .estimator import Estimator

if TYPE_CHECKING:
    from astropy.table import Table


class Prediction:
    """After a run, `rows` counts the results and `flagged` those with each flag."""

    def __init__(self, model: Estimator, catalog: Any, keep: str | Sequence[str], options: ColumnOptions) -> None:
        self.model, self.reader = model, model.reader(catalog, options)
        self.source = source = self.reader.source
        self.meta = model.provenance() | ({"WHERE": options.where} if options.where else {})
        kept = [source.column(name, "--keep") for name in name_list(keep)]
        self._passed: dict[str, str] = {}  # name in the result: name in the catalogue
        taken = set(model.COLUMNS)
        for name in dict.fromkeys(identifiers(source.names) + kept):
            new = name
            while new.lower() in taken or (new != name and new in source.fields):
                new += "_input"
            if new != name:
                log.info("Column %s is written as %s, since that name is taken.", name, new)
            taken.add(new.lower())
            self._passed[new] = name
        self.fields = {new: source.fields[name] for new, name in self._passed.items()}
        self.fields |= {name: Field(description=text) for name, text in model.COLUMNS.items()}
        self._rows = Rows(source, self.reader.columns, [*self.reader.exact, *self._passed.values()], options.where)
        self._filtered = bool(options.where)
        self.rows, self.flagged = 0, dict.fromkeys(Flag, 0)

    def _work(self, piece: Chunk) -> tuple[Chunk, Pdfs | None, np.ndarray, list[int]]:
        inputs, met = self.reader.convert(piece)
        columns, pdfs = self.model.answer(inputs)
        flagged = [int(np.count_nonzero(columns["flags"] & flag.value)) for flag in Flag]
        return {new: piece[name] for new, name in self._passed.items()} | columns, pdfs, met, flagged

    def pieces(self, threads: int | None) -> Iterator[tuple[Chunk, Pdfs | None]]:
        """Result columns and p(z), in order. There is always at least one piece."""
        self.reader.announce()
        self.rows, self.flagged, counts, shown = 0, dict.fromkeys(Flag, 0), np.array(0), 0
        small = thread_count(threads) > 1 and self.source.rows is not None and self.source.rows <= PIECE_ROWS
        with Pool(1 if small else threads) as pool, progress("Predicting", self.source.rows) as advance:
            for columns, pdfs, met, flagged in pool.stream(self._work, self._rows, ahead=2 * pool.threads):
                self.rows, counts = self.rows + chunk_rows(columns), counts + met
                self.flagged = {flag: self.flagged[flag] + more for flag, more in zip(Flag, flagged, strict=True)}
                advance(self._rows.read - shown)
                shown = self._rows.read
                yield columns, pdfs
        self.reader.report(counts)
        estimates = self.rows - self.flagged[Flag.NO_ESTIMATE]
        if self.rows and not estimates:
            log.warning("No row has enough measurements for an estimate. Check the columns and their unit.")
        elif self.flagged[Flag.OUTSIDE_COVERAGE] > 0.8 * estimates:
            first = next(piece for piece in Rows(self.source, self.reader.columns, self.reader.exact, None) if chunk_rows(piece))
            log.warning(
                "%.0f%% of the rows lie outside the training set's coverage, so their redshifts cannot be trusted. %s",
                100 * self.flagged[Flag.OUTSIDE_COVERAGE] / estimates,
                self.model.why_outside(self.reader.convert(first)[0]),
            )

    def shares(self) -> str:
        """The share of rows with each flag, as lines of text."""
        return "\n".join(
            f"  flag {flag.value:<2} {count / max(self.rows, 1):7.2%} {count:>12,}  {FLAG_MEANINGS[flag]}"
            for flag, count in self.flagged.items()
            if flag in self.model.FLAGS
        )

    def _gather(self, threads: int | None, pdfs: list[Pdfs] | None = None) -> Chunk:
        whole: Chunk = {}
        parts: list[Chunk] = []
        for columns, batch in self.pieces(threads):
            if pdfs is not None:
                pdfs.append(self._required(batch))
            if self._filtered or self.source.rows is None:
                parts.append(columns)
                continue
            for name, column in columns.items():
                if name not in whole:
                    empty = np.ma.masked_all if isinstance(column, np.ma.MaskedArray) else np.empty
                    whole[name] = empty((self.source.rows, *column.shape[1:]), column.dtype.newbyteorder("="))
                whole[name][self.rows - len(column) : self.rows] = column
        for name, column in parts[0].items() if parts else ():
            join = np.ma.concatenate if isinstance(column, np.ma.MaskedArray) else np.concatenate
            whole[name] = join([part[name] for part in parts])
        return {name: _as_text(column) for name, column in whole.items()}

    def _required(self, pdfs: Pdfs | None) -> Pdfs:
        if pdfs is None:
            raise CubanzError(f"A {self.model.method} model gives no p(z). Leave out --pdf.")
        return pdfs

    def table(self, threads: int | None) -> "Table":
        return as_table(self._gather(threads), self.fields, self.meta)

    def pdfs(self, threads: int | None) -> Pdfs:
        parts: list[Pdfs] = []
        columns = self._gather(threads, parts)
        joined = type(parts[0]).join(parts)
        joined.ancillary, joined.meta = columns, self.meta
        return joined

    def write(self, out: PathName, pdf: PathName | None, threads: int | None) -> None:
        check_outputs([out, pdf], [self.source.path])
        writer_for(out)
        if pdf is not None:
            check_pdf_name(pdf)
        with ExitStack() as stack:
            # The table takes its name last, so that it never stands without its p(z).
            write = stack.enter_context(table_writer(out, self.fields, self.meta))
            write_pdfs = None if pdf is None else stack.enter_context(pdf_writer(pdf, self.meta))
            for columns, pdfs in self.pieces(threads):
                write(columns)
                if write_pdfs:
                    pdfs = self._required(pdfs)
                    pdfs.ancillary = columns
                    write_pdfs(pdfs)


def _as_text(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind != "S":
        return column
    text = np.strings.decode(np.ma.getdata(column), "utf-8", "backslashreplace").astype(str)
    return np.ma.MaskedArray(text, column.mask) if isinstance(column, np.ma.MaskedArray) else text
