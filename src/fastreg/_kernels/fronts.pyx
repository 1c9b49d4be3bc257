"""Eliminate a random factor's effects from the mixed-model equations, level by level.

A level meets only itself, the levels that it is nested in, and some dense columns. Its *front* has
the cross-products of its own k effects and then those outer ones. Its *border* has a row for each
of the dense columns, with that column's products with the same effects. Below, A is the front's
leading k×k block, Λ a root of the effects' covariance, and K = Λ (I + ΛᵀAΛ)⁻¹ Λᵀ. Nothing inverts
Λ, so it may be singular.
"""
from libc.math cimport log, sqrt

import numpy as np


cdef struct One:
    char unused

cdef struct Two:
    char unused

cdef struct Any:
    char unused

# The loops are compiled apart, which unrolls them, for fronts of just one effect or two.
ctypedef fused Size:
    One
    Two
    Any


cdef inline void times(const double *left, const double *right, Py_ssize_t k, Py_ssize_t row_step,
                       Py_ssize_t column_step, double *out) noexcept nogil:
    """The product of two k×k matrices, the right one with these strides."""
    cdef Py_ssize_t i, j, e
    cdef double total
    for i in range(k):
        for j in range(k):
            total = 0
            for e in range(k):
                total += left[i * k + e] * right[e * row_step + j * column_step]
            out[i * k + j] = total


cdef inline double dot(const double *x, const double *y, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = x[0] * y[0]
    for i in range(1, k):
        total += x[i] * y[i]
    return total


cdef class Fronts:
    """Each method works on the levels from `start` to `stop`."""

    cdef Py_ssize_t k, size, widest
    cdef const double[:, :, ::1] fronts
    cdef const double[:, ::1] border
    cdef const Py_ssize_t[::1] bounds, places
    cdef const int[::1] columns, parents

    def __init__(self, Py_ssize_t k, fronts, bounds, columns, border, parents, places):
        """A level's rows of the border lie between two `bounds`, by rising `columns`. `parents` has
        each level's outer one, and `places` each row's in the border of those."""
        self.k, self.size, self.widest = k, fronts.shape[1], np.diff(bounds).max()
        self.fronts, self.bounds, self.columns, self.border = fronts, bounds, columns, border
        self.parents, self.places = parents, places

    def eliminate(self, const double[:, ::1] root, double[:, :, ::1] inverses, double[:, ::1] dense,
                  double[:, :, ::1] fronts, double[:, ::1] border, Py_ssize_t start,
                  Py_ssize_t stop):
        """Write each level's K to `inverses`. Add what is left to the lower triangle of `dense`,
        and to the outer levels' `fronts` and `border`. Returns the sum of log |I + ΛᵀAΛ|."""
        cdef double[::1] work = np.empty(self.k * (2 * self.k + self.size + self.widest))
        cdef double total
        with nogil:
            if self.size == 1:
                total = eliminate(<One *>0, self, root, inverses, dense, fronts, border, &work[0],
                                  start, stop)
            elif self.size == self.k == 2:
                total = eliminate(<Two *>0, self, root, inverses, dense, fronts, border, &work[0],
                                  start, stop)
            else:
                total = eliminate(<Any *>0, self, root, inverses, dense, fronts, border, &work[0],
                                  start, stop)
        return total

    def substitute(self, const double[:, :, ::1] inverses, const double[::1] solution,
                   const double[:, ::1] inverse, Solved outer, Solved own, Py_ssize_t start,
                   Py_ssize_t stop):
        """Fill in `own`, given the `outer` levels' and the dense columns' `solution` and `inverse`.

        The response is a dense column whose solution is -1. Returns the sums over the levels of
        ZᵀPZ, and of the scores' products, where Z is the level's columns and P takes y to its
        weighted residuals.
        """
        cdef double[::1] work = np.empty(self.k * (6 * self.k + self.size + self.widest))
        result = np.zeros((2, self.k, self.k))
        cdef double[:, :, ::1] sums = result
        with nogil:
            if self.size == 1:
                substitute(<One *>0, self, inverses, solution, inverse, outer, own, sums, &work[0],
                           start, stop)
            elif self.size == self.k == 2:
                substitute(<Two *>0, self, inverses, solution, inverse, outer, own, sums, &work[0],
                           start, stop)
            else:
                substitute(<Any *>0, self, inverses, solution, inverse, outer, own, sums, &work[0],
                           start, stop)
        return result

    def reduce(self, const double[:, :, ::1] inverses, const double[:, :, ::1] tangents,
               const double[:, ::1] scores, const double[:, :, ::1] inner, double[:, ::1] dense,
               double[:, :, ::1] outer, Py_ssize_t start, Py_ssize_t stop):
        """Eliminate the levels from several responses, each of which is some factor's columns times
        effects: first those of inner factors, then Z @ tangent @ scores for each of the `tangents`.

        `inner` has, for each level and earlier response, what is left of its products with the
        front. What is left now is added to `dense` and `outer` alike. Returns what the levels add
        to the responses' products.
        """
        cdef Py_ssize_t count = dense.shape[1]
        cdef double[::1] work = np.empty(3 * self.k * count)
        result = np.zeros((count, count))
        cdef double[:, ::1] sums = result
        with nogil:
            if self.size == 1:
                reduce(<One *>0, self, inverses, tangents, scores, inner, dense, outer, sums,
                       &work[0], start, stop)
            elif self.size == self.k == 2:
                reduce(<Two *>0, self, inverses, tangents, scores, inner, dense, outer, sums,
                       &work[0], start, stop)
            else:
                reduce(<Any *>0, self, inverses, tangents, scores, inner, dense, outer, sums,
                       &work[0], start, stop)
        return result


cdef class Solved:
    """The solution on a factor's fronts, and the inverse of the equations on them and on the
    border. A border with no rows is not written."""

    cdef double[:, ::1] solution, scores, border
    cdef double[:, :, ::1] fronts

    def __init__(self, solution, scores, fronts, border):
        """The `scores` are ZᵀPy."""
        self.solution, self.scores, self.fronts, self.border = solution, scores, fronts, border


cdef inline double whiten(const double *root, const double *front, Py_ssize_t k, Py_ssize_t size,
                          double *factor, double *half) noexcept nogil:
    """Write L⁻¹Λᵀ to `half`, where LLᵀ is I + ΛᵀAΛ. Returns the determinant of L."""
    cdef Py_ssize_t i, j, e
    cdef double total, scale = 1, determinant = 1
    for i in range(k):
        for j in range(k):
            total = 0
            for e in range(k):
                total += root[e * k + i] * front[e * size + j]
            half[i * k + j] = total
    times(half, root, k, k, 1, factor)
    for i in range(k):
        for j in range(i + 1):
            total = factor[i * k + j]
            for e in range(j):
                total -= factor[i * k + e] * factor[j * k + e]
            if j < i:
                factor[i * k + j] = total * factor[j * k + j]
            else:  # its diagonal holds the reciprocals
                total = sqrt(1 + max(total, 0.0))
                determinant *= total
                factor[i * k + i] = scale = 1 / total
        for j in range(k):
            total = root[j * k + i]
            for e in range(i):
                total -= factor[i * k + e] * half[e * k + j]
            half[i * k + j] = total * scale
    return determinant


cdef double eliminate(Size *_, Fronts own, const double[:, ::1] root, double[:, :, ::1] inverses,
                      double[:, ::1] dense, double[:, :, ::1] fronts, double[:, ::1] border,
                      double *work, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t level, i, j, e, first, width
    cdef Py_ssize_t k = 1 if Size is One else 2 if Size is Two else own.k
    cdef Py_ssize_t size = own.size if Size is Any else k
    cdef Py_ssize_t rest = size - k
    cdef double total, logarithm = 0, determinant = 1
    cdef double registers[2 * 4]
    cdef (double *) factor = work if Size is Any else &registers[0], half = factor + k * k
    cdef (double *) outer = work + 2 * k * k, rows = outer + k * rest, target
    cdef const double *front
    cdef const double *given
    cdef const int *columns
    for level in range(start, stop):
        front, first = &own.fronts[level, 0, 0], own.bounds[level]
        width = own.bounds[level + 1] - first
        given, columns = &own.border[0, 0] + first * size, &own.columns[0] + first
        determinant *= whiten(&root[0, 0], front, k, size, factor, half)
        if determinant > 1e50 or level == stop - 1:
            logarithm, determinant = logarithm + 2 * log(determinant), 1
        for i in range(k):
            for j in range(k):
                total = 0
                for e in range(k):
                    total += half[e * k + i] * half[e * k + j]
                inverses[level, i, j] = total
        for e in range(width):
            for i in range(k):
                rows[e * k + i] = dot(half + i * k, given + e * size, k)
        for e in range(width):
            target = &dense[columns[e], 0]
            for j in range(e + 1):
                target[columns[j]] -= dot(rows + e * k, rows + j * k, k)
        for j in range(rest):
            for i in range(k):
                outer[j * k + i] = dot(half + i * k, front + (k + j) * size, k)
        for j in range(rest):
            target = &fronts[own.parents[level], j, 0]
            for i in range(rest):
                target[i] += front[(k + j) * size + k + i] - dot(outer + j * k, outer + i * k, k)
            for e in range(width):
                border[own.places[first + e], j] += (
                    given[e * size + k + j] - dot(outer + j * k, rows + e * k, k)
                )
    return logarithm


cdef void substitute(Size *_, Fronts own, const double[:, :, ::1] inverses,
                     const double[::1] solution, const double[:, ::1] inverse, Solved outer,
                     Solved out, double[:, :, ::1] sums, double *work, Py_ssize_t start,
                     Py_ssize_t stop) noexcept nogil:
    """With B the products of the level's columns with all that follow, and C the inverse on those,
    `across` and `rows` are BC on the outer effects and on the border, and `through` is BCBᵀ."""
    cdef Py_ssize_t level, i, j, e, f, first, width, parent
    cdef Py_ssize_t k = 1 if Size is One else 2 if Size is Two else own.k
    cdef Py_ssize_t size = own.size if Size is Any else k
    cdef Py_ssize_t rest = size - k
    cdef double entry, total
    cdef double registers[6 * 4]
    cdef (double *) through = work if Size is Any else &registers[0], left = through + k * k
    cdef (double *) product = left + k * k, result = product + k * k, block = result + k * k
    cdef (double *) right = block + k * k, across = work + 6 * k * k, rows = across + k * rest
    cdef (double *) effects, scores, target
    cdef const double *front
    cdef const double *given
    cdef const double *local
    cdef const double *row
    cdef const int *columns
    for level in range(start, stop):
        front, local, first = &own.fronts[level, 0, 0], &inverses[level, 0, 0], own.bounds[level]
        width, parent = own.bounds[level + 1] - first, own.parents[level] if rest else 0
        given, columns = &own.border[0, 0] + first * size, &own.columns[0] + first
        effects, scores = &out.solution[level, 0], &out.scores[level, 0]

        for j in range(rest):
            effects[k + j] = outer.solution[parent, j]
        for i in range(k):
            right[i] = -dot(front + i * size + k, effects + k, rest) if rest else 0
        for e in range(width):
            for i in range(k):
                right[i] -= given[e * size + i] * solution[columns[e]]
        for i in range(k):
            effects[i] = dot(local + i * k, right, k)
        for i in range(k):
            scores[i] = right[i] - dot(front + i * size, effects, k)

        for i in range(k * k):
            through[i] = 0
        for e in range(width):
            row = &outer.border[own.places[first + e], 0] if rest else NULL
            for i in range(k):
                right[i] = dot(front + i * size + k, row, rest) if rest else 0
            row = &inverse[columns[e], 0]
            for f in range(width):
                for i in range(k):
                    right[i] += row[columns[f]] * given[f * size + i]
            for i in range(k):
                rows[e * k + i] = right[i]
                for j in range(k):
                    through[i * k + j] += right[i] * given[e * size + j]
        for j in range(rest):
            for i in range(k):
                total = dot(front + i * size + k, &outer.fronts[parent, j, 0], rest)
                for e in range(width):
                    total += given[e * size + i] * outer.border[own.places[first + e], j]
                across[j * k + i] = total
        for i in range(k):
            for j in range(k):
                block[i * k + j] = front[i * size + j]
                for e in range(rest):
                    through[i * k + j] += across[e * k + i] * front[(k + e) * size + j]

        # With E = I - AK, ZᵀPZ is E (A - BCBᵀEᵀ).
        times(block, local, k, k, 1, left)
        for i in range(k):
            for j in range(k):
                left[i * k + j] = (i == j) - left[i * k + j]
        times(through, left, k, 1, k, product)
        for i in range(k * k):
            block[i] -= product[i]
        times(left, block, k, k, 1, result)
        for i in range(k):
            for j in range(k):
                sums[0, i, j] += result[i * k + j]
                sums[1, i, j] += scores[i] * scores[j]

        times(local, through, k, k, 1, product)
        times(product, local, k, k, 1, result)
        target = &out.fronts[level, 0, 0]
        for i in range(k):
            for j in range(k):
                target[i * size + j] = local[i * k + j] + result[i * k + j]
            for j in range(rest):
                entry = -dot(local + i * k, across + j * k, k)
                target[i * size + k + j] = target[(k + j) * size + i] = entry
        for i in range(rest):
            for j in range(rest):
                target[(k + i) * size + k + j] = outer.fronts[parent, i, j]
        for e in range(width if out.border.shape[0] else 0):
            for i in range(k):
                out.border[first + e, i] = -dot(local + i * k, rows + e * k, k)
            for j in range(rest):
                out.border[first + e, k + j] = outer.border[own.places[first + e], j]


cdef void reduce(Size *_, Fronts own, const double[:, :, ::1] inverses,
                 const double[:, :, ::1] tangents, const double[:, ::1] scores,
                 const double[:, :, ::1] inner, double[:, ::1] dense, double[:, :, ::1] outer,
                 double[:, ::1] sums, double *work, Py_ssize_t start,
                 Py_ssize_t stop) noexcept nogil:
    """For a response with effects a here, or with products g from within, `right` is Aa + g, and
    `left` is a less the effects that fit it."""
    cdef Py_ssize_t level, i, j, d, e, count = dense.shape[1]
    cdef Py_ssize_t k = 1 if Size is One else 2 if Size is Two else own.k
    cdef Py_ssize_t size = own.size if Size is Any else k
    cdef Py_ssize_t earlier = count - tangents.shape[0]
    cdef (double *) effects = work, right = work + k * count, left = right + k * count, target
    cdef const double *front
    for level in range(start, stop):
        front = &own.fronts[level, 0, 0]
        for d in range(count):
            for i in range(k):
                effects[d * k + i] = (
                    0 if d < earlier else dot(&tangents[d - earlier, i, 0], &scores[level, 0], k)
                )
            for i in range(k):
                right[d * k + i] = (
                    inner[level, d, i] if d < earlier else dot(front + i * size, effects + d * k, k)
                )
            for i in range(k):
                left[d * k + i] = effects[d * k + i] - dot(&inverses[level, i, 0], right + d * k, k)
            for e in range(d + 1):
                sums[d, e] += dot(left + d * k, right + e * k, k)
            for j in range(k, size):
                target = &outer[own.parents[level], d, j - k]
                target[0] += dot(front + j * size, left + d * k, k)
                target[0] += inner[level, d, j] if d < earlier else 0
        for e in range(own.bounds[level], own.bounds[level + 1]):
            target = &dense[own.columns[e], 0]
            for d in range(count):
                target[d] += dot(&own.border[e, 0], left + d * k, k)
    for d in range(count):
        for e in range(d):
            sums[e, d] = sums[d, e]
