"""Files in, files out: one catalogue, or a survey's worth that can be stopped and taken up again."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from os.path import abspath
from pathlib import Path
from typing import Any

from .._util.atomic import PathName, check_outputs, in_folder_run, make_folder, remove_unfinished
from .._util.messages import held_back, log, out_of_memory, progress, warn
from .._util.names import name_list
from .._util.threads import Pool
from ..catalog.options import ColumnOptions
from ..errors import CubanzError, listed
from ..io.files import split_part
from ..io.folders import find_files, is_one_file, result_names
from ..io.writers import WRITERS
from ..methods.estimator import Estimator
from ..methods.prediction import Prediction, Tally
from .receipts import Receipt, has_receipt, receipt_path, refusal


@dataclass(frozen=True)
class Outcome:
    tally: Tally = field(default_factory=Tally)
    warnings: tuple[str, ...] = ()
    error: str = ""
    removed: tuple[Path, ...] = ()  # out-of-date p(z) files


@dataclass(frozen=True)
class Job:
    """One file's work. Its paths are absolute, so that another machine can do it."""

    catalog: Path
    out: Path
    pdf: Path | None
    keep: tuple[str, ...]
    options: ColumnOptions
    overwrite: bool = False
    in_folder: bool = True  # only a folder's results have receipts

    @property
    def outputs(self) -> list[Path]:
        return [self.out, *filter(None, [self.pdf])]

    def _write(self, model: Estimator, threads: int | None, stop: threading.Event | None) -> Tally:
        prediction = Prediction(model, self.catalog, self.keep, self.options)
        prediction.write(self.out, self.pdf, threads, stop)
        return prediction.tally

    def run(self, model: Estimator, threads: int | None, stop: threading.Event | None = None) -> Outcome:
        """Writes the outputs and their receipt. A failure is returned, and not raised."""
        with held_back() as warnings:
            try:
                if not self.in_folder:
                    return Outcome(self._write(model, threads, stop), tuple(warnings))
                with Receipt.held(self, model) as receipt:
                    if tally := receipt.earlier():  # another run has done it meanwhile
                        return Outcome(tally)
                    with in_folder_run(receipt.claim):
                        tally = self._write(model, threads, stop)
                    receipt.record(tally)
                    return Outcome(tally, tuple(warnings), removed=tuple(receipt.removed))
            except CubanzError as error:
                return Outcome(error=out_of_memory(error) or str(error))
            except Exception as error:  # whatever one file does, the others must finish
                return Outcome(error=out_of_memory(error) or f"{type(error).__name__}: {error}")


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
        from ..integrations.dask import run_jobs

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
    files, among_outputs = find_files(catalogs, [out, pdf_folder])
    jobs = [
        Job(file, out / name, pdf and pdf_folder / f"{name}.{ending}", *how)
        for file, name in zip(files, result_names(list(files.values()), extension), strict=True)
    ]
    outputs = {path.resolve() for job in jobs for path in job.outputs}
    if others := [file for file in among_outputs if file.resolve() not in outputs and not has_receipt(file)]:
        warn("Skipped, as they lie in an output folder: %s.", listed(others))
    return jobs


def _prepare_folders(model: Estimator, jobs: list[Job], protected: Iterable[PathName]) -> None:
    """Makes the output folders, unless a job would replace anything but its own earlier result."""
    outputs = [path for job in jobs for path in job.outputs]
    inputs = [*protected, *(job.catalog for job in jobs)]
    check_outputs([path for path in outputs if path.exists()], inputs)
    in_the_way = []
    for job in jobs:
        paths = Receipt(job, model).in_the_way()
        if paths and receipt_path(job.out).exists():  # a live run may have been replacing them just then
            with Receipt.held(job, model) as receipt:
                paths = receipt.in_the_way()
        in_the_way += paths
    if in_the_way:
        raise refusal(in_the_way)
    for folder in {path.parent for path in outputs}:
        make_folder(folder)
    check_outputs(outputs, inputs)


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
    overwrite: bool = False,
    protected: Iterable[PathName] = (),
    **columns: Any,
) -> Run:
    """Streams a file to a file; or a folder, glob or list of files to a folder.

    In a folder, a result replaces only the earlier one for the same input, unless `overwrite` is set.
    No output ever replaces an input or a `protected` file.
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
        job = Job(Path(abspath(Path(catalogs[0]).expanduser())), target, pdf_target, *how, in_folder=False)
        ((_, outcome),) = _outcomes(model, [job], threads, scheduler)
        if outcome.error:
            raise CubanzError(outcome.error)
        for warning in outcome.warnings:
            warn("%s", warning)
        return Run(1, outcome.tally)
    jobs = _folder_jobs(catalogs, target, pdf_target, format, *how, overwrite)
    _prepare_folders(model, jobs, protected)
    return _run_folder(model, jobs, threads, scheduler)


def _run_folder(model: Estimator, jobs: list[Job], threads: int | None, scheduler: str | None) -> Run:
    run = Run(len(jobs))
    to_do = []
    for job in jobs:
        if tally := Receipt(job, model).earlier():
            run.tally += tally
            run.skipped += 1
        else:
            to_do.append(job)
    log.info("%s files: %s already done, %s to do.", f"{run.files:,}", f"{run.skipped:,}", f"{len(to_do):,}")
    written = [path for job in jobs for path in (*job.outputs, receipt_path(job.out))]
    remove_unfinished(written)
    reader = None
    removed: list[Path] = []
    with progress("Predicting", len(to_do), "files") as advance:
        for job, outcome in _outcomes(model, to_do, threads, scheduler):
            run.tally += outcome.tally
            removed += outcome.removed
            if outcome.error:
                run.failed[job.catalog] = outcome.error
                with suppress(CubanzError), Receipt.held(job, model) as receipt:  # the first cause is the one to give
                    receipt.withdraw()
            elif reader is None:
                (reader := model.reader(job.catalog, job.options)).announce()
            for warning in filter(None, (*outcome.warnings, outcome.error)):
                warn("%s: %s", job.catalog, warning)
            advance(1)
    remove_unfinished(written)  # a cluster's worker may have been killed
    if removed:
        warn("Removed the p(z) of the results that were replaced: %s. --pdf writes new ones.", listed(removed, 10))
    if reader:
        reader.report(run.tally.met)
    return run
