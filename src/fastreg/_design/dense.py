"""A NumPy array, read where it lies."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._kernels import EPS, SINGLE_EPS, Array, Index
from .._kernels.rows import DenseRows, Rows
from .._kernels.threads import in_order
from .storage import Storage, blocks

# Chosen columns are copied together up to this many entries; scattered, they read slowly.
_GATHER = 1 << 21
_TILE = 1 << 19
# What an entry read from a cache line of its own costs, in multiply-adds.
_MISS = 8


def _tiles(rows: Rows) -> Iterator[tuple[int, Array]]:
    height = max(_TILE // max(rows.p, 1), 1)
    for start in range(0, rows.n, height):
        yield start, rows.dense(np.arange(start, min(start + height, rows.n)))[:, :-1]


class DenseStorage(Storage):
    rows: DenseRows

    def __init__(
        self, X: NDArray[Any], rows: Index | None = None, columns: Index | None = None
    ) -> None:
        self._X, self._chosen_rows, self._chosen_columns = X, rows, columns
        self.rows = DenseRows(X, rows, columns)
        self.entries = self.rows.n * self.rows.p
        self.epsilon = EPS if X.itemsize == 8 else SINGLE_EPS

    def take(self, rows: Index) -> Self:
        rows = rows if self._chosen_rows is None else self._chosen_rows[rows]
        return type(self)(
            self._X, np.ascontiguousarray(rows), self._chosen_columns
        ).with_precision_of(self)

    def _view(self, columns: Index) -> Self:
        columns = columns if self._chosen_columns is None else self._chosen_columns[columns]
        return type(self)(self._X, self._chosen_rows, np.ascontiguousarray(columns))

    def select(self, columns: Index) -> Self:
        view = self._view(columns).with_precision_of(self, columns)
        if not 0 < view.entries <= _GATHER:
            return view
        view.set_shift(np.zeros(len(columns)))
        rows, gathered = np.arange(self.rows.n), np.empty((self.rows.n, len(columns)))

        def gather(span: tuple[int, int]) -> None:
            view.rows.write(rows[slice(*span)], gathered[slice(*span)], None, None)

        list(in_order(gather, blocks(len(rows), _MISS * view.entries)))
        return type(self)(gathered).with_precision_of(view)

    def correlate(self, vectors: Array, out: Array) -> None:
        (k, n), p = vectors.shape, self.rows.p
        if k == 1:
            batch = np.ascontiguousarray(vectors).reshape(n, 1)
        else:
            batch = np.zeros((n, -(-k // 4) * 4))
            batch[:, :k] = vectors.T
        work = self.entries * (1 + k / 4)

        def fill(span: tuple[int, int]) -> None:
            out[:, slice(*span)] = self.rows.correlate(batch, 0, n, *span)[:k]

        def add(span: tuple[int, int]) -> Array:
            return self.rows.correlate(batch, *span, 0, p)[:k]

        if p > n:
            list(in_order(fill, blocks(p, work)))
        else:
            out[:] = sum(in_order(add, blocks(n, work, k * p)))

    def outer(self, scale: Array) -> Array:
        n, p = self.rows.n, self.rows.p

        def products(span: tuple[int, int]) -> Array:
            columns = slice(*span)
            view = (
                type(self)(self._X[:, columns], self._chosen_rows)
                if self._chosen_columns is None
                else self._view(np.arange(*span))
            )
            view.set_shift(self.shift[columns])
            tile = np.empty((n, view.rows.p))
            view.rows.write(np.arange(n), tile, None, scale[columns])
            return tile @ tile.T

        total = np.zeros((n, n))
        width = max(4 * _TILE // n, 512)
        for part in in_order(products, [(j, min(j + width, p)) for j in range(0, p, width)]):
            total += part
        return total

    def by_column(self, row_scale: Array) -> Array:
        shifted = self.rows.dense(np.arange(self.rows.n))[:, :-1]
        return np.multiply(shifted, row_scale[:, None], order="F")

    def first_non_finite(self) -> tuple[int, int, float] | None:
        raw = DenseRows(self._X, self._chosen_rows, self._chosen_columns)
        raw.set_shift(np.zeros(raw.p + 1))
        for start, tile in _tiles(raw):
            if not np.isfinite(tile).all():
                row, column = np.argwhere(~np.isfinite(tile))[0]
                return int(start + row), int(column), float(tile[row, column])
        return None

    def is_all_shift(self) -> bool:
        return not any(tile.any() for _, tile in _tiles(self.rows))
