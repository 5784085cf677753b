"""A catalogue held in memory, for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import CubanzError, listed
from ..reporting import log, warn
from .bands import match_name
from .conventions import NOT_GALAXIES, REDSHIFT_WARNINGS, SPECTRAL_CLASSES
from .layout import Origin, find_redshift
from .options import ColumnOptions
from .photometry import Photometry, Spectra, fewest_bands
from .reader import PhotometryReader
from .rows import Rows, WeightSource, class_names, has_redshift, open_catalog
from .source import Chunk, joined
from .values import as_floats

LOWEST_GALAXY = 0.002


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
    rows_read: int  # before any selection
    others: Chunk  # any other columns asked for

    def __len__(self) -> int:
        return len(self.z)

    def require_redshifts(self, purpose: str, other: str = "") -> None:
        source = self.reader.source
        if self.redshift is None:
            band = next((name for name in self.reader.layout.used if name.lower() == "z"), None)
            note = f" Column {band} is taken as a band." if band else ""
            raise CubanzError(
                f"{source.label} has no column of spectroscopic redshifts to {purpose}.{note} {source.seen()} "
                f"Name it with --redshift{other}."
            )

    def spectra(
        self, purpose: str, unfit: dict[str, np.ndarray] | None = None, fewest: int = 1, other: str = ""
    ) -> Spectra:
        """The rows that no reason rules out. Those left out are counted aloud."""
        kept = self.usable(purpose, unfit, fewest, other)
        return Spectra(self.photometry.take(kept), self.z[kept], WeightSource.normalised(self.weights[kept]))

    def usable(
        self, purpose: str, unfit: dict[str, np.ndarray] | None = None, fewest: int = 1, other: str = ""
    ) -> np.ndarray:
        """Which rows `spectra` takes."""
        self.require_redshifts(purpose, other)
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
            raise CubanzError(
                f"{label} has {cause} to {purpose}.{why} Give {fewest} or more galaxies with spectra{other}."
            )
        return kept

    def untrainable(self) -> dict[str, np.ndarray]:
        needed = fewest_bands(len(self.photometry.bands))
        return {
            f"a redshift below {LOWEST_GALAXY}, as stars have": self.z < LOWEST_GALAXY,
            f"fewer than {needed} observed bands": self.photometry.observed() < needed,
            "no detection in any band": (self.photometry.flux > 0).sum(axis=0) == 0,
        }

    def trainable(self) -> int:
        return int(np.sum(~np.any([*self.unfit.values(), *self.untrainable().values(), self.weights == 0], axis=0)))

    def training(self, fewest: int) -> Spectra:
        return self.spectra("train on", self.untrainable(), fewest, ", or fit templates with --method deep-field")


def read_sample(
    catalog: Any,
    options: ColumnOptions,
    origin: Origin | None = None,
    weights: Any = None,
    errors: bool = True,
    others: Sequence[str] = (),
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
    parts, counts, systems, extras, shares, passed = [], [], set(), [], [], []
    exact = reader.exact + classes + [name for name in others if name in source.fields]
    rows = Rows(source, [*reader.columns, *numbers, *weighting.columns, *others], exact, options.where)
    for piece in rows.within_limit():
        passed.append({name: piece[name] for name in others})
        shares.append(weighting.of(piece))
        photometry, met = reader.convert(piece)
        parts.append(photometry)
        counts.append(met)
        systems |= reader.systems(piece)
        extras.append({name: as_floats(piece[name], name, np.float64) for name in numbers})
        extras[-1] |= {name: np.isin(class_names(piece[name]), NOT_GALAXIES) for name in classes}
    reader.report(np.sum(counts, axis=0))
    photometry, extra = Photometry.join(parts), joined(extras)
    if origin is None and (empty := np.isnan(photometry.flux).all(axis=1)).any() and not empty.all():
        warn("Dropped %s, with no measurement in any row.", listed(np.array(photometry.bands)[empty]))
        photometry = photometry.take_bands(~empty)
    z = extra[redshift] if redshift else np.full(len(photometry), np.nan)
    if z.ndim > 1:
        raise CubanzError(f"Column {redshift} holds several values in each row. Name one of redshifts with --redshift.")
    known = has_redshift(z)
    unfit = {"no redshift": ~known} | {f"{name} STAR or QSO": extra[name] for name in classes}
    unfit |= {f"{name} set": np.nan_to_num(extra[name]) != 0 for name in warnings}
    origin, z = origin or reader.origin(photometry.bands, systems), np.where(known, z, np.nan).astype(np.float32)
    return Sample(
        reader, photometry, origin, redshift, z, weighting.joined(shares, len(z)), unfit, rows.read, joined(passed)
    )
