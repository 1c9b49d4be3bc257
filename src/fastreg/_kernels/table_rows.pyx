"""The rows of a table, whose factors are integer codes; and rows that are made from other rows."""
from libc.string cimport memset

from .rows cimport MAX_PANEL, Rows
from .simd cimport as_levels, level, levels_t, padded, simd

import numpy as np

from .aligned import abreast_zeros

cdef enum:
    # The columns that are packed at once.
    RUN = 8


cdef struct Slot:
    # A row's one entry: `values` (ones, if null), in column `columns[codes[row]]` (the first, if
    # `codes` is null). The column p + 1 stands for none: the passes pad their vectors past it.
    const double *values
    const int *codes
    const int *columns


cdef class TableRows(Rows):
    """Rows with one entry from each `Slot`. Only a column without codes may have a shift."""

    cdef object owner
    cdef Slot *slots
    cdef Py_ssize_t count
    cdef bint is_plain  # whether slot k is all of column k, for every column

    def __init__(self, slots, Py_ssize_t n, Py_ssize_t p):
        """Each slot is its values or None, its codes or None, and its columns."""
        cdef Py_ssize_t k
        cdef const double[::1] values
        cdef const int[::1] codes, columns
        cdef unsigned char[::1] space = np.zeros((len(slots) + 1) * sizeof(Slot), np.uint8)
        self.owner, self.slots, self.count = (slots, space), <Slot *>&space[0], len(slots)
        self.n, self.p, self.ld, self.is_plain = n, p, padded(p + 2), len(slots) == p
        for k in range(self.count if n else 0):
            values, codes, columns = slots[k]
            self.slots[k].columns = &columns[0]
            if values is not None:
                self.slots[k].values = &values[0]
            if codes is not None:
                self.slots[k].codes = &codes[0]
            self.is_plain &= codes is None and columns[0] == k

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

    cdef void pack_range(self, Py_ssize_t start, Py_ssize_t m, const double *shift,
                         double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t k, first = 0
        cdef const double *columns[RUN]
        if not self.is_plain:
            Rows.pack_range(self, start, m, shift, panel, ld)
            return
        while first < self.p:
            for k in range(min(RUN, self.p - first)):
                columns[k] = self.slots[first + k].values
            simd.pack_apart(columns, min(RUN, self.p - first), start, m, shift + first,
                            panel + first, ld)
            first += RUN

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


cdef class JoinedRows(Rows):
    """Other rows, each followed by its responses."""

    cdef Rows base
    cdef const double[:, :] y

    def __init__(self, Rows base, y, y_shift):
        """y has a column for each response."""
        self.base, self.y = base, y
        self.shift = np.concatenate([base.shift[:base.p], y_shift, [0.0]])
        self.n, self.p = base.n, base.p + y.shape[1]
        self.ld = padded(self.p + 2)

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.base.p
        self.base.pack(rows, m, shift, panel, ld)
        for j in range(p, self.p):
            for i in range(m):
                panel[i * ld + j] = self.y[rows[i], j - p] - shift[j]

    cdef void pack_range(self, Py_ssize_t start, Py_ssize_t m, const double *shift,
                         double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.base.p, step = self.y.strides[0] // sizeof(double)
        cdef const double *values
        cdef double own
        self.base.pack_range(start, m, shift, panel, ld)
        for j in range(p, self.p):
            values, own = &self.y[start, j - p], shift[j]
            for i in range(m):
                panel[i * ld + j] = values[i * step] - own


cdef class ProjectedRows(Rows):
    """Other rows, each less the sum of some rows of `effects`: one for each factor."""

    cdef Rows base
    cdef object codes
    cdef levels_t levels
    cdef const double[:, ::1] effects

    def __init__(self, Rows base, codes, effects):
        """`codes` has a row for each factor, which count among the rows of `effects`."""
        self.effects = panel = abreast_zeros(len(effects), base.ld)
        panel[:, :base.p] = effects
        self.base, self.codes, self.levels = base, codes, as_levels(codes, 0)
        self.n, self.p, self.ld = base.n, base.p, base.ld

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, f, run = 0  # the leading rows that are consecutive, in a true panel
        self.base.pack(rows, m, &self.base.shift[0], panel, ld)
        while run < m and ld == self.ld and rows[run] == rows[0] + run:
            run += 1
        simd.subtract_levels(&self.effects[0, 0], ld, self.levels, rows[0], run, panel)
        for i in range(run, m):
            for f in range(self.levels.count):
                simd.axpy(-1, &self.effects[level(self.levels, f, rows[i]), 0], panel + i * ld,
                          self.p)
        for i in range(m if simd.dot(shift, shift, self.p) else 0):
            simd.axpy(-1, shift, panel + i * ld, self.p)
