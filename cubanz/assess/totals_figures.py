"""The figures of a whole catalogue's results: its n(z), and its maps."""

import numpy as np
from matplotlib.figure import Figure

from .metrics import FEWEST
from .model_figures import even_bins, panels
from .sky_figures import SkyView
from .styles import COLOURS
from .totals import Z_BINS, Z_STEP, CatalogTotals, SkyTotals

OBJECTS_IN_PIXEL = 25  # on average, so that the density is good to 20%
VIEW_POINTS = 600  # along each side of a map, which is about its size on the page
FINEST_SHARE = 1 / 200  # of a map's side: smaller pixels, as of small fields far apart, could not be seen
EDGE_POINTS = 4  # along each side of a pixel, which puts them within 12° of one another even on the largest
LEAST_GAP = 25  # degrees of right ascension; a narrower gap may lie between those points, or near a pole
WIDE = 1.6  # maps that are wider than this for their height go one above another
MOST_STRETCHED = 5  # a stripe that is longer than this for its width is not drawn to scale


def redshifts_figure(totals: CatalogTotals, z_spec: np.ndarray | None) -> Figure | None:
    """Histograms of z_phot, with that of any spectra scaled to the rows that pass the cut. None with no estimates."""
    estimated, passed = totals.z_counts
    if not estimated.any():
        return None
    z = Z_STEP * np.arange(Z_BINS)
    top = float(np.quantile(z, 0.999, weights=estimated, method="inverted_cdf"))
    edges = even_bins(0, 1.1 * max(top, 0.05), int(np.clip(estimated.sum() ** 0.5, 10, 80)))
    figure, (axes,) = panels(1, size=(8, 3.8))
    axes.stairs(np.histogram(z, edges, weights=estimated)[0], edges, fill=True, color="0.82", label="all estimates")
    axes.stairs(np.histogram(z, edges, weights=passed)[0], edges, color=COLOURS[0], linewidth=2, label="flags & 3 == 0")
    if z_spec is not None:
        counts = np.histogram(z_spec, edges)[0] * (totals.passed or estimated.sum()) / len(z_spec)
        axes.stairs(counts, edges, color=COLOURS[1], linestyle="--", linewidth=1.4, label="spectra, scaled")
    axes.set(xlabel="redshift z", ylabel=f"objects in each {edges[1] - edges[0]:.2f} of z", xlim=(0, edges[-1]))
    axes.legend(frameon=False)
    return figure


def _bounds(sky: SkyTotals) -> np.ndarray:
    """The range of right ascension, cut at its widest gap, and that of declination, in degrees."""
    from astropy_healpix import boundaries_lonlat

    edges = boundaries_lonlat(sky.pixels, EDGE_POINTS, 2**sky.level, order="nested")
    ra, dec = (np.unique(angle.deg) for angle in edges)
    gaps = np.diff(ra, append=ra[0] + 360)
    end = ra[gaps.argmax()]
    across = [0, 360] if gaps.max() < LEAST_GAP else [end + gaps.max() - 360, end]
    return np.array([across, dec[[0, -1]]])


def _legible(sky: SkyTotals) -> SkyTotals:
    """In pixels that hold enough objects, and are large enough to see."""
    ra_range, dec_range = np.ptp(_bounds(sky), axis=1)
    side = max(ra_range, dec_range)
    while sky.level > 0 and (
        len(sky.pixels) > max(sky.objects / OBJECTS_IN_PIXEL, 12) or sky.pixel_area**0.5 < FINEST_SHARE * side
    ):
        sky = sky.coarser()
    return sky


def maps_figure(sky: SkyTotals) -> Figure:
    """Maps of the density of objects, the mean z_phot of those that pass the cut, and the share that do not."""
    sky = _legible(sky)
    ra, dec = _bounds(sky)
    across, up = (np.linspace(low, high, VIEW_POINTS) for low, high in (ra, dec))
    view = SkyView(across, up, sky.pixels, 2**sky.level)
    objects, passed, summed_z = sky.sums
    maps = {
        "objects per deg²": (objects / sky.pixel_area, "viridis"),
        r"mean $z_\mathrm{phot}$": (summed_z / np.where(passed >= FEWEST, passed, np.nan), "plasma"),
        "share with flag 1 or 2": (1 - passed / objects, "cividis"),
    }
    shape = np.clip(np.ptp(ra) * np.cos(np.radians(dec.mean())) / np.ptp(dec), 1 / MOST_STRETCHED, MOST_STRETCHED)
    figure, grid = panels(3, 1, (9, 0.6 + 6.6 / shape)) if shape > WIDE else panels(3, 3, (3.7, 4.2))
    for axes, (label, (values, colours)) in zip(grid, maps.items(), strict=True):
        known = values[np.isfinite(values)]
        low, high = np.percentile(known, [1, 99]) if known.size else (0, 0)
        if low == high:
            low = 0
            high = known.max(initial=0) or 1
        drawn = view.draw(axes, view.image(values), cmap=colours, vmin=low, vmax=high)
        axes.use_sticky_edges = False  # leaves a margin, so that a small field in a corner shows
        axes.margins(0.02)
        axes.set_box_aspect(1 / shape)
        axes.locator_params(axis="x", nbins=8 if shape > WIDE else 4)
        figure.colorbar(drawn, ax=axes, label=label, location="right" if shape > WIDE else "bottom")
    figure.suptitle(f"HEALPix pixels of {sky.pixel_area:.3g} deg²")
    return figure
