"""Any penalty with a proximal step, and a loss with a derivative: accelerated proximal gradient.

It needs nothing of the penalty but the methods of `Regularizer`, so a new one works at once, if
slowly on collinear columns. After Beck and Teboulle (2009), with O'Donoghue and Candès's restart.
"""

import numpy as np

from .._certify.certify import certify, first_order
from .._certify.first_order import FirstOrderState, Point, state_of_sweep
from .._certify.fits import Fit
from .._kernels import Array
from .._numerics.threads import check_cancelled
from .._problem.problem import Problem

_STEPS_PER_ITERATION = 100
# The gap is linear in what is left of the gradient, so it is tried each time that falls this far.
_MARGIN = 1e-3


def proximal_gradient(problem: Problem, start: Array | None) -> Fit:
    design, regularizer = problem.design, problem.regularizer
    # The variables are the coefficients in the penalty's units, and the mean fit in like ones.
    widest = float(np.max(design.column_std / regularizer.units)) or 1.0
    units, step = np.append(regularizer.units, 1 / widest), widest**-2

    def visit(point: Array) -> tuple[Array, FirstOrderState, Array]:
        """The point's theta, its state, and minus the loss's gradient in the variables."""
        theta = design.coordinates.theta(point[:-1] / units[:-1], point[-1] / units[-1])
        state = state_of_sweep(design, design.sweep(problem.loss, theta))
        return theta, state, np.append(state.neg_gradient, state.mean_dual) / units

    def certified(theta: Array, state: FirstOrderState) -> Fit:
        n_iter = -(-steps // _STEPS_PER_ITERATION)
        found = Point(theta, state, "proximal gradient", n_iter, problem.loss, problem.alpha)
        return certify(problem, found)

    coef = np.zeros(design.p) if start is None else start[:-1]
    point = ahead = (
        np.append(coef, design.fit_intercept * np.median(design.y - design.y_shift)) * units
    )
    momentum, steps, goal = 0, 0, _MARGIN * problem.tol
    while steps < _STEPS_PER_ITERATION * problem.max_iter:
        check_cancelled()
        steps += 1
        descent = visit(ahead)[2]
        moved = ahead + step * descent
        moved[:-1] = regularizer.prox(problem.alpha, moved[:-1], step)
        theta, state, after = visit(moved)
        optimality, floor = first_order(problem, theta, state)[0].optimality()
        if optimality <= max(goal, floor):
            fit, goal = certified(theta, state), _MARGIN * goal
            if fit.certificate.converged or optimality <= floor:
                return fit
        change = moved - ahead
        if step * (descent - after) @ change > change @ change:  # the step was too long
            step /= 2
            continue
        momentum = 0 if change @ (moved - point) < 0 else momentum + 1
        point, ahead = moved, moved + momentum / (momentum + 3) * (moved - point)
    return certified(theta, state)
