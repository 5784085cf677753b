"""Several files with the same columns, read as one catalogue."""

from collections.abc import Callable, Collection, Generator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..._util.names import match_name
from ...errors import CubanzError
from ...io.files import reading
from ...io.folders import find_files, is_one_file
from ...io.source import Chunk, Source


class ManyFiles(Source):
    """The rows of each file in turn, under the first one's columns. `opener` opens one file."""

    def __init__(self, paths: Sequence[Path], opener: Callable[[object], Source]) -> None:
        self._paths = paths
        self._opener = opener
        first = opener(paths[0])
        self.fields = first.fields
        self.headerless = first.headerless
        self.label = f"{first.label} (first of {len(paths):,} files)"
        self.rows = None

    def _spelling(self, source: Source, path: Path, name: str) -> str:
        """A file's own name for a column, which must have the unit and width that it has in the first file."""
        found = match_name(name, source.names)
        if found is None or source.fields[found][:2] != self.fields[name][:2]:
            fault = f"another unit or shape for {name}" if found else f"no column {name}"
            raise CubanzError(f"{path} has {fault}, unlike {self._paths[0]}. Give only files with the same columns.")
        return found

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        for path in self._paths:
            source = self._opener(path)
            own = {name: self._spelling(source, path, name) for name in names}
            with reading(str(path)):
                for chunk in source.chunks(list(own.values()), [own[name] for name in names if name in exact]):
                    # Another file may have blanks where this has none.
                    yield {name: np.ma.asarray(chunk[own[name]]) if name in exact else chunk[own[name]] for name in own}


def open_all(catalog: object, opener: Callable[[object], Source]) -> Source:
    """A table, a file, a folder, a glob or a list of paths as one `Source`. `opener` opens one table or file."""
    paths: list[Any] = list(catalog) if isinstance(catalog, list | tuple) else [catalog]
    if not (paths and all(isinstance(path, str | PathLike) for path in paths)):
        return opener(catalog)
    if is_one_file(paths):
        return opener(paths[0])
    files = list(find_files(paths, [])[0])
    return ManyFiles(files, opener) if len(files) > 1 else opener(files[0])
