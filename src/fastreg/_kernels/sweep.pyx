"""The sweep operator on the lower triangle of a symmetric matrix, in tiles and without the GIL."""
from libc.math cimport log
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrmm
from scipy.linalg.cython_lapack cimport dlauum, dtrtri

from .blas cimport cholesky, narrow

import numpy as np


def mirror(double[:, ::1] matrix, double factor, Py_ssize_t start, Py_ssize_t stop):
    """Scale these rows of the lower triangle, and copy them to the upper one."""
    cdef Py_ssize_t i, j, corner
    with nogil:
        for i in range(start, stop if factor != 1 else start):
            for j in range(i + 1):
                matrix[i, j] *= factor
        for corner in range(start, stop, 32):
            for j in range(min(corner + 32, stop)):
                for i in range(max(corner, j + 1), min(corner + 32, stop)):
                    matrix[j, i] = matrix[i, j]


cdef class Sweep:
    """A pivot P is a tile on the diagonal, and X is the rest of its columns. Sweeping it turns P
    into -P⁻¹, X into X P⁻¹, and what remains into its Schur complement.

    The steps are `pivot`, then `scale` on all other rows, then `update` on them.
    """

    cdef double[:, ::1] matrix, root, half, work
    cdef int ld, width, first, last

    def __init__(self, double[:, ::1] matrix, Py_ssize_t width):
        """No tile has more rows than `width`."""
        self.matrix, self.ld, self.width = matrix, narrow(matrix.shape[1]), narrow(width)
        self.root = np.zeros((width, width))
        self.half, self.work = np.empty((2, matrix.shape[0], width))

    def pivot(self, int first, int last):
        """Returns the pivot's log determinant; NaN if it is not positive definite."""
        cdef int i, size = last - first, info = 0
        cdef double total = 0
        cdef double *tile = &self.matrix[first, first]
        cdef Py_ssize_t j
        self.first, self.last = first, last
        if cholesky("U", tile, size, self.ld):
            return np.nan
        with nogil:
            dtrtri("U", "N", &size, tile, &self.ld, &info)
            for i in range(size):
                total -= 2 * log(self.matrix[first + i, first + i])
                memcpy(&self.root[i, 0], &self.matrix[first + i, first], (i + 1) * sizeof(double))
            dlauum("U", &size, tile, &self.ld, &info)
            for i in range(first, last):
                for j in range(first, i + 1):
                    self.matrix[i, j] *= -1
        return total

    def scale(self, int start, int stop):
        """Finish these rows of X, and keep them times the root of P⁻¹."""
        cdef int rows = stop - start, size = self.last - self.first
        cdef Py_ssize_t i, j, down = self.ld if start > self.first else 1
        cdef Py_ssize_t across = 1 if start > self.first else self.ld
        cdef double one = 1
        cdef double *x = &self.matrix[max(start, self.first), min(start, self.first)]
        with nogil:
            for i in range(rows):
                for j in range(size):
                    self.half[start + i, j] = x[i * down + j * across]
            dtrmm("L", "U", "T", "N", &size, &rows, &one, &self.root[0, 0], &self.width,
                  &self.half[start, 0], &self.width)
            memcpy(&self.work[start, 0], &self.half[start, 0], rows * self.width * sizeof(double))
            dtrmm("L", "U", "N", "N", &size, &rows, &one, &self.root[0, 0], &self.width,
                  &self.work[start, 0], &self.width)
            for i in range(rows):
                for j in range(size):
                    x[i * down + j * across] = self.work[start + i, j]

    def update(self, int start, int stop):
        """Finish these rows of the Schur complement."""
        cdef int rows = stop - start, size = self.last - self.first
        cdef double one = 1, minus = -1
        with nogil:
            self.subtract(start, rows, 0, min(start, self.first))
            self.subtract(start, rows, self.last, start - self.last)
            dsyrk("U", "T", &rows, &size, &minus, &self.half[start, 0], &self.width, &one,
                  &self.matrix[start, start], &self.ld)

    cdef void subtract(self, int row, int rows, int column, int columns) noexcept nogil:
        cdef int size = self.last - self.first
        cdef double one = 1, minus = -1
        if columns > 0:
            dgemm("T", "N", &columns, &rows, &size, &minus, &self.half[column, 0], &self.width,
                  &self.half[row, 0], &self.width, &one, &self.matrix[row, column], &self.ld)
