"""What the benchmarks share. Import it first: it holds the numerical libraries to one thread."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from astropy.table import Table


def data_folder() -> Path:
    if not os.environ.get("CUBANZ_DATA"):
        raise SystemExit("This benchmark needs real catalogues. Set CUBANZ_DATA, as docs/benchmarks.md describes.")
    return Path(os.environ["CUBANZ_DATA"])


def catalogue(name: str) -> Table:
    return Table.read(next((data_folder() / "catalogues").glob(f"{name}.*")))


def magnitude_names(table: Table) -> tuple[list[str], list[str]]:
    """The columns of magnitudes, and of their errors."""
    names = [name for name in table.colnames if name.lower().startswith("mag_")]
    return [n for n in names if "err" not in n.lower()], [n for n in names if "err" in n.lower()]


def enlarged(table: Table, rows: int, seed: int = 0) -> Table:
    """Random rows with a little noise on each magnitude, so that no two are alike."""
    rng = np.random.default_rng(seed)
    large = table[rng.integers(len(table), size=rows)]
    for name in magnitude_names(table)[0]:
        large[name] += rng.normal(0, 0.02, rows).astype(np.float32)
    if "id" in large.colnames:
        large["id"] = np.arange(rows)
    return large


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def process(*command: object, cores: int) -> tuple[float, float]:
    """The seconds and peak megabytes of a whole Python process, held to so many cores. Linux only."""
    # A child's peak starts from its parent's size, so a small process stands between.
    watcher = (
        "import os, resource, subprocess, sys, time;"
        f"os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}]); start = time.perf_counter();"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    free = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    said = subprocess.run(
        [sys.executable, "-c", watcher, *map(str, command)], env=free, stdout=subprocess.PIPE, check=True
    )
    seconds, megabytes = map(float, said.stdout.split())
    return seconds, megabytes
