"""Cross-validate the paths of one or more models on the same folds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._data.build import Data
from .._kernels import Array
from .._problem.loss import SQUARED
from .._problem.model import TOL, Model
from .._problem.problem import Problem
from .._solvers.driver import fit_path, pose
from .._solvers.grid import alpha_grid
from .._solvers.monitor import Monitor
from .._solvers.plan import plan
from .._solvers.results import PathBuilder
from .curve import Curve, as_columns
from .folds import Fold, Folds
from .held_out import common_loss, held_out_fits, mean_losses
from .relaxed import relaxed_errors

# Where a lasso is fitted by iteration, this leaves a fold's score good to about 1e-5. A `tol` below
# the default applies to the folds too.
_FOLD_TOL = 1e-3


@dataclass
class Candidate:
    """A model, its grid of alphas, and its held-out losses on each fold."""

    model: Model
    alphas: Array
    independent: float
    """See `Folds.independent_count`."""
    full: PathBuilder = field(init=False)
    """The path on all rows."""
    losses: list[Array | None] = field(init=False)
    errors: list[Array | None] = field(init=False)
    """Mean squared errors."""

    def curve(self, of_errors: bool) -> Curve:
        return Curve.over(self.errors if of_errors else self.losses, self.independent)

    def table(self, of_errors: bool) -> Array:
        folds = self.errors if of_errors else self.losses
        return as_columns(folds, max(len(own) for own in folds if own is not None))


def loosened(problem: Problem) -> Problem:
    """A fold's problem, with the `tol` that its score needs."""
    regularizer = problem.regularizer
    if problem.loss == SQUARED and regularizer.is_nonsmooth and regularizer.is_convex:
        problem.tol = max(problem.tol, _FOLD_TOL) if problem.tol >= TOL else problem.tol
    return problem


def cross_validate(
    data: Data,
    splits: list[Any],
    models: list[Model],
    alphas: int | Array,
    ratio: float,
    verbose: Any,
    relax: bool = False,
) -> tuple[list[Candidate], Monitor]:
    """Each model's held-out scores and its path on all rows, and the monitor of those fits.

    With `relax`, each alpha has a score for each of `relaxed.GAMMAS`.
    """
    count = alphas if isinstance(alphas, int) else len(alphas)
    probe = models[0].problem(data.design)
    from_moments = probe.loss == SQUARED and plan(probe, count * len(splits)).needs_gram
    folds = Folds(data, splits, from_moments)
    design, independent = data.design, folds.independent_count()
    problems = [pose(model, design, n_alphas=count) for model in models]
    candidates = [
        Candidate(model, alpha_grid(problem, alphas, ratio), independent)
        for model, problem in zip(models, problems, strict=True)
    ]
    monitor = Monitor((len(folds) + 1) * len(models) * count, verbose)

    def on_all_rows() -> None:
        for one, problem in zip(candidates, problems, strict=True):
            path = monitor.watch(fit_path(problem, one.alphas))
            one.full = PathBuilder(one.model, problem, one.alphas, path)

    def on_fold(fold: Fold) -> list[Any]:
        results: list[Any] = []
        for one in candidates:
            problem = pose(one.model, fold.train, n_alphas=count)
            path = monitor.watch(fit_path(problem if relax else loosened(problem), one.alphas))
            batches = held_out_fits(path, fold.train, fold.test)
            if relax:
                errors = relaxed_errors(problem, path, fold.test)
                results.append((errors / 2, errors))
            elif one.model.rule is None:
                results.append(mean_losses(one.model.loss_kernel, batches))
            else:  # scoring must wait for a scale that all folds share
                results.append(list(batches))
        return results

    with monitor.bar:
        by_fold = folds.run(on_fold, on_all_rows)
    for number, one in enumerate(candidates):
        results: list[Any] = [fold and fold[number] for fold in by_fold]
        if one.model.rule is not None:
            loss = common_loss(one.model, filter(None, results))
            results = [fold and mean_losses(loss, fold) for fold in results]
        one.losses = [result[0] if result else None for result in results]
        one.errors = [result[1] if result else None for result in results]
    return candidates, monitor


def best_of(candidates: list[Candidate], of_errors: bool) -> Candidate:
    return min(candidates, key=lambda one: float(np.min(one.curve(of_errors).mean)))
