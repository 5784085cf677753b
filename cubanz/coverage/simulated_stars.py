"""Finds stars without labels: a small network learns to tell simulated stars from galaxies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._util.model_checks import require
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_tiles
from ..learning.inputs import MAGNITUDES, MASKS, AsinhTransform, Inputs, degraded
from ..learning.magnitudes import regressor
from ..learning.schedule import Plan, make_trainer, randomise
from ..photometry import Photometry
from ..sed.curves import Curve
from ..sed.stars import point_source_spectra, star_fluxes

FALSE_ALARMS = 0.004  # of held-out galaxies; the coverage flags up to 1.4% more
# Where this share of a catalogue's rows without spectra are found so, stars are common. An object that only some
# galaxies resemble is then more likely a star, so the threshold may fall until MOST_FALSE_ALARMS are flagged.
COMMON_STARS = 0.04
MOST_FALSE_ALARMS = 0.03
FEWEST_UNLABELLED = 200  # fewer cannot show that share
COMMON_TEMPERATURES = (3000, 7000)  # in K: M to F dwarfs, which are nearly all of a survey's stars
RARE_SHARE = 0.1  # how often any other spectrum is drawn, beside one of those
SCATTER = 0.03  # of the flux: a real star lies between the bundled ones, and is a little reddened
# A share of the galaxies are scattered by up to so much, in the log of the flux. Otherwise nothing shows the network
# that a galaxy with one bad measurement, far from both kinds, is no star.
OUTLIER_SHARE = 0.4
OUTLIER_SCATTER = 0.4
UNKNOWN_ERROR = 0.2  # of a band's softening, which is a tenth of a faint object's flux in a catalogue without errors
# These found the most stars in the training set of SDSS's classes, for their time.
HIDDEN = (16, 16)
SOFT_LIMIT = 4
EXAMPLES = 16_384  # of each kind
PASSES = 16
RATE = 1.5
DROP_RATE = 0.1  # the share of examples that lose bands, so that such galaxies are not taken for stars


def stars_like(galaxies: Photometry, fluxes: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> Photometry:
    """For each galaxy, a random star with the same summed flux, errors and unobserved bands.

    `fluxes` are from `star_fluxes`. Each band's `noise` serves where an error is unknown.
    """
    temperatures = np.array([float(name.split()[0]) for name in point_source_spectra().names])
    shares = np.where(temperatures == np.clip(temperatures, *COMMON_TEMPERATURES), 1, RARE_SHARE)
    shape = galaxies.flux.shape
    flux = fluxes.T[:, rng.choice(len(shares), len(galaxies), p=shares / shares.sum())]
    flux = np.where(np.isnan(galaxies.flux), np.nan, flux * np.exp(SCATTER * rng.standard_normal(shape, np.float32)))
    flux *= np.nansum(np.maximum(galaxies.flux, 0), axis=0) / np.maximum(np.nansum(flux, axis=0), 1e-6)
    flux += np.where(galaxies.error > 0, galaxies.error, noise[:, None]) * rng.standard_normal(shape, np.float32)
    return replace(galaxies, flux=np.ascontiguousarray(flux, np.float32))


def _threshold(galaxies: Sequence[np.ndarray], unlabelled: np.ndarray) -> float:
    """From the network's outputs for some sets of galaxies, and for the catalogue's objects without spectra.

    It is never below even odds, however far the galaxies lie from the stars.
    """
    false_alarms = np.geomspace(FALSE_ALARMS, MOST_FALSE_ALARMS, 6)
    limits = np.max([np.quantile(some, 1 - false_alarms, method="weibull") for some in galaxies], axis=0, initial=0)
    found = (unlabelled > limits[:, None]).sum(axis=1) / max(len(unlabelled), 1)
    if len(unlabelled) < FEWEST_UNLABELLED or found[0] < COMMON_STARS:
        return float(limits[0])
    return float(limits[np.argmax(found - 2 * false_alarms)])  # the most stars found, less the galaxies lost


@dataclass(frozen=True)
class SimulatedStars:
    """An object is taken for a star if the network's output, the log of the odds, is above `threshold`."""

    inputs: Inputs
    hidden: tuple[int, ...]
    weights: np.ndarray
    threshold: float

    def __post_init__(self) -> None:
        require(self.hidden and self._network and np.isfinite(self.threshold), "the stars' network is unsound")

    @cached_property
    def _network(self) -> kernels.Regressor:
        return regressor((len(self.inputs), *self.hidden), "gate", self.weights)

    def _outputs(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        return self._network.outputs(kernels.Examples(self.inputs(tiles)), rows)

    def found(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        """Which of the objects in these band tiles are taken for stars."""
        return self._outputs(tiles, rows) > self.threshold

    @classmethod
    def fit(
        cls,
        training: Photometry,
        held_out: Sequence[Photometry],
        unlabelled: Photometry,
        bands: AsinhTransform,
        curves: Sequence[Curve],
        ab_offsets: Sequence[float],
        rng: np.random.Generator,
    ) -> Self:
        """From galaxies in random order. The `held_out` galaxies and the `unlabelled` objects set its threshold."""
        galaxies = degraded(training.take(np.arange(EXAMPLES) % len(training)), rng, DROP_RATE, 0)
        stars = stars_like(galaxies, star_fluxes(curves, ab_offsets), UNKNOWN_ERROR * bands.softening, rng)
        outliers = np.flatnonzero(rng.random(EXAMPLES) < OUTLIER_SHARE)
        scatter = rng.uniform(0, OUTLIER_SCATTER, len(outliers))
        galaxies.flux[:, outliers] *= np.exp(scatter * rng.standard_normal((len(bands), len(outliers))))
        tiles = np.concatenate([bands.tiles(galaxies), bands.tiles(stars)])
        blocks = EXAMPLES // BLOCK
        some = tiles[: blocks // 8]
        inputs = Inputs.robust(bands.group(MAGNITUDES) + bands.colours(), some, len(some) * BLOCK, SOFT_LIMIT)
        inputs += Inputs.scaled(bands.group(MASKS))
        labels = to_tiles(np.repeat([0, 1], EXAMPLES))
        examples = kernels.Examples(inputs(tiles), None, labels, np.ones_like(labels))
        network = regressor((len(inputs), *HIDDEN), "gate", logistic=True)
        randomise(network, rng)
        trainer = make_trainer(network)
        plan = Plan(blocks=4, steps=blocks // 4, rounds=PASSES, rounds_in_pass=1)
        for done in range(PASSES):
            batches = np.hstack([plan.batches(rng), blocks + plan.batches(rng)])
            trainer.run(examples, batches, RATE * plan.rates(done, PASSES))
        finder = cls(inputs, HIDDEN, np.array(network.weights), 0.0)
        outputs = [finder._outputs(bands.tiles(part), len(part)) for part in held_out if len(part)]
        unknown = finder._outputs(bands.tiles(unlabelled), len(unlabelled))
        return replace(finder, threshold=_threshold(outputs, unknown))
