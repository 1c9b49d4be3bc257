"""The `summary` method of the linear estimators."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.build import Data
from .._data.feature_names import fitted_columns, require_fitted_columns
from .._data.frames import column_names, warn_if_reordered
from .._data.labels import listed
from .._data.validation import as_generator, check_count, check_flag, refuse_dask
from .._inference.report import Options
from .._inference.summarise import number_groups, summarise
from .._inference.tables.labels import Labels, make_labels, misplaces
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._numerics.blas_limits import own_threads
from .solved import Solved


class Summarised(Solved):
    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        cov: str | None = None,
        groups: Any = None,
        lags: int | None = None,
        block: int | None = None,
        n_resamples: int = 500,
        random_state: Any = 0,
        verbose: bool = False,
        influence: bool = False,
        names: Any = None,
        terms: Any = None,
    ) -> Any:
        """The table of coefficients, with standard errors, intervals and tests.

        A fit with a penalty or bounds gets its coefficients and statistics, without p-values.

        Parameters
        ----------
        X, y, sample_weight
            What `fit` was given. The one check is that the coefficients are the optimum for them
            (for minimax, that the largest residual is the fitted one), so other data with the same
            optimum passes, such as every row twice. Here weights are precisions, not counts, and
            rows of weight 0 do not count.
        cov : str, optional
            How to estimate the covariance. The first for each loss is its default.

            - Least squares: "classical", "HC0" to "HC3", "cluster", "HAC".
            - Huber: "H1", "sandwich". Student's t: "information", "sandwich". With unequal
              weights, and for MM and other smooth losses, only "sandwich".
            - L1 and quantile: "nid", "kernel".
            - Any loss: "bootstrap".
        groups : array of shape (n,), optional
            Labels of rows that may depend on each other, for "cluster" or "bootstrap".
        lags : int, optional
            For "HAC": how many rows apart noise may still be correlated.
        block : int, optional
            For "bootstrap" on rows in order of time: resample runs of this many.
        n_resamples, random_state, verbose
            For "bootstrap": how many refits, their seed, and whether to show a progress bar.
        influence : bool
            For least squares: also find leverages, studentised residuals and Cook's distances.
        names : list of str, optional
            For the columns. By default a frame's, or x0, x1, ...
        terms : mapping, optional
            From a term's name to the names of its columns, so that `test` can take it whole.

        Returns
        -------
        Summary, or Summaries for a list of quantiles or a 2-D y
        """
        data = read_again(self, X, y, sample_weight, groups)
        decays = getattr(self, "half_life", None) is not None
        if decays and cov in (None, "classical") and not np.any(getattr(self, "alpha", 0)):
            raise ValueError(
                "cov='classical' reads weights as precisions, which those of half_life are not: "
                "pass cov='HC3'"
            )
        labels = labels_of(self, X, names, terms)
        options = Options(
            cov,
            None if groups is None else number_groups(groups, data),
            None if lags is None else check_count(lags, "lags", 0),
            None if block is None else check_count(block, "block"),
            check_count(n_resamples, "n_resamples", 2),
            as_generator(random_state),
            check_flag(verbose, "verbose"),
            check_flag(influence, "influence"),
            data.kept,
            len(data.y),
        )
        with own_threads(data.design.n * data.design.p):
            problems = self._fitted_problems(data)
            reports, correlation = summarise(problems, options, self._refitter(data))

        title, quantiles = type(self).__name__, getattr(self, "quantile_", None)
        if data.y.ndim == 1 and not isinstance(quantiles, np.ndarray):
            title += "" if quantiles is None else f", quantile {quantiles:g}"
            return Summary(title, reports[0], labels)
        kind, keys = "target", list(column_names(y) or range(data.targets))
        if quantiles is not None:
            kind, keys = "quantile", quantiles.tolist()
        parts = [
            Summary(f"{title}, {kind} {key if kind == 'target' else f'{key:g}'}", report, labels)
            for key, report in zip(keys, reports, strict=True)
        ]
        return Summaries(parts, keys, kind, correlation)


def read_again(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Data:
    check_is_fitted(estimator)
    refuse_dask(X, "X", "summary")
    warn_if_reordered(3, X=X, y=y, sample_weight=sample_weight, groups=groups)
    data: Data = estimator._read(X, y, sample_weight)
    require_fitted_columns(estimator, X)
    require_fitted_targets(estimator, y)
    return data


def require_fitted_targets(estimator: Any, y: Any) -> None:
    """Refuse a frame y that has a fitted target in another place. Old pickles name no targets."""
    fitted = getattr(estimator, "_targets_", None)
    if fitted and misplaces(given := list(column_names(y) or ()), fitted):
        raise ValueError(
            f"y has the columns {listed(given)}, but the fit had {listed(fitted)}: targets are "
            "matched by position, so pass them in the same order"
        )


def labels_of(estimator: Any, X: Any, names: Any, terms: Any) -> Labels:
    columns = getattr(estimator, "feature_names_in_", column_names(X))
    fitted = fitted_columns(estimator) or columns
    return make_labels(estimator.n_features_in_, columns, fitted, names, terms)
