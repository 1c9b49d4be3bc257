"""A hinge problem on a few of its rows, the others collapsed into one linear term.

An L1 term and bounds are further hinges.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._factor.quadratic_form import MatrixForm
from ..._kernels import TINY, Array, Index
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from .pilot import Pilot, kink_gaps
from .program import KINK_ROUNDING, HingeProgram, solve_program

# The collapsed term is trusted for this many times the kept rows' residuals.
_TRUST = 1e3
# A bound is a hinge this much steeper than anything that can press on it.
_WALL = 4.0
# A bound is far if reaching it would move the fit by this many times its size.
_FAR = 30.0
# The program cannot resolve rows lighter than this share of the heaviest, nor can they matter.
_LIGHTEST = 1e-19


@dataclass
class KeptFit:
    theta: Array
    duals: Array
    """Of the kept rows."""
    neg_gradient: Array
    escaped: bool
    """Whether the kept rows failed to hold the fit."""


def solve_kept(problem: Problem, pilot: Pilot, kept: Index, copies: Array | None = None) -> KeptFit:
    """The optimum if no other row changes side. Each row may stand for a number of `copies`."""
    regularizer = problem.separable
    if regularizer.is_bounded and (near := _without_far_bounds(problem, pilot.theta)) is not None:
        fit = _solve(problem.on(problem.design, near), pilot, kept, copies)
        if np.array_equal(regularizer.clip(fit.theta[:-1]), fit.theta[:-1]):
            return fit
    return _solve(problem, pilot, kept, copies)


def _without_far_bounds(problem: Problem, theta: Array) -> Separable | None:
    """None if no bound is far from theta. Where X is flat, an interior point would drift half way
    to such a bound, and lose its digits there."""
    design, regularizer = problem.design, problem.separable
    size = design.coordinates.size(theta) + math.sqrt(design.moments.y_variance)
    ends = np.array([regularizer.lower, regularizer.upper])
    far = np.abs(ends - theta[:-1]) * (design.column_std + TINY) > _FAR * size
    if not (far & np.isfinite(ends)).any():
        return None
    lower, upper = np.where(far, [[-np.inf], [np.inf]], ends)
    return Separable(regularizer.l1, regularizer.quadratic, lower, upper)


def _solve(problem: Problem, pilot: Pilot, kept: Index, copies: Array | None) -> KeptFit:
    design, loss, regularizer = problem.design, problem.hinge, problem.separable
    everything = len(kept) == design.n
    rows = design.rows(kept)
    weights = np.ones(len(kept)) if design.weights.values is None else design.weights.values[kept]
    weights = weights if copies is None else weights * copies
    true_weights, weights = weights, np.maximum(weights, _LIGHTEST)
    collapsed = 0 * pilot.neg_gradient
    if not everything:
        collapsed = (
            design.weights.total * pilot.neg_gradient - (true_weights * pilot.duals[kept]) @ rows
        )
    lengths = np.sqrt(rows**2 @ design.coordinates.metric())
    rounding = KINK_ROUNDING * design.coordinates.size(pilot.theta) * lengths / 2

    parts = _Hinges(design.p + 1)
    residuals, zeros = pilot.residuals[kept], np.zeros(len(kept))
    if loss.epsilon:
        parts.add(rows, residuals - loss.epsilon, zeros, loss.slope_right * weights, rounding)
        parts.add(rows, residuals + loss.epsilon, loss.slope_left * weights, zeros, rounding)
    else:
        parts.add(rows, residuals, loss.slope_left * weights, loss.slope_right * weights, rounding)
    if not everything:
        # As a hinge, the collapsed term cannot drag the program off to infinity.
        near = kink_gaps(residuals, loss).max() + rounding.max() + TINY
        radius = _TRUST * near * design.weights.total * loss.dual_range
        parts.add(collapsed[None], np.array([radius]), np.zeros(1), np.ones(1), np.zeros(1), 0.1)
    first_knot = parts.count
    knots = _add_knots(parts, problem, pilot.theta)

    strength, order = design.weights.total * problem.alpha, design.p + design.fit_intercept
    quadratic, linear = np.zeros((design.p + 1, design.p + 1)), np.zeros(design.p + 1)
    quadratic[:-1, :-1] = regularizer.quadratic.added_to(quadratic[:-1, :-1], strength)
    linear[:-1] = -strength * regularizer.quadratic.gradient(pilot.theta[:-1])
    program, usual = parts.program(quadratic[:order, :order], linear[:order])
    program.observations, program.rough = len(kept), copies is not None
    vertex = solve_program(program, usual, to_vertex=not loss.epsilon and copies is None)

    theta = pilot.theta.copy()
    theta[:order] += vertex.x
    stuck = vertex.on_kink[first_knot:]
    theta[knots[0][stuck]] = knots[1][stuck]
    theta[:-1] = regularizer.clip(theta[:-1])
    weighted = vertex.duals[: len(kept)].copy()
    if loss.epsilon:
        weighted += vertex.duals[len(kept) : 2 * len(kept)]
    own = np.clip(weighted / weights, loss.slope_left, loss.slope_right)
    own[weighted == loss.slope_left * weights], own[weighted == loss.slope_right * weights] = (
        loss.slope_left,
        loss.slope_right,
    )
    neg_gradient = (collapsed + (weighted * (true_weights / weights)) @ rows) / design.weights.total
    unsolved = vertex.imbalance > (1e-3 if program.rough else 1e-11)
    escaped = unsolved or (not everything and vertex.duals[first_knot - 1] < 1)
    return KeptFit(theta, own, neg_gradient, escaped)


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
    design, regularizer, loss, coef = problem.design, problem.separable, problem.hinge, theta[:-1]
    l1 = design.weights.total * problem.alpha * regularizer.l1
    wall = l1
    if regularizer.is_bounded:
        moments = design.moments
        farthest = np.maximum(
            *(
                np.abs(np.where(np.isfinite(end), end, coef))
                for end in (regularizer.lower, regularizer.upper)
            )
        )
        curvature = regularizer.l2 * farthest
        if isinstance(regularizer.quadratic, MatrixForm):
            # The penalty at the optimum is at most the objective at the start.
            offset = coef - regularizer.quadratic.center
            budget = (
                2 * design.sweep(loss, theta).loss / problem.alpha
                + offset @ regularizer.quadratic.matrix @ offset
            )
            curvature = np.sqrt(np.maximum(regularizer.quadratic.matrix.diagonal() * budget, 0))
        pressure = (
            max(-loss.slope_left, loss.slope_right) * np.sqrt(moments.variance)
            + problem.alpha * curvature
        )
        wall = _WALL * (l1 + design.weights.total * np.where(pressure > 0, pressure, 1.0))

    gentle = min(0.1 * math.sqrt(parts.count) / design.weights.total, 0.5)
    columns, places, zeros = [], [], np.zeros(design.p)
    for chosen, place, low, high in (
        (l1 > 0, zeros, -l1, l1),
        (np.isfinite(regularizer.lower), regularizer.lower, zeros, wall),
        (np.isfinite(regularizer.upper), regularizer.upper, -wall, zeros),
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
