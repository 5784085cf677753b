"""One object's page: its photometry with the best galaxy and star, the residuals, and p(z)."""

import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator
from numpy.typing import ArrayLike

from ..pdfs.base import Pdfs
from ..photometry import AB_ZERO_POINT
from ..results import FLAG_MEANINGS, Flag
from .model_figures import GREY, Z_PHOT, Z_SPEC, plain
from .styles import COLOURS

GALAXY = COLOURS[0]
STAR = COLOURS[3]
LIMIT_SIGMAS = 2  # a band with less signal than this is drawn as an upper limit
RESIDUAL_LIMIT = 8  # in σ; a larger residual is drawn at the edge, so that the others can be read
NAMED_BANDS = 14  # the names of more would overlap
MICRON = 1e4  # Å


@dataclass(frozen=True)
class FittedSpectrum:
    """A spectrum in nJy at observed wavelengths in Å, its flux in each band, and its χ²."""

    name: str
    wavelength: np.ndarray
    spectrum: np.ndarray
    flux: np.ndarray
    chi2: float


@dataclass(frozen=True)
class ShownObject:
    """What a page shows. Each array has a value for each band: in Å, or in nJy with NaN where it is unobserved.

    `error` is the catalogue's, and `sigma` is the galaxy fit's. An object with no estimate has no fits.
    """

    title: str
    bands: tuple[str, ...]
    wavelengths: np.ndarray
    flux: np.ndarray
    error: np.ndarray
    sigma: np.ndarray
    galaxy: FittedSpectrum | None
    star: FittedSpectrum | None
    pdf: Pdfs
    z_phot: float
    z_spec: float
    flags: Flag


def object_figure(shown: ShownObject) -> Figure:
    """The page of one object."""
    figure = Figure((11, 5.6), layout="constrained")
    grid = figure.add_gridspec(2, 2, width_ratios=(2.1, 1), height_ratios=(3.2, 1))
    fluxes = figure.add_subplot(grid[0, 0])
    residuals = figure.add_subplot(grid[1, 0], sharex=fluxes)
    _draw_fluxes(fluxes, shown)
    _draw_residuals(residuals, shown)
    _draw_pdf(figure.add_subplot(grid[:, 1]), shown)
    implied = Flag.OUTSIDE_COVERAGE if shown.flags & (Flag.UNKNOWN | Flag.POINT_SOURCE) else None
    meanings = "; ".join(FLAG_MEANINGS[flag] for flag in shown.flags if flag != implied)
    lines = textwrap.wrap(shown.title, 110, max_lines=2)
    lines += textwrap.wrap(f"flags {shown.flags.value}: {meanings}", 130) if meanings else []
    figure.suptitle(plain("\n".join(lines)), fontsize=11)
    return figure


def _draw_fluxes(axes: Axes, shown: ShownObject) -> None:
    microns = shown.wavelengths / MICRON
    limit = LIMIT_SIGMAS * shown.error
    faint = shown.flux < limit
    detected = (shown.flux > 0) & ~faint
    heights = np.r_[shown.flux[detected], limit[faint]]
    heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
    axes.set(xscale="log", yscale="log", ylabel=r"$F_\nu$ (nJy)")
    axes.set(xlim=(microns.min() / 1.3, microns.max() * 1.3), ylim=(heights.min() / 4, heights.max() * 4))
    if star := shown.star:
        label = f"best star: {star.name}; χ² = {star.chi2:.1f}"
        axes.plot(star.wavelength / MICRON, star.spectrum, color=STAR, linewidth=0.8, alpha=0.8, label=label)
    if galaxy := shown.galaxy:
        label = f"{galaxy.name}; χ² = {galaxy.chi2:.1f}"
        axes.plot(galaxy.wavelength / MICRON, galaxy.spectrum, color=GALAXY, linewidth=0.8, alpha=0.8, label=label)
        axes.plot(microns, galaxy.flux, "s", color=GALAXY, markerfacecolor="none", markersize=8, label="its fluxes")
    if detected.any():
        axes.errorbar(
            microns[detected], shown.flux[detected], shown.error[detected], fmt="ko", markersize=4, label="observed"
        )
    if faint.any():
        axes.plot(microns[faint], limit[faint], "v", color="0.35", label=f"under {LIMIT_SIGMAS}σ, drawn at that limit")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, loc="best")
    magnitudes = axes.secondary_yaxis("right", functions=(_magnitude, _flux))
    magnitudes.set_ylabel("AB magnitude")
    magnitudes.yaxis.set(
        major_locator=MaxNLocator(7, steps=[1, 2, 5]), major_formatter="{x:g}", minor_locator=NullLocator()
    )
    if len(shown.bands) <= NAMED_BANDS:
        names = axes.secondary_xaxis("top")
        turn = 60 * (max(map(len, shown.bands)) > 2)
        names.set_xticks(microns, [plain(band) for band in shown.bands], fontsize=7, rotation=turn)
        names.minorticks_off()
    axes.tick_params(which="both", labelbottom=False)


def _magnitude(flux: ArrayLike) -> np.ndarray:
    return AB_ZERO_POINT - 2.5 * np.log10(np.maximum(flux, 1e-30))


def _flux(magnitude: ArrayLike) -> np.ndarray:
    return 10 ** (0.4 * (AB_ZERO_POINT - np.asarray(magnitude, float)))


def _draw_residuals(axes: Axes, shown: ShownObject) -> None:
    microns = shown.wavelengths / MICRON
    axes.axhspan(-1, 1, color=GREY, alpha=0.3, linewidth=0)
    reach = 3.0
    if shown.galaxy:
        residuals = (shown.flux - shown.galaxy.flux) / np.where(shown.sigma > 0, shown.sigma, np.nan)
        reach = float(np.clip(np.nanmax(np.abs(residuals)), reach, RESIDUAL_LIMIT))
        for rows, marker in ((np.abs(residuals) <= reach, "o"), (residuals > reach, "^"), (residuals < -reach, "v")):
            axes.plot(microns[rows], residuals[rows].clip(-reach, reach), marker, color=GALAXY, markersize=4)
    axes.set(ylim=(-1.2 * reach, 1.2 * reach), xlabel="observed wavelength (µm)", ylabel="residual (σ)")
    narrow = microns.max() < 6 * microns.min()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 6, 8) if narrow else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_pdf(axes: Axes, shown: ShownObject) -> None:
    shown.pdf.plot(axes=axes)
    if np.isfinite(shown.z_phot):
        low, high = shown.pdf.quantile([0.16, 0.84])[0]
        axes.axvspan(low, high, color=GALAXY, alpha=0.15, linewidth=0, label=f"68%: {low:.3f} to {high:.3f}")
        axes.axvline(shown.z_phot, color=GALAXY, linestyle=":", label=f"{Z_PHOT} = {shown.z_phot:.3f}")
    else:
        axes.text(0.5, 0.5, "no estimate", ha="center", transform=axes.transAxes)
    if np.isfinite(shown.z_spec):
        axes.axvline(shown.z_spec, color="crimson", linestyle="--", label=f"{Z_SPEC} = {shown.z_spec:z.3f}")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
