# Dense networks: the forward pass and back-propagation, one block of galaxies at a time.
#
# The weights are one flat array. Each layer is a matrix of (inputs + 1) rows, the last being the bias, whose columns
# are padded to a multiple of PAD. Inputs and outputs are tiles; hidden values have one galaxy in each row.

cdef enum:
    MAX_LAYERS = 8

cdef enum Activation:
    GATE = 0  # x times a cubic step: close to SiLU, with no exponential
    SIGMOID = 1
    BIPOLAR = 2  # (1 - exp(-slope x)) / (1 + exp(-slope x))

ACTIVATIONS = ("gate", "sigmoid", "bipolar")
WIDTH_LIMIT, LAYER_LIMIT = MAX_WIDTH, MAX_LAYERS

cdef struct Block:
    # One block's tiles. Those that a network does not use are NULL.
    const float* inputs
    const float* matches
    const float* targets
    const float* weights
    Py_ssize_t draws  # lane rows in `targets`

cdef struct Scratch:
    float* values[MAX_LAYERS]
    float* slopes[MAX_LAYERS]
    float* delta
    float* spare
    float* outputs  # a tile
    float* output_delta  # a tile
    float* flipped  # each layer's matrix, transposed


cdef class Examples:
    """Tiles of inputs, with what a network needs of: cluster matches, targets, and one lane row of weights."""

    cdef readonly const float[:, :, ::1] inputs, matches, targets, weights

    def __init__(self, inputs, matches=None, targets=None, weights=None):
        self.inputs, self.matches, self.targets, self.weights = inputs, matches, targets, weights

    cdef Block block(self, Py_ssize_t index) noexcept nogil:
        cdef Block block = Block(&self.inputs[index, 0, 0], NULL, NULL, NULL, 0)
        if self.matches is not None:
            block.matches = &self.matches[index, 0, 0]
        if self.targets is not None:
            block.targets, block.draws = &self.targets[index, 0, 0], self.targets.shape[1]
            block.weights = &self.weights[index, 0, 0]
        return block


cdef void activate(Activation kind, float slope, float* x, float* slopes, Py_ssize_t count) noexcept nogil:
    """Replaces x by its activation, and keeps the derivative unless `slopes` is NULL."""
    cdef Py_ssize_t i
    cdef float t, step, low = -1 if kind == BIPOLAR else 0
    if kind == GATE and slopes == NULL:
        for i in range(count):
            t = clamp(x[i] * <f32>0.3, -1, 1)
            x[i] *= <f32>0.5 + t * (<f32>0.75 - <f32>0.25 * t * t)
    elif kind == GATE:
        for i in range(count):
            t = clamp(x[i] * <f32>0.3, -1, 1)
            step = <f32>0.5 + t * (<f32>0.75 - <f32>0.25 * t * t)
            slopes[i] = step + <f32>0.75 * t * (<f32>1 - t * t)
            x[i] *= step
    else:
        for i in range(count):
            x[i] = low + (<f32>1 - low) * sigmoid(slope * x[i])
        for i in range(0 if slopes == NULL else count):
            slopes[i] = slope / (<f32>1 - low) * (x[i] - low) * (<f32>1 - x[i])


cdef class Network:
    """A dense network with a linear last layer. A subclass gives it a loss, and may add weights after the layers'."""

    cdef readonly object weights
    cdef public float slope
    cdef float* w
    cdef Activation activation
    cdef Py_ssize_t layers, widest, size
    cdef Py_ssize_t sizes[MAX_LAYERS + 1]
    cdef Py_ssize_t offsets[MAX_LAYERS + 1]

    def __init__(self, sizes, activation="gate", Py_ssize_t extra=0):
        cdef Py_ssize_t k
        if not 2 <= len(sizes) <= MAX_LAYERS + 1 or min(sizes) < 1 or max(sizes[1:]) > MAX_WIDTH:
            raise ValueError(f"a network has 1 to {MAX_LAYERS} layers of 1 to {MAX_WIDTH} nodes")
        self.layers, self.activation, self.slope = len(sizes) - 1, ACTIVATIONS.index(activation), 1
        self.sizes[0], self.offsets[0], self.widest = sizes[0], 0, padded(max(sizes[1:]))
        for k in range(self.layers):
            self.sizes[k + 1] = sizes[k + 1]
            self.offsets[k + 1] = self.offsets[k] + (self.sizes[k] + 1) * padded(self.sizes[k + 1])
        self.size = padded(self.offsets[self.layers] + extra)
        self.weights = aligned(self.size)
        cdef float[::1] view = self.weights
        view[:] = 0
        self.w = &view[0]

    def matrices(self, flat):
        """Each layer's part of an array laid out like the weights, without padding. The last row is the bias."""
        return [
            flat[self.offsets[k]:self.offsets[k + 1]].reshape(self.sizes[k] + 1, -1)[:, :self.sizes[k + 1]]
            for k in range(self.layers)
        ]

    cdef object allocate(self, Scratch* s):
        """Points `s` into a new array, which the caller holds for as long as it uses `s`."""
        cdef Py_ssize_t k, step = BLOCK * self.widest
        memory = aligned(2 * self.layers + 4 + self.layers * self.widest // BLOCK + 1, step)
        cdef float[:, ::1] view = memory
        for k in range(self.layers):
            s.values[k], s.slopes[k] = &view[2 * k, 0], &view[2 * k + 1, 0]
        s.delta = &view[2 * self.layers, 0]
        s.spare, s.outputs = s.delta + step, s.delta + 2 * step
        s.output_delta, s.flipped = s.delta + 3 * step, s.delta + 4 * step
        return memory

    cdef inline Strided layer_input(self, Py_ssize_t k, Block block, Scratch* s) noexcept nogil:
        return Strided(block.inputs, 1, BLOCK) if k == 0 else Strided(s.values[k - 1], padded(self.sizes[k]), 1)

    cdef void forward(self, Block block, Scratch* s, bint training) noexcept nogil:
        cdef Py_ssize_t k, j, g, columns = 0
        cdef const float* w
        for k in range(self.layers):
            columns, w = padded(self.sizes[k + 1]), self.w + self.offsets[k]
            multiply(
                s.values[k], self.layer_input(k, block, s), w, w + self.sizes[k] * columns, 0,
                BLOCK, self.sizes[k], columns,
            )
            if k < self.layers - 1:
                activate(self.activation, self.slope, s.values[k], s.slopes[k] if training else NULL, BLOCK * columns)
        for j in range(self.sizes[self.layers]):
            for g in range(BLOCK):
                s.outputs[j * BLOCK + g] = s.values[self.layers - 1][g * columns + j]

    cdef void flip(self, Scratch* s) noexcept nogil:
        """Transposes the matrices for `backward`. Call it whenever the weights have changed."""
        cdef Py_ssize_t k, i, j, rows, columns
        cdef const float* w
        cdef float* out
        for k in range(1, self.layers):
            w, out = self.w + self.offsets[k], s.flipped + k * self.widest * self.widest
            rows, columns = padded(self.sizes[k]), padded(self.sizes[k + 1])
            for j in range(self.sizes[k + 1]):
                for i in range(self.sizes[k]):
                    out[j * rows + i] = w[i * columns + j]
                fill(out + j * rows + self.sizes[k], rows - self.sizes[k], 0)

    cdef double loss(self, Block block, Scratch* s, float* gradient) noexcept nogil:
        """The block's weighted loss. With a gradient, also sets s.output_delta and adds to its own weights' part."""
        return 0

    cdef void add_to_last_hidden(self, Block block, Scratch* s, float* delta, float* gradient) noexcept nogil:
        """For a subclass whose own weights read the last hidden layer."""

    cdef float* backward(self, Block block, Scratch* s, float* gradient) noexcept nogil:
        """Carries s.output_delta back to the first layer's sums, and returns it. Adds to `gradient` unless NULL."""
        cdef Py_ssize_t k, j, g, rows, columns = padded(self.sizes[self.layers])
        cdef float* delta = s.delta
        cdef float* below = s.spare
        cdef float* out
        cdef float one = 1
        fill(delta, BLOCK * columns, 0)
        for g in range(BLOCK):
            for j in range(self.sizes[self.layers]):
                delta[g * columns + j] = s.output_delta[j * BLOCK + g]
        for k in range(self.layers - 1, -1, -1):
            rows, columns = self.sizes[k], padded(self.sizes[k + 1])
            if gradient != NULL:
                out = gradient + self.offsets[k]
                multiply(out, transposed(self.layer_input(k, block, s)), delta, out, columns, rows, BLOCK, columns)
                multiply(out + rows * columns, Strided(&one, 0, 0), delta, out + rows * columns, 0, 1, BLOCK, columns)
            if k > 0:
                multiply(
                    below, Strided(delta, columns, 1), s.flipped + k * self.widest * self.widest, ZEROS, 0,
                    BLOCK, self.sizes[k + 1], padded(rows),
                )
                if k == self.layers - 1:
                    self.add_to_last_hidden(block, s, below, gradient)
                out = s.slopes[k - 1]
                for j in range(BLOCK * padded(rows)):
                    below[j] *= out[j]
                delta, below = below, delta
        return delta

    cdef double accumulate(self, Block block, Scratch* s, float* gradient) noexcept nogil:
        self.forward(block, s, gradient != NULL)
        cdef double total = self.loss(block, s, gradient)
        if gradient != NULL:
            self.backward(block, s, gradient)
        return total

    def total_loss(self, Examples examples, float[::1] gradient=None):
        """The weighted sum of the loss. Its gradient is added to `gradient`, if that is given."""
        cdef Scratch s
        cdef Py_ssize_t index
        cdef double total = 0
        cdef float* out = NULL if gradient is None else &gradient[0]
        _memory = self.allocate(&s)
        with nogil:
            self.flip(&s)
            for index in range(examples.inputs.shape[0]):
                total += self.accumulate(examples.block(index), &s, out)
        return total
