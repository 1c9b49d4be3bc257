"""Fit a formula: drop what cannot be estimated, fit, summarise, and keep what predictions need."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.model_selection import PredefinedSplit

from .._certify.effects import with_effects
from .._certify.warning import warn_unless_converged
from .._data.absorbed.projection import without_singletons
from .._data.absorbed.variances import EffectVariances, table_size
from .._data.build import Data
from .._data.design import Design
from .._data.labels import listed
from .._estimators.base import LinearModel
from .._inference.report import FittedProblem, Report
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._kernels import Array
from .._numerics.blocks import in_slices, placed
from .._stored import to_state
from ..penalties import GroupL1
from .collinear import Dependences
from .columns import Columns
from .predictor import DETERMINED, Linear, Predictor, values_of
from .regression import Regression
from .setup import Setup
from .summaries import factor_notes, options_of, tables_of

# What intervals need of several factors is kept if it has no more entries than this, or the rows.
_KEPT_VARIANCES = 1 << 19
_SINGLETONS_IN_SCALE = (
    "The singletons' residuals of 0 count in the estimated scale, and shrink it: if they are many, "
    "drop them first."
)


class Fitting:
    """Fits `estimator` in place. Call `fit`, `reports`, `tables` and `regression` in turn."""

    def __init__(self, setup: Setup, estimator: LinearModel) -> None:
        self.setup, self.estimator, self.notes = setup, estimator, list(setup.notes)
        columns, self.table = setup.columns, setup.columns.table
        self.predictor = Predictor(
            columns.state, columns.names, estimator._shrinks(), [], setup.absorbed
        )
        self.design = setup.design(self.table)
        _group_by_term(estimator, columns)
        if columns.names and not self.predictor.penalised:
            self._drop_dependences()

    def _drop_dependences(self) -> None:
        """Put zeros in the columns that cannot be estimated."""
        design, table, names = self.design, self.table, self.setup.columns.names
        if (found := Dependences.of(design)) is None:
            return
        # Under bounds no column can replace another, so none is dropped.
        if self.estimator._model().regularizer(design.p).is_bounded:
            self.notes.append(found.undetermined(names))
            return
        self.notes += found.notes(design, names)
        self.table, factors = table.without(found.dropped), self.setup.factors
        self.predictor.drop(found, design, lambda own: np.abs(values_of(own, table, factors)).max())
        self.design = self.setup.design(self.table)

    def fit(self) -> Self:
        """Sets the `rows` that count (None for all), their `data`, and the solved `problems`."""
        estimator, design = self.estimator, self.design
        estimator.fit_intercept = self.setup.request.has_intercept
        self.data = estimator._accepted(Data(None, design.y, design.weights.given, None, design))
        part, self.rows = without_singletons(design)
        _fit(estimator, self.data, self.setup)
        if self.rows is not None:
            self.data = Data(None, part.y, part.weights.given, None, part)
        self.problems = estimator._fitted_problems(self.data)
        estimator.__dict__.pop("_effects_", None)
        if part.absorbed is not None:
            _certify_effects(estimator, self.problems)
        self.options, notes = options_of(self.setup, self.rows)
        if self.rows is not None and estimator._model().rule is not None:
            notes.insert(0, _SINGLETONS_IN_SCALE)
        self.notes = [*factor_notes(self.setup, self.data, self.predictor), *self.notes, *notes]
        return self

    def residuals(self) -> Array:
        """For all rows of the sample, a column for each fit."""
        if self.rows is None and len(self.problems) == 1:
            return self.problems[0].residuals[:, None]
        residuals = np.zeros((len(self.problems), self.design.n))
        for own, solved in zip(residuals, self.problems, strict=True):
            if self.rows is None:
                own[:] = solved.residuals
            else:
                placed(solved.residuals, self.rows, own)
        return residuals.T

    def reports(self) -> tuple[list[Report], Array | None]:
        return self.estimator._reports(self.problems, self.data, self.options)

    def tables(self, title: str, found: tuple[list[Report], Array | None]) -> Summary | Summaries:
        described = self.setup.responses, self.setup.columns, self.predictor.dropped, self.notes
        return tables_of(title, self.estimator, found, *described)

    def regression(self, summary: Summary | Summaries) -> Regression:
        regression, setup = self._without_rows(summary), self.setup
        residuals = self.residuals().reshape(-1, *summary.coef.shape[:-1])
        del self.design, self.data, self.problems, self.options  # the results need their memory
        y = setup.y.reshape(len(residuals), *[-1] * (residuals.ndim - 1))
        fitted = np.empty(residuals.shape)
        in_slices(len(y), lambda s: np.subtract(y[s], residuals[s], out=fitted[s]))
        regression.fitted = setup.sample.expanded(fitted)
        regression.residuals = setup.sample.expanded(residuals)
        return regression

    def _without_rows(self, summary: Summary | Summaries) -> Regression:
        """The regression, still without its fitted values and residuals."""
        setup, design, predictor, problems = self.setup, self.design, self.predictor, self.problems
        predictor.fits = [
            _linear(design.target(k % self.data.targets), own) for k, own in enumerate(problems)
        ]
        variances = _remember_factors(predictor, design, problems[0].family == "squared")
        _align_with_data(self.estimator, setup)
        clusters = list(setup.clusters) if self.options.clusters else []
        kept = to_state(predictor), variances, setup.responses, clusters
        return Regression(self.estimator, summary, self.data.design.n, *kept)


def _group_by_term(estimator: LinearModel, columns: Columns) -> None:
    """Give `groups="terms"` its labels. Its weights are in the order of the terms."""
    penalty = getattr(estimator, "penalty", None)
    if isinstance(penalty, GroupL1) and penalty.groups == "terms":
        terms, weights = list(columns.terms), penalty.weights
        if weights is not None and len(weights) != len(terms):
            raise ValueError(f"there are {len(weights)} weights, but the terms are {listed(terms)}")
        if weights is not None:
            weights = weights[sorted(range(len(terms)), key=terms.__getitem__)]
        labels = [term for term, names in columns.terms.items() for _ in names] or [""]
        estimator.set_params(penalty=GroupL1(labels, weights, penalty.l1_ratio))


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
        warn_unless_converged(certificate, problems[0].problem.tol)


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
        predictor.probes.append((probe, DETERMINED))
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
