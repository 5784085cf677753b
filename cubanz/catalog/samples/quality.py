"""A table's spectroscopic redshifts and classes, and what its survey's quality flags say of them."""

import hashlib
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..._util.messages import warn
from ..._util.names import match_name
from ...errors import CubanzError, option
from ...io.rows import class_names
from ...io.source import CHUNK_ROWS, Chunk, Source, chunk_rows
from ...io.values import as_floats
from ..conventions import ESTIMATES, REDSHIFT_WARNINGS, SPECTRAL_CLASSES, has_redshift

CLASSES = {"star": "star", "qso": "qso", "quasar": "qso", "galaxy": "galaxy"}
GALAXY_TARGETS = ("lrg", "galaxy", "elg")  # values of SDSS's SOURCETYPE
PHOTOMETRIC_NAME = r"phot|(^|_)(pz|zph?|zml|eazy|bpz|lephare|dnf)(_|$)"
PHOTOMETRIC_ERROR = 0.01  # a prism spectrum is good to about 0.005, and few photometric redshifts are this good
FEWEST_ON_GRID = 200  # fewer rounded redshifts may be a table that was typed by hand


def _tenths(flag: np.ndarray) -> np.ndarray:
    """A VIMOS flag times ten, without the leading digits that mark AGN and serendipitous objects."""
    return np.where(flag < 0, 0, np.rint(flag * 10) % 100)


def _insecure_vipers(flag: np.ndarray) -> np.ndarray:
    """Scodeggio et al. (2018) take flags 2, 3, 4 and 9."""
    return ~np.isin(_tenths(flag) // 10, (2, 3, 4, 9))


def _insecure_zcosmos(flag: np.ndarray) -> np.ndarray:
    """Lilly et al. (2009) take classes 3 and 4, and those below that a photometric redshift confirms."""
    tenths = _tenths(flag)
    return ~(np.isin(tenths // 10, (3, 4)) | np.isin(tenths, (15, 24, 25, 83, 85, 93, 94, 95)))


class Rule(NamedTuple):
    """The names that a quality flag goes by, the word for a bad value, and which values are bad."""

    names: tuple[str, ...]
    fault: str
    rejects: Callable[[np.ndarray], np.ndarray]


RULES = {
    "warning": Rule(REDSHIFT_WARNINGS, "set", lambda flag: flag != 0),  # SDSS and DESI
    # DESI's bit 3 says only that the fibre's reach is restricted.
    "fibre": Rule(("coadd_fiberstatus",), "set", lambda flag: (flag != 0) & (flag != 8)),
    "GAMA": Rule(("nq",), "below 3", lambda flag: flag < 3),
    "VIPERS": Rule(("zflg",), "insecure", _insecure_vipers),
    "zCOSMOS": Rule(("cc",), "insecure", _insecure_zcosmos),
}


class Redshifts(NamedTuple):
    """For each row: its redshift or NaN, and its class in lower case. For each reason, the rows that it rejects."""

    z: np.ndarray
    names: np.ndarray
    rejected: dict[str, np.ndarray]

    def sound(self) -> np.ndarray:
        """Which rows no flag rejects."""
        return ~np.any([np.zeros(len(self.z), bool), *self.rejected.values()], axis=0)

    def accepted(self) -> np.ndarray:
        """The redshifts, with NaN for those rejected."""
        return np.where(self.sound(), self.z, np.float32(np.nan))

    def classes(self) -> np.ndarray:
        """Each row's "star", "qso" or "galaxy". Empty if it has another class, or a flag rejects it."""
        classes = np.zeros(len(self.z), "U6")
        sound = self.sound()
        for name, meaning in CLASSES.items():
            classes[sound & (self.names == name)] = meaning
        return classes

    def take(self, rows: np.ndarray) -> "Redshifts":
        """Some rows, given by index or mask."""
        return Redshifts(self.z[rows], self.names[rows], {why: mask[rows] for why, mask in self.rejected.items()})

    @staticmethod
    def join(parts: "list[Redshifts]") -> "Redshifts":
        """The rows of all these parts, in order."""
        return Redshifts(
            np.concatenate([part.z for part in parts]),
            np.concatenate([part.names for part in parts]),
            {why: np.concatenate([part.rejected[why] for part in parts]) for why in parts[0].rejected},
        )


def _find(source: Source, *names: str) -> str | None:
    """The first of these that the table has, with one value in each row."""
    found = (match_name(name, source.names) for name in names)
    return next((name for name in found if name and not source.fields[name].width), None)


def _first_values(source: Source, name: str) -> np.ndarray:
    with closing(source.chunks([name])) as chunks:
        values = as_floats(next(chunks)[name][:CHUNK_ROWS], name, np.float64)
    return values[np.isfinite(values)]


def _holds_confidence_classes(source: Source, name: str) -> bool:
    """Whether a column named CC is zCOSMOS's, whose values have one decimal, from 0 to 5."""
    with suppress(CubanzError):
        tenths = 10 * _first_values(source, name)
        return bool(np.all((np.abs(tenths - np.rint(tenths)) < 0.01) & (np.rint(tenths) % 10 <= 5) | (tenths < 0)))
    return False


@dataclass(frozen=True)
class RedshiftColumns:
    """The columns of a table that give its redshifts, classes and quality flags."""

    redshift: str | None
    spectral_class: str | None = None
    flags: tuple[tuple[str, str], ...] = ()  # each one's key in RULES, and its column
    no_quasar: "RedshiftColumns | None" = None  # BOSS's fit without quasar templates
    target: str | None = None  # what SDSS took each object for

    @classmethod
    def of(cls, source: Source, redshift: str | None, named: bool = False) -> Self:
        """Those that go with the column `redshift`. One that the user has `named` is never replaced by another."""
        if redshift is None:
            return cls(None, _find(source, *SPECTRAL_CLASSES))
        if source.fields[redshift].width:
            raise CubanzError(
                f"Column {redshift} holds several values in each row. Name one of redshifts with {option('redshift')}."
            )
        suffix = redshift.lower()[1:] if redshift.lower() in ("z_noqso", "z_best") else ""

        def find(names: tuple[str, ...]) -> str | None:
            return _find(source, *(name + suffix for name in names), *names)

        flags = {key: name for key, rule in RULES.items() if (name := find(rule.names))}
        if "zCOSMOS" in flags and not _holds_confidence_classes(source, flags["zCOSMOS"]):
            del flags["zCOSMOS"]
        other = None if named or redshift.lower() != "z" else _find(source, "z_noqso")
        return cls(
            redshift,
            find(SPECTRAL_CLASSES),
            tuple(flags.items()),
            cls.of(source, other) if other else None,
            _find(source, "sourcetype") if other else None,
        )

    @property
    def columns(self) -> list[str]:
        """The columns that `read` and `redshifts` need."""
        own = [self.redshift, self.spectral_class, self.target, *(name for _, name in self.flags)]
        return list(dict.fromkeys(filter(None, [*own, *(self.no_quasar.columns if self.no_quasar else [])])))

    @property
    def exact(self) -> list[str]:
        """Those of `columns` that hold text."""
        return [*filter(None, [self.spectral_class, self.target]), *(self.no_quasar.exact if self.no_quasar else [])]

    @property
    def digest(self) -> str:
        """Text that changes if the same rows would get other redshifts."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @property
    def described(self) -> str:
        """The columns of redshifts, for a note."""
        return f"{self.redshift}, and {self.no_quasar.redshift} for galaxies" if self.no_quasar else str(self.redshift)

    def redshifts(self, chunk: Chunk) -> np.ndarray:
        """Each row's accepted redshift, or NaN."""
        return self.read(chunk).accepted()

    def read(self, chunk: Chunk) -> Redshifts:
        """What the columns say of each row."""
        rows = chunk_rows(chunk)
        z = as_floats(chunk[self.redshift], self.redshift, np.float64) if self.redshift else np.full(rows, np.nan)
        names = class_names(chunk[self.spectral_class]) if self.spectral_class else np.zeros(rows, "U1")
        rejected = {}
        for key, name in self.flags:
            flag = as_floats(chunk[name], name, np.float64)
            rejected[f"{name} {RULES[key].fault}"] = np.isfinite(flag) & RULES[key].rejects(np.nan_to_num(flag))
            if key in ("VIPERS", "zCOSMOS"):
                names = np.where((flag > 0) & (flag // 10 % 10 == 1), "qso", names)  # 13 or 213 has broad lines
        found = Redshifts(np.where(has_redshift(z), z, np.nan).astype(np.float32), names, rejected)
        return self._for_galaxies(found, self.no_quasar.read(chunk), chunk) if self.no_quasar else found

    def _for_galaxies(self, usual: Redshifts, other: Redshifts, chunk: Chunk) -> Redshifts:
        """The `other` fit, without quasar templates, in each row that has one and is not a quasar.

        A sound quasar fit stands if the object was not targeted as a galaxy. Where the table does not say, it stands
        only if the other fit is flagged.
        """
        quasar = usual.classes() == "qso"
        quasar &= ~np.isin(class_names(chunk[self.target]), GALAXY_TARGETS) if self.target else ~other.sound()
        use = np.isfinite(other.z) & (other.z != 0) & ~quasar  # SDSS-I and II have zeros there
        rejected = {
            why: np.where(use, other.rejected.get(why, False), usual.rejected.get(why, False))
            for why in usual.rejected | other.rejected
        }
        names = np.where(use, other.names, usual.names)
        return Redshifts(np.where(use, other.z, usual.z), np.where(use & (names == "qso"), "", names), rejected)


def _photometric_sign(source: Source, name: str, z: np.ndarray) -> str | None:
    """Why a column with these values seems to hold photometric redshifts, if it does."""
    lower = name.lower()
    if "spec" in lower or "true" in lower or (lower == "z_best" and _find(source, "zwarn_best")):
        return None
    if lower in ESTIMATES or re.search(PHOTOMETRIC_NAME, lower):
        return "its name says so"
    description = source.fields[name].description.lower()
    if re.search(r"photo-?z|photometric|\bphot\b", description) and "spec" not in description:
        return "its description says so"
    if error := _find(source, f"{name}_err", f"{name}err", f"{name}_error", f"e_{name}", f"{name}_std"):
        with suppress(CubanzError):
            errors = _first_values(source, error)
            errors = errors[(errors > 0) & (errors < 9)]
            if len(errors) and np.median(errors) > PHOTOMETRIC_ERROR:
                return f"{error} is typically {np.median(errors):.2g}"
    if fit := _find(source, f"{name}_l68", f"{name}_u68", "photoerrorclass", "odds"):
        return f"it comes with {fit}"
    hundredths = 100 * z[z > 0]
    if len(hundredths) >= FEWEST_ON_GRID and np.all(np.abs(hundredths - np.rint(hundredths)) < 1e-3):
        return "all its values are multiples of 0.01"
    return None


def refuse_if_photometric(source: Source, name: str, z: np.ndarray) -> None:
    """Raises CubanzError if the column `name`, which the user did not choose, seems to hold photometric redshifts."""
    if sign := _photometric_sign(source, name, z):
        raise CubanzError(
            f"Column {name} of {source.label} looks like photometric redshifts: {sign}. Name the column of "
            f"spectroscopic ones with {option('redshift')}, even if it is this one."
        )


def warn_if_photometric(source: Source, name: str, z: np.ndarray) -> None:
    """Warns if the column `name`, whose values are `z`, seems to hold photometric redshifts."""
    if sign := _photometric_sign(source, name, z):
        warn(
            "Column %s of %s looks like photometric redshifts: %s. They are taken as true, so their errors pass "
            "unseen into models and scores. Name a column of spectroscopic redshifts with %s.",
            name,
            source.label,
            sign,
            option("redshift"),
        )
