"""From what users hold to arrays, or to an error that names the argument and the cause."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array, check_random_state

from .._kernels import Array, Index, Mask
from . import frames
from .frames import column_names, is_dask

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# What the kernels read in place.
READABLE = (*_FLOATS, *map(np.dtype, (np.int8, np.uint8, np.bool_)))
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)


def refuse_dask(values: Any, name: str, who: str = "this call") -> None:
    if is_dask(values):
        way_out = "use an estimator that fits on Dask" if name == "X" else "make X one too"
        raise TypeError(
            f"{name} is a Dask collection, which {who} would have to collect: {way_out}, "
            f"or pass {name}.compute()"
        )


def length_of(values: Any) -> int | None:
    """The number of rows; None for what has none, such as a number."""
    shape = (len(values),) if isinstance(values, list | tuple) else np.shape(values)
    return int(shape[0]) if shape else None


def rows_of_each(arguments: dict[str, Any], rows: Index, n: int) -> dict[str, Any]:
    """Some rows of those arguments that have n, and the other arguments whole."""
    return {
        name: _safe_indexing(value, rows) if length_of(value) == n else value
        for name, value in arguments.items()
    }


def single_precision(X: Any, matrix: Any) -> Mask | None:
    """Which columns of X are float32, where its `matrix` is not: the rank depends on it."""
    if matrix is X or matrix.dtype == np.float32 or column_names(X) is None:
        return None
    single = np.fromiter(frames.single_precision_columns(X), dtype=bool)
    return single if single.any() else None


def describe_column(names: Sequence[Any] | None, column: int) -> str:
    return f"column {column}" if names is None else f"column {names[column]!r}"


def describe_entry(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity"


def _refuse_times(array: Any, name: str, place: str = "") -> None:
    """They would be read in whatever unit they are stored in, and NaT as a huge number."""
    types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, _TIMES) for kind in types):
        raise ValueError(
            f"{name} has dates or durations{place}: convert them to numbers, such as days"
        )


def _frame_as_array(frame: Any, names: Sequence[Any], name: str) -> Any:
    if (array := frames.plain_array(frame)) is not None:
        return array
    if name == "X" and (array := frames.sparse_array(frame)) is not None:
        return array
    single = all(frames.single_precision_columns(frame))
    array = np.empty((len(frame), len(names)), np.float32 if single else np.float64, order="F")
    for j, column in enumerate(frames.columns_of(frame)):
        place = f" in {describe_column(names, j)}"
        _refuse_times(column, name, place)
        try:
            np.copyto(array[:, j], column, "same_kind" if column.dtype.kind == "c" else "unsafe")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} has text or other non-numeric values{place}: "
                "encode it as numbers or drop it"
            ) from error
    return array


def _convert(values: Any, name: str, **options: Any) -> Any:
    if values is None:
        raise ValueError(
            f"{name} is None: a fit requires y to be passed, but the target y is None"
            if name == "y"
            else f"{name} is None: pass an array"
        )
    refuse_dask(values, name)
    if (names := column_names(values)) is not None:
        values = _frame_as_array(values, names, name)
    elif not sparse.issparse(values):
        if frames.is_lazy_frame(values):
            raise TypeError(f"{name} is a lazy frame: pass {name}.collect()")
        with _naming(name):
            values = frames.entries(values)
        _refuse_times(values, name)
    with _naming(name):
        return check_array(values, ensure_all_finite=False, input_name=name, **options)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Put the argument's name to another library's refusal of it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} is not usable: {error}") from error


def as_matrix(X: Any, dtypes: tuple[Any, ...] = _FLOATS) -> Any:
    """A sparse matrix of floats, or an array of one of the `dtypes`: X itself if it is one."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in dtypes and X.flags.aligned:
        return _with_ones_for_true(X)
    if isinstance(X, np.ndarray) and not X.dtype.isnative:
        X = X.astype(X.dtype.newbyteorder("="))
    X = _convert(X, "X", accept_sparse=["csr", "csc"], dtype=dtypes)
    if sparse.issparse(X):
        return X if X.dtype in _FLOATS else X.astype(np.float64)
    return _with_ones_for_true(np.require(X, requirements="A"))


def _with_ones_for_true(X: NDArray[Any]) -> NDArray[Any]:
    """The kernels read booleans as bytes, and some libraries store True as 255."""
    if X.dtype == bool and X.view(np.uint8).max() > 1:
        return np.asarray(X.view(np.uint8) != 0)
    return X


def as_vectors(values: Any, name: str, n: int) -> Array:
    """A finite float64 array with n rows, of one or two dimensions."""
    is_numeric = type(values) is np.ndarray and values.dtype.kind in "fiub"
    if not (is_numeric and values.ndim in (1, 2) and values.size):
        values = _convert(values, name, dtype=np.float64, ensure_2d=False)
    array = np.asarray(values, np.float64, "C")
    array = array if array.flags.aligned else array.copy()
    if len(array) != n:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n} rows and {len(array)}"
        )
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:
        place = tuple(np.argwhere(~finite)[0])
        raise ValueError(
            f"{name} has {describe_entry(array[place])} in row {place[0]}: impute or drop it first"
        )
    return array


def as_labels(values: Any, name: str, n: int) -> NDArray[Any]:
    """One label of any type for each of n rows."""
    refuse_dask(values, name)
    labels = frames.entries(values)
    if isinstance(values, list | tuple) and labels.dtype.kind == "U":
        labels = np.array(values, dtype=object)  # or a NaN among text would become text
    if labels.shape != (n,):
        raise ValueError(
            f"{name} must have one label for each of the {n} rows; got shape {labels.shape}"
        )
    return labels


def missing_labels(labels: NDArray[Any]) -> Mask:
    """Which of the labels that `as_labels` gave are None, NaN or NaT, or were masked."""
    if labels.dtype != object:
        return np.asarray(labels != labels)
    # pandas' NA is neither equal nor unequal to itself.
    present = (label is not None and label == label for label in labels)
    return np.array([known is not True and known is not np.True_ for known in present], bool)


def complete_labels(values: Any, name: str, n: int, item: str = "row") -> NDArray[Any]:
    """One label of any type for each of n rows, or a ValueError if any is missing."""
    labels = as_labels(values, name, n)
    if (missing := missing_labels(labels)).any():
        raise ValueError(
            f"{name} has a missing label in {item} {missing.argmax()}: give each {item} one"
        )
    return labels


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
    """A float64 copy of a parameter. What is missing or masked is NaN."""
    try:
        return np.array(frames.entries(values), dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric; got {values!r}") from error


def per_column(values: Any, name: str, p: int) -> Array:
    """An array of p floats, from one number or p of them."""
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


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31))
    except ValueError as error:
        raise ValueError(f"random_state is not usable: {error}") from error
