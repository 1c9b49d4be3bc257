"""Minimise b'Hb/2 - c'b + alpha * (l1'|b| + l2'b²/2) within bounds, given the matrix H.

Coordinate descent finds the signs. An active-set method then finishes exactly: Newton steps on the
free coefficients, those off the penalty's kinks (zero, and the bounds), with a Cholesky factor
that is updated as coefficients enter and leave, and kept from one alpha to the next.
"""
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove

from . cimport blas
from .simd cimport clip, simd, soft_threshold

import numpy as np

# A column depends on the active ones if less than this share of its square is new. The share is
# raised, up to the second figure, whenever a step shows that the factor was too ill conditioned.
cdef double DEPENDENT = 1e-13, MOST_DEPENDENT = 1e-6
# A gradient counts as zero below this share of the summands that cancel in it.
cdef double ROUNDING = 4e-16

cdef enum:
    # More violators than this, and than a share of the active ones, enter faster by descent.
    CROWD = 24
    CROWD_SHARE = 12
    # The factor grows by at most this many rows at a time.
    QUEUE = 96
    DESCENT_EPOCHS = 12
    # An epoch costs as much as mending the signs of one in so many active coefficients.
    SETTLED_SHARE = 200
    # What it costs to update a factor, if a new one costs its order.
    APPEND_COST = 4
    REMOVE_COST = 16
    # Multiply-adds between returns to Python, for Ctrl-C.
    BUDGET = 200000000


cdef inline void rotate(double *pair, double cosine, double sine) noexcept nogil:
    pair[0], pair[1] = cosine * pair[0] + sine * pair[1], cosine * pair[1] - sine * pair[0]


cdef Py_ssize_t highest(const double *scores, Py_ssize_t size, Py_ssize_t most,
                        Py_ssize_t *places) noexcept nogil:
    """List the places of the highest scores that are not negative, descending; return how many."""
    cdef Py_ssize_t i, j, count = 0
    for j in range(size):
        if scores[j] >= (scores[places[most - 1]] if count == most else 0):
            count = min(count + 1, most)
            i = count - 1
            while i and scores[j] >= scores[places[i - 1]]:
                places[i] = places[i - 1]
                i -= 1
            places[i] = j
    return count


cdef class ActiveSet:
    cdef const double[:, :] hessian
    cdef const double *linear
    cdef const double[::1] first_linear, l1, l2, lower, upper
    cdef double[::1] b, safe, step, half, cosines, sines
    cdef double[::1] neg_gradient, column_std, low, high  # c - Hb; √diag(H); see `confine`
    cdef double[:, :] factor
    cdef Py_ssize_t[::1] active, position
    cdef Py_ssize_t p, ld, size, rounds, done
    cdef Py_ssize_t unadopted  # the coefficients from this one on may have yet to enter the factor
    cdef double alpha, noise, work, dependent, ceiling
    cdef bint factored, has_l2, stationary, begun, inherited, interrupted

    def __init__(self, hessian, linear, l1, l2, lower, upper, start, workspace):
        """`workspace`, for the factor, is no smaller than `hessian`. Both have contiguous rows."""
        self.hessian, self.first_linear, self.l1, self.l2 = hessian, linear, l1, l2
        self.linear = &self.first_linear[0]
        self.lower, self.upper = lower, upper
        self.p = self.unadopted = len(linear)
        self.b = np.minimum(np.maximum(start, lower), upper)
        self.column_std = np.sqrt(np.maximum(hessian.diagonal(), 0))
        self.low, self.high, self.cosines, self.sines, self.safe = np.empty((5, self.p))
        self.neg_gradient, self.step, self.half = np.empty((3, self.p))
        self.dependent = DEPENDENT
        self.factor, self.ld = workspace, workspace.strides[0] // sizeof(double)
        self.active, self.position = np.full((2, self.p), -1, dtype=np.intp)
        self.has_l2 = l2.any()
        self.refresh()

    def inherit(self, ActiveSet other, const Py_ssize_t[::1] places):
        """Take over a factor, if every active column of `other` has a place here, and not -1."""
        cdef Py_ssize_t i
        if self.has_l2 or other.has_l2 or not other.factored or other.dependent != DEPENDENT:
            return
        for i in range(other.size):
            if places[other.active[i]] < 0:
                return
        with nogil:
            for i in range(other.size):
                self.active[i] = places[other.active[i]]
                self.position[self.active[i]] = i
                if &self.factor[0, 0] != &other.factor[0, 0]:
                    memcpy(&self.factor[i, 0], &other.factor[i, 0], (i + 1) * sizeof(double))
            self.size, self.factored, self.inherited = other.size, True, True

    def follow(self, const double[:] alphas, Py_ssize_t max_rounds, double[:, ::1] coefs,
               Py_ssize_t[::1] rounds):
        """Work down the alphas for a moment, writing each minimiser and the rounds that it took.
        Return whether all are done; if not, call again."""
        with nogil:
            self.work = 0
            while self.done < alphas.shape[0]:
                if not self.begun:
                    self.begin(alphas[self.done])
                if not self.advance(max_rounds):
                    break
                coefs[self.done, :], rounds[self.done] = self.b, self.rounds
                self.done, self.begun = self.done + 1, False
        return self.done == alphas.shape[0]

    def solve_each(self, const double[:, ::1] linears, const double[:] alphas,
                   Py_ssize_t max_rounds, double[:, ::1] coefs, Py_ssize_t[::1] rounds):
        """As `follow`, for separate problems: each has its row of `linears`, and starts afresh
        from its row of `coefs`."""
        with nogil:
            self.work = 0
            while self.done < alphas.shape[0]:
                if not self.begun:
                    self.linear = &linears[self.done, 0]
                    self.b[:] = coefs[self.done]
                    self.position[:] = -1
                    self.size, self.factored, self.dependent = 0, False, DEPENDENT
                    self.refresh()
                    self.inherited = self.noise > 0  # descent would only spoil a start's signs
                    self.begin(alphas[self.done])
                if not self.advance(max_rounds):
                    break
                coefs[self.done, :], rounds[self.done] = self.b, self.rounds
                self.done, self.begun = self.done + 1, False
        return self.done == alphas.shape[0]

    cdef void begin(self, double alpha) noexcept nogil:
        if self.has_l2 and alpha != self.alpha:
            self.factored = False
        self.alpha, self.rounds, self.stationary, self.begun = alpha, 0, False, True
        self.ceiling, self.interrupted = INFINITY, False
        self.has_descended()

    cdef int advance(self, Py_ssize_t max_rounds) except -1 nogil:
        """Return whether this alpha was finished within the budget."""
        cdef Py_ssize_t violators
        if self.inherited:
            self.inherited = False
            self.adopt_support()
        while self.rounds < max_rounds or self.unadopted < self.p:
            if self.work >= BUDGET:
                return False
            if self.unadopted < self.p:
                self.adopt_more()
                continue
            if self.factored and not self.stationary:
                self.stationary = self.newton_step()
                if self.stationary:
                    self.refresh()
                    if not self.has_descended() and not self.retreat():
                        break
                continue
            violators = self.count_violators()
            if violators == 0 and self.factored:
                break
            self.rounds += 1
            if not self.factored or (violators > self.many_violators() and self.rounds < 4):
                self.descend()
                self.adopt_support()
            elif not self.admit():
                break
            self.stationary = False
        if not self.stationary:
            self.refresh()
        return True

    cdef inline Py_ssize_t many_violators(self) noexcept nogil:
        return max(CROWD, self.size // CROWD_SHARE)

    cdef void refresh(self) noexcept nogil:
        """Compute c - Hb afresh, so that rounding does not build up."""
        cdef Py_ssize_t j, count = 0
        cdef double size = 0
        cdef const double *rows[8]
        cdef double factors[8]
        memcpy(&self.neg_gradient[0], &self.linear[0], self.p * sizeof(double))
        for j in range(self.p):
            if self.b[j] != 0:
                rows[count], factors[count] = &self.hessian[j, 0], self.b[j]
                size += fabs(self.b[j]) * self.column_std[j]
                count += 1
            if count == 8 or j == self.p - 1:
                simd.subtract_rows(rows, factors, count, &self.neg_gradient[0], self.p)
                self.work += count * self.p
                count = 0
        self.noise = ROUNDING * size

    cdef bint has_descended(self) noexcept nogil:
        """Whether the objective is surely no higher than at the safe point; if so, save b there."""
        cdef Py_ssize_t j
        cdef double b, objective = 0, summands = 0, size = self.noise / ROUNDING
        for j in range(self.p):
            b = self.b[j]
            objective += self.alpha * (self.l1[j] * fabs(b) + 0.5 * self.l2[j] * b * b)
            objective -= 0.5 * b * (self.linear[j] + self.neg_gradient[j])
            summands += fabs(b * self.linear[j])
        if not objective + ROUNDING * size * size <= self.ceiling + 1e-12 * summands:
            return False
        self.ceiling = objective + 1e-12 * (size * size + summands)
        self.safe[:] = self.b
        return True

    cdef bint retreat(self) noexcept nogil:
        """Go back to the safe point; return whether there is a stricter rank to try."""
        self.b[:] = self.safe
        self.refresh()
        self.factored = False
        if self.dependent >= MOST_DEPENDENT:
            return False
        self.dependent *= 100
        return True

    cdef inline double violation(self, Py_ssize_t j) noexcept nogil:
        """The signed slope at which the objective falls as an inactive coefficient moves."""
        cdef double b = self.b[j], l1 = self.alpha * self.l1[j]
        cdef double net = self.neg_gradient[j] - self.alpha * self.l2[j] * b
        cdef double up = net - (l1 if b >= 0 else -l1), down = net - (l1 if b > 0 else -l1)
        cdef double noise = self.gradient_noise(j)
        if self.position[j] >= 0 or self.diagonal(j) <= 0:
            return 0
        if up > noise and b < self.upper[j]:
            return up
        return down if down < -noise and b > self.lower[j] else 0

    cdef inline double gradient_noise(self, Py_ssize_t j) noexcept nogil:
        return self.noise * self.column_std[j] + ROUNDING * fabs(self.linear[j])

    cdef inline double diagonal(self, Py_ssize_t j) noexcept nogil:
        return self.column_std[j] * self.column_std[j] + self.alpha * self.l2[j]

    cdef inline double net_neg_gradient(self, Py_ssize_t j) noexcept nogil:
        """Minus the objective's gradient, on the piece that the coefficient is confined to."""
        cdef double sign = 1 if self.low[j] >= 0 else -1
        return self.neg_gradient[j] - self.alpha * (sign * self.l1[j] + self.l2[j] * self.b[j])

    cdef inline bint is_free(self, Py_ssize_t j) noexcept nogil:
        return self.lower[j] < self.b[j] < self.upper[j] and self.b[j] != 0 and self.diagonal(j) > 0

    cdef inline void confine(self, Py_ssize_t j, double direction) noexcept nogil:
        """Give a coefficient the interval on which its penalty is smooth."""
        self.low[j], self.high[j] = self.lower[j], self.upper[j]
        if self.l1[j] > 0:
            if self.b[j] > 0 or (self.b[j] == 0 and direction > 0):
                self.low[j] = max(self.low[j], 0.0)
            else:
                self.high[j] = min(self.high[j], 0.0)

    cdef Py_ssize_t count_violators(self) noexcept nogil:
        cdef Py_ssize_t j, count = 0
        for j in range(self.p):
            count += self.violation(j) != 0
        return count

    cdef void descend(self) noexcept nogil:
        """Coordinate descent, until an epoch changes next to no signs."""
        cdef Py_ssize_t _epoch, j, changes
        cdef double old, new, target
        for _epoch in range(DESCENT_EPOCHS):
            changes = 0
            for j in range(self.p):
                old, new = self.b[j], 0
                target = self.neg_gradient[j] + self.column_std[j] * self.column_std[j] * old
                if self.diagonal(j) > 0:
                    new = soft_threshold(target, self.alpha * self.l1[j]) / self.diagonal(j)
                new = clip(new, self.lower[j], self.upper[j])
                if new != old:
                    simd.axpy(old - new, &self.hessian[j, 0], &self.neg_gradient[0], self.p)
                    changes += new * old <= 0
                    self.b[j] = new
                    self.work += self.p
            if changes <= self.size // SETTLED_SHARE:
                break

    cdef int adopt_support(self) except -1 nogil:
        """Begin to make the free coefficients the active ones."""
        cdef Py_ssize_t i, j, k, cost = 0
        for j in range(self.p):
            if self.is_free(j):
                self.confine(j, 0)
                cost += APPEND_COST * (self.position[j] < 0)
            else:
                cost += REMOVE_COST * (self.position[j] >= 0)
        if self.factored and cost < self.size:
            for i in range(self.size - 1, -1, -1):
                if not self.is_free(self.active[i]):
                    self.remove(i)
        else:
            self.size = 0
            for j in range(self.p):
                self.position[j] = -1
                if self.is_free(j):
                    self.active[self.size] = j
                    self.size += 1
            while self.size:
                for i in range(self.size):
                    for k in range(i):
                        self.factor[i, k] = self.hessian[self.active[i], self.active[k]]
                    self.factor[i, i] = self.diagonal(self.active[i])
                k = blas.cholesky("U", &self.factor[0, 0], self.size, self.ld)
                self.work += self.size * self.size * (self.size / 16.0)
                if k == 0:
                    break
                self.size = k - 1
            for i in range(self.size):
                if self.factor[i, i] ** 2 < self.dependent * self.diagonal(self.active[i]):
                    self.size = i
                    break
                self.position[self.active[i]] = i
        self.factored, self.unadopted = True, 0
        return 0

    cdef void adopt_more(self) noexcept nogil:
        """Make the next few free coefficients active."""
        cdef Py_ssize_t i, j = self.unadopted, count = 0
        cdef Py_ssize_t queue[QUEUE]
        while j < self.p and count < QUEUE:
            queue[count] = j
            count += self.position[j] < 0 and self.is_free(j)
            j += 1
        self.unadopted = j
        for i in range(self.append_all(queue, count), count):
            self.activate(queue[i])

    cdef void activate(self, Py_ssize_t j) noexcept nogil:
        """Append coefficient j, sliding it until it is independent, on a kink, or stuck."""
        while self.is_free(j) and not self.append_all(&j, 1) and self.slide(j):
            pass

    cdef bint admit(self) noexcept nogil:
        """Let the worst violators in; return whether anything changed."""
        cdef Py_ssize_t j, count, most = min(self.many_violators(), QUEUE)
        cdef Py_ssize_t queue[QUEUE]
        cdef double violation
        cdef double *scores = &self.cosines[0]
        for j in range(self.p):
            violation, scores[j] = self.violation(j), -1
            if violation != 0:
                scores[j] = violation * violation / self.diagonal(j)
                self.confine(j, violation)
        while True:
            count = highest(scores, self.p, most, queue)
            if count == 0:
                return False
            if self.append_all(queue, count):
                return True
            if self.slide(queue[0]):
                self.activate(queue[0])
                return True
            scores[queue[0]], most = -1, 1

    cdef Py_ssize_t append_all(self, const Py_ssize_t *columns, Py_ssize_t count) noexcept nogil:
        """Add rows to the factor, up to the first column that depends on the active ones. Return
        how many."""
        cdef Py_ssize_t a, i, j, old = self.size
        cdef double new
        cdef double *row
        if count == 0:
            return 0
        for a in range(count):
            j, row = columns[a], &self.factor[old + a, 0]
            for i in range(old):
                row[i] = self.hessian[j, self.active[i]]
            for i in range(a):
                row[old + i] = self.hessian[j, columns[i]]
        simd.forward(&self.factor[0, 0], self.ld, 0, old, &self.factor[old, 0], count)
        self.work += count * (old * old + self.p)
        for a in range(count):
            j, row = columns[a], &self.factor[self.size, 0]
            simd.forward(&self.factor[0, 0], self.ld, old, self.size, row, 1)
            new = self.diagonal(j) - simd.dot(row, row, self.size)
            if not new > self.dependent * self.diagonal(j):
                break
            row[self.size] = sqrt(new)
            self.active[self.size], self.position[j] = j, self.size
            self.size += 1
        return self.size - old

    cdef void remove(self, Py_ssize_t gone) noexcept nogil:
        """Delete a row of the factor, and rotate the rows below it back into a triangle."""
        cdef Py_ssize_t i, k, last, first = gone
        cdef double norm
        cdef double *row
        self.position[self.active[gone]] = -1
        self.size -= 1
        self.work += 4 * (self.size - gone) * self.size
        memmove(&self.active[0] + gone, &self.active[0] + gone + 1,
                (self.size - gone) * sizeof(Py_ssize_t))
        for i in range(gone, self.size):
            memcpy(&self.factor[i, 0], &self.factor[i + 1, 0], (i + 2) * sizeof(double))
            self.position[self.active[i]] = i
        # A few rows at a time, so that their chains of dependent operations overlap.
        while first < self.size:
            last = min(first + 8, self.size)
            for k in range(gone, last):
                if k >= first:
                    row = &self.factor[k, k]
                    norm = sqrt(row[0] * row[0] + row[1] * row[1])
                    self.cosines[k], self.sines[k] = row[0] / norm, row[1] / norm
                for i in range(max(first, k), last):
                    rotate(&self.factor[i, k], self.cosines[k], self.sines[k])
            first = last

    cdef inline double max_step(self, Py_ssize_t j, double rate) noexcept nogil:
        """How long coefficient j can move at this rate within its interval."""
        if rate == 0:
            return INFINITY
        return ((self.high[j] if rate > 0 else self.low[j]) - self.b[j]) / rate

    cdef double longest(self, double length) noexcept nogil:
        """How much of `length` times the step stays within the intervals."""
        cdef Py_ssize_t i
        for i in range(self.size):
            length = min(length, self.max_step(self.active[i], self.step[i]))
        return length

    cdef bint move(self, Py_ssize_t j, double rate, double length) noexcept nogil:
        """Move one coefficient; return whether it has landed on a kink."""
        if self.max_step(j, rate) <= length:
            self.b[j] = self.high[j] if rate > 0 else self.low[j]
            return True
        self.b[j] = clip(self.b[j] + length * rate, self.low[j], self.high[j])
        return False

    cdef bint newton_step(self) noexcept nogil:
        """Step to the optimum of the active coefficients; False if a kink was in the way."""
        cdef Py_ssize_t i, j, k, size = self.size
        cdef double length, net
        cdef double *half = &self.half[0]
        if not self.interrupted:
            self.solve_half()
        memcpy(&self.step[0], half, size * sizeof(double))
        simd.backward(&self.factor[0, 0], self.ld, size, &self.step[0])
        self.work += size * size + self.p
        length = self.longest(1)
        for i in range(size):
            half[i] *= 1 - length
        for i in range(size - 1, -1, -1):
            j = self.active[i]
            # Only the active gradients are kept current: the net one falls in proportion.
            net = self.net_neg_gradient(j)
            self.neg_gradient[j] -= length * (net - self.alpha * self.l2[j] * self.step[i])
            if self.move(j, self.step[i], length):
                self.remove(i)
                for k in range(i, self.size):
                    rotate(half + k, self.cosines[k], self.sines[k])
        self.interrupted = self.size < size
        return not self.interrupted

    cdef void solve_half(self) noexcept nogil:
        """half = factor⁻¹ @ net negative gradients, less the leading ones that are rounding."""
        cdef Py_ssize_t i, first = 0
        for i in range(self.size):
            self.half[i] = self.net_neg_gradient(self.active[i])
            if first == i and fabs(self.half[i]) <= self.gradient_noise(self.active[i]) / 4:
                self.half[i], first = 0, i + 1
        simd.forward(&self.factor[0, 0], self.ld, first, self.size, &self.half[0], 1)

    cdef bint slide(self, Py_ssize_t j) noexcept nogil:
        """After `append_all` has failed: trade column j against the active ones that it depends on,
        downhill, as far as the first kink. Return whether there was one."""
        cdef Py_ssize_t i, k
        cdef double length, direction, farthest = INFINITY
        cdef double slope = self.net_neg_gradient(j), size = self.column_std[j]
        memcpy(&self.step[0], &self.factor[self.size, 0], self.size * sizeof(double))
        simd.backward(&self.factor[0, 0], self.ld, self.size, &self.step[0])
        for i in range(self.size):
            k = self.active[i]
            if fabs(self.step[i]) * self.column_std[k] < 1e-9 * self.column_std[j]:
                self.step[i] = 0
            slope -= self.step[i] * self.net_neg_gradient(k)
            size += fabs(self.step[i]) * self.column_std[k]
        if fabs(slope) > self.noise * size:
            direction = 1 if slope > 0 else -1
            length = self.max_step(j, direction)
            # What curvature there may be would turn so faint a slope uphill before this.
            farthest = fabs(slope) / (1e-2 * DEPENDENT * self.diagonal(j))
        elif self.is_free(j):  # the way is flat, and zero is as good a place to stop as any
            direction = -1 if self.b[j] > 0 else 1
            length = min(self.max_step(j, direction), fabs(self.b[j]))
        else:
            return False
        for i in range(self.size):
            self.step[i] *= -direction
        length = self.longest(length)
        if length >= farthest:
            return False
        self.move(j, direction, length)
        for i in range(self.size - 1, -1, -1):
            if self.move(self.active[i], self.step[i], length):
                self.remove(i)
        return True
