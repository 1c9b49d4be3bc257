"""The ridge paths of several targets, and the means to make them later where they are too large."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np

from .._data.design import Design
from .._data.storage.dense import DenseStorage
from .._factor.stand_in import stand_in
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.loss import SQUARED
from .._problem.model import MAX_ITER
from .._problem.problem import Problem
from .._problem.regularizer import Separable
from .._results import Path
from .._solvers.targets import TargetFits, fit_targets
from .._stored import keys


def paths_of(fits: TargetFits, alphas: Array, names: tuple[Any, ...] | None) -> tuple[Path, ...]:
    """A `Path` for each target."""
    grid = np.tile(alphas, (len(fits.thetas), 1))
    fields = grid, fits.thetas[..., :-1], fits.intercepts, np.ones_like(grid), fits.objectives
    certificates = (tuple(fits.certificates[k]) for k in range(len(grid)))
    return tuple(map(Path, *fields, certificates, repeat(names)))


@dataclass
class PathRecipe:
    """Centred rows with the moments of the data, and all else that its ridge paths depend on."""

    _stored_keys: ClassVar = keys("X y centre y_centre l2 alphas mass tol names")

    X: Array
    y: Array
    centre: Array
    y_centre: Array
    l2: Array
    alphas: Array
    """On Ridge's scale, for rows whose weights add up to `mass`."""
    mass: float
    tol: float
    names: tuple[Any, ...] | None

    @classmethod
    def of(cls, problem: Problem, alphas: Array) -> Self:
        design, rows = problem.design, stand_in(problem.design)
        # One more row holds what no fit explains; the factor turns sums into means.
        root = np.sqrt(len(rows.X) + 1)
        X = root * np.vstack([rows.X, np.zeros(design.p)])
        y = np.vstack([rows.y.T, np.sqrt(rows.remainder)])
        y *= root
        centre = design.coordinates.centre + (
            0 if design.origin is None else design.origin.x.sum(0)
        )
        y_centre = design.coordinates.intercepts(design.coordinates.theta(0 * design.moments.cross))
        rest = alphas, design.weights.mass, problem.tol, design.names
        return cls(X, y, centre, y_centre, problem.separable.l2, *rest)

    def paths(self) -> tuple[Path, ...]:
        design = Design(DenseStorage(self.X), self.y, None, False)
        problem = Problem(design, SQUARED, Separable.ridge(self.l2), 0.0, self.tol, MAX_ITER)
        with own_threads(self.y.size):
            fits = fit_targets(problem, np.outer(self.alphas / self.mass, np.ones(self.y.shape[1])))
            fits.intercepts = self.y_centre[:, None] - fits.thetas[..., :-1] @ self.centre
        return paths_of(fits, self.alphas, self.names)
