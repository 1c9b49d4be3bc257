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
    """A point near the optimum, and what each row does there."""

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
    """Whether smoothing failed, so that the nearest rows may leave a direction out."""


def pilot_at(
    problem: Problem, theta: Array, loss: HingeLoss, least: float, residuals: Array
) -> Pilot:
    """The pilot at theta, whose `residuals` it overwrites. Rows within the smoothing of `loss` of a
    kink, or if it has none within `least`, count as on it."""
    design = problem.design
    sweep = sweep_with_norms(design, loss, theta, residuals)
    norms, width = row_norms(design), loss.smoothing or least
    distance, duals = np.empty(design.n), np.empty(design.n)
    leverage = design.n / _FEW_ROWS + _FAR_OUT * (design.p + 1)
    far = math.sqrt(leverage) if design.weights.values is None else math.inf

    def measure(s: slice) -> None:
        pointwise.kink_distance(residuals[s], norms[s], loss.epsilon, width, far, distance[s])
        loss.derivative(residuals[s], duals[s])

    in_slices(design.n, measure)
    if design.weights.values is not None:  # a heavy row moves the fit further
        relative = design.weights.values * (design.n / design.weights.total)
        distance *= (relative * norms**2 <= leverage) / np.maximum(relative, 1)
    if loss.smoothing:
        duals.clip(loss.slope_left, loss.slope_right, out=duals)
    return Pilot(theta, residuals, duals, sweep.neg_gradient, distance, sweep.loss)


def kink_gaps(residuals: Array, loss: HingeLoss) -> Array:
    """Each residual's distance from the nearest kink."""
    return np.abs(np.abs(residuals) - loss.epsilon)


def negligible_distance(problem: Problem, theta: Array, gaps: Array) -> float:
    """The distance within which a row counts as on a kink, given the `gaps` of a sample of rows."""
    usual = problem.design.coordinates.size(theta) + order_statistic(gaps, 0.9)
    return float(1e-9 * usual or 1e-9 * gaps.max() or 1e-100)


def smoothed_pilot(
    problem: Problem,
    theta: Array,
    band: float,
    count: int,
    cold: bool,
    rescue: Callable[[Array], Pilot | None],
) -> Pilot:
    """A pilot within about `count` rows of exact, from a smoothing that ends up spanning `band`
    rows. A `cold` theta begins with a wider one. If the steps falter, `rescue` gets one try."""
    design, loss, share = problem.design, problem.hinge, band / problem.design.n
    rows, y = sample_rows(design)
    if design.fit_intercept and not loss.epsilon:
        theta[-1] += order_statistic(y - rows @ theta, loss.quantile)
    gaps, tail = kink_gaps(y - rows @ theta, loss), min(loss.quantile, 1 - loss.quantile)
    least = negligible_distance(problem, theta, gaps)
    width = order_statistic(gaps, max(share, 0.3 * tail) if cold else share)
    width = max(width, order_statistic(gaps[gaps > least], 0.02) if (gaps > least).any() else least)
    # Widening moves the optimum of a lopsided loss, which would call for widening without end.
    widest = max(width, order_statistic(gaps, 0.5 * tail))
    newton = Newton(problem.at(problem.alpha, loss.smoothed(width)), theta)
    tied = rescued = False
    widths, cuts = [], 0
    while True:
        target = newton.direction()
        gaps = kink_gaps(y - rows @ target, loss)
        goal, inside = max(order_statistic(gaps, share), least), float(np.mean(gaps < width))
        # With many rows exactly on a kink, narrowing the band stops emptying it.
        widths.append((width, inside))
        tied |= any(old > 30 * width and inside > max(0.6 * held, share) for old, held in widths)
        narrow = tied or width <= 1.5 * goal
        accurate = newton.move <= _NEAR * width * count / (max(inside, share) * design.n)
        if narrow and accurate:
            break
        if not tied:
            width = max(min(newton.move, 2 * width), width / _FASTEST_SHRINK, min(goal, 2 * width))
            width = min(width, widest)
        whole = newton.move
        newton.arrive(target, loss.smoothed(width))
        cuts += newton.move < _CUT * whole
        if not rescued and (cuts >= _MOST_CUTS or newton.steps >= _PATIENCE):
            rescued = True
            if found := rescue(newton.theta):
                return replace(found, faltered=True)
        if newton.steps >= _MOST_STEPS:
            target = newton.theta
            break

    final = loss.smoothed(width) if tied else loss
    return replace(pilot_at(problem, target, final, least, newton.residuals), faltered=rescued)
