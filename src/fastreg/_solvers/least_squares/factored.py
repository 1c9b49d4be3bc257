"""Least squares with at most a quadratic penalty, from one triangular factor.

Solve the normal equations with the factor of column_space.py. Unless the problem is large and well
conditioned, refine: residuals and gradients in double-double arithmetic bring the solution to that
of exact arithmetic on the input (Björck, 1967). Last, move to the solution of least norm.
"""

import math

import numpy as np

from ..._certify.certify import certify
from ..._certify.first_order import squared_evidence, sweep_evidence
from ..._factor.column_space import ColumnSpace, column_space
from ..._kernels import EPS, Array
from ..._problem.problem import Evidence, Fit, Point, Problem

# Up to this many entries of X, refinement costs next to nothing.
ALWAYS_REFINE = 50_000
# The normal equations alone are then good to about 1e-12.
WELL_CONDITIONED = 60.0
_MOST_REFINEMENTS = 12


def least_squares(problem: Problem) -> Fit:
    design, terms = problem.design, problem.terms
    space = column_space(design, terms, problem.alpha)
    pull = design.margins.cross
    if terms.matrix is not None:
        pull = pull - problem.alpha * terms.quadratic_gradient(np.zeros(design.p))
    theta, correction, steps, method = design.theta(space.solve(pull)), None, 0, space.method
    if design.storage.entries <= ALWAYS_REFINE or space.condition > WELL_CONDITIONED:
        theta, correction, evidence, steps = _refine(problem, space, theta)
        method += "+refinement"
    else:
        (evidence,) = squared_evidence(design, theta[None])

    # A dependent column's pull is that of the others, plus what the input's rounding left in it.
    if len(space.dependent):
        penalty = problem.alpha * terms.quadratic_gradient(theta[:-1])
        net = (evidence.pull - penalty)[space.independent] @ space.dependence
        evidence.pull[space.dependent] = net + penalty[space.dependent]
    point = Point(theta, evidence, method, 1 + steps, problem.shape, problem.alpha)
    fit = certify(problem, point, space)
    fit.correction = correction
    if space.dependence.any():
        mean_fit = theta[-1] + design.margins.mean @ theta[:-1]
        fit.theta, fit.correction = design.theta(space.shortest(theta[:-1]), mean_fit), None
    return fit


def _refine(
    problem: Problem, space: ColumnSpace, theta: Array
) -> tuple[Array, Array, Evidence, int]:
    """Theta, what rounding took from it, its evidence, and the number of steps."""
    design, terms = problem.design, problem.terms
    previous, steps = math.inf, 0
    while True:
        evidence = sweep_evidence(design, design.exact_sweep(theta))
        pull = evidence.pull
        if terms.curved:
            pull = pull - problem.alpha * terms.quadratic_gradient(theta[:-1])
        step = design.theta(space.solve(pull), evidence.level_pull)
        moved, size = theta + step, design.size(step)
        correction, theta, steps = (theta - moved) + step, moved, steps + 1
        settled = space.contraction * size <= 1e-4 * EPS * design.size(theta)
        if settled or size > previous / 2 or steps == _MOST_REFINEMENTS:
            break
        previous = size

    if not design.has_gram:
        return theta, correction, sweep_evidence(design, design.exact_sweep(theta)), steps
    # The last step is at the level of rounding, so the moments carry the evidence across it.
    change = design.gram @ step[:-1]
    gain = float(step[:-1] @ (evidence.pull - change / 2)) + evidence.level_pull**2 / 2
    loss = max(evidence.loss - gain, 0.0)
    return theta, correction, Evidence(loss, evidence.pull - change, 0.0, np.sqrt(2 * loss)), steps
