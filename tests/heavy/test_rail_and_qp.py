import h5py
import numpy as np
import pytest
import qp
from rail.core.common_params import SHARED_PARAMS, set_param_defaults
from rail.core.data import TableHandle
from rail.evaluation.dist_to_point_evaluator import DistToPointEvaluator
from rail.evaluation.point_to_point_evaluator import PointToPointEvaluator
from rail.utils import catalog_utils
from rail.utils.path_utils import find_rail_file
from sky import galaxies

import cubanz
from cubanz.integrations.rail import CuBANzEstimator, CuBANzInformer
from cubanz.pdfs.mixtures import Mixtures

TRAIN, TEST = (
    find_rail_file(f"examples_data/testdata/test_dc2_{part}_9816.hdf5") for part in ("training", "validation")
)


def test_qp_opens_our_file(run, files, model, test_set):
    test_set["id"] = [f"g{k}" for k in range(len(test_set))]
    for band in "ugr":
        test_set[f"mag_{band}"][0] = np.nan
    test_set.write("a.fits")
    run("predict", "m.cubanz", "a.fits", "-o", "o.fits", "--pdf", "p.hdf5")
    ensemble, ours, grid = qp.read("p.hdf5"), model.predict_pdf(test_set), np.linspace(0.02, 1, 50)
    far_from_zero = ours.quantile(0.5) > 0.2
    np.testing.assert_allclose(ensemble.pdf(grid)[far_from_zero], ours.pdf(grid)[far_from_zero], rtol=0.02, atol=1e-3)
    assert ensemble.npdf == len(test_set) and ensemble.ancil["flags"][0] & 1
    medians = ensemble.ppf(0.5).ravel()
    assert np.isfinite(medians).all()
    np.testing.assert_allclose(medians[1:], ours.quantile(0.5)[1:], atol=0.01)


def test_qp_gives_our_quantiles_where_p_of_z_reaches_zero(tmp_path):
    pdfs = Mixtures(np.array([[[1, 1, 1]], [[-0.02, 0.02, 0.1]], [[0.05, 0.05, 0.1]]]))
    pdfs.write(tmp_path / "p.hdf5")
    levels = [0.025, 0.16, 0.5, 0.84, 0.975]
    np.testing.assert_allclose(qp.read(str(tmp_path / "p.hdf5")).ppf(levels), pdfs.quantile(levels), atol=0.005)


@pytest.mark.parametrize("form", ["mixmod", "interp"])
def test_stages_in_rail(run, form):
    named = {"bands": [f"mag_{b}_lsst" for b in "ugrizy"], "err_bands": [f"mag_err_{b}_lsst" for b in "ugrizy"]}
    informer = CuBANzInformer.make_stage(
        name="inform", model="m.pkl", settings={"committee": 2}, **(named if form == "interp" else {})
    )
    model, test = informer.inform(TableHandle("train", path=TRAIN)).data, TableHandle("test", path=TEST)
    model.save("m.cubanz")
    saved = "m.pkl" if form == "mixmod" else "m.cubanz"
    output = CuBANzEstimator.make_stage(name="estimate", model=saved, chunk_size=7000, qp_representation=form).estimate(
        test
    )
    ensemble, ours = qp.read(output.path), model.evaluate(TEST)
    np.testing.assert_array_equal(ensemble.ancil["z_phot"], model.predict(TEST)["z_phot"])
    assert (
        ours["nmad"] < 0.021
        and cubanz.scores(ensemble.ancil["redshift"], ensemble.ancil["zmode"][:, 0])["nmad"] < 0.021
    )

    common = {"hdf5_groupname": "photometry", "force_exact": True}
    point = PointToPointEvaluator.make_stage(
        name="point", metrics=["point_stats_sigma_mad"], point_estimate_key="z_phot", **common
    )
    theirs = point.evaluate(output, test)["summary"].data
    assert theirs["point_stats_sigma_mad"][0] == pytest.approx(ours["nmad"], rel=1e-3)
    whole = DistToPointEvaluator.make_stage(name="dist", metrics=["cdeloss"], x=list(np.linspace(0, 3, 601)), **common)
    assert whole.evaluate(output, test)["summary"].data["cdeloss"][0] == pytest.approx(ours["cde_loss"], rel=0.03)


@pytest.fixture
def restored_defaults():
    before = SHARED_PARAMS.to_dict()
    yield
    catalog_utils.clear()
    set_param_defaults(**before)


def estimated(model, table, **options):
    stage = CuBANzEstimator.make_stage(name="estimate", model=model, **options)
    return stage.estimate(TableHandle("galaxies", data=table)).data.ancil


@pytest.mark.parametrize("marker", [np.nan, 40.0])
def test_markers_and_limits(run, model, marker):
    table = galaxies(20)
    theirs = {name: np.array(table[name]) for name in table.colnames}
    bands = [f"mag_{band}" for band in "ugriz"]
    errors = [name for name in table.colnames if "err" in name]
    theirs["mag_u"][:5] = marker
    theirs["mag_g"][5] = 33
    table["mag_u"][:5] = 99
    table[errors[0]][:5] = 23.5
    table["mag_g"][5] = np.nan
    found = estimated(
        model,
        theirs,
        hdf5_groupname="",
        bands=bands,
        err_bands=errors,
        nondetect_val=marker,
        nonobserved_val=33.0,
        mag_limits=dict.fromkeys(bands, 23.5),
    )
    np.testing.assert_allclose(found["z_mean"], model.predict(table)["z_mean"], atol=1e-5)
    assert list(found["n_bands"][4:7]) == [5, 4, 5]
    np.testing.assert_array_equal(theirs["mag_u"][:5], marker)


def test_a_catalogue_tag_sets_columns_markers_and_limits(run, restored_defaults):
    catalog_utils.apply_defaults("com_cam")
    with h5py.File(TRAIN) as file:
        dc2 = {name: column[:600] for name, column in file["photometry"].items()}
    tagged = {SHARED_PARAMS.redshift_col: dc2["redshift"]}
    plain = dict(tagged)
    for band, name, error in zip("ugrizy", SHARED_PARAMS.bands, SHARED_PARAMS.err_bands, strict=True):
        undetected = dc2[f"mag_{band}_lsst"] > 27
        tagged[name] = np.where(undetected, np.nan, dc2[f"mag_{band}_lsst"])
        tagged[error] = np.where(undetected, np.nan, dc2[f"mag_err_{band}_lsst"])
        plain[name] = np.where(undetected, 99, tagged[name])
        plain[error] = np.where(undetected, SHARED_PARAMS.mag_limits[name], tagged[error])
    informer = CuBANzInformer.make_stage(name="inform", method="bpz", settings={"learn": False}, filters="lsst")
    model = informer.inform(TableHandle("train", data=tagged)).data
    found = estimated(model, tagged)
    assert model.bands == tuple("ugrizy") and set(found["n_bands"]) == {6}
    np.testing.assert_allclose(found["z_mean"], model.predict(plain)["z_mean"], atol=1e-5)


def test_the_informer_passes_on_filters(run):
    informer = CuBANzInformer.make_stage(name="inform", method="bpz", filters="no_such_filters")
    with pytest.raises(cubanz.CubanzError, match="no_such_filters"):
        informer.inform(TableHandle("train", path=TRAIN))
