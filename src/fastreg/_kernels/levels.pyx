"""Factors as integer codes: counts, sums by level, singletons and connected components."""
from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from . cimport blas
from .rows cimport MAX_PANEL, Rows, aligned
from .simd cimport STRIP, ahead_t, as_levels, level, levels_t, simd

import numpy as np

from .aligned import abreast_zeros

cdef extern from *:
    void __builtin_prefetch(const void *) nogil

cdef enum:
    # The rows that a vector loop reads before what it found is looked at.
    RUN = 1024
    # A place in memory is fetched this many rows before it is written.
    AHEAD = 32

ctypedef fused item:
    int
    double

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t


def extremes(const integer[::1] values):
    cdef Py_ssize_t i
    cdef integer low = values[0] if values.shape[0] else 0, high = low
    with nogil:
        for i in range(values.shape[0]):
            low, high = min(low, values[i]), max(high, values[i])
    return low, high


def from_zero(const integer[::1] values, const Py_ssize_t[::1] rows, int64_t low, int[::1] codes,
              unsigned char[::1] mask, Py_ssize_t start, Py_ssize_t stop):
    """Write the values in some rows (None for all) less `low`, and mark those that occur."""
    cdef Py_ssize_t i, code
    cdef int *out = &codes[0]
    cdef unsigned char *occurs = &mask[0]
    cdef const integer *given = &values[0]
    cdef const Py_ssize_t *chosen = NULL if rows is None else <Py_ssize_t *>&rows[0]
    with nogil:
        for i in range(start, stop):
            code = given[chosen[i] if chosen else i] - low
            out[i] = code
            occurs[code] = True


def look_up(const Py_ssize_t[::1] distinct, int[::1] codes):
    """Replace each code by its place among the `distinct` ones, which rise."""
    cdef Py_ssize_t i, count = distinct.shape[0]
    cdef int[::1] places = np.empty(distinct[count - 1] + 1 if count else 0, np.int32)
    with nogil:
        for i in range(count):
            places[distinct[i]] = i
        for i in range(codes.shape[0]):
            codes[i] = places[codes[i]]


def counts(const int[::1] codes, int low, Py_ssize_t size):
    """How often each of low, low + 1, ... occurs. No code is outside those."""
    cdef Py_ssize_t i
    result = np.zeros(size, np.int32)
    cdef int[::1] out = result
    with nogil:
        for i in range(codes.shape[0]):
            out[codes[i] - low] += 1
    return result


def renumber(const int[::1] codes, int low, int[::1] out, Py_ssize_t size):
    """out = codes + low, for codes below `size`. Returns how often each occurs."""
    cdef Py_ssize_t i
    result = np.zeros(size, np.int32)
    cdef int[::1] level_counts = result
    with nogil:
        for i in range(codes.shape[0]):
            out[i] = codes[i] + low
            level_counts[codes[i]] += 1
    return result


cdef inline Py_ssize_t panel_height(Rows rows) noexcept:
    return max(min(2048 // rows.ld, MAX_PANEL), 1)


def level_sums(Rows rows, const int[:, ::1] codes, Py_ssize_t levels, const double[::1] factors,
               bint with_squares, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] leading=None):
    """For each level, the sum of factor * [x - shift, 1] over its rows, padded with zeros. Three
    more rows follow: on request, the `column_sums` of all rows with a y of zero.

    `codes` has a row for each of several factors, whose levels are numbered apart. Factors of None
    are ones. Given a `leading` table, the first factor's sums are added to that, and the result
    has the levels after it.
    """
    cdef Py_ssize_t i, m, ld = rows.ld, height = panel_height(rows)
    cdef Py_ssize_t low = 0 if leading is None else leading.shape[0]
    cdef levels_t first = as_levels(codes, 0), own = as_levels(codes, low)
    if low:
        first.count, own.count, own.codes = 1, own.count - 1, own.codes + own.step * (own.count > 1)
    cdef const double *weights = NULL if factors is None else <double *>&factors[0]
    result = abreast_zeros(levels - low + 3, ld)
    cdef double[:, ::1] out = result
    cdef double pairs[2 * MAX_PANEL]
    cdef double[::1] buffer = np.zeros(height * ld + 8)
    cdef double *panel = aligned(buffer)
    with nogil:
        for i in range(height):
            panel[i * ld + rows.p], pairs[2 * i], pairs[2 * i + 1] = 1, 1, 0
        while start < stop:
            m = min(height, stop - start)
            rows.pack_range(start, m, &rows.shift[0], panel, ld)
            if low:
                simd.add_to_levels(panel, m, ld, first, start, weights, &leading[0, 0])
            if own.count:
                simd.add_to_levels(panel, m, ld, own, start, weights, &out[0, 0])
            if with_squares:
                for i in range(m if weights else 0):
                    pairs[2 * i] = weights[start + i]
                simd.column_sums(panel, m, ld, pairs, &out[levels - low, 0], ld)
            start += m
    return result


def level_grams(Rows rows, const int[::1] codes, Py_ssize_t levels, const double[::1] y,
                const double[::1] weights, Py_ssize_t start, Py_ssize_t stop):
    """For each level, the lower triangle of the weighted Gram matrix of its [x - shift, 1, y].

    Rows are sorted by level a run at a time, so that they are gathered from the cache.
    """
    cdef Py_ssize_t i, g, m, first, ld = rows.ld, run = min(max(8192, 64 * levels), stop - start)
    cdef Py_ssize_t height = MAX_PANEL if ld > 256 else 64
    cdef double[MAX_PANEL] chosen_y, chosen_weights
    cdef bint weighted = weights is not None
    result = np.zeros((levels, ld, ld))
    cdef double[:, :, ::1] out = result
    cdef double[::1] buffer = np.zeros(height * (ld + STRIP) + 8)
    cdef Py_ssize_t[::1] order = np.empty(run, np.intp), ends = np.empty(levels + 1, np.intp)
    with nogil:
        while start < stop:
            run = min(run, stop - start)
            ends[:] = 0
            for i in range(start, start + run):
                ends[codes[i] + 1] += 1
            for g in range(levels):
                ends[g + 1] += ends[g]
            for i in range(start, start + run):
                order[ends[codes[i]]] = i
                ends[codes[i]] += 1
            first = 0
            for g in range(levels):
                while first < ends[g]:
                    m = min(height, ends[g] - first)
                    for i in range(m):
                        chosen_y[i] = y[order[first + i]]
                        chosen_weights[i] = weights[order[first + i]] if weighted else 1
                    rows.add_gram(&order[first], m, chosen_y,
                                  &chosen_weights[0] if weighted else NULL, aligned(buffer),
                                  &out[g, 0, 0])
                    first += m
            start += run
    return result[:, :rows.p + 2, :rows.p + 2]


def project(Rows rows, const int[:, ::1] codes, const double[:, ::1] effects,
            const double[::1] weights, bint with_gram, double[:, ::1] left, double[:, ::1] right,
            Py_ssize_t start, Py_ssize_t stop):
    """Write x - shift less each row's effects, a table like that of `level_sums`: its first columns
    to `left`, and the others to `right`.

    Returns the largest square in each column, and on request the lower triangle of their weighted
    Gram matrix.
    """
    cdef Py_ssize_t i, j, m, ld = rows.ld, height = panel_height(rows)
    cdef Py_ssize_t p = left.shape[1], count = right.shape[1]
    cdef levels_t own = as_levels(codes, 0)
    result = np.zeros((1 + with_gram * ld, ld))
    cdef double[:, ::1] found = result
    cdef double[::1] buffer = np.zeros(height * ld + 8)
    cdef double roots[MAX_PANEL]
    cdef double *panel = aligned(buffer)
    cdef double *out
    with nogil:
        while start < stop:
            m = min(height, stop - start)
            rows.pack_range(start, m, &rows.shift[0], panel, ld)
            simd.subtract_levels(&effects[0, 0], ld, own, start, m, panel)
            simd.largest_squares(panel, m, ld, &found[0, 0])
            if p:
                simd.unpad(panel, m, ld, p, &left[start, 0])
            for j in range(count):
                out = &right[start, j]
                for i in range(m):
                    out[i * count] = panel[i * ld + p + j]
            if with_gram and weights is not None:
                for i in range(m):
                    roots[i] = sqrt(weights[start + i])
                simd.scale(panel, m, ld, roots)
            if with_gram:
                blas.add_gram(1, panel, m, rows.p, ld, &found[1, 0], ahead_t(NULL, 0))
            start += m
    return result[0, :p], result[1:p + 2, :p + 1]


def sums(const int[:, ::1] codes, const double[::1] vector, const double[::1] weights,
         Py_ssize_t levels, Py_ssize_t start, Py_ssize_t stop):
    """The sum of weight * vector over each level's rows. Weights of None are ones."""
    cdef levels_t own = as_levels(codes, 0)
    result = np.zeros(levels)
    cdef double[::1] out = result
    cdef const double *factors = NULL if weights is None else <double *>&weights[0]
    with nogil:
        simd.add_vector_to_levels(&vector[0], factors, own, start, stop, &out[0])
    return result


def most_explained(const double[::1] sums, const double[::1] totals):
    """The largest sum² / total among the levels: what one's effect would explain. NaN spreads."""
    cdef Py_ssize_t k
    cdef double share, most = 0
    for k in range(sums.shape[0]):
        share = sums[k] * sums[k] / totals[k] if totals[k] > 0 else 0
        if share > most or share != share:
            most = share
    return most


def shares(const int[:, ::1] codes, const double[::1] weights, const double[::1] inverse_totals,
           Py_ssize_t levels):
    """For each level of the first factor, the share of its weight in each later level."""
    cdef Py_ssize_t i, f, low = inverse_totals.shape[0]
    result = np.zeros((low, levels - low))
    cdef double[:, ::1] out = result
    with nogil:
        for f in range(1, codes.shape[0]):
            for i in range(codes.shape[1]):
                out[codes[0, i], codes[f, i] - low] += 1 if weights is None else weights[i]
        for i in range(low):
            for f in range(levels - low):
                out[i, f] *= inverse_totals[i]
    return result


def add_crossed(const int[::1] first, const Py_ssize_t[::1] first_places, const int[::1] second,
                const Py_ssize_t[::1] second_places, const double[::1] weights, double[:, ::1] out):
    """Add each row's weight to the lower triangle, at the places of its two codes."""
    cdef Py_ssize_t i, a, b
    with nogil:
        for i in range(first.shape[0]):
            a, b = first_places[first[i]], second_places[second[i]]
            out[max(a, b), min(a, b)] += 1 if weights is None else weights[i]


def subtract(const int[:, ::1] codes, const double[::1] effects, const double[::1] vector,
             double shift, double[::1] out, Py_ssize_t start, Py_ssize_t stop):
    """out = vector - shift - the effects of each row's levels"""
    cdef Py_ssize_t i, f
    cdef double value
    cdef levels_t own = as_levels(codes, 0)
    with nogil:
        for i in range(start, stop):
            value = vector[i] - shift
            for f in range(own.count):
                value -= effects[level(own, f, i)]
            out[i] = value


def without_singletons(const int[:, ::1] codes, const int[::1] level_counts,
                       const Py_ssize_t[::1] starts):
    """Drop the rows that are alone in a level, or become so once others have gone. Returns the rows
    that are left, and the levels' counts of them. Each factor's levels begin at one of `starts`."""
    cdef Py_ssize_t i, f, place, row, waiting = 0, kept = 0, n = codes.shape[1]
    result, counts_left = np.empty(n, np.intp), np.array(level_counts)
    cdef Py_ssize_t[::1] out = result
    cdef unsigned char[::1] stays = np.ones(n, bool), is_read = np.zeros(codes.shape[0], bool)
    # The exclusive or of a level's rows is its row, once it has only one. A factor's rows join that
    # when it is first needed; those that were dropped earlier then cancel.
    cdef int[::1] left = counts_left, rows = np.zeros_like(left), queue = np.empty_like(left)
    with nogil:
        for place in range(left.shape[0]):
            queue[waiting] = place
            waiting += left[place] == 1
        while waiting:
            waiting -= 1
            place, f = queue[waiting], 0
            if left[place] != 1:
                continue
            while starts[f + 1] <= place:
                f += 1
            for i in range(0 if is_read[f] else n):
                rows[codes[f, i]] ^= i
            row, is_read[f] = rows[place], True
            stays[row] = False
            for f in range(codes.shape[0]):
                place = codes[f, row]
                left[place] -= 1
                rows[place] ^= row
                if left[place] == 1:
                    queue[waiting] = place
                    waiting += 1
        for i in range(n):
            out[kept] = i
            kept += stays[i]
    return result[:kept], counts_left


cdef inline int root_of(int *parents, int node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef Py_ssize_t join_levels(const int *first, const int *second, Py_ssize_t n, Py_ssize_t joins,
                            int *parents, int *partners, int *met) noexcept nogil:
    """Make each level of the first factor stand for its partner, the second's level in its first
    row, and join that to those of its other rows. Lists the first's levels as they are `met`, and
    returns how many; or -1 after so many `joins`."""
    cdef Py_ssize_t i, k, count, start = 0, seen = 0
    cdef int own, other
    cdef int differing[RUN]
    while start < n:
        count = 0
        for i in range(start, min(start + RUN, n)):  # no branches, so that the reads overlap
            differing[count] = i - start
            count += partners[first[i]] != second[i]
        for k in range(count):
            i = start + differing[k]
            own, other = second[i], partners[first[i]]
            if other < 0:
                partners[first[i]], met[seen] = own, first[i]
                seen += 1
            elif parents[own] != parents[other]:
                own, other = root_of(parents, own), root_of(parents, other)
                parents[max(own, other)] = min(own, other)
                joins -= own != other
                if not joins:
                    return -1
        start += RUN
    return seen


def components(const int[:, ::1] codes, const int[::1] level_counts, starts, Py_ssize_t first,
               Py_ssize_t second):
    """For two of the factors, whose levels begin at `starts`: the connected component of each
    level, or -1 for one of neither; and for each component, the second's level in its first row."""
    cdef Py_ssize_t i, f, seen, count = 0, joins = -1, levels = level_counts.shape[0]
    cdef Py_ssize_t low = starts[second], high = starts[second + 1]
    cdef int own
    result, anchors = np.empty(levels, np.int32), np.empty(high - low, np.int32)
    cdef int[::1] labels = result, anchor = anchors, work = np.empty(3 * levels, np.int32)
    cdef int *parents = &work[0]
    cdef int *partners = parents + levels
    cdef int *met = partners + levels
    with nogil:
        for i in range(levels):
            labels[i], parents[i], partners[i] = -1, i, -1
        for i in range(low, high):
            joins += level_counts[i] > 0
        seen = join_levels(&codes[first, 0], &codes[second, 0], codes.shape[1], joins, parents,
                           partners, met)
        for i in range(seen):
            own = root_of(parents, partners[met[i]])
            if labels[own] < 0:
                labels[own], anchor[count] = count, partners[met[i]]
                count += 1
            labels[met[i]] = labels[own]
        for i in range(low, high):
            labels[i] = labels[root_of(parents, i)]
    if seen < 0:  # all are connected
        anchor[0], count = codes[second, 0], 1
        for f in first, second:
            for i in range(<Py_ssize_t>starts[f], <Py_ssize_t>starts[f + 1]):
                labels[i] = (level_counts[i] > 0) - 1
    return result, anchors[:count]


def is_nested(const int[::1] inner, const int[::1] outer, Py_ssize_t levels):
    """Whether all rows of each of the `inner` factor's levels share their `outer` one."""
    cdef Py_ssize_t i, start = 0, n = inner.shape[0]
    cdef int[::1] owners = np.full(levels, -1, np.int32)
    cdef int differ = 0
    with nogil:
        while start < n and not differ:  # most often they are one factor, numbered apart
            for i in range(start, min(start + RUN, n)):
                differ |= (inner[i] - outer[i]) ^ (inner[0] - outer[0])
            start += RUN
        for i in range(n if differ else 0):
            if owners[inner[i]] != outer[i]:
                if owners[inner[i]] >= 0:
                    with gil:
                        return False
                owners[inner[i]] = outer[i]
    return True


def bounds(const int[::1] level_counts):
    """Where each level's rows begin once they are in order, and where the last one's end."""
    cdef Py_ssize_t k
    result = np.zeros(level_counts.shape[0] + 1, np.intp)
    cdef Py_ssize_t[::1] starts = result
    for k in range(level_counts.shape[0]):
        starts[k + 1] = starts[k] + level_counts[k]
    return result


def is_sorted(const int[::1] codes):
    cdef Py_ssize_t i, start = 1, n = codes.shape[0]
    cdef int falls = 0
    with nogil:
        while start < n and not falls:
            for i in range(start, min(start + RUN, n)):
                falls |= codes[i] < codes[i - 1]
            start += RUN
    return not falls


def put_in_order(const int[::1] codes, const Py_ssize_t[::1] starts, const item[::1] values,
                 item[::1] out):
    """Write the rows' values in the order of their codes, whose `bounds` are `starts`."""
    cdef Py_ssize_t i, n = codes.shape[0]
    cdef int[::1] places = np.array(starts, np.int32)
    with nogil:
        for i in range(n):
            __builtin_prefetch(&places[codes[min(i + 2 * AHEAD, n - 1)]])
            __builtin_prefetch(&out[places[codes[min(i + AHEAD, n - 1)]]])
            out[places[codes[i]]] = values[i]
            places[codes[i]] += 1
