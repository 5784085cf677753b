# Fluxes to network inputs.
#
# "Band tiles" hold four groups of one lane row per band: magnitude, log of its error, variance, and 1 if unobserved.

from libc.math cimport sqrt

cdef enum:
    MAX_BANDS = 128

BAND_LIMIT = MAX_BANDS


cdef void asinh_band(
    const float* flux, const float* error, float softening, float assumed_error, float* out, Py_ssize_t group,
) noexcept nogil:
    cdef float lanes[4][BLOCK]
    cdef Py_ssize_t g, k
    cdef float x, root, sigma, inverse = <f32>0.5 / softening
    cdef bint gone
    for g in range(BLOCK):
        gone = flux[g] != flux[g]
        x = <f32>0 if gone else clamp(flux[g] * inverse, -1e15, 1e15)
        root = sqrtf(x * x + <f32>1)
        sigma = error[g] * inverse if error[g] == error[g] else <f32>0.5
        sigma = assumed_error if assumed_error > 0 else lesser(<f32>1.0857362 * sigma / root + <f32>1e-3, 1e3)
        lanes[0][g] = <f32>-1.0857362 * copysignf(fast_log(fabsf(x) + root), x)
        lanes[1][g] = fast_log(sigma)
        lanes[2][g] = <f32>1 if gone else sigma * sigma
        lanes[3][g] = <f32>1 if gone else <f32>0
    for k in range(4):
        memcpy(out + k * group, lanes[k], BLOCK * sizeof(float))


def asinh_bands(const float[:, ::1] flux, const float[:, ::1] error, const float[::1] softening, float assumed_error):
    """Band tiles of asinh magnitudes. A positive `assumed_error`, in magnitudes, replaces the errors given."""
    cdef Py_ssize_t block, band, bands = flux.shape[0], rows = flux.shape[1]
    cdef float f[BLOCK]
    cdef float df[BLOCK]
    tiles = aligned(blocks_for(rows), 4 * bands, BLOCK)
    cdef float[:, :, ::1] out = tiles
    with nogil:
        for block in range(out.shape[0]):
            for band in range(bands):
                load_block(&flux[band, 0], rows, block, f)
                load_block(&error[band, 0], rows, block, df)
                asinh_band(f, df, softening[band], assumed_error, &out[block, band, 0], bands * BLOCK)
    return tiles


cdef void solve_positive(double* a, double* b, Py_ssize_t size, bint factored) noexcept nogil:
    """Solves a x = b in place by Cholesky's method. The factor stays in `a`, with its diagonal inverted."""
    cdef Py_ssize_t i, j, k
    cdef double total
    for i in range(0 if factored else size):
        for j in range(i + 1):
            total = a[i * size + j]
            for k in range(j):
                total -= a[i * size + k] * a[j * size + k]
            a[i * size + j] = 1 / sqrt(max(total, 1e-12)) if i == j else total * a[j * size + j]
    for i in range(size):
        for k in range(i):
            b[i] -= a[i * size + k] * b[k]
        b[i] *= a[i * size + i]
    for i in range(size - 1, -1, -1):
        b[i] *= a[i * size + i]
        for k in range(i):
            b[k] -= a[i * size + k] * b[i]


def fill_unobserved(float[:, :, ::1] tiles, const double[::1] mean, const double[:, ::1] precision):
    """Gives each unobserved band its mean given the others, under one Gaussian over magnitudes and log errors."""
    cdef Py_ssize_t block, g, i, j, count, last_count = 0, size = mean.shape[0], bands = size // 2
    cdef Py_ssize_t gone[2 * MAX_BANDS]
    cdef double offset[2 * MAX_BANDS]
    cdef double shift[2 * MAX_BANDS]
    cdef float missing[BLOCK]
    cdef double[::1] factor = np.empty(size * size)
    cdef bint same
    with nogil:
        for block in range(tiles.shape[0]):
            fill(missing, BLOCK, 0)
            for i in range(bands):
                for g in range(BLOCK):
                    missing[g] += tiles[block, 3 * bands + i, g]
            for g in range(BLOCK):
                if missing[g] == 0:
                    continue
                count, same = 0, True
                for i in range(size):
                    offset[i] = tiles[block, i, g] - mean[i]
                    if tiles[block, 3 * bands + (i if i < bands else i - bands), g] > 0:
                        same = same and count < last_count and gone[count] == i
                        gone[count], offset[i] = i, 0
                        count += 1
                same, last_count = same and count == last_count, count
                for i in range(count):
                    shift[i] = 0
                    for j in range(size):
                        shift[i] += precision[gone[i], j] * offset[j]
                    for j in range(0 if same else i + 1):
                        factor[i * count + j] = precision[gone[i], gone[j]]
                solve_positive(&factor[0], shift, count, same)
                for i in range(count):
                    tiles[block, gone[i], g] = <float>(mean[gone[i]] - shift[i])


def scaled_inputs(const float[:, :, ::1] tiles, const int32_t[:, ::1] sources, const float[:, ::1] scaling):
    """Input tiles. Input i is lane row sources[i, 0], less lane row sources[i, 1] unless that is negative.

    scaling[i] is (centre, 1 / scale, soft limit, turns per unit, phase). With turns, the input is a sine wave.
    """
    cdef Py_ssize_t block, i, g
    cdef float x[BLOCK]
    cdef float centre, gain, softness, turns, phase
    inputs = aligned(tiles.shape[0], sources.shape[0], BLOCK)
    cdef float[:, :, ::1] out = inputs
    with nogil:
        for block in range(tiles.shape[0]):
            for i in range(sources.shape[0]):
                memcpy(x, &tiles[block, sources[i, 0], 0], sizeof(x))
                if sources[i, 1] >= 0:
                    for g in range(BLOCK):
                        x[g] -= tiles[block, sources[i, 1], g]
                centre, gain, turns, phase = scaling[i, 0], scaling[i, 1], scaling[i, 3], scaling[i, 4]
                softness = <f32>1 / (scaling[i, 2] * scaling[i, 2])
                for g in range(BLOCK):
                    x[g] = (x[g] - centre) * gain
                if softness > 0:
                    for g in range(BLOCK):
                        x[g] /= sqrtf(<f32>1 + softness * x[g] * x[g])
                if turns != 0:
                    for g in range(BLOCK):
                        x[g] = sine_of_turns(clamp(turns * x[g] + phase, -63, 63))
                memcpy(&out[block, i, 0], x, sizeof(x))
    return inputs
