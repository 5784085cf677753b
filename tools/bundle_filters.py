"""Rebuilds cubanz/data/filters.npz, and the table of every known filter's wavelength in cubanz/data/bands.json.

Usage: pip install astro-sedpy==0.4.1 kcorrect==5.1.9
       python tools/bundle_filters.py
"""

import json
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from astropy.io import ascii
from sedpy.observate import Filter

from cubanz.sed.curves import Curve
from cubanz.sed.filters import SETS, mean_wavelength

DATA = Path(__file__).parents[1] / "cubanz" / "data"
# Each set's prefixes among the files of sedpy.
SEDPY_SETS = {
    "acs": "acs_wfc_", "wfc3": ("wfc3_ir_", "wfc3_uvis_"), "jwst": "jwst_", "niriss": "jwst_niriss_",
    "vista": "vista_vircam_", "irac": "spitzer_irac_", "suprimecam": "subaru_suprimecam_", "roman": "roman_wfi_",
    "wfcam": "ukirt_wfcam_", "wircam": "cfht_wircam_", "newfirm": "mayall_newfirm_", "isaac": "vlt_isaac_",
}  # fmt: skip
MOST_POINTS = 400
FAINTEST = 1e-4  # of a curve's peak; the wings beyond are cut


def thinned(curve: Curve) -> np.ndarray:
    """Two rows: at most MOST_POINTS wavelengths, and the mean response around each, with a zero at both ends."""
    first, last = curve.wavelength[curve.value > FAINTEST * curve.value.max()][[0, -1]]
    edges = np.linspace(first, last, MOST_POINTS - 1)
    centres = np.r_[2 * edges[0] - edges[1], (edges[1:] + edges[:-1]) / 2, 2 * edges[-1] - edges[-2]]
    return np.array([centres, np.r_[0, curve.binned(edges) / np.diff(edges), 0]], np.float32)


def main() -> None:
    sedpy, kcorrect, speclite = map(distribution, ("astro-sedpy", "kcorrect", "speclite"))
    (DATA / "LICENSE.sedpy").write_text(sedpy.read_text("licenses/LICENSE"))
    curves = {}
    for group, prefixes in SEDPY_SETS.items():
        for prefix in np.atleast_1d(prefixes):
            for path in sorted(Path(sedpy.locate_file("sedpy/data/filters")).glob(f"{prefix}*.par")):
                name, _, rest = path.stem.removeprefix(prefix).partition("_")
                if not rest or rest.isdigit():
                    found = Filter(path.stem)
                    curves[f"{group}/{name}"] = Curve.of(name, found.wavelength, found.transmission)
    for path in sorted(Path(kcorrect.locate_file("kcorrect/data/responses")).glob("wfpc2_*.dat")):
        table = ascii.read(path, format="fixed_width")
        curves[path.stem.replace("_", "/")] = Curve.of(path.stem, table["lambda"], table["pass"])
    arrays = {name: thinned(curve) for name, curve in curves.items()}
    np.savez_compressed(DATA / "filters.npz", **arrays)
    curves = {name: Curve.of(name, *array) for name, array in arrays.items()}
    for group, (source, _) in SETS.items():
        for path in sorted(Path(speclite.locate_file("speclite/data/filters")).glob(f"{source}-*.ecsv")):
            curves[f"{group}/{path.stem.partition('-')[2]}"] = Curve.read(path)
    wavelengths: dict[str, dict[str, int]] = {}
    for key, curve in curves.items():
        group, _, name = key.partition("/")
        wavelengths.setdefault(group, {})[name] = round(mean_wavelength(curve))
    (DATA / "bands.json").write_text(json.dumps(wavelengths) + "\n")


if __name__ == "__main__":
    main()
