"""The rows of a table, whose factors are integer codes; and rows less their levels' effects."""
from libc.string cimport memset

from .rows cimport MAX_PANEL, Rows
from .simd cimport padded, simd

import numpy as np

cdef enum:
    # A product of two slots' entries takes as long as this many in a dense panel.
    SLOT_COST = 24


cdef struct Slot:
    # A row's one entry: `values` (ones, if null), in column `columns[codes[row]]` (the first, if
    # `codes` is null). The column p + 1 stands for none: the passes pad their vectors past it.
    const double *values
    const int *codes
    const int *columns


cdef class TableRows(Rows):
    """Only a column without codes may have a shift."""

    cdef object owner
    cdef Slot *slots
    cdef Py_ssize_t count

    def __init__(self, slots, Py_ssize_t n, Py_ssize_t p):
        """Each slot is its values or None, its codes or None, and its columns."""
        cdef Py_ssize_t k
        cdef const double[::1] values
        cdef const int[::1] codes, columns
        cdef unsigned char[::1] space = np.zeros((len(slots) + 1) * sizeof(Slot), np.uint8)
        self.owner, self.slots, self.count = (slots, space), <Slot *>&space[0], len(slots)
        self.n, self.p, self.ld = n, p, padded(p + 2)
        for k in range(self.count if n else 0):
            values, codes, columns = slots[k]
            self.slots[k].columns = &columns[0]
            if values is not None:
                self.slots[k].values = &values[0]
            if codes is not None:
                self.slots[k].codes = &codes[0]

    cdef Py_ssize_t panel_height(self) noexcept:
        return MAX_PANEL

    cdef object panel_buffer(self, Py_ssize_t m):
        return np.zeros(8)

    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil:
        pass

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, j, k, full = 0
        cdef Slot slot
        for k in range(self.count):
            full += not self.slots[k].codes
        for i in range(m if full < self.p else 0):
            memset(panel + i * ld, 0, self.p * sizeof(double))
        for k in range(self.count):
            slot, j = self.slots[k], self.slots[k].columns[0]
            if not slot.codes:
                for i in range(m):
                    panel[i * ld + j] = slot.values[rows[i]] - shift[j]
                continue
            for i in range(m):
                j = slot.columns[slot.codes[rows[i]]]
                if j < self.p:
                    panel[i * ld + j] = slot.values[rows[i]] if slot.values else 1

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                       const double *vector, bint squared, double *out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double x, shift, factor
        cdef Slot slot
        for i in range(m):
            out[i] = vector[self.p]
        for k in range(self.count):
            slot = self.slots[k]
            if not slot.codes:
                shift, factor = self.shift[slot.columns[0]], vector[slot.columns[0]]
                for i in range(m):
                    x = slot.values[start + i] - shift
                    out[i] += factor * (x * x if squared else x)
            elif not slot.values:
                for i in range(m):
                    out[i] += vector[slot.columns[slot.codes[start + i]]]
            else:
                for i in range(m):
                    x = slot.values[start + i]
                    x = x * x if squared else x
                    out[i] += x * vector[slot.columns[slot.codes[start + i]]]

    cdef void accumulate(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                         const double *factors, double *out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double entries[MAX_PANEL]
        cdef Slot slot
        for k in range(self.count):
            slot = self.slots[k]
            if not slot.codes:
                self.shifted(slot, start, m, entries)
                out[slot.columns[0]] += simd.dot(entries, factors, m)
            elif not slot.values:
                for i in range(m):
                    out[slot.columns[slot.codes[start + i]]] += factors[i]
            else:
                for i in range(m):
                    out[slot.columns[slot.codes[start + i]]] += slot.values[start + i] * factors[i]
        for i in range(m):
            entries[i] = 1
        out[self.p] += simd.dot(entries, factors, m)

    cdef inline void shifted(self, Slot slot, Py_ssize_t start, Py_ssize_t m,
                             double *out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double shift = 0 if slot.codes else self.shift[slot.columns[0]]
        for i in range(m):
            out[i] = slot.values[start + i] - shift if slot.values else 1

    cdef void column_sums(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                          const double *factors, double *out) noexcept nogil:
        cdef Py_ssize_t i, j, k, ld = self.ld
        cdef double weighted, total, squares, products
        cdef double entries[MAX_PANEL]
        cdef Slot slot
        for k in range(self.count):
            slot = self.slots[k]
            self.shifted(slot, start, m, entries)
            if slot.codes:
                for i in range(m):
                    j, weighted = slot.columns[slot.codes[start + i]], factors[2 * i] * entries[i]
                    out[j] += weighted
                    out[ld + j] += weighted * entries[i]
                    out[2 * ld + j] += weighted * factors[2 * i + 1]
                continue
            j, total, squares, products = slot.columns[0], 0, 0, 0
            for i in range(m):
                weighted = factors[2 * i] * entries[i]
                total += weighted
                squares += weighted * entries[i]
                products += weighted * factors[2 * i + 1]
            out[j] += total
            out[ld + j] += squares
            out[2 * ld + j] += products

    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil:
        """Slot by slot, with the ones and y as two more. The panel holds their entries."""
        cdef Py_ssize_t i, j, s, t, count = self.count + 2, ld = self.ld
        cdef double weighted[MAX_PANEL]
        cdef int *places = <int *>(panel + count * m)
        cdef (int *) own, other
        cdef double *entries
        if SLOT_COST * count * count > ld * ld:
            return Rows.add_gram(self, rows, m, y, weights, panel, out)
        for s in range(self.count):
            self.gather(self.slots[s], rows, m, panel + s * m, places + s * m)
        for i in range(m):
            panel[self.count * m + i], places[self.count * m + i] = 1, self.p
            panel[(count - 1) * m + i], places[(count - 1) * m + i] = y[i], self.p + 1
        for s in range(count):
            own = places + s * m
            for i in range(m):
                weighted[i] = panel[s * m + i] * weights[i] if weights else panel[s * m + i]
            for t in range(s + 1):
                other, entries = places + t * m, panel + t * m
                if self.is_coded(s) or self.is_coded(t):
                    for i in range(m):
                        j = max(own[i], other[i]) * ld + min(own[i], other[i])
                        out[j] += weighted[i] * entries[i]
                else:
                    j = max(own[0], other[0]) * ld + min(own[0], other[0])
                    out[j] += simd.dot(weighted, entries, m)
        return 0

    cdef inline bint is_coded(self, Py_ssize_t k) noexcept nogil:
        return k < self.count and self.slots[k].codes != NULL

    cdef void gather(self, Slot slot, const Py_ssize_t *rows, Py_ssize_t m, double *entries,
                     int *places) noexcept nogil:
        """A slot's entries less their shift, and their columns. A row without one has a zero."""
        cdef Py_ssize_t i
        cdef int j = slot.columns[0]
        for i in range(m):
            if slot.codes:
                j = slot.columns[slot.codes[rows[i]]]
                entries[i] = (slot.values[rows[i]] if slot.values else 1) * (j < self.p)
                places[i] = min(j, self.p)
            else:
                entries[i], places[i] = slot.values[rows[i]] - self.shift[j], j


cdef class ProjectedRows(Rows):
    """Other rows, each less the sum of some rows of `effects`: one for each factor."""

    cdef Rows base
    cdef const int[:, ::1] codes
    cdef const double[:, ::1] effects

    def __init__(self, Rows base, codes, effects):
        """`codes` has a row for each factor, which count among the rows of `effects`. Those are
        `padded(p + 2)` long."""
        self.base, self.codes, self.effects = base, codes, effects
        self.n, self.p, self.ld = base.n, base.p, base.ld

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, f
        cdef int codes[MAX_PANEL]
        self.base.pack(rows, m, &self.base.shift[0], panel, ld)
        for f in range(self.codes.shape[0]):
            for i in range(m):
                codes[i] = self.codes[f, rows[i]]
            simd.subtract_levels(&self.effects[0, 0], self.ld, codes, m, self.p, panel, ld)
        if shift and simd.dot(shift, shift, self.p):
            for i in range(m):
                simd.axpy(-1, shift, panel + i * ld, self.p)
