"""Passes over the columns first:last of a dense X, whose rows may be too long for a panel."""
from libc.stdint cimport int32_t

from . cimport blas
from .rows cimport MAX_PANEL, DenseRows, aligned
from .simd cimport SKETCH_WIDTH, STRIP, ahead_t, padded, simd

import numpy as np

cdef enum:
    # Rows that are contiguous are read this many side by side; others, this many at a time.
    STREAMS = 32
    HEIGHT = 128
    # Rows up to this long are read whole.
    SHORT = 256
    # The products of this many bytes with 16-bit integers cannot overflow 32 bits.
    BYTE_ROWS = 256

BLOCK = SKETCH_WIDTH


cdef class _Tiles:
    """Walks over some rows and columns of X - shift in the order of memory, packing each tile."""

    cdef DenseRows rows
    cdef double[::1] buffer
    cdef const char *starts[MAX_PANEL]
    cdef double *panel
    cdef Py_ssize_t start, stop, first, last, height, strip, row, column, m, width

    def __init__(self, DenseRows rows, start, stop, first, last, strip):
        self.rows, self.start, self.stop, self.first, self.last = rows, start, stop, first, last
        self.strip, self.height = strip, STREAMS if rows.contiguous else HEIGHT
        self.buffer = np.zeros(self.height * strip + 8)
        self.panel, self.row, self.column = aligned(self.buffer), start, first

    cdef bint advance(self, bint whole_strips) noexcept nogil:
        """Pack the next tile, if any. Its rows are a strip apart, or else as close as may be."""
        cdef Py_ssize_t i
        if self.rows.contiguous:
            self.column += self.width
            if self.column == self.last:
                self.row, self.column = self.row + self.m, self.first
        else:
            self.row += self.m
            if self.row == self.stop:
                self.row, self.column = self.start, self.column + self.width
        self.m = min(self.height, self.stop - self.row)
        self.width = min(self.strip, self.last - self.column)
        if not (self.m and self.width):
            return False
        if self.column == self.first or not self.rows.contiguous:
            for i in range(self.m):
                self.starts[i] = self.rows.address(self.row + i)
        self.rows.pack_columns(self.starts, self.m, self.column, self.width, self.panel,
                               self.strip if whole_strips else padded(self.width))
        return True


def correlate(DenseRows rows, const double[:, ::1] vectors, Py_ssize_t start, Py_ssize_t stop,
              Py_ssize_t first, Py_ssize_t last):
    """vectors[start:stop].T @ (X - shift)[start:stop, first:last], for 1 or 2k vectors."""
    cdef Py_ssize_t k = vectors.shape[1]
    cdef bint whole = rows.contiguous and rows.p <= SHORT
    strip = padded(rows.p) if whole else 2 * STRIP
    cdef _Tiles tiles = _Tiles(rows, start, stop, first, last, strip)
    result = np.zeros((k, padded(last - first)))
    cdef double[:, ::1] out = result
    cdef double *place
    with nogil:
        while tiles.advance(False):
            place = &out[0, tiles.column - first]
            if k == 1:
                simd.accumulate(tiles.panel, tiles.m, padded(tiles.width), &vectors[tiles.row, 0],
                                place)
            else:
                simd.cross(&vectors[tiles.row, 0], k, k, tiles.panel, padded(tiles.width), tiles.m,
                           place, out.shape[1], 0, ahead_t(NULL, 0))
    return result[:, :last - first]


def column_sums(DenseRows rows, const double[:, ::1] factors, Py_ssize_t first, Py_ssize_t last):
    """With w, y = factors[i]: the sums of w * x, w * x² and w * y * x, for x in X - shift."""
    cdef _Tiles tiles = _Tiles(rows, 0, rows.n, first, last, 32)
    result = np.zeros((3, padded(last - first)))
    cdef double[:, ::1] out = result
    with nogil:
        while tiles.advance(False):
            simd.column_sums(tiles.panel, tiles.m, padded(tiles.width), &factors[tiles.row, 0],
                             &out[0, tiles.column - first], out.shape[1])
    return result[:, :last - first]


def outer(DenseRows rows, const double[::1] scale, Py_ssize_t first, Py_ssize_t last):
    """The lower triangle of the products of rows of (X - shift) * scale."""
    cdef Py_ssize_t i, m, row, width, n = rows.n, ld = padded(min(MAX_PANEL, last - first))
    cdef const char *starts[STRIP]
    result = np.zeros((padded(n), padded(n)))
    cdef double[:, ::1] out = result
    cdef double[::1] buffer = np.zeros((n + 2 * STRIP + 1) * ld + 8)
    cdef double *panel = aligned(buffer)
    cdef double *strips = panel + STRIP * ld
    with nogil:
        while first < last:
            row, width = 0, min(ld, last - first)
            while row < n:
                m = min(STRIP, n - row)
                for i in range(m):
                    starts[i] = rows.address(row + i)
                rows.pack_columns(starts, m, first, width, panel, ld)
                simd.transpose(panel, m, width, ld, strips + row * width, STRIP)
                simd.scale(strips + row * width, width, STRIP, &scale[first])
                row += m
            blas.add_strip_gram(strips, width, n, &out[0, 0], out.shape[1])
            first += width
    return result[:n, :n]


def quantise(DenseRows rows, const double[::1] mean, const double[::1] scale,
             const double[::1] roots, int32_t[:, :, ::1] out, Py_ssize_t first, Py_ssize_t last):
    """Round (X - shift - mean) * scale * roots[:, None] to 16 bits, in the blocks first:last.

    A block has a word for each pair of rows and each of its columns. The vectors are padded to
    whole blocks and pairs with zeros.
    """
    cdef _Tiles tiles = _Tiles(rows, 0, rows.n, first * BLOCK, min(last * BLOCK, rows.p), BLOCK)
    with nogil:
        while tiles.advance(True):
            simd.quantise(tiles.panel, (tiles.m + 1) // 2, &mean[tiles.column],
                          &scale[tiles.column], &roots[tiles.row],
                          &out[tiles.column // SKETCH_WIDTH, tiles.row // 2, 0])


def inflated_products(const int32_t[:, :, ::1] blocks, const int32_t[:, ::1] vectors, double margin,
                      const double[::1] vector_units, const double[::1] units,
                      const double[:] alphas, const double[::1] limits, double[:, ::1] out,
                      double[::1] unclear, Py_ssize_t first, Py_ssize_t last):
    """Write each vector's products with the columns in the blocks first:last, moved away from zero
    by `margin`, in the vector's units times the column's.

    `unclear` counts the products whose size may be on either side of alpha * limit.
    """
    cdef Py_ssize_t a, j, block, k = vectors.shape[1]
    cdef int32_t[:, ::1] sums = np.empty((k, SKETCH_WIDTH), dtype=np.int32)
    with nogil:
        for block in range(first, last):
            simd.sketch_product(&blocks[block, 0, 0], blocks.shape[1], &vectors[0, 0], k,
                                &sums[0, 0])
            j = block * SKETCH_WIDTH
            for a in range(k):
                simd.inflate(&sums[a, 0], margin, vector_units[a], &units[j], alphas[a], &limits[j],
                             &out[a, j], &unclear[j])


def byte_products(DenseRows rows, const int32_t[:, ::1] vectors, double[:, ::1] out,
                  Py_ssize_t first, Py_ssize_t last):
    """out = vectors.T @ X, exactly, in the columns first:last of an X of bytes, with no shift.

    `vectors` has a word of two 16-bit integers for each pair of rows.
    """
    cdef Py_ssize_t i, j, a, m, width, column, row = 0, k = vectors.shape[1]
    cdef const char *starts[BYTE_ROWS]
    cdef int32_t block[BYTE_ROWS * SKETCH_WIDTH]
    cdef int32_t[:, ::1] sums = np.empty((k, SKETCH_WIDTH), dtype=np.int32)
    with nogil:
        out[:, first:last] = 0
        while row < rows.n:
            column, m = first, min(BYTE_ROWS, rows.n - row + rows.n % 2)
            for i in range(m):
                starts[i] = rows.address(row + i)  # past the last row, the vectors are zero
            while column < last:
                width = min(SKETCH_WIDTH, last - column)
                simd.pair_bytes(starts, m // 2, column, width, rows.layout, block)
                simd.sketch_product(block, m // 2, &vectors[row // 2, 0], k, &sums[0, 0])
                for a in range(k):
                    for j in range(width):
                        out[a, column + j] += sums[a, j]
                column += width
            row += m
