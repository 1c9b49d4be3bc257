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
# A bound is a hinge this much steeper than the objective can be at the bound.
_STEEPER = 4.0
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
    """The optimum if only the `kept` rows change side from the pilot's fit. In a sample, each of
    them stands for a number of `copies`."""
    regularizer = problem.separable
    if regularizer.is_bounded and (near := _without_far_bounds(problem, pilot.theta)) is not None:
        fit = _solve(problem.on(problem.design, near), pilot, kept, copies)
        if np.array_equal(regularizer.clip(fit.theta[:-1]), fit.theta[:-1]):
            return fit
    return _solve(problem, pilot, kept, copies)


def _without_far_bounds(problem: Problem, theta: Array) -> Separable | None:
    """The regularizer less its bounds that are far from theta; None if none is. Where X is flat, an
    interior point would drift half way to such a bound, and lose its digits there."""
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
    rows, total, m = design.rows(kept), design.weights.total, len(kept)
    true_weights = np.ones(m) if design.weights.values is None else design.weights.values[kept]
    if copies is not None:
        true_weights = true_weights * copies
    weights = np.maximum(true_weights, _LIGHTEST)
    low, high = loss.slope_left * weights, loss.slope_right * weights
    row_norms = np.sqrt(rows**2 @ design.coordinates.metric())
    rounding = KINK_ROUNDING * design.coordinates.size(pilot.theta) * row_norms / 2

    hinges, residuals = _Hinges(), pilot.residuals[kept]
    if loss.epsilon:
        hinges.add(rows, residuals - loss.epsilon, np.zeros(m), high, rounding)
        hinges.add(rows, residuals + loss.epsilon, low, np.zeros(m), rounding)
    else:
        hinges.add(rows, residuals, low, high, rounding)
    collapsed = 0 * pilot.neg_gradient
    if m < design.n:
        collapsed = total * pilot.neg_gradient - (true_weights * pilot.duals[kept]) @ rows
        # As a hinge, the collapsed term cannot drag the program off to infinity.
        near = kink_gaps(residuals, loss).max() + rounding.max() + TINY
        radius = _TRUST * near * total * loss.dual_range
        hinges.add(collapsed[None], np.array([radius]), np.zeros(1), np.ones(1), np.zeros(1), 0.1)
    first_penalty = hinges.count
    columns, kinks = _add_penalty(hinges, problem, pilot.theta)

    alpha, order = total * problem.alpha, design.p + design.fit_intercept
    quadratic, linear = np.zeros((design.p + 1, design.p + 1)), np.zeros(design.p + 1)
    quadratic[:-1, :-1] = regularizer.quadratic.added_to(quadratic[:-1, :-1], alpha)
    linear[:-1] = -alpha * regularizer.quadratic.gradient(pilot.theta[:-1])
    program, discounts = hinges.program(quadratic[:order, :order], linear[:order])
    program.observations, program.rough = m, copies is not None
    vertex = solve_program(program, discounts, to_vertex=not loss.epsilon and copies is None)

    theta = pilot.theta.copy()
    theta[:order] += vertex.x
    on_kink = vertex.on_kink[first_penalty:]
    theta[columns[on_kink]] = kinks[on_kink]
    theta[:-1] = regularizer.clip(theta[:-1])
    weighted = vertex.duals[:m] + vertex.duals[m : 2 * m] if loss.epsilon else vertex.duals[:m]
    duals = np.clip(weighted / weights, loss.slope_left, loss.slope_right)
    duals[weighted == low] = loss.slope_left
    duals[weighted == high] = loss.slope_right
    neg_gradient = (collapsed + (weighted * (true_weights / weights)) @ rows) / total
    unsolved = vertex.imbalance > (1e-3 if program.rough else 1e-11)
    escaped = unsolved or (m < design.n and vertex.duals[first_penalty - 1] < 1)
    return KeptFit(theta, duals, neg_gradient, escaped)


class _Hinges:
    """Collects the rows of a `HingeProgram`, and their discounts for `solve_program`."""

    def __init__(self) -> None:
        self.count = 0
        self.parts: list[tuple[Array, ...]] = []

    def add(
        self, rows: Array, y: Array, low: Array, high: Array, rounding: Array, discount: float = 1.0
    ) -> None:
        self.parts.append((rows, y, low, high, rounding, np.full(len(y), discount)))
        self.count += len(y)

    def program(self, quadratic: Array, linear: Array) -> tuple[HingeProgram, Array]:
        rows, y, low, high, rounding, discounts = map(np.concatenate, zip(*self.parts, strict=True))
        rows = rows[:, : len(linear)]
        return HingeProgram(rows, y, low, high, quadratic, linear, rounding), discounts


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


def _add_penalty(hinges: _Hinges, problem: Problem, theta: Array) -> tuple[Index, Array]:
    """Add the L1 term and the bounds; return each new row's column, and where its kink is."""
    regularizer, total, coef = problem.separable, problem.design.weights.total, theta[:-1]
    steep = l1 = total * problem.alpha * regularizer.l1
    if regularizer.is_bounded:
        steep = _STEEPER * (l1 + total * _steepest_slopes(problem, theta))
    bound_discount = min(0.1 * math.sqrt(hinges.count) / total, 0.5)
    columns, kinks, zeros = [], [], np.zeros(len(coef))
    for chosen, kink, low, high, discount in (
        (l1 > 0, zeros, -l1, l1, 1.0),
        (np.isfinite(regularizer.lower), regularizer.lower, zeros, steep, bound_discount),
        (np.isfinite(regularizer.upper), regularizer.upper, -steep, zeros, bound_discount),
    ):
        which = np.flatnonzero(chosen)
        rows = np.zeros((len(which), len(theta)))
        rows[np.arange(len(which)), which] = 1
        rounding = KINK_ROUNDING * np.abs(coef[which])
        hinges.add(rows, kink[which] - coef[which], low[which], high[which], rounding, discount)
        columns.append(which)
        kinks.append(kink[which])
    return np.concatenate(columns), np.concatenate(kinks)
