from libc.math cimport copysign, fabs, sqrt

from .simd cimport clip, soft_threshold


cdef struct Penalty:
    # On one group, at one alpha. `bend` is 0 unless it is concave, from `start` to `stop`.
    double l1, group, ridge, start, stop, bend


cdef class Structure:
    cdef readonly Py_ssize_t tasks, widest
    cdef Py_ssize_t groups
    cdef const Py_ssize_t[::1] starts, members
    cdef const double[::1] weights, units, inverse_units
    cdef double l1, ridge, start, stop

    cdef void norms_over_weights(self, const double *rows, Py_ssize_t ld,
                                 double *out) noexcept nogil

    cdef inline Penalty at(self, double alpha, Py_ssize_t group) noexcept nogil:
        cdef Penalty own
        own.l1, own.group = alpha * self.l1, alpha * self.weights[group]
        own.ridge, own.start, own.stop = alpha * self.ridge, alpha * self.start, alpha * self.stop
        own.bend = 1 / (self.stop - self.start) if self.stop else 0
        return own

    cdef inline Py_ssize_t load(self, const double *rows, Py_ssize_t ld, Py_ssize_t group,
                                const double *factors, double *out) noexcept nogil:
        """Copy a group's entries, times their `factors`, from a row for each task. Returns their
        number."""
        cdef Py_ssize_t j, task, size = self.starts[group + 1] - self.starts[group]
        cdef const Py_ssize_t *columns = &self.members[0] + self.starts[group]
        for task in range(self.tasks):
            for j in range(size):
                out[task * size + j] = rows[task * ld + columns[j]] * factors[columns[j]]
        return self.tasks * size


cdef inline double squares(const double *x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(count):
        total += x[j] * x[j]
    return total


cdef inline double slope_at(Penalty own, double size) noexcept nogil:
    """The derivative of the L1 or the concave part, at a coefficient of this size."""
    return clip((own.stop - size) * own.bend, 0, own.l1) if own.bend else own.l1


cdef inline double value_of(Penalty own, const double *b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0, square = squares(b, count), size, beyond
    if own.bend:
        size = min(fabs(b[0]), own.stop)
        beyond = max(size - own.start, 0.0)
        return own.l1 * size - own.bend * beyond * beyond / 2
    for j in range(count if own.l1 else 0):
        total += fabs(b[j])
    return own.l1 * total + own.group * sqrt(square) + own.ridge * square / 2


cdef inline void violations_of(Penalty own, const double *b, const double *neg_gradient,
                               Py_ssize_t count, double *out) noexcept nogil:
    """The negative gradient less the nearest subgradient of the penalty."""
    cdef Py_ssize_t j
    cdef double norm = sqrt(squares(b, count)), factor
    factor = own.ridge + (own.group / norm if norm else 0)
    for j in range(count):
        if b[j]:
            out[j] = neg_gradient[j] - factor * b[j] - copysign(slope_at(own, fabs(b[j])), b[j])
        else:
            out[j] = soft_threshold(neg_gradient[j], own.l1)
    if not norm and own.group:
        norm = sqrt(squares(out, count))
        factor = 1 - own.group / norm if norm > own.group else 0
        for j in range(count):
            out[j] *= factor


cdef inline double concave_step(Penalty own, double curvature, double z, double b) noexcept nogil:
    """The minimum of curvature · t²/2 - z t + penalty(t) that descent from b comes to."""
    cdef double size = fabs(z), here = max(b if z > 0 else -b, 0.0)
    cdef double excess = size - own.stop * own.bend, net = curvature - own.bend
    # Reciprocals do not wait for z, which the step before this one has only just changed.
    cdef double inverse = 1 / curvature, inverse_net = 1 / net if net > 0 else 0
    cdef double low = max(size - own.l1, 0.0) * inverse, high = size * inverse
    if net > 0 and low > own.start and high < own.stop:
        return copysign(excess * inverse_net, z)
    if low <= own.start and high >= own.stop:  # there are two
        return copysign(high if net * here < excess and here > own.start else low, z)
    return copysign(low if low <= own.start else high, z)
