"""File to file as whole processes: time beside the obvious script, and peak memory as the catalogue grows."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import common
import numpy as np
import peers
from lightgbm import LGBMRegressor

import cubanz
from cubanz.io.source import Field
from cubanz.io.writers import table_writer

ROWS = 1_500_000
PREDICT = ("-m", "cubanz", "-q", "predict")


def speed(folder: Path) -> Iterator[list[object]]:
    train = common.catalogue("stripe82_train")
    trees = LGBMRegressor(verbose=-1).fit(peers.TreeFeatures(train)(train), np.asarray(train["redshift"], float))
    trees.booster_.save_model(folder / "trees.txt")
    table = common.enlarged(common.catalogue("stripe82_test"), ROWS)
    table.write(folder / "in.fits")
    table.to_pandas().to_parquet(folder / "in.parquet")
    table.to_pandas().to_csv(folder / "in.csv", index=False)
    for kind in ("fits", "parquet", "csv"):
        paths = (folder / f"in.{kind}", folder / f"out.{kind}")
        for cores in (1, 2):
            theirs, ours = (
                min(common.process(*command, cores=cores) for _ in range(2))
                for command in (
                    (Path(__file__).with_name("obvious.py"), folder / "trees.txt", *paths),
                    (*PREDICT, folder / "m.cubanz", paths[0], "-o", paths[1]),
                )
            )
            yield [kind, cores, *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in (theirs, ours)), f"{theirs[0] / ours[0]:.1f}×"]


def memory(folder: Path) -> Iterator[list[object]]:
    table = common.enlarged(common.catalogue("stripe82_test"), ROWS // 10)
    for kind in ("fits", "parquet", "hdf5", "csv"):
        cells, source, out = [], folder / f"in.{kind}", folder / f"out.{kind}"
        for copies in (10, 100):
            with table_writer(source, dict.fromkeys(table.colnames, Field()), {}) as write:
                for _ in range(copies):
                    write({name: np.asarray(table[name]) for name in table.colnames})
            cells.append(
                "{:.1f} s, {:.0f} MB".format(
                    *common.process(
                        *PREDICT, folder / "m.cubanz", source, "-o", out, "--pdf", folder / "p.hdf5", cores=2
                    )
                )
            )
        for path in (source, out, folder / "p.hdf5"):
            path.unlink()
        yield [kind, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure memory, with --pdf; needs 7 GB of disk")
    with tempfile.TemporaryDirectory() as name:
        cubanz.CuBANz().fit(common.catalogue("stripe82_train")).save(Path(name, "m.cubanz"))
        if parser.parse_args().memory:
            common.print_table(["format", "1.5 million rows", "15 million rows"], memory(Path(name)))
        else:
            common.print_table(["format", "cores", "obvious script", "cubanz", "speed-up"], speed(Path(name)))
