import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from sky import galaxies

import cubanz
from cubanz.assess.binned import binned_statistics, fractions, tomographic_bias
from cubanz.assess.sky import SkyCheck
from cubanz.assess.study import Study

QUICK = ["--set", "cubanz.committee=1", "--set", "cubanz.layers=2"]


class Report(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


def test_the_papers_statistics_by_hand():
    z_true, z_phot = np.repeat([0.1, 0.5, 0.9], [6, 6, 2]), np.r_[[0.1, 0.3] * 3, [0.5] * 5, np.nan, 0.1, 0.9]
    found = binned_statistics(z_true, z_phot, [0, 0.4, 0.8, 1.2])
    for name, expected in {"sigma_z": 0.02**0.5, "sigma_68": 0.2, "sigma_z2": 0.1, "bias": 0.1}.items():
        np.testing.assert_allclose(found[name], [expected, 0, np.nan], atol=1e-12)
    np.testing.assert_allclose(found["sigma_z3"], [np.std([0.1] * 6 + [0.9]), 0, np.nan], atol=1e-12)
    np.testing.assert_allclose(found["bias_by_z_phot"][0], -0.2 / 7)
    np.testing.assert_allclose(fractions(z_true, z_phot, [0, 0.2, 0.4, 0.8, 1]), np.array([9, 3, 0, 1, 0]) / 13)
    np.testing.assert_allclose(tomographic_bias(z_true, z_phot, z_phot + 0.01, [0.4, 0.8])[0], [0.01])


def test_errors_and_significance():
    rng = np.random.default_rng(0)
    study, noise = Study(z := rng.uniform(0, 1, 2000)), rng.normal(0, 0.05, (2, 2000))
    study.add("a", z + noise[0])
    study.add("b", z + noise[1])
    assert study.metrics()["rms_err"][0] == pytest.approx(0.05 / 4000**0.5, rel=0.25) and study.best("rms")[2] < 2
    study.add("c", z + 0.9 * noise[0])
    assert study.best("rms")[0].name == "c" and study.best("rms")[2] > 2 and study.best("cde_loss") is None


def test_compare_with_everything(run):
    name, big = "<b>$\\x$&", galaxies(6000, 3)
    galaxies(800, 1).write("train.fits")
    (test := vstack([galaxies(300, 2), galaxies(800, 1)[:7]])).replace_column("id", np.arange(307))
    test["redshift"][3] = -1
    test.write("<i>test.fits")
    big["ebv"], big[name] = np.random.default_rng(0).random((2, 6000))
    big["class"] = np.where(big["mag_r"] > 20, "GALAXY", "STAR")
    big.write("big.parquet")
    Table({"ID": test["id"], "Z_B": test["redshift"] + 0.01})[:0:-1].write("other.csv")
    cubanz.StarGalaxy(committee=1).fit(big[:500], label="class", features="mag_r").save("s.cubanz")
    done = run(
        *(
            "compare",
            "train.fits",
            "<i>test.fits",
            "-o",
            "out",
            "--methods",
            "cubanz,bpz,lephare",
            "--filters",
            "sdss",
            *QUICK,
        ),
        *("--set", "lephare.templates=absent", "--add", f"{name}=other.csv", "--catalog", "big.parquet"),
        *("--star-galaxy", "s.cubanz", "--trend", name, "--where", "ebv < 0.9"),
    )
    metrics, report, catalog = Table.read("out/metrics.ecsv"), Report("out/report.html"), Table.read("out/catalog.fits")
    assert list(metrics["method"]) == ["cubanz", "bpz", name] and "lephare is left out" in done.stderr
    model, big = cubanz.load("out/cubanz.cubanz"), big[big["ebv"] < 0.9]
    assert metrics["cde_loss"][0] == pytest.approx(model.evaluate(test)["cde_loss"]) and metrics["target_nmad"][0] > 0
    assert (metrics["no_estimate"][2], metrics["bias"][2]) == (1, pytest.approx(0.01, abs=1e-6)) and np.isnan(
        metrics["crps"][2]
    )
    np.testing.assert_array_equal(catalog["z_phot_cubanz"], model.predict(big)["z_phot"])
    assert {"id", "ra", "mag_err_u", "z_lo90_bpz", "chi2_bpz", "odds_bpz", "p_galaxy", "p_galaxy_err"} < set(
        catalog.colnames
    )
    assert not {"b", "i", "script", "link"} & report.tags and name in report.text and "<i>test.fits" in report.text
    assert len(report.sources) == 11 and all(source.startswith("data:image/png") for source in report.sources)
    for words in (
        "7 of the test galaxies",
        "Δz is cubanz − bpz",
        "position on the sky",
        "no file and no set",
        "fixed colour",
    ):
        assert words in report.text


def test_ten_test_galaxies_and_no_positions(run):
    galaxies(300, 1).write("train.fits")
    (small := galaxies(10, 2)).remove_columns(["ra", "dec"])
    small.write("test.fits")
    done = run(
        "compare",
        "train.fits",
        "test.fits",
        "-o",
        "out",
        "--methods",
        "cubanz,annz,zebra",
        *QUICK,
        "--catalog",
        "test.fits",
        "--edges",
        "0,0.1,5,6",
    )
    text = Report("out/report.html").text
    assert "nan" not in text.split() and "too few galaxies to say" in done.stdout
    for words in (
        "only 10 galaxies",
        "need ra and dec",
        "needs a column such as ebv",
        "zebra: Template fits need the filter",
        "Nothing is calibrated",
    ):
        assert words in text


def test_evaluate_report_and_a_qp_file_as_another_code(run, files, model):
    scores = json.loads(
        run("evaluate", "m.cubanz", "test.fits", "--report", "r.html", "--json", "--trend", "mag_err_r").stdout
    )
    assert scores == pytest.approx(model.evaluate("test.fits")) and "cubanz − z_spec" in Report("r.html").text
    run("predict", "m.cubanz", "test.fits", "-o", "o.fits", "--pdf", "p.hdf5")
    study = cubanz.compare(galaxies(100), "test.fits", "out", methods="annz", add={"again": "p.hdf5"})
    assert study.entries[1].scores == pytest.approx(scores)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods bzp", "no method bzp"),
        ("--set committee=2", "METHOD.KEY=VALUE"),
        ("--methods annz --set bpz.z_max=2", "not among the methods"),
        ("--add bpz=test.fits", "one of our methods"),
        ("--add x=test.fits", "no column of photometric redshifts"),
        ("--add x=short.csv", "Cannot match short.csv"),
        ("--edges 3,2", "rising redshifts"),
        ("--where nothing>1", "no column nothing"),
        ("--star-galaxy m.cubanz", "takes a star-galaxy model"),
        ("--methods bpz", "No method could run"),
    ],
)
def test_mistakes(run, files, arguments, message):
    Path("short.csv").write_text("z_phot,odds\n0.1,1\n0.2,1\n")
    assert message in run("compare", "test.fits", "test.fits", "-o", "out", *arguments.split(), status=2).stderr


def patchy_sky(seed, rows=20_000):
    """Clean photometry, but galaxies that are fainter to the east, and in patches of a hidden type."""
    rng = np.random.default_rng(seed)
    ra, dec, z = rng.uniform(-20, 20, rows) % 360, rng.uniform(-10, 10, rows), rng.uniform(0.1, 0.8, rows)
    magnitude = rng.normal(20 + 0.3 * np.sin(np.radians(ra)), 0.7)
    patch = rng.normal(0, 0.01, (400, 40))[(ra / 1.2).astype(int), ((dec + 10) / 1.2).astype(int)]
    return SkyCheck(0.02 * np.tanh(magnitude - 20) + patch + 0.02 * rng.standard_t(3, rows), z, [magnitude], ra, dec)


def test_clean_skies_seldom_raise_an_alarm():
    chances = np.array(
        [[(c := patchy_sky(seed, 5000)).gradient().chance, c.trend(np.sin(c.dec / 3)).chance] for seed in range(60)]
    )
    assert np.mean(chances < 0.01) < 0.04 and 0.03 < np.mean(chances < 0.2) < 0.32


def test_a_planted_gradient_and_trend_are_found(model):
    table, other = galaxies(200_000, 4), cubanz.ANNz(iterations=60, committee=1).fit(galaxies(500), bands="u,r,i,z")
    table["mag_g"] += 0.05 * table["ra"] / 40
    z = np.array(model.predict(table)["z_phot"])
    check = SkyCheck(
        z - np.array(other.predict(table)["z_phot"]),
        z,
        [np.array(table["mag_r"])],
        np.array(table["ra"]),
        np.array(table["dec"]),
    )
    assert check.gradient().sigmas > 4 and check.trend(check.ra).significant and not check.trend(check.dec).significant
    assert check.trend(np.ones(len(z))) is None and SkyCheck(check.difference, z).gradient() is None
