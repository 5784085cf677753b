"""The default method's model: one mixture-density network, with colour clusters beside it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Any

import numpy as np

from .._util.model_checks import require, require_array
from .._util.settings import About
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..kernels.tiles import to_planes
from ..pdfs.mixtures import Mixtures
from ..photometry import MAG_PER_LOG, Photometry, Spectra
from .calibration import widening
from .clusters import SWEEP_ROWS, Clusters
from .committee import MixtureTrainer
from .data import PhotometrySettings, TrainingData
from .inputs import MAGNITUDES, MASKS, VARIANCES, AsinhTransform, Inputs, band_tiles

SOFT_LIMIT = 5  # in units of an input's spread; a wild measurement then cannot rule the first layer
WAVE_TURNS = 0.25  # for each unit of a colour's spread; the waves let a small network follow sharp turns in colour
WAVE_SPECTRA = 8000  # with fewer, waves only help a network to overfit
# So do many noisy inputs. These were chosen on splits of training sets with 5, 6, 10, 11, 30 and 100 bands.
MOST_MAIN_BANDS = 6  # a catalogue with more has MAIN_BANDS of them chosen
MAIN_BANDS = 5
NOISIEST_MAIN = 5  # times the error of a well measured band
FULL_WEIGHT_COLOURS = 8  # more colours of the other bands share the weight of so many
LEAST_SIGNAL = 0.2  # a colour is weighted by the share of its variance that is not noise, but by at least this
CLUSTER_COLOUR_SPAN = 2  # clusters use the colours of bands at most so far apart, which bounds the time to match them
MOST_CLUSTERS = 128  # for the same reason
MANY_SPECTRA = 50_000  # enough to gain from a wider network
# Networks trained on n spectra are too sure by about exp(OVERCONFIDENCE / sqrt(n)). That belief counts for as much
# as TRUST held-out galaxies.
OVERCONFIDENCE = 2.5
TRUST = 300


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(PhotometrySettings):
    simulate: Annotated[
        str,
        About(
            "Also learn from simulated galaxies; auto does where spectra are few or bright",
            choices=("auto", "true", "false"),
        ),
    ] = "auto"
    experts: Annotated[bool, About("Add a Gaussian to p(z) from each of a galaxy's four nearest clusters")] = False
    committee: Annotated[int, About("Networks in the committee", 1, 32)] = 4
    layers: Annotated[int, About("Hidden layers in each network", 1, kernels.LAYER_LIMIT - 1)] = 4
    width: Annotated[int, About("Nodes in a layer; 0 is 48, or 64 from 50,000 spectra", 0, kernels.WIDTH_LIMIT)] = 0
    gaussians: Annotated[int, About("Gaussians in p(z)", 1, kernels.GAUSSIAN_LIMIT)] = 8
    delta_z: Annotated[float, About("The spread in redshift that a cluster may have", 1e-4, 1)] = 0.025
    mu_threshold: Annotated[float, About("The limit on a galaxy's colour distance μ from a cluster", 0.01, 100)] = 1.2
    min_members: Annotated[int, About("The fewest galaxies in a cluster", 2, SWEEP_ROWS)] = 20

    def hidden(self, spectra: int) -> tuple[int, ...]:
        """The nodes in each hidden layer, for a training set of this size."""
        return (self.width or (48 if spectra < MANY_SPECTRA else 64),) * self.layers


def _network(
    sizes: tuple[int, ...], gaussians: int, z_scale: float, delta_z: float, cluster_z: np.ndarray
) -> kernels.MixtureNetwork:
    return kernels.MixtureNetwork(sizes, gaussians, z_scale, cluster_z, delta_z)


@dataclass(frozen=True, kw_only=True)
class NetworkState:
    """A trained network. kernels/experts.pxi describes its `weights`."""

    inputs: Inputs
    clusters: Clusters
    experts: bool
    hidden: tuple[int, ...]
    gaussians: int
    z_scale: float
    delta_z: float
    weights: np.ndarray
    widening: float  # multiplies the width of each Gaussian
    rounds: int  # for which held-out spectra let the committee train; 0 after a simulation
    features: int = 0  # how many follow the bands in its tiles

    def __post_init__(self) -> None:
        scales = (self.z_scale, self.delta_z, self.widening)
        require(all(0 < scale < 1e3 for scale in scales), "a scale is out of range")
        self.network  # noqa: B018  (building it checks the weights)

    @cached_property
    def network(self) -> kernels.MixtureNetwork:
        cluster_z = self.clusters.redshifts[: None if self.experts else 0]
        network = _network((len(self.inputs), *self.hidden), self.gaussians, self.z_scale, self.delta_z, cluster_z)
        require_array("the network", self.weights, np.float32, len(network.weights))
        network.weights[:] = self.weights
        return network

    def require_within(self, bands: int) -> None:
        self.inputs.require_within(4 * bands + 2 * self.features)
        self.clusters.require_within(bands)

    def about(self) -> dict[str, Any]:
        shape = ":".join(map(str, (len(self.inputs), *self.hidden, 3 * self.gaussians)))
        about = {"clusters": len(self.clusters), "network": shape}
        return about | ({"rounds": self.rounds, "widening": self.widening} if self.rounds else {})

    def estimate(self, photometry: Photometry, tiles: np.ndarray) -> tuple[Mixtures, Chunk]:
        matches = self.clusters.match(band_tiles(tiles, len(photometry.bands)))
        batch = self.network.mixture(kernels.Examples(self.inputs(tiles), matches), len(photometry), self.widening)
        return Mixtures(batch), self.clusters.columns(matches, len(photometry))


def main_bands(errors: np.ndarray) -> list[int]:
    """A few well measured bands that span the wavelengths, given each band's typical error in magnitudes."""
    if len(errors) <= MOST_MAIN_BANDS:
        return list(range(len(errors)))
    order = np.argsort(errors, kind="stable")
    good = max(MAIN_BANDS, np.count_nonzero(errors < NOISIEST_MAIN * errors[order[MAIN_BANDS // 2]]))
    return [int(run[errors[run].argmin()]) for run in np.array_split(np.sort(order[:good]), MAIN_BANDS)]


def network_inputs(bands: AsinhTransform, tiles: np.ndarray, rows: int, spectra: int) -> Inputs:
    """The inputs for a training set of so many `spectra`, scaled to suit the galaxies in these band tiles.

    The main bands give their magnitudes, log errors and colours. Each other band gives one colour, against the main
    band that is second nearest, since a short colour is mostly noise. Every band gives its mask.
    """
    scaled = partial(Inputs.robust, tiles=tiles, rows=rows, limit=SOFT_LIMIT)
    count = len(bands)
    planes = to_planes(tiles, rows)
    errors = np.sqrt(np.median(planes[VARIANCES * count : MASKS * count], axis=1))
    if bands.assumed_error:  # the catalogue has none, so a band that is faint for its softening counts as noisy
        errors *= np.exp(np.median(planes[:count], axis=1) / MAG_PER_LOG)
    main = main_bands(errors)
    colours = scaled(list(pairwise(main)))
    inputs = scaled([group[band] for group in (bands.group(MAGNITUDES), bands.error_group()) if group for band in main])
    inputs += colours
    if others := [band for band in range(count) if band not in main]:
        partners = [sorted(main, key=lambda other: abs(other - band))[1] for band in others]
        further = scaled(list(zip(others, partners, strict=True)))
        noise_share = (np.hypot(errors[others], errors[partners]) * further.scaling[:, 1]) ** 2
        signal_share = np.clip(1 - noise_share, LEAST_SIGNAL, 1) if not bands.assumed_error else np.ones(len(others))
        inputs += further.times(signal_share * min(np.sqrt(FULL_WEIGHT_COLOURS / len(others)), 1))
    if spectra >= WAVE_SPECTRA:
        inputs += colours.waves(WAVE_TURNS)
    if bands.features:
        values, masks = np.split(np.arange(4 * count, bands.tile_rows), 2)
        weight = min(np.sqrt(FULL_WEIGHT_COLOURS / len(values)), 1)
        inputs += Inputs.scaled([(row, -1) for row in values], limit=SOFT_LIMIT).times(np.full(len(values), weight))
        inputs += Inputs.scaled([(row, -1) for row in masks]).times(np.full(len(masks), weight))
    return inputs + Inputs.scaled(bands.group(MASKS))


def colour_clusters(spectra: Spectra, bands: AsinhTransform, settings: NetworkSettings) -> tuple[Clusters, np.ndarray]:
    """The clusters among the first SWEEP_ROWS spectra, and each one's cluster or -1."""
    some = spectra.take(slice(SWEEP_ROWS))
    return Clusters.sweep(
        band_tiles(bands.tiles(some.photometry), len(bands)),
        some.z,
        bands.colours(CLUSTER_COLOUR_SPAN),
        delta_z=settings.delta_z,
        threshold=settings.mu_threshold,
        min_members=settings.min_members,
        most=MOST_CLUSTERS,
    )


def fit_network(data: TrainingData, settings: NetworkSettings) -> NetworkState:
    """Trains a committee on the spectra, distils it into one network, and calibrates that."""
    bands = data.bands
    some = data.training.take(slice(SWEEP_ROWS))
    tiles = bands.tiles(some.photometry)
    inputs = network_inputs(bands, tiles, len(some), len(data.training.galaxy_weights))
    clusters, labels = colour_clusters(some, bands, settings)
    hidden = settings.hidden(len(data.training))
    z_scale = max(float(some.z.std()), 0.01)
    make = partial(_network, (len(inputs), *hidden), settings.gaussians, z_scale, settings.delta_z)
    trainer = MixtureTrainer(data, inputs, make, z_scale)
    members, rounds = trainer.committee(settings.committee)
    student = trainer.distil(members, rounds, clusters if settings.experts else None, np.bincount(labels[labels >= 0]))
    state = NetworkState(
        inputs=inputs,
        clusters=clusters,
        experts=settings.experts,
        hidden=hidden,
        gaussians=settings.gaussians,
        z_scale=z_scale,
        delta_z=settings.delta_z,
        weights=np.array(student.weights),
        widening=1.0,
        rounds=rounds,
        features=len(bands.features or ()),
    )
    pdfs, _ = state.estimate(data.held_out.photometry, bands.tiles(data.held_out.photometry))
    expected = float(np.exp(OVERCONFIDENCE / np.sqrt(len(data.training.galaxy_weights))))
    return replace(state, widening=widening(pdfs, data.calibration, expected, TRUST, limit=2))
