"""The fit at which no penalised coefficient has entered yet."""

import numpy as np

from .._data.products import centred_correlation, resolution
from .._kernels import Array
from .._numerics.order_statistics import median_abs
from .._problem.loss import SQUARED
from .._problem.problem import Problem
from .._problem.regularizer import Separable, unpenalised
from .constant import constant_fit
from .reduction import solve_loss
from .smooth.solve import solve_smooth


def null_fit(problem: Problem) -> tuple[Array, float]:
    """At the fit on the columns that L1 leaves free: the negative gradient, and the loss's typical
    curvature, as the median dual over the median residual."""
    design, regularizer = problem.design, problem.regularizer
    coef, movable = regularizer.clip(np.zeros(design.p)), np.zeros(design.p, dtype=bool)
    lower, upper = np.full(design.p, -np.inf), np.full(design.p, np.inf)
    if isinstance(regularizer, Separable):
        lower, upper = regularizer.lower, regularizer.upper
    movable[regularizer.free_columns] = not isinstance(regularizer, Separable) or regularizer.has_l1
    in_play = movable | (coef != 0)
    if problem.loss == SQUARED and not in_play.any():
        return design.moments.cross, 1.0
    if constant_fit(problem):
        return np.zeros(design.p), 1.0
    in_play[0] |= not in_play.any()
    held = np.where(movable, lower, coef), np.where(movable, upper, coef)
    null = problem.on(design, unpenalised(design.p).within(*held)).at(0.0)
    null = null.select(np.flatnonzero(in_play))
    point = solve_loss(null, None)
    sizes, weights = np.abs(null.design.residuals(point.theta)), design.weights
    typical = median_abs(sizes, weights.values)
    if typical <= (rounding := resolution(null.design, point.theta)):  # most rows lie on the fit
        away = sizes > rounding
        typical = median_abs(sizes[away], weights.of(away)) if away.any() else 1.0
    if problem.rule is not None and not point.scale:
        # A loss of scale zero has no gradient. Fits that explain the other rows have a scale.
        point = solve_smooth(null.at(0.0, problem.loss.scaled(typical)), None)
    assert point.duals is not None
    dual = median_abs(point.duals, weights.values) or weights.average(np.abs(point.duals))
    return centred_correlation(design, point.duals), float(dual / typical) or 1.0
