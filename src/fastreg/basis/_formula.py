"""`Formula`. What needs formulaic and pandas is imported on use."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._data.frames import warn_if_reordered
from .._formula import require_extra
from .._kernels import Array
from .._stored import StoredEstimator, keys
from .._warn import warn


class Formula(StoredEstimator, TransformerMixin, BaseEstimator):
    """From a data frame to a named design, by the right-hand side of a Wilkinson formula.

    A text column becomes one indicator for each level but its reference. The syntax is
    formulaic's, and needs the extra `formula`. A formula can run any Python code, so never take
    one from a source that you do not trust.

    It sees each column with the type and the categories that it had in `fit`, so a row gets the
    same values in any batch. Functions such as `center`, `scale` and `bs` remember the training
    data; `I(a - a.mean())` would take the mean of each batch anew, and `fit` warns of it. The
    result is float64, so an estimator cannot tell that float32 columns were collinear but for
    their rounding: drop such columns first.

    Parameters
    ----------
    formula : str
        Such as "education * ethnicity + region + log(age)". The response goes to `fit` as y, and
        the intercept is the estimator's.
    reference : dict, optional
        From a column's name to the level that the others are compared with. By default that is
        the first category of a categorical dtype, or else the first level in sorted order. A
        numeric column named here is taken as categorical.

    Attributes
    ----------
    terms_ : dict
        From each term to the names of its columns.
    levels_ : dict
        From each categorical factor to its levels in training. In `transform`, another level gets
        a warning and zero in all of the factor's columns, as the reference has.

    Examples
    --------
    >>> import fastreg as fr, pandas as pd
    >>> frame = pd.DataFrame({"area": [50, 70, 90], "town": ["Ayr", "Bath", "Cork"]})
    >>> fr.basis.Formula("log(area) + town", reference={"town": "Cork"}).fit(frame).terms_
    {'log(area)': ['log(area)'], 'town': ['town[T.Ayr]', 'town[T.Bath]']}
    """

    __module__ = "fastreg.basis"
    _stored_keys = keys("_state")

    def __init__(self, formula: str, *, reference: Mapping[str, Any] | None = None) -> None:
        self.formula = formula
        self.reference = reference

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the levels, and the state of functions such as `center`, from a data frame."""
        self._learn(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit` and `transform` in one evaluation."""
        return self._learn(X, y)

    def _learn(self, X: Any, y: Any) -> Array:
        require_extra("Formula")
        from .._formula import materialize
        from .._formula.frame import Frame

        formula, reference = self.formula, self.reference
        if not isinstance(formula, str):
            raise TypeError(f"formula must be a string, such as 'a + b'; got {formula!r}")
        if not isinstance(reference, Mapping | None):
            raise TypeError(f"reference must be a dict from column to level; got {reference!r}")
        frame = Frame(X)
        warn_if_reordered(**frame.parts, y=y)
        reference = {str(name): level for name, level in (reference or {}).items()}
        learnt = materialize.learn(formula, frame, reference)
        for caution in learnt.cautions:
            warn(caution)
        self._state, self.terms_ = learnt.state, learnt.terms
        self.levels_ = materialize.named_levels(self._state)
        self.feature_names_in_ = np.array(frame.names, dtype=object)
        self.n_features_in_ = len(frame.names)
        return learnt.design

    def transform(self, X: Any) -> Array:
        """The float64 design. X needs the columns that the formula uses, in any order."""
        require_extra("Formula")
        from .._formula import legacy, materialize
        from .._formula.frame import Frame

        check_is_fitted(self)
        frame = Frame(X)
        warn_if_reordered(**frame.parts)
        apply = materialize.apply if "layout" in self._state else legacy.apply
        design, cautions = apply(self._state, frame, list(self.get_feature_names_out()))
        for caution in cautions:
            warn(caution)
        return design

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns that `transform` returns."""
        check_is_fitted(self)
        return np.array([name for names in self.terms_.values() for name in names], dtype=object)

    def _terms(self, input_features: Any = None) -> dict[str, list[str]]:
        return self.terms_

    def _intercept(self) -> str:
        """Whether the fitted formula "removes" the intercept, "needs" one, or only "allows" it."""
        return str(self._state.get("intercept", "allows"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
