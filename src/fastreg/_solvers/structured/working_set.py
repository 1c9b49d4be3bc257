"""Fits on a working set of whole groups.

The squared loss is its own quadratic model. Huber's and the expectile loss take proximal Newton
steps, whose curvature is blended with one that bounds the loss for as long as steps fail.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..._certify.certify import violation_unit
from ..._certify.first_order import state_of_sweep
from ..._data.design import Design
from ..._data.memory import require_square
from ..._kernels import EPS, ROUNDING, Array, Index
from ..._numerics.linalg import product
from ..._problem.loss import QuadraticLoss
from ..._problem.problem import Problem
from ..._problem.structured import Structured
from .. import costs
from ..lasso.columns import Columns
from .hessians import DenseHessian, GramHessian, Hessian, SparseHessian
from .quadratic import LANES, Quadratic

# Violations are brought to this share of what a certificate allows.
_MARGIN = 0.7
# A model of a loss is minimised until this share of its violations is left.
_FORCING = 0.02
_LEAST_DAMPING, _HALVINGS = 1e-8, 8


class WorkingSet:
    columns: Index
    """In the order in which they are held."""
    penalty: Structured

    def __init__(self, problem: Problem) -> None:
        self.problem, self.design = problem, problem.design
        self.held: Columns | None = None
        self._part: Design | None = None
        self.is_abreast = False
        """Whether alphas are best solved side by side."""

    def choose(self, columns: Index, n_alphas: int) -> None:
        design, whole = self.design, self.problem.regularizer
        assert isinstance(whole, Structured)
        self.is_abreast = n_alphas > 1 and whole.is_convex and whole.tasks == 1
        has_lanes = self.is_abreast or whole.tasks >= LANES
        self._by_gram = costs.groups_prefer_gram(design, len(columns), has_lanes)
        dense = design.storage.is_dense or design.storage.is_nearly_dense
        if self._by_gram:
            dense = not design.has_gram and costs.suits_dense_copy(design, len(columns))
        if self._by_gram and not dense:
            self.held, self.columns = None, columns
        else:
            if self.held is None or self.held.dense != dense:
                self.held = Columns(self.problem, dense)
            self.columns = self.held.choose(columns).index.copy()
        self.is_abreast &= dense and not self._by_gram
        self.penalty, self._part = whole.select(self.columns), None
        require_square(self.penalty.compiled.widest, "the columns of a group")

    @property
    def part(self) -> Design:
        if self._part is None:
            self._part = self.design.select(self.columns)
        return self._part

    def hessian(self) -> Hessian:
        """That of the squared loss."""
        held, varies = self.held, self.design.column_std[self.columns] > 0
        if held is None:
            return GramHessian(self.part.gram * varies * varies[:, None], self.penalty)
        if self._by_gram:
            return GramHessian(held.gram(), self.penalty)
        if held.dense:
            return DenseHessian(held.matrix.T, self.penalty)
        return SparseHessian(_scaled(held.matrix, 1.0, varies), held.mean * varies, self.penalty)

    def _curved(self, curvature: Array) -> tuple[Hessian, Array]:
        """The Hessian at these curvatures, once the offset is eliminated; and the centred columns'
        means under them."""
        held, design, roots = self.held, self.design, np.sqrt(curvature)
        varies, total = design.column_std[self.columns] > 0, design.weights.average(curvature)
        centre = self.part.correlate(curvature)[:-1] / total * design.fit_intercept
        means = (centre - self.part.moments.mean) * varies
        if held is not None and not held.dense:
            matrix = _scaled(held.matrix, roots, varies)
            return SparseHessian(matrix, centre * varies * total**0.5, self.penalty), means
        if held is None:
            gram = self.part.hessian(curvature)[:-1, :-1] - total * np.outer(centre, centre)
            return GramHessian(gram * varies * varies[:, None], self.penalty), means
        columns = (held.matrix.T - np.outer(means, held.roots)) * roots
        if self._by_gram:
            return GramHessian(columns @ columns.T, self.penalty), means
        return DenseHessian(columns, self.penalty), means

    def residuals(self, coefs: Array) -> Array | None:
        """Those of the squared loss, if the columns are at hand."""
        if self.held is None or not self.held.dense:
            return None
        rows = coefs.reshape(-1, len(self.columns))
        fitted = product(self.held.matrix, rows.T).T.reshape(*coefs.shape[:-1], -1)
        return ((self.held.response - fitted) / self.held.roots).reshape(len(rows), -1)

    def tolerances(self, alpha: float, dual_rms: float, tol: float) -> Array:
        """The violations that leave both the optimality and the gap within tol."""
        penalty, std = self.penalty, self.design.column_std[self.columns]
        unit = violation_unit(self.problem, dual_rms) * std
        strengths = penalty.l1 + penalty.weights / np.sqrt(penalty.sizes * penalty.tasks)
        strengths = alpha * strengths[penalty.labels] * penalty.units
        allowed = np.minimum(unit, strengths) if penalty.is_convex else unit / 30
        allowed = _MARGIN * tol * np.where(strengths > 0, allowed, 1e-3 * unit)
        return np.where(std > 0, np.maximum(allowed, ROUNDING / 16 * unit), np.inf)

    def minimise_loss(self, alpha: float, theta: Array, tol: float) -> tuple[Array, int]:
        """The theta on the working set for a loss other than the squared one, and its iterations."""
        problem, part, penalty, alphas = self.problem, self.part, self.penalty, np.array([alpha])
        loss, residuals, damping, least = problem.loss, np.empty(part.n), 0.01, np.inf
        assert isinstance(loss, QuadraticLoss)
        for count in range(1, problem.max_iter + 1):
            state = state_of_sweep(part, part.sweep(loss, theta, residuals))
            coefs, floor = theta[None, :-1].copy(), ROUNDING / 8 * part.coordinates.size(theta)
            each = penalty.violations(alpha, coefs, state.neg_gradient[None], part.column_std).each
            allowed = np.maximum(
                self.tolerances(alpha, state.dual_rms, tol), floor * part.column_std
            )
            drift = max(1e-3 * tol * violation_unit(problem, state.dual_rms), floor)
            excess = max(float((np.abs(each) / allowed).max()), abs(state.mean_dual) / drift)
            if excess <= 1:
                break
            curvature = loss.curvature(residuals)
            bound = max(loss.curvature_left, loss.curvature_right)
            bound = bound / np.maximum(np.abs(residuals) / loss.delta, 1)
            curvature += damping * (bound - curvature)
            hessian, means = self._curved(curvature)
            gradient = (state.neg_gradient - state.mean_dual * means) * (part.column_std > 0)
            allowed *= max(_FORCING * float((np.abs(each) / allowed).max()), 1)
            model = Quadratic(hessian, coefs, gradient[None], allowed, problem.max_iter)
            goal = model.in_turn(alphas)[0][0, 0]
            mean_fit = state.mean_dual / part.weights.average(curvature) - means @ (goal - coefs[0])
            goal = part.coordinates.theta(goal, part.coordinates.mean_fit(theta) + mean_fit)
            before, moves = (
                state.loss + penalty.penalty_of(alpha, coefs),
                part.multiply(goal - theta),
            )
            for length in 0.5 ** np.arange(_HALVINGS):
                new = goal if length == 1 else theta + length * (goal - theta)
                after = part.weights.average(loss.value(residuals - length * moves))
                if (after := after + penalty.penalty_of(alpha, new[:-1])) <= before * (1 + 8 * EPS):
                    theta = new
                    break
            if after > before * (1 - 8 * EPS) and excess >= least and (length == 1 or damping == 1):
                break  # rounding is all that is left
            least = min(least, excess)
            damping = (
                max(damping / 10, _LEAST_DAMPING) if length == 1 else min(damping / length**2, 1)
            )
        return theta, count


def _scaled(matrix: Any, rows: Array | float, columns: Array) -> Any:
    """A CSC matrix, with its rows and columns multiplied."""
    factors = np.broadcast_to(rows, matrix.shape[0])[matrix.indices]
    data = matrix.data * factors * np.repeat(columns, np.diff(matrix.indptr))
    return sparse.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
