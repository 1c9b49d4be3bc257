"""A matrix whose rows are a few short runs of entries: factors, splines and plain columns.

It is never formed. Each band writes its runs for some rows into a panel (_kernels/bands.pyx), and a
pass takes one panel after another.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels import Array, Codes, Index, bands, levels, passes
from .._kernels.bands import WIDTH
from .._numerics.blocks import added, blocks
from .._numerics.threads import check_cancelled, in_order

Rows = slice | Codes
# A panel has about this many runs: few enough for the cache, and enough to hide Python's share.
_PANEL_RUNS = 1 << 16


class Band(Protocol):
    @property
    def size(self) -> int:
        """The number of its columns."""

    @property
    def widths(self) -> list[int]:
        """The entries in each run of a row."""

    def write(self, rows: Rows, first: int, starts: Codes, values: Array) -> None:
        """Fill its part of a panel, given its `first` column. The padding is zero already."""


@dataclass
class Adjacent:
    """Columns side by side; with `codes`, a set for each level, which only its rows fill."""

    values: Sequence[Array | float]
    shifts: Sequence[float] | None = None
    codes: Codes | None = None
    """Each row's level; -1 for none."""
    levels: int = 1

    @property
    def size(self) -> int:
        return self.levels * len(self.values)

    @property
    def widths(self) -> list[int]:
        return [min(WIDTH, len(self.values) - j) for j in range(0, len(self.values), WIDTH)]

    def entries(self, rows: Rows, out: Sequence[Array]) -> None:
        for j, (column, own) in enumerate(zip(self.values, out, strict=True)):
            taken = column if isinstance(column, float) else _taken(column, rows)
            np.subtract(taken, 0.0 if self.shifts is None else self.shifts[j], out=own)

    def write(self, rows: Rows, first: int, starts: Codes, values: Array) -> None:
        k = len(self.values)
        self.entries(rows, [values[j // WIDTH, :, j % WIDTH] for j in range(k)])
        starts[:] = np.arange(first, first + k, WIDTH, dtype=np.int32)[:, None]
        if self.codes is not None:
            _move_to_levels(_taken(self.codes, rows), k, starts, values)


class Knots(NamedTuple):
    """Evenly spaced knots for cubic B-splines."""

    low: float
    high: float
    intervals: int
    is_cyclic: bool

    @property
    def size(self) -> int:
        """The number of splines. If cyclic, the last three are the ends of the first three."""
        return self.intervals + 3

    def write(self, x: Array, first: int, starts: Codes, values: Array) -> None:
        density = self.intervals / (self.high - self.low)
        bands.cubic(x, self.low, density, self.intervals, self.is_cyclic, first, starts, values)


@dataclass
class Splines:
    """Cubic B-splines of one variable, or their products for two, the second's changing fastest.
    `codes` are as in `Adjacent`."""

    variables: Sequence[Array]
    knots: Sequence[Knots]
    codes: Codes | None = None
    levels: int = 1

    @property
    def size(self) -> int:
        return self.levels * math.prod(own.size for own in self.knots)

    @property
    def widths(self) -> list[int]:
        return [WIDTH] * WIDTH ** (len(self.knots) - 1)

    def write(self, rows: Rows, first: int, starts: Codes, values: Array) -> None:
        self.knots[-1].write(_taken(self.variables[-1], rows), first, starts[0], values[0])
        if len(self.knots) > 1:
            cells, factors = np.empty_like(starts[0]), np.empty_like(values[0])
            self.knots[0].write(_taken(self.variables[0], rows), 0, cells, factors)
            for r in reversed(range(WIDTH)):
                starts[r] = starts[0] + (cells + r) * self.knots[1].size
                np.multiply(values[0], factors[:, r, None], out=values[r])
        if self.codes is not None:
            _move_to_levels(_taken(self.codes, rows), self.size // self.levels, starts, values)


def _taken(column: NDArray[Any], rows: Rows) -> NDArray[Any]:
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def _move_to_levels(codes: Codes, size: int, starts: Codes, values: Array) -> None:
    if codes.min() < 0:
        values *= (codes >= 0)[:, None]
        codes = np.maximum(codes, 0)
    starts += codes * size


class LevelProducts(NamedTuple):
    """For each level of a factor, the weighted products of some columns in its rows."""

    fronts: Array
    """With each other."""
    bounds: Index
    columns: Codes
    border: Array
    """With a banded matrix: a row for each of its `columns` that the level meets. A level's rows
    lie between two `bounds`."""


class Banded:
    def __init__(self, parts: Sequence[Band], n: int) -> None:
        self.parts, self.n = parts, n
        self.firsts = list(accumulate((part.size for part in parts), initial=0))
        self.size = self.firsts[-1]
        self._runs = list(accumulate((len(part.widths) for part in parts), initial=0))
        self._widths = np.array([width for part in parts for width in part.widths], np.int32)
        self._height = max(_PANEL_RUNS // len(self._widths), 256)

    def _panels(self, pieces: Iterable[Rows]) -> Iterator[tuple[Codes, Array]]:
        """The panel of each in turn, in the memory of the one before."""
        runs, buffer = len(self._widths), np.empty(0)
        for rows in pieces:
            check_cancelled()
            height = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
            if len(buffer) < (size := runs * height * WIDTH):
                buffer = np.empty(size)
            starts = np.empty((runs, height), np.int32)
            values = buffer[:size].reshape(runs, -1, WIDTH)
            values[self._widths < WIDTH] = 0
            for part, first, own in zip(
                self.parts, self.firsts, pairwise(self._runs), strict=False
            ):
                part.write(rows, first, starts[slice(*own)], values[slice(*own)])
            yield starts, values

    def _slices(self, height: int) -> list[slice]:
        return [slice(a, min(a + height, self.n)) for a in range(0, self.n, height)]

    def multiply(self, vector: Array) -> Array:
        out, padded = np.zeros(self.n), np.append(vector, np.zeros(WIDTH))
        pieces = self._slices(self._height)

        def run(span: tuple[int, int]) -> None:
            own = pieces[slice(*span)]
            for rows, panel in zip(own, self._panels(own), strict=True):
                bands.multiply(*panel, padded, out[rows])

        list(in_order(run, blocks(len(pieces), self.n * int(self._widths.sum()))))
        return out

    def sparse_rows(self, most: int) -> Iterator[sparse.csr_array]:
        """Its rows in turn, at `most` so many at a time."""
        for starts, values in self._panels(self._slices(min(most, self._height))):
            run, row, place = values.nonzero()
            entries = values[run, row, place], (row, starts[run, row] + place)
            yield sparse.csr_array(entries, (starts.shape[1], self.size))

    def products(
        self, weights: Array | None, nested: Sequence[Adjacent] = ()
    ) -> tuple[Array, LevelProducts | None]:
        """The weighted Gram matrix; and from the same pass, the products of the `nested` bands'
        values for each level of the first of them."""
        spans = self._slices(self._height)
        pieces: Sequence[Rows] = spans
        if nested:
            codes, count = nested[0].codes, nested[0].levels
            assert codes is not None
            bounds = levels.bounds(levels.counts(codes, 0, count))
            cuts = np.unique(np.searchsorted(bounds, [*(own.start for own in spans), self.n]))
            spans = [slice(*own) for own in pairwise(bounds[cuts].tolist())]
            pieces = spans
            if not levels.is_sorted(codes):
                order = np.empty_like(codes)
                levels.put_in_order(codes, bounds, np.arange(self.n, dtype=np.int32), order)
                pieces = [order[own] for own in spans]
        by_level: dict[int, tuple[Any, ...]] = {}

        def run(span: tuple[int, int]) -> Array:
            gram = np.zeros((self.size, self.size + WIDTH))
            for j, panel in enumerate(self._panels(pieces[slice(*span)]), span[0]):
                factors = None if weights is None else _taken(weights, pieces[j])
                bands.add_gram(*panel, self._widths, factors, gram)
                if nested:
                    ends = bounds[cuts[j] : cuts[j + 1] + 1] - spans[j].start
                    z = _entries(nested, pieces[j], ends[-1])
                    own = *panel, self._widths, factors, z, ends, self.size
                    by_level[j] = bands.level_products(*own)
            return gram

        work = self.n * len(self._widths) * int(self._widths.sum() + 16)
        gram = added(in_order(run, blocks(len(pieces), work, self.size**2)))[:, : self.size]
        passes.symmetrise(gram, 1.0, -1)
        if not nested:
            return gram, None
        in_turn = (by_level[j] for j in range(len(pieces)))
        fronts, counts, columns, border = map(np.concatenate, zip(*in_turn, strict=True))
        return gram, LevelProducts(fronts, np.append(0, np.cumsum(counts)), columns, border)


def _entries(parts: Sequence[Adjacent], rows: Rows, count: int) -> Array:
    edges = list(accumulate((len(part.values) for part in parts), initial=0))
    out = np.empty((edges[-1], count))
    for part, own in zip(parts, pairwise(edges), strict=True):
        part.entries(rows, list(out[slice(*own)]))
    return out
