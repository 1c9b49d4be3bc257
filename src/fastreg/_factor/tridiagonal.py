"""Ridge fits at any alpha, from XXᵀ or XᵀX made tridiagonal: half an eigendecomposition.

Free columns or a poor condition call for a spectrum.
"""

import numpy as np

from .._data.cache import cached
from .._data.design import Design
from .._data.products import centred_response
from .._kernels import EPS, Array
from .._numerics import linalg
from .._numerics.symmetric import Tridiagonal
from .quadratic_form import QuadraticForm
from .row_side import KERNEL_CONDITION, RowSide, row_side
from .spectrum import EIGEN_CONDITION, Decomposition, is_wide, is_within, spectrum

# Past this condition the duals of dependent rows would swamp the others' in leave-one-out.
_DEPENDENT_CONDITION = 1e5
# The coefficients are Xᵀa only to this share of a.
_ROUNDING = 4 * EPS
# With more dense rows than these for each column, a spectrum repays its eigenvectors.
_ROWS_FOR_COLUMN = 10


class RowTridiagonal(Decomposition):
    """A fit's coordinates are its duals: the a for which the coefficients are Xᵀa."""

    method = "kernel tridiagonal"

    def __init__(self, side: RowSide) -> None:
        self.side, self.form = side, side.tridiagonal
        self.basis = side.expand(self.form.basis())

    def projections(self, design: Design) -> Array:
        return (centred_response(design) * self.side.roots) @ self.basis

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        return linalg.product(self.basis, self.form.solve(alphas, projections).T).T

    def coefs(self, coordinates: Array) -> Array:
        return self.side.from_duals(coordinates)

    def residual_figures(
        self, responses: Array, alphas: Array, coordinates: Array
    ) -> tuple[Array, Array, Array]:
        """For each fit: its mean squared residual, its penalty, and ‖r − alpha·a‖.

        With residuals r = y − XXᵀa, the gap is half that norm squared, and the norm bounds every
        violation too.
        """
        side = self.side
        duals = side.reduce(coordinates.T)
        fitted = linalg.product(side.kernel, duals)
        residuals = side.reduce((responses * side.roots).T) - fitted
        rounding = _ROUNDING * self.form.extremes[1]
        mismatch = np.linalg.norm(residuals - alphas * duals, axis=0)
        mismatch += rounding * np.linalg.norm(duals, axis=0)
        return (residuals**2).sum(axis=0), alphas * (duals * fitted).sum(axis=0) / 2, mismatch


class ColumnTridiagonal(Decomposition):
    """A fit's coordinates are its coefficients in the basis that makes XᵀX tridiagonal."""

    method = "tridiagonal"

    def __init__(self, design: Design, l2: Array) -> None:
        scale = (design.gram.diagonal() * design.column_std > 0) / np.sqrt(l2)
        self.form = Tridiagonal(design.gram * scale * scale[:, None])
        self._scale, self._directions = scale, np.empty((0, 0))

    @property
    def directions(self) -> Array:
        """The basis, as coefficients."""
        if not self._directions.size:
            self._directions = self.form.basis() * self._scale[:, None]
        return self._directions

    def projections(self, design: Design) -> Array:
        return design.moments.cross @ self.directions

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        return self.form.solve(alphas, projections)

    def coefs(self, coordinates: Array) -> Array:
        return coordinates @ self.directions.T


def decomposition(design: Design, quadratic: QuadraticForm, least_alpha: float) -> Decomposition:
    """The cheapest decomposition of X that is accurate for every alpha from `least_alpha` up."""
    if is_wide(design, quadratic) and quadratic.diagonal.all() and design.n > design.fit_intercept:
        side = row_side(design, quadratic)
        limit = _DEPENDENT_CONDITION if side.has_dependent_rows() else KERNEL_CONDITION
        if is_within(limit, *side.tridiagonal.extremes, least_alpha):
            return _row_tridiagonal(design, side)
    elif quadratic.is_diagonal and quadratic.diagonal.all() and _has_many_columns(design):
        axes = _column_tridiagonal(design, quadratic)
        if is_within(EIGEN_CONDITION, *axes.form.extremes, least_alpha):
            return axes
    return spectrum(design, quadratic, least_alpha)


def _has_many_columns(design: Design) -> bool:
    """Whether eigenvectors would take longer than the work on the rows that they would spare."""
    few_rows = design.n <= _ROWS_FOR_COLUMN * design.p or not design.storage.is_nearly_dense
    return few_rows and design.p > linalg.BAND and design.y.ndim == 1


@cached
def _column_tridiagonal(design: Design, quadratic: QuadraticForm) -> ColumnTridiagonal:
    return ColumnTridiagonal(design, quadratic.diagonal)


@cached
def _row_tridiagonal(design: Design, side: RowSide) -> RowTridiagonal:
    return RowTridiagonal(side)
