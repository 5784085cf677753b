"""Checks the stacked p(z) of each tomographic bin against spectra: single ones, or a model's cells of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Row, Table

from ..._util.messages import warn
from ..._util.threads import Pool
from ...assess.metrics import FEWEST, effective_size
from ...coverage.cells import Cells, cell_coordinates
from ...coverage.target import Reference, target_odds, weights_like_target
from ...learning.inputs import AsinhTransform
from ...pdfs.base import Pdfs
from ...photometry import Photometry
from ..fitted import RedshiftModel

# Two right estimates exceed each of these by chance 1% of the time.
MEAN_SIGMAS = 2.6  # the difference of their means, over its error
KS_LIMIT = 1.63  # the Kolmogorov-Smirnov distance, times the root of the number of spectra
VARIANCE_QUANTILES = 16  # the variance serves only for error bars, so a few will do


def _variances(pdfs: Pdfs) -> np.ndarray:
    """The variance of each p(z), from quantiles that crowd towards the tails."""
    ends = (1 - np.cos(np.linspace(0, np.pi, VARIANCE_QUANTILES + 1))) / 2
    *levels, mean = pdfs.summary((ends[1:] + ends[:-1]) / 2)
    return np.einsum("q,qg->g", np.diff(ends), (np.array(levels) - mean) ** 2)


def _compare(row: Row, edges: np.ndarray) -> None:
    """Sets `disagree` in a row whose other columns are filled, and warns if it is so."""
    gaps = np.cumsum(row["nz_spectra"] - row["nz"]) * edges[1]
    error = np.hypot(row["mean_z_spectra_err"], np.nan_to_num(row["mean_z_err"]))
    sigmas = abs(row["mean_z_spectra"] - row["mean_z"]) / error
    row["disagree"] = sigmas > MEAN_SIGMAS or np.abs(gaps).max() * np.sqrt(row["effective_spectra"]) > KS_LIMIT
    if row["disagree"]:
        warn(
            "In the bin %g–%g, the stacked p(z) and the spectra disagree: their means differ by %.1fσ, and their "
            "shapes most at z = %.2f.", row["z_low"], row["z_high"], sigmas, edges[1 + np.abs(gaps).argmax()],
        )  # fmt: skip


@dataclass(frozen=True)
class BinCheck:
    """Fills in the columns of the table of `nz` that need spectra.

    `bins` gives the bin of each z_phot, `edges` are those of n(z), and `sizes` are the bins' effective sizes.
    `photometry` and `weights` are of a random sample of the catalogue's galaxies inside the coverage.
    """

    model: RedshiftModel[Any]
    seed: int
    bins: Callable[[np.ndarray], np.ndarray]
    edges: np.ndarray
    sizes: np.ndarray
    photometry: Photometry
    weights: np.ndarray

    @property
    def _trained_on(self) -> float:
        """How many spectra the model was fitted to. With none it is NaN, since nothing then sets the model's error."""
        return self.model.trained_on

    def against_spectra(self, table: Table, reference: Reference, pool: Pool) -> None:
        """Fills in the table from single spectra, which are weighted to be like the catalogue."""
        spectra = reference.spectra
        step = self.edges[1]
        bands = self.model.bands or AsinhTransform.fit(spectra.photometry)
        odds = target_odds(bands, spectra, self.photometry, self.weights, self.seed, pool)
        spectra = replace(spectra, weights=weights_like_target(spectra, odds))
        columns, pdfs = self.model.answer(spectra.photometry)
        bins = self.bins(columns["z_phot"])
        variances = _variances(pdfs)

        def shares(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each row's share of the weight; and its part of the variance, in which repeats of a galaxy add up."""
            some = spectra.take(rows)
            total = some.weights.sum()
            return some.weights / total, some.weights * some.galaxy_weights[some.galaxy_numbers] / total**2

        for at, row in enumerate(table):
            inside: np.ndarray = np.flatnonzero(bins == at)
            if len(inside) < FEWEST or not row["weight"]:
                continue
            weights, squares = shares(inside)
            training = (squares @ variances[inside]) * len(spectra) / self._trained_on
            row["mean_z_err"] = np.sqrt(training + weights @ variances[inside] / self.sizes[at])
            inside = inside[inside < reference.held]
            row["effective_spectra"] = size = effective_size(spectra.take(inside).galaxy_weights)
            if size < FEWEST:
                continue
            z = spectra.z[inside]
            weights, squares = shares(inside)
            row["mean_z_spectra"] = mean = weights @ z
            # A few spectra seldom include an outlier, so p(z) sets a floor on the error.
            floor = squares @ (variances[inside] + (columns["z_mean"][inside] - mean) ** 2)
            row["mean_z_spectra_err"] = np.sqrt(max(squares @ (z - mean) ** 2, floor) * size / (size - 1))
            row["nz_spectra"] = np.histogram(z, self.edges, weights=weights)[0] / step
            row["nz_spectra_err"] = np.sqrt(np.histogram(z, self.edges, weights=squares)[0]) / step
            _compare(row, self.edges)

    def against_cells(self, table: Table, cells: Cells, bands: AsinhTransform, mean_z_phot: np.ndarray) -> None:
        """Fills in the table by giving each galaxy the residuals of the held-out spectra in its cell.

        `mean_z_phot` is that of each bin in the whole catalogue.
        """
        step = self.edges[1]
        columns, pdfs = self.model.answer(self.photometry)
        z_phot = columns["z_phot"].astype(float)
        variances = _variances(pdfs)
        bins = self.bins(columns["z_phot"])
        found = cells.find(cell_coordinates(bands, self.photometry, z_phot))
        for at, row in enumerate(table):
            inside = np.flatnonzero(bins == at)
            if len(inside) < FEWEST:
                continue
            z = z_phot[inside]
            cell = found[inside]
            variance = variances[inside]
            weights = self.weights[inside] / self.weights[inside].sum()
            per_spectrum = np.bincount(cell, weights, len(cells.means)) / cells.effective
            squares = weights * per_spectrum[cell]  # each galaxy's part of the variance
            shot_noise = weights @ variance / self.sizes[at]
            training = squares @ variance * self.model.held_out["rows"] / self._trained_on
            row["mean_z_err"] = np.sqrt(training + shot_noise)
            row["effective_spectra"] = size = 1 / squares.sum()
            if size < FEWEST:
                continue
            row["mean_z_spectra"] = mean_z_phot[at] + weights @ ((1 + z) * cells.means[cell])
            scatter = squares @ ((1 + z) ** 2 * cells.variances[cell]) * size / (size - 1)
            # As for single spectra, p(z) sets a floor.
            row["mean_z_spectra_err"] = np.sqrt(max(scatter, squares @ variance) + shot_noise)
            used = np.unique(cell)
            masses = np.array([cells.masses(k, z[cell == k], weights[cell == k], self.edges) for k in used])
            row["nz_spectra"] = masses.sum(axis=0) / step
            row["nz_spectra_err"] = np.sqrt(per_spectrum[used] @ masses) / step
            _compare(row, self.edges)
