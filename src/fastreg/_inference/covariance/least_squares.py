"""Least squares: the statistics of the fit, its covariances, and each row's influence."""

import math

import numpy as np
import scipy.linalg
from scipy.special import fdtrc

from ..._data.cache import cached
from ..._data.design import Design
from ..._data.products import with_intercept
from ..._factor.column_space import column_space
from ..._kernels import Array, Codes
from ..._problem.model import Model
from ..._solvers.driver import fit_one
from ...losses import Squared
from ..report import FittedProblem, Options, Report
from ..uncertainty import hac_caution, matrix_root, wald
from . import absorbed_noise, sandwich
from .absorbed_noise import LEVERAGE_TOL
from .whitened import Whitened

# With less of the residual sum of squares left without a row, finding it by subtraction cancels.
_LITTLE_LEFT = 1e-4
# Columns span the constant if they come this near it, or within a few of their own roundings.
_NEAR_CONSTANT = 1e-9
# Columns that leave this mean square of the constant unexplained plainly do not span it.
_FAR_FROM_CONSTANT = 1e-6


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.inf if top > 0 and bottom == 0 else math.nan


@cached
def constant_coef(design: Design) -> Array | None:
    """For a design without an intercept, coefficients that fit 1 in every row, if there are any."""
    if design.has_gram:  # then the columns' means rule most designs out, without another pass
        space = column_space(design)
        explained = space.whiten(with_intercept(design).coordinates.centre)
        if 1 - explained @ explained > _FAR_FROM_CONSTANT + space.contraction:
            return None
    ones = design.with_targets(np.ones((design.n, 1))).target(0)
    fit = fit_one(Model(Squared()).problem(ones))
    spanned = 2 * fit.objective <= max(_NEAR_CONSTANT, 4 * design.storage.epsilon) ** 2
    return fit.theta[:-1] if spanned else None


def _has_constant(design: Design) -> bool:
    if design.has_offset:
        return True
    if design.n <= design.p and constant_coef not in design.cache:
        return True  # as it nearly always is, and a check would take longer than a wide lasso
    return constant_coef(design) is not None


def _baseline_variance(design: Design) -> float:
    """What R² and F compare the fit with: y's mean square about its mean or effects, or zero."""
    if design.has_offset or not _has_constant(design):
        return float(design.moments.y_variance)
    shifted = design.y - design.y[0]
    return float(design.weights.average((shifted - design.weights.average(shifted)) ** 2))


def add_statistics(report: Report, solved: FittedProblem, parameters: float) -> None:
    """Record R², the residual standard error, Durbin–Watson and the Gaussian likelihood."""
    design, n = solved.design, solved.design.n
    # With our weights, which are the user's over `unit`.
    residuals, unit = solved.residuals, design.weights.mass / design.weights.total
    if design.weights.values is not None:
        residuals = residuals * np.sqrt(design.weights.values)
    squares, df = float(residuals @ residuals), n - parameters
    total = _baseline_variance(design) * design.weights.total
    unexplained = squares / total if total else math.nan
    constant = _has_constant(design)
    if design.absorbed is None:
        steps = np.diff(residuals)
        report.statistics["durbin_watson"] = _ratio(float(steps @ steps), squares)
    else:
        report.statistics["within_r2"] = 1 - unexplained
        total = float(design.absorbed.response.variance) * design.weights.total
        unexplained = squares / total if total else math.nan
    if not constant:
        report.notes.append(
            "The fit has no intercept and X no constant, so R² and F are about zero, not about "
            "the mean of y."
        )
    report.statistics |= {
        "r2": 1 - unexplained,
        "adjusted_r2": 1 - unexplained * (n - constant) / df if df > 0 else math.nan,
        "residual_stderr": math.sqrt(unit * squares / df) if df > 0 else math.nan,
    }
    log_variance = math.log(2 * math.pi * squares / n) if squares else -math.inf
    report.add_likelihood((solved.log_weights - n * (log_variance + 1)) / 2, parameters)


def add_covariance(
    report: Report, solved: FittedProblem, whitened: Whitened, options: Options
) -> None:
    """Give the report the covariance `options.cov`. Only "cluster" has groups, and "HAC" lags."""
    design, residuals, cov = solved.design, solved.residuals, options.cov
    n, df = design.n, whitened.residual_df
    if cov == "classical":
        stderr = report.statistics["residual_stderr"] / design.weights.mass**0.5
        report.uncertainty = whitened.uncertainty(stderr * np.eye(whitened.size))
        return
    if options.groups is not None:
        count = options.n_groups
        meat = sandwich.clustered(whitened, residuals, options.groups)
        meat *= count / (count - 1) * (n - 1) / _cluster_df(whitened, [options.groups])
        report.df, report.method = count - 1, f"cluster, {count:,} groups"
    elif options.lags is not None:
        meat = sandwich.serial(whitened, residuals, options.lags)
        report.method = f"HAC, {options.lags:,} lags"
    elif cov in ("HC0", "HC1"):
        meat = sandwich.independent(whitened, residuals) * (n / df if cov == "HC1" else 1)
    else:
        divisors = 1 - whitened.whole_leverages(f"cov={cov!r}")
        divisors[divisors < LEVERAGE_TOL] = np.inf
        if cov == "HC2":
            np.sqrt(divisors, out=divisors)
        meat = sandwich.independent(whitened, np.divide(residuals, divisors, out=divisors))
    report.uncertainty = whitened.uncertainty(matrix_root(meat))
    if absorbed_noise.is_singular(meat, whitened, residuals):
        if options.groups is None:
            absorbed_noise.mark_rows(report, whitened, options)
        else:
            absorbed_noise.mark_groups(report, whitened, options.groups)
    if cov == "cluster":
        report.uncertainty.most_tested = report.df
    elif options.lags is not None:
        # Runs of lags + 1 rows count as groups do. One hypothesis is the table's own t test.
        most = report.uncertainty.most_tested = max(math.ceil(n / (options.lags + 1)) - 1, 1)
        if caution := hac_caution(max(whitened.rank - _spans_constant(design), 1), most):
            report.notes.append(caution)


def _spans_constant(design: Design) -> bool:
    return not design.has_offset and constant_coef(design) is not None


def _cluster_df(whitened: Whitened, clusters: list[Codes]) -> int:
    """The rows less the parameters. A factor nested in the clusters has none, as in fixest."""
    design = whitened.design
    if design.absorbed is None:
        return whitened.residual_df
    factors = design.absorbed.factors
    return design.n - whitened.rank - max(factors.parameters(factors.not_nested_in(clusters)), 1)


def add_overall_test(report: Report, solved: FittedProblem, whitened: Whitened) -> None:
    """Record the F test that the fit is a constant, or zero if it has no constant."""
    design, uncertainty = solved.design, report.uncertainty
    if uncertainty is None or uncertainty.non_estimable.shape[1] > uncertainty.nullity:
        return
    constant = None if design.has_offset else constant_coef(design)
    if not (rank := whitened.rank - (constant is not None)):
        return
    if rank > uncertainty.most_tested:
        report.notes.append(
            f"No F test: it has {rank:,} hypotheses, and there are only enough groups, runs or "
            f"resamples to test {uncertainty.most_tested:,} at once."
        )
        return
    if report.method == "classical":
        r2 = report.statistics.get("within_r2", report.statistics["r2"])
        noise = report.statistics["residual_stderr"] ** 2 / design.weights.mass
        statistic = _ratio(max(r2, 0) * _baseline_variance(design) / rank, noise)
    else:
        slopes = whitened.space.full_factor()
        if constant is not None:
            slopes = scipy.linalg.null_space((slopes @ constant)[None]).T @ slopes
        floor = uncertainty.floor_of(np.pad(slopes, ((0, 0), (1, 0))))
        statistic = wald(slopes @ solved.coef, slopes @ uncertainty.root[1:], floor)
    pvalue = float(fdtrc(rank, report.df, statistic))
    report.statistics |= {"f_statistic": statistic, "f_pvalue": pvalue}


def influence(solved: FittedProblem, whitened: Whitened, options: Options) -> dict[str, Array]:
    """Each row's leverage, studentised residual and Cook's distance: 0, NaN and 0 at weight 0."""
    df, leverage = whitened.residual_df, np.minimum(whitened.whole_leverages("influence=True"), 1)
    one_minus_leverage = np.where(leverage < 1 - LEVERAGE_TOL, 1 - leverage, np.nan)
    residuals = solved.residuals * solved.design.weights.root_shares()
    squares = residuals @ residuals
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each row's share of the residual sum of squares: what leaving it out would take away.
        share = residuals**2 / one_minus_leverage / squares
        left = np.maximum(1 - share, 0)
        for row in np.flatnonzero(left < _LITTLE_LEFT).tolist() if df > 1 else ():
            left[row] = _squares_without(solved, whitened, row, one_minus_leverage[row]) / squares
        studentized = np.sign(residuals) * np.sqrt(share * (df - 1) / left)
        cook = share * df * leverage / one_minus_leverage / whitened.parameters
    found = {"leverage": leverage, "studentized_residuals": studentized, "cooks_distance": cook}
    if options.kept is not None:
        for name, values in found.items():
            found[name] = np.full(options.rows, np.nan if values is studentized else 0.0)
            found[name][options.kept] = values
    return found


def _squares_without(solved: FittedProblem, whitened: Whitened, row: int, divisor: float) -> float:
    """The other rows' part of the mean square, refitted without `row`. `divisor` is its 1 − h."""
    design, roots = solved.design, solved.design.weights.root_shares()
    direction = whitened.to_parameters @ whitened.scores_of(np.array([row]))[0]
    move = direction * (roots[row] ** 2 * solved.residuals[row] / divisor)
    change = design.multiply(design.coordinates.theta(move[1:], move[0]))
    if design.absorbed is not None:
        alone = np.where(np.arange(design.n) == row, solved.residuals[row] / divisor, 0.0)
        change += design.absorbed.elimination.fitted(alone)
    others = roots * (solved.residuals + change)
    others[row] = 0
    return float(others @ others)
