"""Solve on a few columns, check the others, and let the worst violators in."""

from collections.abc import Callable

import numpy as np

from .._certify.certify import violation_unit
from .._certify.first_order import FirstOrderState, Point
from .._data.products import centred_correlation
from .._kernels import ROUNDING, Array, Index
from .._numerics.order_statistics import largest
from .._problem.loss import HingeLoss
from .._problem.problem import Problem, embed

# The working set is this multiple of the columns known to be needed, and some more: a third of the
# rows, within these limits, since the support can grow with the rows.
_GROWTH, _LEAST_SPARE, _MOST_SPARE = 1.35, 60, 150
# While more than this share of the support is missing, a smooth loss is fitted to this `tol`.
_MANY_MISSING, _ROUGH_TOL = 0.04, 0.1


def _spare(problem: Problem) -> int:
    return min(max(problem.design.n // 3, _LEAST_SPARE), _MOST_SPARE)


def most_entering(problem: Problem, theta: Array) -> int:
    """How many columns `outside_violations` lets into the working set at once."""
    return max(int(np.count_nonzero(theta != 0)) // 2, _spare(problem))


def choose_columns(
    problem: Problem, neg_gradient: Array, needed: Index, growing: float = 1.0
) -> Index:
    """The next working set: the `needed` columns, and those nearest to violating the KKT
    conditions. `growing`, from 0 to 1, is how much the support is expected to grow."""
    score = problem.kkt_excesses(neg_gradient)
    score[needed] = np.inf
    size = min(int(_GROWTH**growing * len(needed)) + _spare(problem), len(neg_gradient))
    return largest(score, size)


def outside_violations(
    problem: Problem, theta: Array, state: FirstOrderState, columns: Index
) -> Index:
    """The worst KKT violators outside `columns`, at most `most_entering` of them."""
    column_std, compiled, coef = problem.design.column_std, problem.separable.compiled, theta[:-1]
    violations, *_, size = compiled.violations(problem.alpha, coef, state.neg_gradient, column_std)
    violations[columns] = 0
    found = np.flatnonzero(violations != 0)
    found = found[column_std[found] > 0]
    excess = np.abs(violations[found]) / column_std[found]
    reference = violation_unit(problem, state.dual_rms)
    real = excess > ROUNDING * (reference + min(size, problem.loss.dual_limit))
    return found[real][largest(excess[real], most_entering(problem, theta))]


def on_working_set(
    problem: Problem,
    solver: Callable[[Problem, Array | None], Point],
    start: Array | None,
    gives_up: Callable[[Point, int], bool] = lambda point, n_missing: False,
) -> Point:
    """An uncertified optimum, by `solver` on a series of working sets. It must report duals.

    The series ends early if it `gives_up` at a point to which so many columns would be added.
    """
    design, regularizer = problem.design, problem.separable
    theta = np.zeros(design.p + 1) if start is None else start.copy()
    theta[:-1] = regularizer.clip(theta[:-1])
    in_use = theta[:-1] != 0
    columns = np.flatnonzero(in_use if regularizer.is_bounded else in_use | regularizer.free)
    columns = columns if len(columns) else np.zeros(1, dtype=np.intp)
    is_smooth = not isinstance(problem.loss, HingeLoss)
    part, n_iter, previous = problem.select(columns), 0, np.inf
    for _ in range(problem.max_iter):
        point = solver(part, np.append(theta[columns], theta[-1]))
        assert point.duals is not None
        theta = point.theta = embed(point.theta, columns, design.p)
        neg_gradient = point.state.neg_gradient = centred_correlation(design, point.duals)
        n_iter = point.n_iter = max(n_iter, point.n_iter)
        settled, coef = problem.at(point.alpha, point.loss), theta[:-1]
        missing = outside_violations(settled, theta, point.state, columns)
        if not len(missing):
            if part.tol == problem.tol:
                break
            part.tol = problem.tol
            continue
        if gives_up(point, len(missing)):
            break
        # Columns are dropped only while that makes progress, which rules out a cycle.
        objective = point.state.loss + point.alpha * regularizer.change(0 * coef, coef)
        if objective < previous * (1 - 1e-4) and problem.rule is None:
            needed = np.union1d(columns[coef[columns] != 0], missing)
            columns = choose_columns(settled, neg_gradient, needed)
        else:
            columns = choose_columns(settled, neg_gradient, np.union1d(columns, missing), 0.0)
        part, previous = problem.select(columns), objective
        many_missing = len(missing) > _MANY_MISSING * np.count_nonzero(coef)
        if is_smooth and many_missing and len(columns) < design.p:
            part.tol = max(problem.tol, _ROUGH_TOL)
    return point
