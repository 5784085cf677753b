"""The colours, legends and axis limits that a study's figures share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .entries import Entry, StudyData
from .metrics import FEWEST
from .model_figures import plain

# From the palettes of Okabe & Ito and of Paul Tol, which are safe for colour-blind readers.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#000000",
    "#44AA99",
)
LINES = ("-", "--", "-.", ":")
LEGEND_LINE = 0.7  # inches that a legend's line and gaps take
LEGEND_LETTER = 0.08  # and each letter
SPREAD = 0.4  # of a bin's width, over which the codes' points are set apart so that their error bars show


def styled(study: StudyData) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """Give each entry of a study its line style.

    Parameters
    ----------
    study : Study
        Any study.

    Returns
    -------
    iterator of (Entry, dict)
        Each entry, with keywords for matplotlib's `plot`.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> [style["linestyle"] for entry, style in figures.styled(codes)]
    ['-']
    """
    for at, entry in enumerate(study.entries):
        yield entry, {"color": COLOURS[at % len(COLOURS)], "linestyle": LINES[at % len(LINES)], "linewidth": 1.4}


def with_legend(figure: Figure, study: StudyData, shown: list[Entry] | None = None) -> Figure:
    """The figure, with a legend above it of the `shown` entries, or of all."""
    names = {entry.name for entry in (study.entries if shown is None else shown)}
    lines = [Line2D([], [], label=plain(entry.label), **style) for entry, style in styled(study) if entry.name in names]
    labels = [str(line.get_label()) for line in lines]
    fitting = int(figure.get_figwidth() / (LEGEND_LINE + LEGEND_LETTER * max(map(len, labels), default=0)))
    figure.legend(lines, labels, loc="outside upper center", ncols=max(min(len(lines), fitting), 1), frameon=False)
    return figure


def draw_binned(axes: Axes, study: StudyData, edges: np.ndarray, curves: list[np.ndarray], errors: list[Any]) -> None:
    """Draws a curve with error bars for each entry, in these bins."""
    count = len(curves)
    for at, (_, style) in enumerate(styled(study)):
        places = edges[:-1] + np.diff(edges) * (0.5 + SPREAD * (at - (count - 1) / 2) / count)
        axes.errorbar(places, curves[at], errors[at], marker=".", elinewidth=0.7, **style)
    axes.set_xlim(edges[0], edges[-1])
    reach = np.array([np.nan_to_num(np.atleast_2d(error)[-1]) for error in errors])
    limit_to_most(axes, np.copysign(np.abs(curves) + reach, curves))


def limit_to_most(axes: Axes, curves: np.ndarray) -> None:
    """Limits the y axis to suit the typical curve, so that one extreme code does not flatten the others."""
    if not np.isfinite(curves).any():
        axes.text(0.5, 0.5, f"no bin has {FEWEST} galaxies", ha="center", transform=axes.transAxes)
        return
    limit = 2.5 * np.median(np.nan_to_num(np.abs(curves)).max(axis=1)) or 1
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -limit, 0 if np.nanmin(curves) >= 0 else -np.inf), min(high, limit))
