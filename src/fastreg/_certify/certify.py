"""Certify a candidate optimum of any problem.

Optimality is the largest violation of the first-order conditions, in units of the column's standard
deviation times the size of the duals. The gap, for a convex problem, comes from duality_gap.py.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from .._data.design import Design
from .._data.products import usual_column_std
from .._factor.column_space import ColumnSpace
from .._factor.quadratic_form import MatrixForm
from .._kernels import EPS, ROUNDING, TINY, Array, pointwise
from .._problem.loss import SQUARED, HingeLoss, LossKernel, QuadraticLoss
from .._problem.problem import Problem
from .certificate import NEGLIGIBLE, Certificate, Figures, dual_unit, gap_unit, judge, with_errors
from .duality_gap import DualityGap
from .first_order import FirstOrderState, Point
from .fits import Fit

# Summands of a fitted value that are this many times the response cancel. If their rounding is then
# this share of the residuals, nothing that is computed from those can be trusted.
_CANCELLING, _SWAMPED = 1e5, 0.03


def null_dual(design: Design, loss: LossKernel) -> float:
    """The size of the duals at a fit of the intercept alone, or a bound on it."""
    if isinstance(loss, HingeLoss):
        return loss.dual_limit
    return min(loss.dual_limit, math.sqrt(np.max(design.moments.y_variance)))


def violation_unit(problem: Problem, dual_rms: float) -> float:
    """The unit in which the problem's certificate measures a KKT violation."""
    return float(dual_unit(dual_rms, null_dual(problem.design, problem.loss)))


def first_order(problem: Problem, theta: Array, state: FirstOrderState) -> tuple[Figures, Array]:
    """The figures at theta, all but the duality gap, and each column's KKT violation."""
    design, loss, regularizer = problem.design, problem.loss, problem.regularizer
    found = regularizer.violations(problem.alpha, theta[:-1], state.neg_gradient, design.column_std)
    size = found.fit_size + abs(float(theta[-1])) + state.effects_size
    # The duals of a hinge do not move with the rounding of a residual, but may jump.
    moved, jump = (0.0, loss.dual_range) if isinstance(loss, HingeLoss) else (size, 0.0)
    figures = Figures(
        objective=state.loss + found.penalty,
        violation=max(found.worst, abs(state.mean_dual)),
        gap=math.nan,
        dual_rms=state.dual_rms,
        null_objective=0.0,
        null_dual=null_dual(design, loss),
        violation_rounding=ROUNDING * (found.penalty_size + moved),
        objective_rounding=ROUNDING * size * (jump or state.dual_rms + ROUNDING * size),
    )
    return figures, found.each


def certify(problem: Problem, point: Point, space: ColumnSpace | None = None) -> Fit:
    """The point as a certified fit. `space`, if known, is the design's `penalised_space`."""
    problem = problem.at(point.alpha, point.loss)
    figures, violations = first_order(problem, point.theta, point.state)
    objective = figures.objective
    swamping = rounding_share(problem, point.theta, point.state.loss)
    figures.error = max(point.scale_error, swamping)
    if not problem.regularizer.is_convex:  # no gap will show that a hinge's duals are its own
        figures.error = max(
            figures.error, (point.state.slack - figures.objective_rounding) / (objective or 1)
        )
    if problem.loss.is_convex and problem.regularizer.is_convex:
        figures.null_objective = null_objective(problem.design, problem.loss, objective)
        figures.gap = objective
        if isinstance(form := problem.regularizer.quadratic, MatrixForm) and not point.state.loss:
            figures.objective_rounding += problem.alpha * form.rounding(point.theta[:-1])
        if objective > EPS * gap_unit(objective, figures.null_objective) and not swamping:
            goal = figures.allowed_gap(problem.tol, figures.optimality()[1])
            figures.gap = DualityGap(problem, point, violations, goal).least(space)
    facts: list[Any] = []
    if space is not None and (problem.regularizer.quadratic.is_zero or not problem.alpha):
        facts = [space.rank, space.condition]
    certificate = judge(figures, problem.tol, point.method, point.n_iter, *facts)
    return Fit(point.theta, float(objective), certificate, point.scale, point.residuals)


def rounding_share(problem: Problem, theta: Array, loss: float) -> float:
    """The rounding in a fit's residuals, or in its penalty, as a share of what it may fairly be.

    Coefficients that are huge only to cancel make their own rounding, which must excuse nothing.
    `loss` is the mean loss at theta. The share is given as 0 unless it swamps the fit.
    """
    design, regularizer, coef = problem.design, problem.regularizer, theta[:-1]
    response = math.sqrt(design.moments.y_variance)
    if design.coordinates.size(theta) <= _CANCELLING * response:
        return 0.0
    form = regularizer.quadratic
    usual = response + float(np.abs(regularizer.clip(form.center)) @ design.column_std)
    size = float(np.abs(coef) @ usual_column_std(design))  # a few far rows do not swamp the others
    if size <= _CANCELLING * usual or not usual:
        return 0.0
    hinge = isinstance(problem.loss, HingeLoss)
    residual = loss / problem.loss.dual_limit if hinge else math.sqrt(2 * loss)
    residual = max(min(residual, usual), math.sqrt(NEGLIGIBLE) * usual)
    share = EPS * size / residual
    if isinstance(form, MatrixForm):
        penalty = EPS * problem.alpha * float(np.abs(coef) @ form.magnitudes @ np.abs(coef))
        share = max(share, penalty / (residual * (problem.loss.dual_limit if hinge else residual)))
    return share if share > _SWAMPED else 0.0


def null_objective(design: Design, loss: LossKernel, objective: float) -> float:
    """The intercept-only objective; or zero, where a bound shows that it cannot matter."""
    variance = float(design.moments.y_variance)
    if loss == SQUARED:
        return variance / 2
    most = math.inf
    if isinstance(loss, HingeLoss):
        most = max(-loss.slope_left, loss.slope_right) * math.sqrt(variance)
    elif isinstance(loss, QuadraticLoss):
        most = max(loss.curvature_left, loss.curvature_right) * variance / 2
    if objective >= NEGLIGIBLE * most:
        return 0.0
    y, ones, weights = design.y - design.y_shift, np.ones(design.n), design.weights

    def mean_loss(offset: float) -> float:
        return pointwise.along(loss, y, ones, offset, weights.values)[0] / weights.total

    if not design.fit_intercept:
        return mean_loss(0.0)
    if objective >= NEGLIGIBLE * mean_loss(0.0):
        return 0.0
    ends = y.min(), y.max()
    best = minimize_scalar(mean_loss, bounds=ends, options={"xatol": 1e-6 * math.sqrt(variance)})
    return min(float(best.fun), mean_loss(0.0))


def carried_over(problem: Problem, fit: Fit, part: Design, residuals: Array) -> Certificate:
    """The certificate of a fit found on another design, `part`, where it had these `residuals`,
    weakened by how far its residuals on X differ from them."""
    design, weights = problem.design, problem.design.weights
    actual, size = design.residuals(fit.theta), design.coordinates.size(fit.theta)
    drift = np.maximum(np.abs(actual - residuals) - ROUNDING * (np.abs(residuals) + size), 0)
    error = float(weights.average(drift) / max(size, TINY))
    error, rise = max(error, rounding_share(problem, fit.theta, fit.objective)), 0.0
    if (certificate := fit.certificate).gap is not None and fit.scale:
        loss = problem.loss if problem.rule is None else problem.loss.scaled(fit.scale)
        unit, other_unit = (
            gap_unit(fit.objective, null_objective(own, loss, fit.objective))
            for own in (design, part)
        )
        # A penalty's centre moves the other y, and with it the unit of the gap.
        certificate = replace(certificate, gap=float(certificate.gap * max(other_unit / unit, 1)))
        rise = float(weights.average(drift * np.abs(loss.derivative(actual))) / unit)
    return with_errors(certificate, problem.tol, error, rise)
