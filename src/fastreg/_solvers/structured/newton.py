"""Newton's steps on the coefficients that are not zero, for where descent is slow.

A group's norm has the curvature c (I − uuᵀ), with u its direction and c its weight over its length.
The part c I is a ridge, which all tasks share, and the rest takes a system with a row for each
group, by Woodbury's identity. A step sets to zero whatever it would take through zero.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._kernels import EPS, Array, Index
from ..._numerics import linalg
from ..._numerics.blocks import added
from ..._numerics.threads import check_cancelled
from ..._problem.structured import Structured
from .hessians import Hessian

_MOST_STEPS, _HALVINGS = 30, 12
# Collinear columns get this share of their curvature as a ridge.
_LIFT = 1e-13


_Operator = Callable[[Array], Array]


@dataclass
class _Square:
    """A Hessian H, as a matrix."""

    matrix: Array

    def times(self, rows: Array) -> Array:
        return rows @ self.matrix

    def part(self, columns: Index, units: Array, ridge: float) -> "_Square":
        own = self.matrix[np.ix_(columns, columns)] / units / units[:, None]
        return _Square(linalg.plus_diagonal(own, ridge + _LIFT * own.diagonal()))

    def solver(self, diagonal: Array) -> _Operator | None:
        """What solves with M = H + diag(diagonal); None unless M is positive definite."""
        factorise = linalg.cholesky if diagonal.min() < 0 else linalg.lifted_cholesky
        factor = factorise(linalg.plus_diagonal(self.matrix, diagonal))
        return None if factor is None else partial(linalg.cholesky_solve, factor)

    def coupling(self, solve: _Operator, u: Array, sums: sparse.csr_array) -> Array:
        """Each row of 1/c − UᵀM⁻¹U, times its c, without the subtraction: UᵀHM⁻¹U."""
        return np.asarray(sums @ (sums @ (solve(self.matrix) * (u.T @ u))).T)


@dataclass
class _Root:
    """As `_Square`, for H = root @ root.T with a tall root, no ridge, and a positive diagonal."""

    root: Array
    solved: Array = field(init=False)
    """M⁻¹ times the root, for the last `solver`."""

    def times(self, rows: Array) -> Array:
        return rows @ self.root @ self.root.T

    def part(self, columns: Index, units: Array, ridge: float) -> "_Root":
        return _Root(self.root[columns] / units[:, None])

    def solver(self, diagonal: Array) -> _Operator | None:
        scaled = self.root / diagonal[:, None]
        factor = linalg.lifted_cholesky(linalg.plus_diagonal(self.root.T @ scaled, 1.0))
        if factor is None:
            return None
        self.solved = linalg.cholesky_solve(factor, scaled.T).T
        return lambda right: right / diagonal[:, None] - self.solved @ (scaled.T @ right)

    def coupling(self, solve: _Operator, u: Array, sums: sparse.csr_array) -> Array:
        return added((sums * own) @ self.root @ ((sums * own) @ self.solved).T for own in u)


def few_rows(hessian: Hessian, columns: int) -> int:
    """The rows of X, if a system with one for each is the cheaper way to a step; or else 0."""
    penalty, rows = hessian.penalty, 0 if hessian.root is None else hessian.root.shape[1]
    return rows if 2 * rows < columns and penalty.weights.all() and not penalty.ridge else 0


def newton_steps(
    hessian: Hessian, alpha: float, coefs: Array, neg_gradient: Array, tolerances: Array
) -> Array:
    """Better coefficients, with a row for each task, from some that have this gradient."""
    columns = np.flatnonzero(coefs.any(axis=0))
    if not len(columns):
        return coefs
    penalty, alphas = hessian.penalty.select(columns), np.array([alpha])
    root = hessian.root if few_rows(hessian, len(columns)) else None
    matrix = _Square(hessian.submatrix(columns)) if root is None else _Root(root[columns])
    own, gradient = coefs[:, columns].copy(), neg_gradient[:, columns].copy()
    for _ in range(_MOST_STEPS):
        check_cancelled()
        live = np.flatnonzero(own.any(axis=0))
        each = penalty.compiled.violations(alphas, own[None], gradient[None])[0]
        if (np.abs(each) <= tolerances[columns] / 4)[:, live].all():
            break
        direction = np.zeros(own.shape)
        part = penalty.select(live), matrix.part(live, penalty.units[live], alpha * penalty.ridge)
        direction[:, live] = _direction(alpha, *part, own[:, live], each[:, live])
        if (new := _searched(penalty, alpha, matrix.times, own, gradient, direction)) is None:
            break
        own, gradient = new, gradient - matrix.times(new - own)
    coefs = coefs.copy()
    coefs[:, columns] = own
    return coefs


def _direction(
    alpha: float, penalty: Structured, matrix: _Square | _Root, coefs: Array, each: Array
) -> Array:
    """Newton's step from `coefs`, where `each` is minus the gradient of the whole objective."""
    units, labels = penalty.units, penalty.labels
    b, each = coefs * units, each / units
    norms = penalty.norms(b)
    curvatures, solve = alpha * penalty.weights / norms, None
    if not penalty.is_convex:  # where its own curvature is too negative, its tangent's will do
        is_bent = (norms > alpha * penalty.start) & (norms < alpha * penalty.stop)
        solve = matrix.solver(is_bent[labels] / (penalty.start - penalty.stop))
    if (solve := solve or matrix.solver(curvatures[labels])) is None:
        return 0 * each
    step = solve(each.T).T
    if len(penalised := np.flatnonzero(curvatures)):
        u, sums = b / norms[labels], _sums(labels, penalised)
        right = curvatures[penalised] * (sums @ (u * step).sum(axis=0))
        *_, along, failed = lapack.dgesv(matrix.coupling(solve, u, sums), right)
        if not failed:
            step = step + solve((u * (sums.T @ along)).T).T
    return step / units


def _sums(labels: Index, groups: Index) -> sparse.csr_array:
    """The matrix that adds up the columns of each of these groups."""
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))[groups]


def _searched(
    penalty: Structured, alpha: float, times: _Operator, coefs: Array, gradient: Array, step: Array
) -> Array | None:
    """The whole step, or else that to the first zero, or ever less: whichever first lowers the
    objective."""
    b, labels = coefs * penalty.units, penalty.labels
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        inward = -np.bincount(labels, (b * step * penalty.units).sum(axis=0))
        zeros = np.where(
            (inward > 0) & (penalty.weights > 0), penalty.norms(b) ** 2 / inward, np.inf
        )
        zeros = zeros[labels]
        if penalty.l1:
            zeros = np.fmin(zeros, np.where(coefs * step < 0, -coefs / step, np.inf)[0])
    before, first = penalty.penalty_of(alpha, coefs), min(float(zeros.min()), 1.0)
    for length in dict.fromkeys([1.0, *(first / 2 ** np.arange(_HALVINGS))]):
        new = np.where(zeros <= length, 0.0, coefs + length * step)
        change = new - coefs
        rise = np.vdot(times(change) / 2 - gradient, change) + penalty.penalty_of(alpha, new)
        if rise - before <= 8 * EPS * before and change.any():
            return new
    return None
