"""The dense kernels against NumPy, and their gradients against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from cubanz.kernels.loader import kernels
from cubanz.kernels.tiles import to_tiles
from cubanz.learning.schedule import make_trainer, randomise

Z_SCALE, DELTA_Z = 0.2, 0.025


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 9))
def test_matmul(rows, depth, sixteens):
    rng = np.random.default_rng(rows)
    a, b = rng.normal(size=(rows, depth)).astype("f4"), rng.normal(size=(depth, 16 * sixteens)).astype("f4")
    c = np.empty((rows, 16 * sixteens), "f4")
    kernels.matmul(a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=1e-4)


def gate(x):
    t = np.clip(0.3 * x, -1, 1)
    return x * (0.5 + 0.75 * t - 0.25 * t**3)


class Problem:
    def __init__(self, rows, hidden, gaussians, clusters):
        rng = np.random.default_rng(rows)
        self.rows, self.z = rows, rng.uniform(0.2, 0.5, clusters).astype("f4")
        self.network = kernels.MixtureNetwork([7, *hidden], gaussians, Z_SCALE, self.z, DELTA_Z)
        randomise(self.network, rng)
        readouts, biases = self.network.experts(self.network.weights)
        readouts[..., : hidden[-1]], biases[:] = (
            rng.normal(0, 0.3, (clusters, 2, hidden[-1])),
            rng.normal(0, 0.5, biases.shape),
        )
        self.network.matrices(self.network.weights)[-1][-1, gaussians : 2 * gaussians] += 1.5
        self.x, self.targets = rng.normal(size=(7, rows)), rng.uniform(0.2, 0.5, (2, rows))
        self.weights = rng.uniform(0.5, 1.5, rows)
        self.matches = np.vstack([rng.uniform(0, 3, (4, rows)), rng.integers(max(clusters, 1), size=(5, rows))])
        self.examples = kernels.Examples(*map(to_tiles, (self.x, self.matches, self.targets, self.weights)))

    def mixture(self, flat):
        *layers, last = self.network.matrices(flat)
        hidden = self.x.T
        for matrix in layers:
            hidden = gate(hidden @ matrix[:-1] + matrix[-1])
        logit, mean, width = np.split((hidden @ last[:-1] + last[-1]).T, 3)
        parts = [softmax(logit, axis=0), Z_SCALE * mean, Z_SCALE * (0.005 + 0.5 * np.logaddexp(0, width))]
        readouts, biases = self.network.experts(flat)
        for rank in range(min(len(self.z), 4)):
            which = self.matches[4 + rank].astype(int)
            say, offset = np.einsum("gkh,gh->kg", readouts[which][..., : hidden.shape[1]], hidden)
            bias, z = biases[which].T, self.z[which]
            expert = [
                np.exp(say + bias[0] + bias[3] * np.log1p(self.matches[rank])),
                z + DELTA_Z * (offset + bias[1]),
                (1 + z) * (0.008 + DELTA_Z * np.logaddexp(0, bias[2])),
            ]
            parts = [np.vstack(pair) for pair in zip(parts, expert, strict=True)]
        return np.array([parts[0] / parts[0].sum(axis=0), *parts[1:]])

    def loss(self, flat):
        weight, mean, width = self.mixture(flat)
        return -sum(self.weights @ np.log((weight * norm.pdf(z, mean, width)).sum(axis=0)) for z in self.targets) / 2


SHAPES = [(1, [16], 1, 0), (63, [5, 33], 3, 2), (64, [48, 48], 8, 9), (65, [64, 17, 20], 4, 4), (129, [80], 16, 0)]


@pytest.mark.parametrize("shape", SHAPES)
def test_mixture_network(shape):
    problem = Problem(*shape)
    expected = problem.mixture(problem.network.weights.astype(float))
    np.testing.assert_allclose(problem.network.mixture(problem.examples, problem.rows), expected, rtol=1e-4, atol=1e-6)


def assert_gradient(network, examples, loss):
    flat, gradient = network.weights.astype(float), np.zeros_like(network.weights)
    assert network.total_loss(examples, gradient) == pytest.approx(loss(flat), rel=1e-4, abs=1e-4)
    rng, used = np.random.default_rng(0), np.flatnonzero(flat)
    for index in np.concatenate([rng.choice(used, 50), used[-20:]]):
        step = 1e-5 * (np.arange(len(flat)) == index)
        assert gradient[index] == pytest.approx((loss(flat + step) - loss(flat - step)) / 2e-5, rel=2e-3, abs=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_mixture_gradient(shape):
    problem = Problem(*shape)
    assert_gradient(problem.network, problem.examples, problem.loss)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_first_step_is_muon_on_matrices_and_adam_elsewhere(shape):
    problem = Problem(*shape)
    network = problem.network
    before, gradient = network.weights.copy(), np.zeros_like(network.weights)
    network.total_loss(problem.examples, gradient)
    trainer = kernels.Trainer(network, np.zeros_like(before), 0.1, 0.01)
    trainer.run(problem.examples, np.arange(-(-problem.rows // 64), dtype="i4")[None], np.ones(1, "f4"))
    *steps, last_step = network.matrices(before - network.weights)
    *slopes, last_slope = network.matrices(gradient)
    clear = np.abs(last_slope) > 0.05
    np.testing.assert_allclose(last_step[clear], 0.01 * np.sign(last_slope[clear]), rtol=1e-2)
    left, values, right = np.linalg.svd(slopes[0][:-1], full_matrices=False)
    along = np.diag(left.T @ steps[0][:-1] @ right.T)[values > 0.05 * values[0]]
    assert along.max() / along.min() < 1.3 and along.min() > 0.08


def test_training_lowers_the_loss_and_survives_a_nan():
    problem = Problem(128, [32, 32], 4, 5)
    start, trainer = problem.network.total_loss(problem.examples), make_trainer(problem.network)
    batches = np.tile(np.int32([0, 1]), (100, 1))
    trainer.run(problem.examples, batches, np.linspace(1, 0, 100, dtype="f4"), 0.1)
    assert problem.network.total_loss(problem.examples) < start - 50
    trained = problem.network.weights.copy()
    problem.x[0, 0] = np.nan
    spoilt = kernels.Examples(*map(to_tiles, (problem.x, problem.matches, problem.targets, problem.weights)))
    trainer.run(spoilt, batches[:1], np.ones(1, "f4"))
    np.testing.assert_array_equal(problem.network.weights, trained)
