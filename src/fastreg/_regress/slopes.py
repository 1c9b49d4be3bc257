"""Average effects of a column, through whatever terms are made of it.

Each is a linear combination of the coefficients: the mean row of the design's derivative, or the
difference of its mean rows at two levels.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .._data.design import Design
from .._formula.aliases import restored
from .._formula.columns import some
from .._formula.expressions import compiled
from .._formula.factors import Factor, Levels, Numbers
from .._formula.frame import Frame
from .._formula.functions import State
from .._formula.materialize import factors_of
from .._formula.slots import table_of
from .._inference.tables.summary import Summary
from .._kernels import Array
from .._warn import warn
from .predictor import Predictor
from .sample import by_column, incomplete_rows

_FIGURES = ["estimate", "stderr", "pvalue", "lower", "upper"]
# The first step of a difference quotient, as a share of the column's range; how each shrinks; and
# how many are tried.
_FIRST_STEP, _SHRINKAGE, _STEPS = 1e-4, 16, 14
# Two quotients in a row agree if they differ by the first share. By the second, they will do.
_SETTLED, _ROUGHLY = 1e-8, 1e-4
# A combination is undetermined if this share of it is left along a dependence.
_UNDETERMINED = 1e-6


def slopes(
    summary: Summary, predictor: Predictor, name: str, frame: Frame, at: Any, level: float
) -> Any:
    values = _checked_values(at)
    effect = _Effect(predictor, name, list(values))
    used = list(predictor.terms["dtypes"])
    given = [own for own in used if own not in values]
    missing, counts = incomplete_rows(frame, given)
    if missing is not None:
        if missing.all():
            raise ValueError(f"every row of data has a missing value: {by_column(counts)}")
        frame = frame.take(np.flatnonzero(~missing))
    rows = pd.DataFrame({own: frame.column(own).values for own in given}, pd.RangeIndex(frame.rows))
    labels, figures = [], []
    for choice in product(*values.values()):
        assigned = _assigned(rows, dict(zip(values, choice, strict=True)))
        for label, vector in effect.combinations(assigned):
            labels.append((*choice, label))
            figures.append(_figures(summary, predictor, vector, level))
    index = pd.MultiIndex.from_tuples(labels, names=[*values, name if effect.levels else None])
    if values and not effect.levels:
        index = index.droplevel(-1)
    index = index.get_level_values(0) if index.nlevels == 1 else index
    return pd.DataFrame(figures, index, _FIGURES)


def _checked_values(at: Any) -> dict[str, list[Any]]:
    if not isinstance(at, Mapping | None):
        raise TypeError(
            f"at must map columns to their values, as in {{'x': [0, 1]}}; got {at!r:.80}"
        )
    values = {str(name): list(own) if np.ndim(own) else [own] for name, own in (at or {}).items()}
    for name, own in values.items():
        if not own or pd.isna(own).any():
            raise ValueError(f"at has no value, or a missing one, for {name!r}")
    return values


def _assigned(rows: Any, columns: Mapping[str, Any]) -> Any:
    rows = rows.copy(deep=False)
    for name, values in columns.items():
        rows[name] = values
    return rows


def _figures(summary: Summary, predictor: Predictor, vector: Array, level: float) -> list[float]:
    null = predictor.null_vectors()
    if (np.abs(vector @ null) > _UNDETERMINED * (np.abs(vector) @ np.abs(null))).any():
        warn(
            "a slope is NaN, as the data does not determine it: it needs a column that was dropped"
        )
        return [np.nan] * len(_FIGURES)
    vector[predictor.dropped] = 0
    vector = np.pad(vector, (1 - summary._first, 0))
    if summary._state is None:
        return [float(vector @ summary._estimates), *[np.nan] * (len(_FIGURES) - 1)]
    contrast = summary.contrast(vector, level)
    return [getattr(contrast, figure) for figure in _FIGURES]


class _Effect:
    """The effect of one column, with some others held `fixed`."""

    def __init__(self, predictor: Predictor, name: str, fixed: list[str]) -> None:
        self.state, self.names, self.name = predictor.terms, predictor.names, name
        self.penalised, columns = predictor.penalised, tuple(self.state["columns"])
        texts = [*self.state["fields"], *self.state["levels"]]
        expressions = {text: compiled(text, columns) for text in texts}
        self.own = {text: own for text, own in expressions.items() if name in own.columns}
        for smooth in predictor.smooths:
            if name in smooth["state"]["dtypes"]:
                raise ValueError(
                    f"{name!r} is in {smooth['name']}, and slopes takes no smooths: compare "
                    "predictions at two values, or draw the curve with plot.effects"
                )
        for column in (name, *fixed):
            if column not in self.state["dtypes"]:
                argument = "name is" if column == name else "at has"
                raise ValueError(
                    f"{argument} {column!r}, which no term is made of: there are "
                    f"{some(list(self.state['dtypes']))}"
                )
            for text in self.state["unsteady"]:
                if column in expressions[text].columns:
                    raise ValueError(
                        f"{restored(text, columns)!r} depends on the other rows, so a change in "
                        f"{column!r} has no meaning: use center(...) or scale(...)"
                    )
        self.levels = self._levels()
        """Empty for a number."""
        if self.levels and name in fixed:
            raise ValueError(f"at has {name!r}, whose levels are the ones that are compared")
        if any(name in own["dtypes"] for own in predictor.absorbed.values()):
            raise ValueError(f"{name!r} is absorbed, so its effect is not among the coefficients")

    def _levels(self) -> list[Any]:
        dtype, state = self.state["dtypes"][self.name], self.state
        for text, own in self.own.items():
            if text in state["levels"] and (own.is_column or own.is_levels):
                return list(state["levels"][text])
        if dtype["kind"] == "boolean":
            return [False, True]
        if dtype["kind"] != "numeric" or any(text in state["levels"] for text in self.own):
            raise ValueError(
                f"{self.name!r} is neither a number with a derivative, nor a factor of its own: "
                "make the terms' factor a column of the data"
            )
        return []

    def combinations(self, rows: Any) -> list[tuple[Any, Array]]:
        """For each level but the reference, or else for the name, weights on the columns."""
        if not self.levels:
            return [(self.name, self._mean_derivative(rows))]
        means = [
            self._mean(*self._factors(_assigned(rows, {self.name: own}))) for own in self.levels
        ]
        first = self._reference(rows)
        others = [k for k in range(len(means)) if k != first]
        return [(self.levels[k], means[k] - means[first]) for k in others]

    def _reference(self, rows: Any) -> int:
        factors, _ = self._factors(_assigned(rows.iloc[:1], {self.name: self.levels[0]}))
        for text in self.own:
            factor = factors[text]
            if isinstance(factor, Levels) and (others := factor.indicated(True)) is not None:
                return int(np.setdiff1d(np.arange(len(self.levels)), others)[0])
        return 0

    def _factors(self, rows: Any) -> tuple[dict[str, Factor], Frame]:
        factors = factors_of(self.state, frame := Frame(rows))
        for text, factor in factors.items():
            if isinstance(factor, Levels) and factor.unseen and not self.penalised:
                raise ValueError(
                    f"{restored(text, self.state['columns'])!r} has levels that training did not: "
                    f"{some(factor.unseen)}. Drop those rows"
                )
        return factors, frame

    def _mean(self, factors: dict[str, Factor], frame: Frame) -> Array:
        table = table_of(self.state, factors, frame, self.names)
        return Design(table, np.empty(0), None, False).correlate(np.ones(frame.rows))[:-1]

    def _mean_derivative(self, rows: Any) -> Array:
        """By the product rule: terms are linear in each of their factors."""
        (factors, frame), total = self._factors(rows), np.zeros(len(self.names))
        for text, expression in self.own.items():
            factor = factors[text]
            assert isinstance(factor, Numbers)
            slope = (
                np.ones((1, frame.rows)) if expression.is_column else self._derivative(text, rows)
            )
            means = [
                self._mean(
                    factors | {text: Numbers(own, factor.fields, factor.spans_intercept)}, frame
                )
                for own in (slope, 0 * slope)
            ]
            total += means[0] - means[1]
        return total

    def _derivative(self, text: str, rows: Any) -> Array:
        """A factor's slope in each row: the quotient that changes least as its step shrinks."""
        x = rows[self.name].to_numpy(np.float64)
        low, high = self.state["ranges"].get(self.name) or (x.min(), x.max())
        high = high if low < high else low + (abs(low) or 1.0)
        alone: State = self.state | {"layout": [((text,), [])]}

        def value(points: Array) -> Array:
            factor = factors_of(alone, Frame(_assigned(rows, {self.name: points})))[text]
            assert isinstance(factor, Numbers)
            return factor.values

        def quotient(step: float) -> tuple[Array, Array]:
            """The slope at x of the parabola through three points that stay within the range."""
            lowest, highest = np.minimum(low, x), np.maximum(high, x)
            middle = x.clip(lowest + step, highest - step)
            a, b = np.maximum(middle - step, lowest), np.minimum(middle + step, highest)
            centre = value(middle)
            left, right = (centre - value(a)) / (middle - a), (value(b) - centre) / (b - middle)
            return left + (right - left) * ((x - a) + (x - middle)) / (b - a), centre

        with np.errstate(all="ignore"):
            best, values = last, _ = quotient(step := _FIRST_STEP * (high - low))
            usual = 1e-3 * np.abs(values).mean(axis=1, keepdims=True) / (high - low) + 1e-300
            errors = np.full(best.shape, np.inf)
            for _ in range(_STEPS):
                slope = quotient(step := step / _SHRINKAGE)[0]
                change = np.abs(slope - last) / (np.abs(slope) + usual)
                # Once roughly settled, an agreement at a much smaller step is one of rounding.
                is_credible = (errors > _ROUGHLY) | (slope != last)
                better = (change < errors) & (errors > _SETTLED) & is_credible
                best, errors = np.where(better, last, best), np.where(better, change, errors)
                if (errors <= _SETTLED).all() or (not better.any() and (errors <= _ROUGHLY).all()):
                    break
                last = slope
        if not (settled := (errors <= _ROUGHLY).all(axis=0)).all():
            raise ValueError(
                f"{restored(text, self.state['columns'])!r} has no derivative where {self.name} is "
                f"{x[settled.argmin()]:g}: compare predictions at two values instead"
            )
        return best
