"""A point near the optimum of a hinge loss, found by Newton steps on a smoothing that shrinks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._data.products import row_norms, sweep_with_norms
from ..._kernels import Array, pointwise
from ..._numerics.blocks import in_slices
from ..._numerics.order_statistics import order_statistic
from ..._problem.loss import HingeLoss
from ..._problem.problem import Problem
from ..smooth.newton import Newton
from ..start import sample_rows

_PATIENCE, _MOST_STEPS = 14, 24
# So many steps cut to this share show that a few rows hold a direction, which smoothing misjudges.
_MOST_CUTS, _CUT = 3, 0.1
_FASTEST_SHRINK = 8.0
# The pilot ends with a step below this share of the distance that the kept rows span.
_NEAR = 0.6
# Rows are always kept if this few would hold a direction, and their leverage is this much above the
# mean: no pilot places such a direction well.
_FEW_ROWS, _FAR_OUT = 50, 4


@dataclass
class Pilot:
    theta: Array
    residuals: Array
    duals: Array
    neg_gradient: Array
    """The mean of dual * [x - shift, 1]."""
    distance: Array
    """How far theta must move for each row to meet a kink; 0 for those that are always kept."""
    loss: float = 0.0
    ties: int = 0
    """How many rows are on a kink with no dual yet, and so must be kept."""
    faltered: bool = False
    """Whether smoothing did, so that the nearest rows may leave a direction out."""


def pilot_at(
    problem: Problem, theta: Array, loss: HingeLoss, least: float, residuals: Array
) -> Pilot:
    """Rows within `least` of a kink, or within the smoothing of `loss`, count as on it."""
    design = problem.design
    sweep = sweep_with_norms(design, loss, theta, residuals)
    reach, distance, duals = row_norms(design), np.empty(design.n), np.empty(design.n)
    leverage = design.n / _FEW_ROWS + _FAR_OUT * (design.p + 1)
    far = math.sqrt(leverage) if design.weights.values is None else math.inf

    def measure(s: slice) -> None:
        pointwise.kink_distance(
            residuals[s], reach[s], loss.epsilon, loss.smoothing or least, far, distance[s]
        )
        loss.derivative(residuals[s], duals[s])

    in_slices(design.n, measure)
    if design.weights.values is not None:  # a heavy row moves the fit further
        relative = design.weights.values * (design.n / design.weights.total)
        distance *= (relative * reach**2 <= leverage) / np.maximum(relative, 1)
    if loss.smoothing:
        duals.clip(loss.slope_left, loss.slope_right, out=duals)
    return Pilot(theta, residuals, duals, sweep.neg_gradient, distance, sweep.loss)


def kink_gaps(residuals: Array, loss: HingeLoss) -> Array:
    gaps: Array = np.abs(np.abs(residuals) - loss.epsilon)
    return gaps


def negligible_distance(problem: Problem, theta: Array, away: Array) -> float:
    """Given some rows' distances from a kink."""
    usual = problem.design.coordinates.size(theta) + order_statistic(away, 0.9)
    return float(1e-9 * usual or 1e-9 * away.max() or 1e-100)


def smoothed_pilot(
    problem: Problem,
    theta: Array,
    quantile: float,
    band: float,
    count: int,
    cold: bool,
    rescue: Callable[[Array], Pilot | None],
) -> Pilot:
    """One within about `count` rows of exact. If the steps falter, `rescue` gets one try."""
    design, loss, share = problem.design, problem.hinge, band / problem.design.n
    rows, y = sample_rows(design)
    if design.fit_intercept and not loss.epsilon:
        theta[-1] += order_statistic(y - rows @ theta, quantile)

    def distances(theta: Array) -> Array:
        return kink_gaps(y - rows @ theta, loss)

    def smoothed(width: float) -> HingeLoss:
        return loss.smoothed(width)

    away = distances(theta)
    least = negligible_distance(problem, theta, away)
    width = order_statistic(away, max(share, 0.3 * min(quantile, 1 - quantile)) if cold else share)
    width = max(width, order_statistic(away[away > least], 0.02) if (away > least).any() else least)
    # Widening moves the optimum of a lopsided loss, which would call for widening without end.
    widest = max(width, order_statistic(away, 0.5 * min(quantile, 1 - quantile)))
    newton = Newton(problem.at(problem.alpha, smoothed(width)), theta)
    tied, widths, cuts, rescued = False, [], 0, False
    while True:
        target = newton.direction()
        away = distances(target)
        goal, inside = max(order_statistic(away, share), least), float(np.mean(away < width))
        # With many rows exactly on a kink, narrowing the band stops emptying it.
        widths.append((width, inside))
        tied = tied or any(
            old > 30 * width and inside > max(0.6 * held, share) for old, held in widths
        )
        narrow = tied or width <= 1.5 * goal
        accurate = newton.move <= _NEAR * width * count / (max(inside, share) * design.n)
        if narrow and accurate:
            break
        if not tied:
            width = max(min(newton.move, 2 * width), width / _FASTEST_SHRINK, min(goal, 2 * width))
            width = min(width, widest)
        whole = newton.move
        newton.arrive(target, smoothed(width))
        cuts += newton.move < _CUT * whole
        if not rescued and (cuts >= _MOST_CUTS or newton.steps >= _PATIENCE):
            rescued = True
            if found := rescue(newton.theta):
                return replace(found, faltered=True)
        if newton.steps >= _MOST_STEPS:
            target = newton.theta
            break

    pilot = pilot_at(problem, target, smoothed(width) if tied else loss, least, newton.residuals)
    pilot.faltered = rescued
    return pilot
