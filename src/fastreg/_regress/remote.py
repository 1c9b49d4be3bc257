"""`regress` on a Dask frame, by least squares.

One pass finds the sufficient statistics, and another any robust errors. If the formula has factors,
the first pass finds only a row of each level, which the formula then learns from.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.build import Data
from .._data.dask.blocks import Blocks
from .._data.design import Design
from .._data.stream.pseudo_rows import PseudoRows, pseudo_rows
from .._data.stream.sufficient_statistics import SufficientStatistics, merge, statistics_of
from .._estimators.base import LinearModel
from .._estimators.least_squares import LinearRegression
from .._formula.aliases import restored
from .._formula.cells import require_exact
from .._formula.expressions import compiled
from .._formula.factors import Levels
from .._formula.frame import Frame
from .._formula.functions import State
from .._formula.materialize import factors_of, learn_factors
from .._formula.slots import table_of
from .._formula.terms import Parsed, is_number
from .._inference import remote
from .._inference.report import Options
from .._numerics.blas_limits import own_threads
from .._stored import to_state
from .collinear import Dependences
from .columns import Columns, columns_of, responses_of
from .predictor import Predictor
from .regression import Regression
from .request import Request
from .sample import Dropped, Sample
from .setup import sample_of
from .summaries import clustered_by, tables_of

# Up to this condition a block's Gram matrix is good to about 1e-12; past it the block takes QR.
_GRAM_CONDITION = 100.0
_IN_MEMORY = "call data.compute() first"


class _Totals(NamedTuple):
    """What a pass finds in one block, or in several that are merged."""

    dropped: Dropped
    examples: Any
    """A pandas frame with a row for each level; None if no row is used."""
    statistics: SufficientStatistics | None


class _Reader(NamedTuple):
    request: Request
    names: list[str]
    """The names of the whole frame's columns, which the request's aliases count through."""
    state: State | None = None
    columns: list[str] | None = None
    """The names of the design's columns, once the formula has been learnt."""

    def frame(self, block: Any) -> Frame:
        return Frame(block).among(self.names)

    def sample(self, block: Any) -> Sample:
        return sample_of(self.request, self.frame(block), LinearRegression())

    def data(self, sample: Sample) -> Data:
        request, frame = self.request, sample.frame
        if self.state is None:
            table = columns_of(request.formula, request.terms, frame, False, False).table
        else:
            table = table_of(self.state, factors_of(self.state, frame), frame, self.columns or [])
        y = responses_of(request.formula, request.responses, frame)
        return Data(
            None, y, sample.weights, frame.row_numbers, Design(table, y, sample.weights, True)
        )

    def totals(self, block: Any, *_: Any) -> _Totals:
        """The block's statistics, unless it has levels that are not known yet."""
        if not len(block) or not (sample := self.sample(block)).frame.rows:
            return _Totals(sample.dropped if len(block) else Dropped(0), None, None)
        levels = [] if self.state is not None else self._levels(sample.frame)
        rows = np.unique(np.concatenate([[0], *(np.unique(own.codes, True)[1] for own in levels)]))
        examples = block.iloc[sample.numbers(rows)]
        if levels:
            return _Totals(sample.dropped, examples, None)
        data = self.data(sample)
        with own_threads(data.design.n * data.design.p):
            statistics = statistics_of(data, _GRAM_CONDITION)
        log_weights = 0.0 if data.weights is None else float(np.log(data.weights).sum())
        return _Totals(sample.dropped, examples, replace(statistics, log_weights=log_weights))

    def _levels(self, frame: Frame) -> list[Levels]:
        request = self.request
        both = Parsed(request.terms.terms + [(text,) for text in request.responses], False, [])
        state, factors, _ = learn_factors(request.formula, both, frame, {})
        for text in state["unsteady"]:
            raise ValueError(_needs_all_rows(restored(text, self.names)))
        return [factor for factor in factors.values() if isinstance(factor, Levels)]

    def read(self, block: Any, *_: Any) -> tuple[Data, Any] | None:
        """The block's data and any labels of its clusters; None if none of its rows is used."""
        if not len(block) or not (sample := self.sample(block)).frame.rows:
            return None
        labels = None
        for (name,) in self.request.clusters.values():
            require_exact(values := sample.frame.column(name).values, name)
            labels = np.asarray(values)
        return self.data(sample), labels


def _needs_all_rows(label: str) -> str:
    return (
        f"{label!r} learns from all the rows, which a Dask frame never has at once: add it as a "
        f"column, or {_IN_MEMORY}"
    )


def _merged(parts: Sequence[_Totals]) -> _Totals:
    examples = [part.examples for part in parts if part.examples is not None]
    dropped = sum((part.dropped for part in parts), Dropped(0))
    statistics = merge([part.statistics for part in parts])
    return _Totals(dropped, pd.concat(examples) if examples else None, statistics)


def _check(request: Request, names: list[str], estimator: LinearModel) -> None:
    if request.absorbed:
        raise ValueError(
            "factors cannot be absorbed on a Dask frame, as that needs all the rows at once: make "
            f"them terms of the formula, as in y ~ x + C(g), or {_IN_MEMORY}"
        )
    if request.is_mixed:
        raise ValueError(f"a Dask frame takes no random effects or smooths: {_IN_MEMORY}")
    is_plain = type(estimator) is LinearRegression and estimator.half_life is None
    if request.first_stage or not is_plain or estimator._model().regularizer(1).is_bounded:
        raise ValueError(
            f"a Dask frame takes only plain least squares, with no instruments: {_IN_MEMORY}"
        )
    if sum(map(len, request.clusters.values())) > 1:
        raise ValueError(f"on a Dask frame, cluster must be one column: {_IN_MEMORY}")
    others = (request.options.get(name) for name in ("lags", "block", "influence"))
    remote.check_options(request.cov, bool(request.clusters), any(others))
    for text in (*request.responses, *(text for term in request.terms.terms for text in term)):
        if not is_number(text) and compiled(text, tuple(names)).learns:
            raise ValueError(_needs_all_rows(restored(text, names)))


def fit_remote(request: Request, data: Any, estimator: LinearModel) -> tuple[Regression, list[str]]:
    """The fit to a Dask frame, and the warnings to give."""
    names = [str(label) for label in data.columns]
    _check(request, names, estimator)
    used = data[[data.columns[names.index(name)] for name in request.used]]
    blocks, reader = Blocks(used, used[used.columns[0]], None), _Reader(request, names)
    found = blocks.reduce(lambda _: reader.totals, _merged)
    if not found.dropped.total:
        raise ValueError("data has no rows")
    notes = found.dropped.notes(request.weights)
    columns = columns_of(request.formula, request.terms, reader.frame(found.examples), False, False)
    reader = reader._replace(state=columns.state, columns=columns.names)
    if columns.state["levels"] or found.statistics is None:
        found = blocks.reduce(lambda _: reader.totals, _merged)
    assert found.statistics is not None
    columns.state["ranges"] = {}
    predictor = Predictor(columns.state, columns.names, False, [])
    pseudo = _estimable(found.statistics, request, columns, predictor, notes)

    estimator.fit_intercept = request.has_intercept
    problems = estimator._fit_to(pseudo)._fitted_problems(pseudo)
    predictor.fits = [(solved.coef, solved.intercept, None) for solved in problems]
    options = Options.checked(request.cov, [], None, found.dropped.total, **request.options)
    options.is_fit_data, clusters = True, list(request.clusters) * (request.cov == "cluster")
    reports = remote.summarise(problems, pseudo, options, remote.Rows(blocks, reader.read))
    responses = [restored(text, names) for text in request.responses]
    notes += [clustered_by(clusters)] * len(clusters)
    title, dropped = f"{request.formula}\nLinearRegression", predictor.dropped
    summary = tables_of(title, estimator, (reports, None), responses, columns, dropped, notes)
    kept = to_state(predictor), None, responses, clusters
    return Regression(estimator, summary, found.statistics.count, *kept), columns.cautions


def _estimable(
    statistics: SufficientStatistics,
    request: Request,
    columns: Columns,
    predictor: Predictor,
    notes: list[str],
) -> PseudoRows:
    """Pseudo-rows with zeros in the non-estimable columns, which `predictor` and `notes` record."""
    pseudo = pseudo_rows([statistics], request.has_intercept)
    if not columns.names or (found := Dependences.of(pseudo.design)) is None:
        return pseudo
    notes += found.notes(pseudo.design, columns.names)
    predictor.drop(found, pseudo.design, lambda _: 0.0)
    kept = np.ones(len(statistics.shift))
    kept[found.dropped] = 0
    zeroed = {name: getattr(statistics, name) * kept for name in ("shift", "mean", "root")}
    return pseudo_rows([replace(statistics, **zeroed)], request.has_intercept)
