"""The first run: real SDSS galaxies, from photometry and spectra to a report."""

from importlib.resources import as_file, files
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from .._util.atomic import PathName, make_folder
from .._util.messages import held_back
from ..assess.metrics import Scores, scores
from ..assess.model_figures import overview_figure, save_figure
from ..io.writers import write_table
from ..methods.default import CuBANz
from ..methods.estimator import load
from .run import run


def demo_catalogs() -> tuple[Table, Table]:
    """8,000 SDSS galaxies to train on and 2,000 to test on. data/README.md gives their source."""
    with as_file(files("cubanz") / "data" / "sdss_galaxies.fits") as path:
        galaxies = Table.read(path, memmap=False)
    testing = np.arange(len(galaxies)) % 5 == 4
    return galaxies[~testing], galaxies[testing]


def _write_inputs(folder: Path) -> list[Path]:
    """Writes the galaxies as an archive's photometry and spectra, and as a training set and a test set."""
    train, test = demo_catalogs()
    photometry = vstack([train, test])
    photometry.remove_column("Z")
    tables = {
        "demo_photometry.fits": photometry,
        "demo_spectra.csv": train["RA", "DEC", "Z"],
        "demo_train.fits": train,
        "demo_test.fits": test,
    }
    for name, table in tables.items():
        write_table(table, folder / name)
    return [folder / name for name in tables]


def run_demo(folder: PathName, threads: int | None = None) -> tuple[Scores, list[Path]]:
    """The scores on the test galaxies, whose spectra the run is not given, and the files written."""
    folder = make_folder(folder)
    photometry, spectra, _, test = inputs = _write_inputs(folder)
    names = ("demo_catalog.fits", "demo.cubanz", "demo_redshifts.fits", "demo.png", "demo_report.html")
    catalog, saved, table, picture, report = outputs = [folder / name for name in names]
    run(photometry, catalog, spectra=spectra, save_model=saved, report=report, threads=threads)
    model = load(saved)
    assert isinstance(model, CuBANz)
    with held_back():  # the notes would repeat those of the run
        result = model.predict(test, keep="Z", threads=threads)
        pdfs = model.predict_pdf(test, threads=threads)
    write_table(result, table)
    save_figure(overview_figure(result["Z"], result["z_phot"], pdfs), picture)
    return scores(result["Z"], result["z_phot"], result["z_mean"], pdfs), [*inputs, *outputs]
