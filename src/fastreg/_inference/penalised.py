"""The effective degrees of freedom of a penalised or bounded fit: Σ ∂fitted / ∂y.

Coefficients held at zero or at a bound do not follow y. The others form a ridge fit, weighted by
the loss's curvature (Zou, Hastie and Tibshirani, 2007). With a loss of straight pieces it is the
number of rows at a kink (Li and Zhu, 2008).
"""

import math

import numpy as np

from .._factor.column_space import column_space
from .._factor.spectrum import spectrum
from .._kernels import pointwise
from .._problem.loss import HINGE, SQUARED
from .._solvers.smooth.newton import is_huge
from .report import Subject, reweighted


def effective_df(subject: Subject) -> float:
    """NaN where it would need a decomposition that dwarfs the data."""
    problem, design, coef = subject.problem, subject.design, subject.coef
    terms, shape, level = problem.terms, problem.shape, float(design.fit_intercept)
    held = (coef <= terms.lower) | (coef >= terms.upper)
    active = np.flatnonzero(~(held | ((coef == 0) & (problem.alpha * terms.l1 > 0))))
    if shape.family == HINGE or subject.scale == 0:
        at_kink = np.abs(np.abs(subject.residuals) - shape.c) <= 100 * subject.rounding
        return min(float(np.count_nonzero(at_kink)), len(active) + level)
    if not len(active):
        return level
    part, alpha = design if len(active) == design.p else design.select(active), problem.alpha
    if shape != SQUARED:
        bends = pointwise.evaluate(shape, subject.residuals, 2)
        if not (bends > 0).any():
            return 0.0
        part, _ = reweighted(part, bends)
        alpha *= design.mass / part.mass
    terms = terms.select(active)
    if is_huge(part):
        return math.nan
    if not (terms.curved and alpha):
        return level + column_space(part).rank
    axes = spectrum(part, terms, alpha)
    return level + float(np.sum(axes.strength / (axes.strength + alpha * axes.stiffness)))
