"""Fit a formula: drop what cannot be estimated, fit, summarise, and keep what predictions need."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from .._certify.effects import with_effects
from .._certify.warning import warn_unless_converged
from .._data.absorbed.projection import without_singletons
from .._data.absorbed.variances import EffectVariances, table_size
from .._data.build import Data
from .._data.design import Design
from .._estimators.base import LinearModel
from .._inference.report import FittedProblem
from .._stored import to_state
from .collinear import Dependences
from .predictor import Linear, Predictor, values_of
from .regression import Regression
from .setup import Setup
from .summaries import Request, summaries_of

# A row is undetermined if a probe, which is about 1 in such rows, exceeds this and its rounding.
_DETERMINED, _MARGIN = 1e-6, 10
# What intervals need of several factors is kept if it has no more entries than this, or the rows.
_KEPT_VARIANCES = 1 << 19


def fit_setup(title: str, setup: Setup, estimator: LinearModel, request: Request) -> Regression:
    """It fits the estimator, which must be the caller's own."""
    columns, notes = setup.columns, list(setup.sample.notes)
    predictor = Predictor(columns.state, columns.names, estimator._shrinks(), [], setup.absorbed)
    design = _estimable_design(setup, estimator, predictor, notes)
    estimator.fit_intercept = setup.has_intercept
    whole = estimator._accepted(Data(None, design.y, design.weights.given, None, design))
    part, rows = without_singletons(whole.design)
    _fit(estimator, whole, setup)

    data = whole if rows is None else Data(None, part.y, part.weights.given, None, part)
    problems = estimator._fitted_problems(data)
    estimator.__dict__.pop("_effects_", None)
    if part.absorbed is not None:
        _certify_effects(estimator, problems)
    summary = summaries_of(title, setup, estimator, data, rows, problems, request, predictor, notes)

    residuals = np.zeros((len(problems), design.n)).T
    for own, solved in zip(residuals.T, problems, strict=True):
        own[slice(None) if rows is None else rows] = solved.residuals
    predictor.fits = [
        _linear(design.target(k % whole.targets), solved) for k, solved in enumerate(problems)
    ]
    variances = _remember_factors(predictor, design, problems[0].family == "squared")
    _align_with_data(estimator, setup)
    fitted = setup.y.reshape(design.n, -1) - residuals
    shape = (-1, *summary.coef.shape[:-1])
    fitted, residuals = (setup.sample.expanded(own).reshape(shape) for own in (fitted, residuals))
    return Regression(estimator, summary, part.n, fitted, residuals, to_state(predictor), variances)


def _estimable_design(
    setup: Setup, estimator: LinearModel, predictor: Predictor, notes: list[str]
) -> Design:
    """The design, with zeros for the columns that cannot be estimated. It tells the others."""
    table, names = setup.columns.table, setup.columns.names
    design = setup.design(table)
    if predictor.penalised or not names or (found := Dependences.of(design)) is None:
        return design
    if estimator._model().regularizer(design.p).is_bounded:  # then no column can replace another
        notes.append(found.undetermined(names))
        return design
    notes += found.notes(design, names)
    coef, absorbed = found.probe(design), design.absorbed
    probe: Linear = coef, -float(coef @ design.coordinates.centre), None
    if absorbed is not None:
        probe = coef, -float(coef @ absorbed.x_shift), -absorbed.x_effects @ coef
    reduced = table.without(found.dropped)
    rounding = float(np.abs(values_of(probe, table, setup.factors)).max())
    predictor.probes.append((probe, max(_DETERMINED, _MARGIN * rounding)))
    predictor.dropped = found.dropped.tolist()
    return setup.design(reduced)


def _fit(estimator: LinearModel, data: Data, setup: Setup) -> None:
    groups = next((own.codes for own in setup.clusters.values()), None)
    cv: Any = getattr(estimator, "cv", None)
    if setup.sample.numbers() is None or not isinstance(cv, Iterable | PredefinedSplit):
        estimator._fit_to(data, groups)
        return
    # Such splits count the user's rows, and not those that are left.
    places = setup.sample.expanded(np.arange(data.design.n), -1)
    splits = [
        [places[own] for own in split] for split in (cv.split() if hasattr(cv, "split") else cv)
    ]
    estimator.__dict__["cv"] = [tuple(own[own >= 0] for own in split) for split in splits]
    estimator._fit_to(data, groups)
    estimator.__dict__["cv"] = cv


def _certify_effects(estimator: LinearModel, problems: list[FittedProblem]) -> None:
    """A squared loss was fitted to projected columns, so its certificate lacks the effects."""
    before = certificate = estimator.certificate_
    for solved in problems:
        if solved.effects is None:
            tol = solved.problem.tol
            certificate = with_effects(
                solved.design, certificate, tol, solved.coef, solved.residuals
            )
            solved.certificate = estimator.certificate_ = certificate
    if before.converged:
        warn_unless_converged(certificate, problems[0].problem.tol, stacklevel=5)


def _linear(design: Design, solved: FittedProblem) -> Linear:
    if (absorbed := design.absorbed) is None:
        return solved.coef, solved.intercept, None
    effects, factors = absorbed.level_values(solved.coef, solved.effects), absorbed.factors
    effects[factors.span(factors.order[0])] -= absorbed.x_shift @ solved.coef
    return solved.coef, 0.0, effects


def _remember_factors(
    predictor: Predictor, design: Design, is_least_squares: bool
) -> dict[str, Any] | str | None:
    """Tell the predictor what the absorbed factors determine. Returns the state of their
    `EffectVariances`, or why there are none."""
    if (absorbed := design.absorbed) is None:
        return None
    if absorbed.null is not None:
        probe = np.zeros(design.p), 0.0, absorbed.null.copy()
        predictor.probes.append((probe, _DETERMINED))
    if not is_least_squares or predictor.penalised:
        return "intervals with absorbed factors need least squares: make the factors terms"
    if (size := table_size(absorbed.factors)) > max(_KEPT_VARIANCES, design.n):
        return (
            f"intervals need the variances of {absorbed.factors.levels:,} effects, a table "
            f"of {size:,} numbers, which is too large to keep: absorb one factor, or fewer levels"
        )
    predictor.projection = absorbed.x_shift, np.ascontiguousarray(absorbed.x_effects)
    variances = EffectVariances.of(absorbed.elimination, "predict_interval")
    return to_state(variances.times(design.weights.total / design.weights.mass))


def _align_with_data(estimator: LinearModel, setup: Setup) -> None:
    """Make the attributes that have an entry for each row count the user's rows."""
    state = estimator.__dict__
    for name, fill in (("weights_", np.nan), ("outliers_", False), ("cv_results_", np.nan)):
        if name in state:
            state[name] = setup.sample.expanded(state[name], fill)
    if "support_" in state:
        state["support_"] = setup.sample.numbers(state["support_"])
