"""A frame of any library, whose columns are converted only as far as they are needed."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data import frames
from .._data.cache import unlocked_property
from .._data.codes import encoded_integers
from .._data.magnitudes import has_finite_squares
from .._data.validation import refuse_dask
from .._kernels import Array, Codes, Index, Mask
from .._numerics.blocks import taken
from .._numerics.threads import in_order
from .columns import EXACT_INTEGERS, Dtype, dtype_of, dtype_of_numbers, some

_THREADED_ROWS = 50_000


class Encoded(NamedTuple):
    codes: Codes
    """Each row's place among the `distinct` values; -1 if it is missing."""
    distinct: Any
    """The values that occur: an array of whole numbers, or else a pandas series."""


def _without_unused(codes: NDArray[Any], distinct: Any, rows: Index | None = None) -> Encoded:
    """From places among values that need not all occur, with -1 for a missing one."""
    codes, used = encoded_integers(codes, rows=rows)
    if len(used) == len(distinct) and (used == np.arange(len(used))).all():
        return Encoded(codes, distinct)
    if (used < 0).any():
        codes = (np.cumsum(used >= 0) * (used >= 0) - 1).astype(np.int32)[codes]
    return Encoded(codes, distinct.take(used[used >= 0]))


class Column:
    """One column. Its source is a pandas series, or a narwhals one."""

    def __init__(self, name: str, source: Any) -> None:
        self.name, self._source, dtype = name, source, source.dtype
        self._is_foreign = isinstance(source, narwhals.Series)
        # Made Python strings, these would take many times as long as the fit.
        labels = narwhals.String, narwhals.Categorical, narwhals.Enum
        self._has_labels = self._is_foreign and dtype in labels
        self._own_dtype, self._numpy_kind = dtype, isinstance(dtype, np.dtype) and dtype.kind

    @unlocked_property
    def values(self) -> Any:
        """A pandas series whose rows are numbered from zero."""
        values = _from_narwhals(self._source) if self._is_foreign else self._source
        index = values.index
        is_numbered = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
        if not (values.name == self.name and is_numbered):
            values = pd.Series(values.array, dtype=values.dtype, name=self.name, copy=False)
        return values

    @unlocked_property
    def encoded(self) -> Encoded:
        if self._has_labels:
            distinct = self._source.drop_nulls().unique(maintain_order=True)
            old, new = distinct.cast(narwhals.String).to_list(), list(range(len(distinct)))
            places = self._source.cast(narwhals.String).replace_strict(
                old, new, default=-1, return_dtype=narwhals.Int32
            )
            codes = np.ascontiguousarray(places.fill_null(-1).to_numpy(), np.int32)
            return Encoded(codes, _from_narwhals(distinct).rename(self.name))
        values = self.values if self._is_foreign else self._source
        dtype = values.dtype if self._is_foreign else self._own_dtype
        if isinstance(dtype, np.dtype) and dtype.kind == "i" and dtype.isnative:
            return Encoded(*encoded_integers(values.to_numpy(), pd.factorize))
        if isinstance(dtype, pd.CategoricalDtype):
            every = pd.Categorical.from_codes(np.arange(len(dtype.categories)), dtype=dtype)
            return _without_unused(values.array.codes, pd.Series(every, name=self.name))
        places, distinct = pd.factorize(values)
        return Encoded(places.astype(np.int32), pd.Series(distinct, dtype=dtype, name=self.name))

    @unlocked_property
    def missing(self) -> Mask | None:
        """The rows that lack a value; None if there are none."""
        if self._numpy_kind in ("i", "u", "b"):
            return None
        if self._is_encoded:
            return None if self.encoded.codes.min() >= 0 else self.encoded.codes < 0
        if self.is_finite:
            return None
        missing: Mask = pd.isna(self.values.array if self.numbers is None else self.numbers)
        return np.asarray(missing) if missing.any() else None

    @unlocked_property
    def is_finite(self) -> bool:
        """Whether it has `numbers`, and they are certain to be neither NaN nor infinite."""
        if self.numbers is None:
            return False
        return self._numpy_kind in ("i", "u", "b") or has_finite_squares(self.numbers)

    @unlocked_property
    def dtype(self) -> Dtype:
        if self._is_encoded:
            return dtype_of(self.encoded.distinct)
        if self._is_foreign or self.numbers is None:
            return dtype_of(self.values)
        return dtype_of_numbers(self._own_dtype)

    @property
    def _is_encoded(self) -> bool:
        return self._has_labels or "encoded" in vars(self)

    @unlocked_property
    def numbers(self) -> Array | None:
        """Its values as float64, if NumPy holds them as numbers."""
        is_plain = self._numpy_kind in ("f", "i", "u", "b")
        if not (self._own_dtype == narwhals.Float64 if self._is_foreign else is_plain):
            return None
        return np.ascontiguousarray(self._source.to_numpy(), np.float64)

    @property
    def is_single(self) -> bool:
        """Whether it has the precision of a float32."""
        own = self._own_dtype
        return bool(own == narwhals.Float32 if self._is_foreign else own.type is np.float32)

    def take(self, rows: Index) -> "Column":
        return _SomeRows(self, rows)


class _SomeRows(Column):
    def __init__(self, whole: Column, rows: Index) -> None:
        super().__init__(whole.name, whole._source)
        self._whole, self._rows = whole, rows

    @unlocked_property
    def values(self) -> Any:
        values = self._whole.values
        return pd.Series(
            values.array.take(self._rows), dtype=values.dtype, name=self.name, copy=False
        )

    @unlocked_property
    def numbers(self) -> Array | None:
        return None if self._whole.numbers is None else taken(self._whole.numbers, self._rows)

    @unlocked_property
    def encoded(self) -> Encoded:
        return _without_unused(*self._whole.encoded, self._rows)

    @unlocked_property
    def missing(self) -> Mask | None:
        whole = self._whole.missing
        return own if whole is not None and (own := taken(whole, self._rows)).any() else None


class Frame:
    """The argument X. Columns go by their names as text, and are read only when asked for."""

    def __init__(self, X: Any) -> None:
        refuse_dask(X, "X", "a formula")
        # The parts of X that may have an index, under the names that a warning gives them.
        self.parts = {"X": X}
        if isinstance(X, Mapping):
            self.parts = {f"X[{name!r}]": values for name, values in X.items()}
            X = pd.DataFrame({name: _for_pandas(values) for name, values in X.items()})
        if (labels := frames.column_names(X)) is None:
            if frames.is_lazy_frame(X):
                raise TypeError("X is a lazy frame: pass X.collect()")
            raise TypeError(f"X must be a data frame with named columns; got {type(X).__name__}")
        self.names = _as_names(labels)
        self._texts = {label for label in labels if type(label) is str}  # the quickest to look up
        self.places = {name: j for j, name in enumerate(self.names)}
        self._is_pandas = frames.is_pandas(X)
        table: Any = X if self._is_pandas else frames.as_table(X)
        self.table, self.rows = table, len(table)
        self.entries = self.rows * len(self.names)
        self.row_numbers: Index | None = None
        """The user's numbers of its rows, unless it has them all."""
        self._columns: dict[str, Column] = {}
        if not self.rows:
            raise ValueError("X has no rows")

    @staticmethod
    def names_of(X: Any) -> list[str]:
        return _as_names(frames.column_names(X) or ())

    def column(self, name: str) -> Column:
        if name not in self._columns:
            whole = Column(name, self._source(name))
            self._columns[name] = (
                whole if self.row_numbers is None else whole.take(self.row_numbers)
            )
        return self._columns[name]

    def read(self, names: Sequence[str], factors: Collection[str]) -> None:
        """Look at these columns now, on threads: code the `factors`, and find missing values."""

        def look_at(column: Column) -> Any:
            return column.encoded if column.name in factors else column.is_finite, column.missing

        self.require(names)
        slowest_first = sorted(names, key=lambda name: name not in factors)
        self.for_each(look_at, [self.column(name) for name in slowest_first])

    def for_each(self, function: Callable[[Any], Any], columns: Sequence[Any]) -> None:
        """Call a function on each of some things that are as long as a column, on threads."""
        list((in_order if self.rows >= _THREADED_ROWS else map)(function, columns))

    def _source(self, name: str) -> Any:
        if not self._is_pandas:
            return self.table[name]
        column = self.table[name] if name in self._texts else self.table.iloc[:, self.places[name]]
        if isinstance(dtype := column.dtype, pd.ArrowDtype):
            return frames.as_series(column.array.__arrow_array__())
        return column.sparse.to_dense() if isinstance(dtype, pd.SparseDtype) else column

    def take(self, rows: Index) -> Self:
        """A frame of these rows, by the user's numbers. Call it only on a whole frame."""
        part = copy(self)
        part.rows, part.row_numbers = len(rows), rows
        part._columns = {name: column.take(rows) for name, column in self._columns.items()}
        return part

    def among(self, names: list[str]) -> Self:
        """This frame as part of a wider one with these `names`, which aliases count through."""
        part = copy(self)
        part.names = names
        return part

    def release(self) -> None:
        """Forget the columns that have been read."""
        self._columns = {}

    def row_number(self, row: Any) -> int:
        return int(row if self.row_numbers is None else self.row_numbers[row])

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if name not in self.places]:
            raise ValueError(f"X lacks columns that the formula uses: {some(absent)}")

    def complete_columns(self, names: Sequence[str]) -> dict[str, Column]:
        """The columns of these names. One that is absent or has a missing value is refused."""
        self.require(names)
        columns = {name: self.column(name) for name in names}
        for name, column in columns.items():
            if column.missing is not None:
                raise ValueError(
                    f"X has NaN or a missing value in column {name!r} "
                    f"(row {self.row_number(column.missing.argmax())}): impute or drop it first"
                )
        return columns


def _as_names(labels: Sequence[Any]) -> list[str]:
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"X has two columns named {repeated!r}: rename or drop one")
    return names


def _for_pandas(values: Any) -> Any:
    """A value of a dict of columns, with its categories and its mask, but no index to align by."""
    if isinstance(values, pd.Series):
        return values.array
    if (series := frames.as_series(values)) is not None:
        return _from_narwhals(series).array
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "iu" and values.ndim == 1:
            return pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values), copy=True)
        return frames.entries(values)
    objects = isinstance(values, np.ndarray) and values.dtype == object
    if objects or isinstance(values, list | tuple):
        values = [None if value is np.ma.masked else value for value in values]
        # Beside a gap pandas would make floats of them, and merge large ones.
        return pd.array(values) if _has_large_integers(values) else values
    return frames.unwrapped(values)


def _has_large_integers(values: list[Any]) -> bool:
    return any(
        isinstance(own, int | np.integer) and abs(int(own)) >= EXACT_INTEGERS for own in values
    )


def _from_narwhals(series: Any) -> Any:
    dtype = series.dtype
    if dtype.is_integer() and series.null_count():  # floats would merge large ones
        values, missing = series.fill_null(0).to_numpy(), series.is_null().to_numpy()
        if values.dtype.kind in "iu":
            return pd.Series(pd.arrays.IntegerArray(values, missing, copy=True))
    column = pd.Series(frames.entries(series), copy=False)
    if dtype in (narwhals.Enum, narwhals.Categorical):
        # An unordered dictionary lists its values as they happened to come, so those are sorted.
        ordered = narwhals.is_ordered_categorical(series)
        categories = series.cat.get_categories().drop_nulls().to_list() if ordered else None
        return pd.Series(pd.Categorical(column, categories, ordered=True))
    if dtype == narwhals.Datetime and dtype.time_zone:
        return column.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return column
