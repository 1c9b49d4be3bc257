"""Penalties that are a sum over groups of columns.

With b a group's coefficients in every task, times their `units`, its penalty is

    alpha · (l1 ‖b‖₁ + weight ‖b‖₂ + ridge ‖b‖₂² / 2).

A concave one has single columns for groups, and the slope of its L1 part falls evenly to 0 between
alpha · start and alpha · stop. Arrays of coefficients and gradients are indexed by the problem, the
task and the column.
"""
from libc.math cimport INFINITY, fabs

import numpy as np


cdef class Structure:
    def __init__(self, starts, members, weights, units, double l1, double ridge, double start,
                 double stop, Py_ssize_t tasks):
        """A group's columns are the `members` between two `starts`. A `stop` of 0 is convex."""
        self.starts, self.members, self.weights, self.units = starts, members, weights, units
        self.l1, self.ridge, self.start, self.stop = l1, ridge, start, stop
        self.groups, self.tasks, self.widest = len(weights), tasks, np.diff(starts).max()
        self.inverse_units = 1 / units

    def values(self, const double[::1] alphas, const double[:, :, ::1] coefs):
        """Each problem's penalty."""
        cdef Py_ssize_t k, group, count
        result = np.zeros(alphas.shape[0])
        cdef double[::1] out = result, b = np.empty(self.tasks * self.widest)
        with nogil:
            for k in range(alphas.shape[0]):
                for group in range(self.groups):
                    count = self.load(&coefs[k, 0, 0], coefs.shape[2], group, &self.units[0], &b[0])
                    out[k] += value_of(self.at(alphas[k], group), &b[0], count)
        return result

    def violations(self, const double[::1] alphas, const double[:, :, ::1] coefs,
                   const double[:, :, ::1] neg_gradients):
        """Each negative gradient less the penalty's nearest subgradient, in the former's units."""
        cdef Py_ssize_t k, j, task, group, count, column, p = coefs.shape[2]
        result = np.empty((alphas.shape[0], self.tasks, p))
        cdef double[:, :, ::1] out = result
        cdef double[:, ::1] work = np.empty((3, self.tasks * self.widest))
        cdef (double *) b = &work[0, 0], g = &work[1, 0], each = &work[2, 0]
        with nogil:
            for k in range(alphas.shape[0]):
                for group in range(self.groups):
                    count = self.load(&coefs[k, 0, 0], p, group, &self.units[0], b)
                    self.load(&neg_gradients[k, 0, 0], p, group, &self.inverse_units[0], g)
                    violations_of(self.at(alphas[k], group), b, g, count, each)
                    count = 0
                    for task in range(self.tasks):
                        for j in range(self.starts[group], self.starts[group + 1]):
                            column = self.members[j]
                            out[k, task, column] = each[count] * self.units[column]
                            count += 1
        return result

    def thresholds(self, const double[:, :, ::1] neg_gradients):
        """For each problem and group, the least alpha at which zero is optimal; 0 if it is free."""
        cdef Py_ssize_t k, group, count, p = neg_gradients.shape[2]
        result = np.empty((neg_gradients.shape[0], self.groups))
        cdef double[:, ::1] out = result
        cdef double[::1] g = np.empty(self.tasks * self.widest)
        with nogil:
            for k in range(out.shape[0]):
                if self.stop:  # its groups are the columns, in order
                    for group in range(p):
                        out[k, group] = fabs(neg_gradients[k, 0, group]) * self.inverse_units[group]
                    continue
                if not self.l1:
                    self.norms_over_weights(&neg_gradients[k, 0, 0], p, &out[k, 0])
                    continue
                for group in range(self.groups):
                    count = self.load(&neg_gradients[k, 0, 0], p, group, &self.inverse_units[0],
                                      &g[0])
                    out[k, group] = threshold(&g[0], count, self.l1, self.weights[group])
        return result

    cdef void norms_over_weights(self, const double *rows, Py_ssize_t ld,
                                 double *out) noexcept nogil:
        cdef Py_ssize_t j, task, group
        cdef double entry, total
        for group in range(self.groups):
            total = 0
            for task in range(self.tasks):
                for j in range(self.starts[group], self.starts[group + 1]):
                    entry = rows[task * ld + self.members[j]] * self.inverse_units[self.members[j]]
                    total += entry * entry
            out[group] = sqrt(total) / self.weights[group] if self.weights[group] else 0


cdef inline double threshold(const double *g, Py_ssize_t count, double l1,
                             double weight) noexcept nogil:
    """The alpha at which g, soft-thresholded at alpha · l1, has the length alpha · weight. That
    length is convex and falls, so Newton's method rises to it."""
    cdef Py_ssize_t j
    cdef double alpha = 0, last = -INFINITY, size, total, square, length
    for j in range(count):
        alpha = max(alpha, fabs(g[j]))
    alpha /= l1 + weight
    while alpha > last and weight and count > 1:
        total = square = 0
        for j in range(count):
            size = max(fabs(g[j]) - alpha * l1, 0.0)
            total += size
            square += size * size
        if not square:
            break
        length, last = sqrt(square), alpha
        alpha += (length - alpha * weight) / (weight + l1 * total / length)
    return max(alpha, last)
