"""p(z) for the galaxies that a model was trained on, from models that never saw their spectra."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._util.messages import held_back, log, progress, warn
from .._util.threads import Pool
from ..assess.metrics import ScoredGalaxies, Scores
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..catalog.samples.crossmatch import CrossMatch
from ..catalog.samples.quality import RedshiftColumns
from ..catalog.samples.repeats import row_hashes
from ..catalog.samples.sample import Sample
from ..errors import CubanzError
from ..io.source import Chunk, Field, Source
from ..learning.data import TrainingData
from ..learning.mixture_network import fit_network
from ..learning.splitting import fold_numbers, held_out_count, hold_out
from ..methods.default import CuBANz
from ..methods.extras import Extra, PredictOptions
from ..methods.simulated import PLENTY, Model, Simulator
from ..pdfs.base import Pdfs
from ..pdfs.mixtures import Mixtures
from ..photometry import Photometry, Spectra
from ..results import result_columns

Lookup = RedshiftColumns | CrossMatch | None

FOLDS = 4  # each model then has three quarters of the spectra, which costs a few percent in NMAD
FOLD_COMMITTEE = 2  # networks; more cost far more time than they gain in NMAD


def _flux_hashes(photometry: Photometry) -> np.ndarray:
    return row_hashes(np.nan_to_num(photometry.flux, nan=0).view(np.uint32))


class _NetworkSimulator(Simulator):
    """Trains only what gives p(z): no classifier of stars, and nothing that fits spectra."""

    def fit(self) -> Model:
        return self._with_useful_features()._fit_network()


@dataclass(frozen=True)
class _Folds:
    """Trains `model` again without some of its `spectra`, which are in the sample's `rows`."""

    model: CuBANz
    sample: Sample
    filters: str | None
    rows: np.ndarray
    spectra: Spectra

    def _without(self, tested: np.ndarray, rng: np.random.Generator) -> Model:
        """A model that never sees the spectra in the mask `tested`.

        It simulates if the whole one did, unless spectra are plenty: a simulation then helps only beyond them.
        """
        fitted = self.model.fitted
        settings = replace(self.model.settings, committee=min(self.model.settings.committee, FOLD_COMMITTEE))
        if fitted.simulation and fitted.simulation.coverage and len(self.spectra.galaxy_weights) < PLENTY:
            weights = self.sample.weights.copy()
            weights[self.rows[tested]] = 0
            sample = replace(self.sample, weights=weights)
            return _NetworkSimulator(sample, None, self.filters, replace(settings, simulate="true"), Pool(1)).fit()
        assert fitted.bands is not None
        rest = self.spectra.take(~tested)
        training_rows, held_out_rows = hold_out(rest.galaxy_numbers, held_out_count, rng)
        held_out = rest.take(held_out_rows)
        data = TrainingData(rest.take(rng.permutation(training_rows)), held_out, held_out, fitted.bands, rng, Pool(1))
        return replace(fitted, state=fit_network(data, settings))

    def pdfs(self, tested: np.ndarray, rng: np.random.Generator) -> Mixtures | CubanzError:
        """The p(z) of the spectra in the mask `tested`, or why no model can do without them."""
        with held_back():
            try:
                _, pdfs = self._without(tested, rng).answer(self.spectra.photometry.take(tested))
            except CubanzError as error:
                return error
        assert isinstance(pdfs, Mixtures)
        return pdfs


@dataclass(frozen=True)
class OutOfFold:
    """A model's training galaxies, each with a p(z) that owes nothing to its own spectrum."""

    spectra: Spectra
    pdfs: Mixtures

    @classmethod
    def of(cls, model: CuBANz, sample: Sample, filters: str | None, pool: Pool) -> Self | None:
        """For a model that was trained on this sample. None if it has no spectra."""
        if not sample.trainable():
            return None
        with held_back():  # training has given these notes
            rows = sample.training_rows(1)
            spectra = sample.spectra_in(rows)
        rng = np.random.default_rng([model.seed, 5])
        numbers = fold_numbers(spectra.galaxy_numbers, FOLDS, rng)
        masks = [numbers == number for number in np.unique(numbers)]
        log.info("Training %d more models, for out-of-fold redshifts of the galaxies with spectra.", len(masks))
        folds = _Folds(model, sample, filters, np.flatnonzero(rows), spectra)
        _, pdfs = model.answer(spectra.photometry)
        assert isinstance(pdfs, Mixtures)
        answers = pool.stream(lambda task: folds.pdfs(*task), zip(masks, rng.spawn(len(masks)), strict=True), FOLDS)
        with progress("Training without each fold", len(masks), "folds") as advance:
            for tested, answer in zip(masks, answers, strict=True):
                if isinstance(answer, CubanzError):
                    warn("No model can do without %d of the spectra, so these get no z_phot. %s", tested.sum(), answer)
                    pdfs.erase(tested)
                else:
                    pdfs.batch[:, :, tested] = answer.batch
                advance(1)
        return cls(spectra, pdfs)

    def scores(self) -> Scores:
        """The scores of these p(z) against the spectra."""
        spectra = self.spectra
        scored = ScoredGalaxies.of(spectra.z, self.pdfs.quantile(0.5), self.pdfs.mean(), self.pdfs)
        return replace(scored, groups=spectra.galaxy_numbers).scores(spectra.weights)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(_flux_hashes(self.spectra.photometry), return_index=True)

    def find(self, photometry: Photometry) -> tuple[np.ndarray, Mixtures]:
        """Which rows have the very fluxes of a training galaxy, and their p(z)."""
        known, first = self._index
        hashes = _flux_hashes(photometry)
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        rows = np.flatnonzero(known[places] == hashes)
        return rows, Mixtures(self.pdfs.batch[:, :, first[places[rows]]])


class _SpectroscopicRedshifts:
    """The column z_spec."""

    def __init__(self, lookup: Lookup, source: Source) -> None:
        self._lookup = lookup
        self._spelling = {name: source.column(name, "z_spec") for name in lookup.columns} if lookup else {}
        self.fields = {"z_spec": Field(description="Spectroscopic redshift, or NaN")}
        self.needs = list(self._spelling.values())
        self.meta: dict[str, str] = {}

    def columns(self, read: Chunk, inputs: Photometry, results: Chunk, pdfs: Pdfs | None) -> Chunk:
        if self._lookup is None:
            return {"z_spec": np.full(len(inputs), np.nan, np.float32)}
        return {"z_spec": self._lookup.redshifts({name: read[own] for name, own in self._spelling.items()})}


class _LookupReader(PhotometryReader):
    """Also keeps the types of the ids, positions and classes by which a row's spectrum is found."""

    lookup_columns: Sequence[str] = ()

    @property
    def exact(self) -> list[str]:
        return [*super().exact, *self.lookup_columns]


class OutOfFoldModel(CuBANz):
    """A trained model for the catalogue that it was trained on. It adds z_spec, and answers out of fold."""

    def __init__(self, model: CuBANz, out_of_fold: OutOfFold | None, lookup: Lookup) -> None:
        vars(self).update(vars(model))
        self.model = model
        self.out_of_fold = out_of_fold
        self.lookup = lookup

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.out_of_fold, self.lookup)

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"SPECTRA": self.lookup.digest if self.lookup else "none"}

    def reader(self, catalog: Any, options: ColumnOptions) -> PhotometryReader:
        if isinstance(self.lookup, CrossMatch):
            options = replace(options, redshift=None)  # it names a column of the spectra's file
        origin = self.fitted.origin
        reader = _LookupReader(open_catalog(catalog, options, origin), options, origin)
        reader.lookup_columns = _SpectroscopicRedshifts(self.lookup, reader.source).needs
        return reader

    def answer(self, inputs: Photometry) -> tuple[Chunk, Pdfs]:
        columns, pdfs = super().answer(inputs)
        if self.out_of_fold is None:
            return columns, pdfs
        rows, unseen = self.out_of_fold.find(inputs)
        if len(rows):
            assert isinstance(pdfs, Mixtures)
            pdfs.batch[:, :, rows] = unseen.batch
            for name, values in result_columns(inputs.take(rows), unseen, {"flags": columns["flags"][rows]}).items():
                columns[name][rows] = values
        return columns, pdfs

    def extras(self, source: Source, wanted: PredictOptions) -> list[Extra]:
        return [_SpectroscopicRedshifts(self.lookup, source), *super().extras(source, wanted)]
