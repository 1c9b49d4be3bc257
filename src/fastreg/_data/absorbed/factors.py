"""Absorbed factors: each row's level of each, and how the levels are connected."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Array, Codes, Index, Mask, levels
from ..._kernels.rows import Rows
from ..._numerics.blocks import added, in_slices
from ..._numerics.threads import in_order

# A pass is shared out from this many rows on, in up to this many blocks. Each block has a table of
# its own, so it needs this many rows for each level.
_SHARED_ROWS, _MOST_BLOCKS, _ROWS_PER_LEVEL = 50_000, 8, 4


def level_spans(n: int, count: int) -> list[tuple[int, int]]:
    """The blocks of a pass that sums n rows into `count` levels."""
    parts = min(n // _SHARED_ROWS, n // (_ROWS_PER_LEVEL * count), _MOST_BLOCKS)
    parts = 1 << max(parts, 1).bit_length() - 1
    return [(n * k // parts, n * (k + 1) // parts) for k in range(parts)]


def level_sums(rows: Rows, codes: Codes, count: int, factors: Array | None) -> Array:
    """For each of `count` levels, the sum of factor * [x - shift, 1] over its rows.

    `codes` has a row for each factor. Factors of None are ones.
    """
    spans = level_spans(rows.n, count)
    parts = in_order(lambda span: levels.level_sums(rows, codes, count, factors, *span), spans)
    return added(parts)[:, : rows.p + 1]


class Components(NamedTuple):
    """Those of the graph whose edges are the rows, between the levels of two factors."""

    labels: Codes
    """The component of each level; -1 for the levels of other factors."""
    anchors: Codes
    """For each component, the second factor's level in its first row."""


class Factors:
    """The levels of all are numbered in one run, those of the largest first."""

    def __init__(self, codes: Codes, sizes: Sequence[int], order: Sequence[int]) -> None:
        """`codes` and `sizes` are from the largest down; `order` has the place among them of each
        factor as the user gave them."""
        self.codes, self.sizes, self.order = codes, list(sizes), list(order)
        self.starts = [0, *np.cumsum(sizes).tolist()]
        self.n, self.levels = codes.shape[1], self.starts[-1]
        self._components: dict[tuple[int, int], Components] = {}

    @classmethod
    def of(cls, codes: Sequence[Codes], sizes: Sequence[int]) -> Self:
        """From each factor's own codes, which count from zero."""
        descending = np.argsort(np.negative(sizes), kind="stable").tolist()
        stacked, start = np.empty((len(codes), len(codes[0])), np.int32), 0
        for row, k in zip(stacked, descending, strict=True):
            np.add(codes[k], start, out=row)
            start += sizes[k]
        return cls(stacked, [sizes[k] for k in descending], np.argsort(descending).tolist())

    def take(self, rows: Index) -> Self:
        """Some rows. Levels keep their numbers, even if they are left with no row."""
        return type(self)(self.codes.take(rows, axis=1), self.sizes, self.order)

    def span(self, k: int) -> slice:
        """The levels of the k-th largest factor."""
        return slice(self.starts[k], self.starts[k + 1])

    def less(self, vector: Array, shift: float, effects: Array) -> Array:
        """A new vector: this one less the shift, and less each row's effects."""
        out, effects = np.empty(self.n), np.ascontiguousarray(effects)
        arguments = self.codes, effects, np.ascontiguousarray(vector), shift, out
        in_slices(self.n, lambda s: levels.subtract(*arguments, s.start, s.stop))
        return out

    @cached_property
    def counts(self) -> Codes:
        """The rows of each level."""
        return added(in_order(lambda codes: levels.counts(codes, 0, self.levels), list(self.codes)))

    @cached_property
    def groups(self) -> tuple[Codes, Index]:
        """The rows in the order of the largest factor's levels, and where each level's begin."""
        starts = np.append(0, np.cumsum(self.counts[self.span(0)], dtype=np.intp))
        return levels.grouped_order(self.codes[0], 0, starts), starts

    def singletons(self) -> Mask | None:
        """The rows that are alone in a level, found repeatedly; None if there are none."""
        return levels.singletons(self.codes, self.counts) if (self.counts == 1).any() else None

    def components(self, first: int, second: int) -> Components:
        if (first, second) not in self._components:
            found = levels.components(self.codes[first], self.codes[second], self.levels)
            self._components[first, second] = Components(*found)
        return self._components[first, second]

    def parameters(self, among: Sequence[int]) -> int:
        """The degrees of freedom of some factors: exact for up to two, and else a bound on them."""
        total = sum(int(np.count_nonzero(self.counts[self.span(k)])) for k in among)
        others = in_order(lambda k: len(self.components(among[0], k).anchors), among[1:])
        return total - sum(others)

    def not_nested_in(self, clusters: Sequence[Codes]) -> list[int]:
        """In the user's order, the factors that have a level in several clusters of each kind."""
        return [
            k
            for k in self.order
            if not any(levels.is_nested(self.codes[k], own, self.levels) for own in clusters)
        ]

    def normalise(self, effects: Array) -> None:
        """In place, and keeping the sums: leave every factor but the user's first a zero in each
        of its components with that, at the level of the component's first row."""
        first, *others = self.order
        for k in others:
            labels, anchors = self.components(first, k)
            shifts = effects[anchors]
            effects[self.span(k)] -= shifts[labels[self.span(k)]]
            effects[self.span(first)] += shifts[labels[self.span(first)]]
