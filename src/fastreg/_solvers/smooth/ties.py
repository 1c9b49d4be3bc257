"""Huber's fit at a vanishing scale, where most of y has one value.

Once the threshold is so small that only the tied rows are within it, the fit less that constant
is proportional to the threshold. So is every dual, and no row changes side on the way to zero. The
duals over the threshold are then those of the L1 fit (Madsen and Nielsen, 1993), which need not be
solved for.
"""

import numpy as np

from ..._certify.first_order import FirstOrderState, Point
from ..._problem.loss import ABSOLUTE
from ..._problem.problem import Problem
from .newton import Descent

# So many rows are looked at first, which rules out nearly every y without ties.
_GLANCE = 64


def is_near_constant(newton: Descent) -> bool:
    """Whether the rows within the threshold share one y, and the others lie to their side of it."""
    design, threshold = newton.design, newton.problem.loss.threshold
    for rows in (slice(None, None, design.n // _GLANCE + 1), slice(None)):
        y, residuals = design.y[rows], newton.residuals[rows]
        tied = y[np.abs(residuals).argmin()] * design.fit_intercept
        if ((np.sign(y - tied) * residuals < threshold) & (y != tied)).any():
            return False
    return not newton.regularizer.clip(np.zeros(design.p)).any()


def shrunk_to_constant(newton: Descent, vanishing: Problem) -> Point:
    """The L1 fit that is Huber's in the `vanishing` problem, from one that `is_near_constant`."""
    design, state, threshold = newton.design, newton.state, newton.problem.loss.threshold
    tied = design.y[np.abs(newton.residuals).argmin()] * design.fit_intercept
    shrink = vanishing.loss.threshold / threshold
    theta = shrink * newton.theta
    theta[-1] += (1 - shrink) * (tied - design.y_shift)
    residuals, duals = design.residuals(theta), (newton.residuals / threshold).clip(-1, 1)
    sizes, average = np.abs(residuals), design.weights.average
    means = state.neg_gradient / threshold, state.mean_dual / threshold, state.dual_rms / threshold
    fenchel_gap = float(average(sizes - duals * residuals))
    limit = FirstOrderState(float(average(sizes)), *means, fenchel_gap)
    alpha = vanishing.alpha / vanishing.loss.threshold
    return Point(theta, limit, "irls+newton", 1, ABSOLUTE, alpha, duals, residuals=residuals)
