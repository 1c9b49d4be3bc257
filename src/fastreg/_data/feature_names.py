"""The columns that an estimator was fitted to, and the check that new rows have the same.

scikit-learn keeps and checks only names that are text. Columns named 2021, 2022 and 2023 are as
easily put out of order, so those are kept too.
"""

from collections import Counter
from reprlib import repr as shorten
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from .frames import column_names


def remember_columns(estimator: Any, X: Any) -> None:
    """Set `n_features_in_`, and the names of the columns of X if it is a frame."""
    names, state = column_names(X), vars(estimator)
    if names is not None and len(set(names)) < len(names):
        repeated, count = Counter(names).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {repeated!r}: rename or drop the extras")
    if type(X) is np.ndarray or issparse(X):  # validate_data would cost as much as a small fit
        state.pop("feature_names_in_", None)
        state["n_features_in_"] = X.shape[1]
    else:
        validate_data(estimator, X, skip_check_array=True)
    state.pop("_labels_in_", None)
    if names is not None and "feature_names_in_" not in state:
        state["_labels_in_"] = list(names)


def fitted_columns(estimator: Any) -> list[Any] | None:
    """The names, of any type, of the frame that the estimator was fitted to."""
    names = getattr(estimator, "feature_names_in_", getattr(estimator, "_labels_in_", None))
    return None if names is None else list(names)


def require_fitted_columns(estimator: Any, X: Any) -> None:
    """Refuse an X whose columns are not those that `remember_columns` saw."""
    fitted, names = fitted_columns(estimator), column_names(X)
    if fitted is not None and names is not None and _conflict(fitted, list(names)):
        if all(isinstance(name, str) for name in (*fitted, *names)):
            validate_data(estimator, X, reset=False, skip_check_array=True)  # in its own words
        raise ValueError(
            f"X has the columns {shorten(list(names))}, but the fit had {shorten(fitted)}: pass "
            "the same ones in the same order"
        )
    validate_data(estimator, X, reset=False, skip_check_array=True)


def _conflict(fitted: list[Any], given: list[Any]) -> bool:
    """Whether the names differ. Plain 0, 1, ... count as none, unless both lists have those."""
    if fitted == given or (ours := list(map(str, fitted))) == (theirs := list(map(str, given))):
        return False
    numbered = any(names == list(range(len(names))) for names in (fitted, given))
    return not numbered or sorted(ours) == sorted(theirs)
