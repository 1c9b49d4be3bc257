"""Exact quantile regression in a few passes, each of which moves only a sample of the rows.

A pass finds the exact gradient, and draws rows near their kinks. Those rows, weighted by the
reciprocals of their chances, with a linear term that makes their gradient the exact one, give the
next fit. Its error shrinks by about √(p / rows drawn) a pass. Once it crosses only rows that were
certain to be drawn it is the optimum, as in Portnoy and Koenker (1997), and one more pass
proves it.

If too many rows lie on the kink to be drawn, their duals are a clipped linear function of the row.
That function is fitted in the same way, until the rows drawn can take up what it leaves.
"""

import math
from dataclasses import replace

import numpy as np

from ..._certify.certify import certify
from ..._certify.first_order import Point
from ..._factor.quadratic_form import QuadraticForm
from ..._kernels import Array
from ..._problem.loss import QuadraticLoss
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from ..hinge.solve import solve_hinges
from ..smooth.solve import solve_smooth
from .block_pass import PassResult, Query, Sums
from .search import Pilot, Search, fitted_change, most_passes, state_of_sums
from .sketch import solve_sketch

# Tilts are in the units of duals, so this trusts a linear term for far more than they can need.
_TILT_TRUST = 1e3


def search_quantile(problem: Problem, pilot: Pilot) -> Search:
    loss, drawn = problem.hinge, pilot.sample
    theta = solve_sketch(problem, solve_hinges, drawn.rows, drawn.y, pilot.weights).theta
    trust, size_of = pilot.trust(problem, theta), problem.design.coordinates.size
    tilt, passes, trust_radius = None, 0, math.inf
    while True:
        passes += 1
        rounding = pilot.rounding(problem, theta)
        if size_of(theta) <= rounding / 16:  # as when most responses are equal
            theta = np.zeros(len(theta))
        rate, extra = pilot.budgets(drawn, passes)
        result = yield Query(loss, rate, extra, theta, rounding, tilt, None, trust_radius)
        sums = _balanced(problem, theta, result)
        state = state_of_sums(problem, sums)
        point = Point(theta, state, "sampled simplex", passes, loss, problem.alpha)
        fit = certify(problem, point)
        if fit.certificate.converged or passes >= most_passes(problem):
            return fit, sums

        drawn = result.drawn
        weights = drawn.weights / drawn.chances
        neg_gradient = result.sums.neg_gradient - (weights * drawn.duals) @ drawn.rows
        rows = drawn.rows, drawn.y, weights
        target = solve_sketch(problem, solve_hinges, *rows, theta, neg_gradient, trust).theta
        if size_of(target - theta) > rounding or not drawn.tied.any():
            trust_radius = max(fitted_change(problem, target - theta), rounding)
            theta, tilt = target, None
        else:
            tilt = _next_tilt(problem, theta, result, tilt)


def _directional(problem: Problem, theta: Array) -> tuple[Problem, Array]:
    """The problem with only the penalty's kinks at theta; minus the gradient of the rest of it."""
    regularizer, coef = problem.separable, theta[:-1]
    kinked = Separable.of(regularizer.l1 * (coef == 0), QuadraticForm(0 * coef))
    slope = np.append(regularizer.subgradient(coef), 0.0)
    return problem.on(problem.design, kinked), -problem.design.weights.mass * problem.alpha * slope


def _balanced(problem: Problem, theta: Array, result: PassResult) -> Sums:
    """The sums, once the drawn rows on the kink have taken the duals that best cancel the rest."""
    drawn, sums, loss = result.drawn, result.sums, problem.hinge
    rows, weights, old = (part[drawn.tied] for part in (drawn.rows, drawn.weights, drawn.duals))
    if not len(rows):
        return sums
    near, penalty = _directional(problem, theta)
    neg_gradient = sums.neg_gradient + penalty - (weights * old) @ rows
    point = solve_sketch(near, solve_hinges, rows, 0 * old, weights, 0 * theta, neg_gradient, 1.0)
    assert point.duals is not None
    new = np.clip(point.duals[:-1], loss.slope_left, loss.slope_right)
    return replace(
        sums,
        neg_gradient=sums.neg_gradient + (weights * (new - old)) @ rows,
        dual_squares=sums.dual_squares + float(weights @ (new**2 - old**2)),
    )


def _next_tilt(problem: Problem, theta: Array, result: PassResult, tilt: Array | None) -> Array:
    """The tilt whose duals on the tied rows cancel the rest of the gradient. It is a Huber fit,
    since a clipped linear function is a constant plus the derivative of Huber's loss."""
    drawn, loss = result.drawn, problem.hinge
    rows, weights = drawn.rows[drawn.tied], (drawn.weights / drawn.chances)[drawn.tied]
    middle, half = (loss.slope_left + loss.slope_right) / 2, loss.dual_range / 2
    near, penalty = _directional(problem, theta)
    change = (weights * (middle - drawn.duals[drawn.tied])) @ rows
    neg_gradient = result.sums.neg_gradient + penalty + change
    huber, y = near.at(near.alpha, QuadraticLoss(delta=half)), np.full(len(rows), -middle)
    start = 0 * theta if tilt is None else -tilt
    point = solve_sketch(huber, solve_smooth, rows, y, weights, start, neg_gradient, _TILT_TRUST)
    return -point.theta
