"""The work of leave-one-out on each row. Residuals have shape (targets, rows, alphas)."""
from . cimport blas
from .rows cimport MAX_PANEL, Rows, aligned, as_panel
from .simd cimport padded, simd

import numpy as np


cdef class TallResiduals:
    """Leave-one-out residuals of ridge fits to a tall X, whose rows have `shares` of the weight.

    For a centred row x, the fitted values are x @ coefs and the leverages per unit of weight
    (x @ directions)² @ inverse. If an `expansion` is given, these are in a low-rank basis, which
    it maps to the alphas."""

    cdef Rows rows
    cdef const double[::1] mean, shares
    cdef const double[:, ::1] responses
    cdef double[:, ::1] coefs, directions, inverse, expansion
    cdef Py_ssize_t rank, count
    cdef bint intercept, low_rank
    cdef double floor

    def __init__(self, Rows rows, mean, responses, shares, bint intercept, double floor,
                 coefs, directions, inverse, expansion):
        """`coefs` has the columns of one target after another."""
        self.rows, self.mean, self.responses, self.shares = rows, mean, responses, shares
        self.intercept, self.floor, self.low_rank = intercept, floor, expansion is not None
        self.coefs, self.directions = as_panel(coefs), as_panel(directions)
        self.inverse, self.rank = as_panel(inverse), inverse.shape[1]
        self.count = expansion.shape[1] if self.low_rank else self.rank
        self.expansion = as_panel(expansion) if self.low_rank else self.inverse

    def of(self, Py_ssize_t start, Py_ssize_t stop):
        """The residuals of rows start:stop, and a mask of those left unwritten because one minus
        their leverage is below `floor` at the last alpha."""
        cdef Py_ssize_t i, j, m, target, done = 0, p = self.rows.p, ld = self.expansion.shape[1]
        cdef Py_ssize_t width = self.directions.shape[1], fits = self.coefs.shape[1]
        cdef Py_ssize_t height = 32 if p * max(width, fits) <= blas.MOST_CACHED else MAX_PANEL
        cdef double share, whole, response
        height = min(height, padded(stop - start))
        result = np.empty((self.responses.shape[0], stop - start, self.count))
        marks = np.empty(stop - start, dtype=bool)
        cdef double[:, :, ::1] out = result
        cdef unsigned char[::1] unsafe = marks
        cdef double[::1] buffer = np.zeros(height * (padded(p) + width + fits + 2 * ld) + 8)
        cdef double *panel = aligned(buffer)
        cdef double *scores = panel + height * padded(p)
        cdef double *fitted = scores + height * width
        cdef double *divisors = fitted + height * fits  # the leverages, then one minus them
        cdef double *spare = divisors + height * ld
        cdef (double *) values, own
        with nogil:
            while start + done < stop:
                m = min(height, stop - start - done)
                self.rows.pack_range(start + done, m, &self.rows.shift[0], panel, padded(p))
                for i in range(m):
                    simd.axpy(-1, &self.mean[0], panel + i * padded(p), p)
                blas.product(panel, padded(p), m, self.coefs, fitted)
                blas.product(panel, padded(p), m, self.directions, scores)
                for j in range(m * width):
                    scores[j] *= scores[j]
                blas.product(scores, width, m, self.inverse, spare if self.low_rank else divisors)
                if self.low_rank:
                    blas.product(spare, self.inverse.shape[1], m, self.expansion, divisors)
                for i in range(m):
                    share, values = self.shares[start + done + i], divisors + i * ld
                    whole = 1 - self.intercept * share
                    unsafe[done + i] = whole - share * values[self.count - 1] < self.floor
                    for j in range(self.count):
                        values[j] = whole - share * values[j]
                for target in range(out.shape[0]):
                    own = fitted + target * self.rank
                    if self.low_rank:
                        blas.product(own, fits, m, self.expansion, spare)
                    for i in range(m):
                        response = self.responses[target, start + done + i]
                        values = spare + i * ld if self.low_rank else own + i * fits
                        for j in range(0 if unsafe[done + i] else self.count):
                            out[target, done + i, j] = (response - values[j]) / divisors[i * ld + j]
                done += m
        return result, marks


cdef inline void add_moments(const double *errors, Py_ssize_t count, double share, double *first,
                             double *second, double *third) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        first[k] += share * errors[k]
        second[k] += share * share * errors[k]
        third[k] += share * share * errors[k] * errors[k]


def error_sums(const double[:, :, ::1] residuals, const double[::1] shares, const double[:] units,
               const double[:] parts, double[:, ::1] means):
    """With e a squared residual over its target's unit: the sums over the rows of share * e,
    share² * e and share² * e². To `means`, unless it is None, each e adds its target's part."""
    cdef Py_ssize_t i, k, t, targets = residuals.shape[0], count = residuals.shape[2]
    result = np.zeros((3, targets, count))
    cdef double[:, :, ::1] out = result
    cdef double[::1] errors = np.empty(count)
    cdef double scale
    with nogil:
        for t in range(targets):
            scale = 1 / units[t]
            for i in range(residuals.shape[1]):
                for k in range(count):
                    errors[k] = residuals[t, i, k] * residuals[t, i, k] * scale
                add_moments(&errors[0], count, shares[i], &out[0, t, 0], &out[1, t, 0],
                            &out[2, t, 0])
                if means is not None:
                    simd.axpy(parts[t], &errors[0], &means[i, 0], count)
    return result
