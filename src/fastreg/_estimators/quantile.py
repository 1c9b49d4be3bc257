"""`QuantileRegressor` and `LADRegressor`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.frames import is_dask
from .._data.validation import as_floats, check_flag, check_number
from .._kernels import Array, Index
from .._problem.loss import HingeLoss, LossKernel
from .._problem.model import MAX_ITER, TOL, Model
from .._solvers.driver import fit_one, fit_quantiles
from .._solvers.hinge.moving import MovingVertex
from .._solvers.remote.robust import Remote, fit_remote
from ..losses import Absolute, Quantile
from ..penalties import L1
from .base import LinearModel, scored_against
from .diagnostics import row_diagnostics
from .fitted import Fitted
from .parameters import with_parameters
from .sampled import Sampled


class AtVertex(LinearModel):
    """A base of the classes whose loss has one kink, and whose penalty is at most a plain L1."""

    def _move(self, moving: MovingVertex, rows: slice, sample_weight: Array | None) -> bool:
        """Bring the coefficients and the certificate to the fit on these rows, by a few steps from
        the last. Returns False, and changes nothing, if that fails."""
        weights, model = self._weights(sample_weight, rows.stop - rows.start), self._model()
        alpha = getattr(self, "alpha", 0.0)
        lasts = np.column_stack([np.atleast_2d(self.coef_), np.ravel(self.intercept_)])
        losses: Any = self._fitted_losses(model)
        pairs = zip(losses, lasts, strict=True)
        fits = [moving.refit(rows, weights, loss, alpha, model.tol, last) for loss, last in pairs]
        if len(found := [fit for fit in fits if fit is not None]) < len(fits):
            return False
        thetas = np.reshape([theta for theta, _ in found], (*self.coef_.shape[:-1], -1))
        self.coef_, self.intercept_ = thetas[..., :-1].copy(), thetas[..., -1][()]
        each = [certificate for _, certificate in found]
        self.certificate_ = each[0] if len(each) == 1 else Certificates.of(each).worst()
        return True


class Quantiles(LinearModel):
    """A base of the classes that fit one `quantile` or a list of them."""

    quantile: Any
    quantile_: Any

    def _quantiles(self) -> Array:
        """`quantile`, checked, as an array: of no dimensions if it is a number."""
        quantiles = as_floats(self.quantile, "quantile")
        if quantiles.ndim > 1 or not quantiles.size:
            raise ValueError(f"quantile must be a number or a list of them; got {self.quantile!r}")
        for q in quantiles.ravel().tolist():
            check_number(q, "quantile", 0, 1, "()")
        return quantiles

    def _fitted_losses(self, model: Model) -> Sequence[LossKernel]:
        return [HingeLoss.of_quantile(q) for q in np.ravel(self.quantile_).tolist()]

    def predict(self, X: Any, sort: bool = True) -> Array:
        """Predictions of shape (n,), or (n, k) for a list of quantiles.

        Fitted planes can cross. With `sort`, each row's values are rearranged so that a higher
        quantile never has a lower prediction.
        """
        predictions = super().predict(X)
        if not (check_flag(sort, "sort") and predictions.ndim == 2):
            return predictions
        in_order = partial(_in_order, np.argsort(self.quantile_, kind="stable"))
        lazy: Any = predictions
        return lazy.map_blocks(in_order, meta=np.empty((0, 0))) if is_dask(X) else in_order(lazy)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in scikit-learn. For a list of quantiles, the mean of their D² pinball scores."""
        if np.ndim(getattr(self, "quantile_", 0.5)) == 0:
            return float(super().score(X, y, sample_weight))
        if is_dask(X) or is_dask(y):
            raise TypeError(
                "score for a list of quantiles is not supported on Dask: score a part in memory"
            )
        predictions = self.predict(X)
        y, weights = scored_against(X, y, sample_weight, len(predictions))
        columns = zip(predictions.T, self.quantile_, strict=True)
        scores = [d2_pinball_score(y, f, sample_weight=weights, alpha=q) for f, q in columns]
        return float(np.mean(scores))


@with_parameters
class QuantileRegressor(Quantiles, Sampled, AtVertex):
    """Minimise Σ w·max(q·r, (q − 1)·r) / Σ w + alpha·‖coef‖₁, exactly, for one q or many.

    Parameters
    ----------
    quantile : float, or a list of k of them
        Each strictly between 0 and 1.
    alpha : float
        As in scikit-learn the default is 1, a strong penalty. Pass 0 for plain quantile regression.
    fit_intercept : bool
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.
    solver, solver_options
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (k, p)
    intercept_ : float or ndarray of shape (k,)
    quantile_ : float or ndarray of shape (k,)
        The quantiles as fitted, in the order given.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 1, 2, 0, 2, 4]
    >>> model = fr.QuantileRegressor(quantile=[0.1, 0.5, 0.9], alpha=0).fit(X, y)
    >>> model.predict([[1]]).round(9) + 0
    array([[0., 2., 4.]])
    """

    __module__ = "fastreg"

    _: KW_ONLY
    quantile: Any = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    half_life: float | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER
    solver: str = "highs"
    solver_options: dict[str, Any] | None = None

    def _model(self) -> Model:
        return Model(Quantile(), L1(), tol=self.tol, max_iter=self.max_iter)

    def _fit(self, model: Model, data: Data) -> Fitted:
        quantiles, design = self._quantiles(), data.design
        checked = quantiles.ravel().tolist()
        losses = [HingeLoss.of_quantile(q) for q in checked]
        problem = model.problem(design, check_number(self.alpha, "alpha"))
        starts = [self._warm_start(model, design, k) for k in range(len(losses))]
        if isinstance(data, Remote):
            design, fits = fit_remote(data, problem, losses)
        elif starts[0] is None:
            fits = fit_quantiles(problem, losses)
        else:
            pairs = zip(losses, starts, strict=True)
            fits = [fit_one(problem.at(problem.alpha, loss), start) for loss, start in pairs]
        if not quantiles.ndim:
            return Fitted.of(design, fits[0], quantile_=float(quantiles))
        thetas = np.array([fit.theta for fit in fits])
        certificates = Certificates.of(fit.certificate for fit in fits)
        intercepts = design.coordinates.intercepts(thetas)
        fitted = Fitted.of_rows(thetas[:, :-1].copy(), intercepts, certificates)
        fitted.attributes["quantile_"] = quantiles
        if design.absorbed is not None:
            fitted.attributes["_effects_"] = [fit.effects for fit in fits]
        fitted.each = "quantile", checked
        return fitted


def _in_order(ranks: Index, predictions: Array) -> Array:
    ordered = np.empty_like(predictions)
    ordered[:, ranks] = np.sort(predictions, axis=1)
    return ordered


@with_parameters
class LADRegressor(Sampled, AtVertex):
    """Least absolute deviations: minimise Σ w·|r|, exactly. It estimates the median.

    It resists outliers in y, but not in X: for those use `MMRegressor`.

    Parameters
    ----------
    fit_intercept : bool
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
    weights_ : ndarray of shape (n,)
        min(1, s / |r|), where s is the residuals' robust standard deviation.
    outliers_ : bool ndarray of shape (n,)
        The rows more than 3s from the fit. Like `weights_`, absent after a fit on Dask.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.LADRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 90]).coef_
    array([2.])
    """

    __module__ = "fastreg"

    _: KW_ONLY
    fit_intercept: bool = True
    half_life: float | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        return Model(Absolute(), tol=self.tol, max_iter=self.max_iter)

    def _fit(self, model: Model, data: Data) -> Fitted:
        if isinstance(data, Remote):
            design, (fit,) = fit_remote(data, model.problem(data.design), [model.loss_kernel])
            return Fitted.of(design, fit)
        fit = fit_one(model.problem(data.design), self._warm_start(model, data.design))
        return Fitted.of(data.design, fit, **row_diagnostics(data, fit, model.loss_kernel))
