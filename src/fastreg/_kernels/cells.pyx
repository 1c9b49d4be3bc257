"""The Schur complement S that is left of several factors' normal equations without the largest.

The rows of each of that factor's levels are a group, and a group's rows that share all their other
levels are a cell. Then xᵀSx is the weighted sum of squares, about each group's mean, of the sum of
x over a cell's levels. A group of one cell adds nothing, and is left out.
"""
from .simd cimport LEVELS_AHEAD, cells_t, simd

import numpy as np

from . import abreast_zeros

cdef enum:
    # A group with more than one in so many of all levels adds whole rows to a dense matrix.
    DENSE_SHARE = 12


cdef class Cells:
    def __init__(self, const int[:, :] codes, int low, Py_ssize_t levels,
                 const double[::1] weights, const int[::1] order, const Py_ssize_t[::1] starts,
                 Py_ssize_t first, Py_ssize_t last):
        """Those of the groups first:last, whose rows are order[starts[g]:starts[g + 1]].

        `codes` has a row for each other factor, and their `levels` count from `low`. Weights of
        None are ones.
        """
        cdef Py_ssize_t g, i, f, k, row, begin, size = 0, groups = 0, factors = codes.shape[0]
        cdef Py_ssize_t most = starts[last] - starts[first]
        cdef int *own
        self.starts = np.zeros(last - first + 1, np.intp)
        self.owners = np.empty(last - first + 1, np.int32)
        self.codes = np.empty((most + LEVELS_AHEAD + 1) * factors, np.int32)
        self.weights, self.levels = np.empty(most + 1), levels
        cdef int[::1] latest = np.full(levels, -1, np.int32)  # the last cell with each level
        with nogil:
            # Apart from the merging, whose branches would make these scattered reads take turns.
            for f in range(factors):
                for i in range(most):
                    self.codes[i * factors + f] = codes[f, order[starts[first] + i]] - low
            for i in range(most):
                self.weights[i] = 1 if weights is None else weights[order[starts[first] + i]]
            for g in range(first, last):
                begin = size
                for row in range(starts[g] - starts[first], starts[g + 1] - starts[first]):
                    own = &self.codes[row * factors]
                    k = latest[own[factors - 1]]
                    f = 0 if begin <= k < size else -1
                    while 0 <= f < factors and self.codes[k * factors + f] == own[f]:
                        f += 1
                    if f == factors:
                        self.weights[k] += self.weights[row]
                        continue
                    latest[own[factors - 1]] = size
                    for f in range(factors):
                        self.codes[size * factors + f] = own[f]
                    self.weights[size] = self.weights[row]
                    size += 1
                if size - begin < 2:
                    size = begin
                    continue
                self.pairs += <double>min((size - begin) * factors, levels) ** 2
                self.owners[groups] = g
                groups += 1
                self.starts[groups] = size
            self.codes[size * factors:(size + LEVELS_AHEAD + 1) * factors] = 0
        self.size = size
        self.cells = cells_t(groups, factors, <const ptrdiff_t *>&self.starts[0], &self.codes[0],
                             &self.weights[0])

    def product(self, const double[:, ::1] x):
        """S @ x, for ABREAST columns."""
        result = abreast_zeros(self.levels)
        cdef double[:, ::1] out = result
        with nogil:
            simd.schur_product(self.cells, &x[0, 0], &out[0, 0])
        return result

    cdef Py_ssize_t merged(self, Py_ssize_t group, Py_ssize_t first, Py_ssize_t last, int *places,
                           int *levels, double *weights) noexcept nogil:
        """List a group's distinct levels of the factors first:last, and their weights; return how
        many. `places` has an entry for each level, of any value from 0."""
        cdef Py_ssize_t k, f, count = 0
        cdef int level
        for f in range(first, last):
            for k in range(self.cells.starts[group], self.cells.starts[group + 1]):
                level = self.cells.codes[k * self.cells.factors + f]
                if places[level] < count and levels[places[level]] == level:
                    weights[places[level]] += self.cells.weights[k]
                else:
                    places[level], levels[count] = count, level
                    weights[count] = self.cells.weights[k]
                    count += 1
        return count

    def diagonal(self):
        """That of S. It is exactly zero for a level that no group shares with another."""
        cdef Py_ssize_t g, f, i, count
        cdef double total, per_total
        result = np.zeros(self.levels)
        cdef double[::1] out = result, weights = result.copy(), others = result.copy()
        cdef int[::1] places = np.zeros(self.levels, np.int32), levels = np.empty_like(places)
        with nogil:
            for g in range(self.cells.groups):
                for f in range(self.cells.factors):
                    count, total = self.merged(g, f, f + 1, &places[0], &levels[0], &weights[0]), 0
                    # The others' weight is summed from either side: a subtraction could cancel.
                    for i in range(count):
                        others[i] = total
                        total += weights[i]
                    per_total, total = 1 / total, 0
                    for i in range(count - 1, -1, -1):
                        out[levels[i]] += weights[i] * per_total * (others[i] + total)
                        total += weights[i]
        return result

    def dense(self):
        """The lower triangle of S, but for its diagonal."""
        cdef Py_ssize_t g, i, k, f, e, count, factors = self.cells.factors, m = self.levels
        cdef double total, share
        cdef const int *own
        result = np.zeros((m, m))
        cdef double[:, ::1] out = result
        cdef double[::1] weights = np.empty(m), spread = np.zeros(m)
        cdef int[::1] places = np.zeros(m, np.int32), levels = np.empty_like(places)
        with nogil:
            for g in range(self.cells.groups):
                total = 0
                for k in range(self.starts[g], self.starts[g + 1]):
                    total += self.weights[k]
                    own = &self.codes[k * factors]
                    for f in range(1, factors):
                        for e in range(f):
                            out[own[f], own[e]] += self.weights[k]
                count = self.merged(g, 0, factors, &places[0], &levels[0], &weights[0])
                if count * DENSE_SHARE > m:
                    for i in range(count):
                        spread[levels[i]] = weights[i]
                    for i in range(count):
                        simd.axpy(-weights[i] / total, &spread[0], &out[levels[i], 0], levels[i])
                    for i in range(count):
                        spread[levels[i]] = 0
                    continue
                for i in range(count):
                    share = weights[i] / total
                    for k in range(i):
                        e, f = max(levels[i], levels[k]), min(levels[i], levels[k])
                        out[e, f] -= share * weights[k]
        return result
