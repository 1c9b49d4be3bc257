"""Smooth losses with any penalty: reweighted least squares, with Newton steps where they work.

Each step minimises a quadratic model of the loss plus the penalty itself. A row's weight in the
model is a blend of its curvature (Newton) and its derivative over its residual (IRLS, which always
descends); the blend moves towards IRLS after a step fails, and back after one succeeds. The Hessian
is updated only for the rows whose weight has changed.
"""

import math
from dataclasses import replace

import numpy as np

from ..._certify.certify import ROUNDING, first_order
from ..._certify.first_order import sweep_evidence
from ..._data import Design
from ..._data.storage.base import in_slices
from ..._kernels import TINY, Array, pointwise
from ..._numerics import linalg
from ..._problem.loss import HINGE, Shape
from ..._problem.problem import Point, Problem
from ..lasso.quadratic import QuadraticPath
from ..least_squares.iterative import affordable_steps, newton_system

# A step has overshot if the slope at its end is more than this share of that at its start.
_OVERSHOOT = 0.3
# The share of the Gram matrix in the Hessian. It bounds steps along which no row is curved; a
# smoothed hinge has so few curved rows that it needs much more, and more after an overshoot.
_LIFT, _HINGE_LIFT, _MOST_LIFT = 1e-10, 0.015, 0.1
_LINE_STEPS = 40
_CONJUGATE_STEPS = 2000
# Forming the Hessian takes as long as this many flops for each of its entries.
_FLOPS_PER_HESSIAN_ENTRY = 500
# Inexact steps that have not converged after this many give way to exact ones.
_MOST_INEXACT = 60
# Beyond this, a sparse problem has no Hessian matrix.
DIRECT_COLUMNS = 4000


def is_huge(design: Design) -> bool:
    """Whether a square matrix on either side would dwarf the data."""
    side = min(design.n, design.p)
    return side > DIRECT_COLUMNS and side * side > 4 * design.storage.entries


def polished(problem: Problem, point: Point) -> Point:
    """After one more Newton step on the coefficients that are off zero and off their bounds.

    The active-set method solves for the coefficients and not for their change, so it leaves
    rounding in the gradient that nearly collinear columns magnify in the gap.
    """
    problem, theta = problem.at(point.alpha, point.shape), point.theta.copy()
    design, terms, coef = problem.design, problem.terms, point.theta[:-1]
    free = np.flatnonzero((coef != 0) & (coef > terms.lower) & (coef < terms.upper))
    if not 0 < len(free) <= DIRECT_COLUMNS:
        return point
    newton, order = Newton(problem, theta), len(free) + design.fit_intercept
    hessian = design.select(free).hessian(pointwise.evaluate(problem.shape, newton.residuals, 2))
    hessian[:-1, :-1] = terms.select(free).add_curvature(hessian[:-1, :-1], problem.alpha)
    penalty = problem.alpha * (terms.l1 * np.sign(coef) + terms.quadratic_gradient(coef))
    pull = np.append((newton.sweep.pull[:-1] - penalty)[free], newton.sweep.pull[-1])
    if (factor := linalg.lifted_cholesky(hessian[:order, :order])) is None:
        return point
    theta[np.append(free, -1)[:order]] += linalg.cholesky_solve(factor, pull[:order])
    theta[:-1] = terms.clip(theta[:-1])
    newton.restart(problem, theta)
    return replace(point, theta=theta, evidence=newton.evidence, residuals=newton.residuals)


class Newton:
    def __init__(self, problem: Problem, theta: Array) -> None:
        self.design, self.terms = problem.design, problem.terms
        self.residuals = np.empty(self.design.n)
        self.steps, self.blend, self.move = 0, 0.0, math.inf
        self._hinge_lift = _HINGE_LIFT
        self._weights: Array | None = None
        self._hessian = np.empty(0)
        flops = self.design.p**3 / 3 + _FLOPS_PER_HESSIAN_ENTRY * self.design.p**2
        self._conjugate_steps = affordable_steps(self.design, flops)
        self.restart(problem, theta)

    def restart(self, problem: Problem, theta: Array) -> None:
        """Go to another point, or another loss, keeping the Hessian."""
        self.problem, self.theta = problem, theta
        self.sweep = self.design.sweep(problem.shape, theta, self.residuals)
        self.evidence = sweep_evidence(self.design, self.sweep)
        self.optimality, self.floor, *_ = first_order(problem, theta, self.evidence)

    def point(self, with_duals: bool = True) -> Point:
        shape = self.problem.shape
        duals = pointwise.evaluate(shape, self.residuals, 1) if with_duals else None
        return Point(
            self.theta,
            self.evidence,
            "irls+newton",
            max(self.steps, 1),
            shape,
            self.problem.alpha,
            duals,
            residuals=self.residuals,
        )

    def minimise(self, goal: float, most: int) -> bool:
        """Step until optimality is `goal` or at its floor; False if `most` steps do not do."""
        for _ in range(most):
            before = self.optimality
            if before <= max(goal, self.floor / 16):
                return True
            self.arrive(self.direction())
            if before / 4 < self.optimality <= self.floor:
                return True
        return self.optimality <= max(goal, self.floor)

    def direction(self) -> Array:
        """The minimiser of the model, as a theta."""
        self.steps += 1
        while (target := self._model_minimum()) is None:
            self.blend = min(max(4 * self.blend, 0.25), 1.0)
        step = target - self.theta
        mean_step = step[-1] + self.design.margins.mean @ step[:-1]
        if self.design.has_gram:
            self.move = math.sqrt(max(step[:-1] @ self.design.gram @ step[:-1], 0) + mean_step**2)
        return target

    def arrive(self, target: Array, then: Shape | None = None) -> None:
        """Go to the target, or as far towards it as is downhill."""
        problem, origin, before = self.problem, self.theta, self.sweep
        step = target - origin
        start_slope = -before.pull @ step + self._penalty_slope(origin, target, 0.0)
        self.restart(problem if then is None else problem.at(problem.alpha, then), target)
        end_slope = -self.sweep.pull @ step + self._penalty_slope(origin, target, 1.0)
        rise = self.sweep.loss - before.loss
        rise += problem.alpha * self.terms.change(origin[:-1], target[:-1])
        noise = ROUNDING * (before.loss + before.dual_size * self.design.size(origin))
        lower = then is not None or rise <= noise
        gentle = end_slope <= _OVERSHOOT * abs(start_slope) or not problem.shape.convex
        if lower and (gentle or self.optimality <= self.floor):
            self.blend = self.blend / 16 if self.blend > 1e-4 else 0.0
            return
        length = self._line_minimum(origin, target) if problem.shape.convex else 0.0
        if length < 0.25 and problem.shape.family != HINGE:
            self.blend = min(max(16 * self.blend, 1e-3 if problem.shape.convex else 0.25), 1.0)
        if length < 0.5:
            self._hinge_lift = min(3 * self._hinge_lift, _MOST_LIFT)
        self.move *= length
        self.restart(self.problem, target if length == 1 else origin + length * step)

    def _penalty_slope(self, origin: Array, target: Array, length: float) -> float:
        """Along the step, of a bound on the penalty that is exact at both ends."""
        old, new = origin[:-1], target[:-1]
        slope = self.terms.l1 @ (np.abs(new) - np.abs(old))
        slope += (new - old) @ self.terms.quadratic_gradient(old + length * (new - old))
        return self.problem.alpha * float(slope)

    def _line_minimum(self, origin: Array, target: Array) -> float:
        """Newton's method on the slope, within a bracket. The residuals are the target's."""
        design, move = self.design, self.design.multiply(target - origin)
        first, last = (self._penalty_slope(origin, target, end) for end in (0.0, 1.0))
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(_LINE_STEPS):
            _, slope, bend = pointwise.along(
                self.problem.shape, self.residuals, move, length - 1, design.weights
            )
            slope = slope / design.total + first + length * (last - first)
            low, high = (low, length) if slope > 0 else (length, high)
            guess = length - slope / (bend / design.total + last - first + TINY)
            if abs(guess - length) < 1e-3 * length or low == high:
                break
            length = guess if low < guess < high else (low + high) / 2 if low else high / 8
        return length

    def _row_weights(self) -> Array:
        shape, weights = self.problem.shape, np.empty(self.design.n)
        in_slices(
            len(weights), lambda s: pointwise.evaluate(shape, self.residuals[s], 2, weights[s])
        )
        if shape.family != HINGE and not (self.blend or weights.any()):
            self.blend = 1.0
        if self.blend:
            weights *= 1 - self.blend
            weights += self.blend * pointwise.irls_weight(shape, self.residuals)
        return weights

    def _updated_hessian(self, weights: Array) -> Array:
        old, self._weights = self._weights, weights
        if old is not None and self.problem.shape.family != HINGE:
            change = np.subtract(weights, old, out=old)
            if 4 * np.count_nonzero(change != 0) < len(change):
                self._hessian += self.design.hessian(change)
                return self._hessian
        self._hessian = self.design.hessian(weights)
        return self._hessian

    def _by_conjugate_gradients(self, weights: Array, penalty: Array) -> Array | None:
        """On a sparse X. Where a factorisation is possible, only until one would be quicker."""
        design, problem, huge = self.design, self.problem, is_huge(self.design)
        most = _CONJUGATE_STEPS if huge else self._conjugate_steps
        if self.terms.has_knots or not most:
            return None
        plain = problem.shape.convex and problem.shape.family != HINGE and self.terms.matrix is None
        if not (huge or plain):
            return None
        pull = np.append(self.evidence.pull - penalty, self.evidence.level_pull)
        goal = min(0.1, math.sqrt(self.optimality)) * self.optimality * self.sweep.dual_size
        step, steps = newton_system(
            design, self.terms, problem.alpha, np.maximum(weights, _LIFT), pull, goal, most
        )
        if not huge and (steps == most or self.steps > _MOST_INEXACT):
            self._conjugate_steps = 0
            return None
        return self.theta + step

    def _model_minimum(self) -> Array | None:
        """None if the model has no minimum."""
        design, terms, alpha, coef = self.design, self.terms, self.problem.alpha, self.theta[:-1]
        shape, weights = self.problem.shape, self._row_weights()
        penalty = alpha * terms.quadratic_gradient(coef)
        if (target := self._by_conjugate_gradients(weights, penalty)) is not None:
            return target

        full, mean = self._updated_hessian(weights), design.margins.mean
        usual = abs(full[-1, -1]) or (1 / shape.d if shape.family == HINGE else 1.0)
        share = self._hinge_lift if shape.family == HINGE else 0.0
        lift = (share or _LIFT) * usual
        hessian = (1 - share) * full[:-1, :-1] + lift * (design.gram + np.outer(mean, mean))
        pull, level_step, follow = self.sweep.pull[:-1], 0.0, np.zeros(design.p)
        if design.fit_intercept:
            total, sums = (
                (1 - share) * full[-1, -1] + lift,
                (1 - share) * full[-1, :-1] + lift * mean,
            )
            if total <= 0:
                return None
            follow, level_step = sums / total, self.sweep.pull[-1] / total
            hessian -= np.outer(sums, follow)
            pull = pull - sums * level_step
        pull = np.where(design.spread > 0, pull, 0.0)

        if terms.has_knots:
            if not shape.convex and self.blend < 1 and linalg.lifted_cholesky(hessian) is None:
                return None
            (new,), _ = QuadraticPath(1000).solve(
                hessian, pull + hessian @ coef, terms, np.array([alpha]), coef
            )
        else:
            factor = linalg.lifted_cholesky(terms.add_curvature(hessian, alpha))
            if factor is None:
                self._weights = None
                if self.blend < 1 and shape.family != HINGE:
                    return None
                return self.theta
            new = coef + linalg.cholesky_solve(factor, pull - penalty)
        return np.append(new, self.theta[-1] + level_step - follow @ (new - coef))
