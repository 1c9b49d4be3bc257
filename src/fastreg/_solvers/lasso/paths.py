"""Squared loss with an L1 term or bounds, along a descending grid of alphas.

The solver of quadratic.py needs the Gram matrix. Where that costs too much, solve a batch of alphas
on a working set of the columns nearest to entering, check all the others for the whole batch in one
product with X, and go on from the first alpha that fails. The trend of the gradients over one batch
chooses the columns for the next.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._certify.first_order import SquaredStates, squared_states, states_from_moments
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._kernels import Array, Index
from ..._problem.problem import Problem, embed
from .. import costs
from ..working_set import choose_columns, most_entering, outside_violations
from .byte_columns import ByteColumns
from .columns import Columns
from .descent import descent_abreast
from .large_support import descent_path, row_side_path
from .quadratic import QuadraticPath
from .screening import Screen

_METHOD = "working set"
_BATCH = 16
# The share of the way through the next batch, in log alpha, for which a trend is believed.
_TRUST = 0.5
# A batch that fails may add this share of its working set for the alphas after the failure.
_MOST_COMING = 0.5
# Rough fits go on for this many rounds, or until this share of the support is still missing.
_ROUGH_ROUNDS, _STILL_MISSING = 8, 0.04
_ROUGH_EPOCHS = 16


class _Subsets:
    """Fits on one working set after another, each taking over what it can from the last.

    Columns are given ascending, and coefficients come back in their order.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.quadratic = problem, QuadraticPath(problem.max_iter)
        self.data: Columns | None = None
        self.descends = True
        """Until descent on sparse columns has once been slower than their Gram matrix would be."""

    def _load(self, columns: Index, dense: bool) -> Columns:
        if type(self.data) is not Columns or self.data.dense != dense:
            self.data = Columns(self.problem, dense)
        return self.data.choose(columns)

    def rough(self, alpha: float, columns: Index, start: Array) -> tuple[Array, Array]:
        """Coefficients near enough to the optimum to show which columns matter, and residuals."""
        design = self.problem.design
        data = self._load(columns, costs.suits_dense_copy(design, len(columns)))
        coef = start[data.index]
        _, residual = data.descend(alpha, coef, _ROUGH_EPOCHS)
        residual -= data.roots * (data.roots @ residual) * design.fit_intercept
        return coef[np.argsort(data.index)], residual / data.roots

    def exact(self, alphas: Array, columns: Index, start: Array) -> tuple[Array, Array, list[int]]:
        """Thetas, residuals and iteration counts, for one or more of the alphas from the first."""
        problem, design = self.problem, self.problem.design
        if costs.suits_rows(design, problem.separable, start[columns]):
            data = self._load(columns, True)
            coefs, counts = row_side_path(data, alphas, start[data.index], problem.max_iter)
            if counts:
                return *self._in_order(data, coefs), counts
        if costs.suits_dense_copy(design, len(columns)) and len(columns) <= costs.DIRECT_COLUMNS:
            if not isinstance(self.data, ByteColumns) and costs.suits_bytes(design, len(columns)):
                self.data = ByteColumns(problem)
            if isinstance(self.data, ByteColumns):
                data = self.data.choose(columns)
            else:
                data = self._load(columns, True)
            coefs, counts = self.quadratic.solve(
                data.gram(), data.cross(), data.regularizer, alphas, start[data.index], data.index
            )
            return *self._in_order(data, coefs), counts
        # What is this large is not worth keeping through the check of the other columns.
        self.data, self.quadratic = None, QuadraticPath(problem.max_iter)
        part = problem.select(columns)
        thetas, counts = self._by_descent(part, alphas, start[columns])
        if not counts:
            thetas, counts = _solve(part, QuadraticPath(problem.max_iter), alphas, start[columns])
        return thetas, part.design.residuals(thetas), counts

    def _by_descent(self, part: Problem, alphas: Array, start: Array) -> tuple[Array, list[int]]:
        """The fits, from the first, that descent gets certified within its budget."""
        design, budget = part.design, costs.descent_budget(part, len(alphas))
        if self.descends and costs.suits_descent(part, len(alphas)):
            found = list(descent_abreast(part, alphas, np.append(start, 0.0)))
            converged = np.concatenate([*(fits.certificates.converged for fits in found), [False]])
            if (done := int(converged.argmin())) < len(alphas):
                self.descends = False
            if done:
                n_iter = np.concatenate([fits.certificates.records["n_iter"] for fits in found])
                return np.vstack([fits.thetas for fits in found])[:done], n_iter[:done].tolist()
        if not (self.descends and budget and costs.affords_square(design, design.p)):
            return np.empty(0), []
        coefs, counts = descent_path(part, alphas, start, budget)
        thetas = design.coordinates.theta(coefs)
        if counts:
            state = squared_states(design, thetas)
            fits = certify_squared(part, _METHOD, alphas[: len(counts)], thetas, state, counts)
            counts = counts[: fits.n_certified()]
        self.descends = len(counts) == len(alphas)
        return thetas[: len(counts)], counts

    def _in_order(self, data: Columns, coefs: Array) -> tuple[Array, Array]:
        """Thetas with their columns ascending, and residuals, from coefficients as held."""
        moments = self.problem.design.moments
        thetas = np.empty((len(coefs), len(data.index) + 1))
        thetas[:, :-1] = coefs[:, np.argsort(data.index)]
        thetas[:, -1] = moments.y_mean - coefs @ moments.mean[data.index]
        return thetas, data.residuals(coefs)


def _solve(
    problem: Problem, quadratic: QuadraticPath, alphas: Array, start: Array
) -> tuple[Array, list[int]]:
    """Thetas and iteration counts, with every column of the problem in play."""
    design = problem.design
    if design.gram_is_given or costs.affords_square(design, design.p):
        gram, cross = design.gram, np.where(design.column_std > 0, design.moments.cross, 0.0)
        columns = np.arange(design.p)
        coefs, counts = quadratic.solve(gram, cross, problem.separable, alphas, start, columns)
    else:
        coefs, counts = descent_path(problem, alphas, start)
    return design.coordinates.theta(coefs), counts


def gram_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    design = problem.design
    coef = np.zeros(design.p) if start is None else start[:-1]
    design.measure(gram=True)
    # Batches grow no larger than keeps a progress bar moving.
    size, quadratic = max(_BATCH, 20_000 // design.p), QuadraticPath(problem.max_iter)
    for first in range(0, len(alphas), size):
        batch = alphas[first : first + size]
        thetas, counts = _solve(problem, quadratic, batch, coef)
        coef = thetas[-1, :-1]
        state = squared_states(design, thetas)
        yield certify_squared(problem, "active set", batch, thetas, state, counts)


def working_set_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits by working sets. It declines once the whole Gram matrix would be cheaper."""
    design, regularizer, zeros = problem.design, problem.separable, np.zeros(problem.design.p)
    coef = regularizer.clip(zeros if start is None else start[:-1])
    neg_gradient = design.moments.cross
    if coef.any():
        (warm,) = squared_states(design, design.coordinates.theta(coef)[None])
        objective = warm.loss + alphas[0] * regularizer.change(zeros, coef)
        # A start that is worse than none has many wrong columns, which would leave one by one.
        if objective < design.moments.y_variance / 2 or regularizer.clip(zeros).any():
            neg_gradient = warm.neg_gradient
        else:
            coef = zeros
    alpha, done, rounds = float(alphas[0]), 0, 0
    may_be_null = len(alphas) == 1 and not coef.any() and regularizer.quadratic.is_diagonal
    if may_be_null and problem.at(alpha).kkt_excesses(neg_gradient).max() <= 0:
        thetas = design.coordinates.theta(zeros[None])
        states = states_from_moments(design, thetas, zeros[None])
        yield certify_squared(problem, _METHOD, alphas, thetas, states)
        return
    probed = len(alphas) == 1 and regularizer.has_l1 and costs.lasso_prefers_gram(problem, 1)
    if probed and costs.is_filling(problem.at(alpha), zeros, design.moments.cross):
        return
    needed: Index = np.flatnonzero(coef)
    subsets, screen = _Subsets(problem), Screen(problem, regularizer.l1)
    while done < len(alphas):
        batch = alphas[done : done + _BATCH]
        growing = (len(batch) - 1) / (_BATCH - 1)
        columns = choose_columns(problem.at(alpha), neg_gradient, needed, growing)
        takes_most = 2 * len(columns) > design.p and design.p <= costs.DIRECT_COLUMNS
        if costs.suits_dense_copy(design, len(columns)):
            cheaper = len(batch) == 1
        else:
            cheaper = subsets.descends and costs.descent_budget(problem, len(batch)) > 0
        if takes_most and not (cheaper or costs.suits_rows(design, regularizer, coef)):
            return
        thetas, residuals, counts = subsets.exact(batch, columns, coef)
        counts[0] = max(counts[0], rounds := rounds + 1)
        entered = np.count_nonzero(thetas[0]) - len(needed)
        if len(alphas) - done > 2 * _BATCH or 3 * entered > len(columns):
            screen.expect_passes()
        # A fit that is cut short is certified as it stands, which takes exact gradients.
        batch = batch[: len(counts)]
        state = screen.state(batch, residuals, subsets.data if rounds < problem.max_iter else None)
        del residuals

        errors, missing = np.abs(state.mean_duals), columns[:0]
        good = regularizer.compiled.count_optimal(
            batch, state.neg_gradients, errors, design.column_std, columns
        )
        if good:
            own = slice(good)
            yield certify_squared(
                problem, _METHOD, batch[own], thetas[own], state.select(own), counts[own], columns
            )
        while good < len(batch):  # a column that violates KKT only by rounding need not enter
            theta = embed(thetas[good], columns, design.p)
            missing = outside_violations(problem.at(batch[good]), theta, state[good], columns)
            if len(missing) and (1 if good else rounds) < problem.max_iter:
                break
            one = slice(good, good + 1)
            yield certify_squared(
                problem, _METHOD, batch[one], theta[None], state.select(one), counts[good]
            )
            good += 1
        done += good
        rounds = int(good < len(batch)) if good else rounds
        last = min(good, len(batch) - 1)
        theta = embed(thetas[last], columns, design.p)
        if not good and rounds == 1 and len(missing) >= most_entering(problem, theta):
            alpha = float(batch[0])
            if costs.is_filling(problem.at(alpha), theta[:-1], state[0].neg_gradient):
                return
            screen.expect_passes()
            needed = np.append(np.flatnonzero(theta[:-1] != 0), missing)
            if design.storage.copies_columns:
                rough = _rough_fits(subsets, screen, alpha, theta, state[0].neg_gradient, needed)
            else:
                rough = _rough_steps(problem.at(alpha), theta, state[0].neg_gradient)
            theta, neg_gradient, needed = rough
        else:
            missing = np.union1d(missing, _coming(problem, batch, state, good + 1, columns))
            needed = np.append(columns[thetas[last:, :-1].any(axis=0)], missing)
            alpha, neg_gradient = _forecast(batch, state.neg_gradients, alphas[: done + _BATCH][-1])
        coef = theta[:-1]
        del state  # before the next batch takes as much again


def _rough_fits(
    subsets: _Subsets, screen: Screen, alpha: float, theta: Array, score: Array, needed: Index
) -> tuple[Array, Array, Index]:
    """Fit roughly while many columns enter, since exact fits would be thrown away.

    `score` is the negative gradient at theta, and `needed` the columns in use or violating KKT.
    Returns the three as the last fit leaves them; its theta has an offset of zero.
    """
    problem = subsets.problem.at(alpha)
    for _ in range(_ROUGH_ROUNDS):
        columns = choose_columns(problem, score, needed, 0.0)
        coef, residuals = subsets.rough(alpha, columns, theta)
        (state,) = screen.state(np.array([alpha]), residuals[None], subsets.data)
        theta = embed(np.append(coef, 0.0), columns, problem.design.p)
        score = state.neg_gradient
        missing = outside_violations(problem, theta, state, columns)
        needed = np.append(columns[coef != 0], missing)
        if len(missing) <= _STILL_MISSING * np.count_nonzero(coef):
            break
    return theta, score, needed


def _rough_steps(problem: Problem, theta: Array, score: Array) -> tuple[Array, Array, Index]:
    """As `_rough_fits`, by proximal gradient steps on all the standardised columns where they
    lie."""
    design, regularizer, step = problem.design, problem.separable, 1.0
    coef, variance = theta[:-1], design.column_std**2
    inverse = np.divide(1, variance, out=np.zeros(design.p), where=variance > 0)
    for _ in range(2 * _ROUGH_EPOCHS):
        steps: Any = step * inverse  # one for each column
        moved = regularizer.prox(problem.alpha, coef + steps * score, steps)
        (state,) = squared_states(design, design.coordinates.theta(moved)[None])
        change = moved - coef
        if step * (score - state.neg_gradient) @ change > 1.5 * variance @ change**2:
            step /= 2  # it was too long
            continue
        switched = np.count_nonzero((moved == 0) != (coef == 0))
        coef, score = moved, state.neg_gradient
        if switched <= _STILL_MISSING * np.count_nonzero(coef):
            break
    needed = np.flatnonzero((coef != 0) | (problem.kkt_excesses(score) > 0))
    return np.append(coef, 0.0), score, needed


def _coming(
    problem: Problem, alphas: Array, states: SquaredStates, first: int, columns: Index
) -> Index:
    """The other columns that want to enter at the alphas from `first` on, while those are few.

    Some would leave again before the batch's end, so a forecast for that would miss them.
    """
    wanted = np.zeros(problem.design.p, dtype=bool)
    for k in range(first, len(alphas)):
        more = wanted | (problem.at(alphas[k]).kkt_excesses(states.neg_gradients[k]) > 0)
        more[columns] = False
        if np.count_nonzero(more) > _MOST_COMING * len(columns):
            break
        wanted = more
    return np.flatnonzero(wanted)


def _forecast(alphas: Array, neg_gradients: Array, goal: float) -> tuple[float, Array]:
    """An alpha on the way to `goal`, and the negative gradient extrapolated to it.

    Even a batch that has failed shows well enough which columns are coming.
    """
    earlier = max(len(alphas) - 3, 0)
    if alphas[earlier] == alphas[-1]:
        return float(alphas[-1]), neg_gradients[-1].copy()
    alpha = alphas[-1] * (goal / alphas[-1]) ** _TRUST
    step_ratio = (alpha - alphas[-1]) / (alphas[-1] - alphas[earlier])
    trend = neg_gradients[-1] - neg_gradients[earlier]
    return float(alpha), neg_gradients[-1] + step_ratio * trend
