"""Learn a formula from a training frame, and apply it to any other.

What is learnt is kept as plain containers, so that a stored model depends on the layout of neither
this package nor formulaic:

- `formula`, and `columns`, the training frame's names, which aliases count through;
- `dtypes`, of the columns that are used;
- `layout`, the terms and how each is coded, and `intercept`, what they assume of the estimator;
- `levels` of each categorical factor, and `fields` of each numeric one;
- `transforms`, the states of calls such as `center(a)`;
- `revision`, of the rules of evaluation. A state without one keeps those that it was fitted by.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._kernels import Array
from . import coding
from .aliases import restored
from .arithmetic import LOGIC
from .columns import Frame, conformed, dtype_of, require_integers, some, unseen_categories
from .expressions import REFUSING_XOR, UNCHECKED, Expression
from .factors import Factor, Levels, Numbers, agree, check_reference, has_levels, learnt_levels
from .functions import AsLevels, State, Unusable
from .terms import INTERCEPT, Parsed, is_number, parse


@dataclass
class Learnt:
    state: State
    terms: dict[str, list[str]]
    """The names of each term's columns."""
    design: Array
    cautions: list[str]


def learn(formula: str, frame: Frame, reference: Mapping[str, Any]) -> Learnt:
    """Fit a formula to a frame. `reference` goes from a column's name to its first level."""
    label = partial(restored, columns=frame.names)
    with _named_errors(formula):
        parsed = parse(formula, frame.names, frame.rows)
    expressions = _compiled(parsed.terms, frame.names)
    used = dict.fromkeys(name for own in expressions.values() for name in own.columns)
    columns = frame.complete_columns(list(used))
    state: State = {
        "formula": formula,
        "columns": frame.names,
        "dtypes": {name: dtype_of(column) for name, column in columns.items()},
        "levels": {},
        "fields": {},
        "transforms": {},
        "revision": 1,
    }
    check_reference(reference, frame)
    batch = _Batch(state, columns, frame.rows, reference)
    factors = {text: batch.factor(text, own) for text, own in expressions.items()}
    with _named_errors(formula):
        state["layout"] = layout = coding.lay_out(parsed.terms, factors)
        state["intercept"] = _intercept(parsed, factors)
        coding.require_memory(layout, factors, label, frame.rows, frame.entries)
        terms = coding.column_names(layout, factors, label)
    if not terms:
        raise ValueError(
            f"formula {formula!r} makes no columns: it needs a number, or text with two levels"
        )
    design = _design(state, factors, frame.rows, [name for own in terms.values() for name in own])

    cautions = [f"In the formula {formula!r}, {caution}" for caution in parsed.cautions]
    cautions += [
        f"{label(text)!r} depends on the other rows of its batch, so new rows will not be treated "
        "as in training: use center(...) or scale(...), which remember the training data, or add "
        "the result to X as a column"
        for text, own in expressions.items()
        if batch.depends_on_batch(text, own, factors[text])
    ]
    return Learnt(state, terms, design, cautions + _unseen_levels(state, factors))


def apply(state: State, frame: Frame, names: list[str]) -> tuple[Array, list[str]]:
    """The design of new rows, whose columns have these `names`, and the warnings to give."""
    columns = frame.complete_columns(list(state["dtypes"]))
    batch = _Batch(state | {"transforms": deepcopy(state["transforms"])}, columns, frame.rows, {})
    expressions = _compiled([term for term, _ in state["layout"]], state["columns"])
    factors = {text: batch.factor(text, own) for text, own in expressions.items()}
    label = partial(restored, columns=state["columns"])
    entries = frame.rows * max(len(frame.names), len(state["columns"]))
    coding.require_memory(state["layout"], factors, label, frame.rows, entries)
    return _design(state, factors, frame.rows, names), _unseen_levels(state, factors)


def named_levels(state: State) -> dict[str, list[Any]]:
    return {restored(text, state["columns"]): list(own) for text, own in state["levels"].items()}


def unseen_caution(name: str, unseen: list[Any]) -> str:
    return (
        f"{name!r} has levels that training did not: {some(unseen)}. "
        "They get zero in all of its columns, as the reference level does."
    )


def _unseen_levels(state: State, factors: Mapping[str, Factor]) -> list[str]:
    return [
        unseen_caution(restored(text, state["columns"]), factor.unseen)
        for text, factor in factors.items()
        if isinstance(factor, Levels) and factor.unseen
    ]


def _compiled(terms: list[tuple[str, ...]], names: list[str]) -> dict[str, Expression]:
    texts = dict.fromkeys(text for term in terms for text in term)
    return {text: Expression(text, names) for text in texts if not is_number(text)}


def _intercept(parsed: Parsed, factors: Mapping[str, Factor]) -> str:
    """Whether the formula "removes" the intercept, "needs" one, or only "allows" it."""
    if INTERCEPT not in parsed.terms:
        return "removes"
    gives_up_a_column = any(
        all(is_number(text) or factors[text].spans_intercept for text in term)
        for term in parsed.terms
        if term != INTERCEPT
    )
    return "needs" if gives_up_a_column or parsed.writes_intercept else "allows"


def _design(state: State, factors: Mapping[str, Factor], rows: int, names: list[str]) -> Array:
    with np.errstate(all="ignore"), _named_errors(state["formula"]):
        design = coding.assemble(state["layout"], factors, rows, len(names))
    coding.require_finite(design, names)
    return design


@contextmanager
def _named_errors(formula: str, factor: str | None = None) -> Iterator[None]:
    """Whatever a formula's code raises becomes a ValueError that names it, and the factor."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        if "truth value" in cause:  # of `a > 0 and b > 0`
            cause = f"{cause.partition('. ')[0]}: {LOGIC}"
        if factor is not None:
            cause = f"{factor!r} {cause if isinstance(error, Unusable) else f'fails: {cause}'}"
        raise ValueError(f"formula {formula!r} is not usable: {cause}") from error


class _Batch:
    """Rows on which factors are evaluated. A factor that `state` does not know yet is learnt."""

    def __init__(self, state: State, columns: dict[str, Any], rows: int, reference: Any) -> None:
        self.state, self.rows, self.reference = state, rows, reference
        dtypes = state["dtypes"]
        self.columns = {name: conformed(column, dtypes[name]) for name, column in columns.items()}

    def factor(self, text: str, expression: Expression) -> Factor:
        label = restored(text, self.state["columns"])
        with np.errstate(all="ignore"), _named_errors(self.state["formula"], label):
            return self._factor(text, expression)

    def _factor(self, text: str, expression: Expression) -> Factor:
        state = self.state
        known = text in state["levels"] or text in state["fields"]
        helpers: dict[str, Any] = {} if "revision" in state else UNCHECKED
        if not known and "^" in state["formula"]:
            helpers = REFUSING_XOR
        value = self._value(expression, helpers)
        data = value.data if isinstance(value, AsLevels) else value
        column = next((name for name in expression.columns if data is self.columns[name]), None)
        if known:
            categorical = text in state["levels"]
        else:
            categorical = data is not value or column in self.reference
            categorical = categorical or has_levels(value, self.rows)
        if not categorical:
            numbers = Numbers.of(value, self.rows)
            if state["fields"].setdefault(text, numbers.fields) != numbers.fields:
                raise Unusable("makes other columns of these rows than in training: use C(...)")
            return numbers

        value = value if isinstance(value, AsLevels) else AsLevels(value)
        if column is not None and data.dtype == bool:  # its levels are 0 and 1, as it is a number
            value = replace(value, data=data.astype(np.int64))
        if text not in state["levels"]:
            first = None if column is None else self.reference.get(column)
            state["levels"][text] = learnt_levels(value, self.rows, first)
        return Levels.of(value, self.rows, state["levels"][text])

    def _value(self, expression: Expression, helpers: dict[str, Any]) -> Any:
        """The expression's value on these rows, unless its columns have values it cannot use."""
        dtypes = self.state["dtypes"]
        unseen = {}
        for name in expression.columns:
            if not expression.is_column:
                require_integers(self.columns[name], dtypes[name], expression.makes_text)
            if values := unseen_categories(self.columns[name], dtypes[name]):
                unseen[name] = values
        # A category that training did not know has neither a code nor a place in the order.
        try:
            if not unseen.keys() & expression.coded:
                return expression(self.columns, self.state["transforms"], helpers)
        except TypeError as error:
            if not (unseen and "Unordered" in str(error)):
                raise
        name, values = next(iter(unseen.items()))
        raise ValueError(
            f"X's column {name!r} has categories that training did not: {some(values)}. Drop "
            "those rows, or fit with them among the column's categories"
        )

    def depends_on_batch(self, text: str, expression: Expression, factor: Factor) -> bool:
        """Whether a training row alone gets another value than it got among the others.

        A statistic of the batch shows most at the extremes, so the rows tried are those where the
        factor and its numeric columns are largest and smallest, with the first, middle and last.
        """
        if expression.is_column:
            return False
        own = {name: self.columns[name] for name in expression.columns}
        extremes = [factor.codes] if isinstance(factor, Levels) else list(factor.values[:1])
        extremes += [column.to_numpy() for column in own.values() if column.dtype.kind in "fi"]
        rows = {0, self.rows // 2, self.rows - 1}
        rows |= {int(find(values)) for values in extremes for find in (np.argmin, np.argmax)}
        alone = copy(self)
        alone.rows = 1
        for row in sorted(rows):
            alone.columns = {name: c.iloc[[row]].reset_index(drop=True) for name, c in own.items()}
            try:
                with warnings.catch_warnings(action="ignore"):
                    if not agree(factor, row, alone.factor(text, expression)):
                        return True
            except ValueError:
                return True
        return False
