"""Some rows of a sparse matrix, read where they lie."""

from typing import Any

import numpy as np

from ..._kernels import Array, Index, Mask
from ..._kernels.rows import SparseRows
from ..cache import unlocked_property
from .base import Storage
from .sparse import SparseStorage, scaled_columns

# So many rows rule out most columns that not all rows store.
_FIRST_ROWS = 32


class SparseView(Storage):
    """Work by column is on the whole's columns, which all its views share. That doubles the time of
    a pass over half the rows, so a view suits a fit of few passes."""

    rows: SparseRows
    is_dense, entry_flops, matrix_batch = False, 120, 1 << 30

    def __init__(self, whole: SparseStorage, rows: Index) -> None:
        """The `rows` are distinct."""
        (data, indices, indptr), self._whole, self._chosen = whole.row_arrays, whole, rows
        starts, stops = indptr[rows], indptr[rows + 1]
        self.rows = SparseRows(data, indices, starts, stops, whole.rows.p)
        self.entries, self.epsilon = int((stops - starts).sum()), whole.epsilon

    def _columns(self, columns: Index) -> Any:
        return self._whole.columns_of(columns)[self._chosen]

    @unlocked_property
    def _full(self) -> Mask:
        first = self._chosen[:_FIRST_ROWS]
        full: Mask = self._whole.take(first).column_counts() == len(first)
        full[full] = np.diff(self._columns(np.flatnonzero(full)).indptr) == self.rows.n
        return full

    def column_counts(self) -> Index:
        return np.diff(self._columns(np.arange(self.rows.p)).indptr)

    def set_shift(self, shift: Array) -> None:
        super().set_shift(np.where(self._full, shift, 0.0) if shift.any() else shift)

    def take(self, rows: Index) -> Any:
        return self._whole.take(self._chosen[rows])

    def select(self, columns: Index) -> Any:
        return SparseStorage(self._columns(columns)).with_precision_of(self, columns)

    def correlate(self, vectors: Array, total: float, out: Array) -> None:
        spread = np.zeros((len(vectors), self._whole.rows.n))
        spread[:, self._chosen] = vectors
        self._whole.correlate_columns(spread, self.shift, total, out)

    def outer(self, scale: Array) -> Array:
        return self.shifted_rows(np.arange(self.rows.n)).outer(scale)

    def by_column(self, row_scale: Array, columns: Index) -> Any:
        return scaled_columns(self._columns(columns), self.shift[columns], row_scale)
