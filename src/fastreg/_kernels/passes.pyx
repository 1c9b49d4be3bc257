"""Passes over the rows start:stop of any storage. Weights of None are ones.

`theta` is the coefficients followed by the offset, so that a residual is
(y - y_shift) - [x - shift, 1] @ theta.
"""
from libc.math cimport sqrt

from . cimport blas
from .rows cimport MAX_PANEL, Rows, add_hessian_product, aligned, as_panel
from .simd cimport STRIP, ahead_t, as_loss, loss_t, padded, simd

import numpy as np

cdef enum:
    QR_BLOCK = 16
    TILE_HEIGHT = 32


cdef double[::1] padded_copy(Rows rows, const double[::1] values):
    cdef double[::1] copy = np.zeros(rows.ld)
    copy[:values.shape[0]] = values
    return copy


def gram(Rows rows, const double[::1] y, double y_shift, const double[::1] weights,
         Py_ssize_t start, Py_ssize_t stop):
    """The lower triangle of the Gram of [x - shift, 1, y - y_shift]. Weights may have any sign."""
    cdef Py_ssize_t i, k, m, ld = rows.ld
    cdef Py_ssize_t height = min(stop - start, MAX_PANEL if ld > 256 else 64)
    cdef Py_ssize_t chosen[MAX_PANEL]
    cdef double[MAX_PANEL] chosen_y, chosen_weights
    cdef double sign = 1
    cdef bint weighted = weights is not None, negative = False
    result = np.zeros((ld, ld))
    cdef double[:, ::1] out = result
    cdef double[::1] buffer = np.zeros(height * (ld + STRIP) + 8)
    with nogil:
        while True:
            i = start
            while i < stop:
                m = 0
                if weighted:
                    while i < stop and m < height:
                        chosen[m] = i
                        m += sign * weights[i] > 0
                        negative |= weights[i] < 0
                        i += 1
                    for k in range(m):
                        chosen_y[k], chosen_weights[k] = y[chosen[k]] - y_shift, weights[chosen[k]]
                else:
                    m = min(height, stop - i)
                    for k in range(m):
                        chosen[k], chosen_y[k] = i + k, y[i + k] - y_shift
                    i += m
                if m:
                    rows.add_gram(chosen, m, chosen_y, &chosen_weights[0] if weighted else NULL,
                                  aligned(buffer), &out[0, 0])
            if sign < 0 or not negative:
                break
            sign = -1
    return result[:rows.p + 2, :rows.p + 2]


def gram_rows(Rows rows, const Py_ssize_t[::1] columns, const double[::1] y, double y_shift,
              const double[::1] weights, Py_ssize_t start, Py_ssize_t stop):
    """The three rows of `column_sums`, unless y is None; then the weighted sums of the products of
    some columns of x - shift with all of them."""
    cdef Py_ssize_t i, j, m, k = columns.shape[0], ld = padded(rows.p), left_ld = padded(k)
    cdef Py_ssize_t chosen[TILE_HEIGHT]
    cdef const char *later[TILE_HEIGHT]
    cdef double factors[2 * TILE_HEIGHT]
    cdef ahead_t ahead
    result = np.zeros((3 + left_ld, ld))
    cdef double[:, ::1] out = result
    cdef double[::1] buffer = np.zeros(TILE_HEIGHT * (ld + left_ld) + 8)
    cdef double *panel = aligned(buffer)
    cdef double *left = panel + TILE_HEIGHT * ld
    with nogil:
        while start < stop:
            m = min(TILE_HEIGHT, stop - start)
            for i in range(m):
                chosen[i] = start + i
            ahead = rows.pack_for_tiles(chosen, m, panel, ld, later)
            for i in range(m):
                factors[2 * i] = 1 if weights is None else weights[start + i]
                for j in range(k):
                    left[i * left_ld + j] = factors[2 * i] * panel[i * ld + columns[j]]
            if y is not None:
                for i in range(m):
                    factors[2 * i + 1] = y[start + i] - y_shift
                simd.column_sums(panel, m, ld, factors, &out[0, 0], ld)
            simd.cross(left, left_ld, k, panel, ld, m, &out[3, 0], ld, 0, ahead)
            start += m
    return result[:3 + k, :rows.p]


def symmetrise(double[:, :] lower, double factor, Py_ssize_t pivot):
    """Scale a lower triangle and mirror it, in place.

    With a `pivot` of 0 or more that column is swept out of the others: for the ones, centring.
    """
    cdef Py_ssize_t i, j, corner_i, corner_j, size = lower.shape[0]
    cdef double[::1] sums = np.zeros(size)
    cdef double ratio, total = lower[pivot, pivot] if pivot >= 0 else 1
    with nogil:
        if pivot >= 0:
            for j in range(size):
                if j != pivot:
                    sums[j] = lower[max(j, pivot), min(j, pivot)]
        for corner_i in range(0, size, 32):
            for corner_j in range(corner_i, size, 32):
                for i in range(corner_i, min(corner_i + 32, size)):
                    ratio = sums[i] / total
                    for j in range(max(i, corner_j), min(corner_j + 32, size)):
                        lower[i, j] = lower[j, i] = (lower[j, i] - ratio * sums[j]) * factor


def reciprocal(const double[:] values):
    """1 / value for each positive value of a vector, and zero for the others."""
    cdef Py_ssize_t i
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = 1 / values[i] if values[i] > 0 else 0
    return result


def all_within(const double[:] values, double low, double high):
    """Whether low <= value < high throughout. On a few values NumPy takes ten times as long."""
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if not low <= values[i] < high:
            return False
    return True


def mirror(double[:, :] matrix, Py_ssize_t start, Py_ssize_t stop):
    """matrix[:start, start:stop] = matrix[start:stop, :start].T"""
    cdef Py_ssize_t i, j, corner
    with nogil:
        for corner in range(start, stop, 32):
            for j in range(start):
                for i in range(corner, min(corner + 32, stop)):
                    matrix[j, i] = matrix[i, j]


def add_multiple(double[:, ::1] total, double factor, const double[:, :] matrix):
    """total += factor * matrix, whose rows are contiguous."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(total.shape[0]):
            simd.axpy(factor, &matrix[i, 0], &total[i, 0], total.shape[1])


def triangle(Rows rows, const double[::1] weights, Py_ssize_t start, Py_ssize_t stop):
    """R of the QR decomposition of the weighted [1, x - shift]."""
    cdef Py_ssize_t i, j, m, p = rows.p, block = min(QR_BLOCK, p + 1)
    cdef Py_ssize_t height = min(stop - start, MAX_PANEL)
    cdef double root
    result = np.zeros((p + 1, p + 1), order="F")
    cdef double[::1, :] factor = result
    cdef double[:, ::1] panel = np.empty((height, p + 1))
    cdef double[::1] columns = np.empty(height * (p + 1)), work = np.empty(2 * block * (p + 1))
    with nogil:
        while start < stop:
            m = min(height, stop - start)
            rows.pack_range(start, m, &rows.shift[0], &panel[0, 0], p + 1)
            for i in range(m):
                root = 1 if weights is None else sqrt(weights[start + i])
                columns[i] = root
                for j in range(p):
                    columns[(j + 1) * m + i] = root * panel[i, j]
            blas.absorb_rows(&factor[0, 0], p + 1, &columns[0], m, block, &work[0])
            start += m
    return result


def column_sums(Rows rows, const double[::1] y, double y_shift, const double[::1] weights,
                Py_ssize_t start, Py_ssize_t stop):
    """For each column of x - shift, the weighted sums of it, its square, and it times y."""
    cdef Py_ssize_t i, m, height = rows.panel_height()
    cdef double factors[2 * MAX_PANEL]
    result = np.zeros((3, rows.ld))
    cdef double[:, ::1] out = result
    cdef double[::1] buffer = rows.panel_buffer(height)
    cdef double *panel = aligned(buffer)
    with nogil:
        while start < stop:
            m = min(height, stop - start)
            for i in range(m):
                factors[2 * i] = 1 if weights is None else weights[start + i]
                factors[2 * i + 1] = y[start + i] - y_shift
            rows.load(start, m, panel)
            rows.column_sums(start, m, panel, factors, &out[0, 0])
            start += m
    return result[:, :rows.p]


def multiply(Rows rows, const double[:, ::1] thetas, bint squared, const double[::1] y,
             double y_shift, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
    """out[k] = [x - shift, 1] @ thetas[k], with the entries of the rows squared on request. Given
    y, it is y - y_shift less that."""
    cdef Py_ssize_t i, k, m, height = rows.panel_height()
    cdef double[:, ::1] vectors = np.zeros((thetas.shape[0], rows.ld))
    vectors[:, :rows.p + 1] = thetas
    cdef double[::1] buffer = rows.panel_buffer(height)
    cdef double *panel = aligned(buffer)
    with nogil:
        while start < stop:
            m = min(height, stop - start)
            rows.load(start, m, panel)
            for k in range(thetas.shape[0]):
                rows.multiply(start, m, panel, &vectors[k, 0], squared, &out[k, start])
                for i in range(start, start if y is None else start + m):
                    out[k, i] = (y[i] - y_shift) - out[k, i]
            start += m


def accumulate(Rows rows, const double[::1] factors, Py_ssize_t start, Py_ssize_t stop):
    """The sum of factor * [x - shift, 1]."""
    cdef Py_ssize_t m, height = rows.panel_height()
    result = np.zeros(rows.ld)
    cdef double[::1] out = result, buffer = rows.panel_buffer(height)
    cdef double *panel = aligned(buffer)
    with nogil:
        while start < stop:
            m = min(height, stop - start)
            rows.load(start, m, panel)
            rows.accumulate(start, m, panel, &factors[start], &out[0])
            start += m
    return result[:rows.p + 1]


def hessian_product(Rows rows, const double[::1] weights, const double[::1] theta,
                    Py_ssize_t start, Py_ssize_t stop):
    """The weighted sum of [x - shift, 1] times its product with theta."""
    cdef Py_ssize_t height = rows.panel_height()
    cdef double[::1] vector = padded_copy(rows, theta), buffer = rows.panel_buffer(height)
    result = np.zeros(rows.ld)
    cdef double[::1] out = result
    with nogil:
        add_hessian_product(rows, start, stop, height, aligned(buffer),
                            NULL if weights is None else &weights[0], &vector[0], &out[0])
    return result[:rows.p + 1]


def sweep(Rows rows, const double[::1] y, double y_shift, const double[::1] weights,
          const double[::1] theta, kernel, double[::1] residuals, metric, double[::1] row_norms,
          Py_ssize_t start, Py_ssize_t stop):
    """Residual, loss and gradient in one pass; with a `metric`, the rows' norms too. That is a
    diagonal; or for dense rows a matrix, whose product with a row has the row's norm.

    Returns the weighted sums of derivative * [x - shift, 1], of the loss, and of derivative².
    """
    cdef bint is_matrix = metric is not None and metric.ndim == 2
    cdef bint is_large = is_matrix and metric.size > blas.MOST_CACHED
    cdef Py_ssize_t i, m, height = MAX_PANEL if is_large else rows.panel_height()
    cdef loss_t loss = as_loss(kernel)
    cdef double[MAX_PANEL] fitted, unused, duals, ones, values, squares
    cdef const double *weight = ones
    result = np.zeros(rows.ld + 2)
    cdef double[::1] out = result, vector = padded_copy(rows, theta)
    cdef double[:, ::1] axes = as_panel(metric) if is_matrix else None
    cdef Py_ssize_t width = axes.shape[1] if is_matrix else 0
    cdef double[::1] scores = np.empty(padded(height) * width) if is_matrix else None
    cdef double[::1] scale = (
        vector if metric is None else np.ones(width) if is_matrix else padded_copy(rows, metric)
    )
    cdef double[::1] buffer = rows.panel_buffer(padded(height) if is_matrix else height)
    cdef double *panel = aligned(buffer)
    with nogil:
        for i in range(height):
            ones[i], values[i], squares[i] = 1, 0, 0
        while start < stop:
            m = min(height, stop - start)
            rows.load(start, m, panel)
            rows.multiply(start, m, panel, &vector[0], False, fitted)
            if weights is not None:
                weight = &weights[start]
            simd.loss_of_fit(loss, &y[start], y_shift, fitted, weight, m,
                             &unused[0] if residuals is None else &residuals[start],
                             duals, values, squares)
            if is_matrix:
                blas.product(panel, rows.ld, m, axes, &scores[0])
                simd.multiply(&scores[0], m, width, &scale[0], True, fitted)
            elif row_norms is not None:
                rows.multiply(start, m, panel, &scale[0], True, fitted)
            for i in range(0 if row_norms is None else m):
                row_norms[start + i] = sqrt(fitted[i])
            rows.accumulate(start, m, panel, duals, &out[0])
            start += m
    out[rows.p + 1] = simd.dot(ones, values, height)
    out[rows.p + 2] = simd.dot(ones, squares, height)
    return result[:rows.p + 3]


def exact_sweep(Rows rows, const double[::1] y, double y_shift, const double[::1] weights,
                const double[::1] theta, Py_ssize_t start, Py_ssize_t stop):
    """The weighted sums of residual * [x - shift, 1] and of residual², in double-double.

    The two rows of the result add up to the sums.
    """
    cdef Py_ssize_t i, m, p = rows.p, ld = rows.ld, height = 8 * max(min(4096 // ld, 8), 1)
    cdef double squares = 0
    cdef double factors[2 * MAX_PANEL]
    result = np.zeros((2, ld))
    cdef double[:, ::1] out = result, work = np.zeros((2 * height + 3, ld))
    cdef double *columns = &work[height + 3, 0]
    cdef double *zeros = &work[height, 0]
    cdef double *shift = &work[height + 1, 0]
    cdef double *vector = &work[height + 2, 0]
    with nogil:
        for i in range(p):
            shift[i], vector[i] = rows.shift[i], -theta[i]
        vector[p], vector[p + 1], shift[p + 1] = -theta[p], 1, y_shift
        while start < stop:
            m = min(height, stop - start)
            rows.pack_range(start, m, zeros, &work[0, 0], ld)
            simd.transpose(&work[0, 0], padded(m), p, ld, columns, padded(m))
            for i in range(padded(m)):
                columns[p * padded(m) + i] = 1
                columns[(p + 1) * padded(m) + i] = y[start + i] if i < m else 0
                factors[i] = 0 if i >= m else 1 if weights is None else weights[start + i]
            squares += simd.compensated(columns, p + 2, padded(m), shift, vector, factors,
                                        &out[0, 0], &out[1, 0])
            start += m
    out[0, p + 1] = squares
    return result[:, :p + 2]


cdef double exact_intercept(const double[::1] shift, double y_shift, const double *theta) noexcept:
    cdef Py_ssize_t p = shift.shape[0]
    cdef double error = 0
    cdef double rough = simd.exact_dot(&shift[0], theta, p, &error) if p else 0
    cdef double[4] summands = [y_shift, theta[p], rough, error]
    cdef double[4] signs = [1, 1, -1, -1]
    rough = simd.exact_dot(summands, signs, 4, &error)
    return rough + error


def intercept(const double[::1] shift, double y_shift, const double[::1] theta):
    """y_shift + offset - shift @ coef, rounded once."""
    return exact_intercept(shift, y_shift, &theta[0])


def intercepts(const double[::1] shift, const double[::1] y_shifts, const double[:, ::1] thetas):
    """y_shift + offset - shift @ coef for each row of thetas and its y_shift, rounded once."""
    cdef Py_ssize_t k
    result = np.empty(thetas.shape[0])
    cdef double[::1] out = result
    for k in range(thetas.shape[0]):
        out[k] = exact_intercept(shift, y_shifts[k], &thetas[k, 0])
    return result
