"""A fit to each group of rows, which are read where they lie; and the fits' predictions.

One pass adds each row to its group's sums. A group's rows are looked up only if those sums are too
ill conditioned, or for a sandwich.
"""
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy, memset

from .rows cimport MAX_PANEL, Rows, aligned
from .squares cimport Squares

import numpy as np

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void *) nogil

cdef enum:
    # A group's sums are asked for so many rows early, so that the waits for them overlap.
    AHEAD = 12

# A row whose leverage is this near to 1 has no residual to speak of.
cdef double FULL_LEVERAGE = 1e-10
# Centring may take a sum of squares down by this factor.
cdef double CANCELLATION_LIMIT = 100


def products(Rows rows, const int[::1] codes, const double[:, :, ::1] coefs,
             const double[:, ::1] intercepts, double[:, ::1] out, Py_ssize_t start,
             Py_ssize_t stop):
    """Write the predictions of rows start:stop, each by the fit of its code; NaN if that is -1."""
    cdef Py_ssize_t i, j, k, code, count, p = rows.p, ld = rows.ld
    cdef double[::1] zeros = np.zeros(ld + 8), memory = np.zeros(MAX_PANEL * ld + 16)
    cdef double *panel = aligned(memory)
    cdef double total
    with nogil:
        while start < stop:
            count = min(MAX_PANEL, stop - start)
            rows.pack_range(start, count, &zeros[0], panel, ld)
            for i in range(count):
                code = max(codes[min(start + i + 2 * AHEAD, stop - 1)], 0)
                prefetch(&intercepts[code, 0])
                prefetch(&coefs[code, 0, 0])
                prefetch(&coefs[code, 0, p - 1])
                code = codes[start + i]
                for k in range(out.shape[1]):
                    total = NAN
                    if code >= 0:
                        total = intercepts[code, k]
                        for j in range(p):
                            total += panel[i * ld + j] * coefs[code, k, j]
                    out[start + i, k] = total
            start += count


cdef inline void add_row(double *sums, double *x, double weight, Py_ssize_t p,
                         Py_ssize_t m) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double *out = sums + 1 + 2 * m
    cdef double factor
    sums[0] += weight
    for j in range(m):
        x[j] -= sums[1 + j]
    for j in range(m):
        sums[1 + m + j] += weight * x[j]
    for i in range(p):
        factor = weight * x[i]
        for j in range(i, m):
            out[j - i] += factor * x[j]
        out += m - i
    for j in range(p, m):
        out[j - p] += weight * x[j] * x[j]


cdef inline void add_row_unrolled(double *sums, double *x, double weight, Py_ssize_t p,
                                  Py_ssize_t m) noexcept nogil:
    """Loops this short run well only if the compiler knows their lengths."""
    if m > p + 1 or p > 5:
        add_row(sums, x, weight, p, m)
    elif p == 5:
        add_row(sums, x, weight, 5, 6)
    elif p == 4:
        add_row(sums, x, weight, 4, 5)
    elif p == 3:
        add_row(sums, x, weight, 3, 4)
    elif p == 2:
        add_row(sums, x, weight, 2, 3)
    else:
        add_row(sums, x, weight, 1, 2)


cdef class Groups(Squares):
    cdef const int[::1] codes
    cdef const Py_ssize_t[::1] starts
    cdef Py_ssize_t[::1] order
    cdef double[:, :, ::1] probes
    cdef double[:, ::1] panel
    cdef double[::1] state, nothing, panel_weights
    cdef Py_ssize_t first, last, offset
    cdef int power

    def __init__(self, batch, poll, codes, starts, int power, probes):
        """`starts` counts the rows in earlier groups. With a `power` of 0 or more the variances are
        a sandwich's, whose squared residuals are divided by that power of 1 − leverage.

        A column that earlier ones make up gets the coefficient NaN, and its group a probe: the
        coefficients and intercept of a function that is within ±1 on the rows that it determines.
        """
        super().__init__(batch, poll)
        self.codes, self.starts, self.power, self.probes = codes, starts, power, probes
        self.panel, self.panel_weights = np.empty((MAX_PANEL + 1, self.m)), np.ones(MAX_PANEL)
        self.state, self.nothing = np.zeros((2, self.size))

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t group, p = self.p, m = self.m
        cdef (double *) state = &self.state[0], nothing = &self.nothing[0]
        cdef double[:, ::1] sums = np.zeros((stop - start, 1 + 3 * m + p * m - p * (p + 1) // 2))
        cdef bint is_solved, is_listed = False
        with nogil:
            self.add_up(sums, start)
            for group in range(start, stop):
                if self.starts[group] == self.starts[group + 1]:
                    self.coefs[group, :, :], self.intercepts[group, :] = 0, NAN
                    continue
                self.factored = False
                is_solved = self.unpack(&sums[group - start, 0])
                is_solved = is_solved and self.solve(nothing, 1, state, group)
                if not is_listed and (self.power >= 0 or not is_solved):
                    with gil:
                        self.list_rows(start, stop)
                    is_listed = True
                if not is_solved:
                    self.factored = self.rotated = True
                    self.factor(self.starts[group], self.starts[group + 1])
                    self.solve(nothing, 1, state, group)
                if self.power >= 0:
                    self.sandwich(group)
                if self.rank < p:
                    self.drop(group)

    cdef inline double *at(self, Py_ssize_t place) except NULL nogil:
        """[x, y] of the row at this place, were they listed group by group."""
        if not self.first <= place < self.last:
            self.first = place
            self.last = min(place + MAX_PANEL, self.offset + self.order.shape[0])
            self.gather(&self.order[place - self.offset], self.last - place)
        return &self.panel[place - self.first, 0]

    cdef int gather(self, const Py_ssize_t *numbers, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        self.rows.pack(numbers, count, self.zeros, &self.panel[0, 0], self.m)
        for j in range(self.p, self.m):
            for i in range(count):
                self.panel[i, j] = self.y[numbers[i], j - self.p]
        for i in range(count if self.is_weighted else 0):
            self.panel_weights[i] = self.weights[numbers[i]]
        return self.spend(count * self.size)

    cdef int add_up(self, double[:, ::1] sums, Py_ssize_t start) except -1 nogil:
        """A row for each group from `start` on: the total weight, its first row, the sums about
        that, and the products: x's upper triangle beside y's, and last y's squares."""
        cdef Py_ssize_t i, j, k, count, place = 0, n = self.rows.n, p = self.p, m = self.m
        cdef Py_ssize_t numbers[MAX_PANEL]
        cdef const int *codes = &self.codes[0]
        cdef (double *) x, own
        while place < n:
            count = 0
            while place < n and count < MAX_PANEL:
                numbers[count] = place
                count += <size_t>(codes[place] - start) < <size_t>sums.shape[0]
                place += 1
            if count:
                self.gather(numbers, count)
            for k in range(count):
                for i in range(k + AHEAD if k else 0, min(k + AHEAD + 1, count)):
                    for j in range(0, min(sums.shape[1] + 7, 64), 8):
                        prefetch(&sums[codes[numbers[i]] - start, min(j, sums.shape[1] - 1)])
                own, x = &sums[codes[numbers[k]] - start, 0], &self.panel[k, 0]
                if not own[0]:
                    memcpy(own + 1, x, m * sizeof(double))
                add_row_unrolled(own, x, self.panel_weights[k], p, m)
        return 0

    cdef bint unpack(self, const double *sums) noexcept nogil:
        """Make the state of a row of `add_up`. False if its first row lay too far from the mean."""
        cdef Py_ssize_t i, j, p = self.p, m = self.m
        cdef (double *) high = &self.state[1], low = high + m, gram = low + m
        cdef const double *products = sums + 1 + 2 * m
        cdef double mass = sums[0], value
        self.state[0] = mass
        for j in range(m):
            high[j], low[j] = sums[1 + j], sums[1 + m + j] / mass
        for i in range(m):
            for j in range(i, m if i < p else i + 1):
                value = products[0] - mass * low[i] * low[j]
                if i == j and products[0] > CANCELLATION_LIMIT * value:
                    return False
                if not self.centred:
                    value += mass * (high[i] + low[i]) * (high[j] + low[j])
                gram[min(i, p) * m + j], products = value, products + 1
                if j < p:
                    gram[j * m + i] = value
        for j in range(m):
            value = high[j] + low[j] if self.centred else 0
            high[j], low[j] = value, low[j] - (value - high[j]) if self.centred else 0
        return True

    cdef int list_rows(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Make the `order` of these groups: their rows' numbers, group by group."""
        cdef Py_ssize_t i
        cdef Py_ssize_t[::1] places = np.subtract(self.starts[start:stop], self.starts[start])
        self.order = np.empty(self.starts[stop] - self.starts[start], np.intp)
        self.offset = self.starts[start]
        with nogil:
            for i in range(self.rows.n):
                if start <= self.codes[i] < stop:
                    self.order[places[self.codes[i] - start]] = i
                    places[self.codes[i] - start] += 1
        return 0

    cdef int factor(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t place
        cdef double *state = &self.state[0]
        memset(state, 0, self.size * sizeof(double))
        for place in range(start, stop):
            memcpy(self.row, self.at(place), self.m * sizeof(double))
            self.add(state, state, self.row, self.panel_weights[place - self.first], 1)
        return 0

    cdef int sandwich(self, Py_ssize_t group) except -1 nogil:
        cdef Py_ssize_t place, i, j, target, p = self.p, m = self.m
        cdef (double *) x, row = self.row, influence = self.spare
        cdef double weight, left, square, share = self.centred / self.mass, on_intercept
        self.variances[group, :, :] = 0
        for place in range(self.starts[group], self.starts[group + 1]):
            x = self.at(place)
            weight, on_intercept = self.panel_weights[place - self.first], share
            for j in range(m):
                row[j] = (x[j] - self.state[1 + j]) - self.state[1 + m + j]
            left = 1 - weight * (share + self.whiten(row, influence))
            for j in range(p):
                influence[j] *= self.inverse_pivots[j]
            for i in range(p):
                for j in range(i + 1, p):
                    influence[i] += self.unit[j * m + i] * influence[j]
                on_intercept -= self.mean[i] * influence[i]
            for target in range(m - p):
                square = row[p + target]
                for j in range(p):
                    square -= row[j] * self.coefs[group, target, j]
                square *= square * weight * weight
                if self.power and left > FULL_LEVERAGE:
                    square /= left if self.power == 1 else left * left
                self.variances[group, target, 0] += square * on_intercept * on_intercept
                for j in range(p):
                    self.variances[group, target, 1 + j] += square * influence[j] * influence[j]
            # What such a row alone determines has no error that its residual could show.
            for j in range(p + 1 if left <= FULL_LEVERAGE else 0):
                square = on_intercept if j == p else influence[j]
                left = self.inverse_diagonal[j] if j < p else (
                    share + self.whiten(self.mean, self.gradient)
                )
                if weight * square * square > FULL_LEVERAGE * left:
                    self.variances[group, :, (j + 1) % (p + 1)] = NAN
        return 0

    cdef void drop(self, Py_ssize_t group) noexcept nogil:
        """Set the coefficients of the group's dependent columns to NaN, and write its probe."""
        cdef Py_ssize_t i, j, p = self.p
        cdef double *probe = &self.probes[group, 0, 0]
        cdef double unit, bound = 0
        for j in range(p):
            if self.inverse_pivots[j]:
                continue
            self.coefs[group, :, j] = NAN
            unit = self.norms[j] / sqrt(self.mass)
            if unit <= 1e-7 * fabs(self.mean[j]):
                unit = fabs(self.mean[j]) or 1
            unit *= sqrt(2 + j)  # so that two columns' parts do not cancel
            probe[j] += 1 / unit
            bound += 10 * sqrt(self.rounding(j, self.norms[j] ** 2) / self.mass) / unit
            for i in range(j):
                probe[i] -= self.ratios[j * self.m + i] / unit
        for j in range(p):
            probe[j] /= max(bound, 1e-6)
            probe[p] -= probe[j] * self.mean[j]
