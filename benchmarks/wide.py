"""Times every method through every interface, on simulated galaxies that nothing was tuned to. Needs no data.

It starts from 5 bands, one thread, Python and the best instruction level, and varies each of those in turn.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import numpy as np
from astropy.table import Table
from common import timed

import cubanz
from cubanz.io.writers import write_table
from cubanz.kernels.loader import LEVEL, LEVELS
from cubanz.methods.registry import METHODS
from cubanz.sed.absorption import madau
from cubanz.sed.bc03 import grid_path
from cubanz.sed.filters import load_filters
from cubanz.sed.libraries import load_library
from cubanz.sed.synthetic import FilterGrid

SPECTRA = 5000
FORMATS = ("fits", "parquet", "hdf5", "ecsv", "csv")


def simulated(rows: int, bands: int, folder: Path) -> Table:
    """Mixtures of the bundled templates, through evenly spaced filters whose curves go in the folder."""
    rng, names, edges = (
        np.random.default_rng(rows),
        [f"b{k}" for k in range(bands)],
        np.geomspace(3400, 10_000, bands + 1),
    )
    for name, low, high in zip(names, edges, edges[1:], strict=False):
        np.savetxt(folder / f"{name}.txt", [[0.99 * low, 0], [low, 1], [high, 1], [1.01 * high, 0]])
    telescope = FilterGrid(load_filters(str(folder), names), np.linspace(0.05, 1, 400), absorption=madau)
    models, node = telescope.models(telescope.binned(load_library("cwwsb4:4")), False), rng.integers(400, size=rows)
    flux = np.einsum("nt,ntb->bn", rng.dirichlet([0.3] * 4, rows), models[node]) * 10 ** rng.uniform(3, 4.5, rows)
    table = Table({"id": np.arange(rows), "redshift": telescope.z[node]})
    for name, plane in zip(names, flux, strict=True):
        error = np.hypot(0.02, 30 / plane).astype("f4")
        table[f"mag_{name}"], table[f"mag_err_{name}"] = (
            (31.4 - 2.5 * np.log10(plane) + rng.normal(0, error)).astype("f4"),
            error,
        )
    table["class"] = np.where(table["redshift"] > 0.3, "GALAXY", "STAR")
    return table


def fit(method: str, table: Table, folder: Path, threads: int) -> tuple[float, Any]:
    model = cubanz.create(method)
    options = {"label": "class"} if method == "star-galaxy" else {"filters": folder} if "chi2" in model.COLUMNS else {}
    return timed(lambda: model.fit(table[:SPECTRA], threads=threads, **options), 1)


def in_python(methods: list[str], rows: int, bands: int, threads: int, folder: Path) -> Iterator[list[object]]:
    table = simulated(max(rows, SPECTRA), bands, folder)
    for method in methods:
        seconds, model = fit(method, table, folder, threads)
        cells = [
            f"{1e3 * timed(lambda m=model, t=table[:n]: m.predict(t, threads=threads), repeats)[0]:.4g}"
            for n, repeats in ((1, 20), (1000, 5), (rows, 1))
        ]
        pdf = (
            timed(lambda m=model: m.predict_pdf(table, threads=threads), 1)[0]
            if hasattr(model, "predict_pdf")
            else np.nan
        )
        yield [method, LEVEL, bands, threads, f"{seconds:.2f}", *cells, f"{1e3 * pdf:.4g}"]


def on_the_command_line(methods: list[str], rows: int, folder: Path) -> Iterator[list[object]]:
    table, model = simulated(max(rows, SPECTRA), 5, folder), folder / "m.cubanz"
    write_table(table[:SPECTRA], folder / "train.fits")
    for method in methods:
        own = (
            ["--label", "class"]
            if method == "star-galaxy"
            else ["--filters", folder] * ("chi2" in cubanz.create(method).COLUMNS)
        )
        train = common.process(
            "-m", "cubanz", "-q", "train", folder / "train.fits", "-o", model, "--method", method, *own, cores=1
        )
        for kind in FORMATS if method == "cubanz" else FORMATS[:1]:
            cells, source = [], folder / f"in.{kind}"
            predict = ["-m", "cubanz", "-q", "predict", model, source, "-o", folder / f"out.{kind}"]
            for count in (1, 1000, rows):
                write_table(table[:count], source)
                cells.append(f"{common.process(*predict, cores=1)[0]:.2f}")
            pdf = (
                np.nan if method == "star-galaxy" else common.process(*predict, "--pdf", folder / "p.hdf5", cores=1)[0]
            )
            yield [method, kind, f"{train[0]:.2f}", *cells, f"{pdf:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--methods", default=",".join(m for m in METHODS if m != "hyperz-bc" or grid_path()))
    parser.add_argument("--this-level", action="store_true", help="time only the starting point, at the level in use")
    given = parser.parse_args()
    methods, sizes = given.methods.split(","), ["1 row", "1,000 rows", f"{given.rows:,} rows", "with p(z)"]
    with tempfile.TemporaryDirectory() as name:
        cases = [(5, 1)] if given.this_level else [(5, 1), (5, 2), (4, 1), (30, 1)]
        lines = (line for case in cases for line in in_python(methods, given.rows, *case, Path(name)))
        common.print_table(["Python", "level", "bands", "threads", "fit (s)", *(f"{s} (ms)" for s in sizes)], lines)
        for level in [] if given.this_level else LEVELS[:-1]:
            subprocess.run(
                [sys.executable, *sys.argv, "--this-level"], env=os.environ | {"CUBANZ_SIMD": level}, check=True
            )
        if not given.this_level:
            header = ["command line", "format", "train (s)", *(f"{size} (s)" for size in sizes)]
            common.print_table(header, on_the_command_line(methods, given.rows, Path(name)))
