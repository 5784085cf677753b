"""Filter curves, in response per photon: speclite's sets, or a folder of the user's."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np

from .._util.names import name_list
from ..bands import match_bands, wavelength
from ..errors import CubanzError, listed, option, suggestion
from ..photometry import Origin
from .curves import Curve

# Short name: (speclite's set, the survey whose photometry that is)
SETS = {
    "sdss": ("sdss2010", "SDSS"), "decam": ("decamDR1", ""), "des": ("decamDR1", "DES"), "hsc": ("hsc2017", "HSC"),
    "lsst": ("lsst2023", "Rubin"), "panstarrs": ("panstarrs", "Pan-STARRS"), "wise": ("wise2010", ""),
    "2mass": ("twomass", ""), "cfht": ("cfht_megacam", ""),
}  # fmt: skip
LEGACY_SETS = {("S",): "decam,wise", ("N",): "BASS,MzLS,wise"}  # by PHOTSYS
TYPICAL_LETTERS = ("fuv", "nuv", "u", "g", "r", "i", "z", "y", "j", "h", "k", "ks", "w1", "w2", "w3", "w4")
TYPICAL_WIDTHS = ((r"\dm$", 0.1), (r"\dn$|nb\d", 0.015), (r"(ia|ib|^j)\d", 0.04))  # in ln(wavelength); else 0.22


def implied_filters(origin: Origin) -> str:
    """The filters of a catalogue whose columns tell its telescope."""
    implied = next((name for name, (_, survey) in SETS.items() if survey and survey == origin.survey), None)
    implied = LEGACY_SETS.get(origin.systems) if origin.survey == "Legacy Surveys" else implied  # type: ignore[arg-type]
    if implied is None:
        raise CubanzError(
            f"Synthetic photometry needs the filter curves of {listed(origin.bands)}, and the columns do not say "
            "which they are. "
            f"Give {option('filters')}: one or more of {listed(SETS)} or speclite's other sets, or a folder of curves."
        )
    return implied


def survey_of(filters: str) -> str:
    """The survey whose photometry this set of filters implies, or an empty string."""
    return SETS.get(filters.lower(), ("", ""))[1]


def _offered(name: str) -> dict[str, Path]:
    if (folder := Path(name).expanduser()).is_dir():
        return {
            path.stem: path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")
        }
    curves = sorted(Path(str(files("speclite") / "data" / "filters")).glob("*-*.ecsv"))
    groups = {path.stem.partition("-")[0].lower() for path in curves}
    group = SETS.get(name.lower(), (name,))[0].lower()
    if group not in groups:
        known = sorted(groups | set(SETS))
        raise CubanzError(
            f"{option('filters')} names {name}, which is no folder and no set.{suggestion(name.lower(), known)} "
            f"The sets: {listed(known)}."
        )
    return {path.stem.partition("-")[2]: path for path in curves if path.stem.lower().startswith(group + "-")}


def load_filters(filters: str, bands: Sequence[str], cut: float = 0) -> list[Curve]:
    """One for each band, from the first set that has it. `cut` trims both ends below that share of the peak."""
    paths: dict[str, Path] = {}
    offered: list[str] = []
    for name in [filters] if Path(filters).expanduser().is_dir() else name_list(filters):
        curves = _offered(name)
        offered += curves
        paths = {band: curves[found] for band, found in match_bands(bands, list(curves)).items()} | paths
    if absent := [band for band in bands if band not in paths]:
        raise CubanzError(
            f"{filters} has no curve for the band {listed(absent)}; it has {listed(offered)}. Add a set or "
            f"a folder to {option('filters')}, with a comma between, or leave the band out with {option('bands')}."
        )
    return [_trimmed(band, Curve.read(paths[band]), cut) for band in bands]


def _trimmed(band: str, curve: Curve, cut: float) -> Curve:
    if curve.wavelength[curve.value.argmax()] < 912:
        raise CubanzError(
            f"The filter of {band} peaks at {curve.wavelength[curve.value.argmax()]:g}. Give wavelengths in Å."
        )
    first, last = np.flatnonzero(curve.value > cut * curve.value.max())[[0, -1]]
    if not cut:
        kept = slice(max(first - 1, 0), last + 2)
        return Curve(band, curve.wavelength[kept], curve.value[kept])
    wavelength = curve.wavelength[first : last + 1]
    return Curve(
        band, np.r_[wavelength[0] - 10, wavelength, wavelength[-1] + 10], np.r_[0, curve.value[first : last + 1], 0]
    )


def mean_wavelengths(filters: Sequence[Curve]) -> np.ndarray:
    """Each filter's wavelength in Å, averaged over its response."""
    return np.array([mean_wavelength(curve) for curve in filters])


def mean_wavelength(curve: Curve) -> float:
    return float(
        np.trapezoid(curve.value * curve.wavelength, curve.wavelength) / np.trapezoid(curve.value, curve.wavelength)
    )


def typical_filters(bands: Sequence[str]) -> list[Curve] | None:
    """A likely curve for each band, from its name alone. None unless every name tells a wavelength.

    The usual letters get the curves of the best known surveys. Any other band gets a box, as wide as its name suggests.
    """
    optical = "lsst" if "y" in map(str.lower, bands) else "sdss"
    curves = []
    for band in bands:
        if (centre := wavelength(band)) is None:
            return None
        if band.lower() in TYPICAL_LETTERS:
            curves += load_filters(f"{optical},2mass,wise,galex", [band])
        else:
            width = next((width for pattern, width in TYPICAL_WIDTHS if re.search(pattern, band.lower())), 0.22)
            curves.append(
                Curve(band, centre * np.exp(width * np.array([-0.55, -0.45, 0.45, 0.55])), np.array([0, 1.0, 1, 0]))
            )
    return curves
