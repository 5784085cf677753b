"""The first run: real SDSS galaxies, from training to a figure."""

from importlib.resources import as_file, files
from pathlib import Path

import numpy as np
from astropy.table import Table

from .._util.atomic import PathName, make_folder
from .._util.messages import held_back
from ..assess.metrics import Scores, scores
from ..assess.model_figures import overview_figure, save_figure
from ..io.writers import write_table
from ..methods.default import CuBANz


def demo_catalogs() -> tuple[Table, Table]:
    """8,000 SDSS galaxies to train on and 2,000 to test on. data/README.md gives their source."""
    with as_file(files("cubanz") / "data" / "sdss_galaxies.fits") as path:
        galaxies = Table.read(path, memmap=False)
    testing = np.arange(len(galaxies)) % 5 == 4
    return galaxies[~testing], galaxies[testing]


def run_demo(folder: PathName, threads: int | None = None) -> tuple[Scores, list[Path]]:
    """The scores on the test galaxies, and the files written."""
    names = ("demo_train.fits", "demo_test.fits", "demo.cubanz", "demo_redshifts.fits", "demo.png")
    train, test, saved, table, picture = written = [make_folder(folder) / name for name in names]
    for catalog, path in zip(demo_catalogs(), (train, test), strict=True):
        write_table(catalog, path)
    model = CuBANz().fit(train, threads=threads)
    model.save(saved)
    with held_back():  # the notes would repeat those of training
        result = model.predict(test, keep="Z", threads=threads)
        pdfs = model.predict_pdf(test, threads=threads)
    write_table(result, table)
    save_figure(overview_figure(result["Z"], result["z_phot"], pdfs), picture)
    return scores(result["Z"], result["z_phot"], result["z_mean"], pdfs), written
