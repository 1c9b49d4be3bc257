"""Huber and quantile fits with absorbed factors, by the interior point of interior.py."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._certify.certify import certify
from ..._certify.effects import state_with_effects
from ..._certify.first_order import Point
from ..._certify.fits import Fit
from ..._factor.column_space import column_space
from ..._kernels import EPS, ROUNDING, Array
from ..._problem.loss import HingeLoss, LossKernel, QuadraticLoss
from ..._problem.problem import Problem
from .interior import InteriorPoint

# Complementarity products, as shares of a residual, at which to begin certifying, and to stop.
_PROMISING, _NEAR = 3e-10, 1e-11
# Those below which rounding rules. Huber's curvature is bounded, so its steps stay accurate longer.
_HINGE_END, _HUBER_END = 1e-17, 1e-24
# A scale below this share of y's usual size has collapsed.
_COLLAPSED = 1e-11
# A secant step changes the scale by at most this factor.
_FARTHEST = 30.0
_MOST_SCALES = 100
# A fit through tied zeros has no size of its own, and counts as this share of the other responses'.
_LEAST_FIT = 1e-4
# So many steps that gain nothing end the search: once a fit is certified, and until then.
_PATIENCE, _LONG_PATIENCE = 2, 12


def has_effects_solver(loss: LossKernel) -> bool:
    if isinstance(loss, QuadraticLoss):
        return loss.curvature_left == loss.curvature_right == 1
    return isinstance(loss, HingeLoss) and not loss.threshold


def with_absorbed_factors(problem: Problem, start: Array | None = None) -> Fit:
    """The certified fit. `start` is ignored, since an interior point gains nothing from one."""
    loss = problem.loss
    problem.design.measure(gram=True)
    if isinstance(loss, HingeLoss):
        return _hinge(problem, InteriorPoint(problem, loss.slope_left, loss.slope_right))
    solver = InteriorPoint(problem, -1.0, 1.0)
    if problem.rule is not None:
        return _with_scale(problem, solver)
    solver.restart(problem.alpha / loss.threshold, loss.threshold)
    return _finished(problem, solver, _HUBER_END)


def _hinge(problem: Problem, solver: InteriorPoint) -> Fit:
    solver.restart(problem.alpha * solver.rows.high / problem.hinge.slope_right, 0.0)
    return _finished(problem, solver, _HINGE_END)


def _rounding(solver: InteriorPoint) -> float:
    """The rounding error of a usual residual."""
    effects = float(np.median(np.abs(solver.effects[:: len(solver.effects) // 1024 + 1])))
    least = _LEAST_FIT * solver.response_size
    return EPS * (effects + float(np.abs(solver.coef) @ solver.design.column_std) + least)


def _is_within(solver: InteriorPoint, share: float, residual: float) -> bool:
    """Whether the products are down to this share of a residual, or of what rounding allows."""
    rounding = _rounding(solver) / _NEAR
    return solver.product <= share * (residual + rounding)


def _approach(solver: InteriorPoint, share: float, residual: Callable[[], float]) -> None:
    while not _is_within(solver, share, residual()) and solver.iterate():
        pass


def _finished(problem: Problem, solver: InteriorPoint, end: float) -> Fit:
    """Iterate until the fit is certified with digits to spare, or rounding ends the progress."""

    def rank(fit: Fit) -> tuple[bool, float]:
        return not fit.certificate.converged, max(_error(fit), problem.tol / 100)

    def certified() -> Fit:
        return replace(_certified(problem, solver), residuals=None)  # the steps need the memory

    _approach(solver, _PROMISING, solver.nonzero_residual)
    best, idle = certified(), 0
    while idle < (_PATIENCE if best.certificate.converged else _LONG_PATIENCE):
        goal = _NEAR if _error(best) <= problem.tol / 100 else end
        if _is_within(solver, goal, solver.usual_residual()) or not solver.iterate():
            break
        fit = certified()
        idle = 0 if _error(fit) < _error(best) / 2 else idle + 1
        if idle and not best.certificate.converged:
            solver.damp_less()
        best = min(fit, best, key=rank)
    best.residuals = problem.design.residuals(best.theta, best.effects)
    return best


def _error(fit: Fit) -> float:
    return max(fit.certificate.optimality, fit.certificate.gap or 0.0)


def _certified(problem: Problem, solver: InteriorPoint, scale_error: float = 0.0) -> Fit:
    design, loss, theta = problem.design, problem.loss, solver.snapped()
    effects = solver.effects.copy()
    solver.rows.release()
    residuals = design.residuals(theta, effects)
    if isinstance(loss, HingeLoss):
        duals = solver.rows.duals() * (loss.slope_right / solver.rows.high)
    else:
        duals = loss.derivative(residuals)
    state = state_with_effects(design, loss, effects, residuals, duals)
    if isinstance(loss, HingeLoss):
        state.slack = float(design.weights.average(loss.value(residuals) - duals * residuals))
    point = Point(theta, state, "interior point", max(solver.n_iter, 1), loss, problem.alpha)
    point.residuals, point.scale_error = residuals, scale_error
    fit = certify(problem, point, None if problem.regularizer.has_penalty else column_space(design))
    fit.effects = effects
    return fit


def _with_scale(problem: Problem, solver: InteriorPoint) -> Fit:
    """Find the scale that its rule returns for its own fit, by secant steps in its logarithm."""
    rule, weights, delta = problem.rule, problem.design.weights.values, problem.loss.threshold
    assert rule is not None
    least = max(_COLLAPSED * solver.usual_residual(), _rounding(solver) / math.sqrt(ROUNDING))
    scale = max(rule(solver.residuals, weights, 0.0), solver.usual_residual() / _FARTHEST)
    search, product, error = _Secant(), None, 1.0
    for _ in range(_MOST_SCALES):
        if scale <= least:
            limit = problem.at(problem.alpha * rule.in_penalty, HingeLoss(-delta, delta))
            fit = _hinge(limit, solver)
            fit.scale = 0.0
            return fit
        posed = problem.at(problem.alpha * scale**rule.in_penalty, problem.loss.scaled(scale))
        solver.restart(posed.alpha / (delta * scale), delta * scale, product)
        least = min(least, max(_COLLAPSED * scale, _rounding(solver) / math.sqrt(ROUNDING)))
        while solver.product > scale * max((1e-3 * abs(error)) ** 2, _HUBER_END):
            if not solver.iterate():
                break
            error = math.log(max(rule(solver.residuals, weights, scale) / scale, EPS))
        error = math.log(max(rule(solver.residuals, weights, scale) / scale, EPS))
        noise = 32 * _rounding(solver) / scale
        if abs(error) <= problem.tol / 10 + noise or solver.n_iter >= solver.max_iter:
            break
        move = search.move(math.log(scale), error)
        scale *= math.exp(move)
        product, error = (delta * scale * move**2 / 100 if abs(move) < 1 else None), move
    _approach(solver, _HUBER_END, solver.usual_residual)
    error = abs(rule(solver.residuals, weights, scale) / scale - 1)
    fit = _certified(posed, solver, error * (error > 32 * _rounding(solver) / scale))
    fit.scale = posed.loss.threshold / delta
    return fit


class _Secant:
    """Finds where a falling function is zero, and bisects when a step would leave the bracket."""

    def __init__(self) -> None:
        self.low, self.high = -math.inf, math.inf
        self.last: tuple[float, float] | None = None

    def move(self, place: float, value: float) -> float:
        """How far to go from this place, where the function has this value."""
        self.low, self.high = (place, self.high) if value > 0 else (self.low, place)
        slope = -1.0
        if self.last is not None and place != self.last[0]:
            slope = min((value - self.last[1]) / (place - self.last[0]), -EPS)
        self.last, most = (place, value), math.log(_FARTHEST)
        move = min(max(-value / slope, -most), most)
        return move if self.low < place + move < self.high else (self.low + self.high) / 2 - place
