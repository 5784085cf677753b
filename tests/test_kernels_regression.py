import numpy as np
import pytest
from scipy.special import expit
from test_kernels_networks import assert_gradient, gate

from cubanz.kernels.loader import kernels
from cubanz.kernels.tiles import to_tiles
from cubanz.learning.schedule import randomise

ACTIVATIONS = {"gate": gate, "sigmoid": expit, "bipolar": lambda x: (1 - np.exp(-1.5 * x)) / (1 + np.exp(-1.5 * x))}
CASES = [(1, [4], "bipolar"), (63, [10, 10], "sigmoid"), (64, [33, 5], "gate"), (129, [17], "bipolar")]


def network_of(hidden, activation, rng, logistic=False):
    network = kernels.Regressor([6, *hidden], activation, logistic)
    randomise(network, rng)
    network.slope = 1.5 if activation == "bipolar" else 1

    def forward(flat, x):
        *layers, last = network.matrices(flat)
        x = x.T
        for matrix in layers:
            x = ACTIVATIONS[activation](x @ matrix[:-1] + matrix[-1])
        return (x @ last[:-1] + last[-1])[:, 0]

    return network, forward


def propagated(forward, flat, x, slopes, variances):
    """Eqs. 11-12, band by band, by finite differences."""
    steps = 1e-5 * slopes.T[:, :, None]
    return sum(
        ((forward(flat, x + step) - forward(flat, x - step)) / 2e-5) ** 2 * v
        for step, v in zip(steps, variances, strict=True)
    )


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(("rows", "hidden", "activation"), CASES)
def test_outputs_and_gradient(rows, hidden, activation, logistic):
    rng = np.random.default_rng(rows)
    network, forward = network_of(hidden, activation, rng, logistic)
    x, y, w = rng.normal(size=(6, rows)), rng.integers(2, size=rows), rng.random(rows)
    examples = kernels.Examples(to_tiles(x), None, to_tiles(y), to_tiles(w))
    np.testing.assert_allclose(network.outputs(examples, rows), forward(network.weights, x), atol=1e-5)

    def loss(flat):
        out = forward(flat, x)
        return w @ (np.logaddexp(0, out) - y * out if logistic else (out - y) ** 2 / 2)

    assert_gradient(network, examples, loss)


@pytest.mark.parametrize(("rows", "hidden", "activation"), CASES)
def test_propagated_variance(rows, hidden, activation):
    rng = np.random.default_rng(rows)
    network, forward = network_of(hidden, activation, rng)
    x, slopes, bands = rng.normal(size=(6, rows)), rng.normal(size=(6, 5)), rng.random((20, rows))
    reach = np.ascontiguousarray(slopes.T @ network.matrices(network.weights)[0][:-1], "f4")
    found = network.with_variance(kernels.Examples(to_tiles(x)), to_tiles(bands), reach, rows)[1]
    np.testing.assert_allclose(found, propagated(forward, network.weights, x, slopes, bands[10:15]), rtol=1e-3)


def test_descent_follows_the_gradient_and_keeps_the_best():
    rng = np.random.default_rng(0)
    network, _ = network_of([4], "bipolar", rng)
    x = rng.normal(size=(6, 50))
    examples = kernels.Examples(to_tiles(x), None, to_tiles(np.tanh(x[0])), to_tiles(np.ones(50)))
    start, gradient, best = network.weights.copy(), np.zeros_like(network.weights), np.zeros_like(network.weights)
    first = network.total_loss(examples, gradient)
    assert network.descend(examples, 0.005, 1, best, np.inf) == first
    np.testing.assert_allclose(network.weights, start - 0.005 * gradient, atol=1e-6)
    least = network.descend(examples, 0.005, 500, best, first)
    assert network.descend(examples, 50, 20, best, least) <= least < first / 50
    network.weights[:] = best
    assert network.total_loss(examples) <= least


@pytest.mark.parametrize("rows", [1, 64, 65, 300])
def test_clusters_are_weighted_by_inverse_similarity(rows):
    rng = np.random.default_rng(rows)
    network, forward = network_of([3], "bipolar", rng)
    weights = np.array([network_of([3], "bipolar", rng)[0].weights for _ in range(7)])
    x, slopes, bands = rng.normal(size=(6, rows)), rng.normal(size=(6, 2)), rng.uniform(0.01, 1, (8, rows))
    table, scatter = np.float32([rng.uniform(-1, 1, 7), np.full(7, 0.01)]).T.copy(), rng.random(7, "f4")
    reaches = np.float32([slopes.T @ network.matrices(flat)[0][:-1] for flat in weights])
    found = network.consult_clusters(
        weights, reaches, scatter, table, np.int32([[0, 1]]), 0.3, to_tiles(bands), to_tiles(x)
    )
    mu = (bands[0] - bands[1] - table[:, :1]) ** 2 / (bands[4] + bands[5] + 0.01)
    share = (mu < 0.3) / np.maximum(mu, 1e-6)
    errors = np.sqrt([propagated(forward, flat, x, slopes, bands[4:6]) for flat in weights] + scatter[:, None] ** 2)
    expected = [share, share * [forward(flat, x) for flat in weights], share * errors, mu < 0.3]
    np.testing.assert_allclose(found[:, :rows], [*np.sum(expected, axis=1), mu.min(axis=0)], rtol=2e-3, atol=1e-3)
