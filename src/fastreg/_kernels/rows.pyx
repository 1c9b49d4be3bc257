"""How each storage hands its rows to the passes.

Every pass sees the row [x - shift, 1], followed by the response where it needs one. A dense
storage copies a few such rows into a panel that stays in cache; a sparse one reads them in place.
"""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from . cimport blas
from .simd cimport FLOAT32, FLOAT64, INT8, STRIP, UINT8, ahead_t, layout_t, padded, simd

import numpy as np

from .aligned import abreast_zeros

cdef enum:
    L1_DOUBLES = 2048
    PILOT_ROWS = 7
    TILE = 32
    # Prefetching stays about a panel ahead, so that memory is busy during the arithmetic.
    PANEL_BYTES = 12288
    MOST_ROWS_AHEAD = 64
    STREAM_BYTES = 512
    # A product of two stored entries takes as long as this many in a panel, and adding a panel's
    # products to the total as long as this many of its rows.
    SPARSE_COST = 24
    PANEL_OVERHEAD = 16

cdef dict TYPES = {"d": FLOAT64, "f": FLOAT32, "b": INT8, "B": UINT8, "?": UINT8}


def vector_level():
    return simd.name.decode()


cdef double[:, ::1] as_panel(matrix):
    """A copy on cache lines, padded with zeros. It has a row even if the matrix has none."""
    panel = abreast_zeros(max(len(matrix), 1), padded(max(matrix.shape[1], 1)))
    panel[:len(matrix), :matrix.shape[1]] = matrix
    return panel


cdef inline Py_ssize_t in_strips(Py_ssize_t row, Py_ssize_t column, Py_ssize_t m) noexcept nogil:
    return (column // STRIP * m + row) * STRIP + column % STRIP


cdef class Rows:
    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        """Write x - shift into the first p columns of a dense panel."""

    cdef void pack_range(self, Py_ssize_t start, Py_ssize_t m, const double *shift,
                         double *panel, Py_ssize_t ld) noexcept nogil:
        """Pack the m rows from `start` on; at most MAX_PANEL."""
        cdef Py_ssize_t i
        cdef Py_ssize_t rows[MAX_PANEL]
        for i in range(m):
            rows[i] = start + i
        self.pack(rows, m, shift, panel, ld)

    cdef ahead_t pack_for_tiles(self, const Py_ssize_t *rows, Py_ssize_t m, double *panel,
                                Py_ssize_t ld, const char **later) noexcept nogil:
        """Pack, and say what a product should prefetch. `later` can hold m addresses."""
        self.pack(rows, m, &self.shift[0], panel, ld)
        return ahead_t(NULL, 0)

    cdef Py_ssize_t panel_height(self) noexcept:
        """How many rows to `load` at once: those of half the first-level cache."""
        return max(8 if self.ld < 32768 else 1, min(128, L1_DOUBLES // self.ld // 8 * 8))

    cdef object panel_buffer(self, Py_ssize_t m):
        """Zeros with space for the aligned panel of m rows that `load` writes."""
        return np.zeros(m * self.ld + 8)

    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil:
        """Prepare consecutive rows for `multiply`, `accumulate` and `column_sums`."""
        cdef Py_ssize_t i
        self.pack_range(start, m, &self.shift[0], panel, self.ld)
        for i in range(m):
            panel[i * self.ld + self.p] = 1

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                       const double *vector, bint squared, double *out) noexcept nogil:
        """out = rows @ vector, with the entries of the rows squared on request."""
        simd.multiply(panel, m, self.ld, vector, squared, out)

    cdef void accumulate(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                         const double *factors, double *out) noexcept nogil:
        """out += factors @ rows"""
        simd.accumulate(panel, m, self.ld, factors, out)

    cdef void column_sums(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                          const double *factors, double *out) noexcept nogil:
        """With w, y = factors[i]: out[:3, :p] += the sums of w * rows, w * rows², w * y * rows."""
        simd.column_sums(panel, m, self.ld, factors, out, self.ld)

    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil:
        """Add the Gram of [x - shift, 1, y] to out's lower triangle. Weights share one sign."""
        cdef const char *later[MAX_PANEL]
        cdef double roots[MAX_PANEL]
        cdef Py_ssize_t i, p = self.p, ld = self.ld
        cdef double sign = -1 if weights and weights[0] < 0 else 1
        cdef ahead_t ahead = ahead_t(NULL, 0)
        if sign > 0:
            ahead = self.pack_for_tiles(rows, m, panel, ld, later)
        else:
            self.pack(rows, m, &self.shift[0], panel, ld)
        for i in range(m):
            panel[i * ld + p] = 1
            panel[i * ld + p + 1] = y[i]
        if weights:
            for i in range(m):
                roots[i] = sqrt(fabs(weights[i]))
            simd.scale(panel, m, ld, roots)
        return blas.add_gram(sign, panel, m, p + 2, ld, out, ahead)

    def dense(self, const Py_ssize_t[::1] rows):
        """[x - shift, 1] for the given rows."""
        result = np.empty((rows.shape[0], self.p + 1))
        result[:, self.p] = 1
        self.write(rows, result, None)
        return result

    def write(self, const Py_ssize_t[::1] rows, double[:, ::1] out, const double[::1] mean):
        """out[:, :p] = x - shift - mean, for the given rows. The mean may be None."""
        cdef Py_ssize_t i, m, start = 0, p = self.p
        cdef Py_ssize_t height = min(16 * PANEL_BYTES // (8 * p + 1) + 1, MAX_PANEL)
        with nogil:
            while start < rows.shape[0] and p:
                m = min(height, rows.shape[0] - start)
                self.pack(&rows[start], m, &self.shift[0], &out[start, 0], out.shape[1])
                if mean is not None:
                    for i in range(start, start + m):
                        simd.axpy(-1, &mean[0], &out[i, 0], p)
                start += m

    def by_column(self, const double[::1] row_scale, const double[::1] mean, double[:, ::1] out,
                  Py_ssize_t start, Py_ssize_t stop):
        """Write (x - shift - mean) * row_scale, transposed, for the rows start:stop."""
        cdef Py_ssize_t i, j, m, p = self.p
        cdef double[:, ::1] panel = np.empty((TILE, p | 1))
        with nogil:
            while start < stop:
                m = min(TILE, stop - start)
                self.pack_range(start, m, &self.shift[0], &panel[0, 0], p | 1)
                for j in range(p):
                    for i in range(m):
                        out[j, start + i] = (panel[i, j] - mean[j]) * row_scale[start + i]
                start += m

    def pilot(self):
        """Each column's median over a few rows: a value it holds, so a constant cancels exactly."""
        cdef Py_ssize_t i, j, k, m = min(self.n, PILOT_ROWS)
        cdef Py_ssize_t rows[PILOT_ROWS]
        result = np.zeros(self.p + 1)
        cdef double[::1] median = result
        cdef double[:, ::1] sample = np.empty((m, self.p + 1))
        cdef double low, high
        for i in range(m):
            rows[i] = (2 * i + 1) * self.n // (2 * m)
        self.pack(rows, m, &median[0], &sample[0, 0], self.p + 1)
        for i in range(m // 2 + 1):
            for k in range(i + 1, m):
                for j in range(self.p):
                    low, high = sample[i, j], sample[k, j]
                    sample[i, j], sample[k, j] = min(low, high), max(low, high)
        for j in range(self.p):
            median[j] = sample[m // 2, j]
        return result

    def set_shift(self, const double[::1] shift):
        """Set what is subtracted from each row: p values, and one more that is not used."""
        self.shift = shift


cdef class DenseRows(Rows):
    """An array of floats or bytes, of any strides, or chosen rows and columns of it, in place."""

    def __init__(self, X, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns):
        cdef Py_buffer view
        PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
        self.data, self.owner = <const char *>view.buf, (X, rows, columns)
        PyBuffer_Release(&view)
        self.layout.type = TYPES[X.dtype.char]
        self.n, self.p = X.shape
        self.row_step, self.layout.step = X.strides
        if rows is not None:
            self.n = rows.shape[0]
            self.chosen_rows = &rows[0] if self.n else NULL
        if columns is not None:
            self.p = columns.shape[0]
            self.layout.columns = <const ptrdiff_t *>&columns[0] if self.p else NULL
        self.ld = padded(self.p + 2)
        self.contiguous = columns is None and self.layout.step == X.itemsize and self.p >= 8
        if self.contiguous:
            self.layout.rows_ahead = min(PANEL_BYTES // (self.p * X.itemsize) + 1, MOST_ROWS_AHEAD)
        elif columns is not None and self.layout.step == X.itemsize:
            self.layout.rows_ahead = min(PANEL_BYTES // (64 * self.p + 1) + 1, MOST_ROWS_AHEAD)
        else:
            self.layout.bytes_ahead = 2 * STREAM_BYTES

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef const char *addresses[MAX_PANEL + MOST_ROWS_AHEAD]
        cdef layout_t layout = self.layout
        cdef Py_ssize_t i
        if rows[m - 1] - rows[0] >= 2 * m:  # there is no guessing the rows after these
            layout.rows_ahead = min(layout.rows_ahead, 8)
        for i in range(m):
            addresses[i] = self.address(rows[i])
        for i in range(layout.rows_ahead):
            addresses[m + i] = self.address(rows[m - 1] + 1 + i)
        simd.pack(addresses, m, self.p, layout, shift, panel, ld)

    cdef ahead_t pack_for_tiles(self, const Py_ssize_t *rows, Py_ssize_t m, double *panel,
                                Py_ssize_t ld, const char **later) noexcept nogil:
        cdef const char *addresses[MAX_PANEL]
        cdef layout_t layout = self.layout
        cdef Py_ssize_t i, step = self.row_step, after = rows[m - 1] + 1
        cdef const char *data = self.data
        if not self.contiguous or after - rows[0] > 2 * m:
            return Rows.pack_for_tiles(self, rows, m, panel, ld, later)
        layout.rows_ahead = 0
        if self.chosen_rows:
            for i in range(m):
                addresses[i], later[i] = self.address(rows[i]), self.address(after + i)
        else:
            for i in range(m):
                addresses[i], later[i] = data + rows[i] * step, data + (after + i) * step
        simd.pack(addresses, m, self.p, layout, &self.shift[0], panel, ld)
        return ahead_t(later, self.p * layout.step)

    cdef void pack_columns(self, const char **starts, Py_ssize_t m, Py_ssize_t first,
                           Py_ssize_t width, double *panel, Py_ssize_t ld) noexcept nogil:
        """Pack some columns of the rows at these addresses, on the way along those rows."""
        cdef const char *addresses[MAX_PANEL]
        cdef layout_t layout = self.layout
        cdef Py_ssize_t i, offset = 0 if layout.columns else first * layout.step
        layout.rows_ahead = 0
        if self.contiguous:
            layout.bytes_ahead = PANEL_BYTES if width == self.p else STREAM_BYTES
        if layout.columns:
            layout.columns += first
        for i in range(m):
            addresses[i] = starts[i] + offset
        simd.pack(addresses, m, width, layout, &self.shift[first], panel, ld)

    cdef void pack_strips(self, const Py_ssize_t *rows, Py_ssize_t m,
                          double *strips) noexcept nogil:
        """Pack whole rows as strips of STRIP columns, one strip after another."""
        cdef const char *starts[MAX_PANEL]
        cdef Py_ssize_t i, first, row = 0, height = 8 if self.contiguous else m
        for i in range(m):
            starts[i] = self.address(rows[i])
        while row < m:
            first = 0
            while first < self.p:
                self.pack_columns(starts + row, min(height, m - row), first,
                                  min(STRIP, self.p - first), strips + first * m + row * STRIP,
                                  STRIP)
                first += STRIP
            row += height

    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil:
        cdef const char *addresses[MAX_PANEL + MOST_ROWS_AHEAD]
        cdef const char *first = self.address(start)
        cdef layout_t layout = self.layout
        cdef Py_ssize_t i, step = self.row_step
        if self.chosen_rows:
            for i in range(m + layout.rows_ahead):
                addresses[i] = self.address(start + i)
        else:
            layout.bytes_ahead += layout.rows_ahead * step
            layout.rows_ahead = 0
            for i in range(m):
                addresses[i] = first + i * step
        simd.pack(addresses, m, self.p, layout, &self.shift[0], panel, self.ld)
        if panel[(m - 1) * self.ld + self.p] != 1:  # the ones outlast the rows
            for i in range(m):
                panel[i * self.ld + self.p] = 1

    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil:
        cdef double roots[MAX_PANEL]
        cdef Py_ssize_t i, j, p = self.p
        if self.ld <= blas.MOST_TILED or (weights and weights[0] < 0):
            return Rows.add_gram(self, rows, m, y, weights, panel, out)
        self.pack_strips(rows, m, panel)
        for i in range(m):
            panel[in_strips(i, p, m)], panel[in_strips(i, p + 1, m)] = 1, y[i]
        if weights:
            for i in range(m):
                roots[i] = sqrt(weights[i])
            for j in range((p + 1) // STRIP + 1):
                simd.scale(panel + j * m * STRIP, m, STRIP, roots)
        return blas.add_strip_gram(panel, m, p + 2, out, self.ld)


cdef class SparseRows(Rows):
    """Rows of canonical CSR arrays, each from one of `starts` to one of `stops`. Only a column that
    all of them store may have a shift."""

    cdef const double[::1] data
    cdef const int[::1] indices
    cdef const Py_ssize_t[::1] starts, stops
    cdef bint shifted
    # The loops copy these: through the arrays, each write would make them load the address again.
    cdef const double *first_entry
    cdef const int *first_index

    def __init__(self, const double[::1] data, const int[::1] indices,
                 const Py_ssize_t[::1] starts, const Py_ssize_t[::1] stops, Py_ssize_t p):
        self.data, self.indices, self.starts, self.stops = data, indices, starts, stops
        if data.shape[0]:
            self.first_entry, self.first_index = &data[0], &indices[0]
        self.n, self.p, self.ld = starts.shape[0], p, padded(p + 2)

    def set_shift(self, shift):
        self.shift, self.shifted = shift, shift.any()

    cdef Py_ssize_t panel_height(self) noexcept:
        return MAX_PANEL // 4

    cdef object panel_buffer(self, Py_ssize_t m):
        return np.zeros(8)

    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil:
        pass

    cdef inline double entry(self, Py_ssize_t k, bint squared) noexcept nogil:
        cdef double x = self.data[k] - self.shift[self.indices[k]]
        return x * x if squared else x

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(m):
            memset(panel + i * ld, 0, self.p * sizeof(double))
            for k in range(self.starts[rows[i]], self.stops[rows[i]]):
                panel[i * ld + self.indices[k]] = self.data[k] - shift[self.indices[k]]

    cdef void column_sums(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                          const double *factors, double *out) noexcept nogil:
        cdef Py_ssize_t i, j, k
        cdef double x, weighted
        for i in range(m):
            for k in range(self.starts[start + i], self.stops[start + i]):
                j, x = self.indices[k], self.entry(k, False)
                weighted = factors[2 * i] * x
                out[j] += weighted
                out[self.ld + j] += weighted * x
                out[2 * self.ld + j] += weighted * factors[2 * i + 1]

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                       const double *vector, bint squared, double *out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double total
        cdef const double *data = self.first_entry
        cdef const int *indices = self.first_index
        for i in range(m):
            total = vector[self.p]
            if squared or self.shifted:
                for k in range(self.starts[start + i], self.stops[start + i]):
                    total += self.entry(k, squared) * vector[indices[k]]
            else:
                for k in range(self.starts[start + i], self.stops[start + i]):
                    total += data[k] * vector[indices[k]]
            out[i] = total

    cdef void accumulate(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                         const double *factors, double *out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double factor, total = 0
        cdef const double *data = self.first_entry
        cdef const int *indices = self.first_index
        for i in range(m):
            factor = factors[i]
            total += factor
            if self.shifted:
                for k in range(self.starts[start + i], self.stops[start + i]):
                    out[indices[k]] += self.entry(k, False) * factor
            else:
                for k in range(self.starts[start + i], self.stops[start + i]):
                    out[indices[k]] += data[k] * factor
        out[self.p] += total

    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil:
        cdef Py_ssize_t i, k, other, start, p = self.p, ld = self.ld
        cdef double weight, x, count = 0, total = 0, squares = 0, pairs = 0
        cdef double *line
        for i in range(m):
            x = self.stops[rows[i]] - self.starts[rows[i]]
            pairs += x * x
        if SPARSE_COST * pairs > (m + PANEL_OVERHEAD) * <double>ld * ld:
            return Rows.add_gram(self, rows, m, y, weights, panel, out)
        for i in range(m):
            weight = weights[i] if weights else 1
            start = self.starts[rows[i]]
            for k in range(start, self.stops[rows[i]]):
                x = weight * self.entry(k, False)
                line = out + self.indices[k] * ld
                for other in range(start, k + 1):
                    line[self.indices[other]] += x * self.entry(other, False)
                out[p * ld + self.indices[k]] += x
                out[(p + 1) * ld + self.indices[k]] += x * y[i]
            count += weight
            total += weight * y[i]
            squares += weight * y[i] * y[i]
        out[p * ld + p] += count
        out[(p + 1) * ld + p] += total
        out[(p + 1) * ld + p + 1] += squares
        return 0

    def correlate(self, const double[:, ::1] vectors, Py_ssize_t start, Py_ssize_t stop):
        """vectors[start:stop].T @ (X - shift)[start:stop]"""
        cdef Py_ssize_t i, j, k, count = vectors.shape[1]
        cdef double x
        result = np.zeros((self.p, count))
        cdef double[:, ::1] out = result
        with nogil:
            for i in range(start, stop):
                for k in range(self.starts[i], self.stops[i]):
                    x = self.entry(k, False)
                    for j in range(count):
                        out[self.indices[k], j] += x * vectors[i, j]
        return result.T


def correlate_columns(const double[::1] data, const int[::1] indices,
                      const Py_ssize_t[::1] indptr, const double[::1] shift,
                      const double[:, ::1] vectors, double[:, :] out, Py_ssize_t first,
                      Py_ssize_t last):
    """out = vectors.T @ (X - shift) in some columns of CSC arrays.

    `vectors` is 1 or 8k wide, and the rows of `out` are contiguous.
    """
    cdef Py_ssize_t j, k, ld = vectors.shape[1]
    cdef double total
    with nogil:
        if indptr[first] == indptr[last]:
            out[:, first:last] = 0
        elif ld > 1:
            simd.gather(&data[0], &indices[0], <const ptrdiff_t *>&indptr[first], &shift[first],
                        last - first, &vectors[0, 0], ld, out.shape[0], &out[0, first],
                        out.strides[0] // sizeof(double))
        else:
            for j in range(first, last):
                total = 0
                for k in range(indptr[j], indptr[j + 1]):
                    total += (data[k] - shift[j]) * vectors[indices[k], 0]
                out[0, j] = total
