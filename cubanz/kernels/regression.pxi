# Networks with one output: a redshift fitted by least squares, or the logit of a class.

cdef class Regressor(Network):
    """`sizes` leaves out the output. With `logistic`, the targets are 0 or 1, and the loss is the cross-entropy."""

    cdef bint logistic

    def __init__(self, sizes, activation, bint logistic=False):
        super().__init__([*sizes, 1], activation)
        self.logistic = logistic

    cdef double loss(self, Block block, Scratch* s, float* gradient) noexcept nogil:
        cdef float losses[BLOCK]
        cdef float slope[BLOCK]
        cdef Py_ssize_t g
        cdef double total = 0
        if self.logistic:
            for g in range(BLOCK):
                losses[g] = block.weights[g] * (softplus(s.outputs[g]) - block.targets[g] * s.outputs[g])
                slope[g] = block.weights[g] * (sigmoid(clamp(s.outputs[g], -16, 16)) - block.targets[g])
        else:
            for g in range(BLOCK):
                slope[g] = block.weights[g] * (s.outputs[g] - block.targets[g])
                losses[g] = <f32>0.5 * slope[g] * (s.outputs[g] - block.targets[g])
        memcpy(s.output_delta, slope, sizeof(slope))
        for g in range(BLOCK):
            total += losses[g]
        return total

    cdef void propagate(
        self, Block block, Scratch* s, const float[:, ::1] reach, const float* variances, float* out,
    ) noexcept nogil:
        """The output, in s.outputs, and the variance that it takes from the bands' variances.

        reach[b, j] is the slope of the first layer's j-th sum in the magnitude of band b. Call `flip` first.
        """
        cdef float slopes[4][BLOCK]
        cdef Py_ssize_t first, band, j, g, count, width = self.sizes[1]
        self.forward(block, s, True)
        fill(s.output_delta, BLOCK, 1)
        cdef const float* delta = self.backward(block, s, NULL)
        for j in range(width):
            for g in range(BLOCK):
                s.values[0][j * BLOCK + g] = delta[g * padded(width) + j]
        fill(out, BLOCK, 0)
        for first in range(0, reach.shape[0], 4):
            count = min(reach.shape[0] - first, 4)
            multiply(&slopes[0][0], Strided(&reach[first, 0], width, 1), s.values[0], ZEROS, 0, count, width, BLOCK)
            for band in range(count):
                for g in range(BLOCK):
                    out[g] += slopes[band][g] * slopes[band][g] * variances[(first + band) * BLOCK + g]

    cdef const float* forward_tiles(self, const float* tile, Scratch* s) noexcept nogil:
        """The block's outputs. Unlike in `forward`, each layer is a tile, so a narrow one still fills the registers."""
        cdef Py_ssize_t k, j, nodes, columns
        cdef const float* w
        cdef float* out
        for k in range(self.layers):
            nodes = self.sizes[k + 1]
            columns = padded(nodes)
            w = self.w + self.offsets[k]
            out = s.values[k]
            for j in range(nodes):
                fill(out + j * BLOCK, BLOCK, w[self.sizes[k] * columns + j])
            multiply(out, Strided(w, 1, columns), tile, out, BLOCK, nodes, self.sizes[k], BLOCK)
            if k < self.layers - 1:
                activate(self.activation, self.slope, out, NULL, nodes * BLOCK)
            tile = out
        return tile

    def outputs(self, Examples examples, Py_ssize_t rows):
        cdef Scratch s
        cdef Py_ssize_t index
        result = aligned(rows)
        cdef float[::1] out = result
        _memory = self.allocate(&s)
        with nogil:
            for index in range(blocks_for(rows)):
                store_block(self.forward_tiles(examples.block(index).inputs, &s), rows, index, &out[0])
        return result

    def with_variance(
        self, Examples examples, const float[:, :, ::1] tiles, const float[:, ::1] reach, Py_ssize_t rows,
    ):
        """Planes of the output and its variance, given the band tiles."""
        cdef Scratch s
        cdef Py_ssize_t index
        cdef float variance[BLOCK]
        result = aligned(2, rows)
        cdef float[:, ::1] out = result
        _memory = self.allocate(&s)
        with nogil:
            self.flip(&s)
            for index in range(blocks_for(rows)):
                self.propagate(examples.block(index), &s, reach, &tiles[index, 2 * reach.shape[0], 0], variance)
                store_block(s.outputs, rows, index, &out[0, 0])
                store_block(variance, rows, index, &out[1, 0])
        return result

    def descend(self, Examples examples, float rate, Py_ssize_t epochs, float[::1] best, double least):
        """Plain gradient descent, a block at a time. Returns the least loss of any epoch, if that is below `least`.

        The weights with which that epoch began are then in `best`.
        """
        cdef Scratch s
        cdef Py_ssize_t _, index, i, size = self.size
        cdef double total
        cdef float[:, ::1] work = aligned(2, size)
        cdef float* gradient = &work[0, 0]
        cdef float* w = self.w
        _memory = self.allocate(&s)
        with nogil:
            for _ in range(epochs):
                memcpy(&work[1, 0], w, size * sizeof(float))
                total = 0
                for index in range(examples.inputs.shape[0]):
                    fill(gradient, size, 0)
                    self.flip(&s)
                    total += self.accumulate(examples.block(index), &s, gradient)
                    for i in range(size):
                        w[i] -= rate * gradient[i]
                if total < least:
                    least = total
                    memcpy(&best[0], &work[1, 0], size * sizeof(float))
        return least

    def consult_clusters(
        self, const float[:, ::1] weights, const float[:, :, ::1] reaches, const float[::1] scatter,
        const float[:, ::1] clusters, const int32_t[:, ::1] pairs, float threshold,
        const float[:, :, ::1] tiles, const float[:, :, ::1] inputs,
    ):
        """Runs each cluster's network on the galaxies that pass its test. This network only lends its shape.

        Returns padded planes: the sums of 1/mu, z/mu and error/mu; the clusters passed; and the least mu.
        """
        cdef Scratch s
        cdef Py_ssize_t cluster, block, batch, start, g, i, row, count
        cdef Py_ssize_t size = inputs.shape[1], bands = tiles.shape[1] // 4
        cdef Py_ssize_t blocks = tiles.shape[0]
        cdef float[:, ::1] colours = aligned(blocks, 2 * pairs.shape[0] * BLOCK)
        cdef float[:, ::1] gathered = aligned(size + bands, BLOCK)
        cdef float[::1] mu = aligned(blocks * BLOCK)
        cdef int32_t[::1] passed = np.empty(blocks * BLOCK + 1, np.int32)
        cdef float variance[BLOCK]
        cdef float share
        result = np.zeros((5, blocks * BLOCK), np.float32)
        result[4] = np.inf
        cdef float[:, ::1] out = result
        _memory = self.allocate(&s)
        gathered[:, :] = 0
        with nogil:
            for block in range(blocks):
                block_colours(&tiles[block, 0, 0], bands, pairs, &colours[block, 0])
            for cluster in range(clusters.shape[0] if blocks else 0):
                for block in range(blocks):
                    similarity(&colours[block, 0], pairs.shape[0], &clusters[cluster, 0], &mu[block * BLOCK])
                count = passing(&mu[0], blocks * BLOCK, threshold, &out[4, 0], &passed[0])
                memcpy(self.w, &weights[cluster, 0], self.size * sizeof(float))
                self.flip(&s)
                for batch in range(blocks_for(count)):
                    start = batch * BLOCK
                    for g in range(min(count - start, <Py_ssize_t>BLOCK)):
                        block, row = passed[start + g] // BLOCK, passed[start + g] % BLOCK
                        for i in range(size):
                            gathered[i, g] = inputs[block, i, row]
                        for i in range(bands):
                            gathered[size + i, g] = tiles[block, 2 * bands + i, row]
                    self.propagate(
                        Block(&gathered[0, 0], NULL, NULL, NULL, 0), &s, reaches[cluster], &gathered[size, 0], variance
                    )
                    for g in range(min(count - start, <Py_ssize_t>BLOCK)):
                        row = passed[start + g]
                        share = <f32>1 / greater(mu[row], 1e-6)
                        out[0, row] += share
                        out[1, row] += share * s.outputs[g]
                        out[2, row] += share * sqrtf(variance[g] + scatter[cluster] * scatter[cluster])
                        out[3, row] += 1
        return result


cdef Py_ssize_t passing(const float* mu, Py_ssize_t rows, float threshold, float* least, int32_t* out) noexcept nogil:
    """Lists the rows below the threshold, and keeps each row's least mu."""
    cdef Py_ssize_t run, start, g, count = 0
    cdef int32_t found
    for g in range(rows):
        least[g] = lesser(mu[g], least[g])
    for run in range(rows // PAD):
        start, found = run * PAD, 0
        for g in range(start, start + PAD):
            found |= mu[g] < threshold
        if found:
            for g in range(start, start + PAD):
                out[count] = <int32_t>g
                count += mu[g] < threshold
    return count
