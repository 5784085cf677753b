"""Synthetic photometry: spectra, shifted to each redshift and seen through each filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import CubanzError, listed, option, setting
from .absorption import LYMAN_ALPHA, Absorption
from .curves import Curve
from .physics import age_of_universe, calzetti

STEP = 1e-3  # in ln(wavelength)
UNCOVERED = 0.01  # the share of a filter that may lie outside a spectrum
FAINTEST = 1e-8  # of a model's brightest band; any less is zero
# Beyond the peak at 1.6 µm, stars of any age give nearly one power of wavelength: -3.5 to -3.9 in the FSPS spectra.
TAIL_SLOPE = -3.7
TAIL_FROM = 20_000  # Å; a spectrum that ends sooner has not reached that slope
TAIL_TO = 100_000  # Å; the end of IRAC's bands, beyond which dust outshines the stars
TAIL_ANCHOR = 0.75  # the tail's level is the mean from this share of the last wavelength on, as last points are poor


@dataclass(frozen=True)
class Templates:
    """Energy in each bin of rest wavelength, with a row for each template."""

    names: tuple[str, ...]
    energy: np.ndarray
    ages: np.ndarray
    # If spectra change with redshift: each index in the grid at which they do, and the energy from there on.
    changes: tuple[tuple[int, np.ndarray], ...] = ()

    def energy_at(self, node: int) -> np.ndarray:
        """The energy at the redshift with this index in the grid."""
        return next((energy for first, energy in reversed(self.changes) if first <= node), self.energy)

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray], names: Sequence[str], ages: np.ndarray) -> Self:
        changes = tuple((first, function(energy)) for first, energy in self.changes)
        return replace(self, names=tuple(names), energy=function(self.energy), ages=ages, changes=changes)

    def interpolated(self, count: int, in_log: bool) -> Self:
        """With `count` more between each pair of neighbours."""
        low, share = between(len(self.names), count)
        high = np.minimum(low + 1, len(self.names) - 1)
        share = share[:, None]
        names = [self.names[k] + (f"+{s:.2f}" if s else "") for k, s in zip(low, share[:, 0], strict=True)]
        ages = np.where(share[:, 0] > 0, np.maximum(self.ages[low], self.ages[high]), self.ages[low])

        def mixed(energy: np.ndarray) -> np.ndarray:
            a, b = energy[low], energy[high]
            return a ** (1 - share) * b**share if in_log else a + share * (b - a)

        return self._mapped(mixed, names, ages)

    def reddened(self, excesses: np.ndarray, rest: np.ndarray) -> Self:
        """Every template at each E(B-V) in turn."""
        names = tuple(name + (f" E(B-V)={excess:.3g}" if excess else "") for excess in excesses for name in self.names)

        def dimmed(energy: np.ndarray) -> np.ndarray:
            return np.vstack([energy * 10 ** (-0.4 * excess * calzetti(rest)) for excess in excesses])

        return self._mapped(dimmed, names, np.tile(self.ages, len(excesses)))


def between(templates: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each interpolated template, the original before it and its share of the way to the next."""
    low, step = np.divmod(np.arange((templates - 1) * (count + 1) + 1), count + 1)
    return low, step / (count + 1)


def _covered_range(band: Curve) -> np.ndarray:
    """The bluest and reddest wavelengths of a filter that a spectrum must cover."""
    share = np.cumsum(np.gradient(band.wavelength) * band.value)
    return np.interp([UNCOVERED, 1 - UNCOVERED], share / share[-1], band.wavelength)


def highest_covered(filters: Sequence[Curve], library: Sequence[Curve]) -> float:
    """The redshift at which a spectrum's blue end enters a filter. Infinite if every spectrum reaches Lyman α."""
    start = max(curve.wavelength[0] for curve in library)
    return min(_covered_range(band)[0] for band in filters) / start - 1 if start > LYMAN_ALPHA else np.inf


def extended(library: Sequence[Curve], filters: Sequence[Curve], z_min: float) -> tuple[list[Curve], str]:
    """The library, with starlight added to each spectrum that ends too soon for a filter; and what was done, or ""."""
    needed = max(_covered_range(band)[1] for band in filters) / (1 + z_min)
    ends = {
        at: c.wavelength[-1] for at, c in enumerate(library) if TAIL_FROM <= c.wavelength[-1] < min(needed, TAIL_TO)
    }
    if not ends:
        return list(library), ""
    note = (
        f"{listed((library[at].name for at in ends), 6)}, from {min(ends.values()) / 1e4:.1f} to {TAIL_TO / 1e4:g} µm, "
        f"as starlight with F_λ ∝ λ^{TAIL_SLOPE}"
    )
    return [_with_tail(curve) if at in ends else curve for at, curve in enumerate(library)], note


def _with_tail(curve: Curve) -> Curve:
    end = curve.wavelength[-1]
    last = np.geomspace(TAIL_ANCHOR * end, end, 50)
    level = np.mean(np.interp(last, curve.wavelength, curve.value) * (last / end) ** -TAIL_SLOPE)
    tail = np.geomspace(end, TAIL_TO, 200)[1:]
    return replace(
        curve,
        wavelength=np.r_[curve.wavelength, tail],
        value=np.r_[curve.value, level * (tail / end) ** TAIL_SLOPE],
        by_redshift=tuple((z, _with_tail(own)) for z, own in curve.by_redshift),
    )


class FilterGrid:
    """Some filters, and the redshifts at which spectra are to be seen through them."""

    def __init__(self, filters: Sequence[Curve], z: np.ndarray, absorption: Absorption | None) -> None:
        self.filters = filters
        self.z = z
        bluest = min(curve.wavelength[0] for curve in filters) / (1 + z[-1])
        reddest = max(curve.wavelength[-1] for curve in filters) / (1 + z[0])
        self.edges = np.exp(np.arange(np.log(bluest) - STEP, np.log(reddest) + 2 * STEP, STEP))
        self.rest = np.sqrt(self.edges[1:] * self.edges[:-1])
        forest = self.rest[self.rest < LYMAN_ALPHA]
        self._transmission = absorption(forest, z) if absorption else np.empty((len(z), 0))
        self._responses = [self._response(curve) for curve in filters]

    def _response(self, curve: Curve) -> tuple[slice, np.ndarray]:
        """The bins that a filter ever sees, and the F_ν that unit energy in each gives at each redshift."""
        first, stop = np.searchsorted(self.edges, curve.wavelength[[0, -1]] / (1 + self.z[[-1, 0]]))
        bins = slice(max(first - 1, 0), stop)
        observed = np.outer(1 + self.z, self.rest[bins])
        response = np.interp(observed, curve.wavelength, curve.value, left=0, right=0)
        if not response.any(axis=1).all():
            raise CubanzError(
                f"The filter of {curve.name} is narrower than the {STEP:.1%} in wavelength that can be resolved."
            )
        response *= observed / response.sum(axis=1, keepdims=True)
        forest = self._transmission[:, bins]
        response[:, : forest.shape[1]] *= forest
        return bins, response

    def binned(self, library: Sequence[Curve]) -> Templates:
        self._require_covered(library)
        changing = [curve for curve in library if curve.by_redshift]
        changes = [
            node
            for node in range(1, len(self.z) if changing else 0)
            if any(curve.at(self.z[node]) is not curve.at(self.z[node - 1]) for curve in changing)
        ]
        first, *later = (np.array([c.at(self.z[node]).binned(self.edges) for c in library]) for node in (0, *changes))
        names = tuple(curve.name for curve in library)
        ages = np.array([curve.age for curve in library])
        return Templates(names, first, ages, tuple(zip(changes, later, strict=True)))

    def _require_covered(self, library: Sequence[Curve]) -> None:
        """A spectrum that reaches Lyman α is taken as dark beyond its blue end."""
        for band in self.filters:
            blue, red = _covered_range(band)
            short = [c for c in library if c.wavelength[-1] * (1 + self.z[0]) < red]
            late = [c for c in library if c.wavelength[0] > max(blue / (1 + self.z[-1]), LYMAN_ALPHA)]
            if short or late:
                remedy = (
                    setting("z_min", round(float(red / min(c.wavelength[-1] for c in short)) - 0.995, 2))
                    if short
                    else setting("z_max", round(float(highest_covered([band], late)) - 0.005, 2))
                )
                raise CubanzError(
                    f"The templates {listed((c.name for c in short or late), 5)} do not cover the "
                    f"band {band.name} at every redshift of the grid. Leave the band out with {option('bands')}, "
                    f"choose other templates, or use {remedy}."
                )

    def fluxes(self, energy: np.ndarray) -> np.ndarray:
        """F_ν with shape (redshifts, spectra, bands), to a factor that is the same in every band."""
        return np.stack([response @ energy[:, bins].T for bins, response in self._responses], axis=2)

    def models(self, spectra: Templates, age_limit: bool) -> np.ndarray:
        fluxes = self.fluxes(spectra.energy)
        for first, energy in spectra.changes:
            fluxes[first:] = self.fluxes(energy)[first:]
        if age_limit and spectra.ages.any():
            fluxes[spectra.ages > age_of_universe(self.z)[:, None]] = 0
        return normalised(fluxes)


def normalised(fluxes: np.ndarray) -> np.ndarray:
    """Fluxes of shape (redshifts, templates, bands) in float32, each model scaled so that its brightest band is 1."""
    peak = fluxes.max(axis=2, keepdims=True)
    scaled = fluxes / np.where(peak > 0, peak, 1)
    return np.where(scaled > FAINTEST, scaled, 0).astype(np.float32)
