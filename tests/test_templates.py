import inspect
import runpy
from pathlib import Path

import h5py
import numpy as np
import pytest
import speclite.filters
from astropy.io import fits
from astropy.table import Table
from sky import as_fluxes, assert_same, galaxies, renamed

import cubanz
from cubanz import CubanzError, Flag
from cubanz.methods.registry import METHODS
from cubanz.photometry import AB_ZERO_POINT, Photometry
from cubanz.sed.absorption import madau
from cubanz.sed.curves import Curve
from cubanz.sed.filters import load_filters
from cubanz.sed.libraries import load_library
from cubanz.sed.physics import calzetti
from cubanz.sed.priors import galaxy_kinds
from cubanz.sed.synthetic import FilterGrid
from cubanz.templatefit.build import build_model
from cubanz.templatefit.settings import TemplateSettings

SDSS = speclite.filters.load_filters("sdss2010-*")
RAW = {"learn": False, "simulate": False}


def speclite_magnitudes(curve, z):
    wavelength = np.geomspace(2000, 12000, 4000)
    return np.array(
        list(SDSS.get_ab_magnitudes(np.interp(wavelength / (1 + z), curve.wavelength, curve.value), wavelength)[0])
    )


def synthetic(library, rows, seed=0, error=0.02, tilt=0.0):
    """Galaxies made by speclite, not by our own grid. `tilt` bends their spectra away from the templates."""
    rng, redshifts = np.random.default_rng(seed), np.linspace(0.08, 0.72, 17)
    curves = [
        Curve(c.name, c.wavelength, c.value * (1 + tilt * np.sin(9 * np.log(c.wavelength))))
        for c in load_library(library)[:3]
    ]
    known = np.array([[speclite_magnitudes(curve, z) for z in redshifts] for curve in curves])
    kind, node = rng.integers(len(curves), size=rows), rng.integers(len(redshifts), size=rows)
    colours = known[kind, node] - known[kind, node, 2:3] + rng.normal(0, error, (rows, 5))
    table = Table(colours + rng.uniform(19, 22, (rows, 1)), names=[f"mag_{band}" for band in "ugriz"])
    table.update({f"mag_err_{band}": np.full(rows, error) for band in "ugriz"} | {"redshift": redshifts[node]})
    return table


@pytest.mark.parametrize("library", ["cww", "cwwsb4:6", "poggianti:3"])
def test_synthetic_colours_agree_with_speclite(library):
    z, curves = np.array([0.0, 0.37, 1.1]), load_library(library)
    grid = FilterGrid(load_filters("sdss", "ugriz"), z, absorption=None)
    ours = -2.5 * np.log10(grid.models(grid.binned(curves), age_limit=False))
    theirs = np.array([[speclite_magnitudes(curve, shift) for curve in curves] for shift in z])
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=0.004)


def test_physics():
    # At z = 3, just short of Lyman alpha the depth is 0.0036 × 4^3.46; and k(V) is R_V = 4.05.
    np.testing.assert_allclose(madau(np.array([1300, 1215.99]), np.array([3.0]))[0], [1, np.exp(-0.436)], atol=1e-3)
    assert madau(np.array([700.0]), np.array([3.0])) < 0.05
    np.testing.assert_allclose(calzetti(np.array([5500, 1500.0])), [4.05, 10.33], atol=0.01)
    assert list(galaxy_kinds(load_library("cwwsb4"))) == [0, 1, 1, 2, 2, 2, 2, 2]


PRESETS = {
    "hyperz-cww": "cww",
    "sdss-lrg": "lrg",
    "bpz": "cwwsb4",
    "lephare": "poggianti",
    "zebra": "cwwsb4",
    "deep-field": "lrg",
}
EXTRAS = {"hyperz-cww": ["z_lo_chi2", "z_hi_chi2"], "bpz": ["z_ml", "z_lo90", "z_hi90"], "lephare": ["prob"]}
EXTRAS["deep-field"] = ["chi2_star", "chi2_qso"]


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_recover_redshifts(preset, notes):
    table = synthetic(PRESETS[preset], 200)
    table["mag_u"][::9] = np.nan
    model = cubanz.create(preset, **RAW).fit(table, filters="sdss")
    result = model.predict(table)
    assert "Redshift grid: 0 to" in notes.text and result.colnames[10:] == ["chi2", "template", *EXTRAS.get(preset, [])]
    assert np.median(np.abs(result["z_phot"] - table["redshift"])) < (0.04 if preset == "deep-field" else 0.02)
    assert np.mean(result["flags"] & (Flag.POOR_FIT | Flag.GRID_EDGE) > 0) < 0.03
    rows = np.random.default_rng(0).integers(200, size=70)
    assert result[rows].as_array().tobytes() == model.predict(table[rows]).as_array().tobytes()
    assert len(model.predict(table[:0])) == len(model.predict_pdf(table[:0])) == 0


def test_flags_and_non_detections():
    table = synthetic("cww:1", 300)
    model = cubanz.create("hyperz-cww", z_max=0.5, **RAW).fit(table[:0], filters="sdss")
    assert np.mean(model.predict(table[np.abs(table["redshift"] - 0.562) < 0.01])["flags"] & Flag.GRID_EDGE > 0) > 0.8
    rows = table[[np.abs(table["redshift"] - 0.3).argmin()] * 5]
    rows["mag_r"][1] += 1
    rows["mag_u"][2:4], rows["mag_err_u"][2:4] = 99, rows["mag_u"][0] + [-2, 4]
    for band in "ugr":
        rows[f"mag_{band}"][4] = -99
    result = model.predict(rows)
    assert list(result["flags"] & ~16) == [0, 32, 8, 40, 5] and list(result["template"][[0, 4]]) == ["E", ""]
    assert abs(result["z_phot"][2] - result["z_phot"][0]) < 0.02


@pytest.mark.parametrize(
    ("preset", "step", "change"),
    [
        ("lephare", "zero_points", {}),
        ("sdss-lrg", "template_repair", {"tilt": 0.25}),
        ("zebra", "template_repair", {"tilt": 0.25}),
        ("bpz", "redshift_prior", {"error": 0.2}),
    ],
)
def test_learning_helps_and_calibrates(preset, step, change):
    train, test = (synthetic(PRESETS[preset], 1500, seed, **{"error": 0.04} | change) for seed in (1, 2))
    for table in (train, test) if preset == "lephare" else ():
        table["mag_g"] += 0.2
    plain, taught = (
        cubanz.create(preset, learn=learn, simulate=False).fit(train, filters="sdss", threads=1)
        for learn in (False, True)
    )
    assert taught.info()[step].startswith("kept") and step not in plain.info()
    assert (
        taught.evaluate(test)["crps"] < 0.9 * plain.evaluate(test)["crps"]
        and 0.61 < taught.evaluate(test)["coverage68"] < 0.75
    )
    assert cubanz.create(preset, simulate=False).fit(train, filters="sdss", threads=3).hash == taught.hash


def test_a_step_that_does_not_help_is_not_kept_and_missing_errors_are_learnt():
    table = synthetic("poggianti", 1500)
    assert (
        cubanz.create("lephare", filter_cut=0)
        .fit(synthetic("poggianti", 1500, error=0.05), filters="sdss")
        .info()["zero_points"]
        .startswith("not kept")
    )
    table["mag_u"] += np.random.default_rng(1).normal(0, 0.6, 1500)
    model = cubanz.create("lephare", use_errors=False).fit(table, filters="sdss")
    assert model.info()["band_scatter"].startswith("kept") and model.evaluate(table)["nmad"] < 0.02


def test_own_filters_and_templates_are_saved_in_the_model(run):
    table = synthetic("cww", 50)
    table.write("a.fits")
    for folder in ("curves", "lib/spectra"):
        Path(folder).mkdir(parents=True)
    for curve in load_filters("sdss", "ugriz"):
        np.savetxt(f"curves/{curve.name.upper()}.res", np.c_[curve.wavelength, curve.value][::-1], header="A response")
    for curve in load_library("cww"):
        np.savetxt(f"lib/spectra/{curve.name}.sed", np.c_[curve.wavelength / 10, curve.value])
    Path("lib/spectra/all.param").write_text(
        "# list\n" + "".join(f"1 spectra/{c.name}.sed 10 0 1\n" for c in load_library("cww"))
    )
    run(
        *[
            "train",
            "a.fits",
            "-o",
            "m.cubanz",
            "--method",
            "hyperz-cww",
            "--filters",
            "curves",
            "--set",
            "templates=lib/spectra/all.param",
            "--set",
            "learn=no",
        ]
    )
    Path("lib").rename("gone")
    run("predict", "m.cubanz", "a.fits", "-o", "o.fits", "--pdf", "p.hdf5")
    assert_same(
        Table.read("o.fits"),
        cubanz.create("hyperz-cww", learn=False).fit(table, filters="sdss").predict(table),
        tolerance=1e-4,
    )
    with h5py.File("p.hdf5") as file:
        assert (
            file["meta/pdf_name"][0] == b"interp"
            and file["meta/xvals"].shape == (1, 151)
            and file["data/yvals"].shape == (50, 151)
        )


def test_dust_and_the_age_limit(tmp_path):
    wavelength, (old, _, _, young) = np.geomspace(100, 22000, 3000), load_library("cww")
    rows = Table(
        {
            "name": ["old", "young"],
            "age_gyr": [11, 1.0],
            "flux": [np.interp(wavelength, c.wavelength, c.value) for c in (old, young)],
        }
    )
    fits.HDUList(
        [fits.PrimaryHDU(), fits.BinTableHDU(rows, name="TEMPLATES"), fits.ImageHDU(wavelength, name="WAVELENGTH")]
    ).writeto(tmp_path / "g.fits")
    table = synthetic("cww:1", 100)
    limited, free = (
        cubanz.create("hyperz-bc", templates=tmp_path / "g.fits", age_limit=limit, **RAW)
        .fit(table, filters="sdss")
        .predict(table)
        for limit in (True, False)
    )
    assert limited["z_phot"][limited["template"] == "old_11Gyr"].max() == pytest.approx(0.2) and set(
        free["template"]
    ) == {"old_11Gyr"}
    dusty = Curve("", young.wavelength, young.value * 10 ** (-0.4 * 0.3 * calzetti(young.wavelength)))
    magnitudes = speclite_magnitudes(dusty, 0.4)
    one = {f"mag_{band}": [20 + m - magnitudes[2]] for band, m in zip("ugriz", magnitudes, strict=True)}
    row = cubanz.create("hyperz-cww", max_ebv=0.5).fit(one, filters="sdss").predict(one)[0]
    assert (row["template"], row["z_phot"]) == ("Im E(B-V)=0.3", pytest.approx(0.4))


def as_archive(table):
    """AB magnitudes as SDSS's archive would give them. They are fluxes, which have no asinh softening."""
    table = table.copy()
    table["mag_u"] += 0.04
    table["mag_z"] -= 0.02
    return as_fluxes(table, "modelFlux_{band}", "modelFluxIvar_{band}", zero_point=22.5)


@pytest.mark.parametrize("trained_on", ["ab", "archive"])
def test_ab_offsets_belong_to_the_catalogue_that_is_read(trained_on, tmp_path):
    ab = synthetic("cww", 100)
    ab["id"] = ab["ra"] = ab["dec"] = np.arange(100) / 2
    tables = {"ab": ab, "archive": as_archive(ab)}
    right = cubanz.create("bpz", **RAW).fit(ab, filters="sdss").predict(ab)
    cubanz.create("bpz", **RAW).fit(tables[trained_on], filters="sdss").save(tmp_path / "m.cubanz")
    for table in tables.values():
        assert_same(cubanz.load(tmp_path / "m.cubanz").predict(table), right, ("z_mean", "chi2"), tolerance=0.01)


def test_networks_take_archive_photometry_as_read(model, test_set):
    archive = as_fluxes(test_set, "modelFlux_{band}", "modelFluxIvar_{band}", zero_point=22.5)
    assert_same(model.predict(archive), model.predict(test_set), ("z_mean",), tolerance=1e-4)


def grid_end(table, preset="bpz", filters="sdss", target=None, **settings):
    model = cubanz.create(preset, **RAW, **settings).fit(table, filters=filters, target=target)
    return float(model.predict_pdf(table[:1]).z[-1])


def fainter(table, by):
    table = table.copy()
    for band in "ugriz":
        table[f"mag_{band}"] += by
    return table


def test_the_grid_follows_depth_bands_and_spectra():
    shallow = fainter(galaxies(300), -1)
    deep = fainter(shallow, 7)
    assert [grid_end(shallow, preset) for preset in ("bpz", "zebra", "sdss-lrg")] == [1.5, 1, 1]
    assert 2 < grid_end(fainter(shallow, 3.5)) < 4
    # Lyman alpha reaches i at z = 5.2, and r at z = 4.1.
    assert grid_end(deep) == grid_end(shallow, target=deep) == pytest.approx(5.2, abs=0.11)
    assert grid_end(deep["mag_u", "mag_g", "mag_r", "mag_i"]) == pytest.approx(4.1, abs=0.11)
    assert grid_end(deep, z_max=1.5) == 1.5
    shallow["redshift"][0] = 5
    assert grid_end(shallow) == 1.5
    shallow["redshift"][:20] = 3
    assert grid_end(shallow) == pytest.approx(3.3)


def test_a_grid_that_cannot_reach_the_galaxies_goes_as_far_as_it_can(tmp_path):
    deep = fainter(galaxies(50), 6)
    with pytest.warns(cubanz.CubanzWarning, match="grid must end"):
        assert grid_end(deep, "hyperz-cww", z_step=0.001) == pytest.approx(3.999)
    np.savetxt(tmp_path / "flat.sed", [[1500, 1], [20000, 1]])
    (tmp_path / "a.list").write_text("flat.sed")
    with pytest.warns(cubanz.CubanzWarning, match="grid must end"):
        assert 1.5 < grid_end(deep["mag_g", "mag_r", "mag_i"], templates=tmp_path / "a.list") < 1.7


def test_deep_fields_search_agrees_with_fitting_every_redshift():
    table = synthetic("lrg", 200)
    quick, exact = (
        cubanz.create("deep-field", stride=stride, **RAW).fit(table, filters="sdss").predict(table) for stride in (5, 1)
    )
    assert np.percentile(np.abs(quick["z_phot"] - exact["z_phot"]), 90) < 0.01
    assert np.percentile(np.abs(quick["chi2"] - exact["chi2"]), 90) < 0.2


def test_tails_are_what_doubled_errors_would_give():
    table = synthetic("cww", 20)
    narrow, mixed = (
        cubanz.create("hyperz-cww", tails=tails, **RAW).fit(table, filters="sdss").predict_pdf(table)
        for tails in (0.0, 0.25)
    )
    z = np.linspace(0, 1.5, 151)
    broad = narrow.densities**0.25
    expected = 0.75 * narrow.densities + 0.25 * broad / np.trapezoid(broad, z)[:, None]
    np.testing.assert_allclose(mixed.densities, expected, rtol=1e-3)


def test_the_populations_prior_puts_fainter_galaxies_further():
    model = cubanz.create("deep-field", z_max=7, **RAW).fit(synthetic("lrg", 50), filters="sdss").fitted.state
    rows = model.prior.table[model.prior.bins(np.array([16, 20, 24, 28])), :, 0]
    means = np.trapezoid(rows * model.z, model.z) / np.trapezoid(rows, model.z)
    assert (np.diff(means) > 0).all() and means[0] < 0.2 and 1 < means[-1] < 3.5


def test_deep_field_fits_a_dropout_that_has_no_lines():
    """At z = 6, Hβ, [O III] and Hα would lie in the two reddest bands."""
    fluxes = {"f606w": 0, "f115w": 160, "f150w": 160, "f200w": 160, "f277w": 160, "f356w": 160, "f444w": 160}
    table = Table({f"flux_{band}": [float(flux)] for band, flux in fluxes.items()})
    for band in fluxes:
        table[f"flux_err_{band}"] = [3.0]
    result = cubanz.create("deep-field", z_min=5.9, z_max=6.1, **RAW).fit(table, unit="nJy").predict(table)
    assert result["chi2"][0] < 3


def test_deep_field_finds_dropouts(tmp_path):
    rng = np.random.default_rng(0)
    z = np.repeat([9.0, 10, 11, 13], 10)
    table = Table()
    for centre in (90, 115, 150, 200, 277, 356, 444):
        wavelength = 100 * centre * np.linspace(0.88, 1.12, 50)
        np.savetxt(tmp_path / f"F{centre:03}W.dat", np.c_[wavelength, np.r_[0, np.ones(48), 0]])
        table[f"flux_F{centre:03}W"] = 60 * (wavelength > 1216 * (1 + z[:, None])).mean(axis=1) + rng.normal(0, 2, 40)
        table[f"flux_err_F{centre:03}W"] = np.full(40, 2.0)
    result = cubanz.create("deep-field", simulate=False).fit(table, filters=tmp_path, unit="nJy").predict(table)
    assert np.max(np.abs(result["z_phot"] - z) / (1 + z)) < 0.1


@pytest.mark.parametrize("survey", ["stripe82", "boss", "twoslaq"])
def test_the_papers_samples_keep_their_grids(data, survey):
    table = Table.read(data / f"catalogues/{survey}_train.fits")
    assert [grid_end(table, preset) for preset in ("bpz", "sdss-lrg")] == [1.5, 1]


def test_filters_come_from_the_columns_only_where_those_tell():
    table = galaxies(30)
    assert (
        cubanz.create("bpz").fit(renamed(table, "mag_{band}_lsst", "mag_err_{band}_lsst")).info()["filters"] == "lsst"
    )
    archive = cubanz.create("bpz", **RAW).fit(renamed(table, "dered_{band}", "err_{band}")).info()
    assert archive["sdss_to_ab"] == "u -0.04, z +0.02" and archive["prior_magnitude"].startswith("i, held between 20.0")
    with pytest.raises(CubanzError, match=r"do not say which.*filters="):
        cubanz.create("bpz").fit(table)
    with pytest.raises(CubanzError, match="SDSS photometry, but"):
        cubanz.create("bpz").fit(table, filters="sdss").predict(renamed(table, "BDF_MAG_{band}", "BDF_MAG_ERR_{band}"))


@pytest.mark.parametrize(
    ("settings", "filters", "bands", "message"),
    [
        ({}, "sdds", "gri", "Did you mean sdss"),
        ({}, "hsc", "ugr", "no curve for the band u"),
        ({}, "sdss,wise", ["g", "r", "W3"], "do not cover the band W3.*z_min=0."),
        ({"templates": "nothing.list"}, "sdss", "gri", "no file and no set"),
        ({"z_step": 1e-4}, "sdss", "gri", "3 to 4,000"),
        ({"z_min": 2}, "sdss", "gri", "3 to 4,000"),
        ({"interpolate": 100, "max_ebv": 5, "z_step": 0.001}, "sdss", "gri", "over the limit"),
        ({"combine": True, "interpolate": 9}, "sdss", "gri", "limit of 16 for combinations"),
        ({"prior_band": "q"}, "sdss", "gri", "prior_band is q"),
    ],
)
def test_mistakes(settings, filters, bands, message):
    with pytest.raises(CubanzError, match=message):
        cubanz.create("hyperz-cww", **settings).fit(galaxies(5, 0, bands), filters=filters)


def test_few_spectra_do_not_point_to_deep_field(notes):
    with pytest.raises(CubanzError, match=r"20 or more galaxies with spectra\.$"):
        cubanz.ANNz().fit(galaxies(10))
    with pytest.warns(cubanz.CubanzWarning, match="100 spectra are few"):
        cubanz.ANNz(iterations=3).fit(galaxies(100))
    assert "deep-field" not in notes.text


@pytest.mark.parametrize("method", METHODS)
def test_a_signature_shows_the_methods_own_defaults(method):
    model = cubanz.create(method)
    shown = {name: parameter.default for name, parameter in inspect.signature(type(model)).parameters.items()}
    assert shown == vars(model.settings)


@pytest.mark.parametrize(("page", "tables"), [("methods.md", 4), ("templates.md", 2)])
def test_the_manuals_settings_tables_are_up_to_date(page, tables):
    root = Path(__file__).parents[1]
    tool = runpy.run_path(str(root / "tools" / "settings_tables.py"))
    text = (root / "docs" / page).read_text(encoding="utf-8")
    assert len(tool["MARKED"].findall(text)) == tables
    assert tool["updated"](text) == text, "Run python tools/settings_tables.py."


def test_a_model_is_built_from_photometry_and_filters_alone():
    z = np.array([0.1, 0.3, 0.5])
    elliptical = load_library("cww")[0]
    magnitudes = np.array([speclite_magnitudes(elliptical, redshift) for redshift in z]).T
    flux = np.ascontiguousarray(10 ** (0.4 * (AB_ZERO_POINT - 18 - magnitudes + magnitudes[2])), np.float32)
    photometry = Photometry(bands=tuple("ugriz"), flux=flux, error=0.02 * flux, has_errors=True)
    model = build_model(photometry, load_filters("sdss", "ugriz"), TemplateSettings()).model
    _, found = model.run(photometry)
    np.testing.assert_allclose(found["z_phot"], z, atol=0.005)
