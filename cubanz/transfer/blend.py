"""Blends the three committees' p(z), in shares that cross-validation chooses, and trains one network to give it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.threads import Pool, slices
from ..assess.metrics import effective_size
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_tiles
from ..learning.calibration import widening
from ..learning.committee import LIKELIHOOD_FLOOR, Teachers, committee_mixture
from ..learning.schedule import make_trainer
from ..pdfs.mixtures import Mixtures
from ..photometry import Photometry, Spectra
from .committees import Fold
from .record import Disagreement
from .teachers import BATCH_BLOCKS, TeacherTrainer, batch_blocks, falling_rates

# Shares are of the committees trained on the simulation, on both, and on the spectra alone, in that order.
PRIOR_SHARES = np.array([0.1, 0.75, 0.15])
PRIOR_GALAXIES = 20  # how many spectra the prior on the shares counts for
BEYOND_SHARES = np.array([0.2, 0.8, 0])  # where no spectra can judge
LEAST_SHARE = 0.03  # less is not worth its time
# Real galaxies differ from simulated ones in ways that no member knows. With no spectra, this brings the 68% intervals
# of the Stripe 82, BOSS, SDSS main, DC2 and JWST training sets nearest to true.
UNCHECKED_WIDENING = 1.1
WIDENING_TRUST = 40  # galaxies' worth of belief that the blend needs no widening
# A simulation is wrong for these objects if it makes their redshifts this much less likely than their histogram does.
WORST_LOSS = 0.7
SUFFICIENT_SHARE = 0.9  # if the spectra alone earn more, a whole committee of them does as well as the blend
DRAWS = 8
STUDENT_STEPS = 2400
STUDENT_RATE = 0.4
RUN_ROWS = 128 * BLOCK
INTERVALS = 16  # of z_phot, for the disagreement: a few to each tomographic bin


def _merged(committees: list[Teachers]) -> Teachers:
    return {network: share / len(committees) for committee in committees for network, share in committee.items()}


def _blended(mixtures: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """One batch of mixtures from several. `shares` has a row for each, with one value or one for each galaxy."""
    batch = np.concatenate(mixtures, axis=1)
    batch[0] *= np.repeat(shares.reshape(len(mixtures), -1), [mixture.shape[1] for mixture in mixtures], axis=0)
    return batch


@dataclass(frozen=True)
class CrossValidation:
    """The blend's `pdfs` for the `spectra`, each from networks that never saw it.

    `simulation_gain` is the mean log likelihood under the simulation alone, less that under the spectra's histogram.
    """

    spectra: Spectra
    pdfs: Mixtures
    shares: np.ndarray
    widening: float
    simulation_gain: float

    @classmethod
    def of(
        cls, simulated: Teachers, folds: list[Fold], spectra: Spectra, calibration: np.ndarray, trainer: TeacherTrainer
    ) -> Self:
        """`calibration` has a weight for each spectrum, with which they are like the target."""
        rows = np.concatenate([fold.held_out for fold in folds])
        spectra = spectra.take(rows)
        parts = []
        for fold, end in zip(folds, np.cumsum([len(fold.held_out) for fold in folds]), strict=True):
            count = len(fold.held_out)
            inputs = trainer.inputs(trainer.bands.tiles(spectra.photometry.take(slice(end - count, end))))
            parts.append([committee_mixture(own, inputs, count) for own in (simulated, fold.joint, fold.alone)])
        mixtures = [_joined(own) for own in zip(*parts, strict=True)]
        floor = LIKELIHOOD_FLOOR / trainer.z_scale
        likelihoods = np.array([Mixtures(batch).pdf(spectra.z[:, None])[:, 0] for batch in mixtures], float) + floor
        like_target = replace(spectra, weights=calibration[rows])
        weights = like_target.weights / like_target.weights.sum() * effective_size(like_target.galaxy_weights)
        shares = PRIOR_SHARES
        for _ in range(50):  # expectation-maximisation
            counts = (
                shares * (likelihoods / (shares @ likelihoods) * weights).sum(axis=1) + PRIOR_GALAXIES * PRIOR_SHARES
            )
            shares = counts / counts.sum()
        shares = np.where(shares < LEAST_SHARE, 0, shares)
        shares /= shares.sum()
        pdfs = Mixtures(_blended(mixtures, shares))
        factor = widening(pdfs, like_target, 1, WIDENING_TRUST, limit=2.5)
        # The entropy of a log-normal distribution of 1 + z stands for that of the histogram.
        logs = np.log1p(spectra.z.astype(float))
        histogram = -np.log(np.sqrt(2 * np.pi * np.e) * max(logs.std(), 0.01)) - logs.mean()
        return cls(
            spectra=spectra,
            pdfs=pdfs.widened(factor),
            shares=shares,
            widening=factor,
            simulation_gain=float(np.average(np.log(likelihoods[0])) - histogram),
        )

    @property
    def spectra_suffice(self) -> bool:
        return bool(self.shares[-1] > SUFFICIENT_SHARE)

    @property
    def simulation_is_wrong(self) -> bool:
        return self.simulation_gain < -WORST_LOSS


def _joined(batches: tuple[np.ndarray, ...]) -> np.ndarray:
    """The galaxies of all these batches. Those with fewer parts repeat theirs, so that all have as many."""
    parts = np.lcm.reduce([batch.shape[1] for batch in batches])
    tiled = [np.tile(batch, (1, parts // batch.shape[1], 1)) for batch in batches]
    for batch in tiled:
        batch[0] /= batch[0].sum(axis=0)
    return np.concatenate(tiled, axis=2)


@dataclass(frozen=True)
class Blend:
    """The committees, with their shares and widening where there are spectra and beyond.

    `support` gives each galaxy a number from 1, among the spectra, to 0, far from them.
    """

    committees: list[Teachers]
    shares: np.ndarray
    widening: float
    beyond_shares: np.ndarray
    support: Callable[[Photometry], np.ndarray]

    @classmethod
    def unchecked(cls, simulated: Teachers, joint: Teachers) -> Self:
        """For no spectra, or too few to hold any out."""
        shares = BEYOND_SHARES if joint else np.array([1.0, 0, 0])
        return cls([simulated, joint, {}], shares, UNCHECKED_WIDENING, shares, lambda galaxies: np.zeros(len(galaxies)))

    @classmethod
    def checked(
        cls,
        simulated: Teachers,
        folds: list[Fold],
        validation: CrossValidation,
        support: Callable[[Photometry], np.ndarray],
    ) -> Self:
        committees = [simulated, _merged([fold.joint for fold in folds]), _merged([fold.alone for fold in folds])]
        return cls(committees, validation.shares, validation.widening, BEYOND_SHARES, support)

    def draws(self, photometry: Photometry, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Planes of DRAWS redshifts from each galaxy's blended p(z), given its input tiles."""
        count = len(photometry)
        support = self.support(photometry)
        shares = np.outer(self.shares, support) + np.outer(self.beyond_shares, 1 - support)
        handed_over = shares[2] * (1 - support)  # the spectra alone fail soonest
        shares[1] += handed_over
        shares[2] -= handed_over
        used = np.flatnonzero(shares.any(axis=1))
        batch = _blended([committee_mixture(self.committees[at], inputs, count) for at in used], shares[used])
        batch[2] *= support * self.widening + (1 - support) * UNCHECKED_WIDENING
        strata = (rng.random(count, np.float32) + np.arange(DRAWS, dtype=np.float32)[:, None]) / DRAWS
        return kernels.mixture_draws(batch, strata, rng.standard_normal((DRAWS, count), np.float32))

    def disagreement(self, photometry: Photometry, trainer: TeacherTrainer) -> Disagreement:
        """How the networks that answer beyond the spectra differ, for galaxies like these."""
        count = len(photometry)
        inputs = trainer.inputs(trainer.bands.tiles(photometry))
        shares = {
            network: share * part
            for committee, share in zip(self.committees, self.beyond_shares, strict=True)
            for network, part in committee.items()
            if share
        }
        mixtures = [committee_mixture({network: 1.0}, inputs, count) for network in shares]
        parts = np.array(list(shares.values()))
        means = np.array([Mixtures(batch).mean() for batch in mixtures], float)
        offsets = np.sqrt(parts)[:, None] * (means - parts @ means)
        z_phot = Mixtures(_blended(mixtures, parts)).quantile(0.5)
        cuts = np.unique(np.quantile(z_phot.astype(float), np.arange(1, INTERVALS) / INTERVALS).round(2))
        members = np.searchsorted(cuts, z_phot) == np.arange(len(cuts) + 1)[:, None]
        support = self.support(photometry)
        resting = members * (1 - support)
        covered = members * (support > 0)
        # Each denominator has one galaxy more: it has no offset, and rests wholly on the simulation.
        return Disagreement(
            cuts=cuts,
            offsets=np.einsum("ig,ng->in", resting, offsets) / (resting.sum(axis=1, keepdims=True) + 1),
            reliance=1 - (members * support).sum(axis=1) / (covered.sum(axis=1) + 1),
        )

    def distil(
        self, photometry: Photometry, trainer: TeacherTrainer, rng: np.random.Generator, pool: Pool
    ) -> kernels.MixtureNetwork:
        """One network that gives the blend's p(z) for galaxies like these, which are in random order."""

        def label(task: tuple[slice, np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
            rows, rng = task
            some = photometry.take(rows)
            inputs = trainer.inputs(trainer.bands.tiles(some))
            return inputs, to_tiles(self.draws(some, inputs, rng))

        runs = slices(len(photometry) // BLOCK * BLOCK, RUN_ROWS)
        labelled = pool.map(label, zip(runs, rng.spawn(len(runs)), strict=True))
        inputs, targets = (np.concatenate(part) for part in zip(*labelled, strict=True))
        student = trainer.network(next(iter(self.committees[1] or self.committees[0])).weights, reality=False)
        examples = kernels.Examples(inputs, None, targets, np.ones((len(inputs), 1, BLOCK), np.float32))
        batches = batch_blocks(len(inputs), STUDENT_STEPS, BATCH_BLOCKS, rng)
        make_trainer(student).run(examples, batches, falling_rates(STUDENT_STEPS, STUDENT_RATE))
        return student
