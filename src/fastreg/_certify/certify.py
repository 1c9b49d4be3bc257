"""Turn evidence into a certificate.

Optimality is the largest violation of the first-order conditions, in units of the column's spread
times the size of the duals. The gap comes from a feasible dual point: project the duals off the
intercept and the unpenalised columns, then shrink them until the conjugates of the loss and the
penalty are finite. Only the norm of the projection is needed, as Cauchy-Schwarz bounds its effect
on everything else, so a certificate normally costs no pass over X.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from .._data import Design
from .._factor.column_space import ColumnSpace, column_noise, column_space
from .._factor.flat_directions import with_least_norm
from .._kernels import EPS, TINY, Array, Index, Mask, pointwise
from .._kernels.optimality import Separable
from .._problem.loss import HINGE, QUADRATIC, SQUARED, Shape
from .._problem.problem import Evidence, Fit, Point, Problem
from .._results import Certificate

# Rounding in a residual, as a share of the terms that cancel in it.
ROUNDING = 32 * EPS
# An objective below this share of the intercept-only one counts as zero.
NEGLIGIBLE = 1e-6
# A floor above this says that optimality is no guide, and must not excuse a gap too.
_MOST_FLOOR = 1e-6
# Terms of a fitted value that are this many times the response cancel. If their rounding is then
# this share of the residuals, nothing that is computed from those can be trusted.
_CANCELLING, SWAMPED = 1e5, 0.03
# As a share of the duals' size.
_TINY_CHANGE = 1e-7
# What rounding may leave of a column's weight in the making of another, in spreads.
_DEPENDENCE_ROUNDING = 1e-10
# Projecting off more columns than this would cost more than the fit.
_MOST_PROJECTED = 4000
# Rounds of adding the columns that a projection would move off their bounds.
_MOST_RELEASES = 4


def dual_reference(design: Design, shape: Shape, dual_size: float) -> float:
    """The size of the duals, floored where a perfect fit leaves them none."""
    usual = shape.cap
    if shape.family != HINGE:
        usual = min(usual, math.sqrt(design.margins.y_variance))
    return max(dual_size, math.sqrt(NEGLIGIBLE) * usual, TINY)


def first_order(
    problem: Problem, theta: Array, evidence: Evidence
) -> tuple[float, float, Array, float, float]:
    """Optimality, its rounding floor, each violation, the penalty, and the size of the fit."""
    design, terms, coef, pull = problem.design, problem.terms, theta[:-1], evidence.pull
    penalty = penalty_size = 0.0
    if terms.matrix is not None and terms.center is not None:
        gradient = problem.alpha * terms.quadratic_gradient(coef)
        pull, penalty = pull - gradient, max(float(gradient @ (coef - terms.center)) / 2, 0)
        cancelling = problem.alpha * np.abs(terms.matrix) @ (np.abs(coef) + np.abs(terms.center))
        penalty_size = (cancelling / np.where(design.spread > 0, design.spread, np.inf)).max()
    violations, worst, separable, size = problem.separable.violations(problem.alpha, coef, pull)
    size += abs(theta[-1])
    if terms.matrix is not None and not design.spread.all():
        # A constant column has no spread to measure in, but the penalty can still pull on it.
        stiffness = np.sqrt(problem.alpha * terms.matrix.diagonal().clip(0))
        felt = (design.spread == 0) & (stiffness > 0)
        excess = np.abs(violations[felt]) - ROUNDING * cancelling[felt]
        worst = max(worst, float((excess / stiffness[felt]).max(initial=0)))
    reference = dual_reference(design, problem.shape, evidence.dual_size)
    cancelling_size = penalty_size + (0 if problem.shape.family == HINGE else size)
    floor = ROUNDING * (1 + cancelling_size / reference)
    optimality = max(worst, abs(evidence.level_pull)) / reference
    return optimality, floor, violations, penalty + separable, size


def certify(problem: Problem, point: Point, space: ColumnSpace | None = None) -> Fit:
    """`space`, if given, is that of the whole design with the quadratic terms stacked under it."""
    if point.shape is not problem.shape or point.alpha != problem.alpha:
        problem = problem.at(point.alpha, point.shape)
    evidence = point.evidence
    optimality, floor, violations, penalty, size = first_order(problem, point.theta, evidence)
    objective, gap = evidence.loss + penalty, None
    converged = optimality <= max(problem.tol, floor) and point.scale_error <= problem.tol
    if problem.shape.convex:
        unit = gap_unit(problem.design, problem.shape, objective)
        dual_size = (
            problem.shape.b - problem.shape.a
            if problem.shape.family == HINGE
            else (evidence.dual_size + ROUNDING * size)
        )
        allowed = max(problem.tol, min(floor, _MOST_FLOOR), ROUNDING * size * dual_size / unit)
        bound: float | None = objective  # no objective is below zero
        if objective > EPS * unit:
            bound = _Gap(problem, point, violations, allowed * unit).least(space)
        if bound is not None:
            gap = max(min(bound, objective), 0.0) / unit
            converged = converged and gap <= allowed
    if (swamping := rounding_share(problem, point.theta, evidence.loss, size)) > SWAMPED:
        optimality, gap, converged = max(optimality, swamping), gap if gap is None else 1.0, False
    known = space if space is not None and not (problem.terms.curved and problem.alpha) else None
    certificate = Certificate(
        float(max(optimality, point.scale_error)),
        gap and float(gap),
        bool(converged),
        known.rank if known else None,
        known.condition if known else None,
        point.method,
        point.n_iter,
    )
    return Fit(point.theta, float(objective), certificate, point.scale, residuals=point.residuals)


def rounding_share(problem: Problem, theta: Array, loss: float, size: float) -> float:
    """The rounding in a fit's residuals, or in its penalty, as a share of what it may fairly be.

    Coefficients that are huge only to cancel make their own rounding, which must excuse nothing.
    `loss` is the mean loss at theta, and `size` is `design.size(theta)`.
    """
    design, terms, coef = problem.design, problem.terms, theta[:-1]
    response = math.sqrt(design.margins.y_variance)
    if size <= _CANCELLING * response:
        return 0.0
    forced = terms.clip(np.zeros(design.p) if terms.center is None else terms.center)
    usual = response + float(np.abs(forced) @ design.spread)
    size = float(np.abs(coef) @ design.usual_spread)  # a few far rows do not swamp the others
    if size <= _CANCELLING * usual or not usual:
        return 0.0
    hinge = problem.shape.family == HINGE
    residual = loss / problem.shape.cap if hinge else math.sqrt(2 * loss)
    residual = max(min(residual, usual), math.sqrt(NEGLIGIBLE) * usual)
    share = EPS * size / residual
    if terms.matrix is not None:
        penalty = EPS * problem.alpha * float(np.abs(coef) @ np.abs(terms.matrix) @ np.abs(coef))
        share = max(share, penalty / (residual * (problem.shape.cap if hinge else residual)))
    return share


def gap_unit(design: Design, shape: Shape, objective: float) -> float:
    """What a gap is relative to: the objective, unless that is negligible."""
    return max(objective, NEGLIGIBLE * _null_objective(design, shape, objective), TINY)


def _null_objective(design: Design, shape: Shape, objective: float) -> float:
    """The intercept-only objective; or zero, where a bound shows that it cannot matter."""
    variance = design.margins.y_variance
    if shape == SQUARED:
        return variance / 2
    steepest = max(-shape.a, shape.a, shape.b)
    most = steepest * (math.sqrt(variance) if shape.family == HINGE else variance / 2)
    if objective >= NEGLIGIBLE * most:
        return 0.0
    y, ones = design.y - design.y_shift, np.ones(design.n)

    def mean_loss(level: float) -> float:
        return pointwise.along(shape, y, ones, level, design.weights)[0] / design.total

    if not design.fit_intercept:
        return mean_loss(0.0)
    if objective >= NEGLIGIBLE * mean_loss(0.0):
        return 0.0
    ends = y.min(), y.max()
    best = minimize_scalar(mean_loss, bounds=ends, options={"xatol": 1e-6 * math.sqrt(variance)})
    return min(float(best.fun), mean_loss(0.0))


def _dependent_excess(
    space: ColumnSpace, pull: Array, excess: Array, uncharged: Mask, spread: Array
) -> Array:
    """What projecting `excess` off the independent columns takes from the pulls on the others.

    An uncharged column loses all of its pull, unless it is made of columns that keep some.
    """
    basic, dependent = space.independent, space.dependent
    kept = (pull - excess)[basic]
    largest = np.abs(kept / space.scale).max(initial=0)
    cleared = np.abs(kept @ space.dependence) <= _DEPENDENCE_ROUNDING * largest * spread[dependent]
    follows = excess[basic] @ space.dependence
    return np.where(uncharged[dependent] & cleared, pull[dependent], follows)


@dataclass(slots=True)
class _Projection:
    """What is known of the duals once their part along some columns is taken out."""

    stacked: bool
    pull: Array
    doubt: float
    """The root mean square of the part taken out."""
    settled: Mask | None
    """The columns whose pull is that of the new duals. The others' is within `doubt` spreads."""
    part: Design
    coefs: Callable[[], Array] | None
    """Finds the coefficients on `part` whose fitted values were taken out."""


class _Gap:
    """Bounds on the objective's distance from its minimum, cheapest first."""

    def __init__(self, problem: Problem, point: Point, violations: Array, goal: float) -> None:
        design, shape = problem.design, problem.shape
        least_weight = 1.0 if design.weights is None else float(design.weights.min())
        self.peak = math.sqrt(design.total / max(least_weight, TINY))
        """The most that one row's value can be, in root mean squares."""
        if shape.family == QUADRATIC and shape.has_threshold:
            # A lower threshold that no residual reaches leaves the loss here as it is, and raises
            # it nowhere, so its bound holds too; and it is far tighter.
            clear = max(2 * self.peak * point.evidence.dual_size / shape.a, TINY)
            problem = problem.at(problem.alpha, shape._replace(c=min(shape.c, clear)))
        self.problem, self.violations, self.goal = problem, violations, goal
        self.theta, self.evidence, self.residuals = point.theta, point.evidence, point.residuals

    def least(self, space: ColumnSpace | None) -> float | None:
        problem = self.problem
        design, terms, coef = problem.design, problem.terms, self.theta[:-1]
        if space is not None:
            return self._bound(self._project(np.arange(design.p), True, space))
        columns = self._unpinned(terms.free_columns)
        if min(len(columns), design.n) > _MOST_PROJECTED:
            return None
        gap = self._bound(self._project(columns, terms.matrix is not None))
        # Where the penalty on a column is weak, shrinking costs much and projecting little.
        if gap > self.goal and (terms.has_l1 or terms.has_l2):
            columns = self._unpinned(
                np.flatnonzero((coef != 0) | (terms.l1 == 0) | self._doubtful())
            )
            if len(columns) <= _MOST_PROJECTED:
                gap = min(gap, self._bound(self._project(columns, True)))
        if gap > self.goal and terms.bounded and len(columns) <= _MOST_PROJECTED:
            gap = min(gap, self._bound(self._project_off_few()))
        return gap

    def _doubtful(self) -> Mask:
        """The columns whose penalty a tiny change in the duals would overcome."""
        problem, evidence = self.problem, self.evidence
        margin = _TINY_CHANGE * evidence.dual_size * problem.design.spread
        return np.abs(evidence.pull) + margin > problem.alpha * problem.terms.l1

    def _unpinned(self, columns: Index) -> Index:
        """Those of the columns that are not clearly pressed against a bound."""
        problem = self.problem
        if not (problem.terms.bounded and len(columns)):
            return columns
        coef, terms = self.theta[:-1], problem.terms
        pull = self.evidence.pull - problem.alpha * terms.quadratic_gradient(coef)
        margin = (
            1e-11
            * problem.design.spread
            * (self.evidence.dual_size + problem.design.size(self.theta))
        )
        pinned = ((coef <= terms.lower) & (pull < -margin)) | (
            (coef >= terms.upper) & (pull > margin)
        )
        return columns[~pinned[columns]]

    def _project(
        self, columns: Index, stacked: bool, space: ColumnSpace | None = None, noise: float = 0.0
    ) -> _Projection:
        """The duals less their part along `columns`. If `stacked`, quadratic terms count as further
        rows of X. A pull within `noise` spreads of its due needs no projecting."""
        problem, evidence, coef = self.problem, self.evidence, self.theta[:-1]
        design, terms = problem.design, problem.terms
        stacked = stacked and terms.curved and problem.alpha > 0
        pull = evidence.pull - stacked * problem.alpha * terms.quadratic_gradient(coef)
        projection = _Projection(stacked, pull, abs(evidence.level_pull), None, design, None)
        if len(columns):
            if space is None:
                projection.part, space = self._space(columns, stacked)
            uncharged = terms.l1[columns] == 0
            excess = np.where(uncharged, pull[columns], self.violations[columns])
            if noise:
                rounding = excess.clip(*np.outer((-noise, noise), design.spread[columns]))
                excess -= rounding
                pull[columns] -= rounding
            whitened = space.whiten(excess)
            projection.doubt = math.sqrt(projection.doubt**2 + whitened @ whitened)
            excess[space.dependent] = _dependent_excess(
                space, pull[columns], excess, uncharged, design.spread[columns]
            )
            pull[columns] -= excess
            projection.settled = np.zeros(design.p, dtype=bool)
            projection.settled[columns] = True
            projection.coefs = partial(space.solve, excess)
        if not (stacked or design.spread.all()):
            pull[design.spread == 0] = 0
        return projection

    def _project_off_few(self) -> _Projection:
        """Project off the columns between their bounds, and find what that does to the others.

        Among nearly collinear columns many are held at a bound by a very faint pull. Projecting off
        those too would magnify rounding, and bounding their change would let them go.
        """
        problem, coef = self.problem, self.theta[:-1]
        design, terms = problem.design, problem.terms
        held = (coef <= terms.lower) | (coef >= terms.upper) | ((coef == 0) & (terms.l1 > 0))
        # A pull this faint is the work of the column's own rounding.
        noise = column_noise(design) * self.evidence.dual_size
        arithmetic = ROUNDING * self.evidence.dual_size
        for _ in range(_MOST_RELEASES):
            projection = self._project(np.flatnonzero(~held), True, None, arithmetic)
            step = np.zeros(design.p)
            if projection.coefs is not None:
                step[~held] = projection.coefs()
            change = design.centred(design.correlate(design.multiply(design.theta(step, 0.0))))
            change += problem.alpha * (
                terms.l2 * step if terms.matrix is None else terms.matrix @ step
            )
            projection.pull[held] -= change[held]
            projection.settled = np.ones(design.p, dtype=bool)
            gradient = problem.alpha * terms.l2 * coef
            excess = problem.separable.violations(problem.alpha, coef, projection.pull + gradient)[
                0
            ]
            faint = held & (np.abs(excess) <= noise)
            projection.pull[faint] -= excess[faint]
            if (faint == held).all():
                break
            held = faint
        return projection

    def _bound(self, projection: _Projection) -> float:
        """The gap at the projected duals, shrunk until they are feasible."""
        problem, evidence, coef = self.problem, self.evidence, self.theta[:-1]
        design, terms, alpha = problem.design, problem.terms, problem.alpha
        stacked, pull, doubt = projection.stacked, projection.pull, projection.doubt
        separable, root_size, settled = problem.separable, 0.0, projection.settled
        if stacked:
            offset = coef if terms.center is None else coef - terms.center
            root_size = math.sqrt(max(alpha * float(terms.quadratic_gradient(coef) @ offset), 0))
            diagonal = terms.l2 if terms.matrix is None else terms.matrix.diagonal()
            spread = np.sqrt(design.spread**2 + alpha * diagonal)
            separable = Separable(terms.l1, 0 * terms.l2, terms.lower, terms.upper, spread)

        def penalty_gap(excess_dual: float) -> tuple[float, float]:
            """The shrinking factor and the gap, if no dual is more than this beyond the cap."""
            limit = 1 / (1 + excess_dual / problem.shape.cap)
            shrink, gap = separable.dual_gap(alpha, coef, pull, doubt, settled, limit)
            return shrink, gap + stacked * ((1 - shrink) * root_size + doubt) ** 2 / 2

        def total(largest: float) -> float:
            """`largest` bounds the projection's change to any one dual."""
            shrink, gap = penalty_gap(largest)
            return gap + self._loss_gap(shrink, doubt, largest)

        if problem.shape.cap == math.inf:
            return total(0.0)
        if (gap := total(doubt * self.peak)) <= self.goal / 10:
            return gap
        change = np.full(1, evidence.level_pull)
        if projection.coefs is not None:
            part = projection.part
            change = change + part.multiply(part.theta(projection.coefs(), 0.0))
        gap = total(float(np.abs(change).max()))
        if (
            gap > self.goal / 10
            and problem.shape.family == QUADRATIC
            and self.residuals is not None
        ):
            gap = min(gap, self._row_by_row(self.residuals, change, penalty_gap))
        return gap

    def _row_by_row(
        self, residuals: Array, change: Array, penalty_gap: Callable[[float], tuple[float, float]]
    ) -> float:
        """For Huber's loss. The rows whose duals change most are far out in X, and so lie near the
        fit, where a change costs only its square."""
        cap = self.problem.shape.cap
        duals = residuals.clip(-cap, cap)
        shrink, gap = penalty_gap(max(float(np.abs(duals - change).max()) - cap, 0))
        drop = (1 - shrink) * duals + shrink * change
        return gap + float(self.problem.design.average(drop * (residuals - duals + drop / 2)))

    def _space(self, columns: Index, stacked: bool) -> tuple[Design, ColumnSpace]:
        problem, key = self.problem, columns.tobytes()
        if problem.memo.get("projected", (None,))[0] != key:
            whole = len(columns) == problem.design.p
            part = problem if whole else problem.select(columns)
            if problem.terms.bounded:  # or else the terms have no flat direction left
                part = part.with_(part.design, with_least_norm(part.design, part.terms))
            problem.memo["projected"] = key, part
        part = problem.memo["projected"][1]
        terms = part.terms if stacked else None
        return part.design, column_space(part.design, terms, problem.alpha, EPS)

    def _loss_gap(self, shrink: float, doubt: float, largest: float) -> float:
        """The mean Fenchel-Young gap of the loss at shrink * (duals - projection)."""
        shape, evidence = self.problem.shape, self.evidence
        if shape.cap == math.inf:
            moved = (1 - shrink) * evidence.dual_size + shrink * doubt
            return moved * moved / (2 * min(shape.a, shape.b))
        # The gap is convex in the dual, and the new one is a mixture of the old one and of
        # -projection * shrink / (1 - shrink), which lies within the caps.
        if shape.family == QUADRATIC:
            inner = min(shape.c, math.sqrt(2 * evidence.loss))
            lost = max(1 - shrink, largest / (largest + shape.cap), TINY)
            rest = (
                doubt * inner + 2 * largest * evidence.loss / shape.c + doubt * doubt / (2 * lost)
            )
        else:
            rest = 2 * doubt * shape.c + largest * evidence.loss / shape.cap
        return evidence.slack + (1 - shrink) * evidence.loss + rest
