"""Smooth losses with any penalty: reweighted least squares, with Newton steps where they work.

Each step minimises a quadratic model of the loss plus the penalty itself. A row's weight in the
model is a blend of its curvature (Newton) and its derivative over its residual (IRLS, which always
descends); the blend moves towards IRLS after a step fails, and back after one succeeds. The Hessian
is updated only for the rows whose weight has changed.
"""

import math
from dataclasses import replace

import numpy as np

from ..._certify.certify import first_order
from ..._certify.first_order import Point, state_of_sweep
from ..._kernels import ROUNDING, TINY, Array, pointwise
from ..._numerics import linalg
from ..._numerics.blocks import in_slices
from ..._problem.loss import HingeLoss, LossKernel
from ..._problem.problem import Problem
from ..costs import DIRECT_COLUMNS, is_huge, newton_steps
from ..lasso.quadratic import QuadraticPath
from ..least_squares.iterative import newton_system

# A step has overshot if the slope at its end is more than this share of that at its start.
_OVERSHOOT = 0.3
# The share of the Gram matrix in the Hessian. It bounds steps along which no row has curvature;
# a smoothed hinge has so few such rows that it needs much more, and more after an overshoot.
_LIFT, _HINGE_LIFT, _MOST_LIFT = 1e-10, 0.015, 0.1
_LINE_STEPS = 40
_CONJUGATE_STEPS = 2000
# Inexact steps that have not converged after this many give way to exact ones.
_MOST_INEXACT = 60


def polished(problem: Problem, point: Point) -> Point:
    """The point after one more Newton step on the coefficients that are off zero and the bounds.

    The active-set method solves for the coefficients and not for their change, so it leaves
    rounding in the gradient that nearly collinear columns magnify in the gap.
    """
    problem, theta = problem.at(point.alpha, point.loss), point.theta.copy()
    design, regularizer, coef = problem.design, problem.separable, point.theta[:-1]
    free = np.flatnonzero((coef != 0) & (coef > regularizer.lower) & (coef < regularizer.upper))
    if not 0 < len(free) <= DIRECT_COLUMNS:
        return point
    newton, order = Newton(problem, theta), len(free) + design.fit_intercept
    hessian = design.select(free).hessian(problem.loss.curvature(newton.residuals))
    form, places = regularizer.select(free).quadratic, np.append(free, -1)[:order]
    hessian[:-1, :-1] = form.added_to(hessian[:-1, :-1], problem.alpha)
    penalty = np.append(problem.alpha * regularizer.subgradient(coef), 0.0)
    if (factor := linalg.lifted_cholesky(hessian[:order, :order])) is None:
        return point
    theta[places] += linalg.cholesky_solve(factor, (newton.sweep.neg_gradient - penalty)[places])
    theta[:-1] = regularizer.clip(theta[:-1])
    newton.restart(problem, theta)
    return replace(point, theta=theta, state=newton.state, residuals=newton.residuals)


class Newton:
    """The iteration, at `theta`. `floor` is the `optimality` that rounding allows, `blend` the
    share of IRLS in the model, and `move` the root mean square change of the fit in a step."""

    def __init__(self, problem: Problem, theta: Array) -> None:
        self.design, self.regularizer = problem.design, problem.separable
        self.residuals = np.empty(self.design.n)
        self.steps, self.blend, self.move = 0, 0.0, math.inf
        self._hinge_lift = _HINGE_LIFT
        self._weights: Array | None = None
        self._hessian = np.empty(0)
        self._conjugate_steps = newton_steps(self.design)
        self.restart(problem, theta)

    def restart(self, problem: Problem, theta: Array) -> None:
        """Go to another point, or another loss, keeping the Hessian."""
        self.problem, self.theta = problem, theta
        self._is_hinge = isinstance(problem.loss, HingeLoss)
        self.sweep = self.design.sweep(problem.loss, theta, self.residuals)
        self.state = state_of_sweep(self.design, self.sweep)
        self.optimality, self.floor = first_order(problem, theta, self.state)[0].optimality()

    def point(self, with_duals: bool = True) -> Point:
        loss, alpha, residuals = self.problem.loss, self.problem.alpha, self.residuals
        duals = loss.derivative(residuals) if with_duals else None
        point = Point(self.theta, self.state, "irls+newton", max(self.steps, 1), loss, alpha, duals)
        point.residuals = residuals
        return point

    def minimise(self, goal: float, most: int) -> bool:
        """Step until optimality is `goal` or at its floor; False if `most` steps do not do."""
        for _ in range(most):
            before = self.optimality
            if before <= max(goal, self.floor / 16):
                return True
            self.arrive(self.direction())
            if before / 4 < self.optimality <= self.floor:
                return True
        return bool(self.optimality <= max(goal, self.floor))

    def direction(self) -> Array:
        """The minimiser of the model, as a theta."""
        self.steps += 1
        while (target := self._model_minimum()) is None:
            self.blend = min(max(4 * self.blend, 0.25), 1.0)
        step = target - self.theta
        mean_step = step[-1] + self.design.moments.mean @ step[:-1]
        if self.design.has_gram:
            self.move = math.sqrt(max(step[:-1] @ self.design.gram @ step[:-1], 0) + mean_step**2)
        return target

    def arrive(self, target: Array, then: LossKernel | None = None) -> None:
        """Go to the target, or as far towards it as is downhill, changing to the loss `then`."""
        problem, origin, before = self.problem, self.theta, self.sweep
        step = target - origin
        start_slope = -before.neg_gradient @ step + self._penalty_slope(origin, target, 0.0)
        self.restart(problem if then is None else problem.at(problem.alpha, then), target)
        end_slope = -self.sweep.neg_gradient @ step + self._penalty_slope(origin, target, 1.0)
        rise = self.sweep.loss - before.loss
        rise += problem.alpha * self.regularizer.change(origin[:-1], target[:-1])
        noise = ROUNDING * (before.loss + before.dual_rms * self.design.coordinates.size(origin))
        lower = then is not None or rise <= noise
        gentle = end_slope <= _OVERSHOOT * abs(start_slope) or not problem.loss.is_convex
        if lower and (gentle or self.optimality <= self.floor):
            self.blend = self.blend / 16 if self.blend > 1e-4 else 0.0
            return
        length = self._line_minimum(origin, target) if problem.loss.is_convex else 0.0
        if length < 0.25 and not self._is_hinge:
            self.blend = min(max(16 * self.blend, 1e-3 if problem.loss.is_convex else 0.25), 1.0)
        if length < 0.5:
            self._hinge_lift = min(3 * self._hinge_lift, _MOST_LIFT)
        self.move *= length
        self.restart(self.problem, target if length == 1 else origin + length * step)

    def _penalty_slope(self, origin: Array, target: Array, length: float) -> float:
        """The slope, at `length` along the step, of a bound on the penalty exact at both ends."""
        old, new = origin[:-1], target[:-1]
        slope = self.regularizer.l1 @ (np.abs(new) - np.abs(old))
        slope += (new - old) @ self.regularizer.quadratic.gradient(old + length * (new - old))
        return self.problem.alpha * float(slope)

    def _line_minimum(self, origin: Array, target: Array) -> float:
        """The best share of the step, by safeguarded Newton. The residuals must be the target's."""
        loss, weights, residuals = self.problem.loss, self.design.weights, self.residuals
        move = self.design.multiply(target - origin)
        first, last = (self._penalty_slope(origin, target, end) for end in (0.0, 1.0))
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(_LINE_STEPS):
            _, slope, curvature = pointwise.along(loss, residuals, move, length - 1, weights.values)
            slope = slope / weights.total + first + length * (last - first)
            low, high = (low, length) if slope > 0 else (length, high)
            guess = length - slope / (curvature / weights.total + last - first + TINY)
            if abs(guess - length) < 1e-3 * length or low == high:
                break
            length = guess if low < guess < high else (low + high) / 2 if low else high / 8
        return length

    def _row_weights(self) -> Array:
        loss, weights = self.problem.loss, np.empty(self.design.n)
        in_slices(len(weights), lambda s: loss.curvature(self.residuals[s], weights[s]))
        if not self._is_hinge and not (self.blend or weights.any()):
            self.blend = 1.0
        if self.blend:
            weights *= 1 - self.blend
            weights += self.blend * loss.irls_weight(self.residuals)
        return weights

    def _updated_hessian(self, weights: Array) -> Array:
        old, self._weights = self._weights, weights
        if old is not None and not self._is_hinge:
            change = np.subtract(weights, old, out=old)
            if 4 * np.count_nonzero(change != 0) < len(change):
                self._hessian += self.design.hessian(change)
                return self._hessian
        self._hessian = self.design.hessian(weights)
        return self._hessian

    def _by_conjugate_gradients(self, weights: Array, penalty: Array) -> Array | None:
        """The model's minimiser on a sparse X; None if a factorisation is possible and quicker."""
        design, problem, huge = self.design, self.problem, is_huge(self.design)
        most = _CONJUGATE_STEPS if huge else self._conjugate_steps
        regularizer, loss, alpha = self.regularizer, problem.loss, problem.alpha
        plain = loss.is_convex and not self._is_hinge and regularizer.quadratic.is_diagonal
        if regularizer.is_nonsmooth or not most or not (huge or plain):
            return None
        neg_gradient = np.append(self.state.neg_gradient - penalty, self.state.mean_dual)
        goal = min(0.1, math.sqrt(self.optimality)) * self.optimality * self.sweep.dual_rms
        weights = np.maximum(weights, _LIFT)
        step, steps = newton_system(design, regularizer, alpha, weights, neg_gradient, goal, most)
        if not huge and (steps == most or self.steps > _MOST_INEXACT):
            self._conjugate_steps = 0
            return None
        return self.theta + step

    def _model_minimum(self) -> Array | None:
        """The theta that minimises the quadratic model plus the penalty; None if none does."""
        design, regularizer = self.design, self.regularizer
        alpha, coef = self.problem.alpha, self.theta[:-1]
        loss, weights = self.problem.loss, self._row_weights()
        penalty = alpha * regularizer.quadratic.gradient(coef)
        if (target := self._by_conjugate_gradients(weights, penalty)) is not None:
            return target

        full, mean = self._updated_hessian(weights), design.moments.mean
        usual = abs(full[-1, -1]) or (1 / loss.smoothing if isinstance(loss, HingeLoss) else 1.0)
        share = self._hinge_lift if self._is_hinge else 0.0
        lift = (share or _LIFT) * usual
        hessian = (1 - share) * full[:-1, :-1] + lift * (design.gram + np.outer(mean, mean))
        neg_gradient = self.sweep.neg_gradient[:-1]
        offset_step, centre = 0.0, np.zeros(design.p)
        if design.fit_intercept:  # eliminate the offset, which centres the columns
            total = (1 - share) * full[-1, -1] + lift
            sums = (1 - share) * full[-1, :-1] + lift * mean
            if total <= 0:
                return None
            centre, offset_step = sums / total, self.sweep.neg_gradient[-1] / total
            hessian -= np.outer(sums, centre)
            neg_gradient = neg_gradient - sums * offset_step
        neg_gradient = np.where(design.column_std > 0, neg_gradient, 0.0)

        if regularizer.is_nonsmooth:
            if not loss.is_convex and self.blend < 1 and linalg.lifted_cholesky(hessian) is None:
                return None
            (new,), _ = QuadraticPath(1000).solve(
                hessian, neg_gradient + hessian @ coef, regularizer, np.array([alpha]), coef
            )
        else:
            factor = linalg.lifted_cholesky(regularizer.quadratic.added_to(hessian, alpha))
            if factor is None:
                self._weights = None
                return None if self.blend < 1 and not self._is_hinge else self.theta
            new = coef + linalg.cholesky_solve(factor, neg_gradient - penalty)
        return np.append(new, self.theta[-1] + offset_step - centre @ (new - coef))
