from .rows cimport Rows


cdef class Squares:
    cdef Rows rows
    cdef const double[:, ::1] y
    cdef const double[::1] weights, epsilon
    cdef double[:, :, ::1] coefs, variances
    cdef double[:, ::1] intercepts, residual_squares, total_squares
    cdef Py_ssize_t[::1] ranks
    cdef object poll, space
    cdef Py_ssize_t p, m, size, work, rank
    cdef double ridge, ridge_of_mean, tol, mass
    cdef bint centred, standardize, is_weighted, has_errors, factored
    cdef (double *) zeros, row, mean, norms, noise, gradient, spare
    cdef (double *) inverse_pivots, inverse_diagonal
    cdef (double *) square, unit, ratios  # each with p + 1 rows of m

    cdef readonly double optimality, gap
    cdef readonly bint converged, rotated

    cdef int spend(self, Py_ssize_t work) except -1 nogil
    cdef void add(self, const double *old, double *new, double *row, double weight,
                  double fade) noexcept nogil
    cdef bint solve(self, const double *first, double fade, const double *second,
                    Py_ssize_t slot) noexcept nogil
    cdef double penalty_on(self, double squares) noexcept nogil
    cdef double rounding(self, Py_ssize_t j, double squares) noexcept nogil
    cdef bint by_cholesky(self, const double *first, double fade, const double *second,
                          double between, Py_ssize_t slot) noexcept nogil
    cdef void by_rotations(self, const double *first, double fade, const double *second,
                           double between, Py_ssize_t slot) noexcept nogil
    cdef bint set_aside(self, Py_ssize_t j) noexcept nogil
    cdef double invert(self) noexcept nogil
    cdef double whiten(self, const double *x, double *out) noexcept nogil
    cdef void to_least_norm(self, Py_ssize_t slot) noexcept nogil
    cdef void set_intercepts(self, Py_ssize_t slot) noexcept nogil
    cdef void certify(self, const double *coef, Py_ssize_t target, double squares,
                      double decrement) noexcept nogil
