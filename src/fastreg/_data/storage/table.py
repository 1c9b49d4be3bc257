"""A table: numeric columns where they lie, and factors as integer codes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._kernels import EPS, Array, Codes, Index, levels
from ..._kernels.table_rows import JoinedRows, TableRows
from ..._numerics.threads import in_order
from .base import Storage
from .sparse import SparseStorage

# A product of two slots' entries takes as long as this many in a dense panel.
_SLOT_COST = 16


class Slot(NamedTuple):
    """At most one entry of each row: a numeric column, a factor, or a product of both kinds."""

    values: Array | None
    """None stands for ones."""
    codes: Codes | None
    """Each row's place among `columns`. None if there is one, which every row has."""
    columns: Index
    """The columns of X; -1 where a code has none, as a reference level has not."""


class TableStorage(Storage):
    rows: TableRows
    is_dense, entry_flops, matrix_batch, entry_bytes = False, 120, 1 << 30, 6
    copies_columns = False

    def __init__(self, slots: Sequence[Slot], n: int, p: int) -> None:
        """A column that no slot has is zero."""
        self.slots = [slot for slot in slots if slot.columns[slot.columns.argmax()] >= 0]
        padded = np.arange(p + 2, dtype=np.int32)  # in which -1 finds p + 1
        self.rows = TableRows([(v, c, padded[own]) for v, c, own in self.slots], n, p)
        self.entries, self.epsilon = n * len(self.slots), EPS
        self._full = np.zeros(p, dtype=bool)
        self._full[[slot.columns[0] for slot in self.slots if slot.codes is None]] = True

    @property
    def gram_cost(self) -> float:
        return 1 + self.rows.p**2 / max(len(self.slots), 1) / 8

    def lower_gram(self, weights: Array | None, y: Array, y_shift: float) -> Array:
        """With many levels, slot by slot: each fills entries of its own, so threads share one."""
        coded, p = [slot for slot in self.slots if slot.codes is not None], self.rows.p
        if not coded or _SLOT_COST * len(coded) * (len(coded) + 16) > p * p:
            return super().lower_gram(weights, y, y_shift)
        full, out = np.flatnonzero(self._full), np.zeros((p + 3, p + 3))
        plain, others = self.shifted_columns(full), np.append(full, [p, p + 1])
        out[np.ix_(others, others)] = plain.lower_gram(weights, y, y_shift)
        rows = JoinedRows(plain.rows, y[:, None], np.array([y_shift]))
        others = np.r_[full, p + 1, p]
        places = [np.where(slot.columns < 0, p + 2, slot.columns) for slot in coded]

        def add(k: int) -> None:
            (values, codes, _), own = coded[k], places[k]
            assert codes is not None
            factors, span = _times(weights, values), (0, len(y))
            sums = levels.level_sums(rows, codes[None], len(own), factors, False, *span)[: len(own)]
            lower = np.maximum.outer(own, others), np.minimum.outer(own, others)
            out[lower], out[own, own] = sums[:, : len(others)], sums[:, rows.p]
            if values is not None:
                out[own, own] = levels.sums(codes[None], values, factors, len(own), *span)
            for earlier, where in zip(coded[:k], places, strict=False):
                assert earlier.codes is not None
                both = _times(factors, earlier.values)
                levels.add_crossed(codes, own, earlier.codes, where, both, out)

        list(in_order(add, range(len(coded))[::-1]))
        return out[:-1, :-1]

    def set_shift(self, shift: Array) -> None:
        super().set_shift(np.where(self._full, shift, 0.0))  # a shift would fill an indicator in

    def column_counts(self) -> Index:
        counts = np.append(self._full * self.rows.n, 0)
        for _, codes, columns in self.slots:
            if codes is not None:
                np.add.at(counts, columns, levels.counts(codes, 0, len(columns)))
        return counts[:-1]

    def take(self, rows: Index) -> Self:
        def taken(array: Any) -> Any:
            return None if array is None else array.take(rows)

        slots = [Slot(taken(values), taken(codes), own) for values, codes, own in self.slots]
        return type(self)(slots, len(rows), self.rows.p).with_precision_of(self)

    def select(self, columns: Index) -> Self:
        part = self._moved(columns, np.arange(len(columns)), len(columns))
        return part.with_precision_of(self, columns)

    def without(self, columns: Index) -> Self:
        """The same table with zeros in these columns."""
        kept = np.delete(np.arange(self.rows.p), columns)
        return self._moved(kept, kept, self.rows.p).with_precision_of(self)

    def _moved(self, columns: Index, places: Index, p: int) -> Self:
        new = np.full(self.rows.p + 1, -1)
        new[columns] = places
        return type(self)([s._replace(columns=new[s.columns]) for s in self.slots], self.rows.n, p)

    def _as_sparse(self) -> SparseStorage:
        """X - shift, for the few methods that work column by column."""
        n, p = self.rows.n, self.rows.p
        data, indices = np.ones((n, len(self.slots))), np.empty((n, len(self.slots)), np.int32)
        for k, (values, codes, columns) in enumerate(self.slots):
            indices[:, k] = columns[0] if codes is None else columns[codes]
            if values is not None:
                data[:, k] = values - (self.shift[columns[0]] if codes is None else 0)
        stored = indices >= 0
        starts = np.append(0, np.cumsum(stored.sum(axis=1)))
        storage = SparseStorage(sparse.csr_array((data[stored], indices[stored], starts), (n, p)))
        storage.set_shift(np.zeros(p))
        return storage

    def first_non_finite(self) -> tuple[int, int, float] | None:
        return None  # a formula has refused those

    def is_all_shift(self) -> bool:
        return self._as_sparse().is_all_shift()

    def outer(self, scale: Array) -> Array:
        return self._as_sparse().outer(scale)

    def by_column(self, row_scale: Array, columns: Index) -> Any:
        part = self.shifted_columns(columns)._as_sparse()
        return part.by_column(row_scale, np.arange(len(columns)))


def _times(first: Array | None, second: Array | None) -> Array | None:
    """None stands for ones."""
    return second if first is None else first if second is None else first * second
