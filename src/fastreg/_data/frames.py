"""The one place that tells users' containers apart: frames, series, xarray and Dask.

Each is known by its type. None of their libraries is imported here: if a value is of one of their
types, the user has imported it already. pandas is read directly, since narwhals knows neither its
sparse columns nor its index; every other frame is read through narwhals.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from .._warn import warn


def _is_a(value: Any, module: str, *names: str) -> bool:
    if type(value) is np.ndarray or value is None or (loaded := sys.modules.get(module)) is None:
        return False
    return isinstance(value, tuple([getattr(loaded, name, ()) for name in names]))


def unwrapped(values: Any) -> Any:
    """The NumPy or Dask array inside an xarray array. Anything else is returned as it is."""
    return values.data if _is_a(values, "xarray", "DataArray", "Variable") else values


def is_dask_frame(values: Any) -> bool:
    """Whether this is a Dask dataframe or series."""
    return _is_a(values, "dask.dataframe", "DataFrame", "Series")


def is_dask_array(values: Any) -> bool:
    """Whether this is a Dask array, bare or inside an xarray array."""
    return _is_a(unwrapped(values), "dask.array", "Array")


def is_dask(values: Any) -> bool:
    """Whether this is a lazy Dask collection, bare or inside an xarray array."""
    if type(values) is np.ndarray:
        return False
    is_graph = _is_a(values, "dask.delayed", "Delayed") or _is_a(values, "dask.bag", "Bag")
    return is_graph or is_dask_frame(values) or is_dask_array(values)


def is_pandas(values: Any) -> bool:
    """Whether this is a pandas frame or series, whose rows have labels."""
    return _is_a(values, "pandas", "DataFrame", "Series")


def as_table(values: Any) -> narwhals.DataFrame[Any] | None:
    """A narwhals view of a frame in memory that is not pandas'; None for anything else."""
    if isinstance(values, np.ndarray | list | tuple) or issparse(values) or is_pandas(values):
        return None
    if _is_a(values, "pyarrow", "RecordBatch"):
        values = sys.modules["pyarrow"].table(values)
    view = narwhals.from_native(values, pass_through=True)
    return view if isinstance(view, narwhals.DataFrame) else None


def as_series(values: Any) -> narwhals.Series[Any] | None:
    """A narwhals view of a column in memory that is not pandas'; None for anything else."""
    if isinstance(values, np.ndarray | list | tuple) or is_pandas(values):
        return None
    if _is_a(values, "pyarrow", "Array"):
        values = sys.modules["pyarrow"].chunked_array([values])
    view = narwhals.from_native(values, pass_through=True, allow_series=True)
    return view if isinstance(view, narwhals.Series) else None


def is_lazy_frame(values: Any) -> bool:
    """Whether this is a query that has yet to be collected, such as a polars `LazyFrame`."""
    return isinstance(narwhals.from_native(values, pass_through=True), narwhals.LazyFrame)


def column_names(X: Any) -> tuple[Any, ...] | None:
    """The column names of a frame of any library, Dask's too; None if X is not a frame."""
    if type(X) is np.ndarray:
        return None
    if _is_a(X, "pandas", "DataFrame") or _is_a(X, "dask.dataframe", "DataFrame"):
        return tuple(X.columns.tolist())
    table = as_table(X)
    return None if table is None else tuple(table.columns)


def each_column(values: Any) -> list[Any]:
    """The columns of a frame of any library, or of a 2-D array, each with its own type."""
    if is_pandas(values):
        return [column for _, column in values.items()]
    if (table := as_table(values)) is not None:
        return [column.to_native() for column in table.iter_columns()]
    return list(entries(values).T)


def series_name(values: Any) -> Any:
    """The name of a series of any library; None if it has none, or is not a series."""
    has_name = _is_a(values, "pandas", "Series") or _is_a(values, "xarray", "DataArray")
    series = values if has_name else as_series(values)
    return None if series is None or series.name == "" else series.name


def entries(values: Any) -> NDArray[Any]:
    """A column of any library, or anything else that NumPy reads, as an array.

    What is missing or masked becomes NaN, NaT or None. Dates, durations and text keep their type.
    """
    values = unwrapped(values)
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return np.asarray(values)
        missing: Any = _MISSING.get(values.dtype.kind)
        return np.where(values.mask, missing, values.data)
    is_extension = _is_a(values, "pandas.api.extensions", "ExtensionArray")
    if is_extension or _is_a(values, "pandas", "Series", "Index"):
        return _pandas_entries(values)
    if (series := as_series(values)) is not None:
        return _narwhals_entries(series)
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        return entries(np.ma.array(values))
    return np.asarray(values)


_MISSING: dict[str, Any] = {
    "f": np.nan,
    "m": np.timedelta64("NaT", "s"),
    "M": np.datetime64("NaT", "s"),
}


def _pandas_entries(column: Any) -> NDArray[Any]:
    array: NDArray[Any] = np.asarray(column)
    if array.dtype == object or not isinstance(column.dtype, np.dtype):
        missing = np.asarray(column.isna())
        if missing.any():
            return entries(np.ma.array(array, mask=missing))
    # A sparse column gives an array that is wide enough for its fill value, such as float64.
    subtype = getattr(column.dtype, "subtype", None)
    return array.astype(np.float32, copy=False) if subtype == np.float32 else array


def _narwhals_entries(series: Any) -> NDArray[Any]:
    if series.dtype in (narwhals.Int128, narwhals.UInt128):
        series = series.cast(narwhals.Float64)
    if series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype == narwhals.Boolean:
        return np.asarray(series.to_numpy())
    # An Arrow dictionary's own conversion gives a null the value of some category.
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def plain_array(frame: Any) -> NDArray[Any] | None:
    """A frame as one array, if all its columns hold the same floats or bytes, often uncopied."""
    if (table := as_table(frame)) is not None:
        dtypes = set(map(str, table.schema.dtypes()))
        whole = dtypes in ({"Int8"}, {"UInt8"}, {"Boolean"}) and not any(table.null_count().row(0))
        return table.to_numpy() if whole or dtypes in ({"Float64"}, {"Float32"}) else None
    dtypes = set(frame.dtypes.tolist())
    return frame.to_numpy() if any(dtypes == {np.dtype(code)} for code in "dfbB?") else None


def sparse_array(frame: Any) -> Any:
    """A pandas frame as a SciPy matrix, if all its columns are sparse numbers that omit zeros."""
    if not is_pandas(frame):
        return None
    omit_zeros = [
        _is_a(dtype, "pandas", "SparseDtype") and dtype.kind in "fiub" and dtype.fill_value == 0
        for dtype in set(frame.dtypes.tolist())
    ]
    return frame.sparse.to_coo() if omit_zeros and all(omit_zeros) else None


def columns_of(frame: Any) -> Iterator[NDArray[Any]]:
    """The `entries` of each column of a frame in memory, by position."""
    if (table := as_table(frame)) is not None:
        return map(_narwhals_entries, table.iter_columns())
    return (_pandas_entries(column) for _, column in frame.items())


def single_precision_columns(frame: Any) -> Iterable[bool]:
    """For each column of a frame in memory, whether it holds float32."""
    if (table := as_table(frame)) is not None:
        return [dtype == narwhals.Float32 for dtype in table.schema.dtypes()]
    dtypes = frame.dtypes.tolist()
    single = {dtype: _stored_dtype(dtype) == np.float32 for dtype in set(dtypes)}
    return map(single.__getitem__, dtypes)


def _stored_dtype(dtype: Any) -> Any:
    """The NumPy dtype behind a pandas one, or None."""
    if _is_a(dtype, "pandas", "SparseDtype"):
        return dtype.subtype
    if _is_a(dtype, "pandas", "CategoricalDtype"):
        return dtype.categories.dtype
    if _is_a(dtype, "pandas", "Float32Dtype", "ArrowDtype"):
        return dtype.numpy_dtype
    return dtype.newbyteorder("=") if isinstance(dtype, np.dtype) else None


def is_reordering(labels: Any, others: Any) -> bool:
    """Whether two pandas indexes have the same labels, but in different orders."""
    if len(labels) != len(others) or labels.nlevels != others.nlevels or labels.equals(others):
        return False
    return bool(labels.isin(others).all() and others.isin(labels).all())


def warn_if_reordered(**arguments: Any) -> None:
    """Warn of each pandas argument that has the first one's row labels in another order."""
    labelled = [(name, value.index) for name, value in arguments.items() if is_pandas(value)]
    for name, labels in labelled[1:]:
        first, expected = labelled[0]
        if is_reordering(expected, labels):
            warn(
                f"{name} has the same index as {first} in another order, but rows are matched by "
                f"position: pass {name}.loc[{first}.index], or an array if the positions are right"
            )
