"""Training and prediction times beside LightGBM and GPz, in one run, on Stripe 82."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import common
import numpy as np
import peers
from common import timed

import cubanz
from cubanz.kernels.loader import LEVEL, kernels

ROWS = 1_000_000


def in_turn(rounds: int, *tasks: Callable[[], Any]) -> list[tuple[float, Any]]:
    """Each task's least time and its result. They take turns, so that a slow spell of the machine hits all alike."""
    runs = [[timed(task, 1) for task in tasks] for _ in range(rounds)]
    return [min(own, key=lambda run: run[0]) for own in zip(*runs, strict=True)]


def measurements() -> Iterator[tuple[str, str, str]]:
    train = common.catalogue("stripe82_train")
    large = common.enlarged(common.catalogue("stripe82_test"), ROWS)
    gpz = peers.load_rail("gpz")
    gpz_fit, gpz_predict = timed(lambda: gpz(train), 1)
    yield "fit: GPz", f"{gpz_fit:.1f} s", ""
    (fit, model), (seconds, twin) = in_turn(3, *(partial(cubanz.CuBANz().fit, train, threads=n) for n in (1, 2)))
    yield "fit: cubanz", f"{fit:.2f} s", f"{gpz_fit / fit:.1f}× GPz's speed"
    same = twin.hash == model.hash
    yield "fit: cubanz, 2 threads", f"{seconds:.2f} s", f"{fit / seconds:.2f}× one thread; same bytes: {same}"
    tenfold = common.enlarged(train, 10 * len(train))
    seconds, _ = timed(lambda: cubanz.CuBANz().fit(tenfold, threads=1), 1)
    yield "fit: cubanz, ten times the rows", f"{seconds:.1f} s", f"{seconds / fit:.1f}× the time"

    trees = peers.lightgbm(train)
    own = [partial(model.predict, large, threads=n) for n in (1, 2)]
    (tree_time, _), (one, result), (two, twin) = in_turn(4, partial(trees, large), *own)
    tree_rate = ROWS / tree_time
    gpz_rate = 50_000 / timed(lambda: gpz_predict(large[:50_000]), 1)[0]
    yield "predict: GPz", f"{gpz_rate:,.0f} rows/s", ""
    yield "predict: LightGBM", f"{tree_rate:,.0f} rows/s", ""
    yield (
        "predict: cubanz",
        f"{ROWS / one:,.0f} rows/s",
        f"{ROWS / one / tree_rate:.1f}× LightGBM; {ROWS / one / gpz_rate:.0f}× GPz",
    )
    same = result.as_array().tobytes() == twin.as_array().tobytes()
    yield "predict: cubanz, 2 threads", f"{ROWS / two:,.0f} rows/s", f"{one / two:.2f}× one thread; same bytes: {same}"
    row = large[:1]
    tree_row, own_row = (timed(work, 300)[0] for work in (lambda: trees(row), lambda: model.predict(row, threads=1)))
    yield "predict one row: LightGBM", f"{1e3 * tree_row:.2f} ms", ""
    yield "predict one row: cubanz", f"{1e3 * own_row:.2f} ms", f"{np.round(tree_row / own_row, 2)}× LightGBM's speed"
    help_time, import_time = (
        min(common.process(*words, cores=1)[0] for _ in range(5))
        for words in (("-m", "cubanz", "--help"), ("-c", "import astropy.table"))
    )
    yield "cubanz --help", f"{help_time:.2f} s", f"importing astropy.table takes {import_time:.2f} s"
    ours, blas = dense_rates()
    yield "dense kernel", f"{ours:.0f} GFLOP/s", f"{ours / blas:.0%} of sgemm's {blas:.0f}"


def dense_rates() -> tuple[float, float]:
    """The kernel on a layer of the default network, and BLAS on matrices large enough to reach its peak."""
    a, b, c, large = (
        kernels.aligned(64, 48),
        kernels.aligned(48, 48),
        kernels.aligned(64, 48),
        np.ones((1024, 1024), "f4"),
    )
    a[:], b[:], other = 1, 1, large.copy()
    ours = 2 * 64 * 48 * 48 * 10_000 / timed(lambda: kernels.matmul(a, b, c, 10_000), 10)[0]
    return ours / 1e9, 2 * 1024**3 / timed(lambda: large @ other, 10)[0] / 1e9


if __name__ == "__main__":
    common.print_table([f"task ({LEVEL})", "measured", "compared"], measurements())
