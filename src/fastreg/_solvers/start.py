"""Where robust fits begin."""

import numpy as np

from .._data.design import Design
from .._factor.column_space import penalised_space
from .._kernels import Array
from .._numerics.order_statistics import order_statistic
from .._problem.problem import Problem
from .costs import is_huge

_SAMPLE = 4096


def sample_rows(design: Design, size: int = _SAMPLE) -> tuple[Array, Array]:
    """Evenly spaced rows [x - shift, 1], and their shifted responses."""
    size = min(size, max((1 << 20) // (design.p + 1), 64))
    rows = np.arange(0, design.n, -(-design.n // size))
    return design.rows(rows), design.y[rows] - design.y_shift


def cold_start(problem: Problem, quantile: float = 0.5) -> Array:
    """A first theta: least squares, unless outliers make a fit with no slopes at all better.
    Its offset is the given quantile of the residuals."""
    design, regularizer = problem.design, problem.separable
    candidates = [np.zeros(design.p)]
    if not is_huge(design):
        design.measure(gram=True)
        if not regularizer.is_nonsmooth:
            space = penalised_space(design, regularizer.quadratic, problem.alpha)
            candidates.append(space.solve(design.moments.cross))
    rows, y = sample_rows(design)
    best, least = np.append(regularizer.clip(candidates[0]), 0.0), np.inf
    for coef in candidates:
        theta = np.append(regularizer.clip(coef), 0.0)
        residuals = y - rows @ theta
        if design.fit_intercept:
            theta[-1] = order_statistic(residuals, quantile)
        residual_scale = order_statistic(np.abs(residuals - theta[-1]), 0.75)
        if residual_scale < least:
            best, least = theta, residual_scale
    return best
