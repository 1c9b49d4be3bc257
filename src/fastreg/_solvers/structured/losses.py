"""Huber's and the expectile loss with a structured penalty, by proximal Newton steps.

Each minimises the penalty plus a quadratic model of the loss. For as long as steps fall short, the
model's curvature is blended with one that bounds the loss, whose steps cannot fail.
"""

import numpy as np
from scipy.optimize import brentq

from ..._certify.certify import violation_unit
from ..._certify.first_order import FirstOrderState, state_of_sweep
from ..._kernels import EPS, ROUNDING, Array
from ..._problem.loss import QuadraticLoss
from ..._problem.problem import Problem
from .quadratic import Quadratic
from .working_set import WorkingSet

# A model is minimised until this share of its violations is left, or for so many rounds.
_FORCING, _MODEL_ROUNDS = 0.02, 3
_FIRST_DAMPING, _LEAST_DAMPING, _HALVINGS = 0.01, 1e-8, 8


def best_offset(problem: Problem, residuals: Array) -> float:
    """The constant that fits these residuals."""
    loss, average = problem.loss, problem.design.weights.average
    low, high = float(residuals.min()), float(residuals.max())
    if low == high:
        return low
    options = {"xtol": EPS * float(np.median(np.abs(residuals)) or high - low), "disp": False}
    return float(brentq(lambda c: average(loss.derivative(residuals - c)), low, high, **options))


def minimise_loss(columns: WorkingSet, alpha: float, theta: Array, tol: float) -> tuple[Array, int]:
    """The optimum on a working set, from a theta on it; and its iterations."""
    problem, part, penalty = columns.problem, columns.part, columns.penalty
    loss = problem.loss
    assert isinstance(loss, QuadraticLoss)
    residuals, damping, least, count = np.empty(part.n), _FIRST_DAMPING, np.inf, 0
    while count < problem.max_iter:
        state = state_of_sweep(part, part.sweep(loss, theta, residuals))
        found = penalty.violations(alpha, theta[:-1], state.neg_gradient, part.column_std)
        floor = ROUNDING / 8 * part.coordinates.size(theta)
        allowed = columns.tolerances(alpha, state.dual_rms, tol)
        allowed = np.maximum(allowed, floor * part.column_std)
        drift = max(1e-3 * tol * violation_unit(problem, state.dual_rms), floor)
        violation = float((np.abs(found.each) / allowed).max())
        if (excess := max(violation, abs(state.mean_dual) / drift)) <= 1:
            break
        count += 1
        steepest = max(loss.curvature_left, loss.curvature_right)
        bound = steepest / np.maximum(np.abs(residuals) / loss.delta, 1)
        curvature = (1 - damping) * loss.curvature(residuals) + damping * bound
        allowed *= max(_FORCING * violation, 1)
        goal = _model_minimum(columns, alpha, theta, state, curvature, allowed)
        before, moves = state.loss + found.penalty, part.multiply(goal - theta)
        for length in 0.5 ** np.arange(_HALVINGS):
            new = goal if length == 1 else theta + length * (goal - theta)
            after = part.weights.average(loss.value(residuals - length * moves))
            if (after := after + penalty.penalty_of(alpha, new[:-1])) <= before * (1 + 8 * EPS):
                theta = new
                break
        if after > before * (1 - 8 * EPS) and excess >= least and 1 in (length, damping):
            break  # rounding is all that is left
        least = min(least, excess)
        damping = max(damping / 10, _LEAST_DAMPING) if length == 1 else min(damping / length**2, 1)
    return theta, max(count, 1)


def _model_minimum(
    columns: WorkingSet,
    alpha: float,
    theta: Array,
    state: FirstOrderState,
    curvature: Array,
    tolerances: Array,
) -> Array:
    part, (hessian, means) = columns.part, columns.hessian_at(curvature)
    gradient = (state.neg_gradient - state.mean_dual * means) * (part.column_std > 0)
    own = theta[None, :-1].copy(), gradient[None], tolerances, _MODEL_ROUNDS
    coef = Quadratic(hessian, *own).in_turn(np.array([alpha]))[0][0, 0]
    rise = state.mean_dual / part.weights.average(curvature) - means @ (coef - theta[:-1])
    return part.coordinates.theta(coef, part.coordinates.mean_fit(theta) + rise)
