"""Least squares with at most a quadratic penalty, from one triangular factor.

Solve the normal equations with the factor of column_space.py. Unless the problem is large and well
conditioned, refine: residuals and gradients in double-double arithmetic bring the solution to that
of exact arithmetic on the input (Björck, 1967). Last, move to the solution of least norm.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._certify.certify import certify
from ..._certify.first_order import FirstOrderState, Point, squared_states, state_of_sweep
from ..._certify.fits import Fit, Fits
from ..._certify.squared import certify_squared
from ..._data.products import centred_correlation, exact_sweep
from ..._factor.column_space import ColumnSpace, penalised_space
from ..._kernels import EPS, Array
from ..._problem.problem import Problem
from ..costs import ALWAYS_REFINE
from ..target_blocks import in_target_blocks

# The normal equations alone are then good to about 1e-12.
_WELL_CONDITIONED = 60.0
_MOST_REFINEMENTS = 12
# Up to this condition, one step of refinement in working precision is as accurate as QR.
_PLAIN_REFINEMENT = 1e4


def least_squares(problem: Problem, start: Array | None = None) -> Fit:
    design, regularizer = problem.design, problem.separable
    space = penalised_space(design, regularizer.quadratic, problem.alpha)
    neg_gradient = design.moments.cross
    if not regularizer.quadratic.is_diagonal:
        neg_gradient = problem.with_quadratic_gradient(neg_gradient, np.zeros(design.p))
    theta = design.coordinates.theta(space.solve(neg_gradient))
    correction, steps, method = None, 0, space.method
    if design.storage.entries <= ALWAYS_REFINE or space.condition > _WELL_CONDITIONED:
        theta, correction, state, steps = _refine(problem, space, theta)
        method += "+refinement"
    else:
        (state,) = squared_states(design, theta[None])

    # A dependent column's gradient is the others', plus what the input's rounding left in it.
    if len(space.dependent):
        penalty = problem.alpha * regularizer.quadratic.gradient(theta[:-1])
        net = (state.neg_gradient - penalty)[space.independent] @ space.dependence
        state.neg_gradient[space.dependent] = net + penalty[space.dependent]
    point = Point(theta, state, method, 1 + steps, problem.loss, problem.alpha)
    fit = certify(problem, point, space)
    fit.root = None if regularizer.has_penalty else space.full_factor
    if space.dependence.any():
        mean_fit = design.coordinates.mean_fit(theta)
        fit.theta = design.coordinates.theta(space.min_norm(theta[:-1]), mean_fit)
    elif correction is not None:
        fit.correction = correction[-1] - design.storage.shift @ correction[:-1]
    return fit


def least_squares_of_targets(
    problem: Problem, alphas: Array, start: Array | None
) -> Iterator[Fits]:
    """The fits of several targets at one alpha, all at once. It declines a poor condition."""
    design, form, alpha = problem.design, problem.regularizer.quadratic, float(alphas[0, 0])
    if (alphas != alpha).any():
        return
    space = penalised_space(design, form, alpha)
    if space.method != "cholesky" or space.condition > _PLAIN_REFINEMENT:
        return

    def block(part: Problem, span: slice) -> Fits:
        own = part.design
        coefs = space.solve(own.moments.cross)
        if space.condition > _WELL_CONDITIONED:
            score = centred_correlation(own, own.residuals(own.coordinates.theta(coefs)))
            coefs += space.solve(score - alpha * form.gradient(coefs))
        thetas = own.coordinates.theta(space.min_norm(coefs.T).T)
        states = squared_states(own, thetas)
        return certify_squared(part, "cholesky", alphas[0, span], thetas, states, space=space)

    fits = in_target_blocks(problem, block)
    fits.root = space.full_factor if form.is_zero else None
    yield from [fits] * len(alphas)


def _refine(
    problem: Problem, space: ColumnSpace, theta: Array
) -> tuple[Array, Array, FirstOrderState, int]:
    """The refined theta, what rounding took from it, its first-order state, and the steps taken."""
    design, regularizer = problem.design, problem.separable
    previous, steps = math.inf, 0
    while True:
        state = state_of_sweep(design, exact_sweep(design, theta))
        neg_gradient = state.neg_gradient
        if regularizer.has_quadratic:
            neg_gradient = problem.with_quadratic_gradient(neg_gradient, theta[:-1])
        step = design.coordinates.theta(space.solve(neg_gradient), state.mean_dual)
        moved, size = theta + step, design.coordinates.size(step)
        correction = (theta - moved) + step
        theta, steps = moved, steps + 1
        settled = space.contraction * size <= 1e-4 * EPS * design.coordinates.size(theta)
        if settled or size > previous / 2 or steps == _MOST_REFINEMENTS:
            break
        previous = size

    if not design.has_gram:
        return theta, correction, state_of_sweep(design, exact_sweep(design, theta)), steps
    # The last step is as small as rounding, so the Gram matrix can update the state across it.
    change = design.gram @ step[:-1]
    gain = float(step[:-1] @ (state.neg_gradient - change / 2)) + state.mean_dual**2 / 2
    loss = max(state.loss - gain, 0.0)
    state = FirstOrderState(loss, state.neg_gradient - change, 0.0, np.sqrt(2 * loss))
    return theta, correction, state, steps
