"""Huber's or the expectile loss plus alpha * (l1'|b| + l2'b²/2) within bounds, down a grid.

The objective is quadratic in pieces. A piece is a choice of the free coefficients, those off the
penalty's kinks, and of each row's curvature. Newton's step for the piece is followed to the exact
minimum along it, or to the first coefficient's kink; then the Cholesky factor is updated for the
columns and rows that have changed. At a piece's own minimum the worst violators enter. This is the
finite Newton method of Madsen and Nielsen (1990), with an active set for the penalty.

The factor's diagonal is lifted a little. Where too few rows have curvature, the step is then huge
and lies along a flat direction, and the line search ends it just past the kink that it needs.
"""
from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.string cimport memmove, memset
from scipy.linalg.cython_blas cimport drot, dsyrk, dtrsv

from . cimport blas
from .simd cimport clip, simd

import numpy as np

# The diagonal's share that is added to it. More is tried if the factorisation fails.
cdef double LIFT = 1e-12
# A gradient counts as zero below this share of the summands of a fitted value.
cdef double ROUNDING = 4e-16
# The line search goes no further than this many Newton steps.
cdef double LONGEST = 2

cdef enum:
    # So many violators enter at once, or this share of the free columns if that is more.
    ENTERING = 4
    ENTERING_SHARE = 32
    # Steps on the final piece, which take out what the lift and rounding have left.
    MOST_POLISHES = 4
    # A row's update of the factor takes as long as forming this many rows' part of a new one.
    UPDATE_COST = 16
    PANEL = 128
    # Multiply-adds between returns to Python, for Ctrl-C.
    BUDGET = 200000000


cdef inline void rotate(double *x, double *y, int size, double cosine, double sine) noexcept nogil:
    cdef int one = 1
    drot(&size, x, &one, y, &one, &cosine, &sine)


cdef class Factor:
    """An upper triangular R, where RᵀR is a matrix whose columns and rows of data come and go."""

    cdef double[:, ::1] r
    cdef double[::1] spare
    cdef int size, ld

    def __init__(self, Py_ssize_t capacity):
        self.ld = blas.narrow(capacity + 7) // 8 * 8 | 8  # an odd number of cache lines
        self.r, self.spare = np.empty((capacity, self.ld)), np.empty(capacity)

    cdef void solve(self, char *transposed, double *x) noexcept nogil:
        """x = R⁻ᵀx for "N", and R⁻¹x for "T": BLAS sees the transpose."""
        cdef int one = 1
        if self.size:
            dtrsv("L", transposed, "N", &self.size, &self.r[0, 0], &self.ld, x, &one)

    cdef void append(self, double *products, double square, double least) noexcept nogil:
        """Add a column, given its `products` with the others; its pivot is at least `least`."""
        cdef int i
        self.solve("N", products)
        for i in range(self.size):
            self.r[i, self.size] = products[i]
        square -= simd.dot(products, products, self.size)
        self.r[self.size, self.size] = sqrt(max(square, least))
        self.size += 1

    cdef void remove(self, int gone) noexcept nogil:
        """Delete a column, and rotate the rows below it back into a triangle."""
        cdef int i, first
        cdef double norm
        self.size -= 1
        for i in range(self.size + 1):
            first = max(gone, i - 1)
            memmove(&self.r[i, first], &self.r[i, first] + 1, (self.size - first) * sizeof(double))
            if i > gone:
                norm = hypot(self.r[first, first], self.r[i, first])
                rotate(&self.r[first, first], &self.r[i, first], self.size - first,
                       self.r[first, first] / norm, self.r[i, first] / norm)

    cdef void add_row(self, double *row) noexcept nogil:
        """Add the row's outer product, overwriting it."""
        cdef int i
        cdef double norm
        for i in range(self.size):
            norm = hypot(self.r[i, i], row[i])
            rotate(&self.r[i, i], row + i, self.size - i, self.r[i, i] / norm, row[i] / norm)

    cdef bint subtract_row(self, double *row) noexcept nogil:
        """Subtract the row's outer product, overwriting it; False if too little would be left."""
        cdef int i
        cdef double norm, rest
        self.solve("N", row)
        rest = 1 - simd.dot(row, row, self.size)
        if not rest > 0:
            return False
        rest = sqrt(rest)
        memset(&self.spare[0], 0, self.size * sizeof(double))
        for i in range(self.size - 1, -1, -1):
            norm = hypot(rest, row[i])
            rotate(&self.spare[i], &self.r[i, i], self.size - i, rest / norm, row[i] / norm)
            rest = norm
        return True


cdef double first_root(double *times, double *changes, Py_ssize_t count, double slope,
                       double curvature) noexcept nogil:
    """Where a rising function that is linear in pieces reaches zero. It starts with this `slope`
    and `curvature`, and that has these `changes` at these `times`, which are overwritten."""
    cdef Py_ssize_t i, kept
    cdef double pivot, at_pivot, low = 0, high = INFINITY, earlier
    while count:
        pivot, earlier = times[count // 2], 0
        at_pivot = slope + curvature * (pivot - low)
        for i in range(count):
            if times[i] <= pivot:
                at_pivot += changes[i] * (pivot - times[i])
                earlier += changes[i]
        if at_pivot < 0:
            low, slope, curvature = pivot, at_pivot, curvature + earlier
        else:
            high = pivot
        kept = 0
        for i in range(count):
            times[kept], changes[kept] = times[i], changes[i]
            kept += low < times[i] < high
        count = kept
    return min(low - slope / curvature, high) if curvature > 0 else high


cdef class PiecewisePath:
    """The offset is the coefficient after the last, whose column is the roots of the weights."""

    cdef const double[:, ::1] columns
    cdef const double[::1] response, roots
    cdef double[::1] l1, l2, lower, upper, norms, b, low, high, scores, step, net
    cdef double[::1] residual, dual, curvature, move, times, changes, panel
    cdef Py_ssize_t[::1] active, changed
    cdef unsigned char[::1] is_active
    cdef Factor factor
    cdef Py_ssize_t n, p, steps, polishes
    cdef double left, right, delta, alpha, lift, work
    cdef bint has_l2, is_factored, has_begun
    cdef readonly Py_ssize_t done

    def __init__(self, columns, response, roots, kernel, l1, l2, lower, upper, start,
                 bint fit_intercept):
        """Each row of `columns` is a centred column of X. It and the response come multiplied by
        `roots`, those of the rows' shares of the weight. `start` ends with the offset."""
        self.columns, self.response, self.roots = columns, response, roots
        self.p, self.n = columns.shape
        _, self.left, self.right, self.delta, _ = kernel.code
        limit = INFINITY if fit_intercept else 0
        self.l1, self.l2, self.has_l2 = np.append(l1, 0), np.append(l2, 0), l2.any()
        self.lower, self.upper = np.append(lower, -limit), np.append(upper, limit)
        self.norms = norms = np.sqrt(np.append(np.einsum("ij,ij->i", columns, columns), 1))
        self.b = np.clip(np.where(norms > 0, start, 0), self.lower, self.upper)
        self.low, self.high, self.scores, self.step, self.net = np.empty((5, self.p + 1))
        self.residual, self.dual, self.curvature, self.move = np.empty((4, self.n))
        self.times, self.changes = np.empty((2, 3 * self.n))
        self.panel = np.empty(PANEL * (self.p + 1))
        self.active, self.changed = np.empty(self.p + 1, np.intp), np.empty(self.n, np.intp)
        self.is_active = np.zeros(self.p + 1, np.uint8)
        self.factor, self.lift = Factor(self.p + 1), LIFT
        for j in range(self.p + 1):
            if norms[j] and self.b[j] != 0 and self.lower[j] < self.b[j] < self.upper[j]:
                self.activate(j, self.b[j])
                self.factor.size += 1
        self.refresh()

    def follow(self, const double[:] alphas, Py_ssize_t most_steps, double[:, ::1] thetas,
               Py_ssize_t[::1] steps):
        """Work down the alphas for a moment, writing each minimiser and the steps that it took.
        Return whether all are done, or the next takes over `most_steps`; if not, call again."""
        with nogil:
            self.work = 0
            while self.done < alphas.shape[0] and self.work < BUDGET:
                if not self.has_begun:
                    self.alpha, self.steps, self.polishes = alphas[self.done], 0, 0
                    self.is_factored &= not self.has_l2
                    self.has_begun = True
                if self.steps >= most_steps:
                    break
                self.steps += 1
                if self.newton_step() and not self.admit():
                    thetas[self.done, :], steps[self.done] = self.b, self.steps
                    self.done, self.has_begun = self.done + 1, False
        return self.work < BUDGET

    cdef inline const double *column(self, Py_ssize_t j) noexcept nogil:
        return &self.columns[j, 0] if j < self.p else &self.roots[0]

    cdef inline double curvature_at(self, Py_ssize_t i) noexcept nogil:
        cdef double r = self.residual[i]
        return (self.right if r > 0 else self.left) * (fabs(r) <= self.delta * self.roots[i])

    cdef inline double diagonal_extra(self, Py_ssize_t j) noexcept nogil:
        return self.lift * self.norms[j] * self.norms[j] + self.alpha * self.l2[j]

    cdef void subtract_active(self, const double *factors, double *out) noexcept nogil:
        """out -= the active columns times their `factors`."""
        cdef Py_ssize_t a, count = 0, size = self.factor.size
        cdef const double *rows[8]
        for a in range(size):
            rows[count] = self.column(self.active[a])
            count += 1
            if count == 8 or a == size - 1:
                simd.subtract_rows(rows, factors + a + 1 - count, count, out, self.n)
                count = 0

    cdef void find_duals(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double limit, r
        for i in range(self.n):
            r, limit = self.residual[i], self.delta * self.roots[i]
            self.dual[i] = (self.right if r > 0 else self.left) * clip(r, -limit, limit)

    cdef void refresh(self) noexcept nogil:
        """Compute the residuals afresh, so that rounding does not build up."""
        cdef Py_ssize_t j
        self.residual[:] = self.response
        for j in range(self.p + 1):
            if self.b[j] != 0:
                simd.axpy(-self.b[j], self.column(j), &self.residual[0], self.n)
        self.find_duals()

    cdef void activate(self, Py_ssize_t j, double direction) noexcept nogil:
        """List a coefficient as active, with the interval on which its penalty is smooth."""
        self.active[self.factor.size], self.is_active[j] = j, True
        self.low[j], self.high[j] = self.lower[j], self.upper[j]
        if self.l1[j] > 0:
            if (self.b[j] if self.b[j] != 0 else direction) > 0:
                self.low[j] = max(self.low[j], 0.0)
            else:
                self.high[j] = min(self.high[j], 0.0)

    cdef void deactivate(self, Py_ssize_t a) noexcept nogil:
        """Take the a-th active coefficient out of the list, of its gradients and of the factor."""
        cdef Py_ssize_t k
        self.is_active[self.active[a]] = False
        self.factor.remove(a)
        for k in range(a, self.factor.size):
            self.active[k], self.net[k] = self.active[k + 1], self.net[k + 1]
        self.work += self.factor.size * self.factor.size

    cdef int factorise(self) except -1 nogil:
        """Form the Hessian of the active coefficients, and factor it."""
        cdef Py_ssize_t a, i, k, first, count = 0
        cdef int size = self.factor.size, height, width = PANEL
        cdef double one = 1
        cdef double *r = &self.factor.r[0, 0]
        cdef const double *column
        for i in range(self.n):
            self.curvature[i] = self.curvature_at(i)
            self.changed[count], self.move[count] = i, sqrt(self.curvature[i])
            count += self.curvature[i] > 0
        while size:
            for a in range(size):
                memset(&self.factor.r[a, a], 0, (size - a) * sizeof(double))
                self.factor.r[a, a] = self.diagonal_extra(self.active[a])
            for k in range((count + PANEL - 1) // PANEL):
                first = k * PANEL
                height = min(PANEL, count - first)
                for a in range(size):
                    column = self.column(self.active[a])
                    for i in range(first, first + height):
                        self.panel[a * PANEL + i - first] = self.move[i] * column[self.changed[i]]
                dsyrk("L", "T", &size, &height, &one, &self.panel[0], &width, &one, r,
                      &self.factor.ld)
            self.work += (count + size / 3.0) * size * size / 8
            if blas.cholesky("L", r, size, self.factor.ld) == 0 or not self.lift < 1:
                break
            self.lift *= 100
        self.is_factored = True
        return 0

    cdef int newton_step(self) except -1 nogil:
        """Step towards the minimum of the present piece; return whether that was reached."""
        cdef Py_ssize_t a, j, size
        cdef double length, sign
        if not self.is_factored:
            self.factorise()
        for a in range(self.factor.size):
            j = self.active[a]
            sign = 1 if self.low[j] >= 0 else -1
            self.net[a] = simd.dot(self.column(j), &self.dual[0], self.n)
            self.net[a] -= self.alpha * (sign * self.l1[j] + self.l2[j] * self.b[j])
        length = self.find_direction()
        size = self.factor.size
        self.move[:] = 0
        self.subtract_active(&self.step[0], &self.move[0])
        self.work += 2 * size * self.n + self.n
        length = min(length, self.line_minimum(length))
        for a in range(size - 1, -1, -1):
            j = self.active[a]
            if self.max_step(a) <= length:
                self.b[j] = self.high[j] if self.step[a] > 0 else self.low[j]
                self.deactivate(a)
            else:
                self.b[j] = clip(self.b[j] + length * self.step[a], self.low[j], self.high[j])
        simd.axpy(length, &self.move[0], &self.residual[0], self.n)
        self.find_duals()
        return (self.update_rows() == 0) and self.factor.size == size

    cdef inline double max_step(self, Py_ssize_t a) noexcept nogil:
        """How much of the step the a-th active coefficient can take within its interval."""
        cdef Py_ssize_t j = self.active[a]
        if self.step[a] == 0:
            return INFINITY
        return ((self.high[j] if self.step[a] > 0 else self.low[j]) - self.b[j]) / self.step[a]

    cdef double find_direction(self) noexcept nogil:
        """Solve for Newton's step, without the entering coefficients that it would turn back.
        Return how much of it stays within the intervals."""
        cdef Py_ssize_t a
        cdef double length = 0, own
        while length == 0:
            self.step[:self.factor.size] = self.net[:self.factor.size]
            self.factor.solve("N", &self.step[0])
            self.factor.solve("T", &self.step[0])
            self.work += self.factor.size * self.factor.size
            length = LONGEST
            for a in range(self.factor.size - 1, -1, -1):
                own = self.max_step(a)
                length = min(length, own)
                if own == 0:
                    self.deactivate(a)
        return length

    cdef double line_minimum(self, double longest) noexcept nogil:
        """The length at which the objective is least, as the residuals change by `move`; at least
        `longest` if it is still falling there."""
        cdef Py_ssize_t a, i, k, count = 0
        cdef double r, rate, square, limit, time, slope = 0, curvature = 0
        cdef double kinks[3]
        cdef double jumps[3]
        jumps[0], jumps[1], jumps[2] = self.left, self.right - self.left, -self.right
        for a in range(self.factor.size):
            slope -= self.net[a] * self.step[a]
            curvature += self.alpha * self.l2[self.active[a]] * self.step[a] * self.step[a]
        if not slope < 0:
            return 0
        for i in range(self.n):
            r, rate, limit = self.residual[i], self.move[i], self.delta * self.roots[i]
            square = rate * rate
            kinks[0], kinks[1], kinks[2] = -limit, 0, limit
            # A row on a kink counts as below it, and then crosses at once if it rises.
            curvature += square * (self.right if r > 0 else self.left) * (-limit < r <= limit)
            for k in range(3):
                if jumps[k] != 0 and (r <= kinks[k]) != (r + longest * rate <= kinks[k]):
                    time = (kinks[k] - r) / rate
                    self.times[count] = time
                    self.changes[count] = jumps[k] * (square if rate > 0 else -square)
                    count += 1
        return first_root(&self.times[0], &self.changes[0], count, slope, curvature)

    cdef Py_ssize_t update_rows(self) noexcept nogil:
        """Update the factor for the rows whose curvature has changed; return how many those are."""
        cdef Py_ssize_t a, i, k, sign, count = 0, size = self.factor.size
        cdef double change
        for i in range(self.n):
            self.changed[count] = i
            count += self.curvature_at(i) != self.curvature[i]
        self.is_factored = UPDATE_COST * count <= self.n + size
        for sign in range(1, -2, -2):  # rows are added first, which keeps the matrix definite
            for k in range(count if self.is_factored else 0):
                i = self.changed[k]
                change = sign * (self.curvature_at(i) - self.curvature[i])
                if change > 0 and self.is_factored:
                    self.curvature[i] = self.curvature_at(i)
                    change = sqrt(change)
                    for a in range(size):
                        self.step[a] = change * self.column(self.active[a])[i]
                    if sign > 0:
                        self.factor.add_row(&self.step[0])
                    else:
                        self.is_factored = self.factor.subtract_row(&self.step[0])
                    self.work += 2 * size * size
        return count

    cdef bint admit(self) noexcept nogil:
        """Let the worst violators in. Return whether there were any, or a step is left to take."""
        cdef Py_ssize_t j, worst, entered = 0
        cdef double b, l1, net, up, down
        cdef double noise = sqrt(simd.dot(&self.dual[0], &self.dual[0], self.n))
        cdef bint is_stationary = True
        self.refresh()
        for j in range(self.p + 1):
            noise += fabs(self.b[j]) * self.norms[j]
        noise *= ROUNDING
        for j in range(self.p + 1):
            b, l1, self.scores[j] = self.b[j], self.alpha * self.l1[j], 0
            net = simd.dot(self.column(j), &self.dual[0], self.n) - self.alpha * self.l2[j] * b
            up, down = net - (l1 if b >= 0 else -l1), net - (l1 if b > 0 else -l1)
            if up > noise * self.norms[j] > 0 and b < self.upper[j]:
                self.scores[j] = up / self.norms[j]
            elif down < -noise * self.norms[j] < 0 and b > self.lower[j]:
                self.scores[j] = down / self.norms[j]
            if self.is_active[j]:
                is_stationary &= self.scores[j] == 0
                self.scores[j] = 0
        self.work += (self.p + self.factor.size) * self.n
        while entered < max(ENTERING, self.factor.size // ENTERING_SHARE):
            worst = 0
            for j in range(self.p + 1):
                if fabs(self.scores[j]) > fabs(self.scores[worst]):
                    worst = j
            if self.scores[worst] == 0:
                break
            self.append(worst)
            self.scores[worst], entered = 0, entered + 1
        self.polishes = 0 if entered else self.polishes + 1
        return entered or not (is_stationary or self.polishes > MOST_POLISHES)

    cdef void append(self, Py_ssize_t j) noexcept nogil:
        """Make a violator active, in the direction of its score."""
        cdef Py_ssize_t a, i, size = self.factor.size
        cdef const double *column = self.column(j)
        cdef double extra = self.diagonal_extra(j)
        for i in range(self.n):
            self.move[i] = self.curvature[i] * column[i]
        for a in range(size):
            self.step[a] = simd.dot(self.column(self.active[a]), &self.move[0], self.n)
        self.activate(j, self.scores[j])
        self.factor.append(&self.step[0], simd.dot(column, &self.move[0], self.n) + extra, extra)
        self.work += size * (self.n + size)
