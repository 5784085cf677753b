"""`compare` and `evaluate --report`, from catalogues to files."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

from .._util.atomic import PathName, check_outputs, make_folder
from .._util.messages import held_back, log, warn
from .._util.names import name_list
from .._util.threads import Pool
from ..assess.entries import method_label
from ..assess.figure_files import check_report
from ..assess.study import Study
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..catalog.samples.estimates import read_others
from ..coverage.target import TARGET_ROWS
from ..errors import CubanzError, listed, on_command_line, option
from ..io.files import split_part
from ..io.rows import Rows, sampled
from ..io.source import Source
from ..io.where import applies_to
from ..io.writers import write_table
from ..methods.contract import Estimator
from ..methods.estimator import create, load, method_class
from ..methods.redshift import RedshiftEstimator
from ..methods.registry import METHODS
from ..methods.star_galaxy import StarGalaxy
from .catalog_comparison import compare_on_catalog
from .retraining import Retraining, checked_sizes, why_failed
from .spectroscopy import Spectroscopy, trend_option


def _untrained(
    methods: str | Sequence[str] | None, settings: Mapping[str, Mapping[str, Any]], seed: int
) -> list[RedshiftEstimator[Any, Any]]:
    names = [method_class(name).method for name in name_list(methods)] or [
        name for name in METHODS if name != StarGalaxy.method
    ]
    given = {method_class(name).method: values for name, values in settings.items()}
    if StarGalaxy.method in names:
        raise CubanzError(
            f"star-galaxy gives no redshifts. Train it apart, and give its model with {option('star_galaxy')}."
        )
    if unused := [name for name in given if name not in names]:
        keyword = option("set" if on_command_line() else "settings")
        raise CubanzError(f"{keyword} names {listed(unused)}, which is not among the methods: {listed(names)}.")
    return [create(name, **{"seed": seed, **given.get(name, {})}) for name in dict.fromkeys(names)]


def _options_for(sources: Sequence[Source], options: ColumnOptions) -> list[ColumnOptions]:
    """Each catalogue's options. `where` applies to those that have its columns, or to all if none has."""
    fits = [not options.where or applies_to(options.where, source) for source in sources]
    for source in (source for source, fit in zip(sources, fits, strict=True) if any(fits) and not fit):
        warn("%s lacks a column that %s names, so all its rows are taken.", source.label, option("where"))
    return [options if fit or not any(fits) else replace(options, where=None) for fit in fits]


def _train(
    model: RedshiftEstimator[Any, Any],
    study_notes: list[str],
    train: Source,
    target: Source | None,
    filters: PathName | None,
    **options: Any,
) -> float:
    """Trains the model, without the target if that is unsuitable. Returns the seconds that it took."""
    if "filters" in model.TAKES:
        options["filters"] = filters
    gc.collect()  # the last training leaves about 100 MB in reference cycles
    start = perf_counter()
    with held_back() as warnings:
        try:
            model.fit(train, target=target, **options)
        except CubanzError as error:
            if target is None:
                raise
            start = perf_counter()
            model.fit(train, **options)
            study_notes.append(f"Nothing is calibrated for the catalogue. {error}")
            warn("%s", study_notes[-1])
    for warning in warnings:
        warn("%s: %s", model.method, warning)
    return perf_counter() - start


def compare(
    train: Any,
    test: Any,
    folder: PathName,
    *,
    methods: str | Sequence[str] | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    add: Mapping[str, Any] | None = None,
    catalog: Any = None,
    star_galaxy: Estimator[Any, Any] | PathName | None = None,
    filters: PathName | None = None,
    edges: Any = None,
    trends: str | Sequence[str] = (),
    sizes: str | Sequence[int] | None = None,
    seed: int = 0,
    threads: int | None = None,
    **columns: Any,
) -> Study:
    """Trains and scores each method, and writes the models, tables of scores, report.html and any catalog.fits.

    A band that is NaN is unobserved. A row whose redshift is NaN is neither learnt from nor scored.

    Parameters
    ----------
    train, test : path or table
        Photometry with spectroscopic redshifts.
    folder : path
        Where the files go. The PDFs of the figures are in its report_figures/.
    methods : str or list of str, optional
        By default, every redshift method. One that cannot run is left out, with a warning.
    settings : dict of dict, optional
        Settings for each method, as in ``{"annz": {"committee": 2}}``.
    add : dict, optional
        Other codes' results for the test set: a path or a table for each name.
    catalog : path or table, optional
        A survey without spectra. Every method is calibrated for it, run over it, and checked across the sky.
    star_galaxy : StarGalaxy or path, optional
        A trained model, whose `p_galaxy` is added to catalog.fits.
    filters : str or path, optional
        For the default and the template methods, as in `fit`.
    edges : list of float, optional
        The report's redshift bins. By default they suit the sample.
    trends : str or list of str, optional
        Columns to test for a trend, of `catalog` if there is one and otherwise of `test`.
    sizes : list of int, optional
        Each method is trained again on so many galaxies, by default 50 and 500, and on the brighter ones.
        An empty list or ``"none"`` skips both.
    seed : int, default 0
        The random seed.
    threads : int, optional
        By default, one for each core.
    **columns
        Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

    Returns
    -------
    Study
        Each method's redshifts and scores, with the tables `by_size` and `by_magnitude`.

    Raises
    ------
    CubanzError
        If an input cannot be read, or no method can run.

    Examples
    --------
    >>> study = cubanz.compare(train[:500], test[:300], "out", methods="annz", settings={"annz": {"committee": 1}})
    >>> study.metrics()["method"].tolist()
    ['annz']
    """
    models = _untrained(methods, settings or {}, seed)
    options = ColumnOptions.of(columns)
    others = add or {}
    trends = name_list(trends)
    sizes = checked_sizes(sizes)
    if clashing := [model.method for model in models if model.method in others]:
        raise CubanzError(
            f"{option('add')} uses the name {listed(clashing)}, which is one of our methods. Choose another."
        )
    tables = {"train": train, "test": test} | ({} if catalog is None else {"catalog": catalog})
    sources = {role: open_catalog(table, options) for role, table in tables.items()}
    own = dict(zip(sources, _options_for(list(sources.values()), options), strict=True))
    separator = load(star_galaxy) if isinstance(star_galaxy, str | PathLike) else star_galaxy
    if separator is not None and not (isinstance(separator, StarGalaxy) and catalog is not None):
        raise CubanzError(f"{option('star_galaxy')} takes a star-galaxy model, and needs {option('catalog')}.")
    # Every input is read before any training, so that a mistake shows at once.
    training = Spectroscopy(sources["train"], own["train"], None)
    target = None
    testing = Spectroscopy(sources["test"], own["test"], training.origin, () if catalog is not None else trends)
    study = testing.study(edges, f"{testing.source.label}, trained on {training.source.label}")
    extras = {name: read_others(file, testing.ids, testing.numbers, testing.rows) for name, file in others.items()}
    if catalog is not None:
        catalog_options = replace(own["catalog"], redshift=None)
        reader = PhotometryReader(sources["catalog"], catalog_options, training.origin)
        for name in trends:
            sources["catalog"].column(name, trend_option())
        if separator is not None:
            separator.reader(sources["catalog"], ColumnOptions())
        target = sampled(Rows(sources["catalog"], reader.columns, reader.exact, catalog_options.where), TARGET_ROWS)

    out = make_folder(folder)
    inputs = [
        split_part(path)[0]
        for path in (train, test, catalog, star_galaxy, *others.values())
        if isinstance(path, str | PathLike)
    ]
    names = [
        "metrics.ecsv",
        "report.html",
        *["by_size.ecsv", "by_magnitude.ecsv"] * (sizes != ()),
        *["catalog.fits"] * (catalog is not None),
        *(f"{m.method}.cubanz" for m in models),
    ]
    check_outputs([out / name for name in names], inputs)
    check_report(out / "report.html")

    study.z_train = training.spectra.z
    if training.position:
        study.positions = {"training": (training.position[0], training.position[1])} | study.positions
    if count := testing.repeats(training):
        study.cautions.append(
            f"{count:,} of the test galaxies are also in the training set, which flatters any method that learns."
        )
        warn("%s", study.cautions[-1])
    trained: list[RedshiftEstimator[Any, Any]] = []
    given: dict[str, Any] = vars(own["train"]) | {"threads": threads, "filters": filters}
    for model in models:
        log.info("Training %s.", model.method)
        try:
            seconds = _train(model, study.cautions, sources["train"], target, **given)
            testing.add_model(study, model, threads, train_seconds=seconds)
        except Exception as error:  # one method's failure must not stop the others
            study.left_out[model.method] = why_failed(error)
            warn("%s is left out. %s", model.method, study.left_out[model.method])
            continue
        model.save(out / f"{model.method}.cubanz")
        trained.append(model)
    if not trained:
        raise CubanzError("No method could run. " + " ".join(dict.fromkeys(study.left_out.values())))
    study.cautions = list(dict.fromkeys(study.cautions))
    for name, found in extras.items():
        study.add(name, **found)
    write_table(study.metrics(), out / "metrics.ecsv")
    if sizes != ():
        given["where"] = None  # every draw is from the rows that it selected
        with Pool(threads) as pool:
            retraining = Retraining(study, training, testing, partial(_train, **given), seed, pool)
            study.by_size = retraining.by_size(trained, sizes, target)
            study.by_magnitude = retraining.by_magnitude(trained)
        for name, table in {"by_size": study.by_size, "by_magnitude": study.by_magnitude}.items():
            if table:
                write_table(table, out / f"{name}.ecsv")
    if catalog is not None:
        everything: list[Estimator[Any, Any]] = [*trained, *filter(None, [separator])]
        study.sky = compare_on_catalog(
            everything, sources["catalog"], catalog_options, trends, study.cells, out / "catalog.fits", threads
        )
    elif trends:
        study.sky = testing.trends(study)
    study.report(out / "report.html")
    return study


def report_on(
    model: Estimator[Any, Any],
    catalog: Any,
    path: PathName,
    *,
    edges: Any = None,
    trends: str | Sequence[str] = (),
    threads: int | None = None,
    **columns: Any,
) -> Study:
    """Writes the report for one model."""
    if not isinstance(model, RedshiftEstimator):
        raise CubanzError(
            f"A report is about redshifts, which a {model.method} model does not give. Leave out {option('report')}."
        )
    test = Spectroscopy(catalog, ColumnOptions.of(columns), model.fitted.origin, name_list(trends))
    check_outputs([path], [test.source.path])
    check_report(path)
    study = test.study(edges, f"{method_label(model.method)} on {test.source.label}")
    study.z_train = model.fitted.training_redshifts()
    if caution := model.fitted.check_overlap(test.spectra.photometry, test.directions):
        study.cautions.append(caution)
    test.add_model(study, model, threads)
    if test.wanted:
        study.sky = test.trends(study)
    study.report(Path(path))
    return study
