"""A study's conclusions, in plain words."""

from collections.abc import Iterator

import numpy as np

from ..results import Flag
from .entries import StudyData
from .sky import Finding, SkySection

FIGURES = {
    "rms": "rms",
    "nmad": "NMAD",
    "outliers": "share of outliers",
    "cde_loss": "CDE loss, which judges the whole p(z)",
}
FEW_GALAXIES = 100  # below this an rms is uncertain by over 7%, even with no outliers
NOTABLE_SHARE = 0.05  # of galaxies outside the coverage; a few are outside it in any sample


def verdicts(study: StudyData) -> Iterator[str]:
    """Which code is best by each figure, and whether that is more than chance."""
    for score, label in FIGURES.items():
        if (found := study.best(score)) is None:
            continue
        first, second, sigmas = found
        text = f"By {label}: {first.label} has {first.scores[score]:.4g}"
        runner_up = second and f"{second.label} with {second.scores[score]:.4g}"
        if second is None:
            yield f"{text}."
        elif len(study.z_true) < FEW_GALAXIES / 3 or not np.isfinite(sigmas):
            yield f"{text}, and {runner_up}. There are too few galaxies to say which is better."
        else:
            meaning = "a significant lead" if sigmas > 2 else "so the two cannot be told apart"
            yield f"{text}, the lowest. Next is {runner_up}: {sigmas:.1f}σ away, {meaning}."


def sky_findings(sky: SkySection) -> dict[str, Finding | None]:
    """The result of each test across the sky, by what it is against. None is a test that cannot be made."""
    return {"position on the sky": sky.check.gradient()} | {
        name: sky.check.trend(column) for name, column in sky.trends.items()
    }


def interval_doubts(study: StudyData, galaxies: str) -> Iterator[str]:
    """Which intervals hold too many or too few of the study's galaxies, which the text calls `galaxies`."""
    count = len(study.z_true)
    for level in (68, 95):
        share = level / 100
        limit = max(3 * np.sqrt(share * (1 - share) / count), 0.03)
        wrong = [
            f"{e.label} ({e.scores[f'coverage{level}']:.0%})"
            for e in study.entries
            if abs(e.scores.get(f"coverage{level}", share) - share) > limit
        ]
        if wrong:
            yield f"The {level}% intervals hold another share of the {galaxies} for: {', '.join(wrong)}."


def doubts(study: StudyData, findings: dict[str, Finding | None]) -> Iterator[str]:
    """What to distrust."""
    count = len(study.z_true)
    if count < FEW_GALAXIES:
        yield f"The test set has only {count} galaxies, so every figure is rough, and many bins are blank."
    yield from study.cautions
    for name, finding in findings.items():
        if finding and finding.significant and isinstance(study.sky, SkySection):
            yield (
                f"The difference {study.sky.label} changes with {name}, by {finding.size:.3g} ({finding.sigmas:.1f}σ). "
                "Check the photometry's calibration."
            )
    yield from interval_doubts(study, "test galaxies")
    for entry in study.entries:
        if entry.scores["no_estimate"]:
            yield (
                f"{entry.label} has no estimate for {entry.scores['no_estimate']:,} galaxies. They count as outliers, "
                "but not in its rms or NMAD."
            )
    outside = [np.mean(e.columns["flags"] & Flag.OUTSIDE_COVERAGE > 0) for e in study.entries if "flags" in e.columns]
    if max(outside, default=0) > NOTABLE_SHARE:
        yield f"{max(outside):.0%} of the test galaxies lie outside the training set's coverage."
    for entry in study.entries:
        if caution := entry.facts.get("target", {}).get("caution"):
            yield f"{entry.label}: {caution}"
    uncovered = [entry.facts["target"]["uncovered_share"] for entry in study.entries if "target" in entry.facts]
    if max(uncovered, default=0) > NOTABLE_SHARE:
        yield f"The spectra do not cover {max(uncovered):.0%} of the catalogue. No score speaks for those galaxies."
    yield (
        "These scores hold for galaxies like the test set. Spectra that are missing by "
        "redshift at fixed colour cannot be "
        "detected by any photometric check."
    )
