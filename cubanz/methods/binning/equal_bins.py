"""Chooses tomographic bins that hold equal weight."""

from typing import Any

import numpy as np

from ...catalog.stream import CatalogStream, Piece
from ...errors import CubanzError, option
from ...io.rows import WeightSource
from ...io.source import chunk_rows
from ...photometry import Photometry
from ..fitted import RedshiftModel

STEPS_PER_Z = 10_000  # edges have four decimals, so that they can be typed again


def _summed(steps: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different steps in rising order, and the weight in each."""
    distinct, which = np.unique(steps, return_inverse=True)
    return distinct, np.bincount(which, weights, len(distinct))


def equal_edges(
    model: RedshiftModel[Any],
    stream: CatalogStream[Photometry],
    weighting: WeightSource,
    count: int,
    threads: int | None,
) -> np.ndarray:
    """The edges of so many bins of z_phot, which share all the weight equally. It takes one pass over the stream."""

    def histogram(piece: Piece[Photometry]) -> tuple[np.ndarray, np.ndarray]:
        weights = weighting.joined([weighting.of(piece.columns)], chunk_rows(piece.columns))
        z_phot = model.answer(piece.inputs)[0]["z_phot"].astype(float)
        counted = np.isfinite(z_phot) & (weights > 0)
        return _summed(np.floor(STEPS_PER_Z * z_phot[counted]), weights[counted])

    steps = weights = np.empty(0)
    for more_steps, more_weights in stream.map(histogram, "Choosing bins", threads, notes=False):
        steps, weights = _summed(np.append(steps, more_steps), np.append(weights, more_weights))
    middles = np.cumsum(weights) - weights / 2
    firsts = np.searchsorted(middles, weights.sum() * np.arange(count) / count)
    if not (np.diff(firsts, append=len(steps)) > 0).all():
        raise CubanzError(
            f"Too few galaxies have a weight and an estimate of their own to fill {count} equal bins. Check the "
            f"catalogue, or give {option('bins')} fewer bins or their edges."
        )
    # A further step keeps the highest z_phot inside when the edge is rounded to single precision.
    return np.append(steps[firsts], steps[-1] + 2) / STEPS_PER_Z
