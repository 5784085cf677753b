"""Notes and progress bars. Both go to standard error, and only when asked for."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("cubanz")
log.addHandler(logging.NullHandler())


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.write(text, file=sys.stderr)  # keeps a bar whole
        else:
            print(text, file=sys.stderr)


_handler = _ToStandardError()


def verbose(on: bool = True) -> None:
    """Shows or hides notes and progress bars. The notes also go to the `logging` logger named "cubanz"."""
    log.setLevel(logging.INFO if on else logging.NOTSET)
    (log.addHandler if on else log.removeHandler)(_handler)


@contextmanager
def progress(label: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], object]]:
    """Yields a function that advances a bar, which shows on a terminal after `verbose()`."""
    if _handler not in log.handlers:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=unit == "rows", disable=None, leave=False) as bar:
        yield bar.update
