"""The positions and ids by which the rows of two tables are matched."""

import re
from dataclasses import dataclass

import numpy as np

from ..._util.identifiers import IDS, POSITIONS, first_present
from ..._util.messages import warn
from ...errors import CubanzError
from ...io.rows import Rows
from ...io.source import Chunk, Source
from ...io.values import BLANKS, NotANumberError, as_floats, as_text, as_utf8
from ..conventions import OBJECT_IDS, SPECTRUM_POSITIONS
from .repeats import row_hashes


def _sexagesimal(column: np.ndarray, name: str, unit: str, example: str) -> np.ndarray:
    """Degrees from text such as 10:00:28.6, whose first number is in this `unit`. NaN where it is blank.

    `example` is a value that is not a number, for messages.
    """
    from astropy.coordinates import Angle

    text = np.strings.strip(np.ma.filled(as_text(column), "").astype(str))
    filled = ~np.isin(np.strings.lower(text), BLANKS)
    if any(re.fullmatch(r"[-+\d.eE]+", angle) for angle in text[filled]):
        raise CubanzError(f"Column {name} mixes numbers with text such as {example!r}. Give every position in degrees.")
    degrees = np.full(len(text), np.nan)
    try:
        degrees[filled] = Angle(text[filled], unit=unit).degree
    except ValueError as error:
        raise CubanzError(f"Column {name} holds text that is no angle ({error}). Give positions in degrees.") from None
    return degrees


@dataclass(frozen=True)
class Positions:
    """A table's columns of right ascension and declination, and the degrees in one unit of each."""

    columns: tuple[str, ...]
    scales: tuple[float, ...]

    @classmethod
    def of(cls, source: Source) -> "Positions | None":
        """None if the table has no such columns, or they are blank in every row."""
        names = first_present(POSITIONS + SPECTRUM_POSITIONS, _scalars(source))
        if not names:
            return None
        scales = {"rad": 180 / np.pi, "radian": 180 / np.pi, "hourangle": 15.0, "h": 15.0}
        units = (source.fields[name].unit.lower() for name in names)
        found = cls(tuple(names), tuple(scales.get(unit, 1.0) for unit in units))
        filled = any(np.isfinite(found.degrees(piece)).any() for piece in Rows(source, names, names, None))
        return found if filled else None

    def degrees(self, chunk: Chunk) -> np.ndarray:
        """Right ascensions and declinations as two rows, with NaN for blanks and placeholders such as -99 or 0, 0."""
        angles = []
        for name, scale, unit in zip(self.columns, self.scales, ("hourangle", "deg"), strict=True):
            try:
                angles.append(scale * as_floats(chunk[name], name, np.float64))
            except NotANumberError as error:
                angles.append(_sexagesimal(chunk[name], name, unit, error.text[:40]))
        ra, dec = angles
        return np.where((np.abs(ra) <= 360) & (np.abs(dec) <= 90) & ((ra != 0) | (dec != 0)), angles, np.nan)

    def keys(self, chunk: Chunk) -> np.ndarray:
        """A key for each row, which only rows at exactly its position share."""
        return position_keys(self.degrees(chunk))


def position_keys(degrees: np.ndarray) -> np.ndarray:
    """The keys of positions from `Positions.degrees`."""
    return row_hashes(degrees.view(np.uint64))


def _id_text(column: np.ndarray, name: str) -> np.ndarray:
    """Ids as bytes, alike whether they were stored as integers, floats or text. Empty where they are blank."""
    blank = np.ma.getmaskarray(column)
    values = np.ma.getdata(as_utf8(column))
    if values.dtype.kind == "f":
        blank = blank | ~np.isfinite(values)
        values = np.where(blank, 0, values)
        if np.any((np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)) | (values != np.rint(values))):
            raise CubanzError(
                f"Column {name} holds ids as floating-point numbers, which cannot tell them apart. Store them as "
                "integers or text, or give positions in both files."
            )
        values = values.astype(np.int64)
    return np.where(blank, b"", np.strings.strip(values.astype("S")))


@dataclass(frozen=True)
class Ids:
    """The columns that together name a table's objects."""

    columns: tuple[str, ...]

    def keys(self, chunk: Chunk) -> np.ndarray:
        """Each row's id as bytes, which are empty if any part is blank."""
        parts = [_id_text(chunk[name], name) for name in self.columns]
        keys = parts[0]
        for part in parts[1:]:
            keys = np.where((keys == b"") | (part == b""), b"", np.strings.add(np.strings.add(keys, b" "), part))
        return keys


def _scalars(source: Source) -> list[str]:
    return [name for name, field in source.fields.items() if not field.width]


def shared_ids(catalog: Source, spectra: Source) -> tuple[Ids, Ids]:
    """The ids of each table by which they can be matched. Raises CubanzError if there are none."""
    names = [_scalars(catalog), _scalars(spectra)]
    # A plain "id" is often only a row number, so a survey's own id comes first.
    choices = sorted((*IDS, ("cataid",), ("id_iau",)), key=lambda choice: choice in (("id",), ("number",), ("seq",)))
    for choice in choices:
        ours, theirs = (first_present((choice,), own) for own in names)
        if ours and theirs:
            return Ids(tuple(ours)), Ids(tuple(theirs))
    ours, theirs = (first_present(OBJECT_IDS, own) for own in names)
    if not (ours and theirs):
        raise CubanzError(
            f"{catalog.label} and {spectra.label} share neither positions nor ids. Give both the columns ra and dec, "
            f"or both a column id. In {catalog.label}: {catalog.seen()} In {spectra.label}: {spectra.seen()}"
        )
    if (ours[0].lower(), theirs[0].lower()) != ("objid", "bestobjid"):
        warn(
            "Matching %s of %s to %s of %s. If these are not the same ids, give both files positions.",
            theirs[0],
            spectra.label,
            ours[0],
            catalog.label,
        )
    return Ids(tuple(ours)), Ids(tuple(theirs))


def places(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key stands among the `ordered` ones, of which there is at least one. -1 if it is not there."""
    at = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return np.where(ordered[at] == keys, at, -1)
