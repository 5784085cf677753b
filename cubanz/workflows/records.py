"""The hidden file beside each result of a folder run, which says what made the result and so who may replace it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._util.atomic import in_folder_run, whole_file
from ..errors import CubanzError, listed, option
from ..io.files import open_source
from ..io.source import chunk_rows
from ..methods.estimator import method_class
from ..methods.prediction import RowCounts


def record_path(result: Path) -> Path:
    return result.with_name(f".{result.name}.done")


def has_record(path: Path) -> bool:
    """Whether this is a result, or is named as the p(z) file beside one."""
    words = path.name.split(".")
    return any(record_path(path.with_name(".".join(words[:end]))).exists() for end in range(2, len(words) + 1))


def refusal(paths: list[Path]) -> CubanzError:
    return CubanzError(
        f"This run would replace files that are not its own earlier results for the same inputs: {listed(paths, 10)}. "
        f"Choose another folder, or give {option('overwrite', True)}."
    )


def _size_and_times(path: Path) -> list[int] | None:
    """A file's size, mtime and ctime. Any write changes the ctime, even one that puts the old size and mtime back."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _key(path: Path) -> str:
    return f"{path.suffix} {path.name}"


def _columns(path: Path) -> list[str]:
    """The names of a table's columns, or none if no row can be read from the file."""
    with suppress(CubanzError):
        source = open_source(path, lambda _: False)
        if any(map(chunk_rows, source.chunks(source.names[:1]))):
            return list(source.names)
    return []


class ResultRecord:
    """What is on record for the table `out`, and what a job would now make of it. Make this before reading `catalog`.

    `recipe` holds all but the catalogue that decides the result. The file is JSON. It holds the `recipe`, each output's
    size and times, the row counts (`tally`) once all are whole, and the paths of the `result` and its `pdfs`.
    """

    def __init__(self, *, catalog: Path, out: Path, pdf: Path | None, recipe: dict[str, Any], overwrite: bool) -> None:
        self._out = out
        self._pdfs = [pdf] if pdf else []
        self._outputs = [out, *self._pdfs]
        self._overwrite = overwrite
        self._path = record_path(out)
        self._recipe = json.loads(json.dumps(recipe | {"input": [str(catalog), _size_and_times(catalog)]}))
        self._saved: dict[str, Any] = {}
        self._same_input = False
        self.removed: list[Path] = []  # out-of-date p(z) files that nothing has taken the place of
        with suppress(OSError, ValueError, TypeError, LookupError):
            saved = json.loads(self._path.read_bytes())
            self._same_input = Path(saved["recipe"]["input"][0]).resolve() == catalog.resolve()
            self._saved = saved

    @property
    def _up_to_date(self) -> bool:
        return bool(self._saved.get("recipe") == self._recipe)

    def _as_recorded(self, path: Path) -> bool:
        """Whether the file is the one on record. Its times are no proof, since a copy changes them."""
        status = _size_and_times(path)
        recorded = self._saved.get(_key(path))
        if not (status and recorded):
            return False
        size, modified, _ = status
        recorded_size, recorded_modified, *_ = recorded
        if size != recorded_size:
            return False
        if modified == recorded_modified or path != self._out:
            return True
        made = method_class(self._saved["recipe"]["model"]["METHOD"]).COLUMNS
        return next(iter(made)) in _columns(path)

    def _may_replace(self, path: Path) -> bool:
        """Yes for this input's earlier result, even if it is damaged; no for a table that has taken its place."""
        if self._overwrite or not path.exists():
            return True
        return self._same_input and _key(path) in self._saved and (self._as_recorded(path) or not _columns(path))

    def in_the_way(self) -> list[Path]:
        """The job's outputs that exist, and that it may not replace."""
        return [path for path in self._outputs if not self._may_replace(path)]

    def earlier(self) -> RowCounts | None:
        """The row counts, if this very job has been done and its outputs are as it left them."""
        if not (self._up_to_date and "tally" in self._saved):
            return None
        untouched = all(
            path.exists() and self._saved.get(_key(path)) == _size_and_times(path) for path in self._outputs
        )
        if not untouched:
            return None
        rows, flagged, special_values = self._saved["tally"]
        return RowCounts(rows=rows, flagged=np.array(flagged), special_values=np.array(special_values))

    def _remove_recorded(self) -> None:
        """Removes the table and the p(z) files on record, unless something else has taken their place."""
        paths = [*self._outputs]
        paths += [self._out.with_name(key.partition(" ")[2]) for key in self._saved if key.startswith(".")]
        if self._saved.get("result") == str(self._out):  # a copy of the folder has no claim on the original's
            paths += map(Path, self._saved["pdfs"])
        for path in filter(self._as_recorded, paths):
            path.resolve().unlink()
            if path not in self._outputs:
                self.removed.append(path)

    def _save(self) -> None:
        with in_folder_run(), whole_file(self._path) as draft:
            draft.write_text(json.dumps(self._saved))

    def register(self, draft: Path, path: Path) -> None:
        """Puts a finished draft on record before it is renamed to `path`, and removes what it makes out of date.

        So a kill at any moment leaves no result without a record, and no table beside another run's p(z).
        """
        if not self._may_replace(path):
            raise refusal([path])
        if not self._up_to_date:
            self._remove_recorded()
            if self._may_replace(self._out):
                self._out.resolve().unlink(missing_ok=True)
            self._saved = {"recipe": self._recipe}
            self._same_input = True
        path.resolve().unlink(missing_ok=True)
        pdfs = self._saved["pdfs"] if self._saved.get("result") == str(self._out) else []
        self._saved.pop("tally", None)
        self._saved[_key(path)] = _size_and_times(draft)
        self._saved["result"] = str(self._out)
        self._saved["pdfs"] = sorted({*pdfs, *map(str, self._pdfs)})
        self._save()

    def mark_done(self, counts: RowCounts) -> None:
        """Marks the job as done."""
        self._saved |= {_key(path): _size_and_times(path) for path in self._outputs}
        self._saved["tally"] = [counts.rows, counts.flagged.tolist(), counts.special_values.tolist()]
        self._save()

    def remove_outdated(self) -> None:
        """After a failure, removes this input's out-of-date result, which must not pass for this run's."""
        if self._same_input and not self._up_to_date:
            self._remove_recorded()
            if not self._out.exists():
                self._path.unlink()
