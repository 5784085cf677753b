"""Calibrates the width of a template model's p(z) without spectra, on simulated galaxies like the catalogue's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._util.messages import log, warn
from ..errors import CubanzError
from ..kernels.tiles import to_planes
from ..learning.calibration import coverage, widening
from ..learning.inputs import AsinhTransform, typical_noise
from ..photometry import Photometry, Spectra
from ..sed.curves import Curve
from ..sed.simulation import Simulation
from .model import TemplateModel

FEWEST_ROWS = 10  # fewer do not show a catalogue's depth and colours
SIMULATED = 3000  # several hundred then lie near the catalogue's colours, which gives the width to about 5%
FEWEST_SIMULATED = 100  # a coverage from fewer is noisier than 0.05
COMPARED_ROWS = 1000  # of the catalogue: more would choose the same simulated galaxies
NEIGHBOURS = 10  # for each row. With 3 the widths are alike, but rest on fewer galaxies
MOST_FITTED_VALUES = 3_000_000_000  # galaxies × model fluxes: under a second of fitting
# Intervals at each level that hold less than this of the simulated galaxies, even when widened, are reported.
LEAST_COVERAGE = {0.68: 0.6, 0.95: 0.85}


def with_raw_intervals(model: TemplateModel, why: str) -> TemplateModel:
    """The model, with the reason why its p(z) is not calibrated among its facts."""
    return replace(model, facts=model.facts | {"intervals": f"not calibrated: {why}"})


def with_simulated_intervals(
    model: TemplateModel, galaxies: Photometry, filters: Sequence[Curve], ab_offsets: Sequence[float], seed: int
) -> TemplateModel:
    """The model with p(z) blurred until its 68% interval is true of a simulation of `galaxies`, in random order.

    Where they cannot be simulated, it warns and keeps the raw p(z).
    """
    if len(galaxies) < FEWEST_ROWS:
        return _not_simulated(model, f"the simulation needs {FEWEST_ROWS} galaxies, and there are {len(galaxies)}")
    rng = np.random.default_rng(seed)
    try:
        simulation = Simulation.of(galaxies, typical_noise(galaxies), filters, rng, ab_offsets=ab_offsets)
    except CubanzError:
        return _not_simulated(model, "the simulation's spectra cannot be seen through all of these filters")
    simulated = simulation.galaxies(SIMULATED, rng)
    on_grid = (simulated.z >= model.z[0]) & (simulated.z <= model.z[-1])
    simulated = simulated.take(on_grid & simulated.photometry.measurable())
    if len(simulated) < FEWEST_SIMULATED:
        return _not_simulated(model, "too few simulated galaxies lie between z_min and z_max")
    simulated = like_in_colour(simulated, galaxies.take(slice(COMPARED_ROWS)))
    affordable = max(MOST_FITTED_VALUES // model.models.size, FEWEST_SIMULATED)
    return _widened(model, simulated.take(rng.permutation(len(simulated))[:affordable]))


def like_in_colour(simulated: Spectra, galaxies: Photometry) -> Spectra:
    """At least FEWEST_SIMULATED simulated galaxies nearest in colour to the real ones, weighted by how many.

    A catalogue that is chosen by colour, such as one of red galaxies, has other errors than the whole population.
    """
    from scipy.spatial import KDTree

    bands = AsinhTransform.fit(galaxies)

    def colours(photometry: Photometry) -> np.ndarray:
        magnitudes = to_planes(bands.tiles(photometry), len(photometry))[: len(bands)]
        return np.diff(magnitudes, axis=0).T

    _, nearest = KDTree(colours(simulated.photometry)).query(colours(galaxies), FEWEST_SIMULATED)
    # Rows that are few or alike share their neighbours, so each must then take more.
    for neighbours in range(NEIGHBOURS, FEWEST_SIMULATED + 1, NEIGHBOURS):
        rows, counts = np.unique(nearest[:, :neighbours], return_counts=True)
        if len(rows) >= FEWEST_SIMULATED:
            break
    return replace(simulated.take(rows), weights=counts.astype(np.float32))


def _widened(model: TemplateModel, simulated: Spectra) -> TemplateModel:
    """The model with the widening that these galaxies ask for, and with their coverage among its facts."""
    raw, _ = model.run(simulated.photometry)
    # It never sharpens: the simulation shares spectra with some libraries, which flatters them.
    factor = max(widening(raw, simulated), 1.0)
    pdfs = raw.widened(factor)
    # A blur can also do harm, by moving probability away from galaxies at an end of the grid.
    if factor == 1 or coverage(pdfs, simulated, 0.68) <= coverage(raw, simulated, 0.68):
        factor = 1.0
        pdfs = raw
    held = {level: coverage(pdfs, simulated, level) for level in LEAST_COVERAGE}
    changes = ", ".join(
        f"coverage{100 * level:.0f} {coverage(raw, simulated, level):.2f} → {share:.2f}"
        for level, share in held.items()
    )
    verdict = f"{'unchanged' if factor == 1 else 'widened'} for {len(simulated):,} simulated galaxies: {changes}"
    log.info("The intervals are %s.", verdict)
    if any(held[level] < least for level, least in LEAST_COVERAGE.items()):
        warn(
            "The 68%% and 95%% intervals hold only %.0f%% and %.0f%% of simulated galaxies like these. Check the "
            "catalogue's units, set z_max to where its galaxies end, or use another preset.",
            100 * held[0.68],
            100 * held[0.95],
        )
    return replace(model, widening=factor, facts=model.facts | {"intervals": verdict})


def _not_simulated(model: TemplateModel, why: str) -> TemplateModel:
    warn("The intervals are not calibrated, and are probably far too narrow: %s. Spectra would calibrate them.", why)
    return with_raw_intervals(model, why)
