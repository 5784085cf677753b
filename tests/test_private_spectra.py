"""A saved model holds no single galaxy, and `nz` still checks its bins."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given
from hypothesis import strategies as st
from sky import galaxies

import cubanz
from cubanz import CuBANz, CubanzWarning
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.coverage.cells import Cells, RedshiftCounts, cell_coordinates
from cubanz.learning.inputs import AsinhTransform

SAVED = Path(__file__).parent / "models"
BINS = [0.1, 0.3, 0.5, 0.75]
QUICK = {"simulate": False, "committee": 1, "layers": 2}


def spectra_of(table):
    return read_sample(table, ColumnOptions()).spectra("test")


def matched_share(model, table):
    """The largest share of the galaxies' redshifts, or of a band's fluxes or magnitudes, that one array holds."""
    spectra = spectra_of(table)
    secrets = [spectra.z, *spectra.photometry.flux, *spectra.photometry.magnitudes()]
    with zipfile.ZipFile(io.BytesIO(model._trained.contents)) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    return max(np.isin(secret, array.astype(np.float32)).mean() for secret in secrets for array in arrays)


@pytest.mark.parametrize("method", ["cubanz", "annz", "bpz"])
def test_no_array_can_be_matched_to_the_catalogue(method):
    table = galaxies(600, 1)
    settings = {"cubanz": QUICK, "annz": {"iterations": 20}, "bpz": {"z_step": 0.05}}[method]
    filters = {"filters": "sdss"} if method == "bpz" else {}
    model = cubanz.create(method, **settings).fit(table, target=galaxies(300, 2), **filters)
    assert model.fitted.saved_spectra is None
    assert matched_share(model, table) < 0.01  # a median, or a chance match


def test_a_format_1_model_can_be_matched():
    model = cubanz.load(SAVED / "v1" / "cubanz.cubanz")
    spectra = model.fitted.saved_spectra.spectra
    columns = {f"mag_{band}": row for band, row in zip(model.bands, spectra.photometry.magnitudes(), strict=True)}
    assert matched_share(model, Table(columns | {"redshift": spectra.z})) == 1


@given(st.integers(10, 400), st.integers(1, 4))
def test_every_cell_has_ten_galaxies_however_often_each_was_measured(count, copies):
    once = spectra_of(galaxies(count, count))
    repeated = spectra_of(vstack([galaxies(count, count)] * copies))
    bands = AsinhTransform.fit(once.photometry)
    cells = Cells.of(bands, repeated, repeated.z + 0.01)
    found = cells.find(cell_coordinates(bands, once.photometry, once.z + 0.01))
    assert np.array_equal(np.bincount(found), cells.galaxies) and cells.galaxies.min() >= 10
    np.testing.assert_allclose(cells.effective, cells.galaxies)
    counts = RedshiftCounts.of(repeated)
    assert counts.counts.min() >= 10 and len(counts.spread()) == count


def test_nine_galaxies_make_no_cell():
    spectra = spectra_of(vstack([galaxies(9)] * 3))
    assert Cells.of(AsinhTransform.fit(spectra.photometry), spectra, spectra.z) is None


def test_one_uncovered_galaxy_of_the_target_is_not_described():
    target = galaxies(100, 1)
    target["mag_r"][0] = 10
    model = CuBANz(**QUICK).fit(galaxies(600, 1), target=target)
    about = model.info()["target"]
    assert 0 < about["uncovered_share"] < 0.1 and not about["uncovered_lie_mostly_at"]
    assert not model.fitted.target.counts[2].any()


def test_cells_and_a_reference_both_find_the_true_means(model):
    table = galaxies(6000, 3)
    z_phot = model.predict(table)["z_phot"]
    truth = [table["redshift"][np.digitize(z_phot, BINS) == at].mean() for at in (1, 2, 3)]
    for found in (model.nz(table, BINS), model.nz(table, BINS, reference=galaxies(1500, 4))):
        assert all(np.isfinite(found[name]).all() for name in found.colnames)
        assert (abs(found["mean_z_spectra"] - truth) < 3 * found["mean_z_spectra_err"]).all()
        np.testing.assert_allclose((found["nz_spectra"] * found["z"]).sum(1) * 2 * found["z"][0, 0], truth, atol=0.01)


def test_repeats_in_a_reference_count_once(model, test_set):
    once, thrice = (model.nz(test_set, BINS, reference=vstack([galaxies(900, 4)] * n)) for n in (1, 3))
    for name in ("effective_spectra", "mean_z_spectra_err"):
        np.testing.assert_allclose(thrice[name], once[name], rtol=0.15)


def test_a_reference_that_was_trained_on_is_pointed_out(model, test_set):
    with pytest.warns(CubanzWarning, match="also in the training set"):
        model.nz(test_set, BINS, reference=galaxies(3000, seed=1))


def test_a_reference_checks_a_model_that_saw_no_spectra(test_set):
    fitter = cubanz.create("bpz", learn=False, z_step=0.05).fit(test_set, filters="sdss")
    found = fitter.nz(test_set, [0, 3], reference=galaxies(500, 4))
    assert found["mean_z_spectra"][0] == pytest.approx(test_set["redshift"].mean(), abs=0.03)
