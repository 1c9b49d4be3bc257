"""The elastic net with more coefficients in use than rows, by Newton's method on the residuals.

With an L2 term on every column, each coefficient is a function of its score x'r, linear in
pieces. The optimum is the r at which r = y - X b(r), the minimum of a convex function of n
variables whose Hessian is I + X D X' / alpha. D holds 1 / l2 for the free coefficients, those that
are neither zero nor on a bound.
"""
from libc.math cimport INFINITY, fabs, sqrt

from . cimport blas
from .rows cimport aligned
from .simd cimport ahead_t, clip, padded, simd, soft_threshold

import numpy as np

# The mismatch between r and y - Xb, as a share of r: what is aimed at, and what will do.
cdef double EXACT = 1e-13, NEAR_ENOUGH = 1e-11
# Where r is far smaller than y, this share of y is rounding.
cdef double ROUNDING = 2e-15

cdef enum:
    PANEL = 64
    MOST_STEPS = 60
    LINE_STEPS = 20
    # Multiply-adds between returns to Python, for Ctrl-C.
    BUDGET = 200000000
    # A coefficient is free on the pieces -1 and 1, zero on piece 0, and at a bound on these.
    LOWER = -2
    UPPER = 2


cdef inline bint is_free(int piece) noexcept nogil:
    return piece == 1 or piece == -1


cdef class DualNewton:
    cdef const double[:, ::1] columns
    cdef const double[::1] response, l1, l2, lower, upper
    cdef double[::1] b, score, change, r, step, buffer
    cdef double[:, ::1] kernel, factor
    cdef signed char[::1] piece, counted
    cdef Py_ssize_t n, p, ld
    cdef double alpha, work, floor
    cdef readonly Py_ssize_t done

    def __init__(self, columns, response, l1, l2, lower, upper, start):
        """Each row of `columns` is a column of X, centred and weighted like the response."""
        self.columns, self.response, self.l1, self.l2 = columns, response, l1, l2
        self.lower, self.upper = lower, upper
        self.p, self.n = columns.shape
        self.ld = padded(self.n)
        self.b = b = np.clip(start, lower, upper)
        self.piece = np.select([b <= lower, b >= upper], [LOWER, UPPER], np.sign(b)).astype(np.int8)
        self.counted = np.zeros(self.p, dtype=np.int8)
        self.score, self.change = np.empty((2, self.p))
        self.r, self.step = response - b @ columns, np.empty(self.n)
        self.kernel, self.factor = np.zeros((self.ld, self.ld)), np.empty((self.n, self.n))
        self.floor = ROUNDING * np.linalg.norm(response)
        self.buffer = np.zeros(PANEL * self.ld + 8)

    def follow(self, const double[:] alphas, Py_ssize_t most_steps, double[:, ::1] coefs,
               Py_ssize_t[::1] steps):
        """Work down the alphas for a moment, writing each minimiser and the steps that it took.
        Return whether all are done, or the next is beyond this method; if not, call again."""
        cdef Py_ssize_t taken = 1
        with nogil:
            self.work = 0
            while taken and self.done < alphas.shape[0] and self.work < BUDGET:
                self.alpha = alphas[self.done]
                taken = steps[self.done] = self.solve(min(most_steps, MOST_STEPS))
                coefs[self.done, :] = self.b
                self.done += taken > 0
        return not taken or self.done == alphas.shape[0]

    cdef Py_ssize_t solve(self, Py_ssize_t most_steps) except -1 nogil:
        """Solve at the current alpha; return the Newton steps taken, or 0 for failure."""
        cdef Py_ssize_t j, steps, polishes = 0
        cdef double length, mismatch, allowed, size, largest = INFINITY
        cdef bint moved = True
        for steps in range(most_steps + 1):
            size = sqrt(simd.dot(&self.r[0], &self.r[0], self.n))
            # The scores hold the rounding of the largest r that they have followed. The first step
            # keeps the pieces of the last fit, which predict better than its scores.
            if size < 1e-3 * largest:
                self.correlate(&self.r[0], &self.score[0])
                for j in range(self.p):
                    self.b[j] = self.on_piece(j, self.piece[j], self.score[j])
                largest, polishes = size, 0
            largest, mismatch = max(largest, size), self.find_mismatch()
            polishes = 0 if moved else polishes + 1
            allowed = EXACT * size if polishes < 3 else NEAR_ENOUGH * size + self.floor
            if polishes and mismatch <= allowed:
                for j in range(self.p):  # rounding may have taken it just past a kink
                    if self.b[j] * self.piece[j] < 0 and is_free(self.piece[j]):
                        self.b[j] = 0
                    self.b[j] = clip(self.b[j], self.lower[j], self.upper[j])
                return steps
            if polishes > 3 or (moved and not self.factorise()):
                break
            blas.cholesky_solve("U", &self.factor[0, 0], self.n, self.n, &self.step[0])
            self.correlate(&self.step[0], &self.change[0])
            length = self.line_minimum(steps)
            simd.axpy(length, &self.step[0], &self.r[0], self.n)
            moved = self.move(length)
        return 0

    cdef inline double on_piece(self, Py_ssize_t j, int piece, double score) noexcept nogil:
        """Coefficient j at this score, were it on this piece."""
        if is_free(piece):
            return (score / self.alpha - piece * self.l1[j]) / self.l2[j]
        return self.lower[j] if piece == LOWER else self.upper[j] if piece == UPPER else 0

    cdef inline int piece_at(self, Py_ssize_t j, double score) noexcept nogil:
        cdef double excess = soft_threshold(score, self.alpha * self.l1[j])
        cdef double l2 = self.alpha * self.l2[j]
        if excess <= l2 * self.lower[j]:
            return LOWER
        return UPPER if excess >= l2 * self.upper[j] else (excess > 0) - (excess < 0)

    cdef void correlate(self, const double *vector, double *out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            out[j] = simd.dot(&self.columns[j, 0], vector, self.n)
        self.work += self.p * self.n

    cdef double find_mismatch(self) noexcept nogil:
        """Leave y - Xb - r in `step`, and return its length."""
        cdef Py_ssize_t i, j
        for i in range(self.n):
            self.step[i] = self.response[i] - self.r[i]
        for j in range(self.p):
            if self.b[j] != 0:
                simd.axpy(-self.b[j], &self.columns[j, 0], &self.step[0], self.n)
        return sqrt(simd.dot(&self.step[0], &self.step[0], self.n))

    cdef int factorise(self) except -1 nogil:
        """Update X D X' for the columns that have changed piece, and factor the Hessian."""
        cdef Py_ssize_t i, j, m, sign
        cdef double root
        cdef double *panel = aligned(self.buffer)
        for sign in range(1, -2, -2):
            m = 0
            for j in range(self.p):
                if is_free(self.piece[j]) - self.counted[j] == sign:
                    self.counted[j] += sign
                    root = 1 / sqrt(self.l2[j])
                    for i in range(self.n):
                        panel[m * self.ld + i] = root * self.columns[j, i]
                    m += 1
                if m == PANEL or (m and j == self.p - 1):
                    blas.add_gram(sign, panel, m, self.n, self.ld, &self.kernel[0, 0],
                                  ahead_t(NULL, 0))
                    m = 0
        root = 1 / self.alpha
        for i in range(self.n):
            for j in range(i + 1):
                self.factor[i, j] = root * self.kernel[i, j]
            self.factor[i, i] += 1
        self.work += self.n * self.n * self.n / 6
        return blas.cholesky("U", &self.factor[0, 0], self.n, self.n) == 0

    cdef double line_minimum(self, Py_ssize_t steps) noexcept nogil:
        """A step length near the best, by Newton's method on the slope within a bracket."""
        cdef Py_ssize_t _step, j
        cdef int piece
        cdef double slope, curvature, score, guess, low = 0, high = INFINITY, length = 1
        cdef double squares = simd.dot(&self.step[0], &self.step[0], self.n), initial = squares
        for j in range(self.p):
            if is_free(self.piece[j]):
                initial += self.change[j] * self.change[j] / (self.alpha * self.l2[j])
        # Were no piece to change, the slope would be (length - 1) * initial.
        for _step in range(LINE_STEPS if steps else 0):
            slope, curvature = (length - 1) * initial, initial
            for j in range(self.p):
                score = self.score[j] + length * self.change[j]
                piece = self.piece_at(j, score)
                if piece != self.piece[j]:
                    slope += self.change[j] * (self.on_piece(j, piece, score)
                                               - self.on_piece(j, self.piece[j], score))
                    curvature += ((is_free(piece) - is_free(self.piece[j])) * self.change[j]
                                  * self.change[j] / (self.alpha * self.l2[j]))
            if fabs(slope) <= 0.1 * initial:
                break
            low, high = (low, length) if slope > 0 else (length, high)
            guess = length - slope / max(curvature, squares)
            length = guess if low < guess < high else (low + high) / 2
        return length

    cdef bint move(self, double length) noexcept nogil:
        """Move the scores and the coefficients; return whether any has changed piece."""
        cdef Py_ssize_t j
        cdef int piece
        cdef bint moved = False
        for j in range(self.p):
            self.score[j] += length * self.change[j]
            piece = self.piece_at(j, self.score[j])
            if piece != self.piece[j]:
                self.b[j] = self.on_piece(j, piece, self.score[j])
                self.piece[j], moved = piece, True
            elif is_free(piece):  # afresh from the score, it would have the score's rounding
                self.b[j] += length * self.change[j] / (self.alpha * self.l2[j])
        return moved
