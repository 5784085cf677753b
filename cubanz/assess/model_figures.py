"""Figures of one set of redshifts. Each function returns a matplotlib Figure, and pyplot is never touched."""

from collections.abc import Sequence

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from .._util.atomic import PathName, whole_file
from .._util.columns import as_column
from ..pdfs.base import Pdfs
from .metrics import OUTLIER, nmad, outlier_fraction, scaled_residuals

Z_SPEC = r"$z_\mathrm{spec}$"
Z_PHOT = r"$z_\mathrm{phot}$"
PIT = f"PIT: the probability below {Z_SPEC}"
GREY = "0.65"


def plain(text: str) -> str:
    """A user's text, which matplotlib must not take for mathematics."""
    return text.replace("$", r"\$")


def even_bins(low: float, high: float, most: int) -> np.ndarray:
    """Edges that put the same number of a template grid's redshifts, which are 0.01 apart, in every bin."""
    step = 0.01 * np.ceil(max(high - low, 0.01) / most / 0.01)
    return step * np.arange(np.floor(low / step), np.ceil(high / step) + 2) - 0.005


def panels(count: int, across: int = 3, size: tuple[float, float] = (4.2, 3.6)) -> tuple[Figure, list[Axes]]:
    """A figure and its `count` axes, `across` to a row, each of this size in inches."""
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((size[0] * across, size[1] * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def save_figure(figure: Figure, path: PathName) -> None:
    with whole_file(path) as draft:
        figure.savefig(draft, format="png", dpi=130)


def _draw_scores(axes: Axes, z_true: np.ndarray, z_phot: np.ndarray) -> None:
    scaled = scaled_residuals(z_true, z_phot)
    known = scaled[np.isfinite(scaled)]
    text = f"NMAD {nmad(known):.4f}\noutliers {outlier_fraction(scaled):.2%}" if len(known) else "no estimates"
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5}
    axes.text(0.04, 0.96, text, transform=axes.transAxes, va="top", fontsize="small", bbox=box)


def draw_densities(grid: Sequence[Axes], z_true: np.ndarray, estimates: Sequence[np.ndarray]) -> None:
    """Each z_phot against z_spec on one colour scale, with its scores, the line of equality and the outlier lines."""
    top = 1.08 * max(float(np.percentile(z_true, 99.9)), 0.05)
    edges = even_bins(0, top, int(np.clip(1.5 * len(z_true) ** 0.5, 20, 100)))
    ends = np.array([0, edges[-1]])
    counts = [np.histogram2d(z_true, np.nan_to_num(np.clip(z, *ends), nan=-1), [edges, edges])[0].T for z in estimates]
    norm = LogNorm(1, max(np.max(counts), 2))
    for axes, z_phot, cells in zip(grid, estimates, counts, strict=True):
        image = axes.pcolormesh(edges, edges, cells, norm=norm, rasterized=True)
        axes.plot(ends, ends, color="crimson", linewidth=0.8)
        for limit in (-OUTLIER, OUTLIER):
            axes.plot(ends, ends + limit * (1 + ends), color="crimson", linewidth=0.8, linestyle="--")
        axes.set(xlabel=Z_SPEC, ylabel=Z_PHOT, xlim=ends, ylim=ends)
        _draw_scores(axes, z_true, z_phot)
    bar = grid[0].figure.colorbar(image, ax=list(grid), label="galaxies in a cell", format="%g", aspect=30, pad=0.02)
    bar.set_ticks(LogLocator(subs=(1, 2, 5)))
    bar.minorticks_off()


def draw_flat_pit(axes: Axes, galaxies: int, bins: int) -> None:
    """Labels a PIT histogram, and shades the 1σ scatter of one that is truly flat."""
    error = np.sqrt((bins - 1) / galaxies)
    axes.axhspan(1 - error, 1 + error, color=GREY, alpha=0.4, linewidth=0)
    axes.axhline(1, color=GREY, linewidth=0.8)
    axes.set(xlabel=PIT, ylabel="probability density", xlim=(0, 1), ylim=(0, None))


def overview_figure(z_true: ArrayLike, z_phot: ArrayLike, pdfs: Pdfs) -> Figure:
    """z_phot against z_spec, the PIT histogram, and a few p(z) spread over the range of redshift."""
    truth = as_column(z_true, "z_true", len(pdfs))
    estimate = as_column(z_phot, "z_phot", len(pdfs))
    figure, (density, pit, examples) = panels(3, size=(4.6, 3.9))
    draw_densities([density], truth, [estimate])
    density.set_title(f"{len(truth):,} galaxies")

    pit.hist(pdfs.pit(truth), bins=20, range=(0, 1), density=True, color="lightsteelblue", edgecolor="white")
    draw_flat_pit(pit, len(truth), 20)
    pit.set_title("Flat if p(z) is honest")

    low, high = np.nanpercentile(estimate, [3, 99])
    chosen = [int(np.nanargmin(np.abs(estimate - z))) for z in np.linspace(low, high, 4)]
    grid = np.linspace(*density.get_xlim(), 600)
    for at, (row, curve) in enumerate(zip(chosen, pdfs[chosen].pdf(grid), strict=True)):
        examples.plot(grid, curve, color=f"C{at}")
        examples.axvline(truth[row], color=f"C{at}", linestyle=":")
    examples.set(
        xlabel="redshift z",
        ylabel="p(z), per unit z",
        xlim=grid[[0, -1]],
        ylim=(0, None),
        title=f"Four p(z), with {Z_SPEC} dotted",
    )
    return figure


def coverage_figure(names: Sequence[str], edges: np.ndarray, counts: np.ndarray) -> Figure:
    """counts[kind, quantity, bin] is of the spectra, the target, and the part of the target that they do not cover."""
    figure, grid = panels(len(names), 4, (3.1, 2.3))
    for axes, name, bins, (spectra, target, outside) in zip(grid, names, edges, counts.swapaxes(0, 1), strict=True):
        axes.stairs(target / target.sum(), bins, fill=True, color="0.82", label="target")
        axes.stairs(outside / target.sum(), bins, fill=True, color="#D55E00", label="target, not covered")
        axes.stairs(spectra / spectra.sum(), bins, color="#0072B2", linewidth=1.5, label="spectra")
        axes.set(xlabel=f"{plain(name)} (mag)", ylabel="share in a bin", yscale="log", ylim=(0.5 / target.sum(), 1))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def tomography_figure(table: Table) -> Figure:
    """The n(z) in each row of what `nz` gives."""
    figure, grid = panels(len(table), 2, (5.2, 3.0))
    for axes, row in zip(grid, table, strict=True):
        z = np.asarray(row["z"])
        merged = 2 if row["effective_spectra"] > 200 else 4  # fewer spectra need wider bins
        edges = np.linspace(0, z[0] + z[-1], len(z) // merged + 1)
        heights = np.reshape(row["nz_spectra"], (-1, merged)).mean(axis=1)
        errors = np.linalg.norm(np.reshape(row["nz_spectra_err"], (-1, merged)), axis=1) / merged
        stacked_mean, spectra_mean = [
            f"mean {row[name]:.3f}" + (f" ± {row[name + '_err']:.3f}" if np.isfinite(row[name + "_err"]) else "")
            if np.isfinite(row[name])
            else "too few"
            for name in ("mean_z", "mean_z_spectra")
        ]
        axes.axvspan(row["z_low"], row["z_high"], color="0.93")
        axes.plot(z, row["nz"], color="#0072B2", label=f"stacked p(z): {stacked_mean}")
        axes.stairs(np.nan_to_num(heights), edges, color="#D55E00", label=f"spectra: {spectra_mean}")
        axes.vlines((edges[1:] + edges[:-1]) / 2, heights - errors, heights + errors, color="#D55E00", linewidth=0.8)
        title = (
            f"{row['z_low']:g} ≤ {Z_PHOT} < {row['z_high']:g}: {row['galaxies']:,} galaxies"
            + "; they disagree" * bool(row["disagree"])
        )
        axes.set(xlabel="z", ylabel="n(z)", title=title, xlim=edges[[0, -1]], ylim=(0, 1.35 * axes.get_ylim()[1]))
        axes.legend(frameon=False, fontsize="small", loc="upper right")
    return figure
