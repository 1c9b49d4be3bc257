"""The functions `solve` and `path`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._certify.fits import Fits
from .._certify.warning import warn_unless_converged
from .._data.build import build_design
from .._data.validation import check_count
from .._numerics.blas_limits import own_threads
from .._problem.model import MAX_ITER, TOL, Model, check_alpha, check_alphas
from .._problem.values import Loss, Penalty
from .._results import Path, Solution
from .._solvers.driver import fit_one, fit_path, pose
from .._solvers.grid import alpha_grid
from .._solvers.monitor import Monitor
from .._solvers.results import PathBuilder, solution_of
from ..losses import Squared
from ..penalties import L1

_SQUARED, _L1 = Squared(), L1()


def solve(
    X: Any,
    y: Any,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty | None = None,
    alpha: float | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    bounds: Any = None,
    scale: float | str | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Minimise Σ w·loss(y − intercept − X @ coef) / Σ w + alpha · penalty(coef).

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, p)
    y : array of shape (n,)
    loss : a loss from `fastreg.losses`
    penalty : a penalty from `fastreg.penalties`, or None
    alpha : float
        The factor on the penalty. Give both or neither.
    sample_weight : array of shape (n,), optional
        Whole weights act as repeated rows, and zero drops a row.
    fit_intercept : bool
    standardize : bool
        Penalise as if columns had unit variance. Coefficients stay in the user's units.
    bounds : (lower, upper), optional
        Each is None, a number, or one number for each coefficient.
    scale : float or "mad", optional
        The unit of the loss's thresholds. "mad" is the residuals' robust standard deviation,
        estimated together with the fit.
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import fastreg as fr
    >>> fit = fr.solve([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 90], loss=fr.losses.Absolute())
    >>> print(fit.coef.round(9), round(fit.intercept, 9), fit.certificate.converged)
    [2.] 1.0 True
    """
    model = Model(loss, penalty, standardize, bounds, scale, tol, max_iter)
    alpha = check_alpha(penalty, alpha)
    design = build_design(X, y, sample_weight, fit_intercept)
    with own_threads(design.n * design.p):
        problem = pose(model, design, alpha)
        solution = solution_of(model, problem, fit_one(problem))
    warn_unless_converged(solution.certificate, model.tol, max_iter=model.max_iter)
    return solution


def path(
    X: Any,
    y: Any,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty = _L1,
    alphas: Any = 100,
    max_nonzero: int | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    bounds: Any = None,
    scale: float | str | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    verbose: bool = False,
) -> Path:
    """Solve for many alphas, for little more than the price of one.

    The parameters not listed here are those of `solve`.

    Parameters
    ----------
    alphas : int or array
        The values, or how many. With an L1 term, a count runs geometrically from the least alpha
        that keeps every penalised coefficient at zero down to a thousandth of it. With a quadratic
        penalty it runs from almost no fit to almost no penalty.
    max_nonzero : int, optional
        End before the first alpha whose fit has more nonzero coefficients than this, which spares
        the dearest fits. The grid is the same.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Path
        With its alphas descending.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> fits = fr.path(*load_diabetes(return_X_y=True), alphas=4)
    >>> (fits.coefs != 0).sum(axis=1)
    array([ 0,  5,  8, 10])
    """
    if penalty is None:
        raise ValueError("penalty is None, so there is no path: use solve, or give a penalty")
    model = Model(loss, penalty, standardize, bounds, scale, tol, max_iter)
    grid = check_alphas(alphas)
    most = None if max_nonzero is None else check_count(max_nonzero, "max_nonzero", 0)
    design = build_design(X, y, sample_weight, fit_intercept)
    with own_threads(design.n * design.p):
        count = grid if isinstance(grid, int) else len(grid)
        problem, monitor = pose(model, design, n_alphas=count), Monitor(count, verbose)
        grid = alpha_grid(problem, grid)
        fits = fit_path(problem, grid)
        with monitor.bar:
            fits = fits if most is None else _while_sparse(fits, most, grid[0])
            builder = PathBuilder(model, problem, grid, monitor.watch(fits))
    del design, problem, fits
    each = "alpha", grid.tolist()
    warn_unless_converged(builder.certificates, model.tol, max_iter=model.max_iter, each=each)
    return builder.build()


def _while_sparse(path: Iterable[Fits], most: int, first_alpha: float) -> Iterator[Fits]:
    """The fits before the first that has more than `most` nonzero coefficients."""
    for number, fits in enumerate(path):
        counts = np.count_nonzero(fits.thetas[:, :-1], axis=1)
        kept = int(np.argmax(np.append(counts > most, True)))
        if kept:
            yield fits.head(kept)
        elif not number:
            raise ValueError(
                f"max_nonzero is {most}, but the first fit, at alpha {first_alpha:g}, already has "
                f"{counts[0]} nonzero coefficients: raise max_nonzero, or start at a larger alpha"
            )
        if kept < len(fits):
            return
