"""Where robust fits begin."""

import numpy as np

from .._data import Design
from .._factor.column_space import column_space
from .._kernels import Array
from .._problem.problem import Problem
from .smooth.newton import is_huge

_SAMPLE = 4096


def sample_rows(design: Design, size: int = _SAMPLE) -> tuple[Array, Array]:
    """Evenly spaced rows [x - shift, 1], and their shifted responses."""
    size = min(size, max((1 << 20) // (design.p + 1), 64))
    rows = np.arange(0, design.n, -(-design.n // size))
    return design.rows(rows), design.y[rows] - design.y_shift


def cold_start(problem: Problem, quantile: float = 0.5) -> Array:
    """Least squares, unless outliers have pulled it to where no slopes at all would do better."""
    design, terms = problem.design, problem.terms
    candidates = [np.zeros(design.p)]
    if not is_huge(design):
        _ = design.gram
        if not terms.has_knots:
            space = column_space(design, terms, problem.alpha)
            candidates.append(space.solve(design.margins.cross))
    rows, y = sample_rows(design)
    best, least = np.append(terms.clip(candidates[0]), 0.0), np.inf
    for coef in candidates:
        theta = np.append(terms.clip(coef), 0.0)
        residuals = y - rows @ theta
        if design.fit_intercept:
            theta[-1] = order_statistic(residuals, quantile)
        spread = order_statistic(np.abs(residuals - theta[-1]), 0.75)
        if spread < least:
            best, least = theta, spread
    return best


def order_statistic(values: Array, share: float) -> float:
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])
