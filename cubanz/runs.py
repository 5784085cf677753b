"""Files in, files out: one catalogue, or a survey's worth that can be stopped and taken up again."""

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from os import PathLike
from os.path import abspath
from pathlib import Path
from typing import Any

import numpy as np

from .catalog.files import split_part
from .catalog.folders import find_files, is_one_file, result_names
from .catalog.options import ColumnOptions, name_list
from .catalog.writers import WRITERS
from .errors import CubanzError
from .methods.estimator import Estimator
from .methods.prediction import Prediction, Tally
from .outputs import PathName, check_outputs, make_folder, remove_unfinished, whole_file
from .parallel import Pool
from .reporting import held_back, log, progress, warn


@dataclass(frozen=True)
class Outcome:
    tally: Tally = field(default_factory=Tally)
    warnings: tuple[str, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class Job:
    """One file's work. Its paths are absolute, so that another machine can do it."""

    catalog: Path
    out: Path
    pdf: Path | None
    keep: tuple[str, ...]
    options: ColumnOptions

    @property
    def outputs(self) -> list[Path]:
        return [self.out, *filter(None, [self.pdf])]

    def run(self, model: Estimator, threads: int | None, stop: threading.Event | None = None) -> Outcome:
        with held_back() as warnings:
            try:
                prediction = Prediction(model, self.catalog, self.keep, self.options)
                prediction.write(self.out, self.pdf, threads, stop)
            except CubanzError as error:
                return Outcome(error=str(error))
            except Exception as error:  # whatever one file does, the others must finish
                return Outcome(error=f"{type(error).__name__}: {error}")
        return Outcome(prediction.tally, tuple(warnings))


def _stamp(path: Path) -> list[int] | None:
    """Any write changes the ctime, even one that puts the old size and mtime back."""
    return [(status := path.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns] if path.is_file() else None


class Receipt:
    """A hidden file beside a result, which says what made it. Make this before the job reads its input."""

    def __init__(self, job: Job, model: Estimator) -> None:
        self._job, self._path = job, job.out.with_name(f".{job.out.name}.done")
        made = {"model": model.provenance(), "keep": job.keep, "options": asdict(job.options)}
        self._recipe = json.loads(json.dumps(made | {"input": [str(job.catalog), _stamp(job.catalog)]}))
        self._saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            self._saved = dict(json.loads(self._path.read_bytes()))

    def _untouched(self, path: Path) -> bool:
        return (stamp := _stamp(path)) is not None and self._saved.get(f"{path.suffix} {path.name}") == stamp

    def earlier(self) -> Tally | None:
        """The tally, if this very job has been done and its outputs are as it left them."""
        if self._saved.get("recipe") == self._recipe and all(map(self._untouched, self._job.outputs)):
            return Tally(*self._saved["tally"])
        return None

    def record(self, outcome: Outcome) -> None:
        if outcome.error:  # an out-of-date result must not pass for this run's
            for path in (*filter(self._untouched, self._job.outputs), self._path):
                path.unlink(missing_ok=True)
            return
        stamps = {f"{path.suffix} {path.name}": _stamp(path) for path in self._job.outputs}
        tally = [np.asarray(part).tolist() for part in vars(outcome.tally).values()]
        with whole_file(self._path) as draft:
            draft.write_text(json.dumps({"recipe": self._recipe, "tally": tally} | stamps))


@dataclass
class Run:
    """`failed` gives the cause for each file that has no result. `skipped` counts those that were already done."""

    files: int
    tally: Tally = field(default_factory=Tally)
    skipped: int = 0
    failed: dict[Path, str] = field(default_factory=dict)


def _outcomes(
    model: Estimator, jobs: list[Job], threads: int | None, scheduler: str | None
) -> Iterator[tuple[Job, Outcome]]:
    if scheduler:
        from .integrations.dask import run_jobs

        yield from run_jobs(model, jobs, threads or 1, scheduler)
        return
    with Pool(threads) as pool:
        # Many files go side by side, and a few in turn with every thread on each.
        if len(jobs) >= 4 * pool.threads:
            yield from pool.stream(lambda job: (job, job.run(model, 1, pool.stopping)), jobs)
        else:
            yield from ((job, job.run(model, pool.threads)) for job in jobs)


def _folder_jobs(
    catalogs: Sequence[PathName], out: Path, pdf: Path | None, extension: str | None, *how: Any
) -> list[Job]:
    """A `pdf` that ends in .hdf5 is the ending of each p(z) file's name. Any other is a folder for them."""
    if out.suffix.lower() in WRITERS and not out.is_dir():
        raise CubanzError(
            f"Several files give a folder of results, but {out.name} is a file's name. Give -o "
            "a folder, and see --format."
        )
    beside = pdf is None or pdf.suffix.lower() in (".hdf5", ".h5")
    pdf_folder, ending = (out, pdf.name if pdf else "") if beside or pdf is None else (pdf, "pdf.hdf5")
    files = find_files(catalogs, [out, pdf_folder])
    jobs = [
        Job(file, out / name, pdf and pdf_folder / f"{name}.{ending}", *how)
        for file, name in zip(files, result_names(list(files.values()), extension), strict=True)
    ]
    for folder in {path.parent for job in jobs for path in job.outputs}:
        make_folder(folder)
    return jobs


def predict_files(
    model: Estimator,
    catalog: PathName | Sequence[PathName],
    out: PathName,
    *,
    pdf: PathName | None = None,
    keep: str | Sequence[str] = (),
    format: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    protected: Iterable[PathName] = (),
    **columns: Any,
) -> Run:
    """Streams a file to a file; or a folder, glob or list of files to a folder.

    No output replaces a `protected` file.
    """
    catalogs = [catalog] if isinstance(catalog, str | PathLike) else list(catalog)
    if not catalogs:
        raise CubanzError("The list of catalogues is empty.")
    how = (name_list(keep), ColumnOptions.of(columns))
    target, pdf_target = Path(abspath(Path(out).expanduser())), Path(abspath(Path(pdf).expanduser())) if pdf else None
    # A shell may have made one name of a glob, so it is the output that says whether a folder is meant.
    if is_one_file(catalogs) and not (target.is_dir() or str(out).endswith("/") or format):
        check_outputs([out, pdf], [*protected, split_part(catalogs[0])[0]])
        if not scheduler:
            prediction = Prediction(model, catalogs[0], *how)
            prediction.write(out, pdf, threads)
            return Run(1, prediction.tally)
        job = Job(Path(abspath(Path(catalogs[0]).expanduser())), target, pdf_target, *how)
        ((_, outcome),) = _outcomes(model, [job], threads, scheduler)
        if outcome.error:
            raise CubanzError(outcome.error)
        for warning in outcome.warnings:
            warn("%s", warning)
        return Run(1, outcome.tally)
    jobs = _folder_jobs(catalogs, target, pdf_target, format, *how)
    check_outputs([path for job in jobs for path in job.outputs], [*protected, *(job.catalog for job in jobs)])
    return _run_folder(model, jobs, threads, scheduler)


def _run_folder(model: Estimator, jobs: list[Job], threads: int | None, scheduler: str | None) -> Run:
    run, receipts = Run(len(jobs)), {}
    for job in jobs:
        if tally := (receipt := Receipt(job, model)).earlier():
            run.tally, run.skipped = run.tally + tally, run.skipped + 1
        else:
            receipts[job] = receipt
    log.info("%s files: %s already done, %s to do.", f"{run.files:,}", f"{run.skipped:,}", f"{len(receipts):,}")
    remove_unfinished(path for job in jobs for path in job.outputs)
    reader = None
    with progress("Predicting", len(receipts), "files") as advance:
        for job, outcome in _outcomes(model, list(receipts), threads, scheduler):
            receipts[job].record(outcome)
            run.tally += outcome.tally
            if outcome.error:
                run.failed[job.catalog] = outcome.error
            elif reader is None:
                (reader := model.reader(job.catalog, job.options)).announce()
            for warning in filter(None, (*outcome.warnings, outcome.error)):
                warn("%s: %s", job.catalog, warning)
            advance(1)
    remove_unfinished(path for job in receipts for path in job.outputs)
    if reader:
        reader.report(run.tally.met)
    return run
