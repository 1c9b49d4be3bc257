"""A point near the optimum of a hinge loss, found by Newton steps on a smoothing that shrinks."""

import math

import numpy as np

from ..._kernels import Array
from ..._numerics.order_statistics import order_statistic
from ..._problem.loss import HingeLoss
from ..._problem.problem import Problem
from ..smooth.newton import Newton
from ..start import sample_rows

# Smoothing that needs more steps has met ties, and the rounds that follow do better.
_MOST_STEPS = 6
# So many steps cut to this share show that a few rows hold a direction, which smoothing misjudges.
_MOST_CUTS, _CUT = 2, 0.1
_FASTEST_SHRINK = 8.0
# The pilot ends with an error below this share of the distance that the certain rows span, and a
# smoothing up to this many times as wide as it was heading for.
_NEAR, _WIDE = 0.9, 6.0
# This many rows show a start to be off centre, if it is so by this many standard errors.
_CENTRE_ROWS, _SIGNIFICANT = 1024, 3.0


def _band(problem: Problem) -> float:
    """How many rows the last smoothing spans."""
    design, tail = problem.design, min(problem.hinge.quantile, 1 - problem.hinge.quantile)
    return max(10 * (design.p + 1), min(2 * design.n ** (2 / 3), design.n * tail))


def n_near_kinks(problem: Problem) -> int:
    """How many of the rows nearest to a kink may change side between a pilot and the optimum."""
    return int(1.7 * math.sqrt((problem.design.p + 1) * _band(problem))) + 50


def is_off_centre(problem: Problem, theta: Array) -> bool:
    """Whether even a few rows show that the duals at theta are far from summing to zero."""
    rows, y = sample_rows(problem.design, _CENTRE_ROWS)
    duals = problem.hinge.derivative(y - rows @ theta)
    return bool(duals.sum() ** 2 > _SIGNIFICANT**2 * (duals @ duals))


def smoothed_pilot(problem: Problem, theta: Array, cold: bool) -> Array:
    """A theta that leaves only `n_near_kinks` rows to change side, unless the steps falter. A
    `cold` start begins with a wider smoothing."""
    design, loss, band = problem.design, problem.hinge, _band(problem)
    (rows, y), share, theta = sample_rows(design), band / design.n, theta.copy()
    if design.fit_intercept and not loss.epsilon:
        theta[-1] += order_statistic(y - rows @ theta, loss.quantile)
    gaps, tail = _kink_gaps(y - rows @ theta, loss), min(loss.quantile, 1 - loss.quantile)
    usual = design.coordinates.size(theta) + order_statistic(gaps, 0.9)
    least = float(1e-9 * usual or 1e-9 * gaps.max() or 1e-100)
    width = order_statistic(gaps, max(share, 0.3 * tail) if cold else share)
    width = max(width, order_statistic(gaps[gaps > least], 0.02) if (gaps > least).any() else least)
    # Widening moves the optimum of a lopsided loss, which would call for widening without end.
    widest = max(width, order_statistic(gaps, 0.5 * tail))
    # The share by which a Hessian from the band's rows alone, and so a step, is off.
    inexactness = 1.5 * math.sqrt((design.p + 1) / band)

    newton = Newton(problem.at(problem.alpha, loss.smoothed(width)), theta)
    cuts, last_move = 0, math.inf
    while newton.steps < _MOST_STEPS and cuts < _MOST_CUTS:
        target, move = newton.direction(), newton.move
        gaps = _kink_gaps(y - rows @ target, loss)
        goal, inside = max(order_statistic(gaps, share), least), float(np.mean(gaps < width))
        # A step that stays within the smoothing leaves an error that is only a share of it.
        error = move if move > width else move * min(max(move / last_move, inexactness), 1.0)
        span = width * n_near_kinks(problem) / (max(inside, share) * design.n)
        if width <= _WIDE * goal and error <= _NEAR * span:
            return target
        width = max(min(move, 2 * width), width / _FASTEST_SHRINK, min(goal, 2 * width))
        width = min(width, widest)
        newton.arrive(target, loss.smoothed(width))
        cuts, last_move = cuts + (newton.move < _CUT * move), move or math.inf

    def objective(point: Array) -> float:
        penalty = problem.separable.value(problem.alpha, point[:-1])
        return float(loss.value(y - rows @ point).mean()) + penalty

    return min(newton.theta, theta, key=objective)


def _kink_gaps(residuals: Array, loss: HingeLoss) -> Array:
    """Each residual's distance from the nearest kink."""
    return np.abs(np.abs(residuals) - loss.epsilon)
