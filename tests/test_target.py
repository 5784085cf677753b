from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from sky import galaxies

import cubanz
from cubanz import CuBANz, CubanzError, CubanzWarning
from cubanz.io.rows import Reservoir
from cubanz.transfer.record import Disagreement

QUICK = {"simulate": False, "committee": 2, "layers": 2}
BINS = [0.1, 0.3, 0.5, 0.75]


def bright_spectra():
    table = galaxies(30_000, 1)
    return table[np.random.default_rng(0).random(len(table)) < 10 ** (-0.45 * (table["mag_r"] - 18.5))]


@pytest.fixture(scope="module")
def aimed():
    return CuBANz(**QUICK).fit(bright_spectra(), target=galaxies(8000, 2))


def test_expected_scores_are_true_and_less_flattering(aimed):
    truth, expected = aimed.evaluate(galaxies(8000, 2)), aimed.info()["target"]["expected"]
    assert (
        abs(expected["nmad"] - truth["nmad"]) < 3.5 * expected["nmad_err"] and expected["nmad"] > aimed.held_out["nmad"]
    )
    assert (
        0.62 < truth["coverage68"] < 0.74
        and 50 < aimed.info()["target"]["effective_spectra"] < aimed.held_out["rows"] / 1.5
    )


def test_a_representative_target_does_no_harm(model, test_set):
    same = CuBANz(simulate=False).fit(galaxies(3000, seed=1), target=galaxies(3000, 7))
    assert same.info()["target"]["effective_spectra"] > 0.9 * same.held_out["rows"]
    assert same.evaluate(test_set)["cde_loss"] == pytest.approx(model.evaluate(test_set)["cde_loss"], rel=0.01)


def test_train_says_what_the_spectra_miss(run):
    spectra, target = galaxies(1500, 1), galaxies(2000, 2)
    spectra[spectra["mag_r"] < 20].write("a.fits")
    target.write("b.fits")
    done = run("train", "a.fits", "-o", "m.cubanz", "--target", "b.fits", "--method", "annz", "--set", "iterations=30")
    about = cubanz.load("m.cubanz").info()["target"]
    assert np.mean(target["mag_r"] > 20.3) <= about["uncovered_share"] < np.mean(target["mag_r"] > 20)
    assert float(about["uncovered_lie_mostly_at"]["r"].split()[0]) > 20.1
    assert "±" in done.stdout and "fixed colour" in done.stderr and Path("m_coverage.png").stat().st_size > 10_000


def test_unsuitable_targets():
    far = galaxies(500, 2)
    for band in "ugriz":
        far[f"mag_{band}"] += 9
    for target, message in (
        (far, "hardly overlap.*fainter"),
        (galaxies(500, 2, "griz"), "no band u.*bands='g,r,i,z'"),
        (galaxies(9), "9 usable rows"),
    ):
        with pytest.raises(CubanzError, match=message):
            CuBANz(simulate=False).fit(galaxies(300), target=target)


def test_zebra_without_spectra_iterates_its_prior_on_the_target():
    near, far = (
        table[(table["redshift"] > 0.5) == side] for table, side in ((galaxies(600), False), (galaxies(600), True))
    )
    models = [cubanz.create("zebra", learn=False).fit(near, filters="sdss", target=target) for target in (None, far)]
    priors = [
        m.fitted.state.prior.table for m in (*models, cubanz.create("zebra", learn=False).fit(far, filters="sdss"))
    ]
    assert np.allclose(priors[1], priors[2], atol=1e-4) and not np.allclose(priors[0], priors[1], atol=0.1)


def test_nz(aimed):
    table = galaxies(60_000, 3)
    table["w"] = np.where(table["mag_g"] - table["mag_r"] > 0.8, 3.0, 0.5)
    found, z_phot = aimed.nz(table, BINS, weights="w", threads=2), aimed.predict(table)["z_phot"]
    assert found.as_array().tobytes() == aimed.nz(table, BINS, weights="w", threads=1).as_array().tobytes()
    for row in found:
        inside = table[(z_phot >= row["z_low"]) & (z_phot < row["z_high"])]
        truth, step = np.average(inside["redshift"], weights=inside["w"]), 2 * row["z"][0]
        assert (row["galaxies"], row["weight"]) == (len(inside), pytest.approx(inside["w"].sum()))
        assert abs(row["mean_z"] - truth) < 0.008 and 0 < row["mean_z_err"] < row["mean_z_spectra_err"] < 0.03
        assert abs(row["mean_z_spectra"] - truth) < 3.5 * row["mean_z_spectra_err"] and not row["disagree"]
        np.testing.assert_allclose([row["nz"].sum() * step, row["nz"] @ row["z"] * step], [1, row["mean_z"]], atol=2e-3)


def test_nz_points_out_a_disagreement(notes):
    wrong = cubanz.create("sdss-lrg", repair=0).fit(galaxies(3000), filters="sdss")
    assert wrong.nz(galaxies(3000, 2), BINS)["disagree"].any() and "disagree" in notes.text


@pytest.mark.parametrize("kind", ["fits", "csv"])
def test_nz_command_with_an_empty_bin(run, files, kind):
    done = run("nz", "m.cubanz", "test.fits", "-o", f"nz.{kind}", "--bins", "0.1,0.5,3,4")
    table = Table.read(f"nz.{kind}")
    assert table["galaxies"][2] == 0 and np.isnan(np.ma.filled(table["mean_z"], np.nan)[2]) and Path("nz.png").exists()
    assert "mean_z_spectra" in done.stdout and "fixed colour" in done.stderr
    assert "rising" in run("nz", "m.cubanz", "test.fits", "-o", "x.fits", "--bins", "0.5", status=2).stderr


def test_a_reservoir_is_uniform():
    reservoir = Reservoir(2000)
    for start in range(0, 100_000, 700):
        reservoir.add({"row": np.arange(start, start + 700)})
    rows = reservoir.sample()["row"]
    assert len(set(rows)) == 2000 and np.abs(np.histogram(rows, 5)[0] - 400).max() < 70


def test_scores_that_rest_on_few_galaxies_are_withheld():
    with pytest.warns(CubanzWarning, match="100 are needed"):
        model = CuBANz(**QUICK).fit(vstack([galaxies(300, 1)] * 5), target=galaxies(1000, 2))
    about = model.info()["target"]
    assert about["effective_spectra"] < 100 < model.held_out["rows"]
    assert np.isnan(list(about["expected"].values())).all() and "100 are needed" in about["caution"]


def test_bins_of_equal_weight_on_a_chosen_grid(aimed):
    table = galaxies(20_000, 3)
    table["w"] = np.where(table["mag_g"] - table["mag_r"] > 0.8, 3.0, 0.5)
    found = aimed.nz(table, 5, weights="w", z_max=2, z_cells=50)
    np.testing.assert_allclose(found["weight"], table["w"].sum() / 5, rtol=0.005)
    assert found["galaxies"].sum() == len(table)
    np.testing.assert_allclose(found["z"][0], np.arange(0.02, 2, 0.04))
    np.testing.assert_allclose(found["mean_z_cov"], np.diag(found["mean_z_err"] ** 2))
    with pytest.warns(CubanzWarning, match="beyond the grid"):
        aimed.nz(table[:500], 2, z_max=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "number of bins"),
        ({"bins": True}, "rising"),
        ({"bins": 5}, "Too few"),
        ({"bins": 2, "where": "mag_r < 0"}, "Too few"),
        ({"bins": 2, "z_max": np.nan}, "z_max"),
        ({"bins": 2, "z_cells": 2.5}, "z_cells"),
        ({"bins": 2, "qp": "nz.txt"}, "hdf5"),
        ({"bins": 2, "sacc": "nz.hdf5"}, "FITS"),
    ],
)
def test_nz_refuses_bad_options(aimed, options, message):
    with pytest.raises(CubanzError, match=message):
        aimed.nz(galaxies(3), **options)


def test_nz_replaces_no_input(run, files, model, test_set):
    for catalog, reference in (("test.fits", None), (test_set, "test.fits[1]")):
        with pytest.raises(CubanzError, match="is an input"):
            model.nz(catalog, 2, reference=reference, sacc="test.fits")
    done = run("nz", "m.cubanz", "test.fits", "-o", "a.fits", "--bins", "2", "--sacc", "a.fits", status=2)
    assert "two outputs" in done.stderr and not Path("a.fits").exists()


def test_offsets_count_as_far_as_galaxies_rest_on_the_simulation():
    record = Disagreement(np.array([0.5]), np.array([[0.1, -0.1], [0.3, -0.2]]), np.array([0.0, 0.5]))
    z_phot = np.array([0.2, 0.2, 0.7])
    sums = record.summed(z_phot, np.array([False, True, False]), np.array([5.0, 2, 4]), np.array([0, 0, 1]), 2)
    np.testing.assert_allclose(sums, [[0.2, -0.2], [0.6, -0.4]])
