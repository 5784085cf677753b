"""Spectral templates, in F_λ: the bundled sets, and the user's own in the formats of BPZ, Le PHARE, EAZY or FITS."""

import re
from pathlib import Path

import numpy as np

from ..errors import CubanzError, listed
from ..io.files import reading
from .curves import Curve, bundled_spectra, read_text
from .formats.fits_spectra import read_fits_spectrum

BUNDLED = ("cww", "cwwsb4", "poggianti", "lrg", "kcorrect", "fsps")


def load_library(templates: str) -> list[Curve]:
    """A bundled set, `bc03`, or a path. `cwwsb4:6` is the first six of that set."""
    name, _, count = templates.lower().partition(":")
    if name in BUNDLED and re.fullmatch(r"([1-9]\d*)?", count):
        return bundled_spectra(name)[: int(count) if count else None]
    if templates.lower() == "population":
        from .population_templates import population_library

        return population_library()
    if templates.lower() == "bc03":
        from .bc03 import star_formation_histories

        return star_formation_histories()
    path = Path(templates).expanduser()
    if not path.is_file():
        raise CubanzError(
            f"The templates {templates} are no file and no set. Give a list of spectra, a FITS grid, or one "
            f"of {listed([*BUNDLED, 'population', 'bc03'])}."
        )
    return _fits_grid(path) if _is_fits(path) else _listed_spectra(path)


def _is_fits(path: Path) -> bool:
    return bool(re.search(r"\.fits?(\.gz)?$", path.name.lower()))


def _fits_grid(path: Path) -> list[Curve]:
    from astropy.io import fits

    with reading(path.name), fits.open(path, memmap=False) as hdus:
        if not ("TEMPLATES" in hdus and "WAVELENGTH" in hdus):
            raise CubanzError(f"{path} must have the HDUs TEMPLATES (name, flux and any age_gyr) and WAVELENGTH.")
        rows, wavelength = hdus["TEMPLATES"].data, hdus["WAVELENGTH"].data
        wavelength = np.ravel(wavelength.field(0) if wavelength.dtype.names else wavelength)
        if not len(rows) or rows["flux"].shape[1:] != wavelength.shape:
            raise CubanzError(f"Each flux in {path} must have one value for each of its {len(wavelength)} wavelengths.")
        ages = rows["age_gyr"].tolist() if "age_gyr" in map(str.lower, rows.names) else [0] * len(rows)
        names = [f"{name}_{age:.3g}Gyr" if age else str(name) for name, age in zip(rows["name"], ages, strict=True)]
        return [
            Curve.of(name, wavelength, flux, age) for name, flux, age in zip(names, rows["flux"], ages, strict=True)
        ]


def _listed_spectra(path: Path) -> list[Curve]:
    """A line names a file. In EAZY's lists a number comes before it, and a wavelength factor and an age after."""
    spectra = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        eazy = len(words) > 1 and words[0].isdigit()
        # EAZY's paths start above its folder templates/, and its lists lie in that folder or one below.
        places = [folder / words[eazy] for folder in path.absolute().parents[:3]]
        found = next((place for place in places if "\0" not in words[eazy] and place.is_file()), None)
        if found is None:
            raise CubanzError(
                f"{path}, line {number}: there is no spectrum {words[eazy][:80]!r} in "
                f"{listed(p.parent for p in places)}."
            )
        read = read_fits_spectrum if _is_fits(found) else Curve.read
        try:
            spectra.append(read(found, *[float(word) for word in words[2:4] if eazy]))
        except ValueError as error:
            raise CubanzError(f"{path}, line {number}: {error}") from error
    if not spectra:
        raise CubanzError(f"{path} names no spectra. Give one file on each line.")
    return spectra
