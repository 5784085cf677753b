"""What a template model learns from spectra. Each step is kept only if held-out galaxies improve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._util.messages import log, progress, warn
from .._util.threads import Pool, slices
from ..learning.calibration import widening
from ..pdfs.grids import Grids
from ..photometry import MAG_PER_LOG, Photometry, Spectra
from ..sed import priors
from ..sed.synthetic import Telescope, Templates, normalised
from .model import Fit, reference_magnitudes

MOST_VALUES = 30_000_000  # galaxies × templates × bands, held at once
WORST_MISS = 0.3  # in (z_phot - z) / (1 + z); a worse one counts no more
LEAST_GAIN = 0.02
REPAIR_STEP = 0.025  # in ln(wavelength)
REPAIR_STRENGTHS = (0.003, 0.03, 0.3)


def scaled_fits(flux: np.ndarray, weight: np.ndarray, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each template's amplitude, and its likelihood relative to the galaxy's best. The last axis is the bands'."""
    cross = np.maximum(np.einsum("...tb,...b->...t", models, flux * weight), 0)
    amplitude = cross / (np.einsum("...tb,...b->...t", models * models, weight) + 1e-300)
    gain = amplitude * cross
    return amplitude, np.exp((gain - gain.max(axis=-1, keepdims=True)) / 2)


def weighted(fit: Fit, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
    """Fluxes and inverse variances, a row for each galaxy, with zeros where a band is unobserved."""
    return np.nan_to_num(photometry.flux.T.astype(float)), np.nan_to_num(
        fit.noise.sigma(photometry).T.astype(float) ** -2
    )


def consistent_prior(fit: Fit, photometry: Photometry) -> priors.Prior:
    """Iterated on as many of these galaxies as fit in memory."""
    photometry = photometry.take(slice(max(MOST_VALUES // 4 // fit.allowed.size, 100)))
    if fit.combine:
        likelihoods = replace(fit, prior=None).run(photometry)[0].densities
    else:
        likelihoods = scaled_fits(
            *weighted(fit, photometry), fit.models.reshape(-1, fit.models.shape[2]).astype(float)
        )[1]
    return priors.self_consistent(fit.z.astype(float), (likelihoods + 1e-20).astype(np.float32), fit.allowed)


@dataclass(frozen=True)
class AtTruth:
    """Fits at the spectroscopic redshifts. A galaxy that no template suits has less `trust`."""

    nodes: np.ndarray
    flux: np.ndarray
    weight: np.ndarray
    model: np.ndarray
    shares: np.ndarray  # of each template
    trust: np.ndarray

    @classmethod
    def of(cls, fit: Fit, spectra: Spectra) -> "AtTruth":
        nodes = np.searchsorted((fit.z[1:] + fit.z[:-1]) / 2, spectra.z)
        (flux, weight), models = weighted(fit, spectra.photometry), fit.models[nodes].astype(float)
        if fit.combine:
            from scipy.optimize import nnls

            root = np.sqrt(weight)
            scale = root.max(axis=1)
            mixes = [
                nnls(m.T * r[:, None] / s, f * r, maxiter=1000)[0] / s
                for m, f, r, s in zip(models, flux, root, scale, strict=True)
            ]
            model, shares = np.einsum("nt,ntb->nb", mixes, models), np.ones((len(flux), 1))
        else:
            amplitude, likelihood = scaled_fits(flux, weight, models)
            best = np.arange(len(flux)), likelihood.argmax(axis=1)
            model, shares = amplitude[best][:, None] * models[best], likelihood / likelihood.sum(axis=1, keepdims=True)
        chi2 = (weight * (flux - model) ** 2).sum(axis=1)
        return cls(nodes, flux, weight, model, shares, spectra.weights / (1 + chi2 / (3 * np.median(chi2) + 1)))


@dataclass
class Tutor:
    fit: Fit
    telescope: Telescope
    templates: Templates
    training: Spectra
    held_out: Spectra
    pool: Pool

    def __post_init__(self) -> None:
        inside = np.flatnonzero((self.training.z >= self.fit.z[0]) & (self.training.z <= self.fit.z[-1]))
        if len(inside) < 0.9 * len(self.training):
            warn(
                "%.0f%% of the spectra lie outside the redshift grid. Widen it with z_min and z_max.",
                100 - 100 * len(inside) / len(self.training),
            )
        self.training = self.training.take(
            inside[: min(MOST_VALUES // 2 // self.fit.models[0].size, 5000 if self.fit.combine else 20_000)]
        )
        self._misses = self._judge(self.fit)

    def _runs(self, fit: Fit) -> list[Any]:
        return self.pool.map(
            lambda rows: fit.run(self.held_out.photometry.take(rows)), slices(len(self.held_out), 1024)
        )

    def _judge(self, fit: Fit) -> np.ndarray:
        z_phot, z = np.concatenate([planes["z_phot"] for _, planes in self._runs(fit)]), self.held_out.z
        return self.held_out.weights * np.minimum(np.abs(z_phot - z) / (1 + z), WORST_MISS)

    def consider(self, step: str, candidates: Iterable[Fit]) -> None:
        """Keeps the best candidate if it gains more than its own noise."""
        verdict = "not kept: too few spectra lie on the grid"
        if len(self.training) >= 10:
            misses, best = min(((self._judge(fit), fit) for fit in candidates), key=lambda pair: pair[0].mean())
            gains = self._misses - misses
            kept = gains.mean() > max(gains.std() / np.sqrt(len(gains)), LEAST_GAIN * misses.mean())
            verdict = f"{'kept' if kept else 'not kept'}: mean miss {self._misses.mean():.4f} → {misses.mean():.4f}"
            self.fit, self._misses = (best, misses) if kept else (self.fit, self._misses)
        self._record(step, verdict)

    def _record(self, step: str, verdict: str) -> None:
        log.info("Learning %s: %s.", step.replace("_", " "), verdict)
        self.fit = replace(self.fit, facts=self.fit.facts | {step: verdict})

    def scatter(self) -> Iterator[Fit]:
        """Each band's extra error, as the share of the flux and the constant that best explain its residuals."""
        fit, stated = self.fit, np.nan_to_num(self.training.photometry.error.T.astype(float)) ** 2
        shares, constants = np.geomspace(0.02, 0.7, 12)[:, None, None], np.r_[0, np.geomspace(0.01, 2, 11)][:, None]
        for _ in range(3):
            at, found = AtTruth.of(fit, self.training.take(slice(3000))), []
            # The fit absorbs a part of each residual: most in the bands that weigh most.
            pull = at.weight * at.model**2
            residual = (at.flux - at.model) ** 2 / np.maximum(
                1 - pull / (pull.sum(axis=1, keepdims=True) + 1e-300), 0.3
            )
            for band, seen in enumerate(at.weight.T > 0):
                typical = np.median(np.abs(at.flux[seen, band])) if seen.any() else 0
                variance = (
                    stated[: len(seen)][seen, band]
                    + (shares * at.model[seen, band]) ** 2
                    + (constants * typical) ** 2
                    + 1e-30
                )
                cost = (np.log(variance) + 5 * np.log1p(residual[seen, band] / (4 * variance))).sum(
                    axis=2
                )  # Student's t
                row, column = np.unravel_index(cost.argmin(), cost.shape)
                found.append((shares[row, 0, 0], constants[column, 0] * typical))
            share, constant = np.array(found, np.float32).T.copy()
            fit = replace(fit, noise=replace(fit.noise, share=share, constant=constant))
        yield fit

    def zero_points(self) -> Iterator[Fit]:
        fit, total = self.fit, np.ones(self.fit.models.shape[2])
        for _ in range(4):
            at = AtTruth.of(fit, self.training)
            weight = at.weight * at.trust[:, None] * at.model
            ratio = np.clip(((weight * at.flux).sum(axis=0) + 1) / ((weight * at.model).sum(axis=0) + 1), 0.5, 2)
            total *= ratio
            offsets = ", ".join(f"{offset:+.3f}" for offset in MAG_PER_LOG * np.log(total / np.median(total)))
            fit = replace(fit, models=normalised(fit.models * ratio), facts=fit.facts | {"zero_point_offsets": offsets})
        yield fit

    def repair(self, settings: Any) -> Iterator[Fit]:
        """Multiplies each template by a smooth function of rest wavelength, with one function for each redshift bin."""
        rest = np.log(self.telescope.rest)
        knots = np.linspace(rest[0], rest[-1], int((rest[-1] - rest[0]) / REPAIR_STEP) + 2)
        hats = np.maximum(1 - np.abs(rest - knots[:, None]) / (knots[1] - knots[0]), 0)
        roughness = np.diff(np.eye(len(knots)), axis=0)
        ridge, rough = np.eye(len(knots)), roughness.T @ roughness
        bins = np.minimum(
            ((self.fit.z - self.fit.z[0]) / np.ptp(self.fit.z) * settings.repair_bins).astype(int),
            settings.repair_bins - 1,
        )
        fits = dict.fromkeys(REPAIR_STRENGTHS, self.fit)
        changes = np.zeros((len(fits), len(self.fit.names), settings.repair_bins, len(knots)))
        for _ in range(settings.repair):
            truths, models = (
                [AtTruth.of(fit, self.training) for fit in fits.values()],
                [self.fit.models.astype(float) for _ in fits],
            )
            for t, energy in enumerate(self.templates.energy):
                response = self.telescope.fluxes(hats * energy)
                response /= response.sum(axis=1, keepdims=True) + 1e-300
                for strength, at, change, model in zip(fits, truths, changes[:, t], models, strict=True):
                    for b in range(settings.repair_bins):
                        matrix, pull = _normal_equations(
                            at, (at.shares.argmax(axis=1) == t) & (bins[at.nodes] == b), response
                        )
                        penalty = ridge / settings.pliantness**2 + rough / settings.rho**2
                        penalty += strength * matrix.diagonal().max() * (0.1 * ridge + 3 * rough)
                        change[b] += np.linalg.solve(matrix + penalty, pull - penalty @ change[b])
                    model[:, t] *= np.exp(np.einsum("zkb,zk->zb", response, change[bins]).clip(-3, 3))
            fits = {
                strength: replace(self.fit, models=normalised(model))
                for strength, model in zip(fits, models, strict=True)
            }
        for fit in fits.values():
            names = tuple(f"{name} repaired" for name in fit.names)
            yield _together(self.fit, fit, names) if settings.keep_originals else replace(fit, names=names)

    def prior(self, band: int) -> Iterator[Fit]:
        fit, at = self.fit, AtTruth.of(self.fit, self.training)
        magnitudes, shares = (
            reference_magnitudes(self.training.photometry, band),
            at.shares * self.training.weights[:, None],
        )
        yield replace(fit, prior=priors.learnt(fit.z.astype(float), at.nodes, shares, magnitudes, fit.allowed, band))

    def calibrate(self, truth: Spectra) -> None:
        pdfs = Grids.join([pdfs for pdfs, _ in self._runs(self.fit)])
        factor = widening(pdfs, truth)
        before, after = (
            np.average(np.abs(p.pit(truth.z) - 0.5) < 0.34, weights=truth.weights) for p in (pdfs, pdfs.widened(factor))
        )
        kept = abs(after - 0.68) < abs(before - 0.68)
        self.fit = replace(self.fit, widening=factor if kept else 1.0)
        self._record("intervals", f"{'kept' if kept else 'not kept'}: coverage68 {before:.3f} → {after:.3f}")

    def teach(self, settings: Any, band: int, calibration: Spectra) -> Fit:
        steps = {
            "band_scatter": self.scatter() if not self.training.photometry.has_errors else None,
            "zero_points": self.zero_points() if settings.zero_points else None,
            "template_repair": self.repair(settings) if settings.repair else None,
            "redshift_prior": self.prior(band) if settings.learn_prior else None,
        }
        with progress("Learning", len(steps), "steps") as advance:
            for step, candidates in steps.items():
                if candidates:
                    self.consider(step, candidates)
                advance(1)
        self.calibrate(calibration)
        return self.fit


def _normal_equations(at: AtTruth, rows: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a change to the log of one template. What a new amplitude would absorb is taken out."""
    root = np.sqrt(at.weight[rows] * at.trust[rows, None])
    model = root * at.model[rows]
    slopes = response[at.nodes[rows]] * model[:, None]
    unit = model / (np.linalg.norm(model, axis=1, keepdims=True) + 1e-300)
    slopes -= np.einsum("nkb,nb->nk", slopes, unit)[..., None] * unit[:, None]
    design = slopes.swapaxes(1, 2).reshape(-1, response.shape[1])
    return design.T @ design, design.T @ (root * at.flux[rows] - model).ravel()


def _together(original: Fit, repaired: Fit, names: tuple[str, ...]) -> Fit:
    prior = original.prior and replace(original.prior, table=np.tile(original.prior.table, 2))
    return replace(
        original, names=original.names + names, models=np.hstack([original.models, repaired.models]), prior=prior
    )
