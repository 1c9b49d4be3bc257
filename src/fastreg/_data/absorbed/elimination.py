"""The weighted least-squares effects of absorbed factors, by exact elimination.

The largest factor's block of the normal equations is diagonal, so its effects are means. The others
solve its Schur complement (schur.py). Nothing alternates between the factors.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels import Array, Codes, abreast_zeros, levels
from ..._kernels.abreast import WIDTH
from ..._numerics import linalg
from ..._numerics.blocks import added
from ..._numerics.threads import in_order
from ..storage.base import Storage
from .factors import Factors, level_spans, level_sums
from .schur import Schur

# The error of an iterative solve, as a share of what the effects leave unexplained.
TOL = 1e-11
# What is left is found by subtraction, which is good to this share of the sum of squares.
_LEAST_LEFT = 1e-7


class Effects(NamedTuple):
    values: Array
    """A row for each level, and a column for each response."""
    null: Array | None
    """Random effects that add up to zero in every row, and in no row that they do not determine."""


class Elimination:
    def __init__(self, factors: Factors, weights: Array | None) -> None:
        """Weights of None are ones."""
        self.factors, self.weights, largest = factors, weights, factors.sizes[0]
        self.totals = factors.counts.astype(np.float64) if weights is None else self.sums(weights)
        """The weight of each level."""
        own = self.totals[:largest]
        self._inverse = np.divide(1, own, out=np.zeros(largest), where=own > 0)[:, None]

    @cached_property
    def schur(self) -> Schur | None:
        return Schur(self.factors, self.weights) if len(self.factors.sizes) > 1 else None

    @property
    def is_direct(self) -> bool:
        """Whether its solutions are exact to rounding, and not only to `TOL`."""
        return self.schur is None or self.schur.is_dense

    def sums(self, vector: Array, weights: Array | None = None, shift: float = 0.0) -> Array:
        """The sum of weight * (vector - shift) over each level's rows."""
        factors = self.factors
        arguments = factors.codes, np.ascontiguousarray(vector), weights, shift, factors.levels
        spans = level_spans(factors.n, factors.levels)
        return added(in_order(lambda span: levels.sums(*arguments, *span), spans))

    def column_sums(self, storage: Storage) -> Array:
        """The weighted sums over each level's rows of the columns, less their shifts."""
        factors = self.factors
        return level_sums(storage.rows, factors.codes, factors.levels, self.weights)[:, :-1]

    def fitted(self, vector: Array, tol: float = TOL) -> Array:
        """Each row's sum of the effects that fit this vector."""
        effects = self.effects(self.sums(vector, self.weights)[:, None], tol=tol).values[:, 0]
        return self.factors.less(np.zeros(len(vector)), 0.0, -effects)

    def effects(
        self, sums: Array, squares: Array | None = None, tol: float = TOL, with_null: bool = False
    ) -> Effects:
        """Those of responses whose weighted `sums` by level are these columns.

        Given the responses' weighted sums of `squares`, `tol` is relative to what the effects leave
        of them; otherwise, to the size of the effects' fitted values.
        """
        count = sums.shape[1]
        if self.schur is None:
            return Effects(sums * self._inverse, None)
        out = np.empty((self.factors.levels, count + with_null))
        for first in range(0, count + with_null, WIDTH):
            own, table = slice(first, min(first + WIDTH, count)), abreast_zeros(self.factors.levels)
            width, energies = own.stop - own.start, np.zeros(WIDTH)
            table[:, :width] = sums[:, own]
            energies[:width] = 0 if squares is None else squares[own]
            self._solve(
                table,
                energies,
                tol,
                squares is None,
                width if with_null and width < WIDTH else None,
            )
            out[:, first : first + WIDTH] = table[:, : len(out.T) - first]
        return Effects(out[:, :count], out[:, count] if with_null else None)

    def _solve(
        self, table: Array, squares: Array, tol: float, relative: bool, null: int | None
    ) -> None:
        """Turn a table of sums into effects, and its column `null`, if any, into such effects."""
        assert self.schur is not None
        largest, codes, schur = self.factors.sizes[0], self.factors.codes, self.schur
        means, others = table[:largest], table[largest:]
        explained = np.einsum("ij,ij,i->j", means, means, self._inverse[:, 0])
        means *= self._inverse
        right = others + self._transfer(table, codes[:1], codes[1:], largest, schur.levels)
        floors = _LEAST_LEFT * squares
        if relative:
            floors = explained + np.einsum("ij,ij,i->j", right, right, schur.inverse_diagonal)
        if null is not None:
            probe = abreast_zeros(schur.levels)
            probe[:, null] = linalg.generic_vector(schur.levels)
            right[:, null] = -schur.product(probe)[:, null]
            floors[null] = -right[:, null] @ probe[:, null]
        others[:] = schur.solve(right, squares - explained, floors, tol)
        if null is not None:
            others += probe
        means += self._transfer(table, codes[1:], codes[:1], 0, largest) * self._inverse

    def _transfer(self, table: Array, source: Codes, target: Codes, low: int, count: int) -> Array:
        """Minus the weighted sums, over the target factors' `count` levels from `low` on, of the
        source factors' rows of the table."""
        arguments = table, source, target, low, count, self.weights
        spans = level_spans(self.factors.n, count)
        return added(in_order(lambda span: levels.transfer(*arguments, *span), spans))
