import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from astropy.table import Table, vstack
from sky import assert_same, galaxies

import cubanz
from cubanz._util.atomic import remove_unfinished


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
        assert (run.files, run.counts.rows) == (5, 510)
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
        while process.poll() is None and not any("tally" in path.read_text() for path in Path("out").glob(".*.done")):
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    assert all(len(Table.read(f"out/{name}")) == 40_000 for name in results())
    done = run("predict", "m.cubanz", "in", "-o", "out")
    assert "400,000 rows" in done.stdout and ": 0 already done" not in done.stderr
    assert not list(Path("out").glob(".?.fits.????????.*"))


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def fields(files):
    for seed, name in enumerate(["north", "south"]):
        Path(name).mkdir()
        galaxies(50 + seed, seed).write(f"{name}/t.fits")
    Path("north/deep").mkdir()
    galaxies(10).write("north/deep/u.fits")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("", "north -o south"),
        ("south -o all", "north -o all"),
        ("south -o a --pdf p", "north -o b --pdf p"),
    ],
)
def test_only_a_runs_own_result_is_replaced(run, fields, first, second):
    if first:
        run("predict", "m.cubanz", *first.split())
    before = snapshot()
    assert "--overwrite" in run("predict", "m.cubanz", *second.split(), status=2).stderr
    assert snapshot() == before
    run("predict", "m.cubanz", *second.split(), "--overwrite")
    assert len(Table.read(f"{second.split()[2]}/t.fits")["z_phot"]) == 50
    assert "2 already done" in run("predict", "m.cubanz", *second.split()).stderr


def test_a_catalogue_put_in_a_results_place_is_kept_but_a_copied_result_is_still_its_own(run, fields):
    run("predict", "m.cubanz", "north", "-o", "out", "--pdf", "p.hdf5")
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    run("predict", "m.cubanz", "north", "-o", "copy", "--keep", "redshift")
    assert results("copy") == ["deep/u.fits", "t.fits"] and len(results()) == 4
    shutil.copy("south/t.fits", "out/t.fits")
    before = snapshot()
    run("predict", "m.cubanz", "north", "-o", "out", status=2)
    assert snapshot() == before


def test_overwrite_never_replaces_an_input(run, fields):
    Path("out").mkdir()
    os.link("north/t.fits", "out/t.fits")
    assert "is an input" in run("predict", "m.cubanz", "north", "-o", "out", "--overwrite", status=2).stderr


@pytest.mark.parametrize("pdf", ["p.hdf5", "pdfs"])
def test_a_new_table_never_stands_beside_an_old_pdf(run, fields, pdf):
    run("predict", "m.cubanz", "south", "-o", "out", "--pdf", pdf)
    (old,) = Path().rglob("*.hdf5")
    os.remove("out/t.fits")
    run("predict", "m.cubanz", "south", "-o", "out")
    assert old.exists()
    galaxies(20).write("south/t.fits", overwrite=True)
    assert old.name in run("-q", "predict", "m.cubanz", "south", "-o", "out").stderr
    assert not old.exists()


def test_a_record_without_paths_still_counts(run, fields):
    run("predict", "m.cubanz", "south", "-o", "out", "--pdf", "p.hdf5")
    record = Path("out/.t.fits.done")
    saved = json.loads(record.read_text())
    record.write_text(
        json.dumps({key: saved[key] for key in ("recipe", "tally", ".fits t.fits", ".hdf5 t.fits.p.hdf5")})
    )
    assert "1 already done" in run("predict", "m.cubanz", "south", "-o", "out", "--pdf", "p.hdf5").stderr
    run("predict", "m.cubanz", "south", "-o", "out", "--keep", "redshift")
    assert results() == ["t.fits"]


@pytest.mark.parametrize("renames", range(5))
def test_a_run_stopped_at_any_rename_is_taken_up_again(fields, model, monkeypatch, renames):
    cubanz.predict_files(model, "south", "out", pdf="p.hdf5")
    galaxies(20).write("south/t.fits", overwrite=True)
    replace = Path.replace
    count = itertools.count()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *paths: sys.exit() if next(count) == renames else replace(*paths))
        cubanz.predict_files(model, "south", "out", pdf="p.hdf5", threads=1)
    assert not Path("out/t.fits").exists() or len(Table.read("out/t.fits")) == 20
    assert cubanz.predict_files(model, "south", "out", pdf="p.hdf5").counts.rows == 20


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
@pytest.mark.parametrize("catalog", ["north", "north/**/*.fits"])
def test_links_are_followed_once_and_what_is_skipped_is_named(run, fields, catalog):
    for link, target in {"linked": "../south", "again": "deep", "loop": ".", "deep/up": "../.."}.items():
        os.symlink(target, f"north/{link}")
    Path("north/out").mkdir()
    for name in ("_3.fits", ".hidden.fits", "out/raw.fits"):
        galaxies(5).write(f"north/{name}")
    for _ in range(2):
        done = run("-q", "predict", "m.cubanz", catalog, "-o", "north/out")
        assert results("north/out") == ["_3.fits", "deep/u.fits", "linked/t.fits", "raw.fits", "t.fits"]
        assert all(name in done.stderr for name in ("again", "loop", "deep/up", ".hidden.fits", "raw.fits"))
        assert "t.fits" not in done.stderr and "116 rows" in done.stdout


def test_a_hats_collection_gives_its_primary_table(run, files):
    for table in ("main: é", "margin"):
        Path(f"sky/{table}/dataset/Norder=0").mkdir(parents=True)
        Path(f"sky/{table}/hats.properties").touch()
        galaxies(30).write(f"sky/{table}/dataset/Norder=0/Npix=1.parquet")
        galaxies(1).write(f"sky/{table}/dataset/data_thumbnail.parquet")
    Path("sky/collection.properties").write_bytes(b"\xef\xbb\xbfhats_primary_table_url = main\\: \\u00e9\r\n")
    assert "30 rows" in run("predict", "m.cubanz", "sky", "-o", "out").stdout
    Path("sky/collection.properties").write_text("hats_primary_table_url=gone\n")
    assert "no HATS table" in run("predict", "m.cubanz", "sky", "-o", "out", status=2).stderr


def test_runs_at_the_same_time_share_a_folder(fields, model):
    def predict(catalog, out):
        try:
            return cubanz.predict_files(model, catalog, out, pdf="p.hdf5", threads=1).failed
        except cubanz.CubanzError as error:
            return error

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(predict, ["north"] * 3, ["out"] * 3)) == [{}] * 3
        north, south = pool.map(predict, ["north", "south"], ["all"] * 2)
    assert cubanz.predict_files(model, "north", "out", pdf="p.hdf5").skipped == 2
    assert bool(north) != bool(south) and len(Table.read("all/t.fits")) == (51 if north else 50)
    assert not list(Path().rglob("*.cubanz-*"))


@pytest.mark.parametrize("output", ["out/t.fits", "one.fits", "n.cubanz"])
def test_a_draft_is_cleared_once_its_writer_is_dead(run, fields, model, output):
    def write():
        run("predict", "m.cubanz", "south", "-o", "out")
        run("predict", "m.cubanz", "south/t.fits", "-o", "one.fits")
        model.save("n.cubanz")

    Path("out").mkdir()
    code = f"from cubanz._util.atomic import whole_file\nwith whole_file({output!r}) as draft: input(f'{{draft}}\\n')"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as writer:
        draft = Path(writer.stdout.readline().strip())
        write()
        assert draft.is_file()
        writer.kill()
    write()
    assert not list(Path().rglob("*.cubanz-*"))


def test_hive_partition_keys_are_columns(run, files):
    table = galaxies(8)
    table["tract"] = [1, 1, 2, 2] * 2
    table["field"] = ["007"] * 4 + ["deep/a b"] * 4
    table.to_pandas().to_parquet("in", partition_cols=["tract", "field"], basename_template="part{i}.parquet")
    run("predict", "m.cubanz", "in", "-o", "out", "--format", "fits", "--keep", "tract,field", "--where", "tract > 1")
    found = vstack([Table.read(path) for path in sorted(Path("out").rglob("[!.]*.fits"))])
    for name in ("id", "tract", "field"):
        assert list(found[name]) == list(table[table["tract"] > 1][name])


def test_a_lock_whose_draft_is_gone_is_removed(tmp_path):
    (tmp_path / ".a.fits.0123abcd.cubanz-lock").touch()
    (tmp_path / ".other.fits.0123abcd.cubanz-lock").touch()
    remove_unfinished([tmp_path / "a.fits"])
    assert [path.name for path in tmp_path.iterdir()] == [".other.fits.0123abcd.cubanz-lock"]
