"""Absolute, quantile and ε-insensitive losses with any penalty, solved exactly.

Newton steps on a smoothing that shrinks get near the optimum. Rows far from a kink then collapse
into one linear term, and the few that remain make a small program that is solved exactly. One pass
checks the collapsed rows, and any that have changed side are put back. After Portnoy and Koenker
(1997), "The Gaussian hare and the Laplacian tortoise". An L1 term and bounds are further hinges.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._design.storage import in_slices
from .._kernels import TINY, Array, Index, pointwise
from .._kernels.shapes import Shape
from .hinge_program import KINK_ROUNDING, HingeProgram, solve_program
from .newton import Newton
from .problem import Evidence, Point, Problem
from .start import cold_start, order_statistic, sample_rows

_PILOT_STEPS = 25
_FASTEST_SHRINK = 8.0
# The pilot ends with a step below this share of the distance that the kept rows span.
_NEAR = 0.6
# The collapsed term is trusted for this many times the kept rows' residuals.
_TRUST = 1e3
# A bound is a hinge this much steeper than anything that can press on it.
_WALL = 4.0
# The program cannot resolve rows lighter than this share of the heaviest, nor can they matter.
_LIGHTEST = 1e-19


@dataclass
class _Pilot:
    theta: Array
    residuals: Array
    duals: Array
    pull: Array
    """The mean of dual * [x - shift, 1]."""
    distance: Array
    steps: int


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
        pilot = _Pilot(theta, design.residuals(theta), duals, np.zeros(order), distance, 0)
        kept = np.arange(design.n)
    else:
        pilot = _smoothed_fit(problem, theta, quantile, band, count, start is None)
        kept = _nearest(pilot.distance, count)

    steps, rounds = pilot.steps, 0
    while True:
        pilot_duals = pilot.duals[kept]
        point, strays, escaped = _solve_kept(problem, pilot, kept)
        steps, rounds = steps + point.n_iter, rounds + 1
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
    return np.flatnonzero(distance <= order_statistic(sample, count / len(distance)))


def _smoothed_fit(
    problem: Problem, theta: Array, quantile: float, band: float, count: int, cold: bool
) -> _Pilot:
    design, shape, share = problem.design, problem.shape, band / problem.design.n
    rows, y = sample_rows(design)
    if design.fit_intercept and not shape.c:
        theta[-1] += order_statistic(y - rows @ theta, quantile)

    def distances(theta: Array) -> Array:
        away: Array = np.abs(np.abs(y - rows @ theta) - shape.c)
        return away

    def smoothed(width: float) -> Shape:
        return shape._replace(d=width)

    away = distances(theta)
    least = 1e-9 * (design.size(theta) + order_statistic(away, 0.9)) or 1e-9 * away.max() or 1e-100
    width = order_statistic(away, max(share, 0.3 * min(quantile, 1 - quantile)) if cold else share)
    width = max(width, order_statistic(away[away > least], 0.02) if (away > least).any() else least)
    # Widening moves the optimum of a lopsided loss, which would call for widening without end.
    widest = max(width, order_statistic(away, 0.5 * min(quantile, 1 - quantile)))
    newton = Newton(problem.at(problem.alpha, smoothed(width)), theta)
    tied, widths = False, []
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
        if (narrow and accurate) or newton.steps >= _PILOT_STEPS:
            break
        if not tied:
            width = max(min(newton.move, 2 * width), width / _FASTEST_SHRINK, min(goal, 2 * width))
            width = min(width, widest)
        newton.arrive(target, smoothed(width))

    final = smoothed(width) if tied else shape
    if not accurate:
        target = newton.theta
    residuals = newton.residuals
    pull = design.sweep(final, target, residuals, with_reach=True).pull
    reach, distance, duals = design.reach, np.empty(design.n), np.empty(design.n)

    def measure(s: slice) -> None:
        pointwise.kink_distance(residuals[s], reach[s], shape.c, final.d or least, distance[s])
        pointwise.evaluate(final, residuals[s], 1, duals[s])

    in_slices(design.n, measure)
    if design.weights is not None:  # a heavy row moves the fit further
        distance /= np.maximum(design.weights * (design.n / design.total), 1)
    if tied:
        duals.clip(shape.a, shape.b, out=duals)
    return _Pilot(target, residuals, duals, pull, distance, newton.steps)


def _solve_kept(problem: Problem, pilot: _Pilot, kept: Index) -> tuple[Point, Index, bool]:
    """The optimum if no other row changes side; those that do; whether it should be tried again.

    The point takes over the pilot's duals, and overwrites those of the kept rows.
    """
    design, shape, terms = problem.design, problem.shape, problem.terms
    everything = len(kept) == design.n
    rows = design.rows(kept)
    weights = np.ones(len(kept)) if design.weights is None else design.weights[kept]
    true_weights, weights = weights, np.maximum(weights, _LIGHTEST)
    collapsed = 0 * pilot.pull
    if not everything:
        collapsed = design.total * pilot.pull - (true_weights * pilot.duals[kept]) @ rows
    lengths = np.sqrt(rows**2 @ design.metric())
    rounding = KINK_ROUNDING * design.size(pilot.theta) * lengths / 2

    parts = _Hinges(design.p + 1)
    residuals, zeros = pilot.residuals[kept], np.zeros(len(kept))
    if shape.c:
        parts.add(rows, residuals - shape.c, zeros, shape.b * weights, rounding)
        parts.add(rows, residuals + shape.c, shape.a * weights, zeros, rounding)
    else:
        parts.add(rows, residuals, shape.a * weights, shape.b * weights, rounding)
    if not everything:
        # As a hinge, the collapsed term cannot drag the program off to infinity.
        near = np.abs(np.abs(residuals) - shape.c).max() + rounding.max() + TINY
        radius = _TRUST * near * design.total * (shape.b - shape.a)
        parts.add(collapsed[None], np.array([radius]), np.zeros(1), np.ones(1), np.zeros(1), 0.1)
    first_knot = parts.count
    knots = _add_knots(parts, problem, pilot.theta)

    strength, order = design.total * problem.alpha, design.p + design.fit_intercept
    quadratic, linear = np.zeros((design.p + 1, design.p + 1)), np.zeros(design.p + 1)
    quadratic[:-1, :-1] = terms.add_curvature(quadratic[:-1, :-1], strength)
    linear[:-1] = -strength * terms.quadratic_gradient(pilot.theta[:-1])
    program, usual = parts.program(quadratic[:order, :order], linear[:order])
    program.observations = len(kept)
    vertex = solve_program(program, usual, to_vertex=not shape.c)

    theta = pilot.theta.copy()
    theta[:order] += vertex.x
    stuck = vertex.on_kink[first_knot:]
    theta[knots[0][stuck]] = knots[1][stuck]
    theta[:-1] = terms.clip(theta[:-1])
    weighted = vertex.duals[: len(kept)].copy()
    if shape.c:
        weighted += vertex.duals[len(kept) : 2 * len(kept)]
    own = np.clip(weighted / weights, shape.a, shape.b)
    own[weighted == shape.a * weights], own[weighted == shape.b * weights] = shape.a, shape.b
    duals = pilot.duals
    duals[kept] = own
    pull = (collapsed + (weighted * (true_weights / weights)) @ rows) / design.total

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
    point = Point(theta, evidence, "irls+interior point", vertex.steps, shape, problem.alpha, duals)
    point.residuals = residuals
    escaped = vertex.imbalance > 1e-11 or (not everything and vertex.duals[first_knot - 1] < 1)
    escaped = escaped or (everything and size > 1e3 * design.size(theta) > 0)
    return point, strays, escaped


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


class _Hinges:
    """Collects the rows of a program."""

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0
        self.parts: list[tuple[Array, ...]] = []

    def add(
        self, rows: Array, y: Array, low: Array, high: Array, rounding: Array, usual: float = 1.0
    ) -> None:
        self.parts.append((rows, y, low, high, rounding, np.full(len(y), usual)))
        self.count += len(y)

    def program(self, quadratic: Array, linear: Array) -> tuple[HingeProgram, Array]:
        rows, y, low, high, rounding, usual = map(np.concatenate, zip(*self.parts, strict=True))
        return HingeProgram(
            rows[:, : len(linear)], y, low, high, quadratic, linear, rounding
        ), usual


def _add_knots(parts: _Hinges, problem: Problem, theta: Array) -> tuple[Index, Array]:
    """Add the L1 term and the bounds; return each new row's column, and where its kink is."""
    design, terms, shape, coef = problem.design, problem.terms, problem.shape, theta[:-1]
    l1 = design.total * problem.alpha * terms.l1
    wall = l1
    if terms.bounded:
        moments = design.margins
        farthest = np.maximum(
            *(np.abs(np.where(np.isfinite(end), end, coef)) for end in (terms.lower, terms.upper))
        )
        curvature = terms.l2 * farthest
        if terms.matrix is not None and terms.center is not None:
            # The penalty at the optimum is at most the objective at the start.
            offset = coef - terms.center
            budget = (
                2 * design.sweep(shape, theta).loss / problem.alpha + offset @ terms.matrix @ offset
            )
            curvature = np.sqrt(np.maximum(terms.matrix.diagonal() * budget, 0))
        pressure = max(-shape.a, shape.b) * np.sqrt(moments.variance) + problem.alpha * curvature
        wall = _WALL * (l1 + design.total * np.where(pressure > 0, pressure, 1.0))

    gentle = min(0.1 * math.sqrt(parts.count) / design.total, 0.5)
    columns, places, zeros = [], [], np.zeros(design.p)
    for chosen, place, low, high in (
        (l1 > 0, zeros, -l1, l1),
        (np.isfinite(terms.lower), terms.lower, zeros, wall),
        (np.isfinite(terms.upper), terms.upper, -wall, zeros),
    ):
        which = np.flatnonzero(chosen)
        rows = np.zeros((len(which), parts.width))
        rows[np.arange(len(which)), which] = 1
        rounding = KINK_ROUNDING * np.abs(coef[which])
        parts.add(
            rows,
            place[which] - coef[which],
            low[which],
            high[which],
            rounding,
            1.0 if place is zeros else gentle,
        )
        columns.append(which)
        places.append(place[which])
    return np.concatenate(columns), np.concatenate(places)
