"""Very many small least-squares or ridge fits, each from its rows' sufficient statistics.

With m columns in [x, y], a state is the total weight; the m means, each as the sum of a high and a
low part; and p + 1 rows of m. The first p are those of the Gram matrix, and the last has y's sums
of squares. Where that is too ill conditioned, the state is `factored`: the p rows are a triangular
factor, kept by Givens rotations, and the last has what they leave of y's squares.
"""
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, hypot, sqrt
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    POLL_WORK = 134217728

# Up to this reciprocal of the least scaled eigenvalue, the normal equations keep ten digits. So
# does the residuals' sum of squares, unless the fit's terms outweigh it by more than the second.
cdef double GRAM_LIMIT = 3e4, CANCELLATION_LIMIT = 1e6
# Past this ratio of the norms of columns that depend on each other, least norm needs pivoting.
cdef double UNITS_LIMIT = 1e4
# As in _factor/column_space.py, _kernels/__init__.py and _certify/certificate.py.
cdef double ARITHMETIC = 256 * DBL_EPSILON, ROUNDING = 32 * DBL_EPSILON, NEGLIGIBLE = 1e-6
# A sum of squares that has faded to this is about to lose its digits.
cdef double FADED = 1e-295


cdef inline void rotate_in(double *factor, Py_ssize_t p, Py_ssize_t m, double *row,
                           Py_ssize_t first) noexcept nogil:
    """Absorb a row that is zero before `first` into a factor. The row is destroyed."""
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine, old
    cdef double *line
    for i in range(first, p):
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
    for j in range(p, m):
        factor[p * m + j] += row[j] * row[j]


cdef inline void back_solve(const double *factor, Py_ssize_t m, Py_ssize_t count, Py_ssize_t column,
                            double *out) noexcept nogil:
    """A column of a factor as a combination of those of the first `count` that have a pivot."""
    cdef Py_ssize_t i, j
    cdef double total
    for i in range(count - 1, -1, -1):
        total = factor[i * m + column]
        for j in range(i + 1, count):
            total -= factor[i * m + j] * out[j]
        out[i] = total / factor[i * m + i] if factor[i * m + i] != 0 else 0


cdef class Squares:
    """The workspace of one thread, for a `Batch` of _solvers/least_squares/batch.py."""

    def __init__(self, batch, poll):
        """`poll` is called now and then, for Ctrl-C."""
        self.rows, self.y, self.weights, self.poll = batch.rows, batch.y, batch.weights, poll
        self.coefs, self.intercepts, self.ranks = batch.coefs, batch.intercepts, batch.ranks
        self.variances, self.has_errors = batch.variances, batch.variances is not None
        self.residual_squares, self.total_squares = batch.residual_squares, batch.total_squares
        self.ridge, self.ridge_of_mean, self.standardize = batch.penalty
        self.centred, self.epsilon, self.tol = batch.fit_intercept, batch.epsilon, batch.tol
        self.p, self.m = self.rows.p, self.rows.p + self.y.shape[1]
        self.size, self.converged = 1 + (self.p + 3) * self.m, True
        self.is_weighted = batch.weights is not None
        cdef double[:, ::1] vectors = np.zeros((9, self.m + 8)), tables = np.zeros((3, self.size))
        self.space = vectors, tables
        self.zeros, self.row, self.mean = &vectors[0, 0], &vectors[1, 0], &vectors[2, 0]
        self.norms, self.noise, self.gradient = &vectors[3, 0], &vectors[4, 0], &vectors[5, 0]
        self.spare, self.inverse_pivots = &vectors[6, 0], &vectors[7, 0]
        self.inverse_diagonal = &vectors[8, 0]
        self.square, self.unit, self.ratios = &tables[0, 0], &tables[1, 0], &tables[2, 0]

    cdef int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work
        if self.work > POLL_WORK:
            self.work = 0
            with gil:
                self.poll()
        return 0

    cdef void add(self, const double *old, double *new, double *row, double weight,
                  double fade) noexcept nogil:
        """Welford's update by a row, which it destroys, of a state whose weights are multiplied by
        `fade`; in place, or into another state."""
        cdef Py_ssize_t i, j, p = self.p, m = self.m
        cdef double mass = old[0] * fade + weight, kept = 1, share = 0, base, step, factor
        if self.centred and weight > 0:
            kept, share = old[0] * fade / mass, weight / mass
        new[0], weight = mass, weight * kept
        for j in range(m):
            base, row[j] = row[j], ((row[j] - old[1 + j]) - old[1 + m + j] if weight else 0)
            step = -kept * row[j]
            if share <= 0.5:
                base, step = old[1 + j], old[1 + m + j] + share * row[j]
            new[1 + j] = base + step
            new[1 + m + j] = step - (new[1 + j] - base)
        old, new = old + 1 + 2 * m, new + 1 + 2 * m
        if self.factored:
            factor = sqrt(fade)
            for j in range(p * m):
                new[j] = factor * old[j]
            for j in range(m):
                new[p * m + j], row[j] = fade * old[p * m + j], sqrt(weight) * row[j]
            rotate_in(new, p, m, row, 0)
            return
        for i in range(p):
            factor = weight * row[i]
            for j in range(m):  # loops of one length are quicker than half as many entries
                new[i * m + j] = fade * old[i * m + j] + factor * row[j]
        for j in range(p, m):
            new[p * m + j] = fade * old[p * m + j] + weight * row[j] * row[j]

    cdef bint solve(self, const double *first, double fade, const double *second,
                    Py_ssize_t slot) noexcept nogil:
        """Fit the rows of two states, the first faded. A column that earlier ones make up gets 0.
        The variances are for noise of variance 1. False if the states must be `factored`."""
        cdef Py_ssize_t j, target, p = self.p, m = self.m
        cdef double share, total
        self.mass = fade * first[0] + second[0]
        share = fade * first[0] / self.mass if self.mass > 0 else 0
        for j in range(m):
            self.row[j] = (first[1 + j] - second[1 + j]) + (first[1 + m + j] - second[1 + m + j])
            self.mean[j] = second[1 + j] + share * self.row[j]
            if share > 0.5:
                self.mean[j] = first[1 + j] - second[0] / self.mass * self.row[j]
        total, first, second = share * second[0], first + 1 + 2 * m, second + 1 + 2 * m
        if self.factored:
            self.by_rotations(first, fade, second, total, slot)
        elif not self.by_cholesky(first, fade, second, total, slot):
            return False
        self.ranks[slot] = self.rank
        self.set_intercepts(slot)
        if self.has_errors:
            total = self.whiten(self.mean, self.spare) + 1 / self.mass if self.centred else NAN
            for target in range(m - p):
                self.variances[slot, target, 0] = total
                for j in range(p):
                    self.variances[slot, target, 1 + j] = self.inverse_diagonal[j]
        return True

    cdef void set_intercepts(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t j, target
        cdef double total
        for target in range(self.m - self.p):
            total = self.mean[self.p + target]
            for j in range(self.p):
                total -= self.mean[j] * self.coefs[slot, target, j]
            self.intercepts[slot, target] = total

    cdef double penalty_on(self, double squares) noexcept nogil:
        """What is added to the diagonal for a column with this sum of squares."""
        cdef double ridge = self.ridge + self.ridge_of_mean * self.mass
        return ridge * squares / self.mass if self.standardize else ridge

    cdef double rounding(self, Py_ssize_t j, double squares) noexcept nogil:
        """The squared length that rounding its entries may have given a column."""
        return 4 * self.epsilon[j]**2 * (squares + self.mass * self.mean[j] * self.mean[j]) + FADED

    cdef bint by_cholesky(self, const double *first, double fade, const double *second,
                          double between, Py_ssize_t slot) noexcept nogil:
        """Fit by the LDLᵀ of the two states' Gram matrices, plus `between` times the square of
        their means' difference. It leaves L⁻¹ below `unit`'s diagonal. False if ill conditioned."""
        cdef Py_ssize_t i, j, k, target, p = self.p, m = self.m
        cdef (double *) gram = self.square, upper = self.unit, gradient = self.gradient, coef
        cdef double factor, total, size, squares, limit = GRAM_LIMIT
        for i in range(p):
            factor = between * self.row[i]
            for j in range(m):
                gram[i * m + j] = fade * first[i * m + j] + second[i * m + j] + factor * self.row[j]
            squares = gram[i * m + i]
            if squares > 0:
                total = 1e3 * self.rounding(i, squares)
                if total * limit > squares:
                    limit = squares / total
                gram[i * m + i] += self.penalty_on(squares)
            self.norms[i] = sqrt(squares)
        memcpy(upper, gram, p * m * sizeof(double))
        self.rank = 0
        for i in range(p):
            self.inverse_pivots[i] = 0
            if gram[i * m + i] == 0:
                memset(self.ratios + i * m, 0, m * sizeof(double))
                memset(upper + i * m, 0, m * sizeof(double))
                continue
            if not upper[i * m + i] * limit > gram[i * m + i]:
                return False
            self.inverse_pivots[i], self.rank = 1 / upper[i * m + i], self.rank + 1
            for k in range(i + 1, p):
                factor = upper[i * m + k] * self.inverse_pivots[i]
                for j in range(m):
                    upper[k * m + j] -= factor * upper[i * m + j]
                upper[k * m + i] = -factor
        if not self.invert() <= limit * self.rank:
            return False
        for target in range(p, m):
            coef, size = &self.coefs[slot, target - p, 0], 0
            squares = fade * first[p * m + target] + second[p * m + target]
            squares += between * self.row[target] * self.row[target]
            self.total_squares[slot, target - p] = squares
            self.norms[target] = sqrt(squares)
            for i in range(p - 1, -1, -1):
                total = upper[i * m + target]
                squares -= total * self.inverse_pivots[i] * total
                for j in range(p - 1, i, -1):
                    total -= upper[i * m + j] * coef[j]
                coef[i], gradient[i] = total * self.inverse_pivots[i], gram[i * m + target]
                size += fabs(coef[i]) * self.norms[i]
            if self.has_errors and size * size > CANCELLATION_LIMIT * squares:
                return False
            for i in range(p):
                total = coef[i]
                for j in range(p):
                    gradient[j] -= gram[i * m + j] * total
            self.certify(coef, target, max(squares, 0.0), self.whiten(gradient, self.spare))
            for i in range(p if self.ridge + self.ridge_of_mean else 0):
                squares -= self.penalty_on(self.norms[i] ** 2) * coef[i] * coef[i]
            self.residual_squares[slot, target - p] = max(squares, 0.0)
        return True

    cdef void by_rotations(self, const double *first, double fade, const double *second,
                           double between, Py_ssize_t slot) noexcept nogil:
        """Fit two `factored` states, by rotating their triangles into one."""
        cdef Py_ssize_t i, j, k, target, p = self.p, m = self.m
        cdef (double *) upper = self.square, row = self.row, coef
        cdef double total, decrement
        memcpy(upper, second, (p + 1) * m * sizeof(double))
        for j in range(m):
            row[j] *= sqrt(between)
            upper[p * m + j] += fade * first[p * m + j]
        rotate_in(upper, p, m, row, 0)
        for i in range(p):
            for j in range(m):
                row[j] = sqrt(fade) * first[i * m + j]
            rotate_in(upper, p, m, row, i)
        for j in range(m):
            total = upper[p * m + j]
            for i in range(min(j + 1, p)):
                total += upper[i * m + j] * upper[i * m + j]
            self.norms[j] = sqrt(total)
            if j < p:
                self.noise[j] = sqrt(self.rounding(j, total)) + ARITHMETIC * sqrt(p * total)
            else:
                self.total_squares[slot, j - p] = total
        # Against a weak ridge, the rounding in a dependent column would count as signal.
        if self.ridge + self.ridge_of_mean:
            for j in range(p):
                self.set_aside(j)
            for i in range(p):
                memset(row, 0, m * sizeof(double))
                row[i] = sqrt(self.penalty_on(self.norms[i] ** 2))
                rotate_in(upper, p, m, row, i)
        self.rank = p
        for j in range(p):
            if self.set_aside(j):
                self.rank -= 1
                for i in range(j):
                    upper[i * m + j] = 0
        for i in range(p):
            total = 1 / upper[i * m + i] if upper[i * m + i] else 0
            self.inverse_pivots[i] = total * total
            for k in range(i + 1, p):
                self.unit[k * m + i] = -total * upper[i * m + k]
                for j in range(i):
                    self.unit[k * m + j] += self.unit[k * m + i] * self.unit[i * m + j]
        self.invert()
        # The certificate is that of the independent columns, as in a single fit.
        for target in range(p, m):
            coef, decrement = &self.coefs[slot, target - p, 0], 0
            back_solve(upper, m, p, target, coef)
            memset(self.gradient, 0, p * sizeof(double))
            for i in range(p):
                total = upper[i * m + target]
                for j in range(i, p):
                    total -= upper[i * m + j] * coef[j]
                decrement += total * total
                for j in range(i, p):
                    self.gradient[j] += upper[i * m + j] * total
            total = upper[p * m + target] + decrement
            self.certify(coef, target, total, decrement)
            for i in range(p):
                total -= self.penalty_on(self.norms[i] ** 2) * coef[i] * coef[i]
            self.residual_squares[slot, target - p] = max(total, 0.0)

    cdef bint set_aside(self, Py_ssize_t j) noexcept nogil:
        """If column j is a combination of earlier ones but for noise: note it, drop its pivot."""
        cdef Py_ssize_t i, m = self.m
        cdef (double *) upper = self.square, ratios = self.ratios + j * m
        cdef double allowed = self.noise[j] ** 2
        back_solve(upper, m, j, j, ratios)
        for i in range(j):
            allowed += (ratios[i] * self.noise[i]) ** 2
        if upper[j * m + j] ** 2 > allowed:
            return False
        for i in range(j):
            # In very unlike units, rounding in a ratio that should be zero would swamp the norm.
            if (ratios[i] * self.norms[i]) ** 2 <= allowed:
                ratios[i] = 0
        memcpy(self.row, upper + j * m, m * sizeof(double))
        memset(upper + j * m, 0, m * sizeof(double))
        rotate_in(upper, self.p, m, self.row, j + 1)
        return True

    cdef double invert(self) noexcept nogil:
        """Find the diagonal of the Gram matrix's inverse; return its sum for unit columns."""
        cdef Py_ssize_t i, j, m = self.m
        cdef double trace = 0
        for i in range(self.p):
            self.inverse_diagonal[i] = self.inverse_pivots[i]
            for j in range(i):
                self.inverse_diagonal[j] += self.unit[i * m + j] ** 2 * self.inverse_pivots[i]
        for i in range(self.p):
            trace += self.inverse_diagonal[i] * self.norms[i] * self.norms[i]
        return trace

    cdef double whiten(self, const double *x, double *out) noexcept nogil:
        """Write L⁻¹x, where the Gram matrix G is LDLᵀ; and return xᵀG⁻¹x."""
        cdef Py_ssize_t i, j, m = self.m
        cdef double total = 0, entry
        for i in range(self.p):
            entry = x[i]
            for j in range(i):
                entry += self.unit[i * m + j] * x[j]
            out[i] = entry
            total += entry * entry * self.inverse_pivots[i]
        return total

    cdef void to_least_norm(self, Py_ssize_t slot) noexcept nogil:
        """Move weight t to the dependent columns, to minimise ‖coef − ratios t‖² + ‖t‖². What the
        data does not determine gets no variance. Past UNITS_LIMIT, the intercepts are NaN."""
        cdef Py_ssize_t i, j, target, p = self.p, m = self.m, targets = m - p
        cdef (double *) factor = self.unit, ratios = self.ratios, pivots = self.inverse_pivots
        cdef double least = INFINITY, most = 0, left, size
        memset(factor, 0, (p + 1) * m * sizeof(double))
        for j in range(p):
            factor[j * m + j], left, size = 1, self.mean[j], fabs(self.mean[j])
            for i in range(0 if pivots[j] else j + 1):
                if i < j and ratios[j * m + i]:
                    least = min(least, self.norms[i], self.norms[j])
                    most = max(most, self.norms[i], self.norms[j])
                    left -= ratios[j * m + i] * self.mean[i]
                    size += fabs(ratios[j * m + i] * self.mean[i]) + self.norms[j] / sqrt(self.mass)
                if self.has_errors and (i == j or ratios[j * m + i]):
                    self.variances[slot, :, 1 + i] = NAN
            if self.has_errors and not pivots[j] and fabs(left) > 1e-9 * size:
                self.variances[slot, :, 0] = NAN
        if most > UNITS_LIMIT * least:
            self.intercepts[slot, :] = NAN
        if not 0 < most <= UNITS_LIMIT * least:
            return
        for i in range(p):
            for j in range(p):
                self.row[j] = ratios[j * m + i] if j > i and not pivots[j] else 0
            for target in range(targets):
                self.row[p + target] = self.coefs[slot, target, i]
            rotate_in(factor, p, m, self.row, 0)
        for target in range(targets):
            back_solve(factor, m, p, p + target, self.spare)
            for j in range(p):
                if not pivots[j]:
                    self.coefs[slot, target, j] = self.spare[j]
                    for i in range(j):
                        self.coefs[slot, target, i] -= ratios[j * m + i] * self.spare[j]
        self.set_intercepts(slot)

    cdef void certify(self, const double *coef, Py_ssize_t target, double squares,
                      double decrement) noexcept nogil:
        """Update the worst figures so far. `squares` is twice the objective, and `decrement` the
        squared Newton decrement."""
        cdef Py_ssize_t j
        cdef double worst = 0, size = 0
        cdef double unit = max(squares, NEGLIGIBLE * self.norms[target] ** 2, 1e-300)
        for j in range(self.p):
            size += fabs(coef[j]) * self.norms[j]
            if fabs(self.gradient[j]) > worst * self.norms[j] and self.norms[j] > 0:
                worst = fabs(self.gradient[j]) / self.norms[j]
        worst, size, decrement = worst / sqrt(unit), size / sqrt(unit), decrement / unit
        self.optimality, self.gap = max(self.optimality, worst), max(self.gap, decrement)
        if not max(worst, decrement) <= max(self.tol, ROUNDING * (1 + size)):
            self.converged = False
