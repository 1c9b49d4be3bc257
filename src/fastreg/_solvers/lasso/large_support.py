"""The lasso and the elastic net where the support is too large, or X too sparse, for a Gram.

With an L2 term and fewer rows than coefficients in use, Newton's method works on the rows' side
(see dual_newton.pyx). Otherwise coordinate descent on the columns finds the signs; conjugate
gradients then take a Newton step on the support, cut back to those signs. The two alternate until
descent has nothing left to move.
"""

import math

import numpy as np

from ..._certify.certify import ROUNDING, dual_reference
from ..._factor.column_space import column_noise, reveal
from ..._kernels import Array
from ..._kernels.dual_newton import DualNewton
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem, Terms
from ..least_squares.iterative import affordable_steps, newton_system
from .columns import Columns

_EPOCHS = 5
_NEWTON_STEPS = 200
# For each entry of a Gram matrix, a fit on it takes the time of this many flops, and forming it and
# finding the first signs that of this many fits.
_FIT_FLOPS, _GRAM_FITS = 150, 6
# Descent seldom gets a fit to rounding in fewer passes than these.
_FEWEST_PASSES = 250
# The rows' side holds two n×n matrices, and a dense copy of the columns.
_MOST_ROWS = 4000
# Projecting out columns of this condition costs as many digits as can be spared.
_FREE_CONDITION = 1e4


def suits_rows(problem: Problem, start: Array, columns: int) -> bool:
    """Whether a fit on these many columns is best made on the rows' side."""
    design = problem.design
    crowded = bool(np.count_nonzero(start != 0) > design.n) and columns > 1.5 * design.n
    roomy = design.n <= _MOST_ROWS and design.has_room(4 * design.n, columns)
    if not (crowded and roomy):
        return False
    terms, flat = problem.terms, problem.terms.l2 == 0
    loose = terms.free[flat] & np.isinf(terms.lower[flat]) & np.isinf(terms.upper[flat])
    return 2 * len(loose) < design.n and bool(loose.all())


def row_side_path(
    data: Columns, alphas: Array, start: Array, max_iter: int
) -> tuple[Array, list[int]]:
    """Coefficients and iteration counts, as far down the alphas as their condition allows."""
    free, columns, response = data.terms.free, data.matrix.T, data.response
    if not free.any():
        return _follow(columns, response, data.terms, alphas, start, max_iter)
    # Unpenalised columns are projected out of the others, and fitted to what those leave.
    space = reveal(columns[free].T, column_noise(data.problem.design)[data.index[free]])
    if space.condition > _FREE_CONDITION or free.all():
        return np.empty((0, len(start))), []
    directions, charged = space.whitener(), np.flatnonzero(~free)
    scores, columns = directions.T @ columns[free], columns[charged]
    along, response_along = columns @ scores.T, scores @ response
    columns -= along @ scores
    response, terms = response - response_along @ scores, data.terms.select(charged)
    found, steps = _follow(columns, response, terms, alphas, start[charged], max_iter)
    coefs = np.empty((len(found), len(start)))
    coefs[:, charged], coefs[:, free] = found, (response_along - found @ along) @ directions.T
    return coefs, steps


def _follow(
    columns: Array, response: Array, terms: Terms, alphas: Array, start: Array, max_iter: int
) -> tuple[Array, list[int]]:
    coefs, steps = np.empty((len(alphas), len(start))), np.empty(len(alphas), dtype=np.intp)
    solver = DualNewton(columns, response, terms.l1, terms.l2, terms.lower, terms.upper, start)
    while not solver.follow(alphas, min(max_iter, 1 << 60), coefs, steps):
        check_cancelled()
    return coefs[: solver.done], steps[: solver.done].tolist()


def descent_budget(problem: Problem, count: int) -> int:
    """The passes over X that take as long as `count` fits on its Gram matrix, if worth a try."""
    design = problem.design
    # Without an L2 term one factor serves a whole path, and nothing is cheaper.
    if design.has_gram or (count > 1 and not problem.terms.has_l2):
        return 0
    flops = design.p**3 / 3 + (1 + _GRAM_FITS / count) * _FIT_FLOPS * design.p**2
    passes = affordable_steps(design, flops)
    return count * passes if passes >= _FEWEST_PASSES else 0


def descent_path(
    problem: Problem, alphas: Array, start: Array, budget: float = math.inf
) -> tuple[Array, list[int]]:
    """Coefficients and iteration counts, as far down the alphas as `budget` passes go."""
    design, terms = problem.design, problem.terms
    data, coef = Columns(problem, False).choose(np.arange(design.p)), terms.clip(start)
    coefs, counts = np.empty((len(alphas), design.p)), list[int]()
    for k, alpha in enumerate(alphas.tolist()):
        if k > 1 and alphas[k - 2] - alphas[k - 1] > (alphas[k - 1] - alpha) / 2:
            reach = (alphas[k - 1] - alpha) / (alphas[k - 2] - alphas[k - 1])
            coef = _same_signs(terms, coef, coef + reach * (coef - coefs[k - 2]))
        n_iter = 0
        while n_iter < problem.max_iter:
            check_cancelled()
            n_iter += 1
            moved, residual = data.descend(alpha, coef, _EPOCHS)
            reference = dual_reference(design, problem.shape, float(np.linalg.norm(residual)))
            rounding = ROUNDING * float(np.linalg.norm(coef * design.spread))
            if moved <= max(1e-4 * problem.tol * reference, rounding):
                break
            if budget <= 0:
                return coefs[:k], counts
            budget -= _EPOCHS + _newton_step(data, alpha, coef)
        coefs[k] = coef
        counts.append(n_iter)
    return coefs, counts


def _same_signs(terms: Terms, old: Array, new: Array) -> Array:
    return terms.clip(np.where((new * old <= 0) & (terms.l1 > 0), 0.0, new))


def _newton_step(data: Columns, alpha: float, coef: Array) -> int:
    """Move the support's coefficients in place; return the passes that it took."""
    design, terms, l2 = data.problem.design, data.terms, alpha * data.terms.l2
    support = (coef != 0) & (coef > terms.lower) & (coef < terms.upper) & (data.variance > 0)
    pull = data.residual(coef) @ data.matrix - l2 * coef - alpha * terms.l1 * np.sign(coef)
    goal = 1e-3 * float(np.linalg.norm(pull[support] / np.sqrt((data.variance + l2)[support])))
    step, steps = newton_system(
        design, terms, alpha, None, np.append(pull * support, 0.0), goal, _NEWTON_STEPS, support
    )
    for length in 0.5 ** np.arange(12):
        new = _same_signs(terms, coef, coef + length * step[:-1])
        change = new - coef
        fitted = data.matrix @ change - data.roots * (data.mean @ change)
        if fitted @ fitted + l2 @ change**2 < 2 * pull @ change:
            coef[:] = new
            break
    return steps + 2
