"""The kernels that prepare galaxies, each against a plain NumPy twin, at sizes round the edges of a block."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubanz.kernels.loader import kernels
from cubanz.kernels.tiles import to_planes, to_tiles
from cubanz.photometry import SENTINELS

SIZES = [1, 2, 63, 64, 65, 127, 129, 200]
f32 = np.float32


def settle(kernel, values, errors, *constants):
    flux, error, counts = np.empty(len(values), f32), np.empty(len(values), f32), np.zeros(4, np.int64)
    kernel(values, errors, *constants, flux, error, counts)
    return flux, error, dict(zip(kernels.VALUE_KINDS, counts, strict=True))


def test_the_kernel_has_the_same_flux_sentinels_as_python():
    values = np.arange(-100_000.0, 0)
    flux, _, _ = settle(kernels.settle_fluxes, values, None, 1, -np.inf)
    assert set(values[np.isnan(flux)]) == set(SENTINELS)


@given(st.lists(st.tuples(st.floats(5, 35), st.floats(1e-3, 9)), min_size=1, max_size=150))
def test_magnitudes_become_fluxes(pairs):
    magnitudes, errors = np.array(pairs, f32).T.copy()
    flux, error, _ = settle(kernels.settle_magnitudes, magnitudes, errors, 0, 0)
    expected = 10 ** (0.4 * (31.4 - magnitudes.astype(float)))
    np.testing.assert_allclose(flux, expected, rtol=1e-5)
    np.testing.assert_allclose(error, expected * errors * 0.4 * np.log(10), rtol=1e-5)


@given(st.lists(st.floats(-50, 1e5), min_size=1, max_size=100))
def test_asinh_magnitudes_are_inverted(multiples):
    softening = 508.0
    flux = np.array(multiples) * softening
    magnitudes = 31.4 - 2.5 / np.log(10) * (np.arcsinh(flux / (2 * softening)) + np.log(softening))
    errors = 2.5 / np.log(10) * 100 / np.hypot(flux, 2 * softening)
    found, sigma, _ = settle(kernels.settle_magnitudes, magnitudes.astype(f32), errors.astype(f32), 0, softening)
    np.testing.assert_allclose(found, flux, rtol=1e-5, atol=0.02)
    np.testing.assert_allclose(sigma, 100, rtol=1e-4)


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1, max_size=80))
def test_any_value_gives_a_finite_flux_or_none(pairs):
    values, errors = np.array(pairs).T.copy()
    with np.errstate(all="ignore"):
        narrow = values.astype(f32), errors.astype(f32)
    for flux, error, counts in (
        settle(kernels.settle_magnitudes, *narrow, 0, 0),
        settle(kernels.settle_fluxes, values, errors, 3631, -np.inf),
    ):
        assert not np.isinf(flux).any() and not np.isinf(error).any() and not (error <= 0).any()
        assert counts["blank"] + counts["sentinel"] + counts["bad error"] == np.isnan(flux).sum()
        assert counts["undetected"] == (flux <= 0).sum()


@pytest.mark.parametrize("rows", SIZES)
def test_asinh_bands(rows):
    rng = np.random.default_rng(rows)
    flux, error = rng.normal(50, 100, (3, rows)).astype(f32), rng.uniform(1, 20, (3, rows)).astype(f32)
    softening = f32([3, 10, 30])
    planes = to_planes(kernels.asinh_bands(flux, error, softening, 0), rows)
    b = softening[:, None].astype(float)
    sigma = 2.5 / np.log(10) * error / np.hypot(flux, 2 * b) + 1e-3
    expected = np.vstack([-2.5 / np.log(10) * np.arcsinh(flux / (2 * b)), np.log(sigma), sigma**2, 0 * flux])
    np.testing.assert_allclose(planes, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("rows", SIZES)
def test_unobserved_bands_get_their_conditional_mean(rows):
    rng = np.random.default_rng(rows)
    root = rng.normal(size=(8, 8))
    mean, covariance = rng.normal(size=8), root @ root.T + np.eye(8)
    planes = np.vstack([rng.normal(size=(12, rows)), rng.random((4, rows)) < 0.3]).astype(f32)
    tiles = to_tiles(planes)
    kernels.fill_unobserved(tiles, mean, np.linalg.inv(covariance))
    for before, after in zip(planes.T, to_planes(tiles, rows).T, strict=True):
        gone, expected = np.tile(before[12:] > 0, 2), before[:8].astype(float)
        pull = np.linalg.solve(covariance[~gone][:, ~gone], (expected - mean)[~gone])
        expected[gone] = mean[gone] + covariance[gone][:, ~gone] @ pull
        np.testing.assert_allclose(after[:8], expected, atol=1e-5)


@pytest.mark.parametrize("rows", SIZES)
def test_scaled_inputs(rows):
    a, b = planes = np.random.default_rng(rows).normal(0, 4, (2, rows))
    sources = np.int32([[0, -1], [0, 1], [1, -1]])
    scaling = f32([[1, 2, np.inf, 0, 0], [0, 1, 5, 0, 0], [0, 1, np.inf, 0.5, 0.25]])
    expected = [2 * (a - 1), (a - b) / np.hypot(1, (a - b) / 5), np.cos(np.pi * b)]
    np.testing.assert_allclose(
        to_planes(kernels.scaled_inputs(to_tiles(planes), sources, scaling), rows), expected, atol=3e-4
    )


@pytest.mark.parametrize("rows", SIZES)
def test_distance_from_cover(rows):
    rng = np.random.default_rng(rows)
    planes, balls = rng.normal(size=(4, rows)).astype(f32), rng.uniform(0.1, 1, (5, 4)).astype(f32)
    expected = (((planes[:3] - balls[:, :3, None]) ** 2).sum(axis=1) * balls[:, 3:]).min(axis=0)
    expected[(np.abs(planes) > 2).any(axis=0)] = np.inf
    found = kernels.distance_from_cover(to_tiles(planes), f32([[-2] * 4, [2] * 4]), balls)[:rows]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
