"""Ridge regression whose penalty and noise maximise the evidence."""

import math
from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.build import Data, new_rows
from .._data.products import with_intercept
from .._data.validation import check_count, check_flag, check_number
from .._inference.bayes.evidence import Evidence, Hyperprior
from .._inference.report import Report
from .._inference.tables.summary import POSTERIOR
from .._inference.uncertainty import Uncertainty, tiles_about
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.model import Model
from .._problem.problem import Problem
from .._solvers.least_squares.factored import least_squares
from .._solvers.least_squares.ridge_path import ridge_fits
from .._stored import keys
from .._warn import warn
from .bayes import Bayesian
from .fitted import Fitted
from .parameters import with_parameters

# Four square arrays of this order take 2 GiB, the most that a work array may elsewhere.
_MOST_SUMMARISED = 8192


@with_parameters
class BayesianRidge(Bayesian):
    """Ridge regression whose penalty and noise maximise the evidence.

    The noise is N(0, 1/alpha_) and each coefficient N(0, 1/lambda_), with gamma priors on both
    precisions. The iterates and the stopping rule are scikit-learn's. If they stop far short of
    the largest evidence, as y in large units can make them, a warning gives the `alpha_init` and
    `lambda_init` that reach it.

    Parameters
    ----------
    max_iter : int
    tol : float
        Stop when the coefficients change by less than this, summed.
    alpha_1, alpha_2, lambda_1, lambda_2 : float
        The shape and the rate of the gamma prior on each precision.
    alpha_init, lambda_init : float, optional
        Where to start: by default 1 / var(y), and 1.
    compute_score : bool
        Keep `scores_`.
    fit_intercept : bool
    verbose : bool
        Print how many iterations it took.
    copy_X
        Accepted for scikit-learn's sake; it has no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    alpha_, lambda_ : float
    sigma_ : ndarray of shape (p, p)
        The posterior covariance of `coef_`, computed on first use.
    scores_ : ndarray of shape (n_iter_ + 1,), or empty
        The log evidence with the gamma priors, from the start to the end.
    X_offset_, X_scale_ : ndarray of shape (p,)
        The columns' means (zeros without an intercept), and ones.
    certificate_ : Certificate
        Of `coef_` as the ridge fit at the final precisions.
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> model = fr.BayesianRidge().fit(*load_diabetes(return_X_y=True))
    >>> round(model.alpha_**-0.5, 1)
    54.2
    """

    __module__ = "fastreg"
    _stored_keys = Bayesian._stored_keys | keys(
        "_directions _variances _mean_weight _statistics _shortfall _column_std",
        _level_variance="_offset_variance",
    )

    _shortfall = ""

    _: KW_ONLY
    max_iter: int = 300
    tol: float = 1e-3
    alpha_1: float = 1e-6
    alpha_2: float = 1e-6
    lambda_1: float = 1e-6
    lambda_2: float = 1e-6
    alpha_init: float | None = None
    lambda_init: float | None = None
    compute_score: bool = False
    fit_intercept: bool = True
    copy_X: bool = True
    verbose: bool | int = False

    def _number(self, name: str) -> float:
        return check_number(getattr(self, name), name)

    def _fit(self, model: Model, data: Data) -> Fitted:
        prior = Hyperprior(*map(self._number, ("alpha_1", "alpha_2", "lambda_1", "lambda_2")))
        noise = None if self.alpha_init is None else self._number("alpha_init")
        coef = None if self.lambda_init is None else self._number("lambda_init")
        if noise == coef == 0:
            raise ValueError("alpha_init and lambda_init are both 0: one must be positive")
        tol = check_number(self.tol, "tol", ends="()")
        max_iter = check_count(self.max_iter, "max_iter")
        scored, design = check_flag(self.compute_score, "compute_score"), data.design
        problem = model.problem(design)
        evidence = Evidence(problem, prior)
        best = evidence.maximise(noise, coef, tol, max_iter, scored)
        if best.change >= tol:
            unsettled = (
                f"The precisions have not settled after max_iter={max_iter} iterations: the "
                f"coefficients still change by more than tol={tol:g}"
            )
            warn(unsettled, ConvergenceWarning)
        elif self.verbose:
            print(f"The precisions settled in {best.n_iter} iterations.")
        shortfall = ""
        if restart := evidence.restart(best, tol, max_iter):
            shortfall = (
                f"The precisions stopped far short of the largest evidence, whose logarithm is "
                f"{restart.gain:,.0f} higher, as can happen with X or y in extreme units. To reach "
                f"it, pass alpha_init={restart.noise_precision:g}, "
                f"lambda_init={restart.coef_precision:g}"
            )
            if restart.noise_rate != prior.noise_rate:
                shortfall += f", alpha_2={restart.noise_rate:g}"
            warn(shortfall, ConvergenceWarning)
        noise, coef = best.noise_precision, best.coef_precision
        variances = 1 / (coef + noise * evidence.eigenvalues)
        effective_df = design.fit_intercept + noise * float(evidence.eigenvalues @ variances)
        alpha = coef / noise / design.weights.mass
        fit = next(ridge_fits(problem, np.array([alpha]), evidence.axes)).first(design.p)
        if not fit.certificate.converged and design.n > design.p:  # it refines, at a pass a step
            fit = least_squares(problem.at(alpha))
        return Fitted.of(
            design,
            fit,
            alpha_=noise,
            lambda_=coef,
            scores_=np.array(best.scores),
            n_iter_=best.n_iter,
            X_offset_=design.coordinates.centre,
            X_scale_=np.ones(design.p),
            _directions=evidence.directions(),
            _variances=variances,
            _shortfall=shortfall,
            _column_std=with_intercept(design).column_std,
            _offset_variance=design.fit_intercept / (noise * design.weights.mass),
            _mean_weight=design.weights.mass / design.n,
            _statistics={"n_rows": design.n, "effective_df": effective_df, "scale": noise**-0.5},
        )

    def _null_part(self, rows: Array) -> Array:
        """The part of each row in the null space of X, where the posterior is the prior."""
        if len(self._directions) == rows.shape[1]:
            return rows[:, :0]
        return rows - rows @ self._directions.T @ self._directions

    def _root(self) -> Array:
        null_part = self._null_part(np.eye(len(self.coef_))) / math.sqrt(self.lambda_)
        return np.hstack([self._directions.T * np.sqrt(self._variances), null_part])

    @cached_property
    def sigma_(self) -> Array:
        directions = self._directions
        with own_threads(directions.size):
            if 2 * len(directions) > directions.shape[1]:
                root = self._root()
                return root @ root.T
            # Most of each variance is the prior's, so taking the data's part from it loses nothing.
            sigma: Array = (directions.T * (self._variances - 1 / self.lambda_)) @ directions
        sigma.flat[:: len(sigma) + 1] += 1 / self.lambda_
        return sigma

    def _deviations(self, X: Any) -> Array:
        def variances(tile: Array) -> Array:
            row_part: Array = (tile @ self._directions.T) ** 2 @ self._variances
            null_part: Array = (self._null_part(tile) ** 2).sum(axis=1) / self.lambda_
            return row_part + null_part

        rows = new_rows(X)
        with own_threads(rows.n * rows.p):
            parts = list(tiles_about(rows, self.X_offset_, variances))
        return np.sqrt(np.concatenate(parts) + float(1 / self.alpha_))

    def _problem(self, data: Data) -> Problem:
        alpha = self.lambda_ / self.alpha_ / data.design.weights.mass
        return self._model().problem(data.design, alpha)

    def _report(self) -> Report:
        if (p := len(self.coef_)) > _MOST_SUMMARISED:
            raise MemoryError(
                f"a summary of {p:,} columns needs several {p:,} × {p:,} arrays "
                f"({p * p / 2**27:,.1f} GiB each): use predict(X, return_std=True)"
            )
        root = np.pad(self._root(), ((1, 0), (1, 0)))
        root[0, 0] = math.sqrt(self._offset_variance)
        known = "The two precisions are taken as known, at the values that maximise the evidence."
        return Report(
            self.coef_,
            self.intercept_ if self._offset_variance else None,
            Uncertainty.full(self.X_offset_, root),
            math.inf,
            POSTERIOR,
            self._statistics,
            [f"{self._shortfall}." if self._shortfall else known],
            (self.alpha_**-0.5, math.inf),
            noise_weight=self._mean_weight,
            column_std=self._column_std,
        )
