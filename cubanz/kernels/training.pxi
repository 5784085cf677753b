# Training steps: Muon on the hidden layers' matrices and Adam on the other weights, with decoupled decay.

# Each odd quintic is the best uniform fit to 1 on the range that the last leaves. Together they take [0.02, 1] to
# within a tenth of 1.
cdef float[3][3] NEWTON_SCHULZ = [[7.6418, -21.4911, 15.4817], [3.1998, -2.3559, 0.4799], [2.2179, -1.573, 0.3971]]


cdef float squared_norm(const float* x, Py_ssize_t count) noexcept nogil:
    cdef float partial[PAD]
    cdef float total = 0
    cdef Py_ssize_t j
    dot_lanes(x, x, count, partial)
    for j in range(PAD):
        total += partial[j]
    return total


cdef float* orthogonalise(float* x, Py_ssize_t rows, Py_ssize_t columns, float* work) noexcept nogil:
    """Pushes the singular values of x towards 1. Returns the result, which is in x or in `work`."""
    cdef Py_ssize_t step, i, square = columns * columns
    cdef float* gram = work
    cdef float* factor = work + square
    cdef float* other = work + 2 * square
    cdef float a, b, c, gain = <f32>1 / (sqrtf(squared_norm(x, rows * columns)) + <f32>1e-12)
    for i in range(rows * columns):
        x[i] *= gain
    for step in range(3):
        a, b, c = NEWTON_SCHULZ[step][0], NEWTON_SCHULZ[step][1], NEWTON_SCHULZ[step][2]
        multiply(gram, Strided(x, 1, columns), x, ZEROS, 0, columns, rows, columns)
        multiply(factor, Strided(gram, columns, 1), gram, ZEROS, 0, columns, columns, columns)
        if step == 0:
            # The fourth-power norm bounds the largest singular value more tightly than the Frobenius norm does.
            gain = <f32>1 / (sqrtf(sqrtf(squared_norm(gram, square))) + <f32>1e-3)
            a, b, c = a * gain, b * gain * gain * gain, c * gain * gain * gain * gain * gain
        for i in range(square):
            factor[i] = b * gram[i] + c * factor[i]
        for i in range(columns):
            factor[i * columns + i] += a
        multiply(other, Strided(x, columns, 1), factor, ZEROS, 0, rows, columns, columns)
        x, other = other, x
    return x


cdef class Trainer:
    """The optimiser's state for one network. `decay` is each weight's decay, per unit of its learning rate."""

    cdef Network network
    cdef readonly object average
    cdef float[::1] gradient, momentum, power, decay, mean, work
    cdef float muon_rate, adam_rate
    cdef Py_ssize_t steps, largest

    def __init__(self, Network network, float[::1] decay, float muon_rate, float adam_rate):
        self.network, self.decay, self.muon_rate, self.adam_rate = network, decay, muon_rate, adam_rate
        state = aligned(4, network.size)
        state[:3], state[3] = 0, network.weights
        self.gradient, self.momentum, self.power, self.mean = state
        self.average = state[3]
        self.largest = network.widest * max(network.widest, network.sizes[0])
        self.work = aligned(4 * self.largest)

    cdef void muon(self, Py_ssize_t layer, float rate) noexcept nogil:
        cdef Py_ssize_t i, rows = self.network.sizes[layer], columns = padded(self.network.sizes[layer + 1])
        cdef Py_ssize_t at = self.network.offsets[layer]
        cdef float* w = self.network.w + at
        cdef float* momentum = &self.momentum[at]
        cdef float* gradient = &self.gradient[at]
        cdef float* update = &self.work[0]
        cdef float beta = 0.96, keep = <f32>1 - rate * self.decay[at]
        for i in range(rows * columns):
            momentum[i] = beta * momentum[i] + gradient[i] + <f32>1e-12
            update[i] = beta * momentum[i] + gradient[i]
        update = orthogonalise(update, rows, columns, update + self.largest)
        rate *= sqrtf(greater(<f32>columns / rows, 1))
        for i in range(rows * columns):
            w[i] = keep * w[i] - rate * update[i]

    cdef void adam(self, Py_ssize_t start, Py_ssize_t stop, float rate) noexcept nogil:
        cdef Py_ssize_t i
        cdef float* w = self.network.w
        cdef float* momentum = &self.momentum[0]
        cdef float* power = &self.power[0]
        cdef const float* gradient = &self.gradient[0]
        cdef const float* decay = &self.decay[0]
        cdef float first = <f32>1 - fast_exp(<f32>-0.105360516 * self.steps)
        cdef float second = <f32>1 - fast_exp(<f32>-0.010050336 * self.steps)
        cdef float gain = rate * sqrtf(second) / first
        # The tiny terms keep the state of an unused weight clear of slow subnormals.
        for i in range(start, stop):
            momentum[i] = <f32>0.9 * momentum[i] + <f32>0.1 * gradient[i] + <f32>1e-25
            power[i] = <f32>0.99 * power[i] + <f32>0.01 * gradient[i] * gradient[i] + <f32>1e-16
        for i in range(start, stop):
            w[i] -= rate * decay[i] * w[i] + gain * momentum[i] / sqrtf(power[i])

    cdef void step(self, Py_ssize_t rows, float rate, float averaging) noexcept nogil:
        cdef Py_ssize_t i, layer, size = self.network.size, last = self.network.layers - 1
        cdef float* gradient = &self.gradient[0]
        cdef float* mean = &self.mean[0]
        cdef const float* w = self.network.w
        cdef float norm = sqrtf(squared_norm(gradient, size))
        cdef float gain = lesser(<f32>1 / rows, <f32>2 / norm)  # the mean gradient, cut to a norm of 2
        if not norm < <f32>3e38:
            return
        for i in range(size):
            gradient[i] *= gain
        self.steps += 1
        for layer in range(last):
            self.muon(layer, rate * self.muon_rate)
            i = self.network.offsets[layer + 1]
            self.adam(i - padded(self.network.sizes[layer + 1]), i, rate * self.adam_rate)
        self.adam(self.network.offsets[last], size, rate * self.adam_rate)
        for i in range(size):
            mean[i] += averaging * (w[i] - mean[i])

    def run(self, Examples examples, const int32_t[:, ::1] batches, const float[::1] rates, float averaging=0):
        """One step for each row of block indices, at these shares of the learning rates. Returns the summed loss.

        `average` follows the weights, moving this share of the way at each step.
        """
        cdef Scratch s
        cdef Py_ssize_t batch, k
        cdef double total = 0
        _memory = self.network.allocate(&s)
        with nogil:
            for batch in range(batches.shape[0]):
                fill(&self.gradient[0], self.network.size, 0)
                self.network.flip(&s)
                for k in range(batches.shape[1]):
                    total += self.network.accumulate(examples.block(batches[batch, k]), &s, &self.gradient[0])
                self.step(batches.shape[1] * BLOCK, rates[batch], averaging)
        return total
