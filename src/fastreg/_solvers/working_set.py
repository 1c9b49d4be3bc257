"""Solve on a few columns, check the others, and let the worst violators in."""

from collections.abc import Callable

import numpy as np

from .._certify.certify import ROUNDING, dual_reference
from .._kernels import Array, Index
from .._problem.problem import Evidence, Point, Problem, embed

# The working set is this multiple of the columns known to be needed, and some more: a third of the
# rows, within these limits, since the support can grow with the rows.
_GROWTH, _LEAST_SPARE, _MOST_SPARE = 1.35, 60, 150
# With this share of the columns wanted, a quarter or more end up in use. On a square X a working
# set keeps its lead for this much longer.
_FILLING, _SQUARE = 0.42, 0.3


def _spare(problem: Problem) -> int:
    return min(max(problem.design.n // 3, _LEAST_SPARE), _MOST_SPARE)


def _most_entering(problem: Problem, theta: Array) -> int:
    return max(int(np.count_nonzero(theta != 0)) // 2, _spare(problem))


def is_crowd(problem: Problem, theta: Array, missing: Index) -> bool:
    """Whether more columns may want to enter than `outside_violations` lets in."""
    return len(missing) >= _most_entering(problem, theta)


def is_filling(problem: Problem, coef: Array, pull: Array) -> bool:
    """Whether so many columns are in use, or pressed to be, that the whole Gram matrix is cheaper.

    Only for a tall, dense X, where that is no larger than X and takes one pass.
    """
    design = problem.design
    if design.p > design.n or design.density < 1:
        return False
    wanted = (coef != 0) | (problem.separable.pressures(problem.alpha, pull) > 0)
    return bool(np.count_nonzero(wanted) > (_FILLING + _SQUARE * design.p / design.n) * design.p)


def choose_columns(problem: Problem, pull: Array, needed: Index, growing: float = 1.0) -> Index:
    """Those needed, and those nearest to entering: more, the more the support is `growing`."""
    score = problem.separable.pressures(problem.alpha, pull)
    score[needed] = np.inf
    size = min(int(_GROWTH**growing * len(needed)) + _spare(problem), len(pull))
    return largest(score, size)


def largest(scores: Array, count: int) -> Index:
    """Their places, ascending. The first of equals win."""
    if count >= len(scores):
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]
    chosen = scores > least
    chosen[np.flatnonzero(scores == least)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def outside_violations(problem: Problem, theta: Array, evidence: Evidence, columns: Index) -> Index:
    """The worst of the other columns that ought to enter, up to half the number in use."""
    design = problem.design
    violations, _, _, size = problem.separable.violations(problem.alpha, theta[:-1], evidence.pull)
    violations[columns] = 0
    found = np.flatnonzero(violations != 0)
    found = found[design.spread[found] > 0]
    excess = np.abs(violations[found]) / design.spread[found]
    reference = dual_reference(design, problem.shape, evidence.dual_size)
    real = excess > ROUNDING * (reference + min(size, problem.shape.cap))
    return found[real][largest(excess[real], _most_entering(problem, theta))]


def on_working_set(
    problem: Problem, solver: Callable[[Problem, Array | None], Point], start: Array | None
) -> Point:
    """For a solver that reports its duals."""
    design, terms = problem.design, problem.terms
    theta = np.zeros(design.p + 1) if start is None else start.copy()
    theta[:-1] = terms.clip(theta[:-1])
    in_use = theta[:-1] != 0
    columns = np.flatnonzero(in_use if terms.bounded else in_use | terms.free)
    columns = columns if len(columns) else np.zeros(1, dtype=np.intp)
    n_iter, previous = 0, np.inf
    for _ in range(problem.max_iter):
        point = solver(problem.select(columns), np.append(theta[columns], theta[-1]))
        assert point.duals is not None
        theta = point.theta = embed(point.theta, columns, design.p)
        point.evidence.pull = design.centred(design.correlate(point.duals))
        n_iter = point.n_iter = max(n_iter, point.n_iter)
        settled = problem.at(point.alpha, point.shape)
        missing = outside_violations(settled, theta, point.evidence, columns)
        if not len(missing):
            break
        # Columns are dropped only while that makes progress, which rules out a cycle.
        objective = point.evidence.loss + point.alpha * terms.change(0 * theta[:-1], theta[:-1])
        if objective < previous * (1 - 1e-4) and problem.rule is None:
            columns = columns[theta[columns] != 0]
            columns = choose_columns(settled, point.evidence.pull, np.union1d(columns, missing))
        else:
            columns = np.union1d(columns, missing)
        previous = objective
    return point
