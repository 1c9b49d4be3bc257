"""The lasso and the elastic net where the support is too large, or X too sparse, for a Gram.

With an L2 term and fewer rows than coefficients in use, Newton's method works on the rows' side
(see dual_newton.pyx). Otherwise coordinate descent on the columns finds the signs; conjugate
gradients then take a Newton step on the support, cut back to those signs. The two alternate until
descent has nothing left to move.
"""

import math

import numpy as np

from ..._certify.certify import violation_unit
from ..._factor.column_space import column_noise, rank_revealing_qr
from ..._kernels import ROUNDING, Array
from ..._kernels.dual_newton import DualNewton
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from ..least_squares.iterative import newton_system
from .columns import Columns

_EPOCHS = 5
_NEWTON_STEPS = 200
# Projecting out columns of this condition costs as many digits as can be spared.
_FREE_CONDITION = 1e4


def row_side_path(
    data: Columns, alphas: Array, start: Array, max_iter: int
) -> tuple[Array, list[int]]:
    """Coefficients and iteration counts, as far down the alphas as their condition allows."""
    free, columns, response = data.regularizer.free, data.matrix.T, data.response
    if not free.any():
        return _follow(columns, response, data.regularizer, alphas, start, max_iter)
    # Unpenalised columns are projected out of the others, and fitted to what those leave.
    space = rank_revealing_qr(columns[free].T, column_noise(data.problem.design)[data.index[free]])
    if space.condition > _FREE_CONDITION or free.all():
        return np.empty((0, len(start))), []
    directions, penalised = space.whitener(), np.flatnonzero(~free)
    scores, columns = directions.T @ columns[free], columns[penalised]
    along, response_along = columns @ scores.T, scores @ response
    columns -= along @ scores
    response, regularizer = response - response_along @ scores, data.regularizer.select(penalised)
    found, steps = _follow(columns, response, regularizer, alphas, start[penalised], max_iter)
    coefs = np.empty((len(found), len(start)))
    coefs[:, penalised], coefs[:, free] = found, (response_along - found @ along) @ directions.T
    return coefs, steps


def _follow(
    columns: Array,
    response: Array,
    regularizer: Separable,
    alphas: Array,
    start: Array,
    max_iter: int,
) -> tuple[Array, list[int]]:
    coefs, steps = np.empty((len(alphas), len(start))), np.empty(len(alphas), dtype=np.intp)
    penalty = regularizer.l1, regularizer.l2, regularizer.lower, regularizer.upper
    solver = DualNewton(columns, response, *penalty, start)
    while not solver.follow(alphas, min(max_iter, 1 << 60), coefs, steps):
        check_cancelled()
    return coefs[: solver.done], steps[: solver.done].tolist()


def descent_path(
    problem: Problem, alphas: Array, start: Array, budget: float = math.inf
) -> tuple[Array, list[int]]:
    """Coefficients and iteration counts, as far down the alphas as `budget` passes go."""
    design, regularizer = problem.design, problem.separable
    data, coef = Columns(problem, False).choose(np.arange(design.p)), regularizer.clip(start)
    coefs, counts = np.empty((len(alphas), design.p)), list[int]()
    for k, alpha in enumerate(alphas.tolist()):
        if k > 1 and alphas[k - 2] - alphas[k - 1] > (alphas[k - 1] - alpha) / 2:
            step_ratio = (alphas[k - 1] - alpha) / (alphas[k - 2] - alphas[k - 1])
            coef = same_signs(regularizer, coef, coef + step_ratio * (coef - coefs[k - 2]))
        n_iter = 0
        while n_iter < problem.max_iter:
            check_cancelled()
            n_iter += 1
            moved, residual = data.descend(alpha, coef, _EPOCHS)
            reference = violation_unit(problem, float(np.linalg.norm(residual)))
            rounding = ROUNDING * float(np.linalg.norm(coef * design.column_std))
            if moved <= max(1e-4 * problem.tol * reference, rounding):
                break
            if budget <= 0:
                return coefs[:k], counts
            budget -= _EPOCHS + _newton_step(data, alpha, coef)
        coefs[k] = coef
        counts.append(n_iter)
    return coefs, counts


def same_signs(regularizer: Separable, old: Array, new: Array) -> Array:
    """`new` within the bounds, and zero where an L1 term's sign is not that of `old`."""
    return regularizer.clip(np.where((new * old <= 0) & (regularizer.l1 > 0), 0.0, new))


def _newton_step(data: Columns, alpha: float, coef: Array) -> int:
    """Move the support's coefficients in place; return the passes that it took."""
    design, regularizer = data.problem.design, data.regularizer
    l1, l2 = alpha * regularizer.l1, alpha * regularizer.l2
    inside = (coef > regularizer.lower) & (coef < regularizer.upper)
    support = (coef != 0) & inside & (data.variance > 0)
    neg_gradient = data.residual(coef) @ data.matrix - l2 * coef - l1 * np.sign(coef)
    scaled = neg_gradient[support] / np.sqrt((data.variance + l2)[support])
    goal = 1e-3 * float(np.linalg.norm(scaled))
    right = np.append(neg_gradient * support, 0.0)
    step, steps = newton_system(
        design, regularizer, alpha, None, right, goal, _NEWTON_STEPS, support
    )
    for length in 0.5 ** np.arange(12):
        new = same_signs(regularizer, coef, coef + length * step[:-1])
        change = new - coef
        fitted = data.matrix @ change - data.roots * (data.mean @ change)
        if fitted @ fitted + l2 @ change**2 < 2 * neg_gradient @ change:
            coef[:] = new
            break
    return steps + 2
