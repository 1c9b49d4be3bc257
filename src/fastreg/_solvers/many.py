"""Least squares and ridge for many targets at once, as matrix products.

The factorisations, and the evidence, are those of the solvers for one target. A fit that this
does not certify is left to them.
"""

from collections.abc import Callable

import numpy as np

from .._design import Design
from .._kernels import TINY, Array, Mask, linalg
from .._results import Certificate
from .certificate import NEGLIGIBLE
from .column_space import ColumnSpace, column_space
from .evidence import CANCELLED
from .least_squares import WELL_CONDITIONED
from .problem import Fit, Problem
from .spectrum import RowSpectrum, spectrum
from .wide import kernel_factor, kernel_solve

# Up to this condition, one step of refinement in working precision is as accurate as QR.
_PLAIN_REFINEMENT = 1e4


class ManyTargets:
    """The penalty is diagonal, and there are no bounds. Row k of any array is for target k."""

    def __init__(self, problem: Problem, targets: list[Design]) -> None:
        self.problem, self.design = problem, problem.design
        moments = [target.margins for target in targets]
        self.cross = np.array([each.cross for each in moments])
        self.means = np.array([each.y_mean for each in moments])
        self.variances = np.array([each.y_variance for each in moments])
        self.responses = np.array([target.centred_response() for target in targets])

    def _residuals(self, coefs: Array, rows: slice | Mask = slice(None)) -> Array:
        fitted = self.design.multiply(self.design.theta(coefs[rows], 0.0))
        np.subtract(self.responses[rows], fitted, out=fitted)
        return fitted

    def _pulls(self, residuals: Array) -> Array:
        return self.design.centred(self.design.correlate(residuals))

    def by_factor(self, alpha: float) -> list[Fit | None] | None:
        """None if X is too ill conditioned."""
        design, terms, alphas = self.design, self.problem.terms, np.full(len(self.means), alpha)
        if design.n <= design.p:
            problem = self.problem.at(alpha)
            if (found := kernel_factor(problem)) is None:
                return None
            coefs, residuals = kernel_solve(problem, *found, self.responses)
            return self._certified(coefs, alphas, "kernel cholesky", None, residuals)
        space = column_space(design, terms, alpha)
        if space.method != "cholesky" or space.condition > _PLAIN_REFINEMENT:
            return None
        coefs = space.solve(self.cross)
        if space.condition > WELL_CONDITIONED:
            coefs += space.solve(self._pulls(self._residuals(coefs)) - alpha * terms.l2 * coefs)
        return self._certified(space.shortest(coefs.T).T, alphas, "cholesky", space)

    def by_spectrum(self, least_alpha: float) -> Callable[[Array], list[Fit | None]]:
        """A solver for any alphas from `least_alpha` up, one for each target."""
        axes = spectrum(self.design, self.problem.terms, least_alpha)
        projections = axes.projections_of(self.responses, self.cross)
        if axes.method == "svd" and not isinstance(axes, RowSpectrum):
            coordinates = axes.shrunk(projections, np.array([axes.least_alpha]))
            residuals = self._residuals(axes.coefs(coordinates))
            left = axes.projections_of(residuals, self._pulls(residuals))
            projections = axes.strength * coordinates + left

        def solve(alphas: Array) -> list[Fit | None]:
            return self._certified(
                axes.coefs(axes.shrunk(projections, alphas)), alphas, axes.method
            )

        return solve

    def _evidence(self, coefs: Array, residuals: Array | None) -> tuple[Array, Array]:
        """The pulls and the mean squared residuals: from the moments, unless they would cancel."""
        design = self.design
        if residuals is not None or not design.has_gram:
            residuals = self._residuals(coefs) if residuals is None else residuals
            return self._pulls(residuals), design.average(residuals**2)
        pulls = self.cross - coefs @ design.gram
        squares = self.variances - (coefs * (self.cross + pulls)).sum(axis=1)
        inexact = squares < CANCELLED * (self.variances + (np.abs(coefs) @ design.spread) ** 2)
        if inexact.any():
            residuals = self._residuals(coefs, inexact)
            pulls[inexact], squares[inexact] = self._pulls(residuals), design.average(residuals**2)
        return pulls, squares

    def _certified(
        self,
        coefs: Array,
        alphas: Array,
        method: str,
        space: ColumnSpace | None = None,
        residuals: Array | None = None,
    ) -> list[Fit | None]:
        design, terms = self.design, self.problem.terms
        pulls, squares = self._evidence(coefs, residuals)
        stiffness = alphas[:, None] * terms.l2
        objectives = (squares + (stiffness * coefs**2).sum(axis=1)) / 2
        violations = (pulls - stiffness * coefs) * (design.spread > 0)
        worst = (np.abs(violations) / np.where(design.spread > 0, design.spread, 1)).max(axis=1)
        optimality = worst / np.sqrt(np.maximum(squares, NEGLIGIBLE * self.variances) + TINY)

        # The objective is quadratic, so its excess is half the violation's norm in the inverse
        # Hessian, which the penalty alone bounds.
        excess = objectives
        if space is not None:
            scaled = violations[:, space.independent] / space.scale
            excess = (linalg.solve_upper(space.factor, scaled.T, True) ** 2).sum(axis=0) / 2
        elif stiffness.all():
            excess = (violations**2 / stiffness).sum(axis=1) / 2
        unit = np.maximum(objectives, NEGLIGIBLE * self.variances / 2) + TINY
        gaps = np.minimum(excess, objectives) / unit

        rank, condition = None, None
        if space is not None and not stiffness.any():
            rank, condition = space.rank, space.condition
        rows = zip(
            design.theta(coefs, self.means),
            objectives.tolist(),
            optimality.tolist(),
            gaps.tolist(),
            strict=True,
        )
        return [
            Fit(theta, objective, Certificate(violation, gap, True, rank, condition, method, 1))
            if violation <= self.problem.tol and gap <= self.problem.tol
            else None
            for theta, objective, violation, gap in rows
        ]
