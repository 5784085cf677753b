"""An output appears whole or not at all, and never replaces an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .errors import CubanzError

PathName = str | PathLike[str]
UNFINISHED = ".cubanz-part"


def _identity(path: Path) -> object:
    """Equal for two names of one file."""
    return (status.st_dev, status.st_ino) if path.exists() and (status := path.stat()).st_ino else path.resolve()


def check_outputs(outputs: Iterable[PathName | None], inputs: Iterable[PathName | None] = ()) -> None:
    """Call this before the work starts, so that none is wasted."""
    sources, seen = {_identity(Path(path).expanduser()) for path in inputs if path}, set()
    for target in (Path(path).expanduser() for path in outputs if path is not None):
        if (identity := _identity(target)) in sources:
            raise CubanzError(f"{target} is an input, and would be overwritten. Choose another name for the output.")
        if identity in seen:
            raise CubanzError(f"{target} is named for two outputs. Give each its own name.")
        seen.add(identity)
        if target.exists() and not target.is_file():
            raise CubanzError(f"{target} is a folder or a device. Give the name of a file to write.")
        if not target.resolve().parent.is_dir():
            raise CubanzError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
        if not os.access(target.resolve().parent, os.W_OK):
            raise CubanzError(f"Cannot write {target}: its folder is read-only. Choose another.")


def remove_unfinished(outputs: Iterable[Path]) -> None:
    """Removes the drafts of these outputs that a killed process has left."""
    names = {(path.parent, path.name[:100]) for path in outputs}
    for folder in {folder for folder, _ in names}:
        for draft in folder.glob(f".*{UNFINISHED}"):
            if (folder, draft.name[1:].rsplit(".", 2)[0]) in names:
                draft.unlink(missing_ok=True)


def make_folder(path: PathName) -> Path:
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CubanzError(f"Cannot make the folder {folder}: {error.strerror}. Choose another name.") from error
    return folder


@contextmanager
def whole_file(path: PathName) -> Iterator[Path]:
    """Yields a hidden name to write to, which takes the real one only if all goes well."""
    check_outputs([path])
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{UNFINISHED}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CubanzError(f"Cannot write {path}: {cause}. Free some space, or choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)
