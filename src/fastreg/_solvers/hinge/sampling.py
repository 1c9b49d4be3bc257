"""A point near the optimum of a hinge loss, where smoothing does not find one.

That is where a few rows hold a direction: heavy rows, far rows, or those of a rare dummy. The loss
is its tangent at the current point plus a correction from each row that changes side. A sample
estimates the corrections without bias: a row's chance falls with its distance from a kink, and it
stands for the inverse of that chance. The nearer the optimum, the fewer rows change side, and the
better the estimate.
"""

import numpy as np

from ..._data.design import Design
from ..._data.products import row_norms
from ..._kernels import Array, Index, Mask, pointwise
from ..._numerics import linalg
from ..._numerics.order_statistics import order_statistic
from ..._problem.loss import HingeLoss
from ..._problem.problem import Problem
from ..smooth.newton import Newton
from ..start import sample_rows
from .kept_rows import solve_kept
from .pilot import Pilot, kink_gaps, negligible_distance, pilot_at

_MOST_ROUNDS, _MOST_REFUSALS, _MOST_ESCAPES, _TIE_STEPS = 12, 3, 3, 6
_SHORTENINGS, _LEAST_GAIN = 14, 1e-9
# The sample, as a multiple of the rows that the exact finish keeps.
_SAMPLE = 1.5
# In the same unit: the strays that a last step would have left, and the ties worth keeping.
_STRAYS, _MOST_TIES = 0.05, 3
# Shares of the largest eigenvalue, and of a row's length, below which there is only rounding.
_UNSEEN, _OUTSIDE = 1e-13, 1e-3


def sampled_pilot(problem: Problem, theta: Array, count: int) -> Pilot | None:
    """A pilot within about `count` rows of exact; None if samples do not hold the fit."""
    design, regularizer, random = problem.design, problem.separable, np.random.default_rng(0)
    rows, y = sample_rows(design)
    least = negligible_distance(problem, theta, kink_gaps(y - rows @ theta, problem.hinge))
    loss = problem.hinge.smoothed(least)
    pilot = pilot_at(problem, theta, loss, least, np.empty(design.n))
    sure = pilot.distance == 0

    gaps, held, found = kink_gaps(pilot.residuals, loss), False, None
    refusals = escapes = 0
    for _ in range(_MOST_ROUNDS):
        if not refusals and (found := _at_many_ties(problem, pilot.theta, gaps, least, count)):
            break
        distance = pilot.distance * (gaps > least)
        kept, copies = _sample(distance, sure, count, random)
        if len(missing := missing_rows(design, pilot, kept, count)):
            sure[missing] = True
            kept, copies = np.append(kept, missing), np.append(copies, np.ones(len(missing)))
        fit = solve_kept(problem, pilot, kept, copies)
        escapes = escapes + 1 if fit.escaped else 0
        held = held or not fit.escaped
        if escapes == _MOST_ESCAPES:
            break
        trial = pilot_at(problem, fit.theta, loss, least, np.empty(design.n))
        crossed = np.flatnonzero(np.abs(trial.duals - pilot.duals) > loss.dual_limit / 4)
        far = distance[crossed] > order_statistic(distance[:: count // 64], count / design.n)
        rise = problem.alpha * regularizer.change(pilot.theta[:-1], fit.theta[:-1])
        if trial.loss + rise <= pilot.loss:
            pilot, gaps, refusals = trial, kink_gaps(trial.residuals, loss), 0
        else:  # the sample lacked the rows that would have stopped this step
            moves = np.abs(trial.residuals - pilot.residuals)[crossed]
            sure[crossed[np.argsort(gaps[crossed] / moves)[: count // 4]]] = True
            if (theta := _part_way(problem, loss, pilot, trial)) is pilot.theta:
                refusals += 1
            else:
                pilot = pilot_at(problem, theta, loss, least, trial.residuals)
                gaps, refusals = kink_gaps(pilot.residuals, loss), 0
        if np.count_nonzero(far) <= _STRAYS * count or refusals == _MOST_REFUSALS:
            break
    if not (found or refusals or escapes == _MOST_ESCAPES):  # or else this point has been tried
        found = _at_many_ties(problem, pilot.theta, gaps, least, count)
    pilot.ties = int(np.count_nonzero(gaps <= least))
    pilot = found or pilot
    pilot.distance[sure] = 0
    return pilot if found or (held and pilot.ties <= _MOST_TIES * count) else None


def _part_way(problem: Problem, loss: HingeLoss, pilot: Pilot, trial: Pilot) -> Array:
    """The best of ever shorter steps towards the trial; the pilot's own theta if none helps."""
    design, move = problem.design, pilot.residuals - trial.residuals
    best, lowest = pilot.theta, pilot.loss * (1 - _LEAST_GAIN)
    for length in 0.25 ** np.arange(1, _SHORTENINGS):
        theta = pilot.theta + length * (trial.theta - pilot.theta)
        total = pointwise.along(loss, pilot.residuals, move, length, design.weights.values)[0]
        rise = problem.alpha * problem.separable.change(pilot.theta[:-1], theta[:-1])
        if (objective := total / design.weights.total + rise) < lowest:
            best, lowest = theta, objective
        elif best is not pilot.theta:
            break
    return best


def missing_rows(design: Design, pilot: Pilot, kept: Index, count: int) -> Index:
    """Up to `count` rows, the nearest to a kink, from outside the span of the kept rows."""
    scale = np.sqrt(design.coordinates.metric())
    rows = design.rows(kept) * scale
    values, vectors = np.linalg.eigh(rows.T @ rows)
    unseen = vectors[:, values < _UNSEEN * values[-1]]
    if not unseen.size:
        return kept[:0]
    rates = design.multiply(scale * (unseen @ linalg.generic_vector(unseen.shape[1])))
    rates[kept] = 0
    outside = np.flatnonzero(np.abs(rates) > _OUTSIDE * row_norms(design))
    return outside[np.argsort(pilot.distance[outside])[:count]]


def _sample(
    distance: Array, sure: Mask, count: int, random: np.random.Generator
) -> tuple[Index, Array]:
    """A sample with all the `sure` rows, and the inverse of each one's chance. Chances go by the
    rank of the distance, so that no cluster takes all."""
    marks = np.sort(distance[:: count // 64])
    ranks = np.searchsorted(marks, distance, side="right") + 1.0
    priority = ranks * random.random(len(ranks))
    limit = order_statistic(priority, _SAMPLE * count / len(ranks))
    kept = np.flatnonzero((priority <= limit) | sure)
    return kept, np.where(sure[kept], 1, np.maximum(ranks[kept] / limit, 1))


def _at_many_ties(
    problem: Problem, theta: Array, gaps: Array, least: float, count: int
) -> Pilot | None:
    """A pilot, if too many rows are on a kink to keep and the optimum is here; else None. A narrow
    smoothing gives the ties their duals."""
    apart = gaps[gaps > least]
    if (ties := len(gaps) - len(apart)) <= _MOST_TIES * count:
        return None
    width = order_statistic(apart, count / len(gaps)) / 8 if len(apart) else 1e3 * least
    loss = problem.hinge.smoothed(width)
    newton = Newton(problem.at(problem.alpha, loss), theta)
    for _ in range(_TIE_STEPS):
        target = newton.direction()
        if newton.move <= width * count / ties / 4:
            return pilot_at(problem, target, loss, width, newton.residuals)
        newton.arrive(target, loss)
    return None
