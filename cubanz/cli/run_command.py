"""The command that trains and predicts in one step: run."""

from dataclasses import fields
from typing import Any

import click

from .group import cubanz
from .model_commands import predict
from .options import (
    features_option,
    filters_option,
    method_settings,
    seed_option,
    set_option,
    spectra_options,
    weights_option,
)
from .printing import show


@cubanz.command()
@spectra_options
@click.option("--report", metavar="FILE.html", help="Also write a page of out-of-fold scores, n(z), flags and the sky.")
@click.option("--save-model", metavar="FILE", help="Also write the model, for `cubanz predict`.")
@features_option
@filters_option
@weights_option
@set_option
@seed_option
def run(catalog: tuple[str, ...], output: str, settings: tuple[str, ...], **options: Any) -> None:
    """Train on any spectra, and give every row of a catalogue a redshift.

    The spectra come from the catalogue or from --spectra, and there need be none. A galaxy with a spectrum gets its
    z_phot from a model that never saw that spectrum. A folder or a glob gives a folder of results.
    """
    from ..catalog.options import ColumnOptions
    from ..methods.extras import PredictOptions
    from ..workflows.run import Run

    wanted = PredictOptions.of(**{field.name: options.pop(field.name) for field in fields(PredictOptions)})
    columns = {field.name: options.pop(field.name) for field in fields(ColumnOptions) if field.name in options}
    job = Run(
        catalog=catalog, out=output, settings=method_settings(settings), wanted=wanted, columns=columns, **options
    )
    outcome = job.execute()
    if out_of_fold := outcome.model.out_of_fold:
        show({"Out-of-fold scores of the galaxies with spectra": out_of_fold.scores()})
    if outcome.summary:
        click.echo(outcome.summary.counts.summary(output, outcome.model.FLAGS))


# It takes all that `predict` does, but for the model. The catalogue and -o come first in its help.
_catalog, _output, *_others = (parameter for parameter in predict.params if parameter.name != "model")
run.params = [_catalog, _output, *run.params, *_others]
