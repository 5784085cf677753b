"""Inputs other than photometry, and catalogues without errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sky import galaxies

import cubanz
from cubanz import CubanzError, CubanzWarning
from cubanz.learning.features import holds_redshift

SMALL = {"simulate": False, "committee": 1}


def with_sizes(rows, seed):
    """Galaxies whose size tells their redshift to 5%. A tenth have none."""
    table = galaxies(rows, seed=seed)
    rng = np.random.default_rng(seed)
    table["size"] = 3 / (0.1 + table["redshift"]) * np.exp(0.02 * rng.standard_normal(rows))
    table["size"][rng.random(rows) < 0.1] = -9999
    table["noise"] = rng.standard_normal(rows)
    return table


@pytest.fixture(scope="module")
def training():
    return with_sizes(2000, 1)


@pytest.fixture(scope="module")
def fresh():
    return with_sizes(2000, 2)


@pytest.fixture(scope="module")
def plain(training):
    return cubanz.CuBANz(**SMALL).fit(training)


@pytest.fixture(scope="module")
def sized(training):
    return cubanz.CuBANz(**SMALL).fit(training, features="SIZ*")


def test_a_feature_helps_and_survives_saving(plain, sized, fresh, tmp_path):
    assert sized.evaluate(fresh)["nmad"] < 0.8 * plain.evaluate(fresh)["nmad"]
    sized.save(tmp_path / "sized.cubanz")
    opened = cubanz.load(tmp_path / "sized.cubanz")
    assert opened.info()["features"] == ["size"]
    np.testing.assert_array_equal(opened.predict(fresh)["z_phot"], sized.predict(fresh)["z_phot"])


def test_a_missing_feature_leaves_intervals_true(sized, fresh):
    blank = fresh.copy()
    blank["size"] = np.nan
    assert 0.58 < sized.evaluate(blank)["coverage68"] < 0.8
    del blank["size"]
    with pytest.raises(CubanzError, match=r"features size, which .* lacks"):
        sized.predict(blank)
    assert np.isfinite(sized.predict(blank, allow_mismatch=True)["z_phot"]).all()


def test_features_count_towards_coverage(sized, fresh):
    wrong = fresh[fresh["size"] > 0]
    assert np.mean(sized.predict(wrong)["flags"] & 2 > 0) < 0.05
    wrong["size"] *= 3600
    with pytest.warns(CubanzWarning, match="size is mostly beyond its range"):
        assert (sized.predict(wrong)["flags"] & 2).all()


def test_noise_changes_nothing(plain, training, fresh):
    with pytest.warns(CubanzWarning, match="will not use noise"):
        noisy = cubanz.CuBANz(**SMALL).fit(training, features="noise")
    np.testing.assert_array_equal(noisy.predict(fresh)["z_phot"], plain.predict(fresh)["z_phot"])


@pytest.mark.parametrize("name", ["redshift", "velocity", "luminosity"])
def test_a_feature_that_is_the_redshift_is_refused(training, name):
    table = training.copy()
    table["velocity"] = 3e5 * table["redshift"]
    table["luminosity"] = table["mag_r"] - 5 * np.log10(table["redshift"] * (1 + table["redshift"]))
    with pytest.raises(CubanzError, match=f"feature {name} gives the spectroscopic redshift"):
        cubanz.CuBANz(**SMALL).fit(table, features=["size", name])


@given(power=st.floats(0.2, 3), sign=st.sampled_from([-1, 1]), seed=st.integers(0, 99))
def test_any_monotonic_function_of_z_is_a_leak_and_a_scattered_one_is_not(power, sign, seed):
    rng = np.random.default_rng(seed)
    z = rng.uniform(0.05, 1, 300)
    magnitudes = rng.normal(20, 1, (5, 300))
    assert holds_redshift(sign * z**power, z, magnitudes)
    assert not holds_redshift(sign * (z * np.exp(0.1 * rng.standard_normal(300))) ** power, z, magnitudes)


def test_a_vector_column_gives_each_element(training):
    table = training[:400]
    table["radii"] = np.column_stack([table["size"], 2 * np.abs(table["size"])])
    assert cubanz.CuBANz(**SMALL).fit(table, features="radii").info()["features"] == ["radii[0]", "radii[1]"]


def test_an_unknown_feature_is_named(training):
    with pytest.raises(CubanzError, match=r"no column sise .*size"):
        cubanz.CuBANz(**SMALL).fit(training, features="sise")
    with pytest.raises(CubanzError, match=r"matches shape_\*"):
        cubanz.CuBANz(**SMALL).fit(training, features="shape_*")


def test_features_help_beside_a_simulation(training, fresh):
    few = training[:300]
    scores = [cubanz.CuBANz().fit(few, filters="sdss", features=names).evaluate(fresh) for names in ([], "size")]
    assert scores[1]["nmad"] < scores[0]["nmad"] and 0.58 < scores[1]["coverage68"] < 0.8


@pytest.mark.parametrize("method", ["cubanz", "annz", "bpz"])
def test_a_catalogue_without_errors_gets_wider_and_true_intervals(training, fresh, method):
    model = cubanz.create(method, **SMALL if method == "cubanz" else {})
    model.fit(training, **{"filters": "sdss"} if method == "bpz" else {})
    bare = fresh[[name for name in fresh.colnames if "err" not in name]]
    with pytest.warns(CubanzWarning, match="typical errors stand in"):
        assert np.median(model.predict(bare)["z_err"]) > np.median(model.predict(fresh)["z_err"])
        assert 0.6 < model.evaluate(bare)["coverage68"] < 0.8
