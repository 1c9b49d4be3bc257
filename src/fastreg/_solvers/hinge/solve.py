"""Absolute, quantile and ε-insensitive losses with any penalty, solved exactly.

A pilot gets near the optimum. Rows far from a kink then collapse into one linear term, and the few
that remain make a small program that is solved exactly. One pass checks the collapsed rows, and any
that have changed side are put back. After Portnoy and Koenker (1997), "The Gaussian hare and the
Laplacian tortoise".
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._certify.first_order import Point, state_of_sweep
from ..._data.design import Sweep
from ..._data.memory import require_memory
from ..._data.products import row_norms
from ..._kernels import Array, Index, pointwise
from ..._numerics.blocks import in_slices
from ..._numerics.order_statistics import order_statistic
from ..._problem.problem import Problem
from ..start import cold_start
from .kept_rows import solve_kept
from .pilot import Pilot, smoothed_pilot
from .program import KINK_ROUNDING
from .sampling import missing_rows, sampled_pilot


def solve_hinges(problem: Problem, start: Array | None) -> Point:
    """The exact optimum and its duals, from the theta `start` if one is given."""
    design, quantile = problem.design, problem.hinge.quantile
    advice = "an L1 penalty would keep it to a working set"
    require_memory(design.storage, design.p, design.p, advice)
    # The smoothing spans `band` rows, and the pilot is then within about `count` rows of exact.
    order = design.p + 1
    band = max(10 * order, min(2 * design.n ** (2 / 3), design.n * min(quantile, 1 - quantile)))
    count = int(4 * math.sqrt(order * band)) + 100

    theta = cold_start(problem, quantile) if start is None else start.copy()
    theta[:-1] = problem.separable.clip(theta[:-1])
    if 2 * count > design.n:
        duals, distance = np.zeros((2, design.n))
        pilot = Pilot(theta, design.residuals(theta), duals, np.zeros(order), distance)
        kept = np.arange(design.n)
    else:
        rescue = partial(sampled_pilot, problem, count=count)
        pilot = smoothed_pilot(problem, theta, band, count, start is None, rescue)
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
    """About `count` rows of the least distance, besides those at zero; all, if that is most."""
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
    theta, duals = fit.theta, pilot.duals
    duals[kept] = fit.duals
    size = max(design.coordinates.size(theta), design.coordinates.size(pilot.theta))
    residuals = design.residuals(theta)
    noise = 4 * KINK_ROUNDING * (size + order_statistic(np.abs(pilot.residuals[kept]), 0.6))
    norms, total = row_norms(design), design.weights.total

    def check(s: slice) -> tuple[Index, float, float, float]:
        weights = design.weights.of(s)
        strays, loss, slack = pointwise.check_duals(
            problem.hinge, residuals[s], duals[s], weights, norms[s], noise
        )
        weighted = duals[s] if weights is None else weights * duals[s]
        return s.start + strays, loss, slack, float(weighted @ duals[s])

    strays, losses, slacks, squares = zip(*in_slices(design.n, check), strict=True)
    sweep = Sweep(sum(losses) / total, fit.neg_gradient, math.sqrt(sum(squares) / total))
    state = replace(state_of_sweep(design, sweep), slack=max(sum(slacks), 0) / total)
    point = Point(theta, state, "irls+interior point", 1, problem.hinge, problem.alpha, duals)
    point.residuals = residuals
    far_start = len(kept) == design.n and size > 1e3 * design.coordinates.size(theta) > 0
    return point, np.concatenate(strays), fit.escaped or far_start
