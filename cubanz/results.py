"""The result columns and flags, derived from p(z) in one place for every method."""

from enum import IntFlag

import numpy as np

from .io.source import Chunk
from .pdfs.base import Pdfs
from .photometry import Photometry


class Flag(IntFlag):
    NO_ESTIMATE = 1
    OUTSIDE_COVERAGE = 2
    UNOBSERVED = 4
    UNDETECTED = 8
    GRID_EDGE = 16
    POOR_FIT = 32


FLAG_MEANINGS = {
    Flag.NO_ESTIMATE: "no estimate",
    Flag.OUTSIDE_COVERAGE: "outside the training set's coverage",
    Flag.UNOBSERVED: "a band unobserved",
    Flag.UNDETECTED: "a band undetected",
    Flag.GRID_EDGE: "the best fit is at an end of the redshift grid",
    Flag.POOR_FIT: "a poor χ²",
}
DESCRIPTIONS = {
    "z_phot": "Best estimate of the redshift",
    "z_mean": "Mean of p(z)",
    "z_err": "Half the width of the central 68% interval",
    "z_lo68": "Lower end of the central 68% interval",
    "z_hi68": "Upper end of the central 68% interval",
    "z_lo95": "Lower end of the central 95% interval",
    "z_hi95": "Upper end of the central 95% interval",
    "odds": "Probability within 0.12(1+z) of z_phot",
    "n_bands": "Bands observed",
    "flags": "Bits: 1 no estimate, 2 outside coverage, 4 unobserved, 8 undetected, 16 grid edge, 32 poor fit",
}
ODDS_WINDOW = 0.12


def probability_near(pdfs: Pdfs, z: np.ndarray, window: float) -> np.ndarray:
    """The probability within ±window(1+z) of each galaxy's z."""
    reach = np.float32(window) * (1 + z)
    ends = pdfs.cdf(np.array([z - reach, z + reach]).T)
    return ends[:, 1] - ends[:, 0]


def flag_bits(rows: np.ndarray, flag: Flag) -> np.ndarray:
    return rows * np.int16(flag)


def result_columns(photometry: Photometry, pdfs: Pdfs, own: Chunk) -> Chunk:
    """The shared columns, and then a method's `own`, which may give `z_phot` and further `flags`.

    A galaxy with too few bands, or no detection, has no estimate: its p(z) is erased.
    """
    observed = photometry.observed()
    undetected = (photometry.flux <= 0).sum(axis=0, dtype=np.int16)
    lost = ~photometry.measurable()
    own = dict(own)
    if "z_phot" in own:
        lost |= np.isnan(own["z_phot"])
    if lost.any():
        pdfs.erase(lost)
    low95, low68, median, high68, high95, mean = pdfs.summary([0.025, 0.16, 0.5, 0.84, 0.975])
    lost |= np.isnan(mean)
    flags = own.pop("flags", np.int16(0)) * ~lost | flag_bits(lost, Flag.NO_ESTIMATE)
    flags |= flag_bits(observed < len(photometry.bands), Flag.UNOBSERVED) | flag_bits(undetected > 0, Flag.UNDETECTED)
    if lost.any():
        blanks = {"f": np.nan, "i": 0, "U": ""}
        own = {name: np.where(lost, np.array(blanks[c.dtype.kind], c.dtype), c) for name, c in own.items()}
    z_phot = own.pop("z_phot", median)
    columns = [z_phot, mean, (high68 - low68) / 2, low68, high68, low95, high95]
    columns += [probability_near(pdfs, z_phot, ODDS_WINDOW), observed, flags]
    return dict(zip(DESCRIPTIONS, columns, strict=True)) | own
