"""Gaussian mixtures for qp, which does not cut them at z = 0 as cubanz does."""

from functools import cache

import numpy as np
from scipy.special import ndtr

# A cut Gaussian is replaced by whole ones, which start from these shares of it. Its quantiles are then kept
# to 0.04 of its width at worst.
SHARES = np.array([0, 0.1, 0.4, 0.75, 0.95, 1])
PIECES = len(SHARES) - 1
ROUNDS = 400  # of expectation-maximisation, after which the quantiles hardly change
MOST_CUT = 4  # parts of one mixture; cutting more gained under 0.001 in any quantile
NEGLIGIBLE = 1e-5  # probability below zero
HEIGHTS = np.linspace(-6, 4.5, 43)  # mean / width; beyond these a Gaussian is all below zero, or all above


@cache
def _cut_normals() -> np.ndarray:
    """For a Gaussian of unit width at each of HEIGHTS, a mixture that is fitted to its part above zero.

    The shape is (3, PIECES, heights): weights, means and widths.
    """
    steps = np.linspace(0, 1, 129)[1:, None]
    z = steps**2 * (np.hypot(HEIGHTS, 6) + HEIGHTS)
    mass = steps * np.exp(-0.5 * (z - HEIGHTS) ** 2)
    mass /= mass.sum(axis=0)
    below = mass.cumsum(axis=0)
    edges = SHARES[:, None, None]
    shares = np.diff(np.clip(edges, below - mass, below), axis=0)
    for _ in range(ROUNDS):
        weights = shares.sum(axis=1, keepdims=True)
        means = (shares * z).sum(axis=1, keepdims=True) / weights
        widths = np.sqrt((shares * (z - means) ** 2).sum(axis=1, keepdims=True) / weights)
        densities = weights / widths * np.exp(-0.5 * ((z - means) / widths) ** 2)
        shares = mass * densities / densities.sum(axis=0)
    return np.array([weights, means, widths])[:, :, 0]


def broad_mixture(parts: int, top: float) -> np.ndarray:
    """A mixture of shape (3, parts, 1) that is nearly flat between zero and `top`, and has next to nothing below."""
    spacing = top / (parts + 1.5)
    means = spacing * (np.arange(parts) + 2)
    return np.array([np.full(parts, 1 / parts), means, np.full(parts, spacing / 2)])[:, :, None]


def above_zero(batch: np.ndarray) -> np.ndarray:
    """Mixtures that need no cut to match these after theirs. Both have the shape (3, parts, galaxies).

    The result has further parts, whose weight is zero wherever they are not needed.
    """
    parts = batch.shape[1]
    cuts = min(parts, MOST_CUT)
    whole = batch[:, np.r_[:parts, [0] * (cuts * (PIECES - 1))]]
    whole[0, parts:] = 0
    rows = np.flatnonzero((batch[1] < HEIGHTS[-1] * batch[2]).any(axis=0))
    weights, means, widths = batch[:, :, rows]
    below = weights * ndtr(-means / widths)
    for cut, worst in enumerate(np.argsort(-below, axis=0)[:cuts]):
        needed = below[worst, np.arange(len(rows))] > NEGLIGIBLE
        if not needed.any():
            break
        row = rows[needed]
        part = worst[needed]
        weight, mean, width = batch[:, part, row]
        pieces = np.array([[np.interp(mean / width, HEIGHTS, piece) for piece in plane] for plane in _cut_normals()])
        pieces *= np.array([weight * ndtr(mean / width), width, width])[:, None]
        whole[:, part, row] = pieces[:, -1]
        start = parts + cut * (PIECES - 1)
        whole[:, start : start + PIECES - 1, row] = pieces[:, :-1]
    whole[0][:, rows] /= whole[0][:, rows].sum(axis=0)
    return whole
