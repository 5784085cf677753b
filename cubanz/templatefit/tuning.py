"""What a template model learns from spectra. Each step is kept only if held-out galaxies improve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._util.messages import log, progress, warn
from .._util.threads import Pool, slices
from ..io.source import Chunk
from ..learning.calibration import coverage, widening
from ..learning.data import TrainingData
from ..pdfs.grids import Grids
from ..photometry import MAG_PER_LOG, Photometry, Spectra
from ..sed import priors
from ..sed.synthetic import FilterGrid, Templates, normalised
from .model import TemplateModel, reference_magnitudes
from .settings import TemplateSettings

MOST_VALUES = 30_000_000  # galaxies × templates × bands, held at once
RESIDUAL_LIMIT = 0.3  # in (z_phot - z) / (1 + z); a worse one counts no more
LEAST_GAIN = 0.02  # of the mean residual: a smaller gain is not worth changing the preset's model
REPAIR_STEP = 0.025  # in ln(wavelength)
REPAIR_STRENGTHS = (0.003, 0.03, 0.3)  # of the penalty, relative to the data's weight; held-out spectra choose one


def scaled_fits(flux: np.ndarray, weight: np.ndarray, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each template's amplitude, and its likelihood relative to the galaxy's best. The last axis is the bands'."""
    cross = np.maximum(np.einsum("...tb,...b->...t", models, flux * weight), 0)
    amplitude = cross / (np.einsum("...tb,...b->...t", models * models, weight) + 1e-300)
    gain = amplitude * cross
    return amplitude, np.exp((gain - gain.max(axis=-1, keepdims=True)) / 2)


def weighted(fit: TemplateModel, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
    """Fluxes and inverse variances, a row for each galaxy, with zeros where a band is unobserved."""
    return np.nan_to_num(photometry.flux.T.astype(float)), np.nan_to_num(
        fit.noise.sigma(photometry).T.astype(float) ** -2
    )


def consistent_prior(fit: TemplateModel, photometry: Photometry) -> priors.Prior:
    """A self-consistent prior, iterated on as many of these galaxies as fit in memory."""
    photometry = photometry.take(slice(max(MOST_VALUES // 4 // fit.allowed.size, 100)))
    if fit.combine:
        likelihoods = replace(fit, prior=None).run(photometry)[0].densities
    else:
        likelihoods = scaled_fits(
            *weighted(fit, photometry), fit.models.reshape(-1, fit.models.shape[2]).astype(float)
        )[1]
    return priors.self_consistent(fit.z.astype(float), (likelihoods + 1e-20).astype(np.float32), fit.allowed)


@dataclass(frozen=True)
class FixedRedshiftFits:
    """Fits at the spectroscopic redshifts. A galaxy that no template suits has less `robust_weight`."""

    nodes: np.ndarray
    flux: np.ndarray
    weight: np.ndarray
    model: np.ndarray
    shares: np.ndarray  # of each template
    robust_weight: np.ndarray

    @classmethod
    def of(cls, fit: TemplateModel, spectra: Spectra) -> "FixedRedshiftFits":
        nodes = np.searchsorted((fit.z[1:] + fit.z[:-1]) / 2, spectra.z)
        flux, weight = weighted(fit, spectra.photometry)
        models = fit.models[nodes].astype(float)
        if fit.combine:
            from scipy.optimize import nnls

            root = np.sqrt(weight)
            scale = root.max(axis=1)
            mixes = [
                nnls(m.T * r[:, None] / s, f * r, maxiter=1000)[0] / s
                for m, f, r, s in zip(models, flux, root, scale, strict=True)
            ]
            model = np.einsum("nt,ntb->nb", mixes, models)
            shares = np.ones((len(flux), 1))
        else:
            amplitude, likelihood = scaled_fits(flux, weight, models)
            best = np.arange(len(flux)), likelihood.argmax(axis=1)
            model = amplitude[best][:, None] * models[best]
            shares = likelihood / likelihood.sum(axis=1, keepdims=True)
        chi2 = (weight * (flux - model) ** 2).sum(axis=1)
        return cls(nodes, flux, weight, model, shares, spectra.weights / (1 + chi2 / (3 * np.median(chi2) + 1)))


@dataclass(frozen=True)
class UntunedModel:
    """A model that has seen no spectra, with what tuning needs: its filters, its templates and its prior's band."""

    model: TemplateModel
    grid: FilterGrid
    templates: Templates
    prior_band: int


def tune_model(untuned: UntunedModel, settings: TemplateSettings, data: TrainingData) -> TemplateModel:
    """The model after each step that the settings ask for and the held-out spectra favour, with p(z) calibrated."""
    tuner = _Tuner(
        fit=untuned.model,
        grid=untuned.grid,
        templates=untuned.templates,
        training=data.training,
        held_out=data.held_out,
        pool=data.pool,
    )
    # These are generators, so each step starts from the model that the one before it left.
    steps = {
        "band_scatter": None if tuner.training.photometry.has_errors else tuner.scatter(),
        "zero_points": tuner.zero_points() if settings.zero_points else None,
        "template_repair": tuner.repair(settings) if settings.repair else None,
        "redshift_prior": tuner.prior(untuned.prior_band) if settings.learn_prior else None,
    }
    with progress("Learning", len(steps), "steps") as advance:
        for step, candidates in steps.items():
            if candidates:
                tuner.consider(step, candidates)
            advance(1)
    tuner.calibrate(data.calibration)
    return tuner.fit


@dataclass
class _Tuner:
    """Holds the best model so far. Each step yields candidates, and `consider` scores them on held-out spectra."""

    fit: TemplateModel
    grid: FilterGrid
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
        self._residuals = self._residuals_of(self.fit)

    def _runs(self, fit: TemplateModel) -> list[tuple[Grids, Chunk]]:
        return self.pool.map(
            lambda rows: fit.run(self.held_out.photometry.take(rows)), slices(len(self.held_out), 1024)
        )

    def _residuals_of(self, fit: TemplateModel) -> np.ndarray:
        """Each held-out galaxy's weighted |Δz| / (1 + z), up to RESIDUAL_LIMIT."""
        z_phot = np.concatenate([planes["z_phot"] for _, planes in self._runs(fit)])
        z = self.held_out.z
        return self.held_out.weights * np.minimum(np.abs(z_phot - z) / (1 + z), RESIDUAL_LIMIT)

    def consider(self, step: str, candidates: Iterable[TemplateModel]) -> None:
        """Keeps the best candidate if it gains more than its own noise."""
        verdict = "not kept: too few spectra lie on the grid"
        if len(self.training) >= 10:
            residuals, best = min(
                ((self._residuals_of(fit), fit) for fit in candidates), key=lambda pair: pair[0].mean()
            )
            gains = self._residuals - residuals
            kept = gains.mean() > max(gains.std() / np.sqrt(len(gains)), LEAST_GAIN * residuals.mean())
            verdict = (
                f"{'kept' if kept else 'not kept'}: mean miss {self._residuals.mean():.4f} → {residuals.mean():.4f}"
            )
            if kept:
                self.fit = best
                self._residuals = residuals
        self._record(step, verdict)

    def _record(self, step: str, verdict: str) -> None:
        log.info("Learning %s: %s.", step.replace("_", " "), verdict)
        self.fit = replace(self.fit, facts=self.fit.facts | {step: verdict})

    def scatter(self) -> Iterator[TemplateModel]:
        """Each band's extra error, as the share of the flux and the constant that best explain its residuals."""
        fit = self.fit
        stated = np.nan_to_num(self.training.photometry.error.T.astype(float)) ** 2
        shares = np.geomspace(0.02, 0.7, 12)[:, None, None]
        constants = np.r_[0, np.geomspace(0.01, 2, 11)][:, None]
        for _ in range(3):
            fixed = FixedRedshiftFits.of(fit, self.training.take(slice(3000)))
            found = []
            # The fit absorbs a part of each residual: most in the bands that weigh most.
            pull = fixed.weight * fixed.model**2
            residual = (fixed.flux - fixed.model) ** 2 / np.maximum(
                1 - pull / (pull.sum(axis=1, keepdims=True) + 1e-300), 0.3
            )
            for band, seen in enumerate(fixed.weight.T > 0):
                typical = np.median(np.abs(fixed.flux[seen, band])) if seen.any() else 0
                variance = (
                    stated[: len(seen)][seen, band]
                    + (shares * fixed.model[seen, band]) ** 2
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

    def zero_points(self) -> Iterator[TemplateModel]:
        """The model with each band scaled by the weighted ratio of observed to fitted flux."""
        fit = self.fit
        total = np.ones(self.fit.models.shape[2])
        for _ in range(4):
            fixed = FixedRedshiftFits.of(fit, self.training)
            weight = fixed.weight * fixed.robust_weight[:, None] * fixed.model
            ratio = np.clip(((weight * fixed.flux).sum(axis=0) + 1) / ((weight * fixed.model).sum(axis=0) + 1), 0.5, 2)
            total *= ratio
            offsets = ", ".join(f"{offset:+.3f}" for offset in MAG_PER_LOG * np.log(total / np.median(total)))
            fit = replace(fit, models=normalised(fit.models * ratio), facts=fit.facts | {"zero_point_offsets": offsets})
        yield fit

    def repair(self, settings: TemplateSettings) -> Iterator[TemplateModel]:
        """Multiplies each template by a smooth function of rest wavelength, with one function for each redshift bin."""
        rest = np.log(self.grid.rest)
        knots = np.linspace(rest[0], rest[-1], int((rest[-1] - rest[0]) / REPAIR_STEP) + 2)
        hats = np.maximum(1 - np.abs(rest - knots[:, None]) / (knots[1] - knots[0]), 0)
        roughness = np.diff(np.eye(len(knots)), axis=0)
        ridge = np.eye(len(knots))
        rough = roughness.T @ roughness
        bins = np.minimum(
            ((self.fit.z - self.fit.z[0]) / np.ptp(self.fit.z) * settings.repair_bins).astype(int),
            settings.repair_bins - 1,
        )
        fits = dict.fromkeys(REPAIR_STRENGTHS, self.fit)
        changes = np.zeros((len(fits), len(self.fit.names), settings.repair_bins, len(knots)))
        for _ in range(settings.repair):
            fixed_fits = [FixedRedshiftFits.of(fit, self.training) for fit in fits.values()]
            models = [self.fit.models.astype(float) for _ in fits]
            for t, energy in enumerate(self.templates.energy):
                response = self.grid.fluxes(hats * energy)
                response /= response.sum(axis=1, keepdims=True) + 1e-300
                for strength, fixed, change, model in zip(fits, fixed_fits, changes[:, t], models, strict=True):
                    for b in range(settings.repair_bins):
                        matrix, pull = _normal_equations(
                            fixed, (fixed.shares.argmax(axis=1) == t) & (bins[fixed.nodes] == b), response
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
            yield _with_originals(self.fit, fit, names) if settings.keep_originals else replace(fit, names=names)

    def prior(self, band: int) -> Iterator[TemplateModel]:
        """The model with a prior counted from the spectra, in bins of this band's magnitude."""
        fit = self.fit
        fixed = FixedRedshiftFits.of(fit, self.training)
        magnitudes = reference_magnitudes(self.training.photometry, band)
        shares = fixed.shares * self.training.weights[:, None]
        yield replace(fit, prior=priors.learnt(fit.z.astype(float), fixed.nodes, shares, magnitudes, fit.allowed, band))

    def calibrate(self, truth: Spectra) -> None:
        """Scales the width of p(z), if the 68% interval then holds nearer 68% of the held-out galaxies in `truth`."""
        pdfs = Grids.join([pdfs for pdfs, _ in self._runs(self.fit)])
        factor = widening(pdfs, truth)
        before, after = (coverage(p, truth, 0.68) for p in (pdfs, pdfs.widened(factor)))
        kept = abs(after - 0.68) < abs(before - 0.68)
        self.fit = replace(self.fit, widening=factor if kept else 1.0)
        self._record("intervals", f"{'kept' if kept else 'not kept'}: coverage68 {before:.3f} → {after:.3f}")


def _normal_equations(
    fixed: FixedRedshiftFits, rows: np.ndarray, response: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a change to the log of one template. What a new amplitude would absorb is taken out."""
    root = np.sqrt(fixed.weight[rows] * fixed.robust_weight[rows, None])
    model = root * fixed.model[rows]
    slopes = response[fixed.nodes[rows]] * model[:, None]
    unit = model / (np.linalg.norm(model, axis=1, keepdims=True) + 1e-300)
    slopes -= np.einsum("nkb,nb->nk", slopes, unit)[..., None] * unit[:, None]
    design = slopes.swapaxes(1, 2).reshape(-1, response.shape[1])
    return design.T @ design, design.T @ (root * fixed.flux[rows] - model).ravel()


def _with_originals(original: TemplateModel, repaired: TemplateModel, names: tuple[str, ...]) -> TemplateModel:
    prior = original.prior and replace(original.prior, table=np.tile(original.prior.table, 2))
    return replace(
        original, names=original.names + names, models=np.hstack([original.models, repaired.models]), prior=prior
    )
