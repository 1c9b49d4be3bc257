"""Optimality conditions and duality of l1 * |b| + l2 * b² / 2 on an interval, coefficientwise.

`pull` is minus the gradient of the rest of the objective.
"""
from libc.math cimport INFINITY, fabs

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


cdef class Separable:
    """The penalty at alpha = 1, with the columns' spreads."""

    cdef const double[::1] l1, l2, lower, upper, spread

    def __init__(self, l1, l2, lower, upper, spread):
        self.l1, self.l2, self.lower, self.upper, self.spread = l1, l2, lower, upper, spread

    def violations(self, double alpha, const double[::1] coef, const double[::1] pull):
        """Pull minus the nearest subgradient; the largest of them in spreads; the penalty; and
        the size of the terms of a fitted value."""
        cdef Py_ssize_t j
        cdef double b, l1, net, low, high, worst = 0, penalty = 0, size = 0
        result = np.zeros(self.l1.shape[0])
        cdef double[::1] out = result
        with nogil:
            for j in range(self.l1.shape[0]):
                b, l1 = coef[j], alpha * self.l1[j]
                if b == 0 and fabs(pull[j]) <= l1:
                    continue
                net = pull[j] - alpha * self.l2[j] * b
                low = -INFINITY if b <= self.lower[j] else l1 if b > 0 else -l1
                high = INFINITY if b >= self.upper[j] else -l1 if b < 0 else l1
                out[j] = net - clip(net, low, high)
                if self.spread[j] > 0 and not fabs(out[j]) <= worst * self.spread[j]:
                    worst = fabs(out[j]) / self.spread[j]
                penalty += l1 * fabs(b) + 0.5 * alpha * self.l2[j] * b * b
                size += fabs(b) * self.spread[j]
        return result, worst, penalty, size

    def dual_gap(self, double alpha, const double[::1] coef, const double[::1] pull,
                 double doubt, const unsigned char[::1] settled, double shrink):
        """The largest factor up to `shrink` that makes pull feasible, and the gap there.

        Outside `settled`, pull is known only to `doubt` spreads, and the worse end counts.
        """
        cdef Py_ssize_t j
        cdef double b, l1, l2, margin, gap = 0
        cdef bint partly = settled is not None
        with nogil:
            for j in range(self.l1.shape[0]):
                l1 = alpha * self.l1[j]
                margin = 0 if partly and settled[j] else doubt * self.spread[j]
                if shrink * (fabs(pull[j]) + margin) <= l1 or alpha * self.l2[j] > 0:
                    continue
                if self.upper[j] == INFINITY and shrink * (pull[j] + margin) > l1:
                    shrink = l1 / (pull[j] + margin)
                if self.lower[j] == -INFINITY and shrink * (margin - pull[j]) > l1:
                    shrink = l1 / (margin - pull[j])
            for j in range(self.l1.shape[0]):
                b, l1, l2 = coef[j], alpha * self.l1[j], alpha * self.l2[j]
                margin = 0 if partly and settled[j] else doubt * self.spread[j]
                if b == 0 and fabs(pull[j]) + margin <= l1:
                    continue
                gap += max(
                    conjugate_gap(b, shrink * (pull[j] + margin), l1, l2, self.lower[j],
                                  self.upper[j]),
                    conjugate_gap(b, shrink * (pull[j] - margin), l1, l2, self.lower[j],
                                  self.upper[j]),
                )
        return shrink, gap
