"""A simulation of one catalogue: several populations, each as that catalogue would see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..photometry import Photometry, Spectra
from .curves import Curve
from .filters import mean_wavelengths
from .population import BASES, BasisFluxes, BasisParameters, Population
from .redshift_range import HIGHEST_KNOWN, highest_redshift
from .survey import Survey

RANGE_MARGIN = 1.5  # some simulated galaxies are fainter than the catalogue's, and so further
LEAST_Z_MAX = 2.0
# Populations take the bases in turn, and each pair the next of these: its variety, and its share of the bundled
# correction. The first pair is as fitted. The second allows for a survey unlike those that were fitted.
VARIANTS = ((1.0, 1.0), (1.5, 0.5))


@dataclass(frozen=True)
class Simulation:
    """The bases through a catalogue's filters, and its depth."""

    grid: BasisFluxes
    survey: Survey

    @classmethod
    def of(
        cls,
        photometry: Photometry,
        noise: np.ndarray,
        filters: Sequence[Curve],
        rng: np.random.Generator,
        redshifts: np.ndarray | None = None,
        ab_offsets: Sequence[float] = (),
    ) -> Self:
        """For the catalogue of which `photometry` is a sample.

        `noise` is each band's typical error, which is only a first guess if the catalogue has no errors. The
        simulation reaches beyond any known `redshifts`. `ab_offsets` put the catalogue's bands on the AB system.
        """
        wanted = highest_redshift(
            photometry, mean_wavelengths(filters), np.empty(0) if redshifts is None else redshifts
        )
        z_max = min(max(RANGE_MARGIN * wanted, LEAST_Z_MAX), HIGHEST_KNOWN)
        found = cls(BasisFluxes.of(filters, z_max, ab_offsets), Survey.of(photometry, noise))
        if photometry.has_errors:
            return found
        return replace(found, survey=found.survey.with_fitted_noise(found.population(1, rng), rng))

    def population(self, number: int, rng: np.random.Generator) -> Population:
        """The population with this number. Neighbouring numbers differ in their basis."""
        variant, which = divmod(number, len(BASES))
        variety, share = VARIANTS[variant % len(VARIANTS)]
        parameters = BasisParameters.bundled(BASES[which])
        parameters = replace(parameters, correction=share * parameters.correction)
        return Population(self.grid, BASES[which], parameters, self.survey.reference, rng, variety)

    def galaxies(self, count: int, rng: np.random.Generator) -> Spectra:
        """About `count` random galaxies from all the populations, with their true redshifts."""
        populations = [self.population(number, rng) for number in range(len(BASES) * len(VARIANTS))]
        parts = [self.survey.simulate(population, -(-count // len(populations)), rng) for population in populations]
        return Spectra.join(parts)
