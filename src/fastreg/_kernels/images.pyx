"""Keep track of H δ, for a Hessian H and several changes δ of the coefficients, one in each lane.

An *image* is linear in its δ, and gives any entry of H δ. Methods take a group of columns: the
`size` members from the `first` on. Their arrays have a row of `size` for each of some lanes.
"""
from libc.string cimport memcpy, memset

from .simd cimport simd

import numpy as np


cdef class Images:
    def __init__(self, members, Py_ssize_t lanes, Py_ssize_t length):
        self.members, self.length, self.state = members, length, np.zeros((lanes, length))
        self.precision = 1e-14

    def blocks(self, Structure structure):
        """Each group's block of H, in the penalty's units, in turn. Lane 0 must be zero."""
        cdef Py_ssize_t i, j, group, first, size, done = 0
        result = np.empty(int((np.diff(structure.starts) ** 2).sum()))
        cdef double[::1] out = result
        with nogil:
            for group in range(structure.groups):
                first = structure.starts[group]
                size = structure.starts[group + 1] - first
                self.block(first, size, &out[done])
                for i in range(first, first + size):
                    for j in range(first, first + size):
                        out[done] *= structure.inverse_units[self.members[i]]
                        out[done] *= structure.inverse_units[self.members[j]]
                        done += 1
        return result

    cdef void products(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                       double *out) noexcept nogil:
        """The group's entries of H δ."""

    cdef void add(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                  const double *changes) noexcept nogil:
        """Add to the group's entries of δ."""

    cdef void block(self, Py_ssize_t first, Py_ssize_t size, double *out) noexcept nogil:
        """The group's block of H. It is asked for while every δ is zero."""

    cdef void read(self, Py_ssize_t lane, double *out) noexcept nogil:
        memcpy(out, &self.state[lane, 0], self.length * sizeof(double))

    cdef void write(self, Py_ssize_t lane, const double *image) noexcept nogil:
        memcpy(&self.state[lane, 0], image, self.length * sizeof(double))

    cdef double energy(self, const double *image, const double *change) noexcept nogil:
        """δᵀHδ, from an image that has been `read`, and its δ."""
        return simd.dot(image, change, self.length)


cdef class GramImages(Images):
    """The image is H δ itself."""

    cdef const double[:, :] gram

    def __init__(self, gram, members, Py_ssize_t lanes):
        """The rows of `gram` are contiguous."""
        super().__init__(members, lanes, len(gram))
        self.gram = gram

    cdef void products(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                       double *out) noexcept nogil:
        cdef Py_ssize_t a, j
        for a in range(lanes):
            for j in range(size):
                out[a * size + j] = self.state[lane + a, self.members[first + j]]

    cdef void add(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                  const double *changes) noexcept nogil:
        cdef Py_ssize_t a, j, count
        cdef const double *rows[8]
        cdef double factors[8]
        for a in range(lanes):
            count = 0
            for j in range(size):
                if changes[a * size + j]:
                    rows[count] = &self.gram[self.members[first + j], 0]
                    factors[count] = -changes[a * size + j]
                    count += 1
                if count == 8 or (count and j == size - 1):
                    simd.subtract_rows(rows, factors, count, &self.state[lane + a, 0], self.length)
                    count = 0

    cdef void block(self, Py_ssize_t first, Py_ssize_t size, double *out) noexcept nogil:
        cdef Py_ssize_t i, j
        for i in range(size):
            for j in range(size):
                out[i * size + j] = self.gram[self.members[first + i], self.members[first + j]]


cdef class SparseImages(Images):
    """H is XᵀX less mean · meanᵀ. The image is X δ, followed by mean · δ."""

    cdef const double[::1] data, mean
    cdef const Py_ssize_t[::1] indices, starts

    def __init__(self, data, indices, starts, mean, Py_ssize_t n, members, Py_ssize_t lanes):
        """`data`, `indices` and `starts` are the CSC arrays of X, which has n rows."""
        super().__init__(members, lanes, n + 1)
        self.data, self.indices, self.starts, self.mean = data, indices, starts, mean

    cdef void products(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                       double *out) noexcept nogil:
        cdef Py_ssize_t a, j, e, column
        cdef double total
        cdef const double *image
        for a in range(lanes):
            image = &self.state[lane + a, 0]
            for j in range(size):
                column = self.members[first + j]
                total = -self.mean[column] * image[self.length - 1]
                for e in range(self.starts[column], self.starts[column + 1]):
                    total += self.data[e] * image[self.indices[e]]
                out[a * size + j] = total

    cdef void add(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                  const double *changes) noexcept nogil:
        cdef Py_ssize_t a, j, e, column
        cdef double change
        cdef double *image
        for a in range(lanes):
            image = &self.state[lane + a, 0]
            for j in range(size):
                column, change = self.members[first + j], changes[a * size + j]
                image[self.length - 1] += change * self.mean[column]
                for e in range(self.starts[column], self.starts[column + (change != 0)]):
                    image[self.indices[e]] += change * self.data[e]

    cdef void block(self, Py_ssize_t first, Py_ssize_t size, double *out) noexcept nogil:
        cdef Py_ssize_t i, e, column
        cdef double one = 1
        for i in range(size):
            self.add(first + i, 1, 0, 1, &one)
            self.products(first, size, 0, 1, out + i * size)
            column, self.state[0, self.length - 1] = self.members[first + i], 0
            for e in range(self.starts[column], self.starts[column + 1]):
                self.state[0, self.indices[e]] = 0

    cdef double energy(self, const double *image, const double *change) noexcept nogil:
        cdef double offset = image[self.length - 1]
        return simd.dot(image, image, self.length - 1) - offset * offset


def round_columns(const double[:, ::1] columns, const Py_ssize_t[::1] members,
                  float[:, ::1] out, double[::1] lengths, const Py_ssize_t[::1] places):
    """At some places, write the norm of the column members[place] to `lengths`, and the column over
    its norm to `out`, padded with zeros."""
    cdef Py_ssize_t i, j, k, n = columns.shape[1]
    cdef double factor
    cdef const double *column
    cdef float *own
    with nogil:
        for k in range(places.shape[0]):
            j = places[k]
            column, own = &columns[members[j], 0], &out[j, 0]
            lengths[j] = simd.dot(column, column, n) ** 0.5
            factor = 1 / lengths[j] if lengths[j] else 0
            for i in range(n):
                own[i] = column[i] * factor
            memset(own + n, 0, (out.shape[1] - n) * sizeof(float))


cdef class SingleImages(Images):
    """H is XᵀX, and the image is X δ. Both are in single precision, which is enough for a δ that is
    a correction."""

    cdef const float[:, ::1] columns
    cdef const double[::1] lengths
    cdef float[:, ::1] singles
    cdef float[::1] factors
    cdef double unit

    def __init__(self, columns, lengths, members, singles, double unit, Py_ssize_t widest):
        """`columns` and `lengths` are from `round_columns`. `singles` has a row of zeros for each
        lane, as long as a column: a multiple of 16. `unit` is about the length of an image."""
        super().__init__(members, 0, columns.shape[1])
        self.columns, self.lengths, self.singles, self.unit = columns, lengths, singles, unit
        self.factors, self.precision = np.empty(len(singles) * widest, np.float32), 2e-6

    cdef void products(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                       double *out) noexcept nogil:
        cdef Py_ssize_t a, j
        simd.single_dots(&self.columns[first, 0], size, &self.singles[lane, 0], lanes, self.length,
                         out, size)
        for a in range(lanes):
            for j in range(size):
                out[a * size + j] *= self.unit * self.lengths[first + j]

    cdef void add(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                  const double *changes) noexcept nogil:
        cdef Py_ssize_t a, j
        cdef double inverse = 1 / self.unit
        for a in range(lanes):
            for j in range(size):
                self.factors[a * size + j] = (
                    changes[a * size + j] * self.lengths[first + j] * inverse
                )
        simd.single_axpys(&self.columns[first, 0], size, &self.factors[0], size,
                          &self.singles[lane, 0], lanes, self.length)

    cdef void block(self, Py_ssize_t first, Py_ssize_t size, double *out) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const float *own = &self.columns[first, 0]
        simd.single_dots(own, size, own, size, self.length, out, size)
        for i in range(size):
            for j in range(size):
                out[i * size + j] *= self.lengths[first + i] * self.lengths[first + j]
            # Rounding must not make the block of collinear columns indefinite.
            out[i * size + i] *= 1 + size * self.precision

    cdef void read(self, Py_ssize_t lane, double *out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const float *own = &self.singles[lane, 0]
        for i in range(self.length):
            out[i] = own[i]

    cdef void write(self, Py_ssize_t lane, const double *image) noexcept nogil:
        cdef Py_ssize_t i
        cdef float *own = &self.singles[lane, 0]
        for i in range(self.length):
            own[i] = image[i]

    cdef double energy(self, const double *image, const double *change) noexcept nogil:
        return simd.dot(image, image, self.length) * self.unit * self.unit
