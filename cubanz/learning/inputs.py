"""From photometry to what networks take in. kernels/features.pxi describes the tiles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.model_checks import require, require_array, require_indices
from ..kernels.loader import kernels
from ..kernels.tiles import to_planes
from ..photometry import Photometry
from .features import FeatureScaling

ASSUMED_ERROR = 0.05  # magnitudes, for a catalogue without errors
INPUT_LIMIT = 10_000
FEATURE_DROP = 0.3  # galaxies lose features so much less often than bands
SAMPLE_ROWS = 20_000  # enough for a percentile or a covariance
MAGNITUDES, LOG_ERRORS, VARIANCES, MASKS = range(4)


def band_tiles(tiles: np.ndarray, bands: int) -> np.ndarray:
    """The tiles without those of any features."""
    return np.ascontiguousarray(tiles[:, : 4 * bands])


def typical_noise(sample: Photometry) -> np.ndarray:
    """Each band's median error in nJy or, without errors, a share of its faintest fluxes."""
    noise = []
    for flux, error in zip(sample.flux, sample.error, strict=True):
        known = error[error > 0]
        positive = flux[flux > 0]
        faint = 0.1 * np.percentile(positive, 16) if len(positive) else 1
        noise.append(max(np.median(known) if len(known) else faint, 1e-12))
    return np.array(noise, np.float32)


@dataclass(frozen=True)
class AsinhTransform:
    """Asinh magnitudes and their errors. An unobserved band gets its mean given the others.

    The tiles of any `features` follow those of the bands.
    """

    softening: np.ndarray  # nJy
    assumed_error: float  # zero when the catalogue's errors are used
    mean: np.ndarray
    precision: np.ndarray
    features: FeatureScaling | None = None

    def __post_init__(self) -> None:
        require_array("softening", self.softening, np.float32, None)
        require(1 <= len(self) <= kernels.BAND_LIMIT and (self.softening > 0).all(), "softening is out of range")
        require_array("band mean", self.mean, np.float64, 2 * len(self))
        require_array("band precision", self.precision, np.float64, 2 * len(self), 2 * len(self))

    def __len__(self) -> int:
        return len(self.softening)

    @classmethod
    def fit(cls, sample: Photometry, softening: np.ndarray | None = None) -> Self:
        """By default, each band is softened by its typical noise."""
        softening = typical_noise(sample) if softening is None else softening
        size = 2 * len(softening)
        assumed = 0.0 if sample.has_errors else ASSUMED_ERROR
        bands = cls(softening, assumed, np.zeros(size), np.eye(size))
        gone = np.tile(np.isnan(sample.flux), (2, 1))
        values = to_planes(bands.tiles(sample), len(sample))[:size].astype(float)
        values = np.where(gone, values.sum(1, keepdims=True) / np.maximum((~gone).sum(1, keepdims=True), 1), values)
        for _ in range(8 if gone.any() else 1):
            covariance = np.cov(values, bias=True) + 1e-4 * np.eye(size)
            covariance += np.diag(np.diag(covariance) * (size / len(sample) + 0.01 * gone.mean(axis=1)))
            bands = replace(bands, mean=values.mean(axis=1), precision=np.linalg.inv(covariance))
            values = to_planes(bands.tiles(sample), len(sample))[:size].astype(float)
        if sample.features is None:
            return bands
        return replace(bands, features=FeatureScaling.fit(sample.features, sample.feature_names))

    @property
    def tile_rows(self) -> int:
        return 4 * len(self) + 2 * len(self.features or ())

    def tiles(self, photometry: Photometry) -> np.ndarray:
        tiles = kernels.asinh_bands(photometry.flux, photometry.error, self.softening, self.assumed_error)
        kernels.fill_unobserved(tiles, self.mean, self.precision)
        return np.concatenate([tiles, self.features.tiles(photometry)], axis=1) if self.features else tiles

    def group(self, which: int) -> list[tuple[int, int]]:
        """The sources of one input for each band."""
        return [(which * len(self) + band, -1) for band in range(len(self))]

    def error_group(self) -> list[tuple[int, int]]:
        return [] if self.assumed_error else self.group(LOG_ERRORS)

    def colours(self, span: int = 1) -> list[tuple[int, int]]:
        """The sources of the colours between bands at most `span` apart."""
        return [(a, b) for a in range(len(self)) for b in range(a + 1, min(a + span + 1, len(self)))]


@dataclass(frozen=True)
class Inputs:
    """Scaled quantities from tiles. Each is one row of a tile, or the difference of two."""

    sources: np.ndarray
    scaling: np.ndarray  # centre, 1 / scale, soft limit, turns per unit, phase

    def __post_init__(self) -> None:
        require_array("input sources", self.sources, np.int32, None, 2)
        require(len(self) <= INPUT_LIMIT, "it has too many inputs")
        require_array("input scaling", self.scaling, np.float32, len(self), 5, finite=False)

    def __len__(self) -> int:
        return len(self.sources)

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return kernels.scaled_inputs(tiles, self.sources, self.scaling)

    def __add__(self, other: "Inputs") -> "Inputs":
        return Inputs(np.vstack([self.sources, other.sources]), np.vstack([self.scaling, other.scaling]))

    def require_within(self, tile_rows: int) -> None:
        require_indices("an input source", self.sources[:, 0], 0, tile_rows)
        require_indices("an input source", self.sources[:, 1], -1, tile_rows)

    @classmethod
    def scaled(
        cls, sources: list[tuple[int, int]], centre: ArrayLike = 0, scale: ArrayLike = 1, limit: float = np.inf
    ) -> Self:
        scaling = np.zeros((len(sources), 5), np.float32)
        scaling[:, 0] = centre
        scaling[:, 1] = 1 / np.asarray(scale, float)
        scaling[:, 2] = limit
        return cls(np.array(sources, np.int32).reshape(-1, 2), scaling)

    @classmethod
    def robust(cls, sources: list[tuple[int, int]], tiles: np.ndarray, rows: int, limit: float = np.inf) -> Self:
        """Centred on the median, in units of half the central 68%, and squeezed softly inside ±limit."""
        low, centre, high = np.percentile(to_planes(cls.scaled(sources)(tiles), rows), [16, 50, 84], axis=1)
        return cls.scaled(sources, centre, np.maximum((high - low) / 2, 0.01), limit)

    def band_slopes(self, bands: int) -> np.ndarray:
        """How fast each input changes with each band's magnitude, leaving aside any soft limit."""
        first, second = (self.sources[:, k, None] == np.arange(bands) for k in range(2))
        return (first.astype(np.float32) - second) * self.scaling[:, 1, None]

    def times(self, factors: np.ndarray) -> "Inputs":
        """The same inputs, each multiplied by its factor."""
        scaling = self.scaling.copy()
        scaling[:, 1:3] *= factors[:, None]
        return Inputs(self.sources, scaling)

    def waves(self, turns: float) -> "Inputs":
        """A sine and a cosine of each input."""
        scaling = np.repeat(self.scaling, 2, axis=0)
        scaling[:, 3] = turns
        scaling[1::2, 4] = 0.25
        return Inputs(np.repeat(self.sources, 2, axis=0), scaling)


def degraded(photometry: Photometry, rng: np.random.Generator, drop: float, noise: float) -> Photometry:
    """Changes a copy in place: a share of its galaxies lose bands, and another get up to five times the noise."""
    flux, error = photometry.flux, photometry.error
    bands, rows = flux.shape
    if photometry.has_errors:
        noisy = np.flatnonzero(rng.random(rows, np.float32) < noise)
        factor = np.float32(5) ** rng.random(len(noisy), np.float32)
        sigma = error[:, noisy]
        flux[:, noisy] += np.nan_to_num(sigma) * np.sqrt(factor**2 - 1) * rng.standard_normal(sigma.shape, np.float32)
        error[:, noisy] = sigma * factor
    losing = np.flatnonzero(rng.random(rows, np.float32) < drop)
    flux[rng.integers(bands, size=len(losing)), losing] = np.nan
    # A fifth of those lose more, up to nearly all, so that every pattern that gets an estimate has been seen.
    losing = losing[rng.random(len(losing)) < 0.2]
    further = rng.random((bands, len(losing))) < rng.random(len(losing)) * max(1 - 3 / bands, 0)
    flux[:, losing] = np.where(further, np.nan, flux[:, losing])
    if (features := photometry.features) is not None:  # some lose every feature, and as many lose one
        features[:, rng.random(rows) < drop * FEATURE_DROP] = np.nan
        losing = np.flatnonzero(rng.random(rows) < drop * FEATURE_DROP)
        features[rng.integers(len(features), size=len(losing)), losing] = np.nan
    return photometry
