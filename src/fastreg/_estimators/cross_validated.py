"""What the estimators that choose alpha share: splits, and scikit-learn's metadata routing."""

from typing import Any, Self

from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from .._design.build import Data
from .._design.validation import check_choice
from .._kernels.threads import own_threads
from .._model import Model
from .._selection.curve import RULES
from .base import Fitted, LinearModel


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
        model, data = self._model(), self._read(X, y, sample_weight)
        with own_threads(data.design.storage.entries):
            fitted = self._search(model, data, X, metadata)
        return self._adopt(X, fitted, model.tol)

    def _splits(self, data: Data, X: Any, metadata: dict[str, Any]) -> list[Any]:
        try:
            return list(check_cv(self.cv).split(X, data.y, **metadata))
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
