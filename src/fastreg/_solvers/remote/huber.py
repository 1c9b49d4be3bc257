"""Huber's fit and its scale in a few passes.

A pass draws the rows near the threshold. The others are taken to stay on their side: those within
it add up to a quadratic, and those beyond to a linear term. The ordinary solver fits that sketch,
scale and all. It is Newton's method while other rows still cross, and exact once none does.
"""

import math
from dataclasses import replace

import numpy as np

from ..._certify.certify import ROUNDING, certify
from ..._kernels import Array, pointwise
from ..._problem.loss import ABSOLUTE
from ..._problem.problem import Point, Problem
from ..._problem.scale import NORMAL_MAD, JointScale
from ..smooth.solve import solve_smooth
from .block_pass import Query, Survey
from .quantile import search_quantile
from .search import Pilot, Search, evidence_of, fitted_change, most_passes
from .sketch import solve_sketch

# The rows of a quadratic are shrunk this much, and weighted up, so that they stay in the threshold.
_SHRINK = 0.25
# A residual this many scales out stands for those that are far from the threshold.
_BEYOND = 1e6


def search_huber(problem: Problem, pilot: Pilot) -> Search:
    design, rule, drawn = problem.design, problem.rule, pilot.sample
    point = solve_sketch(problem, solve_smooth, drawn.rows, drawn.y, pilot.weights)
    trust, passes = pilot.trust(problem, point.theta), 0
    optimality = horizon = math.inf
    while point.scale > 0:
        passes += 1
        theta, scale = point.theta, point.scale
        shape, alpha = problem.shape.scaled(scale), problem.alpha * scale
        median = None if rule is None or isinstance(rule, JointScale) else scale * NORMAL_MAD
        rounding = pilot.rounding(problem, theta)
        rate, extra = pilot.budgets(drawn, passes)
        survey = yield Query(shape, rate, extra, theta, rounding, None, median, horizon)
        drawn, sketch = survey.drawn, _Sketch(problem, survey, theta, scale, median)
        point = Point(
            theta, evidence_of(problem, survey.sums), "sampled newton", passes, shape, alpha
        )
        point.scale = scale
        if rule is not None:
            error = abs(sketch(sketch.residuals, None, scale) - scale)
            point.scale_error = max(error - ROUNDING * design.size(theta), 0) / scale
        fit = certify(problem, point)
        # At the floor of rounding, another pass would only repeat this one.
        stalled = problem.tol >= fit.certificate.optimality > optimality / 2
        optimality = fit.certificate.optimality
        if fit.certificate.converged or stalled or passes >= most_passes(problem):
            return fit, survey.sums

        duals = pointwise.evaluate(shape, sketch.residuals, 1)
        pull = survey.sums.pull - (sketch.weights * duals) @ sketch.rows
        small = problem.at(problem.alpha)
        small.rule = None if rule is None else sketch
        # The far row's pull follows the threshold, and is given as at a scale of 1.
        point = solve_sketch(
            small, solve_smooth, sketch.rows, sketch.y, sketch.weights, theta, pull / scale,
            trust + 10 * shape.c,
        )  # fmt: skip
        moved = fitted_change(problem, point.theta - theta) + abs(point.scale - scale)
        horizon = max(moved, rounding)
    return (yield from _vanishing_scale(problem, pilot))


def _vanishing_scale(problem: Problem, pilot: Pilot) -> Search:
    """Most rows lie on the fit, which is then the L1 fit. That they do is checked on all rows."""
    delta = problem.shape.c
    fit, sums = yield from search_quantile(problem.at(problem.alpha / delta, ABSOLUTE), pilot)
    mass = problem.design.mass
    joint = isinstance(problem.rule, JointScale)
    error = max(
        (delta**2 * sums.dual_squares if joint else 2 * (mass - sums.below)) / mass - 1, 0.0
    )
    fit.scale, known = 0.0, fit.certificate
    fit.certificate = replace(
        known, optimality=max(known.optimality, error), converged=known.converged and not error
    )
    return fit, sums


class _Sketch:
    """The drawn rows and those of the quadratic. As a scale rule, it speaks for all the rows."""

    in_penalty = True

    def __init__(
        self, problem: Problem, survey: Survey, theta: Array, scale: float, median: float | None
    ) -> None:
        self.problem, self.survey, self.scale, self.median = problem, survey, scale, median
        drawn = survey.drawn
        gram = np.tril(survey.sums.inside) + np.tril(survey.sums.inside, -1).T
        self.inside = float(gram[-2, -2])
        root = _SHRINK * _root(gram / self.inside) if self.inside else gram[:0]
        # A row beyond the threshold can only add curvature, so it may stand for others like it.
        beyond = np.abs(drawn.residuals) > problem.shape.c * scale
        own = drawn.weights / np.where(beyond, drawn.chances, 1)
        self.rows = np.vstack([drawn.rows, root[:, :-1]])
        self.y = np.append(drawn.y, root[:, :-1] @ theta + root[:, -1])
        self.residuals = np.append(drawn.residuals, root[:, -1])
        self.weights = np.append(own, np.full(len(root), self.inside / _SHRINK**2))

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        drawn, sums, rule = self.survey.drawn, self.survey.sums, self.problem.rule
        assert rule is not None
        own, quadratic = np.split(residuals[: len(self.y)], [len(drawn.y)])
        if self.median is None:
            ends = [math.sqrt(quadratic @ quadratic) / _SHRINK, _BEYOND * self.scale]
            shares = np.append(drawn.weights, [self.inside, sums.outside])
        else:
            # The sample estimates only how much weight crosses the last median.
            ends, shares = [0.0, _BEYOND * self.scale], drawn.weights / drawn.chances
            sides = np.where(np.abs(drawn.residuals) <= self.median, 1.0, -1.0)
            surplus = 2 * sums.below - self.problem.design.mass - float(shares @ sides)
            shares = np.append(shares, [max(surplus, 0), max(-surplus, 0)])
        return min(rule(np.append(own, ends), shares, guess or self.scale), 10 * self.scale)


def _root(gram: Array) -> Array:
    """F with FᵀF a semi-definite matrix."""
    scale = np.sqrt(gram.diagonal())
    unit = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(gram / unit / unit[:, None])
    root: Array = (vectors * np.sqrt(np.maximum(values, 0))).T * scale
    return root
