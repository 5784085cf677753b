"""The figures of a `Study`. Each code keeps one colour and one line style throughout."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .binned import binned_statistics, in_bins, suitable_edges, tomographic_bias
from .metrics import FEWEST
from .model_figures import GREY, Z_PHOT, Z_SPEC, draw_density, even_bins, panels, plain
from .sky import SHELLS, SkyCheck
from .study import Entry, SkySection, Study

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


def styled(study: Study) -> Iterator[tuple[Entry, dict[str, Any]]]:
    for at, entry in enumerate(study.entries):
        yield entry, {"color": COLOURS[at % len(COLOURS)], "linestyle": LINES[at % len(LINES)], "linewidth": 1.4}


def _with_legend(figure: Figure, study: Study, shown: list[Entry] | None = None) -> Figure:
    names = {entry.name for entry in (study.entries if shown is None else shown)}
    lines = {plain(entry.name): Line2D([], [], **style) for entry, style in styled(study) if entry.name in names}
    figure.legend(
        lines.values(), lines, loc="outside upper center", ncols=min(len(lines), 2 * len(figure.axes), 6), frameon=False
    )
    return figure


def _longitudes(ra: np.ndarray) -> np.ndarray:
    """Right ascensions, made negative above 180° if that keeps a field in one piece."""
    ra = ra % 360
    turned = (ra + 180) % 360 - 180
    return turned if np.nanstd(turned) < 0.99 * np.nanstd(ra) else ra


def samples_figure(study: Study) -> Figure:
    """n(z) of the training and test sets, and where each lies on the sky."""
    figure, (counts, *sky) = panels(1 + bool(study.positions), size=(5.4, 3.5))
    for label, z, colour in (("training", study.z_train, GREY), ("test", study.z_true, "black")):
        if z is not None:
            counts.hist(
                z,
                list(study.cells),
                color=colour,
                histtype="step" if label == "test" else "stepfilled",
                label=f"{label}: {len(z):,}",
            )
    counts.set(xlabel=Z_SPEC, ylabel="galaxies")
    counts.legend(frameon=False)
    for axes in sky:
        joint = np.split(
            _longitudes(np.concatenate([ra for ra, _ in study.positions.values()])),
            np.cumsum([len(p[0]) for p in study.positions.values()]),
        )
        for (label, (_, dec)), ra in zip(study.positions.items(), joint, strict=False):
            step = len(ra) // 20_000 + 1
            axes.plot(
                ra[::step],
                dec[::step],
                ".",
                markersize=1.5 if label == "test" else 4,
                color="black" if label == "test" else GREY,
                label=label,
            )
        axes.set(xlabel="right ascension (deg)", ylabel="declination (deg)")
        axes.invert_xaxis()
        axes.legend(markerscale=4)
    return figure


def density_figure(study: Study) -> Figure:
    figure, grid = panels(len(study.entries), 4, (3.3, 2.8))
    for axes, (entry, style) in zip(grid, styled(study), strict=True):
        draw_density(axes, study.z_true, entry.outcomes.z_phot)
        axes.set_title(plain(entry.name), color=style["color"])
    return figure


def binned_figure(study: Study) -> Figure:
    labels = {
        "sigma_z": (Z_SPEC, r"$\sigma_z$"), "sigma_68": (Z_SPEC, r"$\sigma_{68}$"),
        "sigma_z2": (Z_SPEC, r"$\sigma_{z2}$"), "bias": (Z_SPEC, "bias"),
        "sigma_z3": (Z_PHOT, r"$\sigma_{z3}$"), "bias_by_z_phot": (Z_PHOT, "bias"),
    }  # fmt: skip
    figure, grid = panels(6)
    found = [
        (binned_statistics(study.z_true, entry.outcomes.z_phot, study.edges), style) for entry, style in styled(study)
    ]
    for axes, (name, (across, up)) in zip(grid, labels.items(), strict=True):
        for statistics, style in found:
            axes.plot(statistics["z"], statistics[name], marker=".", **style)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel=across, ylabel=up, xlim=study.edges[[0, -1]])
        _limit_to_most(axes, np.array([statistics[name] for statistics, _ in found]))
    return _with_legend(figure, study)


def _limit_to_most(axes: Axes, curves: np.ndarray) -> None:
    """So that one wild code does not flatten the others. An empty panel says so."""
    if not np.isfinite(curves).any():
        axes.text(0.5, 0.5, f"no bin has {FEWEST} galaxies", ha="center", transform=axes.transAxes)
        return
    reach = 2.5 * np.median(np.nan_to_num(np.abs(curves)).max(axis=1)) or 1
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -reach, 0 if np.nanmin(curves) >= 0 else -np.inf), min(high, reach))


def pairs_figure(study: Study) -> Figure | None:
    """Each panel is one code less each other."""
    if len(study.entries) < 2:
        return None
    gaps = np.abs([a.outcomes.z_phot - b.outcomes.z_phot for a, b in combinations(study.entries, 2)])
    reach = max(np.percentile(np.nan_to_num(gaps), 90), 0.05)
    edges = even_bins(-reach, reach, 40)
    figure, grid = panels(len(study.entries), 4, (3.3, 2.5))
    for axes, first in zip(grid, study.entries, strict=True):
        for other, style in styled(study):
            if other is not first:
                counts = np.histogram(first.outcomes.z_phot - other.outcomes.z_phot, edges)[0]
                axes.plot((edges[1:] + edges[:-1]) / 2, counts, **style)
        axes.set(xlabel=f"{plain(first.name)} − other, in {Z_PHOT}", ylabel="galaxies", ylim=(0, None))
    return _with_legend(figure, study)


def calibration_figure(study: Study) -> Figure | None:
    """The PIT histogram and its Q–Q plot."""
    if not (shown := [entry for entry in study.entries if entry.outcomes.has_pdfs]):
        return None
    figure, (histogram, quantiles) = panels(2, size=(5.4, 3.8))
    edges, levels = np.linspace(0, 1, int(np.clip(len(study.z_true) // 20, 4, 20)) + 1), np.linspace(0, 1, 101)
    for entry, style in styled(study):
        if entry.outcomes.has_pdfs:
            histogram.stairs(np.histogram(entry.outcomes.pit, edges, density=True)[0], edges, baseline=None, **style)
            quantiles.plot(levels, np.quantile(entry.outcomes.pit, levels), **style)
    histogram.axhline(1, color=GREY, zorder=0)
    quantiles.plot([0, 1], [0, 1], color=GREY, zorder=0)
    histogram.set(xlabel="PIT", ylabel="density", ylim=(0, None))
    quantiles.set(xlabel="uniform quantile", ylabel="PIT quantile")
    return _with_legend(figure, study, shown)


def stacked_figure(study: Study) -> Figure:
    """The stacked p(z) over the true n(z), and the bias of the mean redshift in tomographic bins."""
    figure, (stack, bias) = panels(2, size=(5.4, 3.8))
    truth = np.histogram(study.z_true, study.cells)[0] / len(study.z_true) / study.cells[1]
    stack.stairs(truth, study.cells, fill=True, color="0.85")
    centres, curves = (study.wide_edges[1:] + study.wide_edges[:-1]) / 2, []
    for entry, style in styled(study):
        if entry.stacked is not None:
            stack.plot(np.linspace(0, study.cells[-1], len(entry.stacked)), entry.stacked, **style)
        shift, error = tomographic_bias(study.z_true, entry.outcomes.z_phot, entry.outcomes.z_mean, study.wide_edges)
        bias.errorbar(centres, shift, error, marker=".", elinewidth=0.8, **style)
        curves.append(shift)
    bias.axhline(0, color=GREY, linewidth=0.8)
    stack.set(
        xlabel="z", ylabel="n(z); the truth is shaded", xlim=study.cells[[0, -1]], ylim=(0, 1.6 * truth.max() or 1)
    )
    bias.set(xlabel=f"bin of {Z_PHOT}", ylabel="mean of p(z) − true mean", xlim=study.wide_edges[[0, -1]])
    _limit_to_most(bias, np.array(curves))
    return _with_legend(figure, study)


def magnitude_figure(study: Study) -> Figure | None:
    if study.magnitude is None or not np.isfinite(study.magnitude).any():
        return None
    figure, grid = panels(2, size=(5.4, 3.8))
    edges = suitable_edges(study.magnitude, 10)
    statistics = {
        "NMAD": lambda d: 1.4826 * np.median(np.abs(d - np.median(d))),
        "share of outliers": lambda d: np.mean(np.abs(d) > 0.15),
    }
    for axes, (label, statistic) in zip(grid, statistics.items(), strict=True):
        curves = [
            in_bins(study.magnitude, (e.outcomes.z_phot - study.z_true) / (1 + study.z_true), edges, statistic)
            for e in study.entries
        ]
        for curve, (_, style) in zip(curves, styled(study), strict=True):
            axes.plot((edges[1:] + edges[:-1]) / 2, curve, marker=".", **style)
        axes.set(xlabel=plain(study.magnitude_name), ylabel=label, xlim=edges[[0, -1]])
        _limit_to_most(axes, np.array(curves))
    return _with_legend(figure, study)


def sky_figure(check: SkyCheck) -> Figure:
    """HEALPix maps of the mean difference in each redshift shell, after allowing for the mix of galaxies."""
    from astropy import units
    from astropy_healpix import lonlat_to_healpix

    assert check.ra is not None and check.dec is not None
    pixels, nside = check.pixels(int(np.clip(check.placed.sum() / 150, 12, 2000)))
    ra, dec = _longitudes(check.ra[check.placed]), check.dec[check.placed]
    across, up = (np.linspace(angle.min(), angle.max(), count) for angle, count in ((ra, 500), (dec, 200)))
    view = lonlat_to_healpix(across[None] * units.deg, up[:, None] * units.deg, nside, order="nested")
    occupied, where = np.unique(pixels, return_inverse=True)
    maps, place = [], np.searchsorted(occupied, view).clip(0, len(occupied) - 1)
    for shell in range(SHELLS):
        rows = check.placed & (check.shells == shell)
        counts, sums = (np.bincount(where[rows], weights, len(occupied)) for weights in (None, check.residual[rows]))
        maps.append(
            np.where(occupied[place] == view, (sums / np.where(counts >= FEWEST, counts, np.nan))[place], np.nan)
        )
    figure, grid = panels(SHELLS, 1, (9, 2.5))
    reach = np.percentile(np.abs(np.nan_to_num(maps)), 99) or 1
    for shell, (axes, image) in enumerate(zip(grid, maps, strict=True)):
        drawn = axes.pcolormesh(across, up, image, cmap="PuOr_r", vmin=-reach, vmax=reach)
        title = "{:.2f} < z < {:.2f}".format(*check.shell_edges[shell : shell + 2]) + f", nside {nside}"
        axes.set(xlabel="right ascension (deg)", ylabel="declination (deg)", title=title, facecolor="0.8")
        axes.invert_xaxis()
    figure.colorbar(drawn, ax=grid, label="mean Δz, less that of like galaxies", shrink=0.7)
    return figure


def trends_figure(sky: SkySection) -> Figure:
    """Histograms of the difference in quarters of each column."""
    figure, grid = panels(len(sky.trends), 2, (5.4, 3.6))
    low, high = np.nanpercentile(sky.check.difference, [2, 98])
    edges = np.linspace(low - 1e-3, high + 1e-3, 41)
    for axes, (name, column) in zip(grid, sky.trends.items(), strict=True):
        usable = sky.check.known & np.isfinite(column)
        cuts = np.unique(np.percentile(column[usable], [0, 25, 50, 75, 100])) if usable.any() else np.empty(0)
        for at, (low, high) in enumerate(pairwise(cuts)):
            values = sky.check.difference[usable & (column >= low) & (column <= high)]
            shares = np.histogram(values, edges)[0] / max(len(values), 1) / (edges[1] - edges[0])
            axes.stairs(
                shares,
                edges,
                color=str(0.7 - 0.23 * at),
                linestyle=LINES[at],
                linewidth=1.5,
                label=f"{low:.3g} to {high:.3g}",
            )
        axes.set(xlabel="Δz", ylabel="density", title=plain(name))
        if len(cuts) > 1:
            axes.legend(frameon=False, fontsize="small")
    return figure


def matched_figure(study: Study, sky: SkySection) -> Figure:
    figure, grid = panels(len(sky.counts), 2, (5.4, 3.4))
    colours = {entry.name: style["color"] for entry, style in styled(study)}
    for axes, (name, (matched, unmatched)) in zip(grid, sky.counts.items(), strict=True):
        axes.stairs(matched, study.cells, fill=True, color=colours[name], alpha=0.6, label="matched to a cluster")
        axes.stairs(unmatched, study.cells, color="black", label="unmatched")
        axes.set(xlabel=Z_PHOT, ylabel="galaxies", title=plain(name))
        axes.legend(frameon=False)
    return figure
