"""What every redshift method takes in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ._util.model_checks import require, require_array

AB_ZERO_POINT = 31.4  # the AB magnitude of 1 nJy
MAG_PER_LOG = 2.5 / np.log(10)
# What catalogues write for "no value". Only these exact values count: a flux or a log-likelihood may really be lower.
SENTINELS = (-99, -999, -9999)


def fewest_bands(bands: int) -> int:
    """How many of a model's bands a galaxy needs for an estimate."""
    return 3 if bands > 3 else 2


@dataclass(frozen=True)
class Photometry:
    """Fluxes and their errors in nJy: contiguous float32 arrays of shape (bands, galaxies), in wavelength order.

    A flux of NaN is unobserved, and a flux of zero or less is undetected. An error of NaN is unknown.
    `features` has a row for each of `feature_names`, with NaN where a value is missing.
    """

    bands: tuple[str, ...]
    flux: np.ndarray
    error: np.ndarray
    has_errors: bool
    features: np.ndarray | None = None
    feature_names: tuple[str, ...] = ()
    borrowed_errors: bool = False  # whether some band's errors are the training set's typical ones

    def __len__(self) -> int:
        return self.flux.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Photometry":
        """A copy of some galaxies, given by index, mask or slice."""
        flux, error = (np.array(planes[:, rows], order="C") for planes in (self.flux, self.error))
        features = None if self.features is None else np.array(self.features[:, rows], order="C")
        return replace(self, flux=flux, error=error, features=features)

    def take_features(self, names: tuple[str, ...]) -> "Photometry":
        """With just these features. One that it lacks is missing in every row."""
        own = dict(zip(self.feature_names, () if self.features is None else self.features, strict=True))
        missing = np.full(len(self), np.nan, np.float32)
        features = np.array([own.get(name, missing) for name in names]) if names else None
        return replace(self, features=features, feature_names=names)

    def take_bands(self, keep: np.ndarray) -> "Photometry":
        """The bands that a mask or a list of indices selects."""
        bands = tuple(self.bands[at] for at in np.arange(len(self.bands))[keep])
        return replace(self, bands=bands, flux=self.flux[keep], error=self.error[keep])

    def observed(self) -> np.ndarray:
        """How many bands each galaxy has."""
        return (self.flux == self.flux).sum(axis=0, dtype=np.int16)

    def has_enough_bands(self) -> np.ndarray:
        """Which galaxies are observed in enough bands for an estimate."""
        return self.observed() >= fewest_bands(len(self.bands))

    def has_detection(self) -> np.ndarray:
        """Which galaxies have a positive flux in some band."""
        return np.asarray((self.flux > 0).any(axis=0))

    def measurable(self) -> np.ndarray:
        """Which galaxies can have an estimate."""
        return self.has_enough_bands() & self.has_detection()

    def magnitudes(self) -> np.ndarray:
        """AB magnitudes, with NaN where a band is unobserved or undetected."""
        return AB_ZERO_POINT - 2.5 * np.log10(np.where(self.flux > 0, self.flux, np.nan))

    @staticmethod
    def join(parts: Sequence["Photometry"]) -> "Photometry":
        """The galaxies of all these parts, which have the same bands, in order."""
        flux = np.hstack([part.flux for part in parts])
        error = np.hstack([part.error for part in parts])
        features = [part.features for part in parts if part.features is not None]
        return replace(parts[0], flux=flux, error=error, features=np.hstack(features) if features else None)


@dataclass(frozen=True)
class Spectra:
    """Galaxies whose redshifts are known. The weights are positive.

    Rows with the same label in `groups` are measurements of one galaxy. None means that each row is its own.
    """

    photometry: Photometry
    z: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.z)

    def take(self, rows: np.ndarray | slice) -> "Spectra":
        """Some galaxies, given by index, mask or slice."""
        groups = None if self.groups is None else self.groups[rows]
        return Spectra(self.photometry.take(rows), self.z[rows], self.weights[rows], groups)

    @staticmethod
    def join(parts: Sequence["Spectra"]) -> "Spectra":
        """The rows of all these parts, each as a galaxy of its own."""
        z = np.concatenate([part.z for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        return Spectra(Photometry.join([part.photometry for part in parts]), z, weights)

    @property
    def galaxy_numbers(self) -> np.ndarray:
        """Each row's galaxy, numbered from 0."""
        return np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @property
    def galaxy_weights(self) -> np.ndarray:
        """The summed weight of each galaxy's rows."""
        return np.bincount(self.galaxy_numbers, self.weights)


@dataclass(frozen=True, eq=False)
class TypicalErrors:
    """The training set's typical error at each of some fluxes, with a row for each band.

    `widening` makes p(z) true for galaxies that are given these errors in place of their own.
    """

    fluxes: np.ndarray
    errors: np.ndarray
    widening: float

    def __post_init__(self) -> None:
        require_array("the typical errors' fluxes", self.fluxes, np.float32, None, None)
        require_array("the typical errors", self.errors, np.float32, *self.fluxes.shape)
        require(self.errors.size and self.errors.min() > 0 and 1 <= self.widening < 100, "a typical error is wrong")

    def at(self, band: int, flux: np.ndarray) -> np.ndarray:
        """The errors of these fluxes. Beyond the brightest in the table, they grow as photon noise does."""
        brighter = np.maximum(flux / max(self.fluxes[band, -1], self.errors[band, -1]), 1)
        return np.interp(flux, self.fluxes[band], self.errors[band]) * np.sqrt(brighter)


@dataclass(frozen=True)
class Origin:
    """What a model remembers of its training catalogue. Text is empty where nothing is known."""

    bands: tuple[str, ...]
    has_errors: bool
    survey: str = ""
    family: str = ""
    extinction: str = ""
    systems: tuple[str, ...] = ()
    pattern: str = ""
    # The column options given at training. They apply to any catalogue with the same columns.
    given_bands: tuple[str, ...] = ()
    given_values: tuple[str, ...] = ()
    given_errors: tuple[str, ...] = ()
    given_unit: str = ""
    given_layout: str = ""  # the text of a layout file
    # What puts each of its bands on the AB system, in magnitudes. Other catalogues are converted to its system.
    # Empty for a model that takes all photometry as read.
    ab_offsets: tuple[float, ...] = ()
    format_1: bool = False  # whether columns named as its own were are read as format 1 read them
    filters: tuple[str, ...] = ()  # each band's filter, by name or path; empty where it is unknown
    features: tuple[str, ...] = ()  # the columns of its other inputs
    typical_errors: TypicalErrors | None = None  # for a catalogue that states none

    def __post_init__(self) -> None:
        require(not self.typical_errors or len(self.typical_errors.errors) == len(self.bands), "its errors lack bands")
        require(len(self.filters) in (0, len(self.bands)), "its filters have other bands")
        require(len(self.ab_offsets) in (0, len(self.bands)), "its AB offsets have other bands")
        require(all(abs(offset) < 1 for offset in self.ab_offsets), "its AB offsets are out of range")
