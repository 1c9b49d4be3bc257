"""The pivoted Cholesky factor of a semi-definite matrix, and solutions by it."""
from libc.math cimport sqrt
from scipy.linalg.cython_lapack cimport dpotrs, dpstrf

from .blas cimport narrow

import numpy as np

from .aligned import abreast_zeros


def factor(const double[:, :] matrix, const double[:] sizes, double tol):
    """Scale a symmetric matrix as if its diagonal were `sizes`, and factor it down to pivots of
    `tol`. Returns the independent rows, their scales, and the upper factor in Fortran order."""
    cdef int i, j, rank = 0, info = 0, m = narrow(matrix.shape[0])
    upper, kept, scales = np.zeros((m, m)), np.empty(m, np.intc), np.empty((3, m))
    cdef double[:, ::1] scaled = upper, work = scales
    cdef int[::1] order = kept
    cdef double *scale = &work[2, 0] if m else NULL
    with nogil:
        for i in range(m):
            scale[i] = sqrt(1 / sizes[i]) if sizes[i] > 0 else 0
            for j in range(i + 1):
                scaled[i, j] = matrix[i, j] * scale[j] * scale[i]
        if m:
            dpstrf("U", &m, &scaled[0, 0], &m, &order[0], &rank, &tol, &work[0, 0], &info)
            rank *= scaled[0, 0] ** 2 > tol  # LAPACK takes any first pivot
        for i in range(rank):
            order[i] -= 1
            work[0, i] = scale[order[i]]
    return kept[:rank], scales[0, :rank], np.ascontiguousarray(upper[:rank, :rank]).T


def solve(const int[::1] kept, const double[::1] scale, const double[::1, :] upper,
          const double[:, :] right):
    """The solution for each column, with zeros in the dependent rows."""
    cdef int i, j, info = 0, rank = narrow(kept.shape[0]), count = narrow(right.shape[1])
    result = abreast_zeros(right.shape[0], count)
    cdef double[:, ::1] out = result, scaled = np.empty((count, rank))
    with nogil:
        for i in range(rank):
            for j in range(count):
                scaled[j, i] = scale[i] * right[kept[i], j]
        if rank:
            dpotrs("U", &rank, &count, <double *>&upper[0, 0], &rank, &scaled[0, 0], &rank, &info)
        for i in range(rank):
            for j in range(count):
                out[kept[i], j] = scale[i] * scaled[j, i]
    return result
