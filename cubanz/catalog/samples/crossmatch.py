"""Matches a file of spectra to a catalogue, by position or by id."""

import hashlib
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..._util.messages import log, warn
from ...errors import CubanzError, option
from ...io.files import open_source
from ...io.rows import Rows
from ...io.source import CHUNK_ROWS, Chunk, Source, chunk_rows
from ..layout import redshift_among
from .files import open_all
from .keys import Ids, Positions, places, position_keys, shared_ids
from .nearest import nearest_rows
from .quality import RedshiftColumns, Redshifts, refuse_if_photometric, warn_if_photometric
from .repeats import redshifts_agree

RADIUS = 1.0  # arcseconds: several times the astrometric error of a modern survey, and within a fibre
LARGEST_RADIUS = 60.0  # in any survey, a wider circle holds an unrelated galaxy
REACH = 3  # an offset is looked for out to this many radii
SHIFT = 20  # in radii: chance matches are counted this far off, clear of the galaxy but in the same field
MOST_SHIFTED = 100_000  # enough to count a rate of 0.1% to a tenth of itself
DOUBTFUL_OFFSET = 1 / 3  # of the radius: beyond this, ordinary scatter starts to lose matches
DOUBTFUL_SHARE = 0.1  # of the matches: more chance or ambiguous ones would rival a good model's outliers
DISAGREE = "spectra that disagree"


@dataclass(frozen=True, eq=False)
class CrossMatch:
    """The spectra of a catalogue's rows, found by the rows' own positions or ids."""

    key: Positions | Ids
    keys: np.ndarray  # in order
    found: Redshifts  # for each key
    spectra: RedshiftColumns  # those of the file of spectra
    report: dict[str, Any]

    @property
    def columns(self) -> list[str]:
        """The catalogue's columns that `read` and `redshifts` need, in their own types."""
        return list(self.key.columns)

    @property
    def exact(self) -> list[str]:
        return self.columns

    @property
    def digest(self) -> str:
        """Text that changes if the same rows would get other redshifts."""
        return hashlib.sha256(
            repr(self.key).encode() + self.keys.tobytes() + self.found.accepted().tobytes()
        ).hexdigest()

    def read(self, chunk: Chunk) -> Redshifts:
        """What the spectra say of each row of a piece of the catalogue."""
        at = places(self.keys, self.key.keys(chunk))
        matched = at >= 0
        rows = self.found.take(at)
        rejected = {why: mask & matched for why, mask in rows.rejected.items()}
        return Redshifts(np.where(matched, rows.z, np.float32(np.nan)), np.where(matched, rows.names, ""), rejected)

    def redshifts(self, chunk: Chunk) -> np.ndarray:
        """Each row's accepted redshift, or NaN."""
        return self.read(chunk).accepted()


def checked_radius(radius: object) -> float:
    """The radius in arcseconds. Raises CubanzError if it is out of range."""
    if radius is None:
        return RADIUS
    if isinstance(radius, bool) or not isinstance(radius, Real) or not 0.001 <= float(radius) <= LARGEST_RADIUS:
        raise CubanzError(
            f"{option('radius')} must be a number of arcseconds from 0.001 to {LARGEST_RADIUS:g}, not {radius}."
        )
    return float(radius)


def _open_spectra(spectra: object, redshift: str | None) -> tuple[Source, RedshiftColumns]:
    def opener(one: object) -> Source:
        return open_source(one, lambda table: redshift_among(table, table.names) is not None)

    source = open_all(spectra, opener)
    if not any(map(chunk_rows, Rows(source, source.names[:1], source.names[:1], None))):
        raise CubanzError(f"{source.label} has no rows. Give a file with one row for each spectrum.")
    name = source.column(redshift, option("redshift")) if redshift else redshift_among(source, source.names)
    if name is None:
        raise CubanzError(
            f"{source.label} has no column of spectroscopic redshifts. {source.seen()} Name it with "
            f"{option('redshift')}."
        )
    return source, RedshiftColumns.of(source, name, named=bool(redshift))


def _read_spectra(source: Source, columns: RedshiftColumns, key: Positions | Ids) -> tuple[Redshifts, np.ndarray]:
    """The redshifts, and the positions in degrees or the ids."""
    parts = []
    keys = []
    for piece in Rows(source, [*columns.columns, *key.columns], [*columns.exact, *key.columns], None):
        parts.append(columns.read(piece))
        keys.append(key.degrees(piece) if isinstance(key, Positions) else key.keys(piece))
    found = Redshifts.join(parts)
    if not np.isfinite(found.z).any():
        raise CubanzError(
            f"{source.label} has no redshifts in column {columns.redshift}. Check the file, or name another column "
            f"with {option('redshift')}."
        )
    return found, np.concatenate(keys, axis=-1)


def _offset(spectra: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """The median of the spectra's positions minus their rows', in arcseconds to the east and north."""
    east = ((spectra[0] - rows[0] + 180) % 360 - 180) * np.cos(np.radians(rows[1]))
    return float(3600 * np.median(east)), float(3600 * np.median(spectra[1] - rows[1]))


def _by_position(
    catalog: Source, key: Positions, degrees: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The spectra that match, the key of each one's nearest row, and the match's figures."""
    placed = np.flatnonzero(np.isfinite(degrees[0]))
    count = len(placed)
    degrees = degrees[:, placed]
    shifted = degrees[:, :: -(-count // MOST_SHIFTED)].copy()
    shifted[1] -= np.copysign(SHIFT * radius / 3600, shifted[1])
    pieces = map(key.degrees, Rows(catalog, key.columns, key.columns, None, CHUNK_ROWS))
    nearest = nearest_rows(np.hstack([degrees, shifted]), pieces, radius, REACH * radius)
    arcsec = nearest.arcsec[:count]
    matched = np.flatnonzero(arcsec <= radius)
    in_reach = np.flatnonzero(np.isfinite(arcsec))
    measured = matched if 2 * len(matched) > len(in_reach) else in_reach
    east, north = _offset(degrees[:, measured], nearest.degrees[:, measured]) if len(measured) else (0.0, 0.0)
    figures = {
        "by": "position",
        "radius": radius,
        "ambiguous": int(np.sum(nearest.neighbours[:count] > 1)),
        "offset_ra": east,
        "offset_dec": north,
        "separation": float(np.median(arcsec[matched])) if len(matched) else None,
        "chance": float(count * np.mean(nearest.neighbours[count:] > 0)),
    }
    return placed[matched], position_keys(np.ascontiguousarray(nearest.degrees[:, matched])), figures


def _by_id(catalog: Source, key: Ids, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The spectra whose id is that of one row and no more, their ids, and the match's figures."""
    distinct, which = np.unique(ids, return_inverse=True)
    rows = np.zeros(len(distinct), np.int64)
    for piece in Rows(catalog, key.columns, key.columns, None, CHUNK_ROWS):
        at = places(distinct, key.keys(piece))
        np.add.at(rows, at[at >= 0], 1)
    rows[distinct == b""] = 0
    matched = np.flatnonzero(rows[which] == 1)
    return matched, ids[matched], {"by": "id", "ambiguous": int(np.sum(rows[which] > 1))}


def _one_for_each(keys: np.ndarray, found: Redshifts) -> tuple[np.ndarray, Redshifts]:
    """The distinct keys in order, each with its best spectrum. It is rejected if the accepted ones disagree."""
    accepted = found.accepted()
    order = np.lexsort((found.names == "", np.isnan(found.z), np.isnan(accepted)))
    distinct, first, which = np.unique(keys[order], return_index=True, return_inverse=True)
    best = found.take(order[first])
    best.rejected[DISAGREE] = ~redshifts_agree(which, accepted[order])[first]
    return distinct, best


def _offset_words(report: dict[str, Any]) -> str:
    """A sentence on the offset between the files if it is large enough to lose matches, or nothing."""
    if report["by"] == "id" or np.hypot(report["offset_ra"], report["offset_dec"]) < DOUBTFUL_OFFSET * report["radius"]:
        return ""
    return (
        f"The spectra lie {report['offset_ra']:+.2f} arcsec in RA and {report['offset_dec']:+.2f} in Dec from the "
        f"nearest rows, so matches are lost or wrong. Correct the positions, or widen {option('radius')}."
    )


def _announce(report: dict[str, Any], how: str) -> None:
    """Notes a match's figures, and warns of those that put it in doubt."""
    matched = report["matched"]
    ambiguous = report["ambiguous"]
    log.info(f"Matched {matched:,} of {report['spectra']:,} spectra %s; {ambiguous:,} ambiguous.", how)
    if report["disagreeing"]:
        warn(f"Left out {report['disagreeing']:,} objects whose spectra disagree in redshift.")
    if report["by"] == "id":
        if ambiguous:
            warn(f"Left out {ambiguous:,} spectra whose id several rows share. Give both files positions.")
        return
    log.info(
        "Offset of the spectra: %+.2f arcsec in RA, %+.2f in Dec. Expect up to %.1f matches by chance.",
        *(report[name] for name in ("offset_ra", "offset_dec", "chance")),
    )
    if words := _offset_words(report):
        warn(words)
    if report["chance"] > max(DOUBTFUL_SHARE * matched, 1):
        warn(
            f"Up to {report['chance']:,.0f} of the {matched:,} matches may be by chance, and have wrong redshifts. "
            f"Check the positions, or narrow {option('radius')}."
        )
    if ambiguous > DOUBTFUL_SHARE * matched:
        warn(
            f"{ambiguous:,} of the {matched:,} matched spectra have several rows within {option('radius')}, and each "
            "went to the nearest. Check the catalogue for blends and repeats."
        )


def cross_match(catalog: Source, spectra: object, radius: float, redshift: str | None) -> CrossMatch:
    """Matches `spectra` to all the rows of a catalogue, within `radius` arcseconds or else by id.

    `redshift` names the spectra's column, if it is not a usual one. No match at all raises CubanzError.
    """
    source, columns = _open_spectra(spectra, redshift)
    log.info("Redshifts from %s of %s.", columns.described, source.label)
    ours = Positions.of(catalog)
    theirs = Positions.of(source)
    key: Positions | Ids
    if ours and theirs:
        key = ours
        found, degrees = _read_spectra(source, columns, theirs)
        rows, keys, report = _by_position(catalog, ours, degrees, radius)
        how = f"within {radius:g} arcsec"
        remedy = _offset_words(report) or "Check that both cover the same sky, with positions in degrees."
    else:
        key, their_ids = shared_ids(catalog, source)
        found, ids = _read_spectra(source, columns, their_ids)
        rows, keys, report = _by_id(catalog, key, ids)
        how = f"by {', '.join(key.columns)}"
        remedy = "Check that both use the same ids, each for one row of the catalogue, or give both positions."
    judge = warn_if_photometric if redshift else refuse_if_photometric
    judge(source, str(columns.redshift), found.z)
    if not len(rows):
        raise CubanzError(
            f"None of the {len(found.z):,} spectra of {source.label} matches a row of {catalog.label} {how}. {remedy}"
        )
    distinct, best = _one_for_each(keys, found.take(rows))
    report |= {
        "spectra": len(found.z),
        "matched": len(rows),
        "flagged": int(np.sum(~found.sound()[rows])),
        "disagreeing": int(best.rejected[DISAGREE].sum()),
        "accepted": int(np.isfinite(best.accepted()).sum()),
    }
    _announce(report, how)
    return CrossMatch(key, distinct, best, columns, report)
