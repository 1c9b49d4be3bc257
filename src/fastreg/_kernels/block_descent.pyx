"""Minimise δᵀHδ/2 - neg_gradient · δ + penalty(base + δ), a group of columns at a time.

Several problems go side by side, so that a column is read once for them all. After each epoch,
Anderson's method mixes the last few iterates, unless that would raise the objective. Coefficients
are held by the groups' order and in the penalty's units (structure.pyx).
"""
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from .anderson cimport HISTORY, combine, mixture
from .images cimport Images
from .simd cimport simd, soft_threshold
from .structure cimport Penalty, Structure, concave_step, squares, value_of, violations_of

import numpy as np

cdef enum:
    MOST_SWEEPS = 8

# A group at zero stays there unless it violates its conditions by this share of the tolerance.
cdef double ENTERS = 0.1


cdef inline bint rescale(Penalty own, const double *z, double *b, double *g,
                         Py_ssize_t count) noexcept nogil:
    """Move to the best multiple of b, where g is z - Hb. False if no positive one is."""
    cdef Py_ssize_t j
    cdef double square = squares(b, count), gain = -own.group * sqrt(square)
    cdef double curvature = own.ridge * square, factor
    for j in range(count):
        gain += z[j] * b[j] - own.l1 * fabs(b[j])
        curvature += (z[j] - g[j]) * b[j]
    if not (gain > 0 and curvature > 0):
        return False
    factor = gain / curvature
    for j in range(count):
        b[j] *= factor
        g[j] += (1 - factor) * (z[j] - g[j])
    return True


cdef inline void add_product(double sign, const double *block, const double *b, Py_ssize_t size,
                             Py_ssize_t tasks, double *out) noexcept nogil:
    cdef Py_ssize_t i, j, task
    cdef double factor
    for task in range(tasks):
        for j in range(size):
            factor = sign * b[task * size + j]
            for i in range(size):
                out[task * size + i] += factor * block[j * size + i]


cdef inline void start_from_gradient(Penalty own, const double *block, Py_ssize_t size,
                                     Py_ssize_t tasks, const double *z, double *b,
                                     double *g) noexcept nogil:
    """Set b along the steepest descent from zero, and g to z - Hb. It goes far enough for Hb to
    show beside z, whatever the columns' units."""
    cdef Py_ssize_t j, count = size * tasks
    cdef double square, curvature = 0
    for j in range(count):
        b[j], g[j] = soft_threshold(z[j], own.l1), z[j]
    square = squares(b, count)
    for j in range(count):
        curvature += b[j] * b[j] / square * block[j % size * (size + 1)]
    for j in range(count if curvature > 0 else 0):
        b[j] /= curvature
    add_product(-1, block, b, size, tasks, g)


cdef void group_step(Penalty own, const double *block, Py_ssize_t size, Py_ssize_t tasks, double *b,
                     double *g, double *z) noexcept nogil:
    """Move b towards the group's minimum, given its negative gradient g, which it overwrites.

    Zero is found exactly. Otherwise the norm is bounded by a quadratic that touches it at b, whose
    coordinates are minimised in turn, and the result is rescaled.
    """
    cdef Py_ssize_t i, j, task, sweep, place, count = size * tasks
    cdef double total = 0, ridge, new, change, moved = 0, most = 0, diagonal
    memcpy(z, g, count * sizeof(double))
    add_product(1, block, b, size, tasks, z)
    for j in range(count):
        new = max(fabs(z[j]) - own.l1, 0.0)
        total += new * new
    if total <= own.group * own.group:
        memset(b, 0, count * sizeof(double))
        return
    for sweep in range(MOST_SWEEPS + 1):
        # Without a norm, b may lie where H is flat, and its best multiple would be rounding.
        if (own.group or size == 1) and not (
            rescale(own, z, b, g, count) if sweep else simd.dot(z, b, count) > 0
        ):
            start_from_gradient(own, block, size, tasks, z, b, g)
            if not rescale(own, z, b, g, count):
                memset(b, 0, count * sizeof(double))
                return
        if sweep and (size == 1 or moved <= 0.15 * most or sweep == MOST_SWEEPS):
            return
        ridge, moved = own.ridge + (own.group / sqrt(squares(b, count)) if own.group else 0), 0
        for j in range(size):
            diagonal = block[j * size + j]
            total = 1 / (diagonal + ridge) if diagonal > 0 else 0
            for task in range(tasks):
                place = task * size + j
                new = g[place] + diagonal * b[place]
                new = (soft_threshold(new, own.l1) if own.l1 else new) * total
                change, b[place] = new - b[place], new
                moved += diagonal * change * change
                for i in range(size):
                    g[task * size + i] -= change * block[j * size + i]
        most = max(most, moved)


cdef class Descent:
    cdef Images images
    cdef Structure structure
    cdef const double[::1] blocks
    cdef object order, units
    # A row for each problem, with each group's entries for all tasks together.
    cdef double[:, ::1] base, neg_gradients, coefs, entered
    cdef double[::1] deviations, inverse_tolerances, factors, work, mixed, mixed_image, change
    cdef double[:, :, ::1] iterates, moves, kept_images, overlaps
    cdef Py_ssize_t[::1] places, stored
    cdef Py_ssize_t problems, size

    def __init__(self, Images images, Structure structure, blocks, coefs, neg_gradients,
                 deviations):
        """`images` has a lane for each task of each problem, and `blocks` are its own. The
        `deviations` are the roots of H's diagonal."""
        self.images, self.structure, self.blocks = images, structure, blocks
        self.problems, tasks, p = coefs.shape
        members, starts = np.asarray(structure.members), np.asarray(structure.starts)
        order = members + p * np.arange(tasks)[:, None]
        if tasks > 1:
            groups = np.repeat(np.arange(structure.groups), np.diff(starts))
            order = order.ravel()[np.argsort(np.tile(groups, tasks), kind="stable")]
        self.order, self.size = order.ravel(), tasks * p
        self.places, self.units = self.order, np.asarray(structure.units)[self.order % p]
        self.factors, self.deviations = 1 / self.units, deviations[self.order % p] / self.units
        self.base = coefs.reshape(-1, self.size).take(self.order, axis=1) * self.units
        self.neg_gradients = neg_gradients.reshape(-1, self.size).take(self.order, 1) / self.units
        self.coefs, self.entered = np.array([self.base, self.base])
        self.work = np.empty((self.problems + 4) * tasks * structure.widest)
        self.iterates, self.moves = np.empty((2, self.problems, HISTORY, self.size))
        self.kept_images = np.empty((self.problems, HISTORY, tasks * images.length))
        self.overlaps = np.empty((self.problems, HISTORY, HISTORY))
        self.mixed, self.change = np.empty((2, self.size))
        self.mixed_image = np.empty(tasks * images.length)
        self.stored = np.zeros(self.problems, np.intp)

    def current(self):
        """The present coefficients, in the shape, order and units of those that were given."""
        out = np.empty((self.problems, self.size))
        out[:, self.order] = np.asarray(self.coefs) / self.units
        return out.reshape(self.problems, self.structure.tasks, -1)

    def run(self, const double[::1] alphas, tolerances, Py_ssize_t epochs):
        """Descend until no violation exceeds its column's tolerance, or what the images' precision
        allows. Returns whether that took no more than so many epochs."""
        cdef Py_ssize_t k, epoch, first = 0, last = self.problems
        cdef double[::1] worst = np.empty(self.problems), goals = np.full(self.problems, np.inf)
        self.inverse_tolerances = self.units / tolerances[self.order % len(tolerances)]
        self.stored[:] = 0
        with nogil:
            for epoch in range(epochs):
                for k in range(first, last):
                    if epoch:
                        self.mix(k, alphas[k])
                    self.entered[k, :], worst[k] = self.coefs[k], 0
                self.epoch(&alphas[0], first, last, &goals[0], &worst[0])
                for k in range(first, last if not epoch else first):
                    goals[k] = max(1.0, self.images.precision * worst[k])
                while first < last and not worst[first] > goals[first]:
                    first += 1
                while first < last and not worst[last - 1] > goals[last - 1]:
                    last -= 1
                if first == last:
                    break
        return first == last

    cdef void epoch(self, const double *alphas, Py_ssize_t first, Py_ssize_t last,
                    const double *goals, double *worst) noexcept nogil:
        cdef Py_ssize_t k, j, group, start, size, count, place, low, high
        cdef Py_ssize_t tasks = self.structure.tasks, most = tasks * self.structure.widest
        cdef (double *) g = &self.work[0], each = g + most, new = each + most, z = new + most
        cdef (double *) changes = z + most, own, b
        cdef const double *block = &self.blocks[0]
        cdef double ratio
        cdef Penalty penalty
        cdef bint is_zero
        for group in range(self.structure.groups):
            start = self.structure.starts[group]
            size = self.structure.starts[group + 1] - start
            count, place, low, high = size * tasks, start * tasks, last, first
            self.images.products(start, size, first * tasks, (last - first) * tasks,
                                 changes + first * count)
            for k in range(first, last):
                own, b, ratio = changes + k * count, &self.coefs[k, place], 0
                penalty = self.structure.at(alphas[k], group)
                for j in range(count):
                    g[j] = self.neg_gradients[k, place + j] - own[j] * self.factors[place + j]
                    own[j] = 0
                is_zero = not squares(b, count)
                if is_zero or worst[k] <= goals[k]:  # or else this epoch is not the last anyway
                    violations_of(penalty, b, g, count, each)
                    for j in range(count):
                        ratio = max(ratio, fabs(each[j]) * self.inverse_tolerances[place + j])
                    worst[k] = max(worst[k], ratio)
                if is_zero and ratio <= ENTERS:
                    continue
                memcpy(new, b, count * sizeof(double))
                if not penalty.bend:
                    group_step(penalty, block, size, tasks, new, g, z)
                elif block[0] > 0:
                    new[0] = concave_step(penalty, block[0], g[0] + block[0] * b[0], b[0])
                for j in range(count):
                    own[j], b[j] = (new[j] - b[j]) * self.factors[place + j], new[j]
                low, high = min(low, k), k + 1
            if low < high:
                self.images.add(start, size, low * tasks, (high - low) * tasks,
                                changes + low * count)
            block += size * size

    cdef double objective(self, Py_ssize_t k, double alpha, const double *coefs,
                          const double *images, double *rounding) noexcept nogil:
        cdef Py_ssize_t j, group, place, tasks = self.structure.tasks
        cdef Py_ssize_t length = self.images.length, p = self.size // tasks
        cdef double linear = 0, energy = 0, penalty = 0, change
        for j in range(self.size):
            change = coefs[j] - self.base[k, j]
            linear += change * self.neg_gradients[k, j]
            self.change[self.places[j]] = change * self.factors[j]
        for j in range(tasks):
            energy += self.images.energy(images + j * length, &self.change[j * p])
        for group in range(self.structure.groups):
            place = tasks * self.structure.starts[group]
            penalty += value_of(self.structure.at(alpha, group), coefs + place,
                                tasks * self.structure.starts[group + 1] - place)
        rounding[0] = 1e-14 * (penalty + fabs(linear)) + self.images.precision * energy
        return energy / 2 - linear + penalty

    cdef void mix(self, Py_ssize_t k, double alpha) noexcept nogil:
        """Record the last epoch, and go to the mixture of iterates whose moves cancel most."""
        cdef Py_ssize_t i, j, slot = self.stored[k] % HISTORY, tasks = self.structure.tasks
        cdef Py_ssize_t count = min(self.stored[k] + 1, HISTORY), length = self.images.length
        cdef double shares[HISTORY]
        cdef double rounding, plain
        cdef double *move = &self.moves[k, slot, 0]
        self.stored[k] += 1
        self.iterates[k, slot, :] = self.coefs[k]
        for j in range(self.size):
            move[j] = (self.coefs[k, j] - self.entered[k, j]) * self.deviations[j]
        for j in range(tasks):
            self.images.read(k * tasks + j, &self.kept_images[k, slot, j * length])
        for i in range(count):
            self.overlaps[k, i, slot] = simd.dot(move, &self.moves[k, i, 0], self.size)
            self.overlaps[k, slot, i] = self.overlaps[k, i, slot]
        if count < 2 or not mixture(&self.overlaps[k, 0, 0], count, shares):
            return
        combine(&self.iterates[k, 0, 0], self.size, count, slot, shares, &self.mixed[0])
        combine(&self.kept_images[k, 0, 0], tasks * length, count, slot, shares,
                &self.mixed_image[0])
        plain = self.objective(k, alpha, &self.coefs[k, 0], &self.kept_images[k, slot, 0],
                               &rounding)
        if self.objective(k, alpha, &self.mixed[0], &self.mixed_image[0], &rounding) <= (
            plain + rounding
        ):
            self.coefs[k, :] = self.mixed
            for j in range(tasks):
                self.images.write(k * tasks + j, &self.mixed_image[j * length])
