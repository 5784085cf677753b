"""The one exception for mistakes that a user can put right, the one warning, and the words of messages."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CubanzError(ValueError):
    """Bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     cubanz.create("bzp")
    ... except cubanz.CubanzError as error:
    ...     print(str(error)[:41])
    There is no method bzp. Did you mean bpz?
    """


class CubanzWarning(UserWarning):
    """Something puts a result in doubt. The message says what.

    Examples
    --------
    To stop at the first doubt:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=cubanz.CubanzWarning):
    ...     len(model.predict(test))
    2000
    """


def listed(names: Iterable[object], limit: int = 40) -> str:
    """Names for a message, cut short if there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more if words else "none"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or nothing."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


_on_command_line = False


@contextmanager
def command_line_spelling() -> Iterator[None]:
    """Within this, in every thread, `option` and `setting` write what one types on the command line."""
    global _on_command_line
    before = _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = before


def on_command_line() -> bool:
    """Whether messages are for a user of the command line."""
    return _on_command_line


def option(keyword: str, value: object = None) -> str:
    """An option as its caller would write it: `--values 'm_{band}'`, or `values='m_{band}'` in Python.

    With no value it is `--values` or `values=`. A value of True or False is a switch, as in `--no-deredden`.
    """
    if not _on_command_line:
        return f"{keyword}=" + ("" if value is None else repr(value))
    flag = "--" + "no-" * (value is False) + keyword.replace("_", "-")
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


def setting(name: str, value: object) -> str:
    """A method's setting as its caller would write it: `--set learn=false`, or `learn=False` in Python."""
    if not _on_command_line:
        return f"{name}={value!r}"
    return f"--set {name}={str(value).lower() if isinstance(value, bool) else value}"
