"""The one exception for mistakes that a user can put right, and the one warning."""

from collections.abc import Iterable
from difflib import get_close_matches


class CubanzError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class CubanzWarning(UserWarning):
    """Something puts a result in doubt. The message says what."""


def listed(names: Iterable[object], limit: int = 40) -> str:
    """Names for a message, cut short if there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more if words else "none"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or nothing."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""
