"""The redshift distribution of each bin of z_phot, in two ways that can check each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from ..._util.messages import log, warn
from ..._util.threads import Pool
from ...assess.binned import checked_edges
from ...catalog.options import ColumnOptions
from ...catalog.samples.sample import read_sample
from ...catalog.stream import CatalogStream, Piece, Reader
from ...coverage.target import BLIND_SPOT, CLASS_ROWS, FEWEST_TARGETS, Reference, options_for_another
from ...errors import CubanzError, option
from ...io.rows import Reservoir, WeightSource
from ...io.source import Chunk, chunk_rows
from ...photometry import Photometry
from ...results import Flag
from ..fitted import RedshiftModel
from ..training import FEWEST_SPECTRA
from .bin_checks import BinCheck

CELLS = 100  # of n(z): a step of about 0.01 for a survey that ends at z = 1, which is finer than any p(z)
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

    def __add__(self, other: "BinSums") -> "BinSums":
        return BinSums(**{name: values + getattr(other, name) for name, values in vars(self).items()})

    @property
    def divisor(self) -> np.ndarray:
        """Each bin's weight, or NaN if it has none."""
        return np.where(self.weight > 0, self.weight, np.nan)


class _Stacker:
    """Sums pieces of a catalogue into the bins between `edges`. `cells` are the edges of the cells of n(z)."""

    def __init__(self, model: RedshiftModel[Any], edges: np.ndarray, weighting: WeightSource) -> None:
        self.model = model
        self.edges = edges
        self.weighting = weighting
        redshifts = model.training_redshifts()
        highest = (
            (model.simulation.highest_z if model.simulation else model.state.z[-1])
            if redshifts is None
            else np.percentile(redshifts, TOP_PERCENTILE)
        )
        top = max(TAIL_ROOM * edges[-1], highest)
        self.cells = np.linspace(0, np.ceil(10 * top) / 10, CELLS + 1)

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
            places = draws.clip(0, CELLS).astype(np.intp) * count + bins
            masses = np.bincount(places, weights, (CELLS + 1) * count).reshape(-1, count)[:-1]

        def by_bin(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins, values, count)[:-1].astype(float)  # with no rows, NumPy gives integers

        sums = BinSums(
            galaxies=np.bincount(bins, minlength=count)[:-1],
            weight=by_bin(weights),
            squared_weight=by_bin(weights**2),
            z_mean=by_bin(weights * columns["z_mean"]),
            z_phot=by_bin(weights * columns["z_phot"]),
            outside=by_bin(weights * outside),
            masses=np.ascontiguousarray(masses.T[:-1]),
        )
        return sums, {"flux": photometry.flux.T, "error": photometry.error.T, "weight": covered}

    def table(self, sums: BinSums, meta: dict[str, Any]) -> Table:
        """The table of `nz`, in which the columns that need spectra are still blank."""
        count = len(sums.weight)
        blank = np.full(count, np.nan)
        blank_curves = np.full((count, CELLS), np.nan)
        columns = {
            "z_low": self.edges[:-1],
            "z_high": self.edges[1:],
            "galaxies": sums.galaxies,
            "weight": sums.weight,
            "outside": sums.outside / sums.divisor,
            "mean_z": sums.z_mean / sums.divisor,
            "mean_z_err": blank,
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
    bins: Sequence[float],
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
    edges = checked_edges(bins, option("bins"))
    spectra = model.saved_spectra if reference is None else _given_reference(model, reference, options, seed)
    weighting = WeightSource(reader.source, weights, options.where)
    stream = CatalogStream(reader, options.where, columns=weighting.columns, piece_rows=piece_rows)
    stacker = _Stacker(model, edges, weighting)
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
            sizes=sums.divisor**2 / sums.squared_weight.clip(np.finfo(float).tiny),
            photometry=photometry.take(covered),
            weights=sample["weight"][covered],
        )
        if spectra:
            with Pool(threads) as pool:
                check.against_spectra(table, spectra, pool)
        elif model.cells and model.bands:
            check.against_cells(table, model.cells, model.bands, sums.z_phot / sums.divisor)
    for row in table:
        if row["outside"] > MOST_OUTSIDE:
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
