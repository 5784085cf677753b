"""Options and settings that no other test changes: each has the effect that the manual gives it."""

import logging

import numpy as np
import pytest
from astropy.table import Table
from sky import galaxies
from test_templates import speclite_magnitudes, synthetic

import cubanz
from cubanz import CubanzError
from cubanz.sed.curves import Curve
from cubanz.sed.libraries import load_library
from cubanz.sed.physics import calzetti


def test_target_where_is_the_same_as_a_target_of_those_rows():
    spectra = galaxies(1500, seed=1)
    target = galaxies(3000, seed=2)

    def about_target(**options):
        return cubanz.ANNz(iterations=10).fit(spectra, threads=1, **options).info()["target"]

    selected = about_target(target=target, target_where="mag_r > 20.5")
    assert selected == about_target(target=target[target["mag_r"] > 20.5])
    assert selected["effective_spectra"] < 0.7 * about_target(target=target)["effective_spectra"]
    with pytest.raises(CubanzError, match="selects rows of the target"):
        about_target(target_where="mag_r > 20.5")


def test_verbose_shows_each_note_once_until_it_is_turned_off(model, test_set, capsys, request):
    request.addfinalizer(lambda: cubanz.verbose(False))
    cubanz.verbose()
    cubanz.verbose()
    logging.getLogger("cubanz").info("A note.")
    assert capsys.readouterr() == ("", "A note.\n")
    model.predict(test_set, threads=1)
    assert "mag_" in capsys.readouterr().err
    cubanz.verbose(False)
    model.predict(test_set, threads=1)
    assert capsys.readouterr() == ("", "")


def test_a_whole_weight_in_evaluate_counts_a_galaxy_that_many_times(model, test_set):
    test_set["times"] = np.where(test_set["mag_r"] > 21, 9, 1)
    weighted = model.evaluate(test_set, weights="times", threads=1)
    assert weighted == model.evaluate(test_set, weights=np.array(test_set["times"]), threads=1)
    assert weighted["rms"] > 1.05 * model.evaluate(test_set, threads=1)["rms"]  # faint galaxies are harder

    repeated = test_set[np.repeat(np.arange(len(test_set)), test_set["times"])]
    result = model.predict(repeated, threads=1)
    pdfs = model.predict_pdf(repeated, threads=1)
    expected = cubanz.scores(repeated["redshift"], result["z_phot"], result["z_mean"], pdfs)
    assert weighted == pytest.approx(expected | {"rows": len(test_set)}, rel=1e-3, abs=1e-6)


def test_root_dispersion_widens_the_clusters(test_set):
    """A colour's variance is below 1, so its root is larger, and more galaxies pass a cluster's test."""

    def matched_share(root):
        model = cubanz.Published(root_dispersion=root, whole_epochs=50, cluster_epochs=1, calibrate=False)
        model.fit(galaxies(3000, seed=1), threads=1)
        return np.mean(model.predict(test_set, threads=1)["n_clusters"] > 0)

    assert matched_share(root=True) > matched_share(root=False) + 0.05


@pytest.mark.parametrize("stiff", [{"pliantness": 1e-3}, {"rho": 1e-4}], ids=["pliantness", "rho"])
def test_a_small_pliantness_or_rho_stops_the_repair_of_a_ripple(stiff):
    """pliantness limits the size of a repair, and rho its slope."""
    train = synthetic("lrg", 1000, seed=1, error=0.04, tilt=0.25)
    test = synthetic("lrg", 1000, seed=2, error=0.04, tilt=0.25)

    def nmad(**settings):
        model = cubanz.create("sdss-lrg", **settings).fit(train, filters="sdss", threads=1)
        return model.evaluate(test, threads=1)["nmad"]

    unrepaired = nmad(repair=0)
    assert nmad() < 0.6 * unrepaired
    assert nmad(**stiff) > 0.8 * unrepaired


def test_ebv_step_decides_which_reddenings_are_fitted():
    young = load_library("cww")[-1]
    dusty = Curve("dusty", young.wavelength, young.value * 10 ** (-0.4 * 0.25 * calzetti(young.wavelength)))
    redshifts = [0.2, 0.4, 0.6]
    magnitudes = np.array([speclite_magnitudes(dusty, z) for z in redshifts])
    table = Table(magnitudes - magnitudes[:, 2:3] + 20, names=[f"mag_{band}" for band in "ugriz"])
    table.update({f"mag_err_{band}": np.full(len(table), 0.01) for band in "ugriz"})

    def fitted(step):
        model = cubanz.create("hyperz-cww", max_ebv=0.5, ebv_step=step, error_floor=0)
        return model.fit(table, filters="sdss", threads=1).predict(table, threads=1)

    on_grid = fitted(0.25)
    np.testing.assert_allclose(on_grid["z_phot"], redshifts, atol=0.005)
    assert all("0.25" in name for name in on_grid["template"])
    assert on_grid["chi2"].max() < 1 < fitted(0.5)["chi2"].min()
