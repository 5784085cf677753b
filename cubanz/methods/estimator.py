"""What every method shares: settings, `predict`, `save` and `load`."""

import copy
import hashlib
import io
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Protocol, Self

import numpy as np

from .. import __version__
from .._util.atomic import PathName, whole_file
from .._util.model_checks import InconsistentModelError, require
from .._util.settings import parse_settings
from ..catalog.options import ColumnOptions
from ..errors import CubanzError
from ..io.rows import PIECE_ROWS
from ..io.source import Chunk, Source
from ..pdfs.base import Pdfs
from ..results import Flag
from .modelfile import DAMAGE, SIZE_LIMIT, ModelFile, to_bytes
from .registry import method_class

if TYPE_CHECKING:
    from astropy.table import Table


class Reader(Protocol):
    """Turns chunks of one catalogue into what a model takes."""

    source: Source

    @property
    def columns(self) -> list[str]: ...

    @property
    def exact(self) -> list[str]: ...

    def convert(self, chunk: Chunk) -> tuple[Any, np.ndarray]: ...

    def announce(self) -> None: ...

    def report(self, counts: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Learnt:
    """A trained model's parts, the version of cubanz that made them, and its file. Nothing in it ever changes."""

    parts: dict[str, Any]
    version: str
    contents: bytes

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.contents).hexdigest()


class Estimator(ABC):
    method: ClassVar[str]
    Settings: ClassVar[type]
    PRESET: ClassVar[dict[str, Any]] = {}
    PARTS: ClassVar[dict[str, Any]]  # the type of each part of a trained model
    COLUMNS: ClassVar[dict[str, str]]  # the description of each result column
    FLAGS: ClassVar[Flag]  # those that the method can set

    seed: int

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        if not isinstance(seed, Integral) or seed < 0:
            raise CubanzError(f"The seed must be a whole number of 0 or more, not {seed!r}.")
        self.seed = int(seed)
        self.settings: Any = parse_settings(self.Settings, settings, self.method, self.PRESET)
        self._learnt: Learnt | None = None

    def __repr__(self) -> str:
        return f"<{self.method} model, {self.hash[:12] if self._learnt else 'untrained'}>"

    @abstractmethod
    def fit(self, catalog: Any, **options: Any) -> Self: ...

    @abstractmethod
    def evaluate(self, catalog: Any, **options: Any) -> dict[str, float]: ...

    @abstractmethod
    def reader(self, catalog: Any, options: ColumnOptions) -> Reader: ...

    @abstractmethod
    def answer(self, inputs: Any) -> tuple[Chunk, Pdfs | None]:
        """The result columns for what a reader gave. Safe in threads."""

    @abstractmethod
    def why_outside(self, inputs: Any) -> str:
        """A likely reason why most of these rows are outside the training set's coverage."""

    @abstractmethod
    def _about(self) -> dict[str, Any]:
        """The method's own entries for `info`."""

    @abstractmethod
    def _check(self, parts: dict[str, Any]) -> None:
        """Raises InconsistentModelError unless the parts fit each other."""

    @property
    def learnt(self) -> Learnt:
        if self._learnt is None:
            raise CubanzError("This model is not trained yet. Call fit first, or open a saved one with cubanz.load.")
        return self._learnt

    @property
    def piece_rows(self) -> int:
        """How many rows `answer` is given at once."""
        return PIECE_ROWS

    @property
    def hash(self) -> str:
        """The SHA-256 of the model's file."""
        return self.learnt.hash

    @property
    def held_out(self) -> dict[str, float]:
        """The scores on the rows that were held out of training."""
        return dict(self.learnt.parts["held_out"])

    def _adopt(self, parts: dict[str, Any]) -> Self:
        """Becomes the trained model with these parts. An optional part may be left out."""
        parts = {name: parts.get(name) for name in self.PARTS}  # the order decides the file's bytes
        self._check(parts)
        head = {"version": __version__, "method": self.method, "seed": self.seed, "settings": self.settings}
        self._learnt = Learnt(parts, __version__, to_bytes(head | parts))
        return self

    def save(self, path: PathName) -> None:
        """Writes the model's file. A model that was loaded is written as it was read, so it keeps its hash."""
        with whole_file(path) as draft:
            draft.write_bytes(self.learnt.contents)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A model travels to other processes as its file's bytes."""
        if self._learnt is None:
            return _untrained, (self.method, self.seed, asdict(self.settings))
        return _unpickled, (self.learnt.contents,)

    def info(self) -> dict[str, Any]:
        """What `cubanz info` shows."""
        head = {"method": self.method, "version": self.learnt.version, "hash": self.hash, "seed": self.seed}
        return head | {"settings": asdict(self.settings)} | self._about()

    def provenance(self) -> dict[str, Any]:
        """The metadata of every output."""
        settings = json.dumps({"seed": self.seed} | vars(self.settings))
        return {"CUBANZ": __version__, "METHOD": self.method, "SETTINGS": settings, "MODELSHA": self.hash}

    def predict(
        self, catalog: Any, *, threads: int | None = None, keep: str | Sequence[str] = (), **columns: Any
    ) -> "Table":
        """One row for each of the catalogue's, in order. `keep` names columns to pass through."""
        from .prediction import Prediction

        return Prediction(self, catalog, keep, ColumnOptions.of(columns)).table(threads)


def _untrained(method: str, seed: int, settings: dict[str, Any]) -> Estimator:
    return method_class(method)(seed, **settings)


def _read(file: BinaryIO, label: str) -> Estimator:
    try:
        saved = ModelFile(file, label)
        said = saved.description
        model = _untrained(saved.decode(str, said["method"]), said["seed"], saved.decode(dict, said["settings"]))
        parts = {name: saved.part(name, kind) for name, kind in model.PARTS.items()}
        model._check(parts)
        file.seek(0)
        contents = file.read(2 * SIZE_LIMIT)
        require(not file.read(1), "it is over the limit of 2 GiB")
        model._learnt = Learnt(parts, saved.part("version", str), contents)
        return model
    except DAMAGE as error:
        if isinstance(error, CubanzError) and str(error).startswith(label):
            raise
        known = isinstance(error, InconsistentModelError | CubanzError)
        cause = str(error).rstrip(".") if known else "it is cut short, damaged or another kind of file"
        raise CubanzError(
            f"{label} is not a sound cubanz model: {cause}. Copy it again, or make one with `cubanz train`."
        ) from error


@lru_cache(maxsize=4)
def from_bytes(contents: bytes) -> Estimator:
    return _read(io.BytesIO(contents), "The model")


def _unpickled(contents: bytes) -> Estimator:
    return copy.copy(from_bytes(contents))


def load(path: PathName) -> Any:
    """Opens a saved model, of whichever method."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise CubanzError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from error
    with file:
        return _read(file, str(path))
