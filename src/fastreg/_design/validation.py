"""From what users hold to arrays, or to an error that names the argument and the cause."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._kernels import Array, Mask

_SINGLE_NAMES = ("float32", ">f4", "float", "float[pyarrow]")
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def refuse_dask(values: Any, name: str, who: str = "this call") -> None:
    if is_dask(values):
        way_out = "use an estimator that fits on Dask" if name == "X" else "make X one too"
        raise TypeError(
            f"{name} is a Dask collection, which {who} would have to collect: {way_out}, "
            f"or pass {name}.compute()"
        )


def column_names(X: Any) -> tuple[Any, ...] | None:
    columns = getattr(
        X, "column_names" if hasattr(X, "schema") and hasattr(X, "num_rows") else "columns", None
    )
    return None if columns is None else tuple(columns)


def _dtype_names(values: Any) -> list[str]:
    """Of a frame's columns, or one for a series or an array, as its own library spells them."""
    if hasattr(values, "dtype"):
        return [str(values.dtype).lower()]
    dtypes = values.schema.types if hasattr(values, "num_rows") else getattr(values, "dtypes", ())
    return [str(dtype).lower() for dtype in dtypes]


def single_precision(X: Any) -> Mask | None:
    """Which columns are float32, where conversion may lose that: the rank depends on it."""
    if type(X) is np.ndarray and X.dtype.isnative:
        return None
    single = np.array([name in _SINGLE_NAMES for name in _dtype_names(X)], dtype=bool)
    return np.broadcast_to(single, np.shape(X)[-1:]) if single.any() else None


def _first_row(values: Any) -> Any:
    first = values[0] if len(values) else ()
    return first if isinstance(first, list | tuple) or np.ndim(first) else [first]


def _refuse_times(values: Any, name: str) -> None:
    """They would be read in whatever unit they are stored in, and NaT as a huge number."""
    kinds = _dtype_names(values)
    if hasattr(values, "iloc"):  # as categories they still convert
        dtypes = values.dtypes if values.ndim == 2 else [values.dtype]
        kinds = [
            str(dtype.categories.dtype) if kind == "category" else kind
            for kind, dtype in zip(kinds, dtypes, strict=True)
        ]
    elif isinstance(values, list | tuple) or (kinds == ["object"] and np.ndim(values)):
        kinds = [type(entry).__name__ for entry in _first_row(values)]
    for column, dtype in enumerate(kinds):
        if dtype.startswith(("date", "time", "duration")):
            names = column_names(values)
            place = f" in {describe_column(names, column)}" if names else ""
            raise ValueError(
                f"{name} has dates or durations{place}: convert them to numbers, such as days"
            )


def describe_column(names: Sequence[Any] | None, column: int) -> str:
    return f"column {column}" if names is None else f"column {names[column]!r}"


def describe_entry(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity"


def _convert(values: Any, name: str, **options: Any) -> Any:
    if values is None:
        raise ValueError(
            f"{name} is None: a fit requires y to be passed, but the target y is None"
            if name == "y"
            else f"{name} is None: pass an array"
        )
    refuse_dask(values, name)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    _refuse_times(values, name)
    try:
        return check_array(values, ensure_all_finite=False, input_name=name, **options)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        for label in column_names(values) or ():
            if not _is_numeric(values[label]):
                raise ValueError(
                    f"{name} has text or other non-numeric values in column {label!r}: "
                    "encode it as numbers or drop it"
                ) from error
        raise kind(f"{name} is not usable: {error}") from error


def _is_numeric(column: Any) -> bool:
    try:
        check_array(
            column, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0
        )
    except (TypeError, ValueError):
        return False
    return True


def as_matrix(X: Any) -> Any:
    """A float32 or float64 array, left where it lies if it is one, or a sparse matrix."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS and X.flags.aligned:
        return X
    if sparse.issparse(X):
        return _convert(X, "X", accept_sparse=["csr", "csc"], dtype=_FLOATS)
    X = _convert(X, "X", dtype=_FLOATS, accept_sparse=True)
    return X if sparse.issparse(X) else np.require(X, X.dtype.newbyteorder("="), "A")


def as_vectors(values: Any, name: str, n: int) -> Array:
    """A finite float64 array with n rows, of one or two dimensions."""
    if not (
        type(values) is np.ndarray
        and values.dtype.kind in "fiub"
        and values.ndim in (1, 2)
        and values.size
    ):
        values = _convert(values, name, dtype=np.float64, ensure_2d=False)
    array = np.require(values, np.float64, ("C", "A"))
    if len(array) != n:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n} rows and {len(array)}"
        )
    finite = np.isfinite(array)
    if not finite.all():
        place = tuple(np.argwhere(~finite)[0])
        raise ValueError(
            f"{name} has {describe_entry(array[place])} in row {place[0]}: impute or drop it first"
        )
    return array


def as_weights(sample_weight: Any, n: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n, float(sample_weight))
    weights = as_vectors(sample_weight, "sample_weight", n)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, one weight a row; got shape {weights.shape}")
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(
            f"sample_weight is negative in row {row} ({weights[row]:g}): weights must be 0 or more"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one must be non-zero")
    return weights


def as_floats(values: Any, name: str) -> Array:
    """A float64 copy of a parameter."""
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric; got {values!r}") from error


def per_column(values: Any, name: str, p: int) -> Array:
    """A number or p of them, as p of them."""
    array = as_floats(values, name)
    if array.shape not in ((), (p,)):
        raise ValueError(f"{name} has shape {array.shape}, but X has {p} columns")
    if np.isnan(array).any():
        raise ValueError(f"{name} has NaN")
    return np.broadcast_to(array, p).copy()


def check_number(
    value: Any, name: str, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """A real number in an interval, whose `ends` are written as brackets."""
    if type(value) is not float and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number; got {value!r}")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise ValueError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}")
    return number


def check_count(value: Any, name: str, low: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}; got {value!r}")
    return int(value)


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, choices: Sequence[Any]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
