"""Squared loss with an L1 term or bounds, along a descending grid of alphas.

The solver of quadratic.py needs the Gram matrix. Where that is too dear, solve a batch of alphas on
a working set of the columns nearest to entering, check all the others for the whole batch in one
product with X, and go on from the first alpha that fails. The trend of the pulls over one batch
chooses the columns for the next.
"""

from collections.abc import Iterator

import numpy as np

from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._kernels import Array, Index
from ..._problem.problem import Problem, embed
from ..costs import (
    DIRECT_COLUMNS,
    affords_square,
    descent_budget,
    is_filling,
    lasso_prefers_gram,
    suits_dense_copy,
    suits_rows,
)
from ..working_set import choose_columns, is_crowd, outside_violations
from .columns import Columns
from .large_support import descent_path, row_side_path
from .quadratic import QuadraticPath
from .screening import Screen

_METHOD = "working set"
_BATCH = 16
# The share of the way through the next batch, in log alpha, for which a trend is believed.
_TRUST = 0.5
# Rough fits go on for this many rounds, or until this share of the support is still missing.
_SCOUTS, _STRAGGLERS = 8, 0.04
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
        if self.data is None or self.data.dense != dense:
            self.data = Columns(self.problem, dense)
        return self.data.choose(columns)

    def rough(self, alpha: float, columns: Index, start: Array) -> tuple[Array, Array]:
        """Coefficients near enough to the optimum to show which columns matter, and residuals."""
        design = self.problem.design
        data = self._load(columns, suits_dense_copy(design, len(columns)))
        coef = start[data.index]
        _, residual = data.descend(alpha, coef, _ROUGH_EPOCHS)
        residual -= data.roots * (data.roots @ residual) * design.fit_intercept
        return coef[np.argsort(data.index)], residual / data.roots

    def exact(self, alphas: Array, columns: Index, start: Array) -> tuple[Array, Array, list[int]]:
        """Thetas, residuals and iteration counts, for one or more of the alphas from the first."""
        problem, design = self.problem, self.problem.design
        if suits_rows(design, problem.separable, start[columns]):
            data = self._load(columns, True)
            coefs, counts = row_side_path(data, alphas, start[data.index], problem.max_iter)
            if counts:
                return *self._in_order(data, coefs), counts
        if suits_dense_copy(design, len(columns)) and len(columns) <= DIRECT_COLUMNS:
            data = self._load(columns, True)
            coefs, counts = self.quadratic.solve(
                data.gram(),
                data.response @ data.matrix,
                data.regularizer,
                alphas,
                start[data.index],
                data.index,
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
        design, budget = part.design, descent_budget(part, len(alphas))
        if not (self.descends and budget and affords_square(design, design.p)):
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
        moments = self.problem.design.moments
        levels = moments.y_mean - coefs @ moments.mean[data.index]
        thetas = np.empty((len(coefs), len(data.index) + 1))
        thetas[:, :-1], thetas[:, -1] = coefs[:, np.argsort(data.index)], levels
        return thetas, data.residuals(coefs)


def _solve(
    problem: Problem, quadratic: QuadraticPath, alphas: Array, start: Array
) -> tuple[Array, list[int]]:
    """Thetas and iteration counts, with every column of the problem in play."""
    design = problem.design
    if design.gram_is_given or affords_square(design, design.p):
        gram, cross = design.gram, np.where(design.column_std > 0, design.moments.cross, 0.0)
        coefs, counts = quadratic.solve(
            gram, cross, problem.separable, alphas, start, np.arange(design.p)
        )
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
    """It declines once so many columns are wanted that the whole Gram matrix is cheaper."""
    design = problem.design
    coef = problem.separable.clip(np.zeros(design.p) if start is None else start[:-1])
    neg_gradient = design.moments.cross
    if coef.any():
        (warm,), zeros = (
            squared_states(design, design.coordinates.theta(coef)[None]),
            np.zeros(design.p),
        )
        objective = warm.loss + alphas[0] * problem.separable.change(zeros, coef)
        # A start that is worse than none has many wrong columns, which would leave one by one.
        if objective < design.moments.y_variance / 2 or problem.separable.clip(zeros).any():
            neg_gradient = warm.neg_gradient
        else:
            coef = zeros
    alpha, done, rounds = float(alphas[0]), 0, 0
    probed = len(alphas) == 1 and problem.separable.has_l1 and lasso_prefers_gram(problem, 1)
    if probed and is_filling(problem.at(alpha), np.zeros(design.p), design.moments.cross):
        return
    needed: Index = np.flatnonzero(coef)
    subsets, screen = _Subsets(problem), Screen(problem)
    while done < len(alphas):
        batch = alphas[done : done + _BATCH]
        columns = choose_columns(
            problem.at(alpha), neg_gradient, needed, (len(batch) - 1) / (_BATCH - 1)
        )
        most = 2 * len(columns) > design.p and design.p <= DIRECT_COLUMNS
        if suits_dense_copy(design, len(columns)):
            cheaper = len(batch) == 1
        else:
            cheaper = subsets.descends and descent_budget(problem, len(batch)) > 0
        if most and not (cheaper or suits_rows(design, problem.separable, coef)):
            return
        thetas, residuals, counts = subsets.exact(batch, columns, coef)
        counts[0] = max(counts[0], rounds := rounds + 1)
        entered = np.count_nonzero(thetas[0]) - len(needed)
        if len(alphas) - done > 2 * _BATCH or 3 * entered > len(columns):
            screen.expect_passes()
        # A fit that is cut short is certified as it stands, which takes exact pulls.
        batch, held = batch[: len(counts)], subsets.data if rounds < problem.max_iter else None
        state = screen.state(batch, residuals, held)
        del residuals, held

        doubts, missing = np.abs(state.mean_duals), columns[:0]
        good = problem.separable.compiled.count_optimal(
            batch, state.neg_gradients, doubts, design.column_std, columns
        )
        if good:
            first = batch[:good], thetas[:good], state.part(0, good), counts[:good]
            yield certify_squared(problem, _METHOD, *first, columns)
        while good < len(batch):  # a column that is pressed only by rounding need not enter
            theta = embed(thetas[good], columns, design.p)
            missing = outside_violations(problem.at(batch[good]), theta, state[good], columns)
            if len(missing) and (1 if good else rounds) < problem.max_iter:
                break
            yield certify_squared(
                problem,
                _METHOD,
                batch[good : good + 1],
                theta[None],
                state.part(good, good + 1),
                counts[good],
            )
            good += 1
        done, rounds = done + good, rounds if not good else int(good < len(batch))
        last = min(good, len(batch) - 1)
        theta = embed(thetas[last], columns, design.p)
        if not good and rounds == 1 and is_crowd(problem, theta, missing):
            alpha = float(batch[0])
            if is_filling(problem.at(alpha), theta[:-1], state[0].neg_gradient):
                return
            screen.expect_passes()
            theta, neg_gradient, needed = _scouted(
                subsets, screen, alpha, theta, state[0].neg_gradient, missing
            )
        else:
            needed = np.append(columns[thetas[last:, :-1].any(axis=0)], missing)
            alpha, neg_gradient = _forecast(batch, state.neg_gradients, alphas[: done + _BATCH][-1])
        coef = theta[:-1]
        del state  # before the next batch takes as much again


def _scouted(
    subsets: _Subsets,
    screen: Screen,
    alpha: float,
    theta: Array,
    neg_gradient: Array,
    missing: Index,
) -> tuple[Array, Array, Index]:
    """Rough fits while columns crowd in, since exact ones would be thrown away.

    Returns the last one's theta (with no level) and pull, and the columns that it shows to be
    needed.
    """
    problem = subsets.problem.at(alpha)
    needed = np.append(np.flatnonzero(theta[:-1] != 0), missing)
    for _ in range(_SCOUTS):
        columns = choose_columns(problem, neg_gradient, needed, 0.0)
        coef, residuals = subsets.rough(alpha, columns, theta)
        (state,) = screen.state(np.array([alpha]), residuals[None], subsets.data)
        theta, neg_gradient = (
            embed(np.append(coef, 0.0), columns, problem.design.p),
            state.neg_gradient,
        )
        missing = outside_violations(problem, theta, state, columns)
        needed = np.append(columns[coef != 0], missing)
        if len(missing) <= _STRAGGLERS * np.count_nonzero(coef):
            break
    return theta, neg_gradient, needed


def _forecast(alphas: Array, neg_gradients: Array, goal: float) -> tuple[float, Array]:
    """An alpha on the way to `goal`, and the pulls there if they go on as over the last few.

    Even a batch that has failed shows well enough which columns are coming.
    """
    earlier = max(len(alphas) - 3, 0)
    if alphas[earlier] == alphas[-1]:
        return float(alphas[-1]), neg_gradients[-1].copy()
    alpha = alphas[-1] * (goal / alphas[-1]) ** _TRUST
    reach = (alpha - alphas[-1]) / (alphas[-1] - alphas[earlier])
    return float(alpha), neg_gradients[-1] + reach * (neg_gradients[-1] - neg_gradients[earlier])
