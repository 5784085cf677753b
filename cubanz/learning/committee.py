"""Trains the default method's networks: a committee, and then one network with experts that learns its p(z)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._util.messages import progress
from .._util.threads import slices
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_tiles
from ..pdfs.mixtures import Mixtures
from ..photometry import Spectra
from .clusters import Clusters
from .data import TrainingData
from .inputs import Inputs, band_tiles, degraded
from .schedule import Plan, Shuffler, averages_share, make_trainer, randomise, together, train_committee

DROP_RATE = 0.25  # the share of examples that lose bands, so that p(z) stays true for such galaxies
NOISE_RATE = 0.1  # the share that get more noise, likewise
EXPERT_DECAY = 1.0  # an expert sees few galaxies, so it needs far more than the hidden layers
STUDENT_RATE = 0.2  # of the committee's learning rate, since the student starts from a trained member
STUDENT_SHARE = 0.4  # of the committee's rounds, for the same reason; half as many again gain 0.02 in CDE loss
FEWEST_STUDENT_ROUNDS = 8
DRAWS = 7  # from the committee's p(z), beside the one true redshift
LIKELIHOOD_FLOOR = 1e-3  # over z_scale; keeps a few wrong spectra from deciding when to stop

Teachers = dict[kernels.MixtureNetwork, float]  # with each one's share of p(z)


def committee_mixture(teachers: Teachers, inputs: np.ndarray, rows: int) -> np.ndarray:
    """A batch of mixtures that holds every teacher's Gaussians, for the galaxies in these input tiles."""
    examples = kernels.Examples(inputs)
    batch = np.concatenate([teacher.mixture(examples, rows) for teacher in teachers], axis=1)
    batch[0] *= np.repeat(np.array(list(teachers.values()), np.float32), len(batch[0]) // len(teachers))[:, None]
    return batch


def spread_gaussians(network: kernels.MixtureNetwork, z: np.ndarray, z_scale: float) -> None:
    """Moves a new network's Gaussians to the quantiles of these redshifts."""
    means = np.split(network.matrices(network.weights)[-1][-1], 3)[1]
    means += np.quantile(z, (np.arange(len(means)) + 0.5) / len(means)) / z_scale


@dataclass(frozen=True)
class Round:
    """Galaxies for the student, with the random numbers that turn the committee's p(z) into draws."""

    spectra: Spectra
    inputs: np.ndarray
    matches: np.ndarray | None
    strata: np.ndarray
    normal: np.ndarray

    def targets(self, teachers: Teachers, blocks: slice) -> np.ndarray:
        """Tiles of the draws and the true redshift, for these blocks."""
        rows = slice(BLOCK * blocks.start, BLOCK * blocks.stop)
        blend = committee_mixture(teachers, self.inputs[blocks], rows.stop - rows.start)
        draws = kernels.mixture_draws(blend, self.strata[:, rows].copy(), self.normal[:, rows].copy())
        return to_tiles(np.vstack([draws, self.spectra.z[rows]]))


@dataclass
class MixtureTrainer:
    """`make` builds an empty network, with experts for the clusters at the redshifts given."""

    data: TrainingData
    inputs: Inputs
    make: Callable[[np.ndarray], kernels.MixtureNetwork]
    z_scale: float

    def __post_init__(self) -> None:
        self.plan = Plan.of(len(self.data.training.galaxy_weights))  # repeats add little to learn from
        (self._rng,) = self.data.rng.spawn(1)  # only for the task that prepares a round
        self._shuffler = Shuffler(len(self.data.training), self._rng)

    def _plain(self, weights: np.ndarray | float = 0) -> kernels.MixtureNetwork:
        network = self.make(np.empty(0, np.float32))
        network.weights[:] = weights
        return network

    def _next_spectra(self) -> tuple[Spectra, np.ndarray]:
        spectra = self.data.training.take(self._shuffler.take(self.plan.rows))
        return spectra, self.data.bands.tiles(degraded(spectra.photometry, self._rng, DROP_RATE, NOISE_RATE))

    def _new_member(self) -> kernels.MixtureNetwork:
        member = self._plain()
        randomise(member, self.data.rng)
        spread_gaussians(member, self.data.training.z, self.z_scale)
        return member

    def committee(self, size: int) -> tuple[Teachers, int]:
        """The networks with their shares, and the rounds for which the held-out galaxies let them train."""
        data = self.data
        held_out = data.held_out
        tests = kernels.Examples(self.inputs(data.bands.tiles(held_out.photometry)))

        def next_round() -> kernels.Examples:
            spectra, tiles = self._next_spectra()
            return kernels.Examples(self.inputs(tiles), None, to_tiles(spectra.z), to_tiles(spectra.weights))

        def likelihood(weights: np.ndarray) -> np.ndarray:
            network = self._plain(weights)
            pdfs = Mixtures(network.mixture(tests, len(held_out)))
            return pdfs.pdf(held_out.z[:, None])[:, 0] + LIKELIHOOD_FLOOR / self.z_scale

        members = [self._new_member() for _ in range(size)]
        with progress("Training the committee", None, "rounds") as advance:
            stop = train_committee(
                members, next_round, likelihood, held_out.weights, self.plan, data.rng, data.pool, advance
            )
        final = np.mean([likelihood(member.weights) for member in members], axis=0)
        share = averages_share(stop, final, held_out.weights)
        share = share if share > 0.15 else 0  # less is not worth its time
        averages = dict.fromkeys(map(self._plain, stop.averages), share / size) if share else {}
        return dict.fromkeys(members, (1 - share) / size) | averages, stop.rounds

    def distil(
        self, teachers: Teachers, rounds: int, clusters: Clusters | None, sizes: np.ndarray
    ) -> kernels.MixtureNetwork:
        """Continues the first member, with an expert for each cluster of these sizes, on the committee's p(z).

        Most targets are draws, not true redshifts. A galaxy matches the cluster that it helped to form too well, and
        experts trained only on the truth come to trust that.
        """
        student = self.make(clusters.redshifts) if clusters else self._plain()
        start = next(iter(teachers)).weights
        student.weights[: len(start)] = start
        decay = np.zeros_like(student.weights)
        if clusters:
            student.experts(decay)[0][:] = EXPERT_DECAY
            # Each starts with a small weight: larger for a large cluster, and falling with distance from it.
            biases = student.experts(student.weights)[1]
            biases[:, 0] = np.log(sizes / 100) - 4  # of the logit
            biases[:, 2] = -1  # of the width
            biases[:, 3] = -2  # the logit's slope in log(1 + mu)
        trainer = make_trainer(student, decay)
        plan = self.plan
        pool = self.data.pool
        blocks = plan.rows // BLOCK

        def prepare() -> Round:
            spectra, tiles = self._next_spectra()
            strata = (self._rng.random(plan.rows, np.float32) + np.arange(DRAWS, dtype=np.float32)[:, None]) / DRAWS
            normal = self._rng.standard_normal((DRAWS, plan.rows), np.float32)
            matches = clusters.match(band_tiles(tiles, len(self.data.bands))) if clusters else None
            return Round(spectra, self.inputs(tiles), matches, strata, normal)

        def target_tasks(prepared: Round) -> list[Callable[[], Any]]:
            return [partial(prepared.targets, teachers, run) for run in slices(blocks, -(-blocks // 4))]

        # While the student learns one round, the teachers answer the next and the one after is prepared.
        rounds = max(round(STUDENT_SHARE * rounds), FEWEST_STUDENT_ROUNDS)
        current = prepare()
        coming, *targets = together(pool, [prepare, *target_tasks(current)])
        with progress("Distilling the committee", rounds, "rounds") as advance:
            for done in range(rounds):
                weights = to_tiles(current.spectra.weights)
                examples = kernels.Examples(current.inputs, current.matches, np.concatenate(targets), weights)
                rates = STUDENT_RATE * plan.rates(done, rounds)
                learn = partial(trainer.run, examples, plan.batches(self.data.rng), rates)
                current = coming
                _, coming, *targets = together(pool, [learn, prepare, *target_tasks(current)])
                advance(1)
        return student
