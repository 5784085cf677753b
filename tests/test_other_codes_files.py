"""EAZY's and Le PHARE's filter files, translate files and spectra."""

import numpy as np
import pytest
from astropy.table import Table

import cubanz
from cubanz import CubanzError
from cubanz.catalog.describe import describe_catalog
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.sed.curves import Curve
from cubanz.sed.filters import load_filters, mean_wavelengths
from cubanz.sed.libraries import load_library
from cubanz.sed.synthetic import FilterGrid, extended

CENTRES = (8000, 4000, 12000, 6000)
Z = np.array([0.2, 0.5, 0.8, 1.1])
TRANSLATE = (
    "f_a F1\ne_a E1\nf_b F2\ne_b E2\nf_c F3\ne_c E3 2.5\n\nf_d F4 # a comment\ne_d E4\nabsent F9\ntruth z_spec\n"
)
QUICK = {"learn": False, "simulate": False, "z_max": 1.5}


def box(centre):
    return list(zip(centre * np.array([0.85, 0.9, 1.1, 1.15]), (0, 1, 1, 0), strict=True))


FILTER_RES = "".join(
    f"  4 box {centre}\n" + "".join(f"{at} {w} {r}\n" for at, (w, r) in enumerate(box(centre), 1)) for centre in CENTRES
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "FILTER.RES").write_text(FILTER_RES)
    (tmp_path / "zphot.translate").write_text(TRANSLATE)


def catalogue(value="f_{}", error="e_{}", bands="abcd"):
    """An elliptical galaxy at each of Z, through the four filters."""
    grid = FilterGrid([Curve.of("", *np.transpose(box(centre))) for centre in CENTRES], Z, absorption=None)
    fluxes = 100 * grid.models(grid.binned(load_library("cww:1")), age_limit=False)[:, 0]
    table = Table({"truth": Z})
    for band, flux in zip(bands, fluxes.T, strict=True):
        table[value.format(band)] = flux
        table[error.format(band)] = flux / 100
    return table


def test_a_model_reads_a_translated_catalogue_without_the_files(tmp_path):
    table = catalogue()
    options = {"filters": "FILTER.RES", "translate": "zphot.translate", "unit": "uJy"}
    cubanz.create("hyperz-cww", **QUICK).fit(table, **options).save("my.cubanz")
    (tmp_path / "FILTER.RES").unlink()
    (tmp_path / "zphot.translate").unlink()
    model = cubanz.load("my.cubanz")
    assert model.bands == ("b", "d", "a", "c")
    np.testing.assert_allclose(model.predict(table)["z_phot"], Z, atol=0.011)
    assert model.evaluate(table)["rows"] == len(Z)


def test_numbered_columns_need_no_translate_file():
    table = catalogue("F{}", "E{}", "1234")
    model = cubanz.create("hyperz-cww", **QUICK).fit(table, filters="FILTER.RES", unit="uJy")
    assert model.bands == ("2", "4", "1", "3")
    np.testing.assert_allclose(model.predict(table)["z_phot"], Z, atol=0.011)


def test_a_translate_file_decides_the_bands_and_scales_errors(tmp_path):
    table = catalogue()
    table["f_F150W"] = table["e_F150W"] = table["F7"] = table["E7"] = table["F8"] = 1.0
    found = describe_catalog(table, translate="zphot.translate")
    assert found["values"] == ["f_a", "f_b", "f_c", "f_d", "F7"]
    assert [group["columns"] for group in found["left_out"]] == [["F8"], ["f_F150W"]]
    assert found["redshift"] == "truth"
    assert "zero point of 25" in found["assumed"][0]
    options = ColumnOptions.of({"translate": "zphot.translate", "unit": "uJy", "bands": "a,b,c"})
    photometry = read_sample(catalogue(), options).photometry
    np.testing.assert_allclose((photometry.error / photometry.flux)[:, 0], [0.01, 0.01, 0.025], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("zphot.translate", "f_b F2", "f_b", "zphot.translate, line 3: give a column"),
        ("zphot.translate", "2.5", "much", "line 6: give a column"),
        ("zphot.translate", "2.5", "-1", "line 6: the factor"),
        ("zphot.translate", "F2", "F2O", "line 3: F2O is no filter's number"),
        ("zphot.translate", "f_b F2", "f_a F2", "line 3: an earlier line"),
        ("zphot.translate", "F1\ne_a E1", "F5\ne_a E5", "band a has the filter F5, but FILTER.RES holds only 4"),
        ("zphot.translate", "_", "x", "gives no columns"),
        ("FILTER.RES", "4 box 8000", "3 box", "line 5: filter 2 must begin.*count of rows in line 1"),
        ("FILTER.RES", "4 box 8000", "5 box", "line 7: filter 2 must begin.*count of rows in line 1"),
        ("FILTER.RES", "4 box 6000", "9 box", "line 16: filter 4 should have 9 rows"),
        ("FILTER.RES", "7200.0", "x", "line 3: a row of filter 1"),
        ("FILTER.RES", "7200.0", "nan", "line 1: filter 1 must hold"),
        ("FILTER.RES", FILTER_RES, "", "holds no filters"),
    ],
    ids=lambda text: text[:15],
)
def test_a_broken_file_is_named_with_the_place(tmp_path, name, old, new, message):
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(CubanzError, match=message):
        cubanz.create("bpz", **QUICK).fit(catalogue(), filters="FILTER.RES", translate="zphot.translate", unit="uJy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": "FILTER.RES"}, "Nothing says which filters.*translate="),
        ({"translate": "zphot.translate"}, "Give EAZY's FILTER.RES"),
        ({"translate": "zphot.translate", "values": "f_{band}"}, "Leave out values="),
        ({"translate": "nothing"}, "Cannot read the translate file nothing"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(CubanzError, match=message):
        cubanz.create("bpz", **QUICK).fit(catalogue(), unit="uJy", **options)


def test_energy_responses_become_responses_per_photon(tmp_path):
    wavelengths = np.linspace(4000, 8000, 200)
    rows = "".join(f"{wavelength} 1 1\n" for wavelength in wavelengths)
    (tmp_path / "lephare.dat").write_text(f"# 1\n# 200 hsc/wide.pb 0 1\n{rows}")
    (tmp_path / "curves").mkdir()
    (tmp_path / "curves" / "wide.pb").write_text(rows)
    for filters in ("lephare.dat", "energy:curves", "wide=energy:curves/wide.pb"):
        assert mean_wavelengths(load_filters(filters, ["wide"])) == pytest.approx([4000 / np.log(2)], rel=1e-4)
    assert mean_wavelengths(load_filters("curves", ["wide"])) == pytest.approx([6000])


def test_each_redshift_uses_its_own_spectrum(tmp_path):
    folder = tmp_path / "eazy" / "templates" / "set"
    folder.mkdir(parents=True)
    wave = np.geomspace(500, 30000, 500)
    table = Table({"wave": wave, "flux": np.transpose([wave**-2, wave**-1])}, meta={"NZ": 2, "Z0": 0.0, "Z1": 1.2})
    table.write(folder / "one.fits")
    (folder / "list.param").write_text("1 templates/set/one.fits 1.0\n" * 2)
    grid = FilterGrid(load_filters("FILTER.RES", ["2", "1"]), Z, absorption=None)
    templates = grid.binned(load_library(str(folder / "list.param"))).interpolated(1, in_log=False)
    fluxes = grid.models(templates.reddened(np.zeros(1), grid.rest), age_limit=False)
    np.testing.assert_allclose(fluxes[..., 1] / fluxes[..., 0], np.repeat([[1], [1], [2], [2]], 3, axis=1), rtol=1e-3)
    np.testing.assert_array_equal(templates.energy_at(1), templates.energy)
    del table.meta["Z1"]
    table.write(folder / "one.fits", overwrite=True)
    with pytest.raises(CubanzError, match=r"list.param, line 1.*no redshift Z1"):
        load_library(str(folder / "list.param"))


@pytest.mark.parametrize("name", ["cww", "cwwsb4:6", "poggianti"])
def test_spectra_are_extended_only_beyond_their_end(name):
    library = load_library(name)
    assert extended(library, load_filters("sdss", "ugriz"), 0)[1] == ""
    irac = load_filters("irac", ["ch3", "ch4"])
    longer, note = extended(library, irac, 0)
    assert library[0].name in note
    for old, new in zip(library, longer, strict=True):
        np.testing.assert_array_equal(new.value[: len(old.value)], old.value)
    grid = FilterGrid(irac, np.zeros(1), absorption=None)
    fluxes = grid.models(grid.binned(longer), age_limit=False)[0]
    np.testing.assert_allclose(fluxes[:, 1] / fluxes[:, 0], (7.87 / 5.73) ** -1.7, rtol=0.03)


def test_a_preset_takes_jwst_bands_by_name_and_says_what_it_extended():
    bands = ("f090w", "f150w", "f277w", "f444w")
    model = cubanz.create("bpz", **QUICK).fit(catalogue(bands=bands), unit="uJy")
    assert model.bands == bands
    assert "from 2.6 to 10 µm" in str(model.info())
