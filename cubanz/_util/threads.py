"""Spreads work over threads. The kernels release the GIL, and results always come back in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import Self, TypeVar

from ..errors import CubanzError, option

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """The count given, or else the cores that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise CubanzError(f"{option('threads').rstrip('=')} must be a whole number of 1 or more, not {threads!r}.")
    return int(threads)


class Pool:
    """A context that holds threads. With one thread, work runs in the caller's."""

    def __init__(self, threads: int | None) -> None:
        self.threads = thread_count(threads)
        self.stopping = threading.Event()  # long tasks watch this, so that Ctrl-C need not wait for them
        self._executor = ThreadPoolExecutor(self.threads) if self.threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def stream(self, work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 0) -> Iterator[Result]:
        """Like `map`. It runs at most `ahead` items past the one last taken: by default, one for each thread."""
        if self._executor is None:
            yield from map(work, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._executor.submit(work, item))
            if len(pending) > (ahead or self.threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Every result, for work that is short enough to wait for."""
        # With several items queued for each thread, one slow item leaves no thread idle.
        return list(self.stream(work, items, ahead=8 * self.threads))


def slices(rows: int, size: int) -> list[slice]:
    """Consecutive runs of at most `size` rows."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
