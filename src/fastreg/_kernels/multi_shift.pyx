"""Conjugate gradients on (A + alpha I) x = b for many alphas, from one sequence of products.

Shifted systems share a Krylov space, and their residuals are multiples of that of the least alpha.
See Frommer and Maass (1999), "Fast CG-based methods for Tikhonov-Phillips regularization".
"""
from libc.math cimport fabs, sqrt

from .rows cimport Rows, add_hessian_product, aligned
from .simd cimport padded, simd

import numpy as np


cdef class MultiShift:
    """Ridge fits, for A = S G S with G the Gram matrix and S a diagonal `scale`."""

    cdef readonly object theta, solutions
    cdef readonly Py_ssize_t done
    cdef const double[::1] alphas, right, scale, mean, units
    cdef double[::1] residual, image, point, ratios, earlier
    cdef double[:, ::1] x, directions
    cdef double variance, goal, squares, length, momentum

    def __init__(self, alphas, cross, scale, mean, column_std, double variance, double goal):
        """The alphas descend. A fit is done once no violation, in its column's standard deviations,
        is above `goal` times the size of its residuals. `variance` is that of y."""
        self.alphas, self.scale, self.mean = alphas, scale, mean
        self.variance, self.goal = variance, goal
        self.right = right = scale * cross
        self.units = np.divide(1, scale * column_std, out=0 * scale, where=scale > 0)
        self.residual, self.image, self.squares = right.copy(), right.copy(), right @ right
        self.directions = np.tile(right, (len(alphas), 1))
        self.x = self.solutions = np.zeros((len(alphas), len(right)))
        self.point = np.zeros(padded(len(right) + 2))
        self.theta = np.asarray(self.point)[:len(right) + 1]
        self.ratios, self.earlier = np.ones((2, len(alphas)))
        self.length = 1
        self.prepare()

    def step(self, const double[::1] product, double total):
        """Take the sum of [x - shift, 1] times its product with `theta`, whose weights add up to
        `total`, and write the next theta."""
        with nogil:
            self.update(&product[0], total)

    def run(self, Rows rows, const double[::1] weights, double total, Py_ssize_t steps):
        """Take steps on one thread. Short ones would otherwise spend their time on the GIL."""
        cdef Py_ssize_t height = rows.panel_height()
        cdef double[::1] product = np.empty(rows.ld), buffer = rows.panel_buffer(height)
        with nogil:
            while steps and self.done < self.alphas.shape[0]:
                product[:] = 0
                add_hessian_product(rows, 0, rows.n, height, aligned(buffer),
                                    NULL if weights is None else &weights[0], &self.point[0],
                                    &product[0])
                self.update(&product[0], total)
                steps -= 1

    cdef void update(self, const double *product, double total) noexcept nogil:
        cdef Py_ssize_t j, k, p = self.right.shape[0], last = self.alphas.shape[0] - 1
        cdef double length, squares, momentum, ratio, own, least = self.alphas[last]
        cdef double share = 1 / total
        cdef double *direction = &self.directions[last, 0]
        for j in range(p):
            self.image[j] = (self.scale[j] * share * (product[j] - product[p] * self.mean[j])
                             + least * direction[j])
        length = self.squares / simd.dot(direction, &self.image[0], p)
        simd.axpy(-length, &self.image[0], &self.residual[0], p)
        squares = simd.dot(&self.residual[0], &self.residual[0], p)
        momentum = squares / self.squares
        for k in range(self.done, last + 1):
            # The next ratio of this alpha's residual to the least alpha's, over the last ratio.
            ratio = 1 / (1 + (self.alphas[k] - least) * length + length * self.momentum
                         / self.length * (1 - self.earlier[k]))
            direction = &self.directions[k, 0]
            simd.axpy(length * ratio, direction, &self.x[k, 0], p)
            self.earlier[k], self.ratios[k] = ratio, self.ratios[k] * ratio
            own, ratio = momentum * ratio * ratio, self.ratios[k]
            for j in range(p):
                direction[j] = own * direction[j] + ratio * self.residual[j]
        self.squares, self.length, self.momentum = squares, length, momentum
        self.prepare()

    cdef void prepare(self) noexcept nogil:
        """Count the alphas that are done, and write the theta of the next direction."""
        cdef Py_ssize_t j, p = self.right.shape[0], last = self.alphas.shape[0] - 1
        cdef double squares, worst = 0
        cdef double *x
        for j in range(p):
            self.point[j] = self.scale[j] * self.directions[last, j]
            worst = max(worst, fabs(self.residual[j]) * self.units[j])
        self.point[p] = -simd.dot(&self.point[0], &self.mean[0], p)
        while self.done <= last:
            x = &self.x[self.done, 0]
            squares = self.variance - simd.dot(x, &self.right[0], p)
            squares -= self.alphas[self.done] * simd.dot(x, x, p)
            squares = max(squares, 1e-6 * self.variance)
            if not worst * self.ratios[self.done] <= self.goal * sqrt(squares):
                break
            self.done += 1
