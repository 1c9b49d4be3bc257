"""A structured penalty with the squared, Huber or expectile loss, down a grid of alphas.

A batch of alphas is solved on a working set of the groups that are in use or about to be. One
product with X then checks all the others for the whole batch, and the path goes on from the first
alpha that fails. A group's *threshold* is the alpha below which it would enter; their trend chooses
the next set.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._certify.batch import States, certify_batch
from ..._certify.first_order import SquaredStates, squared_states, states_from_residuals
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._certify.tasks import certify_tasks
from ..._kernels import Array, Index
from ..._numerics.order_statistics import largest
from ..._numerics.skinny import products
from ..._problem.loss import SQUARED
from ..._problem.problem import Problem, embed
from ..._problem.structured import Structured
from ..lasso.screening import Screen
from .dual import DualNewton
from .losses import best_offset, minimise_loss
from .quadratic import LANES, Quadratic
from .screening import GroupScreen
from .working_set import WorkingSet

_METHOD = "block descent"
_BATCH, _MOST_RESIDUALS = 16, 1 << 22
# A working set has spare groups: of about so many columns, or this share of those in use.
_SPARE_COLUMNS, _SPARE_SHARE = 100, 0.06
# A concave path jumps, and its thresholds with it. It takes a larger share, and trusts only so much
# of their trend. A group that is held already counts as this much nearer to entering, which spares
# reading others.
_CONCAVE_SHARE, _CONCAVE_TREND, _HELD = 2, 0.4, 1.15
# While more groups want to enter than may, fits are only made to this `tol`.
_ROUGH_TOL = 0.03
# A fit that is not certified is solved again, so much more tightly, so many times.
_TIGHTENING, _RETRIES = 0.03, 2
# Groups are dropped from the working set for so many rounds at one alpha, which rules out a cycle.
_FORGETFUL_ROUNDS = 12


@dataclass
class _Batch:
    """Fits, and what one pass has found of them. Rows go by the alpha, and then by the task."""

    alphas: Array
    columns: Index
    thetas: Array
    """On those columns alone."""
    residuals: Array | None
    states: SquaredStates | States
    thresholds: Array

    def rows(self, first: int, last: int | None = None) -> slice:
        tasks = len(self.thetas) // len(self.alphas)
        return slice(first * tasks, (first + 1 if last is None else last) * tasks)

    def thetas_on(self, columns: Index) -> Array:
        places = np.full(self.states.neg_gradients.shape[1] + 1, -1)
        places[self.columns], places[-1] = np.arange(len(self.columns)), len(self.columns)
        own = places[np.append(columns, -1)]
        return np.where(own < 0, 0.0, self.thetas.take(own, axis=1))


def structured_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """With several tasks, it yields the fits of all of them for one alpha at a time."""
    alphas = np.ascontiguousarray(alphas if alphas.ndim == 1 else alphas[:, 0])
    path, done = _Path(problem, start), 0
    while done < len(alphas):
        if (fits := path.advance(alphas[done:])) is not None:
            done += len(fits) // path.penalty.tasks
            yield fits


class _Path:
    """It stands at the fit `here` of the `last` batch, whose later ones have failed."""

    def __init__(self, problem: Problem, start: Array | None) -> None:
        assert isinstance(problem.regularizer, Structured)
        self.problem, self.design, self.penalty = problem, problem.design, problem.regularizer
        self.set, design = WorkingSet(problem), problem.design
        coefs = np.zeros((self.penalty.tasks, design.p))
        coefs[:] = 0 if start is None else start[..., :-1]
        thetas = design.coordinates.theta(coefs * (design.column_std > 0))
        if problem.loss != SQUARED and design.fit_intercept:
            thetas[:, -1] += best_offset(problem, design.residuals(thetas[0]))
        self.last = self._measured(np.full(1, np.nan), np.arange(design.p), thetas, None)
        self.groups = np.zeros(len(self.penalty.weights), dtype=bool)
        self.here, self.rounds, self.retries, self.size = 0, 0, 0, _BATCH
        self.dual = DualNewton()
        self.screen = _screen_for(problem, self.penalty)

    def advance(self, alphas: Array) -> Fits | None:
        """One round, which finishes none or some of the first alphas."""
        if self.screen is not None and len(alphas) > 2 * _BATCH and not self.design.has_gram:
            self.screen.expect_passes()
        self.rounds += 1
        alphas = alphas[: self._batch_size(len(alphas))]
        is_last = self.rounds >= self.problem.max_iter
        is_rough = self._choose(alphas) and not is_last
        tol = _ROUGH_TOL if is_rough else self.problem.tol * _TIGHTENING**self.retries
        alphas = alphas[:1] if is_rough else alphas
        solve = self._solve_squared if self.problem.loss == SQUARED else self._solve_other
        thetas, residuals, counts = solve(alphas, tol)
        alphas = alphas[: len(counts)]
        self.last, self.here = self._measured(alphas, self.set.columns, thetas, residuals), 0
        counts[0] = max(counts[0], self.rounds)
        wanting = ((self.last.thresholds > alphas[:, None]) & ~self.groups).any(axis=1)
        good = 0 if is_rough else int(np.argmax(np.append(wanting, True)))
        self.size = min(2 * self.size, _BATCH) if good == len(alphas) else good + 2
        if not (good or is_last):
            return None
        fits = self._certified(good, counts)
        good = fits.n_certified() // self.penalty.tasks
        if not good and self.retries < _RETRIES and counts[0] < self.problem.max_iter:
            self.retries += 1
            return None
        self.here, self.rounds, self.retries = max(good - 1, 0), 0, 0
        return fits.head((self.here + 1) * self.penalty.tasks)

    def _batch_size(self, left: int) -> int:
        """What follows a failure is mostly thrown away, so failures shorten the batches. A short
        last one would cost nearly as much as a whole one, and joins the one before."""
        if self.penalty.tasks > 1 or self.rounds > 3 or self.retries:
            return 1
        abreast = left if left <= 3 * LANES else 2 * LANES
        size = abreast if self.set.is_abreast else self.size
        return size if self.design.has_gram else min(size, _MOST_RESIDUALS // self.design.n + 1)

    def _choose(self, alphas: Array) -> bool:
        """Load the groups for these alphas. Returns whether the first wants more than it gets."""
        last, penalty = self.last, self.penalty
        needed = penalty.free_groups | (self.groups & (self.rounds > _FORGETFUL_ROUNDS))
        # The dual steps start on a line through two fits, so they need the columns of both.
        first = last.rows(max(self.here - 1, 0) if self.set.suits_dual else self.here).start
        needed[penalty.labels[last.columns[last.thetas[first:, :-1].any(axis=0)]]] = True
        now, scores = last.thresholds[self.here] / alphas[0], self._scores(alphas)
        scores[needed], now[needed] = 0, 0
        count = int(np.count_nonzero(needed))
        share = _SPARE_SHARE if penalty.is_convex else _CONCAVE_SHARE
        spare = max(-(-_SPARE_COLUMNS * len(needed) // self.design.p), int(share * count))
        most = max(count, spare)
        count += min(int(np.count_nonzero(scores > 1)), most) + spare
        if not penalty.is_convex:
            scores[self.groups] *= _HELD
        scores[needed], self.groups[:] = np.inf, False
        self.groups[largest(scores, count)] = True
        self.set.choose(np.flatnonzero(self.groups[penalty.labels]), len(alphas))
        return bool(np.count_nonzero(now > 1) > most + spare)

    def _scores(self, alphas: Array) -> Array:
        """For each group, the most that its threshold is expected to be of one of these alphas."""
        last, is_convex = self.last, self.penalty.is_convex
        ahead, nearest, earlier = last.thresholds[-1], alphas[0], max(len(last.alphas) - 3, 0)
        if (step := last.alphas[earlier] - last.alphas[-1]) > 0:
            steps = (last.alphas[-1] - alphas[-1]) / step * (1 if is_convex else _CONCAVE_TREND)
            ahead = ahead + (ahead - last.thresholds[earlier]) * steps
            nearest = last.alphas[self.here] if is_convex else nearest  # no jump to allow for
        scores: Array = np.maximum(last.thresholds[self.here] / nearest, ahead / alphas[-1])
        for k in range(self.here + 1, len(last.alphas) - 1, 2):
            np.maximum(scores, last.thresholds[k] / last.alphas[k], out=scores)
        return scores

    def _solve_other(self, alphas: Array, tol: float) -> tuple[Array, Array | None, list[int]]:
        """The thetas on the working set, their residuals if at hand, and their iterations."""
        found = [(self.last.thetas_on(self.set.columns)[self.here], 0)]
        for alpha in alphas.tolist():
            found.append(minimise_loss(self.set, alpha, found[-1][0], tol))
        thetas = np.array([theta for theta, _ in found[1:]])
        return thetas, self.set.part.residuals(thetas), [count for _, count in found[1:]]

    def _solve_squared(self, alphas: Array, tol: float) -> tuple[Array, Array | None, list[int]]:
        last, own, moments = self.last, self.set, self.design.moments
        assert isinstance(last.states, SquaredStates)
        rows, known = last.rows(self.here), last.thetas_on(own.columns)[:, :-1]
        gradients = last.states.neg_gradients.take(own.columns, axis=1)
        if self.screen and last.residuals is not None and own.held and own.held.dense:
            new = slice(own.held.kept, None)  # whose gradients may only have been sketched
            gradients[:, new] = products(last.residuals * own.held.roots, own.held.matrix.T[new])
        base, gradient = known[rows].copy(), gradients[rows]
        fall = alphas[-1] / np.fmax(last.alphas[self.here], alphas[0])
        tolerances = own.tolerances(alphas[-1], fall * last.states.squares[rows].mean() ** 0.5, tol)
        model = Quadratic(own.hessian(), base, gradient, tolerances, self.problem.max_iter)
        if own.is_abreast or own.suits_dual:
            lines, nearest = _lines(last.alphas, alphas)
            starts = (lines @ known)[:, None]
            found = own.suits_dual and self.dual.minimise(model, alphas, starts, lines @ gradients)
            coefs, counts = found or model.abreast(alphas, starts * (known[nearest, None] != 0))
        else:
            coefs, counts = model.in_turn(alphas)
        offsets = moments.y_mean - coefs @ moments.mean[own.columns]
        thetas = np.column_stack([coefs.reshape(offsets.size, -1), offsets.ravel()])
        return thetas, own.residuals(coefs), counts

    def _measured(
        self, alphas: Array, columns: Index, thetas: Array, residuals: Array | None
    ) -> _Batch:
        problem, design = self.problem, self.design
        states: SquaredStates | States
        if problem.loss != SQUARED:
            states = States.of(
                problem, design.residuals(thetas) if residuals is None else residuals
            )
        elif not thetas[:, :-1].any():
            squares = np.tile(design.moments.y_variance, len(alphas))
            states = SquaredStates(
                squares, np.tile(design.moments.cross, (len(alphas), 1)), 0 * squares
            )
        elif residuals is None:
            states = squared_states(design, embed(thetas, columns, design.p))
        elif self.screen is None or self.rounds >= problem.max_iter:
            states = states_from_residuals(design, residuals)
        else:
            states = self.screen.state(alphas, residuals, self.set.held)
        if not design.column_std.all():
            states.neg_gradients *= design.column_std > 0
        gradients = np.ascontiguousarray(states.neg_gradients).reshape(len(alphas), -1, design.p)
        thresholds = self.penalty.compiled.thresholds(gradients)
        return _Batch(alphas, columns, thetas, residuals, states, thresholds)

    def _certified(self, good: int, n_iter: list[int]) -> Fits:
        """The fits of the last batch that no other group wants to enter; or else its first."""
        last, count = self.last, max(good, 1)
        columns = np.sort(last.columns) if good else np.arange(self.design.p)
        rows = last.rows(0, count)
        own = self.problem, _METHOD, last.alphas[:count], last.thetas_on(columns)[rows]
        if isinstance(last.states, States):
            states = last.states.select(np.arange(count))
            return certify_batch(*own, states, np.array(n_iter[:count]), columns)
        certify = certify_tasks if self.penalty.tasks > 1 else certify_squared
        return certify(*own, last.states.select(rows), n_iter[:count], columns)


def _screen_for(problem: Problem, penalty: Structured) -> Screen | None:
    if problem.loss != SQUARED or penalty.tasks > 1:
        return None
    return GroupScreen(problem, penalty) if penalty.is_convex else Screen(problem, penalty.units)


def _lines(known: Array, alphas: Array) -> tuple[Array, Index]:
    """What takes values at the `known` alphas to those on straight lines at these; and for each,
    the later of the two that its line goes through."""
    later = np.searchsorted(-known, -alphas).clip(1).clip(max=len(known) - 1)
    steps, each = known[later - 1] - known[later], np.eye(len(known))
    shares = np.divide(known[later] - alphas, steps, out=0 * alphas, where=steps > 0)
    return each[later] + shares.clip(-1, _BATCH)[:, None] * (each[later] - each[later - 1]), later
