"""A trained template model: its grid of fluxes, and how it fits galaxies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._util.model_checks import require, require_array
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..kernels.tiles import BLOCK
from ..pdfs.grids import Grids, band_matrix
from ..photometry import AB_ZERO_POINT, Photometry
from ..results import Flag, flag_bits, probability_near
from ..sed.priors import Prior
from .point_sources import PointSources

NODE_LIMIT = 4000  # redshifts in a grid; smoothing p(z) takes memory as their square
LEAST_ERROR = 0.005  # of the flux: float32 cannot resolve a χ² with less
POOR_FIT_SIGMAS = 3.09  # a chance of 0.001
COMMON_COLUMNS = ("chi2", "template")  # those of EXTRA_COLUMNS that every template model gives
EXTRA_COLUMNS = {
    "chi2": "Chi-square of the best template at z_phot, not reduced",
    "template": "That template, or the leading one of a combination",
    "z_ml": "Redshift of the least chi-square",
    "z_lo90": "Lower end of the central 90% interval",
    "z_hi90": "Upper end of the central 90% interval",
    "z_lo_chi2": "Lowest redshift with chi-square within 1 of its least",
    "z_hi_chi2": "Highest redshift with chi-square within 1 of its least",
    "prob": "Probability within 0.1(1+z) of z_phot",
}


@dataclass(frozen=True)
class Noise:
    """What is added to each band's error in quadrature: a share of its flux, and a constant in nJy."""

    share: np.ndarray
    constant: np.ndarray
    limit: np.ndarray  # the error of an undetected band that states none

    def __post_init__(self) -> None:
        for array in (self.share, self.constant, self.limit):
            require_array("the noise", array, np.float32, len(self.share))

    def sigma(self, photometry: Photometry) -> np.ndarray:
        """NaN where a band is unobserved."""
        flux = photometry.flux
        stated = np.where(photometry.error > 0, photometry.error, (flux <= 0) * self.limit[:, None])
        variance = stated * stated + (self.share[:, None] * np.maximum(flux, 0)) ** 2 + self.constant[:, None] ** 2
        return np.maximum(np.sqrt(variance), LEAST_ERROR * np.abs(flux))


def reference_magnitudes(photometry: Photometry, band: int) -> np.ndarray:
    """In this band, or else the nearest that is observed. An undetected band gives its limit."""
    flux = np.full(len(photometry), np.nan, np.float32)
    for nearest in sorted(range(len(photometry.bands)), key=lambda other: abs(other - band)):
        if not (lacking := np.isnan(flux)).any():
            break
        own = photometry.flux[nearest]
        flux = np.where(lacking, np.where(own <= 0, photometry.error[nearest], own), flux)
    return AB_ZERO_POINT - 2.5 * np.log10(np.fmax(flux, 1e-9))


@dataclass(frozen=True)
class TemplateModel:
    """The templates' fluxes at each redshift, with the errors and prior by which galaxies are fitted to them.

    `models` has shape (redshifts, templates, bands), and `model_error`, a share of the flux, (redshifts, bands).
    `posterior` puts z_phot at the peak of p(z), not the least χ². `widening` calibrates the width of p(z).
    `smoothing`, `combine`, `refine`, `stride` and `tails` are the settings of those names.
    """

    z: np.ndarray
    names: tuple[str, ...]
    models: np.ndarray
    noise: Noise
    prior: Prior | None
    model_error: np.ndarray | None
    smoothing: float
    combine: bool
    posterior: bool
    refine: bool
    widening: float
    columns: tuple[str, ...]
    facts: dict[str, str]  # for `info`
    point_sources: PointSources | None = None  # only for deep-field, from format 2
    point_source_noise: Noise | None = None  # as before tuning, which learns how far galaxies miss their templates
    stride: int = 1
    tails: float = 0.0

    def __post_init__(self) -> None:
        require_array("the redshift grid", self.z, np.float32, None)
        require(
            3 <= len(self.z) <= NODE_LIMIT and self.z[0] >= 0 and (np.diff(self.z) > 0).all(),
            "its grid is out of range",
        )
        require_array("the models", self.models, np.float32, len(self.z), len(self.names), len(self.noise.share))
        require(
            0 < len(self.names) <= (kernels.BASIS_LIMIT if self.combine else 1 << 24), "its templates are out of range"
        )
        if self.model_error is not None:
            require_array("the template error", self.model_error, np.float32, len(self.z), self.models.shape[2])
        if self.prior:
            require(self.prior.table.shape[1:] == self.allowed.shape, "its prior does not fit its grid")
            require(
                0 <= self.prior.band < self.models.shape[2] and len(self.prior.table) < 1000,
                "its prior is out of range",
            )
        require(0 <= self.smoothing <= 1 and 0.01 < self.widening < 100, "a width is out of range")
        require(1 <= self.stride <= NODE_LIMIT and 0 <= self.tails <= 1, "its stride or tails are out of range")

    @property
    def allowed(self) -> np.ndarray:
        """Which (redshift, template) can be fitted. A combination counts as one template."""
        brightest = self.models.max(axis=2)
        return (brightest.max(axis=1, keepdims=True) if self.combine else brightest) > 0

    def require_within(self, bands: int) -> None:
        require(self.models.shape[2] == bands, "its models have other bands")
        require(not self.point_sources or self.point_sources.stars.shape[1] == bands, "its stars have other bands")
        require(len((self.point_source_noise or self.noise).share) == bands, "its stars have other bands")

    def about(self) -> dict[str, Any]:
        return {"templates": len(self.names), "prior": self.prior.kind if self.prior else "flat"} | self.facts

    @cached_property
    def _fitter(self) -> Any:
        blur, half_width = (
            band_matrix(np.exp(-(((self.z[:, None] - self.z) / self.smoothing) ** 2))) if self.smoothing else (None, 0)
        )
        priors = self.prior.table if self.prior else None
        return kernels.Fitter(
            self.z,
            self.models,
            priors,
            self.model_error,
            blur,
            half_width,
            combine=self.combine,
            posterior=self.posterior,
            refine=self.refine,
            stride=self.stride,
        )

    def run(self, photometry: Photometry) -> tuple[Grids, Chunk]:
        """Each galaxy's p(z) before calibration, and its values of kernels.FIT_PLANES, such as z_phot and chi2."""
        flux = photometry.flux
        sigma = self.noise.sigma(photometry)
        rows = len(photometry)
        if self.prior is None or len(self.prior.table) == 1:
            tiles, planes = self._fitter.fit(flux, sigma, np.zeros(-(-rows // BLOCK), np.int32))
        else:
            # A block shares one prior, so galaxies go in order of magnitude, each bin padded to whole blocks.
            bins = self.prior.bins(reference_magnitudes(photometry, self.prior.band))
            counts = np.bincount(bins)
            order = np.argsort(bins, kind="stable")
            blocks = -(-counts // BLOCK)
            places = np.empty(rows, np.int64)
            places[order] = np.arange(rows) + np.repeat(
                BLOCK * (blocks.cumsum() - blocks) - (counts.cumsum() - counts), counts
            )
            sources = np.zeros(BLOCK * blocks.sum(), int)
            sources[places] = np.arange(rows)
            block_bins = np.repeat(np.arange(len(counts), dtype=np.int32), blocks)
            tiles, planes = self._fitter.fit(flux.take(sources, 1), sigma.take(sources, 1), block_bins)
            tiles = kernels.take_lanes(tiles, places)
            planes = planes.take(places, 1)
        if self.tails:
            self._add_tails(tiles)
        return Grids(self.z, tiles, rows), dict(zip(kernels.FIT_PLANES, planes, strict=True))

    def _add_tails(self, tiles: np.ndarray) -> None:
        """Mixes each p(z), in place, with its fourth root, which is what errors twice as large would give."""
        widths = np.gradient(self.z)
        widths[[0, -1]] /= 2
        for tile in tiles:
            broad = np.sqrt(np.sqrt(tile))
            broad *= self.tails / np.einsum("z,zg->g", widths, broad)
            tile *= 1 - self.tails
            tile += broad

    @cached_property
    def _names(self) -> np.ndarray:
        """In ASCII, so that they are as long in a file as in memory."""
        return np.array([name.encode("ascii", "backslashreplace").decode() for name in self.names])

    @cached_property
    def _worst_chi2(self) -> np.ndarray:
        """For each count of bands, by the approximation of Wilson and Hilferty."""
        freedom = np.maximum(np.arange(self.models.shape[2] + 1) - 2, 1)
        return (freedom * (1 - 2 / (9 * freedom) + POOR_FIT_SIGMAS * np.sqrt(2 / (9 * freedom))) ** 3).astype(
            np.float32
        )

    def estimate(self, photometry: Photometry, tiles: object) -> tuple[Grids, Chunk]:
        """Each galaxy's calibrated p(z), and its z_phot, `columns` and flags."""
        pdfs, found = self.run(photometry)
        pdfs = pdfs if self.widening == 1 else pdfs.widened(self.widening)
        found["template"] = self._names.take(found["template"].astype(np.intp))
        if "z_lo90" in self.columns:
            found["z_lo90"], found["z_hi90"], _ = pdfs.summary([0.05, 0.95])
        if "prob" in self.columns:
            found["prob"] = probability_near(pdfs, found["z_phot"], 0.1)
        poor = found["chi2"] > self._worst_chi2.take(photometry.observed())
        flags = flag_bits(found["edge"] > 0, Flag.GRID_EDGE) | flag_bits(poor, Flag.POOR_FIT)
        columns = {name: found[name] for name in ("z_phot", *self.columns)}
        if self.point_sources:
            sigma = (self.point_source_noise or self.noise).sigma(photometry)
            chi2s, likelier = self.point_sources.estimate(photometry.flux, sigma, found["chi2"])
            columns |= chi2s
            flags |= likelier
        return pdfs, columns | {"flags": flags}
