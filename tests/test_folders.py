import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from astropy.table import Table
from sky import assert_same, galaxies

import cubanz


@pytest.fixture
def survey(files):
    Path("in/deep").mkdir(parents=True)
    for seed, name in enumerate(["a.fits", "a.fits.gz", "b.csv", "deep/a.parquet", "deep/c.vot"]):
        galaxies(100 + seed, seed).write(f"in/{name}", format="votable" if "vot" in name else None)
    Path("in/README").write_text("about")


def results(folder="out"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("[!.]*.*"))


def test_a_folder_gives_a_folder(run, survey, model):
    assert "510 rows in out" in run("predict", "m.cubanz", "in", "-o", "out").stdout
    assert results() == ["a.fits.fits", "a.fits.gz.fits", "b.csv", "deep/a.parquet", "deep/c.fits"]
    assert_same(Table.read("out/deep/a.parquet"), model.predict(galaxies(103, 3)))
    run("predict", "m.cubanz", "in/**/a.[fp]*[st]", "in/b.csv", "-o", "in/new", "--format", "ecsv", "--pdf", "pz.hdf5")
    assert results("in/new") == [name + end for name in ("a.ecsv", "b.ecsv", "deep/a.ecsv") for end in ("", ".pz.hdf5")]


def test_a_second_run_does_only_what_is_missing_or_out_of_date(survey, model):
    def redone(trained=model, **options):
        run = cubanz.predict_files(trained, "in", "in/out", **options)
        assert (run.files, run.tally.rows) == (5, 510)
        return run.files - run.skipped

    assert [redone(), redone()] == [5, 0]
    os.remove("in/out/b.csv")
    Path("in/out/deep/c.fits").write_bytes(b"spoilt")
    assert [redone(), redone()] == [2, 0]
    before = os.stat("in/a.fits")
    galaxies(100, 9).write("in/a.fits", overwrite=True)
    os.utime("in/a.fits", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == 1
    assert_same(Table.read("in/out/a.fits.fits"), model.predict(galaxies(100, 9)))
    assert [redone(keep="redshift"), redone(keep="redshift", pdf="p.hdf5")] == [5, 5]
    assert redone(cubanz.ANNz(iterations=2).fit(galaxies(100)), keep="redshift") == 5


def test_a_bad_file_is_named_and_the_others_finish(run, survey):
    run("predict", "m.cubanz", "in", "-o", "out")
    Path("in/b.csv").write_text("x,y\n1,2\n")
    Path("in/d.fits").write_text("SIMPLE  = no")
    done = run("predict", "m.cubanz", "in", "-o", "out", "--keep", "redshift", status=2)
    assert (
        "2 of 6 files failed" in done.stderr and "b.csv: Found no magnitudes" in done.stderr and "d.fits" in done.stderr
    )
    assert len(results()) == 4 and "408 rows" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in -o in", "holds the inputs"),
        ("in -o o.fits", "Give -o a folder"),
        ("in/*.zip -o o", "no catalogue files"),
        ("in -o o --format xls", "--format one of"),
    ],
)
def test_mistakes(run, survey, arguments, message):
    assert message in run("predict", "m.cubanz", *arguments.split(), status=2).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_killed_run_leaves_only_whole_results_and_is_taken_up_again(run, files):
    os.mkdir("in")
    for seed in range(10):
        galaxies(40_000, seed).write(f"in/{seed}.fits")
    with subprocess.Popen(
        [sys.executable, "-m", "cubanz", "predict", "m.cubanz", "in", "-o", "out", "--threads", "2"]
    ) as process:
        while process.poll() is None and not list(Path("out").glob(".*.done")):
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    assert all(len(Table.read(f"out/{name}")) == 40_000 for name in results())
    done = run("predict", "m.cubanz", "in", "-o", "out")
    assert "400,000 rows" in done.stdout and ": 0 already done" not in done.stderr
    assert not list(Path("out").glob(".?.fits.????????.*"))
