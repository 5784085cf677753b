"""The two highest peaks of each p(z), and the probability of the second."""

from dataclasses import dataclass

import numpy as np

from .._util.threads import slices
from .base import Pdfs

DIP = 0.8  # p(z) must fall below this share of the lower of two peaks between them: about Rayleigh's criterion
LEAST_PROBABILITY = 0.01  # a second peak with less is a ripple in a tail
ROWS_AT_ONCE = 2048  # so that the densities at all the knots stay in the cache
SEARCH_STEPS = np.linspace(0, 1, 9, dtype=np.float32)[:, None]  # each round makes the range a quarter as long
SEARCH_ROUNDS = 4  # from a range of one width of a Gaussian, to 0.001 of a width from the peak


@dataclass(frozen=True)
class _Maxima:
    """Each local maximum, and the minimum before it. Each array has shape (maxima, galaxies), padded with NaN."""

    z: np.ndarray
    height: np.ndarray
    dip_z: np.ndarray
    dip_height: np.ndarray


def _refined(
    pdfs: Pdfs, z: np.ndarray, density: np.ndarray, galaxy: np.ndarray, knot: np.ndarray, highest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The redshift and density of the highest or lowest point between the two neighbours of each of these knots."""
    if pdfs.LINEAR or not len(galaxy):
        return z[galaxy, knot], density[galaxy, knot]
    chosen = pdfs._take(galaxy)
    each = np.arange(len(galaxy))
    low = z[galaxy, np.maximum(knot - 1, 0)]
    high = z[galaxy, np.minimum(knot + 1, z.shape[1] - 1)]
    for _ in range(SEARCH_ROUNDS):
        points = low + SEARCH_STEPS * (high - low)
        values = chosen._values(points, cumulative=False)
        best = values.argmax(axis=0) if highest else values.argmin(axis=0)
        low = points[np.maximum(best - 1, 0), each]
        high = points[np.minimum(best + 1, len(points) - 1), each]
    return points[best, each], values[best, each]


def _maxima(pdfs: Pdfs) -> _Maxima:
    """All the local maxima in order of redshift. An end of the range can be one."""
    z, density = pdfs._knots()
    rising = np.zeros((len(pdfs), z.shape[1] + 1), bool)  # whether p(z) rises to each knot
    rising[:, 0] = np.isfinite(density[:, 0])
    rising[:, 1:-1] = density[:, 1:] > density[:, :-1]
    galaxy, knot = np.divmod(np.flatnonzero(rising[:, :-1] != rising[:, 1:]), z.shape[1])
    turn = np.arange(len(galaxy)) - np.searchsorted(galaxy, galaxy)  # maxima and minima alternate, from a maximum
    place = (turn + 1) // 2
    found = np.full((2, 2, place.max(initial=0) + 1, len(pdfs)), np.nan, np.float32)
    for kind, planes in enumerate(found):
        these = turn % 2 == kind
        planes[:, place[these], galaxy[these]] = _refined(pdfs, z, density, galaxy[these], knot[these], kind == 0)
    return _Maxima(z=found[0, 0], height=found[0, 1], dip_z=found[1, 0], dip_height=found[1, 1])


def _peaks(maxima: _Maxima) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Joins the maxima that no dip separates, and gives each peak's redshift, height and lower end.

    Each has shape (peaks, galaxies). Padding has a height of -1, and a lower end of NaN.
    """
    each = np.arange(maxima.z.shape[1])
    z = np.full_like(maxima.z, np.nan)
    height = np.full_like(z, -1)
    start = np.full_like(z, np.nan)
    start[0] = 0
    peak = np.zeros(len(each), int)
    dip_height = np.full_like(z[0], np.inf)  # of the lowest point since the top of the current peak
    dip_z = np.zeros_like(z[0])
    for number, top in enumerate(maxima.height):
        lower = maxima.dip_height[number] < dip_height
        dip_height[lower] = maxima.dip_height[number, lower]
        dip_z[lower] = maxima.dip_z[number, lower]
        separate = dip_height < DIP * np.minimum(top, height[peak, each])
        peak += separate
        start[peak[separate], separate] = dip_z[separate]
        higher = top > height[peak, each]
        z[peak[higher], higher] = maxima.z[number, higher]
        height[peak[higher], higher] = top[higher]
        dip_height[higher] = np.inf
    count = peak.max() + 1
    return z[:count], height[:count], start[:count]


def _two_highest(pdfs: Pdfs) -> np.ndarray:
    z, height, start = _peaks(_maxima(pdfs))
    each = np.arange(len(pdfs))
    below = np.where(np.isnan(start), 1, pdfs._values(np.nan_to_num(start), cumulative=True))
    probability = np.diff(below, axis=0, append=1)
    first = height.argmax(axis=0)
    height[first, each] = -1
    height[~(probability >= LEAST_PROBABILITY)] = -1
    second = height.argmax(axis=0)
    has_second = height[second, each] >= 0
    z_mode = z[first, each]
    z_second = np.where(has_second, z[second, each], np.nan)
    p_second = np.where(has_second, probability[second, each], 0)
    return np.array([z_mode, z_second, np.where(np.isnan(z_mode), np.nan, p_second)])


def two_highest_peaks(pdfs: Pdfs) -> np.ndarray:
    """The redshifts of the highest peak and of the next, and the next one's probability: shape (3, galaxies).

    A peak's probability is that between the lowest points on either side of it. With one peak, the last two are NaN
    and 0. With no estimate, all are NaN.
    """
    found = np.empty((3, len(pdfs)), np.float32)
    for rows in slices(len(pdfs), ROWS_AT_ONCE) if len(pdfs) else ():
        found[:, rows] = _two_highest(pdfs._take(rows))
    return found
