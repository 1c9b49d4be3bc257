"""Squared-loss fits of several targets at several alphas: together if that works, or one by one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._data import Responses
from ..._kernels import Array
from ..._numerics.threads import in_order
from ..._problem.problem import Problem
from ..._results import Certificate
from ..driver import fit_path, wants_gram
from ..smooth.newton import is_huge
from .many import Batch, ManyTargets

# From this many targets on, they are fitted as one matrix.
_MANY_TARGETS = 4
# Batches of fewer coefficients spend their time in Python, and threads would only queue for it.
_THREADED_ENTRIES = 20_000


@dataclass
class Fits:
    """Each is indexed by the target, and then by the alpha."""

    responses: Responses
    coefs: Array
    levels: Array
    intercepts: Array
    objectives: Array
    certificates: list[tuple[Certificate, ...]]

    def thetas(self, target: int) -> Array:
        return np.column_stack([self.coefs[target], self.levels[target]])


def fit_targets(
    problem: Problem,
    values: Array,
    alphas: Array,
    seen: Callable[[Sequence[Certificate]], None] = lambda _: None,
) -> Fits:
    """`values` has a column for each target, and so have the `alphas`, which descend.

    Certificates are `seen` as they come.
    """
    design, (length, count) = problem.design, alphas.shape
    _ = design.gram if wants_gram(problem, length) else design.margins
    responses = Responses(design, values)
    coefs = np.empty((count, length, design.p))
    levels, intercepts, objectives = np.empty((3, count, length))

    found = []
    for k, batch in enumerate(_together(problem, responses, alphas)):
        coefs[:, k], levels[:, k] = batch.thetas[:, :-1], batch.thetas[:, -1]
        intercepts[:, k] = design.intercepts(batch.thetas, responses.shifts)
        objectives[:, k] = batch.objectives
        found.append(batch.certificates)
    certificates = list(zip(*found, strict=True)) or [()] * count

    for target, known in enumerate(certificates):
        if known and all(certificate.converged for certificate in known):
            seen(known)
            continue
        own, column = responses.design(target), []
        for k, fit in enumerate(fit_path(problem.with_(own, problem.terms), alphas[:, target])):
            coefs[target, k], levels[target, k] = fit.theta[:-1], fit.theta[-1]
            intercepts[target, k], objectives[target, k] = fit.intercept(own), fit.objective
            column.append(fit.certificate)
            seen(column[-1:])
        certificates[target] = tuple(column)
    return Fits(responses, coefs, levels, intercepts, objectives, certificates)


def _together(problem: Problem, responses: Responses, alphas: Array) -> Iterator[Batch]:
    """A batch for each row of alphas, or none at all."""
    terms, design = problem.terms, problem.design
    plain = not (terms.has_knots or is_huge(design)) and terms.matrix is None
    if not plain or responses.count < _MANY_TARGETS or (alphas.any() and not alphas.all()):
        return
    if terms.curved and not alphas.any():
        problem = problem.with_(design, terms.bounds_only())
    solver, curved = ManyTargets(problem, responses), problem.terms.curved
    if (not curved or np.ptp(alphas) == 0) and (batch := solver.by_factor(alphas[0, 0] * curved)):
        yield from [batch] * len(alphas)
    elif curved:
        threaded = responses.count * design.p >= _THREADED_ENTRIES
        solve = solver.by_decomposition(float(alphas.min()))
        yield from (in_order if threaded else map)(solve, list(alphas))
