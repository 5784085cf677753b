"""The template presets: accuracy with and without learning, and speed beside the real BPZ and plain NumPy."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import numpy as np
from common import timed
from real_bpz import bpz_times

import cubanz

# σ_z and bias on 2SLAQ, from Table 3 of Abdalla et al. (2011).
PAPER = {
    "hyperz-cww": "0.0973, −0.0076", "hyperz-bc": "0.0862, +0.0160", "sdss-lrg": "0.0808, −0.0264",
    "bpz": "0.0933, +0.0112", "lephare": "0.0718, −0.0302", "zebra": "0.0898, +0.0013", "deep-field": "",
}  # fmt: skip


def trained(preset: str, table: Any, **settings: Any) -> Any:
    own = {"templates": common.data_folder() / "sed/bc03_8x50.fits"} if preset == "hyperz-bc" else {}
    return cubanz.create(preset, **own | settings).fit(table, filters="sdss")


def accuracy(name: str) -> Iterator[list[str]]:
    train, test = common.catalogue(f"{name}_train"), common.catalogue(f"{name}_test")
    for preset, paper in PAPER.items():
        cells = []
        raw = trained(preset, train, learn=False, simulate=False).evaluate(test)
        for learn in (False, True):
            model = trained(preset, train, learn=learn)
            scores, own = model.evaluate(test), cubanz.scores(test["redshift"], model.predict(test)["z_phot"])
            cells += [
                f"{own['rms']:.4f}, {own['bias']:+.4f}",
                f"{scores['rms']:.4f}",
                f"{scores['nmad']:.4f}",
                f"{scores['coverage68']:.2f}" + ("" if learn else f" (raw {raw['coverage68']:.2f})"),
            ]
        yield [preset, *[paper] * (name == "twoslaq"), *cells]


def odds() -> Iterator[list[str]]:
    test = common.catalogue("twoslaq_test")
    for label, settings in (
        ("assumed errors", {"learn": False, "simulate": False}),
        ("learnt errors", {"learn_prior": False, "zero_points": False}),
    ):
        result = trained("bpz", common.catalogue("twoslaq_train"), prior="flat", **settings).predict(test)
        for least, paper in ((-1, "5,482"), (0.95, "4,811"), (0.99, "3,689")):
            kept = result["odds"] > least
            scores = cubanz.scores(test["redshift"][kept], result["z_phot"][kept]) if kept.any() else {}
            yield [
                label,
                "any" if least < 0 else f"> {least}",
                f"{kept.sum():,} ({paper})",
                *(f"{scores.get(k, np.nan):.4f}" for k in ("rms", "nmad")),
            ]


def deep() -> Iterator[list[str]]:
    folder = common.data_folder() / "sed/hdfn"
    for preset, settings in (("bpz", {"z_max": 6}), ("deep-field", {})):
        model = cubanz.create(preset, learn=False, simulate=False, **settings).fit(
            folder / "hdfn_fs99_eazy.cat", filters=folder / "filters"
        )
        scores = model.evaluate(folder / "hdfn_fs99_eazy.cat")
        yield [preset, f"{scores['nmad']:.4f}", f"{scores['outliers'] * scores['rows']:.0f} of {scores['rows']}"]


def numpy_fitter(table: Any, z: np.ndarray, models: np.ndarray) -> np.ndarray:
    """The least χ², and the mean and quantiles of p(z), in float64 with matrix products."""
    flux = 10 ** (-0.4 * np.column_stack([table[f"mag_{band}"] for band in "ugriz"]).astype(float))
    weight = (0.921 * flux * np.hypot(np.column_stack([table[f"mag_err_{band}"] for band in "ugriz"]), 0.03)) ** -2
    flat, results = models.reshape(-1, 5).T.astype(float), []
    for f, w in zip(
        *(np.array_split(a, len(table) * flat.shape[1] // 1_000_000 + 1) for a in (flux, weight)), strict=True
    ):
        chi2 = (f * f * w).sum(axis=1, keepdims=True) - ((f * w) @ flat) ** 2 / (w @ flat**2 + 1e-300)
        chi2 = chi2.reshape(len(f), len(z), -1).min(axis=2)
        p = np.exp(-0.5 * (chi2 - chi2.min(axis=1, keepdims=True)))
        below = p.cumsum(axis=1) / p.sum(axis=1, keepdims=True)
        quantiles = [z[(below > level).argmax(axis=1)] for level in (0.025, 0.16, 0.5, 0.84, 0.975)]
        results.append([z[chi2.argmin(axis=1)], p @ z / p.sum(axis=1), *quantiles])
    return np.hstack(results)


def speed() -> Iterator[list[str]]:
    test = common.catalogue("stripe82_test")
    large = common.enlarged(test, 300_000)
    with tempfile.TemporaryDirectory() as folder:
        bpz_build, bpz_rate = bpz_times(test, Path(folder))
    yield ["the real BPZ", "22", f"{bpz_build:.2f}", f"{bpz_rate:,.0f}", ""]
    for preset in PAPER:
        seconds, model = timed(lambda p=preset: trained(p, test, learn=False, simulate=False), 2)
        fit = model.fitted.state
        rows = large[: 30_000 if preset in ("hyperz-bc", "deep-field") else None]
        rate, compared = len(rows) / timed(lambda m=model, r=rows: m.predict(r, threads=1))[0], ""
        if preset.startswith("hyperz"):
            few = rows[: len(rows) // 10]
            compared = f"{rate * timed(lambda f=fit, r=few: numpy_fitter(r, f.z, f.models))[0] / len(few):.0f}× NumPy"
        compared = f"{rate / bpz_rate:.0f}× BPZ" if preset == "bpz" else compared
        yield [preset, str(len(fit.names)), f"{seconds:.2f}", f"{rate:,.0f}", compared]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    if parser.parse_args().part == "speed":
        common.print_table(["code", "templates", "grid (s)", "galaxies/s", "compared"], speed())
    else:
        header = [f"{when}{score}" for when in ("", "learnt: ") for score in ("σ_z, bias", "rms", "NMAD", "coverage68")]
        common.print_table(["2SLAQ", "the paper's σ_z, bias", *header], accuracy("twoslaq"))
        common.print_table(["Stripe 82", *header], accuracy("stripe82"))
        common.print_table(["bpz, flat prior", "odds", "kept (the paper's)", "σ_z", "NMAD"], odds())
        common.print_table(["HDF-N", "NMAD", "outliers"], deep())
