import h5py
import numpy as np
import pytest
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm

from cubanz import CubanzError, Flag
from cubanz.catalog.samples.estimates import read_others
from cubanz.kernels.loader import kernels
from cubanz.pdfs.grids import Grids
from cubanz.pdfs.mixtures import Mixtures

seeds, sizes = st.integers(0, 10**6), st.sampled_from([1, 2, 63, 64, 65, 129])


def mixtures(seed, rows, parts=5):
    rng = np.random.default_rng(seed)
    weights, widths = rng.dirichlet([0.4] * parts, rows).T, 10 ** rng.uniform(-2.3, -0.3, (parts, rows))
    return Mixtures(np.array([weights, rng.uniform(0, 3, (parts, rows)), widths]))


def plain(pdfs, z, function):
    """The density or CDF at each galaxy's row of z, cut at zero."""
    weights, means, stds = (a.astype(float)[:, None] for a in (pdfs.weights, pdfs.means, pdfs.stds))
    below = (weights * norm.cdf(0, means, stds)).sum(axis=2)
    return ((weights * function(z[..., None], means, stds)).sum(axis=2) - below * (function == norm.cdf)) / (1 - below)


@given(seeds, sizes)
def test_density_and_cdf(seed, rows):
    pdfs, z = mixtures(seed, rows), np.linspace(0.001, 4, 50, dtype="f4")
    np.testing.assert_allclose(pdfs.pdf(z), plain(pdfs, z[None], norm.pdf), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(pdfs.cdf(z), plain(pdfs, z[None], norm.cdf), atol=1e-5)
    assert not pdfs.pdf(-0.01).any() and not pdfs.cdf(0).any()


@given(seeds, sizes)
def test_quantiles_invert_the_cdf(seed, rows):
    pdfs, levels = mixtures(seed, rows), [0.001, 0.025, 0.16, 0.5, 0.84, 0.975]
    z = pdfs.quantile(levels)
    assert z.shape == (rows, 6) and (z >= 0).all() and (np.diff(z) > 0).all()
    np.testing.assert_allclose(plain(pdfs, z, norm.cdf), np.broadcast_to(levels, z.shape), atol=3e-4)


@given(seeds, sizes)
def test_mean_and_mode(seed, rows):
    pdfs, grid = mixtures(seed, rows), np.linspace(0, 6, 12001)
    density = pdfs.pdf(grid)
    np.testing.assert_allclose(pdfs.mean(), np.trapezoid(grid * density, grid), atol=1e-3)
    assert (pdfs.pdf(pdfs.mode()[:, None])[:, 0] > 0.995 * density.max(axis=1)).all()


def test_samples_follow_the_pdf_and_the_seed():
    pdfs = mixtures(0, 3)
    draws = pdfs.sample(3000, seed=1)
    np.testing.assert_array_equal(draws, pdfs.sample(3000, seed=1))
    assert all(kstest(row, "uniform").pvalue > 1e-3 for row in pdfs.cdf(draws))


def test_draws_pick_a_part_and_a_place_in_it():
    batch = np.float32([[0.25, 0.75], [1, 2], [0.1, 0.2]])[:, :, None].copy()
    draws = kernels.mixture_draws(batch, np.float32([[0.2], [0.3], [0.999]]), np.float32([[1], [-1], [0]]))
    np.testing.assert_allclose(draws[:, 0], [1.1, 1.8, 2])


def test_a_galaxy_with_no_estimate_is_nan_and_stays_out_of_the_stack():
    pdfs, grid = mixtures(1, 70), np.linspace(0, 6, 6001)
    expected = np.average(pdfs.pdf(grid)[1:], axis=0, weights=np.arange(1, 70))
    pdfs.erase(np.arange(70) == 0)
    assert all(
        np.isnan(value[0]).all() for value in (pdfs.pdf(1), pdfs.cdf(0), pdfs.quantile(0.5), pdfs.mode(), pdfs.sample())
    )
    np.testing.assert_allclose(pdfs.stacked(grid, np.arange(70)), expected, rtol=1e-5, atol=1e-9)
    assert np.trapezoid(pdfs.stacked(grid), grid) == pytest.approx(1, abs=1e-3)


def test_bad_arguments():
    with pytest.raises(CubanzError, match="between 0 and 1"):
        mixtures(0, 3).quantile(68)
    with pytest.raises(CubanzError, match="shape"):
        mixtures(0, 3).pdf(np.zeros((4, 2)))


@pytest.mark.parametrize("rows", [0, 5])
def test_file_has_the_layout_of_qp(rows, tmp_path):
    pdfs = mixtures(0, 5)[:rows]
    pdfs.write(tmp_path / "p.hdf5")
    with h5py.File(tmp_path / "p.hdf5") as file:
        assert list(file["meta/pdf_name"]) == [b"mixmod"] and list(file["meta/pdf_version"]) == [0]
        written = Mixtures(np.array([file["data"][name][:].T for name in ("weights", "means", "stds")]))
    np.testing.assert_allclose(written.cdf([0.1, 1, 2]), pdfs.cdf([0.1, 1, 2]), atol=3e-3)


@given(seeds, st.integers(1, 4))
def test_mixtures_for_qp_need_no_cut_at_zero(seed, parts):
    rng = np.random.default_rng(seed)
    widths = np.tile(rng.uniform(0.02, 0.12, 20), (parts, 1))
    pdfs = Mixtures(np.array([rng.dirichlet([2] * parts, 20).T, widths * rng.uniform(-1, 2.5, widths.shape), widths]))
    data = {name: values[:, None] for name, values in pdfs.qp_layout()[1].items()}
    levels = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
    below, above = (
        (data["weights"] * norm.cdf(pdfs.quantile(levels)[..., None] + step, data["means"], data["stds"])).sum(axis=2)
        for step in (-0.005, 0.005)
    )
    assert (below < levels).all() and (levels < above).all()


def as_grids(pdfs):
    z = np.linspace(0, 4, 401)
    return Grids.of(z, pdfs.pdf(z))


BOTH_FORMS = pytest.mark.parametrize("form", [lambda pdfs: pdfs, as_grids], ids=["mixtures", "grids"])


@BOTH_FORMS
def test_a_galaxy_with_no_estimate_is_written_broad_and_flagged(form, tmp_path):
    pdfs = form(mixtures(0, 3))
    pdfs.erase(np.arange(3) == 1)
    pdfs.write(tmp_path / "p.hdf5")
    with h5py.File(tmp_path / "p.hdf5") as file:
        data = {name: values[:] for name, values in file["data"].items()}
        assert list(file["ancil/flags"]) == [0, 1, 0]
    assert all(np.isfinite(values).all() for values in data.values())
    if "yvals" in data:
        written = Grids.of(pdfs.z, data["yvals"])
    else:
        written = Mixtures(np.array([data[name].T for name in ("weights", "means", "stds")]))
    assert np.ptp(written.quantile([0.16, 0.84])[1]) > 1
    assert np.isnan(pdfs.mean()[1]) and not pdfs.ancillary
    read = read_others(tmp_path / "p.hdf5", {}, np.arange(3), 3)
    assert list(np.isnan(read["pdfs"].mean())) == [False, True, False]


@BOTH_FORMS
@pytest.mark.parametrize("masked", [np.ma.MaskedArray, MaskedColumn, Masked])
def test_masks_are_kept(form, masked):
    pdfs = form(mixtures(0, 3))
    mask = [False, True, False]
    column = masked(np.full(3, 0.5), mask=mask)
    for values in (pdfs.pit(column), pdfs.pdf(column)[0], pdfs.cdf(column)[0], pdfs.stacked(column)):
        assert list(np.isnan(values)) == mask
    assert len(pdfs[masked(np.ones(3, bool), mask=mask)]) == 2
    with pytest.raises(CubanzError, match="weights are masked"):
        pdfs.stacked([1], column)
    with pytest.raises(CubanzError, match="between 0 and 1"):
        pdfs.summary(column)


@pytest.mark.parametrize("weights", [[1, 1], 1, [1, np.nan, 1], [1, -1, 1], [1, np.inf, 1], ["a", "b", "c"]])
def test_bad_weights(weights):
    with pytest.raises(CubanzError, match="weight"):
        mixtures(0, 3).stacked([1], weights)


def test_columns_of_the_wrong_length():
    with pytest.raises(CubanzError, match="one redshift for each of the 3"):
        mixtures(0, 3).pit([1])
    with pytest.raises(CubanzError, match="one boolean for each of the 3"):
        mixtures(0, 3)[[True, False]]


def test_repr_gives_the_size_form_and_columns():
    pdfs = mixtures(0, 1200)
    pdfs.ancillary = {"id": np.arange(1200)}
    assert repr(pdfs) == "<Mixtures: p(z) of 1,200 galaxies, each a 5-Gaussian mixture; ancillary: id>"
    grids = Grids.of(np.linspace(0, 3, 31), np.ones((1, 31)))
    assert repr(grids) == "<Grids: p(z) of 1 galaxy, each at 31 redshifts from 0 to 3>"


def test_a_written_galaxy_with_no_estimate_has_the_flag_of_the_results(tmp_path):
    pdfs = mixtures(0, 2)
    pdfs.erase(np.array([False, True]))
    pdfs.write(tmp_path / "p.hdf5")
    with h5py.File(tmp_path / "p.hdf5") as file:
        assert file["ancil/flags"][:].tolist() == [0, Flag.NO_ESTIMATE]
