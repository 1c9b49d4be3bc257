"""Certify a fit of the squared loss whose penalty joins several targets, as one problem."""

from typing import Any

import numpy as np

from .._factor.column_space import column_space
from .._kernels import ROUNDING, Array, Index
from .._problem.problem import Problem, embed
from .certificate import Figures, judge_all
from .first_order import SquaredStates
from .fits import Fits


def certify_tasks(
    problem: Problem,
    method: str,
    alphas: Array,
    thetas: Array,
    states: SquaredStates,
    n_iter: Any,
    columns: Index,
) -> Fits:
    """For one alpha, from a theta and a state for each target. All get the same certificate and
    objective. The thetas are of some `columns` alone, and no other may want to enter."""
    design, whole, drifts = problem.design, problem.regularizer, np.abs(states.mean_duals)
    std, gradients = design.column_std[columns], states.neg_gradients[:, columns]
    found = whole.select(columns).along_path(alphas, thetas, gradients, drifts, std)
    (worst, penalties, shrinks, gaps), squares = found, states.squares.sum(keepdims=True)
    gaps += ((1 - shrinks) * squares**0.5 + shrinks * np.linalg.norm(drifts)) ** 2 / 2
    violation, variance = np.maximum(worst, drifts.max()), design.moments.y_variance.sum()
    figures = Figures.of_squares(squares, penalties, violation, gaps, variance)
    size = float((np.abs(thetas[:, :-1]) @ std + np.abs(thetas[:, -1])).max())
    figures.violation_rounding = ROUNDING * size
    figures.objective_rounding = ROUNDING * size * (squares**0.5 + ROUNDING * size)
    is_certified = figures.verdict(problem.tol)[2].all()
    space = column_space(design) if design.has_gram and not is_certified else None
    if space is not None and not space.dependence.any():
        # With independent columns, the loss's own curvature bounds the gap.
        coefs = embed(thetas, columns, design.p)[:, :-1]
        each = whole.violations(alphas[0], coefs, states.neg_gradients, design.column_std).each
        figures.gap = np.minimum(gaps, ((space.whiten(each) ** 2).sum() + drifts @ drifts) / 2)
    certificates = judge_all(figures, problem.tol, method, n_iter)[np.zeros(len(thetas), np.intp)]
    return Fits(thetas, np.repeat(figures.objective, len(thetas)), certificates, columns)
