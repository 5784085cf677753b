"""An output appears whole or not at all, and never replaces an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .errors import CubanzError

PathName = str | PathLike[str]
UNFINISHED = ".*.cubanz-part"  # a glob for the files that a killed run may leave


def _same(a: Path, b: Path) -> bool:
    return a.resolve() == b.resolve() or (a.exists() and b.exists() and a.samefile(b))


def check_outputs(outputs: Iterable[PathName | None], inputs: Iterable[PathName | None] = ()) -> None:
    """Call this before the work starts, so that none is wasted."""
    sources = [Path(path).expanduser() for path in inputs if path]
    targets = [Path(path).expanduser() for path in outputs if path is not None]
    for at, target in enumerate(targets):
        if any(_same(target, source) for source in sources):
            raise CubanzError(f"{target} is an input, and would be overwritten. Choose another name for the output.")
        if any(_same(target, other) for other in targets[:at]):
            raise CubanzError(f"{target} is named for two outputs. Give each its own name.")
        if target.exists() and not target.is_file():
            raise CubanzError(f"{target} is a folder or a device. Give the name of a file to write.")
        if not target.resolve().parent.is_dir():
            raise CubanzError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
        if not os.access(target.resolve().parent, os.W_OK):
            raise CubanzError(f"Cannot write {target}: its folder is read-only. Choose another.")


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
    draft = target.with_name(UNFINISHED.replace("*", f"{target.name[:100]}.{secrets.token_hex(4)}"))
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CubanzError(f"Cannot write {path}: {cause}. Free some space, or choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)
