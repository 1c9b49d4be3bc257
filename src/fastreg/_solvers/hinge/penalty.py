"""An L1 term and bounds, as hinges of the coefficients."""

from typing import NamedTuple

import numpy as np

from ..._factor.quadratic_form import MatrixForm
from ..._kernels import Array, Index
from ..._problem.problem import Problem

# A bound is a hinge this much steeper than the objective can be at the bound.
_STEEPER = 4.0


class PenaltyHinges(NamedTuple):
    """Σ max(low·r, high·r), where r is a kink less the coefficient of a column."""

    columns: Index
    kinks: Array
    low: Array
    high: Array


def penalty_hinges(problem: Problem, theta: Array) -> PenaltyHinges:
    """The hinges that go with the summed loss. `theta` is any point within the bounds."""
    regularizer, total = problem.separable, problem.design.weights.total
    l1 = total * problem.alpha * regularizer.l1
    if not regularizer.is_bounded:
        columns = np.flatnonzero(l1)
        return PenaltyHinges(columns, np.zeros(len(columns)), -l1[columns], l1[columns])

    # The L1 term's kink moves to a bound that is in its way, and takes over that bound's hinge.
    lower, upper, zeros = regularizer.lower, regularizer.upper, np.zeros(len(l1))
    steep = _STEEPER * (l1 + total * _steepest_slopes(problem, theta))
    centre = regularizer.clip(zeros)
    centre_low = np.where(centre == upper, -steep, -l1)
    centre_high = np.where(centre == lower, steep, l1)
    kinks = np.array([centre, lower, upper])
    low = np.array([centre_low, zeros, -steep * (upper != centre)])
    high = np.array([centre_high, steep * (lower != centre), zeros])
    real = np.isfinite(kinks) & (high > low)
    return PenaltyHinges(np.nonzero(real)[1], kinks[real], low[real], high[real])


def _steepest_slopes(problem: Problem, theta: Array) -> Array:
    """For each coefficient, a positive bound on the slope of the loss plus the quadratic penalty at
    the optimum."""
    design, regularizer, loss = problem.design, problem.separable, problem.hinge
    form, ends = regularizer.quadratic, np.array([regularizer.lower, regularizer.upper])
    penalty = regularizer.l2 * np.abs(np.where(np.isfinite(ends), ends, theta[:-1])).max(axis=0)
    if isinstance(form, MatrixForm):
        # The penalty at the optimum is at most the objective at the start.
        away = theta[:-1] - form.center
        budget = 2 * design.sweep(loss, theta).loss / problem.alpha + away @ form.matrix @ away
        penalty = np.sqrt(np.maximum(form.matrix.diagonal() * budget, 0))
    largest_dual = max(-loss.slope_left, loss.slope_right)
    slopes = largest_dual * np.sqrt(design.moments.variance) + problem.alpha * penalty
    return np.where(slopes > 0, slopes, 1.0)
