"""The weighted least-squares effects of absorbed factors, by exact elimination.

The largest factor's block of the normal equations is diagonal, so its effects are means. The others
solve its Schur complement (schur.py). Nothing alternates between the factors.
"""

import numpy as np

from ..._kernels import Array
from ..._kernels.abreast import WIDTH
from ..._kernels.aligned import abreast_zeros
from ..._kernels.cells import Cells
from ..._kernels.passes import reciprocal
from ..._numerics.blocks import added
from ..._numerics.threads import in_order
from ..cache import unlocked_property
from .factors import Factors, vector_sums
from .schur import Schur

# The error of an iterative solve, as a share of what the effects leave unexplained.
TOL = 1e-11
# What is left is found by subtraction, which is good to this share of the sum of squares.
_LEAST_LEFT = 1e-7


class Elimination:
    def __init__(self, factors: Factors, weights: Array | None) -> None:
        """Weights of None are ones."""
        self.factors, self.weights = factors, weights
        self.totals = factors.counts.astype(np.float64) if weights is None else self.sums(weights)
        """The weight of each level."""
        self.inverse_totals = reciprocal(self.totals[: factors.sizes[0]])
        """For the levels of the largest factor."""

    @unlocked_property
    def _cells(self) -> list[Cells]:
        return self.factors.cells(self.weights)

    @unlocked_property
    def schur(self) -> Schur | None:
        return Schur(self.factors, self._cells) if len(self.factors.sizes) > 1 else None

    def release(self) -> None:
        """Free the rows that it holds in another order. They are made again if need be."""
        for owner, name in ((self, "schur"), (self, "_cells"), (self.factors, "groups")):
            vars(owner).pop(name, None)

    @property
    def is_direct(self) -> bool:
        """Whether its solutions are exact to rounding, and not only to `TOL`."""
        return self.schur is None or self.schur.is_dense

    def sums(self, vector: Array, weights: Array | None = None) -> Array:
        """The sum of weight * vector over each level's rows."""
        return vector_sums(vector, self.factors.codes, self.factors.levels, weights)

    def fitted(self, vector: Array, tol: float = TOL) -> Array:
        """Each row's sum of the effects that fit this vector."""
        effects = self.effects(self.sums(vector, self.weights), tol)
        fitted = np.zeros(len(vector))
        return self.factors.less(fitted, 0.0, -effects, out=fitted)

    def effects(self, sums: Array, tol: float = TOL) -> Array:
        """The effects of one response, from its weighted sums by level."""
        table = abreast_zeros(self.factors.levels)
        table[:, 0] = sums
        self.solve(table, 1, tol=tol)
        return table[:, 0].copy()

    def solve(
        self,
        table: Array,
        count: int,
        squares: Array | None = None,
        tol: float = TOL,
        with_null: bool = False,
    ) -> None:
        """In place, turn the first `count` columns of a table from `level_sums` into their effects.

        Given the responses' weighted sums of `squares`, `tol` is relative to what the effects leave
        of them; otherwise, to the size of the effects' fitted values. On request, the next column
        gets random effects that add up to zero in every row, and in no row that is undetermined.
        """
        if count < table.shape[1]:
            table[:, count] = 0
        energies = np.zeros(table.shape[1])
        energies[:count] = 0 if squares is None else squares
        for first in range(0, count + with_null, WIDTH):
            own, null = slice(first, first + WIDTH), count - first
            null = null if with_null and null < WIDTH else -1
            self._solve_abreast(table[:, own], energies[own], tol, squares is None, null)

    def _solve_abreast(
        self, table: Array, squares: Array, tol: float, relative: bool, null: int
    ) -> None:
        means, others = table[self.factors.span(0)], table[self.factors.sizes[0] :]
        if (schur := self.schur) is None:
            means *= self.inverse_totals[:, None]
            return

        blocks = list(zip(self._cells, self.factors.groups.blocks, strict=True))

        def eliminate(block: tuple[Cells, slice]) -> Array:
            return block[0].eliminate(means[block[1]], self.inverse_totals[block[1]])

        coupling = added(in_order(eliminate, blocks))
        right, explained, floors = others + coupling[:-1], coupling[-1], _LEAST_LEFT * squares
        if relative:
            floors = explained + schur.inverse_diagonal @ np.square(right)
        solution = schur.solve(right, squares - explained, floors, tol, null)
        others[:] = solution
        list(in_order(lambda block: block[0].subtract_means(solution, means[block[1]]), blocks))
