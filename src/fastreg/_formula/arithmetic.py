"""Arithmetic on columns as R does it: True counts as 1, and whole numbers never wrap around."""

from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

LOGIC = "put each comparison in parentheses and join them by & or |, as in (a > 0) & ~flag"
_ARRAYS = (pd.Series, pd.DataFrame, np.ndarray, np.generic)
# Half of what int64 holds, which leaves room for the rounding of an estimate.
_SAFE_INTEGERS = 2.0**62
_METHODS = {
    side + name
    for name in ("add", "sub", "mul", "pow", "floordiv", "mod", "truediv")
    for side in ("", "r")
}


def _kind(value: Any) -> str:
    """NumPy's letter for the type of the entries."""
    if isinstance(value, pd.DataFrame):
        return str(value.to_numpy().dtype.kind)
    return str(value.dtype.kind) if isinstance(value, _ARRAYS) else "i" * isinstance(value, int)


def _cast(value: Any, dtype: type, kinds: str = "biu") -> Any:
    return value.astype(dtype) if isinstance(value, _ARRAYS) and _kind(value) in kinds else value


def _as_text(value: Any) -> Any:
    """Categories of text as text, which + joins."""
    categorical = isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)
    text = categorical and value.cat.categories.inferred_type == "string"
    return value.astype(object) if text else value


def exactly(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """The function of the operands in float64, or in int64 if they are whole and that holds it."""
    result = function(*(_cast(_as_text(value), np.float64) for value in operands), **options)
    whole = all(_kind(value) in ("b", "i", "u") for value in operands)
    if whole and _kind(result) == "f" and np.all(np.abs(result) < _SAFE_INTEGERS):
        with suppress(ValueError, OverflowError):  # a negative power; a huge constant
            return function(*(_cast(value, np.int64) for value in operands), **options)
    return result


def called(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """A call. Those that do arithmetic, such as np.square(a) and a.pow(2), do it `exactly`."""
    if isinstance(function, MethodType) and isinstance(function.__self__, pd.Series):
        if function.__name__ in _METHODS:
            return exactly(function.__func__, function.__self__, *arguments, **options)
        if _kind(function.__self__) == "b":
            return _on_flags(function, *arguments, **options)
    on_floats = isinstance(function, np.ufunc) and {"d->d", "dd->d"} & set(function.types)
    if on_floats or function is pow:
        return exactly(function, *arguments, **options)
    return function(*(_cast(value, np.int64, "iu") for value in arguments), **options)


def _on_flags(method: MethodType, /, *arguments: Any, **options: Any) -> Any:
    """A method of a boolean series, for which pandas would tell True from 1."""
    flags: Any = method.__self__
    if method.__name__ in ("where", "mask", "clip"):
        return method.__func__(flags.astype(np.int64), *arguments, **options)
    if method.__name__ in ("map", "replace") and arguments and type(arguments[0]) is dict:
        table = {bool(key): value for key, value in arguments[0].items() if key in (0, 1)}
        return method(table, *arguments[1:], **options).infer_objects()
    return method(*arguments, **options)


def logically(function: Callable[..., Any], *operands: Any) -> Any:
    """~, & or |. They bind tighter than a comparison, so other numbers than 0 and 1 are a slip."""
    kinds = {_kind(value) for value in operands}
    if len(operands) == 2 and kinds <= {"i", "u"}:
        return function(*operands)  # on bits
    for value in operands:
        column = isinstance(value, _ARRAYS) and np.isin(value, (0, 1)).all()
        if not (column or isinstance(value, bool)):
            raise ValueError(f"~, & and | need True and False: {LOGIC}")
    return function(*(np.equal(value, 1) for value in operands))
