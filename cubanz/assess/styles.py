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
    lines = {plain(entry.name): Line2D([], [], **style) for entry, style in styled(study) if entry.name in names}
    figure.legend(
        lines.values(), lines, loc="outside upper center", ncols=min(len(lines), 2 * len(figure.axes), 6), frameon=False
    )
    return figure


def limit_to_most(axes: Axes, curves: np.ndarray) -> None:
    """Limits the y axis to suit the typical curve, so that one extreme code does not flatten the others."""
    if not np.isfinite(curves).any():
        axes.text(0.5, 0.5, f"no bin has {FEWEST} galaxies", ha="center", transform=axes.transAxes)
        return
    limit = 2.5 * np.median(np.nan_to_num(np.abs(curves)).max(axis=1)) or 1
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -limit, 0 if np.nanmin(curves) >= 0 else -np.inf), min(high, limit))
