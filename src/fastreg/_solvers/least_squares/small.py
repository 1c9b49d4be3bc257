"""Least squares on a small, plain X, where the time would otherwise go to Python.

One compiled call takes the steps of factored.py and measures the `Figures` of certificate.py.
Whatever it declines, or cannot certify, takes the general route.
"""

from ..._certify.certificate import Figures, judge
from ..._certify.fits import Fit
from ..._kernels import Array, small
from ..._problem.problem import Problem


def small_least_squares(problem: Problem, start: Array | None) -> Fit | None:
    """The fit; None unless the columns are clearly independent, and of moderate size."""
    design, storage = problem.design, problem.design.storage
    found = small.fit(
        storage.rows, design.y, design.y_shift, design.weights.values, design.weights.total,
        design.fit_intercept, storage.epsilon, design.moments if design.has_gram else None,
    )  # fmt: skip
    if found is None:
        return None
    theta, lost, root, condition, loss, y_variance, worst, projected = found
    figures = Figures.of_squares(2 * loss, 0.0, worst, projected / 2, y_variance)
    certificate = judge(figures, problem.tol, "cholesky+refinement", 2, design.p, condition)
    correction = float(lost[-1] - storage.shift @ lost[:-1])
    return Fit(theta, loss, certificate, correction=correction, root=root.copy)
