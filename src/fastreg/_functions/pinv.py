"""The pseudo-inverse, from the factorisation that least squares uses."""

from typing import Any

import numpy as np
import scipy.linalg

from .._data.build import build_design
from .._data.memory import require_memory
from .._data.products import centred_product
from .._data.validation import READABLE, as_matrix
from .._factor.column_space import column_space
from .._kernels import Array
from .._numerics import linalg
from .._numerics.blas_limits import own_threads


def pinv(X: Any) -> Array:
    """The Moore–Penrose pseudo-inverse of X, of shape (p, n).

    `pinv(X) @ y` is the fit of `LinearRegression(fit_intercept=False)`. The rank is decided as it
    is there, against each column's own rounding, so a column in small units is not lost.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.pinv([[1.0, 1.0], [1.0, 1.0]])
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
    design = build_design(X, np.zeros(as_matrix(X, READABLE).shape[0]), None, False)
    require_memory(design.storage, design.p, design.n)
    with own_threads(design.n * design.p):
        space = column_space(design)
        if not space.rank:
            return np.zeros((design.p, design.n))
        basis = space.basis()
        scores = centred_product(design, basis)
        # The scores are orthonormal but for the factor's rounding, which a second QR removes.
        left, triangle = scipy.linalg.qr(scores, mode="economic", check_finite=False)
        return linalg.product(space.min_norm(basis @ linalg.invert_upper(triangle)), left.T)
