"""The hidden file beside each result of a folder run, which says what made the result and so who may replace it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.atomic import in_folder_run, whole_file, writing
from .._util.locks import locked
from ..errors import CubanzError, listed
from ..io.files import open_source
from ..io.source import chunk_rows
from ..methods.estimator import Estimator
from ..methods.prediction import Tally
from ..methods.registry import method_class

if TYPE_CHECKING:
    from .predict import Job


def receipt_path(result: Path) -> Path:
    return result.with_name(f".{result.name}.done")


def has_receipt(path: Path) -> bool:
    """Whether this is a result, or is named as the p(z) file beside one."""
    words = path.name.split(".")
    return any(receipt_path(path.with_name(".".join(words[:end]))).exists() for end in range(2, len(words) + 1))


def refusal(paths: list[Path]) -> CubanzError:
    return CubanzError(
        f"This run would replace files that are not its own earlier results for the same inputs: {listed(paths, 10)}. "
        "Choose another folder, or give --overwrite (overwrite=True in Python)."
    )


def _stamp(path: Path) -> list[int] | None:
    """Any write changes the ctime, even one that puts the old size and mtime back."""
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


class Receipt:
    """What is on record for a job's result, beside what the job would make. Make this before it reads its input.

    The file holds the `recipe`, each output's stamp, the `tally` once all are whole, and the paths of the `result`
    and its `pdfs`.
    """

    def __init__(self, job: "Job", model: Estimator) -> None:
        self._job = job
        self._path = receipt_path(job.out)
        made = {"model": model.provenance(), "keep": job.keep, "options": asdict(job.options)}
        self._recipe = json.loads(json.dumps(made | {"input": [str(job.catalog), _stamp(job.catalog)]}))
        self._saved: dict[str, Any] = {}
        self._same_input = False
        self.removed: list[Path] = []  # out-of-date p(z) files that nothing has taken the place of
        with suppress(OSError, ValueError, TypeError, LookupError):
            saved = json.loads(self._path.read_bytes())
            self._same_input = Path(saved["recipe"]["input"][0]).resolve() == job.catalog.resolve()
            self._saved = saved

    @classmethod
    @contextmanager
    def held(cls, job: "Job", model: Estimator) -> Iterator["Receipt"]:
        """The receipt, once no other run is at work on this result. Only its holder may change it."""
        with writing(job.out), locked(receipt_path(job.out)):
            yield cls(job, model)

    @property
    def _up_to_date(self) -> bool:
        return bool(self._saved.get("recipe") == self._recipe)

    def _as_recorded(self, path: Path) -> bool:
        """Whether the file is the one on record. Its times are no proof, since a copy changes them."""
        stamp = _stamp(path)
        recorded = self._saved.get(_key(path))
        if not (stamp and recorded) or stamp[0] != recorded[0]:
            return False
        if stamp[1] == recorded[1] or path != self._job.out:
            return True
        made = method_class(self._saved["recipe"]["model"]["METHOD"]).COLUMNS
        return next(iter(made)) in _columns(path)

    def _may_replace(self, path: Path) -> bool:
        """Yes for this input's earlier result, even if it is damaged; no for a table that has taken its place."""
        if self._job.overwrite or not path.exists():
            return True
        return self._same_input and _key(path) in self._saved and (self._as_recorded(path) or not _columns(path))

    def in_the_way(self) -> list[Path]:
        """The job's outputs that exist, and that it may not replace."""
        return [path for path in self._job.outputs if not self._may_replace(path)]

    def earlier(self) -> Tally | None:
        """The tally, if this very job has been done and its outputs are as it left them."""
        if not (self._up_to_date and "tally" in self._saved):
            return None
        untouched = all(path.exists() and self._saved.get(_key(path)) == _stamp(path) for path in self._job.outputs)
        return Tally(*self._saved["tally"]) if untouched else None

    def _remove_recorded(self) -> None:
        """Removes the table and the p(z) files on record, unless something else has taken their place."""
        paths = [*self._job.outputs]
        paths += [self._job.out.with_name(key.partition(" ")[2]) for key in self._saved if key.startswith(".")]
        if self._saved.get("result") == str(self._job.out):  # a copy of the folder has no claim on the original's
            paths += map(Path, self._saved["pdfs"])
        for path in filter(self._as_recorded, paths):
            path.resolve().unlink()
            if path not in self._job.outputs:
                self.removed.append(path)

    def _save(self) -> None:
        with in_folder_run(), whole_file(self._path) as draft:
            draft.write_text(json.dumps(self._saved))

    def claim(self, draft: Path, path: Path) -> None:
        """Puts a finished draft on record before it is renamed to `path`, and removes what it makes out of date.

        So a kill at any moment leaves no result without a receipt, and no table beside another run's p(z).
        """
        if not self._may_replace(path):
            raise refusal([path])
        if not self._up_to_date:
            self._remove_recorded()
            if self._may_replace(self._job.out):
                self._job.out.resolve().unlink(missing_ok=True)
            self._saved = {"recipe": self._recipe}
            self._same_input = True
        path.resolve().unlink(missing_ok=True)
        pdfs = self._saved["pdfs"] if self._saved.get("result") == str(self._job.out) else []
        self._saved.pop("tally", None)
        self._saved[_key(path)] = _stamp(draft)
        self._saved["result"] = str(self._job.out)
        self._saved["pdfs"] = sorted({*pdfs, *map(str, self._job.outputs[1:])})
        self._save()

    def record(self, tally: Tally) -> None:
        """Marks the job as done."""
        self._saved |= {_key(path): _stamp(path) for path in self._job.outputs}
        self._saved["tally"] = [np.asarray(part).tolist() for part in vars(tally).values()]
        self._save()

    def withdraw(self) -> None:
        """After a failure, removes this input's out-of-date result, which must not pass for this run's."""
        if self._same_input and not self._up_to_date:
            self._remove_recorded()
            if not self._job.out.exists():
                self._path.unlink()
