"""Photometric redshifts with calibrated p(z).

Each name is imported when first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ._util.messages import verbose as verbose
    from .assess.metrics import scores as scores
    from .errors import CubanzError as CubanzError
    from .errors import CubanzWarning as CubanzWarning
    from .integrations.dask import predict_partitions as predict_partitions
    from .methods.annz import ANNz as ANNz
    from .methods.default import CuBANz as CuBANz
    from .methods.estimator import create as create
    from .methods.estimator import load as load
    from .methods.published import Published as Published
    from .methods.star_galaxy import StarGalaxy as StarGalaxy
    from .pdfs.base import Pdfs as Pdfs
    from .results import Flag as Flag
    from .workflows.comparison import compare as compare
    from .workflows.predict import predict_files as predict_files
    from .workflows.run import run as run

_HOMES = {
    "ANNz": "methods.annz",
    "Published": "methods.published",
    "StarGalaxy": "methods.star_galaxy",
    "CuBANz": "methods.default",
    "CubanzError": "errors",
    "CubanzWarning": "errors",
    "Flag": "results",
    "Pdfs": "pdfs.base",
    "compare": "workflows.comparison",
    "create": "methods.estimator",
    "load": "methods.estimator",
    "predict_files": "workflows.predict",
    "predict_partitions": "integrations.dask",
    "run": "workflows.run",
    "scores": "assess.metrics",
    "verbose": "_util.messages",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cubanz' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
