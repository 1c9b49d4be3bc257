"""Reach the alphas that are asked for by following the path down to them, in short steps.

A concave penalty has many local minima. Its fit is the one that is reached in this way from the
alpha at which the first coefficient enters. For groups on a wide X it is merely much the quickest.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..._certify.fits import Fit, Fits
from ..._kernels import Array, Mask
from ..._problem.problem import Problem
from ..null_fit import null_fit

Run = Callable[[Problem, Array, Array | None], Iterable[Fit | Fits]]

# No step multiplies alpha by less. The usual grid's steps are just shorter than the first.
_CONCAVE_STEP, _CONVEX_STEP = 0.925, 0.85
# A convex fit is reached as quickly without them, down to this share of the first alpha. However
# far down it lies, it takes only so many.
_ONE_STEP, _MOST_CONVEX_STEPS = 0.02, 100


def from_the_top(run: Run) -> Run:
    """A strategy's `run`, with further alphas before and between those that are asked for."""

    def followed(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
        regularizer, done = problem.regularizer, 0
        start, top = start if regularizer.is_convex else None, float(alphas[0])
        if start is None:
            top = regularizer.largest_alpha(null_fit(problem)[0] * (problem.design.column_std > 0))
        longest = _convex_step(alphas[-1], top) if regularizer.is_convex else _CONCAVE_STEP
        steps, is_asked = _with_short_steps(top, alphas, longest)
        for fits in map(Fits.of, run(problem, steps, start)):
            kept = np.flatnonzero(is_asked[done : (done := done + len(fits))])
            if len(kept):
                yield Fits(
                    fits.thetas[kept], fits.objectives[kept], fits.certificates[kept], fits.columns
                )

    return followed


def _convex_step(least: float, top: float) -> float:
    if least >= _ONE_STEP * top:
        return _ONE_STEP
    return min(_CONVEX_STEP, math.exp((math.log(least) - math.log(top)) / _MOST_CONVEX_STEPS))


def _with_short_steps(top: float, alphas: Array, longest: float) -> tuple[Array, Mask]:
    steps, is_asked = [], []
    for alpha in alphas.tolist():
        count = math.ceil(math.log(alpha / top, longest)) if top > alpha else 1
        steps += [top * (alpha / top) ** (k / count) for k in range(1, count)] + [alpha]
        is_asked += [False] * (count - 1) + [True]
        top = min(top, alpha)
    return np.array(steps), np.array(is_asked)
