"""Exact fits through as few rows as the rank allows, for high-breakdown searches."""
from libc.math cimport fabs

from .simd cimport simd

import numpy as np

# A row adds nothing to those chosen if elimination leaves less than this share of it.
cdef double DEPENDENT = 1e-7


def elemental_fit(const double[:, ::1] rows, const double[::1] y, const Py_ssize_t[::1] order):
    """The coefficients that interpolate the first linearly independent rows in `order`.

    A row that depends on those before it is skipped, so rare dummies cost no restart (Koller and
    Stahel, 2017).
    """
    cdef Py_ssize_t i, j, k, pivot, count = 0, q = rows.shape[1]
    cdef double size, factor
    cdef double *row
    cdef double[:, ::1] echelon = np.empty((q, q + 1))
    cdef Py_ssize_t[::1] pivots = np.empty(q, dtype=np.intp)
    result = np.zeros(q)
    cdef double[::1] theta = result
    with nogil:
        for i in range(order.shape[0]):
            row, size = &echelon[count, 0], 0
            for j in range(q):
                row[j] = rows[order[i], j]
                size = max(size, fabs(row[j]))
            row[q] = y[order[i]]
            for k in range(count):
                if row[pivots[k]] != 0:
                    simd.axpy(-row[pivots[k]], &echelon[k, 0], row, q + 1)
            pivot = 0
            for j in range(q):
                if fabs(row[j]) > fabs(row[pivot]):
                    pivot = j
            factor = row[pivot]
            if fabs(factor) > DEPENDENT * size:
                for j in range(q + 1):
                    row[j] /= factor
                pivots[count] = pivot
                count += 1
                if count == q:
                    break
        for k in range(count - 1, -1, -1):
            theta[pivots[k]] = echelon[k, q] - simd.dot(&echelon[k, 0], &theta[0], q)
    return result
