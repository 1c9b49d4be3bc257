"""Columns less the effects of absorbed factors, which are subtracted as their rows are read."""

from typing import Self

from ..._kernels import Array, Codes, Index
from ..._kernels.table_rows import ProjectedRows
from .base import Storage


class ProjectedStorage(Storage):
    rows: ProjectedRows
    is_dense, entry_flops, matrix_batch = True, 200, 6

    def __init__(self, base: Storage, codes: Codes, effects: Array) -> None:
        """`effects` has a column for each of the base's, less its shift, and a row for each of
        the levels that the rows of `codes` count."""
        self._base, self._codes, self._effects = base, codes, effects
        self.rows = ProjectedRows(base.rows, codes, effects)
        self.entries, self.epsilon = base.rows.n * base.rows.p, base.epsilon

    def take(self, rows: Index) -> Self:
        codes = self._codes.take(rows, axis=1)
        part = type(self)(self._base.shifted_rows(rows), codes, self._effects)
        return part.with_precision_of(self)

    def select(self, columns: Index) -> Self:
        base = self._base.shifted_columns(columns)
        part = type(self)(base, self._codes, self._effects[:, columns])
        return part.with_precision_of(self, columns)
