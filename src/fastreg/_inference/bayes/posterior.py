"""The conjugate posterior of a linear model with Gaussian noise, from statistics of the rows.

Given σ², row i has variance σ²/wᵢ and coef ~ N(mean, σ²·precision⁻¹); σ² is known or inverse-gamma.
The intercept has density 1, so it integrates out against the weighted means. What is left is least
squares on the data's factor with the prior's root stacked under it: one QR decomposition gives the
posterior's mean, its precision and the residual that updates σ².
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
from scipy import sparse

from ..._certify.certificate import Certificate, Figures, judge
from ..._data.design import Design
from ..._data.memory import require_memory
from ..._data.validation import as_floats, check_number, per_column
from ..._factor.column_space import column_space, rank_revealing_qr
from ..._factor.flat_directions import flat_directions
from ..._kernels import EPS, ROUNDING, TINY, Array
from ..._numerics import linalg
from ..._problem.model import TOL, Model
from ..._solvers.least_squares.factored import least_squares
from ..._stored import keys
from ...losses import Squared
from ...penalties import Quadratic
from ..uncertainty import Uncertainty


@dataclass
class Statistics:
    """All that the posterior needs of the data."""

    rows: float
    mass: float
    """The sum of the weights."""
    log_weights: float
    """The sum of their logarithms."""
    means: Array
    """Of [X y], weighted; zeros without an intercept."""
    factor: Array
    """F with p + 1 columns, such that FᵀF is the weighted sum of products of [X y] − means."""
    fit_intercept: bool

    @classmethod
    def of(cls, design: Design) -> Self:
        require_memory(design.storage, design.p, design.p, "use BayesianRidge or Ridge")
        # The least-squares fit splits y into a part within X's span and a residual, which a Gram
        # matrix of [X y] would lose on a near-perfect fit.
        fit = least_squares(Model(Squared()).problem(design))
        columns = column_space(design).full_factor()
        factor = np.zeros((len(columns) + 1, design.p + 1))
        factor[:-1] = np.column_stack([columns, columns @ fit.theta[:-1]])
        factor[-1, -1] = math.sqrt(2 * fit.objective)
        weights, mass = design.weights.given, design.weights.mass
        log_weights = 0.0 if weights is None else float(np.log(weights).sum())
        means = np.append(design.coordinates.centre, design.y_shift + design.moments.y_mean)
        factor *= math.sqrt(mass)
        return cls(design.n, mass, log_weights, means, factor, design.fit_intercept)


@dataclass
class Prior:
    mean: Array
    root: Array
    """Independent rows L, with LᵀL the precision."""
    flat: Array
    """Columns that span the precision's null space."""
    log_determinant: float
    """Of the precision; NaN if it is singular."""
    noise_variance: float | None
    shape: float
    scale: float

    @classmethod
    def of(cls, p: int, mean: Any, precision: Any, noise_variance: Any, noise_prior: Any) -> Self:
        """From the parameters of `BayesianLinearRegression`, checked."""
        mean = per_column(mean, "prior_mean", p)
        if not np.isfinite(mean).all():
            raise ValueError("prior_mean has infinity")
        if noise_variance is not None:
            noise_variance = check_number(noise_variance, "noise_variance", ends="()")
        pair = as_floats(noise_prior, "noise_prior")
        if pair.shape != (2,) or not (np.isfinite(pair) & (pair >= 0)).all():
            raise ValueError(
                f"noise_prior must be a pair (shape, scale), each 0 or more; got {noise_prior!r}"
            )
        return cls(mean, *_factor_precision(precision, p), noise_variance, *pair.tolist())


def _factor_precision(given: Any, p: int) -> tuple[Array, Array, float]:
    """From `prior_precision`, the `root`, `flat` and `log_determinant` of a `Prior`."""
    precision = as_floats(given.toarray() if sparse.issparse(given) else given, "prior_precision")
    if precision.ndim < 2:
        diagonal = per_column(precision, "prior_precision", p)
        if not (np.isfinite(diagonal) & (diagonal >= 0)).all():
            raise ValueError(f"prior_precision must be finite and 0 or more; got {given!r}")
        log_determinant = float(np.log(diagonal).sum()) if diagonal.all() else math.nan
        return np.diag(diagonal**0.5)[diagonal > 0], np.eye(p)[:, diagonal == 0], log_determinant
    if precision.shape != (p, p):
        raise ValueError(f"prior_precision has shape {precision.shape}, but X has {p} columns")
    try:
        root, _, flat = Quadratic(precision)._regularizer(p).quadratic.axes
    except ValueError as error:
        raise ValueError(f"prior_precision is not usable: its {error}") from error
    return root, flat, math.nan if flat.size else 2 * float(np.linalg.slogdet(root)[1])


@dataclass
class Posterior:
    """The fitted value at `centre`, then the coefficients, are t about the fit with 2·shape df."""

    coef: Array
    intercept: float
    centre: Array
    root: Array
    """Given σ², their covariance is σ² · root @ root.T."""
    shape: float
    """Of the inverse-gamma posterior of σ²; infinite if σ² is known."""
    variance: float
    """Its scale over its shape, or the known σ²."""
    log_evidence: float
    certificate: Certificate
    prior_share: float
    """How much of `variance` comes from the scale of the noise's prior."""
    _stored_keys = keys(
        "coef intercept centre root shape variance log_evidence certificate prior_share"
    )

    @property
    def mean_variance(self) -> float:
        """The posterior mean of σ²."""
        return self.variance / (1 - 1 / self.shape) if self.shape > 1 else math.inf

    def uncertainty(self, variance: float) -> Uncertainty:
        return Uncertainty.full(self.centre, self.root * math.sqrt(variance))

    def sample(self, count: int, rng: np.random.Generator) -> "PosteriorSample":
        variances = np.full(count, self.variance)
        if self.shape < math.inf:
            variances *= self.shape / np.maximum(rng.standard_gamma(self.shape, count), TINY)
        moves = rng.standard_normal((count, self.root.shape[1])) @ self.root.T
        moves *= np.sqrt(variances)[:, None]
        intercepts = self.intercept + (moves[:, 0] - moves[:, 1:] @ self.centre)
        return PosteriorSample(self.coef + moves[:, 1:], intercepts, variances)


@dataclass(frozen=True, eq=False)
class PosteriorSample:
    """n independent draws from a posterior.

    Attributes
    ----------
    coefs : ndarray of shape (n, p)
    intercepts, noise_variances : ndarray of shape (n,)
    """

    __module__ = "fastreg"

    coefs: Array
    intercepts: Array
    noise_variances: Array


def posterior(data: Statistics, prior: Prior) -> Posterior:
    """The posterior of the coefficients and the noise. Raises ValueError if it is improper."""
    p, intercept_df = len(prior.mean), int(data.fit_intercept)
    _require_identified(data, prior)
    stacked = np.vstack([data.factor, np.column_stack([prior.root, prior.root @ prior.mean])])
    # Large rows first, or Householder's method would lose a weak prior beside strong data.
    order = np.argsort(-np.abs(stacked[:, :p]).max(axis=1), kind="stable")
    triangle = np.zeros((p + 1, p + 1))
    found = scipy.linalg.qr(stacked[order], mode="r", check_finite=False)[0][: p + 1]
    triangle[: len(found)] = found
    factor, squares = np.asfortranarray(triangle[:p, :p]), float(triangle[p, p] ** 2)
    coef = linalg.solve_upper(factor, triangle[:p, p])
    # One refinement gives a coefficient that the prior all but cancels its own relative accuracy.
    neg_gradient = (stacked[:, p] - stacked[:, :p] @ coef) @ stacked[:, :p]
    coef = coef + linalg.cholesky_solve(factor, neg_gradient)

    root = np.zeros((p + 1, p + intercept_df))
    root[1:, :p] = linalg.invert_upper(factor)
    root[0, p:] = data.mass**-0.5
    # The intercept and each flat direction take up one row.
    rows = data.rows - intercept_df - prior.flat.shape[1]
    log_determinants = data.log_weights + prior.log_determinant - intercept_df * math.log(data.mass)
    log_evidence = log_determinants / 2
    log_evidence -= np.log(np.abs(factor.diagonal())).sum() + rows / 2 * math.log(2 * math.pi)
    if prior.noise_variance is not None:
        shape, variance, share = math.inf, prior.noise_variance, 0.0
        log_evidence -= (rows * math.log(variance) + squares / variance) / 2
    else:
        shape, scale = prior.shape + rows / 2, prior.scale + squares / 2
        exact = squares <= (ROUNDING * np.linalg.norm(stacked[:, p])) ** 2
        if shape <= 0 or (exact and not prior.scale):
            raise ValueError(
                f"the posterior of the noise is improper: the {data.rows:g} sample(s) are fitted "
                "exactly. Give noise_variance, or a noise_prior of positive shape and scale"
            )
        variance, share = scale / shape, prior.scale / scale
        log_evidence += math.lgamma(shape) - shape * math.log(scale)
        if prior.shape and prior.scale:
            log_evidence += prior.shape * math.log(prior.scale) - math.lgamma(prior.shape)
    centre = data.means[:p]
    intercept = math.fsum([data.means[p], *(-centre * coef)]) if data.fit_intercept else 0.0
    certificate = _certify(stacked, factor, coef)
    return Posterior(
        coef, intercept, centre, root, shape, variance, float(log_evidence), certificate, share
    )


def _require_identified(data: Statistics, prior: Prior) -> None:
    if not prior.flat.size:
        return
    columns = data.factor[:, :-1]
    norms = np.linalg.norm(columns, axis=0)
    noise = 256 * math.sqrt(len(norms)) * norms + 2 * data.mass**0.5 * np.abs(data.means[:-1])
    # The prior's own null space is too inexact to decide this, if it charges for differences.
    shared = flat_directions(
        columns.T @ columns, prior.root.T @ prior.root, columns.__matmul__, EPS * noise
    )
    space = rank_revealing_qr(columns @ prior.flat, EPS * noise @ np.abs(prior.flat))
    if missing := max(len(space.dependent), shared.shape[1]):
        raise ValueError(
            f"the posterior is improper: prior_precision is zero along {missing} direction(s) in "
            f"which the {data.rows:g} sample(s) of X do not vary either. Make it positive there, "
            "or drop the collinear columns"
        )


def _certify(stacked: Array, factor: Array, coef: Array) -> Certificate:
    """A certificate that `coef` minimises the `stacked` sum of squares, whose QR has `factor`."""
    columns, response = stacked[:, :-1], stacked[:, -1]
    residuals, norms = response - columns @ coef, np.linalg.norm(columns, axis=0)
    neg_gradient = residuals @ columns
    violation = float(np.abs(neg_gradient / norms).max())
    gap = float(np.sum(linalg.solve_upper(factor, neg_gradient, True) ** 2)) / 2
    squares, null = float(residuals @ residuals), float(response @ response)
    figures = Figures.of_squares(squares, 0.0, violation, gap, null)
    figures.violation_rounding = ROUNDING * float(np.abs(coef) @ norms)
    return judge(figures, TOL, "qr", 1)
