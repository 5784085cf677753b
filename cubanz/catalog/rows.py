"""Reads the chosen rows of a catalogue: in pieces, or all at once for training and scoring."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import CubanzError, listed
from ..reporting import log
from .bands import match_name
from .conventions import NOT_GALAXIES, REDSHIFT_WARNINGS, SPECTRAL_CLASSES
from .files import open_source, reading
from .layout import Origin, find_layout, find_redshift
from .options import ColumnOptions
from .photometry import Photometry, Spectra
from .reader import PhotometryReader, fewest_bands
from .source import Chunk, Source, chunk_rows, pieces
from .values import as_floats

# A little under a power of two, so that the planes of a piece do not compete for the same cache lines.
PIECE_ROWS = 16_320
LOWEST_GALAXY = 0.002
HIGHEST_REDSHIFT = 20
TRAINING_LIMIT = 50_000_000


def open_catalog(catalog: Any, options: ColumnOptions, origin: Origin | None = None) -> Source:
    """Of a file's several tables, the one with photometry."""

    def usable(source: Source) -> bool:
        try:
            source.label = source.part
            return len(find_layout(source, options, origin).columns) > 1
        except CubanzError:
            return False

    return open_source(catalog, usable)


class Rows:
    """Iterates over pieces of the rows that `where` selects. `read` counts all the rows gone through."""

    def __init__(self, source: Source, names: Sequence[str], exact: Collection[str], where: str | None) -> None:
        self.source, self.read, self.selected = source, 0, 0
        self._where = None
        if where:
            from .where import Where

            self._where = Where(where, source)
        self._exact = list(dict.fromkeys([*exact, *(self._where.columns if self._where else ())]))
        self.names = list(dict.fromkeys([*names, *self._exact]))

    def __iter__(self) -> Iterator[Chunk]:
        self.read = self.selected = 0
        with reading(self.source.label):
            for piece in pieces(self.source.chunks(self.names, self._exact), PIECE_ROWS):
                self.read += chunk_rows(piece)
                if self._where:
                    passed = self._where(piece)
                    piece = {name: column[passed] for name, column in piece.items()}
                self.selected += chunk_rows(piece)
                yield piece
        if self._where:
            log.info("--where keeps %s of %s rows.", f"{self.selected:,}", f"{self.read:,}")

    def within_limit(self) -> Iterator[Chunk]:
        """For rows that are all to be held at once."""
        for piece in self:
            if (self.selected if self._where else self.source.rows or self.selected) > TRAINING_LIMIT:
                raise CubanzError(
                    f"{self.source.label} has over {TRAINING_LIMIT:,} rows, the limit for training and scoring. Select "
                    "fewer with --where."
                )
            yield piece


def has_redshift(z: np.ndarray) -> np.ndarray:
    """Catalogues mark a missing redshift with -1, 9.999, 99 and the like. A star's may be just below zero."""
    return (z > -0.02) & (z < HIGHEST_REDSHIFT) & ~((z > 9.989) & (z < 10))


class WeightSource:
    """Weights given as a column's name, as an array, or not at all. A blank weight is zero."""

    def __init__(self, source: Source, weights: Any, where: str | None) -> None:
        self.columns = [source.column(weights, "--weights")] if isinstance(weights, str) else []
        self._array = None if self.columns else weights
        if self._array is not None and where:
            raise CubanzError("With `where`, give the weights as the name of a column.")

    def of(self, piece: Chunk) -> np.ndarray:
        return as_floats(piece[self.columns[0]], self.columns[0], np.float64) if self.columns else np.ones(chunk_rows(piece))

    def joined(self, pieces: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """All the weights, from what `of` gave for each piece."""
        values = np.concatenate(pieces) if self._array is None else as_floats(np.asanyarray(self._array), "of weights", np.float64)
        if values.shape != (rows,):
            raise CubanzError(f"Give one weight for each of the {rows:,} rows, not an array of shape {values.shape}.")
        if (bad := (values < 0) | np.isinf(values)).any():
            raise CubanzError(f"{bad.sum():,} weights are negative or infinite, such as {values[bad][0]}. Correct them.")
        return np.nan_to_num(values)

    @staticmethod
    def normalised(weights: np.ndarray) -> np.ndarray:
        """With a mean of 1."""
        weights = np.maximum(weights / weights.max(), 1e-20)
        return (weights / weights.mean()).astype(np.float32)


@dataclass(frozen=True)
class Sample:
    """All the chosen rows of a catalogue. `z` is NaN where there is no redshift."""

    reader: PhotometryReader
    photometry: Photometry
    origin: Origin
    redshift: str | None
    z: np.ndarray
    weights: np.ndarray
    unfit: dict[str, np.ndarray]  # for each reason, the rows whose redshifts it rules out

    def __len__(self) -> int:
        return len(self.z)

    def require_redshifts(self, purpose: str) -> None:
        source = self.reader.source
        if self.redshift is None:
            band = next((name for name in self.reader.layout.used if name.lower() == "z"), None)
            note = f" Column {band} is taken as a band." if band else ""
            raise CubanzError(
                f"{source.label} has no column of spectroscopic redshifts to {purpose}.{note} {source.seen()} "
                "Name it with --redshift."
            )

    def spectra(self, purpose: str, unfit: dict[str, np.ndarray] | None = None, fewest: int = 1) -> Spectra:
        """The rows that no reason rules out. Those left out are counted aloud."""
        self.require_redshifts(purpose)
        label, kept, reasons = self.reader.source.label, np.ones(len(self), bool), []
        for reason, rows in (self.unfit | (unfit or {}) | {"a weight of zero": self.weights == 0}).items():
            if count := np.count_nonzero(kept & rows):
                reasons.append(f"{count:,} with {reason}")
                kept &= ~rows
        if reasons:
            log.info("Left out of %s rows: %s.", f"{len(self):,}", "; ".join(reasons))
        if kept.sum() < fewest:
            cause = f"{kept.sum():,} usable rows of {len(self):,}" if len(self) else "no rows"
            why = f" Left out: {'; '.join(reasons)}." if reasons else ""
            raise CubanzError(f"{label} has {cause} to {purpose}.{why} Give {fewest} or more galaxies with spectra.")
        return Spectra(self.photometry.take(kept), self.z[kept], WeightSource.normalised(self.weights[kept]))

    def training(self, fewest: int) -> Spectra:
        needed = fewest_bands(len(self.photometry.bands))
        unfit = {
            f"a redshift below {LOWEST_GALAXY}, as stars have": self.z < LOWEST_GALAXY,
            f"fewer than {needed} observed bands": self.photometry.observed() < needed,
            "no detection in any band": ~(self.photometry.flux > 0).any(axis=0),
        }
        return self.spectra("train on", unfit, fewest)


def read_sample(
    catalog: Any, options: ColumnOptions, origin: Origin | None = None, weights: Any = None, errors: bool = True
) -> Sample:
    """Without a model's `origin`, a band that is empty in every row is dropped."""
    source = open_catalog(catalog, options, origin)
    reader = PhotometryReader(source, options, origin, errors)
    redshift = find_redshift(source, reader.layout)
    classes, warnings = (
        [found for name in usual if redshift and (found := match_name(name, source.names))][:1]
        for usual in (SPECTRAL_CLASSES, REDSHIFT_WARNINGS)
    )
    weighting, numbers = WeightSource(source, weights, options.where), [*filter(None, [redshift]), *warnings]
    reader.announce()
    if redshift:
        log.info("Redshifts from %s.", redshift)
    parts, counts, systems, extras, shares = [], [], set(), [], []
    for piece in Rows(source, reader.columns + numbers + weighting.columns, reader.exact + classes, options.where).within_limit():
        shares.append(weighting.of(piece))
        photometry, met = reader.convert(piece)
        parts.append(photometry)
        counts.append(met)
        systems |= reader.systems(piece)
        extras.append({name: as_floats(piece[name], name, np.float64) for name in numbers})
        extras[-1] |= {name: np.isin(class_names(piece[name]), NOT_GALAXIES) for name in classes}
    reader.report(np.sum(counts, axis=0))
    photometry, extra = Photometry.join(parts), {name: np.concatenate([e[name] for e in extras]) for name in extras[0]}
    if origin is None and (empty := np.isnan(photometry.flux).all(axis=1)).any() and not empty.all():
        log.warning("Dropped %s, with no measurement in any row.", listed(np.array(photometry.bands)[empty]))
        photometry = photometry.take_bands(~empty)
    z = extra[redshift] if redshift else np.full(len(photometry), np.nan)
    if z.ndim > 1:
        raise CubanzError(f"Column {redshift} holds several values in each row. Name one of redshifts with --redshift.")
    known = has_redshift(z)
    unfit = {"no redshift": ~known} | {f"{name} STAR or QSO": extra[name] for name in classes}
    unfit |= {f"{name} set": np.nan_to_num(extra[name]) != 0 for name in warnings}
    origin, z = origin or reader.origin(photometry.bands, systems), np.where(known, z, np.nan).astype(np.float32)
    return Sample(reader, photometry, origin, redshift, z, weighting.joined(shares, len(z)), unfit)


def class_names(column: np.ndarray) -> np.ndarray:
    """Each value as trimmed lower-case text, which is empty where it is masked."""
    values, which = np.unique(np.ma.getdata(column), return_inverse=True)
    text = [v.decode(errors="replace") if isinstance(v, bytes) else f"{v:g}" if isinstance(v, float) else str(v) for v in values.tolist()]
    return np.where(np.ma.getmaskarray(column), "", np.array([name.strip().lower() for name in text], str)[which])
