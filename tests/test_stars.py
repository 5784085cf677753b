"""The bundled stars and quasar, their χ², and flag 128."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import cubanz
from cubanz.sed.absorption import LYMAN_ALPHA
from cubanz.sed.curves import Curve
from cubanz.sed.filters import BUILT_IN, load_filters
from cubanz.sed.stars import band_weights, point_source_spectra, quasar_fluxes, star_fluxes
from cubanz.templatefit.point_sources import PointSources, point_source_sigma

JWST = ("f606w", "f814w", "f090w", "f115w", "f150w", "f200w", "f277w", "f356w", "f444w")
SDSS = load_filters("sdss", list("ugriz"))
NAMES = list(point_source_spectra().names)
MODELS = Path(__file__).parent / "models"


def observed(shapes, peak, seed=0):
    """A catalogue of these spectra with 2 nJy of noise, and 5% of scatter that the errors do not state."""
    rng = np.random.default_rng(seed)
    flux = peak * shapes / shapes.max(axis=1, keepdims=True) * rng.normal(1, 0.05, shapes.shape)
    flux += rng.normal(0, 2, shapes.shape)
    return Table(dict(zip(JWST, flux.T, strict=True)) | {f"{band}_err": np.full(len(flux), 2.0) for band in JWST})


def brown_dwarfs():
    cool = [int(name.split()[0]) <= 2000 for name in NAMES]
    return star_fluxes(load_filters(BUILT_IN, JWST))[cool]


def dropouts():
    """Power laws in F_ν that are dark below Lyman α, from z = 6 to 12."""
    wavelength = point_source_spectra().wavelength
    spectra = [
        wavelength**slope * (wavelength > LYMAN_ALPHA * (1 + z))
        for z in np.arange(6, 12, 0.25)
        for slope in (-0.3, 0.4)
    ]
    return np.array(spectra) @ band_weights(load_filters(BUILT_IN, JWST))


@pytest.fixture(scope="module")
def deep():
    fitter = cubanz.create("deep-field", learn=False, simulate=False, z_max=13)
    return fitter.fit(observed(dropouts(), 100), unit="nJy")


def test_vega_has_its_published_sdss_colours():
    """Its AB magnitudes are 0.91, -0.08, 0.16, 0.37 and 0.54 (Blanton & Roweis 2007)."""
    vega = star_fluxes(SDSS)[NAMES.index("9600 K, from Vega")]
    assert np.diff(-2.5 * np.log10(vega)) == pytest.approx([-0.99, 0.24, 0.21, 0.17], abs=0.05)


def test_ab_offsets_move_the_colours():
    plain, moved = star_fluxes(SDSS)[-1], star_fluxes(SDSS, [-0.04, 0, 0, 0, 0.02])[-1]
    change = -2.5 * np.log10(moved / plain)
    assert change - change[2] == pytest.approx([0.04, 0, 0, 0, -0.02], abs=1e-5)


@given(st.floats(3, 6.5), st.floats(0.002, 0.5))
def test_any_filter_sees_finite_fluxes(log_centre, width):
    box = Curve("box", 10**log_centre * np.exp([-width, width]), np.ones(2))
    for fluxes in (star_fluxes([*SDSS, box]), quasar_fluxes([*SDSS, box])):
        assert (fluxes >= 0).all()
        assert (fluxes.max(axis=1) == 1).all()


def test_chi2_is_the_least_over_every_spectrum():
    rng = np.random.default_rng(1)
    sources = PointSources.of(SDSS, ())
    shapes = np.vstack([sources.stars, sources.quasars])
    flux = np.ascontiguousarray((100 * shapes + rng.normal(0, 3, shapes.shape)).T, np.float32)
    flux[0, ::3] = np.nan
    sigma = 0 * flux + 3
    columns, _ = sources.estimate(flux, sigma, np.zeros(flux.shape[1]))
    errors = point_source_sigma(flux, sigma).T[:, None].astype(float)
    scaled = np.nan_to_num(flux.T[:, None] / errors)
    for name, library in (("chi2_star", sources.stars), ("chi2_qso", sources.quasars)):
        models = np.nan_to_num(library / errors)
        amplitudes = np.maximum((models * scaled).sum(axis=2) / (models**2).sum(axis=2), 0)
        least = ((scaled - amplitudes[..., None] * models) ** 2).sum(axis=2).min(axis=1)
        assert columns[name] == pytest.approx(least, abs=0.01, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*outside the training set's coverage")
@pytest.mark.parametrize("peak", [100, 3000])
def test_brown_dwarfs_are_told_from_dropouts(deep, peak):
    dwarfs = deep.predict(observed(brown_dwarfs(), peak), unit="nJy")
    galaxies = deep.predict(observed(dropouts(), peak), unit="nJy")
    assert np.mean(dwarfs["flags"] & 130 == 130) > 0.85
    assert np.mean(galaxies["flags"] & 128 > 0) < 0.1


def test_noise_is_not_called_a_star(deep):
    faint = deep.predict(observed(np.ones((300, len(JWST))), 3), unit="nJy")
    assert np.mean(faint["flags"] & 128 > 0) < 0.02


def test_a_row_with_no_estimate_has_no_chi2(deep):
    table = observed(dropouts(), 100)[:2]
    for band in JWST[2:]:
        table[band][0] = np.nan
    result = pickle.loads(pickle.dumps(deep)).predict(table, unit="nJy")
    assert np.isnan(result["chi2_star"]).tolist() == np.isnan(result["chi2_qso"]).tolist() == [True, False]
    assert not result["flags"][0] & 128


def test_format_1_keeps_its_columns_and_flags(deep):
    old = cubanz.load(MODELS / "v1" / "deep-field.cubanz")
    assert set(deep.COLUMNS) - set(old.COLUMNS) == {"chi2_star", "chi2_qso"}
    assert deep.FLAGS ^ old.FLAGS == cubanz.Flag.POINT_SOURCE
    assert "chi2_star" not in old.predict(MODELS / "galaxies.ecsv").colnames


@pytest.mark.parametrize("learn", [False, True])
def test_sdss_stars_are_flagged_and_few_galaxies(data, learn):
    table = Table.read(data / "catalogues" / "sdss_classes_test.csv")
    model = cubanz.create("deep-field", learn=learn, simulate=False).fit(table, filters="sdss")
    flagged = model.predict(table)["flags"] & 128 > 0
    assert flagged[table["class"] == "STAR"].mean() >= 0.78
    assert flagged[table["class"] == "GALAXY"].mean() <= 0.04
