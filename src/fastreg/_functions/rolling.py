"""The function `rolling`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._certify.certificate import Certificate, Certificates, Figures, judge
from .._certify.warning import warn_unless_converged
from .._data.build import build_design
from .._data.design import Design
from .._data.memory import require_memory
from .._data.storage.dense import DenseStorage
from .._data.validation import as_matrix, check_count, check_number
from .._kernels import EPS, Array
from .._kernels.rolling import Windows
from .._numerics.blas_limits import own_threads
from .._numerics.blocks import blocks
from .._numerics.threads import check_cancelled, in_order
from .._problem.model import TOL, Model
from .._solvers.least_squares.factored import least_squares
from ..losses import Squared
from ..penalties import L2


@dataclass(frozen=True, eq=False)
class RollingFit:
    """What `rolling` returns: the fit to the window that ends at each row.

    Attributes
    ----------
    coefs : ndarray of shape (n, p)
    intercepts : ndarray of shape (n,)
        Both are NaN until the first window is full.
    certificate : Certificate
        The worst over the windows. Its rank is the least.
    """

    __module__ = "fastreg"

    coefs: Array
    intercepts: Array
    certificate: Certificate


def rolling(
    X: Any, y: Any, *, window: int, alpha: float = 0.0, fit_intercept: bool = True
) -> RollingFit:
    """Least squares or ridge on every `window` consecutive rows.

    The cost of a row does not depend on the window, and a row that has left the window leaves no
    rounding behind. Where columns are dependent within a window, the fit is that of least norm.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, p)
    y : array of shape (n,)
    window : int
        The rows in each fit, from 1 to n.
    alpha : float
        The factor on an `L2` penalty, as in `solve`. `Ridge`'s alpha is `window` times this.
    fit_intercept : bool

    Returns
    -------
    RollingFit
        Its row i has seen row i of the data: to forecast a row, use the fit before it.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.rolling([[0], [1], [2], [3]], [0, 1, 4, 9], window=2).coefs.ravel()
    array([nan,  1.,  3.,  5.])
    """
    window, alpha = check_count(window, "window"), check_number(alpha, "alpha")
    design = build_design(X, y, None, fit_intercept)
    n, p = design.n, design.p
    if window > n:
        raise ValueError(f"window is {window}, but X has only {n} rows")
    require_memory(design.storage, n, p)
    require_memory(design.storage, (2 * math.isqrt(window) + 6) * p, p)
    coefs, intercepts = np.empty((n, p)), np.empty(n)
    coefs[: window - 1] = intercepts[: window - 1] = np.nan

    epsilon = np.full(p + 1, EPS)  # as in a single fit, a penalty leaves no rank to decide
    if not alpha:
        single = design.storage.single
        epsilon[:-1][slice(None) if single is None else single] = design.storage.epsilon

    def fit(span: tuple[int, int]) -> Certificate:
        windows = Windows(
            design.storage.rows, design.y, window, alpha * window, design.fit_intercept,
            epsilon, TOL, coefs, intercepts, check_cancelled,
        )  # fmt: skip
        windows.fit(*(min((end + 1) * window - 1, n) for end in span))
        # The kernel has scaled its figures, window by window, and knows what rounding excuses.
        figures = Figures(1.0, windows.optimality, windows.gap, 1.0, 1.0, 1.0)
        if windows.converged:
            figures.violation_rounding, figures.objective_rounding = windows.optimality, windows.gap
        method = "qr" if windows.rotated else "cholesky"
        return judge(figures, TOL, method, 1, None if alpha else windows.rank)

    with own_threads(design.n * design.p):
        design.measure()  # the first pass checks the entries
        certificates = list(in_order(fit, blocks(n // window, n * (p + 4) ** 3 / 4)))
        starts = np.flatnonzero(~np.isfinite(intercepts[window - 1 :]))
        matrix: Any = as_matrix(X) if len(starts) else None
        for start in starts.tolist():
            check_cancelled()
            rows, end = slice(start, start + window), start + window - 1
            coefs[end], intercepts[end], own = _fit_alone(design, matrix[rows], rows, alpha)
            certificates.append(own)
    certificate = replace(
        Certificates.of(certificates).worst(),
        rank=None if alpha else min(one.rank or 0 for one in certificates),
        method="+".join(sorted({one.method for one in certificates})),
    )
    warn_unless_converged(certificate, TOL)
    return RollingFit(coefs, intercepts, certificate)


def _fit_alone(
    whole: Design, X: Any, rows: slice, alpha: float
) -> tuple[Array, float, Certificate]:
    """The coefficients, intercept and certificate of a window that needs a solver that pivots."""
    storage = DenseStorage(X if isinstance(X, np.ndarray) else X.toarray())
    storage.epsilon, storage.single = whole.storage.epsilon, whole.storage.single
    design = Design(storage, whole.y[rows], None, whole.fit_intercept)
    fit = least_squares(Model(Squared(), L2()).problem(design, alpha))
    return fit.theta[:-1], fit.intercept(design), fit.certificate
