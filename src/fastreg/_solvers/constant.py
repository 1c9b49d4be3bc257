"""The fit of a constant y, which leaves other solvers no loss to measure their errors against."""

import numpy as np

from .._certify.certify import certify
from .._certify.first_order import FirstOrderState, Point
from .._certify.fits import Fit
from .._kernels import Array
from .._problem.loss import SQUARED, HingeLoss
from .._problem.problem import Problem


def constant_fit(problem: Problem, start: Array | None = None) -> Fit | None:
    """The fit of zero loss where y is constant, or within a hinge's epsilon of a constant. None for
    any other y, or if the penalty or the bounds draw coefficients from zero."""
    design, regularizer, zeros = problem.design, problem.regularizer, np.zeros(problem.design.p)
    tolerance = problem.loss.threshold if isinstance(problem.loss, HingeLoss) else 0.0
    if np.ptp(design.y[:: design.n // 64 + 1]) > 2 * tolerance or regularizer.clip(zeros).any():
        return None
    design.measure()  # the first pass may move the shifts
    y = design.y - design.y_shift
    theta = np.append(zeros, (y.min() + y.max()) / 2 * design.fit_intercept)
    if np.abs(y - theta[-1]).max() > tolerance or regularizer.quadratic.gradient(zeros).any():
        return None
    state = FirstOrderState(0.0, zeros, 0.0, 0.0)
    point = Point(theta, state, "constant", 1, SQUARED, problem.alpha)
    point.scale, point.residuals = float(problem.rule is None), y - theta[-1]
    return certify(problem, point)
