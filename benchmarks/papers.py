"""The experiments of Samui & Samui Pal (2017) beside the paper's figures, then ANNz and star/galaxy separation.

The Stripe 82 sample here has the paper's sizes, but is not the paper's sample.
"""

from collections.abc import Iterator
from typing import Any

import common
import numpy as np
import peers
from common import timed

import cubanz

ROWS = 1_000_000


def rms(result: Any, test: Any, rows: Any = slice(None), column: str = "z_phot") -> str:
    return f"{np.sqrt(np.mean((result[column] - test['redshift'])[rows] ** 2)):.3f}"


def experiments() -> Iterator[list[str]]:
    train, test = common.catalogue("stripe82_train"), common.catalogue("stripe82_test")
    # The paper's clusters, members, share of test galaxies matched, and rms: matched, unmatched and all.
    trials: list[tuple[str, Any, dict[str, float], dict[str, str], list[str]]] = [
        ("μth = 1.2 (Table 1)", train, {}, {}, ["262", "12,298", "79%", "0.034", "0.097", "0.054", "0.055"]),
        ("μth = 1.0", train, {"mu_threshold": 1.0}, {}, ["251", "9,330", "62%", "0.034", "0.077", "0.054", "0.055"]),
        ("μth = 1.5", train, {"mu_threshold": 1.5}, {}, ["", "15,641", "91%", "", "", "", "0.055"]),
        ("four bands, ugri", train, {}, {"bands": "u,g,r,i"}, [""] * 7),
        ("2,000 to train", train[:2000], {}, {}, ["", "", "", "", "", "0.06", "0.10"]),
    ]
    others: dict[Any, list[Any]] = {}
    for label, table, settings, options, paper in trials:
        model = cubanz.Published(**settings).fit(table, **options)
        result, info = model.predict(test), model.info()
        if (key := (len(table), *options.values())) not in others:
            others[key] = [method().fit(table, **options).predict(test) for method in (cubanz.ANNz, cubanz.CuBANz)]
        annz, default = others[key]
        matched = result["n_clusters"] > 0
        ours = [info["clusters"], f"{info['cluster_members']:,}", f"{matched.mean():.0%}"]
        ours += [rms(result, test, matched), rms(result, test, ~matched), rms(result, test), rms(annz, test)]
        cells = [f"{own} ({theirs})" if theirs else str(own) for own, theirs in zip(ours, paper, strict=True)]
        yield [label, *cells[:6], rms(result, test, column="z_whole"), cells[6], rms(default, test, column="z_mean")]


def scores() -> Iterator[list[str]]:
    for name, method, settings in (
        ("stripe82", "published", {}),
        ("stripe82", "published", {"calibrate": False}),
        ("stripe82", "annz", {}),
        ("twoslaq", "annz", {}),
    ):
        found = (
            cubanz.create(method, **settings)
            .fit(common.catalogue(f"{name}_train"))
            .evaluate(common.catalogue(f"{name}_test"))
        )
        cells = [
            f"{found[key]:.{digits}f}"
            for key, digits in (("rms", 4), ("nmad", 4), ("coverage68", 3), ("coverage95", 3))
        ]
        yield [name, method + (", raw errors" if settings else ""), *cells]


def star_galaxy() -> Iterator[list[str]]:
    train, test = common.catalogue("star_galaxy_train"), common.catalogue("star_galaxy_test")
    truth = np.strings.strip(np.array(test["class"], str)) == "GALAXY"
    harder = [name for name in train.colnames if not name.startswith(("psf", "lnL", "class", "objid"))]
    for label, features in (
        ("all", ()),
        ("no PSF or likelihood", harder),
        ("magnitudes and ellipticities", ["modelMag_r", "petroMag_r", "mE1_r", "mE2_r"]),
    ):
        model = cubanz.StarGalaxy().fit(train, label="class", features=features)
        found, p = model.evaluate(test), np.array(model.predict(test)["p_galaxy"])
        mistakes = f"{np.nansum(np.minimum(p, 1 - p)):.0f} / {np.sum(((p > 0.5) != truth) & np.isfinite(p))}"
        yield [label, f"{found['accuracy']:.2%}", f"{found['log_loss']:.4f}", mistakes]


def speed() -> Iterator[list[str]]:
    train, large = common.catalogue("stripe82_train"), common.enlarged(common.catalogue("stripe82_test"), ROWS)
    gpz, trees = peers.load_rail("gpz"), peers.lightgbm(train)
    tree_rate = ROWS / timed(lambda: trees(large), 2)[0]
    yield ["GPz", f"{timed(lambda: gpz(train), 1)[0]:.1f}", "", ""]
    yield ["LightGBM", "", f"{tree_rate:,.0f}", "1"]
    shapes = common.catalogue("star_galaxy_train")
    for method, table, options, target in (
        ("published", train, {}, large),
        ("annz", train, {}, large),
        ("star-galaxy", shapes, {"label": "class"}, common.enlarged(shapes, ROWS)),
    ):
        model = cubanz.create(method)
        seconds = timed(lambda m=model, t=table, o=options: m.fit(t, threads=1, **o), 1)[0]
        rate = ROWS / timed(lambda m=model, t=target: m.predict(t, threads=1), 2)[0]
        yield [method, f"{seconds:.1f}", f"{rate:,.0f}", f"{rate / tree_rate:.1f}"]


if __name__ == "__main__":
    header = ["experiment (the paper's figure)", "clusters", "members", "matched", "rms, matched", "rms, unmatched"]
    common.print_table([*header, "rms, all", "whole-sample network", "annz", "cubanz"], experiments())
    common.print_table(["catalogue", "method", "rms", "NMAD", "coverage68", "coverage95"], scores())
    common.print_table(["features", "accuracy", "log loss", "mistakes expected / made"], star_galaxy())
    common.print_table(["code", "fit (s)", "predict (rows/s)", "× LightGBM"], speed())
