"""`RidgeCV`."""

from copy import deepcopy
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from .._certify.certificate import Certificates
from .._data.build import Data, predict
from .._data.design import Design
from .._data.feature_names import remember_columns
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import as_floats, check_flag, rows_of_each
from .._kernels import Array, Index
from .._problem.model import TOL, Model
from .._selection.curve import Curve
from .._selection.ridge import RidgeSearch, Scorer, SquaredErrorSums
from .._selection.target_paths import PathRecipe, paths_of
from .._solvers.monitor import Monitor
from .._stored import from_state, keys, to_state
from .._warn import warn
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
            warn("scoring takes no sample_weight, so held-out rows count equally")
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
    alpha_per_target : bool
        Choose an alpha for each target, with any `cv`.
    store_cv_results : bool
        For leave-one-out: keep `cv_results_`.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
        The folds' fits and scores take these weights.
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
        The fits on all rows, with alphas on `Ridge`'s scale. Those of many targets are made on
        first use, from the data's moments, or from a copy of a wide or ill conditioned X.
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
    _stored_keys = CrossValidated._stored_keys | keys("_path_recipe_")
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
    half_life: float | None = None
    tol: float = TOL
    gcv_mode: str | None = None

    def _model(self) -> Model:
        check_flag(self.alpha_per_target, "alpha_per_target")
        if check_flag(self.store_cv_results, "store_cv_results") and self.cv is not None:
            raise ValueError("store_cv_results=True needs leave-one-out: pass cv=None")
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
        per_target = self.alpha_per_target and data.targets > 1
        with monitor.bar:
            if self.cv is None:
                curve, attributes = self._leave_one_out(search, np.argsort(order), scoring)
            else:
                scorer = self._fold_scorer(scoring, data, X)
                curve, attributes = search.over_folds(splits, scorer, per_target), {}
            places = np.asarray(curve.choose(self.rule, np.argsort(order)))
            chosen = search.chosen(np.broadcast_to(places, data.targets))

        scores = -np.take_along_axis(curve.mean, places[..., None], -1)[..., 0]
        if self.cv is None and self.scoring is None:
            scores *= data.design.weights.mass / len(data.y)  # scikit-learn divides by n, not Σ w
        attributes |= shaped_coefficients(data, chosen.coefs, chosen.intercepts, squeeze=True)
        attributes |= {
            "alpha_": search.alphas[places] if per_target else float(search.alphas[places]),
            "best_score_": scores[()],
            "certificate_": chosen.certificates.worst(),
            "cv_alphas_": search.alphas,
            "cv_mean_": curve.mean,
            "cv_stderr_": curve.stderr,
        }
        if search.fits is None:
            attributes["_path_recipe_"] = to_state(search.recipe())
        else:
            paths = paths_of(search.fits, search.alphas, data.design.names)
            attributes["path_"] = paths[0] if len(paths) == 1 else paths
        return Fitted(attributes, Certificates.joined(monitor.seen))

    def __getattr__(self, name: str) -> Any:
        """Large paths are made when they are first asked for."""
        if name != "path_" or "_path_recipe_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.path_ = from_state(PathRecipe, self._path_recipe_).paths()
        return self.path_

    def _fold_scorer(self, scoring: _Scoring | None, data: Data, X: Any) -> Scorer | str:
        if scoring is None:
            return "r2"
        plain = scoring.weights is data.weights and not scoring.metadata
        if plain and self.scoring == "neg_mean_squared_error":
            return "mse"
        if plain and self.scoring == "r2" and data.targets > 1:
            return "r2"

        def rows_of(rows: Index) -> Any:
            if data.X is None:  # a formula has made the design
                return data.design.rows(rows)[:, :-1] + data.design.storage.shift
            return _safe_indexing(data.X if data.design.names is None else X, rows)

        def score(coefs: Array, intercepts: Array, alpha: float, rows: Index) -> Any:
            if isinstance(data, PseudoRows):  # its rows are measured from their origin
                intercepts = intercepts - data.origin.intercepts(coefs, 0.0)
            ridge, held_out, y = Ridge(alpha), rows_of(rows), data.y[rows]
            remember_columns(ridge, held_out)

            def of(attributes: dict[str, Any], y: Array) -> float:
                ridge.__dict__.update(attributes)
                return scoring(ridge, held_out, y, rows)

            if not (self.alpha_per_target and data.targets > 1):
                return of(shaped_coefficients(data, coefs, intercepts, True), y)
            each = zip(coefs, intercepts.tolist(), y.T, strict=True)
            return [of({"coef_": coef, "intercept_": b}, own) for coef, b, own in each]

        return score

    def _leave_one_out(
        self, search: RidgeSearch, given_order: Index, scoring: _Scoring | None
    ) -> tuple[Curve, dict[str, Any]]:
        """The curve of scores, and any `cv_results_`, with its alphas put in `given_order`."""
        data, count = search.data, len(search.alphas)
        kept = np.arange(len(data.y)) if data.kept is None else data.kept
        pieces = search.left_out_residuals()
        sums = SquaredErrorSums(data.design, count)
        stored = self.store_cv_results or self.scoring is not None
        table = np.zeros((len(data.y) * stored, data.targets, count))
        for rows, targets, residuals in pieces:
            if stored:
                table[kept[rows], targets] = residuals.transpose(1, 0, 2)
            sums.add(rows, targets, residuals)

        if scoring is None:
            curve = sums.curve(self.alpha_per_target)
            if stored:
                table = table**2 * (1 if data.weights is None else data.weights[:, None, None])
        else:
            table = data.y.reshape(len(table), -1, 1) - table
            if data.kept is not None and data.weights is not None:  # no fit has seen these rows
                unseen = data.weights == 0
                fits = search.path_fits()
                coefs = fits.thetas[..., :-1].reshape(-1, data.design.p)
                found = predict(data.X[unseen], coefs, fits.intercepts.ravel())
                table[unseen] = found.reshape(-1, data.targets, count)
            curve = self._scored_predictions(scoring, data, table, kept)
        if not self.store_cv_results:
            return curve, {}
        return curve, {"cv_results_": table[..., given_order].reshape(*data.y.shape, count)}

    def _scored_predictions(
        self, scoring: _Scoring, data: Data, predictions: Array, rows: Index
    ) -> Curve:
        y = data.y.reshape(len(data.y), -1)

        def scores(target: int | slice) -> list[float]:
            columns = np.moveaxis(predictions, 2, 0)
            return [
                scoring(_Predictions(), c[rows, target], y[rows, target], rows) for c in columns
            ]

        if self.alpha_per_target and data.targets > 1:
            means = -np.array([scores(target) for target in range(data.targets)])
        else:
            means = -np.array(scores(0 if data.targets == 1 else slice(None)))
        return Curve(means, np.full(means.shape, np.nan))

    def _routed_scorer(self) -> Any:
        if self.scoring is None:
            return None
        scorer = check_scoring(scoring=self.scoring)
        routed = get_config()["enable_metadata_routing"] and hasattr(scorer, "set_score_request")
        if routed and _weight_request(scorer) is None:  # weights reach it unless it declines
            return deepcopy(scorer).set_score_request(sample_weight=True)
        return scorer
