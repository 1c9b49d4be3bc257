"""A working set of whole groups, and the Hessians of losses on it."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._certify.certify import violation_unit
from ..._data.design import Design
from ..._data.memory import require_square
from ..._kernels import ROUNDING, Array, Index, Mask
from ..._numerics.skinny import combinations
from ..._problem.problem import Problem
from ..._problem.structured import Structured
from .. import costs
from ..lasso.columns import Columns
from .hessians import DenseHessian, GramHessian, Hessian, RoundedColumns, SparseHessian
from .quadratic import LANES

# Violations are brought to this share of what a certificate allows.
_MARGIN = 0.7


class WorkingSet:
    columns: Index
    """The set's columns, in the order in which they are held."""
    penalty: Structured

    def __init__(self, problem: Problem) -> None:
        self.problem, self.design = problem, problem.design
        self.held: Columns | None = None
        self._part: Design | None = None
        self._rounded = RoundedColumns(problem.design.n)
        self.is_abreast = False
        """Whether alphas are best solved side by side."""
        self.suits_dual = False
        """Whether the squared loss is best solved on the n×n side."""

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
        self.suits_dual = dense and not self._by_gram and _has_norms(self.penalty)
        self.suits_dual &= costs.groups_prefer_dual(design, len(columns), len(self.penalty.sizes))
        require_square(self.penalty.compiled.widest, "the columns of a group")

    @property
    def part(self) -> Design:
        if self._part is None:
            self._part = self.design.select(self.columns)
        return self._part

    def hessian(self) -> Hessian:
        """The Hessian of the squared loss."""
        held, varies = self.held, self.design.column_std[self.columns] > 0
        if held is None:
            return GramHessian(self.part.gram * varies * varies[:, None], self.penalty)
        if self._by_gram:
            return GramHessian(held.gram(), self.penalty)
        if held.dense:
            return DenseHessian(held.matrix.T, self.penalty, self._rounded, self.columns)
        return SparseHessian(_scaled(held.matrix, 1.0, varies), held.mean * varies, self.penalty)

    def hessian_at(self, curvature: Array) -> tuple[Hessian, Array]:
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
        return DenseHessian(columns, self.penalty, RoundedColumns(design.n), self.columns), means

    def residuals(self, coefs: Array) -> Array | None:
        """The squared loss's residuals at these coefficients; None unless the set is dense."""
        if self.held is None or not self.held.dense:
            return None
        rows = coefs.reshape(-1, len(self.columns))
        fitted = combinations(rows, self.held.matrix.T).reshape(*coefs.shape[:-1], -1)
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


def _has_norms(penalty: Structured) -> bool:
    return penalty.tasks == 1 and not penalty.ridge and bool(penalty.weights.all())


def _scaled(matrix: Any, rows: Array | float, columns: Mask) -> Any:
    """A CSC matrix, with its rows and columns multiplied."""
    factors = np.broadcast_to(rows, matrix.shape[0])[matrix.indices]
    data = matrix.data * factors * np.repeat(columns, np.diff(matrix.indptr))
    return sparse.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
