"""The default method's scores on the test catalogues, and the share that it flags as outside its coverage."""

from collections.abc import Iterator

import common
import numpy as np
from astropy.table import Table

import cubanz


def trials() -> Iterator[tuple[str, Table, Table]]:
    for name in ("stripe82", "boss", "dc2", "twoslaq"):
        yield name, common.catalogue(f"{name}_train"), common.catalogue(f"{name}_test")
    train, test = common.catalogue("stripe82_train"), common.catalogue("stripe82_test")
    yield "stripe82, first 2,000 to train", train[:2000], test
    test["mag_u"] = np.nan
    yield "stripe82, u blanked in the test set", train, test


def accuracy(seeds: range) -> Iterator[list[str]]:
    for label, train, test in trials():
        runs = [cubanz.CuBANz(seed).fit(train).evaluate(test) for seed in seeds]
        digits = {"rms": 4, "nmad": 4, "outliers": 4, "cde_loss": 2, "coverage68": 3, "coverage95": 3}
        yield [label, *(f"{np.mean([run[name] for run in runs]):.{count}f}" for name, count in digits.items())]


def coverage() -> Iterator[tuple[str, str, str]]:
    train, test, boss = map(common.catalogue, ("stripe82_train", "stripe82_test", "boss_test"))
    whole, bright = cubanz.CuBANz().fit(train), cubanz.CuBANz().fit(train[train["mag_r"] < 17.8])
    for trained, model, label, table in (
        ("stripe82", whole, "stripe82", test),
        ("stripe82, r < 17.8", bright, "stripe82, r < 17.8", test[test["mag_r"] < 17.8]),
        ("stripe82, r < 17.8", bright, "stripe82, r > 18.3", test[test["mag_r"] > 18.3]),
        ("stripe82, r < 17.8", bright, "boss, z > 0.45", boss[boss["redshift"] > 0.45]),
    ):
        yield trained, label, f"{np.mean(model.predict(table)['flags'] & cubanz.Flag.OUTSIDE_COVERAGE > 0):.1%}"


if __name__ == "__main__":
    import argparse

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="average over this many seeds")
    header = ["catalogue", "rms", "NMAD", "outliers", "CDE loss", "coverage68", "coverage95"]
    common.print_table(header, accuracy(range(parser.parse_args().seeds)))
    common.print_table(["trained on", "tested on", "flagged as outside"], coverage())
