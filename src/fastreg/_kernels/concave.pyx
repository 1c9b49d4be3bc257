"""Descend to a local minimum of δᵀHδ/2 - neg_gradient · δ + a concave penalty, given the matrix H.

Coordinate descent runs on a compact copy of the columns in use. On a *piece*, where no coefficient
passes zero or a knot of the penalty, the objective is a quadratic. Once the descent stays on one,
Newton's step goes to its minimum, or to its edge. If it has none, the last epoch's move goes on.
"""
from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy

from . cimport blas
from .simd cimport simd, soft_threshold
from .structure cimport Penalty, Structure, concave_step, slope_at

import numpy as np

cdef enum:
    # Newton's step is tried after so many epochs on one piece.
    SETTLED = 4

# Collinear columns get this share of their curvature as a ridge.
cdef double LIFT = 1e-13
# A column joins the compact copy once its gradient is this share of what lets it in.
cdef double NEAR = 0.97


cdef inline int piece_of(Penalty own, double b) noexcept nogil:
    """0 at zero, then 1, 2 where the penalty bends, and 3 where it is flat; with the sign of b."""
    cdef int piece = (b != 0) + (fabs(b) > own.start) + (fabs(b) >= own.stop)
    return piece if b > 0 else -piece


cdef inline double next_knot(Penalty own, double size, bint is_rising) noexcept nogil:
    if is_rising:
        return own.start if size < own.start else own.stop if size < own.stop else INFINITY
    return own.stop if size > own.stop else own.start if size > own.start else 0


cdef inline double violation(Penalty own, double b, double neg_gradient) noexcept nogil:
    if b:
        return neg_gradient - copysign(slope_at(own, fabs(b)), b)
    return soft_threshold(neg_gradient, own.l1)


cdef class ConcaveDescent:
    """One problem, with the methods of block_descent.pyx. Compact arrays are in penalty units."""

    cdef const double[:, :] gram
    cdef Structure structure
    cdef double[::1] coef, neg_gradient, b, g, limits, move, image, matrix, factor
    cdef Py_ssize_t[::1] active, live
    cdef Py_ssize_t size
    cdef Penalty penalty

    def __init__(self, gram, Structure structure, coefs, neg_gradients):
        self.gram, self.structure, p = gram, structure, len(gram)
        self.coef, self.neg_gradient = np.array([coefs, neg_gradients]).reshape(2, p)
        self.b, self.g, self.limits, self.move, self.image = np.empty((5, p))
        self.matrix, self.factor = np.empty((2, p * p))
        self.active, self.live = np.empty((2, p), np.intp)

    def current(self):
        return np.array(self.coef)[None, None]

    def run(self, const double[::1] alphas, const double[::1] tolerances, Py_ssize_t epochs):
        """Returns whether every violation came within its column's tolerance in so many epochs."""
        cdef bint is_done = False
        self.penalty = self.structure.at(alphas[0], 0)
        with nogil:
            while epochs > 0 and not is_done:
                is_done = self.gather(tolerances)
                if not is_done:
                    epochs -= self.descend(epochs)
                    self.scatter()
        return is_done

    cdef bint gather(self, const double[::1] tolerances) noexcept nogil:
        """Copy the columns that are in use or about to be; unless none violates its conditions."""
        cdef Py_ssize_t i, j, size = 0
        cdef const double *inverse = &self.structure.inverse_units[0]
        cdef const Py_ssize_t *active = &self.active[0]
        cdef const double *row
        cdef (double *) out, factors = &self.move[0]
        cdef double factor
        cdef bint violates, is_done = True
        for j in range(self.coef.shape[0]):
            self.b[size] = self.coef[j] * self.structure.units[j]
            self.g[size] = self.neg_gradient[j] * inverse[j]
            self.limits[size], self.active[size] = tolerances[j] * inverse[j], j
            violates = fabs(violation(self.penalty, self.b[size], self.g[size])) > self.limits[size]
            is_done &= not violates
            size += violates or self.b[size] != 0 or fabs(self.g[size]) > NEAR * self.penalty.l1
        self.size = size
        for i in range(size):
            factors[i] = inverse[active[i]]
        for i in range(0 if is_done else size):
            row, out, factor = &self.gram[active[i], 0], &self.matrix[i * size], factors[i]
            for j in range(size):
                out[j] = row[active[j]] * factors[j] * factor
        return is_done

    cdef void scatter(self) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double new
        for i in range(self.size):
            j = self.active[i]
            new = self.b[i] * self.structure.inverse_units[j]
            if new != self.coef[j]:
                simd.axpy(self.coef[j] - new, &self.gram[j, 0], &self.neg_gradient[0],
                          self.coef.shape[0])
            self.coef[j] = new

    cdef Py_ssize_t descend(self, Py_ssize_t epochs) except -1 nogil:
        """Run up to `epochs` of coordinate descent on the compact copy; return how many it took."""
        cdef Py_ssize_t j, epoch = 0, size = self.size, settled = 0, wait = SETTLED
        cdef double old, new, curvature
        cdef (double *) b = &self.b[0], g = &self.g[0], move = &self.move[0]
        cdef const double *matrix = &self.matrix[0]
        cdef Penalty own = self.penalty
        while epoch < epochs:
            j, settled, epoch = 0, settled + 1, epoch + 1
            while j < size and fabs(violation(own, b[j], g[j])) <= self.limits[j] / 2:
                j += 1
            if j == size:
                break
            memcpy(&self.image[0], g, size * sizeof(double))
            for j in range(size):
                curvature, old, new = matrix[j * size + j], b[j], b[j]
                if curvature > 0 and (old or fabs(g[j]) > own.l1):
                    new = concave_step(own, curvature, g[j] + curvature * old, old)
                move[j], b[j] = new - old, new
                if new != old:
                    simd.axpy(old - new, matrix + j * size, g, size)
                    settled *= piece_of(own, new) == piece_of(own, old)
            if settled:
                for j in range(size):
                    self.image[j] -= self.g[j]
                self.follow()
            if settled >= wait:
                settled, wait = 0, SETTLED if self.newton() else 2 * wait
        return epoch

    cdef int newton(self) except -1 nogil:
        """Take a step, and more for as long as each takes a coefficient to zero. Returns whether
        the first piece had a minimum."""
        cdef Py_ssize_t i, j, count, steps = 0, size = self.size
        while True:
            count = 0
            for j in range(size):
                self.live[count], self.move[j] = j, 0
                count += self.b[j] != 0
            for i in range(count):
                for j in range(i + 1):
                    self.factor[i * count + j] = self.matrix[self.live[i] * size + self.live[j]]
                j = self.live[i]
                self.factor[i * count + i] += LIFT * self.matrix[j * size + j] - self.bend_at(j)
                self.image[i] = violation(self.penalty, self.b[j], self.g[j])
            if not count or blas.cholesky("U", &self.factor[0], count, count):
                return steps > 0
            blas.cholesky_solve("U", &self.factor[0], count, count, &self.image[0])
            for i in range(count):
                self.move[self.live[i]] = self.image[i]
            for j in range(size):
                self.image[j] = simd.dot(&self.matrix[j * size], &self.move[0], size)
            steps += 1
            if not self.follow():
                return True

    cdef inline double bend_at(self, Py_ssize_t j) noexcept nogil:
        return self.penalty.bend * (self.penalty.start < fabs(self.b[j]) < self.penalty.stop)

    cdef bint follow(self) noexcept nogil:
        """Go along `move`, whose product with H is `image`, for as long as the objective falls, and
        no further than the first zero. Returns whether it came to that."""
        cdef Py_ssize_t j, knot
        cdef double slope, curvature, length, edge, rate, size, target
        cdef Penalty own = self.penalty
        for _ in range(self.size):
            slope, curvature, length, knot, target = 0, 0, INFINITY, -1, 0
            for j in range(self.size):
                if not (self.move[j] and self.b[j]):
                    continue
                size, rate = fabs(self.b[j]), self.move[j] if self.b[j] > 0 else -self.move[j]
                slope += self.move[j] * violation(own, self.b[j], self.g[j])
                edge = next_knot(own, size, rate > 0)
                curvature += self.move[j] * self.image[j]
                curvature -= rate * rate * own.bend * (edge == (own.stop if rate > 0 else own.start)
                                                       and size + edge > 2 * own.start)
                if (edge - size) / rate < length:
                    length, knot, target = (edge - size) / rate, j, edge if self.b[j] > 0 else -edge
            if not slope > 0:
                break
            if curvature > 0 and slope < curvature * length:
                length, knot = slope / curvature, -1
            if length == INFINITY:
                break
            simd.axpy(length, &self.move[0], &self.b[0], self.size)
            simd.axpy(-length, &self.image[0], &self.g[0], self.size)
            if knot < 0:
                break
            self.b[knot] = target
            if not target:
                return True
        return False
