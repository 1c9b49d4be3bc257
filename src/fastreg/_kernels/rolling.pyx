"""Fits to windows of consecutive rows, with nothing ever subtracted.

A stretch of windows all hold one row, their anchor. Each is the merge of a tail, grown backwards
from the anchor, and a head, grown forwards from it, so a row that has left leaves no trace. Both
are states of squares.pyx.
"""
from libc.math cimport exp2, sqrt
from libc.string cimport memcpy, memset

from .squares cimport Squares

import numpy as np

cdef enum:
    # Tails are stored for about this many numbers at a time, and otherwise grown again.
    STORED = 262144


cdef class Windows(Squares):
    cdef const Py_ssize_t[::1] slots
    cdef double[:, ::1] tails, marks
    cdef double[::1] head
    cdef unsigned char[::1] done
    cdef Py_ssize_t window, stride
    cdef double halvings

    def __init__(self, batch, poll, const Py_ssize_t[::1] slots, Py_ssize_t window,
                 double half_life):
        """`slots` has the place in the batch of the window that ends at each row, or -1."""
        super().__init__(batch, poll)
        self.slots, self.window, self.halvings = slots, window, 1 / half_life
        longest = window if window < self.rows.n else 1  # of the stretches that have tails
        self.stride = min(longest, max(STORED // self.size, <Py_ssize_t>sqrt(longest)))
        self.tails = np.zeros((self.stride, self.size))
        self.marks = np.empty((longest // self.stride + 1, self.size))
        self.head, self.done = np.empty(self.size), np.empty(window, dtype=np.uint8)

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        """Fit the windows that end at rows start:stop. Those that need pivoting are left NaN."""
        cdef Py_ssize_t k, count, anchor = start - start % self.window
        with nogil:
            while anchor < stop:
                count = 0
                for k in range(min(self.window, stop - anchor)):
                    self.done[k] = anchor + k < start or self.slots[anchor + k] < 0
                    count = count if self.done[k] else k + 1
                self.factored = False
                count = self.stretch(anchor, count)
                if count:
                    self.factored = self.rotated = True
                    self.stretch(anchor, count)
                anchor += self.window

    cdef Py_ssize_t stretch(self, Py_ssize_t anchor, Py_ssize_t count) except -1 nogil:
        """Fit so many windows from the anchor's on; return the count up to the last one undone."""
        cdef Py_ssize_t k, part, first, last, left = 0
        cdef Py_ssize_t stride = self.stride if anchor else max(count, 1)
        cdef Py_ssize_t oldest = anchor - self.window + 1, parts = (count + stride - 1) // stride
        cdef Py_ssize_t reached = anchor, length = self.size * sizeof(double)
        cdef (double *) head = &self.head[0], tail = &self.tails[0, 0]
        cdef double fade = self.faded(1)
        # Window k's tail is rows oldest + k : anchor. A mark is the last tail of its part.
        memset(head, 0, length)
        memset(tail, 0, length)
        for part in range(parts - 1 if anchor else -1, -1, -1):
            while reached > oldest + min((part + 1) * stride, count) - 1:
                reached -= 1
                self.grow(head, head, reached, anchor - reached, 1)
            memcpy(&self.marks[part, 0], head, length)
        memset(head, 0, length)
        for part in range(parts):
            first, last = part * stride, min((part + 1) * stride, count) - 1
            if anchor:
                memcpy(&self.tails[last - first, 0], &self.marks[part, 0], length)
                for k in range(last - 1, first - 1, -1):
                    tail = &self.tails[k - first, 0]
                    self.grow(tail + self.size, tail, oldest + k, anchor - oldest - k, 1)
            for k in range(first, last + 1):
                self.grow(head, head, anchor + k, 0, fade)
                if self.done[k]:
                    continue
                tail = &self.tails[k - first if anchor else 0, 0]
                self.done[k] = self.solve(tail, self.faded(k), head, self.slots[anchor + k])
                if not self.done[k]:
                    left = k + 1
                elif self.rank < self.p:
                    self.to_least_norm(self.slots[anchor + k])
        return left

    cdef inline double faded(self, Py_ssize_t age) noexcept nogil:
        return exp2(-age * self.halvings) if self.halvings else 1

    cdef int grow(self, const double *old, double *new, Py_ssize_t index, Py_ssize_t age,
                  double fade) except -1 nogil:
        cdef Py_ssize_t j
        cdef double weight = self.weights[index] if self.is_weighted else 1
        self.rows.pack(&index, 1, self.zeros, self.row, self.m)
        for j in range(self.p, self.m):
            self.row[j] = self.y[index, j - self.p]
        self.add(old, new, self.row, weight * self.faded(age), fade)
        return self.spend(self.size * self.p)
