"""Arithmetic on columns as R does it: True counts as 1, and whole numbers never wrap around."""

from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

from .columns import is_whole, kind_of

LOGIC = "put each comparison in parentheses and join them by & or |, as in (a > 0) & ~flag"
_ARRAYS: Any = (pd.Series, pd.DataFrame, np.ndarray, np.generic)
# What int64 holds, less a margin for the rounding of an estimate in float64.
_SAFE_INTEGERS = 2.0**63 - 2.0**20
_OPERATORS = ("add", "sub", "mul", "pow", "floordiv", "mod", "truediv")
_METHODS = {side + name for name in _OPERATORS for side in ("", "r")}
_MAPPINGS = ("map", "apply", "transform")
# These can overflow, but have no loop for floats. They have one for Python's integers.
_WITHOUT_FLOATS = (np.left_shift, np.lcm)


def _kind(value: Any) -> str:
    """NumPy's letter for the type of the entries."""
    if isinstance(value, pd.DataFrame):
        return str(value.to_numpy().dtype.kind)
    return str(value.dtype.kind) if isinstance(value, _ARRAYS) else "i" * isinstance(value, int)


def _cast(value: Any, dtype: type, kinds: str = "biu") -> Any:
    """The value with that dtype, if it is an array of one of NumPy's `kinds`; else itself."""
    wanted = isinstance(value, _ARRAYS) and _kind(value) in kinds
    return value.astype(dtype) if wanted and np.asarray(value).dtype != dtype else value


def integers_as(dtype: type, value: Any) -> Any:
    """The value with that dtype for its integer arrays, even those in a container or a method."""
    if type(value) in (list, tuple):
        return type(value)(integers_as(dtype, item) for item in value)
    if type(value) is dict:
        return {key: integers_as(dtype, item) for key, item in value.items()}
    if callable(value) and isinstance(owner := getattr(value, "__self__", None), _ARRAYS):
        return getattr(_cast(owner, dtype, "iu"), value.__name__)
    return _cast(value, dtype, "iu")


def _is_categorical(value: Any) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)


def _as_text(value: Any) -> Any:
    """Categories of text as text, which + joins."""
    text = _is_categorical(value) and kind_of(value.cat.categories) == "text"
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
    """Call a function. Arithmetic, such as np.square(a) and a.pow(2), is done `exactly`."""
    if isinstance(function, MethodType) and isinstance(function.__self__, pd.Series):
        if function.__name__ in _METHODS:
            return exactly(function.__func__, function.__self__, *arguments, **options)
        if _kind(function.__self__) == "b":
            return _on_flags(function, *arguments, **options)
    on_floats = isinstance(function, np.ufunc) and {"d->d", "dd->d"} & set(function.types)
    if on_floats or function is pow:
        return exactly(function, *arguments, **options)
    return function(*(_cast(value, np.int64, "iu") for value in arguments), **options)


def checked_call(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The result of `called`, with two of NumPy's and pandas' habits undone.

    Integers that have wrapped or been truncated, as by np.prod or np.piecewise, give way to the
    result on floats. Numbers that categories are mapped to are numbers, not categories again.
    """

    def on(dtype: type) -> Any:
        own, positional, named = integers_as(dtype, (function, arguments, options))
        return called(own, *positional, **named)

    result = on(np.int64)
    if not isinstance(result, _ARRAYS):
        return result
    if _is_categorical(result) and getattr(function, "__name__", "") in _MAPPINGS:
        text = kind_of(result.cat.categories) == "text"  # which keeps the categories' order
        return result if text else pd.Series(np.asarray(result), result.index)
    if _kind(result) in "iuO" and pd.api.types.infer_dtype(np.ravel(result)) == "integer":
        with suppress(TypeError, ValueError, LookupError, AttributeError):  # it needs integers
            estimate = on(object).astype(float) if function in _WITHOUT_FLOATS else on(np.float64)
            if _kind(estimate) == "f" and not is_whole(estimate, below=_SAFE_INTEGERS):
                return estimate
    return result


def _on_flags(method: MethodType, /, *arguments: Any, **options: Any) -> Any:
    """Call a method of a boolean series with True as 1, where pandas would tell them apart."""
    flags: Any = method.__self__
    if method.__name__ in ("where", "mask", "clip"):
        return method.__func__(flags.astype(np.int64), *arguments, **options)
    if method.__name__ in ("map", "replace") and arguments and type(arguments[0]) is dict:
        table = {bool(key): value for key, value in arguments[0].items() if key in (0, 1)}
        return method(table, *arguments[1:], **options).infer_objects()
    return method(*arguments, **options)


def logically(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply ~, & or |. They bind tighter than a comparison, so numbers but 0 and 1 are refused."""
    kinds = {_kind(value) for value in operands}
    if len(operands) == 2 and kinds <= {"i", "u"}:
        return function(*operands)  # on bits
    if not all(map(_is_logical, operands)):
        raise ValueError(f"~, & and | need True and False: {LOGIC}")
    return function(*(np.equal(value, 1) for value in operands))


def _is_logical(value: Any) -> bool:
    """Whether this is True, False, or an array of nothing but 0 and 1."""
    return bool(np.isin(value, (0, 1)).all()) if isinstance(value, _ARRAYS) else type(value) is bool


def power_unless_xor(base: Any, exponent: Any) -> Any:
    """base ** exponent. Between two conditions it is refused, since ^ was meant as Python's."""
    if _is_logical(base) and _is_logical(exponent):
        raise ValueError(
            "^ is a power in a formula, but both of its sides are conditions, or 0 and 1: for an "
            "exclusive or write !=, as in (a > 0) != (b > 0); for a power write ** for every ^"
        )
    return exactly(pow, base, exponent)
