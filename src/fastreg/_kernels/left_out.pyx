"""The entrywise work of leave-one-out, on tables of shape (targets, rows, alphas)."""
import numpy as np


def divide_residuals(double[:, :, ::1] fitted, const double[:, :] responses,
                     const double[:, ::1] leverages, const double[::1] shares, bint intercept,
                     double least_room, unsigned char[::1] wrong):
    """Turn fitted values into left-out residuals, in place. `leverages` are per unit of weight,
    and leave out the intercept's. Rows with too little room at the last alpha are marked wrong."""
    cdef Py_ssize_t i, k, target, count = fitted.shape[2]
    cdef double share, whole, response
    with nogil:
        for i in range(fitted.shape[1]):
            share = shares[i]
            whole = 1 - intercept * share
            wrong[i] = whole - share * leverages[i, count - 1] < least_room
            for target in range(0 if wrong[i] else fitted.shape[0]):
                response = responses[target, i]
                for k in range(count):
                    fitted[target, i, k] = ((response - fitted[target, i, k])
                                            / (whole - share * leverages[i, k]))


cdef inline void add_moments(const double *errors, Py_ssize_t count, double share, double *first,
                             double *second, double *third) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        first[k] += share * errors[k]
        second[k] += share * share * errors[k]
        third[k] += share * share * errors[k] * errors[k]


def error_sums(const double[:, :, ::1] residuals, const double[::1] shares):
    """With e a squared residual: the sums of share * e, share² * e and share² * e², for each
    target and then, if there are several, for their mean e."""
    cdef Py_ssize_t i, k, t, targets = residuals.shape[0], count = residuals.shape[2]
    result = np.zeros((3, targets + 1, count))
    cdef double[:, :, ::1] out = result
    cdef double[::1] errors = np.empty(count), mean = np.zeros(count)
    with nogil:
        for i in range(residuals.shape[1]):
            for t in range(targets):
                for k in range(count):
                    errors[k] = residuals[t, i, k] * residuals[t, i, k]
                add_moments(&errors[0], count, shares[i], &out[0, t, 0], &out[1, t, 0],
                            &out[2, t, 0])
                for k in range(count if targets > 1 else 0):
                    mean[k] += errors[k] / targets
            if targets > 1:
                add_moments(&mean[0], count, shares[i], &out[0, targets, 0], &out[1, targets, 0],
                            &out[2, targets, 0])
                mean[:] = 0
    return result
