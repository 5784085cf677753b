"""Runs methods side by side, and hands their answers to `assess`."""

from .driver import compare, report_on

__all__ = ["compare", "report_on"]
