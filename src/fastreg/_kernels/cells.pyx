"""The Schur complement S that is left of several factors' normal equations without the largest.

The rows of each of that factor's levels are a group, and a cell is one or more of a group's rows
that share their other levels. Then xᵀSx is the weighted sum of squares, about each group's mean, of
the sum of x over a cell's levels.
"""
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from . cimport blas
from .simd cimport ABREAST, ahead_t, as_levels, level, levels_t, padded, simd

import numpy as np

from .aligned import abreast_zeros

cdef extern from *:
    int __builtin_ctzll(uint64_t) nogil

cdef enum:
    # A group with more than one in so many of the levels adds a whole row to a matrix product.
    DENSE_SHARE = 5
    # Up to this many columns, every group does.
    FEW = 48
    # The groups of one such product.
    BATCH = 64
    # The groups that are remembered, by their first and last levels, in case one comes again.
    RECENT = 16384
    # The groups that show whether merging repays its time.
    TRIED = 8192


cdef inline double weight_of(cells_t cells, Py_ssize_t k) noexcept nogil:
    return cells.weights[k] if cells.weights else 1


cdef inline bint alike(int[:, ::1] codes, double[::1] weights, Py_ssize_t start, Py_ssize_t stop,
                       Py_ssize_t other, Py_ssize_t other_stop) noexcept nogil:
    cdef Py_ssize_t k, f
    if stop - start != other_stop - other:
        return False
    for k in range(stop - start):
        for f in range(codes.shape[0]):
            if codes[f, start + k] != codes[f, other + k]:
                return False
        if weights[start + k] != weights[other + k]:
            return False
    return True


cdef inline Py_ssize_t take_bits(uint64_t *words, Py_ssize_t size, int *places) noexcept nogil:
    """List the bits that are set, in order, and clear them. Returns how many."""
    cdef Py_ssize_t k, count = 0
    for k in range(size):
        while words[k]:
            places[count] = 64 * k + __builtin_ctzll(words[k])
            words[k] &= words[k] - 1
            count += 1
    return count


cdef class Cells:
    def __init__(self, codes, Py_ssize_t low, Py_ssize_t levels, const double[::1] weights,
                 const Py_ssize_t[::1] starts):
        """Group g has the cells starts[g]:starts[g + 1]. `codes` has a row for each other factor,
        and their `levels` count from `low`. Weights of None are ones."""
        self.arrays, self.levels, self.size = (codes, weights, starts), levels, codes.shape[1]
        self.cells.groups, self.cells.starts = starts.shape[0] - 1, <const ptrdiff_t *>&starts[0]
        self.cells.levels = as_levels(codes, low)
        self.cells.weights = <double *>&weights[0] if weights is not None and self.size else NULL

    def merged(self, Py_ssize_t factors, Py_ssize_t levels):
        """The same S for the first few factors, which have so many levels, in fewer cells. A group
        of one cell adds nothing, and is left out. Groups that are alike become one. If the first
        groups shrink little, all stay as they are."""
        cdef Py_ssize_t g, f, k, row, begin, size = 0, groups = 0, step = self.size + 1
        cdef cells_t cells = self.cells
        codes_array, weights_array = np.empty((factors, step), np.int32), np.empty(step)
        starts_array = np.zeros(cells.groups + 1, np.intp)
        cdef int[:, ::1] codes = codes_array
        cdef double[::1] weights = weights_array
        cdef Py_ssize_t[::1] starts = starts_array
        cdef int[::1] latest = np.full(levels, -1, np.int32)  # the last cell with each level
        cdef int[::1] recent = np.zeros(RECENT, np.int32)
        cdef int[::1] repeats = np.empty(cells.groups, np.int32)
        with nogil:
            for g in range(cells.groups):
                begin = size
                if g == TRIED and 10 * size > 9 * cells.starts[g]:
                    with gil:
                        return Cells(self.arrays[0][:factors], cells.levels.low, levels,
                                     *self.arrays[1:])
                for row in range(cells.starts[g], cells.starts[g + 1]):
                    k = latest[level(cells.levels, 0, row)]
                    f = 0 if begin <= k < size else -1
                    while 0 <= f < factors and codes[f, k] == level(cells.levels, f, row):
                        f += 1
                    if f < factors:
                        k, size = size, size + 1
                        latest[level(cells.levels, 0, row)], weights[k] = k, 0
                        for f in range(factors):
                            codes[f, k] = level(cells.levels, f, row)
                    weights[k] += weight_of(cells, row)
                if size - begin < 2:
                    size = begin
                    continue
                k = (<Py_ssize_t>codes[0, begin] * 40502 + codes[0, size - 1]) % RECENT
                f = recent[k]
                if f < groups and alike(codes, weights, starts[f], starts[f + 1], begin, size):
                    size, repeats[f] = begin, repeats[f] + 1
                else:
                    recent[k], repeats[groups], starts[groups + 1] = groups, 1, size
                    groups += 1
            for g in range(groups):
                for k in range(starts[g], starts[g + 1] if repeats[g] > 1 else 0):
                    weights[k] *= repeats[g]
        return Cells(codes_array[:, :size], 0, levels, weights_array, starts_array[:groups + 1])

    def product(self, const double[:, ::1] x):
        """S @ x, for ABREAST columns."""
        result = abreast_zeros(self.levels)
        cdef double[:, ::1] out = result
        with nogil:
            simd.schur_product(self.cells, &x[0, 0], &out[0, 0])
        return result

    def eliminate(self, double[:, :] sums, const double[::1] inverse_totals):
        """Turn each group's ABREAST sums into means. Returns, for each level, minus the weighted
        sum of those means over its cells; and in one more row, the squares that they explain."""
        result = abreast_zeros(self.levels + 1)
        cdef double[:, ::1] out = result
        with nogil:
            simd.eliminate_groups(self.cells, &inverse_totals[0], &sums[0, 0],
                                  sums.strides[0] // sizeof(double), &out[0, 0],
                                  &out[self.levels, 0])
        return result

    def subtract_means(self, const double[:, ::1] x, double[:, :] values):
        """Take from each group's ABREAST values its weighted mean of x at its cells' levels."""
        with nogil:
            simd.subtract_means(self.cells, &x[0, 0], &values[0, 0],
                                values.strides[0] // sizeof(double))

    cdef Py_ssize_t distinct(self, Py_ssize_t group, Py_ssize_t first, Py_ssize_t last, int *places,
                             int *levels, double *weights) noexcept nogil:
        """List a group's distinct levels of the factors first:last, and their weights; return how
        many. `places` has an entry for each level, of any value from 0."""
        cdef Py_ssize_t k, f, own, count = 0
        cdef cells_t cells = self.cells
        for f in range(first, last):
            for k in range(cells.starts[group], cells.starts[group + 1]):
                own = level(cells.levels, f, k)
                if not (places[own] < count and levels[places[own]] == own):
                    places[own], levels[count], weights[count] = count, own, 0
                    count += 1
                weights[places[own]] += weight_of(cells, k)
        return count

    def diagonal(self):
        """The diagonal of S. It is exactly zero for a level that shares no group with another."""
        cdef Py_ssize_t g, f, k, j, own
        cdef cells_t cells = self.cells
        cdef double total, per_total, weight, others
        result = np.zeros(self.levels)
        cdef double[::1] out = result, weights = result.copy()
        with nogil:
            for f in range(cells.levels.count):
                for g in range(cells.groups):
                    total = 0
                    for k in range(cells.starts[g], cells.starts[g + 1]):
                        weights[level(cells.levels, f, k)] += weight_of(cells, k)
                        total += weight_of(cells, k)
                    per_total = 1 / total if total > 0 else 0
                    for k in range(cells.starts[g], cells.starts[g + 1]):
                        own = level(cells.levels, f, k)
                        weight, weights[own] = weights[own], 0
                        others = total - weight
                        if weight > 8 * others:  # the subtraction has cancelled
                            others = 0
                            for j in range(cells.starts[g], cells.starts[g + 1]):
                                others += weight_of(cells, j) * (level(cells.levels, f, j) != own)
                        out[own] += weight * per_total * others
        return result

    def last_columns(self, Py_ssize_t first, Py_ssize_t split):
        """The columns of -S for the factors from `first` on, whose levels begin at `split`. Of
        their own rows, only the entries below the diagonal count."""
        cdef Py_ssize_t g, i, k, f, e, count, waiting = 0, m = self.levels - split, ld = padded(m)
        cdef cells_t cells = self.cells
        cdef levels_t own = cells.levels
        cdef double total, weight
        cdef double roots[BATCH]
        result = abreast_zeros(split + ld + BATCH, ld)
        cdef double[:, ::1] view = result
        cdef double *corner = &view[split, 0]
        cdef double *panel = corner + ld * ld
        cdef double *row
        cdef int[::1] places = np.empty(m, np.int32)
        cdef uint64_t[::1] met = np.zeros(m // 64 + 1, np.uint64)
        with nogil:
            for g in range(cells.groups):
                total, count, row = 0, m, panel + waiting * ld
                for k in range(cells.starts[g], cells.starts[g + 1]):
                    weight = weight_of(cells, k)
                    total += weight
                    for f in range(first, own.count):
                        i = level(own, f, k) - split
                        row[i] += weight
                        if m > FEW:
                            met[i >> 6] |= <uint64_t>1 << (i & 63)
                        for e in range(first, f):
                            corner[i * ld + level(own, e, k) - split] -= weight
                weight = 1 / total if total > 0 else 0
                for e in range(first):
                    simd.add_border(cells, g, e, first, split, row, weight, m, ld, &view[0, 0])
                if m > FEW:
                    count = take_bits(&met[0], met.shape[0], &places[0])
                if count * DENSE_SHARE > m:
                    roots[waiting] = sqrt(weight)
                    waiting += 1
                else:
                    for i in range(count - 1, -1, -1):
                        total, row[places[i]] = weight * row[places[i]], 0
                        for k in range(i):
                            corner[places[i] * ld + places[k]] += total * row[places[k]]
                if waiting == BATCH or (waiting and g == cells.groups - 1):
                    simd.scale(panel, waiting, ld, roots)
                    blas.add_gram(1, panel, waiting, m, ld, corner, ahead_t(NULL, 0))
                    memset(panel, 0, waiting * ld * sizeof(double))
                    waiting = 0
        return result[:self.levels, :m]


def complete_columns(double[:, :] columns, starts):
    """In place, from the sum of `last_columns` to those columns of S. Their factors' levels begin
    at `starts`, which ends with the number of levels."""
    cdef Py_ssize_t i, j, start, stop, split = starts[0]
    cdef double total
    for i in range(columns.shape[0]):
        for j in range(columns.shape[1] if i < split else i - split):
            columns[i, j] = -columns[i, j]
            if i >= split:
                columns[split + j, i - split] = columns[i, j]
    # The rows of a factor's own block add up to zero, which gives a diagonal that is exact.
    for start, stop in zip(starts, starts[1:]):
        for i in range(start, stop):
            total = columns[i, i - split] = 0
            for j in range(start, stop):
                total -= columns[i, j - split]
            columns[i, i - split] = total


def column_dots(const double[:, ::1] x, const double[:, ::1] y):
    """The product of each of x's ABREAST columns with y's."""
    result = np.empty(ABREAST)
    cdef double[::1] out = result
    simd.dot_abreast(&x[0, 0], &y[0, 0], x.shape[0], &out[0])
    return result


def add_columns(const double[::1] factors, const double[:, ::1] x, double[:, ::1] y):
    """y += factors * x, for ABREAST columns."""
    simd.axpy_abreast(&factors[0], &x[0, 0], &y[0, 0], x.shape[0])
