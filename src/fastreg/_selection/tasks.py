"""Cross-validate penalties that join several targets, by the mean of their squared errors."""

from typing import Any, NamedTuple

import numpy as np

from .._certify.certificate import Certificates
from .._data.build import Data
from .._kernels import Array
from .._problem.model import Model
from .._solvers.driver import pose
from .._solvers.grid import alpha_grid
from .._solvers.monitor import Monitor
from .._solvers.plan import plan
from .._solvers.targets import joint_path
from .curve import Curve, as_columns
from .folds import Fold, Folds
from .held_out import held_out_fits, squared_errors
from .paths import loosened


class Scored(NamedTuple):
    alphas: Array
    curve: Curve
    errors: Array
    """A column for each fold."""


def cross_validate_tasks(
    data: Data,
    splits: list[Any],
    models: list[Model],
    alphas: int | Array,
    ratio: float,
    verbose: Any,
) -> tuple[list[Scored], list[Certificates]]:
    """The scores of each model, and the certificates of the fits that they rest on."""
    count = alphas if isinstance(alphas, int) else len(alphas)
    folds = Folds(data, splits, plan(models[0].problem(data.design), count).needs_gram)
    problems = [pose(model, data.design, n_alphas=count) for model in models]
    grids = [alpha_grid(problem, alphas, ratio) for problem in problems]
    monitor = Monitor(len(folds) * len(models) * count, verbose)

    def errors(fold: Fold, model: Model, grid: Array) -> Array:
        found = []
        fold.test.measure()
        for fits in joint_path(loosened(pose(model, fold.train, n_alphas=count)), grid):
            monitor.record(Certificates.of([fits.certificates.worst()]))
            found.append(squared_errors(held_out_fits([fits], fold.train, fold.test)).mean())
        return np.array(found)

    def on_fold(fold: Fold) -> list[Array]:
        return [errors(fold, *own) for own in zip(models, grids, strict=True)]

    with monitor.bar:
        by_fold, independent = folds.run(on_fold, lambda: None), folds.independent_count()
    scores = ([None if own is None else own[k] for own in by_fold] for k in range(len(models)))
    pairs = zip(grids, scores, strict=True)
    found = [Scored(a, Curve.over(own, independent), as_columns(own, count)) for a, own in pairs]
    return found, monitor.seen
