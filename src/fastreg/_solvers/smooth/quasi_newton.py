"""Redescending losses with any penalty: reweighted least squares, corrected by secants.

Such a loss's Hessian is often indefinite, and changes in every row at every step. So the model has
rows' weights that are never negative, and is kept for many steps. What it leaves out is learnt from
the change in the gradient over each of those, by L-BFGS (Nocedal, 1980) with Powell's damping. The
model decides which coefficients stick at zero or on a bound. A step then costs one sweep and no
factorisation. On small data, the last steps are Newton's.
"""

import math
from collections import deque

import numpy as np

from ..._kernels import Array
from ..._numerics.blocks import in_slices
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from ..costs import is_hessian_cheap, secant_steps
from .model import Model
from .newton import CONJUGATE_STEPS, LIFT, Descent, Newton

# A row weighs at least this share of its weight in IRLS.
_LEAST_SHARE = 0.1
# So many secants are kept. Each leaves at least this share of the curvature along its step.
_MEMORY, _DAMPING = 12, 0.2
# A model is kept while each step cuts the optimality to this share, in geometric mean.
_GOOD_RATE = 0.5
# Below this optimality the Hessian is usually definite.
_NEAR = 0.2
# A step that rises is cut to between these shares of its length, and given up once this short.
_DEEPEST_CUT, _LIGHTEST_CUT, _SHORTEST = 0.1, 0.5, 1e-6
# A sum over many rows has this many times the rounding of a short one.
_SUM_ROUNDING = 100
# So many rows show how far a step moves the fit.
_WATCHED_ROWS = 256


def descent(problem: Problem, theta: Array) -> Descent:
    """The iteration that suits the problem's loss, at theta."""
    return (Newton if problem.loss.is_convex else QuasiNewton)(problem, theta)


class QuasiNewton(Descent):
    """The iteration for a loss that is not convex. It ends at a local minimum downhill."""

    def __init__(self, problem: Problem, theta: Array) -> None:
        super().__init__(problem, theta)
        self._model: Model | None = None
        self._secants: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        """Recent steps, and the changes in the gradient over them, scaled to a product of 1."""
        self._rates: list[float] = []
        """The factor by which each step has cut the optimality, since the model was formed."""
        self._is_irls = self._was_cut = False
        """Whether the model is that of IRLS, as the one after a step that was cut is."""

    def step(self) -> bool:
        self.steps += 1
        origin, neg_gradient, optimality = self.theta, self._neg_gradient(), self.optimality
        mean_dual = self.state.mean_dual
        # The objective's least subgradient in theta, with its sign changed.
        downhill = np.append(self.violations + mean_dual * self.design.moments.mean, mean_dual)
        target = self._target(neg_gradient, downhill)
        is_majorised = self._is_irls and not (self._rates or self._secants)
        length = self._arrive(target, math.inf if is_majorised else self.problem.loss.dual_limit)
        self._was_cut = length < 1
        if not length:  # try without the secants, and then with a new model
            self._model = self._model if self._secants else None
            self._secants.clear()
            return not is_majorised
        self._rates.append(self.optimality / optimality if optimality else 1.0)
        if self._model is not None:
            self._learn(self.theta - origin, neg_gradient - self._neg_gradient(), length * downhill)
        return True

    def _target(self, neg_gradient: Array, downhill: Array) -> Array:
        """The theta at the end of a full step."""
        problem, design = self.problem, self.design
        if self._is_matrix_free:
            return self._conjugate_gradients(self._row_weights(), CONJUGATE_STEPS)[0]
        if is_hessian_cheap(design) and self.optimality < _NEAR and not self._was_cut:
            exact = Model(problem, design.hessian(problem.loss.curvature(self.residuals)))
            if exact.has_minimum and exact.is_convex():
                return exact.minimum(self.theta, neg_gradient)
        if self._model is None or self._is_stale():
            self._model = Model(problem, design.hessian(self._row_weights()))
        if not self._model.has_minimum:
            return self.theta
        return self._corrected_minimum(self._model, neg_gradient, downhill)

    def _is_stale(self) -> bool:
        """Whether the last steps have cost as much as a new model would, and gained little."""
        count = secant_steps(self.design)
        return len(self._rates) >= count and math.prod(self._rates[-count:]) > _GOOD_RATE**count

    def _row_weights(self) -> Array:
        """The rows' weights in a new model: their curvature, or a share of their IRLS weight."""
        self._is_irls, self._rates = self._was_cut, []
        loss, weights = self.problem.loss, np.empty(self.design.n)

        def fill(s: slice) -> None:
            weights[s] = loss.irls_weight(self.residuals[s])
            if not self._is_irls:
                curvature = loss.curvature(self.residuals[s])
                weights[s] = np.maximum(_LEAST_SHARE * weights[s], curvature)

        in_slices(len(weights), fill)
        return np.maximum(weights, LIFT * (weights.max() or 1.0), out=weights)

    def _corrected_minimum(self, model: Model, neg_gradient: Array, downhill: Array) -> Array:
        """The two-loop recursion, with the model's minimum in the middle."""
        shares, explained = [], np.zeros(len(downhill))
        for step, change in reversed(self._secants):
            shares.append(step @ (downhill - explained))
            explained += shares[-1] * change
        plain = model.minimum(self.theta, neg_gradient - explained)
        move = plain - self.theta
        for (step, change), share in zip(self._secants, reversed(shares), strict=True):
            move += (share - change @ move) * step
        target = self.theta + move
        if self.regularizer.is_nonsmooth:
            target[:-1] = _on_face(self.regularizer, plain[:-1], target[:-1])
        return target

    def _arrive(self, target: Array, radius: float) -> float:
        """Go to the target, or some way towards it that is downhill; return the share gone.

        A step that moves the usual residual by more than `radius` is refused. It might be lower
        only because it has left the rows behind, and relieved the penalty.
        """
        origin, before, length = self.theta, self.sweep, 1.0
        watched = self.residuals[:: self.design.n // _WATCHED_ROWS + 1]
        previous = watched.copy()
        while length > _SHORTEST and (target != origin).any():
            self.restart(self.problem, target)
            if np.abs(watched - previous).sum() > radius * len(watched):
                break
            rise, noise = self._rise(origin, before)
            if rise < -_SUM_ROUNDING * noise or (rise <= noise and self.optimality <= self.floor):
                return length
            start_slope, end_slope = self._slopes(origin, before)
            if rise <= _SUM_ROUNDING * noise:  # the slopes keep their digits for longer
                rise = (start_slope + end_slope) / 2
            if rise < 0:
                return length
            if not start_slope < 0:
                break
            cut = min(max(start_slope / (start_slope - rise) / 2, _DEEPEST_CUT), _LIGHTEST_CUT)
            target, length = origin + cut * (target - origin), cut * length
        if self.theta is not origin:
            self.restart(self.problem, origin)
        return 0.0

    def _learn(self, step: Array, change: Array, expected: Array) -> None:
        """Keep a step and the `change` in the gradient over it, which is moved towards the
        `expected` change if it shows too little curvature."""
        assumed, actual = float(step @ expected), float(step @ change)
        if assumed > 0 and actual < _DAMPING * assumed:
            change = expected + (1 - _DAMPING) * assumed / (assumed - actual) * (change - expected)
            actual = _DAMPING * assumed
        if actual > 0:
            self._secants.append((step / math.sqrt(actual), change / math.sqrt(actual)))


def _on_face(regularizer: Separable, anchor: Array, coef: Array) -> Array:
    """The nearest coefficients to `coef` that stick where `anchor` does, and have its signs."""
    sticks = (anchor <= regularizer.lower) | (anchor >= regularizer.upper)
    crosses = (regularizer.l1 > 0) & (np.sign(anchor) != np.sign(coef))
    return np.where(sticks, anchor, regularizer.clip(np.where(crosses, 0.0, coef)))
