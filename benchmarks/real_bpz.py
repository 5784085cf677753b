"""Times the real BPZ, from the desc-bpz package, as a whole process."""

import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
from astropy.table import Table
from common import timed

from cubanz.sed.filters import load_filters

OPTIONS = "SPECTRA CWWSB4.list INTERP 2 ZMIN 0.01 ZMAX 1.5 DZ 0.01 VERBOSE no INTERACTIVE no CHECK no PROBS_LITE no"


def bpz_times(table: Table, folder: Path) -> tuple[float, float]:
    """Seconds to build its grid of 22 templates × 150 redshifts, and then galaxies per second without start-up."""
    package = Path(str(files("desc_bpz")))
    shutil.copytree(package / "data_files" / "SED", folder / "SED")
    for name in ("AB", "FILTER"):
        (folder / name).mkdir()
    for curve in load_filters("sdss", "ugriz"):
        np.savetxt(folder / "FILTER" / f"{curve.name}.res", np.column_stack([curve.wavelength, curve.value]))
    columns = [f"{band} mag_{band},mag_err_{band} AB 0.03 0" for band in "ugriz"]
    (folder / "in.columns").write_text("\n".join([*columns, "M_0 mag_i", "ID id"]) + "\n")

    def run(rows: int) -> None:
        table[:rows].to_pandas().to_hdf(folder / "in.h5", key="df", mode="w")
        (folder / "in.bpz.h5").unlink(missing_ok=True)
        options = [f"-{word}" if at % 2 == 0 else word for at, word in enumerate(OPTIONS.split())]
        command = [sys.executable, "-Wignore", package / "scripts" / "bpz.py", "in.h5", *options]
        subprocess.run(
            command, cwd=folder, env=os.environ | {"BPZDATAPATH": str(folder)}, check=True, stdout=subprocess.DEVNULL
        )

    first, start_up, whole = (
        timed(lambda: run(10), 1)[0],
        timed(lambda: run(10), 2)[0],
        timed(lambda: run(len(table)), 2)[0],
    )
    return first - start_up, (len(table) - 10) / (whole - start_up)
