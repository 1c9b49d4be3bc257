"""Score a ridge path for one or many targets, as scikit-learn's `RidgeCV` does.

Alphas are on Ridge's scale: each fit divides them by the total weight of its own rows.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from .._data import Design, Responses
from .._data.build import Data
from .._kernels import Array, Index
from .._kernels.left_out import error_sums
from .._problem.model import Model
from .._problem.problem import Terms
from .._results import Path
from .._solvers.driver import wants_gram
from .._solvers.least_squares.targets import Fits, fit_targets
from .curve import Curve, unit_of
from .folds import Fold, Folds
from .held_out import Monitor, carried_over, squared_errors
from .leave_one_out import LeaveOneOut

# From coefficients (targets, p), intercepts (targets,), alpha and held-out rows, to a score.
Scorer = Callable[[Array, Array, float, Index], float]


class RidgeSearch:
    def __init__(self, data: Data, model: Model, alphas: Array, monitor: Monitor) -> None:
        self.data, self.model, self.alphas, self.monitor = data, model, alphas, monitor
        self.paths: list[Path] = []
        """One for each target, on all rows, once a search has run."""

    def _fits(self, design: Design, rows: Index | None, terms: Terms) -> Fits:
        alphas = np.outer(self.alphas / design.mass, np.ones(self.data.targets))
        problem = self.model.problem(design, 0.0, terms)
        return fit_targets(problem, self.data.columns(design, rows), alphas, self.monitor.record)

    def _on_all_rows(self, terms: Terms) -> Responses:
        fits, names = self._fits(self.data.design, None, terms), self.data.design.names
        alphas = np.tile(self.alphas, (self.data.targets, 1))
        fields = alphas, fits.coefs, fits.intercepts, np.ones_like(alphas), fits.objectives
        self.paths = list(map(Path, *fields, fits.certificates, repeat(names)))
        return fits.responses

    def _wants_gram(self) -> bool:
        design = self.data.design
        probe = self.model.problem(design, terms=self.model.raw_terms(design.p))
        return wants_gram(probe, len(self.alphas))

    def left_out_residuals(self) -> tuple[Responses, Iterator[tuple[Index, Array]]]:
        """The responses; and rows of positive weight, with residuals (targets, rows, alphas)."""
        design = self.data.design
        terms = self.model.terms(design)
        method = LeaveOneOut(self.data, self.model, terms, self.alphas, self.monitor)
        responses = self._on_all_rows(terms)
        return responses, method.residuals(responses)

    def over_folds(self, splits: list[Any], scorer: Scorer | None) -> Curve:
        """The negative of the score, which by default is R² averaged over the targets."""
        folds = Folds(self.data, splits, self._wants_gram())

        def on_all_rows() -> None:
            self._on_all_rows(self.model.terms(self.data.design))

        def on_fold(fold: Fold) -> Array:
            fits = self._fits(fold.train, fold.train_rows, self.model.terms(fold.train))
            if scorer is not None:
                return -self._scores(scorer, fits, fold.test_rows)
            pairs = zip(fits.responses, self.data.designs(fold.test, fold.test_rows), strict=True)
            scores = [
                _r_squared(test, carried_over(iter(fits.thetas(k)), train, test))
                for k, (train, test) in enumerate(pairs)
            ]
            mean: Array = -np.mean(scores, axis=0)
            return mean

        return Curve.over(folds.run(on_fold, on_all_rows), folds.independent_count())

    def _scores(self, scorer: Scorer, fits: Fits, rows: Index) -> Array:
        rows = rows if self.data.kept is None else self.data.kept[rows]
        by_alpha = fits.coefs.swapaxes(0, 1), fits.intercepts.T, self.alphas.tolist()
        return np.array(list(map(scorer, *by_alpha, repeat(rows))))


def _r_squared(test: Design, batches: Iterator[Array]) -> Array:
    if test.n < 2:
        raise ValueError(
            "cv holds out a single row, on which R² is not defined: use cv=None for leave-one-out, "
            "or scoring='neg_mean_squared_error'"
        )
    errors, shifted = squared_errors(test, batches), test.y - test.y[0]
    variance = test.average((shifted - test.average(shifted)) ** 2)
    scores: Array = 1 - errors / variance if variance else (errors == 0).astype(np.float64)
    return scores


class SquaredErrorSums:
    """Adds up leave-one-out squared errors, for each target and for their mean (the last row)."""

    def __init__(self, responses: Responses, count: int) -> None:
        self.design, self.shares = responses.first, responses.first.root_shares() ** 2
        self.sums = np.zeros((3, responses.count + 1, count))
        # Fourth powers of y would leave the range of float64.
        self.units = unit_of(np.append(responses.variances, responses.variances.max()))

    def add(self, rows: Index, residuals: Array) -> None:
        self.sums += error_sums(np.ascontiguousarray(residuals), self.shares[rows], self.units)

    def curves(self, per_target: bool) -> list[Curve]:
        means, linear, squares = self.sums
        scatter = squares - 2 * means * linear + means**2 * (self.shares @ self.shares)
        stderr = np.sqrt(np.maximum(scatter, 0) * self.design.n / (self.design.n - 1))
        curves = list(map(Curve, means * self.units[:, None], stderr * self.units[:, None]))
        return curves[:-1] if per_target or len(curves) == 2 else curves[-1:]
