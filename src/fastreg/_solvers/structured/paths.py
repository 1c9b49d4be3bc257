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
from ..._kernels import Array, Mask
from ..._numerics.order_statistics import largest
from ..._problem.loss import SQUARED
from ..._problem.problem import Problem, embed
from ..._problem.structured import Structured
from ..lasso.screening import Screen
from .quadratic import LANES, Quadratic
from .working_set import WorkingSet

_METHOD = "block descent"
_BATCH, _MOST_RESIDUALS = 16, 1 << 22
# A working set has spare groups: of about so many columns, or this share of those in use.
_SPARE_COLUMNS, _SPARE_SHARE = 100, 0.03
# A concave path jumps, and its thresholds with it.
_CONCAVE_SHARE = 2
# A group that is held already counts as this much nearer to entering, which spares reading others.
_HELD = 1.15
# While more groups want to enter than may, fits are only made to this `tol`.
_ROUGH_TOL = 0.03
# A fit that is not certified is solved again, so much more tightly, so many times.
_TIGHTENING, _RETRIES = 0.03, 2
# Groups are dropped from the working set for so many rounds at one alpha, which rules out a cycle.
_FORGETFUL_ROUNDS = 12


@dataclass
class _Batch:
    """Fits on all columns, and what one pass has found of them. Rows are by alpha, then by task."""

    alphas: Array
    thetas: Array
    states: SquaredStates | States
    thresholds: Array

    def rows(self, first: int, last: int | None = None) -> slice:
        tasks = len(self.thetas) // len(self.alphas)
        return slice(first * tasks, (first + 1 if last is None else last) * tasks)

    def dual_rms(self, k: int) -> float:
        if isinstance(self.states, States):
            return float(self.states.dual_rms[k])
        return float(self.states.squares[self.rows(k)].mean()) ** 0.5


def structured_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """With several tasks, it yields the fits of all of them for one alpha at a time."""
    alphas = np.ascontiguousarray(alphas if alphas.ndim == 1 else alphas[:, 0])
    path, done = _Path(problem, start), 0
    while done < len(alphas):
        for fits in path.advance(alphas[done:]):
            done += len(fits) // path.penalty.tasks
            yield fits


class _Path:
    """It stands at the fit `here` of the `last` batch, whose later ones have failed."""

    def __init__(self, problem: Problem, start: Array | None) -> None:
        assert isinstance(problem.regularizer, Structured)
        self.problem, self.design, self.penalty = problem, problem.design, problem.regularizer
        self.set, tasks = WorkingSet(problem), self.penalty.tasks
        coefs = np.zeros((tasks, self.design.p)) if start is None else np.atleast_2d(start)[:, :-1]
        thetas = self.design.coordinates.theta(coefs * (self.design.column_std > 0))
        if problem.loss != SQUARED and self.design.fit_intercept:
            thetas[:, -1] += np.median(self.design.residuals(thetas[0]))
        self.last, self.here = self._measured(np.full(1, np.nan), thetas, None), 0
        self.groups: Mask = np.zeros(len(self.penalty.weights), dtype=bool)
        self.rounds = self.retries = 0
        self.size = _BATCH
        self.screen = None if self.penalty.is_convex else Screen(problem, self.penalty.units)

    def _measured(self, alphas: Array, thetas: Array, residuals: Array | None) -> _Batch:
        design, tasks = self.design, self.penalty.tasks
        states: SquaredStates | States
        if self.problem.loss != SQUARED:
            states = States.of(
                self.problem, residuals if residuals is not None else design.residuals(thetas)
            )
        elif not thetas[:, :-1].any():
            moments, count = design.moments, len(alphas)
            cross, squares = np.tile(moments.cross, (count, 1)), np.tile(moments.y_variance, count)
            states = SquaredStates(squares, cross, 0 * squares)
        elif residuals is None:
            states = squared_states(design, thetas)
        elif self.screen is None:
            states = states_from_residuals(design, residuals)
        else:
            held = self.set.held if self.rounds + 1 < self.problem.max_iter else None
            states = self.screen.state(alphas, residuals, held)
        if not design.column_std.all():
            states.neg_gradients *= design.column_std > 0
        gradients = np.ascontiguousarray(states.neg_gradients).reshape(-1, tasks, design.p)
        return _Batch(alphas, thetas, states, self.penalty.compiled.thresholds(gradients))

    def advance(self, alphas: Array) -> Iterator[Fits]:
        """One round, which certifies none or some of the first alphas."""
        if self.screen is not None and len(alphas) > 2 * _BATCH and not self.design.has_gram:
            self.screen.expect_passes()
        alphas = alphas[: self._batch_size()]
        is_rough = self._choose(alphas) and self.rounds + 1 < self.problem.max_iter
        tol = _ROUGH_TOL if is_rough else self.problem.tol * _TIGHTENING**self.retries
        alphas = alphas[:1] if is_rough else alphas
        self.last, counts = self._solved(alphas, tol)
        self.rounds += 1
        counts[0] = max(counts[0], self.rounds)
        wanting = (self.last.thresholds > alphas[:, None]) & ~self.groups
        good = 0 if is_rough else int(np.argmax(np.append(wanting.any(axis=1), True)))
        is_cut_short = not good and self.rounds >= self.problem.max_iter
        self.here, self.size = 0, min(2 * self.size, _BATCH) if good == len(alphas) else good + 2
        if good or is_cut_short:
            fits = self._certified(max(good, 1), counts, is_cut_short)
            good = fits.n_certified() // self.penalty.tasks
            if not good and self.retries < _RETRIES and counts[0] < self.problem.max_iter:
                self.retries += 1
                return
            good = max(good, 1)
            self.here, self.rounds, self.retries = good - 1, 0, 0
            yield fits.head(good * self.penalty.tasks)

    def _batch_size(self) -> int:
        """A concave path throws away what follows a failure, so it shortens its batches."""
        if self.penalty.tasks > 1 or self.rounds > 2 or self.retries:
            return 1
        size = 2 * LANES if self.set.is_abreast else _BATCH if self.penalty.is_convex else self.size
        return size if self.design.has_gram else min(size, _MOST_RESIDUALS // self.design.n + 1)

    def _choose(self, alphas: Array) -> bool:
        """Load the groups for these alphas. Returns whether the first wants more than it gets."""
        last, penalty = self.last, self.penalty
        coefs = last.thetas[last.rows(self.here).start :, :-1].any(axis=0)
        needed = (np.bincount(penalty.labels, coefs) > 0) | penalty.free_groups
        if self.rounds > _FORGETFUL_ROUNDS:
            needed |= self.groups
        now = last.thresholds[self.here] / alphas[0]
        earlier = max(len(last.alphas) - 3, 0)
        ahead = last.thresholds[-1]
        if last.alphas[earlier] > last.alphas[-1]:
            trend = (ahead - last.thresholds[earlier]) / (last.alphas[earlier] - last.alphas[-1])
            ahead = ahead + trend * (last.alphas[-1] - alphas[-1])
        scores = np.maximum(now, ahead / alphas[-1])
        if len(last.alphas) > 1:
            scores = np.maximum(
                scores, (last.thresholds / last.alphas[:, None])[self.here :].max(axis=0)
            )
        count = int(np.count_nonzero(needed))
        share = _SPARE_SHARE if penalty.is_convex else _CONCAVE_SHARE
        spare = max(-(-_SPARE_COLUMNS * len(needed) // self.design.p), int(share * count))
        entering, most = int(np.count_nonzero((scores > 1) & ~needed)), max(count, spare)
        count += min(entering, most) + spare
        is_rough = int(np.count_nonzero((now > 1) & ~needed)) > most + spare
        if not penalty.is_convex:
            scores[self.groups] *= _HELD
        self.groups = np.zeros(len(needed), dtype=bool)
        self.groups[largest(np.where(needed, np.inf, scores), count)] = True
        self.set.choose(np.flatnonzero(self.groups[penalty.labels]), len(alphas))
        return is_rough

    def _solved(self, alphas: Array, tol: float) -> tuple[_Batch, list[int]]:
        """The fits on the working set, and their iterations."""
        last, own, design, columns = self.last, self.set, self.design, self.set.columns
        rows, places = last.rows(self.here), np.append(columns, -1)
        if self.problem.loss != SQUARED:
            found = [(last.thetas[self.here, places], 0)]
            for alpha in alphas.tolist():
                found.append(own.minimise_loss(alpha, found[-1][0], tol))
            thetas = np.array([theta for theta, _ in found[1:]])
            residuals, counts = own.part.residuals(thetas), [count for _, count in found[1:]]
            return self._measured(alphas, embed(thetas, columns, design.p), residuals), counts
        dual_rms = (
            last.dual_rms(self.here) * alphas[-1] / np.fmax(last.alphas[self.here], alphas[0])
        )
        base = [each[rows].take(columns, 1) for each in (last.thetas, last.states.neg_gradients)]
        if self.screen is not None and own.held is not None and own.held.dense:
            base[1] = own.held.correlate(own.held.residual(base[0][0]))[None]  # it was sketched
        goal = own.tolerances(float(alphas[-1]), dual_rms, tol), self.problem.max_iter
        model = Quadratic(own.hessian(), base[0], base[1], *goal)
        if own.is_abreast:
            coefs, counts = model.abreast(alphas, self._starts(alphas)[:, None])
        else:
            coefs, counts = model.in_turn(alphas)
        whole = np.zeros((len(alphas) * self.penalty.tasks, design.p))
        whole[:, columns] = coefs.reshape(len(whole), -1)
        thetas = design.coordinates.theta(whole)
        return self._measured(alphas, thetas, own.residuals(coefs)), counts

    def _starts(self, alphas: Array) -> Array:
        """Coefficients on the working set, by straight lines through those of the last batch."""
        known, coefs = self.last.alphas, self.last.thetas.take(self.set.columns, 1)
        if len(known) == 1:
            return np.repeat(coefs, len(alphas), axis=0)
        later = np.searchsorted(-known, -alphas).clip(1, len(known) - 1)
        steps = known[later - 1] - known[later]
        shares = (known[later] - alphas) / np.where(steps > 0, steps, np.inf)
        starts = coefs[later] + shares.clip(-1, _BATCH)[:, None] * (coefs[later] - coefs[later - 1])
        return np.where(coefs[later] != 0, starts, 0.0)

    def _certified(self, count: int, n_iter: list[int], on_all_columns: bool) -> Fits:
        """The first so many fits of the last batch."""
        last, rows = self.last, self.last.rows(0, count)
        columns = np.arange(self.design.p) if on_all_columns else np.sort(self.set.columns)
        thetas = last.thetas[rows].take(np.append(columns, -1), axis=1)
        own = self.problem, _METHOD, last.alphas[:count], thetas
        if isinstance(last.states, States):
            states = last.states.select(np.arange(count))
            return certify_batch(*own, states, np.array(n_iter[:count]), columns)
        certify = certify_tasks if self.penalty.tasks > 1 else certify_squared
        return certify(*own, last.states.select(rows), n_iter[:count], columns)
