# Gaussian mixtures in redshift, cut at z = 0 and renormalised. A batch has shape (3, parts, galaxies):
# weights, means and widths.

cdef enum:
    MAX_ITERATIONS = 40

cdef struct Lanes:
    # One block of mixtures. The weights are scaled so that the mass above z = 0 is 1.
    Py_ssize_t parts
    float* weight
    float* mean
    float* inverse  # 1 / width
    float below_zero[BLOCK]
    float centre[BLOCK]  # the mean above z = 0
    float spread[BLOCK]  # a typical width
    float narrowest[BLOCK]
    float reach[BLOCK]  # no mass lies above this


cdef object allocate_lanes(Lanes* m, Py_ssize_t parts):
    memory = aligned(3, parts * BLOCK)
    cdef float[:, ::1] view = memory
    m.parts, m.weight, m.mean, m.inverse = parts, &view[0, 0], &view[1, 0], &view[2, 0]
    return memory


cdef void load_lanes(const float[:, :, ::1] batch, Py_ssize_t block, Lanes* m) noexcept nogil:
    cdef float weight[BLOCK]
    cdef float mean[BLOCK]
    cdef float width[BLOCK]
    cdef float mass[BLOCK]
    cdef Py_ssize_t k, g
    cdef float t, density, above
    for g in range(BLOCK):
        mass[g], m.below_zero[g], m.centre[g], m.spread[g], m.reach[g], m.narrowest[g] = 0, 0, 0, 0, 0, 1
    for k in range(m.parts):
        load_block(&batch[0, k, 0], batch.shape[2], block, weight)
        load_block(&batch[1, k, 0], batch.shape[2], block, mean)
        load_block(&batch[2, k, 0], batch.shape[2], block, width)
        for g in range(BLOCK):
            m.reach[g] = greater(m.reach[g], mean[g] + <f32>6 * width[g])
            m.narrowest[g] = lesser(m.narrowest[g], width[g])
            m.spread[g] += weight[g] * width[g]
            t = mean[g] / width[g]
            density = bell(t)
            above = normal_cdf(t, density)
            mass[g] += weight[g] * above
            m.below_zero[g] += weight[g] * (<f32>1 - above)
            m.centre[g] += weight[g] * (mean[g] * above + width[g] * density)
            width[g] = <f32>1 / width[g]
        memcpy(m.weight + k * BLOCK, weight, sizeof(weight))
        memcpy(m.mean + k * BLOCK, mean, sizeof(mean))
        memcpy(m.inverse + k * BLOCK, width, sizeof(width))
    for g in range(BLOCK):
        mass[g] = <f32>1 / mass[g]
        m.below_zero[g] *= mass[g]
        m.centre[g] = m.centre[g] * mass[g] if not m.centre[g] < 0 else <f32>0
    for k in range(m.parts):
        for g in range(BLOCK):
            m.weight[k * BLOCK + g] *= mass[g]


cdef inline void evaluate_lanes(
    Lanes* m, const float* z, float* cdf_out, float* pdf_out, float* slope_out,
) noexcept nogil:
    """The CDF and the density at z, and the density's slope unless `slope_out` is NULL."""
    cdef float cdf[BLOCK]
    cdef float pdf[BLOCK]
    cdef float slope[BLOCK]
    cdef Py_ssize_t k, g
    cdef float t, density
    for g in range(BLOCK):
        cdf[g] = -m.below_zero[g]
        pdf[g] = slope[g] = 0
    for k in range(m.parts):
        for g in range(BLOCK):
            t = (z[g] - m.mean[k * BLOCK + g]) * m.inverse[k * BLOCK + g]
            density = bell(t)
            cdf[g] += m.weight[k * BLOCK + g] * normal_cdf(t, density)
            density *= m.weight[k * BLOCK + g] * m.inverse[k * BLOCK + g]
            pdf[g] += density
            slope[g] -= density * t * m.inverse[k * BLOCK + g]
    if slope_out != NULL:
        memcpy(slope_out, slope, sizeof(slope))
    for g in range(BLOCK):
        cdf_out[g] = <f32>0 if z[g] <= 0 else clamp(cdf[g], 0, 1)
    for g in range(BLOCK):
        pdf_out[g] = <f32>0 if z[g] < 0 else pdf[g]


cdef inline float logit(float p) noexcept nogil:
    p = clamp(p, 1e-7, 0.9999999)
    return fast_log(p / (<f32>1 - p))


cdef void quantile_lanes(Lanes* m, const float* level, float* out) noexcept nogil:
    """Halley's method on the logit of the CDF, inside a bracket. Each lane stops on its own."""
    cdef float z[BLOCK]
    cdef float low[BLOCK]
    cdef float high[BLOCK]
    cdef float goal[BLOCK]
    cdef float stride[BLOCK]
    cdef float cdf[BLOCK]
    cdef float pdf[BLOCK]
    cdef float slope[BLOCK]
    cdef int32_t active[BLOCK]
    cdef Py_ssize_t _, g
    cdef float gap, guess, step, bend, per_density
    cdef int32_t remaining
    cdef bint small, close, sound
    for g in range(BLOCK):
        goal[g], low[g], high[g], stride[g] = logit(level[g]), 0, m.reach[g], m.reach[g]
        z[g] = clamp(m.centre[g] + <f32>0.58 * goal[g] * m.spread[g], <f32>0.1 * m.centre[g], high[g])
        active[g] = m.centre[g] == m.centre[g]
    for _ in range(MAX_ITERATIONS):
        evaluate_lanes(m, z, cdf, pdf, slope)
        remaining = 0
        for g in range(BLOCK):
            gap = goal[g] - logit(cdf[g])
            low[g] = z[g] if gap > 0 else low[g]
            high[g] = high[g] if gap > 0 else z[g]
            # Newton's step, with a correction for the curvature that is trusted up to a factor of 2.
            per_density = <f32>1 / pdf[g]
            step = gap * cdf[g] * (<f32>1 - cdf[g]) * per_density
            bend = step * slope[g] * per_density - gap * (<f32>1 - <f32>2 * cdf[g])
            guess = z[g] + step / clamp(<f32>1 + <f32>0.5 * bend, 0.5, 2)
            # A last step is not checked, so it must be too short to cross a peak. These leave 1e-4 in the CDF.
            small = fabsf(guess - z[g]) < <f32>0.15 * m.narrowest[g]
            close = fabsf(gap) < (<f32>0.07 if small else <f32>1e-4)
            sound = (guess > low[g]) & (guess < high[g]) & (fabsf(guess - z[g]) < <f32>0.75 * stride[g])
            sound = small if close else sound
            guess = guess if sound else (z[g] if close else <f32>0.5 * (low[g] + high[g]))
            stride[g] = fabsf(guess - z[g]) if sound else high[g] - low[g]
            z[g] = guess if active[g] else z[g]
            active[g] = active[g] & (close == 0) & (high[g] - low[g] > <f32>1e-6)
            remaining += active[g]
        if remaining == 0:
            break
    for g in range(BLOCK):
        out[g] = greater(z[g], 0) if m.centre[g] == m.centre[g] else <f32>NAN


cdef inline void load_points(const float[:, ::1] points, Py_ssize_t i, Py_ssize_t block, float* out) noexcept nogil:
    if points.shape[1] == 1:
        fill(out, BLOCK, points[i, 0])
    else:
        load_block(&points[i, 0], points.shape[1], block, out)


def mixture_quantiles(const float[:, :, ::1] batch, const float[:, ::1] levels):
    """Planes of the quantiles, then the mean. `levels` has one column, or one for each galaxy."""
    cdef Lanes m
    cdef float level[BLOCK]
    cdef float z[BLOCK]
    cdef Py_ssize_t block, i, rows = batch.shape[2], count = levels.shape[0]
    result = aligned(count + 1, rows)
    cdef float[:, ::1] out = result
    _memory = allocate_lanes(&m, batch.shape[1])
    with nogil:
        for block in range(blocks_for(rows)):
            load_lanes(batch, block, &m)
            for i in range(count):
                load_points(levels, i, block, level)
                quantile_lanes(&m, level, z)
                store_block(z, rows, block, &out[i, 0])
            store_block(m.centre, rows, block, &out[count, 0])
    return result


def mixture_values(const float[:, :, ::1] batch, const float[:, ::1] points, bint cumulative):
    """Planes of the density or the CDF. `points` has one column, or one for each galaxy."""
    cdef Lanes m
    cdef float z[BLOCK]
    cdef float values[2][BLOCK]
    cdef Py_ssize_t block, i, g, rows = batch.shape[2]
    result = aligned(points.shape[0], rows)
    cdef float[:, ::1] out = result
    _memory = allocate_lanes(&m, batch.shape[1])
    with nogil:
        for block in range(blocks_for(rows)):
            load_lanes(batch, block, &m)
            for i in range(points.shape[0]):
                load_points(points, i, block, z)
                evaluate_lanes(&m, z, values[1], values[0], NULL)
                for g in range(BLOCK):
                    z[g] = values[cumulative][g] if (m.centre[g] == m.centre[g]) & (z[g] == z[g]) else <f32>NAN
                store_block(z, rows, block, &out[i, 0])
    return result


def mixture_draws(const float[:, :, ::1] batch, const float[:, ::1] uniform, const float[:, ::1] normal):
    """Planes of draws from the uncut mixtures: `uniform` picks the part, and `normal` the place within it."""
    cdef Py_ssize_t i, k, g, rows = batch.shape[2]
    cdef float[::1] left = aligned(rows)
    cdef float z
    result = aligned(uniform.shape[0], rows)
    cdef float[:, ::1] out = result
    with nogil:
        for i in range(uniform.shape[0]):
            left[:] = uniform[i]
            for k in range(batch.shape[1]):
                for g in range(rows):
                    z = batch[1, k, g] + batch[2, k, g] * normal[i, g]
                    out[i, g] = z if left[g] >= 0 else out[i, g]
                    left[g] -= batch[0, k, g]
    return result


cdef void climb_lanes(Lanes* m, float* z) noexcept nogil:
    """Moves each z uphill to a peak, by the mean-shift iteration."""
    cdef float pull[BLOCK]
    cdef float total[BLOCK]
    cdef Py_ssize_t _, k, g
    cdef float inverse, term
    for _ in range(MAX_ITERATIONS):
        fill(pull, BLOCK, 0)
        fill(total, BLOCK, 0)
        for k in range(m.parts):
            for g in range(BLOCK):
                inverse = m.inverse[k * BLOCK + g]
                term = m.weight[k * BLOCK + g] * inverse * inverse * inverse
                term *= bell((z[g] - m.mean[k * BLOCK + g]) * inverse)
                pull[g] += term * m.mean[k * BLOCK + g]
                total[g] += term
        for g in range(BLOCK):
            z[g] = greater(pull[g] / total[g], 0)


def mixture_modes(const float[:, :, ::1] batch):
    """The highest peak of each mixture, found by climbing from every part's mean."""
    cdef Lanes m
    cdef float z[BLOCK]
    cdef float cdf[BLOCK]
    cdef float pdf[BLOCK]
    cdef float best[BLOCK]
    cdef float height[BLOCK]
    cdef Py_ssize_t block, k, g, rows = batch.shape[2]
    result = aligned(rows)
    cdef float[::1] out = result
    _memory = allocate_lanes(&m, batch.shape[1])
    with nogil:
        for block in range(blocks_for(rows)):
            load_lanes(batch, block, &m)
            fill(best, BLOCK, NAN)
            fill(height, BLOCK, -1)
            for k in range(m.parts):
                memcpy(z, m.mean + k * BLOCK, sizeof(z))
                climb_lanes(&m, z)
                evaluate_lanes(&m, z, cdf, pdf, NULL)
                for g in range(BLOCK):
                    best[g] = z[g] if pdf[g] > height[g] else best[g]
                    height[g] = greater(pdf[g], height[g])
            store_block(best, rows, block, &out[0])
    return result
