"""Huber's and the expectile loss with an L1 term, along a descending grid of alphas.

A batch of alphas is solved on a dense copy of the columns nearest to entering, each from the active
set of the last (see piecewise.pyx). One product with X checks the other columns for the whole
batch, and the next batch begins at the first alpha that fails. The method gains by short steps, so
alphas of its own fill any wide gap in the grid, and the one above its first alpha. With many
columns in use, an interior point crosses such a gap instead.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._certify.batch import States, certify_batch
from ..._certify.fits import Fits
from ..._kernels import Array, Index, Mask
from ..._kernels.piecewise import PiecewisePath
from ..._numerics.order_statistics import order_statistic
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem, embed
from .. import costs
from ..lasso.columns import Columns
from ..working_set import choose_columns, outside_violations
from .interior import interior_start

_BATCH = 16
# After an alpha has failed this often no column is dropped, which rules out a cycle.
_MOST_FAILURES = 4
# No alpha is less than this share of the last; a gap gets no more than so many of them.
_LEAST_RATIO, _MOST_FILLED = 0.7, 60
# One outer iteration is a step of the kernel for every this many columns.
_COLUMNS_PER_STEP = 8


def piecewise_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits by active sets. It declines once a working set is too large to copy."""
    return _follow(problem, alphas, _first_theta(problem, start), math.inf)


def interior_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits by active sets, from an interior point for the first alpha."""
    first = float(alphas[0])
    theta = interior_start(problem.at(first), _first_theta(problem, start))
    return _follow(problem, alphas, theta, first)


def _follow(problem: Problem, alphas: Array, theta: Array, alpha: float) -> Iterator[Fits]:
    """The fits from a theta that is near the optimum at `alpha`, or else at a lower one."""
    design, data = problem.design, Columns(problem, dense=True)
    neg_gradient = _neg_gradient(problem, theta)
    alpha = min(alpha, problem.separable.largest_alpha(neg_gradient * (design.column_std > 0)))
    alphas, is_wanted = _filled(alphas, alpha)
    needed, done, size, failures = np.flatnonzero(theta[:-1]), 0, _BATCH, 0
    while done < len(alphas):
        fillers = int(is_wanted[done:].argmax())
        if fillers > 1 and costs.suits_interior(problem, int(np.count_nonzero(theta))):
            done += fillers
            yield from interior_path(problem, alphas[done:][is_wanted[done:]], theta)
            return
        batch = alphas[done : done + size]
        columns = choose_columns(problem.at(alpha), neg_gradient, needed, float(len(batch) > 1))
        if not costs.suits_piecewise(design, len(columns)):
            return
        thetas, residuals, counts = _solve(data.choose(columns), batch, theta)
        if not len(thetas):
            return
        batch, states = batch[: len(thetas)], States.of(problem, residuals)
        good, missing = _count_optimal(problem, batch, thetas, states, columns)
        if len(rows := np.flatnonzero(is_wanted[done : done + good])):
            fitted = batch[rows], thetas[rows], states.select(rows), counts[rows]
            yield certify_batch(problem, "active set", *fitted, columns)

        done, last = done + good, min(good, len(batch) - 1)
        size = min(2 * size, _BATCH) if good == len(batch) else max(good + 1, size // 2)
        failures = 0 if good else failures + 1
        is_kept = thetas[last:, :-1].any(axis=0) | (failures > _MOST_FAILURES)
        theta, needed = embed(thetas[last], columns, design.p), np.append(columns[is_kept], missing)
        # Even the fits that have failed show well enough which columns are coming.
        alpha, neg_gradient = float(batch[-1]), states.neg_gradients[-1]


def _neg_gradient(problem: Problem, theta: Array) -> Array:
    return States.of(problem, problem.design.residuals(theta[None])).neg_gradients[0]


def _first_theta(problem: Problem, start: Array | None) -> Array:
    design = problem.design
    design.measure()  # the first pass may move the shifts
    theta = np.zeros(design.p + 1) if start is None else start.copy()
    theta[:-1] = problem.separable.clip(theta[:-1])
    if start is None and design.fit_intercept:
        theta[-1] = order_statistic(design.y - design.y_shift, 0.5)
    return theta


def _filled(alphas: Array, top: float) -> tuple[Array, Mask]:
    """The alphas with more in their wide gaps, down from `top`; and which are the given ones."""
    highs = np.maximum(np.minimum(np.append(top, alphas[:-1]), top), alphas)
    widths = np.log(alphas / highs) / math.log(_LEAST_RATIO)
    counts = np.ceil(widths).clip(1, _MOST_FILLED).astype(int)
    left = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    lows, ratios = np.repeat(alphas, counts), np.repeat((highs / alphas) ** (1 / counts), counts)
    return lows * ratios**left, left == 0


def _solve(data: Columns, alphas: Array, start: Array) -> tuple[Array, Array, Index]:
    """Thetas with their columns ascending, residuals and iteration counts, for the alphas up to
    the first that takes more than `max_iter`. `start` is a theta for all columns."""
    problem, design, own = data.problem, data.problem.design, data.regularizer
    mean, y, coef = design.moments.mean[data.index], design.y - design.y_shift, start[data.index]
    penalty = own.l1, own.l2, own.lower, own.upper
    start = np.append(coef, start[-1] + mean @ coef)
    weighted = data.matrix.T, data.roots * y, data.roots
    solver = PiecewisePath(*weighted, problem.loss, *penalty, start, design.fit_intercept)
    thetas, steps = np.empty((len(alphas), len(start))), np.empty(len(alphas), dtype=np.intp)
    per_iteration = 1 + len(coef) // _COLUMNS_PER_STEP
    while not solver.follow(alphas, min(problem.max_iter * per_iteration, 1 << 60), thetas, steps):
        check_cancelled()
    thetas, coefs = thetas[: solver.done], thetas[: solver.done, :-1]
    residuals = y - thetas[:, -1:] - coefs @ data.matrix.T / data.roots
    thetas[:, -1] -= coefs @ mean
    thetas[:, :-1] = coefs[:, np.argsort(data.index)]
    return thetas, residuals, -(-steps // per_iteration)


def _count_optimal(
    problem: Problem, alphas: Array, thetas: Array, states: States, columns: Index
) -> tuple[int, Index]:
    """For how many alphas no other column should enter, and those that should at the next."""
    design, errors = problem.design, np.abs(states.mean_duals)
    good = problem.separable.compiled.count_optimal(
        alphas, states.neg_gradients, errors, design.column_std, columns
    )
    for k in range(good, len(alphas)):  # a column that violates KKT only by rounding need not enter
        theta = embed(thetas[k], columns, design.p)
        if len(missing := outside_violations(problem.at(alphas[k]), theta, states[k], columns)):
            return k, missing
    return len(alphas), columns[:0]
