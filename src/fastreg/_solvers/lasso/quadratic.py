"""Minimise βᵀHβ/2 − linear·β + alpha·penalty down a grid of alphas, given the matrix H.

Coordinate descent and an exact active-set finish solve each alpha from the one before (see
active_set.pyx).
"""

import numpy as np

from ..._kernels import Array, Index
from ..._kernels.active_set import ActiveSet
from ..._kernels.aligned import on_cache_lines
from ..._numerics.threads import check_cancelled
from ..._problem.regularizer import Separable
from ..costs import with_spare

# One outer iteration is a round of the active-set method for every this many columns.
_COLUMNS_PER_ROUND = 8


class QuadraticPath:
    """A solver whose calls, on overlapping sets of columns, each reuse the last one's factor."""

    def __init__(self, max_iter: int) -> None:
        self.max_iter = max_iter
        self._last: tuple[ActiveSet, Index] | None = None
        self._workspace = np.empty((0, 0))

    def solve(
        self,
        hessian: Array,
        linear: Array,
        regularizer: Separable,
        alphas: Array,
        start: Array,
        columns: Index | None = None,
    ) -> tuple[Array, list[int]]:
        """The minimisers, and the iterations of each. `columns` says which of a whole these are."""
        coefs, rounds = np.empty((len(alphas), len(linear))), np.empty(len(alphas), dtype=np.intp)
        per_iteration = 1 + len(linear) // _COLUMNS_PER_ROUND
        most = min(self.max_iter * per_iteration, 1 << 60)

        if len(self._workspace) < len(linear):  # a path's set that has grown once will grow again
            size = with_spare(len(linear)) if self._last and len(alphas) > 1 else len(linear)
            self._workspace = on_cache_lines(size, size)

        form = regularizer.quadratic

        def follow(hessian: Array, linear: Array, start: Array, part: slice) -> None:
            penalty = regularizer.l1, regularizer.l2, regularizer.lower, regularizer.upper
            solver = ActiveSet(hessian, linear, *penalty, start, self._workspace)
            if columns is not None and form.is_diagonal:
                self._hand_over(solver, columns)
            while not solver.follow(alphas[part], most, coefs[part], rounds[part]):
                check_cancelled()

        if form.is_diagonal:
            follow(hessian, linear, start, slice(None))
        else:
            offset = form.gradient(np.zeros(len(linear)))
            for k, alpha in enumerate(alphas.tolist()):
                total, warm = form.added_to(hessian, alpha), coefs[k - 1] if k else start
                follow(total, linear - alpha * offset, warm, slice(k, k + 1))
        return coefs, np.maximum(-(-rounds // per_iteration), 1).tolist()

    def _hand_over(self, solver: ActiveSet, columns: Index) -> None:
        if self._last is not None:
            previous, earlier = self._last
            places = np.full(max(columns.max(), earlier.max()) + 1, -1)
            places[columns] = np.arange(len(columns))
            solver.inherit(previous, places[earlier])
        self._last = solver, columns.copy()


def solve_each(
    hessian: Array,
    linears: Array,
    regularizer: Separable,
    alphas: Array,
    coefs: Array,
    max_iter: int,
) -> Index:
    """For rows of linear terms, each with an alpha: move the rows of `coefs`, which are within the
    bounds, to the minimisers. Returns the iterations of each."""
    p, rounds = len(hessian), np.empty(len(alphas), dtype=np.intp)
    per_iteration = 1 + p // _COLUMNS_PER_ROUND
    penalty = regularizer.l1, regularizer.l2, regularizer.lower, regularizer.upper
    solver = ActiveSet(hessian, linears[0], *penalty, coefs[0], on_cache_lines(p, p))
    most = min(max_iter * per_iteration, 1 << 60)
    while not solver.solve_each(linears, alphas, most, coefs, rounds):
        check_cancelled()
    return np.maximum(-(-rounds // per_iteration), 1)
