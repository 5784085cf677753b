"""Turns a catalogue's rows into `Photometry`, and counts the values that are missing or undetected."""

import logging
from collections.abc import Sequence

import numpy as np

from .._util.messages import log, warn
from .._util.names import match_name
from ..errors import CubanzError, listed, option, setting
from ..io.source import Chunk, Source, chunk_rows
from ..kernels.loader import kernels
from ..photometry import Origin, Photometry, fewest_bands
from .band_columns import Layout
from .band_values import read_band
from .conventions import PHOTOMETRIC_SYSTEM, RELEASE_SYSTEMS
from .features import feature_columns, read_features, trained_feature_columns
from .layout import find_layout
from .options import ColumnOptions

VALUE_KINDS: tuple[str, ...] = kernels.VALUE_KINDS
BANDS_IN_NOTES = 12  # so that a note stays about one line long


class PhotometryReader:
    """With a model's `origin`, it gives the model's bands in the model's order, and refuses a catalogue unlike it."""

    def __init__(
        self,
        source: Source,
        options: ColumnOptions,
        origin: Origin | None = None,
        errors: bool = True,
        features: Sequence[str] = (),
    ) -> None:
        self.source = source
        self._expected = origin
        self.layout: Layout = find_layout(source, options, origin)
        self.bands = origin.bands if origin else tuple(self.layout.columns)
        if len(self.bands) > kernels.BAND_LIMIT:
            raise CubanzError(
                f"{source.label} has {len(self.bands)} bands; the limit is {kernels.BAND_LIMIT}. "
                f"Choose with {option('bands')}."
            )
        self.lacking_errors = [band for band, columns in self.layout.columns.items() if not columns.error]
        self.has_errors = origin.has_errors if origin else errors and not self.lacking_errors
        self._system = match_name(PHOTOMETRIC_SYSTEM, source.names) if self.layout.survey else None
        self._release = None  # the Legacy Surveys' official sweeps tell north from south only by this column
        if self._system is None and self.layout.survey == "Legacy Surveys":
            self._system = self._release = match_name("release", source.names)
        self._shifts = self._shifts_to(origin) if origin else {}
        if origin:
            self._require_bands(origin)
            if not options.allow_mismatch:
                self._require_alike(origin)
        self.features = origin.features if origin else feature_columns(source, features)
        self._feature_columns = trained_feature_columns(source, self.features, needed=not options.allow_mismatch)
        self._borrowed = origin.typical_errors if origin and self.lacking_errors else None

    @property
    def columns(self) -> list[str]:
        """The columns that `convert` needs."""
        return self.layout.used + [column for column, _ in self._feature_columns.values()] + self.exact

    @property
    def exact(self) -> list[str]:
        """Those of `columns` that must keep their own type."""
        return [self._system] if self._system else []

    def _shifts_to(self, origin: Origin) -> dict[str, float]:
        """The magnitudes to add to each band whose zero point is not that of the model's training catalogue."""
        trained = dict(zip(origin.bands, origin.ab_offsets, strict=False))
        shifts = {band: own.ab_offset - trained[band] for band, own in self.layout.columns.items() if band in trained}
        return {band: shift for band, shift in shifts.items() if shift}

    def _require_bands(self, origin: Origin) -> None:
        source = self.source
        shared = [band for band in origin.bands if band in self.layout.columns]
        if len(shared) < fewest_bands(len(origin.bands)):
            has = f"only {listed(shared)}" if shared else f"none of them, only {listed(self.layout.columns)}"
            remedy = f"Name yours with {option('values')}."
            if source.headerless:
                remedy = f"Name its bands in order with {option('bands')}."
            raise CubanzError(
                f"The model was trained on {listed(origin.bands)}, but {source.label} has {has}. It needs "
                f"{fewest_bands(len(origin.bands))} or more. {source.seen()} {remedy}"
            )
        if origin.has_errors and self.lacking_errors and not origin.typical_errors:
            remedy = "train again" if origin.format_1 else f"train with {setting('use_errors', False)}"
            raise CubanzError(
                f"The model was trained with errors, but {source.label} has none for {listed(self.lacking_errors)}. "
                f"{source.seen()} Name them with {option('errors')}, or {remedy}."
            )

    def _require_alike(self, origin: Origin) -> None:
        layout = self.layout
        for what, trained, found in (
            ("{} photometry", origin.survey, layout.survey),
            ("{} photometry", origin.family, layout.family),
            ("photometry {} for Galactic extinction", origin.extinction, layout.extinction),
        ):
            if trained and found and trained != found:
                raise self._mismatch(what.format(trained), what.format(found))

    def _mismatch(self, trained: str, found: str) -> CubanzError:
        return CubanzError(
            f"The model was trained on {trained}, but {self.source.label} holds {found}, so the redshifts would be "
            f"biased. Train on matching photometry, or pass {option('allow_mismatch', True)} if you know that they "
            "agree."
        )

    def systems(self, chunk: Chunk) -> set[str]:
        """The photometric systems that these rows name."""
        found = np.unique(np.ma.compressed(chunk[self._system])) if self._system else np.array([])
        if self._release:
            return {RELEASE_SYSTEMS[release] for release in found.tolist() if release in RELEASE_SYSTEMS}
        return {name.strip() for name in found.astype(str)} - {""}

    def convert(self, chunk: Chunk) -> tuple[Photometry, np.ndarray]:
        """The photometry, and how many values of each of VALUE_KINDS each band has. Safe in threads."""
        trained = self._expected.systems if self._expected and not self.layout.options.allow_mismatch else ()
        if trained and (other := self.systems(chunk) - set(trained)):
            raise self._mismatch(
                f"PHOTSYS {listed(trained)}", f"PHOTSYS {listed(sorted(other))} ({option('where')} can select)"
            )
        flux, error = np.empty((2, len(self.bands), chunk_rows(chunk)), np.float32)
        counts = np.zeros((len(self.bands), len(VALUE_KINDS)), np.int64)
        for at, band in enumerate(self.bands):
            if band not in self.layout.columns:
                flux[at] = error[at] = np.nan
            elif flux.size:
                stated = self.has_errors and band not in self.lacking_errors
                read_band(self.layout.columns[band], chunk, stated, flux[at], error[at], counts[at])
            if band in self._shifts:
                gain = 10 ** (-0.4 * self._shifts[band])
                flux[at] *= gain
                error[at] *= gain
            if self._borrowed and band in self.lacking_errors:
                error[at] = self._borrowed.at(at, flux[at])
        if not self.has_errors:
            error[:] = np.nan
        features = read_features(chunk, self.features, self._feature_columns) if self.features else None
        return Photometry(
            self.bands, flux, error, self.has_errors, features, self.features, bool(self._borrowed)
        ), counts

    def origin(self, bands: tuple[str, ...], systems: set[str]) -> Origin:
        """What a model that is trained on these bands of this catalogue remembers of it."""
        layout = self.layout
        options = layout.options
        positional = not any("{band}" in value for value in options.values) and (options.values or not layout.pattern)
        filters = tuple(layout.columns[band].filter for band in bands)
        return Origin(
            bands=bands,
            has_errors=self.has_errors,
            survey=layout.survey,
            family=layout.family,
            extinction=layout.extinction,
            systems=tuple(sorted(systems)),
            pattern=layout.pattern,
            given_bands=options.bands if positional else (),
            given_values=options.values,
            given_errors=options.errors,
            given_unit=options.unit or "",
            given_layout=options.layout.text if options.layout else "",
            filters=filters if any(filters) else (),
            features=self.features,
        )

    def announce(self) -> None:
        """Says which columns are taken, and which are left out."""
        self._announce_taken()
        layout = self.layout
        options = layout.options
        if self._expected:
            could_matter = len(layout.columns) < len(self.bands)
        else:
            could_matter = not (options.bands or options.values)
        for sentence in layout.assumed:
            warn("%s: %s", self.source.label, sentence)
        for group in layout.left_out:
            say = warn if could_matter and group.new_bands else log.info
            say("%s: left out %s. %s", self.source.label, listed(group.columns, BANDS_IN_NOTES), group.remedy)
        if self._expected and self._expected.given_layout and not (options.layout or options.values):
            warn(
                "%s lacks the columns of the model's layout, whose units and offsets are therefore not applied. "
                "If it needs any, give it a layout of its own with %s.",
                self.source.label,
                option("layout"),
            )

    def _announce_taken(self) -> None:
        layout = self.layout
        bands = list(self.layout.columns.values())
        if not log.isEnabledFor(logging.INFO) and not self.lacking_errors and len(bands) == len(self.bands):
            return

        def names(kind: str) -> str:
            return listed(dict.fromkeys(filter(None, (getattr(band, kind) for band in bands))), BANDS_IN_NOTES)

        survey = f"{layout.survey} {layout.family}".strip()
        units = " and ".join(dict.fromkeys(band.unit.name for band in bands)) + (f"; {survey}" if survey else "")
        log.info(
            "%s: bands %s from %s (%s).",
            self.source.label,
            listed(layout.columns, BANDS_IN_NOTES),
            names("value"),
            units,
        )
        if self.features:
            log.info("Features from %s.", listed(self._feature_columns, BANDS_IN_NOTES))
        if self._borrowed:
            warn(
                "%s has no errors for %s, so the training set's typical errors stand in, and p(z) is wider. If it "
                "has them, name them with %s.",
                self.source.label,
                listed(self.lacking_errors, BANDS_IN_NOTES),
                option("errors"),
            )
        elif self.has_errors:
            log.info("Errors from %s.", names("error"))
        elif len(self.lacking_errors) == len(bands):
            log.info("No error columns found.")
        elif self.lacking_errors and not self._expected:
            warn(
                "No errors found for %s, so none are used. Leave such bands out with %s.",
                listed(self.lacking_errors),
                option("bands"),
            )
        else:
            log.info("The error columns are not used.")
        if dust := [band.dust for band in bands if band.dust]:
            log.info("Corrected for Galactic extinction with %s.", listed(dict.fromkeys(dust), BANDS_IN_NOTES))
        elif layout.extinction:
            log.info("Taken as %s for Galactic extinction.", layout.extinction)
        if offsets := [f"{name} {band.offset:+g}" for name, band in layout.columns.items() if band.offset]:
            log.info("Zero points corrected by %s mag.", listed(offsets, BANDS_IN_NOTES))
        if self._shifts:
            shifts = listed(f"{band} {shift:+}" for band, shift in self._shifts.items())
            log.info("SDSS's zero points are not quite AB, so %s puts these magnitudes on the model's.", shifts)
        if absent := [band for band in self.bands if band not in layout.columns]:
            warn("%s has no band %s, which counts as unobserved in every row.", self.source.label, listed(absent))

    def report(self, counts: np.ndarray) -> None:
        """Notes how many values were unobserved or undetected, from the summed counts of `convert`."""
        for kind, column in zip(VALUE_KINDS, np.transpose(counts), strict=True) if np.any(counts) else ():
            if column.any():
                where = listed(
                    (f"{band} {count:,}" for band, count in zip(self.bands, column, strict=True) if count),
                    BANDS_IN_NOTES,
                )
                meaning = "Undetected" if kind == "undetected" else f"Unobserved ({kind})"
                log.info("%s: %s values (%s).", meaning, f"{column.sum():,}", where)
