"""A symmetric tridiagonal matrix T, given by its diagonal and its off-diagonal, which ends in an
extra zero. T + alpha is positive definite."""
from libc.float cimport DBL_MIN
from libc.math cimport fabs

from .rows cimport aligned
from .simd cimport STRIP, simd

import numpy as np

cdef enum:
    HALVINGS = 55


cdef void factor(const double[::1] diagonal, const double[::1] off_diagonal, double alpha,
                 double *lower, double *inverses) noexcept nogil:
    """T + alpha = LDLᵀ: write the subdiagonal of L, after a zero, and the inverses of D."""
    cdef Py_ssize_t j
    lower[0], inverses[0] = 0, 1 / (diagonal[0] + alpha)
    for j in range(1, diagonal.shape[0]):
        lower[j] = off_diagonal[j - 1] * inverses[j - 1]
        inverses[j] = 1 / ((diagonal[j] + alpha) - lower[j] * off_diagonal[j - 1])


def eigenvalue(const double[::1] diagonal, const double[::1] off_diagonal, Py_ssize_t number):
    """The eigenvalue with this number, from 1 for the least, to the rounding of the largest.

    Bisection, since T - x has a negative pivot for each eigenvalue below x. LAPACK's dstebz gives
    up on a tight cluster.
    """
    cdef Py_ssize_t _step, j, below, m = diagonal.shape[0]
    cdef double pivot, before, middle = 0, radius = 0
    for j in range(m):
        before = fabs(off_diagonal[j - 1]) if j else 0
        radius = max(radius, fabs(diagonal[j]) + fabs(off_diagonal[j]) + before)
    for _step in range(HALVINGS):
        pivot = diagonal[0] - middle
        below = pivot < 0
        for j in range(1, m):
            before = off_diagonal[j - 1]
            pivot = diagonal[j] - middle - before * before / (pivot or DBL_MIN)
            below += pivot < 0
        radius /= 2
        middle += -radius if below >= number else radius
    return middle


def solve(const double[::1] diagonal, const double[::1] off_diagonal, const double[:] alphas,
          double[:, ::1] rows):
    """Multiply each row in place by (T + alpha)⁻¹, with an alpha of its own."""
    cdef Py_ssize_t i, j, m = diagonal.shape[0]
    cdef double[::1] lower = np.empty(m), inverses = np.empty(m)
    cdef double last
    with nogil:
        for i in range(rows.shape[0]):
            if i == 0 or alphas[i] != alphas[i - 1]:
                factor(diagonal, off_diagonal, alphas[i], &lower[0], &inverses[0])
            last = 0
            for j in range(m):
                last = rows[i, j] - lower[j] * last
                rows[i, j] = last * inverses[j]
            last = rows[i, m - 1]
            for j in range(m - 2, -1, -1):
                last = rows[i, j] - lower[j + 1] * last
                rows[i, j] = last


def inverse_forms(const double[::1] diagonal, const double[::1] off_diagonal,
                  const double[:] alphas, const double[:, :] rows):
    """xᵀ(T + alpha)⁻¹x for each row x and each alpha, as a sum of squares."""
    cdef Py_ssize_t i, j, k, height, start = 0, m = diagonal.shape[0]
    cdef double[:, :, ::1] factors = np.empty((alphas.shape[0], 2, m))
    cdef double[::1] buffer = np.zeros(m * STRIP + 8)
    cdef double *strip = aligned(buffer)
    cdef double sums[STRIP]
    result = np.empty((rows.shape[0], alphas.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for k in range(alphas.shape[0]):
            factor(diagonal, off_diagonal, alphas[k], &factors[k, 0, 0], &factors[k, 1, 0])
        while start < rows.shape[0]:
            height = min(STRIP, rows.shape[0] - start)
            for j in range(m):
                for i in range(height):
                    strip[j * STRIP + i] = rows[start + i, j]
            for k in range(alphas.shape[0]):
                simd.bidiagonal_squares(strip, m, &factors[k, 0, 0], &factors[k, 1, 0], sums)
                for i in range(height):
                    out[start + i, k] = sums[i]
            start += height
    return result
