"""The function `rolling`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._certify.certificate import Certificate
from .._certify.warning import warn_unless_converged
from .._data.build import build_designs
from .._data.frames import warn_if_reordered
from .._data.stream.chunks import checked_half_life
from .._data.validation import as_weights, check_count, check_number
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.model import TOL
from .._solvers.least_squares.batch import Batch, PlainRidge, rows_in_windows


@dataclass(frozen=True, eq=False)
class RollingFit:
    """What `rolling` returns: the fit to the window that ends at each row.

    Its arrays are NaN where a window has too few rows. With several targets, each has an axis for
    them after its first.

    Attributes
    ----------
    coefs : ndarray of shape (n, p)
    intercepts : ndarray of shape (n,)
    certificate : Certificate
        The worst over the windows. Its rank is the least.
    stderr : ndarray of shape (n, p + 1), or (n, p) with no intercept
        Classical, with the intercept's first. NaN under a penalty, and for what a window does not
        determine.
    r2 : ndarray of shape (n,)
        With no intercept it compares the fit with 0, and not with the mean.
    feature_names : tuple or None
        The columns of X, if it was a frame.
    """

    __module__ = "fastreg"

    coefs: Array
    intercepts: Array
    certificate: Certificate
    stderr: Any = None
    r2: Any = None
    feature_names: tuple[Any, ...] | None = None


def rolling(
    X: Any,
    y: Any,
    *,
    window: int | None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    min_rows: int | None = None,
    sample_weight: Any = None,
    half_life: float | None = None,
) -> RollingFit:
    """Least squares or ridge on every `window` consecutive rows.

    The cost of a row does not depend on the window, and a row that has left the window leaves no
    rounding behind. Where columns are dependent within a window, the fit is that of least norm.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, p)
    y : array of shape (n,) or (n, targets)
    window : int or None
        The rows in each fit, from 1 to n. None is all the rows so far.
    alpha : float
        The factor on an `L2` penalty, as in `solve`. `Ridge`'s alpha is a window's total weight
        times this.
    fit_intercept : bool
    min_rows : int, optional
        The fewest rows of positive weight that get a fit, so the first windows may be short. By
        default a window must be full; or, if it is None, have as many rows as there are parameters.
    sample_weight : array of shape (n,), optional
    half_life : float, optional
        Weights are multiplied by 2^(−age / half_life), where a window's last row has the age 0.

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
    penalty = PlainRidge(of_mean=check_number(alpha, "alpha"))
    half_life = checked_half_life(half_life)
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    data = build_designs(X, y, None, fit_intercept)
    design, n, weights = data.design, data.design.n, as_weights(sample_weight, data.design.n)
    if (length := n if window is None else check_count(window, "window")) > n:
        raise ValueError(f"window is {window}, but X has only {n} rows")
    fewest = min(design.p + design.fit_intercept, n) if window is None else 1
    if min_rows is not None and (fewest := check_count(min_rows, "min_rows")) > length:
        raise ValueError(f"min_rows is {min_rows}, but a window has only {length} rows")
    n_rows = rows_in_windows(weights, n, length)
    is_short = n_rows < fewest
    is_short[: length - 1] |= window is not None and min_rows is None
    own = design.storage, data.y, weights, design.fit_intercept, penalty, TOL
    batch = Batch(*own, n, has_errors=True)
    for values in (batch.coefs, batch.intercepts, batch.variances, batch.residual_squares):
        values[is_short] = np.nan
    with own_threads(n * design.p):
        design.measure()  # the first pass checks the entries
        batch.fit_windows(data.X, np.where(is_short, -1, np.arange(n)), length, half_life)
    warn_unless_converged(certificate := batch.certificate, TOL)
    stderr = batch.errors(n_rows * (not penalty.shrinks))[..., 1 - design.fit_intercept :]
    with np.errstate(all="ignore"):
        r2 = np.where(batch.total_squares > 0, batch.residual_squares / batch.total_squares, np.nan)
    coefs, intercepts, stderr, r2 = (
        values[:, 0] if data.targets == 1 else values
        for values in (batch.coefs, batch.intercepts, stderr, 1 - r2)
    )
    return RollingFit(coefs, intercepts, certificate, stderr, r2, design.names)
