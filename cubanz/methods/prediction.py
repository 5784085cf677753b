"""One model run over one catalogue, a piece at a time, so that memory does not grow with the catalogue."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from .._util.identifiers import identifiers
from .._util.messages import log, warn
from .._util.names import name_list
from ..catalog.options import ColumnOptions
from ..catalog.stream import CatalogStream, Piece, Reader
from ..coverage.zero_points import FEWEST_ROWS, SAMPLED_ROWS, ZeroPoints
from ..errors import CubanzError, option
from ..io.rows import Reservoir, Rows
from ..io.source import Chunk, Field, Source, chunk_rows, joined
from ..io.tables import as_table, empty_columns
from ..io.values import as_text
from ..pdfs.base import Pdfs
from ..results import FLAG_MEANINGS, Flag
from .extras import NO_OPTIONS, Extra, PredictOptions

if TYPE_CHECKING:
    from astropy.table import Table

BITS = [flag.value for flag in Flag]
MOSTLY_OUTSIDE = 0.8  # a deeper survey may have half its rows outside the coverage; this share suggests a wrong unit


class Predictor(Protocol):
    """What a prediction needs of a trained model. `Estimator` describes each member."""

    method: ClassVar[str]

    @property
    def result_columns(self) -> dict[str, str]: ...

    @property
    def piece_rows(self) -> int: ...

    @property
    def zero_points(self) -> ZeroPoints | None: ...

    def provenance(self) -> dict[str, Any]: ...

    def reader(self, catalog: Any, options: ColumnOptions) -> Reader[Any]: ...

    def answer(self, inputs: Any) -> tuple[Chunk, Pdfs | None]: ...

    def extras(self, source: Source, wanted: PredictOptions) -> list[Extra]: ...

    def why_outside(self, inputs: Any) -> str: ...


@dataclass(frozen=True)
class RowCounts:
    """How many rows there were, how many had each Flag, and the reader's counts of special values."""

    rows: int = 0
    flagged: np.ndarray = field(default_factory=lambda: np.zeros(len(BITS), int))
    special_values: np.ndarray = field(default_factory=lambda: np.array(0))

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            rows=self.rows + other.rows,
            flagged=self.flagged + other.flagged,
            special_values=self.special_values + other.special_values,
        )

    def count(self, flag: Flag) -> int:
        """How many rows have this flag."""
        return int(self.flagged[BITS.index(flag)])

    def summary(self, place: object, flags: Flag) -> str:
        """Text that says how many rows are in `place`, and what share has each of these flags."""
        lines = (
            f"  flag {flag.value:<3} {self.count(flag) / max(self.rows, 1):7.2%} "
            f"{self.count(flag):>12,}  {FLAG_MEANINGS[flag]}"
            for flag in flags
        )
        return "\n".join([f"{self.rows:,} rows in {place}", *lines])


def passed_columns(source: Source, kept: Sequence[str], results: Iterable[str]) -> dict[str, str]:
    """The ids, positions and kept columns, each under a name that no other column has in any letter case."""
    passed = {}
    taken = {name.lower() for name in results}
    for name in dict.fromkeys([*identifiers(source.names), *kept]):
        new = name
        while new.lower() in taken or (new != name and new in source.fields):
            new += "_input"
        if new != name:
            log.info("Column %s is written as %s, since that name is taken.", name, new)
        taken.add(new.lower())
        passed[new] = name
    return passed


@dataclass(frozen=True)
class _AnsweredPiece:
    columns: Chunk
    pdfs: Pdfs | None
    counts: RowCounts
    inputs: Any


class Prediction:
    """`passed` gives the catalogue's name for each column that goes through, and `results` has the others.

    `counts` grows during a run.
    """

    def __init__(
        self,
        model: Predictor,
        catalog: object,
        keep: str | Sequence[str],
        options: ColumnOptions,
        wanted: PredictOptions = NO_OPTIONS,
    ) -> None:
        self.model = model
        self.reader = model.reader(catalog, options)
        self.source = source = self.reader.source
        self.meta = model.provenance() | ({"WHERE": options.where} if options.where else {})
        self.results = {name: Field(description=text) for name, text in model.result_columns.items()}
        self._extras = model.extras(source, wanted)
        for extra in self._extras:
            self.results |= extra.fields
            self.meta |= extra.meta
        kept = [source.column(name, option("keep")) for name in name_list(keep)]
        self.passed = passed_columns(source, kept, self.results)
        self.fields = {new: source.fields[name] for new, name in self.passed.items()} | self.results
        self.stream = CatalogStream(
            self.reader,
            options.where,
            columns=[name for extra in self._extras for name in extra.needs],
            exact=list(self.passed.values()),
            piece_rows=model.piece_rows,
        )
        self._filtered = bool(options.where)
        self.counts = RowCounts()

    def _answer(self, piece: Piece[Any]) -> _AnsweredPiece:
        columns, pdfs = self.model.answer(piece.inputs)
        for extra in self._extras:
            columns |= extra.columns(piece.columns, piece.inputs, columns, pdfs)
        present = int(np.bitwise_or.reduce(columns["flags"]))
        flagged = np.array([np.count_nonzero(columns["flags"] & bit) if present & bit else 0 for bit in BITS])
        return _AnsweredPiece(
            columns={new: piece.columns[name] for new, name in self.passed.items()} | columns,
            pdfs=pdfs,
            counts=RowCounts(chunk_rows(columns), flagged),
            inputs=piece.inputs,
        )

    def pieces(self, threads: int | None) -> Iterator[tuple[Chunk, Pdfs | None]]:
        """Result columns and p(z), in order. There is always at least one piece."""
        self.counts = RowCounts()
        zero_points = self.model.zero_points
        too_few = self.source.rows is not None and self.source.rows < FEWEST_ROWS
        sample = Reservoir(SAMPLED_ROWS) if zero_points and not too_few else None
        stride = 1 if self._filtered else (self.source.rows or 0) // (2 * SAMPLED_ROWS) + 1  # to save time
        for piece in self.stream.map(self._answer, "Predicting", threads):
            self.counts += piece.counts
            if sample:
                sample.add({"flux": piece.inputs.flux.T[::stride]})
            yield piece.columns, piece.pdfs
        self.counts = replace(self.counts, special_values=self.stream.special_values)
        if zero_points and sample and self.counts.rows >= FEWEST_ROWS:
            zero_points.warn_if_shifted(sample.sample()["flux"].T, piece.inputs.bands)
        self._warn_if_mostly_flagged()

    def _warn_if_mostly_flagged(self) -> None:
        estimates = self.counts.rows - self.counts.count(Flag.NO_ESTIMATE)
        point_sources = self.counts.count(Flag.POINT_SOURCE)
        outside = self.counts.count(Flag.OUTSIDE_COVERAGE)
        if self.counts.rows and not estimates:
            warn("No row has enough measurements for an estimate. Check the columns and their unit.")
        elif point_sources > MOSTLY_OUTSIDE * estimates:
            warn(
                "%.0f%% of the rows are more likely stars or quasars than galaxies. If they are galaxies, check %s.",
                100 * point_sources / estimates,
                option("unit"),
            )
        elif outside - point_sources > MOSTLY_OUTSIDE * (estimates - point_sources):
            first = next(filter(chunk_rows, Rows(self.source, self.reader.columns, self.reader.exact, None)))
            inputs, _ = self.reader.convert(first)
            warn(
                "%.0f%% of the rows lie outside the training set's coverage, so their redshifts are unchecked. %s",
                100 * outside / estimates,
                self.model.why_outside(inputs),
            )

    def gather(self, threads: int | None, pdfs: list[Pdfs] | None = None) -> Chunk:
        """The whole catalogue's result columns. Each piece's p(z) are appended to `pdfs`, if it is given."""
        whole: Chunk = {}
        parts: list[Chunk] = []
        for columns, batch in self.pieces(threads):
            if pdfs is not None:
                pdfs.append(self.required_pdfs(batch))
            if self._filtered or self.source.rows is None or self.source.rows == chunk_rows(columns):
                parts.append(columns)
                continue
            whole = whole or empty_columns(columns, self.source.rows)
            for name, column in columns.items():
                whole[name][self.counts.rows - len(column) : self.counts.rows] = column
        return {name: as_text(column) for name, column in (joined(parts) if parts else whole).items()}

    def required_pdfs(self, pdfs: Pdfs | None) -> Pdfs:
        """A piece's p(z), or an error if the method gives none."""
        if pdfs is None:
            raise CubanzError(f"A {self.model.method} model gives no p(z). Leave out {option('pdf')}.")
        return pdfs

    def table(self, threads: int | None) -> "Table":
        return as_table(self.gather(threads), self.fields, self.meta)

    def pdfs(self, threads: int | None) -> Pdfs:
        parts: list[Pdfs] = []
        columns = self.gather(threads, parts)
        whole = type(parts[0]).join(parts)
        whole.ancillary = columns
        whole.meta = self.meta
        return whole
