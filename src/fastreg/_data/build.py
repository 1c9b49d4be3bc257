"""From the user's arguments to designs, and to predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import SINGLE_EPS, Array, Index, small
from .._numerics.blas_limits import own_threads
from .design import Design
from .frames import column_names, warn_if_reordered
from .magnitudes import check_finite
from .storage.base import Storage
from .storage.dense import DenseStorage
from .storage.sparse import SparseStorage
from .validation import READABLE, as_matrix, as_vectors, as_weights, check_flag, single_precision

# Up to this many, making a design for a prediction would take longer than the products.
_FEW_PRODUCTS = 20_000


def _storage(X: Any) -> Storage:
    return DenseStorage(X) if isinstance(X, np.ndarray) else SparseStorage(X)


@dataclass(slots=True)
class Data:
    """Validated input. Its designs leave out the rows of weight zero."""

    X: Any
    y: Array
    weights: Array | None
    kept: Index | None
    """The rows of positive weight; None if that is all of them."""
    design: Design
    """The design of all targets. A single one is a vector there, even if y is a column."""

    @property
    def targets(self) -> int:
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    def every_row(self, residuals: Array, theta: Array) -> Array:
        """The residuals of all the user's rows, from the design's, which omit weights of zero."""
        if self.kept is None:
            return residuals
        everything = self.y - predict(self.X, theta[:-1], self.design.coordinates.intercept(theta))
        everything[self.kept] = residuals
        return everything


def build_designs(X: Any, y: Any, sample_weight: Any, fit_intercept: Any) -> Data:
    """The user's arguments, validated, with their design. y may have a column for each target."""
    fit_intercept = check_flag(fit_intercept, "fit_intercept")
    names, matrix = column_names(X), as_matrix(X, READABLE)
    single, X = single_precision(X, matrix), matrix
    y = as_vectors(y, "y", X.shape[0])
    weights = as_weights(sample_weight, X.shape[0])
    targets = y.ravel() if y.size == len(y) else y
    storage = _storage(X)
    if single is not None:
        storage.epsilon, storage.single = SINGLE_EPS, single
    design, kept = Design(storage, targets, weights, fit_intercept, names), None
    if weights is not None and not weights.all():
        check_finite(design.storage, design.names)
        kept = np.flatnonzero(weights)
        design = design.take(kept)
    return Data(X, y, weights, kept, design)


def build_design(X: Any, y: Any, sample_weight: Any, fit_intercept: Any) -> Design:
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    data = build_designs(X, y, sample_weight, fit_intercept)
    if data.y.ndim != 1 and data.y.shape[1] != 1:
        raise ValueError(f"y has shape {data.y.shape}, but this fit takes one target: pass a 1-D y")
    return data.design


def new_rows(X: Any) -> Design:
    """A design of X alone, with no y and no shift, for a fitted model to predict on."""
    return Design(_storage(as_matrix(X, READABLE)), np.empty(0), None, False, column_names(X))


def predict(X: Any, coef: Array, intercept: float | Array) -> Array:
    """X @ coef.T + intercept, accumulated in float64 without a copy of X."""
    few = type(X) is np.ndarray and X.shape[1:] == coef.shape[-1:] and X.dtype in READABLE
    if few and 0 < len(X) * coef.size <= _FEW_PRODUCTS:
        fitted = small.predict(X, coef, intercept)
        if fitted is not None:
            return fitted
    design = X if isinstance(X, Design) else new_rows(X)
    if design.p != coef.shape[-1]:
        raise ValueError(f"X has {design.p} features, but the fit has {coef.shape[-1]}")
    thetas = np.empty((*coef.shape[:-1], design.p + 1))
    thetas[..., :-1] = coef
    thetas[..., -1:] = np.reshape(intercept, (*np.shape(intercept)[: coef.ndim - 1], 1))
    with own_threads(design.n * design.p):
        fitted = design.multiply(thetas)
    if not np.isfinite(fitted).all():
        check_finite(design.storage, design.names)
    return fitted.T
