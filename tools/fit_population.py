"""Fits the simulated population's parameters to catalogues with spectra, and writes cubanz/data/population.json.

Usage: python tools/fit_population.py CATALOG=FILTERS ...

cubanz/data/README.md names the catalogues. The fit is stochastic expectation-maximisation from START.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.learning.inputs import typical_noise
from cubanz.photometry import Spectra
from cubanz.sed.anchoring import Anchors, knot_precision
from cubanz.sed.filters import load_filters
from cubanz.sed.population import BASES, KINDS, KNOTS, BasisParameters, Population, knot_weights, share_terms
from cubanz.sed.simulation import Simulation

ROWS = 1200  # of each catalogue, so that all count alike
ITERATIONS = 15
PRIOR_WIDTH = 0.35  # of each log concentration about START
OVER_RELAXATION = 1.8
CORRECTION_WEIGHT = 0.2  # a survey's own zero points are not fitted, so its galaxies do not count as independent
# For each basis, and for blue and then red galaxies: concentrations at z = 0, and their logs' slopes in ln(1+z). They
# were set from the spectra's colours, so that galaxies are younger at higher redshift.
START = {
    "kcorrect": (
        ([0.15, 0.9, 1, 0.6, 1], [-0.5, 0.5, 0, -1, 0]),
        ([0.3, 0.05, 0.1, 5, 0.1], [-0.5, 0, 1, -0.5, 1.5]),
    ),
    "fsps": (
        (
            [0.3, 0.3, 0.3, 0.2, 0.1, 0.03, 0.3, 0.3, 0.3, 0.2, 0.1, 0.03, 0.1, 0.3, 0.2, 0.3],
            [0, -0.5, -0.7, -1, -1, -0.5, 0.6, 0.3, 0, 0, -0.3, -0.3, 1.5, -0.5, -1, 0],
        ),
        (
            [0.05, 0.1, 0.5, 1, 0.5, 0.03, 0.02, 0.02, 0.02, 0.03, 0.05, 0.02, 0.01, 0.1, 2, 0.05],
            [1, 1.5, 0.7, -0.5, -0.5, 0, 0, 0, 0, 0, 0, 0, 0, 1, -0.5, 1],
        ),
    ),
}


def best_dirichlet(start: np.ndarray, terms: np.ndarray, weights: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """The log concentrations that make galaxies with these weights, and weighted sums of log shares, likeliest."""

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = flat.reshape(start.shape) - start
        concentrations = np.exp(terms @ flat.reshape(start.shape))
        total = concentrations.sum(axis=1)
        likelihood = (
            weights @ (gammaln(total) - gammaln(concentrations).sum(axis=1)) + (concentrations * log_shares).sum()
        )
        slopes = concentrations * (weights[:, None] * (digamma(total)[:, None] - digamma(concentrations)) + log_shares)
        return (offsets**2).sum() / 2 / PRIOR_WIDTH**2 - likelihood, (
            offsets / PRIOR_WIDTH**2 - terms.T @ slopes
        ).ravel()

    return minimize(cost, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(start.shape)


def fit(basis: str, surveys: list[tuple[Simulation, Spectra]], rng: np.random.Generator) -> BasisParameters:
    start = np.array([[np.log(shares), slopes, np.zeros(len(shares))] for shares, slopes in START[basis]])
    logs = start.copy()
    correction = np.zeros(len(KNOTS))
    for _ in range(ITERATIONS):
        matrix = knot_precision()
        vector = -matrix @ correction
        statistics: list[list[tuple[np.ndarray, ...]]] = [[] for _ in KINDS]
        for simulation, spectra in surveys:
            parameters = BasisParameters(logs.astype(np.float32), correction)
            population = Population(simulation.grid, basis, parameters, simulation.survey.reference, rng)
            anchors = Anchors(population, spectra, simulation.survey.noise, rng)
            posterior = anchors.posterior()
            own_matrix, own_vector = anchors.normal_equations(knot_weights(simulation.grid.rest), posterior)
            matrix += CORRECTION_WEIGHT * own_matrix
            vector += CORRECTION_WEIGHT * own_vector
            for kind in KINDS:
                chances = posterior.chances * posterior.trust[:, None] * (anchors.kinds == kind)
                log_shares = np.einsum("gc,gct->gt", chances, np.log(np.maximum(anchors.shares, 1e-20)))
                statistics[kind].append(
                    (share_terms(spectra.z, anchors.absolute[:, kind]), chances.sum(axis=1), log_shares)
                )
        correction += np.linalg.solve(matrix, vector)
        for kind in KINDS:
            terms, weights, log_shares = (
                np.concatenate(part, dtype=float) for part in zip(*statistics[kind], strict=True)
            )
            logs[kind] += OVER_RELAXATION * (best_dirichlet(start[kind], terms, weights, log_shares) - logs[kind])
    return BasisParameters(logs, correction)


def main(arguments: list[str]) -> None:
    rng = np.random.default_rng(0)
    surveys = []
    for catalog, _, filters in (argument.partition("=") for argument in arguments):
        sample = read_sample(catalog, ColumnOptions())
        spectra = sample.spectra_in(sample.training_rows(ROWS))
        spectra = spectra.take(rng.permutation(len(spectra))[:ROWS])
        photometry = spectra.photometry
        curves = load_filters(filters, photometry.bands)
        surveys.append((Simulation.of(photometry, typical_noise(photometry), curves, rng, spectra.z), spectra))
    fitted = {
        basis: {name: array.round(3).tolist() for name, array in vars(fit(basis, surveys, rng)).items()}
        for basis in BASES
    }
    (Path(__file__).parents[1] / "cubanz" / "data" / "population.json").write_text(json.dumps(fitted) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
