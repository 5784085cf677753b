# p(z) on a grid. Density tiles hold its value at each node; it is linear between them, and zero outside.

cdef void normalise_lanes(float* density, const float[::1] nodes) noexcept nogil:
    cdef float total[BLOCK]
    cdef Py_ssize_t i, g, last = nodes.shape[0] - 1
    cdef float width
    fill(total, BLOCK, 0)
    for i in range(last + 1):
        width = <f32>0.5 * (nodes[min(i + 1, last)] - nodes[max(i - 1, 0)])
        for g in range(BLOCK):
            total[g] += width * density[i * BLOCK + g]
    for g in range(BLOCK):
        total[g] = <f32>1 / total[g]
    for i in range(last + 1):
        for g in range(BLOCK):
            density[i * BLOCK + g] *= total[g]


cdef void blur_lanes(float* out, const float* density, const float[:, ::1] matrix, Py_ssize_t reach) noexcept nogil:
    """out = matrix density, for a matrix that is zero beyond `reach` from its diagonal.

    Each row's entries are one run, whose ends never move left from row to row. The zeros around it are skipped,
    since a blur that grows with 1 + z has its full reach only at the end of the grid.
    """
    cdef Py_ssize_t run, first, last, start = 0, stop = 0, count = matrix.shape[0]
    for run in range((count + 3) // 4):
        first = 4 * run
        last = min(first + 3, count - 1)
        while start < first and matrix[first, start] == 0:
            start += 1
        while stop <= last or (stop < min(last + 1 + reach, count) and matrix[last, stop] != 0):
            stop += 1
        multiply(
            out + first * BLOCK, Strided(&matrix[first, start], count, 1), density + start * BLOCK, ZEROS, 0,
            min(count - first, 4), stop - start, BLOCK,
        )


def blurred_grids(const float[:, :, ::1] tiles, const float[::1] nodes, const float[:, ::1] matrix, Py_ssize_t reach):
    """The tiles times a matrix, normalised."""
    cdef Py_ssize_t block
    result = aligned(tiles.shape[0], tiles.shape[1], BLOCK)
    cdef float[:, :, ::1] out = result
    with nogil:
        for block in range(tiles.shape[0]):
            blur_lanes(&out[block, 0, 0], &tiles[block, 0, 0], matrix, reach)
            normalise_lanes(&out[block, 0, 0], nodes)
    return result


def take_lanes(const float[:, :, ::1] tiles, const int64_t[::1] rows):
    """Tiles of the galaxies with these numbers."""
    cdef Py_ssize_t block, i, g, row, size = tiles.shape[1]
    cdef const float* lanes[BLOCK]
    result = aligned(blocks_for(rows.shape[0]), size, BLOCK)
    cdef float[:, :, ::1] out = result
    with nogil:
        for block in range(out.shape[0]):
            for g in range(BLOCK):
                row = rows[min(block * BLOCK + g, rows.shape[0] - 1)]
                lanes[g] = &tiles[row // BLOCK, 0, row % BLOCK]
            for i in range(size):
                for g in range(BLOCK):
                    out[block, i, g] = lanes[g][i * BLOCK]
    return result


cdef void cumulate_lanes(const float* density, const float[::1] nodes, float* below, float* mean) noexcept nogil:
    """The CDF at each node, and the mean."""
    cdef float total[BLOCK]
    cdef float moment[BLOCK]
    cdef Py_ssize_t i, g
    cdef float half, left, right
    fill(total, BLOCK, 0)
    fill(moment, BLOCK, 0)
    fill(below, BLOCK, 0)
    for i in range(1, nodes.shape[0]):
        half = <f32>0.5 * (nodes[i] - nodes[i - 1])
        left, right = half * (nodes[i] - <f32>(4.0 / 3) * half), half * (nodes[i] - <f32>(2.0 / 3) * half)
        for g in range(BLOCK):
            total[g] += half * (density[(i - 1) * BLOCK + g] + density[i * BLOCK + g])
            moment[g] += left * density[(i - 1) * BLOCK + g] + right * density[i * BLOCK + g]
        for g in range(BLOCK):
            below[i * BLOCK + g] = total[g]
    for g in range(BLOCK):
        mean[g] = moment[g]


cdef struct Cells:
    # For each galaxy, one interval between nodes.
    int32_t index[BLOCK]
    float start[BLOCK]
    float width[BLOCK]
    float below[BLOCK]
    float height[BLOCK]
    float rise[BLOCK]


cdef void find_cells(
    Cells* c, const float* keys, Py_ssize_t down, Py_ssize_t across, const float* wanted,
    const float* density, const float* below, const float[::1] nodes,
) noexcept nogil:
    """Each galaxy's last cell whose key is below what it wants. Key i of galaxy g is keys[i * down + g * across]."""
    cdef Py_ssize_t g, i, half, span = nodes.shape[0] - 1
    for g in range(BLOCK):
        c.index[g] = 0
    while span > 1:
        half = span // 2
        for g in range(BLOCK):
            c.index[g] += <int32_t>half * (keys[(c.index[g] + half) * down + g * across] < wanted[g])
        span -= half
    for g in range(BLOCK):
        i = c.index[g]
        c.start[g], c.width[g], c.below[g] = nodes[i], nodes[i + 1] - nodes[i], below[i * BLOCK + g]
        c.height[g], c.rise[g] = density[i * BLOCK + g], density[(i + 1) * BLOCK + g] - density[i * BLOCK + g]


def grid_quantiles(const float[:, :, ::1] tiles, const float[::1] nodes, Py_ssize_t rows, const float[:, ::1] levels):
    """As `mixture_quantiles`."""
    cdef Cells c
    cdef float z[BLOCK]
    cdef float mean[BLOCK]
    cdef float need, root
    cdef Py_ssize_t block, i, g, count = levels.shape[0]
    cdef float[::1] below = aligned(nodes.shape[0] * BLOCK)
    result = aligned(count + 1, rows)
    cdef float[:, ::1] out = result
    with nogil:
        for block in range(blocks_for(rows)):
            cumulate_lanes(&tiles[block, 0, 0], nodes, &below[0], mean)
            for i in range(count):
                load_points(levels, i, block, z)
                find_cells(&c, &below[0], BLOCK, 1, z, &tiles[block, 0, 0], &below[0], nodes)
                for g in range(BLOCK):
                    need = z[g] - c.below[g]
                    root = sqrtf(greater(c.height[g] * c.height[g] + <f32>2 * need * c.rise[g] / c.width[g], 0))
                    z[g] = c.start[g] + clamp(<f32>2 * need / (c.height[g] + root), 0, c.width[g])
                    z[g] = z[g] if mean[g] == mean[g] else <f32>NAN
                store_block(z, rows, block, &out[i, 0])
            store_block(mean, rows, block, &out[count, 0])
    return result


def grid_values(
    const float[:, :, ::1] tiles, const float[::1] nodes, Py_ssize_t rows, const float[:, ::1] points, bint cumulative,
):
    """As `mixture_values`."""
    cdef Cells c
    cdef float z[BLOCK]
    cdef float mean[BLOCK]
    cdef float t, value, first = nodes[0], last = nodes[nodes.shape[0] - 1]
    cdef Py_ssize_t block, i, g
    cdef float[::1] below = aligned(nodes.shape[0] * BLOCK)
    result = aligned(points.shape[0], rows)
    cdef float[:, ::1] out = result
    with nogil:
        for block in range(blocks_for(rows)):
            cumulate_lanes(&tiles[block, 0, 0], nodes, &below[0], mean)
            for i in range(points.shape[0]):
                load_points(points, i, block, z)
                find_cells(&c, &nodes[0], 1, 0, z, &tiles[block, 0, 0], &below[0], nodes)
                for g in range(BLOCK):
                    t = clamp((z[g] - c.start[g]) / c.width[g], 0, 1)
                    value = c.height[g] + t * c.rise[g] if (z[g] >= first) & (z[g] <= last) else <f32>0
                    t = lesser(c.below[g] + t * c.width[g] * (c.height[g] + <f32>0.5 * t * c.rise[g]), 1)
                    value = t if cumulative else value
                    z[g] = value if (mean[g] == mean[g]) & (z[g] == z[g]) else <f32>NAN
                store_block(z, rows, block, &out[i, 0])
    return result
