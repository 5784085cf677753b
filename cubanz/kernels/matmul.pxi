# The one matrix product behind every dense layer, its gradients and the optimiser.

cdef extern from *:
    enum: TILE  # floats in one row of a register tile; setup.py sets it for each instruction level

cdef enum:
    PAD = 16  # the columns of a product come in multiples of this

cdef struct WideRow:
    float lanes[TILE]

cdef struct TripleRow:
    float lanes[3 * PAD]

cdef struct DoubleRow:
    float lanes[2 * PAD]

cdef struct NarrowRow:
    float lanes[PAD]

ctypedef fused TileRow:
    WideRow
    TripleRow
    DoubleRow
    NarrowRow

cdef struct Strided:
    # Element (i, j) is data[i * down + j * across], so a transpose costs nothing.
    const float* data
    Py_ssize_t down
    Py_ssize_t across


cdef inline Py_ssize_t padded(Py_ssize_t columns) noexcept nogil:
    return (columns + PAD - 1) // PAD * PAD


cdef inline Strided transposed(Strided a) noexcept nogil:
    return Strided(a.data, a.across, a.down)


cdef void multiply_strip(
    TileRow* out, Strided a, const float* b, const float* start, Py_ssize_t start_down,
    Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns,
) noexcept nogil:
    """One tile's width of the product, four rows at a time, with all four sums in registers."""
    cdef TileRow sum0, sum1, sum2, sum3
    cdef Py_ssize_t _, i0 = 0, i1, i2, i3, j, k
    cdef Py_ssize_t width = sizeof(TileRow) // sizeof(float)
    cdef float a0, a1, a2, a3
    cdef float* c = <float*>out
    cdef const float* row
    for _ in range((rows + 3) // 4):
        # A short last tile repeats its final row.
        i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
        for j in range(width):
            sum0.lanes[j] = start[i0 * start_down + j]
            sum1.lanes[j] = start[i1 * start_down + j]
            sum2.lanes[j] = start[i2 * start_down + j]
            sum3.lanes[j] = start[i3 * start_down + j]
        for k in range(depth):
            row = b + k * columns
            a0 = a.data[i0 * a.down + k * a.across]
            a1 = a.data[i1 * a.down + k * a.across]
            a2 = a.data[i2 * a.down + k * a.across]
            a3 = a.data[i3 * a.down + k * a.across]
            for j in range(width):
                sum0.lanes[j] += a0 * row[j]
                sum1.lanes[j] += a1 * row[j]
                sum2.lanes[j] += a2 * row[j]
                sum3.lanes[j] += a3 * row[j]
        for j in range(width):
            c[i0 * columns + j] = sum0.lanes[j]
        for j in range(width):
            c[i1 * columns + j] = sum1.lanes[j]
        for j in range(width):
            c[i2 * columns + j] = sum2.lanes[j]
        for j in range(width):
            c[i3 * columns + j] = sum3.lanes[j]
        i0 += 4


cdef enum:
    MAX_WIDTH = 512

cdef float[MAX_WIDTH] ZEROS


cdef void multiply(
    float* c, Strided a, const float* b, const float* start, Py_ssize_t start_down,
    Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns,
) noexcept nogil:
    """c = start + a b. `start` is ZEROS or a bias row (start_down = 0), or c itself (start_down = columns)."""
    cdef Py_ssize_t j = 0
    while j + TILE <= columns:
        multiply_strip(<WideRow*>(c + j), a, b + j, start + j, start_down, rows, depth, columns)
        j += TILE
    if columns - j == 3 * PAD:
        multiply_strip(<TripleRow*>(c + j), a, b + j, start + j, start_down, rows, depth, columns)
    elif columns - j == 2 * PAD:
        multiply_strip(<DoubleRow*>(c + j), a, b + j, start + j, start_down, rows, depth, columns)
    elif columns - j == PAD:
        multiply_strip(<NarrowRow*>(c + j), a, b + j, start + j, start_down, rows, depth, columns)


def matmul(const float[:, ::1] a, const float[:, ::1] b, float[:, ::1] c, Py_ssize_t repeats=1):
    """c = a b, for tests and benchmarks. The columns are a multiple of 16, up to 512."""
    cdef Py_ssize_t _
    with nogil:
        for _ in range(repeats):
            multiply(&c[0, 0], Strided(&a[0, 0], a.shape[1], 1), &b[0, 0], ZEROS, 0, a.shape[0], a.shape[1], b.shape[1])
