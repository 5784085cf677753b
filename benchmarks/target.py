"""--target with spectra that are brighter than the survey; and the errors of nz, on independent sets of spectra."""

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
    about = aimed.info()["target"]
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
    }


def rates(spectra: Any, target: Any) -> Iterator[list[str]]:
    model, large = cubanz.CuBANz().fit(spectra), common.enlarged(target, 1_500_000)
    predict, nz = timed(lambda: model.predict(large, threads=1))[0], timed(lambda: model.nz(large, BINS, threads=1))[0]
    yield [f"{len(large) / predict:,.0f}", f"{len(large) / nz:,.0f}", f"{predict / nz:.2f}"]


def disjoint(table: Any, count: int, size: int | None = None) -> list[Any]:
    """So many random subsets that share no row, each of at most `size` rows."""
    order = np.random.default_rng(0).permutation(len(table))
    return [table[order[first::count][:size]] for first in range(count)]


def bin_errors(model: Any, target: Any) -> list[Any]:
    """For four equal bins: the true and stated errors of the stack and of the check, and the committee's part."""
    bins = model.nz(target, 4, threads=1)
    z_phot = model.predict(target, threads=1)["z_phot"]
    truth = np.array([target["redshift"][(z_phot >= row["z_low"]) & (z_phot < row["z_high"])].mean() for row in bins])
    stack = [bins["mean_z"] - truth, bins["mean_z_err"]]
    return [*stack, bins["mean_z_spectra"] - truth, bins["mean_z_spectra_err"], bins["mean_z_simulation_err"]]


def rms(values: np.ndarray, axis: int | None = None) -> Any:
    return np.sqrt(np.nanmean(values**2, axis))


def error_row(label: str, draws: list[Any], target: Any, simulate: bool) -> list[str]:
    """Trains on each draw, and compares the stated errors of the bins' means with their distance from the truth."""
    models = (
        cubanz.CuBANz(seed, simulate="auto" if simulate else False).fit(draw, target=target, threads=1)
        for seed, draw in enumerate(draws)
    )
    true, stated, check_true, check_stated, committee = np.stack([bin_errors(m, target) for m in models], axis=1)
    return [
        label,
        f"{len(draws)} × {len(draws[0]):,}",
        *map("{:.4f} ({:.4f})".format, rms(true, 0), rms(stated, 0)),
        f"{1 / rms(true / stated):.2f}",
        f"{1 / rms(true / np.sqrt(stated**2 - committee**2)):.2f}",
        f"{1 / rms(check_true / check_stated):.2f}",
    ]


def error_rows(pool: Any, target: Any, chosen: list[int] | None) -> Iterator[list[str]]:
    """The rows with the `chosen` numbers, or all."""
    stripe82 = common.catalogue("stripe82_train")
    stripe82_target = common.catalogue("stripe82_test")
    bright = thinned(pool, 0)
    cases = [
        ("DC2, spectra alone", disjoint(pool, 12), target, False),
        ("Stripe 82, spectra alone", disjoint(stripe82, 16), stripe82_target, False),
        ("BOSS, spectra alone", disjoint(common.catalogue("boss_train"), 16), common.catalogue("boss_test"), False),
        ("DC2, bright", disjoint(bright, 6), target, True),
        ("DC2, i < 23", disjoint(pool[pool["mag_i_lsst"] < 23], 4), target, True),
        ("Stripe 82", disjoint(stripe82, 6, 500), stripe82_target, True),
        ("DC2, bright, none above z = 1.4", disjoint(bright[bright["redshift"] < 1.4], 2), target, True),
        ("DC2", disjoint(pool, 6, 500), target, True),
        ("DC2, no spectra", [pool[[name for name in pool.colnames if name != "redshift"]]], target, True),
    ]
    return (error_row(*cases[at]) for at in chosen or range(len(cases)))


def score_rows(pool: Any, target: Any, seeds: range) -> Iterator[list[str]]:
    cases = [
        [trial(thinned(pool, seed), target, seed) for seed in seeds],
        [trial(pool[seed::4], target, seed) for seed in seeds[:4]],
        [trial(thinned(pool[pool["redshift"] < 1.4], seed), target, seed) for seed in seeds[:4]],
    ]
    for name in cases[0][0]:
        yield [name, *(f"{np.nanmean([run[name] for run in runs]):.4f}" for runs in cases)]


if __name__ == "__main__":
    tables = ["scores", "errors", "rates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12, help="for the scores")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--rows", nargs="+", type=int, help="of the table of errors, from 0")
    given = parser.parse_args()
    pool = common.catalogue("dc2_test")
    target = common.catalogue("dc2_train")
    if "scores" in given.tables:
        header = ["mean over seeds", "bright spectra", "representative", "bright, none above z = 1.4"]
        common.print_table(header, score_rows(pool, target, range(given.seeds)))
    if "errors" in given.tables:
        header = ["spectra", "draws", "bin 1: true (stated)", "bin 2", "bin 3", "bin 4", "stated / true"]
        common.print_table([*header, "without the committee", "the check"], error_rows(pool, target, given.rows))
    if "rates" in given.tables:
        common.print_table(["predict (rows/s)", "nz (rows/s)", "ratio"], rates(thinned(pool, 0), target))
