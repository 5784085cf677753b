"""Locks between processes and threads. The system frees a lock when its holder is killed."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = ".cubanz-lock"
RETRY_SECONDS = 0.05  # short beside the time that a catalogue file takes

if sys.platform == "win32":

    def _take(path: Path, waiting: bool) -> int | None:
        """The lock's descriptor, or None if another holds it. Windows deletes this file when its holder ends."""
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            return None

else:
    import fcntl

    def _take(path: Path, waiting: bool) -> int | None:
        """The lock's descriptor, or None if another holds it.

        Where a file system has no locks, one who is `waiting` goes ahead, and any other must assume a holder.
        """
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the file between the opening and the locking.
            taken = os.path.samestat(os.fstat(descriptor), path.stat())
        except (BlockingIOError, FileNotFoundError):
            taken = False
        except OSError:
            taken = waiting
        if taken:
            return descriptor
        os.close(descriptor)
        return None


@contextmanager
def locked(name: Path, wait: bool = True) -> Iterator[bool]:
    """Holds the lock for `name`, in a file beside it. Yields whether it does, which is always so with `wait`."""
    path = name.with_suffix(LOCK)
    while (descriptor := _take(path, wait)) is None and wait:
        time.sleep(RETRY_SECONDS)
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            with suppress(OSError):
                path.unlink()
            os.close(descriptor)
