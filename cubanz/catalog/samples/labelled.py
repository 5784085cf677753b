"""Reads plain numeric columns and class labels, for star/galaxy separation."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..._util.messages import log
from ..._util.names import match_name
from ...errors import CubanzError, listed, option, setting
from ...io.files import open_source
from ...io.rows import Rows, WeightSource, class_names
from ...io.source import Chunk, Source, joined
from ...io.values import BLANKS, as_floats
from ...photometry import SENTINELS
from ..options import ColumnOptions
from .measurements import measurement_columns
from .repeats import repeat_columns, repeat_groups

FEATURE_LIMIT = 256  # far more than a catalogue has measurements of one image
LARGEST_FEATURE = 1e15  # a larger value is a fill value, and its square is near the limit of float32
# A label's values for a galaxy, and the values that it must otherwise hold to be understood.
GALAXY_LABELS = (({"galaxy", "gal", "g"}, None), ({"1", "true"}, {"0", "false"}), ({"3"}, {"6"}))


@dataclass(frozen=True)
class Labelled:
    """Objects whose classes are known."""

    features: tuple[str, ...]
    planes: np.ndarray  # a row for each feature
    labels: np.ndarray  # 1 for a galaxy
    weights: np.ndarray
    identifiers: Chunk  # any id and position columns

    def groups(self) -> np.ndarray:
        """A number for each row, which repeats of one object share. An id whose rows differ in class joins none."""
        return repeat_groups(self.identifiers, self.planes, self.labels)


class FeatureReader:
    """Turns a catalogue's rows into planes of the named features."""

    exact: list[str] = []  # noqa: RUF012

    def __init__(self, catalog: object, features: tuple[str, ...], options: ColumnOptions) -> None:
        if replace(options, where=None) != ColumnOptions():
            raise CubanzError(
                f"Of the column options, star-galaxy takes only {option('where')}. Choose its inputs with "
                f"{option('features')}."
            )
        self.source = open_source(catalog, lambda source: all(match_name(name, source.names) for name in features))
        self.columns = [self.source.column(name, "a feature") for name in features]
        if wide := [name for name in self.columns if self.source.fields[name].width]:
            raise CubanzError(
                f"A feature is one number for each object, but {listed(wide)} holds several. Leave it out."
            )

    def convert(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Planes of the features, with NaN where one is missing, and how often each is."""
        planes = np.array([as_floats(chunk[name], name, np.float32) for name in self.columns])
        missing = ~(np.abs(planes) < LARGEST_FEATURE)
        for sentinel in SENTINELS:
            missing |= planes == sentinel
        planes[missing] = np.nan
        return planes, np.count_nonzero(missing, axis=1)

    def announce(self) -> None:
        log.info("%s: features %s.", self.source.label, listed(self.columns))

    def report(self, counts: np.ndarray) -> None:
        if counts.any():
            log.info("Missing: %s.", listed(f"{name} {n:,}" for name, n in zip(self.columns, counts, strict=True) if n))


def _default_features(source: Source, taken: list[str]) -> tuple[str, ...]:
    measured, others = measurement_columns(source, taken)
    if others:
        log.info(
            "Not taken for measurements of the object: %s. %s can name any column.", listed(others), option("features")
        )
    return tuple(measured)


def _galaxy_values(values: set[str], label: str, given: str) -> set[str]:
    if given:
        return {given.strip().lower()}
    for galaxy, others in GALAXY_LABELS:
        # In a column called is_star, 1 is not a galaxy.
        if values & galaxy if others is None else values <= galaxy | others and "star" not in label.lower():
            return galaxy
    raise CubanzError(
        f"Cannot tell which value of {label} means a galaxy: {listed(sorted(values), 10)}. "
        f"Say with {setting('galaxy', 'VALUE')}."
    )


def read_labelled(
    catalog: object,
    label: str,
    galaxy: str,
    features: tuple[str, ...],
    weights: str | ArrayLike | None,
    options: ColumnOptions,
) -> Labelled:
    """The objects of a catalogue, as galaxies where the column `label` holds the value `galaxy`.

    An empty `galaxy` or `features` is found from the catalogue. Rows with no label, features or weight are left out.
    """
    source = open_source(catalog, lambda source: bool(match_name(label, source.names)))
    label = source.column(label, option("label"))
    weighting = WeightSource(source, weights, options.where)
    reader = FeatureReader(source, features or _default_features(source, [label, *weighting.columns]), options)
    if not 0 < len(reader.columns) <= FEATURE_LIMIT or label in reader.columns:
        raise CubanzError(
            f"Choose 1 to {FEATURE_LIMIT} numeric columns, other than the label, with {option('features')}. "
            f"{source.seen()}"
        )
    reader.announce()
    identifiers = repeat_columns(source)
    rows = Rows(source, reader.columns + weighting.columns, [label, *identifiers], options.where)
    planes, counts, classes, weight_parts, identities = [], [], [], [], []
    for piece in rows.within_limit():
        piece_planes, missing = reader.convert(piece)
        planes.append(piece_planes)
        counts.append(missing)
        classes.append(class_names(piece[label]))
        weight_parts.append(weighting.of(piece))
        identities.append({name: piece[name] for name in identifiers})
    reader.report(np.sum(counts, axis=0))
    values = np.hstack(planes)
    names = np.concatenate(classes)
    row_weights = weighting.joined(weight_parts, len(names))
    kept = ~np.isin(names, BLANKS) & ~np.isnan(values).all(axis=0) & (row_weights > 0)
    if not kept.any():
        raise CubanzError(f"{source.label} has no row with both a label and features.")
    if not kept.all():
        log.info("Left out of %s rows: %s with no label, features or weight.", f"{len(kept):,}", f"{(~kept).sum():,}")
    present = set(np.unique(names[kept]).tolist())
    chosen = _galaxy_values(present, label, galaxy)
    log.info(
        "Galaxies are %s = %s; the others are %s.",
        label,
        listed(sorted(chosen & present)),
        listed(sorted(present - chosen), 10),
    )
    labels = np.isin(names[kept], list(chosen)).astype(np.float32)
    return Labelled(
        features=tuple(reader.columns),
        planes=np.ascontiguousarray(values[:, kept]),
        labels=labels,
        weights=weighting.normalised(row_weights[kept]),
        identifiers={name: column[kept] for name, column in joined(identities).items()},
    )
