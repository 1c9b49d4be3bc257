"""Least squares: the statistics of the fit, its covariances, and each row's influence."""

import math

import numpy as np
import scipy.linalg

from ..._data.cache import cached
from ..._data.design import Design
from ..._data.products import with_intercept
from ..._factor.column_space import column_space
from ..._kernels import Array
from ..._problem.model import Model
from ..._solvers.driver import fit_one
from ...losses import Squared
from ..reference import Student
from ..report import FittedProblem, Options, Report
from ..uncertainty import LEVERAGE_TOL, hac_caution, wald
from . import absorbed_noise, clustered, sandwich
from .whitened import Whitened
from .wild import WildBootstrap

# With less of the residual sum of squares left without a row, finding it by subtraction cancels.
_LITTLE_LEFT = 1e-4
# Columns span the constant if they come this near it, or within a few of their own roundings.
_NEAR_CONSTANT = 1e-9
# Columns that leave this mean square of the constant unexplained plainly do not span it.
_FAR_FROM_CONSTANT = 1e-6
# Driscoll and Kraay's errors need about this many times for each lag, and for the lag 0.
_TIMES_PER_LAG = 10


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
    design, n = solved.design, solved.n
    # Sums of squares take the design's weights, which are the user's divided by `unit`.
    residuals, unit = solved.residuals, design.weights.mass / design.weights.total
    if design.weights.values is not None:
        residuals = residuals * np.sqrt(design.weights.values)
    squares, df = float(residuals @ residuals), n - parameters
    total = _baseline_variance(design) * design.weights.total
    unexplained = squares / total if total else math.nan
    constant = _has_constant(design)
    if design.absorbed is None and solved.streamed is None:
        steps = np.diff(residuals)
        report.statistics["durbin_watson"] = _ratio(float(steps @ steps), squares)
    if design.absorbed is not None:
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
    if not solved.is_instrumented:
        log_variance = math.log(2 * math.pi * squares / n) if squares else -math.inf
        report.add_likelihood((solved.log_weights - n * (log_variance + 1)) / 2, parameters)


def add_covariance(
    report: Report, solved: FittedProblem, whitened: Whitened, options: Options
) -> None:
    """Give the report the covariance `options.cov`."""
    design, residuals, cov = solved.design, solved.residuals, options.cov
    if cov == "classical":
        stderr = report.statistics["residual_stderr"] / design.weights.mass**0.5
        report.uncertainty = whitened.uncertainty(stderr * np.eye(whitened.size))
        return
    if options.clusters:
        clustered.add_covariance(report, solved, whitened, options)
        return
    if cov in ("HC2", "HC3"):
        residuals = deflated(residuals, whitened.whole_leverages(f"cov={cov!r}"), cov)
    meat = sandwich.meat(whitened, residuals, options)
    if options.panel is not None:
        report.df = int(options.panel.times.max())
        meat *= sandwich.small_sample_factor(int(report.df) + 1, design.n, whitened.residual_df)
    elif cov == "HC1":
        meat *= design.n / whitened.residual_df
    report.uncertainty = whitened.of_meat(meat)
    if options.lags is not None:
        report.method = f"{cov}, {options.lags:,} lags"
    if absorbed_noise.is_possible(meat, whitened, solved.residuals):
        if cov == "DK" and options.panel is not None:
            absorbed_noise.mark_groups(report, whitened, options.panel.times, "time")
        else:
            absorbed_noise.mark_rows(report, whitened, options, solved.residuals)
    if options.lags is not None:
        report.uncertainty.most_tested = _most_tested(report, whitened, options)


def deflated(residuals: Array, leverages: Array, cov: str) -> Array:
    """The residuals as "HC2" or "HC3" takes them. It overwrites the leverages."""
    divisors = np.subtract(1, leverages, out=leverages)
    divisors[divisors < LEVERAGE_TOL] = np.inf
    if cov == "HC2":
        np.sqrt(divisors, out=divisors)
    return np.divide(residuals, divisors, out=divisors)


def _most_tested(report: Report, whitened: Whitened, options: Options) -> int:
    """How many hypotheses a covariance with lags can test at once. It notes if they are few."""
    design, lags = whitened.design, options.lags or 0
    if options.cov == "DK":
        if (count := report.df + 1) < _TIMES_PER_LAG * (lags + 1):
            report.notes.append(
                f"With only {count:,} times for {lags:,} lags, the standard errors are noisy and "
                "tend to be too small."
            )
        return int(report.df)
    # Runs of lags + 1 rows count as groups do. One hypothesis is the table's own t test.
    most = max(math.ceil(design.n / (lags + 1)) - 1, 1)
    if options.panel is not None:
        most = max(most, int(np.count_nonzero(options.panel.gaps > lags)))
    if caution := hac_caution(max(whitened.rank - _spans_constant(design), 1), most):
        report.notes.append(caution)
    return most


def note_vanished(report: Report) -> None:
    """Say why a coefficient has no error, if a singular meat has left it none."""
    if (uncertainty := report.uncertainty) is not None and uncertainty.is_below_floor().any():
        report.notes.append(
            "Some variances come out as 0, as when the rows behind them are fitted exactly, so "
            "those errors and tests are NaN."
        )


def _spans_constant(design: Design) -> bool:
    return not design.has_offset and constant_coef(design) is not None


def add_overall_test(report: Report, solved: FittedProblem, whitened: Whitened) -> None:
    """Record the F test that the fit is a constant, or zero if it has no constant."""
    design, uncertainty = solved.design, report.uncertainty
    if uncertainty is None or uncertainty.non_estimable.shape[1] > uncertainty.nullity:
        return
    if isinstance(report.reference, WildBootstrap):  # it would take longer than all the rest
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
    tested = np.zeros((rank, 0))
    if report.method == "classical" and not solved.is_instrumented:
        r2 = report.statistics.get("within_r2", report.statistics["r2"])
        noise = report.statistics["residual_stderr"] ** 2 / design.weights.mass
        statistic = _ratio(max(r2, 0) * _baseline_variance(design) / rank, noise)
    else:
        slopes = whitened.space.full_factor()
        if constant is not None:
            slopes = scipy.linalg.null_space((slopes @ constant)[None]).T @ slopes
        tested = np.concatenate([np.zeros((rank, 1)), slopes], axis=1)
        loadings, floor = tested @ uncertainty.root, uncertainty.floor_of(tested)
        statistic = wald(slopes @ solved.coef, loadings, floor)
    statistic, pvalue, _ = (report.reference or Student(report.df)).joint(
        tested, np.zeros(rank), statistic
    )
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
