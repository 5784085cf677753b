"""The catalogue files that a folder or a glob stands for, and the name of each one's result."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..errors import CubanzError, listed
from ..outputs import PathName
from ..reporting import warn
from .files import split_part
from .writers import WRITERS

READABLE = {*WRITERS, ".fts", ".hdf", ".hf5", ".tsv", ".txt", ".dat", ".cat", ".tab", ".tbl", ".vot", ".xml"}


def is_one_file(catalogs: Sequence[PathName]) -> bool:
    path = split_part(catalogs[0])[0]
    return len(catalogs) == 1 and (path.is_file() or not (path.is_dir() or glob.has_magic(str(catalogs[0]))))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def find_files(catalogs: Sequence[PathName], outputs: Sequence[Path]) -> dict[Path, Path]:
    """Each file, with its path from the folder that holds them all. What lies in an output folder is left out."""
    files: list[Path] = []
    roots: list[Path] = []
    for catalog in catalogs:
        path = Path(os.path.abspath(Path(catalog).expanduser()))
        if path.is_dir():
            hats = (path / "dataset").is_dir() and any(path.glob("*properties"))
            path = path / "dataset" if hats else path
            found = [file for file in sorted(path.rglob("*")) if not file.is_dir()]
            found = [file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts)]
        else:
            magic = not path.exists() and glob.has_magic(str(catalog))
            found = [Path(name) for name in sorted(glob.glob(str(path), recursive=True))] if magic else [path]
            found = [file for file in found if not file.is_dir()]
            path = next(folder for folder in path.parents if folder.is_dir())
        if any(path.resolve() == folder.resolve() for folder in outputs):
            raise CubanzError(
                f"{path} holds the inputs, which results would overwrite. Choose another folder for them."
            )
        inner = [Path(os.path.abspath(folder)) for folder in outputs if folder.resolve().is_relative_to(path.resolve())]
        found = [file for file in found if not any(map(file.is_relative_to, inner))]
        if Path(catalog).expanduser().is_dir() and (
            others := [f for f in found if _unzipped(f).suffix.lower() not in READABLE]
        ):
            warn("Skipped, as not catalogues by their names: %s.", listed((file.name for file in others), 10))
            found = sorted(set(found) - set(others))
        if not found:
            raise CubanzError(f"Found no catalogue files in {catalog}. Check the path.")
        files += found
        roots.append(path)
    root = os.path.commonpath(roots)
    return {file: file.relative_to(root) for file in files}


def result_names(names: Sequence[Path], extension: str | None) -> list[Path]:
    """In the input's own format if that can be written, and otherwise FITS. Two inputs never share a name."""
    if extension and (extension := "." + extension.lower().lstrip(".")) not in WRITERS:
        raise CubanzError(f"Results cannot be written as {extension}. Give --format one of: {listed(WRITERS)}.")
    plain = [_unzipped(name) for name in names]
    endings = [extension or (name.suffix if name.suffix.lower() in WRITERS else ".fits") for name in plain]
    stems = [name.with_suffix("") if name.suffix.lower() in READABLE else name for name in plain]
    uses = Counter(str(stem).lower() + ending.lower() for stem, ending in zip(stems, endings, strict=True))
    return [
        Path(str(stem if uses[str(stem).lower() + ending.lower()] == 1 else name) + ending)
        for name, stem, ending in zip(names, stems, endings, strict=True)
    ]
