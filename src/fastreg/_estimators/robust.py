"""`HuberRegressor`, `StudentTRegressor` and `MMRegressor`: fits with a scale."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from .._certify.fits import Fit
from .._data.build import Data
from .._data.design import Design
from .._data.validation import as_generator, check_choice, check_count, check_number
from .._kernels import Array
from .._problem.loss import LossKernel, StudentLoss
from .._problem.model import MAX_ITER, TOL, Model
from .._problem.problem import Problem
from .._problem.scale import JointScale, MedianScale
from .._solvers.driver import fit_one
from .._solvers.reduction import on_independent_columns
from .._solvers.remote.robust import Remote, fit_remote
from .._solvers.smooth.mm import EFFICIENT_C, solve_mm
from .._solvers.smooth.student import LEAST_DF, fit_student, least_df
from .._warn import warn
from ..losses import Bisquare, Huber, StudentT
from ..penalties import L2
from .base import LinearModel
from .diagnostics import row_diagnostics
from .fitted import Fitted
from .parameters import with_parameters
from .sampled import Sampled


@with_parameters
class HuberRegressor(Sampled):
    """Squared loss for small residuals and absolute loss for large ones.

    It minimises Σ w·(σ + 2σ·huber(r/σ)) + alpha·‖coef‖², where huber has its threshold at
    `epsilon`. It resists outliers in y, but not in X: for those use `MMRegressor`.

    Parameters
    ----------
    epsilon : float
        The threshold, in units of σ. At least 1 for the joint scale.
    scale : "joint", "mad" or float
        How σ is found. "joint" minimises over it too, as scikit-learn does. "mad" is the median
        absolute residual over 0.6745, as in R's `rlm` and statsmodels' `RLM`, which have
        `epsilon=1.345, alpha=0`. A number fixes it.
    alpha : float
    fit_intercept : bool
    warm_start : bool
        Start from the last fit. The optimum is the same.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    scale_ : float
        σ. It is 0 if most rows lie on the fit, which is then the L1 fit.
    weights_ : ndarray of shape (n,)
        Each row's weight in the fit: 1 within the threshold, and threshold / |r| beyond.
    outliers_ : bool ndarray of shape (n,)
        The rows beyond the threshold. Like `weights_`, absent after a fit on Dask.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.HuberRegressor().fit([[0], [1], [2], [3], [4], [5]], [0, 1, 2, 3, 90, 5])
    >>> model.coef_.round(3), model.outliers_.nonzero()[0]
    (array([1.]), array([4]))
    """

    __module__ = "fastreg"

    _: KW_ONLY
    epsilon: float = 1.35
    scale: float | str = "joint"
    alpha: float = 1e-4
    fit_intercept: bool = True
    warm_start: bool = False
    half_life: float | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        epsilon = check_number(self.epsilon, "epsilon", ends="()")
        if not isinstance(self.scale, str):
            scale = check_number(self.scale, "scale", ends="()")
            return Model(Huber(epsilon), L2(), scale=scale, tol=self.tol, max_iter=self.max_iter)
        check_choice(self.scale, "scale, unless it is a number,", ("joint", "mad"))
        model = Model(Huber(epsilon), L2(), tol=self.tol, max_iter=self.max_iter)
        model.rule = MedianScale(in_penalty=True)
        if self.scale == "joint":
            model.rule = JointScale(check_number(epsilon, "epsilon, with scale='joint',", 1))
        return model

    def _shrinks(self) -> bool:
        return check_number(self.alpha, "alpha") > HuberRegressor.alpha

    def _alpha_unit(self, design: Design) -> float:
        return float(self.scale_ / design.weights.mass)

    def _fit(self, model: Model, data: Data) -> Fitted:
        design = data.design
        alpha = check_number(self.alpha, "alpha") * (model.scale or 1) / design.weights.mass
        if isinstance(data, Remote):
            design, (fit,) = fit_remote(data, model.problem(design, alpha), [model.loss_kernel])
            return Fitted.of(design, fit, scale_=model.scale or fit.scale)
        fit = fit_one(model.problem(design, alpha), self._warm_start(model, design))
        rows = row_diagnostics(data, fit, model.loss_kernel.scaled(fit.scale))
        return Fitted.of(design, fit, scale_=model.scale or fit.scale, **rows)


@with_parameters
class StudentTRegressor(LinearModel):
    """Maximum likelihood with Student's t noise: coefficients, scale and degrees of freedom.

    The likelihood can have several maxima; this is the one that Huber's fit leads to.

    Parameters
    ----------
    df : float, optional
        The degrees of freedom. None estimates them, between 0.5 and 1e6; that takes several
        times as many rows as columns.
    fit_intercept : bool
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    scale_, df_ : float
        The scale is 0 if so many rows lie on the fit that the likelihood has no bound.
    weights_ : ndarray of shape (n,)
        Each row's weight in the fit, (df + 1) / (df + (r / scale)²).
    outliers_ : bool ndarray of shape (n,)
        The rows more than three robust standard deviations from the fit.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> model = fr.StudentTRegressor().fit(X, 2 * X[:, 0] + rng.standard_t(3, 5000))
    >>> model.coef_.round(1), round(model.df_)
    (array([2.]), 3)
    """

    __module__ = "fastreg"
    _family = "student"
    _absorbs = False

    df: float | None = None
    _: KW_ONLY
    fit_intercept: bool = True
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        loss = StudentT() if self.df is None else StudentT(self.df)
        return Model(loss, tol=self.tol, max_iter=self.max_iter)

    def _fitted_losses(self, model: Model) -> Sequence[LossKernel]:
        return [StudentLoss(self.df_, self.scale_)]

    def _fit(self, model: Model, data: Data) -> Fitted:
        df = None if self.df is None else float(self.df)

        def solver(problem: Problem, _: Array | None) -> Fit:
            nonlocal df
            fit, df = fit_student(problem, df)
            if self.df is None and fit.scale and LEAST_DF < df <= least_df(problem.design):
                warn(
                    f"X has too few rows for its columns to estimate df. It stopped at {df:.3g}, "
                    "the least that keeps the fit from chasing a few rows: pass df, such as 4"
                )
            return fit

        fit = on_independent_columns(model.problem(data.design), None, solver)
        rows = row_diagnostics(data, fit, StudentLoss(df or 0, fit.scale))
        return Fitted.of(data.design, fit, scale_=fit.scale, df_=df, **rows)


@with_parameters
class MMRegressor(LinearModel):
    """The fit that survives outliers in X as well as in y, in up to half of the rows.

    An S-estimate with 50% breakdown, found from random subsets, fixes the scale; a bisquare fit
    with 95% efficiency starts from it. This is the estimate of robustbase's `lmrob`.
    A row with an entry a million times its column's usual size starts out as an outlier.

    Parameters
    ----------
    n_subsamples : int
        How many random subsets to try. More columns or more outliers call for more.
    random_state : int, Generator, RandomState or None
    fit_intercept : bool
    tol : float
        What the certificate must reach. It shows a local optimum, not that the search found the
        global one.
    max_iter : int
        The most outer iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    scale_ : float
        The S-estimate of the noise's standard deviation; 0 if most rows lie on the fit.
    weights_ : ndarray of shape (n,)
        Each row's weight in the fit, from 1 down to 0.
    outliers_ : bool ndarray of shape (n,)
        The rows of weight 0, more than 4.685 scales from the fit.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.MMRegressor().fit([[0], [1], [2], [3], [4], [90]], [0, 1, 2, 3, 4, 0])
    >>> model.coef_.round(6), model.outliers_.nonzero()[0]
    (array([1.]), array([5]))
    """

    __module__ = "fastreg"
    _absorbs = False

    _: KW_ONLY
    n_subsamples: int = 500
    random_state: Any = 0
    fit_intercept: bool = True
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        return Model(Bisquare(EFFICIENT_C), tol=self.tol, max_iter=self.max_iter)

    def _fitted_losses(self, model: Model) -> Sequence[LossKernel]:
        return [model.loss_kernel.scaled(self.scale_)]

    def _fit(self, model: Model, data: Data) -> Fitted:
        count = check_count(self.n_subsamples, "n_subsamples")
        fit = solve_mm(model.problem(data.design), count, as_generator(self.random_state))
        rows = row_diagnostics(data, fit, model.loss_kernel.scaled(fit.scale))
        return Fitted.of(data.design, fit, scale_=fit.scale, **rows)
