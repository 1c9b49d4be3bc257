"""The dtype with which a formula sees a pandas column.

`dtype_of` describes a training column in plain containers, and `conformed` gives any later column
that dtype, so what an expression makes of a row depends on neither its batch nor its library.
"""

from collections.abc import Sequence
from datetime import date, time, timedelta
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Dtype = dict[str, Any]

# From what pandas infers of the values to the kind of column. Any other is "mixed".
_KINDS = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "numeric"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "dates"),
    **dict.fromkeys(["timedelta64", "timedelta"], "durations"),
    "boolean": "boolean",
    "string": "text",
    "period": "periods",
    "categorical": "categorical",
}
# What a later column may hold, besides the kind that it had in training.
_STAND_INS = {"numeric": {"boolean"}, "boolean": {"numeric"}, "text": {"mixed"}}
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64, pd.Period, pd.DateOffset)
_VALUES_NAMED = 10
# From here on, neighbouring whole numbers share a float64.
EXACT_INTEGERS = 2**53


def kind_of(values: Any) -> str:
    return _KINDS.get(pd.api.types.infer_dtype(values), "mixed")


def holds_dates(values: Any) -> bool:
    """Whether an array or a series has dates, times, durations or periods, of any library."""
    array = np.asarray(values)
    types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    return any(issubclass(kind, _TIMES) or kind.__name__ == "MonthDayNano" for kind in types)


def dtype_of(column: Any) -> Dtype:
    """The kind of a training column, with its categories, unit or time zone, for `conformed`."""
    inferred = pd.api.types.infer_dtype(column)
    dtype: Dtype = {"kind": (kind := _KINDS.get(inferred, "mixed"))}
    if kind == "categorical":
        dtype |= {"categories": column.cat.categories.tolist(), "ordered": column.cat.ordered}
    elif kind == "numeric":
        dtype |= {"integer": inferred == "integer"}
    elif kind == "dates":
        dates = _as_dates(column).dt
        dtype |= {"unit": dates.unit, "zone": dates.tz}
    elif kind == "durations":
        dtype |= {"unit": pd.to_timedelta(column).dt.unit}
    return dtype


@cache
def dtype_of_numbers(own: np.dtype[Any]) -> Dtype:
    """That of any column whose numbers NumPy holds. Do not change the result."""
    return dtype_of(np.empty(0, own))


def conformed(column: Any, dtype: Dtype) -> Any:
    """A complete column, as it would have been in the training frame.

    Numbers are int64 if they were integers in training and it holds them all, and else float64.
    """
    kind = dtype["kind"]
    if kind == "categorical":
        return _with_categories(column, dtype["categories"], dtype["ordered"])
    if kind == "mixed":
        return column.astype(object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    if (found := kind_of(column)) != kind and found not in _STAND_INS.get(kind, ()):
        raise ValueError(
            f"X's column {column.name!r} was {kind} in training, but is {found} now: convert it"
        )
    if kind == "text":
        return column.astype(object)
    if kind == "periods":
        return column.infer_objects()
    if kind == "durations":
        return pd.to_timedelta(column).dt.as_unit(dtype["unit"])
    if kind == "dates":
        return _in_zone(_as_dates(column), dtype["zone"]).dt.as_unit(dtype["unit"])
    numbers = column.astype(np.float64)
    if dtype.get("integer") and (column.dtype.kind == "i" or is_whole(numbers, below=2.0**63)):
        return column.astype(np.int64)
    # A flag may be given a value between 0 and 1, to predict for a mixture.
    return numbers == 1 if kind == "boolean" and numbers.isin([0, 1]).all() else numbers


def require_integers(column: Any, dtype: Dtype, as_text: bool) -> None:
    """Refuse an integer column that `conformed` had to make float64, where that would show.

    It shows in the last digits of large values, and `as_text` in all of them: 1 prints as "1.0".
    """
    made_float = dtype.get("integer") and column.dtype.kind == "f"
    if made_float and (as_text or column.abs().max() >= EXACT_INTEGERS):
        raise ValueError(
            f"X's column {column.name!r} is taken as integers, but int64 does not hold all of its "
            "values: fit with it as floats, or as text"
        )


def is_whole(floats: Any, below: float) -> bool:
    """Whether all these floats are whole numbers of magnitude `below` that bound."""
    array = np.asarray(floats)
    return bool(((np.abs(array) < below) & (array == np.floor(array))).all())


def _as_dates(column: Any) -> Any:
    try:
        return pd.to_datetime(column)
    except ValueError:  # several time zones
        return pd.to_datetime(column, utc=True)


def _in_zone(dates: Any, zone: Any) -> Any:
    if (zone is None) != (dates.dt.tz is None):
        raise ValueError(
            f"X's column {dates.name!r} had the time zone {zone} in training, but has "
            f"{dates.dt.tz} now: convert it with tz_localize"
        )
    return dates if zone is None else dates.dt.tz_convert(zone)


def _with_categories(column: Any, categories: list[Any], ordered: bool) -> Any:
    """The column with these categories. Other values are added last, and make it unordered."""
    codes, unseen = coded(column, categories)
    index = pd.Index([*categories, *unseen], tupleize_cols=False)
    values = pd.Categorical.from_codes(codes, index, ordered=ordered and not unseen)
    return pd.Series(values, name=column.name)


def unseen_categories(column: Any, dtype: Dtype) -> list[Any]:
    """The categories of a `conformed` column that it did not have in training."""
    known = dtype.get("categories")
    return [] if known is None else list(column.cat.categories[len(known) :])


def coded(values: Any, levels: Sequence[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Each value's place among the levels followed by the other values; and those others."""

    def key(value: Any) -> Any:  # a day is one level, whatever type holds it
        return pd.Timestamp(value) if isinstance(value, date) else value

    places = {key(level): place for place, level in enumerate(levels)}
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    found = [places.setdefault(key(value), len(places)) for value in distinct.tolist()]
    return np.array(found, dtype=np.intp)[codes], list(places)[len(levels) :]


def some(values: Sequence[Any]) -> str:
    more = len(values) - _VALUES_NAMED
    return ", ".join(map(repr, values[:_VALUES_NAMED])) + (f" and {more:,} more" * (more > 0))
