"""A point on the way to the optimum of a hinge loss, and what each row does there.

A row has a *hinge* for each kink of the loss, and a hinge's *gap* is the row's residual less that
kink. Row i's hinge at the k-th kink has the number k·n + i.

Tied rows would leave a descent countless steps of no length to choose from. So each gap is jittered
in its last digits, and from then on is only ever updated, never recomputed from y. A tiny gap thus
keeps all its own digits, and the rows are in general position however many of them tie.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._certify.first_order import FirstOrderState, state_of_sweep
from ..._data.design import Sweep
from ..._data.products import row_norms, sweep_with_norms
from ..._kernels import EPS, Array, Index, gaps, pointwise
from ..._numerics.blocks import in_slices
from ..._numerics.order_statistics import order_statistic
from ..._problem.problem import Problem
from .line import Line
from .program import KINK_ROUNDING

# The jitter, as a share of the gap itself and of the size of the fit.
_GAP_JITTER, _FIT_JITTER = 64 * EPS, 8 * EPS
# With up to this many hinges on their kinks for each coefficient, a point is taken for a vertex.
_MOST_ON_KINK = 4
# Up to this share of a pass's entries, the gradient is updated from copies of the changed rows.
_FEW_ENTRIES = 1 / 16
# So many rows show the size of the residuals.
_SCALE_ROWS = 512


class Crossings(NamedTuple):
    """The hinges that change side in a move, the share of the move at which each does, and the
    jump in the slope of the summed loss there."""

    hinges: Index
    shares: Array
    jumps: Array


class Position:
    """`theta`, its `gaps` and `duals`, and their `neg_gradient`, the mean of dual * [x - shift, 1].
    The hinges of the `basis` are on their kinks, but for rounding."""

    def __init__(self, problem: Problem, theta: Array, basis: Index | None = None) -> None:
        design, loss = self.design, self.loss = problem.design, problem.hinge
        self.kinks, self.slopes = np.zeros(1), np.array([loss.slope_left, loss.slope_right])
        """The loss's kinks, and its slopes before, between and after them."""
        if loss.epsilon:
            self.kinks = np.array([-loss.epsilon, loss.epsilon])
            self.slopes = np.insert(self.slopes, 1, 0.0)
        self.theta, self.basis = theta, np.empty(0, np.intp) if basis is None else basis
        vectors = np.empty((len(self.kinks) + 1, design.n))
        self.gaps, self.duals = vectors[:-1], vectors[-1]
        residuals = self.gaps[-1]  # until the last kink's gaps replace them
        self.neg_gradient = sweep_with_norms(design, loss, theta, residuals).neg_gradient
        self.scale = self._scale(theta, residuals, 0.0)
        """The size of the numbers from which the gaps were found."""
        jitter = _GAP_JITTER, _FIT_JITTER * self.scale

        def fill(s: slice) -> None:
            loss.derivative(residuals[s], self.duals[s])
            for kink, own in zip(self.kinks, self.gaps, strict=True):
                gaps.jitter(residuals, kink, *jitter, own, s.start, s.stop)

        kinks, rows = np.divmod(self.basis, design.n)
        exact = residuals[rows] - self.kinks[kinks]
        in_slices(design.n, fill)
        self.gaps.put(self.basis, exact)  # they are independent, so they need no jitter
        self.change_sides()

    def _scale(self, theta: Array, residuals: Array, zero: float) -> float:
        """The size of a fit, and of the smaller of those of its residuals that exceed `zero`."""
        sizes = np.abs(residuals[:: len(residuals) // _SCALE_ROWS + 1])
        if not (sizes > zero).any():
            sizes = np.abs(residuals)
        small = order_statistic(sizes, 0.1) if len(sizes := sizes[sizes > zero]) else 0.0
        return self.design.coordinates.size(theta) + self.loss.epsilon + small or 1e-100

    def find_basis(self) -> None:
        """If theta is the optimum of a similar problem, recover the hinges that hold it."""
        on_kink = self.within(row_norms(self.design), np.array([4 * KINK_ROUNDING * self.scale]))
        if len(on_kink) <= _MOST_ON_KINK * (np.count_nonzero(self.theta) + 1):
            self.basis = on_kink

    def within(self, mobility: Array, limits: Array) -> Index:
        """The hinges whose gap is at most their row's mobility times a limit. The rows take turns
        at the limits."""

        def search(k: int, s: slice) -> Index:
            return k * self.design.n + gaps.within(self.gaps[k], mobility, limits, s.start, s.stop)

        parts = (in_slices(self.design.n, partial(search, k)) for k in range(len(self.kinks)))
        return np.concatenate([hinges for part in parts for hinges in part])

    def crossings(self, moves: Array) -> Crossings:
        """What happens as each row's fit moves by so much."""
        hinges = np.flatnonzero((self.gaps > 0) != (self.gaps > moves))
        hinges = hinges[self.gaps.take(hinges) != 0]
        kinks, rows = np.divmod(hinges, self.design.n)
        jumps = np.abs(moves[rows]) * np.diff(self.slopes)[kinks]
        if (weights := self.design.weights.of(rows)) is not None:
            jumps *= weights
        return Crossings(hinges, self.gaps.take(hinges) / moves[rows], jumps)

    def rows_to_cancel(self, gradient: float) -> float:
        """How many usual rows would have to change side to cancel an entry of the gradient."""
        return abs(gradient) * self.design.n / self.loss.dual_range

    def centre(self) -> None:
        """Move the offset to its best value."""
        descent = self.design.weights.total * float(self.neg_gradient[-1])
        max_step = math.copysign(2 * float(np.abs(self.gaps).max()), descent)
        _, shares, jumps = self.crossings(np.full(self.design.n, max_step))
        best = Line(-descent * max_step, 0.0, shares, jumps).minimiser()
        step = max_step * min(best, shares.max(initial=0))
        self.theta[-1] += step
        self.gaps -= step
        self.basis = self.basis[:0]
        self.change_sides()

    def hinge_duals(self, rows: Index) -> Array:
        """The duals of some rows, split into a part for each kink."""
        return self.duals[rows].clip(self.slopes[:-1, None], self.slopes[1:, None])

    def set_duals(self, rows: Index, duals: Array) -> None:
        changes = duals - self.duals[rows]
        self.duals[rows] = duals
        self._update_gradient(rows[changes != 0], changes[changes != 0])

    def change_sides(self) -> None:
        """Make the duals agree with the gaps."""

        def change(s: slice) -> tuple[Index, Array]:
            return gaps.change_sides(self.gaps, self.slopes, self.duals, s.start, s.stop)

        rows, changes = zip(*in_slices(self.design.n, change), strict=True)
        self._update_gradient(np.concatenate(rows), np.concatenate(changes))

    def _update_gradient(self, rows: Index, changes: Array) -> None:
        design, weights = self.design, self.design.weights
        if len(rows) * design.p > _FEW_ENTRIES * design.storage.entries:
            self.neg_gradient = design.correlate(self.duals)
        elif len(rows):
            changes = changes if weights.values is None else changes * weights.values[rows]
            self.neg_gradient = self.neg_gradient + changes @ design.rows(rows) / weights.total

    def check(self, theta: Array, residuals: Array) -> tuple[FirstOrderState, Index]:
        """The state of these duals at a theta that has these residuals; and the rows whose dual is
        no subgradient there."""
        design, duals = self.design, self.duals
        norms, total = row_norms(design), design.weights.total
        noise = 4 * KINK_ROUNDING * self._scale(theta, residuals, KINK_ROUNDING * self.scale)

        def check(s: slice) -> tuple[Index, float, float, float]:
            weights = design.weights.of(s)
            strays, loss, slack = pointwise.check_duals(
                self.loss, residuals[s], duals[s], weights, norms[s], noise
            )
            weighted = duals[s] if weights is None else weights * duals[s]
            return s.start + strays, loss, slack, float(weighted @ duals[s])

        strays, losses, slacks, squares = zip(*in_slices(design.n, check), strict=True)
        sweep = Sweep(sum(losses) / total, self.neg_gradient, math.sqrt(sum(squares) / total))
        state = state_of_sweep(design, sweep)
        state.slack = max(sum(slacks), 0) / total
        return state, np.concatenate(strays)
