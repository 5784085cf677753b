"""Times the match of a million spectra to 15 million simulated rows, and measures its peak memory."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import print_table

from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.methods.training import MOST_UNLABELLED

ROWS = 15_000_000
GROUP_ROWS = 750_000
EVERY = 15  # one row in this many has a spectrum


def write_files(folder: Path) -> None:
    """Writes photometry.parquet, over 900 square degrees, and spectra.parquet, with errors of 0.1 arcsecond."""
    rng = np.random.default_rng(0)
    names = [f"{kind}_{band}" for kind in ("mag", "magerr") for band in "ugriz"]
    values = {
        name: rng.uniform(*((0.02, 0.1) if "err" in name else (20, 23)), GROUP_ROWS).astype("f4") for name in names
    }
    schema = pa.table(values | {"ra": values["mag_u"].astype(float), "dec": values["mag_u"].astype(float)}).schema
    observed = []
    with pq.ParquetWriter(folder / "photometry.parquet", schema, use_dictionary=False, compression="none") as writer:
        for _ in range(ROWS // GROUP_ROWS):
            positions = rng.uniform(1, 31, (2, GROUP_ROWS))
            writer.write_table(pa.table(values | {"ra": positions[0], "dec": positions[1]}))
            observed.append(positions[:, ::EVERY].copy())
    ra, dec = rng.normal(np.hstack(observed), 0.1 / 3600)
    pq.write_table(pa.table({"ra": ra, "dec": dec, "z": rng.uniform(0.1, 1, len(ra))}), folder / "spectra.parquet")


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as pool:  # so that its memory is not counted
            pool.submit(write_files, folder).result()
        start = time.perf_counter()
        sample = read_sample(
            folder / "photometry.parquet",
            ColumnOptions(),
            spectra=folder / "spectra.parquet",
            most_unlabelled=MOST_UNLABELLED,
        )
        seconds = time.perf_counter() - start
    assert sample.match_report
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    cells = [f"{sample.rows_read:,}", f"{sample.match_report['matched']:,}", f"{seconds:.0f}", f"{megabytes:.0f}"]
    print_table(["rows", "spectra matched", "seconds", "peak MB"], [cells])


if __name__ == "__main__":
    main()
