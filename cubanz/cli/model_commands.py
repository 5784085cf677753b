"""The commands that train and use a model: train, predict and classic."""

from dataclasses import asdict
from typing import Any

import click

from .._util.atomic import check_outputs
from .._util.messages import log
from ..errors import CubanzError, listed
from ..methods.registry import METHODS
from .group import cubanz
from .options import (
    column_options,
    features_option,
    filters_option,
    method_settings,
    seed_option,
    set_option,
    spectra_options,
    threads_option,
    weights_option,
)
from .printing import show


@cubanz.command()
@click.argument("catalog")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", default="cubanz", metavar="NAME", help=f"One of: {', '.join(METHODS)}. Default: cubanz.")
@spectra_options
@set_option
@weights_option
@click.option(
    "--target", metavar="CATALOG", help="The survey to be measured: calibrate for it, and say what to expect."
)
@click.option("--target-where", metavar="EXPRESSION", help="Take only these rows of the target.")
@filters_option
@click.option("--label", metavar="COLUMN", help="For star-galaxy: each object's true class.")
@features_option
@seed_option
@threads_option
@column_options
def train(catalog: str, output: str, method: str, settings: tuple[str, ...], seed: int, **options: Any) -> None:
    """Train a model on a catalogue with any number of spectra, and print its scores."""
    from ..io.files import split_part
    from ..methods.estimator import create

    model = create(method, seed, **method_settings(settings))
    picture = options["target"] and f"{output.removesuffix('.cubanz')}_coverage.png"
    inputs = (catalog, options["target"], options["spectra"])
    check_outputs([output, picture], [split_part(name)[0] for name in inputs if name])
    model.fit(catalog, **options).save(output)
    if model.held_out:
        show({"Scores on held-out galaxies": model.held_out})
    elif scores := model.info().get("simulation", {}).get("scores_on_simulated_galaxies"):
        show({"Scores on simulated galaxies, which flatter the model": scores})
    log.info("Wrote %s.", output)
    if target := model.info().get("target"):
        show({"On the target": target})
    if target and picture:
        from ..assess.model_figures import save_figure

        save_figure(model.target_figure(), picture)
        log.info("Wrote %s, which shows the galaxies that need spectra.", picture)


@cubanz.command()
@click.argument("model")
@click.argument("catalog", nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="A .fits, .parquet, .hdf5, .ecsv or .csv; or a folder."
)
@click.option("--pdf", metavar="FILE.hdf5", help="Also write each p(z), in the layout of qp.")
@click.option("--keep", metavar="COLUMNS", default="", help="Columns to pass through, with commas between.")
@click.option("--peaks", is_flag=True, help="Add the two highest peaks of p(z), and the second's probability.")
@click.option("--rest-frame", metavar="U,V,J", default="", help="Add absolute AB magnitudes in these bands.")
@click.option("--model-fluxes", is_flag=True, help="Add the best-fitting spectrum's flux in each band, in nJy.")
@click.option("--at-redshift", metavar="COLUMN", help="Fit that spectrum at these redshifts. Default: at z_phot.")
@click.option("--format", metavar="EXTENSION", help="Of the results in a folder. Default: each input's own.")
@click.option("--overwrite", is_flag=True, help="In a folder, also replace files that are not this input's results.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@threads_option
@column_options
def predict(model: str, catalog: tuple[str, ...], output: str, **options: Any) -> None:
    """Give every row of a catalogue a redshift, and print the share with each flag.

    A folder or a glob gives a folder of results. Run again, it does only what is missing.
    """
    from ..methods.estimator import load
    from ..workflows.predict import predict_files

    trained = load(model)
    run = predict_files(trained, catalog, output, protected=[model], **options)
    click.echo(run.counts.summary(output, trained.FLAGS))
    if run.failed:
        raise CubanzError(
            f"{len(run.failed)} of {run.files} files failed: {listed(run.failed)}. Mend them and run again."
        )


@cubanz.command()
@click.argument("names", default="file_names.txt", metavar="[file_names.txt]")
@set_option
@seed_option
@threads_option
def classic(names: str, settings: tuple[str, ...], seed: int, threads: int | None) -> None:
    """Run `published` on the files of the original CuBANz program."""
    from ..methods.estimator import create
    from ..workflows.classic import run_classic

    checked = asdict(create("published", seed, **method_settings(settings)).settings)
    show({"Scores on the test set": run_classic(names, threads, **checked)})
