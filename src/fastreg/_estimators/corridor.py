"""`EpsilonInsensitiveRegressor` and `MinimaxRegressor`: fits with a band around them."""

from dataclasses import KW_ONLY

import numpy as np

from .._data.build import Data
from .._data.products import unweighted
from .._data.validation import check_number
from .._problem.model import MAX_ITER, TOL, Model
from .._solvers.driver import fit_one
from .._solvers.hinge.minimax import solve_minimax, touching
from .._solvers.reduction import on_independent_columns
from ..losses import Absolute, EpsilonInsensitive
from ..penalties import L2
from .base import LinearModel
from .diagnostics import row_diagnostics
from .fitted import Fitted
from .parameters import with_parameters


@with_parameters
class EpsilonInsensitiveRegressor(LinearModel):
    """Linear support-vector regression: minimise Σ w·max(0, |r| − ε) / Σ w + alpha·‖coef‖²/2.

    The solution is exact, and the intercept is not penalised.

    Parameters
    ----------
    epsilon : float
        The tolerance, in y's units: errors within it are free.
    alpha : float
        May be 0. The C of scikit-learn's `SVR` is 1 / (alpha · Σ w).
    fit_intercept : bool
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    weights_ : ndarray of shape (n,)
        min(1, max(s, ε) / |r|), where s is the residuals' robust standard deviation.
    outliers_ : bool ndarray of shape (n,)
        The rows further from the fit than both 3s and ε.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    The flattest line within 1 of both points:

    >>> import fastreg as fr
    >>> fr.EpsilonInsensitiveRegressor(1.0, alpha=0.01).fit([[0], [1]], [0, 5]).coef_
    array([3.])
    """

    __module__ = "fastreg"

    epsilon: float = 0.1
    alpha: float = 0.0
    _: KW_ONLY
    fit_intercept: bool = True
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        return Model(EpsilonInsensitive(self.epsilon), L2(), tol=self.tol, max_iter=self.max_iter)

    def _fit(self, model: Model, data: Data) -> Fitted:
        fit = fit_one(model.problem(data.design, check_number(self.alpha, "alpha")))
        return Fitted.of(data.design, fit, **row_diagnostics(data, fit, model.loss_kernel))


@with_parameters
class MinimaxRegressor(LinearModel):
    """The narrowest corridor that holds every point: minimise max |r|, exactly.

    Of a sample weight it asks only whether it is zero. One outlier moves it as far as it likes.

    Parameters
    ----------
    fit_intercept : bool
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    half_width_ : float
        The largest absolute residual.
    support_ : int ndarray
        The numbers of the rows that touch the corridor.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.MinimaxRegressor().fit([[0], [1], [2], [3], [4]], [0, 1, 2, 1, 0])
    >>> round(model.half_width_, 9), model.support_
    (1.0, array([0, 2, 4]))
    """

    __module__ = "fastreg"
    _family = "minimax"
    _absorbs = False

    _: KW_ONLY
    fit_intercept: bool = True
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        return Model(Absolute(), tol=self.tol, max_iter=self.max_iter)

    def _accepted(self, data: Data) -> Data:
        data = super()._accepted(data)
        data.design, data.weights = unweighted(data.design), None
        return data

    def _fit(self, model: Model, data: Data) -> Fitted:
        design = data.design
        fit = on_independent_columns(model.problem(design), None, solve_minimax)
        support = np.flatnonzero(touching(design, fit))
        support = support if data.kept is None else data.kept[support]
        return Fitted.of(design, fit, half_width_=fit.objective, support_=support)
