import errno
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from astropy.table import Table
from sky import galaxies

import cubanz

COMMAND = [sys.executable, "-m", "cubanz"]


def test_demo(run):
    assert "coverage68" in run("demo", "-o", "out").stdout
    result = Table.read("out/demo_redshifts.fits")
    assert len(result) == 2000 and cubanz.scores(result["Z"], result["z_phot"])["nmad"] < 0.014
    assert Path("out/demo.png").read_bytes().startswith(b"\x89PNG")
    catalog = Table.read("out/demo_catalog.fits", mask_invalid=False)
    assert len(catalog) == 10_000 and np.isfinite(catalog["z_spec"]).sum() == 8000
    assert "On 8,000 spectra, out of fold" in Path("out/demo_report.html").read_text(encoding="utf-8")


def test_train_predict_evaluate_info(run):
    galaxies(500).write("a.fits")
    trained = run("train", "a.fits", "-o", "m.cubanz", "--set", "committee=1", "--set", "simulate=false", "--seed", "3")
    assert "held-out" in trained.stdout and "nmad" in trained.stdout and "bands u, g, r, i, z" in trained.stderr
    model = cubanz.load("m.cubanz")
    assert model.hash == cubanz.CuBANz(seed=3, committee=1, simulate=False).fit(galaxies(500)).hash
    predicted = run("-q", "predict", "m.cubanz", "a.fits", "-o", "o.fits", "--pdf", "p.hdf5")
    assert "500 rows" in predicted.stdout and predicted.stdout.count("%") == 6 and not predicted.stderr
    with h5py.File("p.hdf5") as file:
        assert list(file["ancil/z_phot"]) == list(Table.read("o.fits")["z_phot"])
    assert json.loads(run("evaluate", "m.cubanz", "a.fits", "--json").stdout) == model.evaluate("a.fits")
    assert json.loads(run("info", "m.cubanz", "--json").stdout)["settings"]["committee"] == 1
    assert json.loads(run("info", "a.fits", "--json").stdout)["redshift"] == "redshift"
    assert "mag_err_u" in run("info", "a.fits").stdout and "clusters" in run("info", "m.cubanz").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train none.fits -o n.cubanz", "none.fits does not exist"),
        ("train test.fits -o n.cubanz --set widht=3", "Did you mean width"),
        ("train test.fits -o n.cubanz --set width", "KEY=VALUE"),
        ("train test.fits -o n.cubanz --method anz", "Did you mean annz"),
        ("train test.fits -o n.cubanz --weights w", "no column w"),
        ("train test.fits -o ./test.fits", "is an input"),
        ("train test.fits -o no/n.cubanz", "no folder"),
        ("predict none.cubanz test.fits -o o.fits", "Cannot open the model"),
        ("predict test.fits m.cubanz -o o.fits", "not a sound cubanz model"),
        ("predict m.cubanz test.fits -o test.fits", "is an input"),
        ("predict m.cubanz test.fits -o m.cubanz", "is an input"),
        ("predict m.cubanz test.fits -o o.hdf5 --pdf o.hdf5", "two outputs"),
        ("predict m.cubanz test.fits -o o.xlsx", "End it with one of"),
        ("predict m.cubanz test.fits -o o.fits --pdf p.fits", "with .hdf5"),
        ("predict m.cubanz test.fits -o o.fits --keep redshfit", "Did you mean redshift"),
        ("evaluate m.cubanz test.fits --where ra<0", "no rows"),
        ("train test.fits -o n.cubanz --set method=bpz", "its own: --method"),
        ("train test.fits -o n.cubanz --set seed=1", "its own: --seed"),
        ("train test.fits -o n.cubanz --set self=1", "no setting self"),
        ("classic --set threads=2", "its own: --threads"),
        ("compare test.fits test.fits -o out --set bpz.seed=1", "its own: --seed"),
        ("classic --set listing=a", "no setting listing"),
        ("compare test.fits test.fits -o out --set bpz.method=annz", "no setting method"),
        ("compare test.fits test.fits -o out --set bpz.self=1", "no setting self"),
        ("nz m.cubanz none.fits --bins 0,1 --reference test.fits -o test.fits", "is an input"),
        ("demo -o test.fits", "Cannot make the folder"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(run, files, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments.split(), status=2)
    assert message in result.stderr and result.stderr.count("Error:") == 1 and not result.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    code = "import sys, cubanz.cli; print({'numpy', 'astropy', 'pyarrow', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX resource limits")
@pytest.mark.parametrize("outputs", ["o.fits", "o.parquet", "o.hdf5", "o.csv", "o.fits --pdf p.hdf5"])
def test_a_full_disk_leaves_nothing(files, outputs):
    import resource

    size = 200_000 if "pdf" in outputs else 30_000
    done = subprocess.run(
        [*COMMAND, "predict", "m.cubanz", "test.fits", "-o", *outputs.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Cannot write" in done.stderr and "Traceback" not in done.stderr
    assert sorted(os.listdir()) == ["m.cubanz", "test.fits"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "arguments",
    [
        "train big.fits -o n.cubanz --set committee=32",
        "train big.fits -o n.cubanz --method published --set min_members=30000 --set learning_rate=0.001",
        "train big.fits -o n.cubanz --method annz --set hidden=100,100",
        "predict m.cubanz big.fits -o o.csv --pdf p.hdf5",
    ],
)
def test_ctrl_c_stops_and_leaves_nothing(files, arguments):
    galaxies(400_000 if "predict" in arguments else 30_000).write("big.fits")
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(
        [*COMMAND, *arguments.split()], stderr=subprocess.PIPE, text=True, preexec_fn=listen
    ) as process:
        process.stderr.readline()
        if "train" in arguments:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
    assert sorted(os.listdir()) == ["big.fits", "m.cubanz", "test.fits"]


@pytest.mark.parametrize("name", ["method", "seed", "self"])
def test_a_setting_cannot_stand_for_a_parameter(name):
    with pytest.raises(cubanz.CubanzError, match=f"no setting {name}"):
        cubanz.create("annz", 1, **{name: 2})
    assert cubanz.create(method="annz", seed=2).seed == 2


def test_quiet_hides_no_warning_and_python_gets_the_same(run, files, model, test_set):
    for band in "ugriz":
        test_set[f"mag_{band}"] += 8
    test_set.write("faint.fits")
    said = run("-q", "predict", "m.cubanz", "faint.fits", "-o", "o.fits").stderr
    with pytest.warns(cubanz.CubanzWarning) as caught:
        model.predict(test_set)
    assert said.count("lie outside") == 1 and all(line.startswith("Warning: ") for line in said.splitlines())
    assert [warning.filename for warning in caught if "lie outside" in str(warning.message)] == [__file__]


@pytest.mark.parametrize("catalog", ["test.fits -o o.fits", "test.fits -o out/"])
@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, ""), RuntimeError("can't start new thread")])
def test_running_out_of_memory_gives_a_message(run, files, monkeypatch, catalog, error):
    monkeypatch.setattr(cubanz.CuBANz, "answer", Mock(side_effect=error))
    assert "Ran out of memory" in run("predict", "m.cubanz", *catalog.split(), status=2).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_closed_pipe_does_not_lose_the_model(run):
    galaxies(300).write("a.fits")
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [
        "train",
        "a.fits",
        "-o",
        "n.cubanz",
        "--set",
        "committee=1",
        "--set",
        "simulate=false",
        "--threads",
        "1",
    ]
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0 and cubanz.load("n.cubanz").settings.committee == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", ["--help", "info m.cubanz --json"])
def test_a_full_standard_output_gives_a_message(files, arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *arguments.split()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.startswith("Error: Cannot write to standard output: No space")
    assert done.stderr.count("\n") == 1
