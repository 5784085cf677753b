"""Repeat measurements of a galaxy stay together, and a model knows when it is scored on its own training set."""

import numpy as np
import pytest
from astropy.table import vstack
from hypothesis import given
from hypothesis import strategies as st
from sky import galaxies

import cubanz
from cubanz.assess.metrics import ScoredGalaxies, resampled_scores
from cubanz.assess.study import Study
from cubanz.catalog.samples.repeats import repeat_groups
from cubanz.learning.splitting import split

ARCSEC = 1 / 3600


def groups_of(z=None, **columns):
    columns = {
        name: np.ma.asarray(values) if np.ma.is_masked(values) else np.array(values) for name, values in columns.items()
    }
    rows = len(next(iter(columns.values())))
    return repeat_groups(columns, np.arange(rows, dtype=np.float32)[None], None if z is None else np.array(z)).tolist()


def test_ids_and_positions_join_rows():
    assert groups_of(id=[7, 8, 7, 9]) == [0, 1, 0, 3]
    assert groups_of(ra=[359.9999, 0.0001, 10, 10], dec=[0, 0, 5, 5 + 1.1 * ARCSEC]) == [0, 0, 2, 3]
    assert groups_of(id=["a", "a", "b"], ra=[1, 2, 2], dec=[0, 0, 0.9 * ARCSEC]) == [0, 0, 0]
    assert groups_of(ra=["01:02:03", "01:02:04", "01:02:03"], dec=["+1:2:3"] * 3) == [0, 1, 0]


def test_blank_rounded_and_placeholder_values_join_nothing():
    assert groups_of(id=np.ma.array([0, 0, 1], mask=[1, 1, 0]), ra=[np.nan] * 3, dec=[0] * 3) == [0, 1, 2]
    assert groups_of(id=[1.23765e18, 1.23765e18, 1.23766e18, 1.23766e18], z=[0.1, 0.3, 0.2, 0.2]) == [0, 1, 2, 2]
    assert groups_of(id=[-1] * 50, ra=[0] * 50, dec=[0] * 50) == list(range(50))


@given(st.lists(st.integers(0, 12), min_size=2, max_size=60), st.integers(1, 59), st.integers(0, 9))
def test_a_split_keeps_each_group_whole(groups, count, seed):
    groups, count = np.array(groups), min(count, len(groups))
    training, held_out = split(groups, count, np.random.default_rng(seed))
    assert sorted([*training, *held_out]) == list(range(len(groups)))
    assert not set(groups[training]) & set(groups[held_out])
    assert count <= len(held_out) < count + np.bincount(groups).max()


@pytest.mark.parametrize("known_by", [["id"], ["ra", "dec"]])
def test_remeasured_galaxies_do_not_flatter_the_scores(known_by, test_set):
    rng, copies = np.random.default_rng(0), [galaxies(400, 3) for _ in range(4)]
    for copy in copies:
        copy["dec"] += rng.normal(0, 0.1 * ARCSEC, len(copy))
        for band in "ugriz":
            copy[f"mag_{band}"] += rng.normal(0, 0.003, len(copy))
        copy.remove_columns({"id", "ra", "dec"} - set(known_by))
    model = cubanz.CuBANz(simulate=False).fit(vstack(copies))
    fresh = model.evaluate(test_set)
    assert model.held_out["nmad"] > 0.7 * fresh["nmad"] and fresh["coverage68"] > 0.58


def test_the_bootstrap_resamples_galaxies():
    rng = np.random.default_rng(0)
    z = rng.uniform(0, 1, 300)
    z_phot = z + rng.normal(0, 0.05, 300)
    study = Study(np.tile(z, 9), groups=np.tile(np.arange(300), 9))
    study.add("code", np.tile(z_phot, 9))
    once = resampled_scores(ScoredGalaxies.of(z, z_phot))["bias"].std()
    assert study.metrics()["bias_err"][0] == pytest.approx(once) == pytest.approx(0.05 / 300**0.5, rel=0.25)


def overlap(model, catalog):
    with pytest.warns(cubanz.CubanzWarning, match="also in the training set") as caught:
        model.evaluate(catalog)
    return int(str(caught[0].message).split()[1].replace(",", ""))


def test_evaluate_counts_training_galaxies(model, test_set):
    trained_on = galaxies(3000, seed=1)
    assert overlap(model, trained_on[:12]) == 12
    mixed = vstack([test_set, trained_on[:300]])
    assert overlap(model, mixed[[name for name in mixed.colnames if name != "ra"]]) == pytest.approx(300, abs=50)
    mixed["mag_r"] += 0.02  # now only their positions tell
    assert overlap(model, mixed) == pytest.approx(300, abs=50)


@pytest.mark.filterwarnings("error::cubanz.CubanzWarning")
def test_fresh_galaxies_raise_no_alarm(model):
    assert [model.evaluate(galaxies(500, seed))["rows"] for seed in range(10, 16)] == [500] * 6


def test_the_fingerprint_holds_no_redshift():
    table = galaxies(60)
    first = cubanz.CuBANz(committee=1, simulate=False).fit(table)
    table["redshift"] = table["redshift"][::-1]
    second = cubanz.CuBANz(committee=1, simulate=False).fit(table)
    assert first.fitted.fingerprint.bits.tobytes() == second.fitted.fingerprint.bits.tobytes()
