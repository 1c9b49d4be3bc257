"""The pulls on all columns of a wide X, from a sketch of it where that settles what they decide."""

import numpy as np

from ..._certify.first_order import SquaredEvidence, residual_evidence
from ..._kernels import Array
from ..._problem.problem import Problem
from .columns import Columns
from .sketch import Sketch, suits_sketch

# Reading more than this share of the columns one by one takes as long as a pass.
_MOST_UNCLEAR = 1 / 32
# Residuals outside this range would overflow or underflow on their way through the sketch.
_LEAST_SIZE, _MOST_SIZE = 1e-100, 1e100


class Screen:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.suited = problem, suits_sketch(problem.design)
        self.sketch: Sketch | None = None

    def expect_passes(self) -> None:
        """A sketch costs more than a pass, so it is made only when several are to come."""
        if self.suited and self.sketch is None:
            self.sketch = Sketch(self.problem.design, self.problem.terms.l1)

    def evidence(self, alphas: Array, residuals: Array, held: Columns | None) -> SquaredEvidence:
        """Pulls are exact on the `held` columns. Others may be overstated in size, but never across
        the threshold for entering. It may centre the residuals in place."""
        design = self.problem.design
        if self.sketch is None or held is None or not held.dense:
            return residual_evidence(design, residuals)
        levels = design.average(residuals) * design.fit_intercept
        vectors = (residuals - levels[:, None]) * held.roots
        peaks = np.abs(vectors).max(axis=1)
        if not _LEAST_SIZE < peaks.min() <= peaks.max() < _MOST_SIZE:
            return residual_evidence(design, residuals)
        pulls, close_calls = self.sketch.products(vectors, alphas)
        close_calls[held.index] = 0
        unclear = np.flatnonzero(close_calls != 0)
        if len(unclear) > _MOST_UNCLEAR * design.p:
            self.sketch, self.suited = None, False
            return residual_evidence(design, residuals)
        if len(unclear):
            columns = np.empty((len(unclear), design.n))
            design.storage.write_columns(held.roots, unclear, design.margins.mean[unclear], columns)
            pulls[:, unclear] = vectors @ columns.T
        pulls[:, held.index] = vectors @ held.matrix
        return SquaredEvidence(design.average(residuals**2), pulls, levels)
