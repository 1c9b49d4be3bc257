"""The function `backtest`: forecasts that know only the past."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from .._certify.certificate import Certificate, Certificates
from .._certify.warning import warn_unless_converged
from .._data.build import build_designs
from .._data.frames import warn_if_reordered
from .._data.validation import as_vectors, as_weights, check_count, check_number, length_of
from .._estimators.base import LinearModel
from .._estimators.quantile import AtVertex
from .._estimators.streaming import Streaming
from .._estimators.wrapped import indexable_rows, last_step, outer_quantiles, require_regressor
from .._kernels import Array, Index
from .._kernels.adaptive import adaptive_widths
from .._numerics.blas_limits import own_threads
from .._solvers.hinge.moving import MovingVertex
from .._solvers.least_squares.batch import Batch, PlainRidge, predictions_by_code, rows_in_windows
from .pipeline import Chain

# While its errors are yet unknown, a run of misses moves the level by at most about this.
_MOST_DRIFT, _LEAST_DELAY = 0.1, 20
# With more columns than this, a quantile fit's steps cost more than setting it up afresh.
_MOST_MOVING = 300

# The predictions, and each origin's coefficients and intercepts, and the worst certificate.
_Results = tuple[Array, Any, Any, Certificate | None]


@dataclass(frozen=True, eq=False)
class Backtest:
    """What `backtest` returns. Its constructor is not public API.

    Attributes
    ----------
    predictions : ndarray of shape (n,), or (n, k) for several targets or quantiles
        NaN before `start`.
    origins : ndarray
        The first row that each fit predicts.
    coefs, intercepts : ndarray
        A row for each origin; of a pipeline's last step. None if their number varies.
    certificate : Certificate
        The worst over the fits.
    y : ndarray
        What was to be predicted.
    step, gap : int
    scores : ndarray
        What intervals are made from: each row's absolute error; or for several quantiles, how far
        it lies beyond the outermost. NaN for a row of weight 0.
    """

    __module__ = "fastreg"

    predictions: Array = field(repr=False)
    origins: Index = field(repr=False)
    coefs: Any = field(repr=False)
    intercepts: Any = field(repr=False)
    certificate: Certificate | None
    y: Array = field(repr=False)
    step: int
    gap: int
    scores: Array = field(repr=False)

    def predict_interval(self, level: float = 0.95) -> Array:
        """The lower and upper end for each row: shape (n, 2), or (n, k, 2) for k targets.

        A row's interval comes from the errors that were known when it was predicted. Its level
        rises after misses and falls after hits, so that coverage stays near `level` even if the
        errors drift. It is NaN until level / (1 − level) errors are known, and never infinite.
        """
        level, start = check_number(level, "level", 0, 1, "()"), self.origins[0]
        rate = _MOST_DRIFT / max(self.step + self.gap, _LEAST_DELAY)
        widths = np.full(self.scores.shape, np.nan)
        columns = (own.reshape(len(own), -1)[start:].T for own in (self.scores, widths))
        for scores, out in zip(*columns, strict=True):
            out[:] = adaptive_widths(scores.copy(), self.step, self.gap, level, rate)
        low, high = outer_quantiles(self.predictions, self.y.ndim)
        return np.sort(np.stack([low - widths, high + widths], axis=-1))


def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    start: int,
    step: int = 1,
    window: int | None = None,
    gap: int = 0,
    sample_weight: Any = None,
) -> Backtest:
    """Forecast rows in order of time, refitting every `step` of them on the rows that came before.

    The fit that predicts rows t to t + step − 1, for t = start, start + step, ..., is trained on
    the rows before t − gap.

    Parameters
    ----------
    estimator : estimator or pipeline
        It is cloned. A pipeline's transformers are refitted too.
    X, y
        As the estimator takes them, oldest row first.
    start : int
        The first row to predict.
    step : int
    window : int, optional
        Train on no more than so many of the latest rows.
    gap : int
        How many rows before t have a y that is not yet known at t.
    sample_weight : array of shape (n,), optional

    Returns
    -------
    Backtest

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 4, 9]
    >>> fr.backtest(fr.LinearRegression(), X, y, start=2, window=2).predictions
    array([nan, nan,  2.,  7.])
    """
    require_regressor(estimator)
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    start = check_count(start, "start")
    step = check_count(step, "step")
    gap = check_count(gap, "gap", 0)
    X = indexable_rows(X, "backtest")
    y = as_vectors(y, "y", length_of(X) or 0)
    y, n = (y.ravel() if y.size == len(y) else y).copy(), len(y)
    weights, length = as_weights(sample_weight, n), n if window is None else window
    if not gap < start < n:
        raise ValueError(f"start is {start}, but must be above gap, {gap}, and below X's {n} rows")
    origins, length = np.arange(start, n, step), min(check_count(length, "window"), n)
    if not (n_rows := rows_in_windows(weights, n, length)[origins - gap - 1]).all():
        raise ValueError(
            f"sample_weight is 0 in all the rows that predict row {origins[n_rows.argmin()]}: "
            "start later, or widen the window"
        )
    own = _Refits(clone(estimator), X, y, weights, origins, gap, length)
    predictions, coefs, intercepts, certificate = own.run()
    low, high = outer_quantiles(predictions, y.ndim)
    scores = np.maximum(low - y, y - high)
    scores[[] if weights is None else weights == 0] = np.nan
    return Backtest(predictions, origins, coefs, intercepts, certificate, y, step, gap, scores)


@dataclass
class _Refits:
    estimator: Any
    X: Any
    y: Array
    weights: Array | None
    origins: Index
    gap: int
    window: int
    moving: MovingVertex | None = None

    def run(self) -> _Results:
        if not isinstance(own := self.estimator, LinearModel):
            return self._in_turn()
        data = build_designs(self.X, self.y, None, own.fit_intercept)
        design, tol = data.design, own._model().tol
        own._accepted(data)
        with own_threads(design.n * design.p):
            design.measure()  # which names a bad entry's row as the user numbers it
            penalty = own._plain_ridge()
            self.X = data.X.tocsr() if sparse.issparse(data.X) else self.X
            if isinstance(own, AtVertex) and design.storage.is_dense and design.p <= _MOST_MOVING:
                self.X, first = data.X, self._span(self.origins[0])
                self.moving = MovingVertex(data.X, self.y, own.fit_intercept, first)
            if penalty is None or not _suits_batch(design.p, self.window, self._step):
                return self._in_turn()
            results = self._at_once(data.X, design.storage, penalty, tol)
        warn_unless_converged(results[-1], tol)
        return results

    @property
    def _step(self) -> int:
        return int(np.diff(self.origins, append=len(self.y))[0])

    def _at_once(
        self, X: Any, storage: Any, penalty: PlainRidge, tol: float
    ) -> tuple[Array, Array, Array, Certificate]:
        own, n, count = self.estimator, len(self.y), len(self.origins)
        batch = Batch(storage, self.y, self.weights, own.fit_intercept, penalty, tol, count, False)
        slots = np.full(n, -1)
        slots[self.origins - self.gap - 1] = np.arange(count)
        batch.fit_windows(X, slots, self.window, own._half_life())
        codes = np.maximum((np.arange(n) - self.origins[0]) // self._step, -1).astype(np.int32)
        predictions = predictions_by_code(storage, codes, batch.coefs, batch.intercepts)
        target = 0 if self.y.ndim == 1 else slice(None)
        coefs, intercepts = batch.coefs[:, target], batch.intercepts[:, target]
        return predictions[:, target], coefs, intercepts, batch.certificate

    def _in_turn(self) -> _Results:
        """A stream takes only the new rows. A convex fit starts from the last one."""
        model, n, seen = self.estimator, len(self.y), 0
        prefix, last = last_step(model)
        is_stream = isinstance(model, Streaming) and self.window == n
        is_stream = is_stream and np.prod(np.shape(self.X)[1:]) <= self.origins[0]
        if isinstance(last, LinearModel):
            last._start_warm()
        forecasts, coefs, intercepts, certificates = (list[Any]() for _ in range(4))
        for origin in self.origins.tolist():
            span = self._span(origin)
            rows, seen = slice(seen, span.stop) if is_stream else span, span.stop
            weights = None if self.weights is None else self.weights[rows]
            given = {} if weights is None else {prefix + "sample_weight": weights}
            model = model if isinstance(last, LinearModel) else clone(model)
            try:
                fit = model.partial_fit if is_stream else model.fit
                if not (coefs and self.moving and model._move(self.moving, rows, weights)):
                    fit(self._rows(rows), self.y[rows], **given)
                forecasts.append(model.predict(self._rows(slice(origin, origin + self._step))))
            except ValueError as error:
                raise ValueError(f"in the fit that predicts row {origin}: {error}") from error
            final = model if isinstance(model, LinearModel) else Chain.of(model, "estimator").final
            coefs.append(getattr(final, "coef_", None))
            intercepts.append(getattr(final, "intercept_", None))
            certificates.append(getattr(final, "certificate_", None))
        known = np.concatenate(forecasts, dtype=np.float64)
        predictions = np.concatenate([np.full((self.origins[0], *known.shape[1:]), np.nan), known])
        worst = None if None in certificates else Certificates.of(certificates).worst()
        return predictions, _stacked(coefs), _stacked(intercepts), worst

    def _span(self, origin: int) -> slice:
        return slice(max(origin - self.gap - self.window, 0), origin - self.gap)

    def _rows(self, rows: slice) -> Any:
        return self.X[rows] if isinstance(self.X, np.ndarray) else _safe_indexing(self.X, rows)


def _suits_batch(p: int, window: int, step: int) -> bool:
    """Whether plain loops over each row beat a call of the blocked solvers for each fit."""
    return p <= window and p * p * (2 * min(step, window) + p) <= 2e7


def _stacked(values: list[Any]) -> Array | None:
    is_even = values[0] is not None and len(set(map(np.shape, values))) == 1
    return np.array(values) if is_even else None
