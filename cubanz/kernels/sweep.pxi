# The clustering sweep of Samui & Samui Pal (2017), section 3.

cdef enum:
    FREE = -1
    LEFT_OVER = -2  # was in a cluster too small to keep


cdef class Sweep:
    """Groups galaxies of like colour and redshift. Call `grow` until it is done, then `finish`.

    labels[row] is the row's cluster, or negative. With `root`, Eq. 4 gets the square root of Eq. 2.
    """

    cdef float[:, :, ::1] colours
    cdef float[::1] z, open_z, cluster  # open_z is z for rows that are free to join, and NaN for the rest
    cdef double[:, ::1] sums
    cdef int32_t[::1] label, members
    cdef Py_ssize_t rows, count, seed, size, kept, min_members
    cdef double z_sum
    cdef float delta_z, threshold, z_mean
    cdef bint root

    def __init__(
        self, const float[:, :, ::1] tiles, const int32_t[:, ::1] pairs, z,
        float delta_z, float threshold, Py_ssize_t min_members, bint root,
    ):
        cdef Py_ssize_t block
        self.rows, self.count = len(z), pairs.shape[0]
        self.delta_z, self.threshold, self.min_members, self.root = delta_z, threshold, min_members, root
        self.colours = aligned(tiles.shape[0], 2 * self.count, BLOCK)
        for block in range(tiles.shape[0]):
            block_colours(&tiles[block, 0, 0], tiles.shape[1] // 4, pairs, &self.colours[block, 0, 0])
        self.z = np.concatenate([z, np.full(tiles.shape[0] * BLOCK - self.rows, np.nan)], dtype=np.float32)
        self.open_z = np.array(self.z)
        self.cluster = aligned(2 * self.count)
        self.sums = np.zeros((4, self.count))
        self.label = np.full(self.rows, FREE, np.int32)
        self.members = np.empty(self.rows, np.int32)

    cdef void clear(self) noexcept nogil:
        self.sums[:, :] = 0
        self.size, self.z_sum = 0, 0

    cdef void add(self, Py_ssize_t row) noexcept nogil:
        """Takes in one more member and updates the cluster by Eqs. 1-3."""
        cdef Py_ssize_t i
        cdef double x, weight, centre, spread
        self.members[self.size] = <int32_t>row
        self.size += 1
        self.z_sum += self.z[row]
        self.z_mean = <float>(self.z_sum / self.size)
        for i in range(self.count):
            x = self.colours[row // BLOCK, i, row % BLOCK]
            weight = 1.0 / self.colours[row // BLOCK, self.count + i, row % BLOCK]
            self.sums[0, i] += weight
            self.sums[1, i] += weight * x
            self.sums[2, i] += x
            self.sums[3, i] += x * x
            centre = self.sums[1, i] / self.sums[0, i]
            if self.size == 1:
                spread = 0.01 * centre * centre
            else:
                spread = max(self.sums[3, i] - centre * (2 * self.sums[2, i] - self.size * centre), 0) / (self.size - 1)
                spread = spread if self.root else spread * spread
            self.cluster[i], self.cluster[self.count + i] = <float>centre, <float>spread

    cdef inline int32_t test(
        self, Py_ssize_t block, const float* z, const float* cluster, float z_mean, float* mu,
    ) noexcept nogil:
        """Both similarity tests on a block. Leaves mu_in / L, or NaN where a test fails, and counts the passes."""
        cdef Py_ssize_t g
        cdef int32_t near = 0, passes = 0
        cdef bint passed
        cdef float delta_z = self.delta_z, threshold = self.threshold
        z += block * BLOCK
        for g in range(BLOCK):
            near += fabsf(z[g] - z_mean) < delta_z
        if near:
            similarity(&self.colours[block, 0, 0], self.count, cluster, mu)
        else:
            fill(mu, BLOCK, threshold)
        for g in range(BLOCK):
            passed = (fabsf(z[g] - z_mean) < delta_z) & (mu[g] < threshold)
            mu[g] = mu[g] if passed else <f32>NAN
            passes += passed
        return passes

    cdef void gather(self) noexcept nogil:
        """Grows one cluster from the seed, through the later rows in order."""
        cdef float mu[BLOCK]
        cdef Py_ssize_t block, row = self.seed + 1
        self.clear()
        self.add(self.seed)
        self.open_z[self.seed] = NAN
        while row < self.rows:
            block = row // BLOCK
            if self.test(block, &self.open_z[0], &self.cluster[0], self.z_mean, mu):
                while row < (block + 1) * BLOCK and mu[row % BLOCK] != mu[row % BLOCK]:
                    row += 1
                if row < (block + 1) * BLOCK:
                    self.add(row)
                    self.open_z[row] = NAN
                    row += 1
            else:
                row = (block + 1) * BLOCK

    cdef void prune(self) noexcept nogil:
        """Frees, once, the members that the finished cluster no longer accepts, and labels the others."""
        cdef float mu[BLOCK]
        cdef Py_ssize_t k, row, staying = 0
        for k in range(self.size):
            row = self.members[k]
            self.test(row // BLOCK, &self.z[0], &self.cluster[0], self.z_mean, mu)
            if mu[row % BLOCK] == mu[row % BLOCK]:
                self.members[staying] = <int32_t>row
                staying += 1
            else:
                self.open_z[row] = self.z[row]
        for k in range(staying):
            self.label[self.members[k]] = <int32_t>self.kept if staying >= self.min_members else <int32_t>LEFT_OVER
        self.kept += staying >= self.min_members

    def grow(self, Py_ssize_t seeds):
        """Tries this many more rows as seeds, and says whether any are left."""
        cdef Py_ssize_t stop = min(self.seed + seeds, self.rows)
        with nogil:
            while self.seed < stop:
                if self.label[self.seed] == FREE:
                    self.gather()
                    self.prune()
                self.seed += 1
        return self.seed < self.rows

    cdef void describe(self, float[:, ::1] clusters, float[::1] redshifts) noexcept nogil:
        cdef Py_ssize_t k, row
        for k in range(self.kept):
            self.clear()
            for row in range(self.rows):
                if self.label[row] == k:
                    self.add(row)
            memcpy(&clusters[k, 0], &self.cluster[0], 2 * self.count * sizeof(float))
            redshifts[k] = self.z_mean

    def finish(self):
        """Offers each row without a cluster to the best that accepts it. Returns clusters, redshifts and labels."""
        cdef float[:, ::1] clusters = np.zeros((self.kept, 2 * self.count), np.float32)
        cdef float[::1] redshifts = np.zeros(self.kept, np.float32)
        cdef float mu[BLOCK]
        cdef float least[BLOCK]
        cdef Py_ssize_t block, k, g
        with nogil:
            self.describe(clusters, redshifts)
            for g in range(self.rows):
                self.open_z[g] = self.z[g] if self.label[g] < 0 else <f32>NAN
            for block in range(self.colours.shape[0]):
                fill(least, BLOCK, self.threshold)
                for k in range(self.kept):
                    if self.test(block, &self.open_z[0], &clusters[k, 0], redshifts[k], mu):
                        for g in range(BLOCK):
                            if mu[g] < least[g]:
                                least[g], self.label[block * BLOCK + g] = mu[g], <int32_t>k
            self.describe(clusters, redshifts)
        return np.asarray(clusters), np.asarray(redshifts), np.asarray(self.label)
