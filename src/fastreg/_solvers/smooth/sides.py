"""A head start for Huber's loss with an estimated scale, on many rows.

While no row crosses the threshold, the gradient is linear in the coefficients and the scale. So
the rows that are far from it, and from the median that sets the scale, collapse into a Hessian and
a sum of signs, and the fixed point is found on the few others without a pass over X. Each proposal
is checked by a sweep; the search in solve.py has the last word.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..._kernels import Array, Index, pointwise
from ..._numerics import linalg
from ..._numerics.blocks import in_slices
from ..._numerics.order_statistics import sizes_in_bands
from ..._problem.problem import Problem
from ..._problem.scale import NORMAL_MAD, MedianScale, ScaleRule
from .newton import Newton

_MOST_PROPOSALS, _MOST_STEPS = 8, 40
# A row is near if it is within this many typical moves. More than this share would cost a pass.
_NEAR_MOVES, _MOST_NEAR = 5.0, 0.08


def head_start(
    newton: Newton, rule: ScaleRule, scale: float, at: Callable[[float], Problem], goal: float
) -> float:
    """Move `newton` towards the fixed point for as long as that works; return its scale.
    `at` gives the problem at a scale, and `goal` is the optimality at which to stop."""
    design, sides = newton.design, _Sides(newton)
    found = rule(newton.residuals, design.weights.values, scale)
    error = newton.optimality + abs(found / scale - 1)
    for _ in range(_MOST_PROPOSALS):
        if error <= max(goal, newton.floor) or not scale / 4 < found < 4 * scale:
            break
        if (proposal := sides.propose(rule, scale, found, at)) is None:
            break
        theta, proposed = proposal
        before, loss = (newton.problem, newton.theta), newton.sweep.loss
        newton.restart(at(proposed), theta)
        newton.steps += 1
        found = rule(newton.residuals, design.weights.values, proposed)
        error, previous = newton.optimality + abs(found / proposed - 1), error
        # Along a column with no row within the threshold, a wild step leaves the gradient as it is.
        if not (error < previous and newton.sweep.loss < 2 * max(proposed / scale, 1) * loss):
            newton.restart(*before)
            break
        scale = proposed
    return scale


class _Sides:
    """Which side of the threshold each row is on, with the sums that follow from that."""

    def __init__(self, newton: Newton) -> None:
        self.newton, design = newton, newton.design
        self.design, self.order = design, design.p + design.fit_intercept
        self.side = np.empty(design.n, dtype=np.int8)
        sizes, signs = np.empty((2, design.n))

        def fill(s: slice) -> None:
            residuals, threshold = newton.residuals[s], newton.problem.loss.threshold
            above, below = residuals > threshold, residuals < -threshold
            signs[s] = self.side[s] = above.view(np.int8) - below.view(np.int8)
            sizes[s] = above | below

        in_slices(design.n, fill)
        bordered = design.hessian(sizes, signs)
        outside, self.signs = bordered[:-1, :-1], bordered[-1, :-1]
        mean = np.append(design.moments.mean, 1.0)
        self.hessian = np.outer(mean, mean) - outside
        self.hessian[:-1, :-1] += design.gram
        self.fresh = True

    def _changes(self, s: slice) -> tuple[Index, NDArray[np.int8]]:
        residuals, threshold = self.newton.residuals, self.newton.problem.loss.threshold
        rows, old = pointwise.change_sides(residuals[s], threshold, self.side[s])
        return rows + s.start, old

    def _shares(self, rows: Index) -> Array:
        weights = self.design.weights.of(rows)
        return (np.ones(len(rows)) if weights is None else weights) / self.design.weights.total

    def _update(self) -> bool:
        """Move the rows that have changed side in the sums; False if they are too many."""
        n = self.design.n
        moved, old = map(np.concatenate, zip(*in_slices(n, self._changes), strict=True))
        if len(moved) > 2 * _MOST_NEAR * n:
            return False
        rows, shares, new = self.design.rows(moved), self._shares(moved), self.side[moved]
        self.signs += (shares * (new - old)) @ rows
        self.hessian += (rows.T * (shares * (np.abs(old) - np.abs(new)))) @ rows
        return True

    def propose(
        self, rule: ScaleRule, scale: float, found: float, at: Callable[[float], Problem]
    ) -> tuple[Array, float] | None:
        """The next theta and scale. `found` is what the rule makes of the present residuals."""
        newton, order, form = self.newton, self.order, self.newton.regularizer.quadratic
        threshold, neg_gradient = newton.problem.loss.threshold, newton.sweep.neg_gradient
        if not self.fresh and not self._update():
            return None
        self.fresh = False
        total = self.hessian.copy()
        total[:-1, :-1] = form.added_to(total[:-1, :-1], newton.problem.alpha)
        if (factor := linalg.cholesky(total[:order, :order])) is None:
            return None

        def step(move: Array, problem: Problem, extra: Array | float) -> Array:
            widening = problem.loss.threshold - threshold
            net = neg_gradient - self.hessian @ move + widening * self.signs + extra
            net[:-1] -= problem.alpha * form.gradient(newton.theta[:-1] + move[:-1])
            return np.append(linalg.cholesky_solve(factor, net[:order]), np.zeros(len(net) - order))

        move = step(np.zeros(len(neg_gradient)), at(found), 0.0)
        margin = _NEAR_MOVES * math.sqrt(max(move @ self.hessian @ move, 0))
        margin += 2 * abs(found / scale - 1) * threshold
        design, by_median = self.design, isinstance(rule, MedianScale)
        pivot = found * NORMAL_MAD if by_median else threshold
        bands = (pivot - margin, pivot + margin), (threshold - margin, threshold + margin)
        near, below, squares = sizes_in_bands(newton.residuals, design.weights.values, *bands)
        if len(near) > _MOST_NEAR * design.n:
            return newton.theta + move, found

        rows, shares, start = design.rows(near), self._shares(near), newton.residuals[near]
        side = self.side[near]
        below, squares = below / design.weights.total, squares / design.weights.total
        # For the rule, the far rows are two: one for those below the pivot, one for those above.
        weights = np.append(shares, [below, max(1 - below - shares.sum(), 0)])
        for _ in range(_MOST_STEPS):
            residuals, inner = start - rows @ move, 0.0
            if not by_median and below:
                change = move @ (self.hessian @ move - 2 * (neg_gradient - threshold * self.signs))
                change -= (shares * (side == 0)) @ (residuals**2 - start**2)
                inner = math.sqrt(max(squares + change, 0) / below)
            previous = found
            found = rule(np.append(residuals, [inner, 1e3 * pivot]), weights, found)
            if not scale / 4 < found < 4 * scale:
                return None
            problem = at(found)
            assumed = np.where(side == 0, residuals, side * problem.loss.threshold)
            actual = residuals.clip(-problem.loss.threshold, problem.loss.threshold)
            crossed = np.flatnonzero(actual != assumed)
            update = step(move, problem, (shares * (actual - assumed))[crossed] @ rows[crossed])
            move += update
            if max(abs(found - previous), math.sqrt(abs(update @ total @ update))) < 1e-14 * scale:
                break
        return newton.theta + move, found
