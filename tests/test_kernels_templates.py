"""The template and grid kernels against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import nnls

from cubanz.kernels.loader import kernels
from cubanz.pdfs.grids import BLUR_UNIT, Grids, _blur, band_matrix
from cubanz.sed.synthetic import normalised

Z = np.float32(np.geomspace(1, 2, 23) - 1)


def problem(rows, templates, bands):
    rng = np.random.default_rng(rows + templates)
    drift = np.sin(3 * Z[:, None, None] + rng.uniform(0, 6, (templates, bands)))
    models = normalised(np.exp(drift))
    flux = 40 * models[rng.integers(len(Z), size=rows), rng.integers(templates, size=rows)].T
    sigma = rng.uniform(1, 6, flux.shape)
    flux = flux + sigma * rng.normal(size=flux.shape)
    gone = (rng.random(flux.shape) < 0.2) & (np.arange(bands)[:, None] > 2)
    return models, *(np.ascontiguousarray(np.where(gone, np.nan, a), "f4") for a in (flux, sigma))


@pytest.mark.parametrize("combine", [False, True])
@pytest.mark.parametrize(("rows", "templates", "bands"), [(1, 1, 3), (63, 2, 5), (64, 5, 7), (65, 7, 4), (130, 16, 30)])
@pytest.mark.parametrize("fancy", [False, True])
def test_fitter(rows, templates, bands, combine, fancy):
    models, flux, sigma = problem(rows, templates, bands)
    rng = np.random.default_rng(0)
    priors = rng.uniform(0.1, 1, (3, len(Z), 1 if combine else templates)).astype("f4") if fancy else None
    extra = rng.uniform(0, 0.1, (len(Z), bands)).astype("f4") if fancy else None
    blur = band_matrix(np.exp(-(((Z[:, None] - Z) / 0.05) ** 2))) if fancy else (None, 0)
    fitter = kernels.Fitter(Z, models, priors, extra, *blur, combine=combine, posterior=fancy, refine=False)
    tiles, planes = fitter.fit(flux, sigma, np.int32([2, 0, 1]))
    found, densities = dict(zip(kernels.FIT_PLANES, planes, strict=True)), Grids(Z, tiles, rows).densities
    for g in {0, rows // 2, rows - 1}:
        seen = ~np.isnan(flux[:, g])
        f, s = flux[seen, g].astype(float), sigma[seen, g].astype(float)
        errors = np.hypot(s, extra[:, seen] * np.maximum(f, 0)) if fancy else np.tile(s, (len(Z), 1))
        sets = [slice(None)] if combine else [[t] for t in range(templates)]
        chi2 = np.array(
            [
                [nnls(m[k][:, seen].T / e[:, None], f / e, maxiter=999)[1] ** 2 for k in sets]
                for m, e in zip(models, errors, strict=True)
            ]
        )
        likelihood = np.exp(-(chi2 - chi2.min()) / 2) / np.prod(errors / s, axis=1)[:, None]
        p = blur[0] @ (likelihood * priors[[2, 0, 1][g // 64]]).sum(axis=1) if fancy else likelihood.max(axis=1)
        np.testing.assert_allclose(densities[g], p / np.trapezoid(p, Z), rtol=0.02, atol=1e-3)
        best = np.searchsorted(Z, found["z_phot"][g])
        assert p[best] > 0.98 * p.max() and found["edge"][g] == (best in (0, len(Z) - 1))
        assert found["chi2"][g] == pytest.approx(chi2[best].min(), abs=0.02)
        if not combine:
            assert found["template"][g] == chi2[best].argmin()
        if not (fancy or combine):
            fine = np.linspace(0, 1, 5001)
            near = fine[np.interp(fine, Z, chi2.min(axis=1)) <= chi2.min() + 1]
            np.testing.assert_allclose([found["z_lo_chi2"][g], found["z_hi_chi2"][g]], near[[0, -1]], atol=1e-3)


def searched(chi2, prior, stride):
    """Which nodes the search must fit, and χ² with the others interpolated."""
    nodes = np.arange(len(chi2))
    ends = np.append(nodes[:-1:stride], nodes[-1])
    cost = (chi2 - 2 * np.log(prior))[ends]
    near = cost <= cost.min() + 10 + 0.5 * chi2[ends[cost.argmin()]]
    span = np.minimum(nodes // stride, len(ends) - 2)
    fitted = (near[:-1] | near[1:])[span] | np.isin(nodes, ends)
    return fitted, np.where(fitted, chi2, np.interp(nodes, ends, chi2[ends]))


@pytest.mark.parametrize("stride", [2, 3, 5, 30])
@pytest.mark.parametrize(("rows", "templates", "bands"), [(1, 1, 3), (65, 3, 7), (130, 4, 30)])
def test_search(rows, templates, bands, stride):
    models, flux, sigma = problem(rows, templates, bands)
    priors = np.random.default_rng(0).uniform(0.1, 1, (3, len(Z), 1)).astype("f4")
    fitter = kernels.Fitter(Z, models, priors, None, None, 0, combine=True, posterior=True, refine=False, stride=stride)
    tiles, planes = fitter.fit(flux, sigma, np.int32([2, 0, 1]))
    densities = Grids(Z, tiles, rows).densities
    skipped = 0
    for g in range(0, rows, 8):
        seen = ~np.isnan(flux[:, g])
        f, s = flux[seen, g].astype(float), sigma[seen, g].astype(float)
        prior = priors[[2, 0, 1][g // 64], :, 0]
        fitted, chi2 = searched(
            np.array([nnls(m[:, seen].T / s[:, None], f / s)[1] ** 2 for m in models]), prior, stride
        )
        skipped += np.sum(~fitted)
        p = prior * np.exp((chi2.min() - chi2) / 2)
        np.testing.assert_allclose(densities[g], p / np.trapezoid(p, Z), rtol=0.03, atol=1e-4)
        assert planes[1, g] == pytest.approx(chi2[np.searchsorted(Z, planes[0, g])], abs=0.05)
    assert skipped or bands < 30 or stride > len(Z)


@given(st.integers(0, 999), st.integers(1, 140))
def test_a_search_does_not_depend_on_neighbours(seed, count):
    models, flux, sigma = problem(140, 11, 7)
    extra = np.full((len(Z), 7), 0.02, "f4")
    fitter = kernels.Fitter(Z, models, None, extra, None, 0, combine=True, posterior=True, refine=True, stride=4)
    rows = np.random.default_rng(seed).integers(140, size=count)
    tiles, planes = fitter.fit(flux, sigma, np.zeros(3, "i4"))
    own_tiles, own_planes = fitter.fit(flux.take(rows, 1), sigma.take(rows, 1), np.zeros(3, "i4"))
    np.testing.assert_array_equal(own_planes, planes[:, rows])
    np.testing.assert_array_equal(Grids(Z, own_tiles, count).densities, Grids(Z, tiles, 140).densities[rows])


def test_the_parabola_finds_a_redshift_between_nodes():
    z = np.linspace(0, 1, 21, dtype="f4")
    models = normalised(np.stack([1 + 0 * z, 1 + 0.2 * z, 1 - 0.2 * z], axis=1)[:, None])
    flux = np.float32([[100], [100 + 20 * 0.437], [100 - 20 * 0.437]])
    fitter = kernels.Fitter(z, models, None, None, None, 0, combine=False, posterior=False, refine=True)
    assert fitter.fit(flux, np.ones_like(flux), np.int32([0]))[1][0, 0] == pytest.approx(0.437, abs=1e-3)


@given(st.integers(0, 999), st.sampled_from([1, 63, 64, 65, 129]))
def test_grids(seed, rows):
    values = np.random.default_rng(seed).random((rows, len(Z))) ** 6
    pdfs, fine = Grids.of(Z, values), np.linspace(0, 1, 4001)
    density = np.array([np.interp(fine, Z, row / np.trapezoid(row, Z)) for row in values])
    np.testing.assert_allclose(pdfs.pdf(fine), density, atol=1e-3)
    np.testing.assert_allclose(pdfs.cdf(fine), cumulative_trapezoid(density, fine, initial=0), atol=1e-4)
    np.testing.assert_allclose(pdfs.mean(), np.trapezoid(density * fine, fine), atol=1e-4)
    np.testing.assert_allclose(
        pdfs.cdf(pdfs.quantile([0, 0.03, 0.5, 1])), np.tile([0, 0.03, 0.5, 1], (rows, 1)), atol=1e-4
    )
    np.testing.assert_array_equal(pdfs.mode(), Z[values.argmax(axis=1)])
    assert not pdfs.pdf([-0.1, 1.1]).any() and np.allclose(pdfs.cdf([-1, 2]), [0, 1])
    np.testing.assert_array_equal(
        Grids.join([pdfs[1:], pdfs[0], pdfs[:0]]).densities, np.roll(pdfs.densities, -1, axis=0)
    )


@pytest.mark.parametrize(("factor", "width"), [(0.5, 0.025), (1, 0.05), (3, np.hypot(0.05, 0.04 * 2 * 1.8**0.5))])
def test_widening_a_grid(factor, width):
    z = np.linspace(0, 2, 401)
    density = Grids.of(z, np.exp(-0.5 * ((z[None] - 1) / 0.05) ** 2)).widened(factor).densities[0]
    assert np.trapezoid(density, z) == pytest.approx(1, abs=1e-5)
    assert np.trapezoid(density * (z - 1) ** 2, z) ** 0.5 == pytest.approx(width, rel=0.02)


@pytest.mark.parametrize("factor", [1, 1.3, 3, 8])
@pytest.mark.parametrize("z", [np.linspace(0, 4, 203), np.geomspace(1, 5, 90) - 1], ids=["linear", "logarithmic"])
def test_a_widened_grid_is_the_whole_blur_matrix_times_the_density(z, factor):
    pdfs = Grids.of(z, np.random.default_rng(0).random((70, len(z))) ** 20)
    expected = pdfs.densities @ _blur(pdfs.z.tobytes(), BLUR_UNIT * (factor - 1))[0].T
    expected /= np.trapezoid(expected, z)[:, None]
    np.testing.assert_allclose(pdfs.widened(factor).densities, expected, rtol=1e-4, atol=1e-7)
