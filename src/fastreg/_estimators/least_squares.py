"""`LinearRegression` and `Ridge`."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import scipy.linalg

from .._data.build import Data
from .._data.design import Design
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import as_floats, check_number
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.model import MAX_ITER, TOL, Model
from .._problem.problem import Problem
from .._solvers.driver import fit_one, pose
from .._solvers.least_squares.batch import PlainRidge
from .._solvers.targets import fit_targets
from .._stored import keys
from ..losses import Squared
from ..penalties import L2
from .fitted import Fitted
from .parameters import with_parameters
from .streaming import Streaming

_SQUARED = Squared()


def _fit_each(
    problem: Problem, data: Data, alphas: list[float], squeeze: bool
) -> tuple[Fitted, Callable[[], Array] | None]:
    """Fit each target at its alpha. Also returns what gives a root of the Gram matrix, if any."""
    if data.y.ndim == 1:
        fit = fit_one(problem.at(alphas[0]))
        return Fitted.of(data.design, fit), fit.root
    fits = fit_targets(problem, np.array([alphas]))
    return Fitted.of_targets(data, fits, squeeze), fits.root


@with_parameters
class LinearRegression(Streaming):
    """Least squares: minimise Σ w·(y − intercept − X @ coef)².

    If columns are dependent or X is wide, the coefficients are those of least norm.

    Parameters
    ----------
    fit_intercept : bool
    positive : bool
        Keep every coefficient at 0 or more.
    bounds : (lower, upper), optional
        Each is None, a number, or one number for each coefficient.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    tol : float
        What the certificate must reach. It never affects the rank.
    copy_X, n_jobs
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    certificate_ : Certificate
    rank_ : int
        Of the centred X. Like `singular_`, absent with bounds and after an iterative solve.

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 3, 5])
    >>> model.coef_, model.rank_
    (array([1., 1.]), 1)
    """

    __module__ = "fastreg"
    _stored_keys = Streaming._stored_keys | keys("_singular")
    _many_targets = True

    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    bounds: Any = None
    half_life: float | None = None
    tol: float = TOL
    copy_X: bool = True
    n_jobs: int | None = None

    def _model(self) -> Model:
        return Model(_SQUARED, bounds=self.bounds, tol=self.tol, positive=self.positive)

    def _plain_ridge(self) -> PlainRidge | None:
        return None if self.positive or self.bounds is not None else PlainRidge()

    def _fit(self, model: Model, data: Data) -> Fitted:
        design = data.design
        fitted, root = _fit_each(pose(model, design), data, [0.0] * data.targets, squeeze=False)
        del fitted.attributes["n_iter_"]
        if root is None:
            fitted.attributes["_singular"] = None
            return fitted
        rows = data.statistics.count if isinstance(data, PseudoRows) else len(data.y)
        factor = root()
        singular = factor * math.sqrt(design.weights.mass), min(rows, design.p)
        if factor.shape[1] > design.n:  # it is as large as X
            singular = _singular_values(*singular)
        fitted.attributes |= {"rank_": len(factor), "_singular": singular}
        return fitted

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted X, computed on first use."""
        if getattr(self, "_singular", None) is None:
            raise AttributeError("singular_ needs a fit by a direct method, without bounds")
        self._singular: tuple[Array, int] = _singular_values(*self._singular)
        return self._singular[0]

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__())
        if state.get("_singular") is not None:
            state["_singular"] = _singular_values(*state["_singular"])
        return state


def _singular_values(source: Array, count: int) -> tuple[Array, int]:
    """The singular values of `source`, padded to `count`, and `count`. A vector is kept as is."""
    if source.ndim == 2:
        with own_threads(source.size):
            source = np.pad(scipy.linalg.svdvals(source), (0, count - min(source.shape)))
    return source, count


@with_parameters
class Ridge(Streaming):
    """Minimise Σ w·(y − intercept − X @ coef)² + alpha·‖coef‖².

    Parameters
    ----------
    alpha : float, or array of shape (targets,)
        On scikit-learn's scale: Σ w times that of `solve`.
    fit_intercept : bool
    standardize : bool
        Penalise as if columns had unit variance. Coefficients stay in the user's units.
    penalty_weights : array of shape (p,), optional
        A factor on each coefficient's penalty; 0 leaves it free, and infinity leaves it out.
    positive : bool
        Keep every coefficient at 0 or more.
    bounds : (lower, upper), optional
        Each is None, a number, or one number for each coefficient.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    tol : float
        What the certificate must reach.
    max_iter : int, optional
        The most outer iterations, for bounds and for very large sparse X.
    copy_X, solver, random_state
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    certificate_ : Certificate
    n_iter_ : ndarray of shape (targets,)
    solver_ : str
        The method that ran.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    __module__ = "fastreg"
    _many_targets = True

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_weights: Any = None
    positive: bool = False
    bounds: Any = None
    half_life: float | None = None
    tol: float = TOL
    max_iter: int | None = None
    copy_X: bool = True
    solver: str = "auto"
    random_state: Any = None

    def _model(self) -> Model:
        max_iter = MAX_ITER if self.max_iter is None else self.max_iter
        penalty = L2(self.penalty_weights)
        rest = self.tol, max_iter, self.positive
        return Model(_SQUARED, penalty, self.standardize, self.bounds, None, *rest)

    def _plain_ridge(self) -> PlainRidge | None:
        others = self.bounds, self.penalty_weights
        if self.positive or any(own is not None for own in others) or not np.isscalar(self.alpha):
            return None
        return PlainRidge(alpha := self._alphas(1)[0], 0.0, bool(alpha and self.standardize))

    def _alpha_unit(self, design: Design) -> float:
        return 1 / design.weights.mass

    def _alphas(self, targets: int) -> list[float]:
        if np.isscalar(self.alpha):
            return [check_number(self.alpha, "alpha")] * targets
        alphas = [check_number(a, "alpha") for a in as_floats(self.alpha, "alpha").ravel().tolist()]
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {targets} targets")
        return alphas * (targets // len(alphas))

    def _fit(self, model: Model, data: Data) -> Fitted:
        alphas = [alpha / data.design.weights.mass for alpha in self._alphas(data.targets)]
        fitted, _ = _fit_each(pose(model, data.design), data, alphas, squeeze=True)
        fitted.attributes["n_iter_"] = fitted.all_certificates().records["n_iter"].copy()
        fitted.attributes["solver_"] = fitted.attributes["certificate_"].method
        return fitted
