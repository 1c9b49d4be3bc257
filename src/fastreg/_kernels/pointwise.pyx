"""Loops over residuals that do not touch X. Weights of None are ones."""
from libc.math cimport INFINITY, fabs

from .simd cimport as_loss, loss_t, simd

import numpy as np

cdef enum:
    CHUNK = 256


def evaluate(kernel, const double[::1] residual, int order, result=None):
    """The loss (order 0), or its first or second derivative; in `result`, if given."""
    cdef loss_t loss = as_loss(kernel)
    cdef Py_ssize_t chunk, start, n = residual.shape[0]
    cdef double scratch[3][CHUNK]
    cdef double *targets[3]
    result = np.empty(n) if result is None else result
    cdef double[::1] out = result
    with nogil:
        targets[0], targets[1], targets[2] = scratch[0], scratch[1], scratch[2]
        for chunk in range((n + CHUNK - 1) // CHUNK):
            start = chunk * CHUNK
            targets[order] = &out[start]
            simd.loss(loss, &residual[start], min(CHUNK, n - start), targets[0], targets[1],
                      targets[2])
    return result


def irls_weight(kernel, const double[::1] residual):
    """The loss's derivative over the residual, for each; at a residual of zero, its limit."""
    cdef loss_t loss = as_loss(kernel)
    cdef Py_ssize_t i
    cdef double nearly_zero = 1e-300, value, derivative, curvature, limit
    result = evaluate(kernel, residual, 1)
    cdef double[::1] out = result
    simd.loss(loss, &nearly_zero, 1, &value, &derivative, &curvature)
    limit = INFINITY if curvature == 0 and derivative != 0 else evaluate(kernel, np.zeros(1), 2)[0]
    with nogil:
        for i in range(residual.shape[0]):
            out[i] = out[i] / residual[i] if residual[i] != 0 else limit
    return result


def along(kernel, const double[::1] residual, const double[::1] move, double length,
          const double[::1] weights):
    """The summed loss of residual - length * move, and its first two derivatives in length."""
    cdef loss_t loss = as_loss(kernel)
    cdef Py_ssize_t i, m, chunk, start, n = residual.shape[0]
    cdef double[CHUNK] moved, value, derivative, curvature, weight
    cdef double total = 0, slope = 0, total_curvature = 0
    with nogil:
        for chunk in range((n + CHUNK - 1) // CHUNK):
            start = chunk * CHUNK
            m = min(CHUNK, n - start)
            for i in range(m):
                moved[i] = residual[start + i] - length * move[start + i]
                weight[i] = 1 if weights is None else weights[start + i]
            simd.loss(loss, moved, m, value, derivative, curvature)
            total += simd.dot(weight, value, m)
            for i in range(m):
                weight[i] *= move[start + i]
                curvature[i] *= move[start + i]
            slope -= simd.dot(weight, derivative, m)
            total_curvature += simd.dot(weight, curvature, m)
    return total, slope, total_curvature


def clipped_squares(const double[::1] residual, const double[::1] weights, double threshold):
    """The weighted sum of squares of the residuals within ± threshold, and the others' weight."""
    cdef Py_ssize_t i, m, chunk, start, n = residual.shape[0]
    cdef double[CHUNK] inside, outside, weight
    cdef double r, squares = 0, rest = 0
    with nogil:
        for chunk in range((n + CHUNK - 1) // CHUNK):
            start = chunk * CHUNK
            m = min(CHUNK, n - start)
            for i in range(m):
                r = residual[start + i]
                inside[i] = r * r if fabs(r) <= threshold else 0.0
                outside[i] = 0.0 if fabs(r) <= threshold else 1.0
                weight[i] = 1 if weights is None else weights[start + i]
            squares += simd.dot(weight, inside, m)
            rest += simd.dot(weight, outside, m)
    return squares, rest


def sizes_in_bands(const double[::1] residual, const double[::1] weights, first, second):
    """The rows whose absolute residual is in either closed band; then the weight and the weighted
    squares of the others below the first."""
    cdef double[4] ends = [first[0], first[1], second[0], second[1]]
    cdef double[2] sums = [0, 0]
    cdef const double *weight = &weights[0] if weights is not None else NULL
    cdef Py_ssize_t count
    result = np.empty(residual.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = result
    with nogil:
        count = simd.sizes_in_bands(&residual[0], weight, residual.shape[0], ends,
                                    <ptrdiff_t *>&out[0], sums)
    return result[:count].copy(), sums[0], sums[1]


def change_sides(const double[::1] residual, double threshold, signed char[::1] side):
    """Set side to 1 above the threshold, -1 below minus it, and 0 between. Return the rows where
    that is a change, and what they had."""
    cdef Py_ssize_t i, count = 0, n = residual.shape[0]
    cdef signed char new
    rows, before = np.empty(n, dtype=np.intp), np.empty(n, dtype=np.int8)
    cdef Py_ssize_t[::1] moved = rows
    cdef signed char[::1] old = before
    with nogil:
        for i in range(n):
            new = (residual[i] > threshold) - (residual[i] < -threshold)
            if new != side[i]:
                moved[count], old[count], side[i] = i, side[i], new
                count += 1
    return rows[:count].copy(), before[:count].copy()


def check_duals(kernel, const double[::1] residual, const double[::1] dual,
                const double[::1] weights, const double[::1] row_norms, double rounding):
    """For a hinge loss: the rows whose dual is no subgradient within `rounding * row_norms` of
    their residual, and the weighted sums of the loss and of its Fenchel-Young gap."""
    cdef loss_t loss = as_loss(kernel)
    cdef Py_ssize_t i, m, chunk, start, count = 0, n = residual.shape[0]
    cdef double[CHUNK] value, gap, stray, ones
    cdef const double *weight = ones
    cdef double total = 0, total_gap = 0
    strays = np.empty(n, dtype=np.intp)
    cdef Py_ssize_t[::1] out = strays
    with nogil:
        for i in range(CHUNK):
            ones[i] = 1
        for chunk in range((n + CHUNK - 1) // CHUNK):
            start = chunk * CHUNK
            m = min(CHUNK, n - start)
            if simd.check_duals(loss, &residual[start], &dual[start], &row_norms[start], rounding,
                                m, value, gap, stray):
                for i in range(m):
                    out[count] = start + i
                    count += stray[i] != 0
            if weights is not None:
                weight = &weights[start]
            total += simd.dot(weight, value, m)
            total_gap += simd.dot(weight, gap, m)
    return strays[:count].copy(), total, total_gap
