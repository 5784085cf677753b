"""Holds the rows of a catalogue that training needs, as its pieces go by."""

from typing import NamedTuple

import numpy as np

from ...io.rows import Reservoir
from ...io.source import Chunk, joined
from ...photometry import Photometry
from .quality import Redshifts


class Part(NamedTuple):
    """Some rows of a catalogue. `rows` numbers them among those selected."""

    rows: np.ndarray
    photometry: Photometry
    redshifts: Redshifts
    weights: np.ndarray
    others: Chunk

    def take(self, rows: np.ndarray) -> "Part":
        """Some rows, given by index or mask."""
        others = {name: column[rows] for name, column in self.others.items()}
        return Part(self.rows[rows], self.photometry.take(rows), self.redshifts.take(rows), self.weights[rows], others)

    @staticmethod
    def join(parts: "list[Part]") -> "Part":
        """The rows of all these parts, in order."""
        return Part(
            np.concatenate([part.rows for part in parts]),
            Photometry.join([part.photometry for part in parts]),
            Redshifts.join([part.redshifts for part in parts]),
            np.concatenate([part.weights for part in parts]),
            joined([part.others for part in parts]),
        )


class HeldRows:
    """Every row with a redshift or a class, and a seeded random sample of at most `most` others. None keeps all."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._reservoir = Reservoir(most or 1)
        self._kept: list[Part] = []
        self._candidates: list[Part] = []
        self.kept = 0  # the rows that are held whatever follows

    def add(self, part: Part) -> None:
        if self._most is not None:
            known = np.isfinite(part.redshifts.z) | (part.redshifts.classes() != "")
            self._candidates.append(part.take(~known))
            self._reservoir.add({"row": part.rows[~known]})
            if sum(len(waiting.rows) for waiting in self._candidates) > 2 * self._most:
                self._candidates = [self._sampled()]
            part = part.take(known)
        self._kept.append(part)
        self.kept += len(part.rows)

    def _sampled(self) -> Part:
        whole = Part.join(self._candidates)
        return whole.take(np.isin(whole.rows, self._reservoir.sample()["row"], assume_unique=True))

    def finish(self) -> Part:
        """The rows held, in the catalogue's order."""
        whole = Part.join([*self._kept, self._sampled()] if self._candidates else self._kept)
        self._kept.clear()
        return whole if self._most is None else whole.take(np.argsort(whole.rows, kind="stable"))
