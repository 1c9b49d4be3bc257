"""Two-stage least squares: fit the endogenous columns by the instruments, and y by those fits."""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from .._data.labels import listed
from .._data.storage.table import Slot, TableStorage
from .._estimators.base import LinearModel
from .._estimators.least_squares import LinearRegression
from .._factor.column_space import column_space
from .._formula.aliases import restored
from .._inference.covariance import sandwich
from .._inference.covariance.whitened import Whitened
from .._inference.report import FittedProblem, Report
from .._inference.summarise import NO_ERRORS, check_instrumented
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._inference.uncertainty import matrix_root, wald
from .._kernels import Array
from .._warn import warn
from .fitting import Fitting
from .regression import Regression
from .setup import Setup

# Staiger and Stock's (1997) rule of thumb.
_WEAK = 10
# An error or a slope below this share of the largest is rounding.
_EXACT = 1e-6


def fit_instrumented(setup: Setup, estimator: LinearModel) -> Regression:
    request, names = setup.request, setup.columns.names
    if request.cov != NO_ERRORS:
        check_instrumented(request.cov)
    second, exogenous = Fitting(setup, estimator), _count_exogenous(setup)
    endogenous = [j for j in range(exogenous, len(names)) if j not in second.predictor.dropped]
    if not endogenous:
        raise ValueError(
            f"nothing is left to instrument, as the other terms or the absorbed factors make up "
            f"{listed(names[exogenous:] or ['the endogenous term'])}"
        )
    own = [names[j] for j in endogenous]
    (part := second.table.select(np.array(endogenous))).set_shift(np.zeros(len(own)))
    X = part.rows.dense(np.arange(second.design.n))[:, :-1]
    first = _FirstStage(setup, X, own, exogenous)
    noise, rank = first.residuals(), column_space(second.design).rank
    second.design = setup.design(_with_columns(second.table, endogenous, X - noise))
    if (space := column_space(second.design)).rank < rank:
        raise ValueError(
            f"the instruments do not identify {listed(own)}: the fits of the first stage are "
            "collinear with each other, or with the other terms"
        )
    for solved in second.fit().problems:
        shift = noise @ solved.coef[endogenous]
        solved.residuals = solved.residuals - (shift if second.rows is None else shift[second.rows])
        solved.is_instrumented = True
    found = second.reports()
    for report, solved in zip(found[0], second.problems, strict=True):
        first.test_spare_instruments(report, solved)

    tables, f_statistics = first.tables_and_f()
    conditional = f_statistics
    if len(own) > 1:  # each column less its two-stage fit by the others
        mixtures = space.solve(np.eye(len(names))[endogenous])[:, endogenous]
        partial = _FirstStage(setup, X @ (mixtures / mixtures.diagonal()), own, exogenous)
        count = len(first.excluded)
        conditional = partial.tables_and_f()[1] * count / (count - len(own) + 1)
    second.notes += _notes(first, own, f_statistics, conditional)
    summary = second.tables(f"{request.formula}\nTwo-stage least squares", found)
    regression = second.regression(summary)
    regression.first_stage = dict(zip(own, tables, strict=True))
    regression._first_stage_f = f_statistics
    return regression


def _count_exogenous(setup: Setup) -> int:
    """How many columns are exogenous. They come first, in both stages."""
    columns = setup.columns
    labels = [
        ":".join(restored(text, columns.state["columns"]) for text in term)
        for term in setup.request.endogenous
    ]
    return len(columns.names) - sum(len(columns.terms.get(label, ())) for label in labels)


def _with_columns(table: TableStorage, places: list[int], values: Array) -> TableStorage:
    slots = table.without(np.array(places)).slots
    for j, column in zip(places, values.T, strict=True):
        slots.append(Slot(np.ascontiguousarray(column), None, np.array([j])))
    return TableStorage(slots, len(values), table.rows.p).with_precision_of(table)


class _FirstStage(Fitting):
    def __init__(self, setup: Setup, X: Array, names: list[str], exogenous: int) -> None:
        assert setup.instruments is not None
        request, columns = setup.request, setup.instruments
        request = replace(request, cov=None if request.cov == NO_ERRORS else request.cov)
        y = np.ascontiguousarray(X if len(names) > 1 else X[:, 0])
        setup = replace(setup, request=request, responses=names, y=y, columns=columns)
        super().__init__(setup, LinearRegression())
        given = range(exogenous, len(columns.names))
        self.excluded = [j for j in given if j not in self.predictor.dropped]
        """The columns of the instruments that add to the other terms."""
        self.idle = [columns.names[j] for j in given if j in self.predictor.dropped]
        if (count := len(self.excluded)) < len(names):
            raise ValueError(
                f"there are too few instruments: {count:,} for {len(names):,} endogenous "
                f"column{'s' * (len(names) > 1)}, {listed(names)}"
                + f". The other columns or the absorbed factors make up {listed(self.idle)}"
                * bool(self.idle)
            )
        self.fit().options.warns = False

    def tables_and_f(self) -> tuple[list[Summary], Array]:
        """The table of each column, and its F on the excluded instruments."""
        found = self.tables("First stage", self.reports())
        tables = list(found) if isinstance(found, Summaries) else [found]
        if len(tables) == 1:
            tables[0]._title += f", target {self.setup.responses[0]}"
        return tables, np.array([self._excluded_f(table) for table in tables])

    def _excluded_f(self, table: Summary) -> float:
        if table._state is None:
            return math.nan
        rows = np.eye(len(table.coef))[np.add(self.excluded, 1 - table._first)]
        centred, uncertainty = table._centred(rows), table._uncertainty
        if len(rows) > uncertainty.most_tested or uncertainty.moved(centred).any():
            return math.nan
        # In these units a covariance is singular only where the instruments fit some rows exactly.
        triangle = np.linalg.qr(column_space(self.data.design).basis()[self.excluded].T)[1]
        both = np.column_stack([rows @ table._estimates, centred @ uncertainty.root])
        both = scipy.linalg.solve_triangular(triangle, both, trans="T")
        directions, errors, _ = np.linalg.svd(both[:, 1:], full_matrices=False)
        slopes, noisy = both[:, 0] @ directions, errors > _EXACT * errors[0]
        if np.linalg.norm(slopes[~noisy]) > _EXACT * np.linalg.norm(slopes):
            return math.inf
        return float(np.sum((slopes[noisy] / errors[noisy]) ** 2) / len(rows))

    def test_spare_instruments(self, report: Report, solved: FittedProblem) -> None:
        """Test the moments of the residuals with the instruments that the fit has not made zero."""
        spare = len(self.excluded) - len(self.problems)
        if not spare or report.uncertainty is None:
            return
        whitened, residuals = Whitened(self.data.design), solved.residuals
        basis, triangle = np.linalg.qr(whitened.directions[self.excluded].T)
        slopes = np.array([own.coef[self.excluded] for own in self.problems]).T
        used = scipy.linalg.solve_triangular(triangle, slopes, trans="T")
        free = basis @ np.linalg.qr(used, mode="complete")[0][:, -spare:]
        free = np.pad(free, ((0, whitened.size - whitened.rank), (0, 0))).T
        if report.method == "classical":
            # Absorbed effects take their share of the rows: with two rows in each level, a half.
            absorbed, weights = whitened.design.absorbed, whitened.design.weights
            rows = whitened.n - (0 if absorbed is None else absorbed.parameters)
            name, root = "sargan", free * math.sqrt(weights.average(residuals**2) / rows)
        elif spare <= report.uncertainty.most_tested:
            name = "hansen"
            root = free @ matrix_root(sandwich.meat(whitened, residuals, self.options))
        else:
            report.notes.append(
                f"No Hansen's test: there are too few groups for {spare:,} moments."
            )
            return
        statistic = spare * wald(free @ whitened.correlate(residuals), root, root[:, :0])
        report.statistics |= {name: statistic, f"{name}_pvalue": float(chdtrc(spare, statistic))}


def _notes(first: _FirstStage, names: list[str], plain: Array, conditional: Array) -> list[str]:
    """Notes on the first stage, from each column's plain and conditional F. Warns if it is weak."""

    def each(values: Array) -> str:
        return listed(
            [f"{name} {value:,.2f}" for name, value in zip(names, values, strict=True)], 40
        )

    instruments = [first.setup.columns.names[j] for j in first.excluded]
    notes = [f"Instruments: {listed(instruments)}.", f"First-stage F: {each(plain)}."]
    if first.idle:
        notes.insert(1, f"Instruments that add nothing to the others: {listed(first.idle)}.")
    if len(names) > 1:
        notes.append(f"First-stage F given the other endogenous columns: {each(conditional)}.")
    least, caution = np.minimum(plain, conditional), ""
    if weak := [names[j] for j in np.flatnonzero(np.fmin(plain, conditional) < _WEAK)]:
        caution = (
            f"The instruments are weak for {listed(weak)}, with a first-stage F under {_WEAK}: the "
            "coefficients are biased, and their intervals too narrow."
        )
    elif np.isnan(least).any():
        caution = "The instruments may be weak: this covariance cannot give their first-stage F."
    if caution:
        warn(caution)
    return notes + [caution] * bool(caution)
