"""A model file is a zip of `model.json` and `.npy` arrays. It holds no pickle.

A model is a tree of frozen dataclasses. The JSON mirrors that tree, with each array replaced by its member's name.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

import numpy as np

from ..._util.model_checks import InconsistentModelError, require
from ...errors import CubanzError
from .migrations import FORMAT_VERSION, migrated

SIZE_LIMIT = 1 << 30  # bytes, unpacked
JSON_LIMIT = 1 << 24
MEMBER_LIMIT = 4096
DAMAGE = (
    InconsistentModelError, zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, TypeError,
    OverflowError, NotImplementedError, RuntimeError,
)  # fmt: skip


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name + ".npy"] = value
        return name + ".npy"
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _encode(item, f"{name}/{key}".lstrip("/"), arrays) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_encode(item, f"{name}/{at}", arrays) for at, item in enumerate(value)]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def to_bytes(contents: dict[str, Any]) -> bytes:
    """The same contents always give the same bytes."""
    arrays: dict[str, np.ndarray] = {}
    description = {"format": "cubanz", "format_version": FORMAT_VERSION} | _encode(contents, "", arrays)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


@contextmanager
def refusing_damage(label: str) -> Iterator[None]:
    """Turns whatever a damaged file raises into a CubanzError. `label` names the file."""
    try:
        yield
    except DAMAGE as error:
        if isinstance(error, CubanzError) and str(error).startswith(label):
            raise
        known = isinstance(error, InconsistentModelError | CubanzError)
        cause = str(error).rstrip(".") if known else "it is cut short, damaged or another kind of file"
        raise CubanzError(
            f"{label} is not a sound cubanz model: {cause}. Copy it again, or make one with `cubanz train`."
        ) from error


class ModelFile:
    """An open model file. Whatever it raises of DAMAGE means that the file is not a sound model."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file = file
        self._archive = zipfile.ZipFile(file)
        members = self._archive.infolist()
        require(len(members) <= MEMBER_LIMIT, f"it has over {MEMBER_LIMIT} members")
        require(sum(member.file_size for member in members) <= SIZE_LIMIT, "it unpacks to over the limit of 1 GiB")
        require(
            all(m.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members),
            "its compression is unknown",
        )
        require("model.json" in self._archive.namelist(), "it has no model.json")
        require(
            self._archive.getinfo("model.json").file_size <= JSON_LIMIT, "its model.json is over the limit of 16 MiB"
        )
        self.description = json.loads(self._read("model.json"))
        self._unread = set(self._archive.namelist())
        require(
            isinstance(self.description, dict) and self.description.get("format") == "cubanz", "it is another program's"
        )
        if (version := self.decode(int, self.description["format_version"])) > FORMAT_VERSION:
            raise CubanzError(
                f"{label} has format version {version}, and this cubanz reads up to {FORMAT_VERSION}. Upgrade cubanz."
            )
        require(version >= 1, "its format version is unknown")
        self.description = migrated(self.description, version)

    def part(self, name: str, kind: Any) -> Any:
        """A part of the model. An optional one that the file lacks is None."""
        optional = NoneType in get_args(kind)
        return self.decode(kind, self.description.get(name) if optional else self.description[name])

    def record(self, kind: Any) -> Any:
        """The dataclass whose fields are the parts of the model. It may be generic, in the type of one field."""
        plain = get_origin(kind) or kind
        arguments = dict(zip(getattr(plain, "__parameters__", ()), get_args(kind), strict=True))
        hints = get_type_hints(plain)
        return plain(**{name: self.part(name, arguments.get(hint, hint)) for name, hint in hints.items()})

    def contents(self) -> bytes:
        """The bytes of the whole file."""
        self._file.seek(0)
        contents = self._file.read(2 * SIZE_LIMIT)
        require(not self._file.read(1), "it is over the limit of 2 GiB")
        return contents

    def _read(self, name: str) -> bytes:
        with self._archive.open(name) as member:
            return member.read(self._archive.getinfo(name).file_size + 1)

    def _array(self, name: str) -> np.ndarray:
        require(name in self._unread, f"{name} is missing or used twice")
        self._unread.remove(name)
        member = io.BytesIO(self._read(name))
        require(np.lib.format.read_magic(member) == (1, 0), f"{name} has an unknown layout")
        try:
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        except Exception as error:  # NumPy passes on whatever Python's own parser raises
            raise InconsistentModelError(f"{name} has a damaged header") from error
        require(dtype.kind in "fi" and not fortran and min(shape, default=0) >= 0, f"{name} has an unknown type")
        return np.frombuffer(member.read(), dtype).reshape(shape).astype(dtype.newbyteorder("="))

    def decode(self, kind: Any, value: Any) -> Any:
        """Rebuilds a part, checking each value against its type. A dataclass then checks itself."""
        if kind is np.ndarray:
            return self._array(self.decode(str, value))
        if get_origin(kind) is UnionType:
            return None if value is None else self.decode(next(k for k in get_args(kind) if k is not NoneType), value)
        if get_origin(kind) is tuple:
            return tuple(self.decode(get_args(kind)[0], item) for item in self.decode(list, value))
        if get_origin(kind) is dict:
            return {key: self.decode(get_args(kind)[1], item) for key, item in self.decode(dict, value).items()}
        if isinstance(kind, type) and is_dataclass(kind):
            hints = get_type_hints(kind)
            return kind(**{key: self.decode(hints[key], item) for key, item in self.decode(dict, value).items()})
        if kind is float and (value is None or type(value) is int):
            return math.nan if value is None else value
        require(type(value) is kind, f"it has {str(value)[:40]!r} where a value of type {kind.__name__} belongs")
        return value
