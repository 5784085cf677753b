"""Files in, files out: one catalogue, or a survey's worth that can be stopped and taken up again."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from os.path import abspath
from pathlib import Path
from typing import Any

from .._util.atomic import PathName, check_outputs, make_folder, remove_unfinished
from .._util.messages import log, progress, warn
from .._util.names import name_list
from ..catalog.options import ColumnOptions
from ..errors import CubanzError, listed, on_command_line, option
from ..io.files import split_part
from ..io.folders import find_files, is_one_file, result_names
from ..io.writers import WRITERS
from ..methods.contract import Estimator
from ..methods.extras import PredictOptions
from ..methods.prediction import Prediction, RowCounts
from .jobs import Job, run_jobs, write_prediction
from .records import has_record, record_path, refusal


@dataclass
class RunSummary:
    """What `predict_files` did.

    Attributes
    ----------
    files : int
        How many input files there were.
    counts : RowCounts
        Of all the results: `counts.rows` is their rows, and `counts.count(flag)` those with a `Flag`.
    skipped : int
        How many of the files were already done.
    failed : dict
        The cause for each file that has no result, by its path.

    Examples
    --------
    >>> test.write("galaxies.fits")
    >>> run = cubanz.predict_files(model, "galaxies.fits", "results/")
    >>> run.files, run.skipped, run.failed
    (1, 0, {})
    """

    files: int
    counts: RowCounts = field(default_factory=RowCounts)
    skipped: int = 0
    failed: dict[Path, str] = field(default_factory=dict)


def _absolute(path: PathName) -> Path:
    return Path(abspath(Path(path).expanduser()))


def _folder_jobs(
    catalogs: Sequence[PathName],
    out: Path,
    pdf: Path | None,
    *,
    extension: str | None,
    keep: tuple[str, ...],
    options: ColumnOptions,
    wanted: PredictOptions,
    overwrite: bool,
) -> list[Job]:
    """A `pdf` that ends in .hdf5 is the ending of each p(z) file's name. Any other is a folder for them."""
    if out.suffix.lower() in WRITERS and not out.is_dir():
        raise CubanzError(
            f"Several files give a folder of results, but {out.name} is a file's name. Give "
            f"{'-o' if on_command_line() else option('out')} a folder, and see {option('format')}."
        )
    pdf_folder = out
    ending = pdf.name if pdf else ""
    if pdf and pdf.suffix.lower() not in (".hdf5", ".h5"):
        pdf_folder = pdf
        ending = "pdf.hdf5"
    files, among_outputs = find_files(catalogs, [out, pdf_folder])
    jobs = [
        Job(
            catalog=file,
            out=out / name,
            pdf=pdf and pdf_folder / f"{name}.{ending}",
            keep=keep,
            options=options,
            wanted=wanted,
            overwrite=overwrite,
        )
        for file, name in zip(files, result_names(list(files.values()), extension), strict=True)
    ]
    outputs = {path.resolve() for job in jobs for path in job.outputs}
    if others := [file for file in among_outputs if file.resolve() not in outputs and not has_record(file)]:
        warn("Skipped, as they lie in an output folder: %s.", listed(others))
    return jobs


def _prepare_folders(model: Estimator[Any, Any], jobs: list[Job], protected: Iterable[PathName]) -> None:
    """Makes the output folders, unless a job would replace anything but its own earlier result."""
    outputs = [path for job in jobs for path in job.outputs]
    inputs = [*protected, *(job.catalog for job in jobs)]
    check_outputs([path for path in outputs if path.exists()], inputs)
    in_the_way = []
    for job in jobs:
        paths = job.record(model).in_the_way()
        if paths and record_path(job.out).exists():  # a live run may have been replacing them just then
            with job.locked_record(model) as record:
                paths = record.in_the_way()
        in_the_way += paths
    if in_the_way:
        raise refusal(in_the_way)
    for folder in {path.parent for path in outputs}:
        make_folder(folder)
    check_outputs(outputs, inputs)


def predict_files(
    model: Estimator[Any, Any],
    catalog: PathName | Sequence[PathName],
    out: PathName,
    *,
    pdf: PathName | None = None,
    keep: str | Sequence[str] = (),
    peaks: bool = False,
    at_redshift: str | None = None,
    rest_frame: str | Sequence[str] = (),
    model_fluxes: bool = False,
    format: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    protected: Iterable[PathName] = (),
    **columns: Any,
) -> RunSummary:
    """Streams a file to a file; or a folder, glob or list of files to a folder.

    A folder's run can be stopped and run again: it does only what is missing. No output ever replaces an input.
    A band that is NaN is unobserved, and sets flag 4. A row with too few bands is NaN, and has flag 1.

    Parameters
    ----------
    model : Estimator[Any, Any]
        A trained model.
    catalog : path or list of paths
        Files, folders or globs.
    out : path
        A table's name, or a folder.
    pdf : path, optional
        An .hdf5 file for the p(z). In a folder's run, the ending of each p(z) file's name, or a folder for them.
    keep : str or list of str, optional
        Columns to pass through, beside the ids and positions.
    peaks : bool, default False
        Whether to add the two highest peaks of p(z): `z_mode`, `z_second` and its probability `p_second`.
    at_redshift : str, optional
        A column of redshifts at which to fit spectra, in place of `z_phot`. It adds `z_fit` and `chi2_fit`.
    rest_frame : str or list of str, optional
        Bands such as ``"U,V,J"``. Each adds a column of absolute AB magnitudes, such as `rest_U`.
    model_fluxes : bool, default False
        Whether to add the best fit's flux in each band, in nJy.
    format : str, optional
        The extension of the results in a folder. By default, each input's own.
    threads : int, optional
        By default, one for each core; on a cluster, one for each file.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers share this file system.
    overwrite : bool, default False
        In a folder, whether to replace files that are not earlier results for the same input.
    protected : list of paths, optional
        Other files that no output may replace.
    **columns
        Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

    Returns
    -------
    RunSummary
        In a folder's run, a bad file does not stop the others, and `failed` maps it to its cause.

    Raises
    ------
    CubanzError
        If a lone file cannot be read, or an output would replace what it may not.

    Examples
    --------
    >>> test.write("galaxies.fits")
    >>> cubanz.predict_files(model, "galaxies.fits", "redshifts.fits").counts.rows
    2000
    """
    catalogs = [catalog] if isinstance(catalog, str | PathLike) else list(catalog)
    if not catalogs:
        raise CubanzError("The list of catalogues is empty.")
    kept = name_list(keep)
    options = ColumnOptions.of(columns)
    wanted = PredictOptions.of(peaks=peaks, at_redshift=at_redshift, rest_frame=rest_frame, model_fluxes=model_fluxes)
    target = _absolute(out)
    pdf_target = _absolute(pdf) if pdf else None
    # A shell may have made one name of a glob, so it is the output that says whether a folder is meant.
    if is_one_file(catalogs) and not (target.is_dir() or str(out).endswith("/") or format):
        check_outputs([out, pdf], [*protected, split_part(catalogs[0])[0]])
        if not scheduler:
            prediction = Prediction(model, catalogs[0], kept, options, wanted)
            return RunSummary(files=1, counts=write_prediction(prediction, out, pdf, threads))
        job = Job(
            catalog=_absolute(catalogs[0]),
            out=target,
            pdf=pdf_target,
            keep=kept,
            options=options,
            wanted=wanted,
            in_folder=False,
        )
        ((_, result),) = run_jobs(model, [job], threads, scheduler)
        if result.error:
            raise CubanzError(result.error)
        for warning in result.warnings:
            warn("%s", warning)
        return RunSummary(files=1, counts=result.counts)
    jobs = _folder_jobs(
        catalogs, target, pdf_target, extension=format, keep=kept, options=options, wanted=wanted, overwrite=overwrite
    )
    _prepare_folders(model, jobs, protected)
    return _run_folder(model, jobs, threads, scheduler)


def _run_folder(model: Estimator[Any, Any], jobs: list[Job], threads: int | None, scheduler: str | None) -> RunSummary:
    run = RunSummary(len(jobs))
    to_do = []
    for job in jobs:
        if counts := job.record(model).earlier():
            run.counts += counts
            run.skipped += 1
        else:
            to_do.append(job)
    log.info("%s files: %s already done, %s to do.", f"{run.files:,}", f"{run.skipped:,}", f"{len(to_do):,}")
    written = [path for job in jobs for path in (*job.outputs, record_path(job.out))]
    remove_unfinished(written)
    reader = None
    removed: list[Path] = []
    with progress("Predicting", len(to_do), "files") as advance:
        for job, result in run_jobs(model, to_do, threads, scheduler):
            run.counts += result.counts
            removed += result.removed
            if result.error:
                run.failed[job.catalog] = result.error
                with suppress(CubanzError), job.locked_record(model) as record:  # the first cause is the one to give
                    record.remove_outdated()
            elif reader is None:
                (reader := model.reader(job.catalog, job.options)).announce()
            for warning in filter(None, (*result.warnings, result.error)):
                warn("%s: %s", job.catalog, warning)
            advance(1)
    remove_unfinished(written)  # a cluster's worker may have been killed
    if removed:
        warn(
            "Removed the p(z) of the results that were replaced: %s. %s writes new ones.",
            listed(removed, 10),
            option("pdf"),
        )
    if reader:
        reader.report(run.counts.special_values)
    return run
