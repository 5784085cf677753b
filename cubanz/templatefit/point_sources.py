"""Fits stars and quasars to each object, and flags those that are more likely one of them than a galaxy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._util.model_checks import require, require_array
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK
from ..photometry import AB_ZERO_POINT
from ..results import Flag, flag_bits
from ..sed.curves import Curve
from ..sed.stars import quasar_fluxes, star_fluxes

POINT_SOURCE_COLUMNS = {
    "chi2_star": "Least chi-square of a star or brown dwarf, not reduced",
    "chi2_qso": "Least chi-square of a quasar at any redshift, not reduced",
}
SPECTRUM_ERROR = 0.03  # of the flux: a real star lies between the bundled ones, and is a little reddened
NODES = 3  # the fewest that the compiled fitter's grid can have; the spectra are dealt out among them
# The flag's rule, chosen on the training sets of SDSS's classes, DC2 and JWST.
GALAXY_SHARE = 0.5  # where nothing fits, as in a blend, a point source must halve the galaxy's χ²
FURTHER_PARAMETERS = (0, 0, 0, 0, 1.5, 3)  # that count against a galaxy's fit, for 0 to 5 or more observed bands
COLOUR_RANGE = 0.1  # of the flux: about how far each of a galaxy's further parameters can move a band
EQUAL_COUNTS = 19.0  # the magnitude at which stars are as common as galaxies, away from the Galactic plane
RARITY_PER_MAG = 0.8  # in χ², which is twice the log of the odds
MOST_RARITY = 6.0  # in χ²: one object in twenty
QUASAR_RARITY = 2.0  # in χ², beyond a star's


def point_source_sigma(flux: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The errors with which stars and quasars are fitted, from those of the photometry."""
    return np.sqrt(sigma**2 + (np.float32(SPECTRUM_ERROR) * np.maximum(flux, 0)) ** 2)


def allowance(flux: np.ndarray, sigma: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """How much higher each object's χ² may be as a star than as a galaxy, for the two to be equally likely.

    A sum of galaxy spectra at a free redshift fits almost anything, which counts against it as far as the photometry
    is precise. Stars grow rarer than galaxies at faint magnitudes, where the allowance is therefore negative.
    `observed` is each object's count of bands.
    """
    signal = np.nansum((flux / sigma) ** 2, axis=0)
    brightest = AB_ZERO_POINT - 2.5 * np.log10(np.fmax.reduce(flux, axis=0, initial=1e-9))
    rarity = np.clip(RARITY_PER_MAG * (brightest - EQUAL_COUNTS), 0, MOST_RARITY)
    further = np.take(FURTHER_PARAMETERS, observed, mode="clip")
    return further / 2 * np.log1p(COLOUR_RANGE**2 * signal) - rarity


@dataclass(frozen=True)
class PointSources:
    """The fluxes of stars and of quasars in a model's bands, each of shape (spectra, bands)."""

    stars: np.ndarray
    quasars: np.ndarray

    def __post_init__(self) -> None:
        require_array("the stars", self.stars, np.float32, None, None)
        require_array("the quasars", self.quasars, np.float32, None, self.stars.shape[1])
        require(len(self.stars) and len(self.quasars), "it has no stars or no quasars")

    @classmethod
    def of(cls, filters: Sequence[Curve], ab_offsets: Sequence[float]) -> Self:
        """The bundled spectra, through these filters."""
        return cls(stars=star_fluxes(filters, ab_offsets), quasars=quasar_fluxes(filters, ab_offsets))

    @cached_property
    def _fitters(self) -> list[Any]:
        nodes = np.arange(NODES, dtype=np.float32)
        grids = (np.resize(f, (NODES, -(-len(f) // NODES), f.shape[1])) for f in (self.stars, self.quasars))
        return [
            kernels.Fitter(nodes, grid, None, None, None, 0, combine=False, posterior=False, refine=False)
            for grid in grids
        ]

    def estimate(self, flux: np.ndarray, sigma: np.ndarray, galaxy_chi2: np.ndarray) -> tuple[Chunk, np.ndarray]:
        """POINT_SOURCE_COLUMNS, and the flags. `flux` and `sigma` are (bands, objects), with NaN if unobserved."""
        sigma = point_source_sigma(flux, sigma)
        no_priors = np.zeros(-(-flux.shape[1] // BLOCK), np.int32)
        chi2 = kernels.FIT_PLANES.index("chi2")
        star, quasar = (fitter.fit(flux, sigma, no_priors)[1][chi2] for fitter in self._fitters)
        observed = (flux == flux).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            allowed = allowance(flux, sigma, observed)
        to_beat = GALAXY_SHARE * galaxy_chi2
        likelier = star < to_beat + allowed
        # A quasar at a free redshift mimics any break, so it must also fit well: within its degrees of freedom.
        likelier |= quasar + QUASAR_RARITY < np.minimum(to_beat, observed - 2) + allowed
        return {"chi2_star": star, "chi2_qso": quasar}, flag_bits(likelier, Flag.POINT_SOURCE | Flag.OUTSIDE_COVERAGE)
