"""The time and memory of `cubanz run` on 1.5 million rows with 20,000 spectra, and how fair its z_phot are."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np
from astropy.table import Table, vstack

import cubanz

ROWS = 1_500_000
CORES = 2


def survey(train: Table, test: Table) -> Table:
    """The training galaxies, the test galaxies, and then noisy copies of those, each at a place of its own."""
    table = vstack([train, test, common.enlarged(test, ROWS - len(train) - len(test))], metadata_conflicts="silent")
    rng = np.random.default_rng(0)
    table["id"] = np.arange(ROWS)
    table["ra"] = rng.uniform(100, 260, ROWS)
    table["dec"] = rng.uniform(0, 60, ROWS)
    return table


def main() -> None:
    train = common.catalogue("boss_train")
    test = common.catalogue("boss_test")
    table = survey(train, test)
    with TemporaryDirectory() as name:
        folder = Path(name)
        table["ra", "dec", "redshift"][: len(train)].write(folder / "spectra.csv")
        table.remove_column("redshift")
        table.write(folder / "survey.fits")
        files = (folder / "survey.fits", "--spectra", folder / "spectra.csv", "-o", folder / "out.fits")
        seconds, megabytes = common.process("-m", "cubanz", "run", *files, cores=CORES)
        z_phot = np.array(Table.read(folder / "out.fits", mask_invalid=False)["z_phot"])
    rows = [("cubanz run", f"{seconds:.1f}", f"{megabytes:.0f}")]
    if "--gpz" in sys.argv:
        from peers import load_rail

        fit = load_rail("gpz")
        rows.append(("GPz, training only", f"{common.timed(lambda: fit(train), repeats=1)[0]:.1f}", ""))
    common.print_table(("", "seconds", "peak MB"), rows)
    parts = {"with spectra, out of fold": (train, z_phot), "fresh": (test, z_phot[len(train) :])}
    common.print_table(
        ("galaxies", "NMAD"),
        (
            (label, f"{cubanz.scores(part['redshift'], z[: len(part)])['nmad']:.4f}")
            for label, (part, z) in parts.items()
        ),
    )


if __name__ == "__main__":
    main()
