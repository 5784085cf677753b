# A network whose output is a Gaussian mixture in redshift, with one more Gaussian from each nearby cluster's expert.
#
# The last layer gives (logit, mean, width) for each whole-sample Gaussian. An expert is three linear read-outs of the
# last hidden layer, likewise. After the layers, the weights hold every expert's read-outs and then their biases.

cdef enum:
    MAX_GAUSSIANS = 16
    MAX_PARTS = MAX_GAUSSIANS + NEAREST
    READOUTS = 2
    BIASES = 4  # of the logit, the mean and the width, and the slope of the logit in log(1 + mu)

GAUSSIAN_LIMIT = MAX_GAUSSIANS

cdef struct Parts:
    float weight[MAX_PARTS][BLOCK]
    float mean[MAX_PARTS][BLOCK]
    float width[MAX_PARTS][BLOCK]
    float raw_width[MAX_PARTS][BLOCK]
    float width_gain[MAX_PARTS][BLOCK]
    float log_mu[NEAREST][BLOCK]
    float whole[BLOCK]  # the whole-sample Gaussians' share


cdef inline void dot_lanes(const float* a, const float* b, Py_ssize_t count, float* partial) noexcept nogil:
    """PAD partial sums of a dot product."""
    cdef float total[PAD]
    cdef Py_ssize_t i, j
    for j in range(PAD):
        total[j] = 0
    for i in range(count // PAD):
        for j in range(PAD):
            total[j] += a[i * PAD + j] * b[i * PAD + j]
    for j in range(PAD):
        partial[j] = total[j]


cdef inline void fold(float* partial, float* out) noexcept nogil:
    """Adds up each galaxy's PAD partial sums, by neighbouring pairs."""
    cdef float half[BLOCK * 8]
    cdef Py_ssize_t i
    for i in range(BLOCK * 8):
        half[i] = partial[2 * i] + partial[2 * i + 1]
    for i in range(BLOCK * 4):
        partial[i] = half[2 * i] + half[2 * i + 1]
    for i in range(BLOCK * 2):
        half[i] = partial[2 * i] + partial[2 * i + 1]
    for i in range(BLOCK):
        out[i] = half[2 * i] + half[2 * i + 1]


cdef class MixtureNetwork(Network):
    """Trained on the likelihood. `z_scale` is the spread of the training redshifts, `delta_z` that of a cluster."""

    cdef const float[::1] cluster_z
    cdef Py_ssize_t gaussians, parts, hidden, readouts_at, biases_at
    cdef float z_scale, delta_z

    def __init__(self, sizes, Py_ssize_t gaussians, float z_scale, const float[::1] cluster_z, float delta_z):
        if not 1 <= gaussians <= MAX_GAUSSIANS or len(sizes) < 2:
            raise ValueError(f"a mixture network has a hidden layer and 1 to {MAX_GAUSSIANS} Gaussians")
        self.hidden = padded(sizes[len(sizes) - 1])
        super().__init__([*sizes, 3 * gaussians], "gate", cluster_z.shape[0] * (READOUTS * self.hidden + BIASES))
        self.gaussians, self.z_scale, self.cluster_z, self.delta_z = gaussians, z_scale, cluster_z, delta_z
        self.parts = gaussians + min(cluster_z.shape[0], <Py_ssize_t>NEAREST)
        self.readouts_at = self.offsets[self.layers]
        self.biases_at = self.readouts_at + cluster_z.shape[0] * READOUTS * self.hidden

    def experts(self, flat):
        """The experts' read-outs and biases in an array laid out like the weights."""
        cdef Py_ssize_t count = self.cluster_z.shape[0]
        return (
            flat[self.readouts_at:self.biases_at].reshape(count, READOUTS, self.hidden),
            flat[self.biases_at:self.biases_at + count * BIASES].reshape(count, BIASES),
        )

    cdef void consult_expert(self, Block block, Scratch* s, Py_ssize_t rank, Parts* p) noexcept nogil:
        """Sets one part from each galaxy's rank-th nearest cluster. Its logit goes in p.weight."""
        cdef float partial[READOUTS][BLOCK * PAD]
        cdef float bias[BIASES][BLOCK]
        cdef float z[BLOCK]
        cdef Py_ssize_t g, j, cluster, k = self.gaussians + rank, hidden = self.hidden
        cdef float delta_z = self.delta_z
        for g in range(BLOCK):
            cluster = <Py_ssize_t>block.matches[(NEAREST + rank) * BLOCK + g]
            z[g] = self.cluster_z[cluster]
            for j in range(READOUTS):
                dot_lanes(
                    s.values[self.layers - 2] + g * hidden,
                    self.w + self.readouts_at + (cluster * READOUTS + j) * hidden, hidden, &partial[j][g * PAD],
                )
            for j in range(BIASES):
                bias[j][g] = self.w[self.biases_at + cluster * BIASES + j]
        fold(partial[0], p.weight[k])
        fold(partial[1], p.mean[k])
        for g in range(BLOCK):
            p.log_mu[rank][g] = fast_log(<f32>1 + block.matches[rank * BLOCK + g])
        for g in range(BLOCK):
            p.weight[k][g] += bias[0][g] + bias[3][g] * p.log_mu[rank][g]
            p.mean[k][g] = z[g] + delta_z * (p.mean[k][g] + bias[1][g])
            p.raw_width[k][g] = bias[2][g]
            p.width_gain[k][g] = (<f32>1 + z[g]) * delta_z
            p.width[k][g] = (<f32>1 + z[g]) * <f32>0.008  # without this floor, the experts overfit

    cdef void blend(self, Block block, Scratch* s, Parts* p) noexcept nogil:
        """The mixture, from the network's outputs and the experts."""
        cdef float top[BLOCK]
        cdef float total[BLOCK]
        cdef Py_ssize_t k, g, count = self.gaussians
        cdef float z_scale = self.z_scale
        for k in range(count):
            memcpy(p.weight[k], s.outputs + k * BLOCK, sizeof(top))
            memcpy(p.mean[k], s.outputs + (count + k) * BLOCK, sizeof(top))
            memcpy(p.raw_width[k], s.outputs + (2 * count + k) * BLOCK, sizeof(top))
            for g in range(BLOCK):
                p.mean[k][g] *= z_scale
                p.width_gain[k][g] = <f32>0.5 * z_scale
                p.width[k][g] = <f32>0.005 * z_scale
        for k in range(self.parts - count):
            self.consult_expert(block, s, k, p)
        for k in range(self.parts):
            for g in range(BLOCK):
                p.width[k][g] += p.width_gain[k][g] * softplus(p.raw_width[k][g])
        # The whole-sample Gaussians share one unit of weight, and each expert adds the exponential of its logit.
        memcpy(top, p.weight[0], sizeof(top))
        for k in range(1, count):
            for g in range(BLOCK):
                top[g] = greater(top[g], p.weight[k][g])
        fill(total, BLOCK, 0)
        for k in range(count):
            for g in range(BLOCK):
                p.weight[k][g] = fast_exp(greater(p.weight[k][g] - top[g], -20))
                total[g] += p.weight[k][g]
        fill(p.whole, BLOCK, 1)
        for k in range(count, self.parts):
            for g in range(BLOCK):
                p.weight[k][g] = fast_exp(clamp(p.weight[k][g], -20, 8))
                p.whole[g] += p.weight[k][g]
        for g in range(BLOCK):
            p.whole[g] = <f32>1 / p.whole[g]
            total[g] = p.whole[g] / total[g]
        for k in range(self.parts):
            for g in range(BLOCK):
                p.weight[k][g] *= total[g] if k < count else p.whole[g]

    cdef double loss(self, Block block, Scratch* s, float* gradient) noexcept nogil:
        """Minus the log likelihood, averaged over the draws of each galaxy's redshift."""
        cdef Parts p
        cdef float term[MAX_PARTS][BLOCK]
        cdef float pull[MAX_PARTS][BLOCK]
        cdef float inverse[MAX_PARTS][BLOCK]
        cdef float slope[3][MAX_PARTS][BLOCK]
        cdef float share[BLOCK]
        cdef float least[BLOCK]
        cdef float total[BLOCK]
        cdef float losses[BLOCK]
        cdef Py_ssize_t draw, k, g
        cdef float t, r
        cdef double result = 0
        self.blend(block, s, &p)
        for g in range(BLOCK):
            share[g], losses[g] = block.weights[g] / block.draws, 0
        for k in range(self.parts):
            for g in range(BLOCK):
                inverse[k][g] = <f32>1 / p.width[k][g]
                slope[0][k][g], slope[1][k][g], slope[2][k][g] = block.weights[g] * p.weight[k][g], 0, 0
        for draw in range(block.draws):
            fill(least, BLOCK, 3e38)
            fill(total, BLOCK, 0)
            for k in range(self.parts):
                for g in range(BLOCK):
                    t = (block.targets[draw * BLOCK + g] - p.mean[k][g]) * inverse[k][g]
                    pull[k][g], least[g] = t, lesser(least[g], t * t)
            for k in range(self.parts):
                for g in range(BLOCK):
                    t = pull[k][g]
                    term[k][g] = p.weight[k][g] * inverse[k][g] * fast_exp(<f32>0.5 * (least[g] - t * t))
                    total[g] += term[k][g]
            for g in range(BLOCK):
                losses[g] += share[g] * (<f32>0.5 * least[g] - fast_log(total[g]) + <f32>0.918938533)
                total[g] = share[g] / total[g]
            for k in range(self.parts):
                for g in range(BLOCK):
                    t, r = pull[k][g], greater(term[k][g] * total[g], 1e-15)
                    slope[0][k][g] -= r
                    slope[1][k][g] -= r * t * inverse[k][g]
                    slope[2][k][g] += r * (<f32>1 - t * t) * inverse[k][g]
        if gradient != NULL:
            fill(total, BLOCK, 0)
            for k in range(self.gaussians):
                for g in range(BLOCK):
                    total[g] += slope[0][k][g]
            for k in range(self.gaussians):
                for g in range(BLOCK):
                    slope[0][k][g] -= total[g] * p.weight[k][g] / p.whole[g]
            for k in range(self.parts):
                for g in range(BLOCK):
                    slope[1][k][g] *= self.z_scale if k < self.gaussians else self.delta_z
                    slope[2][k][g] *= p.width_gain[k][g] * sigmoid(greater(p.raw_width[k][g], -15))
            self.hand_back(block, s, &p, slope, gradient)
        for g in range(BLOCK):
            result += losses[g]
        return result

    cdef void hand_back(
        self, Block block, Scratch* s, Parts* p, float[3][MAX_PARTS][BLOCK] slope, float* gradient,
    ) noexcept nogil:
        """Passes the slopes to the last layer and the experts' biases, and keeps the read-outs' in s.outputs."""
        cdef Py_ssize_t j, rank, g, count = self.gaussians
        cdef float* bias
        for j in range(3):
            memcpy(s.output_delta + j * count * BLOCK, slope[j][0], count * BLOCK * sizeof(float))
        for rank in range(self.parts - count):
            for j in range(READOUTS):
                memcpy(s.outputs + (rank * READOUTS + j) * BLOCK, slope[j][count + rank], BLOCK * sizeof(float))
            for g in range(BLOCK):
                bias = gradient + self.biases_at + <Py_ssize_t>block.matches[(NEAREST + rank) * BLOCK + g] * BIASES
                for j in range(3):
                    bias[j] += slope[j][count + rank][g]
                bias[3] += slope[0][count + rank][g] * p.log_mu[rank][g]

    cdef void add_to_last_hidden(self, Block block, Scratch* s, float* delta, float* gradient) noexcept nogil:
        cdef Py_ssize_t g, rank, i, at, hidden = self.hidden
        cdef const float* values = s.values[self.layers - 2]
        cdef const float* w = self.w
        cdef float gate, offset
        for rank in range(self.parts - self.gaussians):
            for g in range(BLOCK):
                at = self.readouts_at + <Py_ssize_t>block.matches[(NEAREST + rank) * BLOCK + g] * READOUTS * hidden
                gate, offset = s.outputs[rank * READOUTS * BLOCK + g], s.outputs[(rank * READOUTS + 1) * BLOCK + g]
                for i in range(hidden):
                    delta[g * hidden + i] += gate * w[at + i] + offset * w[at + hidden + i]
                for i in range(hidden):
                    gradient[at + i] += gate * values[g * hidden + i]
                for i in range(hidden):
                    gradient[at + hidden + i] += offset * values[g * hidden + i]

    def mixture(self, Examples examples, Py_ssize_t rows, float widening=1):
        """Weights, means and widths, as an array of shape (3, parts, rows)."""
        cdef Scratch s
        cdef Parts p
        cdef Py_ssize_t index, k, g
        result = aligned(3, self.parts, rows)
        cdef float[:, :, ::1] out = result
        _memory = self.allocate(&s)
        with nogil:
            for index in range(blocks_for(rows)):
                self.forward(examples.block(index), &s, False)
                self.blend(examples.block(index), &s, &p)
                for k in range(self.parts):
                    for g in range(BLOCK):  # some mass stays above z = 0, however strange the galaxy
                        p.mean[k][g] = greater(p.mean[k][g], -2 * p.width[k][g])
                        p.width[k][g] *= widening
                    store_block(p.weight[k], rows, index, &out[0, k, 0])
                    store_block(p.mean[k], rows, index, &out[1, k, 0])
                    store_block(p.width[k], rows, index, &out[2, k, 0])
        return result
