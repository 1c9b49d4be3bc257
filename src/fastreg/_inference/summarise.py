"""From fitted coefficients and their data to reports. One table gives each loss its covariances."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.build import Data
from .._data.codes import encoded_integers
from .._data.frames import each_column
from .._data.products import with_intercept
from .._data.validation import as_labels, check_choice, missing_labels
from .._kernels import Array, Codes
from .._problem.regularizer import Separable
from .._solvers.driver import measure_for
from .._warn import warn
from .covariance import bootstrap, debiased, least_squares, quantile, robust
from .covariance.whitened import Whitened
from .effective_df import effective_df
from .report import FittedProblem, Options, Report
from .same_data import require_same_data

BY_GROUP = ("cluster", "CR2", "CR3", "wild", "bootstrap")
# For each family the default comes first. Every family also has the bootstrap.
METHODS: dict[str, tuple[str, ...]] = {
    "squared": ("classical", "HC0", "HC1", "HC2", "HC3", *BY_GROUP[:-1], "HAC", "DK"),
    "huber": ("H1", "sandwich"),
    "student": ("information", "sandwich"),
    "smooth": ("sandwich",),
    "quantile": ("nid", "kernel"),
    "tube": (),
    "minimax": (),
}
_INSTRUMENTED = ("classical", "HC0", "HC1", "cluster", "HAC", "DK")
NO_ERRORS = "none"
# They take every row's noise to be alike, which unequal precisions deny.
_UNWEIGHTED = ("H1", "information")
# With fewer groups, clustered intervals are known to be too narrow (Cameron and Miller, 2015).
_FEW_GROUPS = 30
# A penalty is negligible if it shrinks no direction by more than the first share, and moves the
# fit by less than the second, in standard errors.
_SLIGHT_SHRINKAGE, _SLIGHT_MOVE = 1e-3, 1e-2

NOT_ASKED = "No standard errors, as cov='none'."
_SLIGHT = "The penalty is too slight to matter, and the standard errors ignore it."
_PENALISED = (
    "No standard errors or p-values: a penalty biases the coefficients on purpose, so intervals "
    "around them would miss the truth."
)
_CONFORMAL = "For intervals on predictions, use Conformal around the estimator or its pipeline."
_SELECTED = (
    "P-values after selection are invalid: a refit to the chosen columns on the same rows makes "
    "them too small. Choose the columns on some rows, and test them on others; or for a lasso, "
    "pass cov='debiased'."
)
_SATURATED = (
    "No standard errors: there are as many parameters as rows, so nothing is left to measure the "
    "noise."
)
_EXTREMES = "A minimax fit rests on extremes, so its bootstrap is only a guide."
_BOUNDED = (
    "No standard errors or p-values: a coefficient that a bound can hold is not normally "
    "distributed."
)
_LEFT_OUT = (
    "No standard errors or p-values: the fit holds some coefficients at zero, as an infinite "
    "penalty weight does."
)


def summarise(
    problems: list[FittedProblem], options: Options, refit: bootstrap.Refit | None
) -> tuple[list[Report], Array | None]:
    """A report for each fit, and the correlation between their covariance roots, if known.

    `refit` is None if alpha was chosen from the data, which counts as a penalty whatever it is.
    """
    first = problems[0]
    if options.cov == NO_ERRORS:
        return [_without_errors(s, _known_parameters(s), NOT_ASKED) for s in problems], None
    if options.cov == "debiased":
        return _debiased(problems, options), None
    notes = [_restriction(solved, chosen=refit is None) for solved in problems]
    restriction = next((note for note in notes if note not in ("", _SLIGHT)), "")
    method = _method(first, options, restriction)
    for solved in () if options.is_fit_data else problems:
        require_same_data(solved)
    if restriction:
        return [_without_errors(s, effective_df(s), restriction) for s in problems], None
    n = first.n
    saturated = (first.certificate.rank or 0) + first.design.offsets >= n
    if saturated and not options.influence:
        return [_without_errors(solved, n, _SATURATED) for solved in problems], None

    whitened = Whitened(first.design, n)
    if first.family == "squared" and not first.design.has_offset:
        least_squares.constant_coef(first.design)  # cheap now, even for a wide X
    reports = [_without_errors(s, whitened.parameters, "") for s in problems]
    for report, solved, note in zip(reports, problems, notes, strict=True):
        report.statistics["condition"] = whitened.condition
        report.notes += [note] if note else []
        if options.influence:
            report.influence = least_squares.influence(solved, whitened, options)
        if n <= whitened.parameters:
            report.refusal = _SATURATED
        elif method is None:
            report.refusal = "This loss has no formula for standard errors: pass cov='bootstrap'."
        elif solved.scale == 0 and method != "bootstrap":
            report.refusal = "No standard errors: most rows lie on the fit, so its scale is 0."
    if reports[0].refusal:
        return reports, None
    options = options if options.cov == method else replace(options, cov=method)
    return reports, _add_covariances(reports, problems, whitened, options, refit)


def _debiased(problems: list[FittedProblem], options: Options) -> list[Report]:
    _check_options(options, problems[0].n)
    if options.influence:
        raise ValueError("influence=True needs a fit without a penalty")
    for solved in problems:
        debiased.require_lasso(solved)
        if not options.is_fit_data:
            require_same_data(solved)
    reports = [_without_errors(solved, effective_df(solved), "") for solved in problems]
    debiased.add_debiased(reports, problems)
    return reports


def _add_covariances(
    reports: list[Report],
    problems: list[FittedProblem],
    whitened: Whitened,
    options: Options,
    refit: bootstrap.Refit | None,
) -> Array | None:
    """Give each report the covariance `options.cov`, and return their correlation, if known."""
    family, correlation = problems[0].family, None
    for report in reports:
        report.method, report.df = options.cov, whitened.residual_df
    if options.cov in ("cluster", "bootstrap"):
        has_cure = len(options.clusters) == 1 and not problems[0].is_instrumented
        note_few_groups(reports, options.n_groups, has_cure and family == "squared", options.warns)
    if options.cov == "bootstrap":
        assert refit is not None
        bootstrap.add_covariances(reports, problems, whitened, options, refit)
        correlation = np.ones((len(reports),) * 2)
    elif family == "quantile":
        correlation = quantile.add_covariances(reports, problems, whitened)
    for report, solved in zip(reports, problems, strict=True):
        if family == "squared":
            if options.cov != "bootstrap":
                least_squares.add_covariance(report, solved, whitened, options)
                least_squares.note_vanished(report)
            least_squares.add_overall_test(report, solved, whitened)
            report.noise = report.statistics["residual_stderr"], report.df
        elif family == "minimax":
            report.notes.append(_EXTREMES)
        elif family == "quantile":
            quantile.note_thin_tail(report, solved, whitened.parameters)
        elif options.cov != "bootstrap":
            robust.add_covariance(report, solved, whitened, options)
    return correlation


def note_few_groups(reports: list[Report], count: int, has_cure: bool, warns: bool = True) -> None:
    if not 0 < count < _FEW_GROUPS:
        return
    note = f"With only {count} groups, the standard errors are noisy and tend to be too small."
    note += " Prefer cov='CR2', or the wild bootstrap, cov='wild'." * has_cure
    if warns:
        warn(note)
    for report in reports:
        report.notes.append(note)


def _known_parameters(solved: FittedProblem) -> float:
    """The number of independent parameters, if an unpenalised fit has found its rank; else NaN."""
    problem, rank = solved.problem, solved.certificate.rank
    if rank is None or (problem.alpha and problem.regularizer.has_penalty):
        return math.nan
    return rank + solved.design.offsets


def _without_errors(solved: FittedProblem, parameters: float, refusal: str) -> Report:
    """A report of the coefficients and the fit's statistics. `refusal` says why that is all."""
    design = solved.design
    report = Report(solved.coef, solved.intercept if design.fit_intercept else None)
    report.refusal, report.column_std = refusal, with_intercept(design).column_std
    report.statistics = {"n_rows": solved.n, "effective_df": parameters}
    if parameters < solved.n and _lies_on_fit(solved):
        report.notes.append(
            "Every row lies on the fit, so errors and tests measure only rounding. Check that y is "
            "the observed response, and not the model's predictions."
        )
    if solved.family == "squared":
        least_squares.add_statistics(report, solved, parameters)
    elif solved.family == "quantile":
        quantile.add_statistics(report, solved, parameters)
    else:
        report.statistics["scale"] = solved.scale
        if solved.family == "student" and solved.scale:
            robust.add_student_statistics(report, solved, parameters)
    if not solved.certificate.converged:
        report.notes.append("The fit has not converged, so these figures are approximate.")
    return report


def _lies_on_fit(solved: FittedProblem) -> bool:
    residuals = solved.residuals
    return all(np.abs(part).max() <= solved.rounding for part in (residuals[:64], residuals))


def _restriction(solved: FittedProblem, chosen: bool) -> str:
    """Why the fit can have no errors; else `_SLIGHT` or "". `chosen`: the data chose alpha."""
    if not isinstance(solved.problem.regularizer, Separable):
        return f"{_PENALISED} {_CONFORMAL}"
    problem, design, regularizer = solved.problem, solved.design, solved.problem.separable
    if solved.family == "squared":
        measure_for(problem, 1)
    penalised = chosen or bool(problem.alpha and regularizer.has_penalty)
    if not (penalised or regularizer.is_bounded):
        return ""
    if penalised and not chosen and _is_slight(solved):
        return _SLIGHT
    # An infinite penalty weight reaches the solvers as the bounds (0, 0), whatever alpha is.
    used = (regularizer.lower != 0) | (regularizer.upper != 0)
    bounded = bool(np.isfinite([regularizer.lower[used], regularizer.upper[used]]).any())
    reason = _BOUNDED if bounded else _LEFT_OUT
    if penalised:
        reason = _PENALISED + f" {_SELECTED}" * regularizer.has_l1
    if solved.n > used.sum() + design.offsets:
        refit = "refit all the columns"
        if not used.all():
            refit = "drop the columns that are always held at zero, and refit the others"
        causes = " or ".join(["a penalty (alpha=0)"] * penalised + ["bounds"] * bounded)
        reason += f" For p-values, {refit}{' without ' * bool(causes)}{causes}."
    return f"{reason} {_CONFORMAL}"


def _is_slight(solved: FittedProblem) -> bool:
    """Whether the penalty is negligible, as `HuberRegressor`'s default ridge is meant to be."""
    problem, design, regularizer = solved.problem, solved.design, solved.problem.separable
    plain_ridge = regularizer.has_l2 and not regularizer.is_nonsmooth
    scaled_huber = solved.family == "huber" and solved.scale > 0
    if not (scaled_huber and plain_ridge and design.n > design.p + 1):
        return False
    directions = Whitened(design).space.whitener()
    curvature = design.weights.average(problem.loss.curvature(solved.residuals))
    score_variance = design.weights.average(problem.loss.derivative(solved.residuals) ** 2)
    shrinkage = problem.alpha * float(regularizer.l2 @ (directions**2).sum(axis=1))
    gradient = problem.alpha * np.linalg.norm((regularizer.l2 * solved.coef) @ directions)
    stderr = math.sqrt(score_variance / design.n)
    return bool(shrinkage <= _SLIGHT_SHRINKAGE * curvature and gradient <= _SLIGHT_MOVE * stderr)


def _method(solved: FittedProblem, options: Options, restriction: str) -> str | None:
    """The covariance to use, or None if the loss has no default. Refuses options that clash."""
    cov, formulas = options.cov, METHODS[solved.family]
    if restriction and (cov is not None or options.influence):
        asked = "influence=True" if cov is None else f"cov={cov!r}"
        raise ValueError(f"{asked} needs a fit without a penalty or constraints. {restriction}")
    if solved.design.weights.values is not None:
        if cov in _UNWEIGHTED and cov in formulas:
            raise ValueError(f"cov={cov!r} needs equal weights: pass cov='sandwich'")
        formulas = tuple(name for name in formulas if name not in _UNWEIGHTED)
    if solved.design.absorbed is not None and solved.family == "quantile":
        formulas = formulas[::-1]  # nid takes two more fits, and few rows a level make it noisy
    if cov in BY_GROUP[:-1] and cov not in formulas:
        raise ValueError(
            f"cov={cov!r} is for least squares: pass cov='bootstrap' to resample groups"
        )
    if cov is not None:
        check_choice(cov, "cov, for this loss,", (*formulas, "bootstrap"))
    if options.influence and (solved.family != "squared" or solved.is_instrumented):
        raise ValueError(
            "influence=True is for least squares without instruments; a robust fit has weights_ "
            "instead"
        )
    _check_options(options, solved.n)
    return cov or next(iter(formulas), None)


def check_instrumented(cov: str | None) -> None:
    check_choice(cov or "classical", "cov, with instruments,", _INSTRUMENTED)


def _check_options(options: Options, n: int) -> None:
    """Refuse options that the covariance would ignore, and ask for those that it needs."""
    cov = options.cov
    for name, value, methods, needing in (
        ("groups", options.clusters or None, BY_GROUP, BY_GROUP[:-1]),
        ("lags", options.lags, ("HAC", "DK"), ("HAC", "DK")),
        ("block", options.block, ("bootstrap",), ()),
    ):
        if value is not None and cov not in methods:
            choices = " or ".join(f"cov={method!r}" for method in methods)
            raise ValueError(f"{name} would be ignored with cov={cov!r}: it is for {choices}")
        if value is None and cov in needing:
            raise ValueError(f"cov={cov!r} needs {name}=")
        if isinstance(value, int) and value >= n:
            raise ValueError(f"{name} is {value}, but must be below the {n} rows")
    if cov == "DK":
        if options.panel is None:
            raise ValueError("cov='DK' needs time=, the name of a column in a call to regress")
        if (options.lags or 0) > (span := round(options.panel.gaps.sum())):
            raise ValueError(f"lags is {options.lags:,}, but the times span only {span:,} steps")
    if options.clusters and options.block is not None:
        raise ValueError("groups and block are two ways to resample: pass one of them")
    if len(options.clusters) > 1 and cov != "cluster":
        raise ValueError(f"cov={cov!r} takes one kind of group: several need cov='cluster'")


def number_groups(groups: Any, data: Data) -> list[Codes]:
    """From labels of any kind, or columns of them, to numbers from 0 for the rows that count."""
    if isinstance(groups, list | tuple) and groups and isinstance(groups[0], list):
        groups = np.array(groups, dtype=object)
    shape: Any = getattr(groups, "shape", ())
    if len(shape) == 2 and shape[0] == len(data.y) and shape[1]:
        return [_numbered(own, data) for own in each_column(groups)]
    return [] if groups is None else [_numbered(groups, data)]


def _numbered(groups: Any, data: Data) -> Codes:
    labels = as_labels(groups, "groups", len(data.y))
    labels = labels if data.kept is None else labels[data.kept]
    if (missing := missing_labels(labels)).any():
        row = missing.argmax() if data.kept is None else data.kept[missing.argmax()]
        raise ValueError(
            f"groups has missing labels, the first in row {row}: label those rows, or drop them"
        )
    numbers, distinct = encoded_labels(labels)
    if len(distinct) < 2:
        raise ValueError("groups has only one group, whose variance cannot be estimated")
    return numbers


def encoded_labels(labels: Any) -> tuple[Codes, Any]:
    """Each label's place among the sorted distinct labels, and those distinct labels."""
    if labels.dtype.kind == "i" and labels.dtype.isnative:
        return encoded_integers(labels)
    try:
        distinct, numbers = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError("groups has labels of mixed types: convert them to one") from error
    return numbers.astype(np.int32), distinct
