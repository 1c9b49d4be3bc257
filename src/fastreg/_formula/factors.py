"""The value of a factor, as numbers or as levels, and the columns that each kind makes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns
from numpy.typing import NDArray

from .._data import frames
from .._kernels import Array, Codes, Index
from .columns import EXACT_INTEGERS, coded, kind_of, some
from .frame import Frame
from .functions import AsLevels, Unusable, as_floats, refuse_dates


@dataclass
class Numbers:
    """A numeric factor. `reduced` asks for its columns less the one that an intercept replaces."""

    values: Array
    """A row for each of its columns."""
    fields: list[str] | None
    """What tells its columns apart; None if it is a plain column."""
    spans_intercept: bool = False
    is_finite: bool = False
    """Whether that has been checked."""

    @classmethod
    def of(cls, value: Any, rows: int) -> Self:
        if isinstance(value, pd.Series) and value.dtype == np.float64 and len(value) == rows:
            return cls(np.ascontiguousarray(value.to_numpy())[None], None)
        parts = as_columns(value)
        several = isinstance(parts, dict)
        columns = [_as_series(part, rows) for part in (parts.values() if several else [parts])]
        values = np.array([as_floats(frames.entries(column)) for column in columns])
        spans = isinstance(value, FactorValues) and value.__formulaic_metadata__.spans_intercept
        return cls(values.reshape(-1, rows), list(map(str, parts)) if several else None, spans)

    def width(self, reduced: bool) -> int:
        return len(self.values) - reduced

    def names(self, label: str, reduced: bool) -> list[str]:
        if self.fields is None:
            return [label]
        return [f"{label}[{field}]" for field in self.fields[reduced:]]

    def matrix(self, reduced: bool) -> NDArray[Any]:
        return self.values[int(reduced) :]


@dataclass
class Levels:
    """A categorical factor, with the methods of `Numbers`."""

    codes: Codes
    """Each row's place among `levels` followed by `unseen`."""
    levels: list[Any]
    unseen: list[Any]
    contrasts: Any
    spans_intercept: bool

    @classmethod
    def of(cls, value: AsLevels, rows: int, levels: list[Any]) -> Self:
        contrasts = TreatmentContrasts if value.contrasts is None else value.contrasts
        if isinstance(contrasts, type):
            contrasts = contrasts()
        if not isinstance(contrasts, Contrasts):
            contrasts = CustomContrasts(contrasts)
        codes, unseen = coded(_as_series(value.data, rows), levels)
        return cls(codes.astype(np.int32), levels, unseen, contrasts, value.spans_intercept)

    def _fields(self, reduced: bool) -> list[Any]:
        if len(self.levels) <= reduced:
            return []
        return list(self.contrasts.get_coding_column_names(self.levels, reduced))

    def width(self, reduced: bool) -> int:
        return len(self._fields(reduced))

    def names(self, label: str, reduced: bool) -> list[str]:
        form = self.contrasts.get_factor_format(self.levels, reduced)
        return [form.format(name=label, field=field) for field in self._fields(reduced)]

    def indicated(self, reduced: bool) -> Index | None:
        """The code that each column is the indicator of; None for other contrasts."""
        fields = self._fields(reduced)
        if fields and not isinstance(self.contrasts, TreatmentContrasts):
            return None
        places = {level: place for place, level in enumerate(self.levels)}
        return np.array([places[field] for field in fields], dtype=np.intp)

    def matrix(self, reduced: bool) -> NDArray[Any]:
        if (indicated := self.indicated(reduced)) is not None:
            return np.equal.outer(indicated, self.codes)
        coding = np.asarray(self.contrasts.get_coding_matrix(self.levels, reduced), np.float64)
        return np.pad(coding, [(0, len(self.unseen)), (0, 0)]).T[:, self.codes]


Factor = Numbers | Levels


def _as_series(value: Any, rows: int) -> Any:
    """An expression's one column. A single value stands for a column of it."""
    value = value.__wrapped__ if isinstance(value, FactorValues) else value
    series = pd.Series(np.full(rows, value) if np.ndim(value) == 0 else value)
    if len(series) != rows:
        raise Unusable(f"gives {len(series):,} values, but X has {rows:,} rows")
    return series


def has_levels(value: Any, rows: int) -> bool:
    """Whether the value of an expression is text or categories. Dates are refused."""
    if isinstance(value, dict | pd.DataFrame) or np.ndim(value) > 1:
        return False
    series = _as_series(value, rows)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return True
    refuse_dates(series)
    # A series of objects is one of text or mixed levels, even if these are all numbers.
    numeric = kind_of(series) in ("numeric", "boolean") or series.dtype.kind == "c"
    return not numeric or (isinstance(value, pd.Series) and value.dtype == object)


def learnt_levels(value: AsLevels, rows: int, reference: Any) -> list[Any]:
    """The levels given to `C`; or else those that occur, with any `reference` moved first."""
    if value.levels is not None:
        levels: list[Any] = pd.Index(list(value.levels), tupleize_cols=False).tolist()
    else:
        levels = _occurring(_as_series(value.data, rows))
        if reference is not None:
            levels.insert(0, levels.pop(_place_of(reference, levels)))
    printed = Counter(map(str, levels))
    if alike := [level for level in levels if printed[str(level)] > 1]:
        raise Unusable(f"has levels that print alike, {some(alike)}: give them one type")
    return levels


def _occurring(series: Any) -> list[Any]:
    """The distinct values, in their categories' order or else sorted."""
    if series.dtype.kind == "f" and (series % 1 == 0).all():  # a level is named 2, not 2.0
        if series.abs().max() >= EXACT_INTEGERS:
            raise ValueError(f"the levels in {series.name!r} are too large: make them text")
        series = series.astype(np.int64)
    return list(pd.Categorical(series).remove_unused_categories().categories.tolist())


def _place_of(level: Any, levels: list[Any]) -> int:
    """The index of a level in a list of them; the list's length if it is not there."""
    return int(coded(pd.Series([level]), levels)[0][0])


def check_reference(reference: Mapping[str, Any], frame: Frame) -> None:
    """Refuse a dict from column to level if the frame lacks one of its columns or levels."""
    for name, level in reference.items():
        if name not in frame.places:
            raise ValueError(f"reference names the column {name!r}, which X does not have")
        levels = _occurring(frame.column(name).values)
        if _place_of(level, levels) == len(levels):
            raise ValueError(
                f"reference names the level {level!r}, but column {name!r} has {some(levels)}"
            )


def agree(factor: Factor, row: int, alone: Factor) -> bool:
    """Whether a row of a factor is what the same expression made of that row `alone`."""
    if isinstance(factor, Levels) and isinstance(alone, Levels):
        return bool(min(factor.codes[row], len(factor.levels)) == alone.codes[0])
    if isinstance(factor, Levels) or isinstance(alone, Levels):
        return False
    # Vector and scalar loops may round differently, which later differences can magnify.
    slack = 1e-9 * np.ptp(factor.values, axis=1) + 1e-14 * np.abs(factor.values[:, row])
    return bool((np.abs(factor.values[:, row] - alone.values[:, 0]) <= slack).all())
