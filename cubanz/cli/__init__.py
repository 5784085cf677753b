"""The command line. It only parses arguments and prints; the heavy imports wait until a command runs."""

from . import assess, info, models  # noqa: F401  (each adds its commands)
from .base import main

__all__ = ["main"]
