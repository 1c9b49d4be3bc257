"""Coordinate descent on the columns themselves, for supports too large for a Gram matrix."""
from libc.math cimport fabs, sqrt

from .simd cimport clip, simd, soft_threshold


def descend(const double[::1] data, const Py_ssize_t[::1] indices, const Py_ssize_t[::1] indptr,
            const double[::1] mean, const double[::1] variance, const double[::1] root_weights,
            const double[::1] l1, const double[::1] l2, const double[::1] lower,
            const double[::1] upper, double[::1] coef, double[::1] residual, Py_ssize_t epochs):
    """Run epochs in place; return the last one's largest change of a standardised coefficient.

    The columns (CSC, or dense if `indices` is None) and the residual come multiplied by
    `root_weights`, which has norm 1. Columns are centred implicitly.
    """
    cdef Py_ssize_t epoch, j, k, n = residual.shape[0]
    cdef double target, new, change, mean_residual, largest = 0
    cdef bint everything, dense = indices is None
    with nogil:
        mean_residual = simd.dot(&root_weights[0], &residual[0], n)
        for epoch in range(epochs):
            # Most zeros stay zero, so they are visited in few epochs, and in the last.
            largest, everything = 0, epoch % 3 == 0 or epoch == epochs - 1
            for j in range(coef.shape[0]):
                if variance[j] <= 0 or not (everything or coef[j] != 0):
                    continue
                target = variance[j] * coef[j] - mean[j] * mean_residual
                if dense:
                    target += simd.dot(&data[indptr[j]], &residual[0], n)
                else:
                    for k in range(indptr[j], indptr[j + 1]):
                        target += data[k] * residual[indices[k]]
                new = soft_threshold(target, l1[j]) / (variance[j] + l2[j])
                new = clip(new, lower[j], upper[j])
                change, coef[j] = new - coef[j], new
                if change == 0:
                    continue
                if dense:
                    simd.axpy(-change, &data[indptr[j]], &residual[0], n)
                else:
                    for k in range(indptr[j], indptr[j + 1]):
                        residual[indices[k]] -= change * data[k]
                mean_residual -= change * mean[j]
                largest = max(largest, fabs(change) * sqrt(variance[j]))
    return largest
