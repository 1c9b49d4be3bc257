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
from ..._data.design import Design
from ..._kernels import Array, passes
from ..._kernels.multi_shift import MultiShift
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from ..costs import krylov_steps

# A fit that stands in for a decomposition must be about as exact: this far within tol.
_MARGIN = 1e-3
# Fits are certified this many at a time.
_BATCH = 16
# Passes over up to this many entries are too short for threads, and run this many at a time.
_SHORT_PASS, _RUN = 400_000, 64


def krylov_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The ridge fits. It declines the alphas that are not done within `krylov_steps`."""
    design, moments = problem.design, problem.design.moments
    scale = (design.column_std > 0) / np.sqrt(problem.separable.l2)
    columns = moments.cross, scale, np.ascontiguousarray(moments.mean), design.column_std
    solver = MultiShift(alphas.copy(), *columns, moments.y_variance, _MARGIN * problem.tol)
    _iterate(solver, design, min(krylov_steps(design, len(alphas)), 100 * problem.max_iter))
    for first in range(0, solver.done, _BATCH):
        batch = slice(first, min(first + _BATCH, solver.done))
        thetas = design.coordinates.theta(solver.solutions[batch] * scale)
        states = squared_states(design, thetas)
        yield certify_squared(problem, "conjugate gradient", alphas[batch], thetas, states)


def _iterate(solver: MultiShift, design: Design, steps: int) -> None:
    storage, order = design.storage.quick_copy()
    weights = None if design.weights.values is None else design.weights.values[order]
    total, stride = design.weights.total, _RUN if storage.entries <= _SHORT_PASS else 1
    for taken in range(0, steps, stride):
        if solver.done == len(solver.solutions):
            return
        check_cancelled()
        if stride > 1:
            solver.run(storage.rows, weights, total, min(stride, steps - taken))
        else:
            arguments = weights, solver.theta
            solver.step(storage.add(passes.hessian_product, arguments, 2, design.p), total)
