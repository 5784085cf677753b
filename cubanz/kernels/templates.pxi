# Template fits in flux, with each amplitude solved in closed form. Memory depends on the grid, not on the galaxies.

# The planes that `Fitter.fit` returns. The best redshift is that of the least chi^2, or the posterior's peak.
FIT_PLANES = ("z_phot", "chi2", "template", "edge", "z_ml", "z_lo_chi2", "z_hi_chi2")

cdef struct Work:
    float* weight  # for each band, 1 / variance, in units of the galaxy's least variance
    float* pull  # flux times weight, in the same units
    float* gains  # for each template at one redshift, the fall in chi^2
    float* fitness  # for each redshift, minus the least chi^2, less the penalty
    float* penalty  # twice the log of how far the template error swells the errors, summed over the bands
    float* leader  # the template that gives it
    float* mass  # and the sum over templates of the prior times the likelihood, relative to that template's
    float power[BLOCK]  # the chi^2 of no flux at all
    float record[BLOCK]  # the greatest fall in chi^2 so far
    Normal* normal


cdef inline float rough_exp_half(float x) noexcept nogil:
    """exp(x / 2) to 2e-4, for x <= 0, with a floor of 2^-40."""
    cdef Bits rounded
    x = greater(x * <f32>0.72134752, -40)
    rounded.real = x + <f32>12583039  # 1.5 * 2^23 + 127, so that the low bits are the exponent of 2^round(x)
    x -= rounded.real - <f32>12583039
    rounded.whole = (rounded.whole & 255) << 23
    return rounded.real * (<f32>1 + x * (<f32>0.69328 + x * (<f32>0.24221 + x * <f32>0.05501)))


cdef void scale_templates(
    const float* models, const float* squares, const int32_t* allowed, Py_ssize_t templates, Py_ssize_t bands,
    const float* pull, const float* weight, float* gains, float* best_out,
) noexcept nogil:
    """For TILE galaxies, the fall in chi^2 from each template, and the best. Two go at a time, in registers."""
    cdef WideRow cross0, cross1, norm0, norm1, best
    cdef Py_ssize_t pair, band, g, t0, t1
    cdef float m0, m1, s0, s1, gain0, gain1
    for g in range(TILE):
        best.lanes[g] = 0
    for pair in range((templates + 1) // 2):
        t0, t1 = 2 * pair, min(2 * pair + 1, templates - 1)
        if not (allowed[t0] or allowed[t1]):
            fill(gains + t0 * TILE, 2 * TILE, 0)
            continue
        m0, m1, s0, s1 = models[t0 * bands], models[t1 * bands], squares[t0 * bands], squares[t1 * bands]
        for g in range(TILE):
            cross0.lanes[g], norm0.lanes[g] = m0 * pull[g], s0 * weight[g] + <f32>1e-30
            cross1.lanes[g], norm1.lanes[g] = m1 * pull[g], s1 * weight[g] + <f32>1e-30
        for band in range(1, bands):
            m0, m1 = models[t0 * bands + band], models[t1 * bands + band]
            s0, s1 = squares[t0 * bands + band], squares[t1 * bands + band]
            for g in range(TILE):
                cross0.lanes[g] += m0 * pull[band * BLOCK + g]
                cross1.lanes[g] += m1 * pull[band * BLOCK + g]
                norm0.lanes[g] += s0 * weight[band * BLOCK + g]
                norm1.lanes[g] += s1 * weight[band * BLOCK + g]
        for g in range(TILE):
            # A negative amplitude gives a negative gain, which never counts.
            gain0 = cross0.lanes[g] * fabsf(cross0.lanes[g]) / norm0.lanes[g]
            gain1 = cross1.lanes[g] * fabsf(cross1.lanes[g]) / norm1.lanes[g]
            gains[t0 * TILE + g], gains[(t0 + 1) * TILE + g] = gain0, gain1
            best.lanes[g] = greater(greater(gain0, gain1), best.lanes[g])
    for g in range(TILE):
        best_out[g] = best.lanes[g]


cdef void find_leaders(const float* gains, Py_ssize_t templates, const float* best, float* out) noexcept nogil:
    cdef int32_t leader[TILE]
    cdef Py_ssize_t t, g
    for g in range(TILE):
        leader[g] = 0
    for t in range(1, templates):
        for g in range(TILE):
            leader[g] = max(leader[g], <int32_t>t & -<int32_t>(gains[t * TILE + g] == best[g]))
    for g in range(TILE):
        out[g] = <f32>leader[g]


cdef void sum_likelihoods(
    const float* gains, const float* prior, Py_ssize_t templates, const float* best, float* out,
) noexcept nogil:
    cdef WideRow mass, top
    cdef Py_ssize_t t, g
    for g in range(TILE):
        mass.lanes[g], top.lanes[g] = 0, best[g]
    for t in range(templates):
        for g in range(TILE):
            mass.lanes[g] += prior[t] * rough_exp_half(greater(gains[t * TILE + g], 0) - top.lanes[g])
    for g in range(TILE):
        out[g] = mass.lanes[g]


cdef void peak_lanes(const float* values, Py_ssize_t count, int32_t* place, float* height) noexcept nogil:
    cdef float top[BLOCK]
    cdef int32_t at[BLOCK]
    cdef Py_ssize_t i, g
    for g in range(BLOCK):
        top[g], at[g] = values[g], 0
    for i in range(1, count):
        for g in range(BLOCK):
            at[g] = max(at[g], <int32_t>i & -<int32_t>(values[i * BLOCK + g] > top[g]))
            top[g] = greater(values[i * BLOCK + g], top[g])
    for g in range(BLOCK):
        place[g], height[g] = at[g], top[g]


cdef void load_photometry(
    const float[:, ::1] flux, const float[:, ::1] sigma, Py_ssize_t block, float* lanes,
) noexcept nogil:
    """A lane row for each band's flux, and then for each band's error."""
    cdef Py_ssize_t band, bands = flux.shape[0]
    for band in range(bands):
        load_block(&flux[band, 0], flux.shape[1], block, lanes + band * BLOCK)
        load_block(&sigma[band, 0], flux.shape[1], block, lanes + (bands + band) * BLOCK)


cdef class Fitter:
    """models[z, template, band] has a largest flux of 1, or is all zero where it is not allowed.

    priors[bin, z, template] weights the sum over templates; if None, only the best at each redshift counts. With
    `combine`, a fit is a non-negative sum of all the templates, and the prior's last axis has length 1.
    model_error[z, band] is a share of the flux, or None. `smoothing` is a matrix for `blur_lanes`, or None.
    With `combine` and a `stride` over 1, redshifts that fit badly are skipped, as `Search` describes, and each sum
    is only nearly the best.
    """

    cdef const float[:, :, ::1] models, squares, priors
    cdef const float[:, ::1] model_error, smoothing
    cdef const float[::1] nodes
    cdef const int32_t[:, ::1] allowed
    cdef Py_ssize_t reach, stride
    cdef bint combine, posterior, refine

    def __init__(self, nodes, models, priors, model_error, smoothing, reach, *, combine, posterior, refine, stride=1):
        self.stride = stride if combine else 1
        self.nodes, self.models, self.squares, self.priors = nodes, models, models * models, priors
        self.model_error, self.smoothing, self.reach = model_error, smoothing, reach
        self.allowed = np.ascontiguousarray(models.any(axis=2), np.int32)
        self.combine, self.posterior, self.refine = combine, posterior, refine

    cdef void weigh(self, const float* flux, const float* sigma, Py_ssize_t z, Work* w) noexcept nogil:
        cdef float least[BLOCK]
        cdef float swelling[BLOCK]
        cdef Py_ssize_t band, g, at, bands = self.models.shape[2]
        cdef float share, ratio, signal
        cdef bint seen
        fill(least, BLOCK, 1e30)
        fill(w.power, BLOCK, 0)
        fill(swelling, BLOCK, 0)
        for band in range(bands):
            share, at = 0 if self.model_error is None else self.model_error[z, band], band * BLOCK
            for g in range(BLOCK):
                signal = share * greater(flux[at + g], 0)
                w.weight[at + g] = sqrtf(sigma[at + g] * sigma[at + g] + signal * signal)
                least[g] = lesser(w.weight[at + g], least[g])
                swelling[g] += <f32>2 * fast_log(greater(w.weight[at + g] / sigma[at + g], 1))
        # Without this, fits drift to the redshifts at which templates are trusted least.
        memcpy(w.penalty + z * BLOCK, swelling, sizeof(swelling))
        for band in range(bands):
            at = band * BLOCK
            for g in range(BLOCK):
                seen = w.weight[at + g] > 0
                ratio = greater(least[g] / w.weight[at + g], 1e-5) if seen else <f32>0
                signal = flux[at + g] / w.weight[at + g] if seen else <f32>0
                w.power[g] += signal * signal
                w.pull[at + g], w.weight[at + g] = ratio * signal, ratio * ratio

    cdef void fit_singly(self, Py_ssize_t z, const float* prior, Work* w) noexcept nogil:
        cdef Py_ssize_t strip, at, g, templates = self.models.shape[1]
        cdef int32_t winning
        for strip in range(BLOCK // TILE):
            at = z * BLOCK + strip * TILE
            scale_templates(
                &self.models[z, 0, 0], &self.squares[z, 0, 0], &self.allowed[z, 0], templates, self.models.shape[2],
                w.pull + strip * TILE, w.weight + strip * TILE, w.gains, w.fitness + at,
            )
            # The template is wanted only at the redshift that wins.
            winning = self.posterior or self.model_error is not None
            for g in range(TILE):
                winning |= w.fitness[at + g] >= w.record[strip * TILE + g]
                w.record[strip * TILE + g] = greater(w.fitness[at + g], w.record[strip * TILE + g])
            if winning:
                find_leaders(w.gains, templates, w.fitness + at, w.leader + at)
            if prior == NULL:
                fill(w.mass + at, TILE, 1)
            else:
                sum_likelihoods(w.gains, prior, templates, w.fitness + at, w.mass + at)

    cdef void fit_together(self, Py_ssize_t z, const float* prior, Work* w) noexcept nogil:
        cdef float products[MAX_BASIS][MAX_BANDS]
        cdef Py_ssize_t i, j, band, size = self.models.shape[1], bands = self.models.shape[2]
        cdef Strided matrix = Strided(&products[0][0], MAX_BANDS, 1)
        multiply(w.normal.right[0], Strided(&self.models[z, 0, 0], bands, 1), w.pull, ZEROS, 0, size, bands, BLOCK)
        for i in range(size):
            for j in range(i + 1):
                for band in range(bands):
                    products[j][band] = self.models[z, i, band] * self.models[z, j, band]
            multiply(w.normal.gram[i][0], matrix, w.weight, ZEROS, 0, i + 1, bands, BLOCK)
        solve_non_negative(w.normal, size, self.stride == 1, w.fitness + z * BLOCK, w.leader + z * BLOCK)
        fill(w.mass + z * BLOCK, BLOCK, 1 if prior == NULL else prior[0])

    cdef void fit_nodes(
        self, const float* flux, const float* sigma, Py_ssize_t first, Py_ssize_t stop, const float* priors, Work* w,
    ) noexcept nogil:
        """Fits a block at each node from `first` to before `stop`. `priors` is one bin's table, or NULL."""
        cdef Py_ssize_t z, g
        cdef const float* prior = NULL
        cdef float* penalty = NULL
        for z in range(first, stop):
            if z == first or self.model_error is not None:
                self.weigh(flux, sigma, z, w)
                penalty = w.penalty + z * BLOCK
            if priors != NULL:
                prior = priors + z * self.priors.shape[2]
            if self.combine:
                self.fit_together(z, prior, w)
            else:
                self.fit_singly(z, prior, w)
            for g in range(BLOCK):
                w.fitness[z * BLOCK + g] -= w.power[g] + penalty[g]

    cdef void locate(self, const float* values, const int32_t* place, float* out) noexcept nogil:
        """The redshift of each galaxy's peak: its node, or with `refine` the top of a parabola through three."""
        cdef Py_ssize_t g, i
        cdef float left, right, shift
        for g in range(BLOCK):
            i = place[g]
            out[g] = self.nodes[i]
            if self.refine and 0 < i < self.nodes.shape[0] - 1:
                left = values[i * BLOCK + g] - values[(i - 1) * BLOCK + g]
                right = values[i * BLOCK + g] - values[(i + 1) * BLOCK + g]
                shift = <f32>0.25 * (left - right) / (left + right + <f32>1e-30)
                out[g] += shift * (self.nodes[i + 1] - self.nodes[i - 1])

    cdef void bracket(self, const float* fitness, const float* top, float* low, float* high) noexcept nogil:
        """The lowest and highest redshifts at which chi^2 is within 1 of its least."""
        cdef int32_t first[BLOCK]
        cdef int32_t final[BLOCK]
        cdef int32_t near
        cdef Py_ssize_t i, g, last = self.nodes.shape[0] - 1
        for g in range(BLOCK):
            first[g], final[g] = <int32_t>last, 0
        for i in range(last + 1):
            for g in range(BLOCK):
                near = -<int32_t>(fitness[i * BLOCK + g] >= top[g] - 1)
                final[g] = max(final[g], <int32_t>i & near)
                first[g] = min(first[g], <int32_t>last - (<int32_t>(last - i) & near))
        for g in range(BLOCK):
            low[g] = self.crossing(fitness + g, first[g], max(first[g] - 1, 0), top[g] - 1)
            high[g] = self.crossing(fitness + g, final[g], min(final[g] + 1, last), top[g] - 1)

    cdef inline float crossing(self, const float* y, Py_ssize_t inside, Py_ssize_t outside, float level) noexcept nogil:
        cdef float share = clamp((y[inside * BLOCK] - level) / (y[inside * BLOCK] - y[outside * BLOCK]), 0, 1)
        return self.nodes[inside] + share * (self.nodes[outside] - self.nodes[inside])

    cdef void conclude(self, Work* w, float* density, float* planes) noexcept nogil:
        """p(z), and one lane row for each of FIT_PLANES."""
        cdef int32_t place[BLOCK]
        cdef float top[BLOCK]
        cdef Py_ssize_t i, g, count = self.nodes.shape[0]
        cdef float* raw = density if self.smoothing is None else w.mass
        cdef float* fitness = w.fitness
        cdef const float* mass = w.mass
        cdef float lanes[BLOCK]
        cdef bint varies = self.model_error is not None
        peak_lanes(fitness, count, place, top)
        self.locate(fitness, place, planes + 4 * BLOCK)
        self.bracket(fitness, top, planes + 5 * BLOCK, planes + 6 * BLOCK)
        for i in range(count):
            for g in range(BLOCK):
                lanes[g] = mass[i * BLOCK + g] * fast_exp(<f32>0.5 * (fitness[i * BLOCK + g] - top[g]))
            memcpy(raw + i * BLOCK, lanes, sizeof(lanes))
        if self.smoothing is not None:
            blur_lanes(density, raw, self.smoothing, self.reach)
        normalise_lanes(density, self.nodes)
        if self.posterior:
            peak_lanes(density, count, place, top)
        self.locate(density if self.posterior else fitness, place, planes)
        for g in range(BLOCK):
            planes[BLOCK + g] = greater(-fitness[place[g] * BLOCK + g] - w.penalty[varies * place[g] * BLOCK + g], 0)
            planes[2 * BLOCK + g] = w.leader[place[g] * BLOCK + g]
            planes[3 * BLOCK + g] = place[g] == 0 or place[g] == count - 1

    def fit(self, const float[:, ::1] flux, const float[:, ::1] sigma, const int32_t[::1] bins):
        """Density tiles, and FIT_PLANES. `sigma` is NaN where a band is unobserved. `bins` is each block's prior."""
        cdef Py_ssize_t block, i, bands = flux.shape[0], rows = flux.shape[1], count = self.nodes.shape[0]
        cdef const float* prior = NULL
        cdef Work w
        cdef float[:, ::1] lanes = aligned(4 * bands + 4 * count + self.models.shape[1] + 8, BLOCK)
        cdef float[::1] normal = aligned(sizeof(Normal) // sizeof(float) if self.combine else 1)
        cdef float* planes = &lanes[4 * bands + 4 * count, 0]
        w.weight, w.pull, w.normal = &lanes[2 * bands, 0], &lanes[3 * bands, 0], <Normal*>&normal[0]
        w.fitness, w.leader, w.mass = &lanes[4 * bands, 0], &lanes[4 * bands + count, 0], planes - count * BLOCK
        w.gains, w.penalty = planes + 7 * BLOCK, w.leader + count * BLOCK
        tiles, results = aligned(blocks_for(rows), count, BLOCK), aligned(7, rows)
        cdef float[:, :, ::1] density = tiles
        cdef float[:, ::1] out = results
        cdef Search search = Search(self, flux, sigma, bins) if self.stride > 1 else None
        with nogil:
            if search is not None:
                search.run(&w)
            for block in range(blocks_for(rows)):
                if self.priors is not None:
                    prior = &self.priors[bins[block], 0, 0]
                if search is not None:
                    search.recall(block, prior, &w)
                else:
                    load_photometry(flux, sigma, block, &lanes[0, 0])
                    fill(w.record, BLOCK, 0)
                    if self.combine:
                        fill(w.normal.active[0], MAX_BASIS * BLOCK, 0)
                    self.fit_nodes(&lanes[0, 0], &lanes[bands, 0], 0, count, prior, &w)
                self.conclude(&w, &density[block, 0, 0], planes)
                for i in range(7):
                    store_block(planes + i * BLOCK, rows, block, &out[i, 0])
        return tiles, results
