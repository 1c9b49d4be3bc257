"""The Schur complement S that is left of several factors' normal equations without the largest.

The rows of each of that factor's levels are a group, and a cell is one or more of a group's rows
that share their other levels. Then xᵀSx is the weighted sum of squares, about each group's mean, of
the sum of x over a cell's levels.
"""
from libc.math cimport sqrt
from libc.string cimport memset

from . cimport blas
from .simd cimport ABREAST, ahead_t, as_levels, level, levels_t, padded, simd

import numpy as np

from . import abreast_zeros

cdef enum:
    # A group with more than one in so many of the levels adds a whole row to a matrix product.
    DENSE_SHARE = 6
    # The groups of one such product.
    BATCH = 64
    # The groups that are remembered, by their first and last levels, in case one comes again.
    RECENT = 16384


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
        of one cell adds nothing, and is left out. Groups that are alike become one."""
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
                    weights[k] += cells.weights[row] if cells.weights else 1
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

    def spread(self, const double[:, :] values):
        """For each level, minus the weighted sum over its cells of their groups' ABREAST values."""
        result = abreast_zeros(self.levels)
        cdef double[:, ::1] out = result
        with nogil:
            simd.scatter_groups(self.cells, &values[0, 0], values.strides[0] // sizeof(double),
                                ABREAST, &out[0, 0])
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
                weights[places[own]] += cells.weights[k] if cells.weights else 1
        return count

    def diagonal(self):
        """The diagonal of S. It is exactly zero for a level that shares no group with another."""
        cdef Py_ssize_t g, f, i, count
        cdef double total, per_total
        result = np.zeros(self.levels)
        cdef double[::1] out = result, weights = np.empty(self.levels), others = result.copy()
        cdef int[::1] places = np.zeros(self.levels, np.int32), levels = np.empty_like(places)
        with nogil:
            for g in range(self.cells.groups):
                for f in range(self.cells.levels.count):
                    count = self.distinct(g, f, f + 1, &places[0], &levels[0], &weights[0])
                    # The others' weight is summed from either side: a subtraction could cancel.
                    total = 0
                    for i in range(count):
                        others[i] = total
                        total += weights[i]
                    per_total, total = 1 / total, 0
                    for i in range(count - 1, -1, -1):
                        out[levels[i]] += weights[i] * per_total * (others[i] + total)
                        total += weights[i]
        return result

    def last_columns(self, Py_ssize_t first, Py_ssize_t split):
        """The columns of S for the factors from `first` on, whose levels begin at `split`. Of their
        own rows, only the entries below the diagonal count."""
        cdef Py_ssize_t g, i, k, f, e, count, waiting = 0, m = self.levels - split, ld = padded(m)
        cdef cells_t cells = self.cells, batch = self.cells
        cdef levels_t own = cells.levels
        cdef double total, weight
        cdef double totals[BATCH]
        result, products = abreast_zeros(self.levels, ld), abreast_zeros(ld, ld)
        cdef double[:, ::1] out_view = result, gram = products, panel = abreast_zeros(BATCH, ld)
        cdef double *out = &out_view[0, 0]
        cdef double *row
        cdef double[::1] weights = np.empty(m)
        cdef int[::1] places = np.zeros(self.levels, np.int32), levels = np.empty(m, np.int32)
        batch.levels.count = first
        with nogil:
            for g in range(cells.groups):
                total, row = 0, &panel[waiting, 0]
                for k in range(cells.starts[g], cells.starts[g + 1]):
                    weight = cells.weights[k] if cells.weights else 1
                    total += weight
                    for f in range(first, own.count):
                        i = level(own, f, k) - split
                        row[i] += weight
                        for e in range(first):
                            out[level(own, e, k) * ld + i] += weight
                        for e in range(first, f):
                            out[(split + i) * ld + level(own, e, k) - split] += weight
                count = (cells.starts[g + 1] - cells.starts[g]) * own.count
                if first or count * DENSE_SHARE > m:
                    totals[waiting] = sqrt(1 / total) if total > 0 else 0
                    waiting += 1
                else:
                    count = self.distinct(g, 0, own.count, &places[0], &levels[0], &weights[0])
                    for i in range(count):
                        row[levels[i]] = 0
                        for k in range(i):
                            e, f = max(levels[i], levels[k]), min(levels[i], levels[k])
                            gram[e, f] += weights[i] * weights[k] / total
                if waiting == BATCH or (waiting and g == cells.groups - 1):
                    simd.scale(&panel[0, 0], waiting, ld, totals)
                    blas.add_gram(1, &panel[0, 0], waiting, m, ld, &gram[0, 0], ahead_t(NULL, 0))
                    if first:  # then the batch is of consecutive groups
                        simd.scale(&panel[0, 0], waiting, ld, totals)
                        batch.groups, batch.starts = waiting, cells.starts + g + 1 - waiting
                        simd.scatter_groups(batch, &panel[0, 0], ld, ld, out)
                    memset(&panel[0, 0], 0, waiting * ld * sizeof(double))
                    waiting = 0
        result[split:] -= products[:m]
        return result[:, :m]
