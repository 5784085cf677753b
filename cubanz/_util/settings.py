"""A method's settings are a frozen dataclass: the one source for its constructor, `--set` and the manual's tables."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar, cast, get_args, get_type_hints

import numpy as np

from ..errors import CubanzError, listed, suggestion

TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
FORMS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "whole numbers with commas between,"}


@dataclass(frozen=True)
class About:
    """What a setting means, and the values that it may take. The bounds of a tuple hold for each of its numbers."""

    meaning: str
    low: float = 0
    high: float | None = None
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Seeded:
    """The base of all settings. A subclass declares each as `name: Annotated[type, About(...)] = default`."""

    seed: Annotated[int, About("The random seed")] = 0


SettingsT = TypeVar("SettingsT", bound=Seeded)
Parameters = ParamSpec("Parameters")


@cache
def described(kind: type) -> dict[str, About]:
    """Each setting but the seed, by name."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: get_args(hint)[1] for name, hint in hints.items() if name != "seed"}


def setting_values(settings: Seeded) -> dict[str, Any]:
    """The value of each setting but the seed."""
    return {name: value for name, value in vars(settings).items() if name != "seed"}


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


def _checked(name: str, given: Any, form: type, about: About) -> Any:
    bounds = f" from {about.low:g} to {about.high:g}" if about.high else ""
    need = f"one of {listed(about.choices)}" if about.choices else FORMS.get(form, "text") + bounds
    refusal = CubanzError(f"The setting {name} must be {need}, not {given!r}.")
    if "true" in about.choices and str(given).lower() in TRUTHS:
        return str(TRUTHS[str(given).lower()]).lower()
    try:
        value = _convert(given, form)
    except (KeyError, TypeError, ValueError):
        raise refusal from None
    if about.choices and value not in about.choices:
        raise refusal
    if about.high and not all(about.low <= number <= about.high for number in np.atleast_1d(value)):
        raise refusal
    return value


def parse_settings(
    kind: type[SettingsT], seed: int, given: Mapping[str, Any], method: str, preset: Mapping[str, Any]
) -> SettingsT:
    """The settings of a method, from its `preset` and then those `given`, whose values may be text."""
    if not isinstance(seed, Integral) or seed < 0:
        raise CubanzError(f"The seed must be a whole number of 0 or more, not {seed!r}.")
    known = described(kind)
    values = dict(preset)
    for written, value in given.items():
        name = written.replace("-", "_")
        if name not in known:
            raise CubanzError(
                f"{method} has no setting {written}.{suggestion(name, known)} Its settings: {listed(known)}."
            )
        values[name] = _checked(name, value, type(getattr(kind, name)), known[name])
    return kind(seed=int(seed), **values)


def constructor(
    kind: Callable[Parameters, Seeded], preset: Mapping[str, Any] | None = None
) -> Callable[Concatenate[Any, Parameters], None]:
    """An `__init__` that passes its arguments to `self.configure`. Editors and `help` see the settings as its own.

    `preset` has the defaults that differ from those of `kind`.
    """

    def __init__(self: Any, /, seed: int = 0, **settings: Any) -> None:
        self.configure(seed, settings)

    own = [
        parameter.replace(
            annotation=type(parameter.default), default=(preset or {}).get(parameter.name, parameter.default)
        )
        for parameter in inspect.signature(kind).parameters.values()
    ]
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    __init__.__signature__ = inspect.Signature([first, *own])  # type: ignore[attr-defined]
    return __init__  # type: ignore[return-value]


def parameters_section(defaults: Seeded) -> str:
    """The numpydoc section that describes these settings."""
    lines = ["Parameters", "----------", "seed : int, default 0", "    The random seed."]
    for name, about in described(cast(type, type(defaults))).items():
        value = getattr(defaults, name)
        form = "{" + ", ".join(map(repr, about.choices)) + "}" if about.choices else type(value).__name__
        lines.append(f"{name} : {form}, default {value!r}")
        lines += textwrap.wrap(f"{about.meaning}.", 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)
