"""--target and nz on DC2, with spectra that are brighter than the survey; and the bias that neither can see."""

import argparse
from collections.abc import Iterator
from typing import Any

import common
import numpy as np
from common import timed

import cubanz

BINS = [0.2, 0.5, 0.8, 1.1, 1.5]


def thinned(table: Any, seed: int) -> Any:
    """Each spectrum is kept with probability min(1, 10^(-0.6 (i - 23)))."""
    return table[np.random.default_rng(seed).random(len(table)) < 10 ** (-0.6 * (table["mag_i_lsst"] - 23))]


def trial(spectra: Any, target: Any, seed: int) -> dict[str, Any]:
    plain_time, plain = timed(lambda: cubanz.CuBANz(seed).fit(spectra, threads=1), 1)
    aimed_time, aimed = timed(lambda: cubanz.CuBANz(seed).fit(spectra, target=target, threads=1), 1)
    bins, z_phot, about = aimed.nz(target, BINS), aimed.predict(target)["z_phot"], aimed.info()["target"]
    truth = np.array([target["redshift"][(z_phot >= row["z_low"]) & (z_phot < row["z_high"])].mean() for row in bins])
    without, found = plain.evaluate(target), aimed.evaluate(target)
    return {
        "NMAD, held out": plain.held_out["nmad"],
        "NMAD, expected": about["expected"]["nmad"],
        "NMAD, true": found["nmad"],
        "NMAD, true, no --target": without["nmad"],
        "outliers, expected": about["expected"]["outliers"],
        "outliers, true": found["outliers"],
        "coverage68": found["coverage68"],
        "coverage68, no --target": without["coverage68"],
        "share not covered": about["uncovered_share"],
        "time with --target / without": aimed_time / plain_time,
        "bins": [(bins[n] - truth * (not n.endswith("err"))) / (1 + truth) for n in bins.colnames if "mean_z" in n],
    }


def rates(spectra: Any, target: Any) -> Iterator[list[str]]:
    model, large = cubanz.CuBANz().fit(spectra), common.enlarged(target, 1_500_000)
    predict, nz = timed(lambda: model.predict(large, threads=1))[0], timed(lambda: model.nz(large, BINS, threads=1))[0]
    yield [f"{len(large) / predict:,.0f}", f"{len(large) / nz:,.0f}", f"{predict / nz:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    seeds = range(parser.parse_args().seeds)
    pool, target = common.catalogue("dc2_test"), common.catalogue("dc2_train")
    cases = {
        "bright spectra": [trial(thinned(pool, seed), target, seed) for seed in seeds],
        "representative": [trial(pool[seed::4], target, seed) for seed in seeds[:4]],
        "bright, none above z = 1.4": [trial(thinned(pool[pool["redshift"] < 1.4], s), target, s) for s in seeds[:4]],
    }
    names = [name for name in cases["representative"][0] if name != "bins"]
    means = ([name, *(f"{np.nanmean([run[name] for run in runs]):.4f}" for runs in cases.values())] for name in names)
    common.print_table(["mean over seeds", *cases], means)
    rows = []
    for label, runs in cases.items():
        bins = np.array([run["bins"] for run in runs])
        for at, kind in ((0, "stacked"), (2, "spectra")) if label != "representative" else ():
            cells = zip(bins[:, at].mean(0), bins[:, at].std(0, ddof=1), bins[:, at + 1].mean(0), strict=True)
            rows.append([f"{label}: {kind}", *("{:+.4f} ± {:.4f} ({:.4f})".format(*cell) for cell in cells)])
    common.print_table(["bias ± scatter (stated error), over 1+z", *map("{}–{}".format, BINS, BINS[1:])], rows)
    common.print_table(["predict (rows/s)", "nz (rows/s)", "ratio"], rates(thinned(pool, 0), target))
