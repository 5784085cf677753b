"""What the papers' networks share: ordinary magnitudes in, and one redshift out with a propagated error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.model_checks import require_array
from ..kernels.loader import kernels
from ..kernels.tiles import to_tiles
from ..photometry import Photometry, Spectra
from .inputs import SAMPLE_ROWS, AsinhTransform, Inputs, typical_noise

MOST_ROWS = 100_000  # these small networks gain nothing from more spectra


@dataclass(frozen=True)
class Magnitudes:
    """An undetected band takes its 1σ limit: its own error if known, or else the band's typical one."""

    bands: AsinhTransform
    limits: np.ndarray

    def __post_init__(self) -> None:
        require_array("limits", self.limits, np.float32, len(self.bands))

    @classmethod
    def fit(cls, photometry: Photometry) -> Self:
        sample = photometry.take(slice(SAMPLE_ROWS))
        limits = typical_noise(sample)
        # So little softening gives ordinary magnitudes. It is the same in all bands, so that colours are true.
        return cls(AsinhTransform.fit(_at_limits(sample, limits), np.full_like(limits, 1e-6 * limits.min())), limits)

    def tiles(self, photometry: Photometry) -> np.ndarray:
        return self.bands.tiles(_at_limits(photometry, self.limits))


def _at_limits(photometry: Photometry, limits: np.ndarray) -> Photometry:
    undetected = photometry.flux <= 0
    if not undetected.any():
        return photometry
    error = np.where(np.isnan(photometry.error), limits[:, None], photometry.error)
    return replace(photometry, flux=np.where(undetected, error, photometry.flux), error=error)


def examples_of(inputs: np.ndarray, spectra: Spectra, targets: np.ndarray | None = None) -> kernels.Examples:
    return kernels.Examples(
        inputs, None, to_tiles(spectra.z if targets is None else targets), to_tiles(spectra.weights)
    )


def regressor(
    sizes: tuple[int, ...], activation: str, weights: np.ndarray | None = None, logistic: bool = False
) -> kernels.Regressor:
    network = kernels.Regressor(sizes, activation, logistic)
    if weights is not None:
        require_array("a network", weights, np.float32, len(network.weights))
        network.weights[:] = weights
    return network


def first_layer_slopes(network: kernels.Network, inputs: Inputs, bands: int) -> np.ndarray:
    """The slope of each of the first layer's sums in each band's magnitude."""
    return np.einsum("ib,ij->bj", inputs.band_slopes(bands), network.matrices(network.weights)[0][:-1], order="C")
