"""From the arguments of `regress` to a design."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.absorbed.factors import Factors
from .._data.absorbed.projection import absorb
from .._data.design import Design
from .._data.storage.table import TableStorage
from .._estimators.base import LinearModel
from .._formula.aliases import no_column, restored
from .._formula.batch import named_errors
from .._formula.cells import Cells, cells_of, plain_labels
from .._formula.frame import Frame
from .._formula.materialize import used_columns
from .._formula.parts import crossing, split
from .._formula.terms import INTERCEPT, parse
from .._kernels import Array
from .columns import Columns, as_expression, columns_of, responses_of
from .sample import Sample, choose_rows


@dataclass
class Setup:
    sample: Sample
    responses: list[str]
    y: Array
    columns: Columns
    has_intercept: bool
    absorbed: dict[str, dict[str, Any]]
    """As in `Predictor`."""
    factors: Factors | None
    clusters: dict[str, Cells]

    def design(self, table: TableStorage) -> Design:
        """That of these columns, which it takes over."""
        names, weights = tuple(self.columns.names) or None, self.sample.weights
        if self.factors is None:
            return Design(table, self.y, weights, self.has_intercept, names)
        return absorb(table, self.y, weights, self.factors, names)


def set_up(
    formula: str,
    frame: Frame,
    estimator: LinearModel,
    weights: Any,
    cluster: Any,
    drops_missing: bool,
) -> Setup:
    with named_errors(formula):
        parts = split(formula, frame.names)
        responses = [as_expression(text, frame.names) for text in parts.responses]
        names = used_columns([(text,) for text in responses], frame.names)
    weighing = [] if weights is None else [column_named(weights, "weights", frame)]
    clusters = _clusters(cluster, frame)
    grouping = [name for own in (*parts.absorbed.values(), *clusters.values()) for name in own]
    with named_errors(formula):
        taken = {*names, *weighing, *(name for own in parts.absorbed.values() for name in own)}
        parsed = parse(parts.terms, frame.names, frame.rows, taken)
        names += used_columns(parsed.terms, frame.names)
    names = list(dict.fromkeys(names + grouping + weighing))
    frame.read(names, grouping)
    whole, weight = frame, next(iter(weighing), None)
    sample = choose_rows(whole, names, weight, drops_missing, estimator._weights)
    frame = sample.frame
    if frame.rows < sample.total:
        frame.read(names, grouping)
    y = responses_of(formula, responses, frame)
    columns = columns_of(formula, parsed, frame, bool(parts.absorbed), estimator._shrinks())
    absorbed, factors = _absorbed(frame, parts.absorbed)
    setup = Setup(
        sample,
        [restored(text, frame.names) for text in responses],
        y,
        columns,
        INTERCEPT in parsed.terms and not absorbed,
        absorbed,
        factors,
        {name: cells_of(frame, own) for name, own in clusters.items()},
    )
    for own in (whole, frame):
        own.release()
    return setup


def _absorbed(
    frame: Frame, crossed: dict[str, list[str]]
) -> tuple[dict[str, dict[str, Any]], Factors | None]:
    """From the columns that each factor crosses: what a fit remembers of them, and their codes."""
    cells = [cells_of(frame, names) for names in crossed.values()]
    remembered = {
        name: {
            "dtypes": {column: frame.column(column).dtype for column in columns},
            "labels": list(map(plain_labels, own.labels)),
        }
        for (name, columns), own in zip(crossed.items(), cells, strict=True)
    }
    codes, sizes = [own.codes for own in cells], [own.size for own in cells]
    return remembered, Factors.of(codes, sizes) if cells else None


def column_named(name: Any, argument: str, frame: Frame) -> str:
    if not isinstance(name, str | int | np.integer):
        raise TypeError(
            f"{argument} must be the name of a column, so that nothing can be misaligned; got "
            f"{type(name).__name__}: add it to the frame"
        )
    if str(name) not in frame.places:
        raise ValueError(f"{argument}: {no_column(str(name), frame.names)}")
    return str(name)


def _clusters(cluster: Any, frame: Frame) -> dict[str, list[str]]:
    """For each kind of cluster, the columns that it crosses."""
    given = cluster if isinstance(cluster, list | tuple) else [] if cluster is None else [cluster]
    if len(given) > len(frame.names):  # labels, and not names
        column_named(given, "cluster", frame)
    found = {}
    for name in given:
        if isinstance(name, str) and name not in frame.places and (":" in name or "^" in name):
            found[name] = crossing(name, frame.names)
        else:
            found[str(name)] = [column_named(name, "cluster", frame)]
    return found
