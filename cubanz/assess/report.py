"""What a report shows, in order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from .. import __version__
from .._util.atomic import PathName
from ..errors import on_command_line, option
from ..results import Flag
from . import figures
from .binned import fractions, tomographic_bias
from .captions import PDF_SCORES, POINT_SCORES, RETRAINED
from .entries import Entry, StudyData, method_label
from .metrics import FEWEST
from .page import Page
from .retraining_figures import LABELS, bright_figure, size_figure
from .sky import FALSE_ALARMS, FEWEST_FIELDS, FEWEST_GALAXIES, Finding, SkySection
from .summary import doubts, sky_findings, verdicts


class ScoreColumn(NamedTuple):
    """How a table shows one score."""

    heading: str
    form: str


POINT = {
    "rms": ScoreColumn("rms", ".4f"),
    "sigma_z": ScoreColumn("σ_z", ".4f"),
    "bias": ScoreColumn("bias", "+.4f"),
    "nmad": ScoreColumn("NMAD", ".4f"),
    "outliers": ScoreColumn("outliers", ".2%"),
}
WHOLE = {
    "cde_loss": ScoreColumn("CDE loss", ".2f"),
    "crps": ScoreColumn("CRPS", ".4f"),
    "pit_ks": ScoreColumn("PIT KS", ".3f"),
    "coverage68": ScoreColumn("68% holds", ".1%"),
    "coverage95": ScoreColumn("95% holds", ".1%"),
}


def cell(value: float, form: str, error: float = np.nan) -> str:
    """A value, with any error, as a table shows it. NaN is a dash."""
    return (
        format(value, form) + (f" ± {error:{form.lstrip('+')}}" if np.isfinite(error) else "")
        if np.isfinite(value)
        else "–"
    )


def score_table(page: Page, study: StudyData, scores: dict[str, ScoreColumn], note: str) -> None:
    """Adds a table of these scores, with their bootstrap errors, for each entry that has them."""
    rows = [
        [
            entry.label,
            *(
                cell(entry.scores[name], form, entry.bootstrap_deviations[name].std())
                for name, (_, form) in scores.items()
            ),
        ]
        for entry in study.entries
        if scores.keys() <= entry.scores.keys()
    ]
    page.table(["method", *(label for label, _ in scores.values())], rows, note)


def _subset(entry: Entry, label: str, rows: np.ndarray) -> list[str]:
    found = entry.galaxies.take(rows).scores() if rows.sum() >= FEWEST else {}
    return [
        entry.label,
        label,
        f"{rows.mean():.1%}",
        *(cell(found.get(n, np.nan), POINT[n].form) for n in ("sigma_z", "nmad", "outliers")),
    ]


def _cuts(entry: Entry) -> Iterator[list[str]]:
    columns = entry.columns
    cuts = {f"odds > {least}": columns["odds"] > least for least in (0.95, 0.99) if "odds" in columns}
    if "flags" in columns:
        cuts["no flag but 4 or 8"] = columns["flags"] & ~int(Flag.UNOBSERVED | Flag.UNDETECTED) == 0
    if cuts:
        yield from (
            _subset(entry, label, rows) for label, rows in ({"none": np.ones(len(entry.galaxies), bool)} | cuts).items()
        )


def _accuracy(page: Page, study: StudyData) -> None:
    page.heading("Totals")
    score_table(page, study, POINT, POINT_SCORES)
    score_table(page, study, WHOLE, PDF_SCORES)
    page.heading("The samples")
    page.figure("samples", figures.samples_figure(study))
    page.heading("Point estimates")
    page.figure("scatter", figures.density_figure(study))
    page.figure("binned", figures.binned_figure(study))
    shares = [
        [e.label, *(cell(f, ".1%") for f in fractions(study.z_true, e.galaxies.z_phot, study.wide_edges))]
        for e in study.entries
    ]
    edges = ", ".join(f"{edge:g}" for edge in study.wide_edges)
    page.table(
        ["method", "f0", "f1", "f2", "f3", "f4"],
        shares,
        f"The shares whose z_phot is 0 to 4 bins from their z_spec, with edges {edges}.",
    )
    page.figure("magnitude", figures.magnitude_figure(study))
    page.figure("pairs", figures.pairs_figure(study))
    page.heading("p(z)")
    page.figure("calibration", figures.calibration_figure(study))
    page.figure("stacked", figures.stacked_figure(study))
    rows = []
    for entry in study.entries:
        shifts, errors = tomographic_bias(study.z_true, entry.galaxies.z_phot, entry.galaxies.z_mean, study.wide_edges)
        rows.append([entry.label, *(cell(shift, "+.4f", error) for shift, error in zip(shifts, errors, strict=True))])
    page.table(
        ["method", *map("{:g}–{:g}".format, study.wide_edges, study.wide_edges[1:])],
        rows,
        "The bias of the mean redshift in each bin of z_phot.",
    )


def _retrained_scores(page: Page, table: Table, heading: str, labels: list[str], note: str) -> None:
    """The table's rows, each with its label under `heading`."""
    scores = {name: (POINT | WHOLE)[name] for name in ("bias", *LABELS)}
    rows = [
        [
            method_label(row["method"]),
            label,
            *(cell(row[name], form, row[f"{name}_err"]) for name, (_, form) in scores.items()),
        ]
        for row, label in zip(table, labels, strict=True)
    ]
    page.table(["method", heading, *(label for label, _ in scores.values())], rows, note)


def _beyond_the_spectra(page: Page, study: StudyData) -> None:
    if study.by_size or study.by_magnitude or study.retraining_notes:
        page.heading("With fewer spectra, or only bright ones")
    if table := study.by_size:
        page.figure(
            "by_size",
            size_figure(study, table),
            f"Each method trained again on fewer galaxies. Each draw holds the smaller ones. {RETRAINED}",
        )
        note = (
            f"Scores on the same {table['rows'][0]:,} test galaxies. Errors are from a bootstrap of those, and leave "
            "out the scatter between draws, which is larger for a small draw."
        )
        _retrained_scores(page, table, "spectra", [f"{size:,}" for size in table["spectra"]], note)
    if table := study.by_magnitude:
        page.figure(
            "by_magnitude",
            bright_figure(study, table),
            f"Each method trained again on {table['spectra'][0]:,} galaxies with {study.magnitude_name} < "
            f"{table['bright_limit'][0]:.2f}, with the photometry of the whole training set as its target. "
            f"The shaded galaxies are fainter than any of those spectra. {RETRAINED}",
        )
        bins = [f"{row['mag_low']:.2f}–{row['mag_high']:.2f}" for row in table]
        note = "Scores after training on the brighter spectra. A galaxy with no magnitude in this band is in no bin."
        _retrained_scores(page, table, study.magnitude_name, bins, note)
    if study.retraining_notes:
        page.bullets(study.retraining_notes)


def _choices(page: Page, study: StudyData) -> None:
    page.heading("Cuts and costs")
    header = ["share", "σ_z", "NMAD", "outliers"]
    page.table(
        ["method", "cut", *header],
        [row for entry in study.entries for row in _cuts(entry)],
        "What a cut keeps, and the scores of what it keeps.",
    )
    matched = [
        _subset(entry, label, (entry.columns["n_clusters"] > 0) == (label == "matched"))
        for entry in study.entries
        if "n_clusters" in entry.columns
        for label in ("matched", "unmatched")
    ]
    page.table(["method", "galaxies", *header], matched, "Galaxies that pass some cluster's test, and the others.")
    times = [
        [e.label, cell(e.facts.get("train_seconds", np.nan), ".1f"), f"{e.facts['rows_per_second']:,.0f}"]
        for e in study.entries
        if "rows_per_second" in e.facts
    ]
    page.table(
        ["method", "training (s)", "galaxies/s"], times, "Times in this run. A small test set understates the rates."
    )


def expected_scores(page: Page, study: StudyData) -> None:
    """Adds the scores to expect on each entry's target, and then the study's further figures."""
    scores = {name: (POINT | WHOLE)[name] for name in ("rms", "nmad", "outliers", "cde_loss")}
    rows = []
    for entry in (entry for entry in study.entries if "target" in entry.facts):
        target = entry.facts["target"]
        cells = [
            cell(target["expected"][name], form, target["expected"][f"{name}_err"])
            for name, (_, form) in scores.items()
        ]
        rows.append([entry.label, *cells, f"{target['effective_spectra']:.0f}", f"{target['uncovered_share']:.1%}"])
    if rows:
        page.heading("What to expect on the survey")
        header = ["method", *(label for label, _ in scores.values()), "effective spectra", "not covered"]
        page.table(
            header,
            rows,
            "Scores of held-out spectra, weighted to be like the part of the survey that spectra cover. "
            "They are left blank where they would rest on too few effective spectra.",
        )
    for number, (caption, figure) in enumerate(study.figures.items(), 1):
        page.figure(f"extra_{number}", figure, caption)


def _sky(page: Page, study: StudyData, sky: SkySection, findings: dict[str, Finding | None]) -> None:
    page.paragraph(
        f"Δz is {sky.label}, for {sky.check.known.sum():,} galaxies. Each is compared with "
        "others of like redshift, magnitude "
        "and colour, and errors come from the scatter between fields. A clean catalogue fails each test "
        f"{FALSE_ALARMS:.0%} of the time."
    )
    rows = [
        [
            name,
            f"{found.size:.4f}",
            f"{found.z_low:.2f}–{found.z_high:.2f}",
            f"{found.chance:.2g}",
            f"{found.sigmas:.1f}σ",
            "found" if found.significant else "none found",
        ]
        for name, found in findings.items()
        if found
    ]
    page.table(
        ["against", "change in Δz", "at z", "chance", "significance", "trend"],
        rows,
        "Each test gives the group of galaxies in which it is strongest.",
    )
    if findings["position on the sky"]:
        page.figure("sky", figures.sky_figure(sky.check))
    else:
        page.paragraph(
            f"The maps and the gradient test need ra and dec columns, for {FEWEST_GALAXIES} or more galaxies "
            f"in {FEWEST_FIELDS} or more fields."
        )
    if sky.extinction is None:
        trends = option("trend" if on_command_line() else "trends")
        page.paragraph(
            f"The extinction test needs a column such as ebv or extinction_r. {trends} tests any other column."
        )
    for name in (name for name in sky.trends if findings[name] is None):
        page.paragraph(f"No trend with {name} can be tested: it must vary, over {FEWEST_GALAXIES} or more galaxies.")
    if any(findings[name] for name in sky.trends):
        page.figure("trends", figures.trends_figure(sky))
    if sky.counts:
        page.figure("matched", figures.matched_figure(study, sky))


def write_report(study: StudyData, path: PathName) -> None:
    """Writes the study's summary, tables and figures to one HTML file, and each figure to a PDF."""
    page = Page(study.title or "Photometric redshifts")
    findings = sky_findings(study.sky) if isinstance(study.sky, SkySection) else {}
    page.heading("Summary")
    page.paragraph(f"Scored on {len(study.z_true):,} galaxies with spectra, by cubanz {__version__}.")
    page.bullets(verdicts(study))
    page.heading("What to distrust", 3)
    page.bullets(doubts(study, findings))
    if study.left_out:
        page.heading("Methods left out", 3)
        page.bullets(f"{method_label(name)}: {why}" for name, why in study.left_out.items())
    if study.entries:
        _accuracy(page, study)
        _beyond_the_spectra(page, study)
        _choices(page, study)
        expected_scores(page, study)
    page.heading("Checks across the sky")
    if isinstance(study.sky, SkySection):
        _sky(page, study, study.sky, findings)
    else:
        page.paragraph(study.sky)
    page.paragraph("A method marked as our version follows a published description. It is not the original program.")
    page.write(path)
