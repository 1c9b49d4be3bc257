"""The simplex method with long steps, for a sum of hinges plus a quadratic.

It minimises  x'Mx/2 - c'x + sum_h max(low_h r_h, high_h r_h),  where r_h = y_h - a_h'x and the
normal a_h is a row of a matrix or of the identity.

`edges` holds as many directions as x has entries. Each hinge of the basis is on its kink and owns
one, which lowers its residual at unit rate and leaves the others of the basis where they are. The
rest leave the whole basis alone: the CURVED ones are orthonormal in M, and the others are IDLE. A
step follows Newton's direction among the curved edges, or else the steepest edge, past as many
kinks as is downhill. If it ends on one, that hinge takes the edge; if not, the edge becomes curved.

After Barrodale and Roberts (1973) for the long steps, Goldfarb and Reid (1977) for the steepest
edge, and Beale (1959) for the quadratic.
"""
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .rows cimport aligned
from .simd cimport padded, simd, source

import numpy as np

cpdef enum:
    IDLE = -1
    CURVED = -2

cdef enum:
    NONE = -1
    # So many edges are updated together, while they are in cache.
    BAND = 8
    # A column with at most one nonzero in this many rows is quicker to use as a list.
    SPARSE = 8

# A rate below this share of its edge's length is rounding. A slide, which gains nothing, asks for
# a rate that keeps the basis well conditioned.
cdef double LEAST_RATE = 1e-15, LEAST_SLIDING_RATE = 1e-7
# A far move costs digits, so its slope must be this many times the noise.
cdef double CLEAR = 1e3
# A direction is mended if it moves the basis by this share of its size for each column.
cdef double DRIFT = 2e-15
# The update of an edge's squared length loses what is below this share of its summands.
cdef double CANCELLED = 1e-12


cdef aligned_zeros(Py_ssize_t height, Py_ssize_t ld):
    """A matrix of zeros that starts on a cache line."""
    memory = np.zeros(height * ld + 8)
    cdef double[::1] view = memory
    cdef Py_ssize_t start = aligned(view) - &view[0]
    return memory[start:start + height * ld].reshape(height, ld)


cdef panel_of(matrix):
    """A copy of a matrix with its rows padded, as the vector loops need it."""
    panel = aligned_zeros(len(matrix), padded(matrix.shape[1]))
    panel[:, :matrix.shape[1]] = matrix
    return panel


cdef class Columns:
    """A matrix by columns, each of them dense or a list of its nonzeros."""

    cdef Py_ssize_t m, q
    cdef Py_ssize_t work  # the time of a product, in dense entries
    cdef Py_ssize_t[::1] place, starts  # in `dense`, or NONE; in `indices` and `values`
    cdef double[:, ::1] dense
    cdef int32_t[::1] indices
    cdef double[::1] values, factors
    cdef size_t[::1] addresses

    def __init__(self, matrix):
        cdef const double[:, ::1] rows = matrix
        cdef Py_ssize_t i, j, k, band, first
        self.m, self.q = matrix.shape
        nonzero = matrix != 0
        counts = np.add.reduce(nonzero, axis=0, dtype=np.int32)
        is_dense = SPARSE * counts > self.m
        cdef const Py_ssize_t[::1] chosen = np.flatnonzero(is_dense)
        self.place = np.where(is_dense, np.cumsum(is_dense) - 1, NONE)
        self.starts = np.append(0, np.cumsum(counts * ~is_dense))
        self.work = len(chosen) * self.m + SPARSE * self.starts[self.q]
        self.dense = aligned_zeros(len(chosen), padded(self.m) | 8)  # an odd number of cache lines
        self.indices = np.empty(self.starts[self.q], np.int32)
        self.values, self.factors = np.empty(self.starts[self.q]), np.empty(self.q)
        self.addresses = np.empty(self.q, np.uintp)
        cdef const Py_ssize_t[::1] listed = np.flatnonzero(nonzero & ~is_dense)
        cdef Py_ssize_t[::1] ends = self.starts.copy()
        with nogil:
            for band in range((self.m + BAND - 1) // BAND):
                first = band * BAND
                for k in range(chosen.shape[0]):
                    for i in range(first, min(first + BAND, self.m)):
                        self.dense[k, i] = rows[i, chosen[k]]
            for k in range(listed.shape[0]):
                i, j = listed[k] // self.q, listed[k] % self.q
                self.indices[ends[j]], self.values[ends[j]] = i, rows[i, j]
                ends[j] += 1

    cdef void multiply(self, const double *vector, double *out) noexcept nogil:
        cdef Py_ssize_t j, k, count = 0
        cdef double factor
        memset(out, 0, self.m * sizeof(double))
        for j in range(self.q):
            factor = vector[j]
            if factor == 0:
                continue
            for k in range(self.starts[j], self.starts[j + 1]):
                out[self.indices[k]] += factor * self.values[k]
            if self.place[j] != NONE:
                self.addresses[count] = <size_t>&self.dense[self.place[j], 0]
                self.factors[count] = -factor
                count += 1
        simd.subtract_rows(<source *>&self.addresses[0], &self.factors[0], count, out, self.m)


cdef struct Kink:
    double length  # of the step that reaches it
    double jump  # in the slope there
    Py_ssize_t hinge


cdef inline void push(Kink *heap, Py_ssize_t size, Kink kink) noexcept nogil:
    """Add to a heap of `size` kinks, whose first is the furthest."""
    while size and heap[(size - 1) >> 1].length < kink.length:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = kink


cdef inline void pop(Kink *heap, Py_ssize_t size) noexcept nogil:
    """Drop the furthest of a heap, which leaves `size` kinks."""
    cdef Py_ssize_t hole = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1].length > heap[child].length
        if heap[child].length <= heap[size].length:
            break
        heap[hole], hole, child = heap[child], child, 2 * child + 1
    heap[hole] = heap[size]


cdef class Simplex:
    """The method on a `HingeProgram`. `metric` measures the edges' lengths."""

    cdef Py_ssize_t m, q, ld, n_hinges
    cdef const double[:, ::1] rows
    cdef Columns columns
    cdef const Py_ssize_t[::1] normals
    cdef const double[::1] low, high, nudges
    cdef double[:, ::1] quadratic, metric
    cdef double[::1] squared_noise, tilt
    cdef bint has_quadratic, is_sample
    cdef double radius
    cdef Py_ssize_t slides_left
    cdef readonly Py_ssize_t steps, step_work  # those taken; the time of one, in dense entries

    # The state, which `restart` is given.
    cdef double[::1] x, residuals, sides, ray, neg_gradient, squared_lengths, slopes
    cdef double[:, ::1] edges
    cdef Py_ssize_t[::1] owners
    cdef unsigned char[::1] blocked

    # The step being taken.
    cdef double[::1] direction, image, normal, rates, products, scores, ratios, overlaps
    cdef double size, descent, curvature, length
    cdef object heap_memory
    cdef Kink *heap
    cdef Py_ssize_t passed
    cdef size_t[::1] addresses
    cdef double[::1] factors

    def __init__(self, program, nudges, metric):
        self.rows, self.normals, self.nudges = program.rows, program.normals, nudges
        self.low, self.high, self.radius = program.low, program.high, program.radius
        self.m, self.q = program.rows.shape
        self.ld, self.n_hinges = padded(self.q), len(program.normals)
        self.columns, self.metric = Columns(program.rows), panel_of(metric)
        self.has_quadratic, self.is_sample = program.quadratic is not None, program.is_sample
        if self.has_quadratic:
            self.quadratic = panel_of(program.quadratic)
        self.squared_noise, self.tilt = panel_of(np.array([program.noise ** 2, program.tilt]))
        self.step_work = (self.columns.work + 8 * self.n_hinges
                          + (7 if self.has_quadratic else 4) * self.q * self.q)
        self.slides_left = 10 * self.q if program.tilt.any() else 0
        (self.direction, self.image, self.normal, self.slopes, self.scores, self.ratios,
         self.overlaps, self.factors) = aligned_zeros(8, self.ld)
        self.addresses = np.empty(self.q, np.uintp)
        self.rates, self.products = np.empty(self.n_hinges), np.empty(self.m + self.q)
        self.heap_memory = np.empty((self.n_hinges + 1, 3))
        cdef double[:, ::1] memory = self.heap_memory
        self.heap = <Kink *>&memory[0, 0]

    def restart(self, x, residuals, sides, ray, owners, edges, squared_lengths, neg_gradient):
        """Take up a state, and return a copy of the edges. That copy and the first five arrays are
        kept up to date.

        `sides` is each residual's sign, and 0 in the basis; `neg_gradient` leaves the basis out.
        `ray` sums the directions along which the objective fell without end.
        """
        self.x, self.residuals, self.sides, self.ray, self.owners = x, residuals, sides, ray, owners
        self.edges = panel = panel_of(edges)
        vectors = np.array([squared_lengths, neg_gradient])
        self.squared_lengths, self.neg_gradient = panel_of(vectors)
        self.blocked = np.zeros(self.q, np.uint8)
        self.multiply_edges(&self.neg_gradient[0], &self.slopes[0])
        return panel[:, :self.q]

    def run(self, Py_ssize_t most):
        """Try up to `most` steps; return whether none is left to take."""
        cdef bint going = True
        with nogil:
            while going and most:
                going, most = self.step(), most - 1
        return not going

    cdef bint step(self) noexcept nogil:
        cdef Py_ssize_t edge = self.newton_edge(), hinge
        cdef bint sliding = False, too_far, held_by_row
        if edge == NONE:
            edge = self.steepest_edge()
        if edge == NONE and self.slides_left:
            edge, sliding = self.flat_edge(), True
            self.slides_left -= 1
        if edge == NONE:
            return False
        cdef double sign = copysign(1, self.descent)
        self.aim(edge, sign)
        cdef double noise = self.noise(&self.direction[0])
        self.descent = simd.dot(&self.direction[0], &self.neg_gradient[0], self.ld)
        self.descent = noise if sliding else self.descent + sign * self.leaving_dual(edge, sign)
        if self.descent < 0.75 * noise:  # conjugation has shown it to be rounding
            self.blocked[edge] = True
            return True
        hinge = self.search(noise / 2, self.size * (LEAST_SLIDING_RATE if sliding else LEAST_RATE))
        too_far = self.length * self.size > self.radius
        held_by_row = hinge != NONE and self.normals[hinge] < self.m
        if (sliding and hinge == NONE) or (too_far and self.descent < CLEAR * noise):
            self.blocked[edge] = True
        elif self.length == INFINITY or (too_far and self.is_sample and not held_by_row):
            self.blocked[edge] = True
            simd.axpy(1 / self.size, &self.direction[0], &self.ray[0], self.q)
        else:
            self.advance(edge, sign)
            if hinge == NONE:
                self.curve(edge)
            else:
                self.pivot(edge, hinge)
        return True

    # Choosing an edge. Each of these leaves in `descent` how fast the objective falls along it,
    # with the sign of the way to go.

    cdef Py_ssize_t newton_edge(self) noexcept nogil:
        """Reflect the curved edges so that one is Newton's direction, unless that is rounding."""
        cdef Py_ssize_t j, edge = NONE
        cdef double squares = 0, size
        if not self.has_quadratic:
            return NONE
        for j in range(self.q):
            self.ratios[j] = self.slopes[j] if self.is_curved(j) else 0
            squares += self.ratios[j] * self.ratios[j]
            if edge == NONE and self.is_curved(j) and fabs(self.slopes[j]) > self.edge_noise(j):
                edge = j
        if edge != NONE:
            size = copysign(sqrt(squares), self.ratios[edge])
            self.ratios[edge] += size
            self.mix_curved(1 / (size * self.ratios[edge]))
            self.multiply_edges(&self.neg_gradient[0], &self.slopes[0])
            self.descent = -size
        return edge

    cdef Py_ssize_t steepest_edge(self) noexcept nogil:
        """The edge that descends most for its length, of those that do so beyond rounding."""
        cdef Py_ssize_t j
        cdef double descent
        for j in range(self.q):
            descent = max(self.descent_along(j, 1), self.descent_along(j, -1), 0.0)
            self.scores[j] = descent * descent / self.squared_lengths[j]
        while True:
            j = self.take_best()
            if j == NONE:
                return NONE
            descent = self.descent_along(j, 1)
            self.descent = descent if descent > 0 else -self.descent_along(j, -1)
            if fabs(self.descent) > self.edge_noise(j):
                return j

    cdef Py_ssize_t flat_edge(self) noexcept nogil:
        """An edge along which the objective is constant and the `tilt` falls."""
        cdef Py_ssize_t j
        self.multiply_edges(&self.tilt[0], &self.ratios[0])
        for j in range(self.q):
            self.scores[j] = 0
            if self.descent_along(j, -copysign(1, self.ratios[j])) >= -self.edge_noise(j):
                self.scores[j] = self.ratios[j] * self.ratios[j] / self.squared_lengths[j]
        j = self.take_best()
        if j != NONE:
            self.descent = -self.ratios[j]
        return j

    cdef Py_ssize_t take_best(self) noexcept nogil:
        """The open edge of the highest positive score, which is then cleared."""
        cdef Py_ssize_t j, best = NONE
        cdef double highest = 0
        for j in range(self.q):
            if self.scores[j] > highest and self.owners[j] != CURVED and not self.blocked[j]:
                best, highest = j, self.scores[j]
        if best != NONE:
            self.scores[best] = 0
        return best

    cdef inline bint is_curved(self, Py_ssize_t edge) noexcept nogil:
        return self.owners[edge] == CURVED and not self.blocked[edge]

    cdef inline double descent_along(self, Py_ssize_t edge, double sign) noexcept nogil:
        """How fast the objective falls along the edge times `sign`."""
        return sign * (self.slopes[edge] + self.leaving_dual(edge, sign))

    cdef inline double leaving_dual(self, Py_ssize_t edge, double sign) noexcept nogil:
        return 0 if self.owners[edge] < 0 else self.dual(self.owners[edge], -sign)

    cdef inline double noise(self, const double *direction) noexcept nogil:
        """The rounding in the slope along a direction."""
        cdef double squares
        simd.multiply(direction, 1, self.ld, &self.squared_noise[0], True, &squares)
        return sqrt(squares)

    cdef inline double edge_noise(self, Py_ssize_t edge) noexcept nogil:
        return self.noise(&self.edges[edge, 0])

    # Following it

    cdef void aim(self, Py_ssize_t edge, double sign) noexcept nogil:
        """Set the `direction`, conjugate to the other curved edges; its `size`, its `image` under
        M, its `curvature`, and the `rates` at which it lowers the residuals."""
        cdef Py_ssize_t j
        cdef double *direction = &self.direction[0]
        for j in range(self.q):
            direction[j] = sign * self.edges[edge, j]
        if self.has_quadratic and self.owners[edge] != CURVED:
            self.combine(self.quadratic, direction, &self.image[0])
            for j in range(self.q):
                if self.owners[j] == CURVED:
                    simd.axpy(-simd.dot(&self.edges[j, 0], &self.image[0], self.ld),
                              &self.edges[j, 0], direction, self.ld)
        self.size = sqrt(simd.dot(direction, direction, self.ld))
        self.find_rates()
        # Each edge is made from others, so their rounding would grow unless it were taken out.
        for j in range(self.q):
            self.ratios[j] = self.rates[self.owners[j]] if self.owners[j] >= 0 and j != edge else 0
        if sqrt(simd.dot(&self.ratios[0], &self.ratios[0], self.q)) > DRIFT * self.q * self.size:
            self.combine(self.edges, &self.ratios[0], &self.image[0])
            simd.axpy(-1, &self.image[0], direction, self.ld)
            self.find_rates()
        if self.has_quadratic:
            self.combine(self.quadratic, direction, &self.image[0])
            self.curvature = max(simd.dot(direction, &self.image[0], self.ld), 0.0)

    cdef void find_rates(self) noexcept nogil:
        cdef Py_ssize_t h
        cdef double *rates = &self.rates[0]
        cdef double *products = &self.products[0]
        cdef const Py_ssize_t *normals = &self.normals[0]
        self.columns.multiply(&self.direction[0], products)
        memcpy(products + self.m, &self.direction[0], self.q * sizeof(double))
        for h in range(self.n_hinges):
            rates[h] = products[normals[h]]

    cdef Py_ssize_t search(self, double noise, double least_rate) noexcept nogil:
        """Find the `length` of the best step, and return the hinge on whose kink it ends, if any.
        The kinks that it has `passed` are left in the heap."""
        cdef Py_ssize_t h, size = 0
        cdef double rate, total = 0, curvature = self.curvature, enough = self.descent - noise
        cdef double limit = min(self.descent / curvature, 1e300) if curvature > 0 else 1e300
        cdef double *residuals = &self.residuals[0]
        cdef const double *rates = &self.rates[0]
        cdef const double *sides = &self.sides[0]
        cdef Kink *heap = self.heap
        cdef Kink kink
        for h in range(self.n_hinges):
            if sides[h] * (residuals[h] - limit * rates[h]) >= 0:
                continue
            rate = sides[h] * rates[h]
            if rate <= least_rate:
                continue
            if sides[h] * residuals[h] <= 0:  # steps of no length could go round in a circle
                residuals[h] = sides[h] * self.nudges[h]
            kink.length, kink.hinge = residuals[h] / rates[h], h
            if kink.length >= limit:
                continue
            # The cap keeps a huge jump from leaving its rounding in the total.
            kink.jump = min(rate * (self.high[h] - self.low[h]), 2 * self.descent)
            push(heap, size, kink)
            size, total = size + 1, total + kink.jump
            while size and total - heap[0].jump + curvature * heap[0].length >= enough:
                size, total, limit = size - 1, total - heap[0].jump, heap[0].length
                pop(heap, size)
            if size and total + curvature * heap[0].length >= enough:
                limit = heap[0].length
        if size and total + curvature * heap[0].length >= enough:
            h, self.length, self.passed = heap[0].hinge, heap[0].length, size - 1
            pop(heap, size - 1)
            return h
        self.passed = size
        self.length = min((self.descent - total) / curvature, limit) if curvature > 0 else INFINITY
        return NONE

    cdef void advance(self, Py_ssize_t edge, double sign) noexcept nogil:
        """Take the step: the edge's owner leaves its kink, and the hinges passed change side."""
        cdef Py_ssize_t j, k, hinge
        self.steps += 1
        simd.axpy(self.length, &self.direction[0], &self.x[0], self.q)
        simd.axpy(-self.length, &self.rates[0], &self.residuals[0], self.n_hinges)
        if self.has_quadratic:
            simd.axpy(-self.length, &self.image[0], &self.neg_gradient[0], self.q)
        if self.owners[edge] >= 0:
            self.set_side(self.owners[edge], -sign)
        for k in range(self.passed):
            hinge = self.heap[k].hinge
            self.set_side(hinge, -self.sides[hinge])
        for j in range(self.q):
            if j != edge and self.owners[j] >= 0:
                self.residuals[self.owners[j]] = 0

    cdef void set_side(self, Py_ssize_t hinge, double side) noexcept nogil:
        cdef double change = self.dual(hinge, side) - self.dual(hinge, self.sides[hinge])
        self.add_normal(hinge, change, &self.neg_gradient[0])
        self.sides[hinge] = side

    cdef inline double dual(self, Py_ssize_t hinge, double side) noexcept nogil:
        return self.high[hinge] if side > 0 else self.low[hinge] if side < 0 else 0.0

    cdef void add_normal(self, Py_ssize_t hinge, double factor, double *out) noexcept nogil:
        cdef Py_ssize_t row = self.normals[hinge]
        if row < self.m:
            simd.axpy(factor, &self.rows[row, 0], out, self.q)
        else:
            out[row - self.m] += factor

    # Updating the edges

    cdef void curve(self, Py_ssize_t edge) noexcept nogil:
        """Make the direction a curved edge."""
        cdef Py_ssize_t j
        cdef double scale = 1 / sqrt(self.curvature)
        for j in range(self.q):
            self.edges[edge, j] = scale * self.direction[j]
        self.owners[edge] = CURVED
        self.multiply_edges(&self.neg_gradient[0], &self.slopes[0])

    cdef void pivot(self, Py_ssize_t edge, Py_ssize_t hinge) noexcept nogil:
        """Give the edge to the hinge, and turn the others so that they leave it on its kink."""
        cdef Py_ssize_t j, band, first, count, ld = self.ld
        cdef double ratio, added, rate = self.rates[hinge]
        cdef double *direction = &self.direction[0]
        self.set_side(hinge, 0)
        self.owners[edge], self.residuals[hinge] = hinge, 0
        memset(&self.normal[0], 0, ld * sizeof(double))
        self.add_normal(hinge, 1, &self.normal[0])
        for j in range(self.q):
            direction[j] /= rate  # not times a reciprocal: a unit normal must get exactly 1
            self.edges[edge, j] = direction[j]
        self.combine(self.metric, direction, &self.image[0])
        cdef double squared_length = max(simd.dot(direction, &self.image[0], ld), 1e-300)
        self.squared_lengths[edge] = squared_length
        for band in range((self.q + BAND - 1) // BAND):
            first = band * BAND
            count = min(BAND, self.q - first)
            simd.multiply(&self.edges[first, 0], count, ld, &self.normal[0], False,
                          &self.ratios[first])
            simd.multiply(&self.edges[first, 0], count, ld, &self.image[0], False,
                          &self.overlaps[first])
            for j in range(first, first + count):
                ratio = self.ratios[j]
                if j != edge and ratio != 0:
                    simd.axpy(-ratio, direction, &self.edges[j, 0], ld)
                    added = self.squared_lengths[j] + ratio * ratio * squared_length
                    self.squared_lengths[j] = max(added - 2 * ratio * self.overlaps[j],
                                                  CANCELLED * added)
            simd.multiply(&self.edges[first, 0], count, ld, &self.neg_gradient[0], False,
                          &self.slopes[first])
        if self.curvature > 0:
            self.renormalise(self.curvature / (rate * rate))

    cdef void renormalise(self, double curvature) noexcept nogil:
        """Make the curved edges orthonormal again, after each has lost its share in `ratios` of a
        direction that was conjugate to them and had this curvature."""
        cdef Py_ssize_t j
        cdef double root, squares = 0
        for j in range(self.q):
            self.ratios[j] *= self.owners[j] == CURVED
            squares += self.ratios[j] * self.ratios[j]
        if squares > 0:
            root = sqrt(1 + curvature * squares)
            self.mix_curved(curvature / (root * (1 + root)))
            self.multiply_edges(&self.neg_gradient[0], &self.slopes[0])

    cdef void mix_curved(self, double factor) noexcept nogil:
        """edges -= factor * w w' edges, where w is `ratios`."""
        cdef Py_ssize_t j
        self.combine(self.edges, &self.ratios[0], &self.image[0])
        for j in range(self.q):
            if self.ratios[j] != 0:
                simd.axpy(-factor * self.ratios[j], &self.image[0], &self.edges[j, 0], self.ld)

    cdef void multiply_edges(self, const double *vector, double *out) noexcept nogil:
        simd.multiply(&self.edges[0, 0], self.q, self.ld, vector, False, out)

    cdef void combine(self, double[:, ::1] matrix, const double *vector,
                      double *out) noexcept nogil:
        """out = vector @ matrix, which skips the vector's zeros."""
        cdef Py_ssize_t j, count = 0
        for j in range(self.q):
            self.addresses[count], self.factors[count] = <size_t>&matrix[j, 0], -vector[j]
            count += vector[j] != 0
        memset(out, 0, self.ld * sizeof(double))
        simd.subtract_rows(<source *>&self.addresses[0], &self.factors[0], count, out, self.ld)
