"""Holding rows out of training."""

import numpy as np

MOST_HELD_OUT = 10_000


def shuffled(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the galaxies, with repeats of one together, so that a split keeps them on one side."""
    keys = np.zeros(planes.shape[1], np.uint64)
    for plane in planes:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + np.nan_to_num(plane, nan=0).view(np.uint32)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(rng.permutation(len(keys))[first][group], kind="stable")


def held_out_count(rows: int) -> int:
    """A tenth, but more of a small sample and less of a huge one."""
    return min(max(rows // 10, min(rows // 5, 300)), MOST_HELD_OUT)
