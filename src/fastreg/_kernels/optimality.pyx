"""Optimality conditions and duality of l1 * |b| + l2 * b² / 2 on an interval, coefficientwise.

`neg_gradient` is minus the gradient of the rest of the objective. Along a path, row k of
`neg_gradients` may be off by `errors[k]` times `column_std`, each column's standard deviation.
"""
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, copysign, fabs

from .simd cimport clip, soft_threshold

import numpy as np


cdef inline double conjugate_gap(double b, double v, double l1, double l2, double lower,
                                 double upper) noexcept nogil:
    """penalty(b) + conjugate(v) - b * v, for a v at which the conjugate is finite."""
    cdef double best, excess = soft_threshold(v, l1)
    if l2 > 0:
        best = clip(excess / l2, lower, upper)
    elif excess > 0 and upper < INFINITY:
        best = upper
    elif excess < 0 and lower > -INFINITY:
        best = lower
    else:
        best = clip(0, lower, upper)
    return l1 * (fabs(b) - fabs(best)) + (b - best) * (0.5 * l2 * (b + best) - v)


cdef struct Totals:
    double worst, penalty, size


cdef class Coordinatewise:
    """The penalty at alpha = 1."""

    cdef const double[::1] l1, l2, lower, upper

    def __init__(self, l1, l2, lower, upper):
        self.l1, self.l2, self.lower, self.upper = l1, l2, lower, upper

    def violations(self, double alpha, const double[::1] coef, const double[::1] neg_gradient,
                   const double[::1] column_std):
        """Each negative gradient less the nearest subgradient; the largest of those, over
        `column_std`; the penalty; and |coef| @ column_std, the size of a fit's summands."""
        cdef Totals totals
        result = np.zeros(self.l1.shape[0])
        cdef double[::1] out = result
        with nogil:
            totals = self.scan(alpha, &coef[0], &neg_gradient[0], &column_std[0], &out[0])
        return result, totals.worst, totals.penalty, totals.size

    def excesses(self, double alpha, const double[::1] neg_gradient, const double[::1] column_std):
        """How far each zero would be from its KKT condition, over `column_std`; < 0 if inside."""
        cdef Py_ssize_t j
        cdef double up, down
        result = np.empty(self.l1.shape[0])
        cdef double[::1] out = result
        with nogil:
            for j in range(out.shape[0]):
                up = neg_gradient[j] if self.upper[j] > 0 else -INFINITY
                down = -neg_gradient[j] if self.lower[j] < 0 else -INFINITY
                up = (max(up, down) - alpha * self.l1[j]) / column_std[j]
                out[j] = up if (column_std[j] > 0) & (up == up) else -INFINITY
        return result

    def dual_gap(self, double alpha, const double[::1] coef, const double[::1] neg_gradient,
                 const double[::1] margins, double shrink):
        """The largest factor up to `shrink` that makes `neg_gradient` dual feasible, and the
        gap there. Each entry may be off by its margin, and the worse end counts."""
        cdef double gap
        with nogil:
            gap = self.shrunk_gap(alpha, &coef[0], &neg_gradient[0], 1, &margins[0], &shrink)
        return shrink, gap

    def along_path(self, const double[:] alphas, const double[:, :] coefs,
                   const double[:, :] neg_gradients, const double[:] errors,
                   const double[::1] column_std):
        """Four rows, with an entry for each alpha: the largest violation and the penalty, as in
        `violations`, and the factor and the gap of `dual_gap`. The inputs' rows are contiguous."""
        cdef Py_ssize_t k
        cdef Totals totals
        cdef (const double *) coef, neg_gradient
        result = np.ones((4, alphas.shape[0]))
        cdef double[:, ::1] out = result
        cdef double[::1] unused = np.empty(self.l1.shape[0])
        with nogil:
            for k in range(alphas.shape[0]):
                coef, neg_gradient = &coefs[k, 0], &neg_gradients[k, 0]
                totals = self.scan(alphas[k], coef, neg_gradient, &column_std[0], &unused[0])
                out[0, k], out[1, k] = totals.worst, totals.penalty
                out[3, k] = self.shrunk_gap(alphas[k], coef, neg_gradient, errors[k],
                                            &column_std[0], &out[2, k])
        return result

    def count_optimal(self, const double[:] alphas, const double[:, :] neg_gradients,
                      const double[:] errors, const double[::1] column_std,
                      const Py_ssize_t[::1] columns):
        """For how many of the alphas, from the first, zeros outside the ascending `columns` add
        nothing to the violations or to the gap."""
        cdef Py_ssize_t j, k, inside = 0, count = alphas.shape[0], p = self.l1.shape[0]
        cdef double limit, factor, error = 0
        cdef const double *neg_gradient
        cdef double[::1] peaks = np.zeros(p)
        cdef double *peak = &peaks[0]
        with nogil:
            # One vectorised pass clears nearly every column for all the alphas together.
            for k in range(count):
                factor, neg_gradient = (1 + 1e-14) / max(alphas[k], DBL_MIN), &neg_gradients[k, 0]
                error = max(error, factor * errors[k])
                for j in range(p):
                    peak[j] = max(peak[j], factor * fabs(neg_gradient[j]))
            for j in range(p):
                if inside < columns.shape[0] and columns[inside] == j:
                    inside += 1
                elif not peak[j] + error * column_std[j] < self.l1[j]:
                    for k in range(count):
                        limit = alphas[k] * self.l1[j] - errors[k] * column_std[j]
                        if ((self.upper[j] > 0 and not neg_gradients[k, j] <= limit)
                                or (self.lower[j] < 0 and not -neg_gradients[k, j] <= limit)):
                            count = k
                            break
        return count

    cdef Totals scan(self, double alpha, const double *coef, const double *neg_gradient,
                     const double *column_std, double *out) noexcept nogil:
        """Write to `out` each violation that may not be zero, and return the totals."""
        cdef Py_ssize_t j
        cdef double b, l1, net, low, high, worst = 0, penalty = 0, size = 0
        for j in range(self.l1.shape[0]):
            b, l1 = coef[j], alpha * self.l1[j]
            if b == 0 and fabs(neg_gradient[j]) <= l1:
                continue
            net = neg_gradient[j] - alpha * self.l2[j] * b
            low = -INFINITY if b <= self.lower[j] else copysign(l1, b) if b != 0 else -l1
            high = INFINITY if b >= self.upper[j] else copysign(l1, b) if b != 0 else l1
            out[j] = net - clip(net, low, high)
            if column_std[j] > 0 and not fabs(out[j]) <= worst * column_std[j]:
                worst = fabs(out[j]) / column_std[j]
            penalty += l1 * fabs(b) + 0.5 * alpha * self.l2[j] * b * b
            size += fabs(b) * column_std[j]
        return Totals(worst, penalty, size)

    cdef double shrunk_gap(self, double alpha, const double *coef, const double *neg_gradient,
                           double error, const double *column_std, double *factor) noexcept nogil:
        cdef Py_ssize_t j
        cdef double b, l1, l2, lower, upper, margin, gap = 0, shrink = factor[0]
        for j in range(self.l1.shape[0]):
            l1 = alpha * self.l1[j]
            margin = error * column_std[j]
            if shrink * (fabs(neg_gradient[j]) + margin) <= l1 or alpha * self.l2[j] > 0:
                continue
            if self.upper[j] == INFINITY and shrink * (neg_gradient[j] + margin) > l1:
                shrink = l1 / (neg_gradient[j] + margin)
            if self.lower[j] == -INFINITY and shrink * (margin - neg_gradient[j]) > l1:
                shrink = l1 / (margin - neg_gradient[j])
        for j in range(self.l1.shape[0]):
            b, l1, l2 = coef[j], alpha * self.l1[j], alpha * self.l2[j]
            margin = error * column_std[j]
            if b == 0 and fabs(neg_gradient[j]) + margin <= l1:
                continue
            lower, upper = self.lower[j], self.upper[j]
            if l2 == 0 and upper == INFINITY and lower == -INFINITY:
                gap += fabs(b) * (l1 + shrink * margin) - b * shrink * neg_gradient[j]
                continue
            gap += max(conjugate_gap(b, shrink * (neg_gradient[j] + margin), l1, l2, lower, upper),
                       conjugate_gap(b, shrink * (neg_gradient[j] - margin), l1, l2, lower, upper))
        factor[0] = shrink
        return gap
