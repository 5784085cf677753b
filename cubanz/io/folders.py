"""The catalogue files that a folder or a glob stands for, and the name of each one's result."""

import glob
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._util.atomic import UNFINISHED, PathName
from .._util.locks import LOCK
from .._util.messages import log, warn
from ..errors import CubanzError, listed, option
from . import hats
from .files import split_part
from .writers import WRITERS

READABLE = {*WRITERS, ".fts", ".hdf", ".hf5", ".tsv", ".txt", ".dat", ".cat", ".tab", ".tbl", ".vot", ".xml"}
BOOKKEEPING = ("_temporary", "_delta_log")  # folders in which Spark keeps Parquet files that are not the table's rows


def is_one_file(catalogs: Sequence[PathName]) -> bool:
    path = split_part(catalogs[0])[0]
    return len(catalogs) == 1 and (path.is_file() or not (path.is_dir() or glob.has_magic(str(catalogs[0]))))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".fz") else path


class _Search:
    """Goes through folders and the links to them, each folder once. `skipped` has what it left out, by reason."""

    def __init__(self) -> None:
        self.skipped: dict[str, list[Path]] = {}

    def _skip(self, path: Path, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(path)

    def _entries(self, folder: Path) -> list[Path]:
        """What a folder holds that may be, or may hold, a catalogue."""
        if (partitions := hats.partition_folders(folder)) is not None:
            log.info("%s is HATS: taking only the partitions of its main table, and no margin or index.", folder)
            return partitions
        entries = []
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith("."):
                if entry.suffix not in (".done", UNFINISHED, LOCK):
                    self._skip(entry, "hidden")
            elif entry.name in BOOKKEEPING or hats.repeats_another(entry):
                self._skip(entry, "the margin, index or working files of another table")
            else:
                entries.append(entry)
        return entries

    def walk(self, top: Path) -> Iterator[tuple[Path, list[Path]]]:
        """Each folder with its files. Links come last, so that a folder with two names goes by its real one."""
        seen = set(top.resolve().parents)
        waiting = deque([top])
        while waiting:
            folder = waiting.popleft()
            if (real := folder.resolve()) in seen:
                self._skip(folder, "links that loop, or lead to a folder already taken")
                continue
            seen.add(real)
            try:
                entries = self._entries(folder)
            except OSError:
                self._skip(folder, "folders that cannot be read")
                continue
            for entry in filter(os.path.isdir, entries):
                (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)
            yield folder, [entry for entry in entries if not os.path.isdir(entry)]

    def in_folder(self, top: Path) -> list[Path]:
        """The files with a catalogue's extension, at any depth."""
        found = []
        for file in (file for _, files in self.walk(top) for file in files):
            if _unzipped(file).suffix.lower() in READABLE:
                found.append(file)
            else:
                self._skip(file, "not catalogues by their names")
        return found

    def _expand(self, pattern: Path) -> Iterator[Path]:
        """As `glob`, whose own `**` would go round a loop of links."""
        if "**" not in pattern.parts:
            yield from map(Path, glob.glob(str(pattern)))
            return
        at = pattern.parts.index("**")
        rest = pattern.parts[at + 1 :] or ("*",)
        for top in filter(os.path.isdir, self._expand(Path(*pattern.parts[:at]))):
            for folder, _ in self.walk(top):
                yield from self._expand(Path(glob.escape(str(folder)), *rest))

    def named(self, path: Path) -> list[Path]:
        """The files that a name or a glob stands for."""
        magic = not path.exists() and glob.has_magic(str(path))
        matches = sorted(set(self._expand(path))) if magic else [path]
        files = [match for match in matches if not match.is_dir()]
        entered = {folder for file in files for folder in file.parents}
        for folder in sorted(set(matches) - set(files) - entered):
            self._skip(folder, "folders, since a glob takes only files")
        return files


def find_files(catalogs: Sequence[PathName], outputs: Sequence[Path]) -> tuple[dict[Path, Path], list[Path]]:
    """Each file, with its path from the folder that holds them all; and those left out for lying in an output folder.

    Whatever else is left out is named in a warning.
    """
    files: list[Path] = []
    among_outputs: list[Path] = []
    roots: list[Path] = []
    real_outputs = {folder.resolve() for folder in outputs}
    search = _Search()
    for catalog in catalogs:
        path = Path(os.path.abspath(Path(catalog).expanduser()))
        if path.is_dir():
            found = search.in_folder(path)
            root = path / "dataset" if hats.is_table(path) else path
        else:
            found = search.named(path)
            root = next(folder for folder in path.parents if folder.is_dir())
        if root.resolve() in real_outputs:
            raise CubanzError(
                f"{root} holds the inputs, which results would overwrite. Choose another folder for them."
            )
        folders = {folder for file in found for folder in file.parents} - set(root.parents)
        inner = {folder for folder in folders if folder.resolve() in real_outputs}
        taken = sorted(file for file in found if inner.isdisjoint(file.parents))
        if not taken:
            left_out = [*found, *(path for paths in search.skipped.values() for path in paths)]
            raise CubanzError(f"Found no catalogue files in {catalog} (skipped: {listed(left_out)}). Check the path.")
        files += taken
        among_outputs += sorted(set(found) - set(taken))
        roots += [root, *(file.parent for file in taken)]
    for reason, paths in search.skipped.items():
        warn("Skipped, as %s: %s.", reason, listed(paths))
    common = os.path.commonpath(roots)
    return {file: file.relative_to(common) for file in files}, among_outputs


def result_names(names: Sequence[Path], extension: str | None) -> list[Path]:
    """In the input's own format if that can be written, and otherwise FITS. Two inputs never share a name."""
    if extension and (extension := "." + extension.lower().lstrip(".")) not in WRITERS:
        raise CubanzError(
            f"Results cannot be written as {extension}. Give {option('format')} one of: {listed(WRITERS)}."
        )
    plain = [_unzipped(name) for name in names]
    endings = [extension or (name.suffix if name.suffix.lower() in WRITERS else ".fits") for name in plain]
    stems = [name.with_suffix("") if name.suffix.lower() in READABLE else name for name in plain]
    uses = Counter(str(stem).lower() + ending.lower() for stem, ending in zip(stems, endings, strict=True))
    return [
        Path(str(stem if uses[str(stem).lower() + ending.lower()] == 1 else name) + ending)
        for name, stem, ending in zip(names, stems, endings, strict=True)
    ]
