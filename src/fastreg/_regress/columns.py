"""The responses and the columns that a formula makes of a sample's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.memory import MOST_FACTORED, describe_array
from .._data.storage.table import TableStorage
from .._formula import coding
from .._formula.aliases import restored
from .._formula.batch import named_errors
from .._formula.expressions import compiled
from .._formula.factors import Levels
from .._formula.frame import Frame
from .._formula.functions import State
from .._formula.materialize import learn_factors, value_of
from .._formula.slots import require_finite, table_of
from .._formula.terms import INTERCEPT, Parsed
from .._inference.tables import labels
from .._kernels import Array

# Under a penalty nothing need be factored, but each column still has a name and a coefficient.
_MOST_PENALISED = 1 << 23


@dataclass
class Columns:
    state: State
    """What materialize.py has learnt, and the `ranges` of the numeric columns in expressions."""
    terms: dict[str, list[str]]
    names: list[str]
    table: TableStorage
    cautions: list[str]


def responses_of(formula: str, expressions: Sequence[str], frame: Frame) -> Array:
    """A vector, or a column for each of several."""
    columns = []
    for text in expressions:
        name, value = restored(text, frame.names), value_of(formula, text, frame)
        if isinstance(value, Levels):
            raise ValueError(
                f"the response {name!r} is text or categories, such as {value.levels[0]!r}: "
                "convert it to numbers, or compare it with one value, as in I(y == 'yes')"
            )
        if len(value.values) != 1:
            raise ValueError(f"the response {name!r} has several columns: join responses with +")
        if not value.is_finite:
            require_finite(value.values[0], name, frame)
        columns.append(value.values[0])
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def columns_of(
    formula: str,
    parsed: Parsed,
    frame: Frame,
    absorbs: bool,
    penalised: bool,
    is_mixed: bool = False,
) -> Columns:
    """Under a penalty every level has a column. Absorbed effects stand in for the intercept."""
    label = partial(restored, columns=frame.names)
    state, factors, cautions = learn_factors(formula, parsed, frame, {})
    terms = [INTERCEPT] * absorbs + parsed.terms
    with named_errors(formula):
        layout = coding.lay_out_in_full(terms) if penalised else coding.lay_out(terms, factors)
        most = _MOST_PENALISED if penalised else MOST_FACTORED
        if excess := coding.too_wide(layout, factors, label, most):
            count, cause = excess
            need = "" if penalised else f", which needs {describe_array(count, count)}"
            raise MemoryError(
                f"{cause}, so the fit would have {count:,}{need}: absorb the factor, as in "
                f"'y ~ x | g', or merge rare levels{', or use a penalty' * (not penalised)}"
            )
        state["layout"], named = layout, coding.column_names(layout, factors, label)
        names = [name for own in named.values() for name in own]
        if labels.INTERCEPT in names and INTERCEPT in parsed.terms and not absorbs:
            raise ValueError("a column is named 'intercept', as the fit's own is: rename it")
        if not (names or INTERCEPT in terms or is_mixed):
            raise ValueError("it has neither a column nor an intercept")
    cautions += [
        f"{label(text)!r} has only the level {factor.levels[0]!r}, so it adds no column"
        for text, factor in factors.items()
        if isinstance(factor, Levels) and len(factor.levels) == 1 and label(text) not in named
    ]
    state["ranges"] = _ranges(state, frame)
    return Columns(state, named, names, table_of(state, factors, frame, names), cautions)


def _ranges(state: State, frame: Frame) -> dict[str, tuple[float, float]]:
    """Within these, every expression is known to be defined."""
    expressions = (compiled(text, tuple(frame.names)) for text in state["fields"])
    names = {name for own in expressions if not own.is_column for name in own.columns}
    numeric = (name for name in names if state["dtypes"][name]["kind"] == "numeric")
    columns = {name: frame.column(name).values for name in numeric}
    return {name: (float(own.min()), float(own.max())) for name, own in columns.items()}
