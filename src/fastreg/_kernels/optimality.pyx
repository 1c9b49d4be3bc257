"""Optimality conditions and duality of l1 * |b| + l2 * b² / 2 on an interval, coefficientwise.

`neg_gradient` is minus the gradient of the rest of the objective.
"""
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, copysign, fabs

import numpy as np


cdef inline double clip(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double conjugate_gap(double b, double v, double l1, double l2, double lower,
                                 double upper) noexcept nogil:
    """penalty(b) + conjugate(v) - b * v, for a v at which the conjugate is finite."""
    cdef double best, excess = v - clip(v, -l1, l1)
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
    """The penalty at alpha = 1. `spread` is always each column's standard deviation."""

    cdef const double[::1] l1, l2, lower, upper

    def __init__(self, l1, l2, lower, upper):
        self.l1, self.l2, self.lower, self.upper = l1, l2, lower, upper

    def violations(self, double alpha, const double[::1] coef, const double[::1] neg_gradient,
                   const double[::1] spread):
        """Pull minus the nearest subgradient; the largest of them in spreads; the penalty; and
        the size of the terms of a fitted value."""
        cdef Totals totals
        result = np.zeros(self.l1.shape[0])
        cdef double[::1] out = result
        with nogil:
            totals = self.violate(alpha, &coef[0], &neg_gradient[0], &spread[0], &out[0])
        return result, totals.worst, totals.penalty, totals.size

    def excesses(self, double alpha, const double[::1] neg_gradient, const double[::1] spread):
        """By how many spreads each pull exceeds what holds its coefficient at zero."""
        cdef Py_ssize_t j
        cdef double up, down
        result = np.empty(self.l1.shape[0])
        cdef double[::1] out = result
        with nogil:
            for j in range(out.shape[0]):
                up = neg_gradient[j] if self.upper[j] > 0 else -INFINITY
                down = -neg_gradient[j] if self.lower[j] < 0 else -INFINITY
                up = (max(up, down) - alpha * self.l1[j]) / spread[j]
                out[j] = up if (spread[j] > 0) & (up == up) else -INFINITY
        return result

    def dual_gap(self, double alpha, const double[::1] coef, const double[::1] neg_gradient,
                 const double[::1] margins, double shrink):
        """The largest factor up to `shrink` that makes pull feasible, and the gap there.

        Each entry may be off by its margin, and the worse end counts.
        """
        cdef double gap
        with nogil:
            gap = self.shrunk_gap(alpha, &coef[0], &neg_gradient[0], 1, &margins[0], &shrink)
        return shrink, gap

    def along_path(self, const double[:] alphas, const double[:, :] coefs,
                   const double[:, :] neg_gradients, const double[:] doubts, const double[::1] spread):
        """For contiguous rows: each largest violation, penalty, shrinking factor and gap."""
        cdef Py_ssize_t k
        cdef Totals totals
        result = np.ones((4, alphas.shape[0]))
        cdef double[:, ::1] out = result
        cdef double[::1] unused = np.empty(self.l1.shape[0])
        with nogil:
            for k in range(alphas.shape[0]):
                totals = self.violate(alphas[k], &coefs[k, 0], &neg_gradients[k, 0], &spread[0], &unused[0])
                out[0, k], out[1, k] = totals.worst, totals.penalty
                out[3, k] = self.shrunk_gap(alphas[k], &coefs[k, 0], &neg_gradients[k, 0], doubts[k],
                                            &spread[0], &out[2, k])
        return result

    def count_optimal(self, const double[:] alphas, const double[:, :] neg_gradients, const double[:] doubts,
                      const double[::1] spread, const Py_ssize_t[::1] columns):
        """For how many of the alphas, from the first, zeros outside the ascending `columns` add
        nothing to the violations or to the gap."""
        cdef Py_ssize_t j, k, inside = 0, count = alphas.shape[0], p = self.l1.shape[0]
        cdef double room, factor, doubt = 0
        cdef const double *neg_gradient
        cdef double[::1] peaks = np.zeros(p)
        cdef double *peak = &peaks[0]
        with nogil:
            # One vectorised pass clears nearly every column for all the alphas together.
            for k in range(count):
                factor, neg_gradient = (1 + 1e-14) / max(alphas[k], DBL_MIN), &neg_gradients[k, 0]
                doubt = max(doubt, factor * doubts[k])
                for j in range(p):
                    peak[j] = max(peak[j], factor * fabs(neg_gradient[j]))
            for j in range(p):
                if inside < columns.shape[0] and columns[inside] == j:
                    inside += 1
                elif not peak[j] + doubt * spread[j] < self.l1[j]:
                    for k in range(count):
                        room = alphas[k] * self.l1[j] - doubts[k] * spread[j]
                        if ((self.upper[j] > 0 and not neg_gradients[k, j] <= room)
                                or (self.lower[j] < 0 and not -neg_gradients[k, j] <= room)):
                            count = k
                            break
        return count

    cdef Totals violate(self, double alpha, const double *coef, const double *neg_gradient,
                        const double *spread, double *out) noexcept nogil:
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
            if spread[j] > 0 and not fabs(out[j]) <= worst * spread[j]:
                worst = fabs(out[j]) / spread[j]
            penalty += l1 * fabs(b) + 0.5 * alpha * self.l2[j] * b * b
            size += fabs(b) * spread[j]
        return Totals(worst, penalty, size)

    cdef double shrunk_gap(self, double alpha, const double *coef, const double *neg_gradient,
                           double doubt, const double *spread, double *factor) noexcept nogil:
        cdef Py_ssize_t j
        cdef double b, l1, l2, margin, gap = 0, shrink = factor[0]
        for j in range(self.l1.shape[0]):
            l1 = alpha * self.l1[j]
            margin = doubt * spread[j]
            if shrink * (fabs(neg_gradient[j]) + margin) <= l1 or alpha * self.l2[j] > 0:
                continue
            if self.upper[j] == INFINITY and shrink * (neg_gradient[j] + margin) > l1:
                shrink = l1 / (neg_gradient[j] + margin)
            if self.lower[j] == -INFINITY and shrink * (margin - neg_gradient[j]) > l1:
                shrink = l1 / (margin - neg_gradient[j])
        for j in range(self.l1.shape[0]):
            b, l1, l2 = coef[j], alpha * self.l1[j], alpha * self.l2[j]
            margin = doubt * spread[j]
            if b == 0 and fabs(neg_gradient[j]) + margin <= l1:
                continue
            if l2 == 0 and self.upper[j] == INFINITY and self.lower[j] == -INFINITY:
                gap += fabs(b) * (l1 + shrink * margin) - b * shrink * neg_gradient[j]
                continue
            gap += max(
                conjugate_gap(b, shrink * (neg_gradient[j] + margin), l1, l2, self.lower[j], self.upper[j]),
                conjugate_gap(b, shrink * (neg_gradient[j] - margin), l1, l2, self.lower[j], self.upper[j]),
            )
        factor[0] = shrink
        return gap
