"""Absorbed factors: each row's level of each, and how the levels are connected."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._kernels import Array, Codes, Index, levels
from ..._kernels.aligned import abreast_empty
from ..._kernels.cells import Cells
from ..._kernels.rows import Rows
from ..._numerics.blocks import added, even_spans, in_slices
from ..._numerics.threads import in_order
from ..cache import unlocked_property

_Result = TypeVar("_Result")

# A pass is shared out from this many rows on, in up to this many blocks.
_SHARED_ROWS, _MOST_BLOCKS = 50_000, 8
# Each block has a table of its own: two need this many rows for each level, and more this many.
_ROWS_FOR_TWO, _ROWS_FOR_MORE = 2, 32


def level_spans(n: int, count: int) -> list[tuple[int, int]]:
    """The blocks of a pass that sums n rows into `count` levels."""
    if n < 2 * _SHARED_ROWS:
        return [(0, n)]
    affordable = max(min(n // (_ROWS_FOR_TWO * count), 2), n // (_ROWS_FOR_MORE * count))
    parts = 1 << max(min(n // _SHARED_ROWS, affordable, _MOST_BLOCKS), 1).bit_length() - 1
    return even_spans(n, parts)


def level_sums(
    rows: Rows, codes: Codes, count: int, factors: Array | None, with_squares: bool = False
) -> tuple[Array, Array]:
    """For each of `count` levels, the sum of factor * [x - shift, 1] over its rows, padded; and on
    request the sums over all rows of factor * (x - shift), and of factor * its square.

    `codes` has a row for each factor. Factors of None are ones.
    """
    sums = partial(levels.level_sums, rows, codes, count, factors, with_squares)
    if rows.n >= 2 * _SHARED_ROWS and levels.is_sorted(codes[0]):
        table = _by_whole_levels(sums, codes[0], abreast_empty(count + 3, rows.ld))
    else:
        table = reduce(_add_to, in_order(lambda span: sums(*span), level_spans(rows.n, count)))
    return table[:count], table[count : count + 2, : rows.p]


def _by_whole_levels(sums: Callable[..., Array], rising: Codes, table: Array) -> Array:
    """Fill the table by blocks that split no level of the first factor, and so share its rows."""
    low = int(rising[-1]) + 1
    firsts = [int(rising[start]) for start, _ in level_spans(len(rising), len(table) - low)]

    def fill(own: tuple[int, int]) -> Array:
        table[slice(*own)] = 0
        return sums(*rising.searchsorted(np.array(own, np.int32)), table[:low])

    table[low:] = added(in_order(fill, list(pairwise(sorted({0, *firsts[1:], low})))))
    return table


def _add_to(total: Array, part: Array) -> Array:
    in_slices(total.size, lambda s: np.add(total.ravel()[s], part.ravel()[s], out=total.ravel()[s]))
    return total


def level_counts(codes: Codes, count: int) -> Codes:
    """How many rows each of one factor's levels has."""
    spans = level_spans(len(codes), count)
    return added(in_order(lambda span: levels.counts(codes[slice(*span)], 0, count), spans))


def vector_sums(vector: Array, codes: Codes, count: int, weights: Array | None = None) -> Array:
    """As `level_sums`, of weight * vector."""
    arguments = codes, np.ascontiguousarray(vector), weights, count
    spans = level_spans(len(vector), count)
    return added(in_order(lambda span: levels.sums(*arguments, *span), spans))


class Groups(NamedTuple):
    """The rows in the order of the largest factor's levels."""

    starts: Index
    """Where each level's rows begin."""
    codes: Codes
    """Of the other factors."""
    blocks: list[slice]
    """The levels of each thread's share."""


class Components(NamedTuple):
    """The connected components of the graph in which rows join the levels of two factors."""

    labels: Codes
    """The component of each level; -1 for the levels of other factors."""
    anchors: Codes
    """For each component, the second factor's level in its first row."""


class Factors:
    """Each row's level of each factor. All levels share one numbering, the largest factor first."""

    def __init__(self, codes: Codes, sizes: Sequence[int], order: Sequence[int]) -> None:
        """`codes` and `sizes` are from the largest down; `order` has the place among them of each
        factor as the user gave them."""
        self.codes, self.sizes, self.order = codes, list(sizes), list(order)
        self.starts = [0, *accumulate(sizes)]
        self.n, self.levels = codes.shape[1], self.starts[-1]
        self._components: dict[tuple[int, int], Components] = {}
        self._whole: Factors | None = None
        """The factors with their singletons, if these are without."""
        self._nesting: tuple[Codes, list[int]] | None = None

    @classmethod
    def of(cls, codes: Sequence[Codes], sizes: Sequence[int]) -> Self:
        """From each factor's own codes, which count from zero."""
        descending = sorted(range(len(sizes)), key=lambda k: -sizes[k])
        stacked = np.empty((len(codes), len(codes[0])), np.int32)
        order = [descending.index(k) for k in range(len(sizes))]
        factors = cls(stacked, [sizes[k] for k in descending], order)

        def stack(k: int) -> Codes:
            own = codes[descending[k]]
            return levels.renumber(own, factors.starts[k], stacked[k], factors.sizes[k])

        factors.counts = np.concatenate(factors._for_each(stack, range(len(codes))))
        return factors

    def take(self, rows: Index) -> Self:
        """Some rows. Levels keep their numbers, even if they are left with no row."""
        codes = np.empty((len(self.codes), len(rows)), np.int32)
        self._for_each(lambda k: self.codes[k].take(rows, 0, codes[k], "clip"), range(len(codes)))
        return type(self)(codes, self.sizes, self.order)

    def span(self, k: int) -> slice:
        """The levels of the k-th largest factor."""
        return slice(self.starts[k], self.starts[k + 1])

    def own_codes(self, k: int) -> Codes:
        """The codes of the k-th largest factor, counted from zero."""
        return self.codes[k] - np.int32(self.starts[k])

    def less(self, vector: Array, shift: float, effects: Array, out: Array | None = None) -> Array:
        """The vector less the shift, and less each row's effects."""
        out, effects = np.empty(self.n) if out is None else out, np.ascontiguousarray(effects)
        arguments = self.codes, effects, np.ascontiguousarray(vector), shift, out
        in_slices(self.n, lambda s: levels.subtract(*arguments, s.start, s.stop))
        return out

    @unlocked_property
    def counts(self) -> Codes:
        """The number of rows in each level."""

        def count(k: int) -> Codes:
            return levels.counts(self.codes[k], self.starts[k], self.sizes[k])

        return np.concatenate(self._for_each(count, range(len(self.sizes))))

    @unlocked_property
    def occupied(self) -> list[int]:
        """For each factor, how many of its levels have a row."""
        return [int(np.count_nonzero(self.counts[a:b])) for a, b in pairwise(self.starts)]

    def _for_each(self, function: Callable[[int], _Result], which: Sequence[int]) -> list[_Result]:
        return list((in_order if self.n >= _SHARED_ROWS else map)(function, which))

    def _grouped(self, starts: Index, vectors: NDArray[Any]) -> NDArray[Any]:
        """Some vectors over the rows, in the order of the largest factor's levels."""
        if levels.is_sorted(self.codes[0]):
            return vectors
        put, out = partial(levels.put_in_order, self.codes[0], starts), np.empty_like(vectors)
        self._for_each(lambda k: put(vectors[k], out[k]), range(len(vectors)))
        return out

    @unlocked_property
    def groups(self) -> Groups:
        low = self.sizes[0]
        starts = levels.bounds(self.counts[:low])
        cuts = starts.searchsorted([first for first, _ in level_spans(self.n, self.levels - low)])
        blocks = [slice(*own) for own in pairwise(sorted({*cuts.tolist(), low}))]
        return Groups(starts, self._grouped(starts, self.codes[1:]), blocks)

    def cells(self, weights: Array | None) -> list[Cells]:
        """The rows of each block of `groups`, with these weights."""
        (starts, codes, blocks), low = self.groups, self.sizes[0]
        weights = None if weights is None else self._grouped(starts, weights[None])[0]

        def cells(block: slice) -> Cells:
            own = starts[block.start : block.stop + 1]
            rows = slice(own[0], own[-1])
            part = None if weights is None else weights[rows]
            return Cells(codes[:, rows], low, self.levels - low, part, own - own[0])

        return list(map(cells, blocks))

    def without_singletons(self) -> tuple[Self, Index]:
        """What is left, and its rows, once those that are alone in a level go, repeatedly."""
        rows, counts = levels.without_singletons(self.codes, self.counts, np.array(self.starts))
        part = self.take(rows)
        part.counts, part._whole = counts, self
        return part, rows

    def components(self, first: int, second: int) -> Components:
        if (first, second) not in self._components:
            found = levels.components(self.codes, self.counts, self.starts, first, second)
            self._components[first, second] = Components(*found)
        return self._components[first, second]

    def connect(self) -> list[Components]:
        """The components of the user's first factor with each of the others."""
        first, *others = self.order
        return self._for_each(partial(self.components, first), others)

    def count_components(self, first: int, second: int) -> int:
        if (whole := self._whole) is not None:
            labels, anchors = whole.components(first, second)
            own = self.span(second)
            left = int(np.count_nonzero(np.bincount(labels[own][self.counts[own] > 0])))
            emptied = np.count_nonzero((labels >= 0) & (self.counts == 0))
            # By Euler's formula, the rows that were dropped have then split no component.
            if whole.n - self.n == emptied - (len(anchors) - left):
                return left
        return len(self.components(first, second).anchors)

    def parameters(self, among: Sequence[int]) -> int:
        """The degrees of freedom of some factors: exact for up to two, and else a bound on them."""
        others = self._for_each(lambda k: self.count_components(among[0], k), among[1:])
        return sum(self.occupied[k] for k in among) - sum(others)

    def not_nested_in(self, clusters: Sequence[Codes]) -> list[int]:
        """In the user's order, the factors that have a level in several clusters of each kind."""
        nested = {k for own in clusters for k in self._nested_in(own)}
        return [k for k in self.order if k not in nested]

    def _nested_in(self, groups: Codes) -> list[int]:
        if self._nesting is None or self._nesting[0] is not groups:
            each = enumerate(self.codes)
            nested = [k for k, own in each if levels.is_nested(own, groups, self.levels)]
            self._nesting = groups, nested
        return self._nesting[1]

    def normalise(self, effects: Array) -> None:
        """In place, and keeping the sums: leave every factor but the user's first a zero in each
        of its components with that, at the level of the component's first row."""
        first, *others = self.order
        for k, (labels, anchors) in zip(others, self.connect(), strict=True):
            shifts = effects[anchors]
            effects[self.span(k)] -= shifts[labels[self.span(k)]]
            effects[self.span(first)] += shifts[labels[self.span(first)]]
