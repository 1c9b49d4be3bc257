"""Huber's fit and its scale in a few passes.

A pass draws the rows near the threshold. The others are taken to stay on their side: those within
it add up to a quadratic, and those beyond to a linear term. The ordinary solver fits that sketch,
scale and all. It is Newton's method while other rows still cross, and exact once none does.
"""

import math

import numpy as np

from ..._certify.certificate import with_errors
from ..._certify.certify import certify
from ..._certify.first_order import Point
from ..._kernels import ROUNDING, Array
from ..._problem.loss import ABSOLUTE
from ..._problem.problem import Problem
from ..._problem.scale import NORMAL_MAD, JointScale
from ..smooth.solve import solve_smooth
from .block_pass import PassResult, Query
from .quantile import search_quantile
from .search import Pilot, Search, fitted_change, most_passes, state_of_sums
from .sketch import solve_sketch

# The rows of a quadratic are shrunk this much, and weighted up, so that they stay in the threshold.
_SHRINK = 0.25
# A residual this many scales out stands for those that are far from the threshold.
_BEYOND = 1e6


def search_huber(problem: Problem, pilot: Pilot) -> Search:
    design, rule, drawn = problem.design, problem.rule, pilot.sample
    point = solve_sketch(problem, solve_smooth, drawn.rows, drawn.y, pilot.weights)
    trust, passes = pilot.trust(problem, point.theta), 0
    optimality = trust_radius = math.inf
    while point.scale > 0:
        passes += 1
        theta, scale = point.theta, point.scale
        loss, alpha = problem.loss.scaled(scale), problem.alpha * scale
        median = None if rule is None or isinstance(rule, JointScale) else scale * NORMAL_MAD
        rounding = pilot.rounding(problem, theta)
        rate, extra = pilot.budgets(drawn, passes)
        result = yield Query(loss, rate, extra, theta, rounding, None, median, trust_radius)
        drawn, sketch = result.drawn, _Sketch(problem, result, theta, scale, median)
        state = state_of_sums(problem, result.sums)
        point = Point(theta, state, "sampled newton", passes, loss, alpha, scale=scale)
        if rule is not None:
            error = abs(sketch(sketch.residuals, None, scale) - scale)
            point.scale_error = max(error - ROUNDING * design.coordinates.size(theta), 0) / scale
        fit = certify(problem, point)
        # At the floor of rounding, another pass would only repeat this one.
        stalled = problem.tol >= fit.certificate.optimality > optimality / 2
        optimality = fit.certificate.optimality
        if fit.certificate.converged or stalled or passes >= most_passes(problem):
            return fit, result.sums

        duals = loss.derivative(sketch.residuals)
        neg_gradient = result.sums.neg_gradient - (sketch.weights * duals) @ sketch.rows
        small = problem.at(problem.alpha)
        small.rule = None if rule is None else sketch
        # The far row's gradient follows the threshold, and is given as at a scale of 1.
        rows, radius = (sketch.rows, sketch.y, sketch.weights), trust + 10 * loss.threshold
        point = solve_sketch(small, solve_smooth, *rows, theta, neg_gradient / scale, radius)
        moved = fitted_change(problem, point.theta - theta) + abs(point.scale - scale)
        trust_radius = max(moved, rounding)
    return (yield from _vanishing_scale(problem, pilot))


def _vanishing_scale(problem: Problem, pilot: Pilot) -> Search:
    """Search for the L1 fit, Huber's at a scale of zero, and check on all rows that it is zero."""
    delta = problem.loss.threshold
    fit, sums = yield from search_quantile(problem.at(problem.alpha / delta, ABSOLUTE), pilot)
    mass = problem.design.weights.mass
    joint = isinstance(problem.rule, JointScale)
    excess = (delta**2 * sums.dual_squares if joint else 2 * (mass - sums.below)) / mass - 1
    fit.scale, fit.certificate = 0.0, with_errors(fit.certificate, 0.0, max(excess, 0.0))
    return fit, sums


class _Sketch:
    """The drawn rows and those of the quadratic. As a scale rule, it speaks for all the rows."""

    in_penalty = True

    def __init__(
        self, problem: Problem, result: PassResult, theta: Array, scale: float, median: float | None
    ) -> None:
        self.problem, self.result, self.scale, self.median = problem, result, scale, median
        drawn = result.drawn
        gram = np.tril(result.sums.inside) + np.tril(result.sums.inside, -1).T
        self.inside = float(gram[-2, -2])
        root = _SHRINK * _root(gram / self.inside) if self.inside else gram[:0]
        # A row beyond the threshold can only add curvature, so it may stand for others like it.
        beyond = np.abs(drawn.residuals) > problem.loss.threshold * scale
        own = drawn.weights / np.where(beyond, drawn.chances, 1)
        self.rows = np.vstack([drawn.rows, root[:, :-1]])
        self.y = np.append(drawn.y, root[:, :-1] @ theta + root[:, -1])
        self.residuals = np.append(drawn.residuals, root[:, -1])
        self.weights = np.append(own, np.full(len(root), self.inside / _SHRINK**2))

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        drawn, sums, rule = self.result.drawn, self.result.sums, self.problem.rule
        assert rule is not None
        own, quadratic = np.split(residuals[: len(self.y)], [len(drawn.y)])
        if self.median is None:
            ends = [math.sqrt(quadratic @ quadratic) / _SHRINK, _BEYOND * self.scale]
            shares = np.append(drawn.weights, [self.inside, sums.outside])
        else:
            # The sample estimates only how much weight crosses the last median.
            ends, shares = [0.0, _BEYOND * self.scale], drawn.weights / drawn.chances
            sides = np.where(np.abs(drawn.residuals) <= self.median, 1.0, -1.0)
            surplus = 2 * sums.below - self.problem.design.weights.mass - float(shares @ sides)
            shares = np.append(shares, [max(surplus, 0), max(-surplus, 0)])
        return min(rule(np.append(own, ends), shares, guess or self.scale), 10 * self.scale)


def _root(gram: Array) -> Array:
    """F such that FᵀF is `gram`, which is semi-definite."""
    scale = np.sqrt(gram.diagonal())
    unit = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(gram / unit / unit[:, None])
    return (vectors * np.sqrt(np.maximum(values, 0))).T * scale
