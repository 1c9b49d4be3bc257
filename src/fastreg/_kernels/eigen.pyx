"""The steps of LAPACK's symmetric eigendecomposition, apart and without the GIL.

Matrices are column-major.
"""
from scipy.linalg.cython_lapack cimport dorgtr, dstedc, dsytrd

from .blas cimport narrow

import numpy as np

cdef enum:
    BLOCK = 64


def tridiagonalise(double[::1, :] matrix):
    """Overwrite the lower triangle with reflectors. Return the two diagonals and their factors."""
    cdef int n = narrow(matrix.shape[0]), room = narrow(BLOCK * <Py_ssize_t>n), info = 0
    result = np.zeros((3, n))
    cdef double[:, ::1] out = result
    cdef double[::1] work = np.empty(room)
    with nogil:
        dsytrd("L", &n, &matrix[0, 0], &n, &out[0, 0], &out[1, 0], &out[2, 0], &work[0], &room,
               &info)
    return result


def multiply_reflectors(double[::1, :] matrix, double[::1] factors):
    """Overwrite the reflectors with their product."""
    cdef int n = narrow(matrix.shape[0]), room = narrow(BLOCK * <Py_ssize_t>n), info = 0
    cdef double[::1] work = np.empty(room)
    with nogil:
        dorgtr("L", &n, &matrix[0, 0], &n, &factors[0], &work[0], &room, &info)


def diagonalise(double[::1] diagonal, double[::1] beside, double[::1, :] vectors):
    """Overwrite the diagonal with the ascending eigenvalues, and write the eigenvectors."""
    cdef Py_ssize_t size = diagonal.shape[0]
    cdef int n = narrow(size), room = narrow(1 + size * (4 + size)), places = 3 + 5 * n, info = 0
    cdef double[::1] work = np.empty(room)
    cdef int[::1] integers = np.empty(places, dtype=np.intc)
    with nogil:
        dstedc("I", &n, &diagonal[0], &beside[0], &vectors[0, 0], &n, &work[0], &room,
               &integers[0], &places, &info)
    if info:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
