"""The `weights_` and `outliers_` of robust fits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._design.build import Data
from .._design.storage import in_slices
from .._kernels import Array, pointwise
from .._kernels.shapes import BISQUARE, HINGE, QUADRATIC, STUDENT, Shape
from .._solvers.problem import Fit
from .._solvers.scale import MedianScale

# Where the loss has no threshold of its own, an outlier is this many robust deviations out.
_OUTLYING = 3.0
# At a scale of zero, a residual within this many times the resolution is on the fit.
_ON_THE_FIT = 500


def is_robust(shape: Shape) -> bool:
    """Whether one response's influence on the fit is bounded."""
    return shape.cap < np.inf


def row_diagnostics(data: Data, fit: Fit, shape: Shape) -> dict[str, Any]:
    """`shape` is the loss as it was fitted, with its thresholds in y's units."""
    design = data.design
    own = design.residuals(fit.theta) if fit.residuals is None else fit.residuals
    rounding = max(design.resolution(fit.theta) * (1 if fit.scale else _ON_THE_FIT), 1e-120)
    weigh: Callable[[Array], Array]
    if shape.family == QUADRATIC:
        cutoff = max(shape.c, rounding)
        weigh = partial(_capped, cutoff)
    elif shape.family == BISQUARE:
        cutoff = max(shape.a, rounding)
        weigh = partial(pointwise.irls_weight, shape._replace(a=cutoff))
    else:
        spread = MedianScale()(own, design.weights, 0.0)
        rounding *= _ON_THE_FIT if fit.scale and spread <= rounding else 1
        cutoff = max(_OUTLYING * spread, shape.c, rounding)
        if shape.family == HINGE:
            weigh = partial(_capped, max(spread, shape.c, rounding))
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


def _capped(threshold: float, size: Array) -> Array:
    """min(1, threshold / size), in place."""
    return np.divide(threshold, np.maximum(size, threshold, out=size), out=size)
