"""Refuse to summarise a fit with data that it was not fitted to.

A model keeps no copy of its data, so the test is whether its coefficients are the optimum for what
was passed. The order of the rows is free, and other data with the same optimum passes too.
"""

import numpy as np

from .._certify.certify import first_order, violation_unit
from .._certify.first_order import squared_states, state_of_sweep
from .._data.design import Design
from .._kernels import TINY
from .._problem.loss import HingeLoss
from .._problem.structured import Concave
from .._solvers.driver import fit_one
from .report import FittedProblem

# A fit this near the optimum is a thousandth of a standard error from it on a million rows.
_NEAR = 1e-6
# The certificate was computed by another route, and may be of other coordinates.
_MARGIN = 30
_OTHER_DATA = (
    "X, y and sample_weight are not the data that this model was fitted to, or its parameters have "
    "changed since: its coefficients are not the optimum for them. Pass what fit was given; for "
    "new rows use predict_interval or score"
)


def require_same_data(solved: FittedProblem) -> None:
    """Raise ValueError unless the coefficients are the optimum for the problem's data."""
    solved = solved.before_relaxing or solved
    if solved.family == "minimax":
        largest = float(np.abs(solved.residuals).max())
        same = abs(largest - solved.scale) <= _NEAR * largest + solved.rounding
    elif solved.scale == 0:  # the limiting fit, which passes through many rows
        on_fit = np.abs(solved.residuals) <= 100 * solved.rounding
        same = bool(on_fit.any())
    elif isinstance(solved.problem.loss, HingeLoss):
        same = _refit_gains_nothing(solved)
    else:
        same = _is_stationary(solved)
    if not same:
        raise ValueError(_OTHER_DATA)


def require_same_tasks(problems: list[FittedProblem], design: Design) -> None:
    """As `require_same_data`, for targets that were fitted jointly. `design` has them all."""
    first, thetas = problems[0], np.array([own.theta for own in problems])
    states, regularizer = squared_states(design, thetas), first.problem.regularizer
    own = first.problem.alpha, thetas[:, :-1], states.neg_gradients, design.column_std
    unit = violation_unit(first.problem.on(design), float(states.squares.sum()) ** 0.5)
    allowed = (_NEAR + _MARGIN * first.certificate.optimality) * unit + first.rounding
    if regularizer.violations(*own).worst > allowed:
        raise ValueError(_OTHER_DATA)


def _is_stationary(solved: FittedProblem) -> bool:
    problem, design = solved.problem, solved.design
    theta = design.coordinates.theta_from(solved.coef, solved.intercept)
    if solved.family == "squared" and design.has_gram:
        (state,) = squared_states(design, theta[None])
    else:
        state = state_of_sweep(design, design.sweep(problem.loss, theta))
    optimality, floor = first_order(problem, theta, state)[0].optimality()
    rounding = solved.rounding / violation_unit(problem, state.dual_rms)
    certified = _MARGIN * max(solved.certificate.optimality, floor)
    return bool(optimality <= _NEAR + rounding + certified)


def _refit_gains_nothing(solved: FittedProblem) -> bool:
    """Whether solving again from here gains nothing. At a kink the gradient says too little."""
    problem, design, certificate = solved.problem, solved.design, solved.certificate
    if isinstance(problem.regularizer, Concave) and problem.alpha:
        problem = problem.on(design, problem.regularizer.tangent(problem.alpha, solved.coef))
    best = fit_one(problem, solved.theta).theta
    # Row by row, so that one huge residual does not drown the rest.
    residuals, refitted = solved.residuals, design.residuals(best)
    losses = problem.loss.value(residuals)
    gain = design.weights.average(losses - problem.loss.value(refitted))
    gain -= problem.alpha * problem.regularizer.change(solved.coef, best[:-1])
    mean = float(design.weights.average(losses))
    certified = _MARGIN * (certificate.gap or (0 if certificate.converged else 1)) * mean
    median = float(np.median(np.abs(residuals)))
    return bool(gain <= 1e-9 * median + 1e-15 * mean + certified + solved.rounding + TINY)
