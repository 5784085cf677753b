"""An output appears whole or not at all, and never replaces an input."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from ..errors import CubanzError
from .locks import LOCK, locked

PathName = str | PathLike[str]
UNFINISHED = ".cubanz-part"
DRAFT_NAME_LENGTH = 100  # of the output's name, so that a draft's stays within a file system's limit
BeforeRename = Callable[[Path, Path], None]
_before_rename: ContextVar[BeforeRename | None] = ContextVar("before_rename", default=None)


def _identity(path: Path) -> object:
    """Equal for two names of one file."""
    return (status.st_dev, status.st_ino) if path.exists() and (status := path.stat()).st_ino else path.resolve()


def check_outputs(outputs: Iterable[PathName | None], inputs: Iterable[PathName | None] = ()) -> None:
    """Raises CubanzError unless each output can be written, and is neither an input nor another output."""
    sources = {_identity(Path(path).expanduser()) for path in inputs if path}
    seen = set()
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
    """Removes the drafts of these outputs that a killed process has left. A live one holds its draft's lock."""
    names = {(path.parent, path.name[:DRAFT_NAME_LENGTH]) for path in map(Path.resolve, outputs)}
    for folder in {folder for folder, _ in names}:
        # A kill just before a draft is made, or just after it is renamed, leaves only its lock.
        for draft in {
            path.with_suffix(UNFINISHED) for ending in (UNFINISHED, LOCK) for path in folder.glob(f".*{ending}")
        }:
            if (folder, draft.name[1:].rsplit(".", 2)[0]) in names:
                with suppress(OSError), locked(draft, wait=False) as abandoned:  # another user's may not be removable
                    if abandoned:
                        draft.unlink(missing_ok=True)


def make_folder(path: PathName) -> Path:
    """The folder, made with its parents if it does not exist."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CubanzError(f"Cannot make the folder {folder}: {error.strerror}. Choose another name.") from error
    return folder


@contextmanager
def writing(path: PathName) -> Iterator[None]:
    """Turns the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CubanzError(f"Cannot write {path}: {cause}. Free some space, or choose another place.") from error


@contextmanager
def in_folder_run(before_rename: BeforeRename = lambda draft, path: None) -> Iterator[None]:
    """This thread's `whole_file` calls `before_rename(draft, path)` for each finished draft.

    It also leaves old drafts to the caller, since to list a large folder once for each of its files is slow.
    """
    token = _before_rename.set(before_rename)
    try:
        yield
    finally:
        _before_rename.reset(token)


@contextmanager
def whole_file(path: PathName) -> Iterator[Path]:
    """Yields a hidden name to write to, which takes the real one only if all goes well."""
    check_outputs([path])
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name[:DRAFT_NAME_LENGTH]}.{secrets.token_hex(4)}{UNFINISHED}")
    before_rename = _before_rename.get()
    if before_rename is None:
        remove_unfinished([target])
    with writing(path), locked(draft):
        try:
            draft.touch()
            yield draft
            if before_rename:
                before_rename(draft, Path(path))
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
