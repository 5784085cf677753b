"""Checks that the arrays of a model fit together. The kernels trust them, so every part checks itself when made."""

import numpy as np


class InconsistentModelError(Exception):
    """The parts of a model do not fit together."""


def require(condition: object, what: str) -> None:
    """Raises InconsistentModelError, saying `what` is wrong, unless the condition holds."""
    if not condition:
        raise InconsistentModelError(what)


def require_array(what: str, array: np.ndarray, dtype: type, *shape: int | None, finite: bool = True) -> None:
    """Requires a contiguous array of this type and shape, with no NaN. A length of None may be anything."""
    require(array.dtype == dtype and array.flags.c_contiguous, f"{what} has the wrong type")
    fits = array.ndim == len(shape) and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
    require(fits, f"{what} has the wrong shape")
    require(np.isfinite(array).all() if finite else not np.isnan(array).any(), f"{what} is not finite")


def require_indices(what: str, array: np.ndarray, low: int, stop: int) -> None:
    """Requires every value to be at least `low` and below `stop`."""
    require(((array >= low) & (array < stop)).all(), f"{what} is out of range")
