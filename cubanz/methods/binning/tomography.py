"""The redshift distribution of each bin of z_phot, in two ways that can check each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
from astropy.table import Table

from ..._util.atomic import PathName
from ..._util.messages import log, warn
from ..._util.threads import Pool
from ...assess.binned import EDGE_LIMIT, HIGHEST_EDGE, checked_edges
from ...catalog.options import ColumnOptions
from ...catalog.samples.sample import read_sample
from ...catalog.stream import CatalogStream, Piece, Reader
from ...coverage.target import BLIND_SPOT, CLASS_ROWS, FEWEST_TARGETS, Reference, options_for_another
from ...errors import CubanzError, option
from ...io.files import split_part
from ...io.rows import Reservoir, WeightSource
from ...io.source import Chunk, chunk_rows
from ...photometry import Photometry
from ...results import Flag
from ..fitted import RedshiftModel
from ..training import FEWEST_SPECTRA
from .bin_checks import BinCheck
from .equal_bins import equal_edges
from .exports import check_exports, write_qp, write_sacc

FEWEST_CELLS = 10  # fewer cannot show a bin's shape
MOST_CELLS = 2000  # a piece of the catalogue has each p(z) on the grid at once
MOST_CUT_OFF = 0.01  # of a bin's n(z), beyond a grid that the user chose
TAIL_ROOM = 1.25  # n(z) runs at least this far past the last bin's edge, as a ratio, to hold that bin's tail
TOP_PERCENTILE = 99.9  # and up to this percentile of the training redshifts, which ignores a stray quasar
MOST_OUTSIDE = 0.05  # such a share of a bin, if wrong by 0.1 in z, moves its mean by more than a usual error
REFERENCE_ROWS = 50_000  # their p(z) are held at once
EXACT_ROWS = 30_000  # later rows each add one random draw from their p(z), which is as good in such numbers
DESCRIPTIONS = {
    "z_low": "Lower edge of the bin in z_phot",
    "z_high": "Upper edge of the bin",
    "galaxies": "Galaxies in the bin",
    "weight": "Their summed weight",
    "outside": "Share of that weight outside the training set's coverage",
    "mean_z": "Mean redshift of the stacked p(z)",
    "mean_z_err": "Its error, from the finite training set and catalogue, and from any simulation",
    "mean_z_simulation_err": "The part of that error which is the committee's disagreement beyond the spectra",
    "mean_z_cov": "Covariance of this bin's mean_z with each bin's",
    "mean_z_spectra": "Mean redshift of the reweighted held-out spectra",
    "mean_z_spectra_err": "Its error",
    "effective_spectra": "Held-out spectra of equal weight that would tell as much",
    "disagree": "Whether the two differ by more than chance, in mean or in shape",
    "z": "Centre of each cell of n(z)",
    "nz": "Stacked p(z)",
    "nz_spectra": "Reweighted histogram of held-out spectra",
    "nz_spectra_err": "Its error",
}


@dataclass(frozen=True)
class BinSums:
    """For each bin: its galaxies, their summed weight and squared weight, and weighted sums over them."""

    galaxies: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    z_mean: np.ndarray
    z_phot: np.ndarray
    outside: np.ndarray
    masses: np.ndarray  # of p(z), by bin and cell
    offsets: np.ndarray  # from `Disagreement`, by bin and network

    def __add__(self, other: "BinSums") -> "BinSums":
        return BinSums(**{name: values + getattr(other, name) for name, values in vars(self).items()})

    @property
    def divisor(self) -> np.ndarray:
        """Each bin's weight, or NaN if it has none."""
        return np.where(self.weight > 0, self.weight, np.nan)

    @property
    def sizes(self) -> np.ndarray:
        """Each bin's effective number of galaxies."""
        return self.divisor**2 / self.squared_weight.clip(np.finfo(float).tiny)


@dataclass(frozen=True)
class Grid:
    """The cells of n(z), which run from 0 to `z_max`. With None, that suits the model and the bins."""

    z_max: float | None
    cells: int

    def __post_init__(self) -> None:
        if not (self.z_max is None or (isinstance(self.z_max, Real) and 0 < self.z_max <= HIGHEST_EDGE)):
            raise CubanzError(f"{option('z_max')} must be a redshift above 0 and up to {HIGHEST_EDGE:g}, such as 3.")
        if not (isinstance(self.cells, Integral) and FEWEST_CELLS <= self.cells <= MOST_CELLS):
            raise CubanzError(f"{option('z_cells')} must be a whole number from {FEWEST_CELLS} to {MOST_CELLS}.")

    def edges(self, model: RedshiftModel[Any], last_edge: float) -> np.ndarray:
        """The cells' edges, for bins that end at `last_edge`."""
        if self.z_max is not None:
            return np.linspace(0, self.z_max, self.cells + 1)
        redshifts = model.training_redshifts()
        highest = (
            (model.simulation.highest_z if model.simulation else model.state.z[-1])
            if redshifts is None
            else np.percentile(redshifts, TOP_PERCENTILE)
        )
        top = max(TAIL_ROOM * last_edge, highest)
        return np.linspace(0, np.ceil(10 * top) / 10, self.cells + 1)


class _Stacker:
    """Sums pieces of a catalogue into the bins between `edges`. `cells` are the edges of the cells of n(z)."""

    def __init__(
        self, model: RedshiftModel[Any], edges: np.ndarray, cells: np.ndarray, weighting: WeightSource
    ) -> None:
        self.model = model
        self.edges = edges
        self.weighting = weighting
        self.cells = cells
        self.disagreement = model.simulation.disagreement if model.simulation else None

    def bins(self, z_phot: np.ndarray) -> np.ndarray:
        """Each galaxy's bin, or one past the last if it is in none."""
        found = np.searchsorted(self.edges.astype(np.float32), z_phot, side="right") - 1
        return np.where(found < 0, len(self.edges) - 1, found)

    def __call__(self, piece: Piece[Photometry]) -> tuple[BinSums, Chunk]:
        """The piece's sums; and its photometry, with weights that are zero outside the coverage."""
        photometry = piece.inputs
        count = len(self.edges)  # the bins, and a place for galaxies that are in none
        weights = self.weighting.joined([self.weighting.of(piece.columns)], chunk_rows(piece.columns))
        columns, pdfs = self.model.answer(photometry)
        bins = self.bins(columns["z_phot"])
        outside = columns["flags"] & Flag.OUTSIDE_COVERAGE.value > 0
        covered = weights * (np.isfinite(columns["z_phot"]) & ~outside)
        if piece.start < EXACT_ROWS:
            below = np.nan_to_num(pdfs.cdf(self.cells)).T
            masses: np.ndarray = np.diff([np.bincount(bins, weights * share, count) for share in below], axis=0)
        else:
            draws = np.nan_to_num(pdfs.sample(1, piece.start)[:, 0] / np.float32(self.cells[1]))
            places = draws.clip(0, len(self.cells) - 1).astype(np.intp) * count + bins
            masses = np.bincount(places, weights, len(self.cells) * count).reshape(-1, count)[:-1]

        def by_bin(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins, values, count)[:-1].astype(float)  # with no rows, NumPy gives integers

        offsets = np.zeros((count, 0))
        if self.disagreement:
            offsets = self.disagreement.summed(columns["z_phot"], outside, weights, bins, count)
        sums = BinSums(
            galaxies=np.bincount(bins, minlength=count)[:-1],
            weight=by_bin(weights),
            squared_weight=by_bin(weights**2),
            z_mean=by_bin(weights * columns["z_mean"]),
            z_phot=by_bin(weights * columns["z_phot"]),
            outside=by_bin(weights * outside),
            masses=np.ascontiguousarray(masses.T[:-1]),
            offsets=offsets[:-1],
        )
        return sums, {"flux": photometry.flux.T, "error": photometry.error.T, "weight": covered}

    def table(self, sums: BinSums, meta: dict[str, Any]) -> Table:
        """The table of `nz`, in which the columns that need spectra are still blank."""
        count = len(sums.weight)
        blank = np.full(count, np.nan)
        blank_curves = np.full((count, len(self.cells) - 1), np.nan)
        columns = {
            "z_low": self.edges[:-1],
            "z_high": self.edges[1:],
            "galaxies": sums.galaxies,
            "weight": sums.weight,
            "outside": sums.outside / sums.divisor,
            "mean_z": sums.z_mean / sums.divisor,
            "mean_z_err": blank,
            "mean_z_simulation_err": blank,
            "mean_z_cov": np.full((count, count), np.nan),
            "mean_z_spectra": blank,
            "mean_z_spectra_err": blank,
            "effective_spectra": np.zeros(count),
            "disagree": np.zeros(count, bool),
            "z": np.tile((self.cells[1:] + self.cells[:-1]) / 2, (count, 1)),
            "nz": sums.masses / sums.divisor[:, None] / self.cells[1],
            "nz_spectra": blank_curves,
            "nz_spectra_err": blank_curves,
        }
        return Table(columns, descriptions=DESCRIPTIONS, meta=meta)


def _add_covariance(table: Table, sums: BinSums, checked: bool) -> None:
    """Joins each bin's own error with the committee's disagreement, which the bins share.

    `checked` is whether the model has held-out spectra.
    """
    offsets = sums.offsets / sums.divisor[:, None]
    variances = np.asarray(table["mean_z_err"]) ** 2
    if offsets.size:
        # Where the simulation is all there is, the width of n(z) bounds the catalogue's shot noise.
        squares = (np.asarray(table["z"]) - np.asarray(table["mean_z"])[:, None]) ** 2
        shot_noise = (sums.masses * squares).sum(axis=1) / sums.divisor / sums.sizes
        simulated = (np.asarray(table["outside"]) > 0.5) | (not checked)
        variances = np.where(np.isnan(variances) & simulated, shot_noise, variances)
    covariance = offsets @ offsets.T + np.diag(variances)
    covariance[np.isnan(variances[:, None] + variances)] = np.nan
    table["mean_z_cov"][:] = covariance
    table["mean_z_err"][:] = np.sqrt(np.diag(covariance))
    table["mean_z_simulation_err"][:] = np.linalg.norm(offsets, axis=1)


def _warn_of_doubts(table: Table, sums: BinSums, grid: Grid) -> None:
    """Warns of bins that lie beyond the spectra or the grid, or that lack a check."""
    allowed = "so its error is a lower limit" if sums.offsets.size else "which no error allows for"
    for row, cut_off in zip(table, 1 - sums.masses.sum(axis=1) / sums.divisor, strict=True):
        name = f"In the bin {row['z_low']:g}–{row['z_high']:g}"
        if row["outside"] > MOST_OUTSIDE:
            warn("%s, %.0f%% of the weight is outside the spectra's coverage, %s.", name, 100 * row["outside"], allowed)
        if grid.z_max is not None and cut_off > MOST_CUT_OFF:
            warn("%s, %.0f%% of n(z) lies beyond the grid. Raise %s.", name, 100 * cut_off, option("z_max"))
    if np.isnan(table["mean_z_spectra"]).any():
        warn("Where a bin is empty or has too few spectra like its galaxies, its errors or its check are left blank.")


def _checked_bins(bins: int | Sequence[float]) -> int | np.ndarray:
    """A number of bins, or their edges."""
    if isinstance(bins, bool) or not isinstance(bins, int | np.integer):
        return checked_edges(bins, option("bins"))
    if not 1 <= bins < EDGE_LIMIT:
        raise CubanzError(f"{option('bins')} must be a number of bins from 1 to {EDGE_LIMIT - 1}, or their edges.")
    return int(bins)


def _given_reference(model: RedshiftModel[Any], catalog: object, options: ColumnOptions, seed: int) -> Reference:
    """The user's spectra, or a random REFERENCE_ROWS of them. It warns of any that were trained on."""
    origin = model.origin
    sample = read_sample(catalog, options_for_another(options, origin), origin)
    rows = sample.usable("check n(z) against", sample.untrainable(), FEWEST_SPECTRA)
    spectra = sample.spectra_in(rows)
    model.check_overlap(spectra.photometry, sample.directions(rows))
    spectra = spectra.take(np.random.default_rng(seed).permutation(len(spectra))[:REFERENCE_ROWS])
    if zero_points := model.zero_points:
        zero_points.require_same(spectra.photometry, options.allow_mismatch)
    return Reference(spectra, len(spectra))


def tomography(
    model: RedshiftModel[Any],
    reader: Reader[Photometry],
    options: ColumnOptions,
    *,
    bins: int | Sequence[float],
    grid: Grid,
    qp: PathName | None,
    sacc: PathName | None,
    weights: str | None,
    reference: object,
    seed: int,
    piece_rows: int,
    meta: dict[str, Any],
    threads: int | None,
) -> Table:
    """The table that `nz` describes, for the reader's catalogue. `meta` becomes its metadata."""
    if not isinstance(weights, str | None):
        raise CubanzError("nz streams its catalogue, so give the weights as the name of a column.")
    wanted = _checked_bins(bins)
    reference_path = split_part(reference)[0] if isinstance(reference, str | PathLike) else None
    check_exports(qp, sacc, [reader.source.path, reference_path])
    spectra = model.saved_spectra if reference is None else _given_reference(model, reference, options, seed)
    weighting = WeightSource(reader.source, weights, options.where)
    stream = CatalogStream(reader, options.where, columns=weighting.columns, piece_rows=piece_rows)
    edges = equal_edges(model, stream, weighting, wanted, threads) if isinstance(wanted, int) else wanted
    stacker = _Stacker(model, edges, grid.edges(model, edges[-1]), weighting)
    reservoir = Reservoir(CLASS_ROWS)
    sums = None
    for more, galaxies in stream.map(stacker, "Stacking", threads):
        sums = more if sums is None else sums + more
        reservoir.add(galaxies)
    assert sums is not None  # a stream has at least one piece
    table = stacker.table(sums, meta)

    sample = reservoir.sample()
    photometry = Photometry(
        bands=model.origin.bands,
        flux=np.ascontiguousarray(sample["flux"].T),
        error=np.ascontiguousarray(sample["error"].T),
        has_errors=model.origin.has_errors,
    )
    if model.zero_points:
        model.zero_points.require_same(photometry, options.allow_mismatch)
    covered = sample["weight"] > 0
    if covered.sum() >= FEWEST_TARGETS:
        check = BinCheck(
            model=model,
            seed=seed,
            bins=stacker.bins,
            edges=stacker.cells,
            sizes=sums.sizes,
            photometry=photometry.take(covered),
            weights=sample["weight"][covered],
        )
        if spectra:
            with Pool(threads) as pool:
                check.against_spectra(table, spectra, pool)
        elif model.cells and model.bands:
            check.against_cells(table, model.cells, model.bands, sums.z_phot / sums.divisor)
    _add_covariance(table, sums, checked=bool(model.held_out))
    _warn_of_doubts(table, sums, grid)
    if stacker.disagreement and not model.held_out:
        warn(
            "No spectra have checked this model, so the errors of the means are lower limits: they miss whatever "
            "all its simulations get wrong. Train with spectra before you use them as a prior."
        )
    log.info(BLIND_SPOT)
    if sacc is not None:
        write_sacc(table, sacc)
    if qp is not None:
        write_qp(table, stacker.cells, qp)
    return table
