"""Notes and progress bars. Both go to standard error, and only when asked for."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("cubanz")
log.addHandler(logging.NullHandler())
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def _unless_held(record: logging.LogRecord) -> bool:
    if (warnings := _held.get()) is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None


log.addFilter(_unless_held)


@contextmanager
def held_back() -> Iterator[list[str]]:
    """Hides this thread's notes and bars, and gathers its warnings for the caller to pass on."""
    token = _held.set(warnings := list[str]())
    try:
        yield warnings
    finally:
        _held.reset(token)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.write(text, file=sys.stderr)  # keeps a bar whole
        else:
            print(text, file=sys.stderr, flush=True)


_handler = _ToStandardError()


def verbose(on: bool = True) -> None:
    """Shows or hides notes and progress bars. The notes also go to the `logging` logger named "cubanz"."""
    log.setLevel(logging.INFO if on else logging.NOTSET)
    (log.addHandler if on else log.removeHandler)(_handler)


@contextmanager
def progress(label: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], object]]:
    """Yields a function that advances a bar, which shows on a terminal after `verbose()`."""
    if _handler not in log.handlers or _held.get() is not None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=unit == "rows", leave=False) as bar:
        yield bar.update
