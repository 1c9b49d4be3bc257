"""Eigenvalues: the steps of LAPACK's decomposition, apart and without the GIL, and an estimate.

Matrices are column-major.
"""
from libc.math cimport INFINITY
from scipy.linalg.cython_blas cimport dnrm2, dscal, dtrmv, dtrsv
from scipy.linalg.cython_lapack cimport dormqr, dstedc, dsytrd

from .blas cimport narrow

import numpy as np

cdef enum:
    BLOCK = 64


def tridiagonalise(double[::1, :] matrix):
    """Write reflectors over the lower triangle; return diagonal, off-diagonal and their factors."""
    cdef int n = narrow(matrix.shape[0]), lwork = narrow(BLOCK * <Py_ssize_t>n), info = 0
    result = np.zeros((3, n))
    cdef double[:, ::1] out = result
    cdef double[::1] work = np.empty(lwork)
    with nogil:
        dsytrd("L", &n, &matrix[0, 0], &n, &out[0, 0], &out[1, 0], &out[2, 0], &work[0], &lwork,
               &info)
    return result


def apply_reflectors(double[::1, :] reflectors, double[::1] factors, Py_ssize_t count,
                     double[::1, :] columns):
    """Multiply some columns, in place, by the product of the first `count` reflectors."""
    cdef int n = narrow(reflectors.shape[0]), m = n - 1, k = narrow(count), info = 0
    cdef int width = narrow(columns.shape[1]), lwork = narrow(BLOCK * (width + BLOCK + 1))
    cdef double[::1] work = np.empty(lwork)
    with nogil:
        if k:
            dormqr("L", "N", &m, &width, &k, &reflectors[1, 0], &n, &factors[0], &columns[1, 0], &n,
                   &work[0], &lwork, &info)


def diagonalise(double[::1] diagonal, double[::1] off_diagonal, double[::1, :] vectors):
    """Overwrite the diagonal with the ascending eigenvalues, and write the eigenvectors."""
    cdef Py_ssize_t size = diagonal.shape[0]
    cdef int n = narrow(size), lwork = narrow(1 + size * (4 + size)), liwork = 3 + 5 * n, info = 0
    cdef double[::1] work = np.empty(lwork)
    cdef int[::1] iwork = np.empty(liwork, dtype=np.intc)
    with nogil:
        dstedc("I", &n, &diagonal[0], &off_diagonal[0], &vectors[0, 0], &n, &work[0], &lwork,
               &iwork[0], &liwork, &info)
    if info:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")


def power_iteration(const double[::1, :] factor, double[::1] vector, int steps, bint inverse):
    """Estimate the largest eigenvalue of RᵀR, or of its `inverse`, for an upper triangle R."""
    cdef int _step, n = narrow(vector.shape[0]), one = 1
    cdef double *upper = <double *>&factor[0, 0]
    cdef double scale, length = dnrm2(&n, &vector[0], &one)
    with nogil:
        for _step in range(steps):
            scale = 1 / length
            dscal(&n, &scale, &vector[0], &one)
            if inverse:
                dtrsv("U", "T", "N", &n, upper, &n, &vector[0], &one)
                dtrsv("U", "N", "N", &n, upper, &n, &vector[0], &one)
            else:
                dtrmv("U", "N", "N", &n, upper, &n, &vector[0], &one)
                dtrmv("U", "T", "N", &n, upper, &n, &vector[0], &one)
            length = dnrm2(&n, &vector[0], &one)
            if not 0 < length < INFINITY:
                break
    return length if length < INFINITY else INFINITY
