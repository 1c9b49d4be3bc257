"""`BayesianRidge` and `BayesianLinearRegression`."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._design.build import Data, new_rows
from .._design.validation import check_count, check_flag, check_number
from .._inference.evidence import Evidence, Hyperprior
from .._inference.labels import in_order
from .._inference.posterior import Posterior, PosteriorSample, Prior, Statistics, posterior
from .._inference.report import Report, Subject
from .._inference.same_data import require_same_data
from .._inference.summary import POSTERIOR, Summary
from .._inference.uncertainty import Uncertainty, tiles_about
from .._inference.whitened import centre_of
from .._kernels import EPS, Array
from .._kernels.threads import own_threads
from .._model import Model
from .._solvers.least_squares import least_squares
from .._solvers.problem import Problem
from .._solvers.spectrum import spectral_path
from .._streaming.chunks import likelihood_sums
from .._streaming.condensed import Condensed
from ..losses import Squared
from ..penalties import L2
from .base import Fitted, LinearModel
from .robust import generator
from .streaming import Streaming
from .summarised import labels_of, read_again

# A noise prior that supplies more of the variance than this is worth a word.
_NOTABLE_SHARE = 0.1
# Four square arrays of this order take 2 GiB, the most that a work array may elsewhere.
_MOST_SUMMARISED = 8192


class _Bayesian(LinearModel):
    """A subclass gives its predictive spread, its report, and the problem that its mean solves."""

    def _model(self) -> Model:
        return Model(Squared(), L2())

    def _deviations(self, X: Any) -> Array:
        raise NotImplementedError

    def _report(self) -> Report:
        raise NotImplementedError

    def _problem(self, data: Data) -> Problem:
        raise NotImplementedError

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean for each row of X; on request its standard deviation, with noise."""
        mean = super().predict(X)
        return (mean, self._deviations(X)) if check_flag(return_std, "return_std") else mean

    def summary(  # type: ignore[override]
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        names: Any = None,
        terms: Any = None,
    ) -> Summary:
        """The posterior as a table, with credible and predictive intervals.

        Parameters
        ----------
        X, y, sample_weight : optional
            Not needed, as the fit holds its posterior. If given, the fit must be their optimum.
        names, terms : optional
            As in `LinearRegression.summary`.
        """
        check_is_fitted(self)
        if not (X is None and y is None and sample_weight is None):
            data = read_again(self, X, y, sample_weight)
            with own_threads(data.design.storage.entries):
                fit = self.coef_, self.intercept_, self.certificate_
                require_same_data(Subject(self._problem(data), "squared", *fit))
        return Summary(type(self).__name__, self._report(), labels_of(self, X, names, terms))


class BayesianRidge(_Bayesian):
    """Ridge regression whose strength, and the noise's, maximise the evidence.

    The noise is N(0, 1/alpha_) and each coefficient N(0, 1/lambda_), with gamma priors on both
    precisions. The iterates and the stopping rule are scikit-learn's.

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

    alpha_: float
    lambda_: float
    X_offset_: Array
    _directions: Array
    _variances: Array
    _level_variance: float
    _mean_weight: float
    _statistics: dict[str, float]

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool | int = False,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose

    def _number(self, name: str) -> float:
        return check_number(getattr(self, name), name)

    def _fit(self, model: Model, data: Data) -> Fitted:
        prior = Hyperprior(*map(self._number, ("alpha_1", "alpha_2", "lambda_1", "lambda_2")))
        noise = None if self.alpha_init is None else self._number("alpha_init")
        coef = None if self.lambda_init is None else self._number("lambda_init")
        if noise == coef == 0:
            raise ValueError("alpha_init and lambda_init are both 0: one must be positive")
        tol, most = check_number(self.tol, "tol", ends="()"), check_count(self.max_iter, "max_iter")
        scored, design = check_flag(self.compute_score, "compute_score"), data.design
        problem = model.problem(design)
        evidence = Evidence(problem, prior)
        best = evidence.maximise(noise, coef, tol, most, scored)
        if best.change >= tol:
            warnings.warn(
                f"The precisions have not settled after max_iter={most} iterations: the "
                f"coefficients still change by more than tol={tol:g}",
                ConvergenceWarning,
                stacklevel=3,
            )
        elif self.verbose:
            print(f"The precisions settled in {best.n_iter} iterations.")
        noise, coef = best.noise_precision, best.coef_precision
        variances = 1 / (coef + noise * evidence.strength)
        used = design.fit_intercept + noise * float(evidence.strength @ variances)
        alpha = coef / noise / design.mass
        fit = next(spectral_path(problem, np.array([alpha])))
        if not fit.certificate.converged and design.n > design.p:  # it refines, at a pass a step
            fit = least_squares(problem.at(alpha))
        return Fitted.of(
            design,
            fit,
            alpha_=noise,
            lambda_=coef,
            scores_=np.array(best.scores),
            n_iter_=best.n_iter,
            X_offset_=centre_of(design),
            X_scale_=np.ones(design.p),
            _directions=evidence.directions(),
            _variances=variances,
            _level_variance=design.fit_intercept / (noise * design.mass),
            _mean_weight=design.mass / design.n,
            _statistics={"n_rows": design.n, "effective_df": used, "scale": noise**-0.5},
        )

    def _unseen(self, rows: Array) -> Array:
        """The part of each row that lies where only the prior speaks."""
        if len(self._directions) == rows.shape[1]:
            return rows[:, :0]
        return rows - rows @ self._directions.T @ self._directions

    def _root(self) -> Array:
        unseen = self._unseen(np.eye(len(self.coef_))) / math.sqrt(self.lambda_)
        return np.hstack([self._directions.T * np.sqrt(self._variances), unseen])

    @cached_property
    def sigma_(self) -> Array:
        directions = self._directions
        if 2 * len(directions) > directions.shape[1]:
            root = self._root()
            return root @ root.T
        # Most of each variance is the prior's, so taking the data's part from it loses nothing.
        sigma: Array = (directions.T * (self._variances - 1 / self.lambda_)) @ directions
        sigma.flat[:: len(sigma) + 1] += 1 / self.lambda_
        return sigma

    def _deviations(self, X: Any) -> Array:
        def variances(_: Any, tile: Array) -> Array:
            seen: Array = (tile @ self._directions.T) ** 2 @ self._variances
            unseen: Array = (self._unseen(tile) ** 2).sum(axis=1) / self.lambda_
            return seen + unseen

        rows = new_rows(X)
        with own_threads(rows.storage.entries):
            parts = list(tiles_about(rows, self.X_offset_, variances))
        return np.sqrt(np.concatenate(parts) + 1 / self.alpha_)

    def _problem(self, data: Data) -> Problem:
        return self._model().problem(data.design, self.lambda_ / self.alpha_ / data.design.mass)

    def _report(self) -> Report:
        if (p := len(self.coef_)) > _MOST_SUMMARISED:
            raise MemoryError(
                f"a summary of {p:,} columns needs several {p:,} × {p:,} arrays "
                f"({p * p / 2**27:,.1f} GiB each): use predict(X, return_std=True)"
            )
        root = np.pad(self._root(), ((1, 0), (1, 0)))
        root[0, 0] = math.sqrt(self._level_variance)
        return Report(
            self.coef_,
            self.intercept_ if self._level_variance else None,
            Uncertainty.full(self.X_offset_, root),
            math.inf,
            POSTERIOR,
            self._statistics,
            ["The two precisions are taken as known, at the values that maximise the evidence."],
            (self.alpha_**-0.5, math.inf),
            noise_weight=self._mean_weight,
        )


class BayesianLinearRegression(_Bayesian, Streaming):
    """The exact posterior under a Gaussian prior: coef | σ² ~ N(prior_mean, σ²·prior_precision⁻¹).

    A row of weight w has noise N(0, σ²/w). The intercept's prior density is 1, which costs one
    degree of freedom. An improper posterior is refused.

    Parameters
    ----------
    prior_mean : float or array of shape (p,)
    prior_precision : float, or array of shape (p,) or (p, p)
        In units of 1/σ², so a number is `Ridge`'s alpha. Where it is zero the prior is flat.
        In a stream or on Dask, pandas labels on either must follow the columns of X.
    noise_variance : float, optional
        σ², if it is known.
    noise_prior : (shape, scale)
        Otherwise σ² is inverse-gamma. The scale is in y's units squared; (0, 0) is the density
        1/σ², which no units affect.
    fit_intercept : bool
    half_life : float, optional
        In rows. Each row's likelihood is raised to the power 2^(−age / half_life): its weight is
        multiplied by that, and it counts for that much of a row in the posterior of σ².

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
        The posterior's mode, and its mean.
    noise_variance_ : float
        The posterior mean of σ²; infinite if the rows are too few, or have faded too far.
    log_evidence_ : float
        The log density of y under the prior. NaN if `prior_precision` is singular, or if the
        rows have faded so far that the posterior of σ² is improper.
    certificate_ : Certificate

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.BayesianLinearRegression(0.0, 2.0, noise_variance=1.0)
    >>> model.fit([[0], [1], [2]], [1, 3, 5]).coef_, model.summary().stderr[1:]
    (array([1.]), array([0.5]))
    """

    __module__ = "fastreg"

    _state: dict[str, Any]
    _rows: float
    _columns: Any

    def __init__(
        self,
        prior_mean: Any = 0.0,
        prior_precision: Any = 1.0,
        noise_variance: float | None = None,
        noise_prior: tuple[float, float] = (1e-6, 1e-6),
        *,
        fit_intercept: bool = True,
        half_life: float | None = None,
    ) -> None:
        self.prior_mean = prior_mean
        self.prior_precision = prior_precision
        self.noise_variance = noise_variance
        self.noise_prior = noise_prior
        self.fit_intercept = fit_intercept
        self.half_life = half_life

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the posterior.

        Parameters
        ----------
        X : array, data frame, sparse matrix or Dask collection of shape (n, p)
            If it is a frame, a pandas `prior_mean` or `prior_precision` is read by its labels.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Precisions, not counts: a row of weight w has noise of variance σ²/w. Zero drops a row.
        """
        return super().fit(X, y, sample_weight)

    def _check_columns(self, columns: Any) -> None:
        for name in ("prior_mean", "prior_precision"):
            if in_order(given := getattr(self, name), columns, name) is not given:
                raise ValueError(f"{name} is labelled in another order than X: put it in that one")

    def _fit_first_chunk(self, model: Model, data: Data) -> Fitted:
        try:
            return self._fit(model, data)
        except ValueError as error:
            if "improper" not in str(error):
                raise
            raise ValueError(f"{error}. Or give partial_fit a larger first chunk") from error

    def _prior(self, p: int, columns: Any) -> Prior:
        mean = in_order(self.prior_mean, columns, "prior_mean")
        precision = in_order(self.prior_precision, columns, "prior_precision")
        return Prior.of(p, mean, precision, self.noise_variance, self.noise_prior)

    def _fit(self, model: Model, data: Data) -> Fitted:
        statistics, count = Statistics.of(data.design), data.design.n
        if isinstance(data, Condensed):
            statistics.means += np.append(data.origin.x[0], data.origin.y[0])
            statistics.rows, statistics.log_weights = data.summary.rows, data.summary.log_weights
            count = data.summary.count
        elif self.half_life is not None:
            sums = likelihood_sums(data, self._half_life(), len(data.y) - 1)
            statistics.rows, statistics.log_weights = sums
        columns = data.design.names
        prior = self._prior(data.design.p, columns)
        if _noise_has_faded(statistics, prior, count):  # the coefficients do not depend on σ²
            found = posterior(statistics, replace(prior, noise_variance=1.0))
            found = replace(found, shape=0.0, variance=math.inf, log_evidence=math.nan)
        else:
            found = posterior(statistics, prior)
        attributes = {
            "coef_": found.coef,
            "intercept_": found.intercept,
            "noise_variance_": found.mean_variance,
            "log_evidence_": found.log_evidence,
            "certificate_": found.certificate,
            "_state": vars(found),
            "_rows": statistics.rows,
            "_columns": columns,
        }
        return Fitted(attributes, [found.certificate])

    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        if not self._state["shape"]:
            raise ValueError(
                f"the posterior of the noise is improper: half_life has faded the rows to "
                f"{self._rows:.2g} of a row. Add rows, or give noise_variance or a noise_prior of "
                "larger shape"
            )
        return Posterior(**self._state)

    def sample_posterior(self, n: int = 1, random_state: Any = None) -> PosteriorSample:
        """n joint draws: their `.coefs`, `.intercepts` and `.noise_variances`."""
        return self._posterior().sample(check_count(n, "n"), generator(random_state))

    def _deviations(self, X: Any) -> Array:
        found, rows = self._posterior(), new_rows(X)
        with own_threads(rows.storage.entries):
            spread = found.uncertainty(1.0).at_rows(rows)
        deviations: Array = np.hypot(1, spread) * math.sqrt(found.mean_variance)
        return deviations

    def _problem(self, data: Data) -> Problem:
        design, prior = data.design, self._prior(data.design.p, self._columns)
        terms = Model(Squared()).raw_terms(design.p)
        terms.matrix, terms.center = prior.root.T @ prior.root, prior.mean
        return self._model().problem(design, 1 / design.mass, terms)

    def _report(self) -> Report:
        found = self._posterior()
        scale, df, notes = math.sqrt(found.variance), 2 * found.shape, []
        if found.prior_share > _NOTABLE_SHARE:
            notes.append(
                f"The scale in noise_prior supplies {found.prior_share:.0%} of the noise's "
                "variance. If that is not meant, give it in y's units squared, or pass (0, 0)."
            )
        return Report(
            found.coef,
            found.intercept if found.root[0].any() else None,
            found.uncertainty(found.variance),
            df,
            POSTERIOR,
            {"n_rows": self._rows, "scale": scale, "log_evidence": found.log_evidence},
            notes,
            (scale, df),
        )


def _noise_has_faded(statistics: Statistics, prior: Prior, count: int) -> bool:
    """Whether decay, and not a lack of rows, leaves the posterior of σ² improper."""
    needed = statistics.fit_intercept + prior.flat.shape[1] - 2 * prior.shape
    least = max(needed, -math.inf if prior.scale else EPS)
    return prior.noise_variance is None and statistics.rows <= least < count
