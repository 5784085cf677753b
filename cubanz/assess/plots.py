"""Figures of one set of redshifts. Each function returns a matplotlib Figure, and pyplot is never touched."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..outputs import PathName, whole_file
from ..pdfs import Pdfs

Z_SPEC, Z_PHOT = r"$z_\mathrm{spec}$", r"$z_\mathrm{phot}$"


def panels(count: int, across: int = 3, size: tuple[float, float] = (4.2, 3.6)) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((size[0] * across, size[1] * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def save_figure(figure: Figure, path: PathName) -> None:
    with whole_file(path) as draft:
        figure.savefig(draft, format="png", dpi=130)


def draw_density(axes: Axes, z_true: np.ndarray, z_phot: np.ndarray) -> None:
    """z_phot against z_spec, with the line of equality."""
    top = 1.08 * float(np.percentile(z_true, 99.9))
    edges = np.linspace(0, top, int(np.clip(1.5 * len(z_true) ** 0.5, 20, 100)))
    counts = np.histogram2d(z_true, np.minimum(z_phot, top), edges)[0].T
    image = axes.pcolormesh(edges, edges, counts, norm=LogNorm(1, max(counts.max(), 2)), rasterized=True)
    axes.plot([0, top], [0, top], color="crimson", linewidth=0.8)
    axes.set(xlabel=Z_SPEC, ylabel=Z_PHOT, xlim=(0, top), ylim=(0, top))
    axes.figure.colorbar(image, ax=axes, label="galaxies", format="%g").minorticks_off()


def overview_figure(z_true: ArrayLike, z_phot: ArrayLike, pdfs: Pdfs) -> Figure:
    """z_phot against z_spec, the PIT histogram, and a few p(z) spread over the range of redshift."""
    truth, estimate = np.asarray(z_true, float), np.asarray(z_phot, float)
    figure, (density, pit, examples) = panels(3, size=(4.6, 3.9))
    draw_density(density, truth, estimate)
    density.set_title(f"{len(truth):,} galaxies")

    pit.hist(pdfs.pit(truth), bins=20, range=(0, 1), density=True, color="lightsteelblue", edgecolor="white")
    pit.axhline(1, color="crimson", linewidth=0.8)
    pit.set(xlabel=f"PIT: the probability below {Z_SPEC}", ylabel="density", xlim=(0, 1), title="Flat if p(z) is honest")

    chosen = [int(np.nanargmin(np.abs(estimate - z))) for z in np.linspace(*np.nanpercentile(estimate, [3, 99]), 4)]
    grid = np.linspace(*density.get_xlim(), 600)
    for at, (row, curve) in enumerate(zip(chosen, pdfs[chosen].pdf(grid), strict=True)):
        examples.plot(grid, curve, color=f"C{at}")
        examples.axvline(truth[row], color=f"C{at}", linestyle=":")
    examples.set(xlabel="z", ylabel="p(z)", xlim=grid[[0, -1]], ylim=(0, None), title=f"Four p(z), with {Z_SPEC} dotted")
    return figure
