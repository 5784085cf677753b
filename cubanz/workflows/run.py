"""From a catalogue and any spectra to a redshift for every row: train, and then predict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._util.atomic import PathName, check_outputs, make_folder
from .._util.messages import held_back, log
from .._util.names import name_list
from .._util.threads import Pool
from ..assess.figure_files import check_report
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.samples.sample import Sample
from ..errors import CubanzError, listed, option
from ..io.files import open_source, split_part
from ..io.folders import find_files, is_one_file
from ..io.rows import Rows
from ..io.source import joined
from ..io.tables import as_table
from ..io.values import as_text
from ..io.writers import writer_for
from ..methods.contract import FitArguments
from ..methods.default import CuBANz
from ..methods.extras import PredictOptions
from ..methods.prediction import Prediction
from ..pdfs.qp import check_pdf_name
from .jobs import write_prediction
from .out_of_fold import OutOfFold, OutOfFoldModel
from .predict import RunSummary, _absolute, _folder_jobs, predict_files
from .records import ResultRecord, refusal

if TYPE_CHECKING:
    from astropy.table import Table


class _SampleKeeper(CuBANz):
    """Keeps the sample that `fit` reads."""

    sample: Sample

    def _sample(self, given: FitArguments) -> Sample:
        self.sample = super()._sample(given)
        return self.sample


def _paths(catalog: Any) -> list[PathName]:
    """The names that were given. Empty for a table."""
    if isinstance(catalog, str | PathLike):
        return [catalog]
    is_names = isinstance(catalog, list | tuple) and all(isinstance(name, str | PathLike) for name in catalog)
    return list(catalog) if is_names else []


def _title(names: list[PathName]) -> str:
    """The last part of each name, if they are of several files. Empty for a table or one file."""
    return listed([_absolute(name).name for name in names]) if names and not is_one_file(names) else ""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run's arguments, which `run` describes."""

    catalog: Any
    out: PathName | None
    spectra: Any
    radius: float | None
    pdf: PathName | None
    save_model: PathName | None
    report: PathName | None
    filters: PathName | None
    features: str | Sequence[str]
    weights: Any
    keep: str | Sequence[str]
    wanted: PredictOptions
    settings: Mapping[str, Any]
    seed: int
    format: str | None
    overwrite: bool
    threads: int | None
    scheduler: str | None
    columns: dict[str, Any]

    @property
    def _other_inputs(self) -> list[PathName]:
        named = (self.spectra, self.filters, self.columns.get("layout"), self.columns.get("translate"))
        return [split_part(path)[0] for name in named for path in _paths(name)]

    def _checked_files(self) -> tuple[list[Any], list[Path]]:
        """The catalogues to read and the tables to write. An output that cannot be written is an error."""
        names = _paths(self.catalog)
        out = self.out
        several = bool(names) and not is_one_file(names)
        to_folder = out is not None and (several or Path(out).is_dir() or str(out).endswith("/") or self.format)
        if (self.scheduler or self.format) and not (names and out):
            needy = option("scheduler" if self.scheduler else "format")
            raise CubanzError(f"{needy} works from files to files. Give the catalogue's path, and {option('out')}.")
        if self.pdf is not None and out is None:
            raise CubanzError(f"{option('pdf')} is written beside the table, so it needs {option('out')}.")
        if names and out is not None and to_folder:
            return self._checked_folder(names, out)
        catalogs = list(find_files(names, [])[0]) if several else names or [self.catalog]
        inputs = [*self._other_inputs, *(split_part(name)[0] for name in catalogs if names)]
        check_outputs([out, self.pdf, self.save_model, self.report], inputs)
        if out is not None:
            writer_for(out)
        if self.pdf is not None:
            check_pdf_name(self.pdf)
        return catalogs, [] if out is None else [_absolute(out)]

    def _checked_folder(self, names: list[PathName], out: PathName) -> tuple[list[Any], list[Path]]:
        with held_back():  # `predict_files` warns of what is skipped
            jobs = _folder_jobs(
                names,
                _absolute(out),
                _absolute(self.pdf) if self.pdf else None,
                extension=self.format,
                keep=(),
                options=ColumnOptions.of(self.columns),
                wanted=self.wanted,
                overwrite=self.overwrite,
            )
        catalogs = [job.catalog for job in jobs]
        records = (
            ResultRecord(catalog=job.catalog, out=job.out, pdf=job.pdf, recipe={}, overwrite=self.overwrite)
            for job in jobs
        )
        if in_the_way := [path for record in records for path in record.in_the_way()]:
            raise refusal(in_the_way)
        outputs = [path for job in jobs for path in job.outputs]
        for folder in {path.parent for path in outputs}:
            make_folder(folder)
        check_outputs([*outputs, self.save_model, self.report], [*self._other_inputs, *catalogs])
        return catalogs, [job.out for job in jobs]

    def _check_columns(self, catalog: Any) -> None:
        """Finds a misspelt column before training, and not after."""
        with held_back():
            source = open_catalog(catalog, ColumnOptions.of(self.columns | {"redshift": None}))
        for name in name_list(self.keep):
            source.column(name, option("keep"))
        if self.wanted.at_redshift:
            source.column(self.wanted.at_redshift, option("at_redshift"))

    def _train(self, catalogs: list[Any]) -> tuple[OutOfFoldModel, Sample]:
        keeper = _SampleKeeper()
        keeper.configure(self.seed, self.settings)
        self._check_columns(catalogs[0])
        keeper.fit(
            catalogs[0] if len(catalogs) == 1 else catalogs,
            spectra=self.spectra,
            radius=self.radius,
            weights=self.weights,
            filters=self.filters,
            features=self.features,
            threads=self.threads,
            **self.columns,
        )
        model = CuBANz(**vars(keeper.settings)).adopt(keeper.fitted)
        if self.save_model is not None:
            model.save(self.save_model)
            log.info("Wrote %s.", self.save_model)
        sample = keeper.sample
        with Pool(self.threads) as pool:
            out_of_fold = OutOfFold.of(model, sample, None if self.filters is None else str(self.filters), pool)
        return OutOfFoldModel(model, out_of_fold, sample.lookup), sample

    def _prediction(self, model: OutOfFoldModel, catalog: Any) -> Prediction:
        return Prediction(model, catalog, self.keep, ColumnOptions.of(self.columns), self.wanted)

    def _write(self, model: OutOfFoldModel, out: PathName) -> RunSummary:
        if not _paths(self.catalog):
            counts = write_prediction(self._prediction(model, self.catalog), out, self.pdf, self.threads)
            return RunSummary(files=1, counts=counts)
        summary = predict_files(
            model,
            self.catalog,
            out,
            pdf=self.pdf,
            keep=self.keep,
            format=self.format,
            threads=self.threads,
            scheduler=self.scheduler,
            overwrite=self.overwrite,
            protected=self._other_inputs,
            **self.wanted.given(),
            **self.columns,
        )
        if failed := summary.failed:
            raise CubanzError(
                f"{len(failed)} of {summary.files} files failed: {listed(failed)}. Mend them and run again."
            )
        return summary

    def execute(self) -> "Outcome":
        """Trains, predicts, and writes whatever was asked for."""
        catalogs, files = self._checked_files()
        if self.report is not None:
            check_report(self.report)
        model, sample = self._train(catalogs)
        match_report = sample.match_report
        title = _title(_paths(self.catalog)) or sample.reader.source.label
        del sample  # prediction needs its memory
        if self.out is None:
            tables = [self._prediction(model, catalog).table(self.threads) for catalog in catalogs]
            outcome = Outcome(model=model, results=_stacked(tables), summary=None)
        else:
            outcome = Outcome(model=model, results=files, summary=self._write(model, self.out))
        if self.report is not None:
            from .run_report import write_run_report  # matplotlib is slow to import

            out_of_fold = model.out_of_fold
            write_run_report(
                self.report,
                model=model.model,
                results=outcome.results,
                spectra=out_of_fold.spectra if out_of_fold else None,
                pdfs=out_of_fold.pdfs if out_of_fold else None,
                match_report=match_report,
                title=title,
            )
            log.info("Wrote %s.", self.report)
        return outcome


def _stacked(tables: "list[Table]") -> "Table":
    from astropy.table import vstack

    if len(tables) == 1:
        return tables[0]
    whole = vstack(tables, metadata_conflicts="silent")
    whole.meta = tables[0].meta
    return whole


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A run's model, and its `results`: a table, or the files written, which `summary` then counts."""

    model: OutOfFoldModel
    results: "Table | list[Path]"
    summary: RunSummary | None

    def table(self) -> "Table":
        """All the results, in memory."""
        return _stacked(list(map(self._read, self.results))) if isinstance(self.results, list) else self.results

    def _read(self, path: Path) -> "Table":
        source = open_source(path)
        columns = joined(list(Rows(source, source.names, source.names, None)))
        texts = {name: as_text(column) for name, column in columns.items()}
        return as_table(texts, source.fields, self.model.provenance())


def run(
    catalog: Any,
    out: PathName | None = None,
    *,
    spectra: Any = None,
    radius: float | None = None,
    pdf: PathName | None = None,
    save_model: PathName | None = None,
    report: PathName | None = None,
    filters: PathName | None = None,
    features: str | Sequence[str] = (),
    weights: Any = None,
    keep: str | Sequence[str] = (),
    peaks: bool = False,
    at_redshift: str | None = None,
    rest_frame: str | Sequence[str] = (),
    model_fluxes: bool = False,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    format: str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    **columns: Any,
) -> "Table":
    """Trains the default method for a catalogue, on any spectra, and gives every row a redshift.

    A galaxy that was trained on is answered by a model that never saw its spectrum, so a plot of `z_phot` against
    `z_spec` is fair. `z_spec` is NaN where there is no spectrum. A row with too few bands is NaN, and has flag 1.

    Parameters
    ----------
    catalog : path, list of paths or table
        Photometry, with any spectroscopic redshifts. It may be a folder or a glob.
    out : path, optional
        A table to write, or for several files, a folder.
    spectra : path or table, optional
        Redshifts to match to the catalogue by position, or by id where either lacks positions.
    radius : float, default 1
        The farthest that a spectrum may lie from its galaxy, in arcseconds.
    pdf : path, optional
        An .hdf5 file for the p(z), as for `predict_files`. It needs `out`.
    save_model : path, optional
        A file for the model that was trained on all the spectra.
    report : path, optional
        An HTML page of out-of-fold scores, n(z), flags, coverage and the sky. Its figures go beside it as PDFs.
    filters : str or path, optional
        The bands' filter curves, as for `fit`.
    features : str or list of str, optional
        Further inputs, such as sizes and shapes; ``*`` matches any text.
    weights : str or array, optional
        A column's name, or a weight for each row, for training.
    keep : str or list of str, optional
        Columns to pass through, beside the ids and positions.
    peaks : bool, default False
        Whether to add `z_mode`, `z_second` and `p_second`.
    at_redshift : str, optional
        A column of redshifts at which to fit spectra, in place of `z_phot`. It adds `z_fit` and `chi2_fit`.
    rest_frame : str or list of str, optional
        Bands such as ``"U,V,J"``. Each adds a column of absolute AB magnitudes, such as `rest_U`.
    model_fluxes : bool, default False
        Whether to add the best fit's flux in each band, in nJy.
    settings : dict, optional
        Settings of `CuBANz`, by name.
    seed : int, default 0
        The random seed.
    format : str, optional
        The extension of the results in a folder. By default, each input's own.
    overwrite : bool, default False
        In a folder, whether to replace files that are not earlier results for the same input.
    threads : int, optional
        By default, one for each core. The result is the same at any count.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers do the predicting. It needs `out`.
    **columns
        Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

    Returns
    -------
    astropy.table.Table
        One row for each that was read, of all the files. For more rows than memory holds, use the command.

    Raises
    ------
    CubanzError
        If a file cannot be read, no spectrum matches, or an output would replace what it may not.

    Examples
    --------
    >>> result = cubanz.run(train[:1000], settings={"simulate": False})
    >>> cubanz.scores(result["z_spec"], result["z_phot"])["nmad"] < 0.03
    True
    """
    wanted = PredictOptions.of(peaks=peaks, at_redshift=at_redshift, rest_frame=rest_frame, model_fluxes=model_fluxes)
    job = Run(
        catalog=catalog,
        out=out,
        spectra=spectra,
        radius=radius,
        pdf=pdf,
        save_model=save_model,
        report=report,
        filters=filters,
        features=features,
        weights=weights,
        keep=keep,
        wanted=wanted,
        settings=settings or {},
        seed=seed,
        format=format,
        overwrite=overwrite,
        threads=threads,
        scheduler=scheduler,
        columns=columns,
    )
    return job.execute().table()
