"""The mean transmission of the intergalactic medium. Each model gives an array of shape (redshifts, wavelengths)."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files

import numpy as np

LYMAN_ALPHA = 1216
LYMAN_LIMIT = 912
MADAU_LINES = {LYMAN_ALPHA: 3.6e-3, 1026: 1.7e-3, 973: 1.2e-3, 950: 9.3e-4}
LOG_OBSERVED = np.arange(np.log(900), np.log(30_000), 2e-4)  # where the Lyman series is tabulated

Absorption = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of rest wavelengths below Lyman α, and redshifts


def madau(rest: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Madau (1995)."""
    e = 1 + z[:, None]
    depth = sum(strength * (rest * e / line) ** 3.46 * (rest < line) for line, strength in MADAU_LINES.items())
    x = np.clip(rest * e / LYMAN_LIMIT, 1, e)
    continuum = 0.25 * x**3 * (e**0.46 - x**0.46) + 9.4 * x**1.5 * (e**0.18 - x**0.18)
    continuum -= 0.7 * x**3 * (x**-1.32 - e**-1.32) + 0.023 * (e**1.68 - x**1.68)
    return np.exp(-depth - np.maximum(continuum, 0))


@cache
def _lyman_series() -> tuple[np.ndarray, np.ndarray]:
    """The lines' wavelengths, from the reddest; and the summed depth of the first 0, 1, 2... at LOG_OBSERVED."""
    with (files("cubanz") / "data" / "inoue.txt").open() as file:
        table = np.loadtxt(file)
    lines, forest, damped = np.split(table, [1, 4], axis=1)
    u = np.exp(LOG_OBSERVED) / lines  # 1 + z of the absorber
    depths = np.select([u < 2.2, u < 5.7], [forest[:, [0]] * u**1.2, forest[:, [1]] * u**3.7], forest[:, [2]] * u**5.5)
    depths += np.where(u < 3, damped[:, [0]] * u**2, damped[:, [1]] * u**3)
    return lines[:, 0], np.cumsum(np.vstack([0 * LOG_OBSERVED, depths * (u > 1)]), axis=0)


def _broken_power(u: np.ndarray, breaks: tuple[float, ...], *pieces: tuple[float, float]) -> np.ndarray:
    """A continuous function that is scale × u^power, plus a constant, between each pair of breaks."""
    edges = (0, *breaks, np.inf)
    total = np.zeros(u.shape)
    for (scale, power), low, high in zip(pieces, edges, edges[1:], strict=False):
        total += scale * np.clip(u, max(low, 1), high) ** power
    return total


def inoue(rest: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Inoue et al. (2014): the Lyman series and continuum, of the forest and of damped systems."""
    source = 1 + z[:, None]
    lines, summed = _lyman_series()
    columns = np.rint((np.log(rest) + np.log(source) - LOG_OBSERVED[0]) / (LOG_OBSERVED[1] - LOG_OBSERVED[0]))
    depth = summed[(lines > rest[:, None]).sum(axis=1), columns.clip(0, len(LOG_OBSERVED) - 1).astype(np.intp)]
    ionising = rest < LYMAN_LIMIT
    x = np.maximum(rest[ionising] * source / LYMAN_LIMIT, 1)  # 1 + z at which the light stopped ionising

    def between(breaks: tuple[float, ...], *pieces: tuple[float, float]) -> np.ndarray:
        return _broken_power(source, breaks, *pieces) - _broken_power(x, breaks, *pieces)

    # The paper's piecewise formulae, each written as a difference between the source and the nearest absorber.
    forest = x**2.1 * between((2.2, 5.7), (-0.3248, -0.9), (2.545e-2, 1.6), (5.221e-4, 3.4))
    damped = between((3,), (0.2113, 2), (0.04696, 3)) - x**-0.3 * between((3,), (0.07661, 2.3), (0.01779, 3.3))
    depth[:, ionising] += forest + damped
    return np.exp(-depth)
