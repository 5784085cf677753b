"""Deep fields: accuracy on JWST, Blue Jay and HDF-N, and speed on one core beside the real eazy-py."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import numpy as np
from astropy.table import Table

import cubanz

PEER_FILE = Path(__file__).with_name("eazy_times.json")
SCORES = {"nmad": ".4f", "outliers": ".1%", "cde_loss": ".2f", "coverage68": ".2f", "coverage95": ".2f"}
TIMED_ROWS = 100_000


def jwst(part: str) -> Path:
    return common.data_folder() / f"deep/jwst_{part}.fits"


def cells(model: Any, catalogue: Path, **options: Any) -> list[str]:
    scores = model.evaluate(catalogue, threads=1, **options)
    return [f"{scores['rows']:,}", *(format(scores[name], style) for name, style in SCORES.items())]


def deep_field_rows() -> Iterator[list[str]]:
    """Without spectra. JWST's model is set up on the training galaxies' photometry."""
    data = common.data_folder()
    blue_jay = data / "deep/bluejay/phot_cat_norm_3dhst.cat"
    hdfn = data / "sed/hdfn/hdfn_fs99_eazy.cat"
    translate = {"translate": blue_jay.with_name("zphot_norm_3dhst.translate")}
    cases: list[tuple[str, Path, Path, dict[str, Any]]] = [
        ("JWST", jwst("train"), jwst("test"), {}),
        ("HDF-N", hdfn, hdfn, {"filters": hdfn.with_name("filters")}),
        ("Blue Jay", blue_jay, blue_jay, {"filters": data / "deep/eazy/FILTER.RES.latest"} | translate),
    ]
    for name, train, test, options in cases:
        model = cubanz.create("deep-field", learn=False).fit(train, threads=1, **options)
        reading = {key: value for key, value in options.items() if key != "filters"}
        yield [name, "deep-field", "0", *cells(model, test, **reading)]


def default_method_rows() -> Iterator[list[str]]:
    for spectra in (0, 200, 1500):
        train = Table.read(jwst("train"))
        train["redshift"][spectra:] = np.nan
        yield ["JWST", "cubanz", f"{spectra:,}", *cells(cubanz.create("cubanz").fit(train, threads=1), jwst("test"))]


def measure_eazy(python: str) -> None:
    """Runs eazy-py with this Python, which takes three minutes, and saves its figures."""
    script = Path(__file__).with_name("real_eazy.py").absolute()
    command = [Path(python).absolute(), script, jwst("test").absolute(), common.data_folder().absolute() / "deep/eazy"]
    with tempfile.TemporaryDirectory() as folder:
        said = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    PEER_FILE.write_text(said.stdout.splitlines()[-1] + "\n")


def speed_rows() -> Iterator[list[str]]:
    """The set-up is timed once, so that it includes what is imported on first use."""
    peer = json.loads(PEER_FILE.read_text())
    yield [f"eazy-py {peer['version']}", f"{peer['set_up']:.0f}", f"{peer['rate']:,.0f}", ""]
    table = Table.read(jwst("test"))
    seconds, model = common.timed(lambda: cubanz.create("deep-field", learn=False).fit(table, threads=1), 1)
    large = common.enlarged(table, TIMED_ROWS)
    rate = TIMED_ROWS / common.timed(lambda: model.predict(large, threads=1))[0]
    yield ["deep-field", f"{seconds:.2f}", f"{rate:,.0f}", f"{rate / peer['rate']:.0f}×"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--eazy", metavar="PYTHON", help="time eazy-py again, with a Python that has it")
    arguments = parser.parse_args()
    if arguments.eazy:
        measure_eazy(arguments.eazy)
    if arguments.part == "speed":
        common.print_table(["code", "set-up (s)", "galaxies/s", "compared"], speed_rows())
    else:
        header = ["catalogue", "method", "spectra", "galaxies", *SCORES]
        common.print_table(header, default_method_rows())
        common.print_table(header, deep_field_rows())
