"""The redshift distribution of each bin of z_phot, in two ways that can check each other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Table

from ..assess.binned import checked_edges
from ..assess.metrics import FEWEST, effective_size
from ..catalog.options import ColumnOptions
from ..catalog.photometry import Photometry, Spectra
from ..catalog.rows import Reservoir, Rows, WeightSource
from ..catalog.source import Chunk, chunk_rows
from ..errors import CubanzError
from ..parallel import Pool
from ..pdfs import Pdfs
from ..reporting import log, progress, warn
from ..results import Flag
from .redshift import RedshiftEstimator
from .target import BLIND_SPOT, CLASS_ROWS, FEWEST_TARGETS, density_ratio

CELLS = 100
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


def _variances(pdfs: Pdfs) -> np.ndarray:
    """From quantiles that crowd towards the tails."""
    ends = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
    *levels, mean = pdfs.summary((ends[1:] + ends[:-1]) / 2)
    return np.einsum("q,qg->g", np.diff(ends), (np.array(levels) - mean) ** 2)


class _Stacker:
    """Sums a piece of a catalogue into bins.

    Row b of a sum holds its galaxies, weight, weight², z, outside, and cells.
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
        reference = model.learnt.parts["saved_spectra"]
        top = max(
            1.25 * edges[-1],
            np.percentile(reference.spectra.z, 99.9) if reference else model.learnt.parts["state"].z[-1],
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
        sums = [
            np.bincount(bins, w, count)
            for w in (None, weights, weights**2, weights * columns["z_mean"], weights * outside)
        ]
        if before < EXACT_ROWS:
            below = np.nan_to_num(pdfs.cdf(self.cells)).T
            masses: np.ndarray = np.diff([np.bincount(bins, weights * share, count) for share in below], axis=0)
        else:
            draws = np.nan_to_num(pdfs.sample(1, before)[:, 0] / np.float32(self.cells[1]))
            places = draws.clip(0, CELLS).astype(np.intp) * count + bins
            masses = np.bincount(places, weights, (CELLS + 1) * count).reshape(-1, count)[:-1]
        known = np.isfinite(columns["z_phot"]) & ~outside & (weights > 0)
        return (
            np.vstack([sums, masses]).T[:-1],
            met,
            {"flux": photometry.flux.T, "error": photometry.error.T, "weight": weights * known},
        )


def _against_spectra(
    table: Table, sizes: np.ndarray, stacker: _Stacker, spectra: Spectra, held: int, trained_on: int
) -> None:
    """Fills in what needs spectra, whose weights make them like the catalogue.

    `sizes` are its bins' effective sizes.
    """
    columns, pdfs = stacker.model.answer(spectra.photometry)
    bins, variances, step = stacker.bins(columns["z_phot"]), _variances(pdfs), stacker.cells[1]
    for at, row in enumerate(table):
        inside: np.ndarray = np.flatnonzero(bins == at)
        if len(inside) < FEWEST or not row["weight"]:
            continue
        weights = spectra.weights[inside] / spectra.weights[inside].sum()
        training = (weights**2 @ variances[inside]) * len(spectra) / trained_on
        row["mean_z_err"] = np.sqrt(training + weights @ variances[inside] / sizes[at])
        inside = inside[inside < held]
        row["effective_spectra"] = size = effective_size(spectra.weights[inside])
        if size < FEWEST:
            continue
        z, weights = spectra.z[inside], spectra.weights[inside] / spectra.weights[inside].sum()
        row["mean_z_spectra"] = mean = weights @ z
        # A few spectra seldom include an outlier, so p(z) sets a floor on the error.
        scatter = (
            weights**2 @ (z - mean) ** 2,
            weights**2 @ (variances[inside] + (columns["z_mean"][inside] - mean) ** 2),
        )
        row["mean_z_spectra_err"] = error = np.sqrt(max(scatter) * size / (size - 1))
        row["nz_spectra"] = np.histogram(z, stacker.cells, weights=weights)[0] / step
        row["nz_spectra_err"] = np.sqrt(np.histogram(z, stacker.cells, weights=weights**2)[0]) / step
        gaps = np.cumsum(row["nz_spectra"] - row["nz"]) * step
        sigmas = (mean - row["mean_z"]) / np.hypot(error, row["mean_z_err"])
        row["disagree"] = abs(sigmas) > 2.6 or np.abs(gaps).max() * np.sqrt(size) > 1.63  # each a chance of 1%
        if row["disagree"]:
            warn(
                "In the bin %g–%g, the stacked p(z) and the spectra disagree: their means differ "
                "by %.1fσ, and their shapes "
                "most at z = %.2f.", row["z_low"], row["z_high"], abs(sigmas), stacker.cells[1 + np.abs(gaps).argmax()],
            )  # fmt: skip


def tomography(
    model: RedshiftEstimator,
    catalog: Any,
    bins: Sequence[float],
    weights: str | None,
    options: ColumnOptions,
    threads: int | None,
) -> Table:
    if not isinstance(weights, str | None):
        raise CubanzError("nz streams its catalogue, so give the weights as the name of a column.")
    edges, parts = checked_edges(bins, "--bins"), model.learnt.parts
    stacker, sample = _Stacker(model, catalog, edges, weights, options), Reservoir(CLASS_ROWS)
    stacker.reader.announce()
    sums, counts = np.zeros((len(edges) - 1, 5 + CELLS)), np.array(0)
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
        columns += [np.tile(centres, (len(sums), 1)), sums[:, 5:] / total[:, None] / stacker.cells[1], curves, curves]
        table = Table(columns, names=list(DESCRIPTIONS), descriptions=DESCRIPTIONS, meta=model.provenance())
        some, reference = sample.sample(), parts["saved_spectra"]
        known = some["weight"] > 0
        if reference and known.sum() >= FEWEST_TARGETS:
            planes = {name: np.ascontiguousarray(some[name][known].T) for name in ("flux", "error")}
            like: Photometry = replace(reference.spectra.photometry, **planes)
            ratio = density_ratio(parts["bands"], reference.spectra, like, some["weight"][known], model.seed, pool)
            spectra = replace(reference.spectra, weights=ratio(reference.spectra))
            _against_spectra(
                table,
                total**2 / sums[:, 2].clip(1e-300),
                stacker,
                spectra,
                reference.held,
                parts["spectra"] - reference.held,
            )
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
