"""The lasso and the elastic net where the support is too large for a Gram matrix.

With an L2 term and fewer rows than coefficients in use, Newton's method works on the rows' side
(see dual_newton.pyx). Otherwise coordinate descent on the columns finds the signs; conjugate
gradients then take a Newton step on the support, cut back to those signs. The two alternate until
descent has nothing left to move.
"""

import numpy as np

from .._kernels import Array
from .._kernels.dual_newton import DualNewton
from .._kernels.threads import check_cancelled
from .certificate import ROUNDING, dual_reference
from .column_space import column_noise, reveal
from .columns import Columns
from .iterative import conjugate_gradient
from .problem import Problem, Terms

_EPOCHS = 5
_NEWTON_STEPS = 200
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


def descent_path(problem: Problem, alphas: Array, start: Array) -> tuple[Array, list[int]]:
    design, terms, moments = problem.design, problem.terms, problem.design.margins
    data, coef = Columns(problem, False).choose(np.arange(design.p)), terms.clip(start)
    matrix, roots, variance = data.matrix, data.roots, data.variance

    def newton_step(alpha: float, residual: Array) -> None:
        support = np.flatnonzero((coef != 0) & (coef > terms.lower) & (coef < terms.upper))
        columns, mean, l2 = matrix[:, support], moments.mean[support], alpha * terms.l2[support]
        old = coef[support]

        def fitted(step: Array) -> Array:
            values: Array = columns @ step - roots * (mean @ step)
            return values

        def apply(step: Array) -> Array:
            check_cancelled()
            image: Array = fitted(step) @ columns + l2 * step
            return image

        pull = residual @ columns - l2 * old - alpha * terms.l1[support] * np.sign(old)
        diagonal = variance[support] + l2
        goal = 1e-3 * float(np.linalg.norm(pull / np.sqrt(diagonal)))
        step, _ = conjugate_gradient(apply, pull, diagonal, goal, _NEWTON_STEPS)
        for length in 0.5 ** np.arange(12):
            new = np.clip(old + length * step, terms.lower[support], terms.upper[support])
            new[(new * old < 0) & (terms.l1[support] > 0)] = 0
            change = new - old
            if (fitted(change) ** 2).sum() + l2 @ change**2 < 2 * pull @ change:
                coef[support] = new
                return

    coefs, counts = np.empty((len(alphas), design.p)), []
    for alpha, row in zip(alphas.tolist(), coefs, strict=True):
        n_iter = 0
        while n_iter < problem.max_iter:
            check_cancelled()
            n_iter += 1
            moved, residual = data.descend(alpha, coef, _EPOCHS)
            reference = dual_reference(design, problem.shape, float(np.linalg.norm(residual)))
            rounding = ROUNDING * float(np.linalg.norm(coef * design.spread))
            if moved <= max(1e-4 * problem.tol * reference, rounding):
                break
            newton_step(alpha, data.residual(coef))
        row[:] = coef
        counts.append(n_iter)
    return coefs, counts
