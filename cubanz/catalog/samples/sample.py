"""A catalogue held in memory, for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._util.messages import log, warn
from ..._util.names import match_name
from ...errors import CubanzError, listed, option
from ...io.rows import Rows, WeightSource, class_names
from ...io.source import Chunk, joined
from ...io.values import as_floats
from ...photometry import Origin, Photometry, Spectra, fewest_bands
from ..conventions import REDSHIFT_WARNINGS, SPECTRAL_CLASSES, has_redshift
from ..layout import find_redshift
from ..opening import open_catalog
from ..options import ColumnOptions
from ..reader import PhotometryReader
from .repeats import repeat_columns, repeat_groups, sky_directions

LOWEST_GALAXY = 0.002  # 600 km/s, about the escape speed of the Milky Way, so that nearly every star is below it
STARS = ("star",)
QUASARS = ("qso", "quasar")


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
    not_galaxies: np.ndarray  # the rows that their class rules out
    rows_read: int  # before any selection
    others: Chunk  # the ids and positions, and any other columns asked for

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
        reasons = []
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

    def trainable(self) -> int:
        """How many rows can be trained on."""
        return int(np.sum(~np.any([*self.unfit.values(), *self.untrainable().values(), self.weights == 0], axis=0)))

    def training_rows(self, fewest: int) -> np.ndarray:
        """Which rows can be trained on. Fewer than `fewest` is an error."""
        return self.usable("train on", self.untrainable(), fewest)


def _other_classes(names: np.ndarray, column: str, where: str | None) -> tuple[str, np.ndarray]:
    """The reason for which a spectroscopic class rules rows out, and those rows.

    Stars are always left out. So are quasars, unless `where` selects by class or there are no galaxies.
    """
    stars = np.isin(names, STARS)
    quasars = np.isin(names, QUASARS)
    selected = False
    if where:
        from ...io.where import column_names  # it imports pyarrow, which is slow

        selected = column.lower() in map(str.lower, column_names(where))
    if selected or (stars | quasars | (names == "")).all():
        return f"{column} STAR", stars
    return f"{column} STAR or QSO", stars | quasars


def read_sample(
    catalog: object,
    options: ColumnOptions,
    origin: Origin | None = None,
    weights: str | ArrayLike | None = None,
    errors: bool = True,
    others: Sequence[str] = (),
) -> Sample:
    """Reads the photometry, redshifts and weights of a catalogue's selected rows, and the columns in `others`.

    With a model's `origin` the bands are the model's. Without it, a band that is empty in every row is dropped, and
    `errors` says whether to use the errors.
    """
    source = open_catalog(catalog, options, origin)
    reader = PhotometryReader(source, options, origin, errors)
    redshift = find_redshift(source, reader.layout)
    classes, warnings = (
        [found for name in usual if redshift and (found := match_name(name, source.names))][:1]
        for usual in (SPECTRAL_CLASSES, REDSHIFT_WARNINGS)
    )
    weighting = WeightSource(source, weights, options.where)
    numbers = [*filter(None, [redshift]), *warnings]
    reader.announce()
    if redshift:
        log.info("Redshifts from %s.", redshift)
    others = list(dict.fromkeys([*others, *repeat_columns(source)]))
    parts, counts, extras, weight_parts, other_parts = [], [], [], [], []
    systems = set()
    exact = reader.exact + classes + [name for name in others if name in source.fields]
    rows = Rows(source, [*reader.columns, *numbers, *weighting.columns, *others], exact, options.where)
    for piece in rows.within_limit():
        other_parts.append({name: piece[name] for name in others})
        weight_parts.append(weighting.of(piece))
        photometry, piece_counts = reader.convert(piece)
        parts.append(photometry)
        counts.append(piece_counts)
        systems |= reader.systems(piece)
        extras.append({name: as_floats(piece[name], name, np.float64) for name in numbers})
        extras[-1] |= {name: class_names(piece[name]) for name in classes}
    reader.report(np.sum(counts, axis=0))
    photometry = Photometry.join(parts)
    extra = joined(extras)
    if origin is None and (empty := np.isnan(photometry.flux).all(axis=1)).any() and not empty.all():
        warn("Dropped %s, with no measurement in any row.", listed(np.array(photometry.bands)[empty]))
        photometry = photometry.take_bands(~empty)
    z = extra[redshift] if redshift else np.full(len(photometry), np.nan)
    if z.ndim > 1:
        raise CubanzError(
            f"Column {redshift} holds several values in each row. Name one of redshifts with {option('redshift')}."
        )
    known = has_redshift(z)
    unfit = {"no redshift": ~known}
    not_galaxies = np.zeros(len(z), bool)
    for name in classes:
        reason, not_galaxies = _other_classes(extra[name], name, options.where)
        unfit[reason] = not_galaxies
    unfit |= {f"{name} set": np.nan_to_num(extra[name]) != 0 for name in warnings}
    return Sample(
        reader=reader,
        photometry=photometry,
        origin=origin or reader.origin(photometry.bands, systems),
        redshift=redshift,
        z=np.where(known, z, np.nan).astype(np.float32),
        weights=weighting.joined(weight_parts, len(z)),
        unfit=unfit,
        not_galaxies=not_galaxies,
        rows_read=rows.read,
        others=joined(other_parts),
    )
