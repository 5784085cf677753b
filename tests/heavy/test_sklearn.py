"""PhotoZRegressor, as scikit-learn and its users call it."""

import doctest
import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from manual import ROOT
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cubanz
from cubanz.integrations import sklearn as module
from cubanz.integrations.sklearn import PhotoZRegressor
from cubanz.workflows.demo import demo_catalogs

SMALL = {"committee": 1, "layers": 2, "width": 16, "gaussians": 2, "threads": 1}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "Training draws at random, so a weight is not exactly a repeat."
}


@pytest.fixture(scope="module")
def galaxies():
    """Magnitudes, their errors and redshifts."""
    train = demo_catalogs()[0][:900]
    flux = np.where(train["MODELFLUX"] > 0, train["MODELFLUX"], np.nan).astype(float)
    return 22.5 - 2.5 * np.log10(flux), 1.086 / (flux * np.sqrt(train["MODELFLUX_IVAR"].data)), np.array(train["Z"])


@parametrize_with_checks([PhotoZRegressor(**SMALL)], expected_failed_checks=lambda _: EXCEPTIONS)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check is skipped
    check(estimator)


@pytest.mark.parametrize("scaled", [False, True])
def test_cross_validation(galaxies, scaled):
    magnitudes, _, z = galaxies
    steps = [StandardScaler()] * scaled + [PhotoZRegressor(**SMALL)]
    assert cross_val_score(make_pipeline(*steps), magnitudes, z, cv=2).min() > 0.6


def test_grid_search_on_a_data_frame_with_errors(galaxies):
    magnitudes, errors, z = galaxies
    frame = pd.DataFrame(np.hstack([magnitudes, errors]), columns=list("ugrizUGRIZ"))
    regressor = PhotoZRegressor(errors=True, bands="u,g,r,i,z", simulate=False, **SMALL)
    best = GridSearchCV(regressor, {"gaussians": [1, 3]}, cv=2).fit(frame, z).best_estimator_
    assert best.model_.settings.gaussians == best.gaussians
    assert best.model_.bands == tuple("ugriz")
    assert best.score(frame, z) > 0.6
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(frame), best.predict(frame))


def test_nan_and_masks_are_unobserved(galaxies):
    magnitudes, _, z = galaxies
    regressor = PhotoZRegressor(**SMALL).fit(magnitudes, z)
    holed = magnitudes[:3].copy()
    holed[0, 0] = holed[1] = np.nan
    assert (regressor.predict_pdf(holed).ancillary["flags"] & 5).tolist() == [4, 5, 0]
    assert np.isnan(regressor.predict(holed)).tolist() == [False, True, False]
    assert np.isfinite(regressor.score(holed, z[:3]))
    masked = np.ma.array(magnitudes[:3], mask=np.isnan(holed))
    np.testing.assert_array_equal(regressor.predict(masked), regressor.predict(holed))


def test_rows_with_no_weight_are_not_learnt(galaxies):
    magnitudes, _, z = galaxies
    sound = np.arange(len(z)) % 3 == 0
    wrong = np.where(sound, z, 2.0)
    regressor = PhotoZRegressor(**SMALL)
    assert clone(regressor).fit(magnitudes, wrong, sample_weight=sound).score(magnitudes, z) > 0.5
    assert regressor.fit(magnitudes, wrong).score(magnitudes, z) < 0


def test_a_handful_of_rows_gives_their_mean_with_a_warning(galaxies):
    magnitudes, _, z = galaxies
    with pytest.warns(cubanz.CubanzWarning, match="mean of y"):
        regressor = PhotoZRegressor().fit(magnitudes[:10], z[:10])
    assert regressor.predict(magnitudes[:1]) == pytest.approx(z[:10].mean())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"errors": True}, "N magnitudes and then N errors"),
        ({"bands": "g,r,i"}, "3 names"),
        ({"filters": "sdss"}, "names of the columns"),
        ({"filters": "sdss", "bands": "u,g,r,i,z"}, "Take out any scaler"),
        ({"method": "star-galaxy"}, "no redshifts"),
    ],
)
def test_bad_parameters(galaxies, parameters, message):
    magnitudes, _, z = galaxies
    with pytest.raises(cubanz.CubanzError, match=message):
        PhotoZRegressor(**parameters).fit(magnitudes - 18, z)


def test_the_methods_point_here(galaxies):
    with pytest.raises(cubanz.CubanzError, match="PhotoZRegressor"):
        cubanz.CuBANz().fit(galaxies[0], galaxies[2])


def test_without_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, module.__name__)
    with pytest.raises(ImportError, match=r"cubanz\[sklearn\]"):
        importlib.import_module(module.__name__)


def test_the_docstrings_example():
    result = doctest.testmod(module, extraglobs={"train": demo_catalogs()[0]})
    assert result.attempted and not result.failed


def test_the_manuals_example(tmp_path, monkeypatch):
    """It is fenced with tildes, so that the tests that run without scikit-learn pass it by."""
    monkeypatch.chdir(tmp_path)
    demo_catalogs()[0].write("demo_train.fits")
    code = (ROOT / "docs" / "scikit-learn.md").read_text(encoding="utf-8").split("~~~")[1].removeprefix("python")
    names = {}
    exec(code, names)
    assert np.isfinite(names["z_phot"]).sum() == len(names["pdfs"]) == 5
