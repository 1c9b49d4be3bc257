"""Least squares and ridge by conjugate gradients, where neither p×p nor n×n would fit.

The preconditioner is the diagonal. It changes which solution an unpenalised fit with dependent
columns reaches, so a second solve, on the rows' side, finds the one of least norm.
"""

from dataclasses import replace

import numpy as np

from ..._certify.certify import certify, violation_unit
from ..._certify.first_order import Point, squared_states
from ..._certify.fits import Fit
from ..._data.design import Design
from ..._data.products import centred_correlation, centred_fit, hessian_product
from ..._factor.column_space import column_space
from ..._kernels import Array, Mask
from ..._numerics.conjugate_gradient import conjugate_gradient
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable, unpenalised
from ..costs import ridge_steps

_STEPS_PER_ITERATION = 100
# A fit that stands in for a factorisation must be as exact.
_ROUNDING_TOL = 1e-12
# The projection on the rows cannot be preconditioned, so columns whose entries are this many times
# larger or smaller than most are rescaled for it, and it gets a fixed number of steps.
_ODD_UNITS, _PROJECTION_STEPS, _MOST_ODD = 100.0, 5000, 1000


def newton_system(
    design: Design,
    regularizer: Separable,
    alpha: float,
    curvature: Array | None,
    neg_gradient: Array,
    goal: float,
    most: int,
    movable: Mask | bool = True,
) -> tuple[Array, int]:
    """The Newton step in theta for the `movable` coefficients, and how many CG steps it took.

    `neg_gradient` is in the centred coefficients and the mean fit, and `curvature` is each row's
    (None for 1). `goal` and `most` are those of `conjugate_gradient`.
    """
    live = np.append(movable & (design.column_std > 0), design.fit_intercept)
    product, l2 = hessian_product(design, curvature), alpha * regularizer.l2

    def apply(step: Array) -> Array:
        check_cancelled()
        image = product(design.coordinates.theta(step[:-1], step[-1]))
        image[:-1] = design.coordinates.centred(image) + l2 * step[:-1]
        return image

    usual = 1.0 if curvature is None else float(design.weights.average(curvature))
    diagonal = np.append(usual * design.column_std**2 + l2, usual) * live
    step, steps = conjugate_gradient(apply, neg_gradient, diagonal, goal, most)
    return design.coordinates.theta(step[:-1], step[-1]), steps


def brief_ridge(problem: Problem, start: Array | None) -> Fit | None:
    """Ridge on a sparse X, to rounding, if that takes half the time of a factorisation or less."""
    exact = replace(problem, tol=min(problem.tol, _ROUNDING_TOL))
    fit = iterative_least_squares(exact, start, ridge_steps(problem.design))
    return fit if fit.certificate.converged else None


def iterative_least_squares(problem: Problem, start: Array | None, most: int = 0) -> Fit:
    design, regularizer = problem.design, problem.separable
    theta = design.coordinates.theta(np.zeros(design.p) if start is None else start[:-1])
    left = most = most or _STEPS_PER_ITERATION * problem.max_iter
    for _ in range(3):
        (state,) = squared_states(design, theta[None])
        right = np.append(state.neg_gradient - problem.alpha * regularizer.l2 * theta[:-1], 0.0)
        goal = problem.tol * violation_unit(problem, state.dual_rms) / 100
        step, steps = newton_system(design, regularizer, problem.alpha, None, right, goal, left)
        theta, left = theta + step, left - steps
    if not regularizer.has_l2:
        theta = shortest_theta(design, theta, problem.tol, most)
    (state,) = squared_states(design, theta[None])
    n_iter = max(-((left - most) // _STEPS_PER_ITERATION), 1)
    point = Point(theta, state, "conjugate gradient", n_iter, problem.loss, problem.alpha)
    return certify(problem, point)


def shortest_theta(design: Design, theta: Array, tol: float, most: int) -> Array:
    """Project the coefficients onto the row space: Xᵀa, where XXᵀa are the fitted values.

    The fitted values come first: if the projection cannot keep them, theta is returned as it is.
    """
    roots, mean, live = design.weights.root_shares(), design.moments.mean, design.column_std > 0
    counts = design.storage.column_counts()
    sizes = design.column_std * np.sqrt(design.n / np.maximum(counts, 1))
    sizes = np.where(live, sizes / np.median(sizes[live] if live.any() else 1), 1.0)
    odd = np.flatnonzero((sizes > _ODD_UNITS) | (sizes < 1 / _ODD_UNITS))
    metric = np.ones(design.p)
    metric[odd] = sizes[odd] ** -2

    def coef(duals: Array) -> Array:
        return metric * centred_correlation(design, duals / roots)

    def fitted(coef: Array) -> Array:
        return roots * centred_fit(design, coef)

    lengths = roots**2 * design.multiply(np.append(metric, metric @ mean**2), squared=True)
    target = fitted(theta[:-1])
    size = float(np.linalg.norm(target[lengths > 0] / np.sqrt(lengths[lengths > 0])))
    goal, steps = 1e-3 * tol * size, min(most, _PROJECTION_STEPS)
    duals, _ = conjugate_gradient(lambda a: fitted(coef(a)), target, lengths, goal, steps)
    short, size = coef(duals), float(np.linalg.norm(target))
    neg_gradient = np.append(centred_correlation(design, (target - fitted(short)) / roots), 0.0)
    plain = unpenalised(design.p)
    short += newton_system(design, plain, 0.0, None, neg_gradient, 1e-5 * tol * size, most)[0][:-1]
    # Among themselves and the full columns, their own units can still decide.
    odd = np.union1d(odd, np.flatnonzero(2 * counts > design.n)) if len(odd) else odd
    if 1 < len(odd) <= _MOST_ODD:
        space = column_space(design.select(odd))
        basic = np.zeros(len(odd))
        basic[space.independent] = short[odd[space.independent]]
        basic[space.independent] += space.dependence @ short[odd[space.dependent]]
        short[odd] = space.min_norm(basic)
    if not np.linalg.norm(target - fitted(short)) <= tol * size:
        return theta
    return design.coordinates.theta(short, design.coordinates.mean_fit(theta))
