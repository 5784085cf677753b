"""Trains a committee of dense networks for as long as held-out galaxies improve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._util.threads import Pool
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK

# Muon's steps have unit singular values whatever the data, so one rate and one decay suit every catalogue.
MUON_RATE = 0.04
ADAM_RATE = 0.005
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 20  # about the memory of the optimisers' momentum
ROUND_ROWS = 32_768  # bounds the memory of a round's examples
PATIENCE = 6  # passes without a gain; the held-out loss is too noisy to judge on fewer
LEAST_GAIN = 0.002  # in mean log likelihood; less does not show in any score
DECAY_SHARE = 0.6  # the rounds in which the learning rate falls to zero, as a share of those before
# Training sets below each size get batches of so many blocks. Small sets need many steps, and large ones few.
BATCH_BLOCKS = ((600, 1), (4000, 2), (8000, 4), (100_000, 8), (np.inf, 16))
FEWEST_STEPS = 8  # in a round, so that judging it costs less than training it
MOST_PASSES = 60  # over 10,000 rows or fewer; a larger set needs fewer, down to FEWEST_PASSES
FEWEST_PASSES = 3


@dataclass(frozen=True)
class Plan:
    """A round is one pass over the training set, or a part of one if the set is large."""

    blocks: int  # in each batch
    steps: int  # in each round
    rounds: int  # at most, before the learning rate decays
    rounds_in_pass: float

    @classmethod
    def of(cls, rows: int) -> Self:
        """The plan for a training set of so many rows."""
        blocks = next(blocks for below, blocks in BATCH_BLOCKS if rows < below)
        steps = max(-(-min(rows, ROUND_ROWS) // (blocks * BLOCK)), FEWEST_STEPS)
        rounds_in_pass = max(rows / ROUND_ROWS, 1)
        passes = np.clip(MOST_PASSES * (10_000 / rows) ** 0.6, FEWEST_PASSES, MOST_PASSES)
        return cls(blocks=blocks, steps=steps, rounds=int(passes * rounds_in_pass), rounds_in_pass=rounds_in_pass)

    @property
    def rows(self) -> int:
        """In each round."""
        return self.steps * self.blocks * BLOCK

    def batches(self, rng: np.random.Generator) -> np.ndarray:
        """The blocks of each step of a round, in random order."""
        return rng.permutation(self.steps * self.blocks).astype(np.int32).reshape(self.steps, self.blocks)

    def rates(self, done: int, falling: int = 0, warm: bool = False) -> np.ndarray:
        """The share of the learning rate for each step of the round after `done`.

        It rises at first, unless the optimiser is `warm`. It falls to zero over `falling` rounds, if that is given.
        """
        steps = done * self.steps + np.arange(self.steps)
        rates = np.ones(self.steps) if warm else (steps + 1) / WARM_UP_STEPS
        return np.minimum(rates, 1 - steps / (falling * self.steps) if falling else 1).astype(np.float32)


class Shuffler:
    """Gives row numbers in random order, and shuffles again when it runs out."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self._rows = rows
        self._rng = rng
        self._left = np.empty(0, int)

    def take(self, count: int) -> np.ndarray:
        """The next `count` row numbers."""
        while len(self._left) < count:
            self._left = np.concatenate([self._left, self._rng.permutation(self._rows)])
        taken, self._left = np.split(self._left, [count])
        return taken


def randomise(network: kernels.Network, rng: np.random.Generator) -> None:
    """Gives a network its starting weights."""
    for matrix in network.matrices(network.weights):
        matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix) - 1)


def make_trainer(network: kernels.Network, decay: np.ndarray | None = None) -> kernels.Trainer:
    """The network's optimiser. Its hidden layers decay, and `decay` gives that of any other weights."""
    decay = np.zeros_like(network.weights) if decay is None else decay
    for matrix in network.matrices(decay)[:-1]:
        matrix[:-1] = WEIGHT_DECAY
    return kernels.Trainer(network, decay, MUON_RATE, ADAM_RATE)


def together(pool: Pool, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    """The result of each task, run side by side."""
    return pool.map(lambda task: task(), tasks)


@dataclass(frozen=True)
class EarlyStop:
    """Where the held-out galaxies stopped a committee's training."""

    rounds: int  # before the learning rate decayed
    averages: list[np.ndarray]  # the running average of each member's weights, at the best round
    likelihoods: np.ndarray  # of each held-out galaxy under those averages


def train_committee(
    members: Sequence[kernels.Network],
    next_round: Callable[[], kernels.Examples],
    likelihood: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    pool: Pool,
    advance: Callable[[int], object],
) -> EarlyStop:
    """Trains the networks in place at a constant learning rate until they stop gaining, and then decays it.

    `next_round` gives fresh examples, and runs beside the training. `likelihood` takes a network's flat weights and
    gives that of each held-out galaxy, whose `weights` these are. It is shown a running average of each member's
    weights, which predicts what the decay will give.
    """
    trainers = [make_trainer(member) for member in members]
    examples = next_round()

    def train(
        trainer: kernels.Trainer, examples: kernels.Examples, batches: np.ndarray, rates: np.ndarray, averaging: float
    ) -> np.ndarray | None:
        trainer.run(examples, batches, rates, averaging)
        return likelihood(trainer.average) if averaging else None

    def run_round(rates: np.ndarray, averaging: float) -> list[Any]:
        nonlocal examples
        tasks = [partial(train, trainer, examples, plan.batches(rng), rates, averaging) for trainer in trainers]
        *results, examples = together(pool, [*tasks, next_round])
        advance(1)
        return results

    least_loss = np.inf
    best_round = done = 0
    while done < plan.rounds and done - best_round < PATIENCE * plan.rounds_in_pass:
        memory = np.clip((done + 1) / 5, 0.3, 2) * plan.steps  # a fifth of the steps so far, up to two rounds
        latest = np.mean(run_round(plan.rates(done), 1 / memory), axis=0)
        done += 1
        loss = float(-np.average(np.log(latest), weights=weights))
        if loss < least_loss - LEAST_GAIN or not best_round:
            least_loss = loss
            best_round = done
            likelihoods = latest
            averages = [np.array(trainer.average) for trainer in trainers]
    falling = max(round(DECAY_SHARE * done), 2)
    for step in range(falling):
        run_round(plan.rates(step, falling, warm=True), 0)
    return EarlyStop(rounds=done, averages=averages, likelihoods=likelihoods)


def averages_share(stop: EarlyStop, final: np.ndarray, weights: np.ndarray) -> float:
    """The running averages' share in a blend with the final members, whose held-out likelihoods are `final`.

    It is the posterior mean. On few or noisy data, the averages are the better.
    """
    shares = np.linspace(0.05, 0.95, 19)
    logs = [np.average(np.log(share * stop.likelihoods + (1 - share) * final), weights=weights) for share in shares]
    evidence = len(weights) * np.array(logs, float)
    return float(np.average(shares, weights=np.exp(evidence - evidence.max())))
