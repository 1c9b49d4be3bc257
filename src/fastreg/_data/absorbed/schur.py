"""Solve with what is left of several factors' normal equations once the largest is eliminated.

The method is conjugate gradients, on eight right-hand sides at once. With few levels, a dense
Cholesky factor makes one step enough. With many, the diagonal is the preconditioner while the
levels mix well, and an approximate Cholesky factor of each factor's own block where they do not.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from ..._kernels import TINY, Array, Index, abreast_zeros
from ..._kernels.cells import Cells
from ..._kernels.laplacian import ApproximateCholesky, sampled_edges
from ..._numerics import linalg
from ..._numerics.blocks import added
from ..._numerics.threads import check_cancelled, in_order
from ..memory import require_square
from .factors import Factors, level_spans

# Up to the first count of levels a dense factor is always quick; up to the second, if it takes no
# more than the third number of multiply-adds for each row.
_FEW_LEVELS, _DENSE_LEVELS, _DENSE_WORK = 300, 1500, 100
# A pivot below this share of its diagonal entry is a dependence among the factors.
_DEPENDENT = 1e-11
# A factor of up to this many levels adds few steps, however they are joined.
_SMALL_FACTOR = 32
# With more than this many cells for each distinct edge, the levels are unlikely to mix well.
_CELLS_PER_EDGE = 12
# The steps after which the diagonal gives way, and those without progress that end the search.
_DIAGONAL_STEPS, _STALLED, _MOST_STEPS = 30, 60, 20_000


class Schur:
    def __init__(self, factors: Factors, weights: Array | None) -> None:
        self.factors, low = factors, factors.sizes[0]
        self.levels, (order, starts) = factors.levels - low, factors.groups
        spans = level_spans(factors.n, self.levels)
        edges = [*np.searchsorted(starts, [start for start, _ in spans]).tolist(), low]
        shared = factors.codes[1:], low, self.levels, weights, order, starts

        def build(span: tuple[int, int]) -> tuple[Cells, Array]:
            return (cells := Cells(*shared, *span)), cells.diagonal()

        built = list(in_order(build, list(pairwise(edges))))
        self._parts, self.diagonal = [cells for cells, _ in built], added(own for _, own in built)
        self.inverse_diagonal = np.divide(
            1, self.diagonal, out=0 * self.diagonal, where=self.diagonal > 0
        )
        m, pairs = self.levels, sum(cells.pairs for cells in self._parts)
        work = m**3 / 60 + min(pairs, low * m * m / 8) / 2
        self.is_dense = m <= _FEW_LEVELS or (m <= _DENSE_LEVELS and work <= _DENSE_WORK * factors.n)
        self._blocks: dict[int, ApproximateCholesky] = {}
        if not self.is_dense:
            self._factor_blocks(_CELLS_PER_EDGE)

    def product(self, x: Array) -> Array:
        return added(in_order(lambda cells: cells.product(x), self._parts))

    @cached_property
    def dense_factor(self) -> tuple[Index, Array, Array]:
        """The levels that are independent, what scales each, and their upper Cholesky factor."""
        require_square(self.levels, "the levels of the absorbed factors but the largest")
        scale = np.sqrt(self.inverse_diagonal)
        lower = added(in_order(Cells.dense, self._parts))
        lower *= scale
        lower *= scale[:, None]
        np.fill_diagonal(lower, scale > 0)
        factor, order, rank, _ = lapack.dpstrf(lower.T, tol=_DEPENDENT, overwrite_a=True)
        kept = order[:rank] - 1
        return kept, scale[kept, None], np.asfortranarray(np.triu(factor[:rank, :rank]))

    def _own_levels(self, k: int) -> slice:
        span, low = self.factors.span(k), self.factors.sizes[0]
        return slice(span.start - low, span.stop - low)

    def _factor_blocks(self, cells_per_edge: int) -> None:
        """Find an approximate factor for each large factor whose graph has few enough edges."""
        size = sum(cells.size for cells in self._parts)
        for k, count in list(enumerate(self.factors.sizes))[1:]:
            if count <= _SMALL_FACTOR or k in self._blocks:
                continue
            most = max(size // cells_per_edge, 2 * count)  # a few edges a level are always cheap
            found = list(in_order(partial(_edges, k - 1, most), self._parts))
            if all(own is not None for own in found):
                keys, weights = map(np.concatenate, zip(*found, strict=True))
                keys, places = np.unique(keys, return_inverse=True)
                ends = np.column_stack(np.divmod(keys, 1 << 32)) - self._own_levels(k).start
                merged = np.bincount(places, weights, len(keys)).astype(np.float64)
                self._blocks[k] = ApproximateCholesky(ends, merged, count)

    def _preconditioned(self, residual: Array) -> Array:
        out = abreast_zeros(self.levels)
        if self.is_dense:
            kept, scale, factor = self.dense_factor
            out[kept] = scale * linalg.cholesky_solve(factor, scale * residual[kept])
            return out
        np.multiply(residual, self.inverse_diagonal[:, None], out=out)
        for k, block in self._blocks.items():
            own = self._own_levels(k)
            np.multiply(residual[own], self.diagonal[own, None] > 0, out=out[own])
            block.solve(out[own])
        return out

    def solve(self, right: Array, left: Array, floors: Array, tol: float) -> Array:
        """The solutions for eight columns. Each belongs to a least-squares fit, and lowers the sum
        of squares that is `left`. Its error is `tol` of the root of that, or of its floor."""
        x, residual, left = abreast_zeros(self.levels), right.copy(), left.copy()
        large = sum(count > _SMALL_FACTOR for count in self.factors.sizes[1:])

        def goals() -> Array:
            return tol**2 * np.maximum(left, floors)

        steps = _MOST_STEPS if self.is_dense or len(self._blocks) == large else _DIAGONAL_STEPS
        if not self._iterate(x, residual, left, goals, steps) and steps < _MOST_STEPS:
            self._factor_blocks(1)
            self._iterate(x, residual, left, goals, _MOST_STEPS)
        return x

    def _iterate(
        self, x: Array, residual: Array, left: Array, goals: Callable[[], Array], most: int
    ) -> bool:
        """Conjugate gradients, in place. Returns whether they have ended before `most` steps."""
        direction = self._preconditioned(residual)
        energy = best = np.einsum("ij,ij->j", residual, direction)
        going, waited = energy > goals(), np.zeros(len(energy), dtype=int)
        for _ in range(most):
            if not going.any():
                return True
            check_cancelled()
            image = self.product(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            going &= curvature > TINY * energy
            length = np.divide(energy, curvature, out=0 * energy, where=going)
            x += length * direction
            residual -= length * image
            left -= length * energy
            earlier, preconditioned = energy, self._preconditioned(residual)
            energy = np.einsum("ij,ij->j", residual, preconditioned)
            waited, best = np.where(energy < best, 0, waited + 1), np.minimum(best, energy)
            # At the level of rounding, a singular system begins to diverge.
            patience = 1 if self.is_dense else _STALLED
            going &= (energy > goals()) & (waited < patience) & (energy < 1e6 * best)
            direction *= np.divide(energy, earlier, out=0 * energy, where=going)
            direction += preconditioned
        return not going.any()


def _edges(factor: int, most: int, cells: Cells) -> tuple[Index, Array] | None:
    return sampled_edges(cells, factor, min(most, cells.size))
