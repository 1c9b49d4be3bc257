"""A NumPy array, read where it lies."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._kernels import EPS, SINGLE_EPS, Array, Index, passes, wide_passes
from ..._kernels.rows import DenseRows
from ..._numerics.blocks import added, blocks
from ..._numerics.threads import in_order
from .base import MISS, Storage

# Chosen columns are copied together up to this many entries; scattered, they read slowly.
_GATHER = 1 << 21
_TILE = 1 << 19
# A band's sums are at most this many: they then stay in cache, and need no fresh pages of memory.
_BAND = 15_360
# With this many vectors and columns, BLAS outruns our own tiles.
_BLAS_WIDTH = 64


class DenseStorage(Storage):
    rows: DenseRows
    is_dense, entry_flops, matrix_batch = True, 120, 6

    def __init__(
        self, X: NDArray[Any], rows: Index | None = None, columns: Index | None = None
    ) -> None:
        self._X, self._chosen_rows, self._chosen_columns = X, rows, columns
        self.rows = DenseRows(X, rows, columns)
        self.entries = self.rows.n * self.rows.p
        self.entry_bytes = X.itemsize
        self.epsilon = SINGLE_EPS if X.itemsize == 4 else EPS

    def take(self, rows: Index) -> Self:
        rows = rows if self._chosen_rows is None else self._chosen_rows[rows]
        part = type(self)(self._X, np.ascontiguousarray(rows), self._chosen_columns)
        return part.with_precision_of(self)

    def _view(self, columns: Index) -> Self:
        columns = columns if self._chosen_columns is None else self._chosen_columns[columns]
        return type(self)(self._X, self._chosen_rows, np.ascontiguousarray(columns))

    def shifted_columns(self, columns: Index) -> Self:
        view = self._view(columns)
        view.set_shift(self.shift[columns])
        return view

    def select(self, columns: Index) -> Self:
        view = self._view(columns).with_precision_of(self, columns)
        if not 0 < view.entries <= _GATHER:
            return view
        view.set_shift(np.zeros(len(columns)))
        rows, gathered = np.arange(self.rows.n), np.empty((self.rows.n, len(columns)))

        def gather(span: tuple[int, int]) -> None:
            view.rows.write(rows[slice(*span)], gathered[slice(*span)], None)

        list(in_order(gather, blocks(len(rows), MISS * view.entries)))
        return type(self)(gathered).with_precision_of(view)

    def entries_of(self, columns: Index) -> NDArray[Any]:
        """A copy of some columns of X, unshifted and in its own type."""
        columns = columns if self._chosen_columns is None else self._chosen_columns[columns]
        part = self._X.take(columns, axis=1) if self._X.flags.c_contiguous else self._X[:, columns]
        return part if self._chosen_rows is None else part[self._chosen_rows]

    def correlate(self, vectors: Array, total: float, out: Array) -> None:
        (k, n), p = vectors.shape, self.rows.p
        if not k or (min(k, p) >= _BLAS_WIDTH and k * p <= _TILE):
            return super().correlate(vectors, total, out)
        if k == 1:
            batch = np.ascontiguousarray(vectors).reshape(n, 1)
        else:
            batch = np.zeros((n, k + k % 2))
            batch[:, :k] = vectors.T
        work = self.entries * (1 + k / 4)
        if p > n:
            kernel = partial(wide_passes.correlate, self.rows, batch / total, 0, n)
            self._by_bands(kernel, out, work)
        else:
            kernel, spans = partial(wide_passes.correlate, self.rows, batch), blocks(n, work, k * p)
            out[:] = added(in_order(lambda span: kernel(*span, 0, p), spans))[:k] / total

    def _by_bands(self, kernel: Callable[[int, int], Array], out: Array, work: float) -> None:
        width = max(_BAND // max(len(out), 1), 480)

        def fill(span: tuple[int, int]) -> None:
            for first in range(*span, width):
                last = min(first + width, span[1])
                out[:, first:last] = kernel(first, last)[: len(out)]

        list(in_order(fill, blocks(self.rows.p, work)))

    def column_sums(self, y: Array, y_shift: float, weights: Array | None) -> Array:
        if self.rows.p <= self.rows.n:
            return super().column_sums(y, y_shift, weights)
        factors = np.column_stack([np.ones(len(y)) if weights is None else weights, y - y_shift])
        sums = np.empty((3, self.rows.p))
        self._by_bands(partial(wide_passes.column_sums, self.rows, factors), sums, self.entries)
        return sums

    def outer(self, scale: Array) -> Array:
        n = self.rows.n
        spans = blocks(self.rows.p, self.entries * (1 + n / 8), 4 * n * n)
        products = added(in_order(lambda span: wide_passes.outer(self.rows, scale, *span), spans))
        passes.symmetrise(products, 1.0, -1)
        return products
