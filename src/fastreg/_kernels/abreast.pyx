"""Coordinate descent on sparse columns for several alphas abreast, one in each lane of a vector.

An epoch waits on its scattered reads, so eight alphas cost little more than one. Every few epochs,
Anderson's extrapolation combines their steps; see Bertrand and Massias (2021), "Anderson
acceleration of coordinate descent". Arrays have a column for each alpha.
"""
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from . cimport blas
from .simd cimport ABREAST, ENTRIES_AHEAD, clip, columns_t, simd

import numpy as np

from . import ROUNDING
from .aligned import abreast_zeros, on_cache_lines

cdef enum:
    # The epochs that one extrapolation combines.
    MEMORY = 7
    # Zeros mostly stay zero: all columns are visited after this many times that work on the others.
    RARITY = 6
    # Entries visited between returns to Python, for Ctrl-C.
    BUDGET = 30000000

WIDTH, AHEAD = ABREAST, ENTRIES_AHEAD


cdef class Descent:
    cdef object owner
    cdef columns_t X
    cdef const Py_ssize_t[::1] live
    cdef Py_ssize_t[::1] in_use
    cdef double[:, ::1] coefs, residual, move, changes
    cdef double[:, :] steps
    cdef double alphas[ABREAST]
    cdef double worst[2 * ABREAST]
    cdef Py_ssize_t count
    cdef double rounding, since_full
    cdef readonly double work
    cdef readonly Py_ssize_t epochs

    def __init__(self, const double[::1] data, const int[::1] indices, const Py_ssize_t[::1] indptr,
                 const double[:, ::1] columns, const double[::1] response):
        """CSC arrays, whose rows are scaled like the centred `response` by the roots of their
        shares of the weight. The rows of `columns` are the columns' means and standard deviations,
        and the penalty's l1, l2, lower and upper. The indices end in AHEAD zeros."""
        n, p = response.shape[0], columns.shape[1]
        self.owner, self.rounding = (data, indices, indptr, columns), ROUNDING / 16
        self.X = columns_t(n, &data[0], &indices[0], <const ptrdiff_t *>&indptr[0], &columns[0, 0],
                           &columns[1, 0], &columns[2, 0], &columns[3, 0], &columns[4, 0],
                           &columns[5, 0])
        self.live = np.flatnonzero(columns[1])
        self.in_use = np.empty(p, dtype=np.intp)
        self.coefs, self.changes = abreast_zeros(p), abreast_zeros(p)
        self.residual, self.move = abreast_zeros(n + 1), abreast_zeros(n + 1)
        self.steps = on_cache_lines(MEMORY, p * ABREAST)
        np.asarray(self.residual)[:n] = np.asarray(response)[:, None]

    def begin(self, const double[:] alphas, const double[:, :] starts):
        """Turn to WIDTH new alphas, each with a row of coefficients to start from."""
        cdef Py_ssize_t j, a
        cdef bint differs
        with nogil:
            self.count = 0
            for j in range(self.coefs.shape[0]):
                differs = False
                for a in range(ABREAST):
                    self.changes[self.count, a] = starts[a, j] - self.coefs[j, a]
                    differs |= starts[a, j] != self.coefs[j, a]
                    self.coefs[j, a], self.alphas[a] = starts[a, j], alphas[a]
                self.in_use[self.count] = j
                self.count += differs
            simd.subtract_columns(self.X, self.places(), self.count, &self.changes[0, 0],
                                  &self.residual[0, 0])
            self.work, self.epochs, self.since_full = 0, 0, -1

    def advance(self, double tol, double most_work):
        """Descend for a moment, or until `work`, the entries visited for these alphas, passes
        `most_work`. Return whether every violation is within `tol`, both of the residuals' size
        and of the column's L1 weight times alpha, or else is rounding."""
        cdef double everything = self.entries_of(&self.live[0], self.live.shape[0])
        cdef bint done = False
        most_work = min(most_work, self.work + BUDGET)
        with nogil:
            while not done and self.work < most_work:
                if 0 <= self.since_full < RARITY * everything:
                    self.cycle()
                    if self.is_settled(tol):
                        self.since_full = -1
                else:
                    self.epoch(&self.live[0], self.live.shape[0], NULL)
                    self.work, self.since_full = self.work + everything, 0
                    self.find_in_use()
                    done = self.is_settled(tol)
        return done

    def solutions(self):
        """The coefficients, with a row for each alpha."""
        return np.array(self.coefs.T, order="C")

    cdef inline const ptrdiff_t *places(self) noexcept nogil:
        return <const ptrdiff_t *>&self.in_use[0]

    cdef double entries_of(self, const Py_ssize_t *columns, Py_ssize_t count) noexcept nogil:
        """The work of an epoch on some columns, each of which has an overhead of a few entries."""
        cdef Py_ssize_t i, entries = 8 * count + self.X.n // 8
        for i in range(count):
            entries += self.X.indptr[columns[i] + 1] - self.X.indptr[columns[i]]
        return entries

    cdef void find_in_use(self) noexcept nogil:
        cdef Py_ssize_t i, a
        cdef bint used
        self.count = 0
        for i in range(self.live.shape[0]):
            used = False
            for a in range(ABREAST):
                used |= self.coefs[self.live[i], a] != 0
            self.in_use[self.count] = self.live[i]
            self.count += used

    cdef void epoch(self, const Py_ssize_t *columns, Py_ssize_t count,
                    double *steps) noexcept nogil:
        memset(self.worst, 0, sizeof(self.worst))
        simd.descend_abreast(self.X, <const ptrdiff_t *>columns, count, self.alphas,
                             &self.coefs[0, 0], &self.residual[0, 0], steps, self.worst)
        self.epochs += 1

    cdef bint is_settled(self, double tol) noexcept nogil:
        """Whether the last epoch's violations were small enough, as `advance` has it."""
        cdef Py_ssize_t i, a, n = self.X.n
        cdef double squares[ABREAST]
        cdef double rms, size
        simd.dot_abreast(&self.residual[0, 0], &self.residual[0, 0], n, squares)
        for a in range(ABREAST):
            rms = sqrt(max(squares[a] - self.residual[n, a] ** 2, 0.0))
            if self.worst[a] <= tol * rms and self.worst[ABREAST + a] <= tol * self.alphas[a]:
                continue
            size = squares[a]
            for i in range(self.count):
                size += (self.coefs[self.in_use[i], a] * self.X.std[self.in_use[i]]) ** 2
            if not self.worst[a] <= self.rounding * sqrt(size):
                return False
        return True

    cdef int cycle(self) except -1 nogil:
        """Some epochs on the columns in use, and then the extrapolation."""
        cdef Py_ssize_t k
        cdef double work = (MEMORY + 1) * self.entries_of(&self.in_use[0], self.count)
        for k in range(MEMORY):
            self.epoch(&self.in_use[0], self.count, &self.steps[k, 0])
        self.extrapolate()
        self.accept_if_lower()
        self.work, self.since_full = self.work + work, self.since_full + work
        return 0

    cdef int extrapolate(self) except -1 nogil:
        """Write to `changes` the standardised move to Anderson's mixture of the last iterates:
        that whose mixed steps are shortest."""
        cdef Py_ssize_t i, k, a
        cdef double products[MEMORY][MEMORY][ABREAST]
        cdef double factors[MEMORY][ABREAST]
        cdef double gram[MEMORY * MEMORY]
        cdef double mixture[MEMORY]
        cdef double total
        for i in range(MEMORY):
            for k in range(i + 1):
                simd.dot_abreast(&self.steps[i, 0], &self.steps[k, 0], self.count, products[i][k])
        memset(factors, 0, sizeof(factors))
        for a in range(ABREAST):
            for i in range(MEMORY):
                for k in range(i + 1):
                    gram[i * MEMORY + k] = products[i][k][a] * (1 + 1e-13 * (i == k))
                mixture[i] = 1
            if blas.cholesky("U", gram, MEMORY, MEMORY):
                continue
            blas.cholesky_solve("U", gram, MEMORY, MEMORY, mixture)
            total = 0
            for i in range(MEMORY):
                total += mixture[i]
            for i in range(1, MEMORY if 0 < total < 1e300 else 0):
                factors[i][a] = factors[i - 1][a] - mixture[i - 1] / total
        memset(&self.changes[0, 0], 0, self.count * ABREAST * sizeof(double))
        for i in range(1, MEMORY):
            simd.axpy_abreast(factors[i], &self.steps[i, 0], &self.changes[0, 0], self.count)
        return 0

    cdef void accept_if_lower(self) noexcept nogil:
        """Take the `changes`, cut back to the coefficients' signs and bounds, where they lower the
        objective. Its change is summed directly: the objective itself would round it away."""
        cdef Py_ssize_t i, j, a, n = self.X.n
        cdef double old, new, per_std, rise
        cdef double penalties[ABREAST]
        cdef double along[ABREAST]
        cdef double squares[ABREAST]
        cdef double accepted[ABREAST]
        cdef double *news = &self.steps[0, 0]
        memset(penalties, 0, sizeof(penalties))
        for i in range(self.count):
            j = self.in_use[i]
            per_std = 1 / self.X.std[j]
            for a in range(ABREAST):
                old = self.coefs[j, a]
                new = old + self.changes[i, a] * per_std
                new = 0 if (new * old <= 0) & (self.X.l1[j] > 0) else new
                new = news[i * ABREAST + a] = clip(new, self.X.lower[j], self.X.upper[j])
                self.changes[i, a] = new - old
                penalties[a] += self.X.l1[j] * (fabs(new) - fabs(old))
                penalties[a] += self.X.l2[j] * (new - old) * (new + old) / 2
        memset(&self.move[0, 0], 0, (n + 1) * ABREAST * sizeof(double))
        simd.subtract_columns(self.X, self.places(), self.count, &self.changes[0, 0],
                              &self.move[0, 0])
        simd.dot_abreast(&self.move[0, 0], &self.residual[0, 0], n, along)
        simd.dot_abreast(&self.move[0, 0], &self.move[0, 0], n, squares)
        for a in range(ABREAST):
            rise = along[a] + squares[a] / 2 + self.alphas[a] * penalties[a]
            accepted[a] = rise < self.move[n, a] * (self.residual[n, a] + self.move[n, a] / 2)
            for i in range(self.count if accepted[a] else 0):
                self.coefs[self.in_use[i], a] = news[i * ABREAST + a]
        simd.axpy_abreast(accepted, &self.move[0, 0], &self.residual[0, 0], n + 1)
