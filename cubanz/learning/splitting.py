"""Holding rows out of training."""

from collections.abc import Callable

import numpy as np

MOST_HELD_OUT = 10_000


def split(groups: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and about `count` rows to hold out, in random order. No group is on both sides."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    ranks = rng.permutation(len(groups))[first][group]
    order = np.argsort(ranks, kind="stable")
    count = int(np.searchsorted(ranks[order], ranks[order[count - 1]], side="right"))
    return order[count:], order[:count]


def hold_out(
    groups: np.ndarray, count: Callable[[int], int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Like `split`, where `count` says how many of so many distinct galaxies to hold out."""
    galaxies = len(np.unique(groups))
    return split(groups, max(count(galaxies) * len(groups) // galaxies, 1), rng)


def held_out_count(rows: int) -> int:
    """A tenth, but more of a small sample and less of a huge one."""
    return min(max(rows // 10, min(rows // 5, 300)), MOST_HELD_OUT)


def fold_numbers(groups: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """A random fold for each row, from 0. The folds hold equally many groups, and no group is in two."""
    distinct, group = np.unique(groups, return_inverse=True)
    return rng.permutation(len(distinct))[group] % folds
