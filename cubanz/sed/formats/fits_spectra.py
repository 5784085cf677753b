"""EAZY's spectra in FITS tables, which may change with redshift."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import CubanzError
from ...io.files import reading
from ..curves import Curve, angstroms


def read_fits_spectrum(path: Path, to_angstrom: float = 1, age: float = 0) -> Curve:
    """The columns `wave` and `flux`. A vector of fluxes holds a spectrum for each of the header's Z0, Z1 and so on."""
    from astropy import units
    from astropy.io import fits

    with reading(path.name), fits.open(path, memmap=False) as hdus:
        table = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if table is None or not {"wave", "flux"} <= {name.lower() for name in table.columns.names}:
            raise CubanzError(f"{path} must have a table with the columns wave and flux.")
        unit = table.columns["wave"].unit
        wavelength = np.asarray(table.data["wave"], float) * (angstroms(unit, path) if unit else to_angstrom)
        fluxes = np.atleast_2d(np.asarray(table.data["flux"], float).T)
        if units.Unit(table.columns["flux"].unit or "", parse_strict="silent").is_equivalent(units.Jy):
            fluxes = fluxes / wavelength**2
        redshifts = [table.header.get(f"Z{index}") for index in range(len(fluxes))]
    spectra = [Curve.of(path.stem, wavelength, flux, age) for flux in fluxes]
    if len(spectra) == 1:
        return spectra[0]
    if lacking := [index for index, z in enumerate(redshifts) if not isinstance(z, int | float)]:
        raise CubanzError(f"{path} holds {len(spectra)} spectra, but its header has no redshift Z{lacking[0]}. Add it.")
    return replace(spectra[0], by_redshift=tuple(zip(redshifts, spectra, strict=True)))
