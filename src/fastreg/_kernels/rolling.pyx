"""Ridge fits to every window of consecutive rows, with nothing ever subtracted.

A stretch of windows all hold one row, their anchor. Each is the merge of a tail, grown backwards
from the anchor, and a head, grown forwards from it, so a row that has left leaves no trace. The
sums are a Gram matrix; windows too ill conditioned for that are done again with a triangular
factor, by Givens rotations.

A state is a count, the means of [x, y] less the anchor, and the upper triangle of a square.
"""
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, copysign, fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from .rows cimport Rows

import numpy as np

cdef enum:
    # Tails are stored for about this many numbers at a time, and otherwise grown again.
    STORED = 262144
    POLL_WORK = 134217728

# Up to this reciprocal of the least scaled eigenvalue, the normal equations keep ten digits.
cdef double GRAM_LIMIT = 3e4
# Past this ratio of the norms of columns that depend on each other, least norm needs pivoting.
cdef double UNITS_LIMIT = 1e4
# As in _factor/column_space.py, _kernels/__init__.py and _certify/certificate.py.
cdef double ARITHMETIC = 256 * DBL_EPSILON, ROUNDING = 32 * DBL_EPSILON, NEGLIGIBLE = 1e-6


cdef inline void rotate_in(double *factor, Py_ssize_t m, double *row,
                           Py_ssize_t first) noexcept nogil:
    """Absorb a row that is zero before `first` into an m×m triangle. The row is destroyed."""
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine, old
    cdef double *line
    for i in range(first, m):
        if row[i] == 0:
            continue
        line = factor + i * m
        length = sqrt(line[i] * line[i] + row[i] * row[i])
        if length < 1e-140:
            length = hypot(line[i], row[i])
        cosine, sine, line[i] = line[i] / length, row[i] / length, length
        for j in range(i + 1, m):
            old = line[j]
            line[j] = cosine * old + sine * row[j]
            row[j] = cosine * row[j] - sine * old


cdef inline void back_solve(const double *factor, Py_ssize_t m, Py_ssize_t column,
                            double *out) noexcept nogil:
    """A column of a triangle as a combination of those before it that have a pivot."""
    cdef Py_ssize_t i, j
    cdef double total
    for i in range(column - 1, -1, -1):
        total = factor[i * m + column]
        for j in range(i + 1, column):
            total -= factor[i * m + j] * out[j]
        out[i] = total / factor[i * m + i] if factor[i * m + i] != 0 else 0


cdef class Windows:
    """The workspace of one thread. `ridge` is added to the diagonal of the summed Gram matrix,
    `epsilon` has each column's rounding unit, and `poll` is called now and then, for Ctrl-C."""

    cdef Rows rows
    cdef const double[::1] y, epsilon
    cdef double[:, ::1] coefs, tails, marks
    cdef double[::1] intercepts
    cdef unsigned char[::1] done
    cdef object poll, space
    cdef Py_ssize_t p, m, size, window, stride, work
    cdef double ridge, tol
    cdef bint centred, factored
    cdef (double *) anchor, zeros, row, mean, norms, noise, neg_gradient, probe, inverse
    cdef (double *) head, whole, square, second  # each the size of a state

    cdef readonly double optimality, gap
    cdef readonly Py_ssize_t rank
    cdef readonly bint converged, rotated

    def __init__(self, Rows rows, const double[::1] y, Py_ssize_t window, double ridge,
                 bint centred, const double[::1] epsilon, double tol, double[:, ::1] coefs,
                 double[::1] intercepts, poll):
        cdef Py_ssize_t m = rows.p + 1, size = 1 + m + m * m
        self.rows, self.y, self.coefs, self.intercepts, self.poll = rows, y, coefs, intercepts, poll
        self.p, self.m, self.size, self.window = rows.p, m, size, window
        self.ridge, self.centred, self.epsilon, self.tol = ridge, centred, epsilon, tol
        self.rank, self.converged = rows.p, True
        self.stride = min(window, max(STORED // size, <Py_ssize_t>sqrt(window)))
        self.tails = np.empty((self.stride, size))
        self.marks = np.empty((window // self.stride + 1, size))
        self.done = np.empty(window, dtype=np.uint8)
        cdef double[:, ::1] vectors = np.zeros((9, m)), states = np.zeros((4, size))
        self.space = vectors, states
        self.anchor, self.zeros, self.row = &vectors[0, 0], &vectors[1, 0], &vectors[2, 0]
        self.mean, self.norms, self.noise = &vectors[3, 0], &vectors[4, 0], &vectors[5, 0]
        self.neg_gradient, self.probe, self.inverse = &vectors[6, 0], &vectors[7, 0], &vectors[8, 0]
        self.head, self.whole = &states[0, 0], &states[1, 0]
        self.square, self.second = &states[2, 0], &states[3, 0]

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        """Fit the windows that end at rows start:stop. Those that need pivoting are left NaN."""
        cdef Py_ssize_t count
        with nogil:
            while start < stop:
                count = min(self.window, stop - start)
                memset(&self.done[0], 0, count)
                self.factored = False
                if self.stretch(start, count):
                    self.factored = self.rotated = True
                    self.stretch(start, count)
                start += count

    cdef Py_ssize_t stretch(self, Py_ssize_t anchor, Py_ssize_t count) except -1 nogil:
        """Fit the windows that end at the anchor and after it; return how many are left undone."""
        cdef Py_ssize_t k, part, first, last, left = 0, stride = self.stride
        cdef Py_ssize_t oldest = anchor - self.window + 1, parts = (count + stride - 1) // stride
        cdef Py_ssize_t reached = anchor, length = self.size * sizeof(double)
        if self.centred:
            self.rows.pack(&anchor, 1, self.zeros, self.anchor, self.m)
            self.anchor[self.p] = self.y[anchor]
        # Window k's tail is rows oldest + k : anchor. A mark is the last tail of its part.
        memset(self.head, 0, length)
        for part in range(parts - 1, -1, -1):
            while reached > oldest + min((part + 1) * stride, count) - 1:
                reached -= 1
                self.grow(self.head, self.head, reached)
            memcpy(&self.marks[part, 0], self.head, length)
        memset(self.head, 0, length)
        for part in range(parts):
            first, last = part * stride, min((part + 1) * stride, count) - 1
            memcpy(&self.tails[last - first, 0], &self.marks[part, 0], length)
            for k in range(last - first - 1, -1, -1):
                self.grow(&self.tails[k + 1, 0], &self.tails[k, 0], oldest + first + k)
            for k in range(first, last + 1):
                self.grow(self.head, self.head, anchor + k)
                if not self.done[k]:
                    self.done[k] = self.solve(&self.tails[k - first, 0], anchor + k)
                    left += not self.done[k]
        return left

    cdef int grow(self, const double *old, double *new, Py_ssize_t index) except -1 nogil:
        """Welford's update by one row; in place, or into another state."""
        cdef Py_ssize_t i, j, m = self.m
        cdef double *row = self.row
        cdef double share = 1 / (old[0] + 1) if self.centred else 0, weight = 1 - share, factor
        self.rows.pack(&index, 1, self.zeros, row, m)
        row[m - 1], new[0] = self.y[index], old[0] + 1
        for j in range(m):
            row[j] = (row[j] - self.anchor[j]) - old[1 + j]
            new[1 + j] = old[1 + j] + share * row[j]
        old, new = old + 1 + m, new + 1 + m
        if self.factored:
            if new != old:
                memcpy(new, old, m * m * sizeof(double))
            for j in range(m):
                row[j] *= sqrt(weight)
            rotate_in(new, m, row, 0)
        else:
            for i in range(m):
                factor = weight * row[i]
                for j in range(i, m):
                    new[i * m + j] = old[i * m + j] + factor * row[j]
        self.work += m * m * m
        if self.work > POLL_WORK:
            self.work = 0
            with gil:
                self.poll()
        return 0

    cdef bint solve(self, const double *tail, Py_ssize_t end) noexcept nogil:
        """Fit the window of a tail and the head; False if it must be done again by rotations."""
        cdef Py_ssize_t j, p = self.p
        cdef double share = tail[0] / self.window, between = share * self.head[0], intercept
        cdef double *coef = &self.coefs[end, 0]
        for j in range(p + 1):
            self.row[j] = tail[1 + j] - self.head[1 + j]
            self.mean[j] = self.anchor[j] + (self.head[1 + j] + share * self.row[j])
        if self.factored:
            self.by_rotations(tail + 2 + p, self.head + 2 + p, between, coef)
        elif not self.by_cholesky(tail + 2 + p, self.head + 2 + p, between, coef):
            return False
        intercept = self.mean[p]
        for j in range(p):
            intercept -= self.mean[j] * coef[j]
        self.intercepts[end] = intercept
        return True

    cdef inline double rounding(self, Py_ssize_t j, double squares) noexcept nogil:
        """The squared length that rounding its entries may have given a column."""
        return 4 * self.epsilon[j]**2 * (squares + self.window * self.mean[j] * self.mean[j])

    cdef bint by_cholesky(self, const double *tail, const double *head, double between,
                          double *coef) noexcept nogil:
        """Write `coef` from the LDLᵀ of the two parts' Gram matrices, plus `between` times the
        square of the difference of their means. False if that is too ill conditioned."""
        cdef Py_ssize_t i, j, k, p = self.p, m = self.m, rank = 0
        cdef (double *) gram = self.whole, upper = self.square
        cdef (double *) probe = self.probe, neg_gradient = self.neg_gradient
        cdef double factor, total, growth = 0, limit = GRAM_LIMIT, decrement = 0
        for i in range(m):
            factor = between * self.row[i]
            for j in range(i, m):
                gram[i * m + j] = tail[i * m + j] + head[i * m + j] + factor * self.row[j]
            self.norms[i], probe[i] = sqrt(gram[i * m + i]), 0
            if i < p and gram[i * m + i] > 0:
                total = 1e3 * self.rounding(i, gram[i * m + i])
                if total * limit > gram[i * m + i]:
                    limit = gram[i * m + i] / total
                gram[i * m + i] += self.ridge
        memcpy(upper, gram, m * m * sizeof(double))
        for i in range(p):
            self.inverse[i] = 0
            if gram[i * m + i] == 0:
                continue
            if not upper[i * m + i] * limit > gram[i * m + i]:
                return False
            self.inverse[i], rank = 1 / upper[i * m + i], rank + 1
            # LINPACK's estimate: solve against the signs that make the solution grow.
            total = probe[i] + copysign(self.norms[i], probe[i])
            growth += total * total * self.inverse[i]
            for k in range(i + 1, m):
                factor = upper[i * m + k] * self.inverse[i]
                for j in range(k, m):
                    upper[k * m + j] -= factor * upper[i * m + j]
                upper[i * m + k] = factor
                probe[k] -= factor * total
        if not growth <= limit * rank:
            return False
        for i in range(p - 1, -1, -1):
            total = upper[i * m + p]
            for j in range(p - 1, i, -1):
                total -= upper[i * m + j] * coef[j]
            coef[i], neg_gradient[i] = total, gram[i * m + p]
        for i in range(p):
            total = neg_gradient[i] - gram[i * m + i] * coef[i]
            for j in range(i + 1, p):
                total -= gram[i * m + j] * coef[j]
                neg_gradient[j] -= gram[i * m + j] * coef[i]
            neg_gradient[i] = total
        memcpy(probe, neg_gradient, p * sizeof(double))
        for i in range(p):
            decrement += probe[i] * probe[i] * self.inverse[i]
            for j in range(i + 1, p):
                probe[j] -= upper[i * m + j] * probe[i]
        self.certify(coef, max(upper[m * m - 1], 0.0), decrement, rank)
        return True

    cdef void by_rotations(self, const double *tail, const double *head, double between,
                           double *coef) noexcept nogil:
        """Write the `coef` of least norm, from the merge of the two parts' triangular factors."""
        cdef Py_ssize_t i, j, p = self.p, m = self.m, rank = p
        cdef double *upper = self.whole
        cdef double *row = self.row
        cdef double total, squares = 0, decrement = 0
        memcpy(upper, head, m * m * sizeof(double))
        for j in range(m):
            row[j] *= sqrt(between)
        rotate_in(upper, m, row, 0)
        for i in range(m):
            memcpy(row, tail + i * m, m * sizeof(double))
            rotate_in(upper, m, row, i)
        for j in range(m):
            total = 0
            for i in range(j + 1):
                total += upper[i * m + j] * upper[i * m + j]
            self.norms[j] = sqrt(total)
            self.noise[j] = sqrt(self.rounding(j, total)) + ARITHMETIC * sqrt(p * total)
        # Against a weak ridge, the rounding in a dependent column would count as signal.
        if self.ridge > 0:
            for j in range(p):
                self.set_aside(j)
            for i in range(p):
                memset(row, 0, m * sizeof(double))
                row[i] = sqrt(self.ridge)
                rotate_in(upper, m, row, i)
        for j in range(p):
            if self.set_aside(j):
                rank -= 1
                for i in range(j):
                    upper[i * m + j] = 0
        back_solve(upper, m, p, coef)

        # The certificate is that of the independent columns, as in a single fit.
        for i in range(m):
            row[i] = upper[i * m + p]
            for j in range(i, p):
                row[i] -= upper[i * m + j] * coef[j]
            squares += row[i] * row[i]
            decrement += row[i] * row[i] if i < p else 0
        for j in range(p):
            self.neg_gradient[j] = 0
            for i in range(j + 1):
                self.neg_gradient[j] += upper[i * m + j] * row[i]
        self.certify(coef, squares, decrement, rank)
        if rank < p:
            if self.units_are_wild():
                coef[0] = NAN
            else:
                self.to_least_norm(coef)

    cdef bint units_are_wild(self) noexcept nogil:
        """Whether the norms of the columns in a dependence differ by more than UNITS_LIMIT."""
        cdef Py_ssize_t i, j, m = self.m
        cdef double least = INFINITY, most = 0
        for j in range(self.p):
            for i in range(j if self.whole[j * m + j] == 0 else 0):
                if self.square[j * m + i] != 0:
                    least = min(least, self.norms[i], self.norms[j])
                    most = max(most, self.norms[i], self.norms[j])
        return most > UNITS_LIMIT * least

    cdef bint set_aside(self, Py_ssize_t j) noexcept nogil:
        """If column j is a combination of earlier ones but for noise: note it, drop its pivot."""
        cdef Py_ssize_t i, m = self.m
        cdef double *upper = self.whole
        cdef double *ratios = self.square + j * m
        cdef double allowed = self.noise[j] ** 2
        back_solve(upper, m, j, ratios)
        for i in range(j):
            allowed += (ratios[i] * self.noise[i]) ** 2
        if upper[j * m + j] ** 2 > allowed:
            return False
        for i in range(j):
            # Under wild units, rounding in a ratio that should be zero would swamp the norm.
            if (ratios[i] * self.norms[i]) ** 2 <= allowed:
                ratios[i] = 0
        memcpy(self.row, upper + j * m, m * sizeof(double))
        memset(upper + j * m, 0, m * sizeof(double))
        rotate_in(upper, m, self.row, j + 1)
        return True

    cdef void to_least_norm(self, double *coef) noexcept nogil:
        """Move weight t to the dependent columns, to minimise ‖coef − ratios t‖² + ‖t‖²."""
        cdef Py_ssize_t i, j, p = self.p, m = self.m
        cdef double *upper = self.whole
        cdef double *ratios = self.square
        memset(self.second, 0, m * m * sizeof(double))
        for j in range(p):
            self.second[j * m + j] = 1
        for i in range(p):
            for j in range(p):
                self.row[j] = ratios[j * m + i] if j > i and upper[j * m + j] == 0 else 0
            self.row[p] = coef[i]
            rotate_in(self.second, m, self.row, 0)
        back_solve(self.second, m, p, self.probe)
        for j in range(p):
            if upper[j * m + j] == 0:
                coef[j] = self.probe[j]
                for i in range(j):
                    coef[i] -= ratios[j * m + i] * coef[j]

    cdef void certify(self, const double *coef, double squares, double decrement,
                      Py_ssize_t rank) noexcept nogil:
        """Update the worst figures so far. `squares` is twice the window's objective, and
        `decrement` its squared Newton decrement."""
        cdef Py_ssize_t j
        cdef double worst = 0, size = 0
        cdef double unit = max(squares, NEGLIGIBLE * self.norms[self.p] ** 2, 1e-300)
        for j in range(self.p):
            size += fabs(coef[j]) * self.norms[j]
            if fabs(self.neg_gradient[j]) > worst * self.norms[j] and self.norms[j] > 0:
                worst = fabs(self.neg_gradient[j]) / self.norms[j]
        worst, size, decrement = worst / sqrt(unit), size / sqrt(unit), decrement / unit
        self.optimality, self.gap = max(self.optimality, worst), max(self.gap, decrement)
        self.rank = min(self.rank, rank)
        if not max(worst, decrement) <= max(self.tol, ROUNDING * (1 + size)):
            self.converged = False
