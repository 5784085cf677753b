"""Standard output and error that cannot stop the work by being closed or full."""

import os
from collections.abc import Callable
from typing import Any, TextIO


class Stream:
    """Passes text on to `stream` until that fails, and then discards it. `failure` is what went wrong."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            self.failure = error
            with open(os.devnull, "wb") as nowhere:  # Python flushes the stream once more as it exits
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)
