"""Factors as integer codes: counts, sums by level, singletons and connected components."""
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memset

from .rows cimport MAX_PANEL, Rows, aligned
from .simd cimport ABREAST, simd

import numpy as np

from . import abreast_zeros

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t


def extremes(const integer[::1] values):
    """The least and the largest."""
    cdef Py_ssize_t i
    cdef integer low = values[0], high = values[0]
    with nogil:
        for i in range(values.shape[0]):
            low, high = min(low, values[i]), max(high, values[i])
    return low, high


def counts(const integer[::1] values, int64_t low, Py_ssize_t size):
    """How often each of low, low + 1, ... occurs. No value is outside those."""
    cdef Py_ssize_t i
    result = np.zeros(size, np.int32)
    cdef int[::1] out = result
    with nogil:
        for i in range(values.shape[0]):
            out[values[i] - low] += 1
    return result


def look_up(const integer[::1] values, int64_t low, const int[::1] table, int[::1] out):
    """out = table[values - low]"""
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            out[i] = table[values[i] - low]


def level_sums(Rows rows, const int[:, ::1] codes, Py_ssize_t levels, const double[::1] factors,
               Py_ssize_t start, Py_ssize_t stop):
    """For each level, the sum of factor * [x - shift, 1] over its rows, padded with zeros.

    `codes` has a row for each of several factors, whose levels are numbered apart. Factors of None
    are ones.
    """
    cdef Py_ssize_t i, f, m, ld = rows.ld, height = max(min(4096 // ld, MAX_PANEL), 1)
    cdef double ones[MAX_PANEL]
    result = abreast_zeros(levels, ld)
    cdef double[:, ::1] out = result
    cdef double[::1] buffer = np.zeros(height * ld + 8)
    cdef double *panel = aligned(buffer)
    with nogil:
        for i in range(height):
            ones[i], panel[i * ld + rows.p] = 1, 1
        while start < stop:
            m = min(height, stop - start)
            rows.pack_range(start, m, &rows.shift[0], panel, ld)
            for f in range(codes.shape[0]):
                simd.add_to_levels(panel, m, ld, &codes[f, start],
                                   &ones[0] if factors is None else <double *> &factors[start],
                                   &out[0, 0])
            start += m
    return result


def sums(const int[:, ::1] codes, const double[::1] vector, const double[::1] weights,
         double shift, Py_ssize_t levels, Py_ssize_t start, Py_ssize_t stop):
    """The sum of weight * (vector - shift) over each level's rows. Weights of None are ones."""
    cdef Py_ssize_t i, f
    cdef double value
    cdef bint weighted = weights is not None
    result = np.zeros(levels)
    cdef double[::1] out = result
    with nogil:
        for i in range(start, stop):
            value = (vector[i] - shift) * weights[i] if weighted else vector[i] - shift
            for f in range(codes.shape[0]):
                out[codes[f, i]] += value
    return result


def subtract(const int[:, ::1] codes, const double[::1] effects, const double[::1] vector,
             double shift, double[::1] out, Py_ssize_t start, Py_ssize_t stop):
    """out = vector - shift - the effects of each row's levels"""
    cdef Py_ssize_t i, f
    cdef double value
    with nogil:
        for i in range(start, stop):
            value = vector[i] - shift
            for f in range(codes.shape[0]):
                value -= effects[codes[f, i]]
            out[i] = value


def transfer(const double[:, ::1] table, const int[:, ::1] source, const int[:, ::1] target,
             int low, Py_ssize_t levels, const double[::1] weights, Py_ssize_t start,
             Py_ssize_t stop):
    """For each of the `target` factors' levels, which count from `low`: minus the weighted sum over
    its rows of the table's rows for their `source` levels. The table is ABREAST wide."""
    cdef Py_ssize_t i, f, m
    cdef double ones[MAX_PANEL]
    cdef int codes[MAX_PANEL]
    result = abreast_zeros(levels)
    cdef double[:, ::1] out = result, panel = abreast_zeros(MAX_PANEL)
    with nogil:
        for i in range(MAX_PANEL):
            ones[i] = 1
        while start < stop:
            m = min(MAX_PANEL, stop - start)
            memset(&panel[0, 0], 0, m * ABREAST * sizeof(double))
            for f in range(source.shape[0]):
                simd.subtract_levels(&table[0, 0], ABREAST, &source[f, start], m, ABREAST,
                                     &panel[0, 0], ABREAST)
            for f in range(target.shape[0]):
                for i in range(m):
                    codes[i] = target[f, start + i] - low
                simd.add_to_levels(&panel[0, 0], m, ABREAST, codes,
                                   &ones[0] if weights is None else <double *> &weights[start],
                                   &out[0, 0])
            start += m
    return result


def singletons(const int[:, ::1] codes, const int[::1] level_counts):
    """A mask of the rows that are alone in a level, or become so once others that are have gone."""
    cdef Py_ssize_t i, f, level, row, waiting = 0, n = codes.shape[1]
    result = np.zeros(n, bool)
    cdef unsigned char[::1] alone = result
    cdef int[::1] left = np.array(level_counts)
    # The exclusive or of a level's rows is its row, once it has only one.
    cdef int[::1] rows = np.zeros(left.shape[0], np.int32), queue = np.empty_like(left)
    with nogil:
        for f in range(codes.shape[0]):
            for i in range(n):
                rows[codes[f, i]] ^= i
        for level in range(left.shape[0]):
            queue[waiting] = level
            waiting += left[level] == 1
        while waiting:
            waiting -= 1
            level = queue[waiting]
            if left[level] != 1:
                continue
            row = rows[level]
            alone[row] = True
            for f in range(codes.shape[0]):
                level = codes[f, row]
                left[level] -= 1
                rows[level] ^= row
                if left[level] == 1:
                    queue[waiting] = level
                    waiting += 1
    return result


cdef inline int root_of(int *parents, int node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def components(const int[::1] first, const int[::1] second, Py_ssize_t levels):
    """For two factors whose levels are numbered apart: the connected component of each level, or -1
    for one of neither; and for each component, the second factor's level in its first row."""
    cdef Py_ssize_t i, count = 0
    cdef int own, other
    result, anchors = np.full((2, levels), -1, np.int32)
    cdef int[::1] labels = result, anchor = anchors, parents = np.arange(levels, dtype=np.int32)
    # Each level of the first factor stands for the second's level in its first row.
    cdef int[::1] partners = np.full(levels, -1, np.int32), met = np.empty(levels, np.int32)
    cdef Py_ssize_t seen = 0
    with nogil:
        for i in range(first.shape[0]):
            other = partners[first[i]]
            if other < 0:
                partners[first[i]] = second[i]
                met[seen] = first[i]
                seen += 1
            elif parents[other] != parents[second[i]]:
                own, other = root_of(&parents[0], second[i]), root_of(&parents[0], other)
                parents[max(own, other)] = min(own, other)
        for i in range(seen):
            own = root_of(&parents[0], partners[met[i]])
            if labels[own] < 0:
                labels[own], anchor[count] = count, partners[met[i]]
                count += 1
            labels[met[i]] = labels[own]
        for i in range(levels):
            if partners[i] < 0:
                labels[i] = labels[root_of(&parents[0], i)]
    return result, anchors[:count]


def is_nested(const int[::1] inner, const int[::1] outer, Py_ssize_t levels):
    """Whether all rows of each of the `inner` factor's levels share their `outer` one."""
    cdef Py_ssize_t i
    cdef int[::1] owners = np.full(levels, -1, np.int32)
    cdef bint nested = True
    with nogil:
        for i in range(inner.shape[0]):
            if owners[inner[i]] != outer[i]:
                if owners[inner[i]] >= 0:
                    nested = False
                    break
                owners[inner[i]] = outer[i]
    return nested


def grouped_order(const int[::1] codes, int low, const Py_ssize_t[::1] starts):
    """The rows in the order of their codes, which count from `low` and begin at these `starts`."""
    cdef Py_ssize_t i
    result = np.empty(codes.shape[0], np.int32)
    cdef int[::1] order = result, places = np.array(starts, np.int32)
    with nogil:
        for i in range(codes.shape[0]):
            order[places[codes[i] - low]] = i
            places[codes[i] - low] += 1
    return result
