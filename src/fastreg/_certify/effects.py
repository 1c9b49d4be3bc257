"""Certify the effects of absorbed factors: each level is a column that no penalty touches."""

import math

import numpy as np

from .._data.design import Design
from .._kernels import ROUNDING, Array, levels
from .._problem.loss import LossKernel
from .certificate import Certificate, dual_unit, with_errors
from .first_order import FirstOrderState

# The duals' projection is tiny, and only its size matters.
_PROJECTION_TOL = 1e-3


def state_with_effects(
    design: Design, loss: LossKernel, effects: Array, residuals: Array, duals: Array
) -> FirstOrderState:
    """The state of a fit with these effects and residuals, given duals within the loss's limits."""
    assert design.absorbed is not None
    elimination, weights = design.absorbed.elimination, design.weights
    part = elimination.fitted(duals, _PROJECTION_TOL)
    return FirstOrderState(
        loss=float(weights.average(loss.value(residuals))),
        neg_gradient=design.correlate(duals)[:-1],
        mean_dual=math.sqrt(weights.average(part**2)),
        dual_rms=math.sqrt(weights.average(duals**2)),
        absorbed_part=part,
        effects_size=float(np.abs(effects) @ elimination.totals) / weights.total,
    )


def with_effects(
    design: Design, certificate: Certificate, tol: float, coef: Array, residuals: Array
) -> Certificate:
    """The certificate of a squared loss on projected columns, weakened by whatever its residuals
    still sum to in a level."""
    absorbed, source, total = design.absorbed, design.storage.source, design.weights.total
    assert absorbed is not None
    assert source is not None
    sums = absorbed.elimination.sums(residuals, design.weights.values)
    worst = math.sqrt(levels.most_explained(sums, absorbed.elimination.totals) / total)
    response = math.sqrt(absorbed.response.square)
    rounding = ROUNDING * (response + np.abs(coef) @ source.column_std)
    dual_rms = math.sqrt(design.weights.times(residuals) @ residuals / total)
    error = max(worst - rounding, 0) / dual_unit(dual_rms, response)
    return with_errors(certificate, tol, float(error))
