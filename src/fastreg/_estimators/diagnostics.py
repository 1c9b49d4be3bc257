"""The `weights_` and `outliers_` of robust fits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.build import Data
from .._data.storage.base import in_slices
from .._inference.report import offset_rounding
from .._kernels import Array, Index, pointwise
from .._problem.loss import BISQUARE, HINGE, QUADRATIC, STUDENT, Shape
from .._problem.problem import Fit
from .._problem.scale import MedianScale, sizes_in_bands

# Where the loss has no threshold of its own, an outlier is this many robust deviations out.
_OUTLYING = 3.0
# At a scale of zero, a residual within this many times the resolution is on the fit.
_ON_THE_FIT = 500
# Rows at a kink are looked at for repeats, up to this many for each parameter.
_MOST_COPIES = 4


def is_robust(shape: Shape) -> bool:
    """Whether one response's influence on the fit is bounded."""
    return shape.cap < np.inf


def forced_rows(residuals: Array, y: Array, kink: tuple[float, float], parameters: int) -> Index:
    """The rows that a fit puts at a kink of its loss whatever their noise: one for each parameter.

    They say nothing of the noise's scale. `kink` is the least and the greatest size of their
    residuals.
    """
    rows = sizes_in_bands(np.ascontiguousarray(residuals), None, kink, kink)[0]
    surplus, others = len(rows) - parameters, len(y) - len(rows)
    if surplus <= 0:
        return rows
    few = len(rows) <= _MOST_COPIES * parameters
    if few and _distinct(y[rows]) <= parameters and _distinct(np.delete(y, rows)) < others:
        return rows  # rows repeat on the fit and off it alike, and a copy is forced with its row
    # Where many more lie on the fit than need to, it is exact, and they all show that.
    return rows[: parameters if 2 * surplus < others else 0]


def row_diagnostics(data: Data, fit: Fit, shape: Shape) -> dict[str, Any]:
    """`shape` is the loss as it was fitted, with its thresholds in y's units."""
    design = data.design
    own = design.residuals(fit.theta) if fit.residuals is None else fit.residuals
    rounding = max(design.resolution(fit.theta) * (1 if fit.scale else _ON_THE_FIT), 1e-120)
    cutoff = {QUADRATIC: shape.c, BISQUARE: shape.a}.get(shape.family, 0.0)
    spread = 0.0
    if not cutoff:  # the loss has no threshold, or its scale has collapsed
        slack = rounding * (_ON_THE_FIT if fit.scale else 1) + offset_rounding(design, fit.theta)
        parameters = int(np.count_nonzero(fit.theta[:-1])) + design.fit_intercept
        forced = forced_rows(own, design.y, (shape.c - slack, shape.c + slack), parameters)
        if len(forced) < design.n:
            shares = None if design.weights is None else np.delete(design.weights, forced)
            spread = MedianScale()(np.delete(own, forced), shares, 0.0)
        rounding = slack if spread <= slack or shape.c else rounding
        cutoff = max(_OUTLYING * spread, shape.c + rounding)
    cutoff = max(cutoff, rounding)
    weigh: Callable[[Array], Array]
    if shape.family == QUADRATIC:
        weigh = partial(_capped, cutoff)
    elif shape.family == BISQUARE:
        weigh = partial(pointwise.irls_weight, shape._replace(a=cutoff))
    elif shape.family == HINGE:
        weigh = partial(_capped, max(spread, shape.c + rounding))
    else:
        assert shape.family == STUDENT
        weigh = partial(pointwise.irls_weight, shape._replace(b=max(shape.b, rounding)))

    residuals = data.every_row(own, fit.theta)
    weights, outliers = np.empty(len(residuals)), np.empty(len(residuals), dtype=bool)

    def fill(s: slice) -> None:
        size = np.abs(residuals[s])
        outliers[s] = size > cutoff
        weights[s] = weigh(size)

    in_slices(len(residuals), fill)
    return {"weights_": weights, "outliers_": outliers}


def _distinct(values: Array) -> int:
    return len(np.unique(values))


def _capped(threshold: float, size: Array) -> Array:
    """min(1, threshold / size), in place."""
    return np.divide(threshold, np.maximum(size, threshold, out=size), out=size)
