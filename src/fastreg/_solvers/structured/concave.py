"""A concave penalty has many local minima. A fit is the one that is reached by following the path
down from the alpha at which the first coefficient enters, in short steps."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..._certify.certify import certify
from ..._certify.fits import Fit, Fits
from ..._kernels import Array, Mask
from ..._problem.problem import Problem
from ..._problem.structured import Concave
from ..hinge.solve import solve_hinges
from ..null_fit import null_fit

Run = Callable[[Problem, Array, Array | None], Iterable[Fit | Fits]]

# No step multiplies alpha by less. The usual grid's steps are just shorter.
_LONGEST_STEP = 0.925


def from_the_top(run: Run) -> Run:
    """A strategy's `run`, with further alphas before and between those that are asked for."""

    def followed(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
        neg_gradient = null_fit(problem)[0] * (problem.design.column_std > 0)
        steps, is_asked = _with_short_steps(problem.regularizer.largest_alpha(neg_gradient), alphas)
        done = 0
        for fits in map(Fits.of, run(problem, steps, None)):
            kept = np.flatnonzero(is_asked[done : (done := done + len(fits))])
            if len(kept):
                yield Fits(
                    fits.thetas[kept], fits.objectives[kept], fits.certificates[kept], fits.columns
                )

    return followed


def _with_short_steps(top: float, alphas: Array) -> tuple[Array, Mask]:
    steps, is_asked = [], []
    for alpha in alphas.tolist():
        count = math.ceil(math.log(alpha / top, _LONGEST_STEP)) if top > alpha else 1
        steps += [top * (alpha / top) ** (k / count) for k in range(1, count)] + [alpha]
        is_asked += [False] * (count - 1) + [True]
        top = min(top, alpha)
    return np.array(steps), np.array(is_asked)


def by_tangents(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fit]:
    """For a loss of straight pieces: replace the penalty by its tangent, a weighted L1 penalty, and
    solve that exactly, until the fit stays (Zou and Li, 2008). It ends, as there are finitely many
    vertices, and each is lower than the last."""
    penalty, theta = problem.regularizer, np.zeros(problem.design.p + 1)
    assert isinstance(penalty, Concave)
    for alpha in alphas.tolist():
        for count in range(1, problem.max_iter + 1):
            tangent = problem.on(problem.design, penalty.tangent(alpha, theta[:-1])).at(alpha)
            point = solve_hinges(tangent, start)
            start = theta = point.theta
            point.n_iter, point.method = count, "simplex on tangents"
            if (fit := certify(problem, point)).certificate.converged:
                break
        yield fit
