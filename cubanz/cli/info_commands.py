"""The commands that show what cubanz does and how it reads a file: demo and info."""

import zipfile
from typing import Any

import click

from .group import cubanz
from .options import column_options, json_option, threads_option
from .printing import show


@cubanz.command()
@click.option("-o", "--output", default="cubanz-demo", metavar="DIR", help="Default: cubanz-demo.")
@threads_option
def demo(output: str, threads: int | None) -> None:
    """Train on bundled SDSS galaxies, predict others, and draw the result."""
    from ..workflows.demo import run_demo

    scores, written = run_demo(output, threads)
    show({"Scores on galaxies that the model never saw": scores})
    click.echo("Wrote:\n" + "\n".join(f"  {path}" for path in written))


@cubanz.command()
@click.argument("file")
@json_option
@column_options
def info(file: str, as_json: bool, **columns: Any) -> None:
    """Show a model's contents, or how a catalogue would be read."""
    from ..catalog.describe import describe_catalog
    from ..methods.estimator import load

    is_model = file.lower().endswith(".cubanz") or zipfile.is_zipfile(file)
    show(load(file).info() if is_model else describe_catalog(file, **columns), as_json)
