"""Least maximum absolute residual, by generating rows.

Solve the linear program exactly on a few rows, add those that lie furthest outside its corridor,
and repeat until none does. As a sum of hinges: the half-width, plus twice any residual's excess
over it. The duals sum to one, so a factor above one makes that penalty exact.
"""

import math

import numpy as np

from ..._certify.certificate import Figures, judge
from ..._certify.fits import Fit
from ..._data.design import Design
from ..._factor.column_space import column_space
from ..._kernels import TINY, Array, Mask
from ..._problem.problem import Problem
from ..constant import constant_fit
from .program import KINK_ROUNDING, HingeProgram, solve_program

_PENALTY = 2.0
_ROWS_PER_COLUMN = 12


def solve_minimax(problem: Problem, start: Array | None) -> Fit:
    """The fit of least half-width. The columns must be independent, and the weights equal."""
    design = problem.design
    if (constant := constant_fit(problem)) is not None:
        return constant
    space, order = column_space(design), design.p + design.fit_intercept
    theta = design.coordinates.theta(space.solve(design.moments.cross))
    residuals, count = design.residuals(theta), _ROWS_PER_COLUMN * order + 50
    kept = np.arange(design.n)
    if 4 * count < design.n:
        lowest = np.argpartition(residuals, count)[:count]
        kept = np.union1d(lowest, np.argpartition(residuals, -count)[-count:])
    rounds = 0
    while True:
        rounds += 1
        rows, size = design.rows(kept), design.coordinates.size(theta)
        step, duals, width = _narrowest(rows[:, :order], residuals[kept], KINK_ROUNDING * size)
        theta[:order] += step
        residuals = design.residuals(theta)
        rounding = KINK_ROUNDING * (max(size, design.coordinates.size(theta)) + width)
        excess = np.abs(residuals) - width
        excess[kept] = 0
        outside = np.flatnonzero(excess > rounding)
        if not len(outside) or rounds >= problem.max_iter:
            break
        if len(outside) > count:
            outside = outside[np.argpartition(excess[outside], -count)[-count:]]
        kept = np.union1d(kept, outside)

    # Duals that balance, scaled to sum to one in size, bound the half-width from below.
    half_width, neg_gradient = float(np.abs(residuals).max()), duals @ rows
    whitened = space.whiten(design.coordinates.centred(neg_gradient))
    imbalance = math.sqrt(whitened @ whitened + (neg_gradient[-1] * design.fit_intercept) ** 2)
    dual_size = max(float(np.abs(duals).sum()), TINY) + imbalance
    bound = (float(duals @ residuals[kept]) - imbalance * half_width) / dual_size
    null = np.ptp(design.y) / 2 if design.fit_intercept else np.abs(design.y).max()
    figures = Figures(half_width, imbalance, half_width - bound, 1.0, float(null), 1.0)
    figures.objective_rounding = 4 * rounding
    certificate = judge(figures, problem.tol, "row generation", rounds)
    return Fit(theta, half_width, certificate, residuals=residuals)


def touching(design: Design, fit: Fit) -> Mask:
    """The rows on the edge of the corridor, but for rounding."""
    assert fit.residuals is not None
    rounding = 16 * KINK_ROUNDING * (design.coordinates.size(fit.theta) + fit.objective)
    return np.abs(fit.residuals) >= fit.objective - rounding


def _narrowest(rows: Array, residuals: Array, rounding: float) -> tuple[Array, Array, float]:
    """The step to the narrowest corridor of these rows, their signed duals, and its half-width."""
    m, order = rows.shape
    width, ones = float(np.abs(residuals).max()), np.ones((m, 1))
    program = HingeProgram(
        np.block([[rows, ones], [-rows, ones], [np.zeros(order), -1.0]]),
        np.concatenate([residuals - width, -residuals - width, [width]]),
        np.zeros(2 * m + 1),
        np.append(np.full(2 * m, _PENALTY), 1.0),
        np.zeros((order + 1, order + 1)),
        np.zeros(order + 1),
        np.full(2 * m + 1, rounding + KINK_ROUNDING * width),
    )
    vertex = solve_program(program, np.ones(2 * m + 1), to_vertex=False)
    return vertex.x[:-1], vertex.duals[:m] - vertex.duals[m:-1], max(width + vertex.x[-1], 0.0)
