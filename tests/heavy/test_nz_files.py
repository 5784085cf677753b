import numpy as np
import pytest
import qp
import sacc
from astropy.table import Table

import cubanz


def shift_covariance(data):
    cholesky = data.tracer_uncertainties["mean_z"].linear_transformation
    return cholesky @ cholesky.T


@pytest.mark.parametrize("count", [1, 3])
def test_qp_and_sacc_open_what_the_command_writes(run, files, count):
    grid = ["--z-max", "2", "--z-cells", "203"]
    exports = ["--qp", "nz.hdf5", "--sacc", "sacc.fits"]
    run("nz", "m.cubanz", "test.fits", "-o", "nz.fits", "--bins", str(count), *grid, *exports)
    table = Table.read("nz.fits")
    covariance = np.reshape(table["mean_z_cov"], (count, count))
    ensemble = qp.read("nz.hdf5")
    np.testing.assert_allclose(np.ravel(ensemble.mean()), table["mean_z"], atol=2e-3)
    np.testing.assert_array_equal([ensemble.ancil[f"mean_z_cov_{at}"] for at in range(count)], covariance)
    data = sacc.Sacc.load_fits("sacc.fits")
    np.testing.assert_array_equal([data.tracers[f"bin_{at}"].nz for at in range(count)], table["nz"])
    np.testing.assert_allclose(shift_covariance(data), covariance)


def test_an_empty_bin_keeps_the_others_numbers(model, test_set, tmp_path):
    with pytest.warns(cubanz.CubanzWarning, match="no prior on the mean of bin_0"):
        table = model.nz(test_set, [-2, -1, 0.4, 1], qp=tmp_path / "nz.hdf5", sacc=tmp_path / "nz.fits")
    data = sacc.Sacc.load_fits(str(tmp_path / "nz.fits"))
    assert list(data.tracers) == list(data.tracer_uncertainties["mean_z"].tracer_names) == ["bin_1", "bin_2"]
    with pytest.warns(RuntimeWarning, match="non-finite"):
        ensemble = qp.read(str(tmp_path / "nz.hdf5"))
        np.testing.assert_allclose(ensemble[2].mean(), table["mean_z"][2], atol=3e-3)


def test_the_simulation_correlates_the_bins(test_set, tmp_path):
    photometry = test_set[[name for name in test_set.colnames if "mag" in name]]
    model = cubanz.CuBANz(committee=2).fit(photometry, filters="sdss", allow_mismatch=True)
    model.save(tmp_path / "m.cubanz")
    with pytest.warns(cubanz.CubanzWarning, match="lower limits"):
        table = cubanz.load(tmp_path / "m.cubanz").nz(test_set, 3, sacc=tmp_path / "nz.fits")
    covariance = shift_covariance(sacc.Sacc.load_fits(str(tmp_path / "nz.fits")))
    np.testing.assert_allclose(covariance, table["mean_z_cov"])
    assert (covariance != 0).all() and (table["mean_z_simulation_err"] < table["mean_z_err"]).all()
