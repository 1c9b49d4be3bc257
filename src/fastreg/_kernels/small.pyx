"""A whole least-squares fit in one call, for a small X on which refined Cholesky is enough."""
from libc.math cimport fabs, isfinite, sqrt

from . cimport blas
from .rows cimport Rows
from .simd cimport padded, simd

import numpy as np

from .passes import exact_sweep, gram, symmetrise

cdef enum:
    WIDTH = 64

MOST_COLUMNS = WIDTH
# Up to this condition, two steps of refinement leave nothing.
cdef double CONDITION = 1e3
# A column's deviation must be this many times its rounding, to be far from any question of rank.
cdef double CLEARANCE = 1e5


def fit(Rows rows, const double[::1] y, double y_shift, const double[::1] weights, double total,
        bint intercept, double epsilon, known):
    """None unless the columns are clearly independent and of moderate size. `total` is the sum of
    the weights, and `epsilon` the rounding unit of X. Any `known` moments spare a pass.

    Returns theta, what rounding took from it, a root of the Gram matrix and its scaled condition,
    the mean loss, the variance of y, the largest gradient over its column's deviation, and the
    squared Newton decrement."""
    cdef Py_ssize_t i, j, steps, p = rows.p
    cdef double[WIDTH] mean, scale, neg_gradient, step
    cdef double values[4 * WIDTH]
    cdef double unit[WIDTH * WIDTH]
    cdef double mean_residual, offset_step, moved, size, change, condition, worst = 0, decrement = 0
    cdef double y_variance, loss = 0
    cdef const double[:, :] sums, exact
    cdef const double[:] means, cross
    if known is None:
        sums = moments = gram(rows, y, y_shift, weights, 0, rows.n)
        for j in range(p):
            mean[j] = intercept * sums[p, j] / total
        mean_residual = intercept * sums[p + 1, p] / total
        symmetrise(moments, 1 / total, p if intercept else -1)
        cross, y_variance = sums[p + 1], sums[p + 1, p + 1]
    else:
        sums, cross, means = known.gram, known.cross, known.mean
        mean_residual, y_variance = known.y_mean, known.y_variance
        for j in range(p):
            mean[j] = means[j]
    if not (1e-200 < y_variance < 1e200 and mean_residual * mean_residual < 900 * y_variance):
        return None
    for j in range(p):
        scale[j], neg_gradient[j] = sqrt(sums[j, j]), cross[j]
        if not (1e-100 < scale[j] < 1e100 and fabs(mean[j]) < 30 * scale[j]
                and CLEARANCE * epsilon * (fabs(rows.shift[j] + mean[j]) + scale[j]) < scale[j]):
            return None

    outputs = np.zeros((p + 2, p + 1))
    cdef double[:, ::1] out = outputs
    cdef double *theta = &out[p, 0]
    cdef double *lost = &out[p + 1, 0]
    for i in range(p):
        for j in range(i, p):
            out[i, j] = unit[i * p + j] = sums[i, j] / scale[i] / scale[j]
    blas.eigenvalues(unit, p, values, values + WIDTH)
    condition = sqrt(values[p - 1] / values[0])
    if not condition < CONDITION or blas.cholesky("L", &out[0, 0], p, p + 1):
        return None

    for steps in range(4):
        for j in range(p):
            step[j] = neg_gradient[j] / scale[j]
        blas.cholesky_solve("L", &out[0, 0], p, p + 1, step)
        offset_step, size, change = mean_residual, 0, 0
        for j in range(p):
            change += fabs(step[j])
            step[j] /= scale[j]
            offset_step -= mean[j] * step[j]
            moved = theta[j] + step[j]
            lost[j], theta[j] = (theta[j] - moved) + step[j], moved
            size += fabs(moved) * scale[j]
        moved = theta[p] + offset_step
        lost[p], theta[p] = (theta[p] - moved) + offset_step, moved
        if steps and condition * condition * change <= 1e-6 * size:
            break
        exact = exact_sweep(rows, y, y_shift, weights, outputs[p], 0, rows.n)
        mean_residual = intercept * (exact[0, p] + exact[1, p]) / total
        loss = exact[0, p + 1] / total / 2
        for j in range(p):
            neg_gradient[j] = (exact[0, j] + exact[1, j]) / total - mean_residual * mean[j]
    else:
        return None

    # The last step is as small as rounding, so the moments carry the gradient across it.
    loss -= mean_residual * mean_residual / 2
    for i in range(p):
        change = 0
        for j in range(p):
            change += sums[i, j] * step[j]
        loss -= step[i] * (neg_gradient[i] - change / 2)
        values[i] = neg_gradient[i] = (neg_gradient[i] - change) / scale[i]
        worst = max(worst, fabs(neg_gradient[i]))
    blas.cholesky_solve("L", &out[0, 0], p, p + 1, values)
    for i in range(p):
        decrement += values[i] * neg_gradient[i]
        for j in range(i, p):
            out[i, j] *= scale[j]
    return (outputs[p], outputs[p + 1], outputs[:p, :p], condition, max(loss, 0.0), y_variance,
            worst, decrement)


def predict(X, coef, intercept):
    """X @ coef.T + intercept, with the sums of `passes.multiply`; None unless all are finite."""
    cdef Py_ssize_t i, j, k, p = X.shape[1], ld = padded(p + 2)
    cdef const double[:, :] rows = X.astype(float)
    cdef const double[:, :] coefs = np.asarray(coef, float).reshape(-1, p)
    cdef const double[:] offsets = None
    if not isinstance(intercept, float):
        offsets = np.broadcast_to(np.asarray(intercept, float).ravel(), coefs.shape[0])
    result = np.empty((rows.shape[0], coefs.shape[0]))
    cdef double[:, ::1] out = result, pair = np.zeros((2, ld))
    for k in range(coefs.shape[0]):
        for j in range(p):
            pair[1, j] = coefs[k, j]
        pair[0, p], pair[1, p] = 1, intercept if offsets is None else offsets[k]
        for i in range(rows.shape[0]):
            for j in range(p):
                pair[0, j] = rows[i, j]
            simd.multiply(&pair[0, 0], 1, ld, &pair[1, 0], False, &out[i, k])
            if not isfinite(out[i, k]):
                return None
    return result if coef.ndim == 2 else result.ravel()
