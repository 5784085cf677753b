import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table, vstack
from hypothesis import given
from hypothesis import strategies as st
from sky import assert_same, galaxies

import cubanz
from cubanz import CuBANz, CubanzError, Flag
from cubanz.learning.mixture_network import main_bands

QUICK = {"simulate": False, "committee": 1, "layers": 2}


def test_accuracy_and_calibration(model):
    scores = model.evaluate(galaxies(5000, seed=3))
    assert scores["nmad"] < 0.02 and scores["outliers"] < 0.005
    assert 0.63 < scores["coverage68"] < 0.73 and 0.92 < scores["coverage95"] < 0.98
    assert model.held_out["nmad"] == pytest.approx(scores["nmad"], rel=0.25)


def test_columns_follow_from_the_pdf(model, test_set):
    result, pdfs = model.predict(test_set), model.predict_pdf(test_set)
    assert result.colnames[:4] == ["id", "ra", "dec", "z_phot"] and result.colnames[-2:] == ["n_clusters", "mu_min"]
    np.testing.assert_array_equal(result["id"], test_set["id"])
    for name, level in {"z_lo95": 0.025, "z_lo68": 0.16, "z_phot": 0.5, "z_hi68": 0.84, "z_hi95": 0.975}.items():
        np.testing.assert_allclose(pdfs.pit(result[name]), level, atol=3e-4)
    z = np.array(result["z_phot"])
    np.testing.assert_allclose(result["odds"], pdfs.pit(1.12 * z + 0.12) - pdfs.pit(0.88 * z - 0.12), atol=1e-5)
    np.testing.assert_allclose(result["z_err"], (result["z_hi68"] - result["z_lo68"]) / 2)
    np.testing.assert_array_equal(result["n_clusters"] > 0, result["mu_min"] < 1.2)
    assert result.meta["MODELSHA"] == model.hash and result.meta["METHOD"] == "cubanz"


def test_experts_add_a_gaussian_for_each_nearby_cluster(model, test_set):
    assert model.predict_pdf(test_set).weights.shape[1] == 8
    assert CuBANz(experts=True, **QUICK).fit(galaxies(3000, seed=1)).predict_pdf(test_set).weights.shape[1] == 12


def test_a_seed_gives_the_same_bytes_at_any_thread_count():
    train = galaxies(700)
    one, three, other = (
        CuBANz(seed, layers=2, simulate=False).fit(train, threads=n) for seed, n in ((1, 1), (1, 3), (2, 1))
    )
    assert one.hash == three.hash != other.hash
    large = galaxies(40_000)
    assert one.predict(large, threads=1).as_array().tobytes() == one.predict(large, threads=3).as_array().tobytes()


@given(st.lists(st.integers(0, 299), min_size=1, max_size=140))
def test_an_answer_does_not_depend_on_its_neighbours(model, rows):
    table = galaxies(300)
    table["mag_u"][::3], table["mag_i"][::7] = np.nan, 99
    assert model.predict(table)[rows].as_array().tobytes() == model.predict(table[rows]).as_array().tobytes()


def test_flags(model, test_set):
    table = Table(test_set[[0] * 8], masked=True)
    table["mag_u"].mask[1] = True
    table["mag_u"][2], table["mag_err_u"][2] = 99, 22.5
    for band in "ugr":
        table[f"mag_{band}"][3] = -99
    for band in "ugriz":
        table[f"mag_{band}"][4] += 6
        table[f"mag_{band}"][5] = 99
    table["mag_g"][6] -= 3
    table["mag_err_z"][7] = 0
    result = model.predict(table)
    assert list(result["flags"] & ~66) == [0, 4, 8, 5, 0, 9, 0, 4]
    assert list(result["flags"][[0, 1, 4, 6]] & 2) == [0, 0, 2, 2]
    assert list(result["n_bands"]) == [5, 4, 5, 2, 5, 5, 5, 4]
    np.testing.assert_array_equal(np.isnan(result["z_phot"]), result["flags"] & 1 > 0)
    assert np.mean(model.predict(test_set)["flags"] & Flag.OUTSIDE_COVERAGE > 0) < 0.02


@given(st.lists(st.floats(width=32), min_size=10, max_size=10))
def test_any_values_give_ordered_intervals_or_a_flag(model, values):
    names = [f"mag_{kind}{band}" for kind in ("", "err_") for band in "ugriz"]
    sensible = [value if value % 2 > 1 else 15 + abs(value) % 30 for value in np.nan_to_num(values, posinf=1, neginf=1)]
    for row in model.predict(dict(zip(names, np.array([values, sensible]).T, strict=True))):
        ends = [row[name] for name in ("z_lo95", "z_lo68", "z_phot", "z_hi68", "z_hi95")]
        assert (
            np.isnan(ends).all() if row["flags"] & 1 else np.isfinite(ends).all() and [0, *ends] == sorted([0, *ends])
        )


def test_an_absent_band_is_unobserved_aloud_and_intervals_stay_true(model, notes):
    table = galaxies(4000, seed=5)
    blanked = table.copy()
    blanked["mag_g"] = MaskedColumn(blanked["mag_g"], mask=True)
    del table["mag_g", "mag_err_g"]
    assert_same(model.predict(table), model.predict(blanked))
    assert "has no band g" in notes.text
    assert 0.6 < model.evaluate(table)["coverage68"] < 0.76


def test_bands_go_by_name_and_extra_ones_are_ignored(model, test_set):
    other = test_set[test_set.colnames[::-1]]
    other.rename_columns(other.colnames, [name.upper() for name in other.colnames])
    other["MAG_Y"] = other["MAG_Z"]
    assert_same(model.predict(other), model.predict(test_set))


def test_callers_data_is_unchanged_and_the_library_is_silent(capsys):
    table = galaxies(300)
    table["mag_u"][:20] = 99
    before = table.as_array().tobytes()
    result = CuBANz(**QUICK).fit(table).predict(table)
    result["ra"][:] = 0
    assert table.as_array().tobytes() == before and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("rows", "bands", "errors", "nmad"),
    [
        (25, "ugriz", True, 0.15),
        (200, "gri", True, 0.12),
        (600, "ugriz", False, 0.04),
        (500, [f"b{k}" for k in range(60)], True, 0.012),
    ],
)
def test_small_narrow_and_wide_training_sets(rows, bands, errors, nmad):
    trained = CuBANz(committee=2, simulate=False).fit(galaxies(rows, 1, bands, errors))
    assert trained.evaluate(galaxies(500, 2, bands, errors))["nmad"] < nmad
    assert trained.bands == tuple(bands)


def test_errors_can_be_ignored(test_set):
    bare = galaxies(1500, seed=2, errors=False)
    trained = CuBANz(use_errors=False, **QUICK).fit(galaxies(300))
    assert_same(trained.predict(bare), trained.predict(test_set))


def test_weights_decide_between_conflicting_spectra():
    near, far = galaxies(600, 1), galaxies(600, 2)
    far["redshift"] += 0.5
    both, test = vstack([near, far]), galaxies(300, 3)
    both["w"] = np.repeat([1, 30], 600)
    for weights, offset in (("w", 0.5), (1 / both["w"], 0)):
        found = CuBANz(**QUICK).fit(both, weights=weights).predict(test)["z_phot"]
        assert np.median(found - test["redshift"]) == pytest.approx(offset, abs=0.03)


def test_repeated_galaxies_do_not_flatter_the_held_out_scores():
    few = galaxies(100)
    few["redshift"] = np.random.default_rng(0).permutation(few["redshift"])
    assert CuBANz(committee=1, simulate=False).fit(vstack([few] * 10)).held_out["rms"] > 0.12


def test_unusable_rows_are_left_out_aloud(notes):
    table = galaxies(300)
    table["redshift"][:7] = [np.nan, -1, 99, 9.999, 0, -1e-4, 0.0019]
    for band in "ugr":
        table[f"mag_{band}"][7:9] = np.nan
    assert CuBANz(**QUICK).fit(table).info()["spectra"] == 291
    assert "4 with no redshift; 3 with a redshift below 0.002, as stars have; 2 with fewer than 3" in notes.text


def test_an_empty_catalogue_gives_an_empty_result(model, test_set):
    assert model.predict(test_set[:0]).dtype == model.predict(test_set).dtype
    assert model.predict_pdf(test_set[:0]).pdf([0.1, 0.2]).shape == (0, 2)


def test_one_model_serves_many_threads_and_processes(model, test_set):
    expected = model.predict(test_set)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict, [test_set] * 8):
            assert_same(result, expected)
    assert_same(pickle.loads(pickle.dumps(model)).predict(test_set), expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: CuBANz(comittee=2), "no setting comittee. Did you mean committee"),
        (lambda t: CuBANz(committee=0), "whole number from 1 to 32"),
        (lambda t: CuBANz(committee=2.5), "whole number"),
        (lambda t: CuBANz(delta_z="nan"), "a number from"),
        (lambda t: CuBANz(experts="maybe"), "true or false"),
        (lambda t: CuBANz(seed=-1), "seed must be"),
        (lambda t: CuBANz().predict(t), "not trained yet"),
        (lambda t: CuBANz().fit(t[:0]), "has no rows to train on"),
        (lambda t: CuBANz(simulate=False).fit(t[:5]), "5 usable rows.*20 or more"),
        (lambda t: CuBANz().fit(t[t.colnames[:-1]]), "no column of spectroscopic redshifts.*redshift="),
        (lambda t: CuBANz().fit(t, bands="g,r"), "needs 3 or more"),
        (lambda t: CuBANz().fit(t, redshift="zz"), "no column zz"),
        (lambda t: CuBANz().fit(t, weights=-t["ra"]), "negative"),
        (lambda t: CuBANz().fit(t, weights=[1, 2]), "one weight for each"),
        (lambda t: CuBANz().fit(t, threads=0), "threads must be"),
        (lambda t: CuBANz().fit(t, bnads="g"), "Did you mean bands"),
        (lambda t: CuBANz().fit([1, 2]), "not a list"),
        (lambda t: cubanz.create("cubans"), "Did you mean cubanz"),
    ],
)
def test_mistakes(mistake, message, test_set):
    with pytest.raises(CubanzError, match=message):
        mistake(test_set)


def test_too_few_of_the_models_bands(model, test_set):
    with pytest.raises(CubanzError, match=r"trained on u, g, r, i, z, but the table has only g, r. It needs 3 or more"):
        model.predict(test_set["mag_g", "mag_err_g", "mag_r", "mag_err_r"])


@pytest.mark.parametrize(
    ("change", "why"),
    [({"": 5}, "mag fainter"), ({"": -9}, "mag brighter"), ({"g": 2, "i": -1}, "colour is typically")],
)
def test_a_catalogue_outside_the_coverage_is_told_why(model, test_set, notes, change, why):
    for band in "ugriz":
        test_set[f"mag_{band}"] += change.get(band, change.get("", 0))
    model.predict(test_set)
    assert "outside the training set's coverage" in notes.text and why in notes.text


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_model_works_after_a_fork(model):
    table, context = galaxies(40_000), multiprocessing.get_context("fork")
    expected = model.predict(table, threads=2)
    child = context.Process(target=lambda: assert_same(model.predict(table, threads=2), expected))
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_gap_in_the_spectra_is_flagged():
    def in_gap(table):
        return np.abs(table["mag_g"] - table["mag_r"] - 0.7) < 0.15

    spectra, fresh = galaxies(5000, 1), galaxies(3000, 2)
    flagged = cubanz.CuBANz(committee=1, simulate=False).fit(spectra[~in_gap(spectra)]).predict(fresh)["flags"] & 2 > 0
    assert flagged[in_gap(fresh)].mean() > 0.5 and flagged[~in_gap(fresh)].mean() < 0.02


def test_quasars_are_taken_when_selected_or_alone():
    table = galaxies(90)
    table["class"] = ["GALAXY"] * 50 + ["QSO"] * 30 + ["STAR"] * 10
    model = cubanz.CuBANz(committee=1, simulate=False)
    assert model.fit(table).info()["spectra"] == 50
    assert model.fit(table[50:]).info()["spectra"] == 30
    assert model.fit(table, where="class != 'STAR'").info()["spectra"] == 80
    assert model.fit(table, where='CLASS == "QSO"').evaluate(table, where='class == "QSO"')["rows"] == 30


def test_main_bands_are_well_measured_and_span_the_wavelengths():
    assert main_bands(np.array([9, 1, 1, 1, 1, 9.0])) == [0, 1, 2, 3, 4, 5]
    assert main_bands(np.array([1, 1, 0.05, 0.01, 0.01, 0.01, 0.02, 0.2, 0.2, 0.2])) == [2, 3, 4, 5, 6]
    assert np.diff(main_bands(np.ones(128))).min() >= 25


def test_twenty_useless_bands_cost_little():
    def with_poor_bands(table):
        rng = np.random.default_rng(len(table))
        for band in range(20):
            table[f"mag_F{101 + band}M"] = table["mag_z"] + rng.normal(0, 0.5, len(table))
            table[f"mag_err_F{101 + band}M"] = 0.5 * rng.lognormal(0, 0.1, len(table))
        return table

    train, test = with_poor_bands(galaxies(2000, 1)), with_poor_bands(galaxies(1500, 2))
    five, all_bands = (CuBANz(**QUICK).fit(train, bands=bands) for bands in ("u,g,r,i,z", None))
    assert len(all_bands.bands) == 25
    assert all_bands.evaluate(test)["nmad"] < 1.4 * five.evaluate(test)["nmad"]
