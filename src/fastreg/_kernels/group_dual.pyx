"""The loops of _solvers/structured/dual.py. Several problems go side by side, a row for each.

`columns` has a row of norm 1 for each column of X, group by group. It and all vectors with an
entry for each row of X are in single precision, and padded with zeros to a multiple of 16.
"""
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport ssyrk

from .anderson cimport HISTORY, combine, mixture
from .blas cimport narrow
from .simd cimport simd, soft_threshold
from .structure cimport squares

import numpy as np

from .aligned import abreast_zeros

cdef enum:
    PANEL = 256
    MOST_SWEEPS = 30
    MOST_STEPS = 25
    PROBES = 64

# Sweeps end once they move by this share of what the first one did.
cdef double SETTLED = 0.02
# A round ends at this share of its first error; or at the next, if rounding holds it up.
cdef double PRECISION = 1e-5, ROUGH = 1e-3


def scaled_gram(const float[:, ::1] columns, const double[::1] factors):
    """The lower triangle of B.T @ B, where B is `columns` with its rows multiplied."""
    cdef Py_ssize_t i, j
    cdef int held = 0, n = narrow(columns.shape[1])
    cdef float one = 1, factor
    result = np.zeros((n, n), np.float32)
    cdef float[:, ::1] out = result, panel = np.empty((PANEL, n), np.float32)
    with nogil:
        for j in range(columns.shape[0]):
            factor = factors[j]
            if factor:
                for i in range(n):
                    panel[held, i] = factor * columns[j, i]
                held += 1
            if held == PANEL or (held and j == columns.shape[0] - 1):
                ssyrk("U", "N", &n, &held, &one, &panel[0, 0], &n, &one, &out[0, 0], &n)
                held = 0
    return result


def group_sums(const float[:, ::1] columns, const float[::1] factors, const Py_ssize_t[::1] starts,
               float[:, ::1] out):
    """Add to each row of `out` the columns between two `starts`, times their factors."""
    cdef Py_ssize_t group, first
    with nogil:
        for group in range(out.shape[0]):
            first = starts[group]
            simd.single_axpys(&columns[first, 0], starts[group + 1] - first, &factors[first],
                              0, &out[group, 0], 1, columns.shape[1])


cdef inline double larger(double x, double y) noexcept nogil:
    """NaN if either is."""
    return y if y > x or y != y else x


cdef class Rounds:
    """Rounds of steps, each from coefficients whose negative gradients are exact. A lane's state is
    the change in ρ since then, and the groups' norms."""

    cdef const float[:, ::1] columns, inverse, solved, coupling
    cdef const double[::1] lengths, mixes, falls
    cdef const Py_ssize_t[::1] starts
    cdef const double[:, ::1] strengths, base, neg_gradients
    cdef double[:, ::1] coefs, states, gaps, after, slacks, dots
    cdef double[:, :, ::1] images, moves, overlaps
    cdef float[:, ::1] fitted, excess, right
    cdef float[::1] changes
    cdef double[::1] metric
    # The lanes first:last are still going.
    cdef Py_ssize_t n, groups, first, last

    def __init__(self, columns, lengths, starts, mixes, matrices, falls, strengths):
        """A group's L1 weight is one of `mixes` times its strength. The `matrices` are K⁻¹, V K⁻¹
        and (V K⁻¹ Vᵀ)⁻¹. Since K was made, each lane's alpha has been multiplied by its `falls`."""
        self.columns, self.lengths, self.starts, self.mixes = columns, lengths, starts, mixes
        (self.inverse, self.solved, self.coupling), self.falls = matrices, falls
        (lanes, self.groups), self.n, self.strengths = strengths.shape, columns.shape[1], strengths
        self.states, self.coefs = np.zeros((lanes, self.n + self.groups)), None
        self.metric = np.append(np.ones(self.n), matrices[2].diagonal() ** -0.5)
        self.gaps, self.after, self.slacks = np.empty((3, lanes, self.groups))
        self.images, self.moves = np.empty((2, lanes, HISTORY, self.n + self.groups))
        self.overlaps = np.empty((lanes, HISTORY, HISTORY))
        self.dots = np.empty((lanes, max(self.n, self.groups, np.diff(starts).max())))
        self.changes = np.empty(self.dots.size, np.float32)
        self.fitted, self.excess, self.right = [
            abreast_zeros(lanes, own.shape[1] // 2).view(np.float32) for own in matrices
        ]

    def run(self, base, neg_gradients, double goal):
        """One round, from the last one's result if there was one. Returns better coefficients, and
        their largest violation: infinity if the steps fail."""
        cdef Py_ssize_t i, k, group, start, size, step
        cdef bint is_first = self.coefs is None
        cdef double[::1] errors, initial, earlier
        errors, initial, earlier = np.full((3, len(base)), INFINITY)
        cdef unsigned char[::1] is_done = np.zeros(len(base), bool)
        self.base, self.neg_gradients, self.first, self.last = base, neg_gradients, 0, len(base)
        result = self.coefs = np.empty(base.shape)
        with nogil:
            for k in range(self.last):
                # This is the state where the last round ended. A fresh one would have its error
                # times K.
                for i in range(self.n):
                    self.states[k, i] = -self.excess[k, i]
                for group in range(self.groups if is_first else 0):
                    start, size = self.starts[group], self.starts[group + 1] - self.starts[group]
                    self.states[k, self.n + group] = sqrt(squares(&self.base[k, start], size))
            for step in range(MOST_STEPS):
                self.imply(step > 0 or not is_first)
                self.measure(&errors[0])
                for k in range(self.first, self.last):
                    initial[k] = initial[k] if step else errors[k]
                    is_done[k] = (errors[k] <= max(goal, PRECISION * initial[k])
                                  or earlier[k] / 2 < errors[k] <= ROUGH * initial[k])
                    earlier[k] = errors[k]
                while self.first < self.last and is_done[self.first]:
                    self.first += 1
                while self.first < self.last and is_done[self.last - 1]:
                    self.last -= 1
                if self.first == self.last:
                    break
                self.find_norms()
                self.move(step)
        return result, np.max(errors) if self.first == self.last else INFINITY

    cdef void imply(self, bint has_moved) noexcept nogil:
        """The negative gradients follow from ρ, and the coefficients from those and the norms. Find
        them, by how much their fit exceeds ρ, and the `gaps` of the gradients' norms."""
        cdef Py_ssize_t i, j, k, group, start, size, first = self.first, lanes = self.last - first
        cdef double z, square, ratio, limit
        cdef double *dots = &self.dots[0, 0]
        cdef float *changes = &self.changes[0]
        cdef bint changed
        for k in range(first, self.last):
            for i in range(self.n):
                self.fitted[k, i] = self.states[k, i]
                self.states[k, i], self.excess[k, i] = self.fitted[k, i], -self.fitted[k, i]
        memset(dots, 0, lanes * self.dots.shape[1] * sizeof(double))
        for group in range(self.groups):
            start, size = self.starts[group], self.starts[group + 1] - self.starts[group]
            if has_moved:
                simd.single_dots(&self.columns[start, 0], size, &self.fitted[first, 0], lanes,
                                 self.n, dots, size)
            i, changed = 0, False
            for k in range(first, self.last):
                square, ratio = 0, self.states[k, self.n + group] / self.strengths[k, group]
                limit = self.mixes[group] * self.strengths[k, group]
                for j in range(start, start + size):
                    z = soft_threshold(self.neg_gradients[k, j] - self.lengths[j] * dots[i], limit)
                    square += z * z
                    self.coefs[k, j] = ratio * z
                    changes[i] = (ratio * z - self.base[k, j]) * self.lengths[j]
                    changed |= changes[i] != 0
                    i += 1
                self.gaps[k, group] = sqrt(square) - self.strengths[k, group]
            if changed:
                simd.single_axpys(&self.columns[start, 0], size, changes, size,
                                  &self.excess[first, 0], lanes, self.n)

    cdef void measure(self, double *errors) noexcept nogil:
        """Write each lane's largest violation. What its excess does to the gradients is judged from
        some of the columns: a bound would cost a step more, and the fit is certified anyway."""
        cdef Py_ssize_t i, k, first = self.first, count = self.columns.shape[0]
        cdef double gap
        for k in range(first, self.last):
            errors[k] = 0
            for i in range(self.groups):
                gap = fabs(self.gaps[k, i]) if self.states[k, self.n + i] > 0 else self.gaps[k, i]
                errors[k] = larger(errors[k], gap)
        for i in range(PROBES):
            simd.single_dots(&self.columns[i * count // PROBES, 0], 1, &self.excess[first, 0],
                             self.last - first, self.n, &self.dots[first, 0], self.dots.shape[1])
            for k in range(first, self.last):
                errors[k] = larger(errors[k], 2 * fabs(self.dots[k, 0]))

    cdef inline void times(self, const float[:, ::1] matrix, float[:, ::1] vectors) noexcept nogil:
        """Write each lane's product to `dots`."""
        simd.single_dots(&matrix[0, 0], matrix.shape[0], &vectors[self.first, 0],
                         self.last - self.first, matrix.shape[1], &self.dots[self.first, 0],
                         self.dots.shape[1])

    cdef void find_norms(self) noexcept nogil:
        """Write to `after` the norms that Newton's step leads to."""
        cdef Py_ssize_t j, k
        cdef double gap
        self.times(self.solved, self.excess)
        for k in range(self.first, self.last):
            for j in range(self.groups):
                gap = self.gaps[k, j] / self.falls[k]
                self.slacks[k, j] = -gap * (self.states[k, self.n + j] < -gap * self.coupling[j, j])
                self.right[k, j] = gap + self.slacks[k, j] - self.dots[k, j]
        self.times(self.coupling, self.right)
        for k in range(self.first, self.last):
            for j in range(self.groups):
                self.after[k, j] = self.states[k, self.n + j] + self.dots[k, j]
            complement(self.coupling, &self.after[k, 0], &self.slacks[k, 0], &self.right[k, 0])

    cdef void move(self, Py_ssize_t step) noexcept nogil:
        """Find the step's change in ρ, and go to a mixture of it and the last few."""
        cdef Py_ssize_t i, k, n = self.n, size = n + self.groups, first = self.first
        cdef Py_ssize_t slot = step % HISTORY, count = min(step + 1, HISTORY)
        cdef double shares[HISTORY]
        cdef (double *) image, move, state
        self.times(self.inverse, self.excess)
        for k in range(first, self.last):
            for i in range(n):
                self.excess[k, i] = self.dots[k, i]
            for i in range(self.groups):
                self.right[k, i] = self.after[k, i] - self.states[k, n + i]
        simd.single_axpys(&self.solved[0, 0], self.groups, &self.right[first, 0],
                          self.right.shape[1], &self.excess[first, 0], self.last - first, n)
        for k in range(first, self.last):
            image, move = &self.images[k, slot, 0], &self.moves[k, slot, 0]
            state = &self.states[k, 0]
            for i in range(n):
                image[i] = state[i] + self.falls[k] * self.excess[k, i]
            memcpy(image + n, &self.after[k, 0], self.groups * sizeof(double))
            for i in range(size):
                move[i] = (image[i] - state[i]) * self.metric[i]
            for i in range(count):
                self.overlaps[k, i, slot] = simd.dot(move, &self.moves[k, i, 0], size)
                self.overlaps[k, slot, i] = self.overlaps[k, i, slot]
            combine(&self.images[k, 0, 0], size, count * mixture(&self.overlaps[k, 0, 0], count,
                                                                 shares), slot, shares, state)
            for i in range(n, size):
                state[i] = max(state[i], 0.0) if image[i] > 0 else 0


cdef void complement(const float[:, ::1] matrix, double *sizes, double *slacks,
                     float *moved) noexcept nogil:
    """Change the slacks, and the sizes by `matrix` times that change, until neither is negative and
    each size or its slack is 0. The matrix is positive definite, so coordinate descent does it."""
    cdef Py_ssize_t j, sweep, count = matrix.shape[0], ld = matrix.shape[1]
    cdef double change, most, first = 0
    cdef float factor
    memset(moved, 0, ld * sizeof(float))
    for sweep in range(MOST_SWEEPS):
        most = 0
        for j in range(count):
            factor = change = max(-(sizes[j] + moved[j]) / matrix[j, j], -slacks[j])
            if change:
                slacks[j] += change
                most = max(most, fabs(change))
                simd.single_axpys(&matrix[j, 0], 1, &factor, 0, moved, 1, ld)
        first = first if sweep else most
        if most <= SETTLED * first:
            break
    for j in range(count):
        sizes[j] = 0 if slacks[j] else max(sizes[j] + moved[j], 0.0)
