"""The rows' part of an interior-point step, for the loss max(d·r - softness·d²/2) over bounded d.

Each row has four positive variables, the rows of `state`: its dual's distances to the upper and
the lower limit, and their multipliers, which are the residual's parts beyond either limit.
"""
import numpy as np

cdef enum:
    UPPER, LOWER, ABOVE, BELOW


cdef inline double dual_of(double upper, double lower, double low, double high) noexcept nogil:
    return high - upper if upper < lower else low + lower


def duals(const double[:, ::1] state, double low, double high):
    cdef Py_ssize_t i
    result = np.empty(state.shape[1])
    cdef double[::1] out = result
    with nogil:
        for i in range(state.shape[1]):
            out[i] = dual_of(state[UPPER, i], state[LOWER, i], low, high)
    return result


def curvatures(const double[:, ::1] state, double softness, double[::1] out, Py_ssize_t start,
               Py_ssize_t stop):
    """How much each dual moves with its residual."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            out[i] = 1 / (softness + state[ABOVE, i] / state[UPPER, i]
                          + state[BELOW, i] / state[LOWER, i])


def aim(const double[:, ::1] state, const double[::1] residuals, const double[::1] curvature,
        double low, double high, double softness, double target, bint corrected,
        double[:, ::1] step, double[::1] out, Py_ssize_t start, Py_ssize_t stop):
    """Begin a step towards products of `target`. `out` gets the duals that it would lead to if the
    fit stayed, and `step` what `complete` needs. If `corrected`, `step` holds a first try."""
    cdef Py_ssize_t i
    cdef double above = target, below = target, dual
    with nogil:
        for i in range(start, stop):
            if corrected:
                above, below = target + step[0, i] * step[1, i], target - step[0, i] * step[2, i]
            dual = dual_of(state[UPPER, i], state[LOWER, i], low, high)
            step[1, i], step[2, i] = above, below
            step[0, i] = curvature[i] * (residuals[i] - softness * dual - above / state[UPPER, i]
                                         + below / state[LOWER, i])
            out[i] = dual + step[0, i]


def follow(const double[:, ::1] state, const double[::1] curvature, double low, double high,
           double[::1] change, double[:, ::1] step, Py_ssize_t start, Py_ssize_t stop):
    """Add to a begun step what this `change` in the residuals does to the duals. The change is
    overwritten by the duals that the step then leads to."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            step[0, i] += curvature[i] * change[i]
            change[i] = dual_of(state[UPPER, i], state[LOWER, i], low, high) + step[0, i]


def complete(const double[:, ::1] state, const double[::1] curvature, const double[::1] change,
             const double[::1] weights, double[:, ::1] step, Py_ssize_t start, Py_ssize_t stop):
    """Given the `change` in the residuals, make `step` the changes of the dual and the multipliers.

    Returns the inverses of the longest steps in the duals and in the multipliers; and the weighted
    sum of the products after steps a and b, as its factors of 1, a, b and ab. Weights of None are
    ones.
    """
    cdef Py_ssize_t i
    cdef double dual, above, below, upper, lower, w
    cdef double most_dual = 0, most_primal = 0, now = 0, by_dual = 0, by_primal = 0, by_both = 0
    with nogil:
        for i in range(start, stop):
            upper, lower, w = state[UPPER, i], state[LOWER, i], 1 if weights is None else weights[i]
            dual = step[0, i] + curvature[i] * change[i]
            above = (step[1, i] + state[ABOVE, i] * dual) / upper - state[ABOVE, i]
            below = (step[2, i] - state[BELOW, i] * dual) / lower - state[BELOW, i]
            step[0, i], step[1, i], step[2, i] = dual, above, below
            most_dual = max(most_dual, max(dual / upper, -dual / lower))
            most_primal = max(most_primal, max(-above / state[ABOVE, i], -below / state[BELOW, i]))
            now += w * (upper * state[ABOVE, i] + lower * state[BELOW, i])
            by_dual += w * dual * (state[BELOW, i] - state[ABOVE, i])
            by_primal += w * (upper * above + lower * below)
            by_both += w * dual * (below - above)
    return most_dual, most_primal, now, by_dual, by_primal, by_both


def advance(double[:, ::1] state, const double[:, ::1] step, double dual, double primal,
            Py_ssize_t start, Py_ssize_t stop):
    """Move the duals by `dual` times their step, and the multipliers by `primal` times theirs."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            state[UPPER, i] -= dual * step[0, i]
            state[LOWER, i] += dual * step[0, i]
            state[ABOVE, i] += primal * step[1, i]
            state[BELOW, i] += primal * step[2, i]
