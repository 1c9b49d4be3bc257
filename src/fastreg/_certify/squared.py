"""Certificates along a squared-loss path, where the general ones would cost more than the fits.

With every column penalised there is nothing to project off, and what certificate.py computes comes
down to one compiled call for a batch of alphas. Any fit that this does not certify is left to it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .._kernels import TINY, Array, Index
from .._problem.problem import Fit, Point, Problem, embed
from .._results import Certificate
from .certify import NEGLIGIBLE, certify, dual_reference
from .first_order import SquaredEvidence


def certify_path(
    problem: Problem,
    method: str,
    alphas: Array,
    thetas: Array,
    evidence: SquaredEvidence,
    counts: Sequence[int],
    columns: Index | None = None,
) -> Iterator[Fit]:
    """If the thetas are of some `columns` alone, no other may be pressed to leave zero."""
    design, terms = problem.design, problem.terms
    measures = np.full((3, len(alphas)), np.inf)
    if terms.matrix is None and not len(terms.free_columns):
        measures = _measures(problem, alphas, thetas, evidence, columns)
    for k, (objective, optimality, gap) in enumerate(measures.T.tolist()):
        theta = thetas[k] if columns is None else embed(thetas[k], columns, design.p)
        if optimality <= problem.tol and gap <= problem.tol:
            certificate = Certificate(optimality, gap, True, None, None, method, counts[k])
            yield Fit(theta, objective, certificate, columns=columns)
        else:
            point = Point(theta, evidence[k], method, counts[k], problem.shape, float(alphas[k]))
            yield certify(problem, point)


def _measures(
    problem: Problem, alphas: Array, thetas: Array, evidence: SquaredEvidence, columns: Index | None
) -> Array:
    """Each fit's objective, optimality and gap."""
    design, separable, pulls = problem.design, problem.separable, evidence.pulls
    if columns is not None:
        separable, pulls = separable.select(columns), np.ascontiguousarray(pulls[:, columns])
    doubts, sizes = np.abs(evidence.level_pulls), np.sqrt(evidence.squares)
    worst, penalties, shrinks, excess = separable.along_path(alphas, thetas, pulls, doubts)
    excess += ((1 - shrinks) * sizes + shrinks * doubts) ** 2 / 2
    objectives = evidence.squares / 2 + penalties
    references = np.maximum(sizes, dual_reference(design, problem.shape, 0.0))
    units = np.maximum(objectives, max(NEGLIGIBLE * design.margins.y_variance / 2, TINY))
    return np.array([objectives, np.maximum(worst, doubts) / references, excess.clip(0) / units])
