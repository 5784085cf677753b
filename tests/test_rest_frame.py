"""Fits at a fixed redshift: their solver, model fluxes and absolute magnitudes, through every interface."""

from pathlib import Path

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from sky import assert_same, galaxies
from speclite.filters import load_filters

import cubanz
from cubanz.kernels.loader import kernels
from cubanz.sed.population_templates import population_library

BANDS = {band: f"sdss2010-{band}" for band in "ugriz"} | {band: f"twomass-{band}" for band in ("J", "H", "Ks")}
REST = {"U": "bessell-U", "V": "bessell-V", "J": "twomass-J"}
ASKED = {"at_redshift": "redshift", "rest_frame": "U,V", "model_fluxes": True}
ADDED = ["z_fit", "chi2_fit", "rest_U", "rest_V", *(f"model_flux_{band}" for band in "ugriz")]


@pytest.fixture(scope="module")
def fitting():
    return cubanz.CuBANz(simulate=False, committee=1).fit(galaxies(400), filters="sdss")


def ab_magnitudes(names, wavelength, flux):
    """By speclite, of a spectrum in F_λ."""
    return np.array([float(curve.get_ab_magnitude(flux, wavelength)) for curve in load_filters(*names)])


@pytest.fixture(scope="module")
def truth():
    """Noiseless mixtures of two spectra, with their absolute magnitudes."""
    rng = np.random.default_rng(0)
    rest = np.geomspace(1500, 30_000, 6000)
    young, old = (np.interp(rest, c.wavelength, c.value) for c in population_library()[1:6:4])
    z = rng.uniform(0.05, 0.7, 24)
    rows = []
    for redshift, modulus in zip(z, FlatLambdaCDM(70, 0.3).distmod(z).value, strict=True):
        spectrum = young + rng.uniform(0, 3) * old
        spectrum *= 10 ** (0.4 * (ab_magnitudes(["bessell-V"], rest, spectrum)[0] + 21))
        apparent = ab_magnitudes(BANDS.values(), rest * (1 + redshift), spectrum / (1 + redshift)) + modulus
        rows.append([redshift, *apparent, *[0.02] * len(BANDS), *ab_magnitudes(REST.values(), rest, spectrum)])
    names = [*(f"mag_{band}" for band in BANDS), *(f"mag_err_{band}" for band in BANDS)]
    return Table(rows=rows, names=["redshift", *names, *(f"true{band}" for band in REST)])


@given(seed=st.integers(0, 1000), spectra=st.integers(1, 32), bands=st.integers(3, 40))
def test_the_kernel_finds_the_least_chi2(seed, spectra, bands):
    rng = np.random.default_rng(seed)
    grid = rng.random((4, spectra, bands)) * 10 ** rng.uniform(-4, 4, (spectra, 1))
    places = np.r_[rng.uniform(0, 3, 8), np.nan, -1, 3]
    flux = rng.normal(1, 1, (11, bands))
    weight = rng.random((11, bands)) * (rng.random((11, bands)) > 0.2)
    coefficients, fitted = kernels.fit_between_nodes(grid, places, flux, weight)
    assert np.isnan(fitted[8:]).all()
    assert (coefficients[:8] >= 0).all()
    for row, place in enumerate(places[:8]):
        models = grid[int(place)] + place % 1 * (grid[int(place) + 1] - grid[int(place)])
        least = nnls((models * weight[row]).T, flux[row] * weight[row], maxiter=9999)[1]
        assert np.linalg.norm((fitted[row] - flux[row]) * weight[row]) == pytest.approx(least, abs=1e-4)
        np.testing.assert_allclose(coefficients[row] @ models, fitted[row], rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "settings"), [("cubanz", {"committee": 1}), ("deep-field", {"learn": False}), ("bpz", {"learn": False})]
)
@pytest.mark.filterwarnings("ignore::cubanz.CubanzWarning")
def test_known_spectra_give_their_absolute_magnitudes_and_fluxes(truth, method, settings):
    model = cubanz.create(method, simulate=False, **settings).fit(truth, filters="sdss,2mass")
    result = model.predict(truth, at_redshift="redshift", rest_frame=list(REST), model_fluxes=True)
    for band in REST:
        np.testing.assert_allclose(result[f"rest_{band}"], truth[f"true{band}"], atol=0.03)
    for band in BANDS:
        fitted = 31.4 - 2.5 * np.log10(result[f"model_flux_{band}"])
        np.testing.assert_allclose(fitted, truth[f"mag_{band}"], atol=0.03)
    assert "H0 = 70" in result.meta["COSMO"]


def test_the_spectrum_passes_through_the_model_fluxes(fitting, test_set):
    fitter = fitting.fitted.fitter
    reader = fitting.reader(test_set[:1], cubanz.catalog.options.ColumnOptions())
    photometry, _ = reader.convert({name: np.array(test_set[name][:1]) for name in reader.columns})
    fit = fitter.fit(photometry, np.array([2.5]))
    wavelength, flux = fitter.spectrum(fit.coefficients[0], 2.5)
    per_wavelength = flux * 1e-32 * 2.99792458e18 / wavelength**2
    expected = ab_magnitudes(list(BANDS.values())[:5], np.r_[2000, wavelength], np.r_[0, per_wavelength])
    np.testing.assert_allclose(31.4 - 2.5 * np.log10(fit.flux[:, 0] / fitter.scales), expected, atol=0.01)


def test_the_fit_is_at_z_phot_and_changes_no_other_column(fitting, test_set):
    plain = fitting.predict(test_set)
    result = fitting.predict(test_set, rest_frame="V")
    assert result.colnames == [*plain.colnames, "z_fit", "chi2_fit", "rest_V"]
    assert_same(result, plain)
    np.testing.assert_array_equal(result["z_fit"], plain["z_phot"])


def test_rows_with_no_redshift_or_no_estimate_are_nan(fitting, test_set):
    catalog = Table(test_set[:9], masked=True)
    catalog["redshift"][:6] = [np.nan, -1, -99, 99, np.inf, 0.3]
    catalog["redshift"].mask[5] = True
    for band in "ugr":
        catalog[f"mag_{band}"][6] = np.nan
    catalog["redshift"][7] = 0
    catalog["mag_r"][8] = np.nan
    result = fitting.predict(catalog, **ASKED)
    for name in ADDED:
        assert list(np.isfinite(result[name])) == [False] * 7 + [not name.startswith("rest"), True], name
    assert fitting.predict(catalog[:0], **ASKED).colnames == result.colnames


def test_every_interface_gives_the_same_columns(fitting, test_set, run):
    expected = fitting.predict(test_set, **ASKED)
    assert_same(fitting.predict(test_set[7:8], **ASKED), expected[7:8], ADDED)
    assert_same(Table(fitting.predict_pdf(test_set, **ASKED).ancillary), expected, ADDED)
    fitting.save("m.cubanz")
    test_set.write("test.fits")
    options = ["--at-redshift", "redshift", "--rest-frame", "U,V", "--model-fluxes"]
    run("predict", "m.cubanz", "test.fits", "-o", "out.fits", "--pdf", "p.hdf5", *options)
    written = Table.read("out.fits")
    assert_same(written, expected, ADDED)
    assert (written["model_flux_r"].unit, written.meta["FIT_AT"]) == ("nJy", "redshift")


def test_a_folder_is_done_again_only_when_the_options_change(fitting, test_set, tmp_path):
    test_set[:50].write(tmp_path / "a.fits")
    runs = [{}, {"rest_frame": "U"}, {"rest_frame": ["U"]}, {"rest_frame": "V"}]
    skipped = [
        cubanz.predict_files(fitting, tmp_path / "a.fits", f"{tmp_path}/out/", **asked).skipped for asked in runs
    ]
    assert skipped == [0, 0, 1, 0]
    assert Table.read(tmp_path / "out/a.fits").colnames[-1] == "rest_V"


def test_a_kept_column_does_not_replace_a_new_one(fitting, test_set):
    test_set["rest_u"] = 1.0
    result = fitting.predict(test_set, keep="rest_u", rest_frame="U,sdss.u")
    assert (result["rest_u_input"] == 1).all()
    assert 0 < np.median(result["rest_sdss_u"] - result["rest_U"]) < 0.3


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"rest_frame": "U,Q"}, "names the band Q, which is unknown"),
        ({"rest_frame": "hsc.u"}, "names the band hsc.u, which is unknown"),
        ({"rest_frame": "wise.W3"}, "wise.W3, but this model's spectra end at 5.6 µm"),
        ({"rest_frame": "U,u"}, "rest_U and rest_u, which differ only in letter case"),
        ({"at_redshift": "zz"}, "no column zz for at_redshift"),
        ({"at_redshift": 0.5}, "takes a column's name"),
    ],
)
def test_mistakes_are_named(fitting, test_set, asked, message):
    with pytest.raises(cubanz.CubanzError, match=message):
        fitting.predict(test_set, **asked)


@pytest.mark.parametrize("name", ASKED)
def test_a_model_that_cannot_fit_spectra_says_what_to_do(model, test_set, name):
    folder = Path(__file__).parent / "models"
    asked = {name: ASKED[name]}
    with pytest.raises(cubanz.CubanzError, match=f"{name}.* give filters"):
        model.predict(test_set, **asked)
    for method, message in {"cubanz": "train again", "deep-field": "train again", "star-galaxy": "not apply"}.items():
        with pytest.raises(cubanz.CubanzError, match=message):
            cubanz.load(folder / f"v1/{method}.cubanz").predict(folder / "galaxies.ecsv", **asked)


@pytest.mark.filterwarnings("ignore::cubanz.CubanzWarning")
def test_colours_agree_with_eazy_on_blue_jay(data):
    folder = data / "deep"
    catalog = Table.read(folder / "bluejay/phot_cat_norm_3dhst.cat", format="ascii.commented_header")
    eazy = Table.read(folder / "bluejay/eazy_answers.fits")
    catalog["z_eazy"] = eazy["z_phot"]
    fitted = eazy["restV"] > 0
    columns = {"translate": folder / "bluejay/zphot_norm_3dhst.translate", "unit": "zp=25"}
    model = cubanz.create("deep-field", learn=False, simulate=False)
    model.fit(catalog, filters=folder / "eazy/FILTER.RES.latest", **columns)
    ours = model.predict(catalog[fitted], at_redshift="z_eazy", rest_frame="U,V,J", **columns)
    for blue, red in ("UV", "VJ"):
        theirs = -2.5 * np.log10(eazy[f"rest{blue}"][fitted] / eazy[f"rest{red}"][fitted])
        assert np.median(np.abs(ours[f"rest_{blue}"] - ours[f"rest_{red}"] - theirs)) < 0.1
