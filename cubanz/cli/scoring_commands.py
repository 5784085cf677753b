"""The commands that judge redshifts: evaluate, compare and nz."""

from pathlib import Path
from typing import Any

import click

from .._util.atomic import check_outputs
from ..errors import CubanzError
from .group import cubanz
from .options import column_options, json_option, options, pairs, seed_option, threads_option, weights_option
from .printing import show, show_table

report_options = options(
    click.option("--edges", metavar="0.2,0.4,0.6", help="The report's redshift bins. Default: to suit the sample."),
    click.option(
        "--trend", "trends", metavar="COLUMNS", default="", help="Test for a trend with these, such as depth."
    ),
)


@cubanz.command()
@click.argument("model")
@click.argument("catalog")
@json_option
@click.option("--report", metavar="FILE.html", help="Also write a page of figures and tables.")
@report_options
@weights_option
@threads_option
@column_options
def evaluate(model: str, catalog: str, as_json: bool, report: str | None, weights: str | None, **given: Any) -> None:
    """Score a model on galaxies with spectra."""
    from ..methods.estimator import load

    check_outputs([report], [model])
    if report and weights:
        raise CubanzError("The report does not take --weights. Run once with each.")
    if report:
        from ..workflows.comparison import report_on

        show(report_on(load(model), catalog, report, **given).entries[0].scores, as_json)
    elif any([given.pop("edges"), given.pop("trends")]):
        raise CubanzError("--edges and --trend are for the report, so they need --report.")
    else:
        show(load(model).evaluate(catalog, weights=weights, **given), as_json)


@cubanz.command()
@click.argument("train")
@click.argument("test")
@click.option("-o", "--output", required=True, metavar="DIR", help="For the models, metrics.ecsv and report.html.")
@click.option("--methods", metavar="A,B,...", help="Default: all that can run.")
@click.option("--set", "settings", multiple=True, metavar="METHOD.KEY=VALUE", help="Change a setting. Repeatable.")
@click.option("--add", multiple=True, metavar="NAME=FILE", help="Another code's results for TEST. Repeatable.")
@click.option("--catalog", metavar="CATALOG", help="Also run every method over this, and check it across the sky.")
@click.option("--star-galaxy", metavar="MODEL", help="Add this model's p_galaxy to catalog.fits.")
@click.option("--filters", metavar="SET", help="For the default and the template methods, as in train.")
@click.option(
    "--sizes", metavar="50,500", help="Train again on so many spectra, and on the brighter ones. 'none' skips both."
)
@report_options
@seed_option
@threads_option
@column_options
def compare(train: str, test: str, output: str, settings: tuple[str, ...], add: tuple[str, ...], **given: Any) -> None:
    """Train and score every method, and write a report."""
    from ..assess.summary import verdicts
    from ..workflows import comparison

    by_method: dict[str, dict[str, str]] = {}
    for key, value in pairs(settings, "--set", "METHOD.KEY=VALUE").items():
        method, dot, name = key.partition(".")
        if not dot:
            raise CubanzError(f"--set takes METHOD.KEY=VALUE here, as in bpz.{key}={value}.")
        if name == "seed":
            raise CubanzError("The seed is not a setting. Give it as an option of its own: --seed.")
        by_method.setdefault(method, {})[name] = value
    study = comparison.compare(train, test, output, settings=by_method, add=pairs(add, "--add", "NAME=FILE"), **given)
    show_table(study.metrics()["method", "rms", "nmad", "outliers", "cde_loss", "coverage68"])
    click.echo("\n".join(["", *verdicts(study), f"The report is {Path(output, 'report.html')}."]))


@cubanz.command()
@click.argument("model")
@click.argument("catalog")
@click.option("-o", "--output", required=True, metavar="OUT", help="The table to write. A .png goes beside it.")
@click.option(
    "--bins", required=True, metavar="EDGES|COUNT", help="Edges in z_phot, as 0.2,0.5,0.8, or so many equal bins."
)
@click.option("--z-max", type=float, metavar="Z", help="Where the grid of n(z) ends. Default: to suit the bins.")
@click.option("--z-cells", type=int, default=100, metavar="N", help="Cells in that grid. Default: 100.")
@click.option("--qp", metavar="FILE.hdf5", help="Also write n(z) and the covariance of the means for qp.")
@click.option("--sacc", metavar="FILE.fits", help="Also write them for sacc.")
@click.option("--reference", metavar="CATALOG", help="Check each bin against these spectra, galaxy by galaxy.")
@weights_option
@threads_option
@column_options
def nz(model: str, catalog: str, output: str, bins: str, reference: str | None, **given: Any) -> None:
    """Measure n(z) and the mean redshift in tomographic bins."""
    from ..assess.binned import checked_edges
    from ..assess.model_figures import save_figure, tomography_figure
    from ..io.files import split_part
    from ..io.writers import write_table, writer_for
    from ..methods.binning.exports import CURVES
    from ..methods.estimator import load

    writer_for(output)
    picture = Path(output).with_suffix(".png")
    trained = load(model)
    inputs = [Path(model), *(split_part(name)[0] for name in (catalog, reference) if name)]
    check_outputs([output, picture, given["qp"], given["sacc"]], inputs)
    if not hasattr(trained, "nz"):
        raise CubanzError(f"A {trained.method} model gives no redshifts. Give a model of another method.")
    wanted = int(bins) if bins.strip().isdecimal() else checked_edges(bins, "--bins").tolist()
    table = trained.nz(catalog, wanted, reference=reference, **given)
    write_table(table, output)
    drawn = table.copy()
    for name in CURVES:  # the figure merges cells in fours
        drawn[name] = table[name][:, : given["z_cells"] // 4 * 4]
    save_figure(tomography_figure(drawn), picture)
    show_table(table[[name for name in table.colnames if table[name].ndim == 1 and name != "weight"]])
