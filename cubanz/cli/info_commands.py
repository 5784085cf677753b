"""The commands that show what cubanz does and how it reads a file: demo and info."""

import zipfile
from typing import Any

import click

from ..errors import CubanzError
from .group import cubanz
from .options import column_options, json_option, threads_option
from .printing import show


@cubanz.command()
@click.option("-o", "--output", default="cubanz-demo", metavar="DIR", help="Default: cubanz-demo.")
@threads_option
def demo(output: str, threads: int | None) -> None:
    """Try `run` on bundled SDSS galaxies, and write the files that the manual uses."""
    from ..workflows.demo import run_demo

    scores, written = run_demo(output, threads)
    show({"Scores on galaxies that the model never saw": scores})
    click.echo("Wrote:\n" + "\n".join(f"  {path}" for path in written))


@cubanz.command()
@click.argument("file")
@click.option("--write-layout", "layout_path", metavar="FILE.toml", help="Write a draft of a file for --layout.")
@json_option
@column_options
def info(file: str, layout_path: str | None, as_json: bool, **columns: Any) -> None:
    """Show a model's contents, or how a catalogue would be read."""
    from ..catalog.describe import describe_catalog
    from ..methods.estimator import load

    is_model = file.lower().endswith(".cubanz") or zipfile.is_zipfile(file)
    if layout_path:
        from ..workflows.layout_draft import write_layout

        if is_model:
            raise CubanzError(f"{file} is a model. --write-layout describes a catalogue: give one in its place.")
        complete = write_layout(file, layout_path, **columns)
        click.echo(f"Wrote {layout_path}.", err=True)
        if not complete:
            return
    show(load(file).info() if is_model else describe_catalog(file, **columns), as_json)
