"""The methods by name. Each is imported only when used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..errors import CubanzError, listed, suggestion

if TYPE_CHECKING:
    from .estimator import Estimator

# Name: (module, class)
METHODS = {
    "cubanz": ("default", "CuBANz"),
    "published": ("published", "Published"),
    "annz": ("annz", "ANNz"),
    "hyperz-cww": ("presets", "HyperzCWW"),
    "hyperz-bc": ("presets", "HyperzBC"),
    "sdss-lrg": ("presets", "SDSSLRG"),
    "bpz": ("presets", "BPZ"),
    "lephare": ("presets", "LePhare"),
    "zebra": ("presets", "Zebra"),
    "deep-field": ("presets", "DeepField"),
    "star-galaxy": ("star_galaxy", "StarGalaxy"),
}


def method_class(name: str) -> "type[Estimator]":
    if name.lower() not in METHODS:
        raise CubanzError(f"There is no method {name}.{suggestion(name, METHODS)} The methods: {listed(METHODS)}.")
    module, kind = METHODS[name.lower()]
    return getattr(import_module(f"{__package__}.{module}"), kind)


def create(method: str | None = None, seed: int | None = None, /, **settings: Any) -> Any:
    """An untrained model of the method with this name. The seed is 0 by default.

    `method` and `seed` may come as keywords instead. Given both ways, the keyword is refused as an unknown setting.
    """
    from .._util.settings import parse_settings

    kind = method_class(settings.pop("method", "") if method is None else method)
    seed = settings.pop("seed", 0) if seed is None else seed
    parse_settings(kind.Settings, settings, kind.method, kind.PRESET)  # before a name can meet a parameter's
    return kind(seed, **settings)
