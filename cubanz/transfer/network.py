"""Trains the default method's network on simulated galaxies and any spectra."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._util.threads import Pool
from ..learning.committee import NOISE_RATE, Teachers
from ..learning.inputs import AsinhTransform, degraded
from ..learning.mixture_network import NetworkSettings, NetworkState, colour_clusters, network_inputs
from ..photometry import Photometry, Spectra
from ..sed.simulation import Simulation
from .blend import Blend, CrossValidation
from .committees import Member, train_folds, train_members, tune_members
from .teachers import DROP_RATE, TeacherTrainer, jittered

STUDENT_ROWS = 160_000
MOST_REPEATS = 10  # of a real row among the student's galaxies
REAL_PART = 0.3  # the most that the catalogue's rows, and the spectra, each make up of them
COPIED_PART = 0.15


@dataclass(frozen=True)
class Teaching:
    """Networks trained on a simulation, which can go on to learn from spectra and teach a student."""

    simulation: Simulation
    spectra: Spectra
    settings: NetworkSettings
    trainer: TeacherTrainer
    members: list[Member]
    rng: np.random.Generator
    pool: Pool

    @classmethod
    def start(
        cls,
        simulation: Simulation,
        example: Spectra,
        spectra: Spectra,
        bands: AsinhTransform,
        settings: NetworkSettings,
        rng: np.random.Generator,
        pool: Pool,
    ) -> "Teaching":
        """`example` is a sample of simulated galaxies, which sets the scales of the inputs and of z."""
        trainer = TeacherTrainer(
            bands=bands,
            inputs=network_inputs(bands, bands.tiles(example.photometry), len(example), len(spectra)),
            hidden=settings.hidden(len(spectra)),
            gaussians=settings.gaussians,
            z_scale=max(float(example.z.std()), 0.01),
        )
        members = train_members(simulation, spectra, trainer, settings.committee, rng, pool)
        return cls(simulation, spectra, settings, trainer, members, rng, pool)

    @property
    def simulated(self) -> Teachers:
        """The committee that has seen no real galaxy."""
        share = 1 / len(self.members)
        return {self.trainer.without_reality(member.network, False): share for member in self.members}

    def unchecked_blend(self) -> Blend:
        """For no spectra, or too few to hold any out."""
        none = np.zeros(len(self.spectra), bool)
        joint = tune_members(self.members, self.spectra, none, self.trainer, self.rng) if len(self.spectra) else {}
        return Blend.unchecked(self.simulated, joint)

    def checked_blend(
        self, calibration: np.ndarray, support: Callable[[Photometry], np.ndarray]
    ) -> tuple[Blend, CrossValidation]:
        """`calibration` weights the spectra to be like the target. `Blend` describes `support`."""
        simulated = self.simulated
        folds = train_folds(self.members, self.spectra, self.trainer, self.rng, self.pool)
        validation = CrossValidation.of(simulated, folds, self.spectra, calibration, self.trainer)
        return Blend.checked(simulated, folds, validation, support), validation

    def _student_galaxies(self) -> Photometry:
        """Real, copied and simulated photometry, in random order."""
        rng = self.rng
        catalogue = self.simulation.survey.photometry
        unlabelled = Spectra(catalogue, np.zeros(len(catalogue)), np.ones(len(catalogue)))
        parts = [
            jittered(real, min(MOST_REPEATS * len(real), int(REAL_PART * STUDENT_ROWS)), rng).photometry
            for real in (unlabelled, self.spectra)
            if len(real)
        ]
        each = int(COPIED_PART * STUDENT_ROWS) // len(self.members)
        parts += [member.copies.photometry.take(slice(each)) for member in self.members if member.copies]
        each = (STUDENT_ROWS - sum(map(len, parts))) // len(self.members)
        parts += [member.galaxies.photometry.take(slice(each)) for member in self.members]
        photometry = Photometry.join(parts)
        return degraded(photometry.take(rng.permutation(len(photometry))), rng, DROP_RATE, NOISE_RATE)

    def student(self, blend: Blend) -> NetworkState:
        """The one network that gives the blend's p(z)."""
        trainer = self.trainer
        network = blend.distil(self._student_galaxies(), trainer, self.rng, self.pool)
        clusters, _ = colour_clusters(self.spectra, trainer.bands, self.settings)
        return NetworkState(
            inputs=trainer.inputs,
            clusters=clusters,
            experts=False,
            hidden=trainer.hidden,
            gaussians=trainer.gaussians,
            z_scale=trainer.z_scale,
            delta_z=self.settings.delta_z,
            weights=np.array(network.weights),
            widening=1.0,
            rounds=0,
            features=len(trainer.bands.features or ()),
        )
