"""The rows of an interior point, whose loss is the maximum of d·r - softness·d²/2 over the duals d.

The duals lie between two limits. With a softness of 0 that is a hinge loss. With limits of ±1 it is
Huber's, with its threshold at the softness and divided by that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._kernels import Array, barrier
from ..._numerics.blocks import in_slices


class BarrierRows:
    """The duals and multipliers of n rows, in `state` as _kernels/barrier.pyx lays them out."""

    def __init__(self, n: int, weights: Array | None, low: float, high: float) -> None:
        """`low` and `high` are the limits of the duals. Weights of None are ones."""
        self.n, self.weights = n, weights
        self.total = float(n if weights is None else weights.sum())
        self.low, self.high, self.softness = low, high, 0.0
        self.state = np.empty((4, n))
        self._work: Array | None = None

    @property
    def work(self) -> Array:
        """The three rows of a step, and then the rows' curvature."""
        if self._work is None:
            self._work = np.empty((4, self.n))
        return self._work

    def release(self) -> None:
        """Between steps, free the memory that they take."""
        self._work = None

    def start(self, residuals: Array, product: float) -> None:
        """Duals of zero, which are feasible, and multipliers whose products are at least this."""
        self.residuals, least = residuals, product / min(self.high, -self.low) ** 0.5
        self.state[:2] = [[self.high], [-self.low]]
        np.maximum(residuals, 0, out=self.state[2])
        np.subtract(self.state[2], residuals, out=self.state[3])
        self.state[2:] += least

    def centre(self, residuals: Array, product: float) -> None:
        """With limits of ±1, the variables that nearly suit these residuals at a small product."""
        self.residuals, excess = residuals, np.abs(residuals) - self.softness
        root = np.sqrt(excess**2 + 4 * self.softness * product) + np.abs(excess)
        near = np.minimum(np.where(excess > 0, 2 * product / root, root / (2 * self.softness)), 1)
        self.state[0] = np.where(residuals > 0, near, 2 - near)
        self.state[1] = np.where(residuals > 0, 2 - near, near)
        self.state[2:] = product / self.state[:2]

    def duals(self) -> Array:
        return barrier.duals(self.state, self.low, self.high)

    def _each(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        return in_slices(self.n, lambda s: kernel(self.state, *arguments, s.start, s.stop))

    def find_curvature(self, damping: float = 0.0) -> Array:
        """Each row's curvature, limited by `damping`: a proximal term, which moves no optimum."""
        self._each(barrier.curvatures, self.softness + damping, self.work[3])
        return self.work[3]

    def aim(self, target: float, corrected: bool) -> Array:
        """Begin a step towards products of `target`. Returns its duals, were the fit to stay."""
        out, loss = np.empty(self.n), (self.low, self.high, self.softness)
        step = target, corrected, self.work[:3], out
        self._each(barrier.aim, self.residuals, self.work[3], *loss, *step)
        return out

    def follow(self, change: Array) -> Array:
        """Let the residuals' change move the step's duals, which are returned in its place."""
        self._each(barrier.follow, self.work[3], self.low, self.high, change, self.work[:3])
        return change

    def complete(self, change: Array) -> Array:
        """Finish the step, given the residuals' change. A row of its figures for each block."""
        step, curvature = self.work[:3], self.work[3]
        return np.array(self._each(barrier.complete, curvature, change, self.weights, step))

    def advance(self, dual: float, primal: float) -> None:
        self._each(barrier.advance, self.work[:3], dual, primal)
