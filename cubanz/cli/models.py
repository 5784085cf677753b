"""The commands that train and use a model."""

from typing import Any

import click

from ..methods.registry import METHODS, method_class
from ..outputs import check_outputs
from ..reporting import log
from .base import column_options, cubanz, json_option, pairs, seed_option, set_option, threads_option, weights_option
from .printing import show


@cubanz.command()
@click.argument("catalog")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", default="cubanz", metavar="NAME", help=f"One of: {', '.join(METHODS)}. Default: cubanz.")
@set_option
@weights_option
@seed_option
@threads_option
@column_options
def train(catalog: str, output: str, method: str, settings: tuple[str, ...], seed: int, **options: Any) -> None:
    """Train a model on galaxies with spectra, and print its held-out scores."""
    from ..catalog.files import split_part

    given: dict[str, Any] = {"seed": seed} | pairs(settings)
    model = method_class(method)(**given)
    check_outputs([output], [split_part(catalog)[0]])
    model.fit(catalog, **options).save(output)
    show({"Scores on held-out galaxies": model.info()["held_out"]})
    log.info("Wrote %s.", output)


@cubanz.command()
@click.argument("model")
@click.argument("catalog")
@click.option("-o", "--output", required=True, metavar="OUT", help="A .fits, .parquet, .hdf5, .ecsv or .csv file.")
@click.option("--pdf", metavar="FILE.hdf5", help="Also write each p(z), in the layout of qp.")
@click.option("--keep", metavar="COLUMNS", default="", help="Columns to pass through, with commas between.")
@threads_option
@column_options
def predict(model: str, catalog: str, output: str, pdf: str | None, keep: str, threads: int | None, **columns: Any) -> None:
    """Give every row of a catalogue a redshift, and print the share with each flag."""
    from ..catalog.options import ColumnOptions
    from ..methods.estimator import load
    from ..methods.prediction import Prediction

    check_outputs([output, pdf], [model])
    prediction = Prediction(load(model), catalog, keep, ColumnOptions.of(columns))
    prediction.write(output, pdf, threads)
    click.echo(f"{prediction.rows:,} rows in {output}\n{prediction.shares()}")


@cubanz.command()
@click.argument("model")
@click.argument("catalog")
@json_option
@weights_option
@threads_option
@column_options
def evaluate(model: str, catalog: str, as_json: bool, **options: Any) -> None:
    """Score a model on galaxies with spectra."""
    from ..methods.estimator import load

    show(load(model).evaluate(catalog, **options), as_json)
