"""Ridge fits at many alphas, from one decomposition.

For a wide X it is enough to make XXᵀ tridiagonal, at half the cost of its eigenvectors. Free
columns or a poor condition call for a spectrum, as a tall X does.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ..._certify.certify import NEGLIGIBLE
from ..._certify.first_order import squared_evidence
from ..._certify.squared import certify_path
from ..._data import Design
from ..._factor.row_side import KERNEL_CONDITION, RowSide, row_side
from ..._factor.spectrum import Decomposition, is_wide, is_within, spectrum
from ..._kernels import EPS, TINY, Array
from ..._numerics import linalg
from ..._problem.problem import Fit, Problem, Terms
from ..._results import Certificate

_BATCH_ENTRIES = 1 << 20
# Past this condition the duals of dependent rows would swamp the others' in leave-one-out.
_DEPENDENT_CONDITION = 1e5
# The coefficients are Xᵀa only to this share of a; thin factors may drop this much more.
_ROUNDING, _DROPPED = 4 * EPS, 12 * EPS
# The fewest duals worth factoring, and the cost of that for each flop, against a product with X.
_THIN_ROWS, _QR_COST = 24, 30


class RowTridiagonal(Decomposition):
    """A fit's coordinates are its duals: the a for which the coefficients are Xᵀa."""

    method = "kernel tridiagonal"

    def __init__(self, side: RowSide) -> None:
        self.side, self.form = side, side.tridiagonal
        self.basis = side.expand(self.form.basis())

    def projections_of(self, responses: Array, cross: Array) -> Array:
        projections: Array = (responses * self.side.roots) @ self.basis
        return projections

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        return linalg.product(self.basis, self.form.solve(alphas, projections).T).T

    def coefs(self, coordinates: Array) -> Array:
        return self.side.from_duals(coordinates)

    def thin_coefs(self, duals: Array) -> tuple[Array, Array] | None:
        """Two factors of `coefs`, if that saves passes over X: a few duals span a whole path."""
        sizes = np.linalg.norm(duals, axis=1, keepdims=True)
        work = self.side.design.storage.entries / (_QR_COST * duals.size)
        if len(duals) < _THIN_ROWS or work < 1 or not 0 < sizes.min() <= sizes.max() < np.inf:
            return None
        span, triangle, _ = scipy.linalg.qr((duals / sizes).T, mode="economic", pivoting=True)
        span = span[:, np.abs(triangle.diagonal()) > _DROPPED]
        return (duals @ span, self.coefs(span.T)) if 2 * span.shape[1] < len(duals) else None

    def measures(
        self,
        responses: Array,
        variances: Array | float,
        alphas: Array,
        coordinates: Array,
        dropped: float = 0.0,
    ) -> Array:
        """With residuals r = y − XXᵀa, the gap is ‖r − alpha·a‖²/2, and that norm also bounds
        every violation, in its column's spreads."""
        side = self.side
        duals = side.reduce(coordinates.T)
        fitted = linalg.product(side.kernel, duals)
        residuals = side.reduce((responses * side.roots).T) - fitted
        unseen = (_ROUNDING + dropped) * self.form.extremes[1] * np.linalg.norm(duals, axis=0)
        mismatch = np.linalg.norm(residuals - alphas * duals, axis=0) + unseen
        squares, least = (residuals**2).sum(axis=0), NEGLIGIBLE * variances + TINY
        objectives = (squares + alphas * (duals * fitted).sum(axis=0)) / 2
        optimality = mismatch / np.sqrt(np.maximum(squares, least))
        return np.array([objectives, optimality, mismatch**2 / np.maximum(2 * objectives, least)])


def decomposition(design: Design, terms: Terms, least_alpha: float) -> Decomposition:
    """The cheapest that is accurate for every alpha from `least_alpha` up."""
    plain = is_wide(design, terms) and terms.l2.all() and design.n > design.fit_intercept
    if plain and "spectrum" not in design.factorisations:
        side = row_side(design, terms)
        limit = _DEPENDENT_CONDITION if side.has_dependent_rows() else KERNEL_CONDITION
        if is_within(limit, *side.tridiagonal.extremes, least_alpha):
            known: RowTridiagonal | None = design.factorisations.get("tridiagonal")
            if known is None or known.side is not side:
                known = design.factorisations["tridiagonal"] = RowTridiagonal(side)
            return known
    return spectrum(design, terms, least_alpha)


def is_decomposed(design: Design) -> bool:
    return "spectrum" in design.factorisations or "tridiagonal" in design.factorisations


def ridge_path(problem: Problem, alphas: Array, by_svd: bool = False) -> Iterator[Fit]:
    design, terms, least = problem.design, problem.terms, float(alphas.min())
    axes = spectrum(design, terms, least, True) if by_svd else decomposition(design, terms, least)
    coordinates = axes.shrunk(axes.projections(design), alphas)
    measures, thin = np.full((3, len(alphas)), np.inf), None
    if isinstance(axes, RowTridiagonal):
        response, variance = design.centred_response()[None], design.margins.y_variance
        thin = axes.thin_coefs(coordinates)
        measures = axes.measures(response, variance, alphas, coordinates, _DROPPED if thin else 0.0)
    size = max(_BATCH_ENTRIES // design.p, 4)
    for first in range(0, len(alphas), size):
        part = slice(first, first + size)
        batch = alphas[part]
        thetas = design.theta(thin[0][part] @ thin[1] if thin else axes.coefs(coordinates[part]))
        if measures[1:, part].max() <= problem.tol:
            figures = measures[:, part].tolist()
            for theta, objective, worst, gap in zip(thetas, *figures, strict=True):
                certificate = Certificate(worst, gap, True, None, None, axes.method, 1)
                yield Fit(theta, objective, certificate)
            continue
        evidence = squared_evidence(design, thetas)
        certified = certify_path(problem, axes.method, batch, thetas, evidence, [1] * len(batch))
        for k, fit in enumerate(certified, first):
            if not (fit.certificate.converged or by_svd or axes.method == "svd"):
                yield from ridge_path(problem, alphas[k:], by_svd=True)
                return
            yield fit
