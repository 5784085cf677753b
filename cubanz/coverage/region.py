"""Where in magnitude, colour and error the training set has galaxies."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..kernels.loader import kernels
from ..kernels.tiles import to_planes
from ..learning.inputs import MAGNITUDES, AsinhTransform, Inputs
from ..photometry import Spectra
from .gaps import Gaps

BALLS = 24
BRIGHT_MARGIN, FAINT_MARGIN, ERROR_MARGIN = 0.5, 0.25, np.log(3)


@dataclass(frozen=True)
class Coverage:
    """A galaxy is covered if it is inside the box, inside one of the balls in magnitude and colour, and in no gap."""

    inputs: Inputs  # magnitudes, colours, and any log errors
    box: np.ndarray
    balls: np.ndarray
    gaps: Gaps | None = None

    def __post_init__(self) -> None:
        require_array("coverage box", self.box, np.float32, 2, len(self.inputs), finite=False)
        require_array("coverage balls", self.balls, np.float32, None, None)
        require(1 < self.balls.shape[1] <= len(self.inputs) + 1, "the coverage balls have the wrong shape")

    @classmethod
    def fit(cls, bands: AsinhTransform, spectra: Spectra, rng: np.random.Generator) -> Self:
        from scipy.cluster.vq import kmeans2

        sample = spectra.photometry
        tiles, count, size = bands.tiles(sample), len(bands), 2 * len(bands) - 1
        inputs = Inputs.robust(bands.group(MAGNITUDES) + bands.colours() + bands.error_group(), tiles, len(sample))
        scaled = inputs(tiles)
        planes, gain = to_planes(scaled, len(sample)), inputs.scaling[:, 1]
        margins = np.full((2, len(inputs)), ERROR_MARGIN)
        margins[:, :count], margins[:, count:size] = [[BRIGHT_MARGIN], [FAINT_MARGIN]], np.inf
        box = np.percentile(planes, [0.05, 99.95], axis=1) + [[-1], [1]] * margins * gain
        box = np.array([np.floor(10 * box[0]), np.ceil(10 * box[1])]) / 10  # so that no edge is one galaxy's value
        points = np.ascontiguousarray(planes[:size].T)
        with warnings.catch_warnings(action="ignore"):  # an empty cluster does no harm
            start = points[rng.choice(len(points), np.clip(len(points) // 100, 1, BALLS), replace=False)]
            centres, labels = kmeans2(points, start, iter=8, minit="matrix")
        distances = ((points - centres[labels]) ** 2).sum(axis=1)
        # A few wild measurements must not get a ball of their own.
        kept = np.flatnonzero(np.bincount(labels) >= min(20, np.bincount(labels).max()))
        radii = [np.percentile(distances[labels == k], 90) + 1e-3 for k in kept]
        balls = np.column_stack([centres[kept], np.reciprocal(radii)]).astype(np.float32)
        reach = kernels.distance_from_cover(scaled, np.zeros((2, 0), np.float32), balls)[: len(sample)]
        balls[:, -1] /= max(np.percentile(reach, 99.5) * (1 + 100 / len(sample)), 1)
        return cls(inputs, box.astype(np.float32), balls, Gaps.fit(bands, spectra, rng))

    def require_within(self, bands: int) -> None:
        self.inputs.require_within(4 * bands)
        require(len(self.inputs) >= 2 * bands - 1, "its coverage lacks bands")
        if self.gaps:
            self.gaps.inputs.require_within(4 * bands)

    def outside(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        beyond = kernels.distance_from_cover(self.inputs(tiles), self.box, self.balls)[:rows] > 1
        return beyond | self.gaps.inside(tiles, rows) if self.gaps else beyond

    def why_outside(self, tiles: np.ndarray, rows: int, names: tuple[str, ...]) -> str:
        count = len(names)
        shift = np.median(to_planes(self.inputs(tiles), rows), axis=1)
        beyond, shift = (shift < self.box[0]) | (shift > self.box[1]), shift / self.inputs.scaling[:, 1]
        magnitudes, colours, errors = np.split(shift, [count, 2 * count - 1])
        if beyond[:count].any() and abs(offset := np.median(magnitudes)) > 0.5:
            return (
                f"They are typically {abs(offset):.1f} mag "
                f"{'fainter' if offset > 0 else 'brighter'} than it. Either the "
                "unit is wrong (see --unit), or the model needs spectra of galaxies like these."
            )
        if beyond[2 * count - 1 :].any():
            return (
                f"Their errors are typically {np.exp(np.median(errors)):.2g} times its errors. Check that the error "
                "columns are 1σ errors in the right unit (see --errors)."
            )
        at = int(np.abs(colours).argmax())
        return (
            f"Their {names[at]}−{names[at + 1]} colour is typically {abs(colours[at]):.1f} mag "
            f"{'redder' if colours[at] > 0 else 'bluer'} than its colour. The bands may be swapped, on another system "
            "or from another telescope, or these may be other kinds of object."
        )
