# Blocks of galaxies, and elementary functions that vectorise (libm's do not).

from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np


cdef extern from "<math.h>" nogil:
    float sqrtf(float)
    float fabsf(float)
    float copysignf(float, float)

cdef enum:
    BLOCK = 64

BLOCK_ROWS = BLOCK

# Cython writes float literals as doubles, so constants in vector loops are cast to this type.
ctypedef float f32

cdef union Bits:
    float real
    int32_t whole


def aligned(*shape):
    """An uninitialised float32 array that starts on a cache line."""
    cdef Py_ssize_t size = 1
    for length in shape:
        size *= length
    raw = np.empty(size + 16, np.float32)
    cdef float[::1] view = raw
    cdef Py_ssize_t skip = (64 - <size_t>&view[0] % 64) % 64 // 4
    return raw[skip:skip + size].reshape(shape)


cdef inline Py_ssize_t blocks_for(Py_ssize_t rows) noexcept nogil:
    return (rows + BLOCK - 1) // BLOCK


cdef inline void load_block(const float* plane, Py_ssize_t rows, Py_ssize_t block, float* lanes) noexcept nogil:
    """Copies one block of a plane. Lanes past the end repeat the last row, so they hold harmless values."""
    cdef Py_ssize_t g, start = block * BLOCK
    if start + BLOCK <= rows:
        memcpy(lanes, plane + start, BLOCK * sizeof(float))
    else:
        for g in range(BLOCK):
            lanes[g] = plane[min(start + g, rows - 1)]


cdef inline void store_block(const float* lanes, Py_ssize_t rows, Py_ssize_t block, float* plane) noexcept nogil:
    cdef Py_ssize_t start = block * BLOCK
    if start + BLOCK <= rows:
        memcpy(plane + start, lanes, BLOCK * sizeof(float))
    else:
        memcpy(plane + start, lanes, (rows - start) * sizeof(float))


cdef inline void fill(float* values, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = value


cdef inline float lesser(float a, float b) noexcept nogil:
    return a if a < b else b


cdef inline float greater(float a, float b) noexcept nogil:
    return a if a > b else b


cdef inline float clamp(float x, float low, float high) noexcept nogil:
    """NaN becomes `low`."""
    return lesser(greater(x, low), high)


cdef inline float fast_exp(float x) noexcept nogil:
    """exp(x) to 3e-7, for x held to [-40, 80]. The floor keeps products of two results clear of slow subnormals."""
    cdef Bits power
    x = clamp(x, -40, 80)
    cdef int32_t biased = <int32_t>(x * <f32>1.44269504 + <f32>127.5)
    cdef float n = <f32>(biased - 127)
    cdef float r = x - n * <f32>0.693359375 + n * <f32>2.12194440e-4
    cdef float series = <f32>(1.0 / 24) + r * (<f32>(1.0 / 120) + r * <f32>(1.0 / 720))
    power.whole = biased << 23
    return power.real * (<f32>1 + r * (<f32>1 + r * (<f32>0.5 + r * (<f32>(1.0 / 6) + r * series))))


cdef inline float fast_log(float x) noexcept nogil:
    """log(x) to 1e-7, for a positive, normal x."""
    cdef Bits bits
    bits.real = x
    cdef int32_t exponent = (bits.whole - 0x3f3504f3) >> 23  # leaves a mantissa between 1/sqrt(2) and sqrt(2)
    bits.whole -= exponent * 0x800000
    cdef float s = (bits.real - <f32>1) / (bits.real + <f32>1)
    cdef float t = s * s
    cdef float series = <f32>2 + t * (<f32>(2.0 / 3) + t * (<f32>(2.0 / 5) + t * <f32>(2.0 / 7)))
    return <f32>exponent * <f32>0.693147181 + s * series


cdef inline float sigmoid(float x) noexcept nogil:
    return <f32>1 / (<f32>1 + fast_exp(lesser(-x, 40)))


cdef inline float softplus(float x) noexcept nogil:
    return greater(x, 0) + fast_log(<f32>1 + fast_exp(-fabsf(x)))


cdef inline float bell(float t) noexcept nogil:
    """The standard normal density."""
    return <f32>0.39894228 * fast_exp(<f32>-0.5 * t * t)


cdef inline float normal_cdf(float t, float density) noexcept nogil:
    """The standard normal integral to 2e-7, given bell(t): Abramowitz & Stegun 26.2.17."""
    cdef float u = <f32>1 / (<f32>1 + <f32>0.2316419 * fabsf(t))
    cdef float series = <f32>1.781477937 + u * (<f32>-1.821255978 + u * <f32>1.330274429)
    cdef float tail = density * u * (<f32>0.319381530 + u * (<f32>-0.356563782 + u * series))
    return tail if t < 0 else <f32>1 - tail


cdef inline float sine_of_turns(float turns) noexcept nogil:
    """sin(2 pi turns) to 2e-4, for |turns| < 64."""
    cdef float r = turns - <f32>(<int32_t>(turns + <f32>64.5) - 64)
    cdef float x = <f32>6.28318531 * copysignf(lesser(fabsf(r), <f32>0.5 - fabsf(r)), r)
    cdef float t = x * x
    return x * (<f32>1 - t * (<f32>(1.0 / 6) - t * (<f32>(1.0 / 120) - t * <f32>(1.0 / 5040))))
