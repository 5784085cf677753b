"""The command line. It only parses arguments and prints; the heavy imports wait until a command runs."""

from . import info_commands, model_commands, scoring_commands  # noqa: F401  (each adds its commands)
from .group import main

__all__ = ["main"]
