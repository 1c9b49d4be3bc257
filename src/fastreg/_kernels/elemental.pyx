"""The search for an S-estimate: exact fits through few rows, and the scale that judges them.

The *M-scale* of residuals is the cutoff at which the bisquare loss averages a `target` share of its
maximum. Weights of None are ones.
"""
from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.string cimport memcpy, memset

from . cimport blas
from .rows cimport aligned
from .simd cimport ahead_t, clip, loss_t, padded, simd

import numpy as np

# A row adds nothing to those chosen if elimination leaves less than this share of it.
cdef double DEPENDENT = 1e-7
# Newton's method on the log of a scale takes steps up to the first, and ends with one below the
# second, which leaves an error of its square.
cdef double LONGEST_STEP = 2, LAST_STEP = 1e-7
# This share of its diagonal lets a semi-definite matrix be factored.
cdef double LIFT = 1e-12

cdef enum:
    BISQUARE = 3  # its number in simd/losses.h
    CHUNK = 256
    PANEL = 64


cdef double solve_scale(const double *residual, const double *weights, Py_ssize_t n, double target,
                        double cutoff, double zero) noexcept nogil:
    """The M-scale, from the guess `cutoff` unless that is 0; 0 if it falls to `zero`."""
    cdef Py_ssize_t i, m, chunk
    cdef double[CHUNK] value, derivative, curvature, ones
    cdef const double *weight = ones
    cdef const double *r
    cdef double mass = 0, total, slope, most, excess, step, low = 0, high = INFINITY
    cdef loss_t loss
    loss.family = BISQUARE
    for i in range(CHUNK):
        ones[i] = 1
    for i in range(n if weights else 0):
        mass += weights[i]
    if cutoff == 0:
        for i in range(0, n, 8):
            cutoff += fabs(residual[i])
        cutoff = max(2 * cutoff / ((n + 7) // 8), 2 * zero)
    while zero < cutoff < INFINITY and target > 0:
        loss.parameters[0], total, slope = cutoff, 0, 0
        for chunk in range((n + CHUNK - 1) // CHUNK):
            r, m = residual + chunk * CHUNK, min(CHUNK, n - chunk * CHUNK)
            simd.loss(loss, r, m, value, derivative, curvature)
            if weights:
                weight = weights + chunk * CHUNK
                for i in range(m):
                    derivative[i] *= weight[i]
            total += simd.dot(weight, value, m)
            slope += simd.dot(r, derivative, m)
        most = (mass if weights else n) * cutoff * cutoff / 6
        excess = total - target * most
        low, high = (cutoff, high) if excess > 0 else (low, cutoff)
        step = LONGEST_STEP if excess > 0 else -LONGEST_STEP
        if slope > 0:
            step = clip(excess / slope, -LONGEST_STEP, LONGEST_STEP)
        cutoff *= exp(step)
        if fabs(step) < LAST_STEP:
            return cutoff
        if high - low < 1e-13 * low:
            return high
        if not low < cutoff < high:
            cutoff = sqrt(low) * sqrt(high)
    return 0 if cutoff <= zero or target <= 0 else INFINITY


def m_scale(const double[::1] residual, const double[::1] weights, double target, double guess,
            double zero):
    """The M-scale, from a `guess` unless that is 0; 0 if it falls to `zero`."""
    cdef const double *weight = &weights[0] if weights is not None else NULL
    with nogil:
        guess = solve_scale(&residual[0], weight, residual.shape[0], target, guess, zero)
    return guess


cdef Py_ssize_t interpolate(const double[:, ::1] rows, const double[::1] y, const Py_ssize_t *order,
                            Py_ssize_t length, double[:, ::1] echelon, Py_ssize_t *pivots,
                            double *theta) noexcept nogil:
    """Fit the first linearly independent rows in `order` exactly; return how many there are."""
    cdef Py_ssize_t i, j, k, pivot, count = 0, q = rows.shape[1]
    cdef double size, factor
    cdef double *row
    for i in range(length):
        row, size = &echelon[count, 0], 0
        for j in range(q):
            row[j] = rows[order[i], j]
            size = max(size, fabs(row[j]))
        row[q] = y[order[i]]
        for k in range(count):
            if row[pivots[k]] != 0:
                simd.axpy(-row[pivots[k]], &echelon[k, 0], row, q + 1)
        pivot = 0
        for j in range(q):
            if fabs(row[j]) > fabs(row[pivot]):
                pivot = j
        factor = row[pivot]
        if fabs(factor) > DEPENDENT * size:
            for j in range(q + 1):
                row[j] /= factor
            pivots[count] = pivot
            count += 1
            if count == q:
                break
    for k in range(count - 1, -1, -1):
        theta[pivots[k]] = echelon[k, q] - simd.dot(&echelon[k, 0], theta, q)
    return count


def elemental_fits(const double[:, ::1] rows, const double[::1] y, const Py_ssize_t[:, ::1] orders):
    """For each of the `orders`, the coefficients that interpolate its first linearly independent
    rows; and how many those are.

    A row that depends on those before it is skipped, so rare dummies cost no restart (Koller and
    Stahel, 2017).
    """
    cdef Py_ssize_t k, q = rows.shape[1]
    cdef double[:, ::1] echelon = np.empty((q, q + 1))
    cdef Py_ssize_t[::1] pivots = np.empty(q, dtype=np.intp)
    result = np.zeros((orders.shape[0], q)), np.empty(orders.shape[0], dtype=np.intp)
    cdef double[:, ::1] thetas = result[0]
    cdef Py_ssize_t[::1] ranks = result[1]
    with nogil:
        for k in range(orders.shape[0]):
            ranks[k] = interpolate(rows, y, &orders[k, 0], orders.shape[1], echelon, &pivots[0],
                                   &thetas[k, 0])
    return result


cdef class Reweighter:
    """Improves fits by a step of least squares, with the bisquare's weights at their M-scale."""

    cdef double[::1] buffer
    cdef const double[::1] weights, roots
    cdef const double *rows  # a panel of [x, y]
    cdef Py_ssize_t n, q, ld
    cdef double target, zero

    def __init__(self, rows, y, weights, double target, double zero):
        self.n, self.q = rows.shape
        self.ld, self.target, self.zero = padded(self.q + 1), target, zero
        self.weights = weights
        self.roots = np.ones(self.n) if weights is None else np.sqrt(weights)
        self.buffer = np.zeros(self.n * self.ld + 8)
        self.rows = aligned(self.buffer)
        panel = np.asarray(<double[:self.n, :self.ld]>aligned(self.buffer))
        panel[:, :self.q], panel[:, self.q] = rows, y

    def improve(self, double[:, ::1] thetas):
        """Take the step from each row of `thetas`, in place. Return the M-scales that result."""
        cdef Py_ssize_t j, k, q = self.q, ld = self.ld
        cdef double[::1] vector = np.zeros(ld), residual = np.empty(self.n)
        cdef double[::1] work = np.zeros((PANEL + ld) * ld + 8)
        cdef double *gram = aligned(work)
        result = np.zeros(thetas.shape[0])
        cdef double[::1] scales = result
        with nogil:
            for k in range(thetas.shape[0]):
                scales[k] = self.scale(&thetas[k, 0], 0, &vector[0], &residual[0])
                if not 0 < scales[k] < INFINITY:
                    continue
                self.weighted_gram(&residual[0], scales[k], gram + ld * ld, gram)
                for j in range(q):
                    gram[j * ld + j] += LIFT * gram[j * ld + j] if gram[j * ld + j] > 0 else 1
                if blas.cholesky("U", gram, q, ld) == 0:
                    blas.cholesky_solve("U", gram, q, ld, gram + q * ld)
                    simd.axpy(1, gram + q * ld, &thetas[k, 0], q)
                    scales[k] = self.scale(&thetas[k, 0], scales[k], &vector[0], &residual[0])
        return result

    cdef double scale(self, const double *theta, double guess, double *vector,
                      double *residual) noexcept nogil:
        """Write the residuals at theta, and return their M-scale."""
        cdef Py_ssize_t j
        cdef const double *weights = &self.weights[0] if self.weights is not None else NULL
        for j in range(self.q):
            vector[j] = -theta[j]
        vector[self.q] = 1
        simd.multiply(self.rows, self.n, self.ld, vector, False, residual)
        return solve_scale(residual, weights, self.n, self.target, guess, self.zero)

    cdef int weighted_gram(self, const double *residual, double cutoff, double *panel,
                           double *gram) except -1 nogil:
        """The lower triangle of the Gram matrix of [x, residual], with the bisquare's weights."""
        cdef Py_ssize_t i, k, m = 0, ld = self.ld
        cdef Py_ssize_t chosen[PANEL]
        cdef double roots[PANEL]
        cdef double ratio, inverse = 1 / cutoff
        memset(gram, 0, ld * ld * sizeof(double))
        for i in range(self.n):
            ratio = residual[i] * inverse
            chosen[m], roots[m] = i, self.roots[i] * (1 - ratio * ratio)
            m += roots[m] > 0
            if m == PANEL or (m and i == self.n - 1):
                for k in range(m):
                    memcpy(panel + k * ld, self.rows + chosen[k] * ld, ld * sizeof(double))
                    panel[k * ld + self.q] = residual[chosen[k]]
                simd.scale(panel, m, ld, roots)
                blas.add_gram(1, panel, m, self.q + 1, ld, gram, ahead_t(NULL, 0))
                m = 0
        return 0
