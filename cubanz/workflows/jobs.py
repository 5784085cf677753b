"""One catalogue file's prediction as a job, and many jobs run in threads or on a Dask cluster."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._util.atomic import PathName, check_outputs, in_folder_run, writing
from .._util.locks import locked
from .._util.messages import held_back, out_of_memory
from .._util.threads import Pool
from ..catalog.options import ColumnOptions
from ..errors import CubanzError, command_line_spelling, on_command_line, option
from ..io.writers import table_writer, writer_for
from ..methods.contract import Estimator
from ..methods.extras import NO_OPTIONS, PredictOptions
from ..methods.prediction import Prediction, RowCounts
from ..pdfs.qp import check_pdf_name, pdf_writer
from .records import ResultRecord, record_path

FILES_PER_THREAD = 4  # with fewer, one file to a thread would leave threads idle while the last files end
CONNECT_SECONDS = 10  # ample for a live scheduler, and a wrong address is soon reported


def write_prediction(
    prediction: Prediction,
    out: PathName,
    pdf: PathName | None,
    threads: int | None,
    stop: threading.Event | None = None,
) -> RowCounts:
    """Writes the table and any p(z) file, whole or not at all, and returns the counts. Setting `stop` interrupts it."""
    check_outputs([out, pdf], [prediction.source.path])
    writer_for(out)
    if pdf is not None:
        check_pdf_name(pdf)
    with ExitStack() as stack:
        # The table takes its name last, so that it never stands without its p(z).
        write = stack.enter_context(table_writer(out, prediction.fields, prediction.meta, threads=threads))
        write_pdfs = None if pdf is None else stack.enter_context(pdf_writer(pdf, prediction.meta))
        for columns, pdfs in prediction.pieces(threads):
            if stop and stop.is_set():
                raise KeyboardInterrupt
            write(columns)
            if write_pdfs:
                pdfs = prediction.required_pdfs(pdfs)
                pdfs.ancillary = columns
                write_pdfs(pdfs)
    return prediction.counts


@dataclass(frozen=True, kw_only=True)
class JobResult:
    """A job's row counts and warnings, or else the `error` that stopped it."""

    counts: RowCounts = field(default_factory=RowCounts)
    warnings: tuple[str, ...] = ()
    error: str = ""
    removed: tuple[Path, ...] = ()  # out-of-date p(z) files


@dataclass(frozen=True, kw_only=True)
class Job:
    """One file's work. Its paths are absolute, so that another machine can do it."""

    catalog: Path
    out: Path
    pdf: Path | None
    keep: tuple[str, ...]
    options: ColumnOptions
    wanted: PredictOptions = NO_OPTIONS
    overwrite: bool = False
    in_folder: bool = True  # only a folder's results have records

    @property
    def outputs(self) -> list[Path]:
        return [self.out, *filter(None, [self.pdf])]

    def record(self, model: Estimator[Any, Any]) -> ResultRecord:
        """The result's record, to be read only."""
        recipe = {"model": model.provenance(), "keep": self.keep, "options": asdict(self.options)}
        recipe |= self.wanted.given()
        return ResultRecord(catalog=self.catalog, out=self.out, pdf=self.pdf, recipe=recipe, overwrite=self.overwrite)

    @contextmanager
    def locked_record(self, model: Estimator[Any, Any]) -> Iterator[ResultRecord]:
        """The record, once no other run is at work on this result. Only its holder may change it."""
        with writing(self.out), locked(record_path(self.out)):
            yield self.record(model)

    def _write(self, model: Estimator[Any, Any], threads: int | None, stop: threading.Event | None) -> RowCounts:
        prediction = Prediction(model, self.catalog, self.keep, self.options, self.wanted)
        return write_prediction(prediction, self.out, self.pdf, threads, stop)

    def run(self, model: Estimator[Any, Any], threads: int | None, stop: threading.Event | None = None) -> JobResult:
        """Writes the outputs and their record. A failure is returned, and not raised."""
        with held_back() as warnings:
            try:
                if not self.in_folder:
                    counts = self._write(model, threads, stop)
                    return JobResult(counts=counts, warnings=tuple(warnings))
                with self.locked_record(model) as record:
                    if earlier := record.earlier():  # another run has done it meanwhile
                        return JobResult(counts=earlier)
                    with in_folder_run(record.register):
                        counts = self._write(model, threads, stop)
                    record.mark_done(counts)
                    return JobResult(counts=counts, warnings=tuple(warnings), removed=tuple(record.removed))
            except CubanzError as error:
                return JobResult(error=out_of_memory(error) or str(error))
            except Exception as error:  # whatever one file does, the others must finish
                return JobResult(error=out_of_memory(error) or f"{type(error).__name__}: {error}")


def run_jobs(
    model: Estimator[Any, Any], jobs: list[Job], threads: int | None, scheduler: str | None
) -> Iterator[tuple[Job, JobResult]]:
    """Each job with its result, as it ends: here, or on the workers of a Dask `scheduler`."""
    if scheduler:
        yield from _run_on_cluster(model, jobs, threads or 1, scheduler)
        return
    with Pool(threads) as pool:
        # Many files go side by side, and a few in turn with every thread on each.
        if len(jobs) >= FILES_PER_THREAD * pool.threads:
            yield from pool.stream(lambda job: (job, job.run(model, 1, pool.stopping)), jobs)
        else:
            yield from ((job, job.run(model, pool.threads)) for job in jobs)


class _SharedSpelling:
    """Keeps the command line's spelling, which is the whole process's, from the first job's start to the last's end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._stack.enter_context(command_line_spelling())
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._stack.close()


_worker_spelling = _SharedSpelling()


def _run_on_worker(job: Job, model: Estimator[Any, Any], threads: int, command_line: bool) -> JobResult:
    with _worker_spelling if command_line else nullcontext():
        return job.run(model, threads)


def _itself(model: Estimator[Any, Any]) -> Estimator[Any, Any]:
    return model


def _run_on_cluster(
    model: Estimator[Any, Any], jobs: list[Job], threads: int, address: str
) -> Iterator[tuple[Job, JobResult]]:
    """If a worker dies, Dask gives its jobs to another."""
    try:
        from dask.base import tokenize
        from distributed import Client, as_completed
    except ImportError as error:
        raise CubanzError(f"{option('scheduler')} needs Dask. Install it with: pip install 'cubanz[dask]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CubanzError(
            f"No Dask scheduler answers at {address}. Check the address, as in tcp://HOST:8786."
        ) from error
    with client:
        # As a task's result, the model goes to each worker once, and is made again if they all die.
        shared = client.submit(_itself, model, key=f"model-{tokenize(model.provenance())}")
        futures = {
            client.submit(_run_on_worker, job, shared, threads, on_command_line(), pure=False): job for job in jobs
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = JobResult(error=f"The cluster could not run it: {type(error).__name__}: {error}")
            yield futures[future], result
