"""Adaptive conformal inference (Gibbs and Candès, 2021), with feedback that comes late."""
from libc.math cimport NAN, ceil, isnan

import numpy as np


def adaptive_widths(scores, Py_ssize_t step, Py_ssize_t gap, double level, double rate):
    """For each block of `step` rows, a quantile of the scores up to `gap` rows before it.

    Its level rises by `rate` times `level` with each known score above its own width, and falls by
    `rate` times 1 − `level` with each other. A score of NaN does not count.
    """
    order, result = np.argsort(scores), np.full(len(scores), np.nan)
    cdef const double[::1] values = scores, in_order = scores[order]
    cdef const Py_ssize_t[::1] ranks = np.argsort(order)
    cdef double[::1] widths = result
    cdef Py_ssize_t[::1] tree = np.zeros(len(scores) + 1, np.intp)  # Fenwick's, of known ranks
    cdef Py_ssize_t start = 0, known = 0, count = 0, n = len(scores), place, wanted, stride
    cdef Py_ssize_t top = 1 << len(scores).bit_length()
    cdef double current = level, width
    with nogil:
        while start < n:
            while known < start - gap:
                if not isnan(values[known]):
                    count, place = count + 1, ranks[known] + 1
                    while place <= n:
                        tree[place] += 1
                        place += place & -place
                    if not isnan(widths[known]):
                        current += rate * ((values[known] > widths[known]) - (1 - level))
                known += 1
            width = NAN
            if level * (count + 1) <= count * (1 + 1e-12):
                wanted = <Py_ssize_t>min(max(ceil(current * (count + 1) - 1e-9), 1.0), count)
                place, stride = 0, top
                while stride:
                    if place + stride <= n and tree[place + stride] < wanted:
                        place += stride
                        wanted -= tree[place]
                    stride //= 2
                width = in_order[place]
            widths[start:start + step] = width
            start += step
    return result
