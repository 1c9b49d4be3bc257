"""The lasso and the elastic net where the support is too large for a Gram matrix.

With an L2 term and fewer rows than coefficients in use, Newton's method works on the rows' side
(see dual_newton.pyx). Otherwise coordinate descent on the columns finds the signs; conjugate
gradients then take a Newton step on the support, cut back to those signs. The two alternate until
descent has nothing left to move.
"""

import numpy as np
import scipy.linalg

from .._kernels import Array, Index
from .._kernels.descent import descend
from .._kernels.dual_newton import DualNewton
from .._kernels.threads import check_cancelled
from .certificate import ROUNDING, dual_reference
from .iterative import conjugate_gradient
from .problem import Problem

_EPOCHS, _ROUGH_EPOCHS = 5, 16
_NEWTON_STEPS = 200
# The rows' side holds two n×n matrices, and a dense copy of the columns.
_MOST_ROWS = 4000


class _Columns:
    """Some columns of a design, the rows scaled by the roots of their shares of the weight."""

    def __init__(self, problem: Problem, columns: Index) -> None:
        design, self.terms = problem.design, problem.terms.select(columns)
        self.mean, self.variance = design.margins.mean[columns], design.spread[columns] ** 2
        self.roots = design.root_shares()
        self.matrix = matrix = design.storage.by_column(self.roots, columns)
        if isinstance(matrix, np.ndarray):
            self.arrays = matrix.ravel(order="F"), None, np.arange(len(columns) + 1) * design.n
        else:
            self.arrays = matrix.data, matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp)
        self.response = self.roots * design.centred_response()

    def residual(self, coef: Array) -> Array:
        residual: Array = self.response - self.matrix @ coef + self.roots * (self.mean @ coef)
        return residual

    def descend(self, alpha: float, coef: Array, epochs: int) -> tuple[float, Array]:
        """Move `coef` in place: its last largest change in spreads, and the residual."""
        terms, residual = self.terms, self.residual(coef)
        penalty = alpha * terms.l1, alpha * terms.l2, terms.lower, terms.upper
        moments = self.mean, self.variance, self.roots
        return descend(*self.arrays, *moments, *penalty, coef, residual, epochs), residual


def rough_fit(problem: Problem, columns: Index, start: Array) -> tuple[Array, Array]:
    """Coefficients near enough to the optimum to show which columns matter, and their residuals."""
    coef, data = start.copy(), _Columns(problem, columns)
    _, residual = data.descend(problem.alpha, coef, _ROUGH_EPOCHS)
    residual -= data.roots * (data.roots @ residual) * problem.design.fit_intercept
    return coef, residual / data.roots


def suits_rows(problem: Problem, support: int, columns: int) -> bool:
    """Whether a fit on these many columns is best made on the rows' side."""
    design = problem.design
    crowded = support > design.n and columns > 1.5 * design.n
    roomy = design.n <= _MOST_ROWS and design.has_room(4 * design.n, columns)
    return crowded and roomy and bool(problem.terms.l2.all())


def row_side_path(problem: Problem, alphas: Array, start: Array) -> tuple[Array, list[int]]:
    """Coefficients and iteration counts, as far down the alphas as their condition allows."""
    design, terms = problem.design, problem.terms
    data = _Columns(problem, np.arange(design.p))
    dense = data.matrix if isinstance(data.matrix, np.ndarray) else data.matrix.toarray("F")
    columns = scipy.linalg.blas.dger(-1.0, data.roots, data.mean, a=dense, overwrite_a=True).T
    columns[design.spread == 0] = 0
    coefs, steps = np.empty((len(alphas), design.p)), np.empty(len(alphas), dtype=np.intp)
    solver = DualNewton(columns, data.response, terms.l1, terms.l2, terms.lower, terms.upper, start)
    while not solver.follow(alphas, min(problem.max_iter, 1 << 60), coefs, steps):
        check_cancelled()
    return coefs[: solver.done], steps[: solver.done].tolist()


def descent_path(problem: Problem, alphas: Array, start: Array) -> tuple[Array, list[int]]:
    design, terms, moments = problem.design, problem.terms, problem.design.margins
    data, coef = _Columns(problem, np.arange(design.p)), terms.clip(start)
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
