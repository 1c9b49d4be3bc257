"""A sparse matrix, held as canonical CSR and centred implicitly."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._kernels import Array, Index, Mask
from ..._kernels.aligned import on_cache_lines
from ..._kernels.rows import SparseRows, correlate_columns
from ..._numerics.blocks import added, blocks
from ..._numerics.threads import in_order
from ..cache import unlocked_property
from .base import Storage

# A product of two stored entries takes as long as this many in a dense matrix product.
_SPARSE_COST = 100
_TILE = 1 << 20
# More entries than these are not copied just for speed.
_MOST_COPIED = 1 << 24


def _arrays(X: Any) -> tuple[Any, Any, Any]:
    """The data, indices and index pointers of a CSR or CSC matrix, as the kernels take them."""
    indices = np.ascontiguousarray(X.indices, dtype=np.int32)
    return np.ascontiguousarray(X.data), indices, np.ascontiguousarray(X.indptr, dtype=np.intp)


def _panel(vectors: Array, divisor: float) -> Array:
    """vectors.T / divisor as `correlate_columns` takes it, which reads its rows at random."""
    count, length = vectors.shape
    width = 1 if count == 1 else -(-count // 8) * 8
    panel = on_cache_lines(1, length * width).reshape(length, width)
    panel[:, count:] = 0
    np.divide(vectors.T, divisor, out=panel[:, :count])
    return panel


def scaled_columns(part: Any, shift: Array, row_scale: Array) -> Any:
    """A CSC matrix, with its stored entries shifted and its rows scaled in place."""
    part.data -= np.repeat(shift, np.diff(part.indptr))
    part.data *= row_scale[part.indices]
    return part


class SparseStorage(Storage):
    rows: SparseRows
    is_dense, entry_flops, matrix_batch = False, 120, 3

    def __init__(self, X: Any) -> None:
        if max(X.shape) > np.iinfo(np.int32).max:
            raise ValueError(f"X has shape {X.shape}; a sparse X may have sides up to 2**31 - 1")
        self.epsilon = float(np.finfo(X.dtype).eps)
        given, X = X, sparse.csr_array(X, dtype=np.float64)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self._X, self.entries, self.row_arrays = X, X.nnz, _arrays(X)
        data, indices, indptr = self.row_arrays
        self.rows = SparseRows(data, indices, indptr[:-1], indptr[1:], X.shape[1])
        if given.format == "csc" and given.nnz == X.nnz:
            self._columns = sparse.csc_array(given, dtype=np.float64)

    @unlocked_property
    def _columns(self) -> Any:
        """X as CSC, for work on many columns or on a few of them."""
        return self._X.tocsc()

    @unlocked_property
    def _column_arrays(self) -> tuple[Any, Any, Any]:
        return _arrays(self._columns)

    @unlocked_property
    def _full(self) -> Mask:
        n, p = self._X.shape
        if np.diff(self._X.indptr).min(initial=p) == 0:
            return np.zeros(p, dtype=bool)
        return self.column_counts() == n

    def column_counts(self) -> Index:
        return np.bincount(self._X.indices, minlength=self.rows.p)

    def set_shift(self, shift: Array) -> None:
        # A column with a zero in it has no large offset, and a shift would fill it in.
        super().set_shift(np.where(self._full, shift, 0.0) if shift.any() else shift)

    def take(self, rows: Index) -> Self:
        return type(self)(self._X[rows]).with_precision_of(self)

    def select(self, columns: Index) -> Self:
        source = self.__dict__.get("_columns", self._X)
        return type(self)(source[:, columns]).with_precision_of(self, columns)

    def correlate(self, vectors: Array, total: float, out: Array) -> None:
        (k, n), p = vectors.shape, self.rows.p
        if k * p < self.entries / 64:
            batch, work = np.ascontiguousarray(vectors.T), self.entries * (4 + k)
            parts = in_order(lambda span: self.rows.correlate(batch, *span), blocks(n, work))
            out[:] = sum(parts) / total
            return
        self.correlate_columns(vectors, self.shift, total, out)

    def correlate_columns(self, vectors: Array, shift: Array, total: float, out: Array) -> None:
        """As `correlate`, column by column, with these shifts of the stored entries."""
        arguments = *self._column_arrays, shift, _panel(vectors, total), out
        spans = blocks(self.rows.p, self.entries * (4 + len(vectors)))
        list(in_order(lambda span: correlate_columns(*arguments, *span), spans))

    def multiplier(self, coefs: Array) -> Callable[[int, int], Array]:
        if self.is_nearly_dense:
            return super().multiplier(coefs)
        data, indices, indptr = _arrays(self._shifted() if self.shift.any() else self._X)
        panel = _panel(coefs, 1.0)

        def times(start: int, stop: int) -> Array:
            out, zeros = np.empty((len(coefs), stop - start)), np.zeros(stop - start)
            own = indptr[start : stop + 1]  # the rows of X are the columns of its transpose
            correlate_columns(data, indices, own, zeros, panel, out, 0, stop - start)
            return out

        return times

    def tile_spans(self, count: int) -> Sequence[tuple[int, int]]:
        if self.is_nearly_dense:
            return super().tile_spans(count)
        n, parts = self.rows.n, len(blocks(self.rows.n, self.entries * (4 + count)))
        height = min(-(-n // parts), max(_TILE // count, 256))
        return [(start, min(start + height, n)) for start in range(0, n, height)]

    def quick_copy(self) -> tuple[Self, Index | slice]:
        """With the rows in order of length, whose loops the processor then predicts."""
        if self.entries > _MOST_COPIED:
            return super().quick_copy()
        order = np.argsort(np.diff(self._X.indptr), kind="stable")
        return self.shifted_rows(order), order

    def _shifted(self) -> Any:
        shifted = self._X.copy()
        shifted.data -= self.shift[shifted.indices]
        return shifted

    def outer(self, scale: Array) -> Array:
        n, p = self._X.shape
        if _SPARSE_COST * np.square(self.column_counts(), dtype=np.float64).sum() > n * n * p:
            roots, width = np.ones(n), max(_TILE // n, 512)
            _ = self._columns  # before the threads each want it

            def band(first: int) -> Array:
                columns = np.arange(first, min(first + width, p))
                tile: Array = self.by_column(roots, columns).toarray() * scale[columns]
                return tile @ tile.T

            return added(in_order(band, range(0, p, width)))
        scaled = self._shifted()
        scaled.data *= scale[scaled.indices]
        return (scaled @ scaled.T).toarray()

    def by_column(self, row_scale: Array, columns: Index) -> Any:
        return scaled_columns(self.columns_of(columns), self.shift[columns], row_scale)

    def columns_of(self, columns: Index) -> Any:
        """A CSC copy of some columns of X."""
        return self._columns[:, columns]

    def write_columns(self, row_scale: Array, columns: Index, mean: Array, out: Array) -> None:
        self.by_column(row_scale, columns).toarray(out=out.T)
        out -= np.outer(mean, row_scale)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        bad = np.flatnonzero(~np.isfinite(self._X.data))
        if not len(bad):
            return None
        row = np.searchsorted(self._X.indptr, bad[0], side="right") - 1
        return int(row), int(self._X.indices[bad[0]]), float(self._X.data[bad[0]])

    def is_all_shift(self) -> bool:
        return not self._shifted().data.any()
