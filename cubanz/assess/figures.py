"""The figures of a `Study`. Each code keeps one colour and one line style throughout."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from .binned import binned_errors, binned_statistics, errors_in_bins, in_bins, suitable_edges, tomographic_bias
from .entries import StudyData
from .metrics import nmad, outlier_fraction, scaled_residuals
from .model_figures import GREY, Z_PHOT, Z_SPEC, draw_densities, draw_flat_pit, even_bins, panels, plain
from .retraining_figures import LABELS
from .sky_figures import longitudes, matched_figure, sky_figure, trends_figure
from .styles import COLOURS, LINES, draw_binned, styled, with_legend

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
DELTA_Z = f"{Z_PHOT} − {Z_SPEC}"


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
    counts.set(xlabel=Z_SPEC, ylabel=f"galaxies in each {study.cells[1]:.2g} of z")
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
                rasterized=True,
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
        One panel for each code, with its scores, on one colour scale. NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.density_figure(codes)
    """
    figure, grid = panels(len(study.entries), 4, (3.0, 3.0))
    figure.set_figwidth(figure.get_figwidth() + 0.8)  # inches, for the colour bar
    draw_densities(grid, study.z_true, [entry.galaxies.z_phot for entry in study.entries])
    for axes, (entry, style) in zip(grid, styled(study), strict=True):
        axes.set_title(plain(entry.label), color=style["color"])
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
        One panel for each of `binned.binned_statistics`, with bootstrap errors. NaN estimates are left out.

    Examples
    --------
    >>> from cubanz.assess import figures, study
    >>> codes = study.Study(test["Z"])
    >>> entry = codes.add("cubanz", model.predict(test)["z_phot"])
    >>> figure = figures.binned_figure(codes)
    """
    labels = {
        "sigma_z": (Z_SPEC, rf"$\sigma_z$: rms of {DELTA_Z}"),
        "sigma_68": (Z_SPEC, rf"$\sigma_{{68}}$: 68th percentile of |{DELTA_Z}|"),
        "sigma_z2": (Z_SPEC, rf"$\sigma_{{z2}}$: standard deviation of {Z_PHOT}"),
        "bias": (Z_SPEC, f"bias: mean of {DELTA_Z}"),
        "sigma_z3": (Z_PHOT, rf"$\sigma_{{z3}}$: standard deviation of {Z_SPEC}"),
        "bias_by_z_phot": (Z_PHOT, f"bias: mean of {DELTA_Z}"),
    }
    figure, grid = panels(6)
    samples = [entry.galaxies for entry in study.entries]
    found = [binned_statistics(study.z_true, sample.z_phot, study.edges) for sample in samples]
    errors = [binned_errors(study.z_true, sample.z_phot, study.edges, sample.groups) for sample in samples]
    for axes, (name, (across, up)) in zip(grid, labels.items(), strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8)
        draw_binned(axes, study, study.edges, [each[name] for each in found], [each[name] for each in errors])
        axes.set(xlabel=across, ylabel=up)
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
    centres = (edges[1:] + edges[:-1]) / 2
    figure, grid = panels(len(study.entries), 4, (3.3, 2.5))
    for axes, first in zip(grid, study.entries, strict=True):
        for other, style in styled(study):
            if other is not first:
                counts = np.histogram(first.galaxies.z_phot - other.galaxies.z_phot, edges)[0]
                axes.plot(centres, counts, **style)
                error = np.sqrt(counts)
                axes.fill_between(centres, counts - error, counts + error, color=style["color"], alpha=0.2, linewidth=0)
        axes.set(xlabel=f"its {Z_PHOT} − the other's", ylabel="galaxies in a bin", ylim=(0, None))
        axes.set_title(plain(first.label))
        axes.locator_params(axis="x", nbins=4)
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
    draw_flat_pit(histogram, len(study.z_true), len(edges) - 1)
    quantiles.plot([0, 1], [0, 1], color=GREY, zorder=0)
    quantiles.set(xlabel="quantile of a uniform distribution", ylabel="quantile of the PIT")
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
    counts = np.histogram(study.z_true, study.cells)[0]
    truth, error = np.array([counts, np.sqrt(counts)]) / len(study.z_true) / study.cells[1]
    stack.stairs(truth, study.cells, fill=True, color="0.85")
    stack.vlines(study.cells[1:] - study.cells[1] / 2, truth - error, truth + error, color=GREY, linewidth=0.8)
    for entry, style in styled(study):
        if entry.stacked is not None:
            stack.plot(np.linspace(0, study.cells[-1], len(entry.stacked)), entry.stacked, **style)
    stack.set(xlabel="redshift z", ylabel=f"n(z), per unit z; {Z_SPEC} is shaded")
    stack.set(xlim=study.cells[[0, -1]], ylim=(0, 1.6 * truth.max() or 1))
    found = [
        tomographic_bias(study.z_true, e.galaxies.z_phot, e.galaxies.z_mean, study.wide_edges) for e in study.entries
    ]
    bias.axhline(0, color=GREY, linewidth=0.8)
    draw_binned(bias, study, study.wide_edges, [shift for shift, _ in found], [error for _, error in found])
    bias.set(xlabel=f"bin of {Z_PHOT}", ylabel=f"mean z of the stacked p(z) − mean {Z_SPEC}")
    return with_legend(figure, study)


def _wilson_errors(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """How far Wilson's 1σ interval reaches below and above each share. A bootstrap would give a share of 0 no error."""
    centre = (count * share + 0.5) / (count + 1)
    half = np.sqrt(count * share * (1 - share) + 0.25) / (count + 1)
    return np.maximum([share - centre + half, centre + half - share], 0)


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
    figure, (scatter, outliers) = panels(2, size=(5.4, 3.8))
    magnitude = study.magnitude
    edges = suitable_edges(magnitude, 10)
    residuals = [scaled_residuals(study.z_true, entry.galaxies.z_phot) for entry in study.entries]
    groups = study.entries[0].galaxies.groups
    errors = [errors_in_bins(magnitude, scaled, edges, nmad, groups) for scaled in residuals]
    draw_binned(scatter, study, edges, [in_bins(magnitude, scaled, edges, nmad) for scaled in residuals], errors)
    shares = [in_bins(magnitude, scaled, edges, outlier_fraction) for scaled in residuals]
    numbers = np.unique(groups, return_inverse=True)[1]
    counts = [
        in_bins(magnitude, np.where(np.isfinite(scaled), numbers, np.nan), edges, lambda rows: len(np.unique(rows)))
        for scaled in residuals
    ]
    draw_binned(outliers, study, edges, shares, list(map(_wilson_errors, shares, counts)))
    scatter.set(xlabel=plain(study.magnitude_name), ylabel=LABELS["nmad"])
    outliers.set(xlabel=plain(study.magnitude_name), ylabel=LABELS["outliers"])
    return with_legend(figure, study)
