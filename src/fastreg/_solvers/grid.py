"""Default grids of alphas."""

import numpy as np

from .._data.products import centred_correlation, resolution
from .._factor.spectrum import spectrum
from .._kernels import Array
from .._numerics.order_statistics import median_abs
from .._problem.loss import SQUARED
from .._problem.problem import Problem
from .._problem.regularizer import Separable, unpenalised
from .columns_in_use import columns_in_use
from .constant import constant_fit
from .costs import is_huge
from .driver import measure_for
from .reduction import solve_loss
from .smooth.solve import solve_smooth

# The grid where nothing can enter the fit, as when y is constant.
_NO_SIGNAL = 1e-15
# A quadratic penalty's grid runs from nearly no fit to nearly no penalty.
_ABOVE_LARGEST, _BELOW_SMALLEST = 1e2, 1e-4


def _null_fit(problem: Problem) -> tuple[Array, float]:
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


def alpha_grid(problem: Problem, count: int | Array, ratio: float = 1e-3) -> Array:
    """The alphas that were given, or that many. With an L1 term, they fall by `ratio` from the
    least alpha that keeps its coefficients at zero."""
    if not isinstance(count, int):
        return count
    measure_for(problem, count)
    if (used := columns_in_use(problem)) is not None:
        problem = used.part_of(problem)
    design, regularizer = problem.design, problem.regularizer
    neg_gradient, curvature = _null_fit(problem)
    if not isinstance(regularizer, Separable) or regularizer.has_l1:
        top = regularizer.largest_alpha(neg_gradient * (design.column_std > 0))
        if problem.loss != SQUARED or not isinstance(regularizer, Separable):
            top *= 1 + 1e-7  # at the threshold itself a hinge's optimum is not unique
        elif len(regularizer.free_columns):
            top *= 1 + 1e-10  # or the rounding of their fit would let a column in
        return np.geomspace(top, top * ratio, count) if top > 0 else np.full(count, _NO_SIGNAL)
    if not regularizer.quadratic.is_diagonal and not is_huge(design):
        axes = spectrum(design, regularizer.quadratic, 0.0)
        eigenvalues = axes.gram_eigenvalues[axes.penalty_eigenvalues > 0]
    else:
        has_l2 = regularizer.l2 > 0
        eigenvalues = design.column_std[has_l2] ** 2 / regularizer.l2[has_l2]
    eigenvalues = curvature * eigenvalues[eigenvalues > 0]
    if not len(eigenvalues):
        return np.full(count, _NO_SIGNAL)
    top, bottom = _ABOVE_LARGEST * eigenvalues.sum(), _BELOW_SMALLEST * eigenvalues.min()
    return np.geomspace(top, bottom, count)
