"""The command line. It only parses arguments and prints; the heavy imports wait until a command runs."""

# Each of these adds its commands.
from . import info_commands, model_commands, run_command, scoring_commands, show_command  # noqa: F401
from .group import main

__all__ = ["main"]
