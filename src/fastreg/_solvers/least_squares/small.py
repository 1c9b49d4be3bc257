"""Least squares on a small, plain X, where the time would otherwise go to Python.

One compiled call takes the steps of least_squares.py and gathers the evidence of certificate.py.
Whatever it declines, or cannot certify, takes the general route.
"""

import math

from ..._certify.certify import NEGLIGIBLE
from ..._kernels import TINY, small
from ..._problem.problem import Fit, Problem
from ..._results import Certificate
from .factored import ALWAYS_REFINE


def small_least_squares(problem: Problem) -> Fit | None:
    design, storage = problem.design, problem.design.storage
    if design.p > small.MOST_COLUMNS or not design.p < design.n <= ALWAYS_REFINE // design.p:
        return None
    found = small.fit(
        storage.rows, design.y, design.y_shift, design.weights, design.total,
        design.fit_intercept, storage.epsilon,
    )  # fmt: skip
    if found is None:
        return None
    theta, correction, root, condition, loss, y_variance, worst, doubt = found
    unit = max(loss, NEGLIGIBLE * y_variance / 2, TINY)
    optimality, gap = worst / math.sqrt(2 * unit), min(doubt / 2, loss) / unit
    if not max(optimality, gap) <= problem.tol:
        return None
    design.factorisations["root"] = root
    certificate = Certificate(optimality, gap, True, design.p, condition, "cholesky+refinement", 2)
    return Fit(theta, loss, certificate, correction=correction)
