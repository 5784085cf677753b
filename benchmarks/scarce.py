"""Scores against the number of spectra, and with only bright ones, beside GPz, FlexZBoost and `bpz`."""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import common
import numpy as np
import peers
from astropy.table import Table

import cubanz
from cubanz.assess.model_figures import panels, save_figure
from cubanz.assess.styles import COLOURS
from cubanz.pdfs.grids import Grids

Scores = dict[str, float]
Results = dict[str, dict[str, Scores | None]]  # by code, then by "survey case". None where the code failed


class Survey(NamedTuple):
    title: str
    pool: str  # the catalogue that spectra are drawn from
    test: str
    filters: str
    bright: tuple[str, float] | None = None  # a column, and the magnitude that the bright spectra stop at
    scarce: bool = True  # whether it has any case but the whole pool


SURVEYS = {
    "stripe82": Survey("SDSS Stripe 82", "stripe82_train", "stripe82_test", "sdss", ("mag_r", 18.0)),
    "dc2": Survey("LSST DC2", "dc2_test", "dc2_train", "lsst", ("mag_i_lsst", 23.0)),
    "boss": Survey("BOSS", "boss_train", "boss_test", "sdss"),
    "twoslaq": Survey("2SLAQ", "twoslaq_train", "twoslaq_test", "sdss", scarce=False),
}
SIZES = ("0", "50", "200", "2000", "all")
PEERS = {"GPz": "gpz", "FlexZBoost": "flexzboost"}
LABELS = {"bpz": "bpz (our version)"}
KEPT_SCORES = Path(__file__).with_name("peer_scores.json")
FORMS = {"rms": ".4f", "nmad": ".4f", "outliers": ".1%", "cde_loss": ".2f", "coverage68": ".2f", "coverage95": ".2f"}


def blind(table: Table) -> Table:
    return table[[name for name in table.colnames if name != "redshift"]]


@cache
def cases(name: str) -> dict[str, Table]:
    """Each case's training set. The draws are nested, and case 0 is the test set without its redshifts."""
    survey = SURVEYS[name]
    pool = common.catalogue(survey.pool)
    if not survey.scarce:
        return {"all": pool}
    shuffled = pool[np.random.default_rng(0).permutation(len(pool))]
    found = {"0": blind(common.catalogue(survey.test))} | {size: shuffled[: int(size)] for size in SIZES[1:-1]}
    found["all"] = pool
    if survey.bright:
        column, limit = survey.bright
        found["bright"] = shuffled[shuffled[column] < limit]
    return found


def peer_scores(code: str, train: Table, test: Table) -> Scores | None:
    """Its p(z) are scored as ours are, with their median as z_phot. None if it cannot train on these spectra."""
    try:
        answer = peers.load_rail(PEERS[code])(train)(test)
    except (ValueError, IndexError, np.linalg.LinAlgError) as error:
        print(f"{code} fails on {len(train):,} spectra: {error!r}", file=sys.stderr)
        return None
    z = np.linspace(0, max(1.0, 1.1 * test["redshift"].max()), 601)
    pdfs = Grids.of(z, np.nan_to_num(answer.pdf(z)) + 1e-12)
    found = cubanz.scores(test["redshift"], pdfs.quantile([0.5])[:, 0], pdfs.mean(), pdfs)
    return {name: round(float(found[name]), 5) for name in FORMS}


def all_peer_scores(again: bool) -> Results:
    """The kept scores. Any that are absent, or all of them `again`, are measured and kept, a run at a time."""
    results: Results = {code: {} for code in PEERS} if again else json.loads(KEPT_SCORES.read_text())
    for name, survey in SURVEYS.items():
        for case, train in cases(name).items():
            for code in PEERS:
                if case != "0" and f"{name} {case}" not in results[code]:
                    print(f"Measuring {code} on {name} {case}.", file=sys.stderr, flush=True)
                    results[code][f"{name} {case}"] = peer_scores(code, train, common.catalogue(survey.test))
                    KEPT_SCORES.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    return results


def our_scores(method: str) -> dict[str, Scores | None]:
    """With default settings and the survey's filters. Only the bright cases are given a target."""
    found: dict[str, Scores | None] = {}
    for name, survey in SURVEYS.items():
        test = common.catalogue(survey.test)
        for case, train in cases(name).items():
            target = blind(test) if case == "bright" else None
            model = cubanz.create(method).fit(train, filters=survey.filters, target=target)
            found[f"{name} {case}"] = model.evaluate(test)
    return found


def rows(results: Results, name: str) -> Iterator[list[str]]:
    for case, train in cases(name).items():
        spectra = {"0": "0", "bright": f"{len(train):,} bright"}.get(case, f"{len(train):,}")
        for code, runs in results.items():
            if f"{name} {case}" in runs:
                scores = runs[f"{name} {case}"]
                yield [spectra, code, *(format(scores[k], form) if scores else "fails" for k, form in FORMS.items())]


def draw(results: Results, path: Path) -> None:
    figure, grid = panels(4, 2, (4.2, 2.8))
    labels = {"cde_loss": "CDE loss (lower is better)", "nmad": "NMAD (lower is better)"}
    shown = [(score, name) for score in labels for name in ("stripe82", "dc2")]
    for axes, (score, name) in zip(grid, shown, strict=True):
        counts = [0, *(len(cases(name)[size]) for size in SIZES[1:])]
        for (code, runs), colour, marker in zip(results.items(), COLOURS, "osD^", strict=False):
            values = [(runs.get(f"{name} {size}") or {}).get(score, np.nan) for size in SIZES]
            style = {"linewidth": 2.6, "zorder": 3} if code == "cubanz" else {"linewidth": 1.2, "markersize": 4}
            axes.plot(counts, values, color=colour, marker=marker, label=LABELS.get(code, code), **style)
        axes.set_xscale("symlog", linthresh=50, linscale=0.6)
        axes.set_xticks(counts, [f"{count:,}" for count in counts])
        axes.minorticks_off()
        axes.grid(axis="y", alpha=0.3)
        axes.set(ylabel=labels[score])
        if score == "nmad":
            axes.set(xlabel="spectra to train on", ylim=(0, None))
        else:
            # A p(z) far too narrow has a large positive loss, which would flatten the other curves.
            axes.set(title=SURVEYS[name].title, ylim=(1.06 * axes.dataLim.y0, min(axes.dataLim.y1 + 0.5, 2)))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    save_figure(figure, path)


def fit_times() -> Iterator[list[str]]:
    gpz = peers.load_rail("gpz")
    trains = cases("stripe82")
    theirs = common.timed(lambda: gpz(trains["all"]), 1)[0]
    yield [f"GPz, {len(trains['all']):,} spectra", f"{theirs:.1f} s", "1"]
    for size in ("0", "200"):
        ours = common.timed(lambda t=trains[size]: cubanz.CuBANz().fit(t, filters="sdss", threads=1), 2)[0]
        yield [f"cubanz, {size} spectra", f"{ours:.1f} s", f"{ours / theirs:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "speed", "peers"], help="peers measures only the other codes")
    parser.add_argument("--remeasure", action="store_true", help=f"replace the scores kept in {KEPT_SCORES.name}")
    parser.add_argument("--figure", type=Path, default=Path(__file__).parents[1] / "docs/scarce.png")
    given = parser.parse_args()
    if given.part == "peers":
        all_peer_scores(given.remeasure)
    elif given.part == "speed":
        common.print_table(["training on stripe82, one core", "time", "share of GPz's"], fit_times())
    else:
        everything = {method: our_scores(method) for method in ("cubanz", "bpz")}
        everything |= all_peer_scores(given.remeasure)
        for survey_name in SURVEYS:
            header = [
                f"{survey_name}: spectra",
                "code",
                "rms",
                "NMAD",
                "outliers",
                "CDE loss",
                "coverage68",
                "coverage95",
            ]
            common.print_table(header, rows(everything, survey_name))
        draw(everything, given.figure)
