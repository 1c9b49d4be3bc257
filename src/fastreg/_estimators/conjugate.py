"""The exact posterior under a conjugate prior."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.build import Data, new_rows
from .._data.labels import by_label
from .._data.products import with_intercept
from .._data.stream.chunks import likelihood_sums
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import as_generator, check_count
from .._factor.quadratic_form import MatrixForm
from .._inference.bayes.posterior import Posterior, PosteriorSample, Prior, Statistics, posterior
from .._inference.report import Report
from .._inference.tables.summary import POSTERIOR
from .._kernels import EPS, Array
from .._numerics.blas_limits import own_threads
from .._problem.model import Model
from .._problem.problem import Problem
from .._problem.regularizer import Separable
from .._stored import from_state, keys, to_state
from .bayes import Bayesian
from .fitted import Fitted
from .parameters import with_parameters
from .streaming import Streaming

# A noise prior that supplies more of the variance than this is worth a word.
_NOTABLE_SHARE = 0.1


@with_parameters
class BayesianLinearRegression(Bayesian, Streaming):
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
    _stored_keys = Streaming._stored_keys | keys(
        "_rows _columns _column_std", _state="_posterior_state"
    )

    prior_mean: Any = 0.0
    prior_precision: Any = 1.0
    noise_variance: float | None = None
    noise_prior: tuple[float, float] = (1e-6, 1e-6)
    _: KW_ONLY
    fit_intercept: bool = True
    half_life: float | None = None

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
            if by_label(given := getattr(self, name), columns, name) is not given:
                raise ValueError(f"{name} is labelled in another order than X: put it in that one")

    def _fit_first_chunk(self, model: Model, data: Data) -> Fitted:
        try:
            return self._fit(model, data)
        except ValueError as error:
            if "improper" not in str(error):
                raise
            raise ValueError(f"{error}. Or give partial_fit a larger first chunk") from error

    def _prior(self, p: int, columns: Any) -> Prior:
        mean = by_label(self.prior_mean, columns, "prior_mean")
        precision = by_label(self.prior_precision, columns, "prior_precision")
        return Prior.of(p, mean, precision, self.noise_variance, self.noise_prior)

    def _fit(self, model: Model, data: Data) -> Fitted:
        statistics, count = Statistics.of(data.design), data.design.n
        if isinstance(data, PseudoRows):
            statistics.means += np.append(data.origin.x[0], data.origin.y[0])
            statistics.rows = data.statistics.rows
            statistics.log_weights = data.statistics.log_weights
            count = data.statistics.count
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
            "_posterior_state": to_state(found),
            "_rows": statistics.rows,
            "_columns": columns,
            "_column_std": with_intercept(data.design).column_std,
        }
        return Fitted(attributes, found.certificate)

    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        found = from_state(Posterior, self._posterior_state)
        if not found.shape:
            raise ValueError(
                f"the posterior of the noise is improper: half_life has faded the rows to "
                f"{self._rows:.2g} of a row. Add rows, or give noise_variance or a noise_prior of "
                "larger shape"
            )
        return found

    def sample_posterior(self, n: int = 1, random_state: Any = None) -> PosteriorSample:
        """n joint draws: their `.coefs`, `.intercepts` and `.noise_variances`."""
        return self._posterior().sample(check_count(n, "n"), as_generator(random_state))

    def _deviations(self, X: Any) -> Array:
        found, rows = self._posterior(), new_rows(X)
        with own_threads(rows.n * rows.p):
            fit_std = found.uncertainty(1.0).at_rows(rows)
        return np.hypot(1, fit_std) * math.sqrt(found.mean_variance)

    def _problem(self, data: Data) -> Problem:
        design, prior = data.design, self._prior(data.design.p, self._columns)
        form = MatrixForm(prior.root.T @ prior.root, prior.mean)
        problem = self._model().problem(design, 1 / design.weights.mass)
        return problem.on(design, Separable.of(np.zeros(design.p), form))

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
            column_std=self._column_std,
        )


def _noise_has_faded(statistics: Statistics, prior: Prior, count: int) -> bool:
    """Whether decay, and not a lack of rows, leaves the posterior of σ² improper."""
    needed = statistics.fit_intercept + prior.flat.shape[1] - 2 * prior.shape
    least = max(needed, -math.inf if prior.scale else EPS)
    return prior.noise_variance is None and statistics.rows <= least < count
