"""Finds gaps inside the training set's range of magnitude and colour.

A small network learns to tell the spectra from copies of themselves that noise has scattered. The copies fill the gaps,
so the network is surest of "copy" there.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._util.model_checks import require
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_planes, to_tiles
from ..learning.inputs import MAGNITUDES, MASKS, AsinhTransform, Inputs, degraded
from ..learning.magnitudes import regressor
from ..learning.schedule import Plan, make_trainer, randomise
from ..learning.splitting import split
from ..photometry import Photometry, Spectra

FEWEST_GALAXIES = 800  # a quarter of fewer cannot set the threshold
FALSE_ALARMS = 0.009  # of ordinary galaxies; the box and balls of the coverage flag about 0.5% more
# These found the most of three colour ranges that were cut out of the Stripe 82 and DC2 training sets, for their time.
SCATTERS = (0.5, 1.5)  # of the copies, in units of the spectra's own spread
HIDDEN = (16, 16, 16)
WAVE_TURNS = 0.27  # a sine and a cosine of each colour let so small a network see a narrow gap
SOFT_LIMIT = 4
EXAMPLES = 32_768  # of each kind
PASSES = 8
RATE = 1.5
DROP_RATE = 0.15  # the share of examples that lose bands, so that such galaxies are not taken for gaps


def _spread(magnitudes: np.ndarray) -> np.ndarray:
    """A matrix that turns unit normal numbers into scatter like that of these planes, less their wildest 2%."""
    offsets = magnitudes - np.median(magnitudes, axis=1, keepdims=True)
    ridge = 1e-6 * np.eye(len(offsets))
    distances = (offsets * np.linalg.solve(np.cov(offsets) + ridge, offsets)).sum(axis=0)
    return np.linalg.cholesky(np.cov(offsets[:, distances <= np.percentile(distances, 98)]) + ridge).astype(np.float32)


def _examples(bands: AsinhTransform, inputs: Inputs, sample: Photometry, rng: np.random.Generator) -> kernels.Examples:
    """Blocks of real galaxies, with the label 0, and then as many blocks of scattered copies, with the label 1."""
    count = len(bands)
    real = bands.tiles(degraded(sample.take(np.resize(np.arange(len(sample)), EXAMPLES)), rng, DROP_RATE, 0))
    spread = _spread(to_planes(bands.tiles(sample)[:, :count], len(sample)).astype(float))
    noise = rng.standard_normal((len(real), count, BLOCK), np.float32) * np.resize(
        np.array(SCATTERS, np.float32), BLOCK
    )
    copies = real.copy()
    copies[:, :count] += np.einsum("ab,nbg->nag", spread, noise)
    kernels.fill_unobserved(copies, bands.mean, bands.precision)
    labels = to_tiles(np.repeat([0, 1], EXAMPLES))
    return kernels.Examples(inputs(np.concatenate([real, copies])), None, labels, np.ones_like(labels))


@dataclass(frozen=True)
class Gaps:
    """A galaxy is in a gap if the network's output is above `threshold`."""

    inputs: Inputs
    hidden: tuple[int, ...]
    weights: np.ndarray
    threshold: float

    def __post_init__(self) -> None:
        require(self.hidden and self._network and np.isfinite(self.threshold), "the gaps' network is unsound")

    @cached_property
    def _network(self) -> kernels.Regressor:
        return regressor((len(self.inputs), *self.hidden), "gate", self.weights)

    def _outputs(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        return self._network.outputs(kernels.Examples(self.inputs(tiles)), rows)

    def inside(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        """Which of the galaxies in these band tiles lie in a gap."""
        return self._outputs(tiles, rows) > self.threshold

    @classmethod
    def fit(cls, bands: AsinhTransform, spectra: Spectra, rng: np.random.Generator) -> Self | None:
        """None if the spectra are too few to show a gap."""
        if len(spectra.galaxy_weights) < FEWEST_GALAXIES:
            return None
        training, held_out = map(spectra.photometry.take, split(spectra.galaxy_numbers, len(spectra) // 4, rng))
        tiles = bands.tiles(training)
        colours = Inputs.robust(bands.colours(), tiles, len(training), SOFT_LIMIT)
        inputs = Inputs.robust(bands.group(MAGNITUDES), tiles, len(training), SOFT_LIMIT) + colours
        inputs += Inputs.scaled(bands.group(MASKS)) + colours.waves(WAVE_TURNS)
        network = regressor((len(inputs), *HIDDEN), "gate", logistic=True)
        randomise(network, rng)
        examples, trainer = _examples(bands, inputs, training, rng), make_trainer(network)
        blocks = EXAMPLES // BLOCK
        plan = Plan(blocks=4, steps=blocks // 4, rounds=PASSES, rounds_in_pass=1)
        for done in range(PASSES):
            batches = np.hstack([plan.batches(rng), blocks + plan.batches(rng)])
            trainer.run(examples, batches, RATE * plan.rates(done, PASSES))
        gaps = cls(inputs, HIDDEN, np.array(network.weights), 0.0)
        outputs = gaps._outputs(bands.tiles(held_out), len(held_out))
        share = FALSE_ALARMS - np.sqrt(FALSE_ALARMS / len(held_out))  # less its own error, so that it is seldom passed
        return replace(gaps, threshold=float(np.quantile(outputs, 1 - max(share, 0), method="weibull")))
