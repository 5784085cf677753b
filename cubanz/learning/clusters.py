"""Error-aware colour clusters: section 3 of Samui & Samui Pal (2017)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.model_checks import require, require_array, require_indices
from ..io.source import Chunk
from ..kernels.loader import kernels

NEAREST: int = kernels.NEAREST_CLUSTERS
SWEEP_ROWS = 32_768  # the sweep's time grows as the square of its rows
CLUSTER_COLUMNS = {
    "n_clusters": "Clusters whose input similarity test the galaxy passes",
    "mu_min": "Input similarity to the nearest cluster, per colour",
}


@dataclass(frozen=True)
class Clusters:
    """Each row of `table` is a cluster's colours and then their squared dispersions."""

    pairs: np.ndarray  # the two bands of each colour
    table: np.ndarray
    redshifts: np.ndarray
    threshold: float

    def __post_init__(self) -> None:
        require_array("colour pairs", self.pairs, np.int32, None, 2)
        require_array("cluster redshifts", self.redshifts, np.float32, None)
        require_array("cluster table", self.table, np.float32, len(self), 2 * len(self.pairs))
        require(
            0 < len(self.pairs) <= kernels.BAND_LIMIT**2 and len(self) <= kernels.CLUSTER_LIMIT,
            "the clusters are out of range",
        )

    def __len__(self) -> int:
        return len(self.redshifts)

    def require_within(self, bands: int) -> None:
        require_indices("a colour's band", self.pairs, 0, bands)

    @classmethod
    def sweep(
        cls,
        tiles: np.ndarray,
        z: np.ndarray,
        colours: list[tuple[int, int]],
        *,
        delta_z: float,
        threshold: float,
        min_members: int,
        most: int,
        root: bool = False,
    ) -> tuple[Self, np.ndarray]:
        """The `most` largest clusters among the first SWEEP_ROWS galaxies, and each one's cluster or -1."""
        pairs = np.array(colours, np.int32)
        z = z[:SWEEP_ROWS]
        if not len(z):
            return cls(pairs, np.empty((0, 2 * len(pairs)), np.float32), z, threshold), np.empty(0, int)
        sweep = kernels.Sweep(
            tiles[: SWEEP_ROWS // kernels.BLOCK_ROWS], pairs, z, delta_z, threshold, min_members, root
        )
        while sweep.grow(256):  # Ctrl-C is heard between calls
            pass
        table, redshifts, labels = sweep.finish()
        members = np.bincount(labels[labels >= 0], minlength=len(table))
        kept = np.sort(np.argsort(-members, kind="stable")[:most])
        renumbered = np.full(len(table) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return cls(pairs, table[kept], redshifts[kept], threshold), renumbered[np.maximum(labels, -1)]

    def match(self, tiles: np.ndarray) -> np.ndarray:
        """Tiles of the nearest clusters, as kernels/clusters.pxi describes."""
        return kernels.nearest_clusters(tiles, self.pairs, self.table, self.threshold)

    def columns(self, matches: np.ndarray, rows: int) -> Chunk:
        least = matches[:, 0].ravel()[:rows] if len(self) else np.full(rows, np.nan, np.float32)
        return {"n_clusters": matches[:, 2 * NEAREST].astype(np.int16).ravel()[:rows], "mu_min": least}
