"""A fitted redshift model: a method's own state, with what every method records of its training set."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from .._util.messages import warn
from .._util.model_checks import require
from .._util.threads import Pool, slices
from ..assess.metrics import ScoredGalaxies
from ..catalog.samples.sample import Sample
from ..coverage.cells import Cells, RedshiftCounts
from ..coverage.fingerprint import Fingerprint
from ..coverage.point_sources import PointSources
from ..coverage.region import Coverage
from ..coverage.target import Reference, Target
from ..coverage.zero_points import ZeroPoints
from ..errors import CubanzError, option
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.inputs import SAMPLE_ROWS, AsinhTransform
from ..learning.missing_errors import typical_errors
from ..pdfs.base import Pdfs
from ..photometry import Origin, Photometry, Spectra
from ..results import Flag, flag_bits, result_columns
from ..templatefit.fixed_redshift import FixedRedshiftFitter
from ..transfer.record import SimulationRecord

SCORED_ROWS = 1024  # at once: each has its p(z) on a fine grid


class State(Protocol):
    """A method's own part of a model."""

    def require_within(self, bands: int) -> None:
        """Raises InconsistentModelError unless it suits so many bands."""

    def about(self) -> dict[str, Any]:
        """Its entries for `info`."""

    def estimate(self, photometry: Photometry, tiles: Any) -> tuple[Pdfs, Chunk]:
        """The p(z), and the method's own columns. `tiles` are from the model's `bands`, or None if it has none."""


StateT = TypeVar("StateT", bound=State)


@dataclass(frozen=True, kw_only=True)
class RedshiftModel(Generic[StateT]):
    """Each field is a part of the model's file. A part that needs spectra is None in a model that had none."""

    origin: Origin
    state: StateT
    spectra: int  # how many it learnt from
    held_out: dict[str, float]
    bands: AsinhTransform | None = None
    coverage: Coverage | None = None
    saved_spectra: Reference | None = None  # only in format 1
    cells: Cells | None = None
    redshift_counts: RedshiftCounts | None = None
    zero_points: ZeroPoints | None = None
    fingerprint: Fingerprint | None = None
    target: Target | None = None
    simulation: SimulationRecord | None = None  # only for the default method, from format 2
    fitter: FixedRedshiftFitter | None = None  # from format 2, where the bands' filters are known
    point_sources: PointSources | None = None  # only for the default method, from format 2

    def __post_init__(self) -> None:
        names = self.origin.bands
        count = len(names)
        require(3 <= count == len(set(names)) <= kernels.BAND_LIMIT, "its bands are out of range")
        require(len(self.bands) == count if self.bands else not (self.coverage or self.cells), "its bands do not agree")
        if self.coverage:
            self.coverage.require_within(count)
        if self.simulation and self.simulation.coverage:
            require(self.bands, "its simulation lacks bands")
            self.simulation.coverage.require_within(count)
        if self.saved_spectra:
            require(
                self.coverage and self.saved_spectra.spectra.photometry.bands == names, "its spectra have other bands"
            )
        if self.zero_points:
            require(set(self.zero_points.bands) <= set(names), "its zero points have other bands")
        if self.target:
            require(len(self.target.edges) == 2 * count - 1, "its target has other bands")
        if self.fitter:
            require(len(self.fitter.scales) == count, "its filter curves have other bands")
        if self.point_sources:
            require(self.bands, "its star classifier lacks bands")
            self.point_sources.require_within(count, len(self.origin.features))
        features = self.bands.features.names if self.bands and self.bands.features else ()
        require(set(features) <= set(self.origin.features), "its features do not agree")
        require(getattr(self.state, "features", 0) == len(features), "its network has other features")
        self.state.require_within(count)

    @property
    def further_columns(self) -> dict[str, str]:
        """The description of each result column that it gives beyond its method's."""
        return self.point_sources.columns if self.point_sources else {}

    def with_typical_errors(self, sample: Sample, seed: int) -> Self:
        """The model that also takes catalogues without errors, given its training catalogue."""
        if not self.origin.has_errors:
            return self
        rng = np.random.default_rng([seed, 5])
        galaxies = sample.photometry.take(rng.permutation(len(sample))[:SAMPLE_ROWS])
        rows = rng.permutation(np.flatnonzero(sample.sound()))[:SCORED_ROWS]
        spectra = Spectra(sample.photometry.take(rows), sample.z[rows], np.ones(len(rows), np.float32))
        errors = typical_errors(galaxies, spectra, lambda photometry: self.answer(photometry)[1])
        return replace(self, origin=replace(self.origin, typical_errors=errors))

    def required_fitter(self, purpose: str) -> FixedRedshiftFitter:
        """What fits spectra to galaxies, or an error that says why the model cannot serve `purpose`."""
        if self.fitter:
            return self.fitter
        if self.origin.format_1:
            raise CubanzError(
                f"{purpose} needs filter curves and spectra, which a model file of format 1 does not hold. Please "
                "train again."
            )
        raise CubanzError(
            f"{purpose} needs the bands' filter curves, which this model does not know. Train the default method or "
            f"a template method, and give {option('filters')}."
        )

    def about(self) -> dict[str, Any]:
        """Its entries for `info`."""
        origin = self.origin
        about: dict[str, Any] = {
            "bands": list(origin.bands),
            "uses_errors": origin.has_errors,
            "survey": origin.survey or None,
            "family": origin.family or None,
            "extinction": origin.extinction or None,
            "spectra": self.spectra,
        }
        about |= {"features": list(origin.features)} if origin.features else {}
        about |= self.state.about() | ({"simulation": self.simulation.about()} if self.simulation else {})
        about["held_out"] = dict(self.held_out)
        return about | ({"target": self.target.about(origin.bands)} if self.target else {})

    def answer(self, photometry: Photometry) -> tuple[Chunk, Pdfs]:
        """The result columns and p(z) of these galaxies. Safe in threads."""
        tiles = self.bands.tiles(photometry) if self.bands else None
        pdfs, own = self.state.estimate(photometry, tiles)
        if photometry.borrowed_errors and self.origin.typical_errors:
            pdfs = pdfs.widened(self.origin.typical_errors.widening)
        if tiles is not None:
            flags = own.get("flags", np.int16(0)) | self._coverage_flags(tiles, len(photometry))
            classes = self.point_sources.answer(photometry, tiles) if self.point_sources else {}
            own |= classes | {"flags": flags | classes.get("flags", np.int16(0))}
        return result_columns(photometry, pdfs, own), pdfs

    def _coverage_flags(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        """Flag 2 where no spectra are like a galaxy, and flag 64 too where no simulated galaxy is either."""
        simulated = self.simulation.coverage if self.simulation else None
        outside = self.coverage.outside(tiles, rows) if self.coverage else np.zeros(rows, bool)
        unknown = outside & (self.simulation is not None)
        if simulated and self.coverage is None:
            outside = unknown = simulated.outside(tiles, rows)
        elif simulated and len(doubtful := np.flatnonzero(outside)):
            unknown[doubtful] = simulated.outside(kernels.take_lanes(tiles, doubtful), len(doubtful))
        if self.bands and self.bands.features:
            outside = outside | self.bands.features.outside(tiles, rows).any(axis=0)
        return flag_bits(outside, Flag.OUTSIDE_COVERAGE) | flag_bits(unknown, Flag.UNKNOWN)

    @property
    def trained_on(self) -> float:
        """How many spectra the model was fitted to. NaN if none were held out to tell its error."""
        rows = self.held_out.get("rows", np.nan)
        return self.spectra if self.simulation and self.simulation.folds else self.spectra - rows

    def scored(self, spectra: Spectra, pool: Pool) -> ScoredGalaxies:
        """What the model's scores on these spectra are made of."""
        highest = float(spectra.z.max())

        def work(rows: slice) -> ScoredGalaxies:
            columns, pdfs = self.answer(spectra.photometry.take(rows))
            return ScoredGalaxies.of(spectra.z[rows], columns["z_phot"], columns["z_mean"], pdfs, highest)

        return replace(
            ScoredGalaxies.join(pool.map(work, slices(len(spectra), SCORED_ROWS))), groups=spectra.galaxy_numbers
        )

    def why_outside(self, photometry: Photometry) -> str:
        """A likely reason why most of these galaxies are outside the coverage."""
        coverage = self.coverage or (self.simulation.coverage if self.simulation else None)
        if coverage is None or self.bands is None:
            return ""
        tiles = self.bands.tiles(photometry)
        if features := self.bands.features:
            shares = features.outside(tiles, len(photometry)).mean(axis=1)
            if shares.max() > 0.5:
                return f"Their {features.names[shares.argmax()]} is mostly beyond its range. Check that column's unit."
        return coverage.why_outside(tiles, len(photometry), self.origin.bands)

    def training_redshifts(self) -> np.ndarray | None:
        """Redshifts that are distributed as the training set's were. None for a model that learnt from no spectra."""
        if self.saved_spectra:
            return self.saved_spectra.spectra.z
        return self.redshift_counts.spread() if self.redshift_counts else None

    def check_overlap(self, photometry: Photometry, directions: np.ndarray | None) -> str | None:
        """Warns if these test galaxies were in the training set, and returns that warning."""
        fingerprint = self.fingerprint
        if self.saved_spectra:
            fingerprint = Fingerprint.of(self.saved_spectra.spectra.photometry, None)
        if not (fingerprint and (count := fingerprint.overlap(photometry, directions))):
            return None
        amount = "At least" if self.saved_spectra else "About"  # format 1 kept only some of its spectra
        message = (
            f"{amount} {count:,} of the {len(photometry):,} test galaxies are also in the training set, which "
            "flatters the model. Score it on other spectra."
        )
        warn(message)
        return message
