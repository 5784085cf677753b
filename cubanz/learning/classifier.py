"""A committee that tells two classes apart, from any numeric features. NaN is a missing value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._util.messages import progress
from .._util.model_checks import require, require_array
from .._util.threads import Pool
from ..kernels.loader import kernels
from ..kernels.tiles import to_tiles
from .inputs import SAMPLE_ROWS, Inputs
from .magnitudes import regressor
from .schedule import Plan, Shuffler, averages_share, make_trainer, randomise, train_committee

SOFT_LIMIT = 4  # in units of a feature's spread; a wild value then cannot rule the first layer
DROP_RATE = 0.05  # the share of examples that lose a feature, so that a missing one does little harm
SUREST = 1e-5  # no probability is nearer than this to 0 or 1
STUDENT_ROWS = 65_536
STUDENT_PASSES = 8
MOST_STEP = 0.3  # of the way to another object; nearer steps show the student too little of the boundary


@dataclass(frozen=True)
class LabelledRows:
    """`planes` has a row for each feature. `labels` are 0 or 1."""

    planes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.planes[:, rows], self.labels[rows], self.weights[rows])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + 0.5 * np.tanh(logits / 2), SUREST, 1 - SUREST)


def _spread(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median, and half the range of its central 68%."""
    known = [plane[~np.isnan(plane)] for plane in planes]
    low, centre, high = np.array(
        [np.percentile(values, [16, 50, 84]) if len(values) else [0, 0, 0] for values in known]
    ).T
    fallback = [float(np.ptp(values)) / 2 or 1 if len(values) else 1 for values in known]
    return centre, np.where(high - low > 1e-20, (high - low) / 2, fallback)


def _close_pairs(planes: np.ndarray) -> list[tuple[int, int]]:
    """Features that vary less in their difference than alone, as two magnitudes do. Each takes its closest three."""
    planes = planes[:, :2000]  # enough for a percentile, since the time grows as the features squared
    pairs = set()
    scale = _spread(planes)[1]
    for a, plane in enumerate(planes):
        closeness = _spread(plane - planes)[1] / np.minimum(scale, scale[a])
        closeness[a] = np.inf
        pairs |= {
            (min(a, b), max(a, b)) for b in np.argsort(closeness, kind="stable")[:3].tolist() if closeness[b] < 0.8
        }
    return sorted(pairs)


@dataclass(frozen=True)
class Classifier:
    """Its inputs are each feature, its asinh (for long tails), whether it is missing, and close pairs' differences."""

    softening: np.ndarray
    inputs: Inputs
    hidden: tuple[int, ...]
    weights: np.ndarray  # a row for each member
    shares: np.ndarray
    sharpness: float  # multiplies each logit

    def __post_init__(self) -> None:
        require_array("softening", self.softening, np.float32, None)
        require_array("the committee", self.weights, np.float32, None, None)
        require_array("the committee's shares", self.shares, np.float32, len(self.weights))
        self.inputs.require_within(3 * len(self.softening))
        require(
            (self.softening > 0).all() and self.hidden and self._members and self.sharpness > 0,
            "the committee is unsound",
        )

    @cached_property
    def _members(self) -> list[kernels.Regressor]:
        return [regressor((len(self.inputs), *self.hidden), "gate", row) for row in self.weights]

    def logits(self, planes: np.ndarray) -> np.ndarray:
        examples = kernels.Examples(_scaled(self.inputs, planes, self.softening))
        return np.array([member.outputs(examples, planes.shape[1]) for member in self._members])

    def probabilities(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The committee's probability of class 1, and the standard deviation of its members'."""
        votes = _sigmoid(self.sharpness * self.logits(planes))
        mean: Any = sum(share * vote for share, vote in zip(self.shares, votes, strict=True))
        return mean, np.sqrt(sum(share * (vote - mean) ** 2 for share, vote in zip(self.shares, votes, strict=True)))

    @classmethod
    def fit(
        cls,
        training: LabelledRows,
        held_out: LabelledRows,
        hidden: tuple[int, ...],
        size: int,
        rng: np.random.Generator,
        pool: Pool,
        most_rounds: int | None = None,
        pairs: list[tuple[int, int]] | None = None,
    ) -> Self:
        """Trains `size` networks with these `hidden` layers. `pairs` names the features whose differences matter."""
        sample = training.planes[:, :SAMPLE_ROWS]
        softening = np.array(
            [np.percentile(v, 10) if len(v := np.abs(p[np.abs(p) > 1e-20])) else 1 for p in sample], np.float32
        )
        count = len(sample)
        pairs = _close_pairs(sample) if pairs is None else pairs
        derived = np.vstack([_derived(sample, softening)[: 2 * count], *(sample[a] - sample[b] for a, b in pairs)])
        centre, scale = _spread(derived)
        inputs = Inputs.scaled([(k, -1) for k in range(2 * count)] + pairs, centre, scale, SOFT_LIMIT)
        inputs += Inputs.scaled([(2 * count + k, -1) for k in range(count)])
        sizes = (len(inputs), *hidden)
        plan = Plan.of(len(training.labels))
        plan = replace(plan, rounds=min(plan.rounds, most_rounds or plan.rounds))
        (own_rng,) = rng.spawn(1)  # only for the task that prepares a round
        shuffler = Shuffler(len(training.labels), own_rng)
        tests = kernels.Examples(_scaled(inputs, held_out.planes, softening))
        signs = 2 * held_out.labels - 1

        def next_round() -> kernels.Examples:
            batch = training.take(shuffler.take(plan.rows))
            _lose_features(batch.planes, own_rng)
            return kernels.Examples(
                _scaled(inputs, batch.planes, softening), None, to_tiles(batch.labels), to_tiles(batch.weights)
            )

        def likelihood(weights: np.ndarray) -> np.ndarray:
            return _sigmoid(signs * regressor(sizes, "gate", weights).outputs(tests, len(signs)))

        members = [regressor(sizes, "gate", logistic=True) for _ in range(size)]
        for member in members:
            randomise(member, rng)
        with progress("Training the classifier", None, "rounds") as advance:
            stop = train_committee(members, next_round, likelihood, held_out.weights, plan, rng, pool, advance)
        final = np.mean([likelihood(member.weights) for member in members], axis=0)
        share = averages_share(stop, final, held_out.weights)
        return cls(
            softening=softening,
            inputs=inputs,
            hidden=hidden,
            weights=np.array([member.weights for member in members] + stop.averages),
            shares=(np.repeat([1 - share, share], size) / size).astype(np.float32),
            sharpness=1.0,
        ).calibrated(held_out)

    def distilled(self, planes: np.ndarray, rng: np.random.Generator) -> Self:
        """One network that learns the committee's probabilities, at and between the objects of these planes."""
        start, end = (planes[:, rng.integers(planes.shape[1], size=STUDENT_ROWS)] for _ in range(2))
        steps = MOST_STEP * rng.random(STUDENT_ROWS, np.float32) ** 2
        points = _lose_features(start + steps * np.nan_to_num(end - start), rng)
        labels = to_tiles(self.probabilities(points)[0])
        examples = kernels.Examples(_scaled(self.inputs, points, self.softening), None, labels, np.ones_like(labels))
        student = regressor((len(self.inputs), *self.hidden), "gate", logistic=True)
        randomise(student, rng)
        trainer = make_trainer(student)
        plan = Plan(blocks=8, steps=len(labels) // 8, rounds=STUDENT_PASSES, rounds_in_pass=1)
        for done in range(plan.rounds):
            trainer.run(examples, plan.batches(rng), plan.rates(done, plan.rounds))
        return replace(self, weights=np.array([student.weights]), shares=np.ones(1, np.float32), sharpness=1.0)

    def calibrated(self, held_out: LabelledRows) -> Self:
        """With the sharpness that held-out objects favour. Few mistakes among them tell little, so it stays near 1."""
        logits = (2 * held_out.labels - 1) * self.logits(held_out.planes)
        choices = np.linspace(-0.7, 0.7, 29)  # logs of the sharpness, with a prior of 0 ± 0.15
        fits = [
            (held_out.weights * np.log((self.shares[:, None] * _sigmoid(np.exp(c) * logits)).sum(0))).sum()
            for c in choices
        ]
        return replace(self, sharpness=float(np.exp(choices[np.argmax(fits - 0.5 * (choices / 0.15) ** 2)])))


def _lose_features(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes the planes in place: DROP_RATE of the objects lose one feature."""
    losing = np.flatnonzero(rng.random(planes.shape[1]) < DROP_RATE)
    planes[rng.integers(len(planes), size=len(losing)), losing] = np.nan
    return planes


def _derived(planes: np.ndarray, softening: np.ndarray) -> np.ndarray:
    return np.vstack([planes, np.arcsinh(planes / softening[:, None]), np.isnan(planes)])


def _scaled(inputs: Inputs, planes: np.ndarray, softening: np.ndarray) -> np.ndarray:
    scaled = inputs(to_tiles(_derived(planes, softening)))
    scaled[np.isnan(scaled)] = 0
    return scaled
