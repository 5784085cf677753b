"""Ties a simulated population to real galaxies of known redshift: it corrects the spectra, and makes copies of them."""

from dataclasses import dataclass

import numpy as np

from ..photometry import MAG_PER_LOG, Spectra
from .population import KINDS, KNOTS, Z_STEP, Galaxies, Population, knot_weights, magnitude_bins
from .survey import limited_magnitudes

CANDIDATES = 200  # random spectra that each real galaxy is compared with
ERROR_FLOOR = 0.01  # magnitudes
DUST_SCATTER = 0.04  # in E(B-V); one value for both kinds, so that a galaxy's candidates share a covariance
# Priors on a correction, in magnitudes: its size at a knot, its step between knots, and each band's zero point.
KNOT_SIZE = 0.1
KNOT_STEP = 0.02
ZERO_POINT = 0.03
ITERATIONS = 8
OVER_RELAXATION = 1.5  # expectation-maximisation takes short steps
# A copy moves by about this in ln(1+z), and by at most this share of its redshift.
COPY_STEP = 0.08
COPY_SHARE = 0.4
COPY_DIMMING = 0.4  # the share of the change in distance modulus that its magnitude follows; surveys are flux-limited
COPY_SCATTER = 0.5  # magnitudes


def knot_precision() -> np.ndarray:
    """The inverse covariance of the prior on a correction at the KNOTS."""
    steps = np.diff(np.eye(len(KNOTS)), axis=0)
    return np.eye(len(KNOTS)) / KNOT_SIZE**2 + steps.T @ steps / KNOT_STEP**2


@dataclass(frozen=True)
class Posterior:
    """How well each real galaxy's candidates suit it. `trust` is low for a galaxy that none suits."""

    residuals: np.ndarray  # galaxy, candidate, band
    chances: np.ndarray  # galaxy, candidate
    trust: np.ndarray


class Anchors:
    """Real galaxies with redshifts, each with CANDIDATES spectra drawn from the population at its redshift."""

    def __init__(self, population: Population, spectra: Spectra, noise: np.ndarray, rng: np.random.Generator) -> None:
        photometry = spectra.photometry
        count = len(spectra)
        self.population = population
        self.nodes = population.grid.nodes(spectra.z)
        magnitudes = limited_magnitudes(photometry, population.reference, noise)
        known = np.isfinite(magnitudes)
        self.weights = spectra.weights * known
        self.magnitudes = np.where(known, magnitudes, 20)
        self.kinds = np.resize(KINDS, CANDIDATES)
        self.absolute = self.magnitudes[:, None] - population.distance_moduli[self.kinds, self.nodes[:, None]]
        shares = population.draw_shares(
            np.tile(self.kinds, count), spectra.z.repeat(CANDIDATES), self.absolute.ravel(), rng
        )
        self.shares = shares.reshape(count, CANDIDATES, -1)
        prior = population.probabilities[magnitude_bins(self.magnitudes)[:, None], self.kinds, self.nodes[:, None]]
        self._log_prior = np.log(prior + 1e-30)

        error = np.where(photometry.error.T > 0, photometry.error.T, noise)
        detected = 2 * error < photometry.flux.T  # a fainter flux has no Gaussian error in magnitudes
        flux = np.where(detected, photometry.flux.T, error)
        variance = (
            np.where(detected, (MAG_PER_LOG * error / flux) ** 2, 1e4) + ERROR_FLOOR**2 + population.band_scatter**2
        )
        self._freedom = np.maximum(detected.sum(axis=1) - 1, 1)
        self._shapes = population.deviation_shapes[self.nodes].astype(float)
        self._shapes[:, :, 0] *= DUST_SCATTER
        covariance = self._shapes @ self._shapes.swapaxes(1, 2) + 100  # the constant leaves the brightness free
        self.precision = np.linalg.inv(covariance + variance[:, :, None] * np.eye(len(photometry.bands)))
        models = np.maximum(self.shares @ population.basis_fluxes[self.nodes], 1e-8)
        residuals = MAG_PER_LOG * np.log(models / flux[:, None])
        weights = 1 / variance / (1 / variance).sum(axis=1, keepdims=True)
        self._residuals = (residuals - np.einsum("gcb,gb->gc", residuals, weights)[:, :, None]).astype(np.float32)

    def posterior(self) -> Posterior:
        """Under the population's present correction."""
        residuals = self._residuals - self.population.correction[self.nodes][:, None]
        chi2 = np.einsum("gcb,gcb->gc", residuals @ self.precision.astype(np.float32), residuals)
        logs = self._log_prior - chi2 / 2
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        reduced = (chances * chi2).sum(axis=1) / self._freedom
        return Posterior(residuals, chances, self.weights / np.maximum(reduced / 2, 1))

    def normal_equations(self, design: np.ndarray, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and vector of least squares for a further correction, whose `design` is (node, band, term)."""
        terms = design[self.nodes]
        weighted = (self.precision @ terms * posterior.trust[:, None, None]).reshape(-1, design.shape[2])
        mean = np.einsum("gc,gcb->gb", posterior.chances, posterior.residuals)
        return weighted.T @ terms.reshape(weighted.shape), weighted.T @ mean.ravel()

    def correct_population(self) -> None:
        """Adds to the population's correction a smooth function of rest wavelength, and a zero point for each band."""
        population = self.population
        start = population.correction
        nodes, bands = start.shape
        design = np.concatenate(
            [knot_weights(population.grid.rest), np.broadcast_to(np.eye(bands), (nodes, bands, bands))], axis=2
        )
        prior = np.eye(design.shape[2]) / ZERO_POINT**2
        prior[: len(KNOTS), : len(KNOTS)] = knot_precision()
        terms = np.zeros(len(prior))
        for _ in range(ITERATIONS):
            matrix, vector = self.normal_equations(design, self.posterior())
            terms += OVER_RELAXATION * np.linalg.solve(matrix + prior, vector - prior @ terms)
            population.correction = start + (design @ terms).astype(np.float32)

    def copies(self, count: int, rng: np.random.Generator) -> tuple[Galaxies, np.ndarray]:
        """Galaxies with the spectra of real ones, at other redshifts and magnitudes; and each one's original."""
        population = self.population
        posterior = self.posterior()
        trust = posterior.trust.astype(float) + 1e-12
        originals = rng.choice(len(trust), count, p=trust / trust.sum())
        picks = np.searchsorted(np.cumsum(posterior.chances), originals + rng.random(count)) - originals * CANDIDATES
        picks = picks.clip(0, CANDIDATES - 1)
        # What the candidate leaves unexplained goes into dust and waves, drawn from their Gaussian posterior.
        gain = self._shapes.swapaxes(1, 2) @ self.precision
        root = np.linalg.cholesky(1.001 * np.eye(gain.shape[1]) - gain @ self._shapes)
        deviations = np.einsum("gkb,gb->gk", gain[originals], posterior.residuals[originals, picks])
        deviations += np.einsum("gkl,gl->gk", root[originals], rng.standard_normal(deviations.shape))
        deviations[:, 0] *= DUST_SCATTER
        old = self.nodes[originals]
        steps = np.minimum(COPY_STEP, COPY_SHARE * population.grid.z[old]) / Z_STEP * rng.standard_normal(count)
        nodes = np.minimum(np.abs(old + np.rint(steps).astype(np.intp)), len(population.grid.z) - 1)
        kinds = self.kinds[picks]
        dimming = population.distance_moduli[kinds, nodes] - population.distance_moduli[kinds, old]
        galaxies = Galaxies(
            magnitudes=self.magnitudes[originals] + COPY_DIMMING * dimming + COPY_SCATTER * rng.standard_normal(count),
            nodes=nodes,
            shares=self.shares[originals, picks],
            deviations=deviations.astype(np.float32),
        )
        return galaxies, originals
