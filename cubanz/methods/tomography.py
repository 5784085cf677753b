"""The redshift distribution of each bin of z_phot, in two ways that can check each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from .._util.messages import log, progress, warn
from .._util.threads import Pool
from ..assess.binned import checked_edges
from ..catalog.options import ColumnOptions
from ..catalog.sample import read_sample
from ..coverage.target import BLIND_SPOT, CLASS_ROWS, FEWEST_TARGETS, Reference, options_for_another
from ..errors import CubanzError
from ..io.rows import Reservoir, Rows, WeightSource
from ..io.source import Chunk, chunk_rows
from ..photometry import Photometry
from ..results import Flag
from .bin_checks import BinCheck
from .redshift import RedshiftEstimator
from .training import FEWEST_SPECTRA

CELLS = 100
SUMS = 6  # before the cells, in a row of sums
REFERENCE_ROWS = 50_000  # their p(z) are held at once
EXACT_ROWS = 30_000  # later rows each add one random draw from their p(z), which is as good in such numbers
DESCRIPTIONS = {
    "z_low": "Lower edge of the bin in z_phot",
    "z_high": "Upper edge of the bin",
    "galaxies": "Galaxies in the bin",
    "weight": "Their summed weight",
    "outside": "Share of that weight outside the training set's coverage",
    "mean_z": "Mean redshift of the stacked p(z)",
    "mean_z_err": "Its error, from the finite training set and catalogue",
    "mean_z_spectra": "Mean redshift of the reweighted held-out spectra",
    "mean_z_spectra_err": "Its error",
    "effective_spectra": "Held-out spectra of equal weight that would tell as much",
    "disagree": "Whether the two differ by more than chance, in mean or in shape",
    "z": "Centre of each cell of n(z)",
    "nz": "Stacked p(z)",
    "nz_spectra": "Reweighted histogram of held-out spectra",
    "nz_spectra_err": "Its error",
}


class _Stacker:
    """Sums a piece of a catalogue into bins.

    Row b of a sum holds its galaxies, weight, weight², z, outside, z_phot, and cells.
    """

    def __init__(
        self, model: RedshiftEstimator, catalog: Any, edges: np.ndarray, weights: str | None, options: ColumnOptions
    ) -> None:
        self.model, self.edges, self.reader = model, edges, model.reader(catalog, options)
        self.weighting = WeightSource(self.reader.source, weights, options.where)
        self.rows = Rows(
            self.reader.source,
            self.reader.columns + self.weighting.columns,
            self.reader.exact,
            options.where,
            model.piece_rows,
        )
        spectra = model.fitted.training_redshifts()
        top = max(
            1.25 * edges[-1],
            model.fitted.state.z[-1] if spectra is None else np.percentile(spectra, 99.9),
        )
        self.cells = np.linspace(0, np.ceil(10 * top) / 10, CELLS + 1)

    def bins(self, z_phot: np.ndarray) -> np.ndarray:
        """Each galaxy's bin, or one past the last if it is in none."""
        found = np.searchsorted(self.edges.astype(np.float32), z_phot, side="right") - 1
        return np.where(found < 0, len(self.edges) - 1, found)

    def __call__(self, task: tuple[int, Chunk]) -> tuple[np.ndarray, np.ndarray, Chunk]:
        (before, piece), count = task, len(self.edges)
        (photometry, met), weights = (
            self.reader.convert(piece),
            self.weighting.joined([self.weighting.of(piece)], chunk_rows(piece)),
        )
        columns, pdfs = self.model.answer(photometry)
        bins, outside = self.bins(columns["z_phot"]), columns["flags"] & Flag.OUTSIDE_COVERAGE.value > 0
        covered = weights * (np.isfinite(columns["z_phot"]) & ~outside)
        terms = (None, weights, weights**2, weights * columns["z_mean"], weights * outside)
        sums = [np.bincount(bins, w, count) for w in (*terms, weights * columns["z_phot"])]
        if before < EXACT_ROWS:
            below = np.nan_to_num(pdfs.cdf(self.cells)).T
            masses: np.ndarray = np.diff([np.bincount(bins, weights * share, count) for share in below], axis=0)
        else:
            draws = np.nan_to_num(pdfs.sample(1, before)[:, 0] / np.float32(self.cells[1]))
            places = draws.clip(0, CELLS).astype(np.intp) * count + bins
            masses = np.bincount(places, weights, (CELLS + 1) * count).reshape(-1, count)[:-1]
        return (
            np.vstack([sums, masses]).T[:-1],
            met,
            {"flux": photometry.flux.T, "error": photometry.error.T, "weight": covered},
        )


def _given_reference(model: RedshiftEstimator, catalog: Any, options: ColumnOptions) -> Reference:
    """The user's spectra, or a random REFERENCE_ROWS of them. It warns of any that were trained on."""
    origin = model.fitted.origin
    sample = read_sample(catalog, options_for_another(options, origin), origin)
    rows = sample.usable("check n(z) against", sample.untrainable(), FEWEST_SPECTRA)
    spectra = sample.spectra_in(rows)
    model.fitted.check_overlap(spectra.photometry, sample.directions(rows))
    spectra = spectra.take(np.random.default_rng(model.seed).permutation(len(spectra))[:REFERENCE_ROWS])
    if zero_points := model.fitted.zero_points:
        zero_points.require_same(spectra.photometry, options.allow_mismatch)
    return Reference(spectra, len(spectra))


def tomography(
    model: RedshiftEstimator,
    catalog: Any,
    bins: Sequence[float],
    weights: str | None,
    reference: Any,
    options: ColumnOptions,
    threads: int | None,
) -> Table:
    if not isinstance(weights, str | None):
        raise CubanzError("nz streams its catalogue, so give the weights as the name of a column.")
    edges, parts = checked_edges(bins, "--bins"), model.fitted
    spectra = parts.saved_spectra if reference is None else _given_reference(model, reference, options)
    stacker, sample = _Stacker(model, catalog, edges, weights, options), Reservoir(CLASS_ROWS)
    stacker.reader.announce()
    sums, counts = np.zeros((len(edges) - 1, SUMS + CELLS)), np.array(0)
    with Pool(threads) as pool:
        with progress("Stacking", stacker.reader.source.rows) as advance:
            for more, met, galaxies in pool.stream(
                stacker, ((stacker.rows.selected - chunk_rows(p), p) for p in stacker.rows)
            ):
                sums, counts = sums + more, counts + met
                sample.add(galaxies)
                advance(chunk_rows(galaxies))
        stacker.reader.report(counts)
        total, blank = np.where(sums[:, 1] > 0, sums[:, 1], np.nan), np.full(len(sums), np.nan)
        centres, curves = (stacker.cells[1:] + stacker.cells[:-1]) / 2, np.full((len(sums), CELLS), np.nan)
        columns = [
            edges[:-1],
            edges[1:],
            sums[:, 0].astype(np.int64),
            sums[:, 1],
            sums[:, 4] / total,
            sums[:, 3] / total,
        ]
        columns += [blank, blank, blank, np.zeros(len(sums)), np.zeros(len(sums), bool)]
        columns += [
            np.tile(centres, (len(sums), 1)),
            sums[:, SUMS:] / total[:, None] / stacker.cells[1],
            curves,
            curves,
        ]
        table = Table(columns, names=list(DESCRIPTIONS), descriptions=DESCRIPTIONS, meta=model.provenance())
        some, origin = sample.sample(), parts.origin
        planes = [np.ascontiguousarray(some[name].T) for name in ("flux", "error")]
        photometry = Photometry(origin.bands, planes[0], planes[1], origin.has_errors)
        if parts.zero_points:
            parts.zero_points.require_same(photometry, options.allow_mismatch)
        known = some["weight"] > 0
        if known.sum() >= FEWEST_TARGETS:
            sizes = total**2 / sums[:, 2].clip(1e-300)
            check = BinCheck(model, stacker.bins, stacker.cells, sizes, photometry.take(known), some["weight"][known])
            if spectra:
                check.against_spectra(table, spectra, pool)
            elif parts.cells:
                check.against_cells(table, sums[:, 5] / total)
    for row in table:
        if row["outside"] > 0.05:
            warn(
                "In the bin %g–%g, %.0f%% of the weight is outside the spectra's coverage, which no error allows for.",
                row["z_low"],
                row["z_high"],
                100 * row["outside"],
            )
    if np.isnan(table["mean_z_spectra"]).any():
        warn("Where a bin is empty or has too few spectra like its galaxies, its errors or its check are left blank.")
    log.info(BLIND_SPOT)
    return table
