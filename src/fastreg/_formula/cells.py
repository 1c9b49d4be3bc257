"""The levels of a grouping factor or of clusters: each combination of some columns that occurs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.codes import encoded_integers
from .._kernels import Codes, Index
from .columns import Dtype, conformed, is_whole
from .frame import Frame

# What a fit keeps of a factor: its columns' `dtypes`, and their `labels` in each level.
Remembered = dict[str, Any]


class Cells(NamedTuple):
    codes: Codes
    labels: list[Any]
    """For each column, its value in each cell: an array, or a pandas series."""

    @property
    def size(self) -> int:
        return len(self.labels[0])


def cells_of(frame: Frame, names: Sequence[str]) -> Cells:
    """The combinations that occur of these columns, which must have no missing value."""
    for name in names:
        require_exact(frame.column(name).encoded.distinct, name)
    codes, first = frame.column(names[0]).encoded
    labels = [first]
    for name in names[1:]:
        own, distinct = frame.column(name).encoded
        codes, pairs = encoded_integers(codes * np.int64(len(distinct)) + own, pd.factorize)
        earlier, last = np.divmod(pairs, len(distinct))
        labels = [*(values.take(earlier) for values in labels), distinct.take(last)]
    return Cells(codes, labels)


def require_exact(labels: Any, name: str) -> None:
    """Refuse floats so large that neighbouring whole numbers may have become one."""
    if labels.dtype.kind == "f":
        values = np.abs(labels.to_numpy())
        if (values[np.isfinite(values)] >= 2 / np.finfo(values.dtype).eps).any():
            raise ValueError(
                f"the levels in {name!r} are too large for {values.dtype} to tell apart: read them "
                "as integers, or as text"
            )


def remembered_levels(frame: Frame, names: Sequence[str], cells: Cells) -> Remembered:
    dtypes = {name: frame.column(name).dtype for name in names}
    return {"dtypes": dtypes, "labels": [np.array(own) for own in cells.labels]}


def sorted_levels(known: Remembered) -> tuple[Any, Index]:
    """A pandas index of the levels, in their categories' order or else sorted; and their codes."""
    pairs = zip(known["labels"], known["dtypes"].values(), strict=True)
    ranks = [
        labels
        if labels.dtype.kind in "iuf" and "categories" not in dtype
        else pd.Categorical(labels, dtype.get("categories")).codes
        for labels, dtype in pairs
    ]
    order = np.lexsort(ranks[::-1])
    return _index_of(known["labels"], list(known["dtypes"]))[order], order


def _index_of(labels: Sequence[Any], names: Sequence[str]) -> Any:
    """A pandas index of cells, from each column's array of labels. A level is 2, not 2.0."""
    whole = [own.dtype.kind == "f" and is_whole(own, 2.0**53) for own in labels]
    labels = [own.astype(np.int64) if w else own for own, w in zip(labels, whole, strict=True)]
    if len(labels) > 1:
        return pd.MultiIndex.from_arrays(labels, names=names)
    return pd.Index(labels[0], name=names[0], tupleize_cols=False)


def _comparable(labels: Any, dtype: Dtype) -> Any:
    """An array of the labels as training had them. Floats would merge large unsigned ones."""
    is_unsigned = dtype["kind"] == "numeric" and np.asarray(labels).dtype.kind == "u"
    return np.array(labels if is_unsigned else conformed(labels, dtype))


def places_among(known: Remembered, frame: Frame) -> tuple[Codes, list[Any]]:
    """Each row's code among the known levels, or -1; and the levels that are not among them."""
    cells = cells_of(frame, names := list(known["dtypes"]))
    columns = [pd.Series(own, name=name) for own, name in zip(cells.labels, names, strict=True)]
    own = _index_of([_comparable(own, known["dtypes"][own.name]) for own in columns], names)
    places = _index_of(known["labels"], names).get_indexer(own).astype(np.int32)
    return places.take(cells.codes), own[places < 0].tolist()
