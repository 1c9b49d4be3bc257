"""Absolute, quantile and ε-insensitive losses with any penalty, solved exactly.

A pilot gets near the optimum. Rows far from a kink then collapse into one linear term, and the few
that remain make a small program that is solved exactly. One pass checks the collapsed rows, and any
that have changed side are put back. After Portnoy and Koenker (1997), "The Gaussian hare and the
Laplacian tortoise".
"""

import math
from functools import partial

import numpy as np

from ..._data.storage.base import in_slices
from ..._kernels import Array, Index, pointwise
from ..._problem.problem import Evidence, Point, Problem
from ..start import cold_start, order_statistic
from .kept_rows import solve_kept
from .pilot import Pilot, smoothed_pilot
from .program import KINK_ROUNDING
from .sampling import missing_rows, sampled_pilot


def solve_hinges(problem: Problem, start: Array | None) -> Point:
    design, shape = problem.design, problem.shape
    design.require_room(design.p, design.p, "an L1 penalty would keep it to a working set")
    quantile = shape.b / (shape.b - shape.a)
    # The smoothing spans `band` rows, and the pilot is then within about `count` rows of exact.
    order = design.p + 1
    band = max(10 * order, min(2 * design.n ** (2 / 3), design.n * min(quantile, 1 - quantile)))
    count = int(4 * math.sqrt(order * band)) + 100

    theta = cold_start(problem, quantile) if start is None else start.copy()
    theta[:-1] = problem.terms.clip(theta[:-1])
    if 2 * count > design.n:
        duals, distance = np.zeros((2, design.n))
        pilot = Pilot(theta, design.residuals(theta), duals, np.zeros(order), distance)
        kept = np.arange(design.n)
    else:
        rescue = partial(sampled_pilot, problem, count=count)
        pilot = smoothed_pilot(problem, theta, quantile, band, count, start is None, rescue)
        kept = _nearest(pilot.distance, count + pilot.ties)
        if pilot.faltered:
            kept = np.union1d(kept, missing_rows(design, pilot, kept, count))

    rounds = 0
    while True:
        pilot_duals = pilot.duals[kept]
        point, strays, escaped = _solve_and_check(problem, pilot, kept)
        rounds += 1
        if not (len(strays) or escaped) or rounds >= problem.max_iter:
            break
        if len(kept) == design.n and rounds > 2:
            break
        pilot.duals[kept] = pilot_duals
        if len(kept) == design.n:
            # The start was far off, and its residuals' rounding with it: solve again from here.
            pilot.theta, pilot.residuals = point.theta, design.residuals(point.theta)
        elif len(strays) > len(kept) or escaped:
            strays = strays[np.argsort(pilot.distance[strays])[: len(kept)]]
            strays = np.union1d(strays, _nearest(pilot.distance, 2 * len(kept)))
        kept = np.union1d(kept, strays)
    point.n_iter = rounds
    return point


def _nearest(distance: Array, count: int) -> Index:
    if 2 * count > len(distance):
        return np.arange(len(distance))
    sample = distance[:: max(count // 256, 1)]
    share = count / len(distance) + np.mean(sample == 0)
    return np.flatnonzero(distance <= order_statistic(sample, share))


def _solve_and_check(problem: Problem, pilot: Pilot, kept: Index) -> tuple[Point, Index, bool]:
    """The optimum if no other row changes side; those that do; whether it should be tried again.

    The point takes over the pilot's duals, and overwrites those of the kept rows.
    """
    design, fit = problem.design, solve_kept(problem, pilot, kept)
    theta, pull, duals = fit.theta, fit.pull, pilot.duals
    duals[kept] = fit.duals
    size = max(design.size(theta), design.size(pilot.theta))
    residuals = design.residuals(theta)
    noise = 4 * KINK_ROUNDING * (size + order_statistic(np.abs(pilot.residuals[kept]), 0.6))
    strays, loss, slack, squares = _checked(problem, residuals, duals, noise)
    evidence = Evidence(
        loss / design.total,
        design.centred(pull),
        pull[-1] * design.fit_intercept,
        math.sqrt(squares / design.total),
        max(slack, 0) / design.total,
    )
    point = Point(theta, evidence, "irls+interior point", 1, problem.shape, problem.alpha, duals)
    point.residuals = residuals
    far_start = len(kept) == design.n and size > 1e3 * design.size(theta) > 0
    return point, strays, fit.escaped or far_start


def _checked(
    problem: Problem, residuals: Array, duals: Array, noise: float
) -> tuple[Index, float, float, float]:
    """The rows whose dual is wrong, and the weighted sums of the loss, its gap and the duals²."""
    design, reach = problem.design, problem.design.reach

    def check(s: slice) -> tuple[Index, float, float, float]:
        weights = None if design.weights is None else design.weights[s]
        strays, loss, slack = pointwise.check_duals(
            problem.shape, residuals[s], duals[s], weights, reach[s], noise
        )
        weighted = duals[s] if weights is None else weights * duals[s]
        return s.start + strays, loss, slack, float(weighted @ duals[s])

    strays, losses, slacks, squares = zip(*in_slices(design.n, check), strict=True)
    return np.concatenate(strays), sum(losses), sum(slacks), sum(squares)
