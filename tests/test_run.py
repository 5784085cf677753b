"""`cubanz run`: train and predict in one step, with out-of-fold redshifts for the galaxies that have spectra."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.table import Table
from sky import assert_same, galaxies

import cubanz
from cubanz import CubanzError, CubanzWarning
from cubanz.methods.default import CuBANz
from cubanz.workflows.demo import demo_catalogs

QUICK = {"simulate": False, "committee": 1}
SET = ("--set", "simulate=false", "--set", "committee=1")


def survey(rows=1500, spectra=500):
    table = galaxies(rows, seed=3)
    table["truth"] = table["redshift"]
    table["redshift"][spectra:] = np.nan
    return table


def nmad(result, rows):
    return cubanz.scores(result["truth"][rows], result["z_phot"][rows])["nmad"]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(CuBANz, "_fit", lambda *_: pytest.fail("it began to train"))


def test_galaxies_with_spectra_are_answered_as_well_as_fresh_ones_and_the_rest_by_the_saved_model(tmp_path):
    table = survey(6000, 2000)
    result = cubanz.run(table, keep="truth", peaks=True, save_model=tmp_path / "m.cubanz", settings=QUICK)
    np.testing.assert_array_equal(result["z_spec"], table["redshift"].astype(np.float32))
    assert nmad(result, slice(2000)) == pytest.approx(nmad(result, slice(2000, None)), rel=0.1)
    plain = cubanz.load(tmp_path / "m.cubanz").predict(table, peaks=True)
    assert_same(result[2000:], plain[2000:], ("z_phot", "z_err", "odds", "z_mode", "flags"))
    for name in ("z_phot", "z_mean", "z_err", "z_hi95", "z_mode"):
        assert np.mean(result[name][:2000] != plain[name][:2000]) > 0.99


def test_a_galaxy_s_own_spectrum_does_not_reach_its_z_phot():
    table = survey(300, 300)
    before = cubanz.run(table, settings=QUICK)
    table["redshift"][7] += 0.3
    after = cubanz.run(table, settings=QUICK)
    assert after["z_phot"][7] == before["z_phot"][7]
    assert np.mean(after["z_phot"] != before["z_phot"]) > 0.7


def test_the_result_is_the_same_at_any_thread_count_and_from_a_file(tmp_path):
    table = survey()
    table["mag_u"][::5] = np.nan
    table.write(tmp_path / "in.fits")
    one = cubanz.run(table, settings=QUICK, threads=1)
    three = cubanz.run(tmp_path / "in.fits", tmp_path / "out.fits", settings=QUICK, threads=3)
    assert three.colnames == one.colnames
    assert_same(one, three, ("z_phot", "z_err", "z_spec", "flags"))


def test_the_command_matches_spectra_and_writes_every_output(run):
    table = survey()
    table["ra", "dec", "redshift"][:500].write("spectra.csv")
    table.remove_column("redshift")
    table.write("in.fits")
    outputs = ("-o", "out.fits", "--pdf", "p.hdf5", "--report", "r.html", "--save-model", "m.cubanz")
    said = run("run", "in.fits", "--spectra", "spectra.csv", *outputs, *SET).output
    assert "Out-of-fold scores" in said
    assert "1,500 rows in out.fits" in said
    assert "flag 128" in said
    result = Table.read("out.fits", mask_invalid=False)
    np.testing.assert_allclose(result["z_spec"][:500], table["truth"][:500], rtol=1e-6)
    assert np.isnan(result["z_spec"][500:]).all()
    with h5py.File("p.hdf5") as file:
        means = (file["data/weights"][:] * file["data/means"][:]).sum(axis=1)
    assert np.median(np.abs(means - result["z_mean"])[:500]) < 1e-4
    assert "<html" in Path("r.html").read_text()
    assert cubanz.load("m.cubanz").info()["spectra"] == 500


def test_z_spec_follows_the_classes_and_quality_flags_of_a_text_file(tmp_path):
    table = survey(400, 400)
    table["class"] = "GALAXY"
    table["zwarning"] = 4 * (np.arange(400) < 30)
    table.write(tmp_path / "in.csv")
    result = cubanz.run(tmp_path / "in.csv", settings=QUICK)
    np.testing.assert_array_equal(np.isnan(result["z_spec"]), np.arange(400) < 30)


def test_spectra_match_by_id_and_redshift_names_their_own_column():
    table = survey(400, 400)
    spectra = Table({"id": table["id"][:300], "mine": table["redshift"][:300]})
    table.remove_columns(["redshift", "ra", "dec"])
    result = cubanz.run(table, spectra=spectra, redshift="mine", settings=QUICK)
    np.testing.assert_array_equal(result["z_spec"][:300], spectra["mine"].astype(np.float32))
    assert np.isnan(result["z_spec"][300:]).all()


def test_an_input_column_called_z_spec_does_not_clash():
    table = survey(400, 300)
    table.rename_column("redshift", "z_spec")
    result = cubanz.run(table, keep="z_spec", settings=QUICK)
    np.testing.assert_allclose(result["z_spec"], result["z_spec_input"], rtol=1e-6)


def test_a_folder_resumes_and_is_not_mistaken_for_a_plain_prediction(run):
    table = survey()
    Path("tiles").mkdir()
    table[::2].write("tiles/a.fits")
    table[1::2].write("tiles/b.fits")
    command = ("run", "tiles", "-o", "tiles/out", "--save-model", "m.cubanz", *SET)
    run(*command)
    first = Path("tiles/out/b.fits").read_bytes()
    Path("tiles/out/b.fits").unlink()
    assert "1 already done, 1 to do" in run(*command).output
    assert Path("tiles/out/b.fits").read_bytes() == first
    assert np.isfinite(Table.read("tiles/out/a.fits", mask_invalid=False)["z_spec"]).sum() == 250
    assert "0 already done" in run("predict", "m.cubanz", "tiles", "-o", "tiles/out").output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "in.fits"), "is an input"),
        (("-o", "spectra.csv"), "is an input"),
        (("-o", "out.fits", "--report", "spectra.csv"), "is an input"),
        (("-o", "out.fits", "--save-model", "out.fits"), "two outputs"),
        (("-o", "out/", "--save-model", "in.fits"), "holds the inputs|is an input"),
        (("-o", "out.fits", "--report", "missing/r.html"), "no folder"),
        (("-o", "out.xyz"), "Cannot tell a format"),
        (("-o", "out.fits", "--pdf", "p.fits"), "hdf5"),
        (("-o", "out.fits", "--keep", "nothing"), "nothing"),
        (("-o", "taken/"), "would replace"),
    ],
)
def test_a_bad_output_is_refused_before_training(run, no_training, arguments, message):
    table = survey(50, 50)
    Path("taken").mkdir()
    table.write("in.fits")
    table.write("taken/in.fits")
    table["ra", "dec", "redshift"].write("spectra.csv")
    said = run("run", "in.fits", "--spectra", "spectra.csv", *arguments, status=2).output
    assert any(words in said for words in message.split("|")), said


@pytest.mark.parametrize("name", ["pdf", "scheduler", "format"])
def test_options_that_need_an_output_say_so(no_training, name):
    with pytest.raises(CubanzError, match="out"):
        cubanz.run(survey(50, 50), **{name: "x.hdf5"})


@pytest.mark.parametrize("spectra", [0, 3])
def test_few_spectra_or_none(spectra):
    table = demo_catalogs()[1][:300]
    table["Z"][spectra:] = np.nan
    with pytest.warns(CubanzWarning, match="No spectra have checked"):
        result = cubanz.run(table, filters="sdss", settings={"committee": 1, "layers": 2, "width": 16})
    assert np.isfinite(result["z_spec"]).sum() == spectra
    assert np.isfinite(result["z_phot"]).all()


def test_a_galaxy_that_no_model_can_do_without_gets_no_estimate():
    table = survey(300, 1)
    settings = {"committee": 1, "layers": 2, "width": 16}
    with pytest.warns(CubanzWarning) as warned:
        result = cubanz.run(table, settings=settings, allow_mismatch=True)
    assert any("No model can do without 1 of the spectra" in str(warning.message) for warning in warned)
    assert np.flatnonzero(result["flags"] & cubanz.Flag.NO_ESTIMATE).tolist() == [0]
    assert np.isnan(result["z_phot"][0])
