"""Three committees: one trained on the simulation, one on it and the spectra, and one on the spectra alone.

The last two are trained in folds, so that every spectrum is judged by networks that never saw it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._util.messages import held_back, progress
from .._util.threads import Pool
from ..coverage.target import target_odds
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK
from ..learning.committee import MixtureTrainer, Teachers
from ..learning.data import TrainingData
from ..learning.splitting import fold_numbers
from ..photometry import Spectra
from ..sed.anchoring import Anchors
from ..sed.population import BASES
from ..sed.simulation import Simulation
from .teachers import ExampleTiles, TeacherTrainer

SIMULATED_ROWS = 1280 * BLOCK  # for each population
COPIED_ROWS = 320 * BLOCK
ANCHOR_VALUES = 10_000  # galaxies times bands; more do not sharpen a correction of about 50 terms
FOLDS = 4
FEWEST_TO_MATCH = 500  # rows of the catalogue; fewer cannot show how it was chosen
LEAST_WEIGHT = 0.2  # of a simulated galaxy unlike the catalogue's, so that such galaxies keep a true p(z)


@dataclass(frozen=True)
class Member:
    """One population's galaxies, and the network trained on them. `originals` are the spectra that `copies` copy."""

    galaxies: Spectra
    examples: ExampleTiles
    network: kernels.MixtureNetwork
    copies: Spectra | None
    originals: np.ndarray


@dataclass(frozen=True)
class Fold:
    """The networks that did not see the spectra in the rows `held_out`."""

    held_out: np.ndarray
    joint: Teachers
    alone: Teachers


def _catalogue_weights(galaxies: Spectra, simulation: Simulation, trainer: TeacherTrainer, seed: int) -> np.ndarray:
    """Weights that make simulated galaxies like the catalogue's in colour, for one that was chosen by colour."""
    catalogue = simulation.survey.photometry
    if len(catalogue) < FEWEST_TO_MATCH:
        return galaxies.weights
    with held_back():
        odds = target_odds(trainer.bands, galaxies, catalogue, None, seed, Pool(1), errors=False)(galaxies.photometry)
    return np.clip(odds, LEAST_WEIGHT, 1).astype(np.float32)


def train_member(
    simulation: Simulation, spectra: Spectra, trainer: TeacherTrainer, number: int, rng: np.random.Generator
) -> Member:
    """Corrects the population with this number by the spectra, if there are any, and trains a network on it."""
    survey = simulation.survey
    population = simulation.population(number, rng)
    copies = None
    rows = rng.permutation(len(spectra))[: ANCHOR_VALUES // len(spectra.photometry.bands)]
    if len(rows):
        anchors = Anchors(population, spectra.take(rows), survey.noise, rng)
        anchors.correct_population()
        galaxies, originals = anchors.copies(COPIED_ROWS, rng)
        copies = survey.observe(population, galaxies, rng)
        rows = rows[originals]
    simulated = survey.simulate(population, SIMULATED_ROWS, rng)
    weighted = replace(simulated, weights=_catalogue_weights(simulated, simulation, trainer, int(rng.integers(2**31))))
    examples = trainer.examples(weighted, False, rng)
    return Member(simulated, examples, trainer.pretrain(examples, rng), copies, rows)


def train_members(
    simulation: Simulation, spectra: Spectra, trainer: TeacherTrainer, count: int, rng: np.random.Generator, pool: Pool
) -> list[Member]:
    """So many members, rounded up so that each basis has as many."""
    count = -(-count // len(BASES)) * len(BASES)
    members = []
    with progress("Training on simulated galaxies", count, "networks") as advance:
        for member in pool.stream(
            lambda task: train_member(simulation, spectra, trainer, *task), enumerate(rng.spawn(count))
        ):
            members.append(member)
            advance(1)
    return members


def tune_members(
    members: list[Member], spectra: Spectra, held_out: np.ndarray, trainer: TeacherTrainer, rng: np.random.Generator
) -> Teachers:
    """The members, trained further on the spectra outside the mask `held_out`, and on the copies of those."""
    joint = {}
    for member in members:
        assert member.copies is not None
        copies = member.copies.take(~held_out[member.originals])
        tuned = trainer.tune(member.network, member.examples, copies, spectra.take(~held_out), rng)
        joint[trainer.without_reality(tuned, True)] = 1 / len(members)
    return joint


def train_folds(
    members: list[Member], spectra: Spectra, trainer: TeacherTrainer, rng: np.random.Generator, pool: Pool
) -> list[Fold]:
    """Each fold tunes one member of each basis, and trains one network on the spectra alone."""
    numbers = fold_numbers(spectra.galaxy_numbers, FOLDS, rng)

    def train(number: int, rng: np.random.Generator) -> Fold:
        held_out = numbers == number
        first = number * len(BASES) % len(members)
        joint = tune_members(members[first : first + len(BASES)], spectra, held_out, trainer, rng)
        tested = spectra.take(held_out)
        data = TrainingData(spectra.take(~held_out), tested, tested, trainer.bands, rng, Pool(1))
        with held_back():
            alone, _ = MixtureTrainer(
                data, trainer.inputs, lambda _: trainer.network(reality=False), trainer.z_scale
            ).committee(1)
        return Fold(np.flatnonzero(held_out), joint, alone)

    folds = []
    with progress("Training on the spectra", FOLDS, "folds") as advance:
        for fold in pool.stream(lambda task: task(), [partial(train, *task) for task in enumerate(rng.spawn(FOLDS))]):
            folds.append(fold)
            advance(1)
    return folds
