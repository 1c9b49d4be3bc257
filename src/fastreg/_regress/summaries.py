"""The table of a fitted formula: its covariance, and notes on its rows and columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.build import Data
from .._data.labels import listed
from .._estimators.base import LinearModel
from .._formula.frame import encoded_integers
from .._inference.report import FittedProblem, Options, Report
from .._inference.summarise import NO_ERRORS
from .._inference.tables.labels import Labels
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._kernels import Codes, Index
from .predictor import Predictor
from .setup import Setup


@dataclass
class Request:
    """The arguments of `regress` that concern the errors."""

    cov: str | None
    options: dict[str, Any]

    @classmethod
    def checked(
        cls, estimator: LinearModel, cov: str | None, clusters: list[str], options: dict[str, Any]
    ) -> Self:
        if cov == "cluster" and not clusters:
            raise ValueError("cov='cluster' needs cluster=, the name of a column")
        if clusters and cov is None and not estimator._splits_by_group():
            cov = "cluster"
        if clusters and cov not in ("cluster", "bootstrap", NO_ERRORS, None):
            raise ValueError(
                f"cluster would be ignored with cov={cov!r}: it is for cov='cluster' or "
                "cov='bootstrap'"
            )
        if len(clusters) > 1:
            raise ValueError("cluster names several columns, but only one is supported")
        return cls(cov, options)


def summaries_of(
    title: str,
    setup: Setup,
    estimator: LinearModel,
    data: Data,
    rows: Index | None,
    problems: list[FittedProblem],
    request: Request,
    predictor: Predictor,
    notes: list[str],
) -> Summary | Summaries:
    """`data` has those `rows` of the sample that count."""
    sample, names = setup.sample, setup.columns.names
    groups = _groups(setup, rows) if request.cov in ("cluster", "bootstrap") else None
    options = Options.checked(
        request.cov, groups, sample.numbers(rows), sample.total, **request.options
    )
    options.is_fit_data = True
    reports, correlation = estimator._reports(problems, data, options)
    notes = [*_factor_notes(setup, data, predictor), *notes]
    if groups is not None:
        notes.append(f"Clustered by {' and '.join(setup.clusters)}.")
    if hasattr(estimator, "cv_alphas_"):
        chosen = listed([f"{alpha:.5g}" for alpha in np.ravel(vars(estimator)["alpha_"])])
        notes.append(f"Cross-validation chose alpha {chosen}.")
    for report in reports:
        report.notes[:0], report.dropped = notes, predictor.dropped
        if not names:
            _remove_placeholder(report)
    targets = setup.responses if len(setup.responses) > 1 else None
    labels = Labels(names, setup.columns.terms, None)
    tables = estimator._tables(title, reports, correlation, labels, targets)
    for table in tables if isinstance(tables, Summaries) else [tables]:
        table._is_of_formula = True
    return tables


def _groups(setup: Setup, rows: Index | None) -> Codes | None:
    for name, cells in setup.clusters.items():
        codes = cells.codes if rows is None else encoded_integers(cells.codes[rows])[0]
        if not codes.any():
            raise ValueError(f"cluster {name!r} has only one level, so it shows no variance")
        return codes
    return None


def _factor_notes(setup: Setup, data: Data, predictor: Predictor) -> list[str]:
    design = data.design
    if design.absorbed is None:
        return []
    factors = design.absorbed.factors
    sizes = (np.count_nonzero(factors.counts[factors.span(k)]) for k in factors.order)
    each = [f"{name} ({size:,} levels)" for name, size in zip(setup.absorbed, sizes, strict=True)]
    notes = [f"Absorbed: {', '.join(each)}."]
    if singletons := setup.sample.frame.rows - design.n:
        notes.append(
            f"Singletons: {singletons:,}. Such a row is alone in a level, so it is fitted exactly, "
            "and counts in neither the rows nor the errors."
        )
    names = list(setup.absorbed)
    for name, k in zip(names[1:], factors.order[1:], strict=True):
        if (count := len(factors.components(factors.order[0], k).anchors)) > 1:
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
