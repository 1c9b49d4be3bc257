"""The effective degrees of freedom of a penalised or bounded fit: Σ ∂fitted / ∂y.

Coefficients held at zero or at a bound do not follow y. The others form a ridge fit, weighted by
the loss's curvature (Zou, Hastie and Tibshirani, 2007). With a loss of straight pieces it is the
number of rows at a kink (Li and Zhu, 2008).
"""

import math

import numpy as np

from .._data.products import reweighted
from .._factor.column_space import column_space
from .._factor.spectrum import spectrum
from .._problem.loss import SQUARED, HingeLoss
from .._problem.regularizer import Separable
from .._solvers.costs import is_huge
from .report import FittedProblem


def effective_df(solved: FittedProblem) -> float:
    """Σ ∂fitted / ∂y, or NaN where it would need a decomposition that dwarfs the data, or the
    curvature of a penalty that is not separable."""
    problem, design, coef = solved.problem, solved.design, solved.coef
    if not isinstance(problem.regularizer, Separable):
        return math.nan
    regularizer, loss, alpha = problem.separable, problem.loss, problem.alpha
    intercept_df = float(design.offsets)
    held = (coef <= regularizer.lower) | (coef >= regularizer.upper)
    active = np.flatnonzero(~(held | ((coef == 0) & (alpha * regularizer.l1 > 0))))
    if isinstance(loss, HingeLoss) or solved.scale == 0:
        at_kink = np.abs(np.abs(solved.residuals) - loss.threshold) <= 100 * solved.rounding
        return min(float(np.count_nonzero(at_kink)), len(active) + intercept_df)
    if not len(active):
        return intercept_df
    part = design if len(active) == design.p else design.select(active)
    if loss != SQUARED:
        curvatures = loss.curvature(solved.residuals)
        if not (curvatures > 0).any():
            return 0.0
        part, _ = reweighted(part, curvatures)
        alpha *= design.weights.mass / part.weights.mass
        intercept_df = float(part.offsets)
    regularizer = regularizer.select(active)
    if is_huge(part):
        return math.nan
    if not (regularizer.has_quadratic and alpha):
        return intercept_df + column_space(part).rank
    axes = spectrum(part, regularizer.quadratic, alpha)
    shrinkage = axes.gram_eigenvalues / (axes.gram_eigenvalues + alpha * axes.penalty_eigenvalues)
    return intercept_df + float(shrinkage.sum())
