"""Score a ridge path for one or many targets, as scikit-learn's `RidgeCV` does.

Alphas are on Ridge's scale: each fit divides them by the total weight of its own rows.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from .._data.build import Data
from .._data.design import Design
from .._kernels import Array, Index
from .._kernels.left_out import error_sums
from .._problem.model import Model
from .._problem.problem import Problem
from .._results import Path
from .._solvers.driver import pose
from .._solvers.monitor import Monitor
from .._solvers.plan import plan
from .._solvers.targets import TargetFits, fit_targets
from .curve import Curve, unit_of
from .folds import Fold, Folds
from .held_out import squared_errors
from .leave_one_out import LeaveOneOut

# From coefficients (targets, p), intercepts (targets,), alpha and held-out rows, to a score.
Scorer = Callable[[Array, Array, float, Index], float]


class RidgeSearch:
    def __init__(self, data: Data, model: Model, alphas: Array, monitor: Monitor) -> None:
        self.data, self.model, self.alphas, self.monitor = data, model, alphas, monitor
        self.paths: list[Path] = []
        """The path of each target on all rows, once a search has run."""

    def _posed(self, design: Design) -> Problem:
        return pose(self.model, design, n_alphas=len(self.alphas))

    def _fits(self, problem: Problem, decomposed: bool = False) -> TargetFits:
        alphas = np.outer(self.alphas / problem.design.weights.mass, np.ones(self.data.targets))
        return fit_targets(problem, alphas, None, self.monitor.record, decomposed)

    def _keep_paths(self, fits: TargetFits) -> None:
        alphas = np.tile(self.alphas, (self.data.targets, 1))
        fields = alphas, fits.thetas[..., :-1], fits.intercepts, np.ones_like(alphas)
        certificates = (tuple(fits.certificates[k]) for k in range(self.data.targets))
        names = repeat(self.data.design.names)
        self.paths = list(map(Path, *fields, fits.objectives, certificates, names))

    def left_out_residuals(self) -> Iterator[tuple[Index, Array]]:
        """Rows of positive weight, with their residuals of shape (targets, rows, alphas)."""
        problem = self._posed(self.data.design)
        method = LeaveOneOut(self.model, problem, self.alphas, self.monitor)
        self._keep_paths(self._fits(problem, method.decomposes))
        return method.residuals()

    def over_folds(self, splits: list[Any], scorer: Scorer | None) -> Curve:
        """The curve of minus the held-out score: by default R², averaged over the targets."""
        probe = self.model.problem(self.data.design)
        folds = Folds(self.data, splits, plan(probe, len(self.alphas) * len(splits)).needs_gram)

        def on_all_rows() -> None:
            self._keep_paths(self._fits(self._posed(self.data.design)))

        def on_fold(fold: Fold) -> Array:
            fits = self._fits(self._posed(fold.train))
            if scorer is not None:
                return -self._scores(scorer, fits, fold.test_rows)
            return -_r_squared(fold, fits.thetas).mean(axis=0)

        return Curve.over(folds.run(on_fold, on_all_rows), folds.independent_count())

    def _scores(self, scorer: Scorer, fits: TargetFits, rows: Index) -> Array:
        rows = rows if self.data.kept is None else self.data.kept[rows]
        by_alpha = fits.thetas[..., :-1].swapaxes(0, 1), fits.intercepts.T, self.alphas.tolist()
        return np.array(list(map(scorer, *by_alpha, repeat(rows))))


def _r_squared(fold: Fold, thetas: Array) -> Array:
    """R² on the fold's held-out rows, for thetas indexed by target and then by alpha."""
    test = fold.test
    if test.n < 2:
        raise ValueError(
            "cv holds out a single row, on which R² is not defined: use cv=None for leave-one-out, "
            "or scoring='neg_mean_squared_error'"
        )
    batches = thetas if test.y.ndim == 1 else thetas.swapaxes(0, 1)
    errors = squared_errors(test, (test.coordinates.rebase(own, fold.train) for own in batches))
    errors, shifted = errors.reshape(-1, len(thetas)).T, np.atleast_2d((test.y - test.y[0]).T)
    shifted -= test.weights.average(shifted)[:, None]
    variance = test.weights.average(shifted**2)[:, None]
    return 1 - np.divide(errors, variance, out=1.0 * (errors != 0), where=variance > 0)


class SquaredErrorSums:
    """Adds up leave-one-out squared errors, for each target and for their mean (the last row)."""

    def __init__(self, design: Design, count: int) -> None:
        self.design, self.shares = design, design.weights.root_shares() ** 2
        variances = np.atleast_1d(design.moments.y_variance)
        self.sums = np.zeros((3, len(variances) + 1, count))
        # Fourth powers of y would leave the range of float64.
        self.units = unit_of(np.append(variances, variances.max()))

    def add(self, rows: Index, residuals: Array) -> None:
        self.sums += error_sums(np.ascontiguousarray(residuals), self.shares[rows], self.units)

    def curves(self, per_target: bool) -> list[Curve]:
        means, linear, squares = self.sums
        scatter = squares - 2 * means * linear + means**2 * (self.shares @ self.shares)
        stderr = np.sqrt(np.maximum(scatter, 0) * self.design.n / (self.design.n - 1))
        curves = list(map(Curve, means * self.units[:, None], stderr * self.units[:, None]))
        return curves[:-1] if per_target or len(curves) == 2 else curves[-1:]
