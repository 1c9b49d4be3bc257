"""Least squares and ridge by conjugate gradients, where neither p×p nor n×n would fit.

The preconditioner is the diagonal. It changes which solution an unpenalised fit with dependent
columns reaches, so a second solve, on the rows' side, finds the one of least norm.
"""

import copy
from collections.abc import Callable

import numpy as np

from .._design import Design
from .._kernels import EPS, Array
from .certificate import certify, dual_reference, squared_evidence
from .problem import Fit, Point, Problem, Terms

_STEPS_PER_ITERATION = 100
# A factorisation does this many flops in the time that a step spends on one stored entry.
_FLOPS_PER_ENTRY = 120
# Conjugate gradients seldom reach rounding in fewer steps than these.
_FEWEST_STEPS, _ROUNDING_TOL = 50, 1e-12


def conjugate_gradient(
    apply: Callable[[Array], Array], right: Array, diagonal: Array, goal: float, most: int
) -> tuple[Array, int]:
    """Solve until the residual, scaled by the root of the diagonal, has norm `goal`."""
    inverse = np.divide(1, diagonal, out=np.zeros(len(right)), where=diagonal > 0)
    solution, residual = np.zeros(len(right)), right.copy()
    direction = residual * inverse
    size = float(residual @ direction)
    goal = max(goal, EPS * size**0.5)
    for step in range(most):
        if size <= goal * goal:
            return solution, step
        image = apply(direction)
        bend = direction @ image
        if not bend > 0:
            return solution, step
        solution += (size / bend) * direction
        residual -= (size / bend) * image
        scaled = residual * inverse
        size, previous = float(residual @ scaled), size
        direction = scaled + (size / previous) * direction
    return solution, most


def newton_system(
    design: Design,
    terms: Terms,
    alpha: float,
    curvature: Array | float,
    pull: Array,
    goal: float,
    most: int,
) -> tuple[Array, int]:
    """The step in theta that cancels a pull on the centred coefficients and the mean fit."""
    live = np.append(design.spread > 0, design.fit_intercept)

    def apply(step: Array) -> Array:
        image = design.correlate(curvature * design.multiply(design.theta(step[:-1], step[-1])))
        image[:-1] = design.centred(image) + alpha * terms.l2 * step[:-1]
        return image

    usual = float(design.average(curvature * np.ones(design.n)))
    diagonal = np.append(usual * design.spread**2 + alpha * terms.l2, usual) * live
    step, steps = conjugate_gradient(apply, pull, diagonal, goal, most)
    return design.theta(step[:-1], step[-1]), steps


def quick_ridge(problem: Problem, start: Array | None) -> Fit | None:
    """Ridge on a sparse X, to rounding, if that takes half the time of a factorisation or less."""
    design = problem.design
    if not problem.terms.l2.all() or design.has_gram or "rows" in design.factorisations:
        return None
    step_flops = _FLOPS_PER_ENTRY * (design.storage.entries + 4 * (design.n + design.p) + 20_000)
    steps = int(min(design.n, design.p) ** 3 / 6 / step_flops)
    if steps < _FEWEST_STEPS:
        return None
    exact = copy.copy(problem)
    exact.tol = min(problem.tol, _ROUNDING_TOL)
    fit = iterative_least_squares(exact, start, steps)
    return fit if fit.certificate.converged else None


def iterative_least_squares(problem: Problem, start: Array | None, most: int = 0) -> Fit:
    design, terms = problem.design, problem.terms
    theta = design.theta(np.zeros(design.p) if start is None else start[:-1])
    left = most = most or _STEPS_PER_ITERATION * problem.max_iter
    for _ in range(3):
        (evidence,) = squared_evidence(design, theta[None])
        pull = np.append(evidence.pull - problem.alpha * terms.l2 * theta[:-1], 0.0)
        goal = problem.tol * dual_reference(design, problem.shape, evidence.dual_size) / 100
        step, steps = newton_system(design, terms, problem.alpha, 1.0, pull, goal, left)
        theta, left = theta + step, left - steps
    if not terms.has_l2:
        theta = shortest_theta(design, theta, problem.tol, most)
    (evidence,) = squared_evidence(design, theta[None])
    n_iter = max(-((left - most) // _STEPS_PER_ITERATION), 1)
    point = Point(theta, evidence, "conjugate gradient", n_iter, problem.shape, problem.alpha)
    return certify(problem, point)


def shortest_theta(design: Design, theta: Array, tol: float, most: int) -> Array:
    """Project the coefficients onto the row space: Xᵀa, where XXᵀa are the fitted values."""
    roots, mean = design.root_shares(), design.margins.mean

    def coef(duals: Array) -> Array:
        return design.centred(design.correlate(duals / roots))

    def fitted(coef: Array) -> Array:
        return roots * design.multiply(design.theta(coef, 0.0))

    lengths = roots**2 * design.multiply(np.append(np.ones(design.p), mean @ mean), squared=True)
    target = fitted(theta[:-1])
    size = np.linalg.norm(target[lengths > 0] / np.sqrt(lengths[lengths > 0]))
    duals, _ = conjugate_gradient(
        lambda a: fitted(coef(a)), target, lengths, 1e-5 * tol * size, most
    )
    return design.theta(coef(duals), theta[-1] + mean @ theta[:-1])
