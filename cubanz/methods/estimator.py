"""Makes an estimator: an untrained one by its method's name, or a trained one from its file."""

import io
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypeAlias, overload

from .._util.atomic import PathName
from ..errors import CubanzError, listed, suggestion
from .registry import METHODS
from .saving.modelfile import ModelFile, refusing_damage

if TYPE_CHECKING:
    from .redshift import RedshiftEstimator
    from .star_galaxy import StarGalaxy

Model: TypeAlias = "RedshiftEstimator[Any, Any] | StarGalaxy"


def method_class(name: str) -> "type[Model]":
    """The class of the method with this name, in any letter case."""
    if name.lower() not in METHODS:
        raise CubanzError(f"There is no method {name}.{suggestion(name, METHODS)} The methods: {listed(METHODS)}.")
    module, kind = METHODS[name.lower()]
    return getattr(import_module(f"{__package__}.{module}"), kind)


@overload
def create(method: Literal["star-galaxy"], seed: int | None = None, /, **settings: Any) -> "StarGalaxy": ...
@overload
def create(method: str = ..., seed: int | None = None, /, **settings: Any) -> "RedshiftEstimator[Any, Any]": ...
def create(method: str | None = None, seed: int | None = None, /, **settings: Any) -> Model:
    """An untrained model of any method.

    Parameters
    ----------
    method : str
        The method's name, such as ``"cubanz"``, ``"bpz"`` or ``"star-galaxy"``. It may be given as a keyword.
    seed : int, default 0
        The random seed. It may be given as a keyword.
    **settings
        The method's settings. Values may be text, as on the command line. NaN is refused.

    Returns
    -------
    Estimator
        Call its `fit` next.

    Examples
    --------
    >>> cubanz.create("bpz", z_max=3)
    BPZ(z_max=3.0)
    """
    model = method_class(settings.pop("method", "") if method is None else method)()
    model.configure(settings.pop("seed", 0) if seed is None else seed, settings)
    return model


def _read(file: BinaryIO, label: str) -> Model:
    with refusing_damage(label):
        saved = ModelFile(file, label)
        return method_class(saved.part("method", str)).read(saved)


def from_bytes(contents: bytes) -> Model:
    """The model whose file holds these bytes."""
    return _read(io.BytesIO(contents), "The model")


def load(path: PathName) -> Model:
    """Opens a saved model, of whichever method and format version.

    Parameters
    ----------
    path : str or path
        A file that `save` or ``cubanz train`` wrote. It holds no code, so it is safe to open.

    Returns
    -------
    Estimator
        The trained model.

    Raises
    ------
    CubanzError
        If the file is damaged, holds NaN where a number is needed, or needs a newer cubanz.

    Examples
    --------
    >>> model.save("my.cubanz")
    >>> cubanz.load("my.cubanz").method
    'cubanz'
    """
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise CubanzError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from error
    with file:
        return _read(file, str(path))


def _untrained(method: str, seed: int, settings: dict[str, Any]) -> Model:
    """Pickles of version 0.1.0 name this function."""
    return create(method, seed, **settings)


def _unpickled(contents: bytes) -> Model:
    """Pickles of version 0.1.0 name this function."""
    return from_bytes(contents)
