"""What the estimators that choose alpha share: splits, and scikit-learn's metadata routing."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from .._data.build import Data
from .._data.dask.statistics import statistics_of_folds
from .._data.frames import is_dask, warn_if_reordered
from .._data.stream.pseudo_rows import PseudoRows, pseudo_rows
from .._data.validation import check_choice, check_count, check_flag, complete_labels
from .._numerics.blas_limits import own_threads
from .._problem.model import Model
from .._selection.curve import RULES
from .._selection.folds import consecutive_splits, last_forecast
from .._warn import warn
from .base import LinearModel, target_names
from .fitted import Fitted

# A fit this many half-lives old says little about the alpha that suits the latest rows.
_STALE = 8
_FOLDS_ON_DASK = "its folds are consecutive rows, so pass a number of them, such as cv=5"


def require_splitter(cv: Any) -> None:
    if not hasattr(cv, "split"):
        raise ValueError(
            "groups would be ignored, as cv is not a splitter: pass one such as cv=GroupKFold()"
        )


class Metadata(NamedTuple):
    """The further arguments of `fit`, by who is to get them."""

    for_splitter: dict[str, Any]
    for_scorer: dict[str, Any]


class CrossValidated(LinearModel):
    """A subclass gives `_search` in place of `_fit`."""

    cv: Any
    rule: str
    _search: Callable[[Model, Data, Any, Metadata], Fitted]

    # The splitter asks for `groups`; this class only passes them on.
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score every alpha on held-out rows, choose one, and fit it to all rows.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, p)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Weighs the rows in both the fits and the scores.
        groups : array of shape (n,), optional
            For a splitter such as `GroupKFold`.
        **params
            Other metadata for the splitter, if scikit-learn's routing is enabled.
        """
        check_choice(self.rule, "rule", RULES)
        warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=groups, **params)
        given = params if groups is None else {"groups": groups, **params}
        metadata = Metadata(given, {})
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **given)
            metadata = Metadata(dict(routed.splitter.split), dict(routed.scorer.score))
        elif params:
            raise TypeError(f"fit takes {sorted(params)} only if metadata routing is enabled")
        if metadata.for_splitter:
            require_splitter(self.cv)
        if given and is_dask(X):
            raise ValueError(f"{' and '.join(given)} cannot be used on Dask: {_FOLDS_ON_DASK}")
        model, data = self._model(), self._read(X, y, sample_weight)
        with own_threads(data.design.n * data.design.p):
            fitted = self._search(model, data, X, metadata)
        if data.y.ndim == 2:
            fitted.attributes["_targets_"] = target_names(y)
        return self._adopt(X, fitted, model)

    def _fit_to(self, data: Data, groups: Any = None) -> Self:
        check_choice(self.rule, "rule", RULES)
        if (asks := self._splits_by_group()) and groups is None:
            raise ValueError(f"cv={self.cv!r:.80} needs groups: name their column in cluster=")
        model, metadata = self._model(), Metadata({"groups": groups} if asks else {}, {})
        fitted = self._search(model, data, np.empty((data.design.n, 0)), metadata)
        return self._adopt(np.empty((0, data.design.p)), fitted, model)

    def _splits_by_group(self) -> bool:
        routing = get_routing_for_object(self.cv if hasattr(self.cv, "split") else None)
        return bool(routing.consumes("split", ["groups"]))

    def _shrinks(self) -> bool:
        return True

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if not is_dask(X):
            return super()._read(X, y, sample_weight)
        count = self._dask_folds()
        fit_intercept = check_flag(self.fit_intercept, "fit_intercept")
        folds = statistics_of_folds(self._blocks(X, y, sample_weight), count)
        return self._accepted(pseudo_rows(folds, fit_intercept))

    def _dask_folds(self) -> int:
        """The number of folds. A subclass first refuses what sufficient statistics cannot give."""
        if isinstance(self.cv, Integral | None):
            return 5 if self.cv is None else check_count(self.cv, "cv", 2)
        if type(self.cv) is not KFold or self.cv.shuffle:
            raise ValueError(f"cv={self.cv!r:.80} is not supported on Dask: {_FOLDS_ON_DASK}")
        return int(self.cv.n_splits)

    def _splits(self, data: Data, X: Any, metadata: Metadata) -> list[Any]:
        splits, half_life = self._all_splits(data, X, metadata), self._half_life()
        if half_life and (distance := last_forecast(splits, len(data.y))) > _STALE * half_life:
            warn(
                f"with half_life={half_life:g} the last rows decide the score, but cv predicts "
                f"them from rows {distance:,} earlier: pass short folds, such as "
                f"cv=TimeSeriesSplit(5, test_size={max(round(half_life / 2), 1)})"
            )
        return splits

    def _all_splits(self, data: Data, X: Any, metadata: Metadata) -> list[Any]:
        if isinstance(data, PseudoRows):
            return data.splits()
        given, n = metadata.for_splitter, len(data.y)
        if "groups" in given:
            given = given | {"groups": complete_labels(given["groups"], "groups", n)}
        try:
            cv = check_cv(self.cv)
            if type(cv) is KFold and not (cv.shuffle or given) and cv.n_splits <= n:
                return consecutive_splits(n, cv.n_splits)
            return list(cv.split(X, data.y, **given))
        except ValueError as error:
            raise ValueError(f"cv is not usable: {error}") from error

    def _refitter(self, data: Data) -> None:
        return None

    def _routed_scorer(self) -> Any:
        """The scorer that may ask for metadata, if the class takes one."""
        return None

    def get_metadata_routing(self) -> Any:
        """Routes metadata such as `groups` to the splitter, and to any scorer."""
        splitter = self.cv if hasattr(self.cv, "split") else None
        to_split = MethodMapping().add(caller="fit", callee="split")
        to_score = MethodMapping().add(caller="fit", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=splitter, method_mapping=to_split)
        return router.add(scorer=self._routed_scorer(), method_mapping=to_score)
