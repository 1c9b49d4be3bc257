"""What the searches for a robust fit share. Each yields queries, and is sent their results."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from ..._certify.first_order import FirstOrderState, state_of_sweep
from ..._certify.fits import Fit
from ..._data.design import Sweep
from ..._kernels import Array
from ..._problem.problem import Problem
from ..hinge.program import KINK_ROUNDING
from .block_pass import PassResult, Query, Rows, Sums

Search = Generator[Query, PassResult, tuple[Fit, Sums]]
"""It ends with the fit, and the sums that certified it."""

# Each pass gains a digit or more, so a search that needs more than this is lost.
_MOST_PASSES = 40
# From this pass on the sample grows, to at most this many times its size.
_PATIENCE, _MOST_GROWTH = 5, 8
# A sketch's linear term is trusted for this many typical residuals.
_TRUST = 100.0


@dataclass
class Pilot:
    """A sample of the rows, and what it says of their sizes."""

    sample: Rows
    budget: int
    y_std: float
    """y's standard deviation over all the rows."""

    def __post_init__(self) -> None:
        self.weights = self.sample.weights / self.sample.chances
        self.y_size = _typical(np.abs(self.sample.y), 0.0) or self.y_std or 1.0

    def rounding(self, problem: Problem, theta: Array) -> float:
        """What a residual at theta may be off by, at a leverage of 1."""
        return 4 * KINK_ROUNDING * (problem.design.coordinates.size(theta) + self.y_size)

    def trust(self, problem: Problem, theta: Array) -> float:
        """The size of residual up to which a sketch's linear term is trusted, near theta."""
        sizes = np.abs(self.sample.y - self.sample.rows @ theta)
        typical = _typical(sizes, 1e3 * self.rounding(problem, theta))
        return _TRUST * (typical or self.y_size)

    def budgets(self, last: Rows, passes: int) -> tuple[float, Array]:
        """A query's `rate` and `extra`. Half of the rows drawn go by the blocks' lengths, and half
        to where the `last` pass found the kinks."""
        totals = last.census[:, :3].sum(axis=0)
        length, near, tied = (last.census[:, :3] / np.where(totals > 0, totals, 1)).T
        wanted = np.maximum(near, tied) if totals[2] > self.budget / 10 else near
        half = self.budget * min(2.0 ** max(passes - _PATIENCE, 0), _MOST_GROWTH) / 2
        return half / totals[0], half * (wanted if wanted.any() else length)


def _typical(sizes: Array, floor: float) -> float:
    sizes = sizes[sizes > floor]
    return float(np.median(sizes)) if len(sizes) else 0.0


def most_passes(problem: Problem) -> int:
    return min(problem.max_iter, _MOST_PASSES)


def state_of_sums(problem: Problem, sums: Sums) -> FirstOrderState:
    mass = problem.design.weights.mass
    dual_rms = math.sqrt(max(sums.dual_squares, 0) / mass)
    sweep = Sweep(sums.loss / mass, sums.neg_gradient / mass, dual_rms)
    return replace(state_of_sweep(problem.design, sweep), slack=sums.slack / mass)


def fitted_change(problem: Problem, step: Array) -> float:
    """The root mean square change in the fitted values that a step in theta makes."""
    return math.sqrt(max(step[:-1] @ problem.design.gram @ step[:-1], 0) + step[-1] ** 2)
