"""Bound a convex objective's distance from its minimum, by a feasible dual point.

Project the duals off the intercept and the unpenalised columns, then shrink them until the
conjugates of the loss and the penalty are finite. Only the norm of the projection is needed, as
Cauchy-Schwarz bounds its effect on everything else, so a bound normally costs no pass over X.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import pinvh

from .._data.cache import cached
from .._data.design import Design
from .._data.products import centred_correlation, centred_fit
from .._factor.column_space import ColumnSpace, column_noise, column_space, penalised_space
from .._factor.flat_directions import with_least_norm
from .._factor.quadratic_form import QuadraticForm
from .._kernels import EPS, ROUNDING, TINY, Array, Index, Mask
from .._kernels.passes import reciprocal
from .._problem.loss import QuadraticLoss
from .._problem.problem import Problem
from .._problem.regularizer import Separable
from .._problem.structured import Structured
from .first_order import Point

# A change in the duals that counts as tiny, as a share of their size.
_TINY_CHANGE = 1e-7
# The rounding error of a coefficient in `ColumnSpace.dependence`, in standard deviations.
_DEPENDENCE_ROUNDING = 1e-10
# Projecting off more columns than this would cost more than the fit.
_MOST_PROJECTED = 4000
# Rounds of adding the columns that a projection would move off their bounds.
_MOST_RELEASES = 4


def _dependent_excess(
    space: ColumnSpace, neg_gradient: Array, excess: Array, no_l1: Mask, column_std: Array
) -> Array:
    """The change in the dependent columns' gradient, once `excess` is projected off the others.

    A column with `no_l1` weight loses all its gradient, unless it is made of ones that keep some.
    """
    basic, dependent = space.independent, space.dependent
    kept = (neg_gradient - excess)[basic]
    largest = np.abs(kept / space.scale).max(initial=0)
    rounding = _DEPENDENCE_ROUNDING * largest * column_std[dependent]
    cleared = np.abs(kept @ space.dependence) <= rounding
    follows = excess[basic] @ space.dependence
    return np.where(no_l1[dependent] & cleared, neg_gradient[dependent], follows)


@dataclass(slots=True)
class _Projection:
    """What is known of the duals once their part along some columns is taken out."""

    stacked: bool
    """Whether the root of the quadratic penalty was stacked under X, as further rows."""
    neg_gradient: Array
    norm: float
    """The root mean square of the part taken out."""
    settled: Mask | None
    """The columns whose gradient is exact. The others' may be `norm` standard deviations off."""
    part: Design
    coefs: Callable[[], Array] | None
    """Finds the coefficients on `part` whose fitted values were taken out."""


@cached
def _part(problem: Problem, columns: bytes) -> tuple[Design, QuadraticForm]:
    """The design and the quadratic form of some columns, given as the bytes of their index."""
    design, form = problem.design, problem.regularizer.quadratic
    if len(chosen := np.frombuffer(columns, np.intp)) < design.p:
        design, form = design.select(chosen), form.select(chosen)
    # Without bounds, the form has no flat direction left.
    return design, with_least_norm(design, form) if problem.regularizer.is_bounded else form


def _gram_along(design: Design, directions: Array, rows: slice, tile: Array) -> Array:
    fits, weights = directions @ tile.T, design.weights.of(rows)
    return np.asarray((fits if weights is None else fits * weights) @ fits.T)


class DualityGap:
    """Bounds on the objective's distance from its minimum, cheapest first."""

    def __init__(self, problem: Problem, point: Point, violations: Array, goal: float) -> None:
        design, loss = problem.design, problem.loss
        least_weight = 1.0 if design.weights.values is None else float(design.weights.values.min())
        self.peak = math.sqrt(design.weights.total / max(least_weight, TINY))
        """The most that one row's value can be, in root mean squares."""
        if isinstance(loss, QuadraticLoss) and loss.has_threshold:
            # A lower threshold that no residual reaches leaves the loss here as it is, and raises
            # it nowhere, so its bound holds too; and it is far tighter.
            clear = max(2 * self.peak * point.state.dual_rms / loss.curvature_left, TINY)
            problem = problem.at(problem.alpha, replace(loss, delta=min(loss.delta, clear)))
        self.problem, self.violations, self.goal = problem, violations, goal
        self.theta, self.state, self.residuals = point.theta, point.state, point.residuals
        self.design, self.coef = design, point.theta[:-1]

    def least(self, space: ColumnSpace | None) -> float:
        """The least bound found by the time that one meets the goal; NaN if all cost too much."""
        design, regularizer = self.design, self.problem.regularizer
        if not isinstance(regularizer, Separable):
            gap = self._bound(self._project(free := regularizer.free_columns, False))
            if gap > self.goal and len(free):
                gap = min(gap, self._bound(self._project_exactly(free, False)))
            columns = np.union1d(free, np.flatnonzero(self.coef))
            if gap > self.goal and len(columns) <= _MOST_PROJECTED:
                gap = min(gap, self._bound(self._project(columns, False)))
            if gap > self.goal and isinstance(regularizer, Structured):
                count = len(free) + len(np.unique(regularizer.labels[columns]))
                if 0 < count * len(columns) <= _MOST_PROJECTED**2:
                    gap = min(gap, self._bound(self._project_along_groups(regularizer, columns)))
            return gap
        if space is not None:
            return self._bound(self._project(np.arange(design.p), True, space))
        columns = self._unpinned(regularizer.free_columns)
        if min(len(columns), design.n) > _MOST_PROJECTED:
            return math.nan
        gap = self._bound(self._project(columns, not regularizer.quadratic.is_diagonal))
        # Where the penalty on a column is weak, shrinking costs much and projecting little.
        if gap > self.goal and (regularizer.has_l1 or regularizer.has_l2):
            candidates = (self.coef != 0) | (regularizer.l1 == 0) | self._near_entering()
            columns = self._unpinned(np.flatnonzero(candidates))
            if len(columns) <= _MOST_PROJECTED:
                gap = min(gap, self._bound(self._project(columns, True)))
        if gap > self.goal and regularizer.is_bounded and len(columns) <= _MOST_PROJECTED:
            gap = min(gap, self._bound(self._project_off_few()))
        return gap

    def _near_entering(self) -> Mask:
        """The columns whose penalty a tiny change in the duals would overcome."""
        margin = _TINY_CHANGE * self.state.dual_rms * self.design.column_std
        threshold = self.problem.alpha * self.problem.separable.l1
        return np.abs(self.state.neg_gradient) + margin > threshold

    def _unpinned(self, columns: Index) -> Index:
        """The given columns, less those whose gradient clearly holds them at a bound."""
        design, regularizer = self.design, self.problem.separable
        if not (regularizer.is_bounded and len(columns)):
            return columns
        neg_gradient = self.problem.with_quadratic_gradient(self.state.neg_gradient, self.coef)
        size = self.state.dual_rms + design.coordinates.size(self.theta)
        margin = 1e-11 * design.column_std * size
        at_lower = (self.coef <= regularizer.lower) & (neg_gradient < -margin)
        at_upper = (self.coef >= regularizer.upper) & (neg_gradient > margin)
        return columns[~(at_lower | at_upper)[columns]]

    def _project(
        self, columns: Index, stacked: bool, space: ColumnSpace | None = None, noise: float = 0.0
    ) -> _Projection:
        """The duals less their part along `columns`. If `stacked`, the quadratic penalty counts as
        further rows of X. A violation within `noise` standard deviations needs no projecting."""
        problem, state, design = self.problem, self.state, self.design
        regularizer, alpha = problem.regularizer, problem.alpha
        stacked = stacked and not regularizer.quadratic.is_zero and alpha > 0
        penalty_gradient = stacked * alpha * regularizer.quadratic.gradient(self.coef)
        neg_gradient = state.neg_gradient - penalty_gradient
        projection = _Projection(stacked, neg_gradient, abs(state.mean_dual), None, design, None)
        if len(columns):
            if space is None:
                projection.part, form = _part(problem, columns.tobytes())
                if stacked and not form.is_zero:
                    space = penalised_space(projection.part, form, alpha)
                else:
                    space = column_space(projection.part, EPS)
            if isinstance(regularizer, Separable):
                no_l1 = regularizer.l1[columns] == 0
            else:
                no_l1 = np.isin(columns, regularizer.free_columns)
            excess = np.where(no_l1, neg_gradient[columns], self.violations[columns])
            if noise:
                rounding = excess.clip(*np.outer((-noise, noise), design.column_std[columns]))
                excess -= rounding
                neg_gradient[columns] -= rounding
            whitened = space.whiten(excess)
            projection.norm = math.sqrt(projection.norm**2 + whitened @ whitened)
            excess[space.dependent] = _dependent_excess(
                space, neg_gradient[columns], excess, no_l1, design.column_std[columns]
            )
            neg_gradient[columns] -= excess
            projection.settled = np.zeros(design.p, dtype=bool)
            projection.settled[columns] = True
            projection.coefs = partial(space.solve, excess)
        if not (stacked or design.column_std.all()):
            neg_gradient[design.column_std == 0] = 0
        return projection

    def _project_exactly(self, columns: Index, stacked: bool, noise: float = 0.0) -> _Projection:
        """As `_project`, with a pass that finds what it does to the other columns."""
        design, form = self.design, self.problem.regularizer.quadratic
        projection, step = self._project(columns, stacked, None, noise), np.zeros(design.p)
        if projection.coefs is not None:
            step[columns] = projection.coefs()
        change = centred_correlation(design, centred_fit(design, step))
        change += stacked * self.problem.alpha * form.times(step)
        change[columns] = 0
        projection.neg_gradient -= change
        projection.settled = np.ones(design.p, dtype=bool)
        return projection

    def _project_along_groups(self, penalty: Structured, columns: Index) -> _Projection:
        """Project off one direction for each group of these columns: its coefficients. Those are
        fewer than the rows even where the columns are not, and what is left of a group's violation
        lengthens its gradient only by its square."""
        design, free = self.design, penalty.free_columns
        is_free, step = np.isin(columns, free), np.zeros(design.p)
        labels = np.where(is_free, -1 - columns, penalty.labels[columns])
        groups, which = np.unique(labels, return_inverse=True)
        directions = np.zeros((len(groups), len(columns)))
        directions[which, np.arange(len(columns))] = np.where(is_free, 1, self.coef[columns])
        directions *= reciprocal(np.abs(directions) @ design.column_std[columns])[:, None]
        part = design.select(columns)
        gram = sum(part.tiles(partial(_gram_along, part, directions))) / design.weights.total
        step[columns] = pinvh(gram) @ (directions @ self.violations[columns]) @ directions
        change = centred_fit(design, step)
        after = copy.copy(self)
        neg_gradient = self.state.neg_gradient - centred_correlation(design, change)
        after.state = replace(self.state, neg_gradient=neg_gradient)
        projection = after._project_exactly(free, False)  # what rounding has left in those
        if projection.coefs is not None:
            step[free] += projection.coefs()
        norm = projection.norm + math.sqrt(design.weights.average(change**2))
        return replace(projection, norm=norm, part=design, coefs=lambda: step)

    def _project_off_few(self) -> _Projection:
        """Project off the columns between their bounds, and find what that does to the others.

        Among nearly collinear columns many are held at a bound by a tiny gradient. Projecting off
        those too would magnify rounding, and bounding their change would let them go.
        """
        problem, design, coef = self.problem, self.design, self.coef
        regularizer = problem.separable
        at_bound = (coef <= regularizer.lower) | (coef >= regularizer.upper)
        held = at_bound | ((coef == 0) & (regularizer.l1 > 0))
        # A gradient this small comes from the column's own rounding.
        noise = column_noise(design) * self.state.dual_rms
        arithmetic = ROUNDING * self.state.dual_rms
        for _ in range(_MOST_RELEASES):
            projection = self._project_exactly(np.flatnonzero(~held), True, arithmetic)
            net = projection.neg_gradient + problem.alpha * regularizer.l2 * coef
            excess = regularizer.compiled.violations(problem.alpha, coef, net, design.column_std)[0]
            weak = held & (np.abs(excess) <= noise)
            projection.neg_gradient[weak] -= excess[weak]
            if (weak == held).all():
                break
            held = weak
        return projection

    def _bound(self, projection: _Projection) -> float:
        """The gap at the projected duals, shrunk until they are feasible."""
        problem, state, coef = self.problem, self.state, self.coef
        regularizer, alpha = problem.regularizer, problem.alpha
        stacked, neg_gradient = projection.stacked, projection.neg_gradient
        projection_norm, column_std, root_size = projection.norm, self.design.column_std, 0.0
        if stacked:
            form = regularizer.quadratic
            root_size = math.sqrt(max(alpha * float(form.gradient(coef) @ (coef - form.center)), 0))
            column_std = np.sqrt(column_std**2 + alpha * form.diagonal)
            regularizer = problem.separable.with_quadratic(QuadraticForm(0 * column_std))
        margins = projection_norm * column_std
        if projection.settled is not None:
            margins[projection.settled] = 0

        def penalty_gap(excess_dual: float) -> tuple[float, float]:
            """The shrinking factor and the gap, if no dual exceeds its limit by more than this."""
            limit = 1 / (1 + excess_dual / problem.loss.dual_limit)
            shrink, gap = regularizer.dual_gap(alpha, coef, neg_gradient, margins, limit)
            return shrink, gap + stacked * ((1 - shrink) * root_size + projection_norm) ** 2 / 2

        def total(largest: float) -> float:
            """The whole gap, if the projection changes no dual by more than `largest`."""
            shrink, gap = penalty_gap(largest)
            moved = shrink, projection_norm, largest
            return gap + state.slack + problem.loss.fenchel_gap(state.loss, state.dual_rms, *moved)

        if problem.loss.dual_limit == math.inf:
            return total(0.0)
        if (gap := total(projection_norm * self.peak)) <= self.goal / 10:
            return gap
        change = np.full(1, state.mean_dual) if state.absorbed_part is None else state.absorbed_part
        if projection.coefs is not None:
            change = change + centred_fit(projection.part, projection.coefs())
        gap = total(float(np.abs(change).max()))
        is_huber = isinstance(problem.loss, QuadraticLoss)
        if gap > self.goal / 10 and is_huber and self.residuals is not None:
            gap = min(gap, self._row_by_row(self.residuals, change, penalty_gap))
        return gap

    def _row_by_row(
        self, residuals: Array, change: Array, penalty_gap: Callable[[float], tuple[float, float]]
    ) -> float:
        """Huber's gap, summed over the rows, once `change` is taken from the duals. Those that
        change most are far out in X, and so lie near the fit, where a change costs its square."""
        limit = self.problem.loss.dual_limit
        duals = residuals.clip(-limit, limit)
        shrink, gap = penalty_gap(max(float(np.abs(duals - change).max()) - limit, 0))
        drop = (1 - shrink) * duals + shrink * change
        return gap + float(self.design.weights.average(drop * (residuals - duals + drop / 2)))
