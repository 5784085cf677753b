"""The default method's p_star, p_qso and flag 128."""

import numpy as np
import pytest
from astropy.table import Table, vstack
from sky import galaxies

import cubanz
from cubanz.coverage.simulated_stars import _threshold
from cubanz.results import Flag

BANDS = [f"mag_{band}" for band in "ugriz"]
# Magnitudes less that in r: an F dwarf of the halo, and a quasar with an ultraviolet excess.
COLOURS = {"STAR": (1.3, 0.3, 0, -0.1, -0.12), "QSO": (0.3, 0.15, 0, -0.1, -0.2)}
BOTH_FLAGS = Flag.POINT_SOURCE | Flag.OUTSIDE_COVERAGE


def objects(kind, rows, seed=0):
    table = galaxies(rows, seed)
    table["id"] += 10**6 * seed
    table["class"] = np.full(rows, kind, "U6")
    if kind in COLOURS:
        rng = np.random.default_rng(seed)
        r = np.array(table["mag_r"])
        for name, colour in zip(BANDS, COLOURS[kind], strict=True):
            table[name] = (r + colour + rng.normal(0, 0.04, rows)).astype(np.float32)
        table["redshift"] = rng.uniform(0.5, 2, rows) if kind == "QSO" else rng.normal(0, 3e-4, rows)
    return table


def mixed(galaxy, star, qso):
    counts = {"GALAXY": galaxy, "STAR": star, "QSO": qso}
    return vstack([objects(kind, rows, seed) for seed, (kind, rows) in enumerate(counts.items(), 1) if rows])


def fitted(table, filters=None, threads=1, **keywords):
    settings = {"filters": filters} if filters else {}
    return cubanz.CuBANz(simulate=False).fit(table, threads=threads, **settings, **keywords)


def flagged(model, table):
    return np.mean(model.predict(table)["flags"] & BOTH_FLAGS == BOTH_FLAGS)


@pytest.fixture(scope="module")
def labelled():
    return fitted(mixed(600, 300, 200))


@pytest.mark.parametrize(("kind", "p_star", "p_qso"), [("GALAXY", 0, 0), ("STAR", 1, 0), ("QSO", 0, 1)])
def test_labels_teach_probabilities_and_the_flag(labelled, kind, p_star, p_qso):
    result = labelled.predict(objects(kind, 300, 9))
    assert result["p_star"].mean() == pytest.approx(p_star, abs=0.03)
    assert result["p_qso"].mean() == pytest.approx(p_qso, abs=0.03)
    total = result["p_star"] + result["p_qso"]
    assert total.max() <= 1
    assert np.array_equal(result["flags"] & BOTH_FLAGS == BOTH_FLAGS, total > 0.5)


def test_answers_survive_saving_and_ignore_neighbours(labelled, tmp_path):
    table = mixed(70, 70, 70)
    table["mag_u"][::7] = np.nan
    labelled.save(tmp_path / "model.cubanz")
    whole = labelled.predict(table)
    part = cubanz.load(tmp_path / "model.cubanz").predict(table[::-3])
    for name in ("p_star", "p_qso", "flags"):
        assert np.array_equal(whole[name][::-3], part[name])


def test_a_class_with_few_labels_gets_no_column():
    names = fitted(mixed(400, 100, 10)).predict(objects("STAR", 5)).colnames
    assert "p_star" in names
    assert "p_qso" not in names


@pytest.mark.parametrize(("galaxy", "where"), [(0, None), (300, "class != 'UNKNOWN'")])
def test_a_model_of_quasars_flags_only_stars(galaxy, where):
    model = fitted(mixed(galaxy, 200, 400), "sdss", where=where)
    assert flagged(model, objects("QSO", 300, 9)) < 0.01
    assert flagged(model, objects("STAR", 300, 9)) > 0.95


def test_a_size_tells_stars_that_have_the_colours_of_galaxies():
    def sized(rows, seed):
        table = objects("GALAXY", rows, seed)
        table["class"][::2] = "STAR"
        table["size"] = np.resize([1.0, 2.0], rows) + np.random.default_rng(seed).normal(0, 0.1, rows)
        return table

    model = fitted(sized(800, 1), features=["size"])
    fresh = sized(400, 2)
    assert flagged(model, fresh[::2]) > 0.97
    assert flagged(model, fresh[1::2]) < 0.03


@pytest.mark.parametrize("spectra", [300, 2000])
def test_simulated_stars_set_the_flag_without_labels(spectra):
    model = fitted(galaxies(spectra, 1), "sdss")
    stars = objects("STAR", 300, 9)
    assert "p_star" not in model.predict(stars).colnames
    assert flagged(model, stars) > 0.5
    assert flagged(model, galaxies(3000, 2)) < 0.01


def test_real_classes_are_told_as_well_as_by_boosted_trees(data):
    model = fitted(data / "catalogues" / "sdss_classes_train.csv")
    test = Table.read(data / "catalogues" / "sdss_classes_test.csv")
    result = model.predict(test)
    probabilities = np.array([1 - result["p_star"] - result["p_qso"], result["p_star"], result["p_qso"]])
    truth = (test["class"] == "STAR") + 2 * (test["class"] == "QSO")
    assert -np.log(np.choose(truth, probabilities)).mean() < 0.124
    assert np.mean(result["flags"][truth == 1] & 3 == 0) < 0.04


def test_the_threshold_falls_only_where_stars_are_common():
    rng = np.random.default_rng(0)
    galaxies = rng.normal(0, 1, 5000)
    strict = _threshold([galaxies], np.empty(0))
    assert np.mean(galaxies > strict) == pytest.approx(0.004, abs=0.001)
    assert _threshold([galaxies], rng.normal(0, 1, 2000)) == strict
    with_stars = np.append(rng.normal(0, 1, 1000), rng.normal(2.5, 1, 1000))
    assert np.mean(galaxies > _threshold([galaxies], with_stars)) == pytest.approx(0.03, abs=0.002)
