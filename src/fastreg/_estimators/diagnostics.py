"""The `weights_` and `outliers_` of robust fits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._certify.fits import Fit
from .._data.build import Data
from .._data.products import offset_rounding, resolution
from .._kernels import Array, Index
from .._numerics.blocks import in_slices
from .._numerics.order_statistics import sizes_in_bands
from .._problem.loss import BisquareLoss, HingeLoss, LossKernel, StudentLoss
from .._problem.scale import MedianScale

# Where the loss has no threshold of its own, an outlier is this many robust deviations out.
_OUTLYING = 3.0
# At a scale of zero, a residual within this many times the resolution is on the fit.
_ON_THE_FIT = 500
# Rows at a kink are looked at for repeats, up to this many for each parameter.
_MOST_COPIES = 4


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


def row_diagnostics(data: Data, fit: Fit, loss: LossKernel) -> dict[str, Any]:
    """The attributes `weights_` and `outliers_`, if the loss bounds the influence of a response.

    `loss` is the loss as it was fitted, with its thresholds in y's units.
    """
    if not loss.dual_limit < np.inf:
        return {}
    design = data.design
    own = design.residuals(fit.theta, fit.effects) if fit.residuals is None else fit.residuals
    rounding = max(resolution(design, fit.theta) * (1 if fit.scale else _ON_THE_FIT), 1e-120)
    cutoff = 0.0 if isinstance(loss, HingeLoss) else loss.threshold
    residual_scale = 0.0
    if not cutoff:  # the loss has no threshold, or its scale has collapsed
        slack = rounding * (_ON_THE_FIT if fit.scale else 1) + offset_rounding(design, fit.theta)
        parameters = int(np.count_nonzero(fit.theta[:-1])) + design.offsets
        kink = loss.threshold - slack, loss.threshold + slack
        if len(forced := forced_rows(own, design.y, kink, parameters)) < design.n:
            values = design.weights.values
            shares = None if values is None else np.delete(values, forced)
            residual_scale = MedianScale()(np.delete(own, forced), shares, 0.0)
        rounding = slack if residual_scale <= slack or loss.threshold else rounding
        cutoff = max(_OUTLYING * residual_scale, loss.threshold + rounding)
    cutoff = max(cutoff, rounding)
    weigh: Callable[[Array], Array]
    match loss:
        case BisquareLoss():
            weigh = BisquareLoss(cutoff).irls_weight
        case StudentLoss(df, scale):
            weigh = StudentLoss(df, max(scale, rounding)).irls_weight
        case HingeLoss():
            weigh = partial(_capped, max(residual_scale, loss.epsilon + rounding))
        case _:
            weigh = partial(_capped, cutoff)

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
