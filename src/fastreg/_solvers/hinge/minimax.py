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
from ..._kernels import EPS, TINY, Array, Mask
from ..._numerics import linalg
from ..._problem.problem import Problem
from ..constant import constant_fit
from .program import KINK_ROUNDING, NOISE, NUDGE, HingeProgram
from .vertex import solve_program

_PENALTY = 2.0
_ROWS_PER_COLUMN = 12
# Residuals are moved by this share of the largest, so that none tie.
_JITTER = 32 * EPS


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
        step, duals, width = _narrowest(rows[:, :order], residuals[kept])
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


def _narrowest(rows: Array, residuals: Array) -> tuple[Array, Array, float]:
    """The step to the narrowest corridor of these rows, their signed duals, and its half-width."""
    m, order = rows.shape
    width, ones = float(np.abs(residuals).max()), np.ones((m, 1))
    units = 1 / np.sqrt(np.where(rows.any(axis=0), np.mean(rows**2, axis=0), 1.0))
    excesses = np.concatenate([residuals - width, -residuals - width])
    program = HingeProgram(
        rows=np.block([[rows * units, ones], [-rows * units, ones]]),
        normals=np.arange(2 * m),
        y=excesses + _JITTER * width * linalg.generic_vector(2 * m),
        low=np.zeros(2 * m),
        high=np.full(2 * m, _PENALTY),
        quadratic=None,
        linear=np.append(np.zeros(order), -1.0),
        noise=np.full(order + 1, NOISE),
        nudge=NUDGE * width + TINY,
        tilt=np.zeros(order + 1),
    )
    vertex = solve_program(program, np.empty(0, np.intp))
    x, basis = vertex.x, vertex.basis
    x = x + (excesses[basis] - program.rows[basis] @ x) @ vertex.edges  # which undoes the jitter
    return x[:-1] * units, vertex.duals[:m] - vertex.duals[m:], max(width + x[-1], 0.0)
