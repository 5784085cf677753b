# Non-negative least squares for galaxies that each have a redshift of their own, by Lawson and Hanson's method.

from libc.math cimport sqrt

cdef enum:
    MAX_SPECTRA = 32

SPECTRA_LIMIT = MAX_SPECTRA

cdef struct OneGalaxy:
    # Each spectrum's weighted fluxes have unit length. A row of `gram` is filled when its spectrum is first chosen.
    double gram[MAX_SPECTRA][MAX_SPECTRA]
    double right[MAX_SPECTRA]
    double x[MAX_SPECTRA]
    double trial[MAX_SPECTRA]  # in the order of `chosen`
    Py_ssize_t chosen[MAX_SPECTRA]
    Py_ssize_t count


cdef inline double dot_product(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(length):
        total += a[i] * b[i]
    return total


cdef void solve_chosen(OneGalaxy* p) noexcept nogil:
    """Puts the unconstrained fit of the chosen spectra in `trial`, by Cholesky's method."""
    cdef double factor[MAX_SPECTRA][MAX_SPECTRA]
    cdef double total
    cdef Py_ssize_t i, j
    for i in range(p.count):
        for j in range(i + 1):
            total = p.gram[p.chosen[i]][p.chosen[j]] - dot_product(factor[i], factor[j], j)
            # The ridge keeps the factor finite when there are more spectra than bands.
            factor[i][j] = total / factor[j][j] if j < i else sqrt(max(total, 0) + 1e-13)
        p.trial[i] = (p.right[p.chosen[i]] - dot_product(factor[i], p.trial, i)) / factor[i][i]
    for i in range(p.count - 1, -1, -1):
        for j in range(i + 1, p.count):
            p.trial[i] -= factor[j][i] * p.trial[j]
        p.trial[i] /= factor[i][i]


cdef void refit_chosen(OneGalaxy* p) noexcept nogil:
    """Moves `x` to the best fit of the chosen spectra, and drops each whose coefficient reaches zero on the way."""
    cdef Py_ssize_t i, first = 0
    cdef double step, x
    while first >= 0:
        solve_chosen(p)
        step = 1
        first = -1
        for i in range(p.count):
            x = p.x[p.chosen[i]]
            if p.trial[i] < 0 and x <= step * (x - p.trial[i]):
                step = x / (x - p.trial[i])
                first = i
        for i in range(p.count):
            x = p.x[p.chosen[i]]
            p.x[p.chosen[i]] = max(x + step * (p.trial[i] - x), 0)
        if first >= 0:
            p.x[p.chosen[first]] = 0
            p.count -= 1
            p.chosen[first] = p.chosen[p.count]


cdef void solve_one_galaxy(OneGalaxy* p, const double* design, Py_ssize_t size, Py_ssize_t bands) noexcept nogil:
    """Fills `x`, given `right` and the weighted fluxes in `design`, which has a row for each spectrum."""
    cdef double pull[MAX_SPECTRA]
    cdef bint filled[MAX_SPECTRA]
    cdef double least = 0
    cdef Py_ssize_t i, k, best
    p.count = 0
    for k in range(size):
        p.x[k] = 0
        filled[k] = False
        least = max(least, 1e-9 * p.right[k])  # a smaller pull is lost in rounding
    for _ in range(4 * size):
        memcpy(pull, p.right, size * sizeof(double))
        for i in range(p.count):
            for k in range(size):
                pull[k] -= p.gram[p.chosen[i]][k] * p.x[p.chosen[i]]
        for i in range(p.count):
            pull[p.chosen[i]] = 0
        best = 0
        for k in range(size):
            if pull[k] > pull[best]:
                best = k
        if not pull[best] > least:
            return
        if not filled[best]:
            filled[best] = True
            for k in range(size):
                p.gram[best][k] = dot_product(design + best * bands, design + k * bands, bands)
        p.chosen[p.count] = best
        p.count += 1
        refit_chosen(p)


def fit_between_nodes(
    const double[:, :, ::1] grid, const double[::1] places, const double[:, ::1] flux, const double[:, ::1] weight
):
    """The coefficients (galaxies, spectra) and fluxes (galaxies, bands) of each galaxy's best non-negative fit.

    `grid` has shape (nodes, spectra, bands), and `places` are fractional nodes. One that is off the grid gives NaN.
    `flux` and `weight`, which is 1/σ, have shape (galaxies, bands), with zeros where a band is unobserved.
    """
    cdef Py_ssize_t rows = places.shape[0], size = grid.shape[1], bands = grid.shape[2], row, node, k, b
    coefficients = np.full((rows, size), np.nan)
    fitted = np.full((rows, bands), np.nan)
    cdef double[:, ::1] found = coefficients, model = fitted
    cdef double[:, ::1] between = np.empty((size, bands)), design = np.empty((size, bands))
    cdef double scales[MAX_SPECTRA]
    cdef double share, length
    cdef OneGalaxy problem
    with nogil:
        for row in range(rows):
            if not 0 <= places[row] < grid.shape[0] - 1:
                continue
            node = <Py_ssize_t>places[row]
            share = places[row] - node
            for k in range(size):
                for b in range(bands):
                    between[k, b] = (1 - share) * grid[node, k, b] + share * grid[node + 1, k, b]
                    design[k, b] = between[k, b] * weight[row, b]
                length = sqrt(dot_product(&design[k, 0], &design[k, 0], bands))
                scales[k] = 1 / length if length > 0 else 0
                problem.right[k] = 0
                for b in range(bands):
                    design[k, b] *= scales[k]
                    problem.right[k] += design[k, b] * flux[row, b] * weight[row, b]
            solve_one_galaxy(&problem, &design[0, 0], size, bands)
            for b in range(bands):
                model[row, b] = 0
            for k in range(size):
                found[row, k] = problem.x[k] * scales[k]
                for b in range(bands):
                    model[row, b] += found[row, k] * between[k, b]
    return coefficients, fitted
