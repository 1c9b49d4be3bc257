"""A symmetric tridiagonal matrix T, given by its diagonal and the one beside it, which ends in an
extra zero. T + alpha is positive definite."""
from libc.float cimport DBL_MIN
from libc.math cimport fabs

from .rows cimport aligned
from .simd cimport STRIP, simd_select, simd_t

import numpy as np

cdef const simd_t *simd = simd_select()

cdef enum:
    HALVINGS = 55


cdef void factor(const double[::1] diagonal, const double[::1] beside, double alpha,
                 double *links, double *inverses) noexcept nogil:
    """T + alpha = LDLᵀ. Each row of L has one link to the row before; D comes inverted."""
    cdef Py_ssize_t j
    links[0], inverses[0] = 0, 1 / (diagonal[0] + alpha)
    for j in range(1, diagonal.shape[0]):
        links[j] = beside[j - 1] * inverses[j - 1]
        inverses[j] = 1 / ((diagonal[j] + alpha) - links[j] * beside[j - 1])


def eigenvalue(const double[::1] diagonal, const double[::1] beside, Py_ssize_t number):
    """The one with this number, from 1 for the least, to the rounding of the largest.

    Bisection, since T - x has a negative pivot for each eigenvalue below x. LAPACK's dstebz gives
    up on a tight cluster.
    """
    cdef Py_ssize_t _step, j, below, m = diagonal.shape[0]
    cdef double pivot, middle = 0, reach = 0
    for j in range(m):
        reach = max(reach, fabs(diagonal[j]) + fabs(beside[j]) + (fabs(beside[j - 1]) if j else 0))
    for _step in range(HALVINGS):
        pivot = diagonal[0] - middle
        below = pivot < 0
        for j in range(1, m):
            pivot = diagonal[j] - middle - beside[j - 1] * beside[j - 1] / (pivot or DBL_MIN)
            below += pivot < 0
        reach /= 2
        middle += -reach if below >= number else reach
    return middle


def solve(const double[::1] diagonal, const double[::1] beside, const double[:] alphas,
          double[:, ::1] rows):
    """Multiply each row in place by (T + alpha)⁻¹, with an alpha of its own."""
    cdef Py_ssize_t i, j, m = diagonal.shape[0]
    cdef double[::1] links = np.empty(m), inverses = np.empty(m)
    cdef double last
    with nogil:
        for i in range(rows.shape[0]):
            if i == 0 or alphas[i] != alphas[i - 1]:
                factor(diagonal, beside, alphas[i], &links[0], &inverses[0])
            last = 0
            for j in range(m):
                last = rows[i, j] - links[j] * last
                rows[i, j] = last * inverses[j]
            last = rows[i, m - 1]
            for j in range(m - 2, -1, -1):
                last = rows[i, j] - links[j + 1] * last
                rows[i, j] = last


def inverse_forms(const double[::1] diagonal, const double[::1] beside, const double[:] alphas,
                  const double[:, :] rows):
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
            factor(diagonal, beside, alphas[k], &factors[k, 0, 0], &factors[k, 1, 0])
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
