"""The covariance of a quantile fit: q(1 − q) · H⁻¹JH⁻¹ (Koenker, 2005, section 3.4).

J is the mean product of the weighted rows, and H weighs each row by the density of its response at
the quantile. "nid" finds that density from the fits at q ± h (Hendricks and Koenker, 1992), and
"kernel" from the residuals (Powell, 1991).
"""

import math

import numpy as np
from scipy.special import ndtri

from ..._certify.certificate import Certificates
from ..._certify.warning import warn_unless_converged
from ..._kernels import Array, Mask
from ..._problem.loss import HingeLoss
from ..._solvers.driver import fit_one
from ..report import FittedProblem, Report
from . import sandwich
from .robust import add_sandwich
from .whitened import Whitened

_ROOT_2PI = math.sqrt(2 * math.pi)
# The interquartile range of a standard normal, as Silverman's rule rounds it.
_NORMAL_RANGE = 1.34
# With fewer rows beyond a quantile, its estimate is an extreme value, and far from normal.
_FEW_BEYOND = 5
# With fewer rows of a level beyond the quantile, errors were off by up to half in simulations.
_FEW_IN_LEVEL = 2.5
# An interior point leaves a row on the fit within this share of the usual residual.
_ON_FIT = 1e-7
# With absorbed factors, the fits at q ± h are this many rows of a level apart.
_ROWS_APART = 3
# The least density, as a share of the mean, that weighs a row within its level.
_FLOOR = 0.1


def bandwidth(q: float, n: int) -> float:
    """Hall and Sheather's (1988) h for 95% intervals, halved until q ± h are quantiles."""
    z = float(ndtri(q))
    density = math.exp(-z * z / 2) / _ROOT_2PI
    h = math.cbrt(1.5 * (ndtri(0.975) * density) ** 2 / (2 * z * z + 1) / n)
    while h >= min(q, 1 - q):
        h /= 2
    return h


def add_covariances(
    reports: list[Report], problems: list[FittedProblem], whitened: Whitened
) -> Array:
    """Give each report its covariance, and return the correlation between the quantiles' scores."""
    design = whitened.design
    root = _score_root(whitened) if design.absorbed is None else None
    for report, solved in zip(reports, problems, strict=True):
        q = solved.problem.hinge.quantile
        estimate = _from_neighbours if report.method == "nid" else _from_residuals
        inner, own = whitened, root
        if own is None:
            inner = whitened.under(_level_densities(solved, q))
            own = _score_root(inner) * math.sqrt(design.n / whitened.residual_df)
        bread = inner.products(estimate(report, solved, q))
        add_sandwich(report, whitened, bread, math.sqrt(q - q * q) * own)
    quantiles = np.array([solved.problem.hinge.quantile for solved in problems])
    covariance = np.minimum.outer(quantiles, quantiles) - np.outer(quantiles, quantiles)
    deviations = np.sqrt(covariance.diagonal())
    return covariance / deviations / deviations[:, None]


def note_thin_tail(report: Report, solved: FittedProblem, parameters: int) -> None:
    q, n = solved.problem.hinge.quantile, solved.design.n
    if (beyond := round(n * min(q, 1 - q), 6)) < max(_FEW_BEYOND, parameters):
        report.notes.append(
            f"Only {beyond:.3g} of the {n:,} rows are expected beyond quantile {q:g}: too few to "
            "trust these standard errors, which may be far too small."
        )
    elif solved.design.absorbed is not None and beyond < _FEW_IN_LEVEL * parameters:
        report.notes.append(
            f"A level has few rows beyond quantile {q:g}, so these standard errors are only a "
            "guide: try cov='bootstrap' with cluster=."
        )


def _from_neighbours(report: Report, solved: FittedProblem, q: float) -> Array:
    """Each row's density at quantile q, from the distance between the fits at q ± h."""
    problem, design, h = solved.problem, solved.design, bandwidth(q, solved.design.n)
    if design.absorbed is not None:  # q ± h must take in a few rows of each level
        h = max(h, min(_ROWS_APART / 2 * design.offsets / design.n, 0.9 * min(q, 1 - q)))
    low = fit_one(problem.at(0.0, HingeLoss.of_quantile(q - h)), solved.theta)
    high = fit_one(problem.at(0.0, HingeLoss.of_quantile(q + h)), solved.theta)
    certificates = Certificates.of([low.certificate, high.certificate])
    warn_unless_converged(certificates, problem.tol, problem.max_iter)
    gaps = design.multiply(high.theta - low.theta)
    if design.absorbed is not None and low.effects is not None and high.effects is not None:
        gaps = design.absorbed.factors.less(gaps, 0.0, low.effects - high.effects)
        # So few rows make a gap noisy, and the small ones would swamp the densities.
        gaps = (np.maximum(gaps, 0) + np.maximum(gaps, 0).mean()) / 2
    apart = gaps > solved.rounding + 1e-9 * float(np.abs(gaps).mean())
    if crossed := design.n - np.count_nonzero(apart):
        report.notes.append(
            f"The fits at quantiles {q - h:.3g} and {q + h:.3g} meet or cross at {crossed:,} of "
            "the rows, whose density is taken as 0."
        )
    return np.divide(2 * h, gaps, out=np.zeros(design.n), where=apart)


def _from_residuals(report: Report, solved: FittedProblem, q: float) -> Array:
    """Each row's density at quantile q, from a Gaussian kernel that spans q ± h."""
    design = solved.design
    densities = _kernel_densities(solved, q, bandwidth(q, design.n))
    if design.absorbed is not None:  # a row of each level is on the fit whatever its density
        densities[_on_fit(solved)] = 0
        densities *= design.n / max(design.n - design.offsets, 1)
    return densities


def _on_fit(solved: FittedProblem) -> Mask:
    sizes = np.abs(solved.residuals)
    return sizes <= solved.rounding + _ON_FIT * np.quantile(sizes[:: len(sizes) // 4096 + 1], 0.9)


def _kernel_densities(solved: FittedProblem, q: float, h: float) -> Array:
    design = solved.design
    residuals = design.weights.times(solved.residuals)
    free = residuals if design.absorbed is None else residuals[~_on_fit(solved)]
    if len(free) < 2:
        return np.zeros(design.n)
    lower, upper = np.quantile(free, [0.25, 0.75])
    residual_scale = min(float(free.std(ddof=1)), (upper - lower) / _NORMAL_RANGE)
    if residual_scale <= solved.rounding:
        return np.zeros(design.n)
    width = float(ndtri(q + h) - ndtri(q - h)) * residual_scale
    return design.weights.times(np.exp(-((residuals / width) ** 2) / 2) / (_ROOT_2PI * width))


def _level_densities(solved: FittedProblem, q: float) -> Array:
    """Densities that are smooth enough to weigh the few rows of a level against each other."""
    rows = solved.design.n // solved.design.offsets
    densities = _kernel_densities(solved, q, bandwidth(q, rows))
    return densities + (_FLOOR * densities.mean() or 1.0)


def _score_root(whitened: Whitened) -> Array:
    """The symmetric root of J / n, whose columns mean the same for every quantile."""
    design = whitened.design
    if design.weights.values is None and whitened.is_white:
        return np.eye(whitened.size) / math.sqrt(design.n)
    products = sandwich.independent(whitened, np.ones(design.n))
    values, vectors = np.linalg.eigh(products)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def add_statistics(report: Report, solved: FittedProblem, parameters: float) -> None:
    """Record the likelihood of asymmetric Laplace noise whose scale falls as 1 / weight."""
    design, q = solved.design, solved.problem.hinge.quantile
    losses = HingeLoss.of_quantile(q).value(solved.residuals)
    scale = float(design.weights.times(losses).mean())
    log_peak = math.log((q - q * q) / scale) if scale else math.inf
    report.add_likelihood(solved.log_weights + design.n * (log_peak - 1), parameters)
