"""Maximum likelihood with Student's t noise.

Alternate between the coefficients, by Newton's method, and the scale and degrees of freedom, by a
Newton method of their own. For symmetric noise the two blocks are orthogonal in the information, so
the alternation converges in a few rounds.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from ..._certify.certify import certify
from ..._certify.fits import Fit
from ..._data.design import Design
from ..._data.products import resolution
from ..._kernels import ROUNDING, TINY, Array, pointwise
from ..._problem.loss import HUBER, StudentLoss
from ..._problem.problem import Problem
from ..._problem.scale import MedianScale
from .quasi_newton import QuasiNewton
from .solve import solve_smooth

# Below this the likelihood favours fits through a few rows; above, the noise is Gaussian.
LEAST_DF, MOST_DF = 0.5, 1e6


def least_df(design: Design) -> float:
    """The lowest df that a fit may take. With df below k / (n − k), k parameters gain without
    bound by fitting k rows exactly."""
    k, n = design.p + design.fit_intercept, max(design.weights.mass, design.n)
    return min(max(LEAST_DF, 2 * k / max(n - k, 1)), 30.0)


def _best_scale(design: Design, residuals: Array, df: float, scale: float, zero: float) -> float:
    """The root of mean (df + 1) r² / (df σ² + r²) = 1, by Newton's method in log σ from `scale`;
    0 if it falls to `zero`."""
    weights = design.weights
    for _ in range(200):
        if scale <= zero:
            return 0.0
        loss = StudentLoss(df, scale)
        _, slope, curvature = pointwise.along(loss, residuals, residuals, 0.0, weights.values)
        mean = -slope / weights.total / scale**2
        rate = (slope - curvature) / weights.total / scale**2
        step = min(max((1 - mean) / min(rate, -TINY), -2.0), 1.0)
        scale *= math.exp(step)
        if abs(step) < 1e-8:
            break
    return scale


def _df_score(design: Design, residuals: Array, df: float, scale: float) -> float:
    """The slope in df of the mean log-likelihood, at the best scale for that df."""
    loss = StudentLoss(df, scale)
    total = pointwise.along(loss, residuals, residuals, 0.0, design.weights.values)[0]
    if df < 1e3:
        expected = digamma((df + 1) / 2) - digamma(df / 2)
    else:  # the series, since the difference cancels
        expected = 1 / df + 1 / (2 * df**2) - 1 / (4 * df**4)
    return float(expected / 2 - total / design.weights.total / ((df + 1) * scale**2))


def _best_noise(
    design: Design, residuals: Array, df: float, scale: float, zero: float, stride: float
) -> tuple[float, float]:
    """The df and scale at the nearest maximum, bracketed by steps from `stride` up in log df."""
    known: dict[float, float] = {}

    def score(log_df: float) -> float:
        nonlocal scale
        if log_df not in known:
            trial = math.exp(log_df)
            best = _best_scale(design, residuals, trial, scale, zero)
            scale = best or scale
            slope = _df_score(design, residuals, trial, best) if best else None
            known[log_df] = -1.0 if slope is None else slope * math.exp(2 * log_df)
        return known[log_df]

    least = least_df(design)
    low, high, near = math.log(least), math.log(MOST_DF), math.log(df)
    direction = math.copysign(1, score(near))
    while True:
        far = min(max(near + direction * stride, low), high)
        if score(far) * direction <= 0:
            df = math.exp(brentq(score, near, far, xtol=1e-12))
            break
        if far in (low, high):
            df = least if far == low else MOST_DF
            break
        near, stride = far, 4 * stride
    return df, _best_scale(design, residuals, df, scale, zero)


def fit_student(problem: Problem, given_df: float | None) -> tuple[Fit, float]:
    """The fit, and its degrees of freedom. The columns are independent."""
    design = problem.design
    robust = problem.at(0.0, HUBER)
    robust.rule, robust.tol = MedianScale(), 1e-2
    start = solve_smooth(robust, None)
    residuals, df = design.residuals(start.theta), given_df or max(4.0, least_df(design))
    scale = start.scale or float(design.weights.average(np.abs(residuals)))
    zero = max(resolution(design, start.theta) or 1e-14 * scale, 1e-120)
    newton = QuasiNewton(problem.at(0.0, StudentLoss(df, max(scale, zero))), start.theta)
    error, rounds = 0.25, 0
    while scale and rounds < problem.max_iter:
        rounds, before = rounds + 1, (df, scale)
        if given_df is None:
            stride = min(error, 0.25) + 1e-9
            df, scale = _best_noise(design, newton.residuals, df, scale, zero, stride)
        else:
            scale = _best_scale(design, newton.residuals, df, scale, zero)
        newton.restart(problem.at(0.0, StudentLoss(df, max(scale, zero))), newton.theta)
        # Changes count in 1/df, in which the likelihood keeps its curvature as the tails vanish.
        error = scale and max(abs(1 / df - 1 / before[0]), abs(scale / before[1] - 1))
        error = max(error - ROUNDING * design.coordinates.size(newton.theta) / max(scale, zero), 0)
        settled = error <= problem.tol and newton.optimality <= max(problem.tol, newton.floor)
        if settled and scale:
            break
        newton.minimise(max(error / 100, problem.tol / 100), 100)
    point = newton.point(with_duals=False)
    point.scale, point.scale_error, point.n_iter = scale, error if scale else 0.0, max(rounds, 1)
    return certify(problem, point), df
