"""Inputs other than photometry, such as sizes and shapes: which are worth taking, and how they are scaled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.messages import warn
from .._util.model_checks import require, require_array
from ..errors import CubanzError, listed, option
from ..kernels.tiles import to_planes, to_tiles
from ..photometry import Photometry, Spectra

FEWEST_VALUES = 20  # of a feature among the spectra
RANGE_PERCENTILES = (0.1, 99.9)
RANGE_MARGIN = 0.5  # in scaled units, which are logarithmic so far out
NOISE_CHANCE = 1e-3  # a feature is taken if chance would relate it so well to the galaxies less often than this
# No photometric redshift is this good, in the NMAD of Δz / (1 + z). A spectroscopic one, or a distance, is.
LEAKED_SCATTER = 0.003
LEAKED_GAIN = 3  # times less than the scatter without the feature; a galaxy cluster's redshifts are all alike


@dataclass(frozen=True)
class FeatureScaling:
    """Each feature becomes asinh((value - centre) / scale), which is covered between `lowest` and `highest`."""

    names: tuple[str, ...]
    centres: np.ndarray
    scales: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    def __post_init__(self) -> None:
        for array in (self.centres, self.scales, self.lowest, self.highest):
            require_array("the features' scaling", array, np.float32, len(self.names))
        require(len(self) and self.scales.min() > 0, "the features' scaling is out of range")

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def fit(cls, planes: np.ndarray, names: tuple[str, ...]) -> Self:
        """For a row of values, some of which may be NaN, for each of these names."""
        planes = np.where(np.isnan(planes).all(axis=1, keepdims=True), 0, planes).astype(float)
        low, centres, high = np.nanpercentile(planes, [16, 50, 84], axis=1)
        scales = np.where(high > low, (high - low) / 2, np.nanstd(planes, axis=1)).clip(1e-30)
        ends = np.nanpercentile(np.arcsinh((planes - centres[:, None]) / scales[:, None]), RANGE_PERCENTILES, axis=1)
        lowest, highest = np.round(ends + RANGE_MARGIN * np.array([[-1], [1]]), 1)
        return cls(names, *(array.astype(np.float32) for array in (centres, scales, lowest, highest)))

    def tiles(self, photometry: Photometry) -> np.ndarray:
        """Tiles of the scaled features, with 0 where one is missing; and then of 1 where it is."""
        planes = photometry.take_features(self.names).features
        assert planes is not None
        scaled = np.arcsinh((planes - self.centres[:, None].astype(float)) / self.scales[:, None])
        return to_tiles(np.vstack([np.nan_to_num(scaled), np.isnan(planes)]))

    def outside(self, tiles: np.ndarray, rows: int) -> np.ndarray:
        """Planes of whether each feature is beyond its range, from tiles that end with those of `tiles`."""
        scaled = tiles[:, -2 * len(self) : -len(self)]
        return to_planes((scaled < self.lowest[:, None]) | (scaled > self.highest[:, None]), rows)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """The values' ranks, spread as a normal distribution is."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    return ndtri(rankdata(values, axis=-1) / (values.shape[-1] + 1))


def _residuals(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    design = np.vstack([np.ones(len(values)), terms]).T
    return values - design @ np.linalg.lstsq(design, values)[0]


def is_noise(feature: np.ndarray, z: np.ndarray, magnitudes: np.ndarray) -> bool:
    """Whether a feature is missing, constant, or unrelated to the galaxies' redshifts, magnitudes and colours."""
    from scipy.special import fdtrc

    known = ~np.isnan(feature)
    if known.sum() < FEWEST_VALUES or not np.ptp(feature[known]):
        return True
    spread = magnitudes[np.linspace(0, len(magnitudes) - 1, min(len(magnitudes), 5)).astype(int)][:, known]
    terms = _normal_scores(np.vstack([z[known], spread[len(spread) // 2], np.diff(spread, axis=0)]))
    terms = np.vstack([terms, terms[:2] ** 2])
    scores = _normal_scores(feature[known])
    freedom = len(scores) - len(terms) - 1
    ratio = (scores.var() / max(_residuals(scores, terms).var(), 1e-30) - 1) * freedom / len(terms)
    return bool(fdtrc(len(terms), freedom, max(ratio, 0)) > NOISE_CHANCE)


def holds_redshift(feature: np.ndarray, z: np.ndarray, magnitudes: np.ndarray) -> bool:
    """Whether a feature gives the redshift too well to be a measurement of the image.

    That is so of any rising or falling function of z, and of an absolute magnitude or a luminosity.
    """
    known = ~np.isnan(feature)
    if known.sum() < FEWEST_VALUES:
        return False
    feature = feature[known].astype(float)
    z = z[known].astype(float)
    magnitudes = magnitudes[:, known][:: max(len(magnitudes) * 10 // len(z), 1)]  # ten galaxies for each term

    def scatter(estimate: np.ndarray) -> float:
        return float(1.4826 * np.median(np.abs(estimate - z) / (1 + z)))

    def fitted(*terms: np.ndarray) -> np.ndarray:
        return z * np.exp(-_residuals(np.log(z), np.vstack(terms)).clip(-5, 5))

    by_rank = [np.sort(z)[np.argsort(np.argsort(sign * feature))] for sign in (1, -1)]
    by_fit = [fitted(magnitudes, term, term**2) for term in (feature, np.log(np.abs(feature) + 1e-30))]
    least = min(map(scatter, by_rank + by_fit))
    return least < min(LEAKED_SCATTER, scatter(fitted(magnitudes)) / LEAKED_GAIN)


def _magnitudes(photometry: Photometry) -> np.ndarray:
    """Planes of magnitudes, where a band's median stands in for an unobserved or undetected value."""
    magnitudes = np.ma.masked_invalid(photometry.magnitudes().astype(float))
    return np.where(magnitudes.mask, np.ma.median(magnitudes, axis=1, keepdims=True).filled(0), magnitudes.data)


def useful_features(spectra: Spectra) -> tuple[str, ...]:
    """The names of the spectra's features that are not noise. One that holds the redshift is an error."""
    photometry = spectra.photometry
    assert photometry.features is not None
    magnitudes = _magnitudes(photometry)
    features = dict(zip(photometry.feature_names, photometry.features, strict=True))
    if leaks := [name for name, feature in features.items() if holds_redshift(feature, spectra.z, magnitudes)]:
        raise CubanzError(
            f"The feature {listed(leaks)} gives the spectroscopic redshift too well to be a measurement of the image, "
            f"so the model would fail on galaxies without spectra. Leave it out of {option('features')}."
        )
    if noise := [name for name, feature in features.items() if is_noise(feature, spectra.z, magnitudes)]:
        warn("The redshifts will not use %s, which tells nothing about these spectra's galaxies.", listed(noise))
    return tuple(name for name in features if name not in noise)
