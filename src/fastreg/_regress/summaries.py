"""The table of a fitted formula: its covariance, and notes on its rows and columns."""

from typing import Any

import numpy as np

from .._data.build import Data
from .._data.codes import encoded_integers
from .._data.labels import listed
from .._estimators.base import LinearModel
from .._inference.report import Options, Report
from .._inference.summarise import BY_GROUP, NO_ERRORS
from .._inference.tables.labels import Labels
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._kernels import Array, Codes, Index
from .columns import Columns
from .predictor import Predictor
from .setup import Setup


def options_of(setup: Setup, rows: Index | None) -> tuple[Options, list[str]]:
    """The covariance's options, for the `rows` of the sample that count; and notes on them."""
    request, sample, notes = setup.request, setup.sample, []
    clusters = _clusters(setup, rows) if request.cov in BY_GROUP else []
    given = request.cov, clusters, sample.numbers(rows), sample.total
    options = Options.checked(*given, **request.options)
    options.is_fit_data = True
    if clusters:
        notes.append(clustered_by(list(setup.clusters)))
    if setup.timing is not None and request.cov != NO_ERRORS:
        options.panel, note = setup.timing.panel(rows, by_time=request.cov == "DK")
        notes.append(note)
    return options, notes


def clustered_by(names: list[str]) -> str:
    return f"Clustered by {' and '.join(names)}."


def tables_of(
    title: str,
    estimator: LinearModel,
    found: tuple[list[Report], Array | None],
    responses: list[str],
    columns: Columns,
    dropped: list[int],
    notes: list[str],
) -> Summary | Summaries:
    """The summary of each fit. `found` is what the estimator's `_reports` returns."""
    if hasattr(estimator, "cv_alphas_"):
        chosen = listed([f"{alpha:.5g}" for alpha in np.ravel(vars(estimator)["alpha_"])])
        notes = [*notes, f"Cross-validation chose alpha {chosen}."]
    for report in found[0]:
        report.notes[:0], report.dropped = notes, dropped
        if not columns.names:
            _remove_placeholder(report)
    targets: Any = responses if len(responses) > 1 else None
    tables = estimator._tables(title, *found, Labels(columns.names, columns.terms, None), targets)
    for table in tables if isinstance(tables, Summaries) else [tables]:
        table._is_of_formula = True
    return tables


def _clusters(setup: Setup, rows: Index | None) -> list[Codes]:
    found = []
    for name, cells in setup.clusters.items():
        codes, labels = cells.codes, cells.labels[0]
        if rows is not None:
            codes, labels = encoded_integers(codes, rows=rows)
        found.append(codes)
        if len(labels) < 2:
            raise ValueError(f"cluster {name!r} has only one level, so it shows no variance")
    return found


def factor_notes(setup: Setup, data: Data, predictor: Predictor) -> list[str]:
    design = data.design
    if design.absorbed is None:
        return []
    factors = design.absorbed.factors
    sizes = [factors.occupied[k] for k in factors.order]
    each = [f"{name} ({size:,} levels)" for name, size in zip(setup.absorbed, sizes, strict=True)]
    notes = [f"Absorbed: {', '.join(each)}."]
    if singletons := setup.sample.frame.rows - design.n:
        notes.append(
            f"Singletons: {singletons:,}. Such a row is alone in a level, so it is fitted exactly, "
            "and counts in neither the rows nor the errors."
        )
    names = list(setup.absorbed)
    for name, k in zip(names[1:], factors.order[1:], strict=True):
        if (count := factors.count_components(factors.order[0], k)) > 1:
            notes.append(
                f"{names[0]} and {name} form {count:,} connected components, and effects compare "
                "only within one."
            )
    if len(names) > 2:
        notes.append(
            "With three or more factors the count of parameters is an upper bound, so errors may "
            "be slightly too large."
        )
    if predictor.penalised and predictor.names and not design.column_std.all():
        flat = [predictor.names[j] for j in np.flatnonzero(design.column_std == 0)]
        notes.append(
            f"Made up by the absorbed factors, so left to the penalty: {listed(flat, 40)}."
        )
    return notes


def _remove_placeholder(report: Report) -> None:
    """A formula with no columns is fitted with one of zeros."""
    report.coef, report.column_std = report.coef[:0], None
    report.uncertainty = report.uncertainty and report.uncertainty.without_columns()
