"""What the estimators that choose alpha share: splits, and scikit-learn's metadata routing."""

from numbers import Integral
from typing import Any, Self

from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from .._design.build import Data
from .._design.frames import is_dask
from .._design.validation import check_choice, check_count, check_flag
from .._distributed.blocks import Blocks
from .._distributed.summaries import summaries_of_folds
from .._kernels.threads import own_threads
from .._model import Model
from .._selection.curve import RULES
from .._selection.folds import consecutive_splits
from .._streaming.condensed import Condensed, condense
from .base import Fitted, LinearModel

_FOLDS_ON_DASK = "its folds are consecutive rows, so pass a number of them, such as cv=5"


class CrossValidated(LinearModel):
    """A subclass gives `_search` in place of `_fit`."""

    cv: Any
    rule: str

    # The splitter asks for `groups`; this class only passes them on.
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012

    def _search(self, model: Model, data: Data, X: Any, metadata: dict[str, Any]) -> Fitted:
        raise NotImplementedError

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
        metadata = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            metadata = dict(process_routing(self, "fit", **metadata, **params).splitter.split)
        elif params:
            raise TypeError(f"fit takes {sorted(params)} only if metadata routing is enabled")
        if metadata and not hasattr(self.cv, "split"):
            raise ValueError(
                "groups would be ignored, as cv is not a splitter: pass one such as cv=GroupKFold()"
            )
        if metadata and is_dask(X):
            raise ValueError(f"{' and '.join(metadata)} cannot be used on Dask: {_FOLDS_ON_DASK}")
        model, data = self._model(), self._read(X, y, sample_weight)
        with own_threads(data.design.n * data.design.p):
            fitted = self._search(model, data, X, metadata)
        return self._adopt(X, fitted, model.tol)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if not is_dask(X):
            return super()._read(X, y, sample_weight)
        count, fit_intercept = self._dask_folds(), check_flag(self.fit_intercept, "fit_intercept")
        folds = summaries_of_folds(Blocks(X, y, sample_weight), count)
        return self._with_targets_checked(condense(folds, fit_intercept))

    def _dask_folds(self) -> int:
        """How many; a subclass first refuses what summaries cannot answer."""
        if isinstance(self.cv, Integral | None):
            return 5 if self.cv is None else check_count(self.cv, "cv", 2)
        if type(self.cv) is not KFold or self.cv.shuffle:
            raise ValueError(f"cv={self.cv!r:.80} is not supported on Dask: {_FOLDS_ON_DASK}")
        return int(self.cv.n_splits)

    def _splits(self, data: Data, X: Any, metadata: dict[str, Any]) -> list[Any]:
        if isinstance(data, Condensed):
            return data.splits()
        try:
            cv = check_cv(self.cv)
            if type(cv) is KFold and not (cv.shuffle or metadata) and cv.n_splits <= len(data.y):
                return consecutive_splits(len(data.y), cv.n_splits)
            return list(cv.split(X, data.y, **metadata))
        except ValueError as error:
            raise ValueError(f"cv is not usable: {error}") from error

    def get_metadata_routing(self) -> Any:
        """Routes metadata such as `groups` to the splitter."""
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(
                splitter=self.cv if hasattr(self.cv, "split") else None,
                method_mapping=MethodMapping().add(caller="fit", callee="split"),
            )
        )
