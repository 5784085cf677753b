"""Finds a catalogue whose zero points differ from those of a model's spectra.

A shift is reported only if it makes the catalogue's colours much likelier, and about as likely as the spectra's own.
The limits were chosen on splits of six training sets, with shifted bands and cuts in redshift, magnitude and colour.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._util.messages import warn
from .._util.model_checks import require, require_array
from ..errors import CubanzError, listed, option
from ..photometry import MAG_PER_LOG, Photometry, Spectra
from .cells import first_rows
from .density import GALAXIES_PER_BAND, Population

FITTED_ROWS = 3000  # more do not sharpen 16 components
SAMPLED_ROWS = 4000  # of a catalogue, so that enough are left if most are fainter than the spectra
CHECKED_ROWS = 300  # enough to measure a shift to a few millimagnitudes
FEWEST_ROWS = 100  # with fewer, chance gains come near LEAST_GAIN
DRAWN_ROWS = 800  # enough for a mean log likelihood to 0.1 in each of the magnitude bins
MAGNITUDE_BINS = 5
LEAST_SLOPE = 0.85  # a signal-to-noise ratio of 3; below it, a change of depth looks like a change of zero point
# Gains are in mean log likelihood. Galaxies of another kind are also made likelier by a shift, but by a large one along
# the colour locus, which gains little for its size.
LEAST_GAIN = 0.3
GAIN_PER_MAGNITUDE = 12
SMALL_SHIFT = 0.06  # magnitudes; up to this, LEAST_GAIN is enough
MOST_MISFIT = 0.35  # left after the shift, beyond the spectra's own
LEAST_NAMED = 0.02  # magnitudes; where several bands are free, their shifts are no surer than this


def _magnitudes(flux: np.ndarray, softening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Asinh magnitudes, and how fast each changes with its band's zero point."""
    scaled = flux / (2 * softening[:, None].astype(float))
    return -MAG_PER_LOG * np.arcsinh(scaled), scaled / np.hypot(1, scaled)


def _usual_bands(flux: np.ndarray) -> np.ndarray:
    """The indices of the bands that most of these galaxies have."""
    return np.flatnonzero(2 * np.isfinite(flux).sum(axis=1) > flux.shape[1])


@dataclass(frozen=True)
class _Match:
    """A sample's likeliest shifts, the mean log likelihood of its colours after them, and the population used."""

    shifts: np.ndarray
    likelihood: float
    population: Population


@dataclass(frozen=True)
class _Comparison:
    """Some of a catalogue's galaxies, and the spectra's population in the same bands."""

    bands: list[str]
    magnitudes: np.ndarray
    slopes: np.ndarray
    reference: int
    population: Population

    def _likelihoods(self, population: Population, magnitudes: np.ndarray) -> np.ndarray:
        """Each galaxy's log density, given its magnitude in the reference band."""
        alone = np.array([self.reference])
        return population.expectation(magnitudes)[0] - population.in_bands(alone).expectation(magnitudes[alone])[0]

    def match(self, free: list[int]) -> _Match:
        """With the zero points of these bands free. Only colours change: the reference magnitude stays as it is."""
        directions = np.eye(len(self.bands))[free]
        directions -= directions[:, [self.reference]]
        population, shifts = self.population.matched(self.magnitudes, directions)
        likelihoods = self._likelihoods(population, self.magnitudes - shifts[:, None])
        return _Match(shifts - np.median(shifts), float(likelihoods.mean()), population)  # most bands are right

    def gain(self, match: _Match) -> float:
        """How much likelier its shifts make these colours, in the population that was matched with them."""
        return match.likelihood - float(self._likelihoods(match.population, self.magnitudes).mean())

    def misfit(self, match: _Match) -> float:
        """How much less likely these colours are than the population's own at these magnitudes."""
        drawn = match.population.draw(DRAWN_ROWS, np.random.default_rng(0))
        drawn = drawn[:, np.argsort(drawn[self.reference])]
        magnitudes = drawn[self.reference].reshape(MAGNITUDE_BINS, -1).mean(axis=1)
        likelihoods = self._likelihoods(match.population, drawn).reshape(MAGNITUDE_BINS, -1).mean(axis=1)
        return float(np.interp(self.magnitudes[self.reference], magnitudes, likelihoods).mean()) - match.likelihood


@dataclass(frozen=True)
class ZeroPoints:
    """The density of the spectra in those of the model's bands that `bands` names.

    Colours are judged at a fixed magnitude in the band numbered `reference`, between `brightest` and `faintest`.
    `misfit` is that of the spectra themselves.
    """

    bands: tuple[str, ...]
    softening: np.ndarray
    population: Population
    reference: int
    brightest: float
    faintest: float
    misfit: float

    def __post_init__(self) -> None:
        require_array("the zero points' softening", self.softening, np.float32, len(self.bands))
        require(
            0 <= self.reference < len(self.bands) == self.population.centres.shape[1] and self.softening.min() > 0,
            "its zero points are out of range",
        )

    @classmethod
    def fit(cls, spectra: Spectra, held_out: Photometry, softening: np.ndarray, seed: int) -> Self | None:
        """From spectra in random order. None if too few have the same bands.

        The misfit is the larger of two: that of the spectra which were fitted, and that of the rest with `held_out`.
        """
        photometry = spectra.photometry.take(np.sort(first_rows(spectra)))
        used = _usual_bands(photometry.flux)
        flux = photometry.flux[used]
        flux, spare = np.hsplit(flux[:, np.isfinite(flux).all(axis=0)], [FITTED_ROWS])
        if len(used) < 3 or flux.shape[1] < max(FEWEST_ROWS, 2 * GALAXIES_PER_BAND * len(used)):
            return None
        magnitudes = _magnitudes(flux, softening[used])[0]
        reference = int(np.median(magnitudes, axis=1).argmin())  # the band with the highest signal-to-noise ratio
        brightest, faintest = np.percentile(magnitudes[reference], [2, 95]).round(1).tolist()
        population = Population.fit(magnitudes, np.random.default_rng([seed, 2]))
        bands = tuple(photometry.bands[at] for at in used)
        found = cls(bands, softening[used], population, reference, brightest, faintest, 0.0)
        unfitted = np.hstack([held_out.flux[used], spare])[:, :SAMPLED_ROWS]
        samples = filter(None, map(found._comparison, (flux, unfitted)))
        misfits = [sample.misfit(sample.match([])) for sample in samples]
        return replace(found, misfit=round(max(misfits), 2)) if misfits else None

    def _comparison(self, flux: np.ndarray) -> _Comparison | None:
        """Of the brighter of these galaxies, whose colours tell most. None if too few are as bright as the spectra."""
        magnitudes, slopes = _magnitudes(flux, self.softening)
        references = magnitudes[self.reference]
        within = (references > self.brightest) & (references < self.faintest)
        rows = np.flatnonzero(within & np.isfinite(flux[_usual_bands(flux)]).all(axis=0))
        if len(rows) < FEWEST_ROWS:
            return None
        rows = rows[np.argsort(references[rows])][: max(len(rows) // 3, 2 * FEWEST_ROWS)]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), CHECKED_ROWS)).astype(int)]
        slopes = slopes[:, rows].mean(axis=1)
        used = np.flatnonzero(slopes > LEAST_SLOPE)
        if len(used) < 3 or self.reference not in used:
            return None
        return _Comparison(
            [self.bands[at] for at in used],
            magnitudes[used][:, rows],
            slopes[used],
            used.tolist().index(self.reference),
            self.population if len(used) == len(self.bands) else self.population.in_bands(used),
        )

    def shifts(self, flux: np.ndarray, bands: tuple[str, ...]) -> dict[str, float]:
        """How many magnitudes too faint each shifted band is. Empty unless a plain shift explains these galaxies.

        `flux` is a random sample of a catalogue, with a row for each of the model's `bands`.
        """
        sample = self._comparison(flux[[bands.index(band) for band in self.bands]])
        if sample is None:
            return {}
        every = range(len(sample.bands))
        several = sample.match([band for band in every if band != sample.reference])
        if sample.gain(several) < LEAST_GAIN / 2:  # the usual case; fitting the shares again would only lessen it
            return {}
        unshifted = sample.match([])
        if several.likelihood - unshifted.likelihood < LEAST_GAIN:  # then no one band gains enough either
            return {}
        single = max((sample.match([band]) for band in every), key=lambda match: match.likelihood)
        best = several if several.likelihood - single.likelihood > LEAST_GAIN / 2 else single
        needed = LEAST_GAIN + GAIN_PER_MAGNITUDE * max(np.ptp(best.shifts) - SMALL_SHIFT, 0)
        if best.likelihood - unshifted.likelihood < needed or sample.misfit(best) - self.misfit > MOST_MISFIT:
            return {}
        shifts = best.shifts / sample.slopes
        named = np.abs(shifts) >= min(LEAST_NAMED, np.abs(shifts).max())
        return {sample.bands[at]: float(shifts[at]) for at in np.flatnonzero(named)}

    def _complaint(self, flux: np.ndarray, bands: tuple[str, ...]) -> str | None:
        """What to tell the user about any `shifts` of these fluxes."""
        if not (shifts := self.shifts(flux, bands)):
            return None
        found = listed(
            f"{band} is {abs(shift):.3f} mag too {'faint' if shift > 0 else 'bright'}" for band, shift in shifts.items()
        )
        remedy = listed(f"{-shift:+.3f} to its {band} magnitudes" for band, shift in shifts.items())
        return (
            f"This catalogue's zero points seem to differ from the training set's: {found}. That biases the redshifts, "
            f"and no error allows for it. Add {remedy}, or train on spectra with this catalogue's own photometry. "
            f"A band's offset in a file for {option('layout')} adds it; `cubanz info --write-layout` drafts the file."
        )

    def warn_if_shifted(self, flux: np.ndarray, bands: tuple[str, ...]) -> None:
        if complaint := self._complaint(flux, bands):
            warn(complaint)

    def require_same(self, photometry: Photometry, allow_mismatch: bool) -> None:
        """Stops if the zero points of this sample differ. With `allow_mismatch` it only warns."""
        if allow_mismatch:
            self.warn_if_shifted(photometry.flux, photometry.bands)
        elif complaint := self._complaint(photometry.flux, photometry.bands):
            raise CubanzError(
                f"{complaint} If its galaxies truly have other colours, pass {option('allow_mismatch', True)}."
            )
