"""`--peaks`, against a brute-force search on a fine grid."""

from itertools import pairwise

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.signal import find_peaks
from scipy.stats import norm

from cubanz.pdfs.grids import Grids
from cubanz.pdfs.mixtures import Mixtures
from cubanz.pdfs.peaks import DIP, LEAST_PROBABILITY, two_highest_peaks

NAMES = ["z_mode", "z_second", "p_second"]


def mixture(*parts):
    """One p(z) from (weight, mean, width) for each part."""
    return Mixtures(np.array(parts, float).T[:, :, None])


def brute_force(z, density):
    """The three columns, by scipy's prominences. It rejects a case that rounding could decide either way."""
    tops, found = find_peaks(np.pad(density, 1), prominence=0)
    tops = tops - 1
    dips = 1 - found["prominences"] / density[tops]
    assume((np.abs(dips - DIP) > 0.005).all())
    tops = tops[dips < DIP]
    cdf = np.r_[0, np.cumsum(np.diff(z) * (density[1:] + density[:-1]))]
    edges = [0, *(a + density[a:b].argmin() for a, b in pairwise(tops)), -1]
    probability = np.diff(cdf[edges]) / cdf[-1]
    assume((np.abs(probability - LEAST_PROBABILITY) > 0.001).all())
    first, *others = np.argsort(-density[tops])
    assume((np.diff(np.log(np.sort(density[tops]))) > 1e-3).all())
    second = next((peak for peak in others if probability[peak] > LEAST_PROBABILITY), None)
    return (z[tops[first]], np.nan, 0) if second is None else (z[tops[first]], z[tops[second]], probability[second])


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_mixtures_agree_with_brute_force(seed, parts):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(parts, 0.7))
    widths = 10 ** rng.uniform(-2.7, -0.4, parts)
    means = np.maximum(rng.uniform(-0.1, rng.choice([0.3, 3]), parts), -widths)
    z = np.linspace(0, 5, 50_001)
    expected = brute_force(z, norm.pdf(z[:, None], means, widths) @ weights)
    found = two_highest_peaks(mixture(*zip(weights, means, widths, strict=True)))[:, 0]
    np.testing.assert_allclose(found, expected, atol=0.002)


@given(st.integers(0, 2**32), st.integers(2, 60))
def test_grids_agree_with_brute_force(seed, nodes):
    rng = np.random.default_rng(seed)
    z = np.cumsum(rng.uniform(0.01, 0.1, nodes))
    density = np.exp(np.cumsum(rng.normal(0, rng.choice([0.1, 1]), nodes)))
    np.testing.assert_allclose(two_highest_peaks(Grids.of(z, density[None]))[:, 0], brute_force(z, density), atol=1e-4)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([(0.3, 3.0, 1e-4), (0.7, 0.5, 0.05)], (3.0, 0.5, 0.7)),  # the highest need not be the most probable
        ([(0.5, 0.7, 0.1), (0.5, 0.7, 0.1), (0, 2, 0.1)], (0.7, np.nan, 0)),
        ([(0.995, 0.5, 0.05), (0.005, 2, 0.05)], (0.5, np.nan, 0)),
        ([(0.5, 0, 0.02), (0.5, 1, 0.1)], (0, 1, 2 / 3)),  # half of the first part is cut off
    ],
)
def test_known_answers(parts, expected):
    np.testing.assert_allclose(two_highest_peaks(mixture(*parts))[:, 0], expected, atol=2e-4)


@pytest.mark.parametrize("form", ["mixtures", "grids"])
def test_no_answer_depends_on_its_neighbours(form):
    pdfs = Mixtures(np.random.default_rng(0).uniform(0.01, 1, (3, 4, 2100)) * np.array([1, 3, 0.4])[:, None, None])
    if form == "grids":
        z = np.linspace(0, 4, 80)
        pdfs = Grids.of(z, pdfs.pdf(z))
    pdfs.erase(np.arange(len(pdfs)) == 5)
    whole = two_highest_peaks(pdfs)
    assert np.isnan(whole[:, 5]).all() and np.isnan(whole[0]).sum() == 1
    for rows in ([5], [0], [2099, 5, 70], []):
        np.testing.assert_array_equal(two_highest_peaks(pdfs[rows]), whole[:, rows])


def test_the_option_adds_three_columns_and_changes_no_other(model, test_set, run):
    model.save("peaks.cubanz")
    plain = model.predict(test_set)
    result = model.predict(test_set, peaks=True)
    assert result.colnames == plain.colnames + NAMES
    np.testing.assert_array_equal(result["z_phot"], plain["z_phot"])
    assert np.nanmedian(np.abs(result["z_mode"] - model.predict_pdf(test_set).mode())) < 1e-3
    Table(test_set).write("peaks_in.fits")
    run("predict", "peaks.cubanz", "peaks_in.fits", "-o", "peaks_out.fits", "--peaks")
    written = Table.read("peaks_out.fits", mask_invalid=False)
    for name in NAMES:
        np.testing.assert_array_equal(written[name], result[name])
