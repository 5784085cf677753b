"""A population of galaxies: how many lie at each magnitude and redshift, and what spectra they have.

Blue and red galaxies each follow a Schechter function in B. A galaxy's spectrum is a mixture of a basis, whose shares
of the light in B follow a Dirichlet distribution. Dust and a smooth random error then change it. The scheme and the
starting luminosity functions are those of Herbel et al. (2017).
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np

from ..photometry import MAG_PER_LOG
from .absorption import inoue
from .curves import Curve, bundled_spectra
from .filters import mean_wavelengths
from .physics import calzetti, comoving_volume, dimming
from .synthetic import STEP, FilterGrid

BASES = ("kcorrect", "fsps")  # their biases have opposite signs
BLUE, RED = KINDS = range(2)
Z_STEP = 0.004  # in ln(1+z); a quarter of the best scatter that broad bands give
MAGNITUDES = np.arange(10, 33, 0.1)
REST_B = Curve("B", np.array([3800.0, 4000, 4800, 5200]), np.array([0, 1.0, 1, 0]))
BANDS_AT_ONCE = 12  # each holds 15 MB while its fluxes are summed
LYMAN_ALPHA_RANGE = (1170, 1265)
# The knots of a correction to the spectra, evenly spaced in ln(rest wavelength). It is constant beyond them.
KNOTS = np.linspace(np.log(1000), np.log(30_000), 48)
# Spectra differ from the basis by waves in ln(rest wavelength): radians for each unit, and amplitudes in magnitudes.
WAVE_NUMBERS = np.array([2, 4, 8, 14.0])
WAVE_AMPLITUDES = np.array([0.018, 0.018, 0.014, 0.007])
WAVE_SPREAD = 0.4  # in the log of one galaxy's amplitudes, so that a few galaxies are far stranger than most
BAND_SCATTER = 0.011  # magnitudes, in each band alone: lines and errors of calibration
DUST_SCATTER = np.array([0.05, 0.015], np.float32)  # in E(B-V), about that of the basis, for each kind


@dataclass(frozen=True)
class LuminosityFunction:
    """A Schechter function in B, with its values at z = 0 and their evolution."""

    slope: float
    steepening: float  # for each unit of redshift, up to z = 6
    knee: float
    brightening: float  # magnitudes for each unit of ln(1+z), up to the peak of star formation at z = 2.5
    density: float  # per Mpc³
    thinning: float  # of ln(density) for each unit of redshift

    def __call__(self, absolute: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Galaxies per Mpc³ and magnitude, to a constant factor."""
        knee = self.knee - self.brightening * np.log1p(np.minimum(z, 2.5))
        slope = self.slope - self.steepening * np.minimum(z, 6)
        x = np.exp(np.clip((knee - absolute) / MAG_PER_LOG, -20, 20))
        rare = 1e-3 / (1 + x) ** 3  # lensed galaxies, blends and active nuclei are brighter than Schechter allows
        density = self.density * np.exp(-self.thinning * z - 0.4 * np.maximum(z - 2, 0))
        return density * x ** (slope + 1) * (np.exp(-np.minimum(x, 60)) + rare)


# These start from Herbel et al. Against the training sets, theirs gave too many bright galaxies beyond z = 2, and too
# few red ones nearby, both giants and dwarfs.
LUMINOSITY_FUNCTIONS = (
    LuminosityFunction(slope=-1.3, steepening=0.08, knee=-20.6, brightening=0.9, density=0.003, thinning=0.37),
    LuminosityFunction(slope=-0.8, steepening=0, knee=-20.8, brightening=0.7, density=0.0028, thinning=0.706),
)


def _without_lyman_alpha(spectrum: Curve) -> Curve:
    """Most galaxies absorb the line that the models emit."""
    wavelength = spectrum.wavelength
    continuum = np.interp(wavelength, LYMAN_ALPHA_RANGE, np.interp(LYMAN_ALPHA_RANGE, wavelength, spectrum.value))
    inside = (wavelength > LYMAN_ALPHA_RANGE[0]) & (wavelength < LYMAN_ALPHA_RANGE[1])
    return replace(spectrum, value=np.where(inside, np.minimum(spectrum.value, continuum), spectrum.value))


@cache
def basis_spectra(basis: str) -> list[Curve]:
    """The spectra of one of BASES, each with a mean F_ν of 1 in rest-frame B. `fsps` includes three of kcorrect's."""
    kcorrect = bundled_spectra("kcorrect")
    library = kcorrect if basis == "kcorrect" else bundled_spectra("fsps") + kcorrect[2:]
    grid = FilterGrid([REST_B], np.zeros(1), absorption=None)
    in_b = grid.fluxes(grid.binned(library).energy)[0, :, 0] / STEP
    return [
        _without_lyman_alpha(replace(curve, value=curve.value / flux))
        for curve, flux in zip(library, in_b, strict=True)
    ]


@dataclass(frozen=True)
class BasisParameters:
    """What tools/fit_population.py fits for a basis."""

    log_concentrations: np.ndarray  # of the Dirichlet distribution: kind, term of `share_terms`, spectrum
    correction: np.ndarray  # magnitudes at the KNOTS

    @classmethod
    def bundled(cls, basis: str) -> Self:
        saved = json.loads((files("cubanz") / "data" / "population.json").read_bytes())[basis]
        return cls(**{name: np.array(values, np.float32) for name, values in saved.items()})


def share_terms(z: np.ndarray, absolute: np.ndarray) -> np.ndarray:
    """What a galaxy's log concentrations are linear in: 1, its epoch and its luminosity, within the range fitted."""
    luminosity = np.clip(-(absolute + 20.5) / 2, -2.5, 1.5)
    return np.stack([np.ones(len(z)), np.log1p(np.minimum(z, 7)), luminosity], axis=1, dtype=np.float32)


def knot_weights(rest: np.ndarray) -> np.ndarray:
    """The weight of each of the KNOTS at these rest wavelengths, along a new last axis."""
    distances = np.abs(np.log(rest).clip(KNOTS[0], KNOTS[-1])[..., None] - KNOTS)
    return np.maximum(1 - distances / (KNOTS[1] - KNOTS[0]), 0)


@dataclass(frozen=True)
class BasisFluxes:
    """Each basis, seen through some filters at each node of a grid in redshift."""

    z: np.ndarray
    rest: np.ndarray  # node, band: the wavelength at which its light left
    fluxes: dict[str, np.ndarray]  # for each basis: node, spectrum, band; mean F_ν in the rest frame
    dimming: np.ndarray  # node
    volumes: np.ndarray  # node, to a constant factor

    @classmethod
    def of(cls, filters: Sequence[Curve], z_max: float, ab_offsets: Sequence[float] = ()) -> Self:
        """`ab_offsets` are the magnitudes that put each band of the catalogue on the AB system."""
        z = np.expm1(np.arange(Z_STEP / 2, np.log1p(z_max), Z_STEP))
        parts: dict[str, list[np.ndarray]] = {basis: [] for basis in BASES}
        for start in range(0, len(filters), BANDS_AT_ONCE):
            grid = FilterGrid(filters[start : start + BANDS_AT_ONCE], z, absorption=inoue)
            for basis in BASES:
                parts[basis].append(grid.fluxes(grid.binned(basis_spectra(basis)).energy))
        scale = np.exp(np.array(ab_offsets or 0.0) / MAG_PER_LOG) / (STEP * (1 + z))[:, None, None]
        return cls(
            z=z,
            rest=mean_wavelengths(filters) / (1 + z[:, None]),
            fluxes={basis: (np.concatenate(part, axis=2) * scale).astype(np.float32) for basis, part in parts.items()},
            dimming=dimming(z),
            volumes=comoving_volume(z) * (1 + z),
        )

    def nodes(self, z: np.ndarray) -> np.ndarray:
        """The node nearest to each redshift."""
        return np.clip(np.log1p(z) // Z_STEP, 0, len(self.z) - 1).astype(np.intp)


@dataclass(frozen=True)
class Galaxies:
    """Simulated galaxies, before any noise. Each array has a row for each."""

    magnitudes: np.ndarray  # in the reference band
    nodes: np.ndarray
    shares: np.ndarray  # of each spectrum of the basis
    deviations: np.ndarray  # the coefficients of `Population.deviation_shapes`


class Population:
    """One basis and its parameters, for a catalogue whose magnitudes are those of the band numbered `reference`.

    `variety` multiplies how far galaxies differ from each other. `correction` holds magnitudes that are added to
    every spectrum, for each node and band.
    """

    def __init__(
        self,
        grid: BasisFluxes,
        basis: str,
        parameters: BasisParameters,
        reference: int,
        rng: np.random.Generator,
        variety: float = 1,
    ) -> None:
        self.grid = grid
        self.basis_fluxes = grid.fluxes[basis]
        self.reference = reference
        self.band_scatter = BAND_SCATTER * variety
        self.correction = (knot_weights(grid.rest) @ parameters.correction).astype(np.float32)
        self._log_concentrations = parameters.log_concentrations
        self._variety = np.float32(variety)
        phases = np.log(grid.rest)[:, :, None] * WAVE_NUMBERS
        waves = [variety * WAVE_AMPLITUDES * wave(phases) for wave in (np.cos, np.sin)]
        # Node, band, shape: the magnitudes for one unit of E(B-V), and then for each wave.
        self.deviation_shapes = np.concatenate([calzetti(grid.rest)[:, :, None], *waves], axis=2, dtype=np.float32)
        means, spreads = zip(*(self._k_corrections(kind, rng) for kind in KINDS), strict=True)
        self.distance_moduli = grid.dimming + np.array(means)  # kind, node: the reference magnitude less M_B
        counts = np.stack([self._counts(kind, spreads[kind]) for kind in KINDS], axis=1)
        self.probabilities = counts / counts.sum(axis=(1, 2), keepdims=True)  # of kind and node, at each of MAGNITUDES

    def _k_corrections(self, kind: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The mean and spread at each node, from eight galaxies there and those of the nodes around."""
        from scipy.ndimage import gaussian_filter1d

        z = np.repeat(self.grid.z, 8)
        shares = self.draw_shares(np.full(len(z), kind), z, np.full(len(z), LUMINOSITY_FUNCTIONS[kind].knee), rng)
        flux = np.einsum("zgt,zt->zg", shares.reshape(len(self.grid.z), 8, -1), self.basis_fluxes[:, :, self.reference])
        corrections = -MAG_PER_LOG * np.log(np.maximum(flux, 1e-12))
        mean, spread = gaussian_filter1d([corrections.mean(axis=1), corrections.std(axis=1)], 4, mode="nearest")
        return mean, spread

    def _counts(self, kind: int, spread: np.ndarray) -> np.ndarray:
        """Galaxies at each of MAGNITUDES and each node. Three points stand for the spread of K corrections."""
        absolute = MAGNITUDES[:, None] - self.distance_moduli[kind]
        densities = [LUMINOSITY_FUNCTIONS[kind](absolute + step * spread, self.grid.z) for step in (-1.2, 0, 1.2)]
        return np.mean(densities, axis=0) * self.grid.volumes

    def draw_shares(
        self, kinds: np.ndarray, z: np.ndarray, absolute: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Random shares of the basis, for galaxies of these kinds, redshifts and absolute magnitudes."""
        terms = share_terms(z, absolute)
        blue, red = (np.einsum("gk,kt->gt", terms, own) for own in self._log_concentrations)
        concentrations = np.exp(np.where(kinds[:, None] == RED, red, blue)) / self._variety
        shares = rng.standard_gamma(concentrations, dtype=np.float32) + np.float32(1e-20)
        return shares / shares.sum(axis=1, keepdims=True)

    def draw(self, magnitudes: np.ndarray, rng: np.random.Generator) -> Galaxies:
        """A random galaxy for each of these magnitudes in the reference band."""
        count = len(magnitudes)
        cells = self.probabilities[0].size
        bins = magnitude_bins(magnitudes)
        picks = np.searchsorted(np.cumsum(self.probabilities), bins + rng.random(count)) - bins * cells
        kinds, nodes = np.divmod(picks.clip(0, cells - 1), len(self.grid.z))
        deviations = rng.standard_normal((count, self.deviation_shapes.shape[2]), np.float32)
        deviations[:, 0] *= DUST_SCATTER[kinds]
        deviations[:, 1:] *= np.exp(WAVE_SPREAD * rng.standard_normal((count, 1), np.float32))
        shares = self.draw_shares(kinds, self.grid.z[nodes], magnitudes - self.distance_moduli[kinds, nodes], rng)
        return Galaxies(magnitudes=magnitudes, nodes=nodes, shares=shares, deviations=deviations)

    def relative_fluxes(self, galaxies: Galaxies, rng: np.random.Generator) -> np.ndarray:
        """Planes of each galaxy's true flux, over that in the reference band."""
        planes = np.empty((self.basis_fluxes.shape[2], len(galaxies.nodes)), np.float32)
        size = 500_000 // self.basis_fluxes[0].size  # of a run of galaxies whose bases stay in the cache
        for start in range(0, planes.shape[1], size):
            rows = slice(start, start + size)
            nodes = galaxies.nodes[rows]
            flux = np.einsum("gt,gtb->gb", galaxies.shares[rows], self.basis_fluxes[nodes])
            change = np.einsum("gk,gbk->gb", galaxies.deviations[rows], self.deviation_shapes[nodes])
            change += self.correction[nodes] + self.band_scatter * rng.standard_normal(flux.shape, np.float32)
            planes[:, rows] = (flux * np.exp(change / np.float32(-MAG_PER_LOG))).T
        return planes / np.maximum(planes[self.reference], 1e-12)

    def redshifts(self, galaxies: Galaxies, rng: np.random.Generator) -> np.ndarray:
        """A random redshift within each galaxy's node."""
        return np.expm1(Z_STEP * (galaxies.nodes + rng.random(len(galaxies.nodes)))).astype(np.float32)


def magnitude_bins(magnitudes: np.ndarray) -> np.ndarray:
    """The index of the nearest of MAGNITUDES."""
    bins = np.rint((magnitudes - MAGNITUDES[0]) / (MAGNITUDES[1] - MAGNITUDES[0]))
    return np.clip(bins, 0, len(MAGNITUDES) - 1).astype(np.intp)
