"""The relaxed lasso: gamma times a fit, plus 1 − gamma times least squares on its support."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._certify.fits import Fit, Fits
from .._data.design import Design
from .._kernels import Array, Index
from .._numerics import linalg
from .._problem.problem import Problem, embed
from .._solvers.costs import DIRECT_COLUMNS
from .._solvers.driver import fit_one
from .held_out import held_out_fits, squared_errors, used_columns

# Falling, as the alphas do, so that a tie goes to the fit that is shrunk most.
GAMMAS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
# Between these shares of its length, what is new in a column is too little for a Cholesky factor.
_INDEPENDENT, _COLLINEAR = 1e-3, 1e-6


def unpenalised_on(problem: Problem, support: Index) -> Fit:
    """The certified fit of some columns without the penalty, within any bounds."""
    return fit_one(problem.select(support).at(0.0))


def relaxed_errors(problem: Problem, path: Iterable[Fits], test: Design) -> Array:
    """The mean squared errors on `test` of a path's fits: for each alpha, one for each gamma."""
    design, fits = problem.design, list(path)
    used = used_columns(fits, design.p)
    used[0] = True
    columns = np.flatnonzero(used)
    shrunk = np.vstack([own.full_thetas(design.p)[:, np.append(columns, -1)] for own in fits])
    supports = shrunk[:, :-1] != 0
    refits = np.array(list(_refits(problem.select(columns), supports)))
    mixed = GAMMAS[:, None] * shrunk[:, None] + (1 - GAMMAS[:, None]) * refits[:, None]
    mixtures = replace(fits[0], thetas=mixed.reshape(-1, len(columns) + 1), columns=columns)
    errors = squared_errors(held_out_fits([mixtures], design, test)).reshape(len(shrunk), -1)
    # What is the same fit must tie, whatever the rounding.
    empty = ~supports.any(axis=1)
    errors[empty] = errors[empty.argmax(), 0]
    for k in np.flatnonzero((supports[1:] == supports[:-1]).all(axis=1)):
        errors[k + 1, -1] = errors[k, -1]
    return errors.ravel()


def _refits(problem: Problem, supports: Array) -> Iterator[Array]:
    """The theta of least squares on each support."""
    design, theta, last = problem.design, None, np.zeros(0, np.intp)
    has_gram = design.p <= DIRECT_COLUMNS and not problem.regularizer.is_bounded
    for support in map(np.flatnonzero, supports):
        if theta is None or not np.array_equal(support, last):
            coef, last = np.zeros(design.p), support
            if has_gram and len(support) and (own := _from_gram(design, support)) is not None:
                coef[support] = own
            elif len(support):
                coef = embed(unpenalised_on(problem, support).theta, support, design.p)[:-1]
            theta = design.coordinates.theta(coef)
        yield theta


def _from_gram(design: Design, support: Index) -> Array | None:
    """The coefficients of least norm; or None, if columns are nearly collinear but not exactly."""
    std = design.column_std[support]
    correlations = design.gram[np.ix_(support, support)] / std / std[:, None]
    factor, order, rank, _ = lapack.dpstrf(correlations.T, tol=_COLLINEAR**2, overwrite_a=True)
    if factor[rank - 1, rank - 1] < _INDEPENDENT:
        return None
    order, head, coef = order - 1, np.asfortranarray(factor[:rank, :rank]), np.zeros(len(support))
    std, cross = std[order], design.moments.cross[support[order]]
    coef[:rank] = linalg.cholesky_solve(head, (cross / std)[:rank]) / std[:rank]
    if rank < len(support):
        null = np.vstack([linalg.solve_upper(head, factor[:rank, rank:]), -np.eye(len(std) - rank)])
        null = np.linalg.qr(null / std[:, None])[0]
        coef -= null @ (coef @ null)
    return coef[np.argsort(order)]
