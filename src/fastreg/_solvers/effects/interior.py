"""Mehrotra's predictor and corrector, in the coefficients and the effects of absorbed factors.

Each step is a weighted least-squares fit, from which the effects are eliminated. An L1 penalty is a
further row for each coefficient, and a quadratic one is added to the Hessian.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data.absorbed.elimination import Elimination
from ..._data.absorbed.projection import reprojected
from ..._data.design import Design
from ..._factor.column_space import ColumnSpace, penalised_space
from ..._factor.quadratic_form import QuadraticForm
from ..._kernels import Array
from ..._numerics.order_statistics import order_statistic
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from .barrier import BarrierRows

# The share of the way to the boundary that a step may go.
_REACH = 0.9995


class Step(NamedTuple):
    coef: Array
    effects: Array
    dual: float
    primal: float
    """The shares of it that the duals, and the fit with the multipliers, can take."""
    before: float
    after: float
    """The mean products of a distance and its multiplier."""


class _System(NamedTuple):
    """A step's weighted least squares, factored."""

    elimination: Elimination
    x_effects: Array
    space: ColumnSpace
    """That of the columns less those effects, for weights that are divided by `mean_curvature`."""
    mean_curvature: float


class InteriorPoint:
    """Minimises the weighted mean of the rows' loss, plus `alpha` times the problem's penalty."""

    def __init__(self, problem: Problem, low: float, high: float) -> None:
        design, regularizer = problem.design, problem.separable
        assert design.absorbed is not None
        self.design, self.factors = design, design.absorbed.factors
        self.form = regularizer.quadratic
        self.rows = BarrierRows(design.n, design.weights.values, low, high)
        self.n_iter, self.max_iter, self.product = 0, problem.max_iter, math.inf
        self.penalised = np.flatnonzero(problem.alpha * regularizer.l1 * design.column_std)
        self._units = design.column_std[self.penalised]
        self._l1 = regularizer.l1[self.penalised] * design.weights.total / self._units
        self.coef, self.effects = np.zeros(design.p), design.absorbed.y_effects.copy()
        if not regularizer.has_l1:
            space = penalised_space(design, self.form, problem.alpha)
            self.coef = space.solve(design.moments.cross)
        self.residuals = design.residuals(self.theta, self.effects)

    @property
    def theta(self) -> Array:
        return np.append(self.coef, 0.0)

    def usual_residual(self) -> float:
        """Their size, unswayed by outliers and by the rows that the effects fit exactly."""
        sizes = np.abs(self.residuals[:: self.design.n // 4096 + 1])
        return order_statistic(sizes, 0.9)

    def restart(self, alpha: float, softness: float, product: float | None = None) -> None:
        """Take another problem. Given a small `product`, the present fit is near its optimum."""
        self.alpha, self.rows.softness = alpha, softness
        self.penalty_rows = BarrierRows(len(self._l1), alpha * self._l1, -1.0, 1.0)
        if product is None or len(self.penalised):
            product = float(self.design.weights.average(np.abs(self.residuals))) / 4
            self.rows.start(self.residuals, product)
            self.penalty_rows.start(-self._units * self.coef[self.penalised], product)
        else:
            self.rows.centre(self.residuals, product)
            self.penalty_rows.start(np.zeros(0), product)
        self.product = product

    def iterate(self) -> bool:
        """Take one step. Returns whether there was one to take."""
        if self.n_iter >= self.max_iter or not self.product > 0:
            return False
        check_cancelled()
        self.n_iter += 1
        system = self._factor()
        trial = self._step(system, 0.0, False)
        step = self._step(system, trial.before * (trial.after / trial.before) ** 3, True)
        if not math.isfinite(step.after + step.effects.sum()):
            return False
        self.coef += step.primal * step.coef
        self.effects += step.primal * step.effects
        del self.residuals, self.rows.residuals  # before the new ones take as much again
        self.residuals = self.rows.residuals = self.design.residuals(self.theta, self.effects)
        self.penalty_rows.residuals = -self._units * self.coef[self.penalised]
        for rows in (self.rows, self.penalty_rows):
            rows.advance(step.dual, step.primal)
        self.product = step.after
        return True

    def _factor(self) -> _System:
        design, total = self.design, self.design.weights.total
        weights = design.weights.times(self.rows.find_curvature())
        elimination = Elimination(self.factors, weights)
        storage, x_effects = reprojected(design, elimination)
        weighted = Design(storage, design.y, weights, False)
        form, strength = self.form, self.alpha
        if len(self.penalised):
            curvature, diagonal = self.penalty_rows.find_curvature(), self.alpha * form.diagonal
            diagonal[self.penalised] += curvature * self.alpha * self._l1 * self._units**2 / total
            form, strength = QuadraticForm(diagonal), 1.0
        mean_curvature = weighted.weights.mass / total
        space = penalised_space(weighted, form, strength / mean_curvature)
        return _System(elimination, x_effects, space, mean_curvature)

    def _step(self, system: _System, target: float, corrected: bool) -> Step:
        design, total, penalty_rows = self.design, self.design.weights.total, self.penalty_rows
        duals = self.rows.aim(target, corrected)
        sums = system.elimination.sums(duals, design.weights.values)
        neg_gradient = design.correlate(duals)[:-1] - sums @ system.x_effects / total
        del duals  # before the change takes as much again
        neg_gradient -= self.alpha * self.form.gradient(self.coef)
        pulls = penalty_rows.aim(target, corrected) * self.alpha * self._l1
        neg_gradient[self.penalised] += pulls * self._units / total
        coef = system.space.solve(neg_gradient) / system.mean_curvature
        effects = system.elimination.effects(sums) - system.x_effects @ coef
        change = design.multiply(np.append(-coef, 0.0))
        self.factors.less(change, 0.0, effects, out=change)
        own_change = -self._units * coef[self.penalised]
        figures = np.vstack([self.rows.complete(change), penalty_rows.complete(own_change)])
        dual, primal = (_REACH / np.maximum(figures[:, :2].max(axis=0), _REACH)).tolist()
        if self.rows.softness or (self.alpha and not self.form.is_zero):  # which couple the two
            dual = primal = min(dual, primal)
        products = figures[:, 2:].sum(axis=0) / (2 * (self.rows.total + penalty_rows.total))
        after = products @ [1, dual, primal, dual * primal]
        return Step(coef, effects, dual, primal, float(products[0]), max(float(after), 0.0))

    def snapped(self) -> Array:
        """Theta, with exact zeros where the L1 penalty holds a coefficient there."""
        theta, state = self.theta, self.penalty_rows.state
        held = np.maximum(state[2], state[3]) < state[:2].min(axis=0) * self.usual_residual()
        theta[self.penalised[held]] = 0
        return theta
