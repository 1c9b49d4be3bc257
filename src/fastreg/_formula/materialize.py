"""Learn a formula from a training frame, and apply it to any other.

What is learnt is kept as plain containers, so that a stored model depends on the layout of neither
this package nor formulaic:

- `formula`, and `columns`, the training frame's names, which aliases count through;
- `dtypes`, of the columns that are used;
- `layout`, the terms and how each is coded, and `intercept`, what they assume of the estimator;
- `levels` of each categorical factor, and `fields` of each numeric one;
- `transforms`, the states of calls such as `center(a)`;
- `unsteady`, the factors whose value in a row depends on the other rows;
- `revision`, of the rules of evaluation. A state without one keeps those that it was fitted by.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._kernels import Array
from . import coding
from .aliases import restored
from .batch import Batch, named_errors
from .columns import some
from .expressions import Expression, compiled
from .factors import Factor, Levels, check_reference
from .frame import Column, Frame
from .functions import State
from .terms import INTERCEPT, Parsed, Term, is_number, parse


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
    with named_errors(formula):
        parsed = parse(formula, frame.names, frame.rows)
    state, factors, cautions = learn_factors(formula, parsed, frame, reference)
    with named_errors(formula):
        state["layout"] = layout = coding.lay_out(parsed.terms, factors)
        state["intercept"] = _intercept(parsed, factors)
        coding.require_memory(layout, factors, label, frame.rows, frame.entries)
        terms = coding.column_names(layout, factors, label)
    if not terms:
        raise ValueError(
            f"formula {formula!r} makes no columns: it needs a number, or text with two levels"
        )
    design = _design(state, factors, frame.rows, [name for own in terms.values() for name in own])
    return Learnt(state, terms, design, cautions + _unseen_levels(state, factors))


def learn_factors(
    formula: str, parsed: Parsed, frame: Frame, reference: Mapping[str, Any]
) -> tuple[State, dict[str, Factor], list[str]]:
    """The state but for its layout, the value of each factor of the terms, and any warnings."""
    expressions = _compiled(parsed.terms, frame.names)
    columns = frame.complete_columns(used_columns(parsed.terms, frame.names))
    state = _blank_state(formula, frame, columns)
    check_reference(reference, frame)
    batch = Batch(state, columns, frame.rows, reference)
    factors = {text: batch.factor(text, own) for text, own in expressions.items()}
    cautions = [f"In the formula {formula!r}, {caution}" for caution in parsed.cautions]
    state["unsteady"] = [
        text
        for text, own in expressions.items()
        if batch.depends_on_batch(text, own, factors[text])
    ]
    cautions += [
        f"{restored(text, frame.names)!r} depends on the other rows of its batch, so new rows will "
        "not be treated as in training: use center(...) or scale(...), which remember the training "
        "data, or add the result to X as a column"
        for text in state["unsteady"]
    ]
    return state, factors, cautions


def value_of(formula: str, text: str, frame: Frame) -> Factor:
    """The value of one expression, such as a response, of which nothing is to be remembered."""
    expression = compiled(text, tuple(frame.names))
    columns = frame.complete_columns(expression.columns)
    batch = Batch(_blank_state(formula, frame, columns), columns, frame.rows, {})
    return batch.factor(text, expression)


def _blank_state(formula: str, frame: Frame, columns: Mapping[str, Column]) -> State:
    return {
        "formula": formula,
        "columns": frame.names,
        "dtypes": {name: column.dtype for name, column in columns.items()},
        "levels": {},
        "fields": {},
        "transforms": {},
        "revision": 1,
    }


def apply(state: State, frame: Frame, names: list[str]) -> tuple[Array, list[str]]:
    """The design of new rows, whose columns have these `names`, and the warnings to give."""
    factors, label = factors_of(state, frame), partial(restored, columns=state["columns"])
    entries = frame.rows * max(len(frame.names), len(state["columns"]))
    coding.require_memory(state["layout"], factors, label, frame.rows, entries)
    return _design(state, factors, frame.rows, names), _unseen_levels(state, factors)


def factors_of(state: State, frame: Frame) -> dict[str, Factor]:
    """The value of each factor of a learnt formula on new rows."""
    columns = frame.complete_columns(list(state["dtypes"]))
    batch = Batch(state | {"transforms": deepcopy(state["transforms"])}, columns, frame.rows, {})
    expressions = _compiled([term for term, _ in state["layout"]], state["columns"])
    return {text: batch.factor(text, own) for text, own in expressions.items()}


def used_columns(terms: list[Term], names: list[str]) -> list[str]:
    expressions = _compiled(terms, names).values()
    return list(dict.fromkeys(name for own in expressions for name in own.columns))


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


def _compiled(terms: list[Term], names: list[str]) -> dict[str, Expression]:
    columns = tuple(names)
    return {text: compiled(text, columns) for term in terms for text in term if not is_number(text)}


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
    with np.errstate(all="ignore"), named_errors(state["formula"]):
        design = coding.assemble(state["layout"], factors, rows, len(names))
    coding.require_finite(design, names)
    return design
