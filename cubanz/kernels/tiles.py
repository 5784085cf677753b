"""The two layouts of the kernels: planes (quantities, galaxies), and tiles (blocks, quantities, BLOCK)."""

import numpy as np

from .loader import kernels

BLOCK: int = kernels.BLOCK_ROWS


def to_tiles(planes: np.ndarray) -> np.ndarray:
    """Planes as float32 tiles, padded with zeros."""
    planes = np.atleast_2d(planes)
    padded = np.zeros((len(planes), -(-planes.shape[1] // BLOCK) * BLOCK), np.float32)
    padded[:, : planes.shape[1]] = planes
    return np.ascontiguousarray(padded.reshape(len(planes), -1, BLOCK).swapaxes(0, 1))


def to_planes(tiles: np.ndarray, rows: int) -> np.ndarray:
    """The first `rows` galaxies of these tiles, as planes."""
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1)[:, :rows]
