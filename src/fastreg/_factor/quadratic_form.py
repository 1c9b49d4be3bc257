"""The smooth part of a penalty."""

import math
from typing import NamedTuple

import numpy as np

from .._data.cache import unlocked_property
from .._kernels import EPS, ROUNDING, Array, Index
from .._numerics import linalg

# A sum that is below this share of its terms has lost too many digits.
_CANCELLED = 1e-9


class Axes(NamedTuple):
    """A root of a semi-definite matrix M, that root's right inverse, and M's null space."""

    root: Array
    """L, with independent rows and LᵀL = M."""
    inverse: Array
    """T, with LT = I."""
    null: Array
    """Columns that span the null space."""


class QuadraticForm:
    """Σ diagonalⱼ βⱼ² / 2. A subclass has a full matrix, and a center other than zero."""

    is_diagonal = True

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal
        self.is_zero = self.is_diagonal and not np.count_nonzero(diagonal)

    @property
    def center(self) -> Array:
        return np.zeros(len(self.diagonal))

    def times(self, step: Array) -> Array:
        """The form's matrix times a vector, or times each row."""
        return self.diagonal * step

    def gradient(self, coef: Array) -> Array:
        return self.diagonal * coef

    def added_to(self, hessian: Array, alpha: float) -> Array:
        """A new matrix: the Hessian plus alpha times this form's."""
        return linalg.plus_diagonal(hessian, alpha * self.diagonal)

    def select(self, columns: Index) -> "QuadraticForm":
        return QuadraticForm(self.diagonal[columns])

    def scaled(self, units: Array) -> "QuadraticForm":
        """The form of the coefficients times `units`."""
        return QuadraticForm(self.diagonal * units**2)

    @property
    def axes(self) -> Axes:
        penalised, identity = self.diagonal > 0, np.eye(len(self.diagonal))
        roots = np.sqrt(self.diagonal[penalised])
        own = identity[:, penalised]
        return Axes((own * roots).T, own / roots, identity[:, ~penalised])


class MatrixForm(QuadraticForm):
    """(β − center)ᵀ matrix (β − center) / 2."""

    is_diagonal = False

    def __init__(self, matrix: Array, center: Array) -> None:
        super().__init__(matrix.diagonal())
        self.matrix, self._center = matrix, center

    @property
    def center(self) -> Array:
        return self._center

    def times(self, step: Array) -> Array:
        return step @ self.matrix

    def gradient(self, coef: Array) -> Array:
        return self.matrix @ (coef - self._center)

    def value(self, coef: Array) -> float:
        """The form. Far along a flat direction its terms cancel, and a root's do so far less."""
        step = coef - self._center
        value, terms = float(step @ self.matrix @ step), self._terms(np.abs(step))
        if value < _CANCELLED * terms:  # the root lacks the least eigenvalues, so it only refines
            value = max(float(np.square(self.axes.root @ step).sum()), value - EPS * terms)
        return value / 2

    def rounding(self, coef: Array) -> float:
        """The `value` that rounding in the coefficients can give where it should be zero."""
        return self._terms(ROUNDING * (np.abs(coef) + np.abs(self._center)))

    def _terms(self, sizes: Array) -> float:
        return float(sizes @ self.magnitudes @ sizes)

    @unlocked_property
    def magnitudes(self) -> Array:
        return np.abs(self.matrix)

    def added_to(self, hessian: Array, alpha: float) -> Array:
        return hessian + alpha * self.matrix

    def select(self, columns: Index) -> "MatrixForm":
        return MatrixForm(self.matrix[np.ix_(columns, columns)], self._center[columns])

    def scaled(self, units: Array) -> "MatrixForm":
        return MatrixForm(self.matrix * units * units[:, None], self._center / units)

    @unlocked_property
    def axes(self) -> Axes:
        scale = np.sqrt(np.maximum(self.diagonal, 0))
        unpenalised = scale == 0
        scale[unpenalised] = 1
        values, vectors = np.linalg.eigh(self.matrix / scale / scale[:, None])
        null = values <= 4 * EPS * math.sqrt(len(scale)) * values[-1]
        roots, kept = np.sqrt(values[~null]), vectors[:, ~null]
        kept[unpenalised] = 0  # rounding there would pass for a penalty in tiny units
        scale = scale[:, None]
        return Axes((kept * roots * scale).T, kept / roots / scale, vectors[:, null] / scale)
