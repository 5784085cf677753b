"""Counts over a catalogue's results, gathered piece by piece in memory that does not grow with the catalogue."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..results import Flag
from .sky import FINEST_LEVEL, pixel_numbers

DOUBTFUL = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE  # what the manual's cut, flags & 3 == 0, removes
Z_STEP = 0.01  # that of a template grid, whose redshifts then lie at the centres of the bins
Z_BINS = 2000  # up to z = 20, beyond any method's range
MOST_PIXELS = 20_000  # a figure cannot show more


@dataclass(frozen=True)
class SkyTotals:
    """Sums in each occupied, nested HEALPix pixel, of nside 2**`level`.

    The rows of `sums` are the objects, those of them that pass the cut, and the summed z_phot of those.
    """

    level: int = FINEST_LEVEL
    pixels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sums: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))

    @classmethod
    def _merged(cls, level: int, pixels: np.ndarray, sums: np.ndarray) -> Self:
        occupied, where = np.unique(pixels, return_inverse=True)
        return cls(level, occupied, np.array([np.bincount(where, row, len(occupied)) for row in sums]))

    def coarser(self) -> Self:
        """The same sums, in pixels of twice the side."""
        return self._merged(self.level - 1, self.pixels >> 2, self.sums)

    def plus(self, ra: np.ndarray, dec: np.ndarray, z_phot: np.ndarray, passed: np.ndarray) -> Self:
        """With these objects too, in at most MOST_PIXELS pixels. Those with no valid position are left out."""
        placed = np.isfinite(ra) & (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
        if not placed.any():
            return self
        pixels = pixel_numbers(ra[placed], dec[placed], 2**self.level)
        sums = np.array([placed, passed, np.where(passed, z_phot, 0)])[:, placed]
        totals = self._merged(self.level, np.concatenate([self.pixels, pixels]), np.hstack([self.sums, sums]))
        while len(totals.pixels) > MOST_PIXELS:
            totals = totals.coarser()
        return totals

    @property
    def objects(self) -> int:
        return int(self.sums[0].sum())

    @property
    def pixel_area(self) -> float:
        """In square degrees."""
        return float(np.degrees(1) ** 2 * 4 * np.pi / (12 * 4**self.level))


class CatalogTotals:
    """The rows that have each flag, histograms of z_phot, and sums over the sky."""

    def __init__(self) -> None:
        self.rows = 0
        self.passed = 0
        self.flagged = dict.fromkeys(Flag, 0)
        self.z_counts = np.zeros((2, Z_BINS), np.int64)  # of all estimates, and of those that pass the cut
        self.sky = SkyTotals()

    def add(self, z_phot: np.ndarray, flags: np.ndarray, position: list[np.ndarray]) -> None:
        """Counts some rows. `position` holds their ra and dec in degrees, or is empty."""
        known = np.isfinite(z_phot)
        passed = known & (flags & DOUBTFUL == 0)
        self.rows += len(flags)
        self.passed += int(passed.sum())
        for flag in Flag:
            self.flagged[flag] += int(np.count_nonzero(flags & flag))
        for counts, rows in zip(self.z_counts, (known, passed), strict=True):
            counts += np.bincount(np.rint(z_phot[rows] / Z_STEP).clip(0, Z_BINS - 1).astype(int), minlength=Z_BINS)
        if position:
            ra, dec = position
            self.sky = self.sky.plus(ra, dec, z_phot, passed)
