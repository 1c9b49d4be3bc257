"""Certify many fits of the squared loss at once: a path's, or those of many targets.

With every column penalised, or with a factor of them all at hand, there is nothing to project off,
and the figures of the whole batch take one compiled call. A path's fit that they do not certify is
left to `certify`, whose bounds are tighter and cost more.
"""

from typing import Any

import numpy as np

from .._factor.column_space import ColumnSpace
from .._kernels import Array, Index
from .._problem.loss import SQUARED
from .._problem.problem import Problem, embed
from .certificate import Certificates, Figures, judge_all
from .certify import certify
from .first_order import Point, SquaredStates
from .fits import Fits

# The condition of a large factor is an estimate, which may be this many times too small.
_CONDITION_MARGIN = 4


def certify_squared(
    problem: Problem,
    method: str,
    alphas: Array,
    thetas: Array,
    states: SquaredStates,
    n_iter: Any = 1,
    columns: Index | None = None,
    space: ColumnSpace | None = None,
) -> Fits:
    """Certified fits for rows of thetas. Each has its alpha, and its own or a shared `n_iter`.

    If the thetas are of some `columns` alone, no other may violate its optimality condition.
    `space`, if given, is the `penalised_space` at the one alpha that all rows share; or with L1
    or bounds, the `column_space` of an X of full rank.
    """
    design, regularizer = problem.design, problem.regularizer
    gradients, column_std = states.neg_gradients, design.column_std
    if columns is not None:
        regularizer, column_std = regularizer.select(columns), column_std[columns]
        gradients = np.ascontiguousarray(gradients[:, columns])
    drift, dual_rms = np.abs(states.mean_duals), np.sqrt(states.squares)
    worst, penalties, shrinks, gaps = regularizer.along_path(
        alphas, thetas, gradients, drift, column_std
    )
    gaps += ((1 - shrinks) * dual_rms + shrinks * drift) ** 2 / 2
    if space is not None and regularizer.is_nonsmooth:
        # The least eigenvalue of the columns' correlations is at least 1 / condition².
        gaps = (design.p * (_CONDITION_MARGIN * space.condition * worst) ** 2 + drift**2) / 2
    elif space is not None:
        # A quadratic's excess is half its gradient's squared norm in the inverse Hessian.
        whitened = space.whiten(gradients - alphas[0] * problem.separable.l2 * thetas[:, :-1])
        gaps = ((whitened**2).sum(axis=0) + drift**2) / 2
    elif len(problem.regularizer.free_columns):
        gaps[:] = np.inf  # which leaves the bound that no objective is below zero
    violations, variance = np.maximum(worst, drift), design.moments.y_variance
    figures = Figures.of_squares(states.squares, penalties, violations, gaps, variance)
    known = None if regularizer.has_penalty or regularizer.is_bounded else space
    fits = Fits(thetas, figures.objective, judge_all(figures, problem.tol, method, n_iter, known))
    fits.columns, records = columns, fits.certificates.records
    needs_certify = ~records["converged"] | (not regularizer.quadratic.is_diagonal)
    for k in np.flatnonzero(needs_certify).tolist() if design.y.ndim == 1 else ():
        theta = thetas[k] if columns is None else embed(thetas[k], columns, design.p)
        count = int(records["n_iter"][k])
        fit = certify(problem, Point(theta, states[k], method, count, SQUARED, float(alphas[k])))
        fits.objectives[k] = fit.objective
        records[k] = Certificates.of([fit.certificate]).records[0]
    return fits
