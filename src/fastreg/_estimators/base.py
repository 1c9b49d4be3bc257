"""What every estimator shares."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._certify.certificate import Certificate
from .._certify.warning import warn_unless_converged
from .._data.build import Data, build_designs, new_rows, predict
from .._data.dask.blocks import Blocks, header
from .._data.dask.predictions import lazy_predictions, r_squared
from .._data.design import Design
from .._data.feature_names import remember_columns, require_fitted_columns
from .._data.frames import column_names, is_dask, warn_if_reordered
from .._data.stream.chunks import checked_half_life, decayed
from .._data.validation import as_matrix, as_vectors, check_flag, length_of, refuse_dask
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.loss import SQUARED
from .._problem.model import Model
from .._solvers.least_squares.batch import PlainRidge
from .._stored import StoredEstimator, keys
from .fitted import Fitted
from .summarised import Summarised, require_fitted_targets


def scored_against(X: Any, y: Any, sample_weight: Any, n: int) -> tuple[Array, Array | None]:
    """The y and the weights of a call to `score` on n rows, checked as those of a fit are."""
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    weights = None if sample_weight is None else as_vectors(sample_weight, "sample_weight", n)
    return as_vectors(y, "y", n), weights


def target_names(y: Any) -> list[Any] | None:
    """The names of y's columns if it is a frame, which a fit keeps as `_targets_`; else None."""
    return list(column_names(y) or ()) or None


class LinearModel(Summarised, StoredEstimator, RegressorMixin, BaseEstimator):
    """A subclass gives its `_model`, and a `_fit` that returns the fitted attributes."""

    _stored_keys = StoredEstimator._stored_keys | keys("_targets_")
    _many_targets: ClassVar[bool] = False
    _absorbs: ClassVar[bool] = True
    # All that scikit-learn 1.10's AutoRequestMixin holds, and earlier releases lack that class.
    _auto_request_sample_weight = True

    fit_intercept: bool
    coef_: Array
    intercept_: Any
    certificate_: Certificate

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, p)
            Or a Dask array or dataframe, for the estimators listed in docs/scale.md.
        y : array of shape (n,), or (n, targets) where scikit-learn's class takes that
        sample_weight : array of shape (n,), optional
            Whole weights act as repeated rows, and zero drops a row.
        """
        warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
        model, data = self._model(), self._read(X, y, sample_weight)
        with own_threads(data.design.n * data.design.p):
            fitted = self._fit(model, data)
        if data.y.ndim == 2:
            fitted.attributes["_targets_"] = target_names(y)
        return self._adopt(X, fitted, model)

    def _fit_to(self, data: Data, groups: Any = None) -> Self:
        """Fit a design that is made already. `groups` are for a splitter that asks for them."""
        model = self._model()
        return self._adopt(np.empty((0, data.design.p)), self._fit(model, data), model)

    def _shrinks(self) -> bool:
        """Whether it has a penalty that is meant to matter."""
        return hasattr(self, "alpha") and bool(np.count_nonzero(self.alpha))

    def _splits_by_group(self) -> bool:
        return False

    def _plain_ridge(self) -> PlainRidge | None:
        """Its penalty, if many of its fits can be made as one batch."""
        return None

    def _half_life(self) -> float | None:
        return checked_half_life(getattr(self, "half_life", None))

    def _weights(self, sample_weight: Any, n: int) -> Any:
        """The weights that a fit of n rows uses: `sample_weight`, decayed by any `half_life`."""
        half_life = self._half_life()
        return sample_weight if half_life is None else decayed(sample_weight, n, half_life)

    def _blocks(self, X: Any, y: Any, sample_weight: Any) -> Blocks:
        """The blocks of a Dask collection, for a class that takes no `half_life` there."""
        if self._half_life() is not None:
            raise ValueError(
                f"{type(self).__name__} takes no half_life on Dask: pass sample_weight instead"
            )
        return Blocks(X, y, sample_weight)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        refuse_dask(X, "X", type(self).__name__)
        if self._half_life() is not None:
            sample_weight = self._weights(sample_weight, length_of(X) or as_matrix(X).shape[0])
        return self._accepted(build_designs(X, y, sample_weight, self.fit_intercept))

    def _accepted(self, data: Data) -> Data:
        """`data`, with a column y made a vector for a class of one target, which refuses more."""
        if data.design.absorbed is not None and not self._absorbs:
            raise ValueError(
                f"{type(self).__name__} cannot absorb factors: make them terms of the formula, as "
                "in y ~ x + C(g)"
            )
        if data.y.ndim == 2 and not self._many_targets:
            if data.y.shape[1] > 1:
                raise ValueError(
                    f"y has {data.y.shape[1]} columns, but {type(self).__name__} takes one "
                    "target: y should be a 1d array"
                )
            data.y = column_or_1d(data.y, warn=True)
        return data

    def _adopt(self, X: Any, fitted: Fitted, model: Model) -> Self:
        """Replace the fitted attributes with `fitted`'s, and warn if a fit has not converged."""
        state = self.__dict__
        remember_columns(self, header(X))
        for name in [name for name in state if name.endswith("_") and not name.endswith("_in_")]:
            del state[name]
        state.update(fitted.attributes)
        max_iter = model.max_iter if "max_iter" in state else None
        warn_unless_converged(fitted.certificates, model.tol, max_iter, fitted.each)
        return self

    def _start_warm(self) -> None:
        """Start each later fit from the last, unless that could lead to another optimum."""
        self.warm_start = self._model().loss_kernel.is_convex

    def _warm_start(self, model: Model, design: Design, target: int = 0) -> Array | None:
        """The theta of the last fit, if that is asked for and has the right shape."""
        is_asked = check_flag(getattr(self, "warm_start", False), "warm_start")
        if not (is_asked and hasattr(self, "coef_")):
            return None
        coefs = np.atleast_2d(np.asarray(self.coef_, dtype=np.float64))
        if target >= len(coefs) or coefs.shape[1] != design.p or not np.isfinite(coefs).all():
            return None
        if model.loss_kernel == SQUARED:  # the offset follows from the moments
            return np.append(coefs[target], 0.0)
        return design.coordinates.theta_from(coefs[target], np.ravel(self.intercept_)[target])

    def predict(self, X: Any) -> Array:
        """The prediction for each row of X; a lazy array if X is a Dask collection."""
        state = self.__dict__
        plain = type(X) is np.ndarray and "coef_" in state and "feature_names_in_" not in state
        if plain and X.shape[1:] == (state.get("n_features_in_"),):  # the checks would all pass
            return predict(X, np.asarray(self.coef_), self.intercept_)
        check_is_fitted(self)
        if is_dask(X):
            require_fitted_columns(self, header(X))
            return lazy_predictions(X, np.asarray(self.coef_), self.intercept_)
        rows = new_rows(X)
        require_fitted_columns(self, X)
        return predict(rows, np.asarray(self.coef_), self.intercept_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions. On Dask it takes one pass."""
        require_fitted_targets(self, y)
        if not is_dask(X):
            predictions = self.predict(X)
            y, weights = scored_against(X, y, sample_weight, len(predictions))
            return float(r2_score(y, predictions, sample_weight=weights))
        check_is_fitted(self)
        require_fitted_columns(self, header(X))
        return r_squared(Blocks(X, y, sample_weight), np.asarray(self.coef_), self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._many_targets
        return tags
