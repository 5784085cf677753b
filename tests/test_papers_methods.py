from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import t as student
from sky import assert_same, galaxies

import cubanz
from cubanz import CubanzError
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.labelled import read_labelled
from cubanz.learning.calibration import ErrorShape
from cubanz.pdfs.mixtures import Mixtures
from cubanz.photometry import Spectra

QUICK = {
    "published": {"delta_z": 0.03, "mu_threshold": 2, "whole_epochs": 1000, "cluster_epochs": 200},
    "annz": {"iterations": 200, "committee": 2},
}


@pytest.fixture(scope="module", params=list(QUICK))
def trained(request):
    return cubanz.create(request.param, **QUICK[request.param]).fit(galaxies(3000, 1), threads=1)


@pytest.fixture(scope="module")
def raw():
    return cubanz.Published(calibrate=False, **QUICK["published"]).fit(galaxies(3000, 1))


def test_accuracy_and_calibration(trained):
    scores = trained.evaluate(galaxies(4000, 2))
    assert scores["nmad"] < 0.025 and 0.61 < scores["coverage68"] < 0.75 and 0.91 < scores["coverage95"] < 0.98


def test_threads_and_neighbours_change_nothing(trained, test_set):
    assert cubanz.create(trained.method, **QUICK[trained.method]).fit(galaxies(3000, 1), threads=3).hash == trained.hash
    rows = np.random.default_rng(0).integers(1500, size=333)
    assert trained.predict(test_set)[rows].as_array().tobytes() == trained.predict(test_set[rows]).as_array().tobytes()
    assert trained.predict(test_set[:0]).colnames == trained.predict(test_set).colnames


def test_an_undetected_band_takes_its_limit_and_an_unobserved_one_is_flagged(trained, test_set):
    marked, at_limit, blank = test_set[:50].copy(), test_set[:50].copy(), test_set[:50].copy()
    marked["mag_u"], marked["mag_err_u"] = 99.0, 23.0
    at_limit["mag_u"], at_limit["mag_err_u"] = 23.0, 2.5 / np.log(10)
    blank["mag_r"] = np.nan
    assert_same(trained.predict(marked), trained.predict(at_limit), ["z_phot", "z_err"], 1e-4)
    assert (trained.predict(marked)["flags"] & 8).all() and (trained.predict(blank)["flags"] & 4).all()
    assert np.median(trained.predict(blank)["z_err"]) > 2 * np.median(trained.predict(test_set[:50])["z_err"])


def test_published_follows_the_paper(raw, test_set):
    result = raw.predict(test_set)
    matched = result["n_clusters"] > 0
    assert raw.info()["network"] == "20:4:1" and 0.2 < matched.mean() < 1
    np.testing.assert_array_equal(matched, result["mu_min"] < 2)
    assert np.isnan(result["z_cluster"][~matched]).all()
    weights = np.nan_to_num([result["z_cluster_err"] ** -2.0, result["z_whole_err"] ** -2.0])
    average = np.average(np.nan_to_num([result["z_cluster"], result["z_whole"]]), axis=0, weights=weights)
    np.testing.assert_allclose(result["z_phot"], np.maximum(average, 0), atol=1e-6)
    np.testing.assert_allclose(result["z_phot_err"], weights.sum(axis=0) ** -0.5, rtol=1e-5)
    assert result["z_whole_err"].min() >= raw.info()["training_rms"]


def test_every_published_error_is_calibrated_unless_asked(raw):
    table = galaxies(4000, 2)
    result = cubanz.Published(**QUICK["published"]).fit(galaxies(3000, 1)).predict(table)
    assert_same(result, raw.predict(table), ["z_cluster", "z_whole"])
    for name in ("z_phot", "z_cluster", "z_whole"):
        misses = np.abs(result[name] - table["redshift"]) / result[f"{name}_err"]
        assert 0.6 < np.mean(misses[np.isfinite(misses)] < 1) < 0.76


def test_error_shape_holds_both_intervals_for_long_tails():
    rng = np.random.default_rng(0)
    estimate, error = rng.uniform(5, 9, 20_000).astype("f4"), rng.uniform(0.01, 0.03, 20_000).astype("f4")
    z = estimate + 2 * error * student.rvs(3, size=20_000, random_state=rng)
    pit = Mixtures(ErrorShape.fit(estimate, error, Spectra(None, z, np.ones(20_000))).pdfs(estimate, error)).pit(z)
    np.testing.assert_allclose([np.mean(abs(pit - 0.5) < half) for half in (0.34, 0.475)], [0.68, 0.95], atol=0.003)


def test_annz_shape_can_be_set():
    assert cubanz.ANNz(hidden="6:5:4", iterations=5).fit(galaxies(100)).info()["network"] == "5:6:5:4:1"
    with pytest.raises(CubanzError, match="layers"):
        cubanz.ANNz(hidden=[3] * 9)


def write_plain(path, table, redshift=True, newline="\n"):
    names = [f"mag_{kind}{band}" for kind in ("", "err_") for band in "ugriz"] + ["redshift"] * redshift
    np.savetxt(path, np.column_stack([table[name] for name in names]), newline=newline)


@pytest.fixture
def classic_files(run):
    write_plain("train.dat", galaxies(3000, 1), newline="\r\n\r\n")
    write_plain("test set.dat", galaxies(200, 2))
    write_plain("all.dat", galaxies(200, 2), redshift=False)
    Path("file_names.txt").write_bytes(b"train.dat\r\ntest set.dat\r\ntest.out\r\n\r\nall.dat \r\nall.out")
    return sorted(Path().iterdir())


def test_classic(run, classic_files, raw):
    run("classic", *(f"--set={key}={value}" for key, value in (QUICK["published"] | {"calibrate": "no"}).items()))
    test, whole, expected = np.loadtxt("test.out"), np.loadtxt("all.out"), raw.predict(galaxies(200, 2))
    np.testing.assert_array_equal(np.delete(test, 1, axis=1), whole)
    matched = expected["n_clusters"] > 0
    columns = [np.arange(1, 201), galaxies(200, 2)["redshift"]]
    columns += [np.where(matched, expected[name], -10) for name in ("z_cluster", "z_cluster_err")]
    columns += [np.where(matched, 10 * expected["mu_min"], 100), 2 * matched - 1]
    columns += [expected[name] for name in ("n_clusters", "z_whole", "z_whole_err", "z_phot", "z_phot_err")]
    np.testing.assert_allclose(test.T, columns, rtol=1e-6)
    assert "clusters:" in Path("cnn_out.log").read_text()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("all.dat", lambda text: text + "1 2 3\n", "all.dat, line 201: 3 values"),
        ("all.dat", lambda text: "20 20 20 0.1 0.1 0.1\n", "has 6 columns, but must have 10"),
        ("file_names.txt", lambda text: "train.dat", "must have five"),
        ("file_names.txt", lambda text: text.replace("all.out", "train.dat"), "is an input"),
    ],
)
def test_classic_mistakes_leave_nothing(run, classic_files, name, change, message):
    Path(name).write_text(change(Path(name).read_text()))
    assert message in run("classic", "--set", "whole_epochs=5", "--set", "cluster_epochs=5", status=2).stderr
    assert sorted(Path().iterdir()) == classic_files


def test_headerless_files_serve_train_and_predict(run, classic_files, model):
    run("train", "train.dat", "-o", "a.cubanz", "--method", "annz", "--set", "iterations=5")
    assert cubanz.load("a.cubanz").bands == tuple("12345") and len(cubanz.load("a.cubanz").predict("all.dat")) == 200
    with pytest.raises(CubanzError, match="bands="):
        model.predict("all.dat")
    assert_same(model.predict("all.dat", bands="u,g,r,i,z"), model.predict(galaxies(200, 2)))
    np.savetxt("bare.dat", np.loadtxt("test set.dat")[:, [0, 1, 2, 3, 4, 10]])
    with pytest.raises(CubanzError, match=r"Column 4 .* does not suit an error"):
        cubanz.ANNz().fit("bare.dat")


def objects(rows, seed):
    """Two overlapping classes, whose true probability is known."""
    rng = np.random.default_rng(seed)
    is_galaxy, magnitude = rng.random(rows) < 0.5, rng.uniform(15, 22, rows)
    extent = rng.normal(0.2 * is_galaxy, 0.1)
    table = Table({"objid": np.arange(rows), "ra": 1.0 * is_galaxy, "model": magnitude, "psf": magnitude + extent})
    table["lnL"], table["class"] = -(10 ** rng.uniform(0, 6, rows)), np.where(is_galaxy, "GALAXY", "STAR")
    return table, 1 / (1 + np.exp(-(extent - 0.1) * 20))


@pytest.fixture(scope="module")
def separator():
    return cubanz.StarGalaxy().fit(objects(5000, 1)[0], label="class", threads=1)


def test_star_galaxy_probabilities_are_true(separator):
    table, truth = objects(3000, 2)
    result = separator.predict(table)
    assert separator.info()["features"] == ["model", "psf", "lnL"]
    assert result.colnames == ["objid", "p_galaxy", "p_galaxy_err", "flags"]
    assert np.abs(result["p_galaxy"] - truth).mean() < 0.035 and 0 < np.median(result["p_galaxy_err"]) < 0.05
    assert separator.evaluate(table)["accuracy"] > 0.82
    assert cubanz.StarGalaxy().fit(objects(5000, 1)[0], label="class", threads=3).hash == separator.hash


def default_features(table):
    return list(read_labelled(table, "class", "", (), None, ColumnOptions()).features)


def test_default_features_are_measurements_of_the_object():
    rng = np.random.default_rng(0)
    table = objects(50, 1)[0]
    measured = "petroRad_r petroRad_z mE1_r mE1_z z_cmodel_flux fiberMag_r SPREAD_MODEL A_IMAGE FWHM_IMAGE CLASS_STAR"
    others = "z zErr z_err Z_NOQSO zConf best_z photoZ z_phot redshift_err velDisp snMedian_r SN_MEDIAN_ALL plate MJD"
    others += " fiberid run specObjID mjd_r airmass_r psfFWHM_r seeing extinction_g ebv l b X_IMAGE raErr PLUG_RA"
    table.update({name: rng.random(50) for name in f"{measured} {others}".split()})
    table.update({name: rng.integers(9, size=50) for name in ("type", "nchild", "ISOAREA_IMAGE")})
    assert default_features(table) == ["model", "psf", "lnL", *measured.split(), "ISOAREA_IMAGE"]


def test_a_z_band_is_a_feature_and_a_redshift_is_not():
    magnitudes = galaxies(60)
    table = Table({band: magnitudes[f"mag_{band}"] for band in "riz"} | {"class": ["GALAXY", "STAR"] * 30})
    table["z_err"] = magnitudes["mag_err_z"]
    assert default_features(table) == ["r", "i", "z", "z_err"]
    for band in "riz":
        table[band] = 10 ** (0.4 * (19 - table[band]))
    assert default_features(table) == ["r", "i", "z", "z_err"]
    table["z"] = magnitudes["redshift"]
    assert default_features(table) == ["r", "i"]


def test_a_redshift_beside_magnitudes_that_follow_it_is_not_a_feature():
    z = np.linspace(0.01, 0.5, 60)
    assert default_features(Table({"r": 22 + 5 * np.log10(z), "z": z, "class": ["GALAXY", "STAR"] * 30})) == ["r"]


@pytest.mark.parametrize("identifiers", [["objid"], ["ra", "dec"]])
def test_repeats_do_not_raise_the_held_out_score(identifiers):
    rng = np.random.default_rng(0)
    which = np.tile(np.arange(300), 5)
    table = Table(rng.normal(size=(300, 8))[which] + rng.normal(0, 0.01, (1500, 8)), names=list("acdefghk"))
    table["class"] = rng.choice(["GALAXY", "STAR"], 300)[which]
    table.update({name: which / 10 + rng.normal(0, 1e-5, 1500) * (name != "objid") for name in identifiers})
    assert cubanz.StarGalaxy(committee=1).fit(table, label="class", threads=1).held_out["accuracy"] < 0.68


def test_only_the_exact_sentinel_is_missing(separator):
    table = objects(5, 2)[0]
    table["lnL"] = [-9999, -9999.5, -50_000, -1, np.nan]
    table["psf"][3:] = 90, -9999
    result = separator.predict(table)
    assert list(result["flags"]) == [4, 0, 0, 2, 5] and list(np.isnan(result["p_galaxy"])) == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [("type", (3, 6), {}), ("y", (True, False), {}), ("is_star", (0.0, 1.0), {"galaxy": 0})],
)
def test_labels(name, values, settings):
    table = objects(400, 1)[0]
    table[name] = np.where(table["class"] == "GALAXY", *values)
    found = cubanz.StarGalaxy(committee=1, **settings).fit(table, label=name).predict(table)["p_galaxy"]
    assert np.mean((found > 0.5) == (table["class"] == "GALAXY")) > 0.75


def test_star_galaxy_mistakes(run, separator):
    table = objects(100, 1)[0]
    table["is_star"] = table["class"] == "STAR"
    table.write("a.fits")
    separator.save("s.cubanz")
    train = ("train", "a.fits", "-o", "m.cubanz", "--method", "star-galaxy")
    for arguments, message in (
        (train, "needs --label"),
        ((*train, "--label", "is_star"), "--set galaxy=VALUE"),
        ((*train, "--label", "class", "--features", "psf,size"), "no column size"),
        ((*train, "--label", "class", "--where", "class == 'GALAXY'"), "10 or more of each"),
        ((*train[:4], "--label", "class"), "does not apply"),
        (("predict", "s.cubanz", "a.fits", "-o", "o.fits", "--pdf", "p.hdf5"), "gives no p(z)"),
    ):
        assert message in run(*arguments, status=2).stderr


def test_an_absurd_error_does_not_give_an_absurd_mean(trained, test_set):
    test_set["mag_err_u"] = 30_000
    assert trained.predict(test_set)["z_mean"].max() < 1.2
