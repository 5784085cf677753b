"""The result columns and flags, derived from p(z) in one place for every method."""

from enum import IntFlag

import numpy as np

from .io.source import Chunk
from .pdfs.base import Pdfs
from .photometry import Photometry


class Flag(IntFlag):
    """The bits of a result's `flags` column. A galaxy can have several.

    Attributes
    ----------
    NO_ESTIMATE
        The galaxy has too few bands or no detection, or the method found no answer. Its redshifts are NaN.
    OUTSIDE_COVERAGE
        No spectra are like it, so nothing has checked its p(z).
    UNOBSERVED
        A band has no measurement: the catalogue holds NaN, a masked value or a sentinel.
    UNDETECTED
        A band was observed, but the galaxy was not detected in it.
    GRID_EDGE
        The best template fit is at an end of the redshift grid.
    POOR_FIT
        The best template fit has a poor χ².
    UNKNOWN
        It is unlike any galaxy that the model knows, real or simulated. OUTSIDE_COVERAGE is then set too.
    POINT_SOURCE
        It is more likely a star or a quasar than a galaxy. OUTSIDE_COVERAGE is then set too.

    Examples
    --------
    >>> cubanz.Flag(6)
    <Flag.OUTSIDE_COVERAGE|UNOBSERVED: 6>
    >>> result = model.predict(test)
    >>> doubtful = cubanz.Flag.NO_ESTIMATE | cubanz.Flag.OUTSIDE_COVERAGE
    >>> trusted = result[result["flags"] & doubtful == 0]
    >>> bool(np.isfinite(trusted["z_phot"]).all())
    True
    """

    NO_ESTIMATE = 1
    OUTSIDE_COVERAGE = 2
    UNOBSERVED = 4
    UNDETECTED = 8
    GRID_EDGE = 16
    POOR_FIT = 32
    UNKNOWN = 64
    POINT_SOURCE = 128


FLAG_MEANINGS = {
    Flag.NO_ESTIMATE: "no estimate",
    Flag.OUTSIDE_COVERAGE: "outside the training set's coverage",
    Flag.UNOBSERVED: "a band unobserved",
    Flag.UNDETECTED: "a band undetected",
    Flag.GRID_EDGE: "the best fit is at an end of the redshift grid",
    Flag.POOR_FIT: "a poor χ²",
    Flag.UNKNOWN: "unlike any galaxy that the model knows, real or simulated",
    Flag.POINT_SOURCE: "more likely a star or a quasar than a galaxy",
}
ODDS_WINDOW = 0.12  # in units of 1 + z: about twice the scatter of broad-band redshifts
DESCRIPTIONS = {
    "z_phot": "Best estimate of the redshift",
    "z_mean": "Mean of p(z)",
    "z_err": "Half the width of the central 68% interval",
    "z_lo68": "Lower end of the central 68% interval",
    "z_hi68": "Upper end of the central 68% interval",
    "z_lo95": "Lower end of the central 95% interval",
    "z_hi95": "Upper end of the central 95% interval",
    "odds": f"Probability within {ODDS_WINDOW}(1+z) of z_phot",
    "n_bands": "Bands observed",
    "flags": "Bits: "
    + ", ".join(f"{flag.value} {name.lower().replace('_', ' ')}" for name, flag in Flag.__members__.items()),
}


def probability_near(pdfs: Pdfs, z: np.ndarray, window: float) -> np.ndarray:
    """The probability within ±window(1+z) of each galaxy's z."""
    half_width = np.float32(window) * (1 + z)
    ends = pdfs.cdf(np.array([z - half_width, z + half_width]).T)
    return ends[:, 1] - ends[:, 0]


def flag_bits(rows: np.ndarray, flag: Flag) -> np.ndarray:
    """The bit of `flag` where the mask `rows` is true, and 0 elsewhere."""
    return rows * np.int16(flag.value)


def result_columns(photometry: Photometry, pdfs: Pdfs, own: Chunk) -> Chunk:
    """The shared columns, and then a method's `own`, which may give `z_phot` and further `flags`.

    A galaxy with too few bands, or no detection, has no estimate: its p(z) is erased.
    """
    observed = photometry.observed()
    undetected = (photometry.flux <= 0).sum(axis=0, dtype=np.int16)
    no_estimate = ~photometry.measurable()
    own = dict(own)
    if "z_phot" in own:
        no_estimate |= np.isnan(own["z_phot"])
    if no_estimate.any():
        pdfs.erase(no_estimate)
    low95, low68, median, high68, high95, mean = pdfs.summary([0.025, 0.16, 0.5, 0.84, 0.975])
    no_estimate |= np.isnan(mean)
    flags = own.pop("flags", np.int16(0)) * ~no_estimate | flag_bits(no_estimate, Flag.NO_ESTIMATE)
    flags |= flag_bits(observed < len(photometry.bands), Flag.UNOBSERVED) | flag_bits(undetected > 0, Flag.UNDETECTED)
    if no_estimate.any():
        blanks = {"f": np.nan, "i": 0, "U": ""}
        own = {name: np.where(no_estimate, np.array(blanks[c.dtype.kind], c.dtype), c) for name, c in own.items()}
    z_phot = own.pop("z_phot", median)
    shared = {
        "z_phot": z_phot,
        "z_mean": mean,
        "z_err": (high68 - low68) / 2,
        "z_lo68": low68,
        "z_hi68": high68,
        "z_lo95": low95,
        "z_hi95": high95,
        "odds": probability_near(pdfs, z_phot, ODDS_WINDOW),
        "n_bands": observed,
        "flags": flags,
    }
    return shared | own
