"""The loops of _solvers/structured/dual.py. Several problems go side by side, a row for each.

`columns` has a row of norm 1 for each column of X, group by group. It and all vectors with an
entry for each row of X are in single precision, and padded with zeros to a multiple of 32.
"""
from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport ssyrk

from .blas cimport narrow
from .simd cimport simd

import numpy as np

cdef enum:
    PANEL = 256
    MOST_SWEEPS = 30

# Sweeps end once they move by this share of what the first one did.
cdef double SETTLED = 0.02


def products(const float[:, ::1] matrix, const float[:, ::1] vectors):
    """vectors @ matrix.T, for a few vectors. BLAS would first copy the matrix."""
    result = np.empty((vectors.shape[0], matrix.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t k, j, first, count, lanes = vectors.shape[0]
    cdef double[::1] some = np.empty(4 * lanes)
    with nogil:
        for first in range(0, matrix.shape[0], 4):
            count = min(4, matrix.shape[0] - first)
            simd.single_dots(&matrix[first, 0], count, &vectors[0, 0], lanes, matrix.shape[1],
                             &some[0])
            for k in range(lanes):
                for j in range(count):
                    out[k, first + j] = some[k * count + j]
    return result


def add_combinations(const float[:, ::1] matrix, const float[:, ::1] factors, float[:, ::1] out):
    """out += factors @ matrix, for a few rows of factors."""
    with nogil:
        simd.single_axpys(&matrix[0, 0], matrix.shape[0], &factors[0, 0], &out[0, 0], out.shape[0],
                          matrix.shape[1])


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


def group_sums(const float[:, ::1] columns, const Py_ssize_t[::1] starts, const float[::1] factors,
               float[:, ::1] out):
    """Add to each row of `out` the columns between two `starts`, times their factors."""
    cdef Py_ssize_t group, first
    with nogil:
        for group in range(out.shape[0]):
            first = starts[group]
            simd.single_axpys(&columns[first, 0], starts[group + 1] - first, &factors[first],
                              &out[group, 0], 1, columns.shape[1])


def implied_fits(const float[:, ::1] columns, const double[::1] lengths,
                 const Py_ssize_t[::1] starts, const double[:, ::1] base,
                 const double[:, ::1] neg_gradients, const double[:, ::1] ratios,
                 const float[:, ::1] images, float[:, ::1] fitted):
    """If the fitted values change by `images`, so do the negative gradients. Returns each group's
    ratio times those as its coefficients, and their norms. It adds to `fitted` the change that
    going there from `base` really makes."""
    cdef Py_ssize_t k, j, group, first, size, lanes = images.shape[0], n = columns.shape[1]
    cdef double z, square
    results = np.empty((lanes, base.shape[1])), np.empty((lanes, ratios.shape[1]))
    cdef double[:, ::1] coefs = results[0], norms = results[1]
    cdef double[::1] dots = np.empty(lanes * np.diff(starts).max())
    cdef float[::1] changes = np.empty(len(dots), np.float32)
    with nogil:
        for group in range(ratios.shape[1]):
            first, size = starts[group], starts[group + 1] - starts[group]
            simd.single_dots(&columns[first, 0], size, &images[0, 0], lanes, n, &dots[0])
            for k in range(lanes):
                square = 0
                for j in range(first, first + size):
                    z = neg_gradients[k, j] - lengths[j] * dots[k * size + j - first]
                    square += z * z
                    coefs[k, j] = ratios[k, group] * z
                    changes[k * size + j - first] = (coefs[k, j] - base[k, j]) * lengths[j]
                norms[k, group] = sqrt(square)
            simd.single_axpys(&columns[first, 0], size, &changes[0], &fitted[0, 0], lanes, n)
    return results


def complement(const float[:, ::1] matrix, double[:, ::1] sizes, double[:, ::1] slacks):
    """Change the slacks, and the sizes by `matrix` times that change, until neither is negative and
    each size or its slack is 0. The matrix is positive definite, so coordinate descent does it."""
    cdef Py_ssize_t k, i, j, sweep, count = sizes.shape[1]
    cdef double change, moved, first = 0
    cdef double *own
    cdef const float *row
    with nogil:
        for k in range(sizes.shape[0]):
            own = &sizes[k, 0]
            for sweep in range(MOST_SWEEPS):
                moved = 0
                for j in range(count):
                    row = &matrix[j, 0]
                    change = max(-own[j] / row[j], -slacks[k, j])
                    if change:
                        slacks[k, j] += change
                        moved = max(moved, fabs(change))
                        for i in range(count):
                            own[i] += change * row[i]
                first = first if sweep else moved
                if moved <= SETTLED * first:
                    break
            for j in range(count):
                own[j] = 0 if slacks[k, j] else max(own[j], 0.0)
