"""`Conformal`: prediction intervals for any regressor."""

import math
from copy import deepcopy
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._data.frames import warn_if_reordered
from .._data.validation import (
    as_generator,
    as_vectors,
    as_weights,
    check_count,
    check_number,
    complete_labels,
    length_of,
    rows_of_each,
)
from .._inference.conformal import kth_largest, rank_from_the_top
from .._kernels import Array, Index
from .._stored import StoredEstimator, keys
from .._warn import warn
from .base import scored_against
from .cross_validated import require_splitter
from .least_squares import LinearRegression
from .parameters import with_parameters
from .wrapped import indexable_rows, last_step, outer_quantiles, require_regressor


@with_parameters
class Conformal(StoredEstimator, MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Prediction intervals for any regressor or pipeline, from its held-out residuals (CV+).

    They assume no model of the noise, only that new rows are drawn as the old ones were. Coverage
    is then near `level` on average over rows, though not for each kind of row. Around two or
    more quantiles, the outermost are moved apart or together, so the width follows the noise.

    Parameters
    ----------
    estimator : regressor or pipeline, optional
        It is cloned, and fitted once for each fold and once on all rows. None is
        `LinearRegression()`.
    cv : int, splitter, list of (train, test) or "prefit"
        A number of shuffled folds, or splits that hold out no row twice, nor train on one that
        they hold out. With "prefit" the estimator is fitted already, and `fit` takes new rows.
    random_state : int, Generator, RandomState or None
        For the shuffle.
    n_jobs : int, optional
        How many folds joblib fits at once.

    Attributes
    ----------
    estimator_ : regressor
        Fitted on all rows; `predict` uses it.
    estimators_ : list
        Fitted on each fold's training rows.
    residuals_ : ndarray of shape (n,)
        Each row's residual when it was held out; NaN if it never was, or has weight 0. For
        several quantiles, how far it lay beyond the outermost.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = fr.Conformal(fr.Lasso(0.1)).fit(X[:400], y[:400])
    >>> model.predict_interval(X[400:], level=0.9).shape
    (42, 2)
    """

    __module__ = "fastreg"
    _stored_keys = keys("_folds")
    _auto_request_sample_weight = LinearRegression._auto_request_sample_weight

    estimator: Any = None
    cv: Any = 10
    _: KW_ONLY
    random_state: Any = 0
    n_jobs: int | None = None

    def _template(self) -> Any:
        return LinearRegression() if self.estimator is None else self.estimator

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit the estimator on every fold and on all rows.

        Parameters
        ----------
        X : whatever the estimator takes
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            For the estimator, or a pipeline's last step. Held-out rows count equally, but for
            those of weight 0, which are dropped.
        groups : array of shape (n,), optional
            For a splitter such as `GroupKFold`; also for the estimator's own `cv`.
        **params
            For the estimator's `fit`.
        """
        template = self._template()
        require_regressor(template)
        warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=groups, **params)
        X = indexable_rows(X, "Conformal")
        y = as_vectors(y, "y", length_of(X) or 0)
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(f"y has shape {y.shape}, but Conformal takes one target")
        y = column_or_1d(y, warn=True)
        weights = as_weights(sample_weight, len(y))
        if isinstance(self.cv, str) and self.cv == "prefit":
            if groups is not None or params:
                raise ValueError(
                    "cv='prefit' fits nothing, so it takes only X, y and sample_weight"
                )
            return self._calibrate(X, y, weights)
        if weights is not None:
            params[last_step(template)[0] + "sample_weight"] = weights
        if groups is not None:
            groups = complete_labels(groups, "groups", len(y))
            params = dict.fromkeys(_group_parameters(template), groups) | params
        # First, so that an error about the data numbers the rows as the user does.
        full = clone(template).fit(X, y, **params)
        splits = self._splits(X, y, groups, weights)
        models = Parallel(self.n_jobs)(
            delayed(_fitted_on)(template, X, y, params, train) for train, _ in splits
        )
        residuals, folds = np.full(len(y), np.nan), np.full(len(y), -1)
        for number, (model, (_, test)) in enumerate(zip(models, splits, strict=True)):
            residuals[test] = _residuals(model, _safe_indexing(X, test), y[test])
            folds[test] = number
        self.estimator_, self.estimators_ = full, list(models)
        self.residuals_, self._folds = residuals, folds
        return self

    def _calibrate(self, X: Any, y: Array, weights: Array | None) -> Self:
        """Keep the residuals of a fitted estimator on rows that it has not seen."""
        cure = "fit it first; if this is a clone, wrap it in FrozenEstimator"
        check_is_fitted(self._template(), msg=f"cv='prefit' needs a fitted estimator: {cure}")
        model, counted = deepcopy(self.estimator), True if weights is None else weights > 0
        self.residuals_ = np.where(counted, _residuals(model, X, y), np.nan)
        self.estimator_, self.estimators_ = model, [model]
        self._folds = np.where(np.isnan(self.residuals_), -1, 0)
        return self

    def _splits(
        self, X: Any, y: Array, groups: Any, weights: Array | None
    ) -> list[tuple[Index, Index]]:
        """Each fold's training and held-out rows. Only rows of positive weight are held out."""
        if groups is not None:
            require_splitter(self.cv)
        counted = np.full(len(y), True) if weights is None else weights > 0
        try:
            if isinstance(self.cv, Integral):
                rows = np.flatnonzero(counted)
                count = min(check_count(self.cv, "cv", 2), max(len(rows), 2))
                seed = int(as_generator(self.random_state).integers(2**31))
                splits = KFold(count, shuffle=True, random_state=seed).split(rows)
            else:
                rows, splits = np.arange(len(y)), check_cv(self.cv).split(X, y, groups)
            pairs = [(rows[_unmasked(train)], rows[_unmasked(test)]) for train, test in splits]
        except (ValueError, IndexError) as error:
            raise ValueError(f"cv is not usable: {error}") from error
        pairs = [(train, test[counted[test]]) for train, test in pairs if counted[test].any()]
        if not pairs:
            raise ValueError("cv holds out no row of positive weight: there are no residuals")
        if np.bincount(np.concatenate([test for _, test in pairs])).max() > 1:
            raise ValueError("cv holds out a row more than once: use folds, or a single split")
        if any(np.isin(test, train).any() for train, test in pairs):
            raise ValueError(
                "cv trains on rows that it holds out, whose residuals would be too small: keep "
                "each split's training and test rows apart"
            )
        return pairs

    def predict(self, X: Any) -> Any:
        """The prediction of the estimator that was fitted on all rows."""
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions; or for several quantiles, the estimator's own score."""
        check_is_fitted(self)
        if _has_quantiles(self.estimator_):
            return float(self.estimator_.score(X, y, sample_weight=sample_weight))
        predictions = np.asarray(self.predict(X))
        y, weights = scored_against(X, y, sample_weight, len(predictions))
        return float(r2_score(y, predictions, sample_weight=weights))

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """The lower and upper end for a new response at each row of X, of shape (n, 2)."""
        check_is_fitted(self)
        level = check_number(level, "level", 0, 1, "()")
        low, high = np.stack([_ends(model, X) for model in self.estimators_], axis=-1)
        scores = self.residuals_ if _has_quantiles(self.estimator_) else np.abs(self.residuals_)
        sizes = [scores[self._folds == k] for k in range(len(self.estimators_))]
        count = sum(map(len, sizes))
        if (rank := rank_from_the_top(level, count)) < 1:
            warn(
                f"level={level:g} needs {math.ceil(level / (1 - level) - 1e-9):,} held-out rows, "
                f"but there are {count:,}, so the intervals are infinite"
            )
            return np.tile([-np.inf, np.inf], (len(low), 1))
        ends = [-kth_largest(-low, sizes, rank), kth_largest(high, sizes, rank)]
        return np.sort(np.column_stack(ends), axis=1)  # below a level of one half they can cross

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self._template(), "__sklearn_tags__"):
            tags.input_tags = get_tags(self._template()).input_tags
        return tags


def _unmasked(rows: Any) -> Any:
    if np.ma.is_masked(rows):
        raise ValueError("a split has masked entries")
    return rows


def _fitted_on(template: Any, X: Any, y: Array, params: dict[str, Any], rows: Index) -> Any:
    own = rows_of_each(params, rows, len(y))
    return clone(template).fit(_safe_indexing(X, rows), y[rows], **own)


def _group_parameters(estimator: Any) -> list[str]:
    """The arguments of `fit` by which groups reach the splitters inside that need them."""
    if get_config()["enable_metadata_routing"]:
        return ["groups"] if get_routing_for_object(estimator).consumes("fit", ["groups"]) else []
    prefix, last = last_step(estimator)
    cv = getattr(last, "cv", None)
    needed = hasattr(cv, "split") and get_routing_for_object(cv).consumes("split", ["groups"])
    return [f"{prefix}groups"] if needed else []


def _has_quantiles(model: Any) -> bool:
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):  # a pipeline, even a frozen one
        return _has_quantiles(model.steps[-1][1])
    return np.size(getattr(model, "quantile_", 0.5)) > 1


def _residuals(model: Any, X: Any, y: Array) -> Array:
    low, high = _ends(model, X)
    return np.maximum(low - y, y - high) if _has_quantiles(model) else y - low


def _ends(model: Any, X: Any) -> tuple[Array, Array]:
    """The outermost quantiles, or else the predictions twice."""
    predictions = np.asarray(model.predict(X), dtype=np.float64)
    if predictions.size != len(predictions) and not _has_quantiles(model):
        raise ValueError(
            f"estimator predicts an array of shape {predictions.shape}, but Conformal needs one "
            "number for each row"
        )
    if not np.isfinite(predictions).all():
        raise ValueError("estimator predicts NaN or infinity, so there is no interval")
    return outer_quantiles(predictions.reshape(len(predictions), -1))
