"""The figures of a `Study`. Each code keeps one colour and one line style throughout."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from .binned import binned_statistics, in_bins, suitable_edges, tomographic_bias
from .entries import StudyData
from .metrics import nmad, outlier_fraction, scaled_residuals
from .model_figures import GREY, Z_PHOT, Z_SPEC, draw_density, even_bins, panels, plain
from .sky_figures import longitudes, matched_figure, sky_figure, trends_figure
from .styles import COLOURS, LINES, limit_to_most, styled, with_legend

__all__ = [
    "COLOURS",
    "LINES",
    "binned_figure",
    "calibration_figure",
    "density_figure",
    "magnitude_figure",
    "matched_figure",
    "pairs_figure",
    "samples_figure",
    "sky_figure",
    "stacked_figure",
    "styled",
    "trends_figure",
]


def samples_figure(study: StudyData) -> Figure:
    """Draw n(z) of the training and test sets, and where each lies on the sky.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure
        The sky is drawn only if the study has positions.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.samples_figure(codes)
    """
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
            longitudes(np.concatenate([ra for ra, _ in study.positions.values()])),
            np.cumsum([len(ra) for ra, _ in study.positions.values()]),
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


def density_figure(study: StudyData) -> Figure:
    """Draw the density of galaxies in z_phot against z_spec.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each code. NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.density_figure(codes)
    """
    figure, grid = panels(len(study.entries), 4, (3.3, 2.8))
    for axes, (entry, style) in zip(grid, styled(study), strict=True):
        draw_density(axes, study.z_true, entry.galaxies.z_phot)
        axes.set_title(plain(entry.name), color=style["color"])
    return figure


def binned_figure(study: StudyData) -> Figure:
    """Draw scatter and bias in bins of z_spec and of z_phot.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each of `binned.binned_statistics`. NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.binned_figure(codes)
    """
    labels = {
        "sigma_z": (Z_SPEC, r"$\sigma_z$"), "sigma_68": (Z_SPEC, r"$\sigma_{68}$"),
        "sigma_z2": (Z_SPEC, r"$\sigma_{z2}$"), "bias": (Z_SPEC, "bias"),
        "sigma_z3": (Z_PHOT, r"$\sigma_{z3}$"), "bias_by_z_phot": (Z_PHOT, "bias"),
    }  # fmt: skip
    figure, grid = panels(6)
    found = [
        (binned_statistics(study.z_true, entry.galaxies.z_phot, study.edges), style) for entry, style in styled(study)
    ]
    for axes, (name, (across, up)) in zip(grid, labels.items(), strict=True):
        for statistics, style in found:
            axes.plot(statistics["z"], statistics[name], marker=".", **style)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel=across, ylabel=up, xlim=study.edges[[0, -1]])
        limit_to_most(axes, np.array([statistics[name] for statistics, _ in found]))
    return with_legend(figure, study)


def pairs_figure(study: StudyData) -> Figure | None:
    """Draw histograms of each code's z_phot less each other's.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure or None
        None with fewer than two codes. NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> entry = codes.add("truth", test["Z"])
    >>> figure = figures.pairs_figure(codes)
    """
    if len(study.entries) < 2:
        return None
    gaps = np.abs([a.galaxies.z_phot - b.galaxies.z_phot for a, b in combinations(study.entries, 2)])
    limit = max(np.percentile(np.nan_to_num(gaps), 90), 0.05)
    edges = even_bins(-limit, limit, 40)
    figure, grid = panels(len(study.entries), 4, (3.3, 2.5))
    for axes, first in zip(grid, study.entries, strict=True):
        for other, style in styled(study):
            if other is not first:
                counts = np.histogram(first.galaxies.z_phot - other.galaxies.z_phot, edges)[0]
                axes.plot((edges[1:] + edges[:-1]) / 2, counts, **style)
        axes.set(xlabel=f"{plain(first.name)} − other, in {Z_PHOT}", ylabel="galaxies", ylim=(0, None))
    return with_legend(figure, study)


def calibration_figure(study: StudyData) -> Figure | None:
    """Draw the PIT histogram and its Q–Q plot.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure or None
        None if no code has p(z). A galaxy with no estimate counts as a flat p(z).

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"], pdfs=model.predict_pdf(test))
    >>> figure = figures.calibration_figure(codes)
    """
    if not (shown := [entry for entry in study.entries if entry.galaxies.has_pdfs]):
        return None
    figure, (histogram, quantiles) = panels(2, size=(5.4, 3.8))
    edges = np.linspace(0, 1, int(np.clip(len(study.z_true) // 20, 4, 20)) + 1)
    levels = np.linspace(0, 1, 101)
    for entry, style in styled(study):
        if entry.galaxies.has_pdfs:
            histogram.stairs(np.histogram(entry.galaxies.pit, edges, density=True)[0], edges, baseline=None, **style)
            quantiles.plot(levels, np.quantile(entry.galaxies.pit, levels), **style)
    histogram.axhline(1, color=GREY, zorder=0)
    quantiles.plot([0, 1], [0, 1], color=GREY, zorder=0)
    histogram.set(xlabel="PIT", ylabel="density", ylim=(0, None))
    quantiles.set(xlabel="uniform quantile", ylabel="PIT quantile")
    return with_legend(figure, study, shown)


def stacked_figure(study: StudyData) -> Figure:
    """Draw the stacked p(z) over the true n(z), and the bias of the mean redshift in tomographic bins.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure
        NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.stacked_figure(codes)
    """
    figure, (stack, bias) = panels(2, size=(5.4, 3.8))
    truth = np.histogram(study.z_true, study.cells)[0] / len(study.z_true) / study.cells[1]
    stack.stairs(truth, study.cells, fill=True, color="0.85")
    centres = (study.wide_edges[1:] + study.wide_edges[:-1]) / 2
    curves = []
    for entry, style in styled(study):
        if entry.stacked is not None:
            stack.plot(np.linspace(0, study.cells[-1], len(entry.stacked)), entry.stacked, **style)
        shift, error = tomographic_bias(study.z_true, entry.galaxies.z_phot, entry.galaxies.z_mean, study.wide_edges)
        bias.errorbar(centres, shift, error, marker=".", elinewidth=0.8, **style)
        curves.append(shift)
    bias.axhline(0, color=GREY, linewidth=0.8)
    stack.set(
        xlabel="z", ylabel="n(z); the truth is shaded", xlim=study.cells[[0, -1]], ylim=(0, 1.6 * truth.max() or 1)
    )
    bias.set(xlabel=f"bin of {Z_PHOT}", ylabel="mean of p(z) − true mean", xlim=study.wide_edges[[0, -1]])
    limit_to_most(bias, np.array(curves))
    return with_legend(figure, study)


def magnitude_figure(study: StudyData) -> Figure | None:
    """Draw NMAD and the share of outliers against magnitude.

    Parameters
    ----------
    study : Study
        With one or more entries.

    Returns
    -------
    matplotlib.figure.Figure or None
        None if the study has no magnitudes. Galaxies with a NaN magnitude or estimate are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"], magnitude=np.linspace(16, 20, len(test)))
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.magnitude_figure(codes)
    """
    if study.magnitude is None or not np.isfinite(study.magnitude).any():
        return None
    figure, grid = panels(2, size=(5.4, 3.8))
    edges = suitable_edges(study.magnitude, 10)
    statistics = {"NMAD": nmad, "share of outliers": outlier_fraction}
    for axes, (label, statistic) in zip(grid, statistics.items(), strict=True):
        curves = [
            in_bins(study.magnitude, scaled_residuals(study.z_true, e.galaxies.z_phot), edges, statistic)
            for e in study.entries
        ]
        for curve, (_, style) in zip(curves, styled(study), strict=True):
            axes.plot((edges[1:] + edges[:-1]) / 2, curve, marker=".", **style)
        axes.set(xlabel=plain(study.magnitude_name), ylabel=label, xlim=edges[[0, -1]])
        limit_to_most(axes, np.array(curves))
    return with_legend(figure, study)
