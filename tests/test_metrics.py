import numpy as np
import pytest
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm

import cubanz
from cubanz import CubanzError, scores
from cubanz.assess import binned, figures
from cubanz.assess.study import Study
from cubanz.errors import command_line_spelling
from cubanz.pdfs.mixtures import Mixtures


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


@pytest.mark.parametrize(
    "weights", [[1, 1], [1, np.nan, 1], [1, -1, 1], [0, 0, 0], np.ma.array([1, 1, 1], mask=[0, 1, 0]), 2]
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(CubanzError, match="weight"):
        scores([0.1, 0.2, 0.3], [0.1, 0.2, 0.3], weights=weights)


@pytest.mark.parametrize("masked", [np.ma.MaskedArray, MaskedColumn, Masked])
def test_masked_values_are_missing_in_every_statistic(masked):
    z, edges = np.linspace(0.1, 0.9, 40), [0, 0.5, 1]
    blank = np.arange(40) % 4 == 0
    hidden = masked(np.where(blank, 0.99, z + 0.01), mask=blank)
    assert binned.binned_statistics(z, hidden, edges)["bias"] == pytest.approx([0.01, 0.01])
    assert binned.binned_statistics(hidden, z, edges)["bias"] == pytest.approx([-0.01, -0.01])
    assert binned.tomographic_bias(z, z, hidden, edges)[0] == pytest.approx([0.01, 0.01])
    assert binned.fractions(z, hidden, edges)[0] == binned.fractions(hidden, z, edges)[0] > 0.96
    assert scores(z, hidden)["no_estimate"] == 10
    with pytest.raises(CubanzError, match="one length"):
        binned.fractions(z, z[:1], edges)


def test_the_magnitude_figure_shows_the_scores_of_the_galaxies_with_an_estimate():
    rng = np.random.default_rng(2)
    z = rng.uniform(0.5, 1, 60)
    z_phot = z + rng.normal(0, 0.2, 60)
    expected = scores(z[5:], z_phot[5:])
    z_phot[:5] = np.nan
    study = Study(z, magnitude=np.full(60, 20.0))
    study.add("mine", z_phot)
    drawn = [np.nanmax(axes.lines[0].get_ydata()) for axes in figures.magnitude_figure(study).axes]
    assert drawn == pytest.approx([expected["nmad"], expected["outliers"]])


def test_bad_edges_are_named_as_the_caller_wrote_them():
    with pytest.raises(CubanzError, match=r"^edges= must"):
        Study([0.1, 0.2], edges=[3, 2])
    with command_line_spelling(), pytest.raises(CubanzError, match=r"^--edges must"):
        Study([0.1, 0.2], edges=[3, 2])
