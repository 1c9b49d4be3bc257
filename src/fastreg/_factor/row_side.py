"""Least squares and ridge with no more rows than columns, on the n×n side.

The intercept and any unpenalised columns are rotated out of the rows. On what remains the
coefficients are Xᵀa, where (XXᵀ + alpha I) a = y.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._data.cache import cached, unlocked_property
from .._data.design import Design
from .._data.memory import require_memory
from .._data.products import centred_correlation, centred_fit, centred_rows
from .._kernels import EPS, Array
from .._numerics import linalg
from .._numerics.symmetric import Tridiagonal
from .column_space import column_noise, column_space
from .quadratic_form import QuadraticForm

# Beyond this condition of XXᵀ + alpha I, forming Xᵀa cancels more than six digits.
KERNEL_CONDITION = 1e6
# Without a penalty it cancels only the root of that, and each refinement still gains six digits.
_UNPENALISED_CONDITION = 1e10
# A refinement that would move the coefficients by a smaller share than this is not made.
_SETTLED = 1e-13


class RowSide:
    """The kernel XXᵀ, with rows scaled by √weight, columns by 1/√l2, and free ones rotated out."""

    def __init__(self, design: Design, l2: Array) -> None:
        require_memory(design.storage, design.n, design.n)
        self.design, self.roots = design, design.weights.root_shares()
        self.free, varies = np.flatnonzero(l2 == 0), design.column_std > 0
        self.scale = np.divide(varies, np.sqrt(l2), out=np.zeros(design.p), where=l2 > 0)
        self.null_share = 16 * EPS * math.sqrt(design.n)
        """An eigenvalue of the kernel below this share of the largest is rounding."""
        self.free_directions, self.free_scores = np.zeros((0, 0)), np.zeros((design.n, 0))
        if len(self.free):
            part = design.select(self.free)
            self.free_directions = column_space(part, epsilon=EPS).whitener()
            self.free_scores = centred_rows(part) @ self.free_directions
        self.fixed = design.fit_intercept + self.free_scores.shape[1]
        if self.fixed:
            fixed = np.empty((design.n, self.fixed), order="F")
            fixed[:, 0], fixed[:, design.fit_intercept :] = self.roots, self.free_scores
            self._reflectors = lapack.dgeqrf(fixed, 64 * self.fixed, overwrite_a=True)[:2]

    def _rotate(self, matrix: Array, side: str, transpose: str, overwrite: bool) -> Array:
        if not (self.fixed and matrix.size):
            return matrix
        work = 64 * (max(matrix.shape) + 65)
        rotated: Array
        rotated, _, _ = lapack.dormqr(side, transpose, *self._reflectors, matrix, work, overwrite)
        return rotated

    def reduce(self, columns: Array) -> Array:
        """Coordinates in the space orthogonal to the intercept and the free columns."""
        return self._rotate(columns, "L", "T", False)[self.fixed :]

    def expand(self, columns: Array) -> Array:
        padded = np.zeros((self.design.n, columns.shape[1]), order="F")
        padded[self.fixed :] = columns
        return self._rotate(padded, "L", "N", True)

    @unlocked_property
    def kernel(self) -> Array:
        products = self.design.storage.outer(self.scale)
        products *= self.roots
        products *= self.roots[:, None]
        products = self._rotate(self._rotate(products.T, "L", "T", True), "R", "N", True)
        return products[self.fixed :, self.fixed :]

    @unlocked_property
    def tridiagonal(self) -> Tridiagonal:
        return Tridiagonal(self.kernel)

    def has_dependent_rows(self) -> bool:
        """Whether the rows are dependent, or so nearly that the kernel cannot tell."""
        least, largest = self.tridiagonal.extremes
        return least <= self.null_share * largest

    def from_duals(self, duals: Array) -> Array:
        """The penalised coefficients for each row of expanded duals."""
        coefs = centred_correlation(self.design, duals / self.roots)
        coefs *= self.scale**2
        return coefs

    def with_free(self, coefs: Array, scores: Array) -> Array:
        """Fill in the free coefficients, so that the fit has these scores on their columns."""
        if len(self.free):
            fitted = centred_fit(self.design, coefs) * self.roots
            coefs[:, self.free] = (scores - fitted @ self.free_scores) @ self.free_directions.T
        return coefs


@cached
def row_side(design: Design, quadratic: QuadraticForm | None) -> RowSide:
    """The design's `RowSide` for a diagonal penalty, or for no penalty if that is None."""
    return RowSide(design, np.ones(design.p) if quadratic is None else quadratic.diagonal)


class KernelFactor(NamedTuple):
    """The Cholesky factor of XXᵀ + alpha I on a `RowSide`."""

    side: RowSide
    alpha: float
    factor: Array
    condition: float


@cached
def kernel_factor(design: Design, quadratic: QuadraticForm, alpha: float) -> KernelFactor | None:
    """The Cholesky factor of XXᵀ + alpha I; None if it is too ill conditioned to be trusted."""
    penalised = not quadratic.is_zero
    side = row_side(design, quadratic if penalised else None)
    factor = linalg.cholesky(linalg.plus_diagonal(side.kernel.T, alpha))
    if factor is None or not len(factor):
        return None
    largest, smallest = linalg.extreme_singular_values(factor)
    noise = 0 if penalised else column_noise(design, design.storage.epsilon).max()
    limit = KERNEL_CONDITION if penalised else _UNPENALISED_CONDITION
    trusted = smallest > max(largest / math.sqrt(limit), 4 * noise)
    return KernelFactor(side, alpha, factor, largest / smallest) if trusted else None


def kernel_solve(found: KernelFactor, responses: Array) -> tuple[Array, Array]:
    """Coefficients and residuals for rows of centred responses, refined."""
    side, alpha, factor, condition = found
    design = side.design
    residuals, free_scores = responses, (responses * side.roots) @ side.free_scores
    coefs, duals = np.zeros((len(responses), design.p)), np.zeros((len(factor), len(responses)))
    unexplained = right = side.reduce((responses * side.roots).T)
    for _ in range(3 if condition**2 > KERNEL_CONDITION else 2):
        step = linalg.cholesky_solve(factor, unexplained)
        # These are the squared norms, in XXᵀ + alpha I, of the step and of the duals.
        if ((step * unexplained).sum(axis=0) < _SETTLED**2 * (duals * right).sum(axis=0)).all():
            break
        duals += step
        coefs[:, side.free] = 0
        coefs = side.with_free(coefs + side.from_duals(side.expand(step).T), free_scores)
        residuals = responses - centred_fit(design, coefs)
        unexplained = side.reduce((residuals * side.roots).T) - alpha * duals
    return coefs, residuals
