"""What the redshift methods share: reading spectra, holding some out, flags, p(z) and scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..assess.metrics import Outcomes, Scores
from ..catalog.layout import Origin
from ..catalog.options import ColumnOptions
from ..catalog.photometry import Photometry, Spectra
from ..catalog.reader import PhotometryReader, fewest_bands
from ..catalog.rows import Sample, open_catalog, read_sample
from ..catalog.source import Chunk
from ..errors import CubanzError, listed
from ..parallel import Pool, slices
from ..pdfs import Pdfs
from ..results import DESCRIPTIONS, Flag, flag_bits, result_columns
from .coverage import Coverage
from .estimator import Estimator
from .features import SAMPLE_ROWS, Bands
from .parts import require
from .prediction import Prediction

FEWEST_SPECTRA = 20
MOST_HELD_OUT = 10_000


@dataclass(frozen=True)
class Lesson:
    """What a method learns from. It may choose settings and calibrate on `held_out`, but must not fit to it."""

    training: Spectra
    held_out: Spectra
    bands: Bands
    rng: np.random.Generator
    pool: Pool


def shuffled(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the galaxies, with repeats of one together, so that a split keeps them on one side."""
    keys = np.zeros(planes.shape[1], np.uint64)
    for plane in planes:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + np.nan_to_num(plane, nan=0).view(np.uint32)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(rng.permutation(len(keys))[first][group], kind="stable")


def held_out_count(rows: int) -> int:
    """A tenth, but more of a small sample and less of a huge one."""
    return min(max(rows // 10, min(rows // 5, 300)), MOST_HELD_OUT)


class RedshiftEstimator(Estimator):
    COLUMNS = DESCRIPTIONS
    FLAGS = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE | Flag.UNOBSERVED | Flag.UNDETECTED
    SHARED_PARTS: ClassVar[dict[str, Any]] = {
        "origin": Origin,
        "bands": Bands,
        "coverage": Coverage | None,
        "spectra": int,
        "held_out": dict[str, float],
    }

    @abstractmethod
    def _learn(self, lesson: Lesson) -> Any:
        """The method's own part of the model: its "state", with `require_within(bands)`, `about()` and `estimate`.

        `estimate(photometry, tiles)` gives the p(z) and the method's own columns.
        """

    @property
    def bands(self) -> tuple[str, ...]:
        return self.learnt.parts["origin"].bands

    def fit(self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any) -> Self:
        """Trains on a catalogue with redshifts. `weights` is a column's name, or an array."""
        with Pool(threads) as pool:
            use_errors = getattr(self.settings, "use_errors", True)
            sample = read_sample(catalog, ColumnOptions.of(columns), None, weights, use_errors)
            if len(sample.photometry.bands) < 3:
                source = sample.reader.source
                raise CubanzError(
                    f"{source.label} has only the bands {listed(sample.photometry.bands)}, and training needs 3 or more. "
                    f"{source.seen()} Name yours with --values."
                )
            return self._adopt(self._parts(sample, np.random.default_rng(self.seed), pool))

    def _parts(self, sample: Sample, rng: np.random.Generator, pool: Pool) -> dict[str, Any]:
        spectra = sample.training(FEWEST_SPECTRA)
        order, count = shuffled(spectra.photometry.flux, rng), held_out_count(len(spectra))
        some = spectra.photometry.take(order[-SAMPLE_ROWS:])
        bands = Bands.fit(some)
        lesson = Lesson(spectra.take(rng.permutation(order[count:])), spectra.take(order[:count]), bands, rng, pool)
        parts = {"origin": sample.origin, "bands": bands, "coverage": Coverage.fit(bands, some, rng), "spectra": len(spectra)}
        state = self._learn(lesson)
        scores = _outcomes(parts | {"state": state}, lesson.held_out, pool).scores(lesson.held_out.weights)
        return parts | {"held_out": scores, "state": state}

    def _check(self, parts: dict[str, Any]) -> None:
        count = len(parts["bands"])
        require(len(parts["origin"].bands) == len(set(parts["origin"].bands)) == count, "its bands do not agree")
        if parts["coverage"]:
            parts["coverage"].inputs.require_within(4 * count)
            require(len(parts["coverage"].inputs) >= 2 * count - 1, "its coverage lacks bands")
        parts["state"].require_within(count)

    def _about(self) -> dict[str, Any]:
        parts = self.learnt.parts
        origin = parts["origin"]
        known = {"survey": origin.survey, "family": origin.family, "extinction": origin.extinction}
        about = {"bands": list(origin.bands), "uses_errors": origin.has_errors} | {k: v or None for k, v in known.items()}
        return about | {"spectra": parts["spectra"]} | parts["state"].about() | {"held_out": self.held_out}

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
        with Pool(threads) as pool:
            spectra = read_sample(catalog, ColumnOptions.of(columns), parts["origin"], weights).spectra("score against")
            return _outcomes(parts, spectra, pool).scores(spectra.weights)


def _answer(parts: dict[str, Any], photometry: Photometry) -> tuple[Chunk, Pdfs]:
    tiles = parts["bands"].tiles(photometry)
    pdfs, own = parts["state"].estimate(photometry, tiles)
    if parts["coverage"]:
        outside = flag_bits(parts["coverage"].outside(tiles, len(photometry)), Flag.OUTSIDE_COVERAGE)
        own["flags"] = own.get("flags", 0) | outside
    return result_columns(photometry, pdfs, own, fewest_bands(len(photometry.bands))), pdfs


def _outcomes(parts: dict[str, Any], spectra: Spectra, pool: Pool) -> Outcomes:
    highest = float(spectra.z.max())

    def work(rows: slice) -> Outcomes:
        columns, pdfs = _answer(parts, spectra.photometry.take(rows))
        return Outcomes.of(spectra.z[rows], columns["z_phot"], columns["z_mean"], pdfs, highest)

    return Outcomes.join(pool.map(work, slices(len(spectra), 1024)))
