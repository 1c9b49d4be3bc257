"""One lasso fit on a very tall X, from the rows of the Gram matrix that its support needs.

Those rows give the pull on every column, so no pass is spent on residuals. A fit on a sample of X
says which to compute first, and whether they will be few; usually one more pass adds the rest.
"""

import math

import numpy as np

from ..._certify.first_order import moment_evidence, squared_evidence
from ..._certify.squared import certify_path
from ..._kernels import Array, Index
from ..._problem.problem import Fit, Problem
from ..working_set import largest, outside_violations
from .quadratic import QuadraticPath

_LEAST_COLUMNS = 150
# The sample has this many rows for each column, and is at most this share of X.
_SAMPLE_ROWS, _MOST_SAMPLED = 8, 0.03
# Standard errors: at which a coefficient shows in the sample, and below which alpha lets noise in.
_CLEAR, _NOISE = 3.0, 2.0
# Shares of the columns: that the sample may show, and past which the whole matrix is cheaper.
_MOST_CLEAR, _MOST_KNOWN = 1 / 8, 1 / 3
# A pass for one row of the matrix takes nearly as long as one for this many.
_PASS_ROWS = 20


def few_columns_fit(problem: Problem, alpha: float) -> Fit | None:
    """None if the whole Gram matrix is the better way."""
    design, terms = problem.design, problem.terms
    tall = _LEAST_COLUMNS <= design.p <= _MOST_SAMPLED * design.n / _SAMPLE_ROWS
    plain = terms.has_l1 and terms.matrix is None and not terms.clip(np.zeros(design.p)).any()
    if not (tall and plain and design.density == 1) or design.has_gram:
        return None
    if (entering := _clear_in_sample(problem.at(alpha))) is None:
        return None

    alphas, quadratic = np.array([alpha]), QuadraticPath(problem.max_iter)
    known, block, coef = entering[:0], np.empty((0, design.p)), np.zeros(design.p)
    for rounds in range(1, problem.max_iter + 1):
        known, block = np.append(known, entering), np.vstack([block, design.gram_rows(entering)])
        cross = np.where(design.spread > 0, design.margins.cross, 0.0)[known]
        found, counts = quadratic.solve(
            block.take(known, axis=1), cross, terms.select(known), alphas, coef[known], known
        )
        coef[known] = found[0]
        thetas = design.theta(coef[None])
        evidence = moment_evidence(design, thetas, found @ block)
        missing = outside_violations(problem.at(alpha), thetas[0], evidence[0], known)
        if not len(missing) or rounds == problem.max_iter:
            break
        pressures = problem.separable.pressures(alpha, evidence.pulls[0])
        pressures[known] = -np.inf
        entering = np.setdiff1d(_filled_up(missing, pressures), known)
        if len(known) + len(entering) > _MOST_KNOWN * design.p:
            return None
    counts = [max(counts[0], rounds)]
    return next(certify_path(problem, "active set", alphas, thetas, evidence, counts))


def _filled_up(needed: Index, scores: Array) -> Index:
    """With the next best columns, as far as they cost nothing."""
    scores[needed] = np.inf
    return largest(scores, max(-(-len(needed) // 4) * 4, _PASS_ROWS))


def _clear_in_sample(problem: Problem) -> Index | None:
    """The columns that a sample shows to be needed, unless many are or will be."""
    design, terms, alpha = problem.design, problem.terms, problem.alpha
    sample = design.take(np.arange(0, design.n, design.n // (_SAMPLE_ROWS * design.p)))
    try:
        moments = sample.moments
    except ValueError:  # the pass over all rows will name the row as the user numbers it
        return None
    cross = np.where(sample.spread > 0, moments.cross, 0.0)
    coefs, _ = QuadraticPath(1).solve(sample.gram, cross, terms, np.array([alpha]), 0 * cross)
    noise = squared_evidence(sample, sample.theta(coefs))[0].dual_size
    sizes = np.abs(coefs[0]) * sample.spread
    clear = sizes > _CLEAR * noise / math.sqrt(sample.n)
    open_to_noise = alpha * terms.l1 < _NOISE * noise * sample.spread / math.sqrt(design.n)
    likely = np.flatnonzero(clear | open_to_noise)
    return _filled_up(likely, sizes) if len(likely) <= _MOST_CLEAR * design.p else None
