"""A ridge path on a sparse X, from one Krylov space for all alphas.

It takes as many passes as conjugate gradients would for the least alpha alone. No preconditioner
but the penalty's own weights keeps the systems shifts of each other, so columns in very different
units make it slow. The method is in _kernels/multi_shift.pyx.
"""

from collections.abc import Iterator

import numpy as np

from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._data.products import hessian_product
from ..._kernels import Array
from ..._kernels.multi_shift import MultiShift
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from ..costs import krylov_steps

# A fit that stands in for a decomposition must be about as exact: this far within tol.
_MARGIN = 1e-3
# Fits are certified this many at a time.
_BATCH = 16


def krylov_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """It declines the alphas that are not done in a fair share of a decomposition's time."""
    design, moments = problem.design, problem.design.moments
    scale = (design.column_std > 0) / np.sqrt(problem.separable.l2)
    columns = moments.cross, scale, np.ascontiguousarray(moments.mean), design.column_std
    solver = MultiShift(alphas.copy(), *columns, moments.y_variance, _MARGIN * problem.tol)
    product = hessian_product(design, None, repeated=True)
    for _ in range(min(krylov_steps(design, len(alphas)), 100 * problem.max_iter)):
        if solver.done == len(alphas):
            break
        check_cancelled()
        solver.step(product(solver.theta))
    for first in range(0, solver.done, _BATCH):
        batch = slice(first, min(first + _BATCH, solver.done))
        thetas = design.coordinates.theta(solver.solutions[batch] * scale)
        states = squared_states(design, thetas)
        yield certify_squared(problem, "conjugate gradient", alphas[batch], thetas, states)
