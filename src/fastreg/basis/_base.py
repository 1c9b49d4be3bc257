"""What the bases of numeric columns share."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._data.build import new_rows
from .._data.feature_names import remember_columns, require_fitted_columns
from .._data.frames import column_names, warn_if_reordered
from .._data.labels import by_label
from .._data.magnitudes import check_finite
from .._data.memory import most_columns, too_large
from .._data.validation import as_matrix, per_column
from .._kernels import Array
from .._stored import StoredEstimator


class Basis(StoredEstimator, TransformerMixin, BaseEstimator):
    """A subclass gives `_planned_width`, `_learn`, `_width`, `_evaluate` and `_features`."""

    n_features_in_: int
    _fewer: str
    """How to get fewer functions."""

    def _planned_width(self, n: int, p: int) -> int:
        """How many functions the parameters ask for, on X of that shape."""
        raise NotImplementedError

    def _width(self) -> int:
        """How many functions were fitted."""
        raise NotImplementedError

    def _learn(self, X: Array, names: Any) -> None:
        raise NotImplementedError

    def _evaluate(self, X: Array) -> Array:
        raise NotImplementedError

    def _features(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """For each output column, the name of its term and its own."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and place the functions for X of shape (n, p)."""
        matrix = as_matrix(X)
        warn_if_reordered(X=X, y=y)
        self._require_memory(matrix, self._planned_width(*matrix.shape))
        self._learn(_dense(matrix, X), column_names(X))
        remember_columns(self, X)
        return self

    def transform(self, X: Any) -> Array:
        """A float64 column for each function."""
        check_is_fitted(self)
        matrix = as_matrix(X)
        self._require_memory(matrix, self._width())
        columns = _dense(matrix, X)
        require_fitted_columns(self, X)
        return self._evaluate(columns)

    def _require_memory(self, matrix: Any, width: int) -> None:
        n, p = matrix.shape
        most = most_columns(n, matrix.size)  # of a sparse matrix, the entries that it stores
        if width > most:
            cause = f"{type(self).__name__} makes {width:,} functions of X's {p:,} columns"
            raise too_large(n, width, cause, f"{self._fewer}, or pass fewer rows at a time")
        if p > most:
            cause = f"{type(self).__name__} needs its input dense"
            raise too_large(n, p, cause, "pass fewer columns, or fewer rows at a time")

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns that `transform` returns."""
        return np.array([name for _, name in self._named(input_features)], dtype=object)

    def _terms(self, input_features: Any = None) -> dict[str, list[str]]:
        terms: dict[str, list[str]] = {}
        for term, name in self._named(input_features):
            terms.setdefault(term, []).append(name)
        return terms

    def _named(self, input_features: Any) -> list[tuple[str, str]]:
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return self._features([str(name) for name in names])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def positive_per_column(values: Any, name: str, p: int, names: Any) -> Array:
    array = per_column(by_label(values, names, name), name, p)
    if not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"{name} must be finite and above 0; got {values!r}")
    return array


def dense_columns(X: Any) -> Array:
    return _dense(as_matrix(X), X)


def _dense(matrix: Any, X: Any) -> Array:
    columns = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)
    if not np.isfinite(columns).all():
        check_finite(new_rows(X).storage, column_names(X))
    return columns
