"""Least squares: the statistics of the fit, its covariances, and each row's influence."""

import math

import numpy as np
from scipy.special import fdtrc

from .._kernels import Array
from . import sandwich, unseen_noise
from .report import Options, Report, Subject
from .uncertainty import matrix_root, wald
from .unseen_noise import NO_ROOM
from .whitened import Whitened

# With less of the residual sum of squares left without a row, finding it by subtraction cancels.
_LITTLE_LEFT = 1e-4


def ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.inf if top > 0 and bottom == 0 else math.nan


def add_statistics(report: Report, subject: Subject, parameters: float) -> None:
    design, n = subject.design, subject.design.n
    # With our weights, which are the user's over `unit`.
    residuals, unit = subject.residuals, design.mass / design.total
    if design.weights is not None:
        residuals = residuals * np.sqrt(design.weights)
    squares, total = float(residuals @ residuals), design.margins.y_variance * design.total
    unexplained, df = squares / total if total else math.nan, n - parameters
    steps = np.diff(residuals)
    report.statistics |= {
        "r2": 1 - unexplained,
        "adjusted_r2": 1 - unexplained * (n - design.fit_intercept) / df if df > 0 else math.nan,
        "residual_stderr": math.sqrt(unit * squares / df) if df > 0 else math.nan,
        "durbin_watson": ratio(float(steps @ steps), squares),
    }
    log_weights = 0.0 if design.weights is None else float(np.log(design.weights).sum())
    log_variance = math.log(2 * math.pi * squares / n) if squares else -math.inf
    report.add_likelihood((log_weights - n * (log_variance + 1)) / 2, parameters)


def add_covariance(report: Report, subject: Subject, whitened: Whitened, options: Options) -> None:
    design, residuals, cov = subject.design, subject.residuals, options.cov
    n, df = design.n, design.n - whitened.size
    if cov == "classical":
        root = np.eye(whitened.size) * report.statistics["residual_stderr"] / design.mass**0.5
        report.uncertainty = whitened.uncertainty(root)
        return
    if cov == "cluster":
        assert options.groups is not None
        count = int(options.groups.max()) + 1
        meat = sandwich.clustered(whitened, residuals, options.groups)
        meat *= count / (count - 1) * (n - 1) / df
        report.df, report.method = count - 1, f"cluster, {count:,} groups"
    elif cov == "HAC":
        assert options.lags is not None
        meat = sandwich.serial(whitened, residuals, options.lags)
        report.method = f"HAC, {options.lags:,} lags"
    elif cov in ("HC0", "HC1"):
        meat = sandwich.independent(whitened, residuals) * (n / df if cov == "HC1" else 1)
    else:
        room = 1 - whitened.leverages()
        room[room < NO_ROOM] = np.inf
        if cov == "HC2":
            np.sqrt(room, out=room)
        meat = sandwich.independent(whitened, np.divide(residuals, room, out=room))
    report.uncertainty = whitened.uncertainty(matrix_root(meat))
    if unseen_noise.is_singular(meat, whitened, residuals):
        if options.groups is None:
            unseen_noise.blind_rows(report, whitened, options)
        else:
            unseen_noise.blind_groups(report, whitened, options.groups)


def add_overall_test(report: Report, subject: Subject, whitened: Whitened) -> None:
    """That every slope is zero, by the covariance in force."""
    uncertainty, rank = report.uncertainty, whitened.rank
    if uncertainty is None or not rank or uncertainty.blind.shape[1] > uncertainty.nullity:
        return
    if report.method == "classical":
        r2 = report.statistics["r2"]
        noise = report.statistics["residual_stderr"] ** 2 / subject.design.mass
        statistic = ratio(max(r2, 0) * subject.design.margins.y_variance / rank, noise)
    else:
        slopes = whitened.space.full_factor()
        statistic = wald(slopes @ subject.coef, slopes @ uncertainty.root[1:])
    pvalue = float(fdtrc(rank, report.df, statistic))
    report.statistics |= {"f_statistic": statistic, "f_pvalue": pvalue}


def influence(subject: Subject, whitened: Whitened, options: Options) -> dict[str, Array]:
    """For every row that the user gave. One of weight 0 has no influence, and no residual."""
    design, df = subject.design, subject.design.n - whitened.size
    leverage = np.minimum(whitened.leverages(), 1)
    room = np.where(leverage < 1 - NO_ROOM, 1 - leverage, np.nan)
    residuals = subject.residuals * design.root_shares()
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each row's share of the residual sum of squares: what leaving it out would take away.
        share = residuals**2 / room / (residuals @ residuals)
        left = np.maximum(1 - share, 0)
        for row in np.flatnonzero(left < _LITTLE_LEFT).tolist() if df > 1 else ():
            left[row] = _squares_without(subject, whitened, row, room[row]) / (
                residuals @ residuals
            )
        studentized = np.sign(residuals) * np.sqrt(share * (df - 1) / left)
        cook = share * df * leverage / room / whitened.size
    found = {"leverage": leverage, "studentized_residuals": studentized, "cooks_distance": cook}
    if options.kept is not None:
        for name, values in found.items():
            found[name] = np.full(options.rows, np.nan if values is studentized else 0.0)
            found[name][options.kept] = values
    return found


def _squares_without(subject: Subject, whitened: Whitened, row: int, room: float) -> float:
    """The others' part of the mean square, from their residuals in the fit without this row."""
    design, roots = subject.design, subject.design.root_shares()
    score = whitened.scores(design.rows(np.array([row]))[:, :-1] - design.margins.mean)[0]
    move = whitened.to_parameters @ score * (roots[row] ** 2 * subject.residuals[row] / room)
    others = roots * (subject.residuals + design.multiply(design.theta(move[1:], move[0])))
    others[row] = 0
    return float(others @ others)
