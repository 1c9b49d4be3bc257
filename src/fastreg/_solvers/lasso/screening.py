"""The gradient in all columns of a wide X, from a 16-bit sketch where that settles KKT checks."""

import numpy as np

from ..._certify.first_order import SquaredStates, states_from_residuals
from ..._kernels import Array, Mask
from ..._problem.problem import Problem
from ..costs import suits_sketch
from .columns import Columns
from .sketch import ByteSketch, Sketch

# From this many bytes on, their products in integers save more than their error bounds cost.
_BYTES = 1 << 20
# Residuals outside this range would overflow or underflow on their way through the sketch.
_LEAST_SIZE, _MOST_SIZE = 1e-100, 1e100


class Screen:
    most_unclear = 1 / 32
    """Reading more than this share of the columns one by one takes as long as a pass."""

    def __init__(self, problem: Problem, limits: Array) -> None:
        """A column enters once its gradient exceeds alpha times its limit."""
        self.problem, self.limits, self.suited = problem, limits, suits_sketch(problem.design)
        self.sketch: Sketch | ByteSketch | None = None
        if problem.design.storage.entry_bytes == 1 and problem.design.storage.entries >= _BYTES:
            self.sketch = ByteSketch(problem.design, limits)

    def expect_passes(self) -> None:
        """A sketch costs more than a pass, so it is made only when several are to come."""
        if self.suited and self.sketch is None:
            self.sketch = Sketch(self.problem.design, self.limits)

    def state(self, alphas: Array, residuals: Array, held: Columns | None) -> SquaredStates:
        """The states of rows of residuals, which it may centre in place. Gradients are exact on the
        `held` columns. Others may be overstated in size, but never across the L1 threshold."""
        design = self.problem.design
        if self.sketch is None or held is None or not held.dense:
            return states_from_residuals(design, residuals)
        means = design.weights.average(residuals) * design.fit_intercept
        vectors = (residuals - means[:, None]) * held.roots
        peaks = np.abs(vectors).max(axis=1)
        if not _LEAST_SIZE < peaks.min() <= peaks.max() < _MOST_SIZE:
            return states_from_residuals(design, residuals)
        neg_gradients, is_unclear = self._sketched(alphas, vectors, held)
        if len(unclear := np.flatnonzero(is_unclear)) > self.most_unclear * design.p:
            self.sketch, self.suited = None, False
            return states_from_residuals(design, residuals)
        if len(unclear):
            columns = np.empty((len(unclear), design.n))
            design.storage.write_columns(held.roots, unclear, design.moments.mean[unclear], columns)
            neg_gradients[:, unclear] = vectors @ columns.T
        neg_gradients[:, held.index] = held.correlate(vectors)
        return SquaredStates(design.weights.average(residuals**2), neg_gradients, means)

    def _sketched(self, alphas: Array, vectors: Array, held: Columns) -> tuple[Array, Mask]:
        """The sketch's gradients, and the columns that are not held and need exact ones."""
        assert self.sketch is not None
        neg_gradients, close_calls = self.sketch.products(vectors, alphas)
        close_calls[held.index] = 0
        return neg_gradients, close_calls != 0
