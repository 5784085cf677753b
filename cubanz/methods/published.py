"""CuBANz as Samui & Samui Pal (2017) describe it, in sections 3 to 5. docs/methods.md gives our readings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar

import numpy as np

from .._util.messages import progress
from .._util.model_checks import require, require_array
from .._util.settings import About, constructor
from .._util.threads import slices
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK, to_planes
from ..learning.calibration import ErrorShape
from ..learning.clusters import CLUSTER_COLUMNS, SWEEP_ROWS, Clusters
from ..learning.data import PhotometrySettings, TrainingData
from ..learning.inputs import MAGNITUDES, Inputs
from ..learning.magnitudes import MOST_ROWS, Magnitudes, examples_of, first_layer_slopes, regressor
from ..learning.schedule import randomise
from ..pdfs.mixtures import Mixtures
from ..photometry import Photometry, Spectra
from ..results import DESCRIPTIONS
from .fitted import RedshiftModel
from .redshift import TrainedEstimator

FIRST_SLOPE = 1.5  # the paper's starting λ
LAST_SLOPE = 0.75  # the paper says only that λ falls
STAGE_EPOCHS = 50  # λ falls, and progress is judged, after each stage
SLOPE_STAGES = 40  # in which λ falls by 1/e of the way
PATIENCE = 5  # stages without a gain
LEAST_GAIN = 0.001  # of the squared error; less does not show in any score
HELD_OUT_PATIENCE = 30  # stages
LEAST_ERROR = 1e-4
COLOUR_VALUES = 100_000  # colours held at once in prediction, to stay in the cache


@dataclass(frozen=True, kw_only=True)
class Settings(PhotometrySettings):
    calibrate: Annotated[bool, About("Scale the paper's errors on held-out galaxies")] = True
    delta_z: Annotated[float, About("The paper's Δz: the spread in redshift that a cluster may have", 1e-4, 1)] = 0.01
    mu_threshold: Annotated[float, About("The paper's μth: the limit on colour distance", 0.01, 100)] = 1.2
    min_members: Annotated[int, About("The fewest galaxies in a cluster", 2, SWEEP_ROWS)] = 20
    root_dispersion: Annotated[bool, About("Take the square root of the paper's Eq. 2")] = False
    learning_rate: Annotated[float, About("The paper's α, for a step of 64 galaxies", 1e-6, 10)] = 0.5
    cluster_epochs: Annotated[int, About("The most epochs for a cluster's network", 1, 10**7)] = 2000
    whole_epochs: Annotated[int, About("The most epochs for the whole-sample network", 1, 10**7)] = 100_000


def _sizes(inputs: Inputs) -> tuple[int, int]:
    return len(inputs), round(len(inputs) ** 0.5)


def _with_plain_errors(tiles: np.ndarray) -> np.ndarray:
    tiles = tiles.copy()
    bands = tiles.shape[1] // 4
    tiles[:, bands : 2 * bands] = np.exp(tiles[:, bands : 2 * bands])
    return tiles


def _scaled(inputs: Inputs, tiles: np.ndarray) -> np.ndarray:
    scaled = inputs(_with_plain_errors(tiles))
    return np.clip(scaled, -1, 2, out=scaled)


@dataclass(frozen=True)
class State:
    """The first network is the whole sample's, and the others the clusters'. Their weights include λ."""

    magnitudes: Magnitudes
    inputs: Inputs
    clusters: Clusters
    weights: np.ndarray
    scatter: np.ndarray  # each network's rms on its training galaxies
    members: int
    epochs: int
    cluster_scale: float
    whole_scale: float
    matched: ErrorShape
    unmatched: ErrorShape

    def __post_init__(self) -> None:
        require_array(
            "the networks", self.weights, np.float32, len(self.clusters) + 1, len(self._network(None).weights)
        )
        require_array("the networks' scatter", self.scatter, np.float32, len(self.weights))
        require(self.scatter.min() > 0 and self.cluster_scale > 0 and self.whole_scale > 0, "an error is out of range")

    def _network(self, index: int | None) -> kernels.Regressor:
        return regressor(_sizes(self.inputs), "bipolar", None if index is None else self.weights[index])

    @cached_property
    def _slopes(self) -> np.ndarray:
        return np.array(
            [
                first_layer_slopes(self._network(k), self.inputs, len(self.magnitudes.bands))
                for k in range(len(self.weights))
            ]
        )

    def require_within(self, bands: int) -> None:
        require(len(self.magnitudes.bands) == bands, "its bands do not agree")
        self.inputs.require_within(4 * bands)
        self.clusters.require_within(bands)

    def about(self) -> dict[str, Any]:
        about = {
            "clusters": len(self.clusters),
            "cluster_members": self.members,
            "network": "{}:{}:1".format(*_sizes(self.inputs)),
        }
        return about | {"whole_sample_epochs": self.epochs, "training_rms": float(self.scatter[0])}

    def blended(self, photometry: Photometry) -> Chunk:
        """The estimates, with the clusters' and the whole sample's errors scaled, but not yet their average's."""
        tiles = self.magnitudes.tiles(photometry)
        rows = len(photometry)
        clusters = self.clusters
        inputs = _scaled(self.inputs, tiles)
        network = self._network(0)
        whole, variance = network.with_variance(kernels.Examples(inputs), tiles, self._slopes[0], rows)
        whole_error = np.minimum(self.whole_scale * np.sqrt(variance + self.scatter[0] ** 2), self.matched.ceiling)
        consult = partial(
            network.consult_clusters,
            weights=self.weights[1:],
            reaches=self._slopes[1:],
            scatter=self.scatter[1:],
            clusters=clusters.table,
            pairs=clusters.pairs,
            threshold=clusters.threshold,
        )
        runs = slices(max(len(tiles), 1), max(COLOUR_VALUES // BLOCK // len(clusters.pairs), 8))
        sums = np.hstack([consult(tiles=tiles[run], inputs=inputs[run]) for run in runs])[:, :rows]
        weight, weighted_z, weighted_error, passed, least_mu = sums
        matched = passed > 0
        weight = np.where(matched, weight, np.nan)
        z = weighted_z / weight
        error = weighted_error / weight
        error = np.minimum(self.cluster_scale * error, self.matched.ceiling)
        share = whole_error**2 / (whole_error**2 + error**2)
        return {
            "z_phot": np.maximum(np.where(matched, whole + share * (z - whole), whole), 0),
            "z_phot_err": np.where(matched, error * np.sqrt(share), whole_error),
            "z_cluster": z,
            "z_cluster_err": error,
            "z_whole": whole,
            "z_whole_err": whole_error,
            "n_clusters": passed.astype(np.int16),
            "mu_min": np.where(np.isinf(least_mu), np.nan, least_mu),
        }

    def estimate(self, photometry: Photometry, tiles: np.ndarray) -> tuple[Mixtures, Chunk]:
        columns = self.blended(photometry)
        matched = columns["n_clusters"] > 0
        z = columns["z_phot"]
        error = columns["z_phot_err"]
        pdfs = Mixtures(np.where(matched, self.matched.pdfs(z, error), self.unmatched.pdfs(z, error)))
        columns["z_phot_err"] = np.where(matched, self.matched.error(error), self.unmatched.error(error))
        return pdfs, columns

    def calibrated(self, truth: Spectra) -> "State":
        """Scales the two errors, and then that of the average which they weight."""
        columns = self.blended(truth.photometry)
        matched = columns["n_clusters"] > 0

        def shape(name: str, rows: np.ndarray) -> ErrorShape:
            rows = rows if rows.sum() >= 20 else np.isfinite(columns[name])  # too few to stand alone
            return ErrorShape.fit(columns[name], columns[name + "_err"], truth, rows)

        whole = shape("z_whole", matched | True)
        scaled = replace(self, cluster_scale=shape("z_cluster", matched).scale, whole_scale=whole.scale, matched=whole)
        columns = scaled.blended(truth.photometry)
        return replace(scaled, matched=shape("z_phot", matched), unmatched=shape("z_phot", ~matched))


def back_propagate(
    network: kernels.Regressor,
    inputs: np.ndarray,
    spectra: Spectra,
    rate: float,
    most_epochs: int,
    done: Callable[[kernels.Regressor], bool],
) -> tuple[np.ndarray, float, int]:
    """Eqs. 5–9. Returns the best weights, their rms and the epochs run. A stage that loses ground halves the rate."""
    spectra = replace(spectra, weights=spectra.weights / spectra.weights.mean())
    examples = examples_of(inputs, spectra)
    best = np.array(network.weights)
    least = marked = np.inf  # the least loss, and that at the last real gain
    stale = epochs = 0
    slope = FIRST_SLOPE
    rate /= min(len(spectra), BLOCK) * max(len(network.matrices(best)[0]) / 21, 1)
    while epochs < most_epochs and stale < PATIENCE and not done(network):
        stage = min(STAGE_EPOCHS, most_epochs - epochs)
        network.slope = LAST_SLOPE + (FIRST_SLOPE - LAST_SLOPE) * np.exp(-epochs / STAGE_EPOCHS / SLOPE_STAGES)
        if (loss := network.descend(examples, rate, stage, best, least)) < least:
            least = loss
            slope = network.slope
        else:
            network.weights[:] = best
            rate /= 2
        marked, stale = (least, 0) if least < marked * (1 - LEAST_GAIN) else (marked, stale + 1)
        epochs += stage
    network.matrices(best)[0][:] *= slope
    network.weights[:] = best
    network.slope = 1
    return best, max(np.sqrt(2 * network.total_loss(examples) / len(spectra)), LEAST_ERROR), epochs


class Published(TrainedEstimator[Settings, State]):
    """CuBANz as Samui & Samui Pal (2017) describe it. It is not the original program.

    `z_phot` is the error-weighted average of the clusters' and the whole sample's estimates. `z_cluster` is NaN for
    a galaxy that matches no cluster. A band that is NaN is filled in from the others.

    Examples
    --------
    >>> "z_cluster" in cubanz.Published(whole_epochs=200).fit(train[:1000]).predict(test).colnames
    True
    """

    method = "published"
    SETTINGS = Settings
    FITTED = RedshiftModel[State]
    COLUMNS: ClassVar = DESCRIPTIONS | {
        "z_phot_err": "Error of z_phot",
        "z_cluster": "Estimate of the networks of the clusters passed",
        "z_cluster_err": "Error of z_cluster",
        "z_whole": "Estimate of the whole-sample network",
        "z_whole_err": "Error of z_whole",
    } | CLUSTER_COLUMNS  # fmt: skip

    __init__ = constructor(Settings)

    def _learn(self, data: TrainingData) -> State:
        settings = self.settings
        training = data.training.take(slice(MOST_ROWS))
        magnitudes = Magnitudes.fit(training.photometry)
        bands = magnitudes.bands
        tiles = magnitudes.tiles(training.photometry)
        colours = bands.colours(len(bands))
        clusters, labels = Clusters.sweep(
            tiles,
            training.z,
            colours,
            delta_z=settings.delta_z,
            threshold=settings.mu_threshold,
            min_members=settings.min_members,
            most=kernels.CLUSTER_LIMIT,
            root=settings.root_dispersion,
        )
        sources = colours + bands.group(MAGNITUDES) + bands.error_group()
        sample = _with_plain_errors(tiles[: SWEEP_ROWS // BLOCK])
        low, high = np.percentile(to_planes(Inputs.scaled(sources)(sample), len(labels)), [10, 90], axis=1)
        inputs = Inputs.scaled(sources, low, np.maximum(high - low, 0.01))

        tests = examples_of(_scaled(inputs, magnitudes.tiles(data.held_out.photometry)), data.held_out)
        errors = []

        def overfitted(network: kernels.Regressor) -> bool:
            """With many bands, the error in training can fall for ever."""
            errors.append(network.total_loss(tests))
            return data.pool.stopping.is_set() or min(errors) > 0.99 * min(errors[:-HELD_OUT_PATIENCE], default=np.inf)

        def train(task: tuple[int, np.random.Generator]) -> tuple[np.ndarray, float, int]:
            cluster, rng = task
            spectra = training if cluster < 0 else training.take(np.flatnonzero(labels == cluster))
            network = regressor(_sizes(inputs), "bipolar")
            randomise(network, rng)
            last = network.matrices(network.weights)[-1]
            last[:-1] *= 0.3
            last[-1] = spectra.z.mean()
            epochs = settings.whole_epochs if cluster < 0 else settings.cluster_epochs
            scaled = _scaled(inputs, magnitudes.tiles(spectra.photometry))
            done = overfitted if cluster < 0 else lambda _: data.pool.stopping.is_set()
            return back_propagate(network, scaled, spectra, settings.learning_rate, epochs, done)

        trained = []
        tasks = zip(range(-1, len(clusters)), data.rng.spawn(len(clusters) + 1), strict=True)
        with progress("Training", len(clusters) + 1, "networks") as advance:
            for result in data.pool.stream(train, tasks, ahead=len(clusters) + 1):
                trained.append(result)
                advance(1)
        weights, scatter, epochs = zip(*trained, strict=True)
        state = State(
            magnitudes=magnitudes,
            inputs=inputs,
            clusters=clusters,
            weights=np.array(weights),
            scatter=np.array(scatter, np.float32),
            members=int((labels >= 0).sum()),
            epochs=epochs[0],
            cluster_scale=1.0,
            whole_scale=1.0,
            matched=ErrorShape(),
            unmatched=ErrorShape(),
        )
        return state.calibrated(data.calibration) if settings.calibrate else state
