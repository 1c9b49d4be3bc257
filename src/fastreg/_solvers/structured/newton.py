"""Newton's steps on the coefficients that are not zero, for where descent is slow.

A group's norm has the curvature c (I − uuᵀ), with u its direction and c its weight over its length.
The part c I is a ridge, which all tasks share, and the rest takes a system with a row for each
group, by Woodbury's identity. A step sets to zero whatever it would take through zero.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._kernels import EPS, Array, Index
from ..._numerics import linalg
from ..._numerics.threads import check_cancelled
from ..._problem.structured import Structured
from .hessians import Hessian

_MOST_STEPS, _HALVINGS = 30, 12
# Collinear columns get this share of their curvature as a ridge.
_LIFT = 1e-13


def newton_steps(
    hessian: Hessian, alpha: float, coefs: Array, neg_gradient: Array, tolerances: Array
) -> Array:
    """Better coefficients, with a row for each task, from some that have this gradient."""
    columns = np.flatnonzero(coefs.any(axis=0))
    if not len(columns):
        return coefs
    penalty, matrix = hessian.penalty.select(columns), hessian.submatrix(columns)
    own, gradient, alphas = (
        coefs[:, columns].copy(),
        neg_gradient[:, columns].copy(),
        np.array([alpha]),
    )
    for _ in range(_MOST_STEPS):
        check_cancelled()
        live = np.flatnonzero(own.any(axis=0))
        each = penalty.compiled.violations(alphas, own[None], gradient[None])[0]
        if (np.abs(each) <= tolerances[columns] / 4)[:, live].all():
            break
        direction = np.zeros(own.shape)
        part = penalty.select(live), matrix[np.ix_(live, live)], own[:, live], each[:, live]
        direction[:, live] = _direction(alpha, *part)
        if (new := _searched(penalty, alpha, matrix, own, gradient, direction)) is None:
            break
        own, gradient = new, gradient - (new - own) @ matrix
    coefs = coefs.copy()
    coefs[:, columns] = own
    return coefs


def _direction(
    alpha: float, penalty: Structured, matrix: Array, coefs: Array, each: Array
) -> Array:
    """`each` is minus the gradient of the whole objective."""
    units, labels = penalty.units, penalty.labels
    b, each, matrix = coefs * units, each / units, matrix / units / units[:, None]
    matrix = linalg.plus_diagonal(matrix, alpha * penalty.ridge + _LIFT * matrix.diagonal())
    norms = penalty.norms(b)
    curvatures, factor = alpha * penalty.weights / norms, None
    if not penalty.is_convex:  # where its own curvature is too negative, its tangent's will do
        is_bent = (norms > alpha * penalty.start) & (norms < alpha * penalty.stop)
        bend = 1 / (penalty.stop - penalty.start)
        factor = linalg.cholesky(
            linalg.plus_diagonal(matrix, np.where(is_bent[labels], -bend, 0.0))
        )
    if factor is None:
        factor = linalg.lifted_cholesky(linalg.plus_diagonal(matrix, curvatures[labels]))
    if factor is None:
        return 0 * each
    step = linalg.cholesky_solve(factor, each.T).T
    if len(curved := np.flatnonzero(curvatures)):
        u, sums = b / norms[labels], _sums(labels, curved)
        # Each row of 1/c − UᵀM⁻¹U, times its c, without the subtraction.
        kept = linalg.cholesky_solve(factor, matrix).T * (u.T @ u)
        right = curvatures[curved] * (sums @ (u * step).sum(axis=0))
        *_, along, failed = lapack.dgesv(sums @ (sums @ kept.T).T, right)
        if not failed:
            step = step + linalg.cholesky_solve(factor, (u * (sums.T @ along)).T).T
    return step / units


def _sums(labels: Index, groups: Index) -> sparse.csr_array:
    """The matrix that adds up the columns of each of these groups."""
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))[groups]


def _searched(
    penalty: Structured, alpha: float, matrix: Array, coefs: Array, gradient: Array, step: Array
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
        rise = np.vdot(change @ matrix / 2 - gradient, change) + penalty.penalty_of(alpha, new)
        if rise - before <= 8 * EPS * before and change.any():
            return new
    return None
