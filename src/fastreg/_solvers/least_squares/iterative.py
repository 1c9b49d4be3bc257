"""Least squares and ridge by conjugate gradients, where neither p×p nor n×n would fit.

The preconditioner is the diagonal. It changes which solution an unpenalised fit with dependent
columns reaches, so a second solve, on the rows' side, finds the one of least norm.
"""

import copy
from collections.abc import Callable

import numpy as np

from ..._certify.certify import certify, dual_reference
from ..._certify.first_order import squared_evidence
from ..._data import Design
from ..._factor.column_space import column_space
from ..._kernels import EPS, Array, Mask
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Fit, Point, Problem, Terms

_STEPS_PER_ITERATION = 100
# A factorisation does this many flops in the time that a step spends on one stored entry.
_FLOPS_PER_ENTRY = 120
# Conjugate gradients seldom reach rounding in fewer steps than these.
_FEWEST_STEPS, _ROUNDING_TOL = 50, 1e-12
# A squared residual this many times the least so far is no longer the method's usual swing.
_REBOUND = 1e6
# The projection on the rows cannot be preconditioned, so columns whose entries are this many times
# larger or smaller than most are rescaled for it, and it gets a fixed number of steps.
_ODD_UNITS, _PROJECTION_STEPS, _MOST_ODD = 100.0, 5000, 1000


def conjugate_gradient(
    apply: Callable[[Array], Array], right: Array, diagonal: Array, goal: float, most: int
) -> tuple[Array, int]:
    """Solve until the residual, scaled by the root of the diagonal, has norm `goal`."""
    inverse = np.divide(1, diagonal, out=np.zeros(len(right)), where=diagonal > 0)
    solution, residual = np.zeros(len(right)), right.copy()
    direction = residual * inverse
    size = float(residual @ direction)
    goal, first = max(goal, EPS * size**0.5), size
    best, least = solution.copy(), size
    for step in range(most):
        if size <= goal * goal:
            return solution, step
        if size < least / 4:
            best, least = solution.copy(), size
        image = apply(direction)
        bend = direction @ image
        # On a singular system, what rounding leaves outside the range makes the steps blow up.
        if not bend > 0 or (size > _REBOUND * least and least < first / _REBOUND**2):
            return best, step
        solution += (size / bend) * direction
        residual -= (size / bend) * image
        scaled = residual * inverse
        size, previous = float(residual @ scaled), size
        direction = scaled + (size / previous) * direction
    return solution if size < _REBOUND * least else best, most


def newton_system(
    design: Design,
    terms: Terms,
    alpha: float,
    curvature: Array | None,
    pull: Array,
    goal: float,
    most: int,
    movable: Mask | bool = True,
) -> tuple[Array, int]:
    """The step in theta that cancels a pull on the centred coefficients and the mean fit."""
    live = np.append(movable & (design.spread > 0), design.fit_intercept)
    product, stiffness = design.hessian_product(curvature), alpha * terms.l2

    def apply(step: Array) -> Array:
        check_cancelled()
        image = product(design.theta(step[:-1], step[-1]))
        image[:-1] = design.centred(image) + stiffness * step[:-1]
        return image

    usual = 1.0 if curvature is None else float(design.average(curvature))
    diagonal = np.append(usual * design.spread**2 + stiffness, usual) * live
    step, steps = conjugate_gradient(apply, pull, diagonal, goal, most)
    return design.theta(step[:-1], step[-1]), steps


def affordable_steps(design: Design, flops: float) -> int:
    """The steps that take as long as this much dense algebra; none if too few to be worth a try."""
    step_flops = _FLOPS_PER_ENTRY * (design.storage.entries + 4 * (design.n + design.p) + 20_000)
    steps = int(flops / step_flops)
    return steps if steps >= _FEWEST_STEPS else 0


def quick_ridge(problem: Problem, start: Array | None) -> Fit | None:
    """Ridge on a sparse X, to rounding, if that takes half the time of a factorisation or less."""
    design = problem.design
    if not problem.terms.l2.all() or design.has_gram or "rows" in design.factorisations:
        return None
    if not (steps := affordable_steps(design, min(design.n, design.p) ** 3 / 6)):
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
        step, steps = newton_system(design, terms, problem.alpha, None, pull, goal, left)
        theta, left = theta + step, left - steps
    if not terms.has_l2:
        theta = shortest_theta(design, theta, problem.tol, most)
    (evidence,) = squared_evidence(design, theta[None])
    n_iter = max(-((left - most) // _STEPS_PER_ITERATION), 1)
    point = Point(theta, evidence, "conjugate gradient", n_iter, problem.shape, problem.alpha)
    return certify(problem, point)


def shortest_theta(design: Design, theta: Array, tol: float, most: int) -> Array:
    """Project the coefficients onto the row space: Xᵀa, where XXᵀa are the fitted values.

    The fitted values come first: if the projection cannot keep them, theta is returned as it is.
    """
    roots, mean, live = design.root_shares(), design.margins.mean, design.spread > 0
    counts = design.storage.column_counts()
    sizes = design.spread * np.sqrt(design.n / np.maximum(counts, 1))
    sizes = np.where(live, sizes / np.median(sizes[live] if live.any() else 1), 1.0)
    odd = np.flatnonzero((sizes > _ODD_UNITS) | (sizes < 1 / _ODD_UNITS))
    metric = np.ones(design.p)
    metric[odd] = sizes[odd] ** -2

    def coef(duals: Array) -> Array:
        return metric * design.centred(design.correlate(duals / roots))

    def fitted(coef: Array) -> Array:
        return roots * design.multiply(design.theta(coef, 0.0))

    lengths = roots**2 * design.multiply(np.append(metric, metric @ mean**2), squared=True)
    target = fitted(theta[:-1])
    size = float(np.linalg.norm(target[lengths > 0] / np.sqrt(lengths[lengths > 0])))
    duals, _ = conjugate_gradient(
        lambda a: fitted(coef(a)), target, lengths, 1e-3 * tol * size, min(most, _PROJECTION_STEPS)
    )
    short, size = coef(duals), float(np.linalg.norm(target))
    pull = np.append(design.centred(design.correlate((target - fitted(short)) / roots)), 0.0)
    plain = Terms.ridge(np.zeros(design.p))
    short += newton_system(design, plain, 0.0, None, pull, 1e-5 * tol * size, most)[0][:-1]
    # Among themselves and the full columns, their own units can still decide.
    odd = np.union1d(odd, np.flatnonzero(2 * counts > design.n)) if len(odd) else odd
    if 1 < len(odd) <= _MOST_ODD:
        space = column_space(design.select(odd))
        basic = np.zeros(len(odd))
        basic[space.independent] = short[odd[space.independent]]
        basic[space.independent] += space.dependence @ short[odd[space.dependent]]
        short[odd] = space.shortest(basic)
    if not np.linalg.norm(target - fitted(short)) <= tol * size:
        return theta
    return design.theta(short, theta[-1] + mean @ theta[:-1])
