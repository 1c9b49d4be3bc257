"""Convex smooth losses with any penalty: Newton's method, blended with reweighting where it fails.

Each step minimises a quadratic model of the loss plus the penalty itself. A row's weight in the
model is a blend of its curvature (Newton) and its derivative over its residual (IRLS, which always
descends); the blend moves towards IRLS after a step fails, and back after one succeeds.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from ..._certify.certify import first_order
from ..._certify.first_order import Point, state_of_sweep
from ..._data.design import Sweep
from ..._kernels import ROUNDING, TINY, Array, pointwise
from ..._numerics import linalg
from ..._numerics.blocks import in_slices
from ..._problem.loss import HingeLoss, LossKernel
from ..._problem.problem import Problem
from ..costs import DIRECT_COLUMNS, is_huge, newton_steps
from ..least_squares.iterative import newton_system
from .model import Model, hessian_of

# A step has overshot if the slope at its end is more than this share of that at its start.
_OVERSHOOT = 0.3
# The share of the Gram matrix in the Hessian. It bounds steps along which no row has curvature;
# a smoothed hinge has so few such rows that it needs much more, and more after an overshoot.
LIFT, _HINGE_LIFT, _MOST_LIFT = 1e-10, 0.015, 0.1
_LINE_STEPS = 40
CONJUGATE_STEPS = 2000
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


class Descent(ABC):
    """An iteration, at `theta`. `floor` is the `optimality` that rounding allows."""

    def __init__(self, problem: Problem, theta: Array) -> None:
        self.design, self.regularizer = problem.design, problem.separable
        self.residuals = np.empty(self.design.n)
        self.steps = 0
        self.restart(problem, theta)

    def restart(self, problem: Problem, theta: Array) -> None:
        """Go to another point, or another loss, keeping the model's matrix."""
        self.problem, self.theta = problem, theta
        self.sweep = self.design.sweep(problem.loss, theta, self.residuals)
        self.state = state_of_sweep(self.design, self.sweep)
        figures, self.violations = first_order(problem, theta, self.state)
        self.optimality, self.floor = figures.optimality()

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
            if not self.step():
                break
            if before / 4 < self.optimality <= self.floor:
                return True
        return bool(self.optimality <= max(goal, self.floor))

    @abstractmethod
    def step(self) -> bool:
        """Move downhill. False if neither this step has moved, nor another would."""

    def _neg_gradient(self) -> Array:
        """Minus the gradient in theta of the loss and the quadratic penalty."""
        of_loss = self.sweep.neg_gradient
        of_coefs = self.problem.with_quadratic_gradient(of_loss[:-1], self.theta[:-1])
        return np.append(of_coefs, of_loss[-1])

    def _rise(self, origin: Array, before: Sweep) -> tuple[float, float]:
        """The objective here less that at `origin`, whose sweep is `before`; and its rounding."""
        rise = self.sweep.loss - before.loss
        rise += self.problem.alpha * self.regularizer.change(origin[:-1], self.theta[:-1])
        size = self.design.coordinates.size(origin)
        return rise, ROUNDING * (before.loss + before.dual_rms * size)

    def _slopes(self, origin: Array, before: Sweep) -> tuple[float, float]:
        """The objective's slopes at both ends of the step from `origin`, whose sweep is given."""
        first, last = self._penalty_slopes(origin, self.theta)
        step = self.theta - origin
        first -= float(before.neg_gradient @ step)
        last -= float(self.sweep.neg_gradient @ step)
        return first, last

    def _penalty_slopes(self, origin: Array, target: Array) -> tuple[float, float]:
        """The slopes, at both ends of a step, of a bound on the penalty that is exact there."""
        regularizer, alpha = self.regularizer, self.problem.alpha
        old, new = origin[:-1], target[:-1]
        if not regularizer.has_penalty:
            return 0.0, 0.0
        chord = regularizer.l1 @ (np.abs(new) - np.abs(old))
        gradient = regularizer.quadratic.gradient
        first, last = (alpha * float(chord + (new - old) @ gradient(end)) for end in (old, new))
        return first, last

    def _conjugate_gradients(self, weights: Array, most: int) -> tuple[Array, int]:
        """Near the minimiser of the model with these rows' weights, and the iterations taken."""
        design, problem, state = self.design, self.problem, self.state
        of_coefs = problem.with_quadratic_gradient(state.neg_gradient, self.theta[:-1])
        goal = min(0.1, math.sqrt(self.optimality)) * self.optimality * self.sweep.dual_rms
        system = np.maximum(weights, LIFT), np.append(of_coefs, state.mean_dual)
        step, count = newton_system(design, self.regularizer, problem.alpha, *system, goal, most)
        return self.theta + step, count

    @property
    def _is_matrix_free(self) -> bool:
        """Whether X is too large for the model to be held as a matrix."""
        return is_huge(self.design) and not self.regularizer.is_nonsmooth


class Newton(Descent):
    """The iteration for a convex loss.

    `blend` is the share of IRLS in the model, and for a hinge `move` is the root mean square change
    of the fit in a step.
    """

    def __init__(self, problem: Problem, theta: Array) -> None:
        super().__init__(problem, theta)
        self.blend, self.move = 0.0, math.inf
        self._hinge_lift = _HINGE_LIFT
        self._is_hinge = isinstance(problem.loss, HingeLoss)
        regularizer = self.regularizer
        is_plain = regularizer.quadratic.is_diagonal and not regularizer.is_nonsmooth
        self._conjugate_steps = newton_steps(self.design) * (is_plain and not self._is_hinge)

    def step(self) -> bool:
        origin, blend = self.theta, self.blend
        self.arrive(self.direction())
        return self.blend != blend or bool((self.theta != origin).any())

    def direction(self) -> Array:
        """The minimiser of the model, as a theta."""
        self.steps += 1
        while (target := self._model_minimum()) is None:
            self.blend = min(max(4 * self.blend, 0.25), 1.0)
        if self._is_hinge and self.design.has_gram:
            step = target - self.theta
            mean_step = step[-1] + self.design.moments.mean @ step[:-1]
            self.move = math.sqrt(max(step[:-1] @ self.design.gram @ step[:-1], 0) + mean_step**2)
        return target

    def arrive(self, target: Array, then: LossKernel | None = None) -> None:
        """Go to the target, or as far towards it as is downhill, changing to the loss `then`."""
        problem, origin, before = self.problem, self.theta, self.sweep
        self.restart(problem if then is None else problem.at(problem.alpha, then), target)
        start_slope, end_slope = self._slopes(origin, before)
        rise, noise = self._rise(origin, before)
        lower = then is not None or rise <= noise
        if lower and (end_slope <= _OVERSHOOT * abs(start_slope) or self.optimality <= self.floor):
            self.blend = self.blend / 16 if self.blend > 1e-4 else 0.0
            return
        length = self._line_minimum(origin, target)
        if length < 0.25 and not self._is_hinge:
            self.blend = min(max(16 * self.blend, 1e-3), 1.0)
        if length < 0.5:
            self._hinge_lift = min(3 * self._hinge_lift, _MOST_LIFT)
        self.move *= length
        self.restart(self.problem, target if length == 1 else origin + length * (target - origin))

    def _line_minimum(self, origin: Array, target: Array) -> float:
        """The best share of the step, by safeguarded Newton. The residuals must be the target's."""
        loss, weights, residuals = self.problem.loss, self.design.weights, self.residuals
        move = self.design.multiply(target - origin)
        first, last = self._penalty_slopes(origin, target)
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

    def _model_minimum(self) -> Array | None:
        """The theta that minimises the quadratic model plus the penalty; None if none does."""
        problem, loss, weights = self.problem, self.problem.loss, self._row_weights()
        if self._is_matrix_free:
            return self._conjugate_gradients(weights, CONJUGATE_STEPS)[0]
        if self._conjugate_steps:
            target, count = self._conjugate_gradients(weights, self._conjugate_steps)
            if count < self._conjugate_steps and self.steps <= _MOST_INEXACT:
                return target
            self._conjugate_steps = 0  # a factorisation is quicker

        hessian = hessian_of(problem)
        if isinstance(loss, HingeLoss):
            matrix, share = self.design.hessian(weights), self._hinge_lift
            lift = share * (matrix[-1, -1] or 1 / loss.smoothing)
            matrix = hessian.lifted(matrix, 1 - share, lift)
        else:
            matrix = hessian.at(weights)
            matrix = hessian.lifted(matrix, 1.0, LIFT * (abs(matrix[-1, -1]) or 1.0))
        if (model := Model(problem, matrix)).has_minimum:
            return model.minimum(self.theta, self._neg_gradient())
        hessian.forget()
        return None if self.blend < 1 and not self._is_hinge else self.theta
