import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.dataframe as dd
import lsdb
import numpy as np
import pandas as pd
import pytest
from astropy.table import MaskedColumn, Table
from distributed import Client
from sky import assert_same, galaxies

import cubanz
from cubanz.errors import command_line_spelling


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two real workers, on loopback."""
    dask_command, shared, card = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard"],
        tmp_path / "s.json",
    )
    shared += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(card)]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    processes = [subprocess.Popen([*dask_command, *words, *shared], stderr=subprocess.DEVNULL) for words in commands]
    try:
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        with Client(json.loads(card.read_text())["address"], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(run, files, model, cluster):
    client, workers = cluster
    os.mkdir("in")
    for seed in range(24):
        galaxies(60_000, seed).write(f"in/{seed}.fits")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cubanz.predict_files, model, "in", "there", scheduler=client.scheduler.address)
        wait_for(lambda: len(list(Path("there").glob("*.fits"))) >= 6)
        transfers = client.run(lambda dask_worker: dask_worker.transfer_incoming_log)
        workers[0].kill()
        assert len(list(Path("there").glob("*.fits"))) < 24
        assert not running.result(timeout=300).failed
    assert sum(key.startswith("model") for log in transfers.values() for entry in log for key in entry["keys"]) == 1
    run("predict", "m.cubanz", "in", "-o", "here")
    assert sorted(os.listdir("there")) == sorted(os.listdir("here"))
    assert all(path.read_bytes() == Path("there", path.name).read_bytes() for path in Path("here").glob("*.fits"))

    run("predict", "m.cubanz", "in/0.fits", "-o", "one.fits", "--scheduler", client.scheduler.address)
    assert Path("one.fits").read_bytes() == Path("here/0.fits").read_bytes()
    Path("in/bad.fits").write_text("no")
    assert (
        "bad.fits"
        in run("predict", "m.cubanz", "in", "-o", "there", "--scheduler", client.scheduler.address, status=2).stderr
    )


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_dask_frame_keeps_its_index_and_may_have_empty_partitions(model, backend):
    table = galaxies(300)
    table["mag_u"][5], table["name"] = np.nan, [f"g{k}" for k in range(300)]
    frame = table.to_pandas().convert_dtypes(dtype_backend=backend).set_axis(np.arange(300) // 2 * 7)
    lazy = dd.from_pandas(frame, npartitions=5)
    lazy = lazy[(lazy["id"] < 2**60 + 50) | (lazy["id"] >= 2**60 + 200)]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        mapped = cubanz.predict_partitions(model, lazy, keep="name", where="ra < 30")
    result, rows = mapped.compute(), np.r_[:50, 200:300][table["ra"][np.r_[:50, 200:300]] < 30]
    assert list(result.index) == list(frame.index[rows]) and list(result["name"]) == list(table["name"][rows])
    assert dict(result.dtypes) == dict(mapped.dtypes)
    assert_same(result, model.predict(table[rows]))


@pytest.mark.parametrize("arrow_types", [False, True])
def test_vector_and_masked_columns_in_partitions(model, files, arrow_types):
    table = galaxies(60)
    stored = Table({"id": table["id"], "ra": MaskedColumn(table["ra"], mask=np.arange(60) == 45)})
    for name in ("mag", "mag_err"):
        stored[name] = np.column_stack([table[f"{name}_{band}"] for band in "ugriz"])
    stored.write("a.parquet")
    frame = pd.read_parquet("a.parquet", **({"dtype_backend": "pyarrow"} if arrow_types else {}))
    options = {"values": "mag", "errors": "mag_err", "bands": "u,g,r,i,z"}
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, npartitions=3)
        lazy = lazy[lazy["id"] >= table["id"][20]]
        result = cubanz.predict_partitions(model, lazy, keep="ra", **options).compute()
    assert_same(result, model.predict("a.parquet", **options)[20:])
    assert list(np.flatnonzero(result["ra.mask"])) == [25]


def test_lsdb(model, tmp_path):
    table = galaxies(3000)
    lsdb.from_dataframe(table.to_pandas(), catalog_name="toy", partition_rows=400, margin_threshold=None).write_catalog(
        tmp_path / "toy"
    )
    catalog = lsdb.open_catalog(tmp_path / "toy").query("ra < 20")
    mapped = cubanz.predict_partitions(model, catalog)
    result = mapped.compute()
    assert isinstance(mapped, lsdb.Catalog) and result.index.equals(catalog.compute().index)
    assert_same(result.sort_values("id"), model.predict(table[table["ra"] < 20]))
    mapped.write_catalog(tmp_path / "redshifts")
    assert len(lsdb.open_catalog(tmp_path / "redshifts").cone_search(10, 0, 7200).compute()) > 20
    assert cubanz.predict_files(model, tmp_path / "toy", tmp_path / "files").counts.rows == 3000


def test_workers_name_options_as_the_caller_does(run, files, model, test_set, cluster):
    client, _ = cluster
    address = client.scheduler.address
    test_set.write("a.fits")
    with pytest.raises(cubanz.CubanzError, match="for --keep"), command_line_spelling():
        cubanz.predict_files(model, "a.fits", "o.fits", keep="absent", scheduler=address)
    with pytest.raises(cubanz.CubanzError, match="for keep="):
        cubanz.predict_files(model, "a.fits", "o.fits", keep="absent", scheduler=address)


def test_run_on_a_cluster_gives_the_local_result(tmp_path, cluster):
    table = galaxies(1500, seed=3)
    table["redshift"][500:] = np.nan
    table.write(path := tmp_path / "in.fits")
    settings = {"simulate": False, "committee": 1}
    remote = cubanz.run(path, tmp_path / "out.fits", settings=settings, scheduler=cluster[0].scheduler.address)
    assert_same(remote, cubanz.run(path, settings=settings), ("z_phot", "z_err", "z_spec"))


def test_partitions_take_the_options_of_predict():
    table = galaxies(300)
    model = cubanz.CuBANz(simulate=False, committee=1).fit(table, filters="sdss")
    asked = {"at_redshift": "redshift", "rest_frame": "U,V", "model_fluxes": True, "peaks": True}
    found = cubanz.predict_partitions(model, dd.from_pandas(table.to_pandas(), npartitions=2), **asked).compute()
    assert_same(found, model.predict(table, **asked), ("z_fit", "rest_U", "rest_V", "model_flux_r", "z_mode"))
