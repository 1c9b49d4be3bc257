"""Fits of several targets at several alphas: all at once where the plan allows, or one by one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._certify.certificate import Certificates
from .._certify.fits import Fits
from .._data.design import Design
from .._kernels import Array
from .._problem.problem import Problem
from .costs import MANY_TARGETS
from .driver import fit_path
from .plan import plan


@dataclass
class TargetFits:
    """Each array is indexed by the target, and then by the alpha."""

    thetas: Array
    intercepts: Array
    objectives: Array
    certificates: Certificates
    root: Callable[[], Array] | None = None
    """Finds a factor of X, as `Fit.root` does."""

    def put(self, place: tuple[Any, Any], fits: Fits, design: Design) -> None:
        self.thetas[place], self.objectives[place] = fits.full_thetas(design.p), fits.objectives
        self.intercepts[place] = fits.intercepts(design)
        self.certificates.records[place] = fits.certificates.records
        self.root = self.root or fits.root


def joint_path(problem: Problem, alphas: Array, start: Array | None = None) -> Iterator[Fits]:
    """For one alpha after another, the fits of all targets, whether the penalty joins them or not.
    `start` has a theta for each."""
    design, regularizer = problem.design, problem.regularizer
    count, joined = design.y.size // design.n, np.count_nonzero(alphas) * (regularizer.tasks > 1)
    yield from fit_path(problem, np.repeat(alphas[:joined, None], count, axis=1), start)
    if joined < len(alphas):
        problem = problem.on(
            design, regularizer.without_penalty() if regularizer.tasks > 1 else None
        )
        found = fit_targets(problem, np.repeat(alphas[joined:, None], count, axis=1))
        for k in range(len(alphas) - joined):
            yield Fits(found.thetas[:, k], found.objectives[:, k], found.certificates[:, k])


def fit_targets(
    problem: Problem,
    alphas: Array,
    start_of: Callable[[int], Array | None] | None = None,
    seen: Callable[[Certificates], None] = lambda _: None,
    decomposed: bool = False,
) -> TargetFits:
    """The fits of every target. `alphas` has a descending column for each.

    `start_of` gives a theta for a target that is fitted alone. `seen` is called with certificates
    as they come. `decomposed` is passed to `plan`.
    """
    design, (length, count) = problem.design, alphas.shape
    planner = partial(plan, n_targets=count, decomposed=decomposed)
    design.measure(gram=planner(problem, length).needs_gram)
    thetas = np.empty((count, length, design.p + 1))
    intercepts, objectives = np.empty((2, count, length))
    found = TargetFits(thetas, intercepts, objectives, Certificates.blank(count, length))
    if count >= MANY_TARGETS and (alphas.all() or not alphas.any()):
        for k, fits in enumerate(fit_path(problem, alphas, None, planner)):
            found.put((slice(None), k), fits, design)
    certified = found.certificates.converged.all(axis=1)
    seen(found.certificates[certified])
    for target in np.flatnonzero(~certified).tolist():
        own = problem if count == 1 else problem.on(design.target(target))
        start, done = None if start_of is None else start_of(target), 0
        for fits in fit_path(own, alphas[:, target], start, planner):
            found.put((target, slice(done, done := done + len(fits))), fits, own.design)
            seen(fits.certificates)
    return found
