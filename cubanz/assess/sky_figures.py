"""The figures of the checks across the sky."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from .entries import StudyData
from .metrics import FEWEST
from .model_figures import Z_PHOT, panels, plain
from .sky import SHELLS, SkyCheck, SkySection, pixel_numbers
from .styles import LINES, styled


def longitudes(ra: np.ndarray) -> np.ndarray:
    """Right ascensions, made negative above 180° if that keeps a field in one piece."""
    ra = ra % 360
    turned = (ra + 180) % 360 - 180
    return turned if np.nanstd(turned) < 0.99 * np.nanstd(ra) else ra


class SkyView:
    """A grid of right ascension and declination, on which to draw values of the sorted, nested HEALPix `pixels`."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray, pixels: np.ndarray, nside: int) -> None:
        self._ra = ra
        self._dec = dec
        seen = pixel_numbers(ra[None], dec[:, None], nside)
        self._place = np.searchsorted(pixels, seen).clip(0, len(pixels) - 1)
        self._occupied = pixels[self._place] == seen

    def image(self, values: np.ndarray) -> np.ndarray:
        """One value for each pixel, spread over the grid. NaN is where there is no pixel."""
        return np.where(self._occupied, values[self._place], np.nan)

    def draw(self, axes: Axes, image: np.ndarray, **colours: Any) -> QuadMesh:
        """Draws an image with east to the left, and NaN in grey."""
        drawn = axes.pcolormesh(self._ra, self._dec, image, rasterized=True, **colours)
        axes.set(xlabel="right ascension (deg)", ylabel="declination (deg)", facecolor="0.8")
        axes.xaxis.set_major_formatter(lambda ra, _: f"{round(ra, 6) % 360:.7g}")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.invert_xaxis()
        return drawn


def sky_figure(check: SkyCheck) -> Figure:
    """Map the mean difference in each redshift shell, after allowing for the mix of galaxies.

    Parameters
    ----------
    check : SkyCheck
        With `ra` and `dec`. Galaxies with a NaN difference, redshift or position are left out.

    Returns
    -------
    matplotlib.figure.Figure
        One HEALPix map for each shell. A pixel with under five galaxies is grey.

    Examples
    --------
    >>> from cubanz.assess import figures, sky
    >>> difference, z, ra, dec = np.random.default_rng(0).random((4, 2000))
    >>> figure = figures.sky_figure(sky.SkyCheck(difference, z, ra=ra, dec=dec))
    """
    assert check.ra is not None and check.dec is not None
    pixels, nside = check.pixels(int(np.clip(check.placed.sum() / 150, 12, 2000)))
    ra, dec = longitudes(check.ra[check.placed]), check.dec[check.placed]
    occupied, where = np.unique(pixels, return_inverse=True)
    view = SkyView(np.linspace(ra.min(), ra.max(), 500), np.linspace(dec.min(), dec.max(), 200), occupied, nside)
    maps = []
    for shell in range(SHELLS):
        rows = check.placed & (check.shells == shell)
        counts, sums = (np.bincount(where[rows], weights, len(occupied)) for weights in (None, check.residual[rows]))
        maps.append(view.image(sums / np.where(counts >= FEWEST, counts, np.nan)))
    figure, grid = panels(SHELLS, 1, (9, 2.5))
    limit = np.percentile(np.abs(np.nan_to_num(maps)), 99) or 1
    for shell, (axes, image) in enumerate(zip(grid, maps, strict=True)):
        drawn = view.draw(axes, image, cmap="PuOr_r", vmin=-limit, vmax=limit)
        axes.set_title("{:.2f} < z < {:.2f}".format(*check.shell_edges[shell : shell + 2]) + f", nside {nside}")
    figure.colorbar(drawn, ax=grid, label="mean Δz, less that of like galaxies", shrink=0.7)
    return figure


def trends_figure(sky: SkySection) -> Figure:
    """Draw histograms of the difference in quarters of each column.

    Parameters
    ----------
    sky : SkySection
        With one or more `trends`. Galaxies with NaN in a column are left out of its panel.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each column.

    Examples
    --------
    >>> from cubanz.assess import figures, sky
    >>> difference, z, depth = np.random.default_rng(0).random((3, 2000))
    >>> section = sky.SkySection("a − b", sky.SkyCheck(difference, z), trends={"depth": depth})
    >>> figure = figures.trends_figure(section)
    """
    figure, grid = panels(len(sky.trends), 2, (5.4, 3.6))
    low, high = np.nanpercentile(sky.check.difference, [2, 98])
    edges = np.linspace(low - 1e-3, high + 1e-3, 41)
    for axes, (name, column) in zip(grid, sky.trends.items(), strict=True):
        usable = sky.check.known & np.isfinite(column)
        cuts = np.unique(np.percentile(column[usable], [0, 25, 50, 75, 100])) if usable.any() else np.empty(0)
        for at, (low, high) in enumerate(pairwise(cuts)):
            values = sky.check.difference[usable & (column >= low) & (column <= high)]
            shares = np.histogram(values, edges)[0] / max(len(values), 1) / (edges[1] - edges[0])
            errors = np.sqrt(shares / max(len(values), 1) / (edges[1] - edges[0]))
            places = edges[:-1] + np.diff(edges) * (at + 1) / 5
            axes.vlines(places, shares - errors, shares + errors, color=str(0.7 - 0.23 * at), linewidth=0.6)
            axes.stairs(
                shares,
                edges,
                color=str(0.7 - 0.23 * at),
                linestyle=LINES[at],
                linewidth=1.5,
                label=f"{low:.3g} to {high:.3g}",
            )
        axes.set(xlabel=f"Δz: {plain(sky.label)}", ylabel="probability density", title=plain(name))
        if len(cuts) > 1:
            axes.legend(frameon=False, fontsize="small")
    return figure


def matched_figure(study: StudyData, sky: SkySection) -> Figure:
    """Draw n(z) of the galaxies that match a cluster, and of the others.

    Parameters
    ----------
    study : Study
        Gives the bins and each code's colour.
    sky : SkySection
        With `counts` for one or more of the study's codes.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each code in `counts`.

    Examples
    --------
    >>> from cubanz.assess import figures, sky, study
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> codes = study.Study(z)
    >>> entry = codes.add("mine", z)
    >>> counts = np.array([np.histogram(part, codes.cells)[0] for part in (z[:30], z[30:])])
    >>> section = sky.SkySection("a − b", sky.SkyCheck(0 * z, z), trends={}, counts={"mine": counts})
    >>> figure = figures.matched_figure(codes, section)
    """
    figure, grid = panels(len(sky.counts), 2, (5.4, 3.4))
    colours = {entry.name: style["color"] for entry, style in styled(study)}
    labels = {entry.name: entry.label for entry in study.entries}
    for axes, (name, (matched, unmatched)) in zip(grid, sky.counts.items(), strict=True):
        axes.stairs(matched, study.cells, fill=True, color=colours[name], alpha=0.6, label="matched to a cluster")
        axes.stairs(unmatched, study.cells, color="black", label="unmatched")
        axes.set(xlabel=Z_PHOT, ylabel="galaxies in a bin", title=plain(labels[name]))
        axes.legend(frameon=False)
    return figure
