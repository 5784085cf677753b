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
from .inputs import Inputs, degraded
from .schedule import Plan, Shuffler, make_trainer, randomise, together, train_committee

DROP_RATE, NOISE_RATE = 0.25, 0.1
EXPERT_DECAY = 1.0
STUDENT_RATE = 0.2
STUDENT_SHARE = 0.6  # of the committee's rounds
DRAWS = 7  # from the committee's p(z), beside the one true redshift


@dataclass(frozen=True)
class Round:
    """Galaxies for the student, with the random numbers that turn the committee's p(z) into draws."""

    spectra: Spectra
    inputs: np.ndarray
    matches: np.ndarray | None
    strata: np.ndarray
    normal: np.ndarray

    def targets(self, teachers: dict[Any, float], blocks: slice) -> np.ndarray:
        """Tiles of the draws and the true redshift, for these blocks."""
        rows, examples = slice(BLOCK * blocks.start, BLOCK * blocks.stop), kernels.Examples(self.inputs[blocks])
        blend = np.concatenate([teacher.mixture(examples, rows.stop - rows.start) for teacher in teachers], axis=1)
        blend[0] *= np.repeat(np.array(list(teachers.values()), np.float32), len(blend[0]) // len(teachers))[:, None]
        draws = kernels.mixture_draws(blend, self.strata[:, rows].copy(), self.normal[:, rows].copy())
        return to_tiles(np.vstack([draws, self.spectra.z[rows]]))


@dataclass
class MixtureTrainer:
    """`make` builds an empty network, with experts for the clusters at the redshifts given."""

    data: TrainingData
    inputs: Inputs
    make: Callable[[np.ndarray], Any]
    z_scale: float

    def __post_init__(self) -> None:
        self.plan = Plan.of(len(self.data.training.galaxy_weights))  # repeats add little to learn from
        (self._rng,) = self.data.rng.spawn(1)  # only for the task that prepares a round
        self._deck = Shuffler(len(self.data.training), self._rng)

    def _plain(self, weights: np.ndarray | float = 0) -> Any:
        network = self.make(np.empty(0, np.float32))
        network.weights[:] = weights
        return network

    def _deal(self) -> tuple[Spectra, np.ndarray]:
        spectra = self.data.training.take(self._deck.deal(self.plan.rows))
        return spectra, self.data.bands.tiles(degraded(spectra.photometry, self._rng, DROP_RATE, NOISE_RATE))

    def _new_member(self) -> Any:
        """Its Gaussians start spread over the training redshifts."""
        member = self._plain()
        randomise(member, self.data.rng)
        means = np.split(member.matrices(member.weights)[-1][-1], 3)[1]
        means += np.quantile(self.data.training.z, (np.arange(len(means)) + 0.5) / len(means)) / self.z_scale
        return member

    def committee(self, size: int) -> tuple[dict[Any, float], int]:
        """The networks with their shares, and the rounds for which the held-out galaxies let them train."""
        data, held_out = self.data, self.data.held_out
        tests = kernels.Examples(self.inputs(data.bands.tiles(held_out.photometry)))

        def next_round() -> Any:
            spectra, tiles = self._deal()
            return kernels.Examples(self.inputs(tiles), None, to_tiles(spectra.z), to_tiles(spectra.weights))

        def likelihood(weights: np.ndarray) -> np.ndarray:
            network = self._plain(weights)
            # The floor keeps a few wrong spectra from deciding when to stop.
            return Mixtures(network.mixture(tests, len(held_out))).pdf(held_out.z[:, None])[:, 0] + 1e-3 / self.z_scale

        members = [self._new_member() for _ in range(size)]
        with progress("Training the committee", None, "rounds") as advance:
            schooling = train_committee(
                members, next_round, likelihood, held_out.weights, self.plan, data.rng, data.pool, advance
            )
        share = schooling.averages_share if schooling.averages_share > 0.15 else 0  # less is not worth its time
        averages = dict.fromkeys(map(self._plain, schooling.averages), share / size) if share else {}
        return dict.fromkeys(members, (1 - share) / size) | averages, schooling.rounds

    def distil(self, teachers: dict[Any, float], rounds: int, clusters: Clusters | None, sizes: np.ndarray) -> Any:
        """Continues the first member, with an expert for each cluster of these sizes, on the committee's p(z).

        Most targets are draws, not true redshifts. A galaxy matches the cluster that it helped to form too well, and
        experts taught only the truth come to trust that.
        """
        student = self.make(clusters.redshifts) if clusters else self._plain()
        start = next(iter(teachers)).weights
        student.weights[: len(start)] = start
        decay = np.zeros_like(student.weights)
        if clusters:
            student.experts(decay)[0][:] = EXPERT_DECAY
            # Each starts with a small say: larger for a large cluster, and falling with the galaxy's distance from it.
            biases = student.experts(student.weights)[1]
            biases[:, 0], biases[:, 2], biases[:, 3] = np.log(sizes / 100) - 4, -1, -2
        trainer, plan, pool = make_trainer(student, decay), self.plan, self.data.pool
        blocks = plan.rows // BLOCK

        def deal() -> Round:
            spectra, tiles = self._deal()
            strata = (self._rng.random(plan.rows, np.float32) + np.arange(DRAWS, dtype=np.float32)[:, None]) / DRAWS
            normal = self._rng.standard_normal((DRAWS, plan.rows), np.float32)
            return Round(spectra, self.inputs(tiles), clusters.match(tiles) if clusters else None, strata, normal)

        def teaching(dealt: Round) -> list[Callable[[], Any]]:
            return [partial(dealt.targets, teachers, run) for run in slices(blocks, -(-blocks // 4))]

        # While the student learns one round, the teachers answer the next and the one after is dealt.
        rounds, current = max(round(STUDENT_SHARE * rounds), 8), deal()
        coming, *targets = together(pool, [deal, *teaching(current)])
        with progress("Training the experts", rounds, "rounds") as advance:
            for done in range(rounds):
                weights = to_tiles(current.spectra.weights)
                examples = kernels.Examples(current.inputs, current.matches, np.concatenate(targets), weights)
                rates = STUDENT_RATE * plan.rates(done, rounds)
                learn = partial(trainer.run, examples, plan.batches(self.data.rng), rates)
                current, (_, coming, *targets) = coming, together(pool, [learn, deal, *teaching(coming)])
                advance(1)
        return student
