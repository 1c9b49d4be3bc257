"""A start near the optimum of Huber's or the expectile loss with a weak L1 term.

Where about as many columns are in use as rows have curvature, the problem is nearly a linear
program, and active sets change thousands of times on the way to its optimum. An interior point
(Mehrotra, 1992) gets near it in some twenty factorisations, on the shorter side of X. Each residual
and each coefficient is split into a positive and a negative part, which a barrier keeps off zero.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._certify.first_order import Point
from ..._data.design import Design
from ..._kernels import TINY, Array
from ..._numerics import linalg
from ..._numerics.threads import check_cancelled
from ..._problem.loss import QuadraticLoss
from ..._problem.problem import Problem
from ..costs import suits_interior

_SIGNS = np.array([[1.0], [-1.0]])
# The relative duality gap at which the support is plain, and enough steps to get there.
_GAP, _MOST_STEPS = 1e-8, 50
# A step goes this share of the way to the boundary.
_TO_BOUNDARY = 0.995
# Huber's rows cross the threshold as the fit moves, so its Hessian is singular this much sooner.
_OUTLOOK = 1.5


class _Step(NamedTuple):
    """Newton's step in the rows' duals, in their products with the columns, and in the offset."""

    duals: Array
    scores: Array
    offset: float


class _Split:
    """Variables that are each a positive part less a negative one. The arrays have a row for each.

    A part z adds `linear`·z + `quadratic`·z²/2 to the objective, and ∓z times the variable's
    Lagrange multiplier. Its `slack` is the multiplier of z ≥ 0.
    """

    def __init__(
        self, linear: Array, quadratic: Array, is_open: Array, usual: Array, barrier: float
    ) -> None:
        """`is_open` is 0 for a part that is held at zero. `usual` is the size of a multiplier, and
        `barrier` the first product of each part and its slack."""
        self.linear = linear
        self.quadratic = quadratic
        self.is_open = is_open
        self.slack = np.tile(np.where(linear > 0, linear, usual), (2, 1))
        self.parts = barrier / self.slack
        self.part_step = np.zeros(self.parts.shape)
        self.slack_step = np.zeros(self.parts.shape)

    @property
    def values(self) -> Array:
        return (_SIGNS * self.is_open * self.parts).sum(axis=0)

    @property
    def inverse_curvature(self) -> Array:
        """How far Newton's step moves each part, for a unit change in its multiplier."""
        return self.is_open / (self.quadratic + self.slack / self.parts)

    def begin_step(self, multipliers: Array, barrier: float) -> Array:
        """Find the step towards this `barrier` at fixed multipliers, with Mehrotra's correction
        from the step found last. Return the values at its end."""
        self._target_slack = (barrier - self.part_step * self.slack_step) / self.parts
        neg_gradient = _SIGNS * multipliers - self.linear - self.quadratic * self.parts
        self.part_step = self.inverse_curvature * (neg_gradient + self._target_slack)
        return self.values + (_SIGNS * self.part_step).sum(axis=0)

    def complete_step(self, change: Array) -> float:
        """Add the effect of this `change` in the multipliers. Return the longest feasible share
        of the step."""
        self.part_step += self.inverse_curvature * _SIGNS * change
        growth = self.part_step / self.parts
        self.slack_step = self.is_open * (self._target_slack - self.slack * (1 + growth))
        return 1 / max(-growth.min(), -(self.slack_step / self.slack).min(), TINY)

    def gap(self, length: float = 0.0) -> float:
        """The summed products of parts and slacks, after this share of the step."""
        parts = self.parts + length * self.part_step
        slack = self.slack + length * self.slack_step
        return float((self.is_open * parts * slack).sum())

    def advance(self, length: float) -> Array:
        """Take this share of the step. Return which values stay off zero: those with a part that
        has shrunk less than its slack."""
        stays = (self.part_step * self.slack > self.slack_step * self.parts).any(axis=0)
        self.parts += length * self.part_step
        self.slack += length * self.slack_step
        self.part_step[:] = self.slack_step[:] = 0
        return stays


def is_saturating(problem: Problem, point: Point, n_missing: int) -> bool:
    """Whether the support, with `n_missing` more columns, is about to outnumber the rows that have
    curvature at this point; and is large enough for that to call for an interior point."""
    n_needed = int(np.count_nonzero(point.theta)) + n_missing
    if point.residuals is None or not suits_interior(problem, n_needed):
        return False
    coming = min(_OUTLOOK**problem.loss.has_threshold * n_needed, problem.design.p)
    return bool(coming > np.count_nonzero(problem.loss.curvature(point.residuals)))


def interior_start(problem: Problem, theta: Array) -> Array:
    """A theta near the optimum, with its zeros. The given one shows the objective's size.

    Every column has an L1 weight, and each bound is zero or infinite.
    """
    design, regularizer = problem.design, problem.separable
    shares = design.weights.root_shares() ** 2
    y = design.y - design.y_shift
    rows, coefs, inner = _first_iterate(problem, theta, shares)
    n_parts = rows.is_open.sum() + coefs.is_open.sum()
    duals, offset = np.zeros(design.n), float(theta[-1])

    for _ in range(_MOST_STEPS):
        check_cancelled()
        diagonals = inner + rows.inverse_curvature.sum(axis=0), coefs.inverse_curvature.sum(axis=0)
        if (solve := _newton_system(design, shares, *diagonals)) is None:
            break
        scores = design.correlate(duals / shares)[:-1]
        gap, barrier = rows.gap() + coefs.gap(), 0.0
        for _ in ("predictor", "corrector"):
            fitted = design.multiply(np.append(coefs.begin_step(scores, barrier), offset))
            residuals = inner * duals + rows.begin_step(duals, barrier)
            step = solve(y - fitted - residuals, float(duals.sum()))
            longest = min(rows.complete_step(step.duals), coefs.complete_step(step.scores))
            length = min(_TO_BOUNDARY * longest, 1.0)
            barrier = gap / n_parts * ((rows.gap(length) + coefs.gap(length)) / gap) ** 3
        if not math.isfinite(barrier):
            break
        rows.advance(length)
        in_use = coefs.advance(length)
        duals += length * step.duals
        offset += length * step.offset
        theta = np.append(coefs.values * in_use, offset)
        if rows.gap() + coefs.gap() <= _GAP * regularizer.value(problem.alpha, coefs.values):
            break
    return theta


def _first_iterate(problem: Problem, theta: Array, shares: Array) -> tuple[_Split, _Split, Array]:
    """The split residuals and coefficients, with a duality gap of the objective at theta; and the
    inverse curvature of each residual's third part. Huber's loss has one, of any sign, that costs
    half its square. `shares` are the rows' shares of the weight."""
    design, loss, alpha = problem.design, problem.loss, problem.alpha
    regularizer = problem.separable
    assert isinstance(loss, QuadraticLoss)
    is_open = 1.0 * np.array([regularizer.upper > 0, regularizer.lower < 0])
    is_open *= design.column_std > 0
    sweep = design.sweep(loss, theta)
    barrier = (sweep.loss + regularizer.value(alpha, theta[:-1])) / (2 * design.n + is_open.sum())
    quadratic: Array
    linear = quadratic = inner = np.zeros(design.n)
    if loss.has_threshold:
        linear = loss.dual_limit * shares
        inner = 1 / (loss.curvature_left * shares)
    else:
        quadratic = np.outer([loss.curvature_right, loss.curvature_left], shares)
    rows = _Split(linear, quadratic, np.ones((2, design.n)), shares * sweep.dual_rms, barrier)
    penalty = alpha * regularizer.l1, alpha * regularizer.l2
    return rows, _Split(*penalty, is_open, design.column_std, barrier), inner


def _newton_system(
    design: Design, shares: Array, of_rows: Array, of_coefs: Array
) -> Callable[[Array, float], _Step] | None:
    """Factor (R + X·C·Xᵀ)·u + offset = misfit, Σu = -surplus, where R and C have the diagonals
    `of_rows` and `of_coefs`, and u is the step in the duals. The function returned solves it for a
    misfit and a surplus. None if rounding has left the matrix indefinite."""
    order = design.p + design.fit_intercept
    curvature = 1 / np.maximum(of_coefs, TINY)
    if design.n < design.p:
        matrix = design.storage.outer(np.sqrt(of_coefs))
        matrix.flat[:: design.n + 1] += of_rows
    else:
        matrix = design.hessian(1 / (of_rows * shares))
        matrix.flat[: -1 : design.p + 2] += curvature
        matrix = matrix[:order, :order]
    if (factor := linalg.lifted_cholesky(matrix)) is None:
        return None

    def by_rows(misfit: Array, surplus: float) -> _Step:
        own, of_ones = linalg.cholesky_solve(factor, np.array([misfit, np.ones(design.n)]).T).T
        offset = design.fit_intercept * (own.sum() + surplus) / of_ones.sum()
        duals = own - offset * of_ones
        return _Step(duals, design.correlate(duals / shares)[:-1], offset)

    def by_columns(misfit: Array, surplus: float) -> _Step:
        right, step = design.correlate(misfit / (of_rows * shares)), np.zeros(design.p + 1)
        right[-1] += surplus
        step[:order] = linalg.cholesky_solve(factor, right[:order])
        # A product of X with the duals would have rounding that `of_coefs` magnifies.
        return _Step((misfit - design.multiply(step)) / of_rows, curvature * step[:-1], step[-1])

    return by_rows if design.n < design.p else by_columns
