"""The intervals of template presets that learn nothing from spectra."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from sky import assert_same, galaxies

import cubanz
from cubanz import CubanzWarning
from cubanz.photometry import Photometry, Spectra
from cubanz.templatefit.intervals import like_in_colour


@pytest.mark.parametrize(
    ("catalogue", "filters"), [("stripe82_train", "sdss"), ("dc2_test", "lsst"), ("twoslaq_train", "sdss")]
)
@pytest.mark.parametrize("preset", ["bpz", "lephare", "hyperz-cww"])
def test_intervals_hold_real_galaxies_without_spectra(data, preset, catalogue, filters):
    table = Table.read(data / f"catalogues/{catalogue}.fits")
    table = table[np.random.default_rng(0).permutation(len(table))[:600]]
    blind = table[[name for name in table.colnames if name != "redshift"]]
    scores = cubanz.create(preset).fit(blind, filters=filters, threads=1).evaluate(table, threads=1)
    assert 0.52 < scores["coverage68"] < 0.85
    assert scores["coverage95"] > 0.85


@pytest.mark.parametrize("errors", [True, False])
def test_only_the_width_changes_and_the_model_says_so(errors, notes, tmp_path):
    table = galaxies(200, errors=errors)
    table["mag_u"][::7] = np.nan
    raw = cubanz.create("hyperz-cww", learn=False, simulate=False).fit(table, filters="sdss")
    model = cubanz.create("hyperz-cww", learn=False).fit(table, filters="sdss", threads=1)
    before = raw.predict(table)
    after = model.predict(table)
    assert_same(before, after, ("z_phot", "chi2", "z_lo_chi2"))
    assert np.median(after["z_hi68"] - after["z_lo68"]) > 1.1 * np.median(before["z_hi68"] - before["z_lo68"])
    assert raw.info()["intervals"] == "not calibrated: simulate=false"
    assert model.info()["intervals"].startswith("widened for")
    assert model.info()["intervals"] in notes.text
    model.save(tmp_path / "m.cubanz")
    assert_same(cubanz.load(tmp_path / "m.cubanz").predict(table), after)
    assert cubanz.create("hyperz-cww", learn=False).fit(table, filters="sdss", threads=2).hash == model.hash


def test_the_simulation_never_sharpens():
    table = galaxies(100)
    raw, model = (
        cubanz.create("bpz", learn=False, error_floor=0.5, smoothing=0.5, simulate=simulate).fit(table, filters="sdss")
        for simulate in (False, True)
    )
    assert model.info()["intervals"].startswith("unchanged")
    assert_same(raw.predict(table), model.predict(table))


def assert_raw_with_a_warning(table, filters, why, **settings):
    with pytest.warns(CubanzWarning, match=f"not calibrated.*{why}"):
        model = cubanz.create("hyperz-cww", learn=False, **settings).fit(table, filters=filters)
    raw = cubanz.create("hyperz-cww", learn=False, simulate=False, **settings).fit(table, filters=filters)
    assert why in model.info()["intervals"]
    assert_same(raw.predict(table), model.predict(table))


def test_too_few_rows_keep_the_raw_intervals():
    assert_raw_with_a_warning(galaxies(9), "sdss", "needs 10 galaxies")


def test_a_grid_beyond_the_simulation_keeps_the_raw_intervals():
    assert_raw_with_a_warning(galaxies(50), "sdss", "between z_min and z_max", z_min=3, z_max=4)


def test_filters_beyond_the_simulation_keep_the_raw_intervals(tmp_path):
    for band, centre in zip("gri", (5e3, 8e3, 1e9), strict=True):
        np.savetxt(tmp_path / f"{band}.dat", np.c_[centre * np.array([0.8, 0.9, 1.1, 1.2]), [0, 1, 1, 0]])
    np.savetxt(tmp_path / "flat.sed", [[500, 1], [2e9, 1]])
    (tmp_path / "a.list").write_text("flat.sed")
    table = galaxies(50, bands="gri")
    assert_raw_with_a_warning(table, tmp_path, "these filters", templates=tmp_path / "a.list", z_max=1)


def test_intervals_that_no_blur_can_mend_are_reported():
    table = galaxies(100)
    for band in "ugriz":
        table[f"mag_{band}"] += 4
    with pytest.warns(CubanzWarning, match="hold only"):
        cubanz.create("sdss-lrg", learn=False, z_max=7, z_step=0.05).fit(table, filters="sdss")


def test_simulated_galaxies_are_chosen_by_colour_and_not_by_brightness():
    rng = np.random.default_rng(0)

    def with_slopes(slopes, brightness):
        flux = (brightness * np.exp(np.arange(3)[:, None] * slopes)).astype(np.float32)
        return Photometry(tuple("gri"), flux, np.ones_like(flux), has_errors=True)

    slopes = rng.uniform(0, 2, 1000)
    simulated = Spectra(with_slopes(slopes, 10 ** rng.uniform(3, 5, 1000)), slopes, np.ones(1000))
    chosen = like_in_colour(simulated, with_slopes(rng.uniform(1.5, 1.7, 200), 1000))
    assert np.average(chosen.z, weights=chosen.weights) == pytest.approx(1.6, abs=0.02)
    assert 1.45 < chosen.z.min() < chosen.z.max() < 1.75
    assert chosen.photometry.flux[0].max() > 5e4
    assert len(like_in_colour(simulated, with_slopes(np.full(20, 1.6), 1000))) == 100


def test_a_blur_that_does_harm_is_not_kept():
    table = galaxies(200)
    for band in "ugriz":
        table[f"mag_{band}"] -= 12  # galaxies so bright lie at the very start of the grid
    with pytest.warns(CubanzWarning, match="Check the catalogue's units"):
        model = cubanz.create("hyperz-cww", learn=False).fit(table, filters="sdss")
    assert model.info()["intervals"].startswith("unchanged")


@pytest.mark.parametrize("preset", ["bpz", "deep-field"])
def test_format_1_models_were_not_simulated(preset):
    model = cubanz.load(Path(__file__).parent / "models" / "v1" / f"{preset}.cubanz")
    assert model.info()["settings"]["simulate"] is False
