"""What the redshift methods share: reading spectra, holding some out, flags, p(z) and scores."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._util.messages import warn
from .._util.model_checks import require
from .._util.threads import Pool, slices
from ..assess.metrics import Outcomes, Scores
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..catalog.sample import Sample, read_sample
from ..coverage.cells import Cells, RedshiftCounts
from ..coverage.fingerprint import Fingerprint
from ..coverage.region import Coverage
from ..coverage.target import Reference, Target, density_ratio, quantity_names, read_target, uncovered
from ..coverage.zero_points import ZeroPoints
from ..errors import CubanzError, listed
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.data import Lesson
from ..learning.inputs import SAMPLE_ROWS, Bands
from ..learning.splitting import held_out_count, hold_out
from ..pdfs.base import Pdfs
from ..photometry import Origin, Photometry, Spectra
from ..results import DESCRIPTIONS, Flag, flag_bits, result_columns
from .estimator import Estimator
from .prediction import Prediction

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

FEWEST_SPECTRA, FEW_SPECTRA = 20, 200


class RedshiftEstimator(Estimator):
    """A method's own part of the model is its "state", with `require_within(bands)`, `about()` and `estimate`.

    `estimate(photometry, tiles)` gives the p(z) and the method's own columns.
    """

    COLUMNS = DESCRIPTIONS
    FLAGS = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE | Flag.UNOBSERVED | Flag.UNDETECTED
    SHARED_PARTS: ClassVar[dict[str, Any]] = {
        "origin": Origin,
        "bands": Bands | None,
        "coverage": Coverage | None,
        "spectra": int,
        "held_out": dict[str, float],
        "saved_spectra": Reference | None,  # only in format 1
        "cells": Cells | None,
        "redshift_counts": RedshiftCounts | None,
        "zero_points": ZeroPoints | None,
        "fingerprint": Fingerprint | None,
        "target": Target | None,
    }

    @property
    def bands(self) -> tuple[str, ...]:
        return self.learnt.parts["origin"].bands

    def _sample(self, catalog: Any, weights: Any, columns: dict[str, Any]) -> Sample:
        sample = read_sample(catalog, ColumnOptions.of(columns), None, weights, self.settings.use_errors)
        if len(sample.photometry.bands) < 3:
            source = sample.reader.source
            raise CubanzError(
                f"{source.label} has only the bands {listed(sample.photometry.bands)}, and training needs 3 or more. "
                f"{source.seen()} Name yours with --values."
            )
        return sample

    def _taught(
        self,
        sample: Sample,
        target: Photometry | None,
        learn: Callable[[Lesson], Any],
        pool: Pool,
        hold: Callable[[int], int],
    ) -> dict[str, Any]:
        """The parts of a model whose state `learn` makes from the sample's spectra, of which `hold` are held out."""
        rows, rng = sample.training_rows(FEWEST_SPECTRA), np.random.default_rng(self.seed)
        spectra = sample.spectra_in(rows)
        training_rows, held_out_rows = hold_out(spectra.galaxy_numbers, hold, rng)
        order = np.concatenate([held_out_rows, training_rows])
        some = spectra.take(order[-SAMPLE_ROWS:])
        bands = Bands.fit(some.photometry)
        training, plain = spectra.take(rng.permutation(training_rows)), spectra.take(held_out_rows)
        coverage, held_out = Coverage.fit(bands, some, rng), plain
        zero_points = ZeroPoints.fit(some, plain.photometry, bands.softening, self.seed)
        if target is not None:
            if zero_points:
                zero_points.require_same(target, sample.reader.layout.options.allow_mismatch)
            outside = uncovered(target, bands, coverage)
            ratio = density_ratio(bands, some, target.take(~outside), None, self.seed, pool)
            held_out = replace(plain, weights=ratio(plain))
        parts = {"origin": sample.origin, "bands": bands, "coverage": coverage, "spectra": len(spectra)}
        parts["fingerprint"] = Fingerprint.of(spectra.photometry, sample.directions(rows))
        parts["state"] = learn(Lesson(training, plain, held_out, bands, rng, pool))
        outcomes = _outcomes(parts, held_out, pool)
        parts["held_out"] = outcomes.scores(plain.weights)
        parts["target"] = (
            None if target is None else Target.of(bands, some, target, outside, outcomes, held_out.weights)
        )
        parts["cells"] = Cells.of(bands, plain, outcomes.z_phot)
        parts["redshift_counts"] = RedshiftCounts.of(spectra)
        return parts | {"zero_points": zero_points, "saved_spectra": None}

    def _check(self, parts: dict[str, Any]) -> None:
        count = len(parts["origin"].bands)
        require(3 <= count == len(set(parts["origin"].bands)) <= kernels.BAND_LIMIT, "its bands are out of range")
        require(len(parts["bands"]) == count if parts["bands"] else not parts["coverage"], "its bands do not agree")
        if parts["coverage"]:
            parts["coverage"].require_within(count)
            require(len(parts["coverage"].inputs) >= 2 * count - 1, "its coverage lacks bands")
        if parts["saved_spectra"]:
            require(
                parts["coverage"] and parts["saved_spectra"].spectra.photometry.bands == parts["origin"].bands,
                "its spectra have other bands",
            )
        require(parts["bands"] or not parts["cells"], "its cells lack bands")
        if parts["zero_points"]:
            require(set(parts["zero_points"].bands) <= set(parts["origin"].bands), "its zero points have other bands")
        if parts["target"]:
            require(len(parts["target"].edges) == 2 * count - 1, "its target has other bands")
        parts["state"].require_within(count)

    def _about(self) -> dict[str, Any]:
        parts = self.learnt.parts
        origin = parts["origin"]
        known = {"survey": origin.survey, "family": origin.family, "extinction": origin.extinction}
        about = {"bands": list(origin.bands), "uses_errors": origin.has_errors} | {
            k: v or None for k, v in known.items()
        }
        about |= {"spectra": parts["spectra"]} | parts["state"].about() | {"held_out": self.held_out}
        return about | ({"target": parts["target"].about(self.bands)} if parts["target"] else {})

    def training_redshifts(self) -> np.ndarray | None:
        """Redshifts that are distributed as the training set's were. None for a model that learnt from no spectra."""
        counts, saved = self.learnt.parts["redshift_counts"], self.learnt.parts["saved_spectra"]
        return saved.spectra.z if saved else counts and counts.spread()

    def target_figure(self) -> "Figure":
        """Where the target's galaxies lie in each magnitude and colour, and which the spectra do not cover."""
        from ..assess.model_figures import coverage_figure

        if (target := self.learnt.parts["target"]) is None:
            raise CubanzError("This model has no target to draw. Train it on spectra with --target.")
        return coverage_figure(quantity_names(self.bands), target.edges, target.counts)

    def nz(
        self,
        catalog: Any,
        bins: Sequence[float],
        *,
        weights: str | None = None,
        reference: Any = None,
        threads: int | None = None,
        **columns: Any,
    ) -> "Table":
        """The n(z) and mean redshift of each bin of z_phot, with one row for each. `weights` is a column's name.

        `reference` is a catalogue of spectra that were not trained on, for a check galaxy by galaxy.
        """
        from .tomography import tomography

        return tomography(self, catalog, bins, weights, reference, ColumnOptions.of(columns), threads)

    def reader(self, catalog: Any, options: ColumnOptions) -> PhotometryReader:
        origin = self.learnt.parts["origin"]
        return PhotometryReader(open_catalog(catalog, options, origin), options, origin)

    def answer(self, inputs: Photometry) -> tuple[Chunk, Pdfs]:
        return _answer(self.learnt.parts, inputs)

    def why_outside(self, inputs: Photometry) -> str:
        parts = self.learnt.parts
        return parts["coverage"].why_outside(parts["bands"].tiles(inputs), len(inputs), self.bands)

    def predict_pdf(
        self, catalog: Any, *, threads: int | None = None, keep: str | Sequence[str] = (), **columns: Any
    ) -> Pdfs:
        """The p(z) of each of the catalogue's rows, in order."""
        return Prediction(self, catalog, keep, ColumnOptions.of(columns)).pdfs(threads)

    def evaluate(self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any) -> Scores:
        """The scores on a catalogue with redshifts. docs/results.md defines them."""
        parts = self.learnt.parts
        sample = read_sample(catalog, ColumnOptions.of(columns), parts["origin"], weights)
        rows = sample.usable("score against")
        spectra = sample.spectra_in(rows)
        self.check_overlap(spectra.photometry, sample.directions(rows))
        with Pool(threads) as pool:
            return _outcomes(parts, spectra, pool).scores(spectra.weights)

    def check_overlap(self, photometry: Photometry, directions: np.ndarray | None) -> str | None:
        """Warns if these test galaxies were in the training set, and returns that warning."""
        fingerprint, saved = self.learnt.parts["fingerprint"], self.learnt.parts["saved_spectra"]
        amount = "About" if fingerprint else "At least"  # format 1 kept only some of its spectra
        fingerprint = fingerprint or (saved and Fingerprint.of(saved.spectra.photometry, None))
        if not (fingerprint and (count := fingerprint.overlap(photometry, directions))):
            return None
        message = (
            f"{amount} {count:,} of the {len(photometry):,} test galaxies are also in the training set, which "
            "flatters the model. Score it on other spectra."
        )
        warn(message)
        return message


class TrainedEstimator(RedshiftEstimator):
    """A method that needs spectra."""

    @abstractmethod
    def _learn(self, lesson: Lesson) -> Any:
        """The model's state."""

    def fit(
        self,
        catalog: Any,
        *,
        weights: Any = None,
        target: Any = None,
        target_where: str | None = None,
        threads: int | None = None,
        **columns: Any,
    ) -> Self:
        """Trains on a catalogue with redshifts. `weights` is a column's name, or an array.

        `target` is the catalogue to be measured, and `target_where` selects its rows. Intervals are calibrated for it.
        """
        sample = self._sample(catalog, weights, columns)
        with Pool(threads) as pool:
            parts = self._taught(sample, read_target(target, target_where, sample), self._learn, pool, held_out_count)
        if parts["spectra"] < FEW_SPECTRA:
            warn(
                "%d spectra are few to train on, so the held-out scores and the intervals are rough.", parts["spectra"]
            )
        return self._adopt(parts)

    def _check(self, parts: dict[str, Any]) -> None:
        require(parts["bands"], "it lacks its bands")
        super()._check(parts)


def _answer(parts: dict[str, Any], photometry: Photometry) -> tuple[Chunk, Pdfs]:
    tiles = parts["bands"] and parts["bands"].tiles(photometry)
    pdfs, own = parts["state"].estimate(photometry, tiles)
    if parts["coverage"]:
        outside = flag_bits(parts["coverage"].outside(tiles, len(photometry)), Flag.OUTSIDE_COVERAGE)
        own["flags"] = own.get("flags", 0) | outside
    return result_columns(photometry, pdfs, own), pdfs


def _outcomes(parts: dict[str, Any], spectra: Spectra, pool: Pool) -> Outcomes:
    highest = float(spectra.z.max())

    def work(rows: slice) -> Outcomes:
        columns, pdfs = _answer(parts, spectra.photometry.take(rows))
        return Outcomes.of(spectra.z[rows], columns["z_phot"], columns["z_mean"], pdfs, highest)

    return replace(Outcomes.join(pool.map(work, slices(len(spectra), 1024))), groups=spectra.galaxy_numbers)
