"""The functions `solve` and `path`."""

from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

from .._data import build_design
from .._data.validation import check_number
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.loss import SQUARED
from .._problem.model import MAX_ITER, TOL, Model, check_alphas, warn_unless_converged
from .._problem.problem import Fit, Problem
from .._results import Path, Solution
from .._solvers.driver import fit_one, fit_path, wants_gram
from .._solvers.grid import default_alphas
from ..losses import Loss, Squared
from ..penalties import L1, Penalty

_SQUARED, _L1 = Squared(), L1()


def check_alpha(penalty: Penalty | None, alpha: float | None) -> float:
    if penalty is None and alpha is not None:
        raise ValueError(f"alpha={alpha!r} needs a penalty, such as penalty=L1()")
    if penalty is not None and alpha is None:
        raise ValueError(f"penalty={penalty!r} needs alpha, its strength")
    return 0.0 if alpha is None else check_number(alpha, "alpha")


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
        The penalty's strength. Give both or neither.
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
        solution = model.solution(design, fit_one(model.problem(design, alpha)), alpha)
    warn_unless_converged([solution.certificate], model.tol, max_iter=model.max_iter)
    return solution


def path(
    X: Any,
    y: Any,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty = _L1,
    alphas: Any = 100,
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
    design = build_design(X, y, sample_weight, fit_intercept)
    with own_threads(design.n * design.p):
        problem = model.problem(design)
        grid = alpha_grid(problem, grid)
        builder = model.path(design, grid, progress(fit_path(problem, grid), len(grid), verbose))
    del design, problem
    result = builder.build()
    warn_unless_converged(
        result.certificates, model.tol, max_iter=model.max_iter, each=("alpha", grid.tolist())
    )
    return result


def alpha_grid(problem: Problem, alphas: int | Array, ratio: float = 1e-3) -> Array:
    if not isinstance(alphas, int):
        return alphas
    if problem.shape == SQUARED and wants_gram(problem, alphas):
        _ = problem.design.gram  # in the same pass as the margins that the grid needs
    return default_alphas(problem, alphas, ratio)


def progress(fits: Iterable[Fit], count: int, verbose: bool) -> Iterable[Fit]:
    return tqdm(fits, total=count, unit="fit") if verbose else fits
