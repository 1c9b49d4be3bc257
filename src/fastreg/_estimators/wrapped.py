"""What is needed to fit any regressor or pipeline to some of the rows."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._data.frames import unwrapped
from .._data.validation import refuse_dask
from .._kernels import Array


def require_regressor(estimator: Any) -> None:
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise TypeError(f"estimator must have fit and predict; got {estimator!r}")


def indexable_rows(X: Any, caller: str) -> Any:
    refuse_dask(X, "X", caller)
    if isinstance(X, Mapping) and not sparse.issparse(X):  # a DOK matrix is a mapping too
        import pandas as pd

        X = pd.DataFrame(X)
    return indexable(unwrapped(X))[0]


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that takes an argument of `fit` to the final estimator, and that estimator."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, last = last_step(last)
    return "" if get_config()["enable_metadata_routing"] else f"{name}__{prefix}", last


def outer_quantiles(predictions: Array, axes_of_y: int = 1) -> tuple[Array, Array]:
    """The lowest and the highest, if a row has several for one y; or else the predictions twice."""
    if predictions.ndim == axes_of_y:
        return predictions, predictions
    return predictions.min(axis=-1), predictions.max(axis=-1)
