"""Trains networks on simulated galaxies, and then on those, copies of real ones and the real ones together.

One input says whether a galaxy is real, so that a network can learn how the simulation differs from the sky.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_tiles
from ..learning.committee import NOISE_RATE, spread_gaussians
from ..learning.inputs import AsinhTransform, Inputs, degraded
from ..learning.schedule import WARM_UP_STEPS, make_trainer, randomise
from ..photometry import Spectra

# Every figure here was chosen on draws of 50 to 2,000 spectra from the Stripe 82, BOSS, DC2 and JWST training sets.
DROP_RATE = 0.1  # simulated galaxies already lack bands as the catalogue's do
DECAY_SHARE = 0.7  # of the steps, in which the learning rate falls to zero
PRETRAINING_STEPS = 1000
BATCH_BLOCKS = 8
TUNING_RATE = 0.5  # of the first learning rate
TUNING_STEPS = (100, 1200)  # the fewest and the most
TUNING_PASSES = 60  # over the real galaxies; with many more, a network learns them by heart
SIMULATED_BLOCKS = 4  # in each batch of tuning
COPY_BLOCKS = 3
REAL_ROWS = 8192  # at least, made of jittered repeats of the real galaxies
REAL_SHARE = 0.75  # of the loss with many spectra, and half as much with HALF_SPECTRA
HALF_SPECTRA = 600
# Repeats of a real galaxy differ by this share of its errors, and by this in the log of its brightness.
NOISE_JITTER = 0.15
BRIGHTNESS_JITTER = 0.04


def jittered(spectra: Spectra, count: int, rng: np.random.Generator) -> Spectra:
    """So many repeats of these galaxies, in random order. Each is changed too little to alter its redshift."""
    repeats = spectra.take(np.resize(rng.permutation(len(spectra)), count)[rng.permutation(count)])
    flux = repeats.photometry.flux
    error = repeats.photometry.error
    gain = np.exp(BRIGHTNESS_JITTER * rng.standard_normal(count, np.float32))
    noise = NOISE_JITTER * np.nan_to_num(error) * rng.standard_normal(flux.shape, np.float32)
    noisy = np.where(flux > 0, np.abs(flux + noise), flux)  # a detection stays one, and so does a limit
    return replace(repeats, photometry=replace(repeats.photometry, flux=noisy * gain, error=error * np.sqrt(gain)))


def with_reality(inputs: np.ndarray, real: bool) -> np.ndarray:
    """Input tiles with one more row, which says whether the galaxies are real."""
    return np.concatenate([inputs, np.full((len(inputs), 1, BLOCK), real, np.float32)], axis=1)


@dataclass(frozen=True)
class ExampleTiles:
    """Whole blocks of inputs, redshifts and weights."""

    inputs: np.ndarray
    z: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)


def batch_blocks(blocks: int, steps: int, in_batch: int, rng: np.random.Generator) -> np.ndarray:
    """For each step, `in_batch` of the blocks, which are all used before any is used again."""
    passes = [rng.permutation(blocks) for _ in range(steps * in_batch // blocks + 1)]
    return np.resize(np.concatenate(passes), (steps, in_batch)).astype(np.int32)


def falling_rates(steps: int, highest: float) -> np.ndarray:
    """The share of the learning rate at each step: it rises, stays at `highest`, and falls to zero."""
    step = np.arange(steps)
    return (highest * np.minimum((step + 1) / WARM_UP_STEPS, (1 - step / steps) / DECAY_SHARE).clip(0, 1)).astype(
        np.float32
    )


@dataclass(frozen=True)
class TeacherTrainer:
    """Makes and trains networks of one shape."""

    bands: AsinhTransform
    inputs: Inputs
    hidden: tuple[int, ...]
    gaussians: int
    z_scale: float

    def network(self, weights: np.ndarray | float = 0, reality: bool = True) -> kernels.MixtureNetwork:
        """A network with these weights. `reality` gives it the input that says whether a galaxy is real."""
        sizes = (len(self.inputs) + reality, *self.hidden)
        network = kernels.MixtureNetwork(sizes, self.gaussians, self.z_scale, np.empty(0, np.float32), 1.0)
        network.weights[:] = weights
        return network

    def examples(self, spectra: Spectra, real: bool, rng: np.random.Generator) -> ExampleTiles:
        """Of galaxies in random order, of which some lose bands or get more noise."""
        photometry = degraded(spectra.photometry.take(slice(None)), rng, DROP_RATE, NOISE_RATE)
        inputs = with_reality(self.inputs(self.bands.tiles(photometry)), real)
        return ExampleTiles(inputs, to_tiles(spectra.z), to_tiles(spectra.weights / spectra.weights.mean()))

    def pretrain(self, simulated: ExampleTiles, rng: np.random.Generator) -> kernels.MixtureNetwork:
        """A new network, trained on simulated galaxies alone."""
        network = self.network()
        randomise(network, rng)
        network.matrices(network.weights)[0][-2] = 0  # at first, a real galaxy is taken for a simulated one
        spread_gaussians(network, simulated.z.ravel(), self.z_scale)
        examples = kernels.Examples(simulated.inputs, None, simulated.z, simulated.weights)
        batches = batch_blocks(len(simulated), PRETRAINING_STEPS, BATCH_BLOCKS, rng)
        make_trainer(network).run(examples, batches, falling_rates(PRETRAINING_STEPS, 1))
        return network

    def tune(
        self,
        pretrained: kernels.MixtureNetwork,
        simulated: ExampleTiles,
        copies: Spectra,
        real: Spectra,
        rng: np.random.Generator,
    ) -> kernels.MixtureNetwork:
        """A new network that continues the pretrained one, on all three kinds of galaxy."""
        galaxies = len(real.galaxy_weights)
        real_blocks = int(np.clip(galaxies // 250, 1, 6))
        steps = int(np.clip(TUNING_PASSES * galaxies // (real_blocks * BLOCK), *TUNING_STEPS))
        share = REAL_SHARE * galaxies / (galaxies + HALF_SPECTRA)
        rows = min(max(REAL_ROWS, 8 * len(real)), steps * real_blocks * BLOCK)
        repeats = self.examples(jittered(real, rows, rng), True, rng)
        gain = np.float32(share / (1 - share) * (SIMULATED_BLOCKS + COPY_BLOCKS) / real_blocks)
        chosen = rng.permutation(len(simulated))[: steps * SIMULATED_BLOCKS]
        parts = [
            (ExampleTiles(simulated.inputs[chosen], simulated.z[chosen], simulated.weights[chosen]), SIMULATED_BLOCKS),
            (self.examples(copies, True, rng), COPY_BLOCKS),
            (replace(repeats, weights=gain * repeats.weights), real_blocks),
        ]
        starts = np.cumsum([0] + [len(tiles) for tiles, _ in parts[:-1]], dtype=np.int32)
        batches = [
            start + batch_blocks(len(tiles), steps, count, rng)
            for start, (tiles, count) in zip(starts, parts, strict=True)
        ]
        examples = kernels.Examples(
            inputs=np.concatenate([tiles.inputs for tiles, _ in parts]),
            targets=np.concatenate([tiles.z for tiles, _ in parts]),
            weights=np.concatenate([tiles.weights for tiles, _ in parts]),
        )
        network = self.network(pretrained.weights)
        make_trainer(network).run(examples, np.hstack(batches), falling_rates(steps, TUNING_RATE))
        return network

    def without_reality(self, teacher: kernels.MixtureNetwork, real: bool) -> kernels.MixtureNetwork:
        """The network that gives the teacher's answers for galaxies that are all real, or all simulated."""
        network = self.network(reality=False)
        (first, *later), (old_first, *old_later) = network.matrices(network.weights), teacher.matrices(teacher.weights)
        first[:-1] = old_first[:-2]
        first[-1] = old_first[-1] + real * old_first[-2]
        for matrix, old in zip(later, old_later, strict=True):
            matrix[:] = old
        return network
