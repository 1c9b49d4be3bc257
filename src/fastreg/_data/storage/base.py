"""What a way of storing X provides. Everything else is written once, above it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from ..._kernels import Array, Index, Mask, passes
from ..._kernels.rows import Rows
from ..._numerics.blocks import added, blocks
from ..._numerics.threads import in_order

_Result = TypeVar("_Result")


# The time to copy an entry into a dense tile and to use it there.
_COPY_FLOPS = 15
# The entries of a dense tile of rows, which stays in cache.
_TILE = 1 << 17
# What an entry read from a cache line of its own costs, in multiply-adds.
MISS = 8


class Source(NamedTuple):
    """The columns as they were before absorbed factors were projected out of them."""

    column_std: Array
    noise: Array
    """What their rounding, and that of the projection, may have left in them."""


class Storage(ABC):
    """X minus a shift near its column means, which keeps large offsets out of every sum."""

    rows: Rows
    shift: Array
    entries: int
    """How many numbers a pass reads."""
    entry_bytes: int = 12
    """The memory that each takes."""
    epsilon: float
    """The rounding unit of the user's dtype."""
    single: Mask | None = None
    """The columns that `epsilon` applies to, if others had float64's precision."""

    source: Source | None = None

    is_dense: ClassVar[bool]
    """Whether every entry is stored."""
    entry_flops: ClassVar[float]
    """The time that a pass spends on an entry, in flops of a dense matrix product."""

    copies_columns: ClassVar[bool] = True
    """Whether a copy of some columns takes about the time and the memory that they do here."""
    matrix_batch: ClassVar[int]
    """From this many vectors on, a `multiplier` beats one product after another."""

    @property
    def pass_flops(self) -> float:
        """The time of one pass, in flops of a dense matrix product."""
        return self.entry_flops * (self.entries + 4 * (self.rows.n + self.rows.p) + 20_000)

    @property
    def gram_cost(self) -> float:
        """The multiply-adds that the Gram matrix takes for each entry."""
        return 1 + self.entries / self.rows.n / 8

    @property
    def is_nearly_dense(self) -> bool:
        """Whether work on dense copies of its parts is as quick as work on it in place."""
        return self.entry_flops * self.entries > _COPY_FLOPS * self.rows.n * self.rows.p

    def set_shift(self, shift: Array) -> None:
        """Adopt the p shifts, or those of them that this storage can apply."""
        padded = np.zeros(self.rows.p + 1)
        padded[:-1] = shift
        self.rows.set_shift(padded)
        self.shift = padded[:-1]

    def column_counts(self) -> Index:
        """How many entries of each column are stored."""
        return np.full(self.rows.p, self.rows.n)

    def with_precision_of(self, source: "Storage", columns: Index | slice = slice(None)) -> Self:
        self.epsilon = source.epsilon
        self.single = None if source.single is None else source.single[columns]
        self.source = source.source and Source(*(own[columns] for own in source.source))
        return self

    def map(
        self, kernel: Callable[..., _Result], arguments: tuple[Any, ...], cost: float, output: int
    ) -> Iterator[_Result]:
        """The results of a kernel on each block of rows, in order. It does `cost` operations for
        each entry of X, and returns `output` numbers."""
        spans = blocks(self.rows.n, (self.entries + 8 * self.rows.n) * cost, output)
        return in_order(lambda span: kernel(self.rows, *arguments, *span), spans)

    def add(
        self, kernel: Callable[..., Array], arguments: tuple[Any, ...], cost: float, output: int
    ) -> Array:
        return added(self.map(kernel, arguments, cost, output))

    def lower_gram(self, weights: Array | None, y: Array, y_shift: float) -> Array:
        """The lower triangle of the weighted Gram matrix of [X - shift, 1, y - y_shift]."""
        return self.add(passes.gram, (y, y_shift, weights), self.gram_cost, self.rows.p**2 // 3)

    def column_sums(self, y: Array, y_shift: float, weights: Array | None) -> Array:
        """For each column, the weighted sums of it, its square, and it times y - y_shift."""
        return self.add(passes.column_sums, (y, y_shift, weights), 2, 3 * self.rows.p)

    def multiplier(self, coefs: Array) -> Callable[[int, int], Array]:
        """A function from the start and stop of some rows to coefs @ (X - shift)[start:stop].T."""
        return lambda start, stop: coefs @ self.rows.dense(np.arange(start, stop))[:, :-1].T

    def tile_spans(self, count: int) -> Sequence[tuple[int, int]]:
        """The starts and stops at which a `multiplier` of `count` vectors works well."""
        n, height = self.rows.n, min(max(_TILE // (self.rows.p + 1), 64, min(count, 256)), 4096)
        return [(start, min(start + height, n)) for start in range(0, n, height)]

    def quick_copy(self) -> tuple[Self, Index | slice]:
        """This X with its rows in the order that suits many passes, and that order."""
        return self, slice(None)

    @abstractmethod
    def take(self, rows: Index) -> Self:
        """A storage of some rows, with the shift still to be set."""

    @abstractmethod
    def select(self, columns: Index) -> Self:
        """A storage of some columns, with the shift still to be set."""

    def shifted_rows(self, rows: Index) -> Self:
        """Some rows, with this storage's shifts."""
        part = self.take(rows)
        part.set_shift(self.shift)
        return part

    def shifted_columns(self, columns: Index) -> Self:
        """Some columns, with this storage's shifts."""
        part = self.select(columns)
        part.set_shift(self.shift[columns])
        return part

    # The rest work through `rows` alone. A storage overrides those that it can do quicker.

    def correlate(self, vectors: Array, total: float, out: Array) -> None:
        """out = vectors @ (X - shift) / total, for a (k, n) batch."""
        if len(vectors) >= self.matrix_batch:

            def part(span: tuple[int, int]) -> Array:
                return vectors[:, slice(*span)] @ self.rows.dense(np.arange(*span))[:, :-1]

            np.divide(added(in_order(part, self.tile_spans(len(vectors)))), total, out=out)
            return
        for vector, own in zip(np.ascontiguousarray(vectors), out, strict=True):
            own[:] = self.add(passes.accumulate, (vector,), 1, self.rows.p)[:-1] / total

    def outer(self, scale: Array) -> Array:
        """The n×n products of the rows of (X - shift) * scale."""
        scaled = self.rows.dense(np.arange(self.rows.n))[:, :-1] * scale
        return scaled @ scaled.T

    def by_column(self, row_scale: Array, columns: Index) -> Any:
        """A copy of some columns of X - shift with the rows scaled: column-major, or CSC."""
        out = np.empty((len(columns), self.rows.n))
        self.write_columns(row_scale, columns, np.zeros(len(columns)), out)
        return out.T

    def write_columns(self, row_scale: Array, columns: Index, mean: Array, out: Array) -> None:
        """Write some columns of (X - shift - mean), rows scaled, into the rows of `out`."""
        rows = self.shifted_columns(columns).rows
        spans = blocks(rows.n, MISS * rows.n * rows.p)
        list(in_order(lambda span: rows.by_column(row_scale, mean, out, *span), spans))

    def _tiles(self) -> Iterator[tuple[int, Array]]:
        for start, stop in self.tile_spans(1):
            yield start, self.rows.dense(np.arange(start, stop))[:, :-1]

    def first_non_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of a NaN or an infinity."""
        raw = self.shifted_columns(np.arange(self.rows.p))
        raw.set_shift(np.zeros(self.rows.p))
        for start, tile in raw._tiles():
            if not np.isfinite(tile).all():
                row, column = np.argwhere(~np.isfinite(tile))[0]
                return int(start + row), int(column), float(tile[row, column])
        return None

    def is_all_shift(self) -> bool:
        """Whether X - shift is zero."""
        return not any(tile.any() for _, tile in self._tiles())
