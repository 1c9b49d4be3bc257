"""Draw rows with chances in proportion to their importance. Weights of None are ones.

A row's `norm` is the root of its leverage, and its influence is its weight times that leverage.
"""
from libc.math cimport fabs
from libc.stdint cimport uint64_t

from .uniform cimport uniform

import numpy as np


def nearness(const double[::1] residuals, const double[::1] norms, const double[::1] weights,
             double kink, double other_kink, double least_distance, double radius):
    """Each row's influence over the distance of its residual's size from the nearer kink. It falls
    faster beyond `radius` times the row's norm."""
    cdef Py_ssize_t i
    cdef double size, distance, leverage, falloff = 1 / (radius * radius)
    result = np.empty(residuals.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            size, leverage = fabs(residuals[i]), norms[i] * norms[i]
            distance = min(fabs(size - kink), fabs(size - other_kink))
            out[i] = leverage * leverage / (
                max(distance, least_distance) * (leverage + falloff * distance * distance)
            )
        for i in range(0 if weights is None else out.shape[0]):
            out[i] *= weights[i]
    return result


def draw(const double[::1] importance, double threshold, const double[::1] norms,
         const double[::1] weights, double even, uint64_t seed):
    """The rows that are drawn, and their chances: importance / threshold + even * influence,
    capped at 1."""
    cdef Py_ssize_t i, count = 0, n = norms.shape[0]
    cdef double rate = 1 / threshold
    rows, chances = np.empty(n, np.intp), np.empty(n)
    cdef Py_ssize_t[::1] drawn = rows
    cdef double[::1] out = chances
    with nogil:
        for i in range(n):
            drawn[count] = i
            out[count] = importance[i] * rate + even * norms[i] * norms[i] * (
                1 if weights is None else weights[i]
            )
            count += fabs(uniform(seed + i)) < out[count]
    return rows[:count].copy(), np.minimum(chances[:count], 1)
