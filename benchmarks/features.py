"""Scores the default method with and without features, and on catalogues whose errors are taken away."""

import warnings
from collections.abc import Iterator

import common
import numpy as np

import cubanz

SEEDS = range(3)


def features() -> Iterator[list[str]]:
    """The CDE loss on SDSS's main sample for each seed."""
    train = common.catalogue("sdss_main_train")
    test = common.catalogue("sdss_main_test")
    for table in (train, test):
        table["noise"] = np.random.default_rng(len(table)).standard_normal(len(table))
    for names in ("", "profile_*", "noise"):
        models = (cubanz.CuBANz(seed=seed).fit(train, bands="u,g,r,i,z", features=names) for seed in SEEDS)
        yield [f"`{names}`" if names else "none", *(f"{model.evaluate(test)['cde_loss']:.2f}" for model in models)]


def without_errors() -> Iterator[list[str]]:
    """Each survey's scores with its errors and without."""
    for survey in ("stripe82", "boss", "dc2", "sdss_main"):
        model = cubanz.CuBANz().fit(common.catalogue(f"{survey}_train"))
        test = common.catalogue(f"{survey}_test")
        bare = test[[name for name in test.colnames if "err" not in name.lower() and "ivar" not in name.lower()]]
        for label, table in (("with", test), ("without", bare)):
            scores = model.evaluate(table)
            yield [survey, label, f"{scores['nmad']:.4f}", f"{scores['coverage68']:.2f}", f"{scores['coverage95']:.2f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", cubanz.CubanzWarning)
    common.print_table(["features beside ugriz", *(f"CDE loss, seed {seed}" for seed in SEEDS)], features())
    common.print_table(["catalogue", "errors", "NMAD", "coverage68", "coverage95"], without_errors())
