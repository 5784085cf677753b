import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given
from hypothesis import strategies as st
from sky import galaxies

import cubanz
from cubanz.assess.binned import binned_statistics, fractions, tomographic_bias
from cubanz.assess.sky import SkyCheck
from cubanz.assess.study import Study
from cubanz.workflows.retraining import bright_draw, magnitude_bins, random_places

QUICK = ["--set", "cubanz.committee=1", "--set", "cubanz.layers=2", "--set", "cubanz.simulate=false"]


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
        *("--star-galaxy", "s.cubanz", "--trend", name, "--where", "ebv < 0.9", "--sizes", "none"),
    )
    metrics, report, catalog = Table.read("out/metrics.ecsv"), Report("out/report.html"), Table.read("out/catalog.fits")
    assert not list(Path("out").glob("by_*")) and "fewer spectra" not in report.text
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
    links = [source for source in report.sources if not source.startswith("data:image/png")]
    assert len(report.sources) == 22 and {Path("out", link) for link in links} == set(Path("out").glob("*/*.pdf"))
    assert "bpz (our version)" in report.text and f"{name} (our" not in report.text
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
        "--sizes",
        "none",
    )
    text = Report("out/report.html").text
    assert "nan" not in text.split() and "too few galaxies to say" in done.stdout
    for words in (
        "only 10 galaxies",
        "need ra and dec",
        "needs a column such as ebv",
        "zebra (our version): Synthetic photometry needs the filter",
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
    assert [tuple(row) for row in study.by_size["method", "spectra"]] == [("annz", 50), ("annz", 100)]


def test_scores_with_fewer_and_with_brighter_spectra(tmp_path, monkeypatch):
    distinct = galaxies(600, 1)
    train = vstack([distinct, distinct[:100]])
    train["keep"] = train["id"] != distinct["id"][-1]
    test = galaxies(300, 2)
    test["keep"] = True
    seen = []
    fit = cubanz.ANNz.fit

    def watched(model, catalog, **options):
        seen.append(next(catalog.chunks(["id", "mag_r"], ["id"])))
        return fit(model, catalog, **options)

    monkeypatch.setattr(cubanz.ANNz, "fit", watched)
    options = {"methods": "annz", "settings": {"annz": {"committee": 1, "iterations": 60}}, "where": "keep"}
    with pytest.warns(cubanz.CubanzWarning, match="no draw of 900, as the training set has 599"):
        study = cubanz.compare(train, test, tmp_path, sizes=[200, 5, 40, 900], **options)

    draws = [set(rows["id"]) for rows in seen[1:4]]
    assert [len(draw) for draw in draws] == [5, 40, 200] and draws[0] < draws[1] < draws[2]
    assert len(seen[3]["id"]) == np.isin(train["id"], seen[3]["id"]).sum() > 200
    by_size = Table.read(tmp_path / "by_size.ecsv")
    assert list(by_size["spectra"]) == list(study.by_size["spectra"]) == [40, 200, 599]
    for name in ("nmad", "nmad_err", "cde_loss"):
        assert by_size[name][-1] == pytest.approx(study.metrics()[name][0])
    assert by_size["rms"][0] > by_size["rms"][-1]
    assert cubanz.load(tmp_path / "annz.cubanz").info()["spectra"] == 699

    by_magnitude = Table.read(tmp_path / "by_magnitude.ecsv")
    limit = by_magnitude["bright_limit"][0]
    assert limit == pytest.approx(np.median(distinct["mag_r"]), abs=0.02) and seen[-1]["mag_r"].max() < limit
    assert by_magnitude["rows"][by_magnitude["mag_high"] < limit].sum() == np.sum(test["mag_r"] < limit)
    assert by_magnitude["rms"][-1] > by_magnitude["rms"][0]
    text = Report(tmp_path / "report.html").text
    assert "annz (our version) has no scores for 5 spectra" in text and f"r (mag) < {limit:.2f}" in text


@given(st.lists(st.tuples(st.integers(0, 30), st.floats(15, 25) | st.just(np.nan)), min_size=1, max_size=120))
def test_draws_are_of_whole_galaxies_and_no_bin_spans_the_limit(rows):
    numbers = np.unique([label for label, _ in rows], return_inverse=True)[1]
    magnitude = np.array([value for _, value in rows])
    bright, limit = bright_draw(numbers, magnitude, 0)
    assert (magnitude[bright] < limit).all() and np.isin(numbers, numbers[bright]).sum() == len(bright)
    drawn = numbers[random_places(numbers, 0) < 3]
    assert len(set(drawn)) == min(3, numbers.max() + 1) and np.isin(numbers, drawn).sum() == len(drawn)
    for members in magnitude_bins(magnitude, 20):
        assert (magnitude[members] < 20).all() or (magnitude[members] >= 20).all()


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
        ("--sizes 50,-1", "numbers of spectra"),
        ("--sizes 0.5", "numbers of spectra"),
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
