"""Evaluate a formula's factors on some rows."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .aliases import restored
from .arithmetic import LOGIC
from .columns import conformed, require_integers, some, unseen_categories
from .expressions import REFUSING_XOR, UNCHECKED, Expression
from .factors import Factor, Levels, Numbers, agree, has_levels, learnt_levels
from .frame import Column
from .functions import AsLevels, State, Unusable


@contextmanager
def named_errors(formula: str, factor: str | None = None) -> Iterator[None]:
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


class Batch:
    """Rows on which factors are evaluated. A factor that `state` does not know yet is learnt."""

    def __init__(
        self, state: State, columns: Mapping[str, Column], rows: int, reference: Any
    ) -> None:
        self.state, self.given, self.rows, self.reference = state, columns, rows, reference
        self.columns: dict[str, Any] = {}
        """Those that have been needed, as pandas series with their training dtypes."""

    def factor(self, text: str, expression: Expression) -> Factor:
        if numbers := self._plain_numbers(text, expression):
            self.state["fields"][text] = None
            return numbers
        if not self._goes_by_level(expression):
            return self._evaluated(text, expression)
        (name,) = expression.columns
        codes, distinct = self.given[name].encoded
        factor = self._of_values({name: pd.Series(distinct)})._evaluated(text, expression)
        assert isinstance(factor, Levels)
        return replace(factor, codes=factor.codes.take(codes))

    def _plain_numbers(self, text: str, expression: Expression) -> Numbers | None:
        """Its values where they lie, if it is a numeric column that is taken as such."""
        if not expression.is_column or text in self.state["levels"]:
            return None
        (name,) = expression.columns
        is_plain = self.state["dtypes"][name]["kind"] == "numeric" and name not in self.reference
        if not is_plain or (numbers := self.given[name].numbers) is None:
            return None
        return Numbers(numbers[None], None, is_finite=self.given[name].is_finite)

    def _goes_by_level(self, expression: Expression) -> bool:
        """Whether it is a column taken as levels, so that its distinct values are enough."""
        kinds = {self.state["dtypes"][name]["kind"] for name in expression.columns}
        return expression.is_levels or (expression.is_column and kinds <= {"text", "categorical"})

    def _of_values(self, values: Mapping[str, Any]) -> "Batch":
        columns = {name: Column(name, series) for name, series in values.items()}
        return Batch(self.state, columns, len(next(iter(values.values()))), self.reference)

    def _evaluated(self, text: str, expression: Expression) -> Factor:
        for name in expression.columns:
            if name not in self.columns:
                self.columns[name] = conformed(self.given[name].values, self.state["dtypes"][name])
        label = restored(text, self.state["columns"])
        with np.errstate(all="ignore"), named_errors(self.state["formula"], label):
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
        if expression.is_column or expression.is_levels:
            return False
        own = {name: self.columns[name] for name in expression.columns}
        extremes = [factor.codes] if isinstance(factor, Levels) else list(factor.values[:1])
        extremes += [column.to_numpy() for column in own.values() if column.dtype.kind in "fi"]
        rows = {0, self.rows // 2, self.rows - 1}
        rows |= {int(find(values)) for values in extremes for find in (np.argmin, np.argmax)}
        for row in sorted(rows):
            alone = self._of_values({name: column.iloc[[row]] for name, column in own.items()})
            try:
                with warnings.catch_warnings(action="ignore"):
                    if not agree(factor, row, alone.factor(text, expression)):
                        return True
            except ValueError:
                return True
        return False
