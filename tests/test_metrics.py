import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm

import cubanz
from cubanz.pdfs import Mixtures


def gaussians(mean, width):
    return Mixtures(np.array([np.ones_like(mean), mean, np.full_like(mean, width)])[:, None])


def test_point_scores_by_hand():
    scores = cubanz.scores([0, 1, 1, 3, 1], [0.1, 1, 0.6, 3.4, np.nan])
    expected = {
        "rows": 5,
        "no_estimate": 1,
        "rms": 0.0825**0.5,
        "sigma_z": 0.0825**0.5,
        "bias": 0.025,
        "nmad": 1.4826 * 0.05,
        "outliers": 0.4,
    }
    assert scores == pytest.approx(expected)


def test_pdf_scores_against_closed_forms():
    rng = np.random.default_rng(0)
    mean, width = rng.uniform(0.5, 1, 500), 0.04
    z = mean + rng.normal(0, width, 500)
    scores, t = cubanz.scores(z, mean, pdfs=gaussians(mean, width)), (z - mean) / width
    assert scores["cde_loss"] == pytest.approx(np.mean(1 / (2 * np.pi**0.5) - 2 * norm.pdf(t)) / width, rel=1e-4)
    assert scores["crps"] == pytest.approx(
        width * np.mean(t * (2 * norm.cdf(t) - 1) + 2 * norm.pdf(t) - np.pi**-0.5), rel=1e-3
    )
    assert scores["pit_ks"] == pytest.approx(kstest(t, "norm").statistic, abs=1e-5)
    assert scores["coverage68"] == np.mean(np.abs(t) < norm.ppf(0.84))


@given(st.lists(st.integers(1, 4), min_size=30, max_size=30))
def test_a_weight_is_a_number_of_repeats(counts):
    z, mean = np.random.default_rng(1).uniform(0.5, 1, (2, 30))
    rows = np.repeat(np.arange(30), counts)
    weighted = cubanz.scores(z, mean, pdfs=gaussians(mean, 0.2), weights=counts)
    repeated = cubanz.scores(z[rows], mean[rows], pdfs=gaussians(mean[rows], 0.2))
    for name in set(weighted) - {"rows"}:
        assert weighted[name] == pytest.approx(repeated[name], rel=0.15 if name == "nmad" else 1e-6)


def test_mismatched_lists():
    with pytest.raises(cubanz.CubanzError, match="one length"):
        cubanz.scores([1, 2], [1])
