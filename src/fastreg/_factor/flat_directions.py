"""Directions of the coefficients that neither X nor a quadratic penalty's matrix notices.

The constant is one, for a full set of indicators or B-splines with an intercept and a penalty on
differences. The objective is constant along such a direction, so rounding alone would decide how
far a solver goes. Penalising it leaves the optimum as it is, and picks the fit of least norm.

Neither null space can be found accurately by itself: a difference penalty has eigenvalues near
zero, and so has a basis with few rows under it. That of the sum of the two matrices can.
"""

import math
from collections.abc import Callable

import numpy as np

from .._data.design import Design
from .._data.products import centred_product
from .._kernels import EPS, Array
from .._numerics import linalg
from .._numerics.symmetric import eigh
from .column_space import column_noise, rank_revealing_qr
from .quadratic_form import MatrixForm, QuadraticForm

# An eigenvalue of the sum, scaled to a unit diagonal, may be zero if it is below this.
_SUSPECT = 1e-11


def flat_directions(
    gram: Array, matrix: Array, times_x: Callable[[Array], Array], noise: Array
) -> Array:
    """Columns that span the null space which X and a semi-definite matrix share.

    `gram` is XᵀX, `times_x` multiplies X by a matrix, and `noise` is each column's rounding.
    """
    p, balanced = len(gram), matrix * _balance(gram, matrix)
    scale = np.sqrt(np.abs(gram.diagonal()) + np.abs(balanced.diagonal()))
    scale[scale <= noise] = np.inf  # a column that neither has is no part of any direction
    balanced /= np.outer(scale, scale)
    total = linalg.plus_diagonal(gram / np.outer(scale, scale) + balanced, np.isinf(scale))
    factor = linalg.cholesky(total)
    if factor is not None and linalg.extreme_singular_values(factor)[1] ** 2 > 10 * _SUSPECT:
        return np.zeros((p, 0))

    values, vectors = eigh(total)
    suspects = vectors[:, values <= _SUSPECT]
    rounding = 4 * EPS * math.sqrt(p)
    error = rounding * values[-1] / math.sqrt(values[suspects.shape[1]])
    # The Gram matrix has squared X, so only X itself can tell a small direction from a null one.
    images = times_x(suspects / scale[:, None])
    space = rank_revealing_qr(images, noise / scale @ np.abs(suspects) + error)
    null_of_x = np.linalg.qr(suspects @ space.null_basis())[0]
    penalties, mixtures = np.linalg.eigh(null_of_x.T @ balanced @ null_of_x)
    null_of_x = null_of_x @ mixtures
    cancelling = (np.abs(null_of_x) * (np.abs(balanced) @ np.abs(null_of_x))).sum(axis=0)
    return null_of_x[:, penalties <= rounding * cancelling + error**2] / scale[:, None]


def _balance(gram: Array, matrix: Array) -> float:
    """The factor that makes the matrix as large as the Gram matrix in a usual column."""
    both = (gram.diagonal() > 0) & (matrix.diagonal() > 0)
    return float(np.median(gram.diagonal()[both] / matrix.diagonal()[both])) if both.any() else 1.0


def with_least_norm(design: Design, form: QuadraticForm) -> QuadraticForm:
    """The form with its flat directions penalised. Bounds apart, the fitted values stay put."""
    if not isinstance(form, MatrixForm):
        return form
    design.measure(gram=True)  # first, or `column_std` would make a pass of its own
    varies = design.column_std > 0
    gram = design.gram * np.outer(varies, varies)
    noise = column_noise(design, design.storage.epsilon) * varies

    def times_x(directions: Array) -> Array:
        product = centred_product(design, directions * varies[:, None])
        return product * design.weights.root_shares()[:, None]

    flat = flat_directions(gram, form.matrix, times_x, noise)
    if not flat.size:
        return form
    flat = np.linalg.qr(flat)[0]
    # As much as each direction can be penalised without swamping any column's own curvature.
    curvature = form.matrix.diagonal() + gram.diagonal() / _balance(gram, form.matrix)
    live = curvature > 0
    penalties = 1 / (flat[live] ** 2 / curvature[live, None]).sum(axis=0)
    center = form.center - flat @ (form.center @ flat)
    return MatrixForm(form.matrix + (flat * penalties) @ flat.T, center)
