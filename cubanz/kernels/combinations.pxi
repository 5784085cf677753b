# Non-negative least squares for a block of galaxies at once, by principal pivoting on the normal equations.

cdef enum:
    MAX_BASIS = 16

BASIS_LIMIT = MAX_BASIS

# For `pivot_quickly`. With these, JWST's and SDSS's galaxies score as they do with exact sums.
cdef Py_ssize_t ADDING_ROUNDS = 4
cdef float LEAST_GAIN = 1e-5  # in chi^2, from a template alone, before the others adjust to it

cdef struct Normal:
    # The matrices are symmetric, and only their lower triangles are kept.
    float gram[MAX_BASIS][MAX_BASIS][BLOCK]
    float right[MAX_BASIS][BLOCK]
    float active[MAX_BASIS][BLOCK]  # 1 or 0. It carries over as the guess for the next problem.
    float x[MAX_BASIS][BLOCK]
    float factor[MAX_BASIS][MAX_BASIS][BLOCK]
    float inverse[MAX_BASIS][BLOCK]
    float pull[MAX_BASIS][BLOCK]  # right - gram x


cdef inline void subtract_products(float* total, const float* a, const float* b) noexcept nogil:
    cdef Py_ssize_t g
    for g in range(BLOCK):
        total[g] -= a[g] * b[g]


cdef void solve_active(Normal* n, Py_ssize_t size) noexcept nogil:
    """Cholesky's method on the active templates. A zero in `inverse` takes a template out."""
    cdef float total[BLOCK]
    cdef Py_ssize_t i, j, k, g
    cdef float ridge
    for i in range(size):
        for j in range(i + 1):
            memcpy(total, n.gram[i][j], sizeof(total))
            for k in range(j):
                subtract_products(total, n.factor[i][k], n.factor[j][k])
            if j < i:
                for g in range(BLOCK):
                    n.factor[i][j][g] = total[g] * n.inverse[j][g]
            else:
                for g in range(BLOCK):
                    ridge = <f32>4e-6 * n.gram[i][i][g] + <f32>1e-25  # for more templates than bands
                    n.inverse[i][g] = n.active[i][g] / sqrtf(greater(total[g], 0) + ridge)
        memcpy(total, n.right[i], sizeof(total))
        for k in range(i):
            subtract_products(total, n.factor[i][k], n.x[k])
        for g in range(BLOCK):
            n.x[i][g] = total[g] * n.inverse[i][g]
    for i in range(size - 1, -1, -1):
        memcpy(total, n.x[i], sizeof(total))
        for k in range(i + 1, size):
            subtract_products(total, n.factor[k][i], n.x[k])
        for g in range(BLOCK):
            n.x[i][g] = total[g] * n.inverse[i][g]


cdef void find_pulls(Normal* n, Py_ssize_t size) noexcept nogil:
    cdef float total[BLOCK]
    cdef Py_ssize_t i, k
    for i in range(size):
        memcpy(total, n.right[i], sizeof(total))
        for k in range(size):
            subtract_products(total, n.gram[max(i, k)][min(i, k)], n.x[k])
        memcpy(n.pull[i], total, sizeof(total))


cdef void pivot_exactly(Normal* n, Py_ssize_t size) noexcept nogil:
    """Finds the best non-negative `x`, and its pulls. A galaxy that has settled stays as it is."""
    cdef int32_t changed[BLOCK]
    cdef Py_ssize_t attempt, i, g
    cdef int32_t wrong, unsettled, several
    for attempt in range(8 * size + 8):
        solve_active(n, size)
        find_pulls(n, size)
        # At first every wrong choice is reversed. After that only one is, which cannot go round in circles.
        several, unsettled = attempt < 2, 0
        for g in range(BLOCK):
            changed[g] = 0
        for i in range(size):
            for g in range(BLOCK):
                wrong = (n.x[i][g] < 0) | ((n.active[i][g] == 0) & (n.pull[i][g] > <f32>2e-5 * fabsf(n.right[i][g])))
                wrong = wrong & (several | (changed[g] == 0))
                n.active[i][g] = fabsf(n.active[i][g] - <f32>wrong)
                changed[g] |= wrong
                unsettled |= wrong
        if not unsettled:
            break
    for i in range(size):
        for g in range(BLOCK):
            n.x[i][g] = greater(n.x[i][g], 0)
    find_pulls(n, size)


cdef void pivot_quickly(Normal* n, Py_ssize_t size) noexcept nogil:
    """Finds a non-negative `x` that is nearly the best, and its pulls. A galaxy that has settled stays as it is.

    Each round drops every negative template, and adds only the one that would gain most. Similar templates that
    enter together take many rounds to sort out, and a block waits for its slowest galaxy.
    """
    cdef float best[BLOCK]
    cdef float gains[MAX_BASIS][BLOCK]
    cdef Py_ssize_t attempt, i, g
    cdef int32_t wrong, unsettled
    cdef float least
    for attempt in range(ADDING_ROUNDS + size + 1):
        solve_active(n, size)
        find_pulls(n, size)
        least = LEAST_GAIN if attempt < ADDING_ROUNDS else 3e38
        fill(best, BLOCK, least)
        for i in range(size):
            for g in range(BLOCK):
                gains[i][g] = (
                    (<f32>1 - n.active[i][g]) * n.pull[i][g] * fabsf(n.pull[i][g]) / (n.gram[i][i][g] + <f32>1e-25)
                )
                best[g] = greater(gains[i][g], best[g])
        unsettled = 0
        for i in range(size):
            for g in range(BLOCK):
                wrong = (n.x[i][g] < 0) | (gains[i][g] == best[g])
                n.active[i][g] = fabsf(n.active[i][g] - <f32>wrong)
                unsettled |= wrong
        if not unsettled:
            break


cdef void solve_non_negative(Normal* n, Py_ssize_t size, bint exact, float* gain, float* leader) noexcept nogil:
    """Gives the fall in chi^2, and the template that does most."""
    cdef float most[BLOCK]
    cdef Py_ssize_t i, g
    if exact:
        pivot_exactly(n, size)
    else:
        pivot_quickly(n, size)
    for g in range(BLOCK):
        gain[g], leader[g], most[g] = 0, 0, 0
    for i in range(size):
        for g in range(BLOCK):
            gain[g] += n.x[i][g] * (n.right[i][g] + n.pull[i][g])
            leader[g] = greater(leader[g], <f32>i if n.x[i][g] * n.right[i][g] > most[g] else <f32>0)
            most[g] = greater(n.x[i][g] * n.right[i][g], most[g])
