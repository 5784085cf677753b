"""Our template fits beside the answers of the real BPZ, Le PHARE and EAZY, in CUBANZ_DATA/sed."""

import numpy as np
import pytest
from astropy.table import Table

import cubanz
from cubanz.sed.curves import Curve
from cubanz.sed.libraries import load_library

# Run: (preset, settings, our column)
RUNS = {
    "bpz_prior": ("bpz", {}, "z_phot"),
    "bpz_flat": ("bpz", {"prior": "flat"}, "z_phot"),
    "bpz_ml": ("bpz", {}, "z_ml"),
    "lephare_cww": ("lephare", {"templates": "cww"}, "z_phot"),
    "lephare_poggianti": ("lephare", {}, "z_phot"),
    "lephare_bc03": ("hyperz-bc", {"filter_cut": 0.01, "age_limit": False}, "z_phot"),
    "lephare_bc03_agecut": ("hyperz-bc", {"filter_cut": 0.01}, "z_phot"),
    "lephare_cwwsb": ("lephare", {"templates": "cwwsb4:6"}, "z_phot"),
    "eazy_cwwsb": ("hyperz-cww", {"templates": "cwwsb4:6", "z_min": 0.01}, "z_phot"),
}
IN_HDFN = ["bpz_prior", "bpz_flat", "bpz_ml", "lephare_cwwsb", "eazy_cwwsb"]
CASES = [(name, run) for name in ("stripe82", "boss", "twoslaq") for run in RUNS if run != "lephare_cwwsb"]


def hdfn(data):
    return Table.read(data / "sed/hdfn/hdfn_fs99_eazy.cat", format="ascii.commented_header")


@pytest.mark.parametrize(("name", "run_name"), CASES + [("hdfn", run) for run in IN_HDFN])
def test_agreement(data, name, run_name):
    preset, settings, column = RUNS[run_name]
    settings = settings | ({"templates": data / "sed/bc03_8x50.fits"} if preset == "hyperz-bc" else {})
    table, filters = hdfn(data) if name == "hdfn" else Table.read(data / f"catalogues/{name}_test.fits"), "sdss"
    if name == "hdfn":
        filters, settings = data / "sed/hdfn/filters", settings | {"z_max": 6}
        for flux in (c for c in table.columns.values() if c.name.startswith("f_") and preset == "bpz"):
            flux[:] = np.maximum(flux, 0)  # as BPZ does
    if name == "twoslaq":
        settings |= {"error_floor": 0}
        for band in "ugriz":
            table[f"mag_err_{band}"] = 0.3 if band == "u" else 0.05
    ours = (
        cubanz.create(preset, learn=False, simulate=False, **settings)
        .fit(table, filters=filters)
        .predict(table)[column]
    )
    theirs = Table.read(data / f"sed/peer_answers/{name}.fits")[f"z_{run_name}"]
    assert np.mean(np.abs(np.array(ours) - np.array(theirs)) < 0.0201) >= (0.93 if name == "hdfn" else 0.99)


@pytest.mark.parametrize(
    ("preset", "settings", "nmad", "peer"),
    [("bpz", {"z_max": 6}, 0.058, "bpz_prior"), ("deep-field", {}, 0.042, "eazy_cwwsb")],
)
def test_hubble_deep_field(data, preset, settings, nmad, peer):
    """We have no more outliers than the real program, but for one galaxy that may lie near the cut."""
    path = data / "sed/hdfn/hdfn_fs99_eazy.cat"
    scores = (
        cubanz.create(preset, learn=False, simulate=False, **settings)
        .fit(path, filters=data / "sed/hdfn/filters")
        .evaluate(path)
    )
    z = np.array(hdfn(data)["z_spec"])
    their_z = np.array(Table.read(data / "sed/peer_answers/hdfn.fits")[f"z_{peer}"])
    their_outliers = np.sum(np.abs(their_z - z)[z > 0] > 0.15 * (1 + z[z > 0]))
    assert scores["rows"] == np.sum(z > 0) == 114
    assert scores["nmad"] <= nmad
    assert round(scores["rows"] * scores["outliers"]) <= their_outliers + 1


@pytest.mark.parametrize(
    "name", ["bpz/three.list", "lephare/CWW_KINNEY/CWW_MOD.list", "eazy/templates/eazy_v1.0.spectra.param"]
)
def test_other_codes_lists(data, name):
    path = data / "sed/formats" / name
    library = load_library(str(path))
    assert len(library) == 3
    for curve in library:
        plain = Curve.of("", *np.loadtxt(next(path.parent.rglob(curve.name + ".*"))).T[:2])
        np.testing.assert_array_equal([curve.wavelength, curve.value], [plain.wavelength, plain.value])
