"""A symmetric matrix as QTQᵀ, with T tridiagonal: half way to its eigendecomposition.

That is far enough to solve with the matrix plus any multiple of the identity. No result depends on
the number of threads, as those of a threaded LAPACK would.
"""

from functools import cached_property, partial

import numpy as np

from .._kernels import Array, eigen, tridiagonal
from .linalg import BAND, bands
from .threads import in_order


class Tridiagonal:
    """The reduction QTQᵀ of a semi-definite matrix that is not empty."""

    def __init__(self, matrix: Array) -> None:
        # A power of two keeps squares of the entries in range, as LAPACK's driver would.
        self._unit = 2.0 ** int(np.frexp(matrix.diagonal().max())[1])
        by_column = matrix if matrix.strides[0] < matrix.strides[1] else matrix.T
        self._reflectors = np.divide(by_column, self._unit, order="F")
        self._diagonal, self._off_diagonal, self._factors = eigen.tridiagonalise(self._reflectors)
        # LAPACK may write these ones for a moment and then restore them, while other threads read.
        np.fill_diagonal(self._reflectors[1:], 1.0)
        self._basis: Array | None = None

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least eigenvalue and the largest."""
        value = partial(tridiagonal.eigenvalue, self._diagonal, self._off_diagonal)
        return self._unit * value(1), self._unit * value(len(self._diagonal))

    def basis(self) -> Array:
        """Q."""
        if self._basis is None:
            self._basis = self._rotated(np.eye(len(self._diagonal), order="F"), True)
        return self._basis

    def _rotated(self, matrix: Array, is_identity: bool) -> Array:
        """Q times a square matrix, in place. Later reflectors spare the identity's columns."""

        def rotate(band: slice) -> None:
            count = (band.stop if is_identity else len(matrix)) - 1
            eigen.apply_reflectors(self._reflectors, self._factors, count, matrix[:, band])

        list(in_order(rotate, bands(len(matrix))[::-1]))
        return matrix

    def solve(self, alphas: Array, rows: Array) -> Array:
        """(T + alpha)⁻¹ times a row, for each of the alphas: their own, or one for all."""
        solutions = np.empty((len(alphas), len(self._diagonal)))
        np.divide(rows, self._unit, out=solutions)
        tridiagonal.solve(self._diagonal, self._off_diagonal, alphas / self._unit, solutions)
        return solutions

    def inverse_forms(self, alphas: Array, rows: Array) -> Array:
        """xᵀ(T + alpha)⁻¹x, with a row for each row x and a column for each alpha."""
        scaled = alphas / self._unit
        forms = partial(tridiagonal.inverse_forms, self._diagonal, self._off_diagonal, scaled)
        return np.vstack(list(in_order(forms, [rows[b] for b in bands(len(rows))]))) / self._unit

    def eigh(self) -> tuple[Array, Array]:
        """Ascending eigenvalues, and their vectors."""
        values, vectors = self._diagonal.copy(), np.empty_like(self._reflectors)
        eigen.diagonalise(values, self._off_diagonal.copy(), vectors)
        return values * self._unit, self._rotated(vectors, False)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and their vectors."""
    return np.linalg.eigh(matrix) if len(matrix) <= BAND else Tridiagonal(matrix).eigh()
