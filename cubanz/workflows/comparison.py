"""`compare` and `evaluate --report`, from catalogues to files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

from .._util.atomic import PathName, check_outputs, make_folder
from .._util.messages import held_back, log, warn
from .._util.names import name_list
from ..assess.study import Study
from ..catalog.estimates import read_others
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..coverage.target import TARGET_ROWS
from ..errors import CubanzError, listed
from ..io.files import split_part
from ..io.rows import Rows, sampled
from ..io.source import Source
from ..io.where import applies_to
from ..io.writers import write_table
from ..methods.estimator import Estimator, load
from ..methods.redshift import RedshiftEstimator
from ..methods.registry import METHODS, create, method_class
from ..methods.star_galaxy import StarGalaxy
from ..methods.templates import TemplateFitter
from .catalog_comparison import run_survey
from .spectroscopy import Spectroscopy


def _untrained(
    methods: str | Sequence[str] | None, settings: Mapping[str, Mapping[str, Any]], seed: int
) -> list[RedshiftEstimator]:
    names = [method_class(name).method for name in name_list(methods)] or [
        name for name in METHODS if name != StarGalaxy.method
    ]
    given = {method_class(name).method: values for name, values in settings.items()}
    if StarGalaxy.method in names:
        raise CubanzError("star-galaxy gives no redshifts. Train it apart, and give its model with --star-galaxy.")
    if unused := [name for name in given if name not in names]:
        raise CubanzError(f"--set names {listed(unused)}, which is not among the methods: {listed(names)}.")
    return [create(name, **{"seed": seed, **given.get(name, {})}) for name in dict.fromkeys(names)]


def _options_for(sources: Sequence[Source], options: ColumnOptions) -> list[ColumnOptions]:
    """--where applies to each catalogue that has its columns. If none has, the first complains."""
    fits = [not options.where or applies_to(options.where, source) for source in sources]
    for source in (source for source, fit in zip(sources, fits, strict=True) if any(fits) and not fit):
        warn("%s lacks a column that --where names, so all its rows are taken.", source.label)
    return [options if fit or not any(fits) else replace(options, where=None) for fit in fits]


def _train(
    model: RedshiftEstimator, study_notes: list[str], train: Source, target: Source | None, **options: Any
) -> float:
    """The seconds that it took. A catalogue that cannot be a target does not stop the training."""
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
    star_galaxy: Estimator | PathName | None = None,
    filters: PathName | None = None,
    edges: Any = None,
    trends: str | Sequence[str] = (),
    seed: int = 0,
    threads: int | None = None,
    **columns: Any,
) -> Study:
    """Trains and scores each method, and writes the models, metrics.ecsv, report.html and any catalog.fits.

    `settings` has a dict for each method. `add` gives other codes' results for the test set, by name.
    """
    models, options, others, trends = (
        _untrained(methods, settings or {}, seed),
        ColumnOptions.of(columns),
        add or {},
        name_list(trends),
    )
    if clashing := [model.method for model in models if model.method in others]:
        raise CubanzError(f"--add uses the name {listed(clashing)}, which is one of our methods. Choose another.")
    sources = [open_catalog(table, options) for table in (train, test, catalog) if table is not None]
    own = _options_for(sources, options)
    separator = load(star_galaxy) if isinstance(star_galaxy, str | PathLike) else star_galaxy
    if separator is not None and not (isinstance(separator, StarGalaxy) and catalog is not None):
        raise CubanzError("--star-galaxy takes a star-galaxy model, and needs --catalog.")
    # Every input is read before any training, so that a mistake shows at once.
    training, target = Spectroscopy(sources[0], own[0], None), None
    testing = Spectroscopy(sources[1], own[1], training.origin, () if catalog is not None else trends)
    study = testing.study(edges, f"{sources[1].label}, trained on {sources[0].label}")
    extras = {name: read_others(file, testing.ids, testing.numbers, testing.rows) for name, file in others.items()}
    if catalog is not None:
        big = replace(own[2], redshift=None)
        reader = PhotometryReader(sources[2], big, training.origin)
        for name in trends:
            sources[2].column(name, "--trend")
        if separator is not None:
            separator.reader(sources[2], ColumnOptions())
        target = sampled(Rows(sources[2], reader.columns, reader.exact, big.where), TARGET_ROWS)

    out = make_folder(folder)
    inputs = [
        split_part(path)[0]
        for path in (train, test, catalog, star_galaxy, *others.values())
        if isinstance(path, str | PathLike)
    ]
    names = [
        "metrics.ecsv",
        "report.html",
        *["catalog.fits"] * (catalog is not None),
        *(f"{m.method}.cubanz" for m in models),
    ]
    check_outputs([out / name for name in names], inputs)

    study.z_train = training.spectra.z
    if training.position:
        study.positions = {"training": (training.position[0], training.position[1])} | study.positions
    if count := testing.repeats(training):
        study.cautions.append(
            f"{count:,} of the test galaxies are also in the training set, which flatters any method that learns."
        )
        warn("%s", study.cautions[-1])
    trained: list[Estimator] = []
    for model in models:
        log.info("Training %s.", model.method)
        given = (
            asdict(own[0]) | {"threads": threads} | ({"filters": filters} if isinstance(model, TemplateFitter) else {})
        )
        try:
            seconds = _train(model, study.cautions, sources[0], target, **given)
            testing.enter(study, model, threads, train_seconds=seconds)
        except Exception as error:  # one method's failure must not stop the others
            study.left_out[model.method] = str(error) if isinstance(error, CubanzError) else f"It failed: {error!r}"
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
    if catalog is not None:
        everything = [*trained, *filter(None, [separator])]
        study.sky = run_survey(everything, sources[2], big, trends, study.cells, out / "catalog.fits", threads)
    elif trends:
        study.sky = testing.trends(study)
    study.report(out / "report.html")
    return study


def report_on(
    model: Estimator,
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
            f"A report is about redshifts, which a {model.method} model does not give. Leave out --report."
        )
    test = Spectroscopy(catalog, ColumnOptions.of(columns), model.learnt.parts["origin"], name_list(trends))
    check_outputs([path], [test.source.path])
    study = test.study(edges, f"{model.method} on {test.source.label}")
    study.z_train = model.training_redshifts()
    if caution := model.check_overlap(test.spectra.photometry, test.directions):
        study.cautions.append(caution)
    test.enter(study, model, threads)
    if test.wanted:
        study.sky = test.trends(study)
    study.report(Path(path))
    return study
