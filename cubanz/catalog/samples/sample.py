"""A catalogue held in memory, for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.messages import log, warn
from ...errors import CubanzError, listed, option
from ...io.rows import TRAINING_LIMIT, Rows, WeightSource
from ...io.source import Chunk
from ...photometry import Origin, Photometry, Spectra, fewest_bands
from ..layout import find_redshift
from ..opening import open_catalog
from ..options import ColumnOptions
from ..reader import PhotometryReader
from .crossmatch import CrossMatch, checked_radius, cross_match
from .files import open_all
from .held import HeldRows, Part
from .quality import RedshiftColumns, Redshifts, warn_if_photometric
from .repeats import repeat_columns, repeat_groups, sky_directions

LOWEST_GALAXY = 0.002  # 600 km/s, about the escape speed of the Milky Way, so that nearly every star is below it
NO_REDSHIFT = "no redshift"
STARS = ("star",)
QUASARS = ("qso", "quasar")


@dataclass(frozen=True)
class Sample:
    """The chosen rows of a catalogue, less those `not_held`. `z` is NaN where there is no redshift."""

    reader: PhotometryReader
    photometry: Photometry
    origin: Origin
    redshift: str | None
    z: np.ndarray
    weights: np.ndarray
    unfit: dict[str, np.ndarray]  # for each reason, the rows whose redshifts it rules out
    not_galaxies: np.ndarray  # the rows that their class rules out
    rows_read: int  # before any selection
    others: Chunk  # the ids and positions, and any other columns asked for
    classes: np.ndarray  # "star", "qso" or "galaxy"; empty if it is unknown, or a quality flag puts it in doubt
    lookup: RedshiftColumns | CrossMatch | None  # gives any piece of the catalogue its accepted redshifts
    match_report: dict[str, Any] | None  # the figures of the match to a file of spectra
    not_held: int  # the chosen rows, with neither a redshift nor a class, that were left out to save memory

    def __len__(self) -> int:
        return len(self.z)

    def require_redshifts(self, purpose: str, other: str = "") -> None:
        """Raises CubanzError if there is no redshift column. `purpose` and `other` are as for `usable`."""
        source = self.reader.source
        if self.redshift is None:
            band = next((name for name in self.reader.layout.used if name.lower() == "z"), None)
            note = f" Column {band} is taken as a band." if band else ""
            raise CubanzError(
                f"{source.label} has no column of spectroscopic redshifts to {purpose}.{note} {source.seen()} "
                f"Name it with {option('redshift')}{other}."
            )

    def spectra(
        self, purpose: str, unfit: dict[str, np.ndarray] | None = None, fewest: int = 1, other: str = ""
    ) -> Spectra:
        """The galaxies in the rows that `usable` selects."""
        return self.spectra_in(self.usable(purpose, unfit, fewest, other))

    def spectra_in(self, rows: np.ndarray) -> Spectra:
        """The rows that a mask selects, with repeats of one galaxy labelled."""
        photometry = self.photometry.take(rows)
        z = self.z[rows]
        groups = repeat_groups({name: column[rows] for name, column in self.others.items()}, photometry.flux, z)
        if repeats := np.count_nonzero(groups != np.arange(len(groups))):
            log.info("%s rows repeat another's galaxy. Every split keeps a galaxy's rows together.", f"{repeats:,}")
        return Spectra(photometry, z, WeightSource.normalised(self.weights[rows]), groups if repeats else None)

    def directions(self, rows: np.ndarray) -> np.ndarray | None:
        """The unit vectors on the sky of the rows that a mask selects, if the catalogue has positions."""
        return sky_directions({name: column[rows] for name, column in self.others.items()})

    def usable(
        self, purpose: str, unfit: dict[str, np.ndarray] | None = None, fewest: int = 1, other: str = ""
    ) -> np.ndarray:
        """A mask of the rows with a weight that no reason rules out, the sample's own or one in `unfit`.

        A note counts the rest. Fewer than `fewest` rows is an error, whose message says what they were wanted for
        (`purpose`, such as "train on") and ends with any `other` remedy.
        """
        self.require_redshifts(purpose, other)
        label = self.reader.source.label
        kept = np.ones(len(self), bool)
        total = len(self) + self.not_held
        reasons = []
        for reason, rows in (self.unfit | (unfit or {}) | {"a weight of zero": self.weights == 0}).items():
            if count := np.count_nonzero(kept & rows) + (self.not_held if reason == NO_REDSHIFT else 0):
                reasons.append(f"{count:,} with {reason}")
                kept &= ~rows
        if reasons:
            log.info("Left out of %s rows: %s.", f"{total:,}", "; ".join(reasons))
        if kept.sum() < fewest:
            cause = f"{kept.sum():,} usable rows of {total:,}" if len(self) else "no rows"
            why = f" Left out: {'; '.join(reasons)}." if reasons else ""
            raise CubanzError(
                f"{label} has {cause} to {purpose}.{why} Give {fewest} or more galaxies with spectra{other}."
            )
        return kept

    def untrainable(self) -> dict[str, np.ndarray]:
        """For each reason that applies only to training, the rows that it rules out."""
        needed = fewest_bands(len(self.photometry.bands))
        return {
            f"a redshift below {LOWEST_GALAXY}, as stars have": self.z < LOWEST_GALAXY,
            f"fewer than {needed} observed bands": ~self.photometry.has_enough_bands(),
            "no detection in any band": ~self.photometry.has_detection(),
        }

    def unlabelled(self) -> np.ndarray:
        """Which rows have no sound redshift, and may be galaxies for all that the catalogue says."""
        return ~self.not_galaxies & np.any(list(self.unfit.values()), axis=0)

    def sound(self) -> np.ndarray:
        """Which rows have a redshift and photometry that could be trained on, whatever their weights."""
        return ~np.any([*self.unfit.values(), *self.untrainable().values()], axis=0)

    def trainable_rows(self) -> np.ndarray:
        """Which rows can be trained on. Unlike `training_rows`, it gives no note and no error."""
        return self.sound() & (self.weights != 0)

    def trainable(self) -> int:
        """How many rows can be trained on."""
        return int(self.trainable_rows().sum())

    def training_rows(self, fewest: int) -> np.ndarray:
        """Which rows can be trained on. Fewer than `fewest` is an error."""
        return self.usable("train on", self.untrainable(), fewest)


def _other_classes(found: Redshifts, column: str | None, where: str | None) -> tuple[str, np.ndarray]:
    """The reason for which a spectroscopic class rules rows out, and those rows.

    Stars are always left out. So are quasars, unless `where` selects by class or there are no galaxies.
    """
    names = found.names
    stars = np.isin(names, STARS)
    if column is None:  # only a quality flag tells of quasars
        return "broad lines", np.isin(names, QUASARS)
    quasars = np.isin(names, QUASARS)
    selected = False
    if where:
        from ...io.where import column_names  # it imports pyarrow, which is slow

        selected = column.lower() in map(str.lower, column_names(where))
    if selected or (stars | quasars | (names == "")).all():
        return f"{column} STAR", stars
    return f"{column} STAR or QSO", stars | quasars


def _read_rows(
    reader: PhotometryReader,
    lookup: RedshiftColumns | CrossMatch,
    weights: str | ArrayLike | None,
    others: list[str],
    most_unlabelled: int | None,
) -> tuple[Part, Rows, set[str]]:
    """The rows to hold, the finished pass over the catalogue, and the photometric systems that it named."""
    source = reader.source
    where = reader.layout.options.where
    weighting = WeightSource(source, weights, where)
    given_array = weights is not None and not weighting.columns
    exact = reader.exact + lookup.exact + [name for name in others if name in source.fields]
    rows = Rows(source, [*reader.columns, *lookup.columns, *weighting.columns, *others], exact, where)
    held = HeldRows(most_unlabelled)
    counts = []
    systems = set()
    for piece in rows.within_limit() if most_unlabelled is None else rows:
        photometry, piece_counts = reader.convert(piece)
        counts.append(piece_counts)
        systems |= reader.systems(piece)
        piece_weights = weighting.of(piece)
        if not given_array:
            piece_weights = weighting.joined([piece_weights], len(photometry))
        numbers = np.arange(rows.selected - len(photometry), rows.selected)
        held.add(Part(numbers, photometry, lookup.read(piece), piece_weights, {name: piece[name] for name in others}))
        if held.kept > TRAINING_LIMIT:
            raise CubanzError(
                f"{source.label} has over {TRAINING_LIMIT:,} rows with spectra, the limit for training. Select fewer "
                f"with {option('where')}."
            )
    reader.report(np.sum(counts, axis=0))
    part = held.finish()
    if given_array:
        part = part._replace(weights=weighting.joined([], rows.selected)[part.rows])
    return part, rows, systems


def read_sample(
    catalog: object,
    options: ColumnOptions,
    origin: Origin | None = None,
    weights: str | ArrayLike | None = None,
    errors: bool = True,
    others: Sequence[str] = (),
    *,
    features: Sequence[str] = (),
    spectra: object = None,
    radius: float | None = None,
    most_unlabelled: int | None = None,
) -> Sample:
    """Reads the photometry, redshifts and weights of a catalogue's selected rows, and the columns in `others`.

    With a model's `origin` the bands are the model's. Without it, a band that is empty in every row is dropped, and
    `errors` says whether to use the errors. The redshifts are the catalogue's own, or those of `spectra` matched within
    `radius` arcseconds. Of the rows with neither a redshift nor a class, a random `most_unlabelled` are held.
    """
    radius = checked_radius(radius)
    own_options = options if spectra is None else replace(options, redshift=None)
    source = open_all(catalog, lambda one: open_catalog(one, own_options, origin))
    reader = PhotometryReader(source, own_options, origin, errors, features)
    lookup: RedshiftColumns | CrossMatch
    if spectra is None:
        lookup = columns = RedshiftColumns.of(source, find_redshift(source, reader.layout), bool(options.redshift))
        reader.announce()
        if columns.redshift:
            log.info("Redshifts from %s.", columns.described)
    else:
        reader.announce()
        lookup = cross_match(source, spectra, radius, options.redshift)
        columns = lookup.spectra
    others = list(dict.fromkeys([*others, *repeat_columns(source)]))
    part, rows, systems = _read_rows(reader, lookup, weights, others, most_unlabelled)
    photometry = part.photometry
    if origin is None and (empty := np.isnan(photometry.flux).all(axis=1)).any() and not empty.all():
        warn("Dropped %s, with no measurement in any row.", listed(np.array(photometry.bands)[empty]))
        photometry = photometry.take_bands(~empty)
    found = part.redshifts
    if spectra is None and columns.redshift:
        warn_if_photometric(source, columns.redshift, found.z)
    unfit = {NO_REDSHIFT: np.isnan(found.z)}
    not_galaxies = np.zeros(len(photometry), bool)
    if columns.redshift and (columns.spectral_class or (found.names != "").any()):
        reason, not_galaxies = _other_classes(found, columns.spectral_class, options.where)
        unfit[reason] = not_galaxies
    return Sample(
        reader=reader,
        photometry=photometry,
        origin=origin or reader.origin(photometry.bands, systems),
        redshift=columns.redshift,
        z=found.z,
        weights=part.weights,
        unfit=unfit | found.rejected,
        not_galaxies=not_galaxies,
        rows_read=rows.read,
        others=part.others,
        classes=found.classes(),
        lookup=lookup if columns.redshift else None,
        match_report=lookup.report if isinstance(lookup, CrossMatch) else None,
        not_held=rows.selected - len(photometry),
    )
