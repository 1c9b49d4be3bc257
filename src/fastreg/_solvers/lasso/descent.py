"""A lasso or elastic net path on a sparse X, by coordinate descent on several alphas at once.

Its cost goes with the entries stored, not with the square of the support, so it suits text and
other counts with thousands of columns in use. Each batch starts from the line through the last two
fits. The method is in _kernels/abreast.pyx.
"""

from collections.abc import Iterator

import numpy as np

from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._data.products import centred_response
from ..._kernels import Array, Index
from ..._kernels.abreast import AHEAD, WIDTH, Descent
from ..._numerics.threads import check_cancelled
from ..._problem.problem import Problem
from ..costs import abreast_budget
from .large_support import same_signs

# Descent sees violations only as it passes, so it aims within tol: by these shares, in turn.
_MARGINS = 0.3, 0.03, 1e-3
_EPOCHS_PER_ITERATION = 50


def descent_abreast(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits by batches of alphas. It declines once one has taken as long as Gram fits would."""
    design, regularizer = problem.design, problem.separable
    if not design.column_std.any():
        return
    # In order of length, the processor predicts where each column's loop ends.
    order = np.argsort(-design.storage.column_counts(), kind="stable")
    solver, places = _solver(problem, order), np.argsort(order)
    most_work = min(
        abreast_budget(design), _EPOCHS_PER_ITERATION * problem.max_iter * design.storage.entries
    )
    coef = regularizer.clip(np.zeros(design.p) if start is None else start[:-1])
    coef, slope = np.where(design.column_std > 0, coef, regularizer.clip(0 * coef)), 0 * coef
    for first in range(0, len(alphas), WIDTH):
        batch = alphas[first : first + WIDTH]
        padded = np.pad(batch, (0, WIDTH - len(batch)), "edge")
        ahead = np.outer(padded - alphas[max(first - 1, 0)], slope)
        solver.begin(padded, same_signs(regularizer, coef, coef + ahead)[:, order])
        for margin in _MARGINS:
            while not solver.advance(margin * problem.tol, most_work):
                check_cancelled()
                if solver.work >= most_work:
                    return
            coefs = solver.solutions().take(places, axis=1)
            thetas = design.coordinates.theta(coefs[: len(batch)])
            states = squared_states(design, thetas)
            n_iter = -(-solver.epochs // _EPOCHS_PER_ITERATION)
            fits = certify_squared(problem, "coordinate descent", batch, thetas, states, n_iter)
            if fits.n_certified() == len(fits):
                break
        yield fits
        coef, fall = coefs[-1], padded[-1] - padded[-2]
        distinct = fall < -1e-3 * padded[-1]  # or else the slope would be mostly error
        slope = (coef - coefs[-2]) / fall if distinct else 0 * coef


def _solver(problem: Problem, order: Index) -> Descent:
    design, regularizer = problem.design, problem.separable
    roots = design.weights.root_shares()
    matrix = design.storage.by_column(roots, order)
    penalty = regularizer.l1, regularizer.l2, regularizer.lower, regularizer.upper
    columns = np.array([design.moments.mean, design.column_std, *penalty]).take(order, axis=1)
    indices = np.pad(matrix.indices.astype(np.int32), (0, AHEAD))
    indptr = matrix.indptr.astype(np.intp)
    return Descent(matrix.data, indices, indptr, columns, roots * centred_response(design))
