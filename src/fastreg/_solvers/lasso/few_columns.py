"""One lasso fit on a very tall X, from the rows of the Gram matrix that its support needs.

Those rows give every column's gradient, so no pass is spent on residuals. A fit on a sample of X
says which to compute first, and whether they will be few; usually one more pass adds the rest.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._certify.first_order import squared_states, states_from_moments
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._kernels import Array, Index
from ..._numerics.order_statistics import largest
from ..._problem.problem import Problem
from ..costs import SAMPLE_ROWS
from ..working_set import outside_violations
from .quadratic import QuadraticPath

# Standard errors: at which a coefficient shows in the sample, and below which alpha lets noise in.
_CLEAR, _NOISE = 3.0, 2.0
# Shares of the columns: that the sample may show, and past which the whole matrix is cheaper.
_MOST_CLEAR, _MOST_KNOWN = 1 / 8, 1 / 3
# A pass for one row of the matrix takes nearly as long as one for this many.
_PASS_ROWS = 20


def gram_rows_fit(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fit at the first alpha. It declines if the whole Gram matrix is the better way."""
    design, regularizer, alpha = problem.design, problem.separable, float(alphas[0])
    if regularizer.clip(np.zeros(design.p)).any():
        return
    if (entering := _clear_in_sample(problem.at(alpha))) is None:
        return
    quadratic = QuadraticPath(problem.max_iter)
    known, block, coef = entering[:0], np.empty((0, design.p)), np.zeros(design.p)
    for rounds in range(1, problem.max_iter + 1):
        known = np.append(known, entering)
        block = np.vstack([block, design.gram_rows(entering)])
        cross = np.where(design.column_std > 0, design.moments.cross, 0.0)[known]
        found, counts = quadratic.solve(
            block.take(known, axis=1), cross, regularizer.select(known), alphas, coef[known], known
        )
        coef[known] = found[0]
        thetas = design.coordinates.theta(coef[None])
        state = states_from_moments(design, thetas, found @ block)
        missing = outside_violations(problem.at(alpha), thetas[0], state[0], known)
        if not len(missing) or rounds == problem.max_iter:
            break
        excesses = problem.at(alpha).kkt_excesses(state.neg_gradients[0])
        excesses[known] = -np.inf
        entering = np.setdiff1d(_filled_up(missing, excesses), known)
        if len(known) + len(entering) > _MOST_KNOWN * design.p:
            return
    yield certify_squared(problem, "active set", alphas[:1], thetas, state, max(counts[0], rounds))


def _filled_up(needed: Index, scores: Array) -> Index:
    """The `needed` columns, and as many of the next best `scores` as a pass takes for free."""
    scores[needed] = np.inf
    return largest(scores, max(-(-len(needed) // 4) * 4, _PASS_ROWS))


def _clear_in_sample(problem: Problem) -> Index | None:
    """The columns that a sample shows to be needed, unless many are or will be."""
    design, regularizer, alpha = problem.design, problem.separable, problem.alpha
    sample = design.take(np.arange(0, design.n, design.n // (SAMPLE_ROWS * design.p)))
    try:
        sample.measure(gram=True)
    except ValueError:  # the pass over all rows will name the row as the user numbers it
        return None
    cross = np.where(sample.column_std > 0, sample.moments.cross, 0.0)
    coefs, _ = QuadraticPath(1).solve(sample.gram, cross, regularizer, np.array([alpha]), 0 * cross)
    noise = squared_states(sample, sample.coordinates.theta(coefs))[0].dual_rms
    sizes = np.abs(coefs[0]) * sample.column_std
    clear = sizes > _CLEAR * noise / math.sqrt(sample.n)
    noise_gradient = _NOISE * noise * sample.column_std / math.sqrt(design.n)
    likely = np.flatnonzero(clear | (alpha * regularizer.l1 < noise_gradient))
    return _filled_up(likely, sizes) if len(likely) <= _MOST_CLEAR * design.p else None
