"""A method's settings are a frozen dataclass. Values may come as text, from the command line."""

from dataclasses import field, fields
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, TypeVar

import numpy as np

from ..errors import CubanzError, listed, suggestion

Settings = TypeVar("Settings")
OPTIONS = ("method", "seed", "threads")  # easily taken for settings
TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(default: Any, low: float | None = None, high: float | None = None, choices: tuple[str, ...] = ()) -> Any:
    """The default's type is the setting's. A tuple is a list of whole numbers, each within the bounds."""
    return field(default=default, metadata={"low": low, "high": high, "choices": choices})


def _convert(value: Any, kind: type) -> Any:
    if kind is tuple:
        words = value.replace(":", ",").split(",") if isinstance(value, str) else np.atleast_1d(value).tolist()
        return tuple(_convert(word, int) for word in words)
    if kind is str:
        return fspath(value) if isinstance(value, PathLike) else str(value)
    if kind is bool:
        return TRUTHS[str(value).strip().lower()]
    if isinstance(value, bool) or not isinstance(value, str | (Integral if kind is int else Real)):
        raise TypeError
    return kind(value)


def parse_settings(
    kind: type[Settings], given: dict[str, Any], method: str, preset: dict[str, Any] | None = None
) -> Settings:
    known = {entry.name: entry for entry in fields(kind)}  # type: ignore[arg-type]
    values = dict(preset or {})
    for written, value in given.items():
        name = written.replace("-", "_")
        if name not in known:
            advice = f" Give it as an option of its own: --{name}." if name in OPTIONS else suggestion(name, known)
            raise CubanzError(f"{method} has no setting {written}.{advice} Its settings: {listed(known)}.")
        form, limits = type(known[name].default), known[name].metadata
        low, high, choices = limits.get("low"), limits.get("high"), limits.get("choices")
        wanted = {
            bool: "true or false",
            int: "a whole number",
            float: "a number",
            tuple: "whole numbers with commas between,",
        }
        need = (
            f"one of {listed(choices)}"
            if choices
            else wanted.get(form, "text") + (f" from {low:g} to {high:g}" if high else "")
        )
        refusal = CubanzError(f"The setting {name} must be {need}, not {value!r}.")
        try:
            values[name] = value = _convert(value, form)
        except (KeyError, TypeError, ValueError):
            raise refusal from None
        if (choices and value not in choices) or (high and not all(low <= x <= high for x in np.atleast_1d(value))):
            raise refusal
    return kind(**values)
