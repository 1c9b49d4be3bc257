"""The lasso, the elastic net or bounds for many targets, on one Gram matrix.

Each target has an active set of its own, so they take turns inside one compiled call.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._factor.column_space import ColumnSpace, column_space
from ..._kernels import Array
from ..._problem.problem import Problem
from ..costs import FEW_GRAM_COLUMNS
from ..target_blocks import in_target_blocks
from .quadratic import solve_each

# The steps towards a start, and their damping as a share of each column's variance.
_SPLITTING_STEPS, _DAMPING = 20, 0.01


def gram_fits_of_targets(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """Each row of the alphas has one for each target, and starts from the row before."""
    design, regularizer = problem.design, problem.separable
    space = column_space(design) if len(regularizer.free_columns) else None
    if space is not None and space.rank < design.p:  # no gap could be bounded for a whole batch
        return
    starts = np.broadcast_to(regularizer.clip(np.zeros(design.p)), (alphas.shape[1], design.p))
    for own in alphas:
        yield (fits := in_target_blocks(problem, partial(_block, own, starts, space)))
        starts = fits.thetas[:, :-1]


def _block(
    alphas: Array, starts: Array, space: ColumnSpace | None, problem: Problem, span: slice
) -> Fits:
    design = problem.design
    cross = np.multiply(design.moments.cross, design.column_std > 0, order="C")
    coefs = starts[span].copy()
    if design.p <= FEW_GRAM_COLUMNS and not coefs.any():
        coefs = _near_optimum(problem, cross, alphas[span])
    counts = solve_each(
        design.gram, cross, problem.separable, alphas[span], coefs, problem.max_iter
    )
    thetas = design.coordinates.theta(coefs)
    states = squared_states(design, thetas)
    return certify_squared(problem, "active set", alphas[span], thetas, states, counts, space=space)


def _near_optimum(problem: Problem, cross: Array, alphas: Array) -> Array:
    """Coefficients with nearly the right signs, from a few steps of ADMM for all targets at once.

    On collinear columns, the active set would otherwise take many steps for each target.
    """
    design, own = problem.design, problem.separable
    damping = _DAMPING * np.where(design.column_std > 0, design.column_std**2, 1.0)
    inverse = np.linalg.inv(design.gram / np.sqrt(np.outer(damping, damping)) + np.eye(design.p))
    inverse /= np.sqrt(np.outer(damping, damping))
    limit, divisor = np.outer(alphas, own.l1 / damping), 1 + np.outer(alphas, own.l2 / damping)
    base, reflection = 1.8 * cross @ inverse, 1.8 * damping[:, None] * inverse
    point = coefs = np.zeros(cross.shape)
    for _ in range(_SPLITTING_STEPS):
        point = point + base + (2 * coefs - point) @ reflection - 1.8 * coefs
        coefs = own.clip(
            (point - point.clip(-limit, limit)) / divisor if own.has_penalty else point
        )
    return coefs
