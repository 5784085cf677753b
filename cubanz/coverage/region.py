"""Where in magnitude, colour and error the training set has galaxies."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..errors import option
from ..kernels.loader import kernels
from ..kernels.tiles import to_planes
from ..learning.inputs import MAGNITUDES, AsinhTransform, Inputs
from ..photometry import Spectra
from .gaps import Gaps

# The box ends a little beyond nearly all the spectra. A fainter galaxy is at a higher redshift than any that the model
# has seen, so the faint margin is the smaller.
BOX_PERCENTILES = (0.05, 99.95)
BRIGHT_MARGIN = 0.5
FAINT_MARGIN = 0.25
ERROR_MARGIN = np.log(3)  # training adds up to five times the noise
MOST_BALLS = 24  # enough to follow the colour locus, at a small share of the time to predict
SPECTRA_PER_BALL = 100  # on average, for a stable radius
FEWEST_IN_BALL = 20  # a few wild measurements must not get a ball of their own
COVERED_PERCENTILE = 99.5  # of the spectra lie inside the balls
SMALL_SAMPLE = 100  # n spectra understate the range of their kind, so the squared radii grow by this over n


def _box(planes: np.ndarray, gain: np.ndarray, bands: int) -> np.ndarray:
    """The lower and upper bounds of scaled magnitudes, colours and log errors. Colours are left to the balls."""
    margins = np.full((2, len(planes)), ERROR_MARGIN)
    margins[:, :bands] = [[BRIGHT_MARGIN], [FAINT_MARGIN]]
    margins[:, bands : 2 * bands - 1] = np.inf
    low, high = np.percentile(planes, BOX_PERCENTILES, axis=1) + [[-1], [1]] * margins * gain
    return (np.array([np.floor(10 * low), np.ceil(10 * high)]) / 10).astype(np.float32)  # no edge is a galaxy's value


def _balls(scaled: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The centre and inverse squared radius of each ball. `points` are the first inputs of the tiles `scaled`."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # an empty cluster does no harm
        start = points[rng.choice(len(points), np.clip(len(points) // SPECTRA_PER_BALL, 1, MOST_BALLS), replace=False)]
        centres, labels = kmeans2(points, start, iter=8, minit="matrix")
    distances = ((points - centres[labels]) ** 2).sum(axis=1)
    members = np.bincount(labels)
    kept = np.flatnonzero(members >= min(FEWEST_IN_BALL, members.max()))
    # Each ball first holds nine tenths of its members, which outliers cannot change. Then all grow by one factor.
    radii = [np.percentile(distances[labels == k], 90) + 1e-3 for k in kept]
    balls = np.column_stack([centres[kept], np.reciprocal(radii)]).astype(np.float32)
    relative = kernels.distance_from_cover(scaled, np.zeros((2, 0), np.float32), balls)[: len(points)]
    balls[:, -1] /= max(np.percentile(relative, COVERED_PERCENTILE) * (1 + SMALL_SAMPLE / len(points)), 1)
    return balls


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
        """The coverage of these spectra."""
        tiles = bands.tiles(spectra.photometry)
        inputs = Inputs.robust(bands.group(MAGNITUDES) + bands.colours() + bands.error_group(), tiles, len(spectra))
        scaled = inputs(tiles)
        planes = to_planes(scaled, len(spectra))
        box = _box(planes, inputs.scaling[:, 1], len(bands))
        balls = _balls(scaled, np.ascontiguousarray(planes[: 2 * len(bands) - 1].T), rng)
        return cls(inputs, box, balls, Gaps.fit(bands, spectra, rng))

    def require_within(self, bands: int) -> None:
        self.inputs.require_within(4 * bands)
        require(len(self.inputs) >= 2 * bands - 1, "its coverage lacks bands")
        if self.gaps:
            self.gaps.inputs.require_within(4 * bands)

    def outside(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        """Which of the galaxies in these band tiles are not covered."""
        beyond = kernels.distance_from_cover(self.inputs(tiles), self.box, self.balls)[:rows] > 1
        return beyond | self.gaps.inside(tiles, rows) if self.gaps else beyond

    def why_outside(self, tiles: np.ndarray, rows: int, names: tuple[str, ...]) -> str:
        """A sentence or two on how most of these galaxies differ from the spectra, and the likely cause."""
        count = len(names)
        shift = np.median(to_planes(self.inputs(tiles), rows), axis=1)
        beyond = (shift < self.box[0]) | (shift > self.box[1])
        shift = shift / self.inputs.scaling[:, 1]
        magnitudes, colours, errors = np.split(shift, [count, 2 * count - 1])
        if beyond[:count].any() and abs(offset := np.median(magnitudes)) > 0.5:
            return (
                f"They are typically {abs(offset):.1f} mag "
                f"{'fainter' if offset > 0 else 'brighter'} than it. Either the "
                f"unit is wrong (see {option('unit')}), or the model needs spectra of galaxies like these."
            )
        if beyond[2 * count - 1 :].any():
            return (
                f"Their errors are typically {np.exp(np.median(errors)):.2g} times its errors. Check that the error "
                f"columns are 1σ errors in the right unit (see {option('errors')})."
            )
        at = int(np.abs(colours).argmax())
        return (
            f"Their {names[at]}−{names[at + 1]} colour is typically {abs(colours[at]):.1f} mag "
            f"{'redder' if colours[at] > 0 else 'bluer'} than its colour. The bands may be swapped, on another system "
            "or from another telescope, or these may be other kinds of object."
        )
