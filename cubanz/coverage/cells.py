"""What a model keeps of its spectra: statistics of ten or more galaxies at a time, and nothing of any one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..kernels.tiles import to_planes
from ..learning.inputs import AsinhTransform
from ..photometry import Photometry, Spectra

FEWEST_IN_CELL = 10
Z_STEP = 0.01
# Cuts in z_phot, magnitude and colour are multiples of these steps, so that none is a galaxy's own value.
STEPS = (Z_STEP, 0.1, 0.05)
CUTS = (0, 1, 0, 1, 2, 0, 1, 2)  # which of the three each level cuts; errors depend least on colour at a fixed z_phot
# Bins of (z - z_phot) / (1 + z_phot): 0.005 wide in the core, and wider in the tails.
RESIDUAL_EDGES = 0.025 * np.sinh(0.2 * np.arange(-22, 31))


def first_rows(spectra: Spectra) -> np.ndarray:
    """The first row of each galaxy, in the order of `galaxy_weights`."""
    return np.unique(spectra.galaxy_numbers, return_index=True)[1]


def cell_coordinates(bands: AsinhTransform, photometry: Photometry, z_phot: np.ndarray) -> np.ndarray:
    """Three rows: z_phot, the asinh magnitude in the middle band, and a broad colour."""
    magnitudes = to_planes(bands.tiles(photometry)[:, : len(bands)], len(photometry))
    quarter = len(bands) // 4
    return np.array([z_phot, magnitudes[len(bands) // 2], magnitudes[quarter] - magnitudes[-1 - quarter]], float)


def _inside(box: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return np.all((coordinates >= box[0, :, None]) & (coordinates < box[1, :, None]), axis=0)


def _boxes(box: np.ndarray, coordinates: np.ndarray, cuts: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Boxes that fill this one, each with FEWEST_IN_CELL or more of its galaxies.

    A cut halves the range and not the number, so that the few faint spectra get cells of their own.
    """
    if not cuts or coordinates.shape[1] < 2 * FEWEST_IN_CELL:
        yield box
        return
    axis = cuts[0]
    values = np.sort(coordinates[axis])
    cut = STEPS[axis] * np.round((values[FEWEST_IN_CELL - 1] + values[-FEWEST_IN_CELL]) / 2 / STEPS[axis])
    halves = [box]
    if values[FEWEST_IN_CELL - 1] < cut <= values[-FEWEST_IN_CELL]:
        halves = [box.copy(), box.copy()]
        halves[0][1, axis] = halves[1][0, axis] = cut
    for half in halves:
        yield from _boxes(half, coordinates[:, _inside(half, coordinates)], cuts[1:])


@dataclass(frozen=True)
class Cells:
    """The residuals (z - z_phot) / (1 + z_phot) of held-out spectra, in boxes of `cell_coordinates`.

    No z_phot is kept, so no residual can be turned back into a redshift.
    """

    boxes: np.ndarray  # cell, lower or upper edge, coordinate
    galaxies: np.ndarray
    effective: np.ndarray  # galaxies of equal weight that would tell as much
    means: np.ndarray
    variances: np.ndarray
    shares: np.ndarray  # between RESIDUAL_EDGES

    def __post_init__(self) -> None:
        require_array("the cells", self.boxes, np.float64, None, 2, len(STEPS), finite=False)
        count = len(self.boxes)
        require_array("the cells' counts", self.galaxies, np.int64, count)
        for column in (self.effective, self.means, self.variances):
            require_array("the cells' residuals", column, np.float64, count)
        require_array("the cells' histograms", self.shares, np.float32, count, len(RESIDUAL_EDGES) - 1)
        require(0 < count <= 2 ** len(CUTS) and self.effective.min() > 0, "its cells are out of range")

    @classmethod
    def of(cls, bands: AsinhTransform, held_out: Spectra, z_phot: np.ndarray) -> Self | None:
        """From held-out spectra and the model's estimates for them. None if they are too few for one cell."""
        known = np.isfinite(z_phot)
        spectra = held_out.take(known)
        first = first_rows(spectra)
        if len(first) < FEWEST_IN_CELL:
            return None
        estimates, weights = z_phot[known][first].astype(float), spectra.galaxy_weights
        coordinates = cell_coordinates(bands, spectra.photometry.take(first), estimates)
        residuals = (spectra.z[first] - estimates) / (1 + estimates)
        boxes = np.array(list(_boxes(np.outer([-np.inf, np.inf], np.ones(len(STEPS))), coordinates, CUTS)))
        statistics = []
        for box in boxes:
            inside = _inside(box, coordinates)
            values, shares = residuals[inside], weights[inside] / weights[inside].sum()
            mean = shares @ values
            histogram = np.histogram(values.clip(*RESIDUAL_EDGES[[0, -1]]), RESIDUAL_EDGES, weights=shares)[0]
            statistics.append(
                (len(values), 1 / (shares @ shares), mean, shares @ (values - mean) ** 2, histogram.astype(np.float32))
            )
        return cls(boxes, *map(np.array, zip(*statistics, strict=True)))

    def find(self, coordinates: np.ndarray) -> np.ndarray:
        """Each galaxy's cell."""
        return np.argmax([_inside(box, coordinates) for box in self.boxes], axis=0)

    def masses(self, cell: int, z_phot: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The weight between these edges in redshift, if galaxies of this cell have its spectra's residuals."""
        cumulative = np.concatenate([[0], np.cumsum(self.shares[cell], dtype=float)])
        below = np.interp((edges[1:] - z_phot[:, None]) / (1 + z_phot[:, None]), RESIDUAL_EDGES, cumulative)
        return np.diff(np.einsum("g,ge->e", weights, below), prepend=0).clip(0)


@dataclass(frozen=True)
class RedshiftCounts:
    """A histogram of a training set's redshifts, with FEWEST_IN_CELL or more galaxies in each bin."""

    edges: np.ndarray
    counts: np.ndarray

    def __post_init__(self) -> None:
        require_array("the redshift counts", self.counts, np.int64, None)
        require_array("the redshift bins", self.edges, np.float64, len(self.counts) + 1)
        require(len(self.counts) and (np.diff(self.edges) > 0).all(), "its redshift bins are out of order")

    @classmethod
    def of(cls, spectra: Spectra) -> Self:
        """The ends are multiples of 0.1, and the rare galaxy beyond one is counted in the bin beside it."""
        z = spectra.z[first_rows(spectra)].astype(float)
        low, high = np.floor(10 * np.percentile(z, [0.1, 99.9])) / 10 + [0, 0.1]
        grid = np.linspace(low, high, round((high - low) / Z_STEP) + 1)
        below = np.concatenate([[0], np.cumsum(np.histogram(z.clip(low, high), grid)[0])])
        kept = [0]
        for at in range(1, len(grid) - 1):
            if min(below[at] - below[kept[-1]], len(z) - below[at]) >= FEWEST_IN_CELL:
                kept.append(at)
        kept.append(len(grid) - 1)
        return cls(grid[kept], np.diff(below[kept]))

    def spread(self) -> np.ndarray:
        """As many redshifts as were counted, evenly spaced within each bin."""
        below = np.concatenate([[0], np.cumsum(self.counts)])
        return np.interp(np.arange(below[-1]) + 0.5, below, self.edges)
