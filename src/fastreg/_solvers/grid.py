"""Default grids of alphas."""

import numpy as np

from .._factor.spectrum import spectrum
from .._kernels import Array
from .._problem.loss import SQUARED
from .._problem.problem import Problem
from .._problem.regularizer import Separable
from .columns_in_use import columns_in_use
from .costs import is_huge
from .driver import measure_for
from .null_fit import null_fit

# The grid where nothing can enter the fit, as when y is constant.
_NO_SIGNAL = 1e-15
# A quadratic penalty's grid runs from nearly no fit to nearly no penalty.
_ABOVE_LARGEST, _BELOW_SMALLEST = 1e2, 1e-4


def alpha_grid(problem: Problem, count: int | Array, ratio: float = 1e-3) -> Array:
    """The alphas that were given, or that many. With an L1 term, they fall by `ratio` from the
    least alpha that keeps its coefficients at zero."""
    if not isinstance(count, int):
        return count
    measure_for(problem, count)
    if (used := columns_in_use(problem)) is not None:
        problem = used.part_of(problem)
    design, regularizer = problem.design, problem.regularizer
    neg_gradient, curvature = null_fit(problem)
    if not isinstance(regularizer, Separable) or regularizer.has_l1:
        top = regularizer.largest_alpha(neg_gradient * (design.column_std > 0))
        if problem.loss != SQUARED:
            top *= 1 + 1e-7  # at the threshold itself a hinge's optimum is not unique
        else:  # or rounding would let a column in
            is_plain = isinstance(regularizer, Separable) and not len(regularizer.free_columns)
            top *= 1 + (1e-13 if is_plain else 1e-10)
        return np.geomspace(top, top * ratio, count) if top > 0 else np.full(count, _NO_SIGNAL)
    if not regularizer.quadratic.is_diagonal and not is_huge(design):
        axes = spectrum(design, regularizer.quadratic, 0.0)
        eigenvalues = axes.gram_eigenvalues[axes.penalty_eigenvalues > 0]
    else:
        has_l2 = regularizer.l2 > 0
        eigenvalues = design.column_std[has_l2] ** 2 / regularizer.l2[has_l2]
    eigenvalues = curvature * eigenvalues[eigenvalues > 0]
    if not len(eigenvalues):
        return np.full(count, _NO_SIGNAL)
    top, bottom = _ABOVE_LARGEST * eigenvalues.sum(), _BELOW_SMALLEST * eigenvalues.min()
    return np.geomspace(top, bottom, count)
