"""Small dense linear algebra, straight on LAPACK: SciPy's checks cost more than a small fit."""

from functools import cache

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._kernels import Array, eigen, passes
from .blocks import even_slices
from .threads import in_order

# Up to this order, exact singular values are as cheap as an estimate.
EXACT_ORDER = 32
_POWER_STEPS = 8
# Past this ratio of singular values, bidiagonalisation loses digits in the small ones.
_GRADED = 1e5
# A product is shared out in bands of about this many rows; so is work on a matrix of this order.
BAND = 256


def cholesky(matrix: Array) -> Array | None:
    """The upper factor, or None if the matrix is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T)
    return None if failed else factor


def plus_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    total = matrix.copy()
    total.flat[:: len(total) + 1] += diagonal
    return total


def cholesky_solve(factor: Array, right: Array) -> Array:
    return lapack.dpotrs(factor, right)[0] if len(factor) else right


def solve_upper(factor: Array, right: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(factor, right, trans=transposed)[0] if right.size else right


def invert_upper(factor: Array) -> Array:
    return lapack.dtrtri(factor)[0] if len(factor) else factor


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    values, vectors, failed = lapack.dsyevd(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values, vectors


def left_singular(matrix: Array) -> tuple[Array, Array]:
    """The falling singular values of a matrix that is not empty, and their left vectors."""
    vectors, values, _, failed = lapack.dgesdd(matrix, full_matrices=False)
    if failed:
        raise np.linalg.LinAlgError("the singular values did not converge")
    return values, vectors


def lifted_cholesky(matrix: Array) -> Array | None:
    """Factor a matrix that is semi-definite but for rounding; None if it is indefinite."""
    factor, lift = cholesky(matrix), 1e-14
    while factor is None and lift < 1e-7:
        diagonal = matrix.diagonal()
        factor = cholesky(plus_diagonal(matrix, np.where(diagonal == 0, 1.0, lift * diagonal)))
        lift *= 100
    return factor


@cache
def _noise(size: int) -> Array:
    return np.random.default_rng(0).standard_normal(size)


def generic_vector(size: int) -> Array:
    """A fixed vector that no structure in the data is aligned with."""
    return _noise(1 << size.bit_length())[:size].copy()


def extreme_singular_values(factor: Array, exact: int = EXACT_ORDER) -> tuple[float, float]:
    """A triangle's largest and smallest singular value; by power iteration above the order
    `exact`."""
    if not len(factor):
        return 1.0, 1.0
    if len(factor) <= exact:
        values = lapack.dgesdd(factor, compute_uv=0)[1]
        return float(values[0]), float(values[-1])
    factor = np.asfortranarray(factor)
    large, inverse = (
        eigen.power_iteration(factor, generic_vector(len(factor)), _POWER_STEPS, inverted)
        for inverted in (False, True)
    )
    return large**0.5, inverse**-0.5


def bands(length: int) -> list[slice]:
    return even_slices(length, BAND)


def product(left: Array, right: Array) -> Array:
    """left @ right, on threads."""
    if len(left) <= BAND or left.ndim == 1:
        return left @ right
    out = np.empty((len(left), right.shape[1]))
    list(in_order(lambda band: np.matmul(left[band], right, out=out[band]), bands(len(left))))
    return out


def extend_gram(rows: Array, first: int, out: Array) -> None:
    """Complete out = rows @ rows.T, whose leading block of order `first` is known, on threads."""
    size = len(rows)
    count = 1 << int((size**2 - first**2) * rows.shape[1] / BAND**3).bit_length() // 2
    edges = np.sqrt(np.linspace(first**2, size**2, count + 1)).round().astype(int).tolist()

    def fill(band: slice) -> None:
        np.matmul(rows[band], rows[: band.start].T, out=out[band, : band.start])
        np.matmul(rows[band], rows[band].T, out=out[band, band])
        passes.mirror(out, band.start, band.stop)

    list(in_order(fill, list(map(slice, edges, edges[1:]))))


def graded_svd(matrix: Array, floor: float) -> tuple[Array, Array, Array]:
    """Thin U, s and V, accurate in every value above `floor` however the columns are scaled."""
    if not matrix.size:
        return matrix[:, :0], np.empty(0), matrix.T[:, :0]
    left, values, right = scipy.linalg.svd(matrix, full_matrices=False, check_finite=False)
    if values[0] <= _GRADED * max(values[-1], floor):
        return left, values, right.T
    wide = matrix.shape[0] < matrix.shape[1]
    # Jacobi's method, with row and column pivoting and no perturbation of tiny entries.
    values, left, right, work, _, _ = lapack.dgejsv(
        matrix.T if wide else matrix, joba=2, jobu=0, jobv=0, jobr=0, jobt=0, jobp=0
    )
    values = values * (work[0] / work[1])
    return (right, values, left) if wide else (left, values, right)
