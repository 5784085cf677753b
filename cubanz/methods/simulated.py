"""How the default method chooses between the spectra alone and a simulation as well, and says what it did."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.messages import held_back, log, warn
from .._util.threads import Pool
from ..assess.metrics import ScoredGalaxies
from ..catalog.samples.sample import Sample
from ..coverage.point_sources import PointSources
from ..coverage.region import Coverage
from ..coverage.target import FEWEST_TARGETS, TARGET_ROWS
from ..errors import CubanzError, listed, option
from ..learning.features import useful_features
from ..learning.inputs import SAMPLE_ROWS, AsinhTransform, typical_noise
from ..learning.mixture_network import NetworkSettings, NetworkState, fit_network
from ..photometry import Photometry, Spectra
from ..sed.curves import Curve
from ..sed.filters import catalogue_filters, survey_of, typical_filters
from ..sed.plausibility import has_galaxy_magnitudes, why_implausible
from ..sed.simulation import Simulation
from ..templatefit.build import build_fitter
from ..templatefit.settings import TemplateSettings
from ..transfer.blend import Blend
from ..transfer.committees import FOLDS
from ..transfer.network import Teaching
from ..transfer.record import SimulationRecord
from .fitted import RedshiftModel
from .training import FEWEST_SPECTRA, TrainingSet

Model = RedshiftModel[NetworkState]

PLENTY = 5000  # with so many spectra like the target, a simulation adds nothing
BEYOND = 0.05  # of a target; about 0.02 of a fair one lies where spectra are rare
UNLABELLED_SHARE = 0.1  # of the spectra; fewer rows without a redshift are only failed spectra
BLUR = 0.03  # of the flux; real photometry strays so far from the simulation's without harm to its p(z)
EXAMPLE_ROWS = 20_000
SCORED_ROWS = 4000
COMPARED_ROWS = 4000  # real galaxies on which the committee is compared; a quarter as many are simulated
COMMITTEES = ("simulation", "simulation_and_spectra", "spectra")


def _some(photometry: Photometry, count: int, seed: int) -> Photometry:
    """Up to so many random galaxies that can have an estimate."""
    rows = np.flatnonzero(photometry.measurable())
    return photometry.take(np.random.default_rng([seed, 3]).permutation(rows)[:count])


def _simulated_coverage(bands: AsinhTransform, example: Spectra, rng: np.random.Generator) -> Coverage:
    """Where the simulated galaxies lie, with a margin."""
    flux = example.photometry.flux * np.exp(BLUR * rng.standard_normal(example.photometry.flux.shape, np.float32))
    return Coverage.fit(bands, replace(example, photometry=replace(example.photometry, flux=flux)), rng)


def unlabelled_rows(sample: Sample, seed: int) -> Photometry | None:
    """The rows with no redshift, if they are enough to serve as a target."""
    rows = sample.unlabelled() & sample.photometry.measurable()
    if rows.sum() < max(FEWEST_TARGETS, UNLABELLED_SHARE * sample.trainable()):
        return None
    log.info("The %s rows with no redshift serve as the target.", f"{rows.sum():,}")
    return _some(sample.photometry.take(rows), TARGET_ROWS, seed)


@dataclass(frozen=True)
class Simulator:
    """Trains one model for one catalogue. `filters` is what the user gave, and `target` any that the user gave."""

    sample: Sample
    target: Photometry | None
    filters: str | None
    settings: NetworkSettings
    pool: Pool

    def fit(self) -> Model:
        """The model, which can also fit spectra to galaxies if the true filters are known."""
        seed = self.settings.seed
        model = self._with_useful_features()._fit_network().with_typical_errors(self.sample, seed)
        assert model.bands is not None
        curves = None
        with suppress(CubanzError):
            _, curves = self._true_filters()
        offsets = self._ab_offsets()
        model = replace(
            model, point_sources=PointSources.fit(self.sample, model.bands, curves, offsets, seed, self.pool)
        )
        if curves is None:
            return model
        galaxies = _some(self.sample.photometry, SAMPLE_ROWS, seed)
        return replace(model, fitter=build_fitter(galaxies, curves, offsets, TemplateSettings()))

    def _with_useful_features(self) -> Self:
        """Without the features that the spectra show to be noise, or are too few to judge."""
        sample = self.sample
        if sample.photometry.features is None:
            return self
        if sample.trainable() < FEWEST_SPECTRA:
            warn(
                "The redshifts will not use the features, which can only be learnt from %d spectra or more.",
                FEWEST_SPECTRA,
            )
            names: tuple[str, ...] = ()
        else:
            with held_back():
                spectra = sample.spectra_in(sample.training_rows(FEWEST_SPECTRA))
            names = useful_features(spectra.take(np.random.default_rng(0).permutation(len(spectra))[:SAMPLE_ROWS]))
        return replace(
            self,
            sample=replace(sample, photometry=sample.photometry.take_features(names)),
            target=None if self.target is None else self.target.take_features(names),
        )

    def _fit_network(self) -> Model:
        if self.filters is not None:
            self._true_filters()  # a mistake is one even if they go unused
        if self.sample.trainable() < FEWEST_SPECTRA and self.settings.simulate != "false":
            return self._fit_unchecked()
        target = unlabelled_rows(self.sample, self.settings.seed) if self.target is None else self.target
        spectra = TrainingSet.of(self.sample, target, self.settings.seed, self.pool, same_catalogue=self.target is None)
        wanted, why = self._decision(spectra)
        if not wanted:
            return self._fit_spectra(spectra, why)
        try:
            name, curves = self._true_filters()
        except CubanzError:
            if (typical := typical_filters(self.sample.photometry.bands)) is None:
                why = f"the bands' names do not tell their wavelengths; give {option('filters')} to simulate"
                if self.settings.simulate == "true":
                    raise CubanzError(f"No galaxies can be simulated: {why}.") from None
                return self._fit_spectra(spectra, why)
            name, curves = "typical curves", typical
            log.info("The simulation uses typical curves for these bands. Give %s if you know them.", option("filters"))
        return self._fit_checked(spectra, why, name, curves)

    def _decision(self, spectra: TrainingSet) -> tuple[bool, str]:
        """Whether to simulate, and why."""
        settings = self.settings
        count = len(spectra.spectra.galaxy_weights)
        if settings.simulate != "auto":
            return settings.simulate == "true", f"simulate is {settings.simulate}"
        if settings.experts:
            return False, "experts is true, and experts learn from spectra alone"
        if spectra.match and (beyond := spectra.match.share_beyond()) > BEYOND:
            return True, f"{beyond:.0%} of the target lies beyond the spectra"
        if count < PLENTY:
            return True, f"{count:,} spectra are fewer than {PLENTY:,}"
        return False, f"{count:,} spectra are plenty"

    def _true_filters(self) -> tuple[str, list[Curve]]:
        return catalogue_filters(self.sample.origin, self.filters)

    def _ab_offsets(self) -> tuple[float, ...]:
        return tuple(self.sample.reader.layout.columns[band].ab_offset for band in self.sample.photometry.bands)

    def _simulate(
        self, catalogue: Photometry, curves: list[Curve], z: np.ndarray, rng: np.random.Generator
    ) -> tuple[Simulation, Spectra]:
        """The simulation of this catalogue, and a sample of its galaxies in random order."""
        simulation = Simulation.of(catalogue, typical_noise(catalogue), curves, rng, z, self._ab_offsets())
        example = simulation.galaxies(EXAMPLE_ROWS, rng)
        return simulation, example.take(rng.permutation(len(example)))

    def _require_like_galaxies(self, simulation: Simulation, rng: np.random.Generator) -> None:
        """Stops if the catalogue's photometry cannot be that of galaxies. With `allow_mismatch` it only warns."""
        if not (cause := why_implausible(simulation, rng)):
            return
        message = (
            f"This photometry is unlike any galaxy's. {cause} Check its unit and system ({option('unit')}), and its "
            f"filters ({option('filters')})."
        )
        if not self.sample.reader.layout.options.allow_mismatch:
            raise CubanzError(
                f"{message} If those are right, pass {option('allow_mismatch', True)}. For other kinds of object, "
                f"train on {FEWEST_SPECTRA} or more of their spectra."
            )
        warn(message)

    def _record(self, teaching: Teaching, blend: Blend, coverage: Coverage, why: str, filters: str) -> SimulationRecord:
        shares = dict(zip(COMMITTEES, blend.shares.round(3).tolist(), strict=True))
        log.info(
            "Trained on simulated galaxies too, through %s, since %s. Shares of p(z): %s.",
            filters,
            why,
            listed(f"{name.replace('_', ' ')} {share:.0%}" for name, share in shares.items()),
        )
        seed = self.settings.seed
        real = _some(teaching.simulation.survey.photometry, COMPARED_ROWS, seed)
        simulated = _some(teaching.members[0].galaxies.photometry, COMPARED_ROWS // 4, seed)
        return SimulationRecord(
            verdict=why,
            filters=filters,
            coverage=coverage,
            highest_z=round(float(np.percentile(teaching.members[0].galaxies.z, 99.9)), 2),
            shares=shares,
            widening=blend.widening,
            disagreement=blend.disagreement(Photometry.join([real, simulated]), teaching.trainer),
        )

    def _fit_spectra(self, spectra: TrainingSet, why: str) -> Model:
        """From the spectra alone."""
        if spectra.match and self.target is not None:
            spectra.match.require_overlap()
        log.info("Trained on the spectra alone, since %s.", why)
        model = spectra.fit(lambda data: fit_network(data, self.settings))
        return replace(model, simulation=SimulationRecord(verdict=why))

    def _fit_checked(self, spectra: TrainingSet, why: str, filters: str, curves: list[Curve]) -> Model:
        """From the simulation and the spectra, unless cross-validation shows that the simulation does not help."""
        rng = np.random.default_rng([self.settings.seed, 4])
        bands = spectra.data.bands
        match = spectra.match
        real = spectra.spectra.take(rng.permutation(len(spectra.spectra))[:TARGET_ROWS])
        catalogue = match.photometry.take(slice(SAMPLE_ROWS)) if match else spectra.some.photometry
        forced = self.settings.simulate == "true"
        simulation, example = self._simulate(catalogue, curves, real.z, rng)
        if not (forced or has_galaxy_magnitudes(simulation)):
            return self._fit_spectra(spectra, "no galaxies have such magnitudes; check the unit")
        coverage = _simulated_coverage(bands, example, rng)
        if match and self.target is not None and not match.overlaps:
            self._require_like_galaxies(simulation, rng)
        teaching = Teaching.start(simulation, example, real, bands, self.settings, rng, self.pool)

        def support(photometry: Photometry) -> np.ndarray:
            inside = ~spectra.coverage.outside(bands.tiles(photometry), len(photometry))
            return inside * match.support(photometry) if match else inside.astype(float)

        blend, validation = teaching.checked_blend(match.weights(real) if match else real.weights, support)
        beyond = match is not None and match.share_beyond() > BEYOND
        if not forced and validation.simulation_is_wrong:
            return self._fit_spectra(spectra, "held-out spectra show that the simulation is wrong for these objects")
        if not (forced or beyond) and validation.spectra_suffice:
            return self._fit_spectra(spectra, "the simulation did not help on held-out spectra")
        record = replace(self._record(teaching, blend, coverage, why, filters), folds=FOLDS)
        model = replace(spectra.model(teaching.student(blend)), simulation=record)
        tested = validation.spectra
        pdfs = validation.pdfs
        scored = ScoredGalaxies.of(tested.z, pdfs.quantile(0.5), pdfs.mean(), pdfs)
        return spectra.with_scores(model, tested, replace(scored, groups=tested.galaxy_numbers))

    def _fit_unchecked(self) -> Model:
        """From the simulation, and any spectra, which are too few to hold some out."""
        sample = self.sample
        count = sample.trainable()
        if not len(sample):
            raise CubanzError(f"{sample.reader.source.label} has no rows to train on.")
        try:
            filters, curves = self._true_filters()
        except CubanzError as error:
            if count and (typical := typical_filters(sample.photometry.bands)) and self.filters is None:
                filters, curves = "typical curves", typical
                warn(
                    "The simulation uses typical curves, and the spectra are too few to judge them. Give %s.",
                    option("filters"),
                )
            else:
                raise CubanzError(f"{_why_no_spectra(sample)} So galaxies must be simulated. {error}") from None
        rng = np.random.default_rng([self.settings.seed, 4])
        galaxies = sample.photometry.take(sample.unlabelled() | np.isfinite(sample.z))
        catalogue = _some(galaxies if self.target is None else self.target, SAMPLE_ROWS, self.settings.seed)
        if not len(catalogue):
            raise CubanzError(
                f"{sample.reader.source.label} has no row with enough bands to train on. Check its columns."
            )
        real = (
            sample.spectra_in(sample.training_rows(1))
            if count
            else Spectra(catalogue.take(slice(0)), np.empty(0, np.float32), np.empty(0, np.float32))
        )
        simulation, example = self._simulate(catalogue, curves, real.z, rng)
        bands = AsinhTransform.fit(example.photometry)
        coverage = _simulated_coverage(bands, example, rng)
        self._require_like_galaxies(simulation, rng)
        if not count:
            log.info("%s", _why_no_spectra(sample))
        teaching = Teaching.start(simulation, example, real, bands, self.settings, rng, self.pool)
        blend = teaching.unchecked_blend()
        why = f"{count} spectra are too few to hold any out" if count else "there are no spectra"
        record = self._record(teaching, blend, coverage, why, filters)
        origin = replace(
            sample.origin, survey=sample.origin.survey or survey_of(filters), ab_offsets=self._ab_offsets()
        )
        model = RedshiftModel(origin=origin, state=teaching.student(blend), spectra=count, held_out={}, bands=bands)
        tested = example.take(example.photometry.measurable()).take(slice(SCORED_ROWS))
        warn(
            "No spectra have checked this model. Its scores are on simulated galaxies, and real ones will score worse."
        )
        return replace(model, simulation=replace(record, scores=model.scored(tested, self.pool).scores()))


def _why_no_spectra(sample: Sample) -> str:
    source = sample.reader.source
    if sample.redshift is None:
        return f"{source.label} has no column of spectroscopic redshifts (name any with {option('redshift')})."
    return f"{source.label} has {sample.trainable()} usable redshifts, and {FEWEST_SPECTRA} are needed to learn from."
