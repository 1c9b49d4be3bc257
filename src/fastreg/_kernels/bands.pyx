"""Rows whose entries lie in a few runs of adjacent columns, as those of splines and factors do.

A panel holds some rows. Run r of row i has `widths[r]` entries, `values[r, i]`, from the column
`starts[r, i]` on; they are padded with zeros to RUN. Later runs have later columns.
"""
from libc.math cimport fmod

import numpy as np

cdef enum:
    RUN = 4

WIDTH = RUN


def cubic(const double[:] x, double low, double density, int intervals, bint cyclic, int first,
          int[::1] starts, double[:, ::1] values):
    """Write the run of each x among cubic B-splines, the `first` of which has that column.

    Knots are even: `density` to the unit, from `low` on. Beyond the last of the `intervals` the
    splines go on straight, or begin again.
    """
    cdef Py_ssize_t i
    cdef int cell
    cdef double t, u, v, beyond, sixth = 1.0 / 6
    cdef double *out
    with nogil:
        for i in range(x.shape[0]):
            t, beyond, out = (x[i] - low) * density, 0, &values[i, 0]
            if not 0 <= t < intervals:
                if cyclic:
                    t = fmod(t, intervals) + (intervals if t < 0 else 0)
                else:
                    beyond = t if t < 0 else t - intervals
                    t = 0 if t < 0 else intervals
            cell = min(<int>t, intervals - 1) if t >= 0 else 0  # a phase that overflows is NaN
            u = t - cell
            v = 1 - u
            starts[i] = first + cell
            out[0], out[1] = sixth * v * v * v, 4 * sixth + u * u * (0.5 * u - 1)
            out[3], out[2] = sixth * u * u * u, 4 * sixth + v * v * (0.5 * v - 1)
            if beyond:
                out[beyond > 0] -= 0.5 * beyond
                out[2 + (beyond > 0)] += 0.5 * beyond


cdef inline void add_run(double factor, double a, double b, double c, double d,
                         double *out) noexcept nogil:
    """The run comes by value, so that the compiler knows that it may use vectors."""
    out[0] += factor * a
    out[1] += factor * b
    out[2] += factor * c
    out[3] += factor * d


def add_gram(const int[:, ::1] starts, const double[:, :, ::1] values, const int[::1] widths,
             const double[::1] weights, double[:, ::1] out):
    """Add to the lower triangle of the weighted Gram matrix, which has RUN spare columns."""
    cdef Py_ssize_t i, j, r, s, width, n = starts.shape[1], ld = out.shape[1]
    cdef bint weighted = weights is not None
    cdef double a, b, c, d, weight
    cdef double own[RUN]
    cdef const double *other
    cdef (double *) row, corner
    with nogil:
        # Row by row, so that a store has landed before a load that overlaps it.
        for i in range(n):
            weight = weights[i] if weighted else 1
            for r in range(starts.shape[0]):
                width, row = widths[r], &out[starts[r, i], 0]
                for j in range(RUN):
                    own[j] = weight * values[r, i, j]
                for s in range(r + 1):
                    other, corner = &values[s, i, 0], row + starts[s, i]
                    a, b, c, d = other[0], other[1], other[2], other[3]
                    for j in range(RUN):
                        if j < width:
                            add_run(own[j], a, b, c, d, corner + j * ld)


def multiply(const int[:, ::1] starts, const double[:, :, ::1] values, const double[::1] vector,
             double[::1] out):
    """Add each row's product with a vector, which has RUN spare entries."""
    cdef Py_ssize_t i, r
    cdef const double *own
    cdef const double *x
    with nogil:
        for r in range(starts.shape[0]):
            for i in range(starts.shape[1]):
                own, x = &values[r, i, 0], &vector[starts[r, i]]
                out[i] += (own[0] * x[0] + own[2] * x[2]) + (own[1] * x[1] + own[3] * x[3])


cdef inline void sort_marked(int *columns, Py_ssize_t count, const unsigned char *marks,
                             Py_ssize_t size) noexcept nogil:
    """Sort columns, which are those of the `size` that have a mark."""
    cdef Py_ssize_t i, j = 0
    cdef int column
    if count * count > 4 * size:
        for i in range(size):
            if marks[i]:
                columns[j] = i
                j += 1
        return
    for i in range(1, count):
        column, j = columns[i], i
        while j and columns[j - 1] > column:
            columns[j] = columns[j - 1]
            j -= 1
        columns[j] = column


def level_products(const int[:, ::1] starts, const double[:, :, ::1] values, const int[::1] widths,
                   const double[::1] weights, const double[:, ::1] z, const Py_ssize_t[::1] bounds,
                   Py_ssize_t size):
    """For each level, whose rows lie between two `bounds`: the weighted products of the rows of z
    with each other, and with those of the panel's `size` columns that are not zero there.

    Returns each level's products within z; how many columns each level meets; those columns, level
    by level; and for each of them, a row of its products with z.
    """
    cdef Py_ssize_t i, j, r, e, level, column, count, used = 0
    cdef Py_ssize_t k = z.shape[0], levels = bounds.shape[0] - 1
    cdef Py_ssize_t most = min(levels * size, starts.shape[1] * int(np.sum(widths)))
    cdef bint weighted = weights is not None
    cdef double factor
    cdef const double *own
    found = np.zeros((levels, k, k)), np.empty(levels, np.intp)
    found += np.empty(most + 1, np.int32), np.empty((most, k))
    cdef double[:, :, ::1] fronts = found[0]
    cdef Py_ssize_t[::1] counts = found[1]
    cdef int[::1] columns = found[2]
    cdef double[:, ::1] products = found[3], sums = np.zeros((k, size + RUN))
    cdef unsigned char[::1] marks = np.zeros(size + RUN, np.uint8)
    with nogil:
        for level in range(levels):
            count = used
            for i in range(bounds[level], bounds[level + 1]):
                for j in range(k):
                    factor = weights[i] * z[j, i] if weighted else z[j, i]
                    for e in range(k):
                        fronts[level, j, e] += factor * z[e, i]
                    for r in range(starts.shape[0]):
                        own = &values[r, i, 0]
                        add_run(factor, own[0], own[1], own[2], own[3], &sums[j, starts[r, i]])
                for r in range(starts.shape[0]):
                    for j in range(widths[r]):
                        column = starts[r, i] + j
                        if not marks[column] and values[r, i, j]:
                            marks[column], columns[count] = 1, column
                            count += 1
            sort_marked(&columns[used], count - used, &marks[0], size)
            for e in range(used, count):
                marks[columns[e]] = 0
                for j in range(k):
                    products[e, j], sums[j, columns[e]] = sums[j, columns[e]], 0
            counts[level], used = count - used, count
    return found[0], found[1], found[2][:used].copy(), found[3][:used].copy()
