"""Least squares: the statistics of the fit, its covariances, and each row's influence."""

import math

import numpy as np
from scipy.special import fdtrc

from .._kernels import Array, Index
from . import sandwich
from .report import Options, Report, Subject, listed
from .uncertainty import matrix_root, wald
from .whitened import Whitened

# A leverage this near 1 is 1: the residual is rounding, and says nothing of the row's variance.
_NO_ROOM = 1e-9
# A row counts in an estimate if the cosine between them, in z, is above this.
_ORTHOGONAL = 1e-8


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
    alone: Index = np.empty(0, np.intp)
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
        alone = np.flatnonzero(room < _NO_ROOM)
        room[alone] = np.inf
        if cov == "HC2":
            np.sqrt(room, out=room)
        meat = sandwich.independent(whitened, np.divide(residuals, room, out=room))
    report.uncertainty = whitened.uncertainty(matrix_root(meat))
    if len(alone):
        report.uncertainty = report.uncertainty.blinded(*_pulled_by(whitened, alone))
        rows = (alone if options.kept is None else options.kept[alone]).tolist()
        which = f"Row {rows[0]} has" if len(rows) == 1 else f"Rows {listed(rows)} have"
        report.notes.append(
            f"{which} leverage 1: the fit passes through such a row whatever its noise, so what "
            f"depends on it has no {cov} standard error."
        )


def _pulled_by(whitened: Whitened, rows: Index) -> tuple[Array, Array]:
    """How the parameters move with each of these rows' responses, and the rounding of that."""
    design, to_parameters = whitened.design, whitened.to_parameters
    scores = whitened.scores(design.rows(rows)[:, :-1] - design.margins.mean)
    moves = to_parameters @ scores.T
    slack = _ORTHOGONAL * np.outer(*(np.linalg.norm(m, axis=1) for m in (to_parameters, scores)))
    moves[np.abs(moves) <= slack] = 0
    return moves, np.where(moves != 0, slack, 0.0)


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
    room = np.where(leverage < 1 - _NO_ROOM, 1 - leverage, np.nan)
    residuals = subject.residuals * design.root_shares()
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each row's share of the residual sum of squares: what leaving it out would take away.
        share = residuals**2 / room / (residuals @ residuals)
        studentized = np.sign(residuals) * np.sqrt(share * (df - 1) / np.maximum(1 - share, 0))
        cook = share * df * leverage / room / whitened.size
    found = {"leverage": leverage, "studentized_residuals": studentized, "cooks_distance": cook}
    if options.kept is not None:
        for name, values in found.items():
            found[name] = np.full(options.rows, np.nan if values is studentized else 0.0)
            found[name][options.kept] = values
    return found
