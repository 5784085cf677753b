"""The `cubanz` group, and the options that its commands share."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import click

from .. import __version__
from .._util.messages import out_of_memory, to_standard_error, verbose
from ..errors import CubanzError, CubanzWarning, command_line_spelling
from .streams import Stream

Command = Callable[..., None]


class Mistake(click.ClickException):
    exit_code = 2


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with command_line_spelling(), warnings.catch_warnings(action="always", category=CubanzWarning):
                warnings.showwarning = lambda message, *_: to_standard_error(f"Warning: {message}")
                return super().invoke(ctx)
        except CubanzError as error:
            raise Mistake(out_of_memory(error) or str(error)) from error
        except (MemoryError, OSError, RuntimeError, ImportError) as error:
            if message := out_of_memory(error):
                raise Mistake(message) from error
            raise
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            ctx.exit(130)
        finally:
            verbose(False)


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="cubanz")
@click.option("-q", "--quiet", is_flag=True, help="Hide notes and progress bars, but not warnings.")
def cubanz(quiet: bool) -> None:
    """Photometric redshifts with calibrated p(z). Start with `cubanz demo`."""
    verbose(not quiet)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that unfinished outputs are removed
    sys.stdout = output = Stream(sys.stdout or open(os.devnull, "w"))  # noqa: SIM115
    sys.stderr = Stream(sys.stderr or open(os.devnull, "w"))  # noqa: SIM115
    try:
        cubanz(prog_name="cubanz")
    finally:
        output.flush()
        # A reader that closes its pipe, as `head` does, has had all that it wants.
        if output.failure and not isinstance(output.failure, BrokenPipeError):
            Mistake(
                f"Cannot write to standard output: {output.failure.strerror}. Free some space, or send it elsewhere. "
                "Only the printed text is lost."
            ).show()
            sys.exit(Mistake.exit_code)


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


column_options = options(
    click.option("--bands", metavar="u,g,r,i,z", help="The bands to take, or the names of unnamed ones."),
    click.option("--values", metavar="PATTERN", help="The magnitudes or fluxes, as 'dered_{band}' or a list."),
    click.option("--errors", metavar="PATTERN", help="Their errors, as 'err_{band}' or a list."),
    click.option("--unit", help="AB, vega, asinh, nanomaggy, zp=25, or a flux unit such as uJy."),
    click.option("--redshift", metavar="COLUMN", help="The spectroscopic redshift."),
    click.option("--where", metavar="EXPRESSION", help="Take only these rows, as in 'mag_r < 22 and flags == 0'."),
    click.option("--no-deredden", "deredden", flag_value=False, default=True, help="Ignore the extinction columns."),
    click.option("--allow-mismatch", is_flag=True, help="Accept photometry that is known to differ from the model's."),
)
threads_option = click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Default: every core.")
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Default: 0.")
set_option = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
weights_option = click.option("--weights", metavar="COLUMN", help="A weight for each galaxy.")


def pairs(texts: Iterable[str], option: str = "--set", form: str = "KEY=VALUE") -> dict[str, str]:
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise CubanzError(f"{option} takes {form}, not {text!r}.")
        found[key.strip()] = value.strip()
    return found
