"""Mehrotra's predictor-corrector method for a sum of hinges plus a quadratic.

It minimises  x'Mx/2 - c'x + sum_i max{u * (y_i - a_i'x)}  with u in [low_i, low_i + 1]. `below`
and `above` are u's distances to the ends, kept apart so that both stay accurate near zero;
`deficit` and `excess` are their multipliers, the two parts of the residual.
"""
from libc.math cimport fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from . cimport blas
from .simd cimport ahead_t, padded, simd

import numpy as np

cdef double TO_BOUNDARY = 0.9995

cdef enum:
    PANEL = 128


cdef class InteriorPoint:
    cdef double[:, ::1] rows, quadratic, normal, factor, panel
    cdef const double[::1] low
    cdef double[::1] point, neg_gradient, step, image  # x; c - Mx; the step in x; M times that
    cdef double[::1] residual, below, above, deficit, excess
    cdef double[::1] weight, target, move, d_dual, d_deficit, d_excess, inv_below, inv_above
    cdef Py_ssize_t m, q, ld
    cdef bint has_quadratic
    cdef readonly double mu

    def __init__(self, rows, y, low, quadratic, linear, double mu):
        """Start at x = 0, on the central path of `mu` but for the balance of the duals."""
        cdef Py_ssize_t i
        cdef double size, near
        self.m, self.q = rows.shape
        self.ld = padded(self.q)
        padded_rows = np.zeros((self.m, self.ld))
        padded_rows[:, :self.q] = rows
        squares = np.zeros((3, self.ld, self.ld))
        squares[0, :self.q, :self.q] = quadratic
        vectors = np.zeros((4, self.ld))
        vectors[0, :self.q] = linear
        self.rows, self.low, self.mu = padded_rows, low, mu
        self.quadratic, self.normal, self.factor = squares
        self.neg_gradient, self.point, self.step, self.image = vectors
        self.panel = np.empty((PANEL, self.ld))
        self.residual = y.copy()
        self.has_quadratic = quadratic.any()
        self.below, self.above, self.deficit, self.excess = np.empty((4, self.m))
        self.weight, self.target, self.move, self.d_dual = np.empty((4, self.m))
        self.d_deficit, self.d_excess, self.inv_below, self.inv_above = np.empty((4, self.m))
        for i in range(self.m):
            size = fabs(self.residual[i])
            near = 2 * mu / (size + 2 * mu + hypot(size, 2 * mu))
            self.above[i] = near if self.residual[i] > 0 else 1 - near
            self.below[i] = 1 - near if self.residual[i] > 0 else near
            self.deficit[i], self.excess[i] = mu / self.below[i], mu / self.above[i]

    def state(self):
        """x, and each u's distances to its lower and upper end."""
        return np.array(self.point[:self.q]), np.array(self.below), np.array(self.above)

    def iterate(self, gram_of):
        """Take one step; return the shorter of its two lengths, or 0 if none can be taken.

        Unless it is None, `gram_of` makes the lower triangle of A'DA from D.
        """
        cdef double primal = 0, dual = 0, goal, ratio
        cdef Py_ssize_t i
        cdef const double[:, :] gram = self.normal
        with nogil:
            for i in range(self.m):
                self.inv_below[i], self.inv_above[i] = 1 / self.below[i], 1 / self.above[i]
                self.weight[i] = 1 / (self.deficit[i] * self.inv_below[i]
                                      + self.excess[i] * self.inv_above[i])
            if gram_of is None:
                self.form_normal()
            else:
                with gil:
                    gram = gram_of(np.asarray(self.weight))
            if self.factorise(gram):
                for i in range(self.m):
                    self.d_deficit[i] = self.d_excess[i] = 0
                self.direction(&primal, &dual)
                ratio = self.complementarity(min(primal, 1.0), min(dual, 1.0)) / self.mu
                goal = self.mu * min(ratio * ratio * ratio, 1.0)
                for i in range(self.m):
                    self.d_deficit[i] = goal - self.d_dual[i] * self.d_deficit[i]
                    self.d_excess[i] = goal + self.d_dual[i] * self.d_excess[i]
                self.direction(&primal, &dual)
                primal, dual = min(TO_BOUNDARY * primal, 1.0), min(TO_BOUNDARY * dual, 1.0)
                self.advance(primal, dual)
        return min(primal, dual) if self.mu > 0 else 0.0

    cdef int form_normal(self) except -1 nogil:
        cdef Py_ssize_t i, count, chunk, start, ld = self.ld
        for i in range(self.m):
            self.target[i] = sqrt(self.weight[i])
        memset(&self.normal[0, 0], 0, ld * ld * sizeof(double))
        for chunk in range((self.m + PANEL - 1) // PANEL):
            start = chunk * PANEL
            count = min(PANEL, self.m - start)
            memcpy(&self.panel[0, 0], &self.rows[start, 0], count * ld * sizeof(double))
            simd.scale(&self.panel[0, 0], count, ld, &self.target[start])
            blas.add_gram(1, &self.panel[0, 0], count, self.q, ld, &self.normal[0, 0],
                          ahead_t(NULL, 0))
        return 0

    cdef int factorise(self, const double[:, :] gram) except -1 nogil:
        """Factor M + A'DA, with the least lift of the diagonal that rounding calls for."""
        cdef Py_ssize_t i, j
        cdef double largest = 0, lift = 1e-16
        for i in range(self.q):
            largest = max(largest, gram[i, i] + self.quadratic[i, i])
        while lift < 1e-5:
            for i in range(self.q):
                for j in range(i + 1):
                    self.factor[i, j] = gram[i, j] + self.quadratic[i, j]
                self.factor[i, i] += lift * (self.factor[i, i] + 1e-3 * largest)
            if blas.cholesky("U", &self.factor[0, 0], self.q, self.ld) == 0:
                return 1
            lift *= 100
        return 0

    cdef int direction(self, double *primal, double *dual) except -1 nogil:
        """The Newton direction towards the products that `d_deficit` and `d_excess` hold on
        entry, and the longest steps along it."""
        cdef Py_ssize_t i, chunk
        cdef double u, du, primal_rate = 1e-300, dual_rate = 1e-300
        for i in range(self.m):
            u = self.low[i] + self.below[i]
            self.target[i] = (self.residual[i] + self.d_deficit[i] * self.inv_below[i]
                              - self.d_excess[i] * self.inv_above[i])
            self.move[i] = u + self.weight[i] * self.target[i]
        memcpy(&self.step[0], &self.neg_gradient[0], self.ld * sizeof(double))
        for chunk in range((self.m + PANEL - 1) // PANEL):
            i = chunk * PANEL
            simd.accumulate(&self.rows[i, 0], min(PANEL, self.m - i), self.ld, &self.move[i],
                            &self.step[0])
        blas.cholesky_solve("U", &self.factor[0, 0], self.q, self.ld, &self.step[0])
        simd.multiply(&self.rows[0, 0], self.m, self.ld, &self.step[0], False, &self.move[0])
        for i in range(self.m):
            du = self.d_dual[i] = self.weight[i] * (self.target[i] - self.move[i])
            self.d_deficit[i] = ((self.d_deficit[i] - self.deficit[i] * du) * self.inv_below[i]
                                 - self.deficit[i])
            self.d_excess[i] = ((self.d_excess[i] + self.excess[i] * du) * self.inv_above[i]
                                - self.excess[i])
            dual_rate = max(dual_rate, max(-du * self.inv_below[i], du * self.inv_above[i]))
            if -self.d_deficit[i] > primal_rate * self.deficit[i]:
                primal_rate = -self.d_deficit[i] / self.deficit[i]
            if -self.d_excess[i] > primal_rate * self.excess[i]:
                primal_rate = -self.d_excess[i] / self.excess[i]
        if self.has_quadratic:
            primal_rate = dual_rate = max(primal_rate, dual_rate)
        primal[0], dual[0] = 1 / primal_rate, 1 / dual_rate
        return 0

    cdef double complementarity(self, double primal, double dual) noexcept nogil:
        """What mu would be after steps of these lengths."""
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.m):
            total += ((self.below[i] + dual * self.d_dual[i])
                      * (self.deficit[i] + primal * self.d_deficit[i])
                      + (self.above[i] - dual * self.d_dual[i])
                      * (self.excess[i] + primal * self.d_excess[i]))
        return total / (2 * self.m)

    cdef void advance(self, double primal, double dual) noexcept nogil:
        self.mu = self.complementarity(primal, dual)
        simd.axpy(dual, &self.d_dual[0], &self.below[0], self.m)
        simd.axpy(-dual, &self.d_dual[0], &self.above[0], self.m)
        simd.axpy(primal, &self.d_deficit[0], &self.deficit[0], self.m)
        simd.axpy(primal, &self.d_excess[0], &self.excess[0], self.m)
        simd.axpy(-primal, &self.move[0], &self.residual[0], self.m)
        simd.axpy(primal, &self.step[0], &self.point[0], self.ld)
        if self.has_quadratic:
            simd.multiply(&self.quadratic[0, 0], self.q, self.ld, &self.step[0], False,
                          &self.image[0])
            simd.axpy(-primal, &self.image[0], &self.neg_gradient[0], self.q)
