"""Solve with S, what is left of several factors' normal equations once the largest is eliminated.

The method is conjugate gradients, on eight right-hand sides at once. The columns of S for factors
of few levels are held dense, and eliminated by a Cholesky factor: if those are all, one step is
enough. For the others the preconditioner is the diagonal while their levels mix well, and a sparse
Cholesky factor of each one's own block where they do not. If that is slow too, as under weights of
very different sizes, all of S is factored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._kernels import TINY, Array, Codes, pivoted
from ..._kernels.abreast import WIDTH
from ..._kernels.aligned import abreast_zeros
from ..._kernels.cells import Cells, add_columns, column_dots, complete_columns
from ..._kernels.laplacian import Cholesky, Graph
from ..._kernels.passes import reciprocal
from ..._numerics import linalg
from ..._numerics.blocks import added
from ..._numerics.threads import check_cancelled, in_order
from ..cache import unlocked_property
from ..memory import require_square
from .factors import Factors

# All of S is dense up to _FEW_LEVELS; and up to _DENSE_LEVELS if that takes at most _DENSE_WORK
# multiply-adds for each row.
_FEW_LEVELS, _DENSE_LEVELS, _DENSE_WORK = 300, 1500, 100
# Otherwise up to this many columns are dense, if they have no more entries than this for each row.
_BORDER_LEVELS, _BORDER_ENTRIES = 48, 2
# With fewer cells than this for each level, the levels cannot mix well.
_WELL_MIXED = 6
# A pivot below this share of its diagonal entry is a dependence among the factors.
_DEPENDENT = 1e-11
# The diagonal preconditioner gives way if it would need more than _DIAGONAL_STEPS. The iteration
# ends after _STALLED steps without progress.
_DIAGONAL_STEPS, _STALLED, _MOST_STEPS = 20, 60, 20_000
# All of S is factored only up to this order, at about its cube in flops. A step takes the time of
# so many flops for each code, and so many besides.
_MOST_DENSE, _CELL_FLOPS, _STEP_FLOPS = 5000, 100, 1e7


class PivotedFactor(NamedTuple):
    independent: Codes
    scale: Array
    upper: Array
    """The Cholesky factor of the independent rows and columns, each times its scale."""

    @classmethod
    def of(cls, matrix: Array, sizes: Array) -> Self:
        """Factor a semi-definite matrix, whose diagonal is at most `sizes`."""
        return cls(*pivoted.factor(matrix, sizes, _DEPENDENT))

    def solve(self, right: Array) -> Array:
        return pivoted.solve(*self, right)


def _count_sparse(factors: Factors) -> int:
    """How many of the factors after the largest are too large for dense columns."""
    sizes, m = factors.sizes[1:], factors.levels - factors.sizes[0]
    if m <= _FEW_LEVELS:
        return 0
    if m <= _DENSE_LEVELS:
        listed = len(sizes) * factors.counts[factors.span(0)].astype(np.float64)
        if m**3 / 60 + np.minimum(listed, m / 6) @ np.minimum(listed, m / 6) / 2 <= (
            _DENSE_WORK * factors.n
        ):
            return 0
    most = min(_BORDER_LEVELS, _BORDER_ENTRIES * factors.n / m)
    return int(np.count_nonzero(np.cumsum(sizes[::-1]) > most))


class Schur:
    def __init__(self, factors: Factors, rows: list[Cells]) -> None:
        """`rows` are the factors' `cells`."""
        self._factors, self._rows = factors, rows
        self._starts = [own - factors.sizes[0] for own in factors.starts[1:]]
        self.levels, count = self._starts[-1], _count_sparse(factors)
        self._split, self.is_dense = self._starts[count], not count
        self._border, self._corner = self._columns_from(count)
        self._blocks: list[tuple[slice, Cholesky]] = []
        self._graphs = [(k, slice(*self._starts[k : k + 2])) for k in range(count)]
        self._cells, diagonal = rows, np.zeros(0)
        if count:
            self._cells = list(in_order(lambda own: own.merged(count, self._split), rows))
            diagonal = added(in_order(Cells.diagonal, self._cells))
        self._diagonal = np.concatenate([diagonal, self._corner.diagonal()])
        self.inverse_diagonal = reciprocal(self._diagonal)
        step_flops = _CELL_FLOPS * (factors.codes.size + 4 * self.levels) + _STEP_FLOPS
        self._affordable_steps = max(self.levels**3 / step_flops, _DIAGONAL_STEPS)
        self._coupling: Array | None = None
        """What the sparse blocks' factors make of the border."""
        self._last = PivotedFactor.of(self._corner, self._corner.diagonal())
        if count and sum(own.size for own in self._cells) < _WELL_MIXED * np.sum(diagonal > 0):
            self._factor_blocks()

    def _columns_from(self, first: int) -> tuple[Array, Array]:
        """S's columns for the factors from the `first` on: earlier factors' rows, then theirs."""
        split = self._starts[first]
        if split == self.levels:
            return np.zeros((split, 0)), np.zeros((0, 0))
        columns = added(in_order(lambda own: own.last_columns(first, split), self._rows))
        complete_columns(columns, self._starts[first:])
        return columns[:split], columns[split:]

    @unlocked_property
    def dense_factor(self) -> PivotedFactor:
        """The Cholesky factor of all of S."""
        if self.is_dense:
            return self._last
        require_square(self.levels, "the levels of the absorbed factors but the largest")
        whole = self._columns_from(0)[1]
        return PivotedFactor.of(whole, whole.diagonal())

    def _by_cells(self, x: Array) -> Array:
        return added(in_order(lambda cells: cells.product(x), self._cells))

    def product(self, x: Array) -> Array:
        if self.is_dense or not self._corner.size:
            return self._by_cells(x)
        first, last = x[: self._split], x[self._split :]
        out = abreast_zeros(self.levels)
        np.add(self._by_cells(first), self._border @ last, out=out[: self._split])
        np.add(self._border.T @ first, self._corner @ last, out=out[self._split :])
        return out

    def _factor_blocks(self) -> None:
        """Factor each sparse block, and eliminate them from the dense columns."""
        graphs = [added(in_order(partial(_graph, *own), self._cells)) for own in self._graphs]
        # A factorisation takes one thread, so another finds the components that every fit needs.
        tasks: list[Callable[[], Any]] = [partial(Cholesky, graph) for graph in graphs]
        factored: list[Any] = list(in_order(lambda task: task(), [*tasks, self._factors.connect]))
        self._blocks = [(own, factored[k]) for k, own in self._graphs]
        self._coupling, images = np.zeros((2, *self._border.shape))
        for first in range(0, self._border.shape[1], WIDTH):
            given, table = self._border[:, first : first + WIDTH], abreast_zeros(self._split)
            table[:, : given.shape[1]] = given
            solved, own = self._by_blocks(table), slice(first, first + WIDTH)
            self._coupling[:, own] = solved[:, : given.shape[1]]
            images[:, own] = self._by_cells(solved)[:, : given.shape[1]]
        # As S on the columns [-coupling, I], this is semi-definite even if the factors are rough.
        across = self._coupling.T @ self._border
        left = self._corner - across - across.T + self._coupling.T @ images
        self._last = PivotedFactor.of(left, self._corner.diagonal())

    def _factor_whole(self) -> None:
        self._last, self._cells, self._split, self.is_dense = self.dense_factor, self._rows, 0, True
        self._blocks, self._graphs, self._coupling = [], [], None

    def _by_blocks(self, residual: Array) -> Array:
        """The sparse factors' part of a preconditioned residual, in a table of as many rows."""
        out, inverse = abreast_zeros(len(residual)), self.inverse_diagonal[: self._split, None]
        own = slice(self._split)
        np.multiply(residual[own], inverse > 0 if self._blocks else inverse, out=out[own])
        for own, block in self._blocks:
            block.solve(out[own])
        return out

    def _preconditioned(self, residual: Array) -> Array:
        if self.is_dense:
            return self._last.solve(residual)
        out = self._by_blocks(residual)
        first, last = residual[: self._split], residual[self._split :]
        if self._coupling is None:
            out[self._split :] = self._last.solve(last)
        elif last.size:
            out[self._split :] = self._last.solve(last - self._coupling.T @ first)
            out[: self._split] -= self._coupling @ out[self._split :]
        return out

    def solve(self, right: Array, left: Array, floors: Array, tol: float, null: int) -> Array:
        """The solutions for eight columns. Each belongs to a least-squares fit, and lowers the sum
        of squares that is `left`. Its error is `tol` of the root of that, or of its floor.

        The column `null`, unless that is -1, is all zeros, and gets a random solution.
        """
        probe, guide = linalg.generic_vector(self.levels), right
        if null >= 0 and len(self._corner) == self.levels:
            (guide := right.copy())[:, null] = -self._corner @ probe
        x = self._preconditioned(guide)
        if null >= 0:
            x[:, null] += probe
            floors[null] = probe**2 @ self._diagonal
        residual = right - self.product(x)
        left = left - column_dots(x, right) - column_dots(x, residual)

        def goals() -> Array:
            return tol**2 * np.maximum(left, floors)

        while not self._iterate(x, residual, left, goals):
            (self._factor_whole if self._blocks else self._factor_blocks)()
        return x

    def _iterate(self, x: Array, residual: Array, left: Array, goals: Callable[[], Array]) -> bool:
        """Conjugate gradients, in place. Returns False if the preconditioner is too slow."""
        direction = self._preconditioned(residual)
        energy = best = column_dots(residual, direction)
        going, waited = energy > goals(), np.zeros(len(energy), dtype=int)
        for step in range(_MOST_STEPS):
            if not going.any():
                break
            check_cancelled()
            image = self.product(direction)
            curvature = column_dots(direction, image)
            going &= curvature > TINY * energy
            length = np.divide(energy, curvature, out=0 * energy, where=going)
            add_columns(length, direction, x)
            add_columns(-length, image, residual)
            left -= length * energy
            earlier, preconditioned = energy, self._preconditioned(residual)
            energy = column_dots(residual, preconditioned)
            waited, best = np.where(energy < best, 0, waited + 1), np.minimum(best, energy)
            # At the level of rounding, a singular system begins to diverge.
            patience = 1 if self.is_dense else _STALLED
            is_slow = step > self._affordable_steps or (waited >= _STALLED)[going].any()
            if self._blocks and is_slow and self.levels <= _MOST_DENSE:
                return False
            going &= (energy > goals()) & (waited < patience) & (energy < 1e6 * best)
            rate = np.divide(energy, earlier, out=0 * energy, where=going)
            if step and self._graphs and not self._blocks:
                forecast = energy * np.minimum(rate, 1) ** _DIAGONAL_STEPS
                if (forecast > goals())[going].any():
                    return False
            add_columns(rate, direction, preconditioned)
            direction = preconditioned
        return True


def _graph(factor: int, own: slice, cells: Cells) -> Graph:
    (graph := Graph(own.stop - own.start)).add_groups(cells, factor, own.start)
    return graph
