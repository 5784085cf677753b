# Matching galaxies to colour clusters: Eq. 4 of Samui & Samui Pal (2017).
#
# A cluster is a row of L centres and then L squared dispersions. Colour tiles hold L colours and then L variances.

cdef enum:
    NEAREST = 4
    INDEX_MASK = 1023  # the search for the nearest keeps a cluster's index in the low bits of its distance

NEAREST_CLUSTERS = NEAREST
CLUSTER_LIMIT = INDEX_MASK + 1


cdef void block_colours(const float* tile, Py_ssize_t bands, const int32_t[:, ::1] pairs, float* out) noexcept nogil:
    cdef Py_ssize_t i, g, a, b, count = pairs.shape[0]
    for i in range(count):
        a, b = pairs[i, 0] * BLOCK, pairs[i, 1] * BLOCK
        for g in range(BLOCK):
            out[i * BLOCK + g] = tile[a + g] - tile[b + g]
        for g in range(BLOCK):
            out[(count + i) * BLOCK + g] = tile[2 * bands * BLOCK + a + g] + tile[2 * bands * BLOCK + b + g]


cdef inline void similarity(const float* colours, Py_ssize_t count, const float* cluster, float* out) noexcept nogil:
    """mu_in / L for one block and one cluster. Colours go in twos, to share a division."""
    cdef float mu[BLOCK]
    cdef Py_ssize_t i, pair, g
    cdef const float* variances = colours + count * BLOCK
    cdef float a, b, va, vb, share = <f32>1 / count
    fill(mu, BLOCK, 0)
    for pair in range(count // 2):
        i = 2 * pair
        for g in range(BLOCK):
            a = colours[i * BLOCK + g] - cluster[i]
            b = colours[(i + 1) * BLOCK + g] - cluster[i + 1]
            va = variances[i * BLOCK + g] + cluster[count + i]
            vb = variances[(i + 1) * BLOCK + g] + cluster[count + i + 1]
            mu[g] += (a * a * vb + b * b * va) / (va * vb)
    if count % 2:
        i = count - 1
        for g in range(BLOCK):
            a = colours[i * BLOCK + g] - cluster[i]
            mu[g] += a * a / (variances[i * BLOCK + g] + cluster[count + i])
    for g in range(BLOCK):
        out[g] = mu[g] * share


def nearest_clusters(
    const float[:, :, ::1] tiles, const int32_t[:, ::1] pairs, const float[:, ::1] clusters, float threshold,
):
    """Match tiles: mu_in / L of the NEAREST clusters in order, their indices, and how many pass the threshold.

    With fewer clusters than that, the rest have an enormous distance and index 0.
    """
    cdef Py_ssize_t block, cluster, k, g
    cdef float[::1] colours = aligned(2 * pairs.shape[0] * BLOCK)
    cdef float mu[BLOCK]
    cdef float passed[BLOCK]
    cdef int32_t best[NEAREST][BLOCK]
    cdef int32_t key, other
    cdef Bits bits
    matches = aligned(tiles.shape[0], 2 * NEAREST + 1, BLOCK)
    cdef float[:, :, ::1] out = matches
    with nogil:
        for block in range(tiles.shape[0]):
            block_colours(&tiles[block, 0, 0], tiles.shape[1] // 4, pairs, &colours[0])
            fill(passed, BLOCK, 0)
            for k in range(NEAREST):
                for g in range(BLOCK):
                    best[k][g] = 0x70000000
            for cluster in range(clusters.shape[0]):
                similarity(&colours[0], pairs.shape[0], &clusters[cluster, 0], mu)
                for g in range(BLOCK):
                    passed[g] += <f32>1 if mu[g] < threshold else <f32>0
                    bits.real = mu[g]  # positive floats sort as their bits do
                    key = (bits.whole & ~<int32_t>INDEX_MASK) | <int32_t>cluster
                    for k in range(NEAREST):
                        other = best[k][g]
                        best[k][g] = min(key, other)
                        key = max(key, other)
            for k in range(NEAREST):
                for g in range(BLOCK):
                    bits.whole = best[k][g] & ~<int32_t>INDEX_MASK
                    out[block, k, g] = bits.real
                for g in range(BLOCK):
                    out[block, NEAREST + k, g] = <f32>(best[k][g] & <int32_t>INDEX_MASK)
            memcpy(&out[block, 2 * NEAREST, 0], passed, sizeof(passed))
    return matches
