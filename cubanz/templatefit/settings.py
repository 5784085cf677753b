"""The settings of template fitting."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._util.settings import About
from ..errors import CubanzError
from ..learning.data import PhotometrySettings
from .model import NODE_LIMIT


@dataclass(frozen=True, kw_only=True)
class TemplateSettings(PhotometrySettings):
    """How a template model is built and tuned. A preset changes some of the defaults."""

    templates: Annotated[
        str, About("The library: a bundled set, `bc03`, or the path of a list of spectra or a FITS grid")
    ] = "cww"
    interpolate: Annotated[int, About("How many templates to interpolate between each pair of neighbours", 0, 100)] = 0
    interpolate_in_log: Annotated[bool, About("Interpolate the logarithm of the flux")] = False
    combine: Annotated[bool, About("Fit non-negative sums of all the templates, not one at a time")] = False
    z_min: Annotated[float, About("The lowest redshift of the grid", 0, 20)] = 0.0
    z_max: Annotated[float, About("The highest redshift of the grid; 0 chooses it from the catalogue", 0, 20)] = 0.0
    z_step: Annotated[float, About("The grid's step", 1e-4, 1)] = 0.01
    log_grid: Annotated[bool, About("Space the grid evenly in ln(1+z), not in z")] = False
    stride: Annotated[
        int, About("With `combine`, first fit every so many redshifts, and the rest only near good fits", 1, 20)
    ] = 1
    madau: Annotated[bool, About("Apply intergalactic absorption: that of Madau (1995), unless `inoue` is set")] = True
    inoue: Annotated[bool, About("Take the absorption from Inoue et al. (2014)")] = False
    max_ebv: Annotated[float, About("The highest E(B−V) of Calzetti dust; 0 adds no dust", 0, 5)] = 0.0
    ebv_step: Annotated[float, About("The step in E(B−V)", 1e-3, 5)] = 0.1
    age_limit: Annotated[bool, About("Leave out templates older than the universe (flat, H0 = 70, Ωm = 0.3)")] = True
    filter_cut: Annotated[
        float, About("Trim each filter's ends where they are below this share of its peak", 0, 0.5)
    ] = 0.0
    error_floor: Annotated[float, About("Added to each error in quadrature, in magnitudes", 0, 2)] = 0.03
    template_error: Annotated[
        float, About("The templates' error, as a share of the flux at rest 5500 Å; it grows away from there", 0, 1)
    ] = 0.0
    prior: Annotated[
        str,
        About(
            "The prior on redshift and template, unless a learnt one replaces it",
            choices=("flat", "benitez", "luminosity", "population", "self-consistent"),
        ),
    ] = "flat"
    prior_band: Annotated[
        str,
        About(
            "The band whose magnitude the prior depends on; by default the one nearest 8000 Å, "
            "or for `population` the best measured"
        ),
    ] = ""
    marginalise: Annotated[
        bool, About("With a flat prior, sum p(z) over the templates; otherwise take the best at each redshift")
    ] = True
    smoothing: Annotated[float, About("Smooth p(z) by exp(−(Δz/smoothing)²); 0 does not smooth", 0, 1)] = 0.0
    tails: Annotated[float, About("The share of p(z) that allows for errors twice as large as stated", 0, 1)] = 0.0
    best: Annotated[str, About("Whether `z_phot` is at the least χ² or the peak of p(z)", choices=("chi2", "peak"))] = (
        "chi2"
    )
    refine: Annotated[bool, About("Place `z_phot` between the grid's redshifts, by a parabola")] = False
    learn: Annotated[bool, About("Learn from the catalogue's spectroscopic redshifts, if it has 20 or more")] = True
    simulate: Annotated[
        bool, About("If nothing is learnt, calibrate the intervals on simulated galaxies; false gives the raw p(z)")
    ] = True
    zero_points: Annotated[bool, About("Learn an offset for each band's zero point")] = False
    repair: Annotated[
        int, About("Rounds of template repair, which learns a smooth correction to each spectrum", 0, 20)
    ] = 0
    repair_bins: Annotated[int, About("Redshift bins, each with its own repair", 1, 20)] = 1
    keep_originals: Annotated[bool, About("Keep the original templates beside the repaired ones")] = False
    pliantness: Annotated[
        float, About("The prior width of a repair, in ln(flux); less keeps templates nearer the originals", 1e-3, 1e3)
    ] = 2.0
    rho: Annotated[
        float, About("The prior width of a repair's change over 2.5% in wavelength; less makes it smoother", 1e-4, 1e3)
    ] = 0.05
    learn_prior: Annotated[bool, About("Learn the prior from the spectra, in bins of magnitude")] = False

    def __post_init__(self) -> None:
        if self.z_max and not 3 <= self._nodes() <= NODE_LIMIT:
            raise CubanzError(
                f"z_min, z_max and z_step give {max(self._nodes(), 0):,} redshifts. The grid "
                f"must have 3 to {NODE_LIMIT:,}."
            )
        if self.combine and self.repair:
            raise CubanzError("Repair works on single templates. Set repair=0, or combine=false.")

    def _nodes(self) -> int:
        span = np.log((1 + self.z_max) / (1 + self.z_min)) if self.log_grid else self.z_max - self.z_min
        return int(np.ceil(span / self.z_step - 1e-6)) + 1

    def redshifts(self) -> np.ndarray:
        """The grid from z_min to z_max, which must be set."""
        return self.redshift_at(np.arange(self._nodes()))

    def redshift_at(self, nodes: np.ndarray) -> np.ndarray:
        """The redshift of each of these nodes of the grid, which count from 0."""
        steps = self.z_step * nodes
        return (1 + self.z_min) * np.exp(steps) - 1 if self.log_grid else self.z_min + steps
