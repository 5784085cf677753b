# How far galaxies lie from the training set.


def distance_from_cover(const float[:, :, ::1] inputs, const float[:, ::1] box, const float[:, ::1] balls):
    """Per galaxy, the least squared distance to a ball in units of its radius, or infinity outside the box.

    box[0] and box[1] bound the first inputs. A ball is a centre in the first inputs, then 1 / radius^2.
    """
    cdef Py_ssize_t block, ball, i, g, size = balls.shape[1] - 1
    cdef float least[BLOCK]
    cdef float total[BLOCK]
    cdef float x, low, high, centre, gain, far = np.inf
    result = aligned(inputs.shape[0] * BLOCK)
    cdef float[::1] out = result
    with nogil:
        for block in range(inputs.shape[0]):
            fill(least, BLOCK, far)
            for ball in range(balls.shape[0]):
                fill(total, BLOCK, 0)
                for i in range(size):
                    centre = balls[ball, i]
                    for g in range(BLOCK):
                        x = inputs[block, i, g] - centre
                        total[g] += x * x
                gain = balls[ball, size]
                for g in range(BLOCK):
                    least[g] = lesser(least[g], total[g] * gain)
            for i in range(box.shape[1]):
                low, high = box[0, i], box[1, i]
                for g in range(BLOCK):
                    x = inputs[block, i, g]
                    least[g] = far if (x < low) | (x > high) else least[g]
            memcpy(&out[block * BLOCK], least, sizeof(least))
    return result
