"""`QuantileRegressorCV`."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.validation import refuse_dask
from .._problem.model import Model
from ..losses import Quantile
from ..penalties import L1
from .cross_validated import Metadata
from .fitted import Fitted
from .parameters import with_parameters
from .path_cv import PathCV
from .quantile import Quantiles

_STACKED = "alpha_ coef_ intercept_ alphas_ cv_alphas_ cv_mean_ cv_stderr_ loss_path_"


@with_parameters
class QuantileRegressorCV(Quantiles, PathCV):
    """`QuantileRegressor` with alpha chosen by the pinball loss on held-out rows.

    Parameters
    ----------
    quantile : float, or a list of them
        Each gets its own grid of alphas, and its own choice, on the same folds.
    alphas, eps, cv, rule, half_life, verbose, fit_intercept, standardize, bounds, tol, max_iter
        As in `ElasticNetCV`.

    Attributes
    ----------
    alpha_ : float
    coef_, intercept_, quantile_, certificate_, n_iter_
        As in `QuantileRegressor`.
    cv_alphas_, cv_mean_, cv_stderr_ : ndarray of shape (k,)
        The descending alphas, the mean over the folds of the held-out mean pinball loss, and its
        standard error. With a list of quantiles these, `alpha_` and the next two have a row or an
        entry for each.
    loss_path_ : ndarray of shape (k, folds)
    path_ : Path

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> model = fr.QuantileRegressorCV(quantile=[0.1, 0.9], alphas=10)
    >>> model.fit(*load_diabetes(return_X_y=True)).cv_mean_.shape
    (2, 10)
    """

    __module__ = "fastreg"
    _absorbs = False

    _: KW_ONLY
    quantile: Any = 0.5

    def _model(self, quantile: float = 0.5) -> Model:
        rest = self.standardize, self.bounds, None, self.tol, self.max_iter
        return Model(Quantile(quantile), L1(), *rest)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        refuse_dask(X, "X", "QuantileRegressorCV")
        return super()._read(X, y, sample_weight)

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        quantiles, splits, each = self._quantiles(), self._splits(data, X, metadata), []
        for quantile in quantiles.ravel().tolist():
            fitted, _, best = self._run([self._model(quantile)], data, splits, False)
            del fitted.attributes["mse_path_"], fitted.attributes["dual_gap_"]
            fitted.attributes |= {"loss_path_": best.table(of_errors=False), "quantile_": quantile}
            each.append(fitted)
        if not quantiles.ndim:
            return each[0]
        found = {name: [own.attributes[name] for own in each] for name in each[0].attributes}
        attributes: dict[str, Any] = {name: np.array(found[name]) for name in _STACKED.split()}
        worst = Certificates.of(found["certificate_"]).worst()
        attributes |= {"certificate_": worst, "n_iter_": worst.n_iter}
        attributes |= {"quantile_": quantiles, "path_": found["path_"]}
        return Fitted(attributes, Certificates.joined([own.all_certificates() for own in each]))
