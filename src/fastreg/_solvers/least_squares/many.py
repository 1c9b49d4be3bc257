"""Least squares and ridge for many targets at once, as matrix products.

The factorisations, and the evidence, are those of the solvers for one target. A fit that this
does not certify is left to them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._certify.certify import NEGLIGIBLE
from ..._certify.first_order import CANCELLED
from ..._data import Responses
from ..._factor.column_space import ColumnSpace, column_space
from ..._factor.row_side import kernel_factor, kernel_solve
from ..._factor.spectrum import ColumnSpectrum
from ..._kernels import TINY, Array, Mask
from ..._numerics import linalg
from ..._problem.problem import Problem
from ..._results import Certificate
from .factored import WELL_CONDITIONED
from .ridge_path import RowTridiagonal, decomposition

# Up to this condition, one step of refinement in working precision is as accurate as QR.
_PLAIN_REFINEMENT = 1e4


@dataclass
class Batch:
    """A fit for each target."""

    thetas: Array
    objectives: Array
    certificates: list[Certificate]


class ManyTargets:
    """The penalty is diagonal, and there are no bounds. Row k of any array is for target k."""

    def __init__(self, problem: Problem, responses: Responses) -> None:
        self.problem, self.design, self.responses = problem, problem.design, responses

    def _residuals(self, coefs: Array, rows: slice | Mask = slice(None)) -> Array:
        fitted = self.design.multiply(self.design.theta(coefs[rows], 0.0))
        np.subtract(self.responses.centred[rows], fitted, out=fitted)
        return fitted

    def _pulls(self, residuals: Array) -> Array:
        return self.design.centred(self.design.correlate(residuals))

    def by_factor(self, alpha: float) -> Batch | None:
        """None if X is too ill conditioned."""
        design, terms = self.design, self.problem.terms
        alphas = np.full(self.responses.count, alpha)
        if design.n <= design.p:
            problem = self.problem.at(alpha)
            if (found := kernel_factor(problem)) is None:
                return None
            coefs, residuals = kernel_solve(problem, *found, self.responses.centred)
            measures = self._measures(coefs, alphas, None, residuals)
            return self._batch(coefs, measures, "kernel cholesky")
        space = column_space(design, terms, alpha)
        if space.method != "cholesky" or space.condition > _PLAIN_REFINEMENT:
            return None
        coefs = space.solve(self.responses.cross)
        if space.condition > WELL_CONDITIONED:
            coefs += space.solve(self._pulls(self._residuals(coefs)) - alpha * terms.l2 * coefs)
        coefs = space.shortest(coefs.T).T
        measures = self._measures(coefs, alphas, space)
        return self._batch(coefs, measures, "cholesky", None if terms.curved else space)

    def by_decomposition(self, least_alpha: float) -> Callable[[Array], Batch]:
        """A solver for any alphas from `least_alpha` up, one for each target."""
        responses = self.responses
        axes = decomposition(self.design, self.problem.terms, least_alpha)
        projections = axes.projections_of(responses.centred, responses.cross)
        if axes.method == "svd" and isinstance(axes, ColumnSpectrum):
            coordinates = axes.shrunk(projections, np.array([axes.least_alpha]))
            residuals = self._residuals(axes.coefs(coordinates))
            left = axes.projections_of(residuals, self._pulls(residuals))
            projections = axes.strength * coordinates + left

        def solve(alphas: Array) -> Batch:
            coefs = axes.coefs(coordinates := axes.shrunk(projections, alphas))
            if isinstance(axes, RowTridiagonal):
                quick = axes.measures(responses.centred, responses.variances, alphas, coordinates)
                if quick[1:].max() <= self.problem.tol:
                    return self._batch(coefs, quick, axes.method)
            return self._batch(coefs, self._measures(coefs, alphas), axes.method)

        return solve

    def _evidence(self, coefs: Array, residuals: Array | None) -> tuple[Array, Array]:
        """The pulls and the mean squared residuals: from the moments, unless they would cancel."""
        design = self.design
        if residuals is not None or not design.has_gram:
            residuals = self._residuals(coefs) if residuals is None else residuals
            return self._pulls(residuals), design.average(residuals**2)
        cross, variances = self.responses.cross, self.responses.variances
        pulls = cross - coefs @ design.gram
        squares = variances - np.einsum("kj,kj->k", coefs, cross + pulls)
        inexact = squares < CANCELLED * (variances + (np.abs(coefs) @ design.spread) ** 2)
        if inexact.any():
            residuals = self._residuals(coefs, inexact)
            pulls[inexact], squares[inexact] = self._pulls(residuals), design.average(residuals**2)
        return pulls, squares

    def _measures(
        self,
        coefs: Array,
        alphas: Array,
        space: ColumnSpace | None = None,
        residuals: Array | None = None,
    ) -> Array:
        """Each fit's objective, optimality and gap."""
        design, l2 = self.design, self.problem.terms.l2
        violations, squares = self._evidence(coefs, residuals)
        gradients = coefs * l2
        gradients *= alphas[:, None]
        objectives = (squares + np.einsum("kj,kj->k", coefs, gradients)) / 2
        violations -= gradients
        violations[:, design.spread == 0] = 0
        sizes = np.abs(violations, out=gradients)
        sizes /= np.where(design.spread > 0, design.spread, 1)
        least = NEGLIGIBLE * self.responses.variances
        optimality = sizes.max(axis=1) / np.sqrt(np.maximum(squares, least) + TINY)

        # The objective is quadratic, so its excess is half the violation's norm in the inverse
        # Hessian, which the penalty alone bounds.
        excess = objectives
        if space is not None:
            scaled = violations[:, space.independent] / space.scale
            excess = (linalg.solve_upper(space.factor, scaled.T, True) ** 2).sum(axis=0) / 2
        elif l2.all() and alphas.all():
            excess = np.einsum("kj,kj->k", violations / l2, violations) / (2 * alphas)
        gaps = np.minimum(excess, objectives) / (np.maximum(objectives, least / 2) + TINY)
        return np.array([objectives, optimality, gaps])

    def _batch(
        self, coefs: Array, measures: Array, method: str, space: ColumnSpace | None = None
    ) -> Batch:
        rank, condition = (space.rank, space.condition) if space else (None, None)
        converged = (measures[1:].max(axis=0) <= self.problem.tol).tolist()
        certificates = [
            Certificate(optimality, gap, good, rank, condition, method, 1)
            for optimality, gap, good in zip(*measures[1:].tolist(), converged, strict=True)
        ]
        return Batch(self.design.theta(coefs, self.responses.means), measures[0], certificates)
