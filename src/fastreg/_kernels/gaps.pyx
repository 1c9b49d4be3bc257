"""Loops over the gaps of a hinge loss: each residual less each kink, with a row for each kink."""
from libc.math cimport fabs

from .uniform cimport uniform

import numpy as np


def jitter(const double[::1] residuals, double kink, double share, double size, double[::1] gaps,
           Py_ssize_t start, Py_ssize_t stop):
    """Write the gaps of some rows at one kink, each moved by up to `share` of it plus `size`."""
    cdef Py_ssize_t i
    cdef double gap
    with nogil:
        for i in range(start, stop):
            gap = residuals[i] - kink
            gaps[i] = gap + (share * fabs(gap) + size) * uniform(i)


def change_sides(const double[:, ::1] gaps, const double[::1] slopes, double[::1] duals,
                 Py_ssize_t start, Py_ssize_t stop):
    """Set the duals of some rows to the loss's `slopes` between its kinks, unless they are on one.
    Return the rows where that is a change, and the changes."""
    cdef Py_ssize_t i, count = 0, last = gaps.shape[0] - 1
    cdef double dual
    rows, changes = np.empty(stop - start, dtype=np.intp), np.empty(stop - start)
    cdef Py_ssize_t[::1] changed = rows
    cdef double[::1] by = changes
    with nogil:
        for i in range(start, stop):
            dual = slopes[(gaps[0, i] > 0) + last * (gaps[last, i] > 0)]
            if dual != duals[i] and gaps[0, i] != 0 and gaps[last, i] != 0:
                changed[count], by[count], duals[i] = i, dual - duals[i], dual
                count += 1
    return rows[:count].copy(), changes[:count].copy()


def within(const double[::1] gaps, const double[::1] mobility, const double[::1] limits,
           Py_ssize_t start, Py_ssize_t stop):
    """The rows i in start:stop at which |gaps[i]| <= limits[i % len(limits)] * mobility[i]."""
    cdef Py_ssize_t i, count = 0, place = start % limits.shape[0]
    rows = np.empty(stop - start, dtype=np.intp)
    cdef Py_ssize_t[::1] chosen = rows
    with nogil:
        for i in range(start, stop):
            chosen[count] = i
            count += fabs(gaps[i]) <= limits[place] * mobility[i]
            place = place + 1 if place + 1 < limits.shape[0] else 0
    return rows[:count].copy()
