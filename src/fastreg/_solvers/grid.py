"""Default grids of alphas."""

import numpy as np

from .._factor.spectrum import spectrum
from .._kernels import Array
from .._problem.loss import HINGE, SQUARED
from .._problem.problem import Problem, Terms
from .._problem.scale import median_size
from .hinge.solve import solve_hinges
from .reduction import level_alone
from .smooth.newton import is_huge
from .smooth.solve import solve_smooth

# The grid where nothing can enter the fit, as when y is constant.
_NO_SIGNAL = 1e-15
# A quadratic penalty's grid runs from nearly no fit to nearly no penalty.
_ABOVE_STRONGEST, _BELOW_WEAKEST = 1e2, 1e-4


def _null_fit(problem: Problem) -> tuple[Array, float]:
    """With only the columns that L1 leaves free: the pull on all, and dual over residual."""
    design, terms = problem.design, problem.terms
    coef = terms.clip(np.zeros(design.p))
    in_play = (terms.free & terms.has_l1) | (coef != 0)
    if problem.shape == SQUARED and not in_play.any():
        return design.margins.cross, 1.0
    if level_alone(problem):
        return np.zeros(design.p), 1.0
    in_play[0] |= not in_play.any()
    columns = np.flatnonzero(in_play)
    movable, zeros = (terms.free & terms.has_l1)[columns], np.zeros(len(columns))
    lower = np.where(movable, terms.lower[columns], coef[columns])
    upper = np.where(movable, terms.upper[columns], coef[columns])
    null = problem.with_(design.select(columns), Terms(zeros, zeros, lower, upper)).at(0.0)
    point = (solve_hinges if problem.shape.family == HINGE else solve_smooth)(null, None)
    sizes = np.abs(null.design.residuals(point.theta))
    typical = median_size(sizes, design.weights)
    if typical <= null.design.resolution(point.theta):  # most rows lie on the null fit
        away = sizes > null.design.resolution(point.theta)
        weights = None if design.weights is None else design.weights[away]
        typical = median_size(sizes[away], weights) if away.any() else 1.0
    if problem.rule is not None and not point.scale:
        # A loss of scale zero pulls on nothing. Fits that explain the other rows have a scale.
        point = solve_smooth(null.at(0.0, problem.shape.scaled(typical)), None)
    assert point.duals is not None
    ratio = median_size(point.duals, design.weights) or design.average(np.abs(point.duals))
    return design.centred(design.correlate(point.duals)), float(ratio / typical) or 1.0


def default_alphas(problem: Problem, count: int, ratio: float = 1e-3) -> Array:
    """With an L1 term, down by `ratio` from the least alpha that keeps its coefficients at zero."""
    problem, _ = problem.without_fixed_zeros()
    design, terms = problem.design, problem.terms
    pull, curvature = _null_fit(problem)
    if terms.has_l1:
        reach = np.maximum(np.where(terms.upper > 0, pull, 0), np.where(terms.lower < 0, -pull, 0))
        charged = (terms.l1 > 0) & (design.spread > 0)
        top = float((reach[charged] / terms.l1[charged]).max(initial=0))
        if problem.shape != SQUARED:
            top *= 1 + 1e-7  # at the threshold itself a hinge's optimum is not unique
        return np.geomspace(top, top * ratio, count) if top > 0 else np.full(count, _NO_SIGNAL)
    if terms.matrix is not None and not is_huge(design):
        axes = spectrum(design, terms, 0.0)
        strengths = axes.strength[axes.stiffness > 0]
    else:
        strengths = design.spread[terms.l2 > 0] ** 2 / terms.l2[terms.l2 > 0]
    strengths = curvature * strengths[strengths > 0]
    if not len(strengths):
        return np.full(count, _NO_SIGNAL)
    return np.geomspace(_ABOVE_STRONGEST * strengths.sum(), _BELOW_WEAKEST * strengths.min(), count)
