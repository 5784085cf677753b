"""A smooth density of galaxies in magnitude space: a mixture of Student t distributions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array

MOST_COMPONENTS = 16
GALAXIES_PER_BAND = 10  # for each component, so that its covariance is sound and describes no single galaxy
FREEDOM = 8  # tails heavy enough that a few wild measurements steer nothing
LEAST_WIDTH = 0.005  # magnitudes; no calibration is better
ROUNDS = 20
CONVERGED = 0.003  # in mean log likelihood; far below any gain that matters


@dataclass(frozen=True)
class Population:
    """Each component's share, its centre in each band, and its scale matrix. Magnitudes have a row for each band."""

    shares: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        require_array("the population's shares", self.shares, np.float64, None)
        require_array("the population's centres", self.centres, np.float64, len(self.shares), None)
        require_array("the population's scales", self.scales, np.float64, *self.centres.shape, self.centres.shape[1])
        require(0 < len(self.shares) <= MOST_COMPONENTS and self.shares.min() > 0, "its population is out of range")
        require(np.linalg.eigvalsh(self.scales).min() > 0, "its population has no width")

    @classmethod
    def fit(cls, magnitudes: np.ndarray, rng: np.random.Generator) -> Self:
        """By expectation-maximisation, from 2 GALAXIES_PER_BAND or more distinct galaxies for each band."""
        bands, rows = magnitudes.shape
        fewest = GALAXIES_PER_BAND * bands
        count = min(rows // (2 * fewest), MOST_COMPONENTS)
        floor = LEAST_WIDTH**2 * np.eye(bands)
        starts = np.ascontiguousarray(magnitudes.T[rng.choice(rows, count, replace=False)])
        found = cls(np.full(count, 1 / count), starts, np.tile(np.cov(magnitudes) / count + floor, (count, 1, 1)))
        for _ in range(ROUNDS):
            _, memberships, weights = found.expectation(magnitudes)
            members = memberships.sum(axis=1)
            kept = members >= fewest
            weights = weights[kept]
            centres = weights @ magnitudes.T / weights.sum(axis=1, keepdims=True)
            offsets = magnitudes - centres[:, :, None]
            scales = (offsets * weights[:, None]) @ offsets.swapaxes(1, 2) / members[kept, None, None]
            found = cls(members[kept] / members[kept].sum(), centres, scales + floor)
        return found

    def in_bands(self, bands: np.ndarray) -> Self:
        """The marginal density of the bands with these indices."""
        return type(self)(self.shares, self.centres[:, bands].copy(), self.scales[:, bands][:, :, bands].copy())

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """The magnitudes of random galaxies."""
        which = rng.choice(len(self.shares), rows, p=self.shares / self.shares.sum())
        noise = rng.standard_normal((self.centres.shape[1], rows)) / np.sqrt(rng.chisquare(FREEDOM, rows) / FREEDOM)
        return self.centres[which].T + np.einsum("gab,bg->ag", np.linalg.cholesky(self.scales)[which], noise)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """For each component, the triangular matrix that turns its scale matrix into the identity."""
        return np.linalg.inv(np.linalg.cholesky(self.scales))

    def _whitened(self, magnitudes: np.ndarray) -> np.ndarray:
        """The offsets from each centre in units of its scale, of shape (components, bands, galaxies)."""
        return self._whitening @ (magnitudes - self.centres[:, :, None])

    def _expectation(self, whitened: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `expectation`, from whitened offsets and with these shares, in the offsets' precision."""
        stretch = np.einsum("kbg,kbg->kg", whitened, whitened) + FREEDOM
        power = FREEDOM + whitened.shape[1]
        heights = np.log(shares * self._whitening.diagonal(axis1=1, axis2=2).prod(axis=1)).astype(whitened.dtype)
        logs = heights[:, None] - power / 2 * np.log(stretch / FREEDOM)
        highest = logs.max(axis=0)
        memberships = np.exp(logs - highest)
        total = memberships.sum(axis=0)
        memberships /= total
        return highest + np.log(total), memberships, memberships * power / stretch

    def expectation(self, magnitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each galaxy's log density, up to a constant; and its membership of, and weight in, each component."""
        return self._expectation(self._whitened(magnitudes), self.shares)

    def matched(self, magnitudes: np.ndarray, directions: np.ndarray) -> tuple[Self, np.ndarray]:
        """The population with the shares, and the shifts, that make `magnitudes - shifts` likeliest.

        The shifts are a sum of the rows of `directions`, of which there may be none. Free shares let a sample hold
        the kinds of galaxy in other proportions.
        """
        whitened = self._whitened(magnitudes).astype(np.float32)  # twice as fast, and ample for CONVERGED
        moves = self._whitening @ directions.T
        curvatures = moves.swapaxes(1, 2) @ moves
        shares = self.shares
        shifts = np.zeros(len(magnitudes))
        previous = -np.inf
        for _ in range(ROUNDS):
            logs, memberships, weights = self._expectation(whitened, shares)
            likelihood = logs.mean()
            if likelihood - previous < CONVERGED:
                break
            previous = likelihood
            shares = (memberships.sum(axis=1) + self.shares) / (len(logs) + 1)
            gradient = np.einsum("kbd,kb->d", moves, (whitened @ weights[:, :, None])[:, :, 0])
            step = np.linalg.solve(np.einsum("k,kab->ab", weights.sum(axis=1), curvatures), gradient)
            whitened -= (moves @ step).astype(np.float32)[:, :, None]
            shifts += step @ directions
        return replace(self, shares=shares), shifts
