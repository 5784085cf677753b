"""The scores of a study's methods against the number of spectra, and against magnitude beyond bright spectra."""

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .entries import StudyData
from .metrics import OUTLIER
from .model_figures import GREY, Z_SPEC, panels, plain
from .styles import limit_to_most, styled, with_legend

LABELS = {
    "nmad": f"NMAD of Δz / (1 + {Z_SPEC})",
    "outliers": f"share with |Δz| > {OUTLIER} (1 + {Z_SPEC})",
    "cde_loss": "CDE loss (lower is better)",
    "coverage68": f"share of {Z_SPEC} in the 68% interval",
}


def _curves(study: StudyData, table: Table, against: str, label: str) -> tuple[Figure, list[Axes]]:
    """A panel for each score, with a curve and error bars for each method against a column of the table."""
    figure, grid = panels(len(LABELS), 2, (5.4, 3.3))
    shown = [(entry, style) for entry, style in styled(study) if entry.name in table["method"]]
    for axes, (score, name) in zip(grid, LABELS.items(), strict=True):
        largest = []
        for entry, style in shown:
            rows = table[table["method"] == entry.name]
            axes.errorbar(rows[against], rows[score], rows[f"{score}_err"], marker=".", elinewidth=0.8, **style)
            largest.append([np.max(np.abs(rows[score]) + np.nan_to_num(rows[f"{score}_err"]))])
        axes.set(xlabel=label, ylabel=name)
        if score == "coverage68":
            axes.axhline(0.68, color=GREY, zorder=0)
        elif score == "cde_loss":
            # A p(z) far too narrow has a large positive loss, which would flatten the other curves.
            lowest, highest = axes.dataLim.intervaly
            if 0 < -lowest / 2 < highest:
                axes.set_ylim(1.05 * lowest, -lowest / 2)
        else:
            limit_to_most(axes, np.array(largest))
    return with_legend(figure, study, [entry for entry, _ in shown]), grid


def size_figure(study: StudyData, table: Table) -> Figure:
    """Scores against the number of spectra, from a study's `by_size`."""
    figure, grid = _curves(study, table, "spectra", "spectra to train on")
    sizes = np.unique(table["spectra"])
    for axes in grid:
        axes.set_xscale("symlog", linthresh=sizes[sizes > 0][0], linscale=0.6)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.autoscale(axis="x")
    return figure


def bright_figure(study: StudyData, table: Table) -> Figure:
    """Scores against magnitude, from a study's `by_magnitude`. Shading marks what is fainter than the spectra."""
    figure, grid = _curves(study, table, "mag_median", plain(study.magnitude_name))
    limit = table["bright_limit"][0]
    for axes in grid:
        low, high = axes.get_xlim()
        axes.axvspan(limit, max(limit, high), color=GREY, alpha=0.25, linewidth=0, zorder=0)
        axes.set_xlim(low, high)
    return figure
