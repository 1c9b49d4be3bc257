"""The function `summary`."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold

from .._data.frames import is_pandas, warn_if_reordered
from .._estimators.least_squares import LinearRegression
from .._inference.tables.summaries import Summaries
from .._warn import warn
from ..basis import Formula
from .pipeline import Chain, Terms


def summary(model: Any, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:
    """The final estimator's `summary`, with the names and terms that a pipeline gives its columns.

    The transformers count as fixed: errors, even by bootstrap, leave out what they learnt from the
    data. The result's `predict_interval` takes rows as the pipeline does. It warns if a `Formula`
    and the estimator disagree about the intercept.

    Parameters
    ----------
    model : a fitted fastreg estimator, a pipeline that ends in one, or a grid search
    X, y, sample_weight
        What `fit` was given.
    **options
        Those of the estimator's `summary`, such as `cov`.

    Returns
    -------
    Summary, or Summaries for a list of quantiles or a 2-D y

    Examples
    --------
    >>> import fastreg as fr, pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> frame, y = pd.DataFrame({"region": list("aabbcc")}), [1, 2, 4, 5, 8, 9]
    >>> model = make_pipeline(fr.basis.Formula("region"), fr.LinearRegression()).fit(frame, y)
    >>> table = fr.summary(model, frame, y)
    >>> table.names, round(table.test("region").statistic, 2)
    (['intercept', 'region[T.b]', 'region[T.c]'], 49.33)
    """
    chain = Chain.of(model, "model")
    if not hasattr(chain.final, "summary"):
        raise TypeError(
            f"model must end in a linear estimator of fastreg; got {type(chain.final).__name__}"
        )
    if options.get("names") is None:
        options["names"], terms = chain.names()
        _rename_shadows(chain, terms)
        given = options.get("terms")
        options["terms"] = terms | given if isinstance(given, dict) else given or terms
    columns = chain.transform(X)
    if is_pandas(X) and not is_pandas(columns):  # or else the estimator sees the index itself
        warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=options.get("groups"))
        # Without X to judge by, the estimator would blame them for differing from each other.
        y, sample_weight = _renumbered(y), _renumbered(sample_weight)
        if "groups" in options:
            options["groups"] = _renumbered(options["groups"])
    result = chain.final.summary(columns, y, sample_weight, **options)
    if clash := _intercept_clash(chain, columns):
        warn(clash)

    transformers = deepcopy(chain.transformers)  # the pipeline may be refitted later
    selected = any(
        isinstance(step, SelectorMixin) and not isinstance(step, VarianceThreshold)
        for step in transformers
    )
    for part in result if isinstance(result, Summaries) else [result]:
        part._transformers = transformers
        if clash:
            part.notes.append(clash)
        if selected and part.method is not None:
            part.notes.append(
                "The pipeline selected these columns from the same data, so the errors and "
                "p-values are too small."
            )
    return result


def _renumbered(values: Any) -> Any:
    return values.reset_index(drop=True) if is_pandas(values) else values


def _intercept_clash(chain: Chain, columns: Any) -> str | None:
    """How a formula and the estimator disagree about the intercept, if they do."""
    estimator = type(chain.final).__name__
    for step in chain.every_transformer():
        if not isinstance(step, Formula):
            continue
        if step._intercept() == "removes" and chain.final.fit_intercept:
            return (
                f"The formula {step.formula!r} has no intercept, but {estimator} fits one: pass "
                "it fit_intercept=False, or take the '- 1' or '0 +' out of the formula."
            )
        missed = step._intercept() == "needs" and not chain.final.fit_intercept
        if missed and not _spans_constant(columns):
            return (
                f"The formula {step.formula!r} counts on an intercept, but {estimator} has "
                "fit_intercept=False: pass it fit_intercept=True, or start the formula with "
                "'0 +', which gives every level a column."
            )
    return None


def _spans_constant(columns: Any) -> bool:
    """Whether the columns have an intercept of their own, such as ones or a full set of dummies."""
    ones = np.ones(columns.shape[0])
    with warnings.catch_warnings(action="ignore"):
        fit = LinearRegression(fit_intercept=False).fit(columns, ones)
    return bool(np.allclose(fit.predict(columns), ones))


def _rename_shadows(chain: Chain, terms: Terms) -> None:
    """A part of a ColumnTransformer that is named "a", but is not of the column a, is "a__"."""
    for step in chain.transformers:
        if not isinstance(step, ColumnTransformer):
            continue
        for part in set(getattr(step, "feature_names_in_", ())) & set(step.output_indices_):
            inputs = getattr(step.named_transformers_.get(part), "feature_names_in_", [part])
            if part in terms and list(inputs) != [part]:
                own = step.get_feature_names_out()[step.output_indices_[part]]
                if set(terms[part]) <= set(own):
                    terms[f"{part}__"] = terms.pop(part)
