"""The default method: colour clusters with an expert each, blended with a whole-sample mixture network."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from .._util.model_checks import require, require_array
from .._util.settings import setting
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.calibration import widening
from ..learning.clusters import CLUSTER_COLUMNS, SWEEP_ROWS, Clusters
from ..learning.committee import School
from ..learning.data import Lesson
from ..learning.inputs import MAGNITUDES, MASKS, Inputs
from ..pdfs.base import Mixtures
from ..photometry import Photometry
from ..results import DESCRIPTIONS
from .redshift import TrainedEstimator

SOFT_LIMIT = 5
WAVE_TURNS = 0.25
# Among many bands, the colours of neighbours are mostly noise, and waves of them help a network to overfit.
FEW_BANDS, MANY_BANDS = 6, 10
COLOUR_REACH = 2
MOST_CLUSTERS = 128
# Networks trained on n spectra are too sure by about exp(OVERCONFIDENCE / sqrt(n)). That belief counts for as much
# as TRUST held-out galaxies.
OVERCONFIDENCE, TRUST = 2.5, 300


@dataclass(frozen=True)
class Settings:
    """docs/methods.md describes these."""

    use_errors: bool = True
    experts: bool = True
    committee: int = setting(4, 1, 32)
    layers: int = setting(4, 1, kernels.LAYER_LIMIT - 1)
    width: int = setting(0, 0, kernels.WIDTH_LIMIT)
    gaussians: int = setting(8, 1, kernels.GAUSSIAN_LIMIT)
    delta_z: float = setting(0.025, 1e-4, 1)
    mu_threshold: float = setting(1.2, 0.01, 100)
    min_members: int = setting(20, 2, SWEEP_ROWS)


def _network(sizes: tuple[int, ...], gaussians: int, z_scale: float, delta_z: float, cluster_z: np.ndarray) -> Any:
    return kernels.MixtureNetwork(sizes, gaussians, z_scale, cluster_z, delta_z)


@dataclass(frozen=True)
class State:
    inputs: Inputs
    clusters: Clusters
    experts: bool
    hidden: tuple[int, ...]
    gaussians: int
    z_scale: float
    delta_z: float
    weights: np.ndarray
    widening: float
    rounds: int

    def __post_init__(self) -> None:
        require(
            all(0 < scale < 1e3 for scale in (self.z_scale, self.delta_z, self.widening)), "a scale is out of range"
        )
        self.network  # noqa: B018  (building it checks the weights)

    @cached_property
    def network(self) -> Any:
        cluster_z = self.clusters.redshifts[: None if self.experts else 0]
        network = _network((len(self.inputs), *self.hidden), self.gaussians, self.z_scale, self.delta_z, cluster_z)
        require_array("the network", self.weights, np.float32, len(network.weights))
        network.weights[:] = self.weights
        return network

    def require_within(self, bands: int) -> None:
        self.inputs.require_within(4 * bands)
        self.clusters.require_within(bands)

    def about(self) -> dict[str, Any]:
        shape = ":".join(map(str, (len(self.inputs), *self.hidden, 3 * self.gaussians)))
        return {"clusters": len(self.clusters), "network": shape, "rounds": self.rounds, "widening": self.widening}

    def estimate(self, photometry: Photometry, tiles: np.ndarray) -> tuple[Mixtures, Chunk]:
        matches, rows = self.clusters.match(tiles), len(photometry)
        batch = self.network.mixture(kernels.Examples(self.inputs(tiles), matches), rows, self.widening)
        return Mixtures(batch), self.clusters.columns(matches, rows)


class CuBANz(TrainedEstimator):
    """`CuBANz(seed=0, **settings).fit(catalog)` needs no settings; docs/methods.md lists them."""

    method = "cubanz"
    Settings = Settings
    PARTS: ClassVar = TrainedEstimator.SHARED_PARTS | {"state": State}
    COLUMNS: ClassVar = DESCRIPTIONS | CLUSTER_COLUMNS

    def _learn(self, lesson: Lesson) -> State:
        settings, bands, some = self.settings, lesson.bands, lesson.training.take(slice(SWEEP_ROWS))
        tiles = bands.tiles(some.photometry)
        scaled = partial(Inputs.robust, tiles=tiles, rows=len(some), limit=SOFT_LIMIT)
        count = len(bands)
        far_apart = [(band, (band + (count - 1) // 2) % count) for band in range(count)]
        colours = scaled(bands.colours() if count < MANY_BANDS else far_apart)
        inputs = scaled(bands.group(MAGNITUDES) + bands.error_group()) + colours
        inputs = inputs + colours.waves(WAVE_TURNS) if count <= FEW_BANDS else inputs
        inputs += Inputs.scaled(bands.group(MASKS))
        clusters, labels = Clusters.sweep(
            tiles,
            some.z,
            bands.colours(COLOUR_REACH),
            delta_z=settings.delta_z,
            threshold=settings.mu_threshold,
            min_members=settings.min_members,
            most=MOST_CLUSTERS,
        )
        hidden = (settings.width or (48 if len(lesson.training) < 50_000 else 64),) * settings.layers
        z_scale = max(float(some.z.std()), 0.01)
        make = partial(_network, (len(inputs), *hidden), settings.gaussians, z_scale, settings.delta_z)
        school = School(lesson, inputs, make, z_scale)
        members, rounds = school.committee(settings.committee)
        student = school.distil(
            members, rounds, clusters if settings.experts else None, np.bincount(labels[labels >= 0])
        )
        shape = (settings.experts, hidden, settings.gaussians, z_scale, settings.delta_z)
        state = State(inputs, clusters, *shape, np.array(student.weights), 1.0, rounds)
        pdfs = state.estimate(lesson.held_out.photometry, bands.tiles(lesson.held_out.photometry))[0]
        expected = float(np.exp(OVERCONFIDENCE / np.sqrt(len(lesson.training.galaxy_weights))))
        return replace(state, widening=widening(pdfs, lesson.calibration, expected, TRUST, limit=2))
