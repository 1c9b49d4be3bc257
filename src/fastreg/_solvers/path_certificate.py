"""Certificates along a squared-loss path, where the general ones would cost more than the fits.

With every column penalised there is nothing to project off, and what certificate.py computes comes
down to two compiled loops. Any fit that they do not certify is left to it.
"""

from collections.abc import Callable

from .._kernels import TINY, Array
from .._results import Certificate
from .certificate import NEGLIGIBLE, certify, dual_reference
from .problem import Evidence, Fit, Point, Problem


def path_certifier(problem: Problem, method: str) -> Callable[[float, Array, Evidence, int], Fit]:
    """From alpha, theta, its evidence and the number of iterations, to a fit."""
    design, terms, separable = problem.design, problem.terms, problem.separable
    plain = terms.matrix is None and not len(terms.free_columns) and bool(design.spread.all())
    least_reference = dual_reference(design, problem.shape, 0.0)
    least_unit = max(NEGLIGIBLE * design.margins.y_variance / 2, TINY)

    def certified(alpha: float, theta: Array, evidence: Evidence, n_iter: int) -> Fit:
        if plain:
            coef, doubt, size = theta[:-1], abs(evidence.level_pull), evidence.dual_size
            _, worst, penalty, _ = separable.violations(alpha, coef, evidence.pull)
            shrink, excess = separable.dual_gap(alpha, coef, evidence.pull, doubt, None, 1.0)
            excess += ((1 - shrink) * size + shrink * doubt) ** 2 / 2
            objective = evidence.loss + penalty
            optimality = max(worst, doubt) / max(size, least_reference)
            gap = max(excess, 0.0) / max(objective, least_unit)
            if optimality <= problem.tol and gap <= problem.tol:
                certificate = Certificate(optimality, gap, True, None, None, method, n_iter)
                return Fit(theta, objective, certificate)
        return certify(problem, Point(theta, evidence, method, n_iter, problem.shape, alpha))

    return certified
