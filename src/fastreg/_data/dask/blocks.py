"""Line up the row blocks of X, y and the weights, and make passes over them.

A pass is one Dask computation: a pure function of each block, then a tree of merges whose shape is
fixed. It keeps nothing on the workers, so Dask can repeat any part of it that is lost.
"""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..._kernels import Index
from ..frames import is_dask, is_dask_array, is_dask_frame, is_pandas, unwrapped
from ..validation import as_labels, as_vectors, as_weights, length_of
from . import order

_Result = TypeVar("_Result")

# How many results one task merges. Being fixed, it makes the sums repeatable.
_FAN_IN = 16


def header(X: Any) -> Any:
    """An empty frame or array with the columns of a Dask X; any other X itself."""
    if not is_dask(X):
        return X
    if _dimensions(X) != 2:
        raise ValueError(f"X must be a 2-D Dask array or a Dask dataframe; got {X!r}")
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes() first")
    return X._meta if is_dask_frame(X) else np.empty((0, X.shape[1]))


def _dimensions(collection: Any) -> int | None:
    """None for a collection that is neither an array nor a frame, such as a bag."""
    return int(collection.ndim) if is_dask_frame(collection) or is_dask_array(collection) else None


def in_block(number: int, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function, and say in which block it has refused its input."""
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in block {number}, counting its rows from 0, {error}") from error


class Blocks:
    """The rows of a Dask X, with those of y and the weights, as blocks that line up.

    Blocks of unknown length are taken to match if they are as many, until a pass shows otherwise.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> None:
        header(X)
        given = {"X": X, "y": y}
        self._constant, n_weights = _constant_weight(sample_weight)
        if sample_weight is not None and self._constant is None:
            given["sample_weight"] = sample_weight
        if groups is not None:
            given["groups"] = groups
        self._sources = {name: by_rows(values, name) for name, values in given.items()}
        self._starts: Index | None = None
        order.warn_if_sorted(given)
        self._known = all(_known_lengths(source) is not None for source in self._sources.values())
        self._blocks = (None if self._known else _paired(self._sources)) or self._aligned()
        if n_weights is not None:
            _require_length("sample_weight", n_weights, self.starts()[-1])

    def __len__(self) -> int:
        return len(self._blocks)

    def starts(self) -> Index:
        """Each block's first row, and then the number of rows. It may take a pass."""
        if self._starts is None:
            self._starts = np.cumsum([0, *self.reduce(lambda _: _length, _chained)])
        return self._starts

    def reduce(
        self,
        task_for: Callable[[int], Callable[..., _Result]],
        merge: Callable[[Sequence[_Result]], _Result],
    ) -> _Result:
        """Run each block's task on its X, y, weights and any groups; merge the results in order."""
        from dask.delayed import delayed

        level = [
            delayed(partial(_run, task_for(number), number, self._constant, list(self._sources)))(
                *block, dask_key_name=_key("block")
            )
            for number, block in enumerate(self._blocks)
        ]
        while len(level) > 1:
            level = [
                delayed(partial(_merge, merge))(
                    *level[first : first + _FAN_IN], dask_key_name=_key("merge")
                )
                for first in range(0, len(level), _FAN_IN)
            ]
        found: tuple[_Result, Counter[str]] | None = level[0].compute()
        if found is not None:
            order.require_same_order(found[1])
            return found[0]
        if self._starts is not None:
            raise ValueError("the blocks of X and y do not have the lengths that Dask states")
        self._blocks = self._aligned()
        return self.reduce(task_for, merge)

    def _aligned(self) -> list[list[Any]]:
        """Cut y and the weights where X is cut."""
        from dask.base import compute
        from dask.delayed import delayed

        pieces = _matching_pieces(self._sources)
        lengths = [
            _known_lengths(source) or [delayed(length_of)(piece) for piece in own]
            for source, own in zip(self._sources.values(), pieces, strict=True)
        ]
        if not self._known:
            lengths = list(compute(*lengths))
        starts, *others = (np.cumsum([0, *own]) for own in lengths)
        columns = [pieces[0]]
        for name, own, cuts in zip(list(self._sources)[1:], pieces[1:], others, strict=True):
            _require_length(name, cuts[-1], starts[-1])
            columns.append(own if np.array_equal(cuts, starts) else _recut(own, cuts, starts))
        self._starts = starts
        return list(map(list, zip(*columns, strict=True)))


def _constant_weight(sample_weight: Any) -> tuple[float | None, int | None]:
    """The weight that all rows share, which suits any row order, and how many were given.

    The first is None unless the weights are in memory and equal; the second, unless an array too.
    """
    if isinstance(sample_weight, Real):
        as_weights(sample_weight, 1)
        return float(sample_weight), None
    if sample_weight is None or is_dask(sample_weight):
        return None, None
    weights = as_vectors(sample_weight, "sample_weight", length_of(sample_weight) or 0)
    if weights.ndim != 1 or weights.min() != weights.max():
        return None, None
    as_weights(weights, len(weights))
    return float(weights[0]), len(weights)


def _require_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {rows} rows and {length}"
        )


def _key(kind: str) -> str:
    return f"fastreg-{kind}-{uuid.uuid4().hex}"


def by_rows(values: Any, name: str) -> Any:
    """A collection whose blocks hold whole rows, or checked values in memory."""
    if not is_dask(values := unwrapped(values)):
        array = (as_labels if name == "groups" else as_vectors)(
            values, name, length_of(values) or 0
        )
        return values if is_pandas(values) else array  # its index may show rows out of order
    if _dimensions(values) not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions; got {values!r}")
    if is_dask_frame(values) and values.ndim == 2:
        check = partial(order.with_columns, name, values._meta.columns)
        return values.map_partitions(check, meta=values._meta, enforce_metadata=False)
    if is_dask_frame(values) or values.numblocks[1:] in ((), (1,)):
        return values
    return values.rechunk({1: -1})


def _known_lengths(source: Any) -> list[int] | None:
    if not is_dask(source):
        return [len(source)]
    return None if is_dask_frame(source) or math.isnan(source.shape[0]) else list(source.chunks[0])


def pieces_of(source: Any) -> list[Any]:
    """The row blocks of a collection, delayed. Values in memory are one block.

    Dask's full optimiser would repeat the work that X and y share, and would merge a frame's
    partitions by how few columns are read. Simplifying still leaves the other columns unread.
    """
    if not is_dask(source):
        return [source]
    if is_dask_frame(source):
        return list(source.simplify().to_delayed(optimize_graph=False))
    # Under Dask's query planning, an array has no `to_delayed`.
    from dask.core import flatten
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    graph, keys = source.__dask_graph__(), list(flatten(source.__dask_keys__()))
    if not isinstance(graph, HighLevelGraph):
        graph = HighLevelGraph.from_collections(keys[0][0], graph)
    return [Delayed(key, graph, layer=key[0]) for key in keys]


def _matching_pieces(named: dict[str, Any]) -> list[list[Any]]:
    pieces = [pieces_of(source) for source in named.values()]
    order.require_same_shuffles(named, [order.shuffles_in_graph(own[0]) for own in pieces])
    return pieces


def _paired(named: dict[str, Any]) -> list[list[Any]] | None:
    """The collections' blocks side by side; None unless all are Dask's and have as many."""
    sources = list(named.values())
    if not all(map(is_dask, sources)):
        return None
    if len({s.npartitions if is_dask_frame(s) else s.numblocks[0] for s in sources}) > 1:
        return None
    if not all(map(is_dask_frame, sources)):
        return list(map(list, zip(*_matching_pieces(named), strict=True)))
    # As one expression, a file is opened once for all of them, and they are shuffled together.
    options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
    whole = sources[0].map_partitions(_together, *sources[1:], **options)
    joint = whole.simplify()
    shuffles = order.shuffles_of_operands(joint)
    if any(own != shuffles[0] for own in shuffles):  # simplifying may have split a shuffle
        joint = whole
        order.require_same_shuffles(named, order.shuffles_of_operands(joint))
    return [[piece] for piece in joint.to_delayed(optimize_graph=False)]


def _length(X: Any, *_: Any) -> list[int]:
    return [length_of(X) or 0]


def _chained(lists: Sequence[list[int]]) -> list[int]:
    return list(chain(*lists))


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _recut(pieces: list[Any], old: Index, new: Index) -> list[Any]:
    """Blocks that start at the rows `new`, from `pieces` that start at the rows `old`."""
    from dask.delayed import delayed

    blocks = []
    for start, stop in pairwise(new.tolist()):
        first = min(int(np.searchsorted(old, start, side="right")), len(pieces)) - 1
        last = max(int(np.searchsorted(old, stop)), first + 1)
        parts = [
            (delayed(cut) if is_dask(pieces[k]) else cut)(
                pieces[k], max(start - old[k], 0), stop - old[k]
            )
            for k in range(first, last)
        ]
        blocks.append(parts[0] if len(parts) == 1 else delayed(_joined)(parts))
    return blocks


def _joined(parts: list[Any]) -> Any:
    if not all(map(is_pandas, parts)):
        return np.concatenate(parts)
    import pandas as pd

    return pd.concat(parts)


def cut(values: Any, start: int, stop: int) -> Any:
    """Some rows of a block, by position. What has no rows, such as None, is the same for all."""
    if length_of(values) is None:
        return values
    rows = (
        values.tocsr() if sparse.issparse(values) else values.iloc if is_pandas(values) else values
    )
    return rows[start:stop]


def _run(task: Callable[..., Any], number: int, weight: Any, names: list[str], *parts: Any) -> Any:
    """The task's result on one block, and its `index_differences`; None if lengths differ."""
    X, *others = parts[0] if len(parts) == 1 else parts
    if any(length_of(other) != length_of(X) for other in others):
        return None
    named = dict(zip(names[1:], others, strict=True))
    differences = in_block(number, order.index_differences, X, named)
    arguments = {"y": None, "sample_weight": weight} | named
    return in_block(number, task, X, *arguments.values()), differences


def _merge(merge: Callable[..., Any], *results: Any) -> Any:
    """Several results of `_run` as one."""
    if any(result is None for result in results):
        return None
    differences: Counter[str] = Counter()
    for _, own in results:
        differences.update(own)  # unlike +, this keeps sums of zero or less
    return merge([value for value, _ in results]), differences
