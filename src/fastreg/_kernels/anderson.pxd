"""Anderson's method: the mixture of an iteration's last few points whose moves cancel most."""
from libc.string cimport memcpy

cdef enum:
    HISTORY = 6


cdef inline void combine(const double *rows, Py_ssize_t length, Py_ssize_t count, Py_ssize_t last,
                         const double *shares, double *out) noexcept nogil:
    """The mixture, as the `last` row plus differences from it, so that what is equal stays so."""
    cdef Py_ssize_t i, j
    cdef const double *own = rows + last * length
    cdef double share
    memcpy(out, own, length * sizeof(double))
    for i in range(count):
        share = shares[i]
        for j in range(length if i != last else 0):
            out[j] += share * (rows[i * length + j] - own[j])


cdef inline bint mixture(const double *overlaps, Py_ssize_t count, double *shares) noexcept nogil:
    """The shares, which add up to 1, of the shortest mixture of vectors with these products."""
    cdef Py_ssize_t i, j, e
    cdef double matrix[HISTORY][HISTORY]
    cdef double factor, total = 0
    for i in range(count):
        for j in range(count):
            matrix[i][j] = overlaps[i * HISTORY + j] * (1 + 1e-10 * (i == j))
        shares[i] = 1
    for i in range(count):
        if not matrix[i][i] > 0:
            return False
        for j in range(count):
            factor = matrix[j][i] / matrix[i][i] if j != i else 0
            shares[j] -= factor * shares[i]
            for e in range(i, count):
                matrix[j][e] -= factor * matrix[i][e]
    for i in range(count):
        shares[i] /= matrix[i][i]
        total += shares[i]
    for i in range(count):
        shares[i] /= total
    return total > 0
