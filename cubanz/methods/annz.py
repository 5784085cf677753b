"""A committee of small sigmoid networks on magnitudes, after ANNz (Collister & Lahav 2004)."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from .._util.messages import progress
from .._util.model_checks import require, require_array
from .._util.settings import About, constructor
from ..errors import CubanzError
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.calibration import ErrorShape
from ..learning.data import PhotometrySettings, TrainingData
from ..learning.inputs import MAGNITUDES, Inputs
from ..learning.magnitudes import MOST_ROWS, Magnitudes, examples_of, first_layer_slopes, regressor
from ..learning.schedule import randomise
from ..pdfs.mixtures import Mixtures
from ..photometry import Photometry
from .fitted import RedshiftModel
from .redshift import TrainedEstimator

PATIENCE = 200  # iterations without a gain on the validation set
LEAST_GAIN = 5e-4  # of the squared error; less does not show in any score
SOFT_LIMIT = 10  # in units of a magnitude's spread: only wild values are changed


@dataclass(frozen=True, kw_only=True)
class Settings(PhotometrySettings):
    hidden: Annotated[tuple[int, ...], About("Nodes in each hidden layer", 1, kernels.WIDTH_LIMIT)] = (10, 10)
    committee: Annotated[int, About("Networks in the committee", 1, 64)] = 4
    iterations: Annotated[int, About("The most steps of L-BFGS", 1, 10**6)] = 1000
    decay: Annotated[float, About("The penalty on the squared weights", 0, 1e6)] = 0.01

    def __post_init__(self) -> None:
        if not 0 < len(self.hidden) < kernels.LAYER_LIMIT:
            raise CubanzError(
                f"The setting hidden must give 1 to {kernels.LAYER_LIMIT - 1} layers, as in hidden=10,10."
            )


@dataclass(frozen=True)
class State:
    magnitudes: Magnitudes
    inputs: Inputs
    hidden: tuple[int, ...]
    weights: np.ndarray  # a row for each member
    scatter: float  # of (z_phot - z) / (1 + z) in training
    shape: ErrorShape

    def __post_init__(self) -> None:
        require_array("the committee", self.weights, np.float32, None, None)
        require(self.hidden and self._members and self.scatter > 0, "the committee is empty")

    @cached_property
    def _members(self) -> list[tuple[kernels.Regressor, np.ndarray]]:
        networks = [regressor((len(self.inputs), *self.hidden), "sigmoid", row) for row in self.weights]
        return [(network, first_layer_slopes(network, self.inputs, len(self.magnitudes.bands))) for network in networks]

    def require_within(self, bands: int) -> None:
        require(len(self.magnitudes.bands) == bands, "its bands do not agree")
        self.inputs.require_within(4 * bands)

    def about(self) -> dict[str, Any]:
        return {"network": ":".join(map(str, (len(self.inputs), *self.hidden, 1))), "error_scale": self.shape.scale}

    def raw(self, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """The committee's mean, and an error from the photometry, the members' spread and the training scatter."""
        tiles = self.magnitudes.tiles(photometry)
        examples = kernels.Examples(self.inputs(tiles))
        answers = [network.with_variance(examples, tiles, slopes, len(photometry)) for network, slopes in self._members]
        z, noise = np.sum(answers, axis=0) / len(answers)
        spread = sum((answer[0] - z) ** 2 for answer in answers) / len(answers)
        z = np.maximum(z, 0)
        return z, np.sqrt(noise + spread + (self.scatter * (1 + z)) ** 2)

    def estimate(self, photometry: Photometry, tiles: np.ndarray) -> tuple[Mixtures, Chunk]:
        z, error = self.raw(photometry)
        return Mixtures(self.shape.pdfs(z, error)), {"z_phot": z}


def quasi_newton(
    network: kernels.Regressor,
    training: kernels.Examples,
    validation: kernels.Examples,
    settings: Settings,
    stop: threading.Event,
) -> None:
    """Minimises the squared error, and leaves the network with the weights that did best on the validation set."""
    from scipy.optimize import minimize

    places = np.concatenate([matrix.ravel() for matrix in network.matrices(np.arange(len(network.weights)))])
    best = np.array(network.weights)
    least = np.inf
    stale = 0

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        network.weights[places] = weights
        gradient = np.zeros_like(best)
        total = network.total_loss(training, gradient) + settings.decay / 2 * (weights**2).sum()
        return total, gradient[places] + settings.decay * weights

    def judge(weights: np.ndarray) -> None:
        nonlocal least, stale
        network.weights[places] = weights
        error = network.total_loss(validation)
        stale = 0 if error < least * (1 - LEAST_GAIN) else stale + 1
        if not stale:
            best[:] = network.weights
            least = error
        if stale > PATIENCE or stop.is_set():
            raise StopIteration

    options = {"maxiter": settings.iterations, "maxfun": 3 * settings.iterations, "maxcor": 30, "ftol": 0, "gtol": 0}
    minimize(loss, best[places].astype(float), jac=True, method="L-BFGS-B", callback=judge, options=options)
    network.weights[:] = best


class ANNz(TrainedEstimator[Settings, State]):
    """A committee of small sigmoid networks, after the description of ANNz. It is not the original program.

    `z_phot` is the committee's mean. A band that is NaN is filled in from the others.

    Examples
    --------
    >>> len(cubanz.ANNz(hidden=(5, 5), committee=2).fit(train[:500]).predict(test))
    2000
    """

    method = "annz"
    SETTINGS = Settings
    FITTED = RedshiftModel[State]

    __init__ = constructor(Settings)

    def _learn(self, data: TrainingData) -> State:
        settings = self.settings
        spectra = data.training.take(slice(MOST_ROWS))
        magnitudes = Magnitudes.fit(spectra.photometry)
        inputs = Inputs.robust(
            magnitudes.bands.group(MAGNITUDES), magnitudes.tiles(spectra.photometry), len(spectra), SOFT_LIMIT
        )
        centre = spectra.z.mean()
        scale = max(spectra.z.std(), 0.01)
        training, validation = (
            examples_of(inputs(magnitudes.tiles(part.photometry)), part, (part.z - centre) / scale)
            for part in (spectra, data.held_out)
        )

        def train(rng: np.random.Generator) -> np.ndarray:
            network = regressor((len(inputs), *settings.hidden), "sigmoid")
            randomise(network, rng)
            quasi_newton(network, training, validation, settings, data.pool.stopping)
            last = network.matrices(network.weights)[-1]
            last *= scale
            last[-1] += centre
            return network.weights

        weights = []
        with progress("Training", settings.committee, "networks") as advance:
            for row in data.pool.stream(train, data.rng.spawn(settings.committee)):
                weights.append(row)
                advance(1)
        state = State(
            magnitudes=magnitudes,
            inputs=inputs,
            hidden=settings.hidden,
            weights=np.array(weights),
            scatter=1.0,
            shape=ErrorShape(),
        )
        misses = np.abs(state.raw(spectra.photometry)[0] - spectra.z) / (1 + spectra.z)
        state = replace(state, scatter=max(float(np.median(misses)), 1e-4))
        estimate, error = state.raw(data.calibration.photometry)
        return replace(state, shape=ErrorShape.fit(estimate, error, data.calibration))
