"""Absolute, quantile and ε-insensitive losses with any penalty, solved exactly.

Duplicate rows are merged, and a pilot gets near the optimum. Each round then keeps a sample of the
rows, mostly those near a kink, and with an L1 term or bounds a working set of the columns. The
other rows collapse into one linear term, and the simplex method solves what is left, from the last
round's vertex. That is the optimum once no collapsed row has changed side and no other column wants
to enter. A path goes on from there. After Portnoy and Koenker (1997), "The Gaussian hare and the
Laplacian tortoise".
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._certify.certify import certify
from ..._certify.first_order import Point
from ..._certify.fits import Fit
from ..._data.memory import require_memory
from ..._kernels import Array, Index
from ..._problem.problem import Problem, embed
from .. import costs
from ..start import cold_start
from ..working_set import choose_columns, outside_violations
from .duplicates import merge_duplicates
from .kept_rows import KeptFit
from .pilot import is_off_centre, n_near_kinks, smoothed_pilot
from .position import Position
from .sampling import Sampler, leaves_out

# A pilot pays if this many times `n_near_kinks` rows would otherwise change side.
_FAR = 4
# After this many rounds that fail on the rows, each keeps this many times more than the last.
_PATIENCE, _GROWTH = 4, 1.4
# A step is cut short if it takes this share of the certain hinges' number past its best point.
_OVERSHOOT = 0.25
# A working set with this share of the columns saves nothing.
_MOST_COLUMNS = 0.8
_MOST_RESTARTS = 3


def solve_hinges(problem: Problem, start: Array | None) -> Point:
    """The exact optimum and its duals, from the theta `start` if one is given."""
    merged = merge_duplicates(problem)
    return merged.expanded(_Descent(merged.problem, start).optimum(problem.alpha))


def hinge_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fit]:
    """The fits for some alphas, each from the vertex of the last."""
    merged = merge_duplicates(problem.at(float(alphas[0])))
    descent = _Descent(merged.problem, start)
    for alpha in alphas.tolist():
        yield certify(problem, merged.expanded(descent.optimum(alpha)))


class _Descent:
    """The rounds. The `position` stays behind the `last` optimum until another is asked for."""

    def __init__(self, problem: Problem, start: Array | None) -> None:
        design, regularizer = problem.design, problem.separable
        self.problem, self.design = problem, design
        self.last: KeptFit | None = None
        sticky = regularizer.is_nonsmooth and regularizer.quadratic.is_diagonal
        self.has_working_set = sticky and design.p > costs.FEW_COLUMNS
        self.may_pilot = not self.has_working_set and leaves_out(n_near_kinks(problem), design.n)
        theta = np.zeros(design.p + 1) if start is None else start.copy()
        theta[:-1] = regularizer.clip(theta[:-1])
        if not self.has_working_set:
            advice = "an L1 penalty would keep it to a working set"
            require_memory(design.storage, design.p, design.p, advice)
            theta = cold_start(problem, problem.hinge.quantile) if start is None else theta

        self.piloted = self.may_pilot and (start is None or is_off_centre(problem, theta))
        if self.piloted:
            theta = smoothed_pilot(problem, theta, cold=start is None)
        self.position = Position(problem, theta)
        if start is not None and not self.piloted:
            self.position.find_basis()
        self.sampler = Sampler(design)

    def optimum(self, alpha: float) -> Point:
        """The optimum at alpha. Its duals are good until the next is asked for."""
        self.problem = self.problem.at(alpha)
        self._resume()
        failures = restarts = rounds = 0
        while True:
            rounds += 1
            fit = self._round(_GROWTH ** min(max(failures - _PATIENCE, 0), 100))
            self.last, is_final = fit, rounds >= self.problem.max_iter
            if not (fit.is_exact() or is_final):
                self._follow(fit)
                failures += 1
                continue

            point, strays = self._checked(fit, rounds)
            entering = len(fit.columns) < self.design.p and bool(
                len(outside_violations(self.problem, point.theta, point.state, fit.columns))
            )
            # Jitter that stays in the basis may be too much beside a tiny objective.
            jittery = not restarts and self._has_slack(point)
            if is_final or not (entering or len(strays) or jittery):
                return point
            duals, self.last = self.position.duals[strays], None
            self._follow(fit)
            failures += len(strays) > 0
            # If the gaps deny that the strays have changed side, they carry too much rounding from
            # a start that was far off.
            if not entering and np.array_equal(duals, self.position.duals[strays]):
                if restarts == _MOST_RESTARTS:
                    return point
                restarts += 1
                self.position = Position(self.problem, point.theta.copy(), self.position.basis)

    def _resume(self) -> None:
        """Go on from the last optimum, by a pilot if the next is far from there."""
        if self.last is not None:
            self._follow(self.last)
            self.sampler.forget()
        if self.may_pilot and not self.piloted:
            crossing = self._crossing(np.arange(self.design.p))
            if crossing > _FAR * n_near_kinks(self.problem):
                theta = smoothed_pilot(self.problem, self.position.theta, cold=False)
                self.position = Position(self.problem, theta)
        self.piloted = False

    def _round(self, growth: float) -> KeptFit:
        """The optimum on a working set and a sample, `growth` times as large as usual."""
        problem, design, position = self.problem, self.design, self.position
        columns = self._columns()
        require_memory(design.storage, len(columns), len(columns))
        part = problem if len(columns) == design.p else problem.select(columns)
        count, crossing = int(growth * n_near_kinks(part)), 0.0
        if leaves_out(count, position.gaps.size):
            # A sample cannot make up for duals that are wrong on the whole.
            if design.fit_intercept and position.rows_to_cancel(position.neg_gradient[-1]) > count:
                position.centre()
            crossing = self._crossing(columns)
        fit = KeptFit(part, columns, position, self.sampler.draw(position, count, crossing))
        position.set_duals(fit.rows, fit.duals())
        return fit

    def _columns(self) -> Index:
        """The columns that the next round may move."""
        design, position = self.design, self.position
        if self.has_working_set:
            neg_gradient = design.coordinates.centred(position.neg_gradient)
            support = np.flatnonzero(position.theta[:-1])
            columns = choose_columns(self.problem, neg_gradient, support)
            if len(columns) < _MOST_COLUMNS * design.p:
                return columns
        return np.arange(design.p)

    def _crossing(self, columns: Index) -> float:
        """About how many rows must change side to meet the optimality conditions of some columns,
        were those uncorrelated."""
        problem, design, position = self.problem, self.design, self.position
        neg_gradient, coef = design.coordinates.centred(position.neg_gradient), position.theta[:-1]
        found = problem.separable.violations(problem.alpha, coef, neg_gradient, design.column_std)
        squares = found.each[columns] ** 2 @ design.coordinates.metric()[columns]
        squares += design.fit_intercept * position.neg_gradient[-1] ** 2
        return position.rows_to_cancel(math.sqrt(squares))

    def _checked(self, fit: KeptFit, rounds: int) -> tuple[Point, Index]:
        """A round's optimum as a candidate for all rows, and the rows that it has on the wrong
        side. One pass finds the residuals, from y."""
        if (theta := fit.polished()) is None:
            theta = fit.theta[np.append(fit.columns, -1)]
        theta[:-1] = fit.problem.separable.clip(theta[:-1])
        residuals = fit.problem.design.residuals(theta)
        theta = embed(theta, fit.columns, self.design.p)
        state, strays = self.position.check(theta, residuals)
        duals = self.position.duals
        point = Point(theta, state, "simplex", rounds, self.problem.loss, self.problem.alpha, duals)
        point.residuals = residuals
        return point, strays

    def _has_slack(self, point: Point) -> bool:
        """Whether rows that should be on their kinks add enough to the objective to matter."""
        regularizer, state = self.problem.separable, point.state
        if not regularizer.has_quadratic:
            return False
        objective = state.loss + regularizer.value(point.alpha, point.theta[:-1])
        return state.slack > 0.1 * self.problem.tol * objective

    def _follow(self, fit: KeptFit) -> None:
        """Go to a round's optimum, or as far towards it as the rows that it left out allow."""
        position, sample, share = self.position, fit.sample, 1.0
        if fit.program.is_sample:
            moves = fit.moves()
            crossed, shares, jumps = position.crossings(moves)
            surprises = crossed[~sample.is_certain_of(crossed)]
            self.sampler.observe(moves, surprises, sample.nearest)
            if len(surprises) > _OVERSHOOT * sample.nearest:
                best = fit.line().with_kinks(shares, jumps).minimiser()
                if np.count_nonzero(shares > best) > _OVERSHOOT * sample.nearest:
                    share = best
            position.gaps -= share * moves
        if share == 1:
            position.theta, position.basis = fit.theta, sample.hinges[fit.basis]
            position.gaps.put(sample.hinges, fit.gaps)
        else:
            position.theta = position.theta + share * (fit.theta - position.theta)
            position.basis = np.intersect1d(position.basis, sample.hinges[fit.basis])
        if fit.program.is_sample:
            position.change_sides()
            if fit.ray.any():
                self.sampler.block(position, fit.ray, sample.nearest)
