"""Tells how many of a catalogue's galaxies were in a training set, without holding any of them.

Each training galaxy sets one bit, chosen by a hash of its rounded magnitudes, and one chosen by its rounded position.
No redshift enters. About one stranger in eight also finds its bit set, so a single answer proves nothing, and only an
excess over many galaxies counts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array
from ..catalog.samples.repeats import SAME_OBJECT, row_hashes
from ..photometry import Photometry

MAGNITUDE_STEP = 0.01  # coarse enough to survive a copy as text
BITS_PER_GALAXY = 16
MOST_BITS = 1 << 25
SHIFTS = (-9, -7, -5, -3, 3, 5, 7, 9)  # in steps; galaxies moved so far measure the rate of chance hits
FALSE_ALARMS = 1e-4


def _rounded(photometry: Photometry, directions: np.ndarray | None) -> list[np.ndarray]:
    """Integer planes of the magnitudes, and of any known positions."""
    found = [np.nan_to_num(photometry.magnitudes()) / MAGNITUDE_STEP]
    if directions is not None:
        found.append(directions[:, np.isfinite(directions).all(axis=0)] / SAME_OBJECT)
    return [np.rint(planes).astype(np.int64) for planes in found]


def _places(planes: np.ndarray, bits: int) -> np.ndarray:
    return (row_hashes(planes) >> np.uint64(32)).astype(np.int64) % bits


@dataclass(frozen=True)
class Fingerprint:
    """`bits` is a table of bits, packed eight to a byte."""

    bits: np.ndarray

    def __post_init__(self) -> None:
        require_array("the fingerprint", self.bits, np.int8, None)
        require(len(self.bits), "the fingerprint is empty")

    @classmethod
    def of(cls, photometry: Photometry, directions: np.ndarray | None) -> Self:
        """Of training galaxies, with their unit vectors on the sky if those are known."""
        table = np.zeros(min(BITS_PER_GALAXY * len(photometry), MOST_BITS), bool)
        for planes in _rounded(photometry, directions):
            table[_places(planes, len(table))] = True
        return cls(np.packbits(table).view(np.int8))

    def overlap(self, photometry: Photometry, directions: np.ndarray | None) -> int:
        """About how many of these galaxies were in the training set. It is 0 where chance explains the hits."""
        from scipy.special import bdtrc

        table, counts = np.unpackbits(self.bits.view(np.uint8)), [0]
        for planes in _rounded(photometry, directions):
            _, first, copies = np.unique(row_hashes(planes), return_index=True, return_counts=True)
            planes = planes[:, first]
            hits = table[_places(planes, len(table))]
            if not hits.any():
                continue
            chance = max(table.mean(), np.mean([table[_places(planes + shift, len(table))] for shift in SHIFTS]))
            if bdtrc(int(hits.sum()) - 1, len(hits), chance) < FALSE_ALARMS:
                counts.append(round(copies @ (hits - chance) / (1 - chance)))
        return max(counts)
