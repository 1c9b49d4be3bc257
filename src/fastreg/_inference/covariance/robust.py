"""The asymptotic covariance of a fit with a smooth loss, whose derivative is ψ."""

import math

import numpy as np
from scipy.special import polygamma

from ..._kernels import Array
from ..._numerics import linalg
from ..._problem.loss import StudentLoss
from ..._solvers.smooth.student import LEAST_DF, MOST_DF
from ...losses import StudentT
from ..report import FittedProblem, Options, Report
from ..uncertainty import matrix_root
from . import absorbed_noise, sandwich
from .whitened import Whitened

# In z, a curvature below this share of the greatest is none.
_FLAT = 1e-10
# Beyond this df its own information is lost to rounding, and its effect on the rest is nil.
_GAUSSIAN_DF = min(1e3, MOST_DF)


def add_covariance(
    report: Report, solved: FittedProblem, whitened: Whitened, options: Options
) -> None:
    """Give the report the covariance that its method names: "H1", "sandwich" or "information"."""
    design, loss = solved.design, solved.problem.loss
    n, df = design.n, whitened.residual_df
    psi, curvatures = loss.derivative(solved.residuals), loss.curvature(solved.residuals)
    if report.method == "H1":
        # Huber (1981), section 7.6: his correction for small samples, times the inverse of XᵀX.
        curvature = float(curvatures.mean())
        if curvature <= 0:
            report.refusal = "No row is within the threshold, so there are no standard errors."
            return
        correction = 1 + whitened.parameters / n * float(curvatures.var()) / curvature**2
        deviation = correction * math.sqrt(psi @ psi / df / n) / curvature
        report.uncertainty = whitened.uncertainty(deviation * np.eye(whitened.size))
    elif report.method == "sandwich":
        inner = whitened.under(curvatures)
        meat = sandwich.independent(inner, psi) * n / df
        add_sandwich(report, whitened, inner.products(curvatures), matrix_root(meat))
        if absorbed_noise.is_possible(meat, whitened, psi):
            inliers = (psi != 0) | (curvatures != 0)
            absorbed_noise.mark_rows(report, whitened, options, solved.residuals, inliers)
    else:
        _add_information(report, solved, whitened, curvatures)


def add_sandwich(report: Report, whitened: Whitened, bread: Array, meat_root: Array) -> None:
    """Give the report bread⁻¹ · meat · bread⁻¹. Where the loss is flat, nothing is estimable."""
    values, vectors = np.linalg.eigh(bread)
    flat = values <= _FLAT * values.max(initial=0)
    inverse = (vectors[:, ~flat] / values[~flat]) @ vectors[:, ~flat].T
    report.uncertainty = whitened.uncertainty(inverse @ meat_root)
    if flat.any():
        moves = whitened.to_parameters @ vectors[:, flat]
        slack = math.sqrt(_FLAT) * np.linalg.norm(whitened.to_parameters, axis=1)[:, None]
        moves[np.abs(moves) <= slack] = 0
        cause = "Too few rows lie near the fit to give this a standard error: try cov='bootstrap'"
        report.uncertainty.add_non_estimable(moves, slack * (moves != 0), [cause] * moves.shape[1])
        report.notes.append(
            "Too few rows lie near the fit to give every coefficient a standard error."
        )


def _add_information(
    report: Report, solved: FittedProblem, whitened: Whitened, curvatures: Array
) -> None:
    """Give the report the inverse observed information of t, in coefficients, log scale and df.

    With u = r / scale and d = df + u², a row's log-likelihood is
    c(df) − log scale − (df + 1)/2 · log(d / df). The coefficients count in scales.
    """
    df, size = _df_of(solved), whitened.size
    u = solved.residuals / solved.scale
    share, inverse = u**2 / (df + u**2), 1 / (df + u**2)
    free_df = solved.estimated_df and LEAST_DF < df < _GAUSSIAN_DF
    mixed = np.array([2 * df * (df + 1) * u * inverse**2, u * inverse * (inverse - share)])
    scale_scale = 2 * df * (df + 1) * np.mean(share * inverse)
    scale_df = np.mean(share * (inverse - share))
    df_df = (polygamma(1, df / 2) - polygamma(1, (df + 1) / 2)) / 4 - 1 / (2 * df**2)
    df_df += np.mean(share * ((df + 1) * (2 - share) / (2 * df) - 1)) / df
    border = whitened.correlate(mixed)
    corner = np.array([[scale_scale, scale_df], [scale_df, df_df]])
    information = np.block([[whitened.products(curvatures), border.T], [border, corner]])
    order = size + 1 + free_df
    factor = linalg.cholesky(information[:order, :order] * solved.design.n)
    if factor is None:
        report.refusal = (
            "The likelihood is not curved in every direction at this fit, so there are no "
            "standard errors: try cov='bootstrap'."
        )
        return
    report.uncertainty = whitened.uncertainty(solved.scale * linalg.invert_upper(factor)[:size])


def add_student_statistics(report: Report, solved: FittedProblem, parameters: float) -> None:
    df = _df_of(solved)
    report.statistics["noise_df"] = df
    report.noise = solved.scale, df
    report.noise_weight = None  # t noise of unequal scales, pooled, has another df
    if solved.design.weights.values is None:
        report.noise_weight = solved.design.weights.mass / solved.design.n
        total = float(StudentT(df).logpdf(solved.residuals, solved.scale).sum())
        report.add_likelihood(total, parameters + solved.estimated_df)


def _df_of(solved: FittedProblem) -> float:
    assert isinstance(solved.problem.loss, StudentLoss)
    return solved.problem.loss.df
