"""The command that draws single objects."""

from typing import Any

import click

from .._util.messages import log
from ..errors import CubanzError, listed
from .group import cubanz
from .options import column_options


@cubanz.command()
@click.argument("model")
@click.argument("catalog")
@click.option(
    "--id", "ids", required=True, multiple=True, metavar="ID[,ID...]", help="With no id column, row numbers from 0."
)
@click.option("-o", "--output", required=True, metavar="FIGURE", help="A .pdf, or a .png for each id.")
@column_options
def show(model: str, catalog: str, ids: tuple[str, ...], output: str, **options: Any) -> None:
    """Draw objects' photometry, best galaxy and star, residuals and p(z)."""
    from ..assess.object_figure import object_figure
    from ..catalog.options import ColumnOptions
    from ..io.files import split_part
    from ..methods.estimator import load
    from ..methods.redshift import RedshiftEstimator
    from ..methods.showing import id_list, page_paths, save_pages, shown_objects

    wanted = id_list(",".join(ids))
    paths = page_paths(output, wanted, inputs=[model, split_part(catalog)[0]])
    trained = load(model)
    if not isinstance(trained, RedshiftEstimator):
        raise CubanzError(f"A {trained.method} model gives no redshifts to show. Give a redshift model.")
    shown = shown_objects(trained.fitted, trained.reader(catalog, ColumnOptions.of(options)), wanted)
    save_pages(map(object_figure, shown), paths)
    log.info("Wrote %s.", listed(paths, 5))
