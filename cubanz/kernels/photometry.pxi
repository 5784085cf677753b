# Catalogue values to fluxes in nJy. Here each sentinel gets its one meaning.
#
# A flux of NaN is unobserved. A flux of zero or less is undetected. An error of NaN is unknown.

from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t

# What `settle_magnitudes` and `settle_fluxes` count, in order.
VALUE_KINDS = ("blank", "sentinel", "bad error", "undetected")


cdef inline float pogson_flux(float magnitude) noexcept nogil:
    return fast_exp(<f32>0.921034037 * (<f32>31.4 - magnitude))


cdef inline bint plausible(float magnitude) noexcept nogil:
    return (magnitude > 0) & (magnitude < 50)


cdef void reject_bad_errors(float* flux, float* error, Py_ssize_t rows, int64_t* counts) noexcept nogil:
    """A measurement whose error is not a positive number is unobserved. Its mark on entry is an error of -1."""
    cdef Py_ssize_t g
    cdef int32_t bad, rejected = 0, undetected = 0
    for g in range(rows):
        bad = (flux[g] == flux[g]) & (error[g] < 0)
        rejected += bad
        flux[g] = <f32>NAN if bad else flux[g]
        error[g] = error[g] if flux[g] == flux[g] else <f32>NAN
        undetected += flux[g] <= 0
    counts[2] += rejected
    counts[3] += undetected


cdef inline float checked_error(float stated, float in_njy, bint has_errors) noexcept nogil:
    cdef float error = clamp(in_njy, 1e-12, 1e15) if (stated > 0) & (stated < <f32>3e38) else <f32>-1
    return error if has_errors else <f32>NAN


def settle_magnitudes(
    const float[::1] value, const float[::1] stated, float to_ab, float softening,
    float[::1] flux, float[::1] error, int64_t[::1] counts,
):
    """Converts one band. `stated` may be None. `softening` is b of an asinh magnitude in nJy, or 0."""
    cdef Py_ssize_t g, rows = value.shape[0]
    cdef bint has_errors = stated is not None, good, marked
    cdef const float* m = &value[0]
    cdef const float* dm = &stated[0] if has_errors else m
    cdef float* f = &flux[0]
    cdef float* df = &error[0]
    cdef float plain, mirror, limit, sigma
    cdef int32_t blank = 0, sentinel = 0
    with nogil:
        for g in range(rows):
            good = plausible(m[g] + to_ab) & (m[g] != 0)
            marked = (m[g] >= 99) & (m[g] < 100)
            plain = pogson_flux(m[g] + to_ab)
            mirror = softening * softening / plain
            limit = pogson_flux(dm[g] + to_ab)
            limit = limit if has_errors & (dm[g] > 10) & plausible(dm[g]) else <f32>NAN
            sigma = checked_error(dm[g], <f32>0.921034037 * dm[g] * (plain + mirror), has_errors)
            blank += m[g] != m[g]
            sentinel += (m[g] == m[g]) & (good == 0) & (marked == 0)
            plain = plain - mirror if good else <f32>NAN
            f[g] = <f32>0 if marked else plain
            df[g] = limit if marked else sigma
        counts[0] += blank
        counts[1] += sentinel
        reject_bad_errors(f, df, rows, &counts[0])


def settle_fluxes(
    const double[::1] value, const double[::1] stated, double to_njy, double floor,
    float[::1] flux, float[::1] error, int64_t[::1] counts,
):
    """Converts one band. `stated` may be None. A value below `floor` is a sentinel."""
    cdef Py_ssize_t g, rows = value.shape[0]
    cdef bint has_errors = stated is not None, good
    cdef const double* x = &value[0]
    cdef const double* dx = &stated[0] if has_errors else x
    cdef float* f = &flux[0]
    cdef float* df = &error[0]
    cdef int32_t blank = 0, sentinel = 0
    with nogil:
        for g in range(rows):
            good = (fabs(x[g] * to_njy) < 1e15) & (x[g] >= floor) & (x[g] != -99) & (x[g] != -999) & (x[g] != -9999)
            blank += x[g] != x[g]
            sentinel += (x[g] == x[g]) & (good == 0)
            f[g] = <f32>(x[g] * to_njy) if good else <f32>NAN
            df[g] = checked_error(<f32>(dx[g] * to_njy), <f32>(dx[g] * to_njy), has_errors)
        counts[0] += blank
        counts[1] += sentinel
        reject_bad_errors(f, df, rows, &counts[0])
