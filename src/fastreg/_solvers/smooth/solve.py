"""Huber, expectile and redescending fits, at a fixed scale or at one found with the fit.

An estimated scale is a fixed point: the rule, applied to the residuals of the fit at that scale,
returns it. Both the fit and the rule are nearly linear in the scale, so a safeguarded secant method
moves the two together. A threshold that is tiny against the residuals makes Huber's loss nearly
absolute; then the exact L1 fit is the start, and at a scale of zero it is the answer.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._certify.certify import certify
from ..._certify.first_order import Point
from ..._data.products import resolution
from ..._kernels import ROUNDING, Array
from ..._numerics.order_statistics import order_statistic
from ..._problem.loss import ABSOLUTE, HUBER, HingeLoss, QuadraticLoss
from ..._problem.problem import Problem
from ..._problem.scale import JointScale, MedianScale
from ..costs import is_huge
from ..hinge.solve import solve_hinges
from ..start import cold_start, sample_rows
from .newton import Descent, Newton
from .quasi_newton import descent
from .sides import head_start
from .ties import is_near_constant, shrunk_to_constant

# The gap is linear in what is left of the gradient, and one more Newton step is exact.
_MARGIN = 1e-4
# Newton steps to try before turning to the L1 fit.
_PATIENCE = 20
# A share of the first scale, and a multiple of the resolution; the least scale has a finite square.
_COLLAPSED, _NEAR_ROUNDING, _LEAST_SCALE = 1e-8, 300.0, 1e-120
# With its threshold at this share of the residuals, Huber's loss is absolute to any tolerance.
_ABSOLUTE = 1e-10
# The next scale is at least the last over the first, and the second times what the rule found.
_MOST_SHRINK, _MOST_UNDERSHOOT = 100.0, 0.8
# A bracket this narrow against the error has an end from an inexact fit, or from another basin.
_STALE, _STALE_REDESCENDING = 1e-3, 0.5
# A scale that falls by this share in one round, or to it in all, may be on its way to zero.
_STEEP = 0.3
# Below this many entries of X, solving exactly at each scale costs little.
_SMALL = 100_000


def solve_smooth(problem: Problem, start: Array | None) -> Point:
    """The optimum, a local one if the loss redescends, from the theta `start` if one is given."""
    if start is not None:
        start = np.append(problem.separable.clip(start[:-1]), start[-1])
    elif problem.loss.is_convex:
        start = cold_start(problem)
    else:
        start = _convex_start(problem)
    if problem.rule is not None:
        return _ScaleSearch(problem, start).run()
    loss = problem.loss
    if isinstance(loss, QuadraticLoss) and loss.has_threshold:
        rows, y = sample_rows(problem.design, 256)
        if loss.threshold < _ABSOLUTE * order_statistic(np.abs(y - rows @ start), 0.5):
            hinge = HingeLoss(-loss.threshold, loss.threshold)
            point = solve_hinges(problem.at(problem.alpha, hinge), start)
            if loss.threshold**2 < _ABSOLUTE * point.state.loss:
                return point
            start = point.theta
    newton = descent(problem, start)
    _minimise(newton, _MARGIN * problem.tol)
    return newton.point()


def _convex_start(problem: Problem) -> Array:
    """Huber's fit, which leads to the local minimum of a redescending loss near the bulk."""
    huber = HUBER if problem.rule else QuadraticLoss(delta=problem.loss.dual_limit)
    convex = problem.at(problem.alpha, huber)
    convex.rule, convex.tol = problem.rule, 1e-2
    return solve_smooth(convex, None).theta


def _absolute_limit(problem: Problem, threshold: float, start: Array) -> Point:
    return solve_hinges(problem.at(problem.alpha / threshold, ABSOLUTE), start)


def _minimise(newton: Descent, goal: float) -> bool:
    """Return whether optimality got to `goal`. A slow Huber fit may restart from the L1 fit."""
    problem = newton.problem
    loss, most = problem.loss, problem.max_iter
    if isinstance(newton, Newton) and loss.has_threshold and not is_huge(problem.design):
        if newton.minimise(goal, min(_PATIENCE, most)) or most <= _PATIENCE:
            return bool(newton.optimality <= max(goal, newton.floor))
        if np.count_nonzero(np.abs(newton.residuals) < loss.threshold) < 3 * (problem.design.p + 1):
            newton.blend = 0.0
            newton.restart(problem, _absolute_limit(problem, loss.threshold, newton.theta).theta)
        most -= _PATIENCE
    return newton.minimise(goal, most)


class _Trial(NamedTuple):
    scale: float
    error: float
    """The rule's scale at this fit, less `scale`."""
    theta: Array


class _ScaleSearch:
    """The secant method on the scale, within the bracket from `low` to `high`."""

    def __init__(self, problem: Problem, start: Array) -> None:
        assert problem.rule is not None
        self.problem, self.rule = problem, problem.rule
        self.design, self.start = problem.design, start
        self.low, self.high, self.stride = 0.0, math.inf, 1.0

    def at(self, scale: float) -> Problem:
        alpha = self.problem.alpha * (scale if self.rule.in_penalty else 1)
        return self.problem.at(alpha, self.problem.loss.scaled(scale))

    def begin(self) -> tuple[Descent | None, float]:
        """A first scale; on many rows, one near the answer, with the fit that goes with it."""
        problem, design, theta = self.problem, self.design, self.start
        least = _NEAR_ROUNDING * resolution(design, theta)
        many = design.storage.entries >= _SMALL and design.n > 20 * design.p and not is_huge(design)
        many = many and isinstance(self.rule, MedianScale | JointScale)  # the rules it can collapse
        if many and problem.loss.is_convex and not problem.separable.is_nonsmooth:
            rows, y = sample_rows(design)
            if (scale := self.rule(y - rows @ theta, None, 0.0)) > least:
                newton = Newton(self.at(scale), theta)
                return newton, head_start(newton, self.rule, scale, self.at, _MARGIN * problem.tol)
        residuals = design.residuals(theta)
        scale = self.rule(residuals, design.weights.values, 0.0)
        return None, scale if scale > least else float(design.weights.average(np.abs(residuals)))

    def zero(self, first: float, theta: Array) -> float:
        """The scale that counts as zero. The search stalls near rounding, so it lies above that."""
        rounding = resolution(self.design, theta)
        return max(rounding, min(_COLLAPSED * first, _NEAR_ROUNDING * rounding), _LEAST_SCALE)

    def run(self) -> Point:
        problem, design = self.problem, self.design
        newton, scale = self.begin()
        theta = self.start if newton is None else newton.theta
        previous, rounds, first = None, 0, scale
        may_vanish = self.may_vanish()
        while scale > (zero := self.zero(first, theta)):
            if newton is None:
                newton = descent(self.at(scale), theta)
            elif rounds:
                newton.restart(self.at(scale), theta)
            rounds += 1
            error, exact = self.settle(newton, scale, rounds)
            excess = max(abs(error) - ROUNDING * design.coordinates.size(newton.theta), 0) / scale
            if (exact and excess <= problem.tol / 10) or rounds >= problem.max_iter:
                point = newton.point()
                point.scale, point.scale_error, point.n_iter = scale, excess, rounds
                return point
            is_falling = error < -_STEEP * scale or scale < _STEEP * first
            if may_vanish and is_falling:
                may_vanish, point = False, self.limit(newton.theta, zero, rounds)
                if self.vanishes(point):
                    return point
            if is_falling and error < 0 and (flat := self.constant_limit(newton, scale, rounds)):
                return flat
            current, theta = _Trial(scale, error, newton.theta), newton.theta
            if excess > problem.tol / 10:
                scale, theta = self.propose(current, previous)
            previous = current
        return self.limit(theta, max(zero, scale), rounds)

    def may_vanish(self) -> bool:
        """Whether the fit can pass through most rows, and `vanishes` would tell.

        On a sparse X, an L1 fit in vain would cost many times the whole search.
        """
        design = self.design
        dense = design.storage.is_nearly_dense
        few = design.n < (1 + dense) * (design.p + 1) and not is_huge(design)
        return few and isinstance(self.rule, JointScale)

    def vanishes(self, limit: Point) -> bool:
        """The joint objective rises from a scale of zero if the L1 fit's duals are this small."""
        return self.problem.loss.threshold * limit.state.dual_rms < 1

    def settle(self, newton: Descent, scale: float, rounds: int) -> tuple[float, bool]:
        """Fit until the rule's scale less `scale` can be trusted. Return that error, and whether
        the fit is exact."""
        final = _MARGIN * self.problem.tol
        is_cheap = self.design.storage.entries < _SMALL and self.problem.loss.is_convex
        goal = final if is_cheap or rounds > 12 else 0.02
        while True:
            reached = _minimise(newton, goal)
            error = self.rule(newton.residuals, self.design.weights.values, scale) - scale
            exact = goal == final or not reached or newton.optimality <= max(final, newton.floor)
            goal = 0.05 * abs(error) / scale
            if goal < self.problem.tol / 100:
                goal = final
            if exact or newton.optimality <= goal:
                return error, exact

    def propose(self, current: _Trial, previous: _Trial | None) -> tuple[float, Array]:
        """The next scale, and a guess at the fit there."""
        scale, error, theta = current
        self.low, self.high = (scale, self.high) if error > 0 else (self.low, scale)
        is_convex = self.problem.loss.is_convex
        if self.high - self.low < (_STALE if is_convex else _STALE_REDESCENDING) * abs(error):
            self.low, self.high = (scale, math.inf) if error > 0 else (0.0, scale)
        if previous is None or previous.scale == scale:
            return max(scale + error, scale / _MOST_SHRINK), theta
        slope = (error - previous.error) / (scale - previous.scale)
        if slope < 0:
            guess, self.stride = scale - error / slope, 1.0
        else:
            self.stride *= 4
            guess = scale + self.stride * error
        # Rows that too small a scale casts out of a redescending fit do not come back.
        least = 0.0 if is_convex else _MOST_UNDERSHOOT * (scale + min(error, 0))
        guess = min(max(guess, least, scale / _MOST_SHRINK), max(4 * scale, scale + error))
        stalled = abs(error) > 0.7 * abs(previous.error) and self.low > 0 and self.high < math.inf
        if stalled or not self.low < guess < self.high:
            product = self.low * self.high
            guess = math.sqrt(product) if 0 < product < math.inf else scale + error
        ratio = (guess - scale) / (scale - previous.scale)
        # Far from its last fits, a redescending loss's guess could land in another basin.
        is_near = abs(ratio) <= 1 and abs(guess - scale) <= _STEEP * scale
        if is_near or (is_convex and abs(ratio) <= _MOST_SHRINK):
            theta = theta + ratio * (theta - previous.theta)
            theta[:-1] = self.problem.separable.clip(theta[:-1])
        return guess, theta

    def constant_limit(self, newton: Descent, scale: float, rounds: int) -> Point | None:
        """Huber's fit as the scale vanishes, if that is the constant at which most of y ties."""
        if not (self.problem.loss.is_convex and is_near_constant(newton)):
            return None
        if not newton.minimise(0.0, _PATIENCE) or not is_near_constant(newton):
            return None
        if self.rule(newton.residuals, self.design.weights.values, scale) >= scale:
            return None
        point = shrunk_to_constant(newton, self.vanishing(0.0))
        point.scale, point.n_iter = 0.0, rounds
        return point if certify(self.problem, point).certificate.converged else None

    def vanishing(self, scale: float) -> Problem:
        """The problem at a scale that stands in for zero."""
        # Past this, a penalty that is fixed while the loss vanishes has long had its way.
        return self.at(max(scale, 1e-24 * math.sqrt(self.design.moments.y_variance), _LEAST_SCALE))

    def limit(self, theta: Array, scale: float, rounds: int) -> Point:
        """The fit as the scale vanishes, most rows lying on it; `scale` stands in for zero."""
        vanishing = self.vanishing(scale)
        if self.problem.loss.is_convex:
            point = _absolute_limit(vanishing, vanishing.loss.threshold, theta)
        else:
            newton = descent(vanishing, theta)
            newton.minimise(0.0, self.problem.max_iter)
            point = newton.point()
        point.scale, point.n_iter = 0.0, max(rounds, 1)
        return point
