# Fits combinations at every few redshifts, and between those only for the galaxies that may lie there.

# A span is searched if -2 ln(posterior) at either end is within this of the galaxy's best: 0.7% of its density.
cdef float SEARCH_MARGIN = 10
# And within this share of the best chi^2 more, since a high one may mean that a narrow minimum was stepped over.
cdef float SEARCH_SHARE = 0.5


cdef class Search:
    """Holds each galaxy's fit at every node. Where a span is not searched, its chi^2 is interpolated.

    The galaxies that need a span are gathered into full blocks. Each starts from its own solution at the span's
    first node, so its answer does not depend on the others.
    """

    cdef Fitter fitter
    cdef const float[:, ::1] flux, sigma
    cdef const int32_t[::1] bins
    cdef const Py_ssize_t[::1] ends  # the nodes that bound the spans
    cdef float[:, ::1] lanes, threshold
    cdef float[:, :, ::1] fitness, leader, penalty  # block, node, lane
    cdef float[:, :, ::1] score  # block, end, lane: twice the log of the posterior
    cdef int32_t[:, :, ::1] active  # block, end, lane: a bit for each template in use

    def __init__(self, Fitter fitter, flux, sigma, bins):
        count = fitter.nodes.shape[0]
        blocks = blocks_for(flux.shape[1])
        self.fitter = fitter
        self.flux, self.sigma, self.bins = flux, sigma, bins
        self.ends = np.append(np.arange(0, count - 1, fitter.stride), count - 1).astype(np.intp)
        self.lanes = aligned(2 * flux.shape[0], BLOCK)
        self.threshold = aligned(blocks, BLOCK)
        self.fitness, self.leader, self.penalty = aligned(3, blocks, count, BLOCK)
        self.score = aligned(blocks, len(self.ends), BLOCK)
        self.active = np.zeros((blocks, len(self.ends), BLOCK), np.int32)

    cdef void run(self, Work* w) noexcept nogil:
        cdef Py_ssize_t block, span
        for block in range(self.fitness.shape[0]):
            self.fit_ends(block, w)
            self.interpolate(block)
        for span in range(self.ends.shape[0] - 1):
            self.search_span(span, w)

    cdef void fit_ends(self, Py_ssize_t block, Work* w) noexcept nogil:
        """Fits a block at the ends of the spans, and sets the score above which each galaxy's spans are searched."""
        cdef float top[BLOCK]
        cdef Py_ssize_t end, z, i, g
        cdef float log_prior = 0, score, chi2
        cdef int32_t* active
        load_photometry(self.flux, self.sigma, block, &self.lanes[0, 0])
        fill(w.normal.active[0], MAX_BASIS * BLOCK, 0)
        fill(top, BLOCK, -3e38)
        fill(&self.threshold[block, 0], BLOCK, -3e38)
        for end in range(self.ends.shape[0]):
            z = self.ends[end]
            self.fitter.fit_nodes(&self.lanes[0, 0], &self.lanes[self.flux.shape[0], 0], z, z + 1, NULL, w)
            memcpy(&self.fitness[block, z, 0], w.fitness + z * BLOCK, sizeof(top))
            memcpy(&self.leader[block, z, 0], w.leader + z * BLOCK, sizeof(top))
            memcpy(&self.penalty[block, z, 0], w.penalty + z * BLOCK, sizeof(top))
            active = &self.active[block, end, 0]
            for i in range(self.fitter.models.shape[1]):
                for g in range(BLOCK):
                    active[g] |= <int32_t>w.normal.active[i][g] << <int32_t>i
            if self.fitter.priors is not None:
                log_prior = fast_log(greater(self.fitter.priors[self.bins[block], z, 0], 1e-30))
            for g in range(BLOCK):
                score = w.fitness[z * BLOCK + g] + 2 * log_prior
                self.score[block, end, g] = score
                if score > top[g]:
                    top[g] = score
                    chi2 = greater(-w.fitness[z * BLOCK + g] - w.penalty[z * BLOCK + g], 0)
                    self.threshold[block, g] = score - SEARCH_MARGIN - SEARCH_SHARE * chi2

    cdef void interpolate(self, Py_ssize_t block) noexcept nogil:
        cdef float* fitness = &self.fitness[block, 0, 0]
        cdef float row[BLOCK]
        cdef Py_ssize_t span, z, g, low, high
        cdef float share
        for span in range(self.ends.shape[0] - 1):
            low, high = self.ends[span], self.ends[span + 1]
            for z in range(low + 1, high):
                share = <f32>(z - low) / <f32>(high - low)
                for g in range(BLOCK):
                    row[g] = (<f32>1 - share) * fitness[low * BLOCK + g] + share * fitness[high * BLOCK + g]
                memcpy(fitness + z * BLOCK, row, sizeof(row))
                memcpy(&self.leader[block, z, 0], &self.leader[block, low, 0], sizeof(row))
                memcpy(&self.penalty[block, z, 0], &self.penalty[block, low, 0], sizeof(row))

    cdef void search_span(self, Py_ssize_t span, Work* w) noexcept nogil:
        cdef Py_ssize_t rows[BLOCK]
        cdef Py_ssize_t row, block, g, count = 0
        for row in range(self.flux.shape[1]):
            block, g = row // BLOCK, row % BLOCK
            if greater(self.score[block, span, g], self.score[block, span + 1, g]) >= self.threshold[block, g]:
                rows[count] = row
                count += 1
            if count == BLOCK or (count and row == self.flux.shape[1] - 1):
                self.fit_span(span, rows, count, w)
                count = 0

    cdef void fit_span(self, Py_ssize_t span, const Py_ssize_t* rows, Py_ssize_t count, Work* w) noexcept nogil:
        """Fits up to a block of galaxies at the nodes inside a span."""
        cdef Py_ssize_t i, g, z, row, block, lane, bands = self.flux.shape[0]
        cdef Py_ssize_t first = self.ends[span] + 1, stop = self.ends[span + 1]
        for g in range(BLOCK):
            row = rows[min(g, count - 1)]
            for i in range(bands):
                self.lanes[i, g], self.lanes[bands + i, g] = self.flux[i, row], self.sigma[i, row]
            for i in range(self.fitter.models.shape[1]):
                w.normal.active[i][g] = self.active[row // BLOCK, span, row % BLOCK] >> i & 1
        self.fitter.fit_nodes(&self.lanes[0, 0], &self.lanes[bands, 0], first, stop, NULL, w)
        for g in range(count):
            block, lane = rows[g] // BLOCK, rows[g] % BLOCK
            for z in range(first, stop):
                self.fitness[block, z, lane] = w.fitness[z * BLOCK + g]
                self.leader[block, z, lane] = w.leader[z * BLOCK + g]
                if self.fitter.model_error is not None:
                    self.penalty[block, z, lane] = w.penalty[z * BLOCK + g]

    cdef void recall(self, Py_ssize_t block, const float* prior, Work* w) noexcept nogil:
        """Leaves `w` as fitting this block at every node would."""
        cdef Py_ssize_t z, count = self.fitness.shape[1]
        memcpy(w.fitness, &self.fitness[block, 0, 0], count * BLOCK * sizeof(float))
        memcpy(w.leader, &self.leader[block, 0, 0], count * BLOCK * sizeof(float))
        memcpy(w.penalty, &self.penalty[block, 0, 0], count * BLOCK * sizeof(float))
        for z in range(count):
            fill(w.mass + z * BLOCK, BLOCK, 1 if prior == NULL else prior[z])
