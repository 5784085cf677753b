"""The command line. It only parses arguments and prints; the heavy imports wait until a command runs."""

from . import info_commands, model_commands, scoring_commands, show_command  # noqa: F401  (each adds its commands)
from .group import main

__all__ = ["main"]
