"""Functions of wavelength: spectra and filter responses."""

import warnings
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import CubanzError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CubanzError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@dataclass(frozen=True)
class Curve:
    name: str
    wavelength: np.ndarray
    value: np.ndarray
    age: float = 0  # in Gyr, for a spectrum that has one
    # For a spectrum that changes with redshift, each redshift and its spectrum. The curve itself is the first.
    by_redshift: tuple[tuple[float, "Curve"], ...] = ()

    @classmethod
    def of(cls, name: str, wavelength: np.ndarray, value: np.ndarray, age: float = 0) -> Self:
        """In order of wavelength, with nothing negative."""
        wavelength, value = np.asarray(wavelength, float), np.asarray(value, float)
        order = np.argsort(wavelength, kind="stable")
        order = order[wavelength[order] > 0]
        if len(order) < 2 or not (
            np.isfinite(wavelength).all() and np.isfinite(value).all() and value[order].max() > 0
        ):
            raise CubanzError(f"{name} must hold two or more wavelengths, with finite values that are not all zero.")
        return cls(name, wavelength[order], np.maximum(value[order], 0), age)

    @classmethod
    def read(cls, path: Path, to_angstrom: float = 1, age: float = 0) -> Self:
        """The first two columns of a text file."""
        from ..io.files import open_source
        from ..io.values import as_floats

        source = open_source(path)
        if len(source.names) < 2:
            raise CubanzError(f"{path} must have two columns: the wavelength in Å, and then the value.")
        pieces = list(source.chunks(source.names[:2]))
        wavelength, value = (
            np.concatenate([as_floats(p[name], name, np.float64) for p in pieces]) for name in source.names[:2]
        )
        known = ~(np.isnan(wavelength) & np.isnan(value))
        if unit := source.fields[source.names[0]].unit:
            to_angstrom *= angstroms(unit, path)
        return replace(cls.of(str(path), wavelength[known] * to_angstrom, value[known], age), name=path.stem)

    def at(self, z: float) -> "Curve":
        """The spectrum whose redshift is nearest, as in EAZY."""
        return min(self.by_redshift, key=lambda pair: abs(pair[0] - z))[1] if self.by_redshift else self

    def per_photon(self) -> Self:
        """The response per photon of a filter whose response is per unit of energy."""
        return replace(self, value=self.value * self.wavelength[self.value.argmax()] / self.wavelength)

    def binned(self, edges: np.ndarray) -> np.ndarray:
        """The integral over each bin, so that a narrow line is never missed."""
        points = np.union1d(self.wavelength, edges.clip(*self.wavelength[[0, -1]]))
        values = np.interp(points, self.wavelength, self.value)
        total = np.concatenate([[0], np.cumsum(np.diff(points) * (values[1:] + values[:-1]) / 2)])
        return np.maximum(np.diff(np.interp(edges, points, total)), 0)


def angstroms(unit: str, path: Path) -> float:
    """How many Å the unit of a file's wavelengths is."""
    from astropy import units

    try:
        with warnings.catch_warnings(action="ignore"):
            return float(units.Unit(unit).to(units.AA))
    except ValueError as error:
        raise CubanzError(
            f"The first column of {path} is in {unit}, which is not a length. Give wavelengths in Å."
        ) from error


def bundled_spectra(name: str) -> list[Curve]:
    """The galaxy spectra of one bundled set, in F_λ."""
    with (files("cubanz") / "data" / "templates.npz").open("rb") as file, np.load(file) as bundle:
        return [Curve.of(key.partition("/")[2], *bundle[key]) for key in bundle if key.startswith(name + "/")]
