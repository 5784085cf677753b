"""Scores the default method with and without features, and on catalogues whose errors are taken away."""

import warnings

import common
import numpy as np

import cubanz

SEEDS = range(3)


def features() -> None:
    """Prints the CDE loss on SDSS's main sample for each seed."""
    train = common.catalogue("sdss_main_train")
    test = common.catalogue("sdss_main_test")
    for table in (train, test):
        table["noise"] = np.random.default_rng(len(table)).standard_normal(len(table))
    for names in ("", "profile_*", "noise"):
        models = (cubanz.CuBANz(seed=seed).fit(train, bands="u,g,r,i,z", features=names) for seed in SEEDS)
        print(f"ugriz + {names or 'nothing'}:", *(f"{model.evaluate(test)['cde_loss']:.2f}" for model in models))


def without_errors() -> None:
    """Prints each survey's scores with its errors and without."""
    for survey in ("stripe82", "boss", "dc2", "sdss_main"):
        model = cubanz.CuBANz().fit(common.catalogue(f"{survey}_train"))
        test = common.catalogue(f"{survey}_test")
        bare = test[[name for name in test.colnames if "err" not in name.lower() and "ivar" not in name.lower()]]
        for label, table in (("with", test), ("without", bare)):
            scores = model.evaluate(table)
            print(survey, label, *(f"{name} {scores[name]:.4g}" for name in ("nmad", "coverage68", "coverage95")))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cubanz.CubanzWarning)
    features()
    without_errors()
