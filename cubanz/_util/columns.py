"""Checks on the columns that users pass to public functions."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import CubanzError


def as_column(values: ArrayLike, name: str, rows: int | None = None) -> np.ndarray:
    """A list of floats, with NaN for masked values. It must have `rows` values, if that is given."""
    try:
        mask = getattr(values, "mask", None)  # NumPy's and astropy's masked arrays; pandas has a method of this name
        column = np.asarray(getattr(values, "unmasked", values), float)
    except (TypeError, ValueError):
        raise CubanzError(f"{name} must be a list of numbers.") from None
    if column.ndim != 1 or rows not in (None, len(column)):
        wanted = "each galaxy" if rows is None else f"each of the {rows:,} galaxies"
        raise CubanzError(f"{name} has shape {column.shape}. Give lists of one length, with a number for {wanted}.")
    return np.where(mask, np.nan, column) if isinstance(mask, np.ndarray) else column


def as_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    """One weight for each row, equal if none are given. Each must be finite and not negative, and one positive."""
    if weights is None:
        return np.ones(rows)
    column = as_column(weights, "weights", rows)
    if (bad := ~(np.isfinite(column) & (column >= 0))).any():
        raise CubanzError(
            f"{bad.sum():,} weights are blank, negative or infinite, such as {column[bad][0]}. Correct them, or give "
            "those galaxies a weight of 0."
        )
    if rows and not column.any():
        raise CubanzError("Every weight is 0. Give one or more galaxies a positive weight.")
    return column
