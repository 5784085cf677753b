"""Trains a committee of dense networks for as long as held-out galaxies improve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._util.threads import Pool
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK

MUON_RATE, ADAM_RATE, DECAY = 0.04, 0.005, 0.05
WARM_UP_STEPS = 20
ROUND_ROWS = 32_768
PATIENCE = 6  # passes without a gain
LEAST_GAIN = 0.002
COOLING = 0.6  # the rounds in which the learning rate falls to zero, as a share of those before


@dataclass(frozen=True)
class Plan:
    """A round is one pass over the training set, or a part of one if the set is large."""

    blocks: int  # in each batch
    steps: int  # in each round
    rounds: int  # at most, before cooling
    rounds_in_pass: float

    @classmethod
    def of(cls, rows: int) -> Self:
        blocks = 1 if rows < 600 else 2 if rows < 4000 else 4 if rows < 8000 else 8 if rows < 100_000 else 16
        steps = max(-(-min(rows, ROUND_ROWS) // (blocks * BLOCK)), 8)
        rounds_in_pass = max(rows / ROUND_ROWS, 1)
        passes = np.clip(60 * (10_000 / rows) ** 0.6, 3, 60)  # a larger set needs fewer
        return cls(blocks, steps, int(passes * rounds_in_pass), rounds_in_pass)

    @property
    def rows(self) -> int:
        return self.steps * self.blocks * BLOCK

    def batches(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.steps * self.blocks).astype(np.int32).reshape(self.steps, self.blocks)

    def rates(self, done: int, falling: int = 0, warm: bool = False) -> np.ndarray:
        """Shares of the learning rate in the round after `done`: rising at first, or falling over so many rounds."""
        steps = done * self.steps + np.arange(self.steps)
        rates = np.ones(self.steps) if warm else (steps + 1) / WARM_UP_STEPS
        return np.minimum(rates, 1 - steps / (falling * self.steps) if falling else 1).astype(np.float32)


class Shuffler:
    """Deals row numbers in random order, and shuffles again when it runs out."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self._rows, self._rng, self._left = rows, rng, np.empty(0, int)

    def deal(self, count: int) -> np.ndarray:
        while len(self._left) < count:
            self._left = np.concatenate([self._left, self._rng.permutation(self._rows)])
        dealt, self._left = self._left[:count], self._left[count:]
        return dealt


def randomise(network: Any, rng: np.random.Generator) -> None:
    for matrix in network.matrices(network.weights):
        matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix) - 1)


def make_trainer(network: Any, decay: np.ndarray | None = None) -> Any:
    """The hidden layers decay. `decay` gives that of any other weights."""
    decay = np.zeros_like(network.weights) if decay is None else decay
    for matrix in network.matrices(decay)[:-1]:
        matrix[:-1] = DECAY
    return kernels.Trainer(network, decay, MUON_RATE, ADAM_RATE)


def together(pool: Pool, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return pool.map(lambda task: task(), tasks)


@dataclass(frozen=True)
class Schooling:
    """Cooling sharpens networks, but on few or noisy data the running averages before it are better."""

    rounds: int  # before cooling
    averages: list[np.ndarray]  # each member's weights at the best round
    averages_share: float  # in the blend with the cooled members that suits the held-out galaxies best


def train_committee(
    members: Sequence[Any],
    next_round: Callable[[], Any],
    likelihood: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    pool: Pool,
    advance: Callable[[int], object],
) -> Schooling:
    """Trains the networks in place.

    `next_round` gives fresh `Examples`, and runs beside the training. `likelihood` takes a network's flat weights and
    gives that of each held-out galaxy, whose `weights` these are. It is shown a running average of each member's
    weights, which foretells what cooling will give.
    """
    trainers, examples = [make_trainer(member) for member in members], next_round()

    def train(trainer: Any, examples: Any, batches: np.ndarray, rates: np.ndarray, averaging: float) -> Any:
        trainer.run(examples, batches, rates, averaging)
        return likelihood(trainer.average) if averaging else None

    def run_round(rates: np.ndarray, averaging: float) -> list[Any]:
        nonlocal examples
        tasks = [partial(train, trainer, examples, plan.batches(rng), rates, averaging) for trainer in trainers]
        *results, examples = together(pool, [*tasks, next_round])
        advance(1)
        return results

    def loss(likelihoods: np.ndarray) -> float:
        return float(-np.average(np.log(likelihoods), weights=weights))

    least, best, done = np.inf, 0, 0
    while done < plan.rounds and done - best < PATIENCE * plan.rounds_in_pass:
        memory = np.clip((done + 1) / 5, 0.3, 2) * plan.steps
        latest = np.mean(run_round(plan.rates(done), 1 / memory), axis=0)
        done += 1
        if loss(latest) < least - LEAST_GAIN or not best:
            least, best, averaged = loss(latest), done, latest
            averages = [np.array(trainer.average) for trainer in trainers]
    cooling = max(round(COOLING * done), 2)
    for step in range(cooling):
        run_round(plan.rates(step, cooling, warm=True), 0)
    cooled, shares = np.mean([likelihood(member.weights) for member in members], axis=0), np.linspace(0.05, 0.95, 19)
    evidence = -len(weights) * np.array([loss(share * averaged + (1 - share) * cooled) for share in shares])
    return Schooling(done, averages, float(np.average(shares, weights=np.exp(evidence - evidence.max()))))
