"""The sweep and the matching, against the paper's equations written out plainly."""

import numpy as np
import pytest

from cubanz.kernels.loader import kernels
from cubanz.kernels.tiles import to_planes, to_tiles

PAIRS = np.int32([[0, 1], [0, 2], [1, 2]])


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    z = rng.choice([0.1, 0.2, 0.3], rows) + rng.normal(0, 0.006, rows)
    magnitudes = np.outer([6, 2, 0], z) + rng.normal(0, 0.05, (3, rows))
    variances = rng.uniform(0.03, 0.08, (3, rows)) ** 2
    planes = np.vstack([magnitudes, 0 * variances, variances, 0 * variances]).astype(np.float32)
    first, second = PAIRS.T
    colours, spread = planes[first] - planes[second], planes[6 + first] + planes[6 + second]
    return to_tiles(planes), colours.T.astype(float), spread.T.astype(float), z.astype(np.float32)


def plain_sweep(x, variance, z, delta_z, threshold, fewest, root):
    def describe(rows):
        centre = np.average(x[rows], axis=0, weights=1 / variance[rows])
        if len(rows) == 1:
            return centre, (0.1 * centre) ** 2, z[rows].mean()
        dispersion = ((x[rows] - centre) ** 2).sum(axis=0) / (len(rows) - 1)
        return centre, dispersion if root else dispersion**2, z[rows].mean()

    def similarity(row, cluster):
        mu = ((x[row] - cluster[0]) ** 2 / (variance[row] + cluster[1])).mean()
        return mu if mu < threshold and abs(z[row] - cluster[2]) < delta_z else np.inf

    free, kept = np.ones(len(z), bool), []
    for seed in range(len(z)):
        if free[seed]:
            rows = [seed]
            for row in range(seed + 1, len(z)):
                rows += [row] if free[row] and similarity(row, describe(rows)) < np.inf else []
            rows = [row for row in rows if similarity(row, describe(rows)) < np.inf]
            free[rows] = False
            kept += [rows] if len(rows) >= fewest else []
    labels, clusters = np.full(len(z), -1), [describe(rows) for rows in kept]
    for row in range(len(z)):
        mu = [-1 if row in rows else similarity(row, cluster) for rows, cluster in zip(kept, clusters, strict=True)]
        labels[row] = np.argmin(mu) if min(mu, default=np.inf) < np.inf else -1
    return [describe(np.flatnonzero(labels == k)) for k in range(len(kept))], labels


@pytest.mark.parametrize(
    ("rows", "root"), [(1, False), (63, False), (64, True), (65, False), (257, False), (257, True)]
)
def test_sweep(rows, root):
    tiles, colours, variances, z = sample(rows, rows)
    sweep = kernels.Sweep(tiles, PAIRS, z, 0.01, 1.2, 6, root)
    while sweep.grow(50):
        pass
    table, redshifts, labels = sweep.finish()
    clusters, expected = plain_sweep(colours, variances, z, 0.01, 1.2, 6, root)
    assert len(table) == len(clusters) and (rows == 1 or len(table) >= 2)
    np.testing.assert_array_equal(np.maximum(labels, -1), expected)
    for row, redshift, (centre, dispersion, mean_z) in zip(table, redshifts, clusters, strict=True):
        np.testing.assert_allclose([*row, redshift], [*centre, *dispersion, mean_z], rtol=1e-4)


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 130])
@pytest.mark.parametrize("count", [0, 1, 3, 40])
def test_nearest_clusters(rows, count):
    tiles, colours, variances, _ = sample(rows, count)
    table = np.hstack([sample(40, 9)[1], np.full((40, 3), 1e-3)]).astype(np.float32)[:count]
    found = to_planes(kernels.nearest_clusters(tiles, PAIRS, table, 1.2), rows)
    mu = ((colours - table[:, None, :3]) ** 2 / (variances + table[:, None, 3:])).mean(axis=2)
    nearest = min(count, 4)
    np.testing.assert_allclose(found[:nearest], np.sort(mu, axis=0)[:4], rtol=3e-4)
    np.testing.assert_allclose(
        np.take_along_axis(mu, found[4 : 4 + nearest].astype(int), 0), found[:nearest], rtol=3e-4
    )
    np.testing.assert_array_equal(found[8], (mu < 1.2).sum(axis=0))
