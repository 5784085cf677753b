"""The `cubanz` group: its entry point, and how errors, warnings and signals reach the user."""

import os
import signal
import sys
import warnings
from typing import Any

import click

from .. import __version__
from .._util.messages import out_of_memory, to_standard_error, verbose
from ..errors import CubanzError, CubanzWarning, command_line_spelling
from .standard_streams import Stream


class UserError(click.ClickException):
    exit_code = 2


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with command_line_spelling(), warnings.catch_warnings(action="always", category=CubanzWarning):
                warnings.showwarning = lambda message, *_: to_standard_error(f"Warning: {message}")
                return super().invoke(ctx)
        except CubanzError as error:
            raise UserError(out_of_memory(error) or str(error)) from error
        except (MemoryError, OSError, RuntimeError, ImportError) as error:
            if message := out_of_memory(error):
                raise UserError(message) from error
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
            UserError(
                f"Cannot write to standard output: {output.failure.strerror}. Free some space, or send it elsewhere. "
                "Only the printed text is lost."
            ).show()
            sys.exit(UserError.exit_code)
