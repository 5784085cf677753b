"""Other codes, with their default settings on one thread. Each is given the errors where there are any."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import common
import numpy as np

Predictor = Callable[[Any], Any]


class TreeFeatures:
    """Magnitudes, adjacent colours and log errors. An undetected band is put at the training set's faint end."""

    def __init__(self, train: Any) -> None:
        self.magnitudes, self.errors = common.magnitude_names(train)
        self.faint = [np.nanpercentile(np.asarray(train[name])[train[name] < 90], 99.5) for name in self.magnitudes]

    def __call__(self, table: Any) -> np.ndarray:
        values = np.array([table[name] for name in self.magnitudes], float).T
        errors = np.array([table[name] for name in self.errors], float).T if self.errors else np.full_like(values, 0.05)
        errors[values > 90] = 1
        values = np.where(values > 90, self.faint, values)
        return np.hstack([values, -np.diff(values), np.log(errors.clip(1e-3, 10))])


def lightgbm(train: Any, threads: int = 1) -> Predictor:
    """It gives a point estimate and no p(z)."""
    from lightgbm import LGBMRegressor

    features = TreeFeatures(train)
    model = LGBMRegressor(n_jobs=threads, verbose=-1).fit(features(train), np.asarray(train["redshift"], float))
    return lambda table: model.predict(features(table))


@contextlib.contextmanager
def _out_of_the_way() -> Iterator[None]:
    """RAIL prints, and writes files where it runs."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        yield


def load_gpz() -> Callable[[Any], Predictor]:
    """RAIL's GPz. Its slow import is kept out of the time of training."""
    from rail.estimation.algos.gpz import GPzEstimator, GPzInformer

    def gpz(train: Any) -> Predictor:
        features = TreeFeatures(train)
        bands = features.magnitudes
        options = {
            "bands": bands,
            "err_bands": features.errors,
            "ref_band": bands[2],
            "mag_limits": dict(zip(bands, features.faint, strict=True)),
            "replace_error_vals": [0.1] * len(bands),
            "hdf5_groupname": "",
            "zmax": round(1.1 * float(np.percentile(train["redshift"], 99.9)) + 0.05, 1),
        }

        def columns(table: Any) -> dict[str, np.ndarray]:
            return {name: np.array(table[name], float) for name in (*bands, *features.errors, "redshift")}

        def predict(table: Any) -> Any:
            with _out_of_the_way():
                return GPzEstimator.make_stage(name="estimate", model=model, **options).estimate(columns(table)).data

        with _out_of_the_way():
            model = GPzInformer.make_stage(name="inform", model="gpz.pkl", **options).inform(columns(train))
        return predict

    return gpz
