"""Other codes, with their default settings on one thread. Each is given the errors where there are any."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import common
import numpy as np

os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # FlexZBoost would otherwise train in a process for each core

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


def load_rail(name: str) -> Callable[[Any], Predictor]:
    """RAIL's gpz or flexzboost. Its slow import is kept out of the time of training."""
    module, prefix = import_module(f"rail.estimation.algos.{name}"), {"gpz": "GPz", "flexzboost": "FlexZBoost"}[name]

    def fit(train: Any) -> Predictor:
        features = TreeFeatures(train)
        bands = features.magnitudes
        errors = features.errors or [f"error_{band}" for band in bands]
        options = {
            "bands": bands,
            "err_bands": errors,
            "ref_band": bands[2],
            "mag_limits": dict(zip(bands, features.faint, strict=True)),
            "hdf5_groupname": "",
            "zmax": round(1.1 * float(np.percentile(train["redshift"], 99.9)) + 0.05, 1),
        } | ({"replace_error_vals": [0.1] * len(bands)} if name == "gpz" else {"include_mag_err": True})

        def columns(table: Any) -> dict[str, np.ndarray]:
            given = {column: np.array(table[column], float) for column in (*bands, *features.errors, "redshift")}
            return {column: np.full(len(table), 0.05) for column in errors} | given

        def predict(table: Any) -> Any:
            with _out_of_the_way():
                stage = getattr(module, prefix + "Estimator").make_stage(name="estimate", model=model, **options)
                return stage.estimate(columns(table)).data

        with _out_of_the_way():
            informer = getattr(module, prefix + "Informer").make_stage(name="inform", model="model.pkl", **options)
            model = informer.inform(columns(train))
        return predict

    return fit
