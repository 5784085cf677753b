"""Times each option of the default method, in Python and on the command line, on simulated galaxies. Needs no data."""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import common
import numpy as np
from astropy.table import Table
from wide import SPECTRA, simulated

import cubanz


class Case(NamedTuple):
    training: dict[str, Any]
    prediction: dict[str, Any]
    lacking: str = "class"  # the start of the names of columns that the training set lacks
    errors: bool = True


CASES = {
    "plain": Case({}, {}),
    "peaks": Case({}, {"peaks": True}),
    "rest frame": Case({}, {"rest_frame": "U,V,J"}),
    "model fluxes": Case({}, {"model_fluxes": True}),
    "no errors": Case({}, {}, errors=False),
    "features": Case({"features": "size"}, {}),
    "p_star": Case({}, {}, lacking="nothing"),
}


def catalogue(rows: int, bands: int, folder: Path) -> Table:
    table = simulated(rows, bands, folder)
    table["size"] = np.random.default_rng(0).lognormal(0, 0.3, rows) / table["redshift"]
    return table


def flags(options: dict[str, Any]) -> list[str]:
    """Keywords as the command line spells them."""
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]


def timings(rows: int, bands: int, folder: Path) -> Iterator[list[object]]:
    """A row for each case. The command line is timed on one row and on all, from FITS to FITS."""
    table = catalogue(rows, bands, folder)
    models = {}
    for label, case in CASES.items():
        if (key := (case.lacking, *case.training)) not in models:
            spectra = table[[name for name in table.colnames if not name.startswith(case.lacking)]][: 2 * SPECTRA]
            models[key] = cubanz.CuBANz().fit(spectra, filters=folder, **case.training)
        model = models[key]
        model.save(folder / "m.cubanz")
        given = table[[name for name in table.colnames if name != "class" and (case.errors or "err" not in name)]]
        cells = []
        for count, repeats in ((1, 20), (1000, 5), (rows, 1)):
            some = given[:count]
            seconds, _ = common.timed(lambda m=model, t=some, c=case: m.predict(t, threads=1, **c.prediction), repeats)
            cells.append(f"{1e3 * seconds:,.{1 if count < rows else 0}f}")
        command = ["-m", "cubanz", "-q", "predict", folder / "m.cubanz", folder / "in.fits", "-o", folder / "out.fits"]
        for count in (1, rows):
            given[:count].write(folder / "in.fits", overwrite=True)
            cells.append(f"{common.process(*command, *flags(case.prediction), cores=1)[0]:.2f}")
        yield [label, bands, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    size = parser.parse_args().rows
    warnings.simplefilter("ignore", cubanz.CubanzWarning)
    header = ["option", "bands", "1 row (ms)", "1,000 rows (ms)", f"{size:,} rows (ms)"]
    header += ["command, 1 row (s)", f"command, {size:,} rows (s)"]
    with tempfile.TemporaryDirectory() as name:
        common.print_table(header, (row for bands in (5, 30) for row in timings(size, bands, Path(name))))
