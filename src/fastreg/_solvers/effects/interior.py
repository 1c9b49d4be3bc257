"""Mehrotra's predictor and corrector, in the coefficients and the effects of absorbed factors.

Each step is a weighted least-squares fit, from which the effects are eliminated. An L1 penalty is a
further row for each coefficient, and a quadratic one is added to the Hessian.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data.absorbed.elimination import TOL, Elimination
from ..._data.absorbed.projection import reprojected
from ..._data.design import Design
from ..._data.magnitudes import usual_size
from ..._factor.column_space import ColumnSpace, penalised_space
from ..._factor.quadratic_form import QuadraticForm
from ..._kernels import Array
from ..._numerics.order_statistics import order_statistic
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from .barrier import BarrierRows

# The share of the way to the boundary that a step may go.
_TO_BOUNDARY = 0.9995
# A step that leaves the first share of the products gives way to a plain one towards the second.
_STALLED, _CENTRING = 0.9, 0.3
# Near a degenerate optimum the curvatures would span more digits than an elimination has. So they
# are damped by this share of a residual, and from products of this share on each step is refined.
_DAMPING, _REFINED, _REFINEMENT_TOL = 1e-5, 1e-5, 1e-4
_LEAST_DAMPING = 1e-9
# Huber's steps go on until outliers have next to no curvature. Were it below this over a residual,
# rounding would drive apart the levels that only outliers join.
_LEAST_CURVATURE = 1e-12
# A residual of this many products is not on its way to zero.
_AWAY = 100
_POLLED_ROWS = 4096


_Move = tuple[Array, Array]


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
    """The column space of X less `x_effects`, for weights that are divided by `mean_curvature`."""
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
        self._damping = _DAMPING
        self.penalised = np.flatnonzero(problem.alpha * regularizer.l1 * design.column_std)
        self._units = design.column_std[self.penalised]
        self._l1 = regularizer.l1[self.penalised] * design.weights.total / self._units
        # What the factors leave of a column that they make up is rounding, and must not be fitted.
        self._flat = (design.column_std == 0) & self.form.is_diagonal
        assert design.storage.source is not None
        self._source_variance = design.storage.source.column_std**2
        response = design.absorbed.response
        polled = response.y[:: design.n // _POLLED_ROWS + 1, None] - response.shift
        self.response_size = float(usual_size(polled, np.sqrt([response.square]))[0])
        self.coef, self.effects = np.zeros(design.p), design.absorbed.y_effects.copy()
        if not regularizer.has_l1:
            space = penalised_space(design, self.form, problem.alpha)
            self.coef = space.solve(design.moments.cross)
        self.residuals = design.residuals(self.theta, self.effects)

    @property
    def theta(self) -> Array:
        return np.append(self.coef, 0.0)

    def usual_residual(self) -> float:
        """The residuals' size, unswayed by outliers and by rows that the effects fit exactly."""
        sizes = np.abs(self.residuals[:: self.design.n // _POLLED_ROWS + 1])
        return order_statistic(sizes, 0.9)

    def nonzero_residual(self) -> float:
        """The size of the residuals not on their way to zero, as most are if many rows tie."""
        sizes = np.abs(self.residuals[:: self.design.n // _POLLED_ROWS + 1])
        away = sizes[sizes > _AWAY * self.product]
        return max(order_statistic(away, 0.5) if len(away) else 0.0, order_statistic(sizes, 0.9))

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

    def damp_less(self) -> None:
        """For when progress stalls: a row that lies within the damping of the fit only creeps."""
        self._damping = max(self._damping / 100, _LEAST_DAMPING)

    def iterate(self) -> bool:
        """Take one step. Returns whether there was one to take."""
        if self.n_iter >= self.max_iter or not self.product > 0:
            return False
        check_cancelled()
        self.n_iter += 1
        system = self._factor()
        trial = self._step(system, 0.0, False, False)
        refined = self.product < _REFINED * self.nonzero_residual()
        step = self._step(system, trial.before * (trial.after / trial.before) ** 3, True, refined)
        if step.after > _STALLED * step.before:  # the corrector can go round in a circle
            step = self._step(system, _CENTRING * step.before, False, refined)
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

    def _curvature(self) -> Array:
        """The rows' weights in a step, within the range that an elimination can resolve."""
        residual, softness = self.nonzero_residual(), self.rows.softness
        if not (softness and residual):
            return self.rows.find_curvature(self._damping * residual)
        # Early on that residual can be a gross outlier's, whose damping would hold all other rows.
        damping = min(self._damping * residual, max(softness, _LEAST_DAMPING * residual))
        return np.maximum(self.rows.find_curvature(damping), _LEAST_CURVATURE / residual)

    def _factor(self) -> _System:
        design, total = self.design, self.design.weights.total
        weights = design.weights.times(self._curvature())
        elimination = Elimination(self.factors, weights)
        storage, x_effects = reprojected(design, elimination)
        weighted = Design(storage, design.y, weights, False)
        form, alpha = self.form, self.alpha
        if len(self.penalised) or self._flat.any():
            curvature, diagonal = self.penalty_rows.find_curvature(), self.alpha * form.diagonal
            diagonal[self._flat] += weighted.weights.mass * self._source_variance[self._flat]
            diagonal[self.penalised] += curvature * self.alpha * self._l1 * self._units**2 / total
            form, alpha = QuadraticForm(diagonal), 1.0
        mean_curvature = weighted.weights.mass / total
        space = penalised_space(weighted, form, alpha / mean_curvature)
        return _System(elimination, x_effects, space, mean_curvature)

    def _balancing(
        self, system: _System, duals: Array, l1_duals: Array, coef: Array, tol: float = TOL
    ) -> _Move:
        """The move that cancels what is left of the gradient at `coef`, given the duals of the rows
        and of the penalty."""
        design, total = self.design, self.design.weights.total
        sums = system.elimination.sums(duals, design.weights.values)
        neg_gradient = design.correlate(duals)[:-1] - sums @ system.x_effects / total
        neg_gradient -= self.alpha * self.form.gradient(coef)
        neg_gradient[self.penalised] += l1_duals * self.alpha * self._l1 * self._units / total
        step = system.space.solve(neg_gradient) / system.mean_curvature
        step[self._flat] = 0
        return step, system.elimination.effects(sums, tol) - system.x_effects @ step

    def _changes(self, coef: Array, effects: Array) -> tuple[Array, Array]:
        """What a move does to the residuals of the rows, and of the penalty."""
        change = self.design.multiply(np.append(-coef, 0.0))
        self.factors.less(change, 0.0, effects, out=change)
        return change, -self._units * coef[self.penalised]

    def _step(self, system: _System, target: float, corrected: bool, refined: bool) -> Step:
        rows, penalty_rows = self.rows, self.penalty_rows
        move = coef, effects = self._balancing(
            system, rows.aim(target, corrected), penalty_rows.aim(target, corrected), self.coef
        )
        if refined:
            change, own_change = self._changes(*move)
            duals = rows.follow(change), penalty_rows.follow(own_change)
            move = self._balancing(system, *duals, self.coef + coef, _REFINEMENT_TOL)
            coef, effects = coef + move[0], effects + move[1]
            del change, duals
        change, own_change = self._changes(*move)
        figures = np.vstack([rows.complete(change), penalty_rows.complete(own_change)])
        overshoots = np.maximum(figures[:, :2].max(axis=0), _TO_BOUNDARY)
        dual, primal = (_TO_BOUNDARY / overshoots).tolist()
        if self.rows.softness or (self.alpha and not self.form.is_zero):  # which couple the two
            dual = primal = min(dual, primal)
        products = figures[:, 2:].sum(axis=0) / (2 * (self.rows.total + penalty_rows.total))
        after = products @ [1, dual, primal, dual * primal]
        return Step(coef, effects, dual, primal, float(products[0]), max(float(after), 0.0))

    def snapped(self) -> Array:
        """Theta, with exact zeros where the L1 penalty holds a coefficient there."""
        theta, state = self.theta, self.penalty_rows.state
        scale = max(self.usual_residual(), _AWAY**3 * self.product)
        held = np.maximum(state[2], state[3]) < state[:2].min(axis=0) * scale
        theta[self.penalised[held]] = 0
        return theta
