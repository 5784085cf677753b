"""Warnings, notes and progress bars. Notes and bars go to standard error, and only when asked for."""

import errno
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..errors import CubanzWarning, option

PACKAGE_FOLDER = str(Path(sys.modules["cubanz"].__path__[0]))
log = logging.getLogger("cubanz")
log.addHandler(logging.NullHandler())
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)
log.addFilter(lambda _: _held.get() is None)


def warn(message: str, *values: object) -> None:
    """Issues `message % values` as a CubanzWarning from the user's own line, and logs it."""
    text = message % values if values else message
    if (held := _held.get()) is not None:
        held.append(text)
        return
    log.warning("%s", text)
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
        level += 1
    warnings.warn(text, CubanzWarning, stacklevel=level)


def out_of_memory(error: BaseException | None) -> str:
    """A message if this error, or its cause, comes of too little memory. Otherwise nothing."""
    while error is not None:
        # A thread's stack and a compiled library both need memory, and only their errors' words say so.
        implied = isinstance(error, RuntimeError | ImportError) and any(
            words in str(error) for words in ("can't start new thread", "failed to map segment")
        )
        if implied or isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return (
                f"Ran out of memory. Allow more, or use fewer threads ({option('threads')}), fewer rows "
                f"({option('where')}) or smaller settings."
            )
        error = error.__cause__
    return ""


@contextmanager
def held_back() -> Iterator[list[str]]:
    """Hides this thread's notes and bars, and gathers its warnings for the caller to pass on."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def to_standard_error(text: str) -> None:
    """Prints a line without breaking a progress bar."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(text, file=sys.stderr)
    else:
        with suppress(OSError):  # a closed pipe must not cost the work
            print(text, file=sys.stderr, flush=True)


class _NoteHandler(logging.Handler):
    """Leaves warnings to the `warnings` module, so that none is shown twice."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            to_standard_error(record.getMessage())


_handler = _NoteHandler()


def verbose(on: bool = True) -> None:
    """Shows or hides notes and progress bars, which are hidden at first.

    Notes say which columns were taken and which rows were left out. They go to standard error, and to the `logging`
    logger named "cubanz". Bars show only on a terminal. Warnings are shown either way.

    Parameters
    ----------
    on : bool, default True
        Whether to show them, from now on and in every thread.

    Examples
    --------
    >>> cubanz.verbose()
    >>> result = model.predict(test)
    >>> cubanz.verbose(False)
    """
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
