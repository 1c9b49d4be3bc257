"""`RidgeCV`."""

import warnings
from copy import deepcopy
from dataclasses import KW_ONLY
from itertools import cycle
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.design import Design
from .._data.feature_names import remember_columns
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import as_floats, check_flag, rows_of_each
from .._kernels import Array, Index
from .._problem.model import TOL, Model
from .._selection.curve import Curve
from .._selection.ridge import RidgeSearch, Scorer, SquaredErrorSums
from .._solvers.monitor import Monitor
from ..losses import Squared
from ..penalties import L2
from .cross_validated import CrossValidated, Metadata
from .fitted import Fitted, shaped_coefficients
from .least_squares import Ridge
from .parameters import with_parameters


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer see predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class _Scoring:
    """A user's scorer, with the weights and other metadata that it is to get."""

    def __init__(self, scorer: Any, data: Data, metadata: Metadata) -> None:
        self.scorer, self.n, self.metadata = scorer, len(data.y), metadata.for_scorer
        self.weights = data.weights
        if get_config()["enable_metadata_routing"] and _weight_request(scorer) not in (None, True):
            self.weights = None  # it declines them, or takes other metadata in their place

    def __call__(self, estimator: Any, X: Any, y: Array, rows: Index) -> float:
        """The score of the held-out `rows`, whose X and y these are."""
        metadata = rows_of_each(self.metadata, rows, self.n)
        if self.weights is not None:
            try:
                weights = self.weights[rows]
                return float(self.scorer(estimator, X, y, sample_weight=weights, **metadata))
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
            warnings.warn(
                "scoring takes no sample_weight, so held-out rows count equally", stacklevel=2
            )
        return float(self.scorer(estimator, X, y, **metadata))


def _weight_request(scorer: Any) -> Any:
    """True, False or another name, as given to `set_score_request`; None if it has not said."""
    return get_routing_for_object(scorer).score.requests.get("sample_weight")


@with_parameters
class RidgeCV(CrossValidated):
    """`Ridge` with alpha chosen by exact leave-one-out, or over folds.

    Parameters
    ----------
    alphas : array
        On `Ridge`'s scale. As in scikit-learn a single number is one alpha, not a count.
    cv : int, splitter or list of (train, test), optional
        None is leave-one-out.
    scoring : str or callable, optional
        None is the mean squared error for leave-one-out, and the mean R² over folds.
    rule : "min" or "1se"
        The alpha with the best score, or the largest within one standard error of it.
    alpha_per_target, store_cv_results : bool
        For leave-one-out: choose an alpha for each target; keep `cv_results_`.
    verbose : bool
        Show a progress bar.
    fit_intercept, standardize, penalty_weights, bounds, tol
        As in `Ridge`. Each fold, even of one row, is standardised by its own training rows.
    gcv_mode
        Accepted for scikit-learn's sake; it has no effect.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (targets,)
    coef_, intercept_, certificate_
        Of the chosen fit, on all rows.
    best_score_ : float or ndarray of shape (targets,)
        Its score; higher is better.
    cv_alphas_ : ndarray of shape (k,)
        Descending.
    cv_mean_, cv_stderr_ : ndarray of shape (k,), or (targets, k) with `alpha_per_target`
        The mean squared error, or the negative of the score, so that lower is better. A scorer
        sees all leave-one-out predictions at once, which leaves its standard error NaN.
    path_ : Path, or a tuple with one for each target
        The fits on all rows, with alphas on `Ridge`'s scale.
    cv_results_ : ndarray of shape (n, k) or (n, targets, k)
        In the order of `alphas`: weight times squared error, or with `scoring` the predictions.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> fr.RidgeCV(alphas=[1e-3, 1e-2, 1e-1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    __module__ = "fastreg"
    _many_targets = True

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    alpha_per_target: bool = False
    store_cv_results: bool = False
    verbose: bool = False
    fit_intercept: bool = True
    standardize: bool = False
    penalty_weights: Any = None
    bounds: Any = None
    tol: float = TOL
    gcv_mode: str | None = None

    def _model(self) -> Model:
        for name in ("alpha_per_target", "store_cv_results"):
            if check_flag(getattr(self, name), name) and self.cv is not None:
                raise ValueError(f"{name}=True needs leave-one-out: pass cv=None")
        penalty = L2(self.penalty_weights)
        return Model(Squared(), penalty, self.standardize, self.bounds, tol=self.tol)

    def _alpha_unit(self, design: Design) -> float:
        return 1 / design.weights.mass

    def _dask_folds(self) -> int:
        if self.cv is None:
            raise ValueError("cv=None is leave-one-out, which is not supported on Dask: pass cv=5")
        if self.scoring not in (None, "r2", "neg_mean_squared_error"):
            raise ValueError(
                f"scoring={self.scoring!r} is not supported on Dask: "
                "use 'r2' or 'neg_mean_squared_error'"
            )
        return super()._dask_folds()

    def _given_alphas(self) -> Array:
        alphas = np.atleast_1d(as_floats(self.alphas, "alphas"))
        allowed = np.isfinite(alphas) & (alphas > 0 if self.cv is None else alphas >= 0)
        if alphas.ndim != 1 or not len(alphas) or not allowed.all():
            least = "above 0 for leave-one-out" if self.cv is None else "0 or more"
            raise ValueError(f"alphas must be finite numbers, {least}; got {self.alphas!r}")
        return alphas

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        given = self._given_alphas()
        order = np.argsort(-given, kind="stable")
        splits = [] if self.cv is None else self._splits(data, X, metadata)
        monitor = Monitor((len(splits) + 1) * data.targets * len(given), self.verbose)
        search = RidgeSearch(data, model, given[order], monitor)
        scoring = None if self.scoring is None else _Scoring(self._routed_scorer(), data, metadata)
        with monitor.bar:
            if self.cv is None:
                curves, attributes = self._leave_one_out(search, np.argsort(order), scoring)
            else:
                scorer = None if scoring is None else _fold_scorer(scoring, data, X)
                curves, attributes = [search.over_folds(splits, scorer)], {}

        chosen = [curve.choose(self.rule, np.argsort(order)) for curve in curves]
        scores = -np.array([curve.mean[k] for curve, k in zip(curves, chosen, strict=True)])
        if self.cv is None and self.scoring is None:
            scores *= data.design.weights.mass / len(data.y)  # scikit-learn divides by n, not Σ w
        one: int | slice = 0 if len(curves) == 1 else slice(None)
        fits = list(zip(search.paths, cycle(chosen)))
        coefs = np.array([path.coefs[k] for path, k in fits])
        intercepts = np.array([path.intercepts[k] for path, k in fits])
        attributes |= shaped_coefficients(data, coefs, intercepts, squeeze=True)
        attributes |= {
            "alpha_": search.alphas[chosen][one] if one else float(search.alphas[chosen[0]]),
            "best_score_": scores[one],
            "certificate_": Certificates.of(path.certificates[k] for path, k in fits).worst(),
            "cv_alphas_": search.alphas,
            "cv_mean_": np.array([curve.mean for curve in curves])[one],
            "cv_stderr_": np.array([curve.stderr for curve in curves])[one],
            "path_": search.paths[0] if len(fits) == 1 else tuple(search.paths),
        }
        return Fitted(attributes, Certificates.joined(monitor.seen))

    def _leave_one_out(
        self, search: RidgeSearch, given_order: Index, scoring: _Scoring | None
    ) -> tuple[list[Curve], dict[str, Any]]:
        """The curves of scores, and any `cv_results_`, with its alphas put in `given_order`."""
        data, count = search.data, len(search.alphas)
        kept = np.arange(len(data.y)) if data.kept is None else data.kept
        pieces = search.left_out_residuals()
        sums = SquaredErrorSums(data.design, count)
        stored = self.store_cv_results or self.scoring is not None
        table = np.zeros((len(data.y) * stored, data.targets, count))
        for rows, residuals in pieces:
            if stored:
                table[kept[rows]] = residuals.transpose(1, 0, 2)
            sums.add(rows, residuals)

        if scoring is None:
            curves = sums.curves(self.alpha_per_target)
            if stored:
                table = table**2 * (1 if data.weights is None else data.weights[:, None, None])
        else:
            table = data.y.reshape(len(table), -1, 1) - table
            if data.kept is not None and data.weights is not None:  # no fit has seen these rows
                unseen = data.weights == 0
                table[unseen] = np.stack([p.predict(data.X[unseen]) for p in search.paths], axis=1)
            curves = self._scored_predictions(scoring, data, table, kept)
        if not self.store_cv_results:
            return curves, {}
        return curves, {"cv_results_": table[..., given_order].reshape(*data.y.shape, count)}

    def _scored_predictions(
        self, scoring: _Scoring, data: Data, predictions: Array, rows: Index
    ) -> list[Curve]:
        y = data.y.reshape(len(data.y), -1)
        per_target = self.alpha_per_target or data.targets == 1
        curves = []
        for target in range(data.targets) if per_target else [slice(None)]:
            scores = [
                scoring(_Predictions(), column[rows, target], y[rows, target], rows)
                for column in np.moveaxis(predictions, 2, 0)
            ]
            curves.append(Curve(-np.array(scores), np.full(len(scores), np.nan)))
        return curves

    def _routed_scorer(self) -> Any:
        if self.scoring is None:
            return None
        scorer = check_scoring(scoring=self.scoring)
        routed = get_config()["enable_metadata_routing"] and hasattr(scorer, "set_score_request")
        if routed and _weight_request(scorer) is None:  # weights reach it unless it declines
            return deepcopy(scorer).set_score_request(sample_weight=True)
        return scorer


def _fold_scorer(scoring: _Scoring, data: Data, X: Any) -> Scorer:
    source = X if data.design.names is not None else data.X

    def score(coefs: Array, intercepts: Array, alpha: float, rows: Index) -> float:
        if isinstance(data, PseudoRows):  # its rows are measured from their origin
            intercepts = intercepts - data.origin.intercepts(coefs, 0.0)
        ridge, held_out = Ridge(alpha), _safe_indexing(source, rows)
        remember_columns(ridge, held_out)
        ridge.__dict__.update(shaped_coefficients(data, coefs, intercepts, True))
        return scoring(ridge, held_out, data.y[rows], rows)

    return score
