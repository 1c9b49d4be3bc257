"""Whether rows and columns can be matched by position.

Dask shuffles each selection of a frame's columns separately, and each time in another row order.
So collections line up only if the very same shuffles feed them all, in one computation.
`from_pandas` reorders rows too: it sorts them by their index.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._warn import warn
from ..frames import column_names, is_dask, is_dask_frame, is_pandas, is_reordering, unwrapped

# The inner tasks of a shuffle on disk, between workers and by tasks. Persisting removes them.
_SHUFFLE_TASK = re.compile(r"zpartd-|(shuffle|hash-join)-transfer-|(split|group)-.*shuffle-")
# The tasks of a frame that are known to leave each row in its place.
_IN_PLACE = {"frompandas", "values", "reset_index", "getitem", "to_frame", "assign"}
_IN_PLACE |= {"astype", "fillna", "add", "sub", "mul", "truediv", "pow", "neg"}

UNREPEATABLE = (
    "Dask's shuffles (set_index, sort_values, shuffle, merge) do not repeat their row order. Call "
    "persist() on the shuffled frame before selecting its columns"
)
_KEEP_ORDER = "give from_pandas sort=False, or one frame that holds X, y and the weights"


def shuffles_in_graph(piece: Any) -> set[str]:
    """The names of the shuffle tasks that a delayed block depends on."""
    keys = piece.__dask_graph__() if is_dask(piece) else ()
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return {name for name in names if isinstance(name, str) and _SHUFFLE_TASK.match(name)}


def shuffles_of_operands(frame: Any) -> list[set[str]]:
    """For each frame that this `map_partitions` takes, the names of the shuffles behind it."""
    return [
        {node._name for node in operand.walk() if re.search("Shuffle|P2P", type(node).__name__)}
        for operand in frame.expr.lower_completely().dependencies()
    ]


def require_same_shuffles(names: Iterable[str], shuffles: Sequence[set[str]]) -> None:
    for name, own in zip(names, shuffles, strict=True):
        if own != shuffles[0]:
            raise ValueError(
                f"the rows of X and {name} cannot be matched by position: {UNREPEATABLE}, or pass "
                "X, y and sample_weight as columns of that one frame"
            )


@dataclass
class _Origin:
    """What is known of the order of an argument's rows, without computing anything."""

    index: Any = None
    """The labels that its rows had in pandas, in their present order; None if unknown."""
    has_index: bool = False
    """Whether its blocks still have their labels, so that a pass will compare them."""
    is_sorted: bool = False
    """Whether `from_pandas` is known to have moved its rows. An array keeps no record of that."""
    is_bare: bool = False
    """Whether it is an array whose order matters, and that does not come from a Dask frame."""


def _origin(values: Any) -> _Origin:
    if is_pandas(values):
        return _Origin(values.index, has_index=True)
    if not is_dask(values):
        return _Origin(is_bare=True)
    if is_dask_frame(values):
        nodes = list(values.expr.walk())
        tasks = _task_names(node._name for node in nodes)
        loads = [node for node in nodes if type(node).__name__ == "FromPandas"]
        given = [node.operand("frame").index for node in loads if node.sort]
        moved = not all(index.is_monotonic_increasing for index in given)
        index = _only([node.frame.index for node in loads]) if tasks <= _IN_PLACE else None
        return _Origin(index, has_index="reset_index" not in tasks, is_sorted=moved)
    graph = values.__dask_graph__()
    tasks = _task_names(graph)
    if "values" in _task_names([values.name]) and tasks <= _IN_PLACE:
        return _Origin(_only(_loaded_indexes(graph)))
    is_constant = tasks <= {"ones_like", "full_like"}
    return _Origin(is_bare=not (is_constant or tasks & {"frompandas", "values"}))


def _task_names(keys: Iterable[Any]) -> set[str]:
    """The operations that Dask's keys name: words joined by hyphens, before a final hash."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return {word for name in names for word in name.rsplit("-", 1)[0].split("-")}


def _loaded_indexes(graph: Any) -> list[Any]:
    """The index of each frame whose partitions `from_pandas` has put into this graph."""
    loads: dict[str, list[Any]] = {}
    for key in sorted(key for key in graph if key[0].startswith("frompandas-")):
        part: Any = graph[key] if is_pandas(graph[key]) else getattr(graph[key], "value", None)
        if is_pandas(part):  # not an alias, nor a future
            loads.setdefault(key[0], []).append(part.index)
    return [first.append(rest) for first, *rest in loads.values()]


def _only(indexes: list[Any]) -> Any:
    """The index that all of these are equal to, or None."""
    return indexes[0] if indexes and all(map(indexes[0].equals, indexes)) else None


def _mismatch(one: _Origin, other: _Origin) -> str | None:
    """Why `other` may not have been sorted along with `one`, if no pass could see that."""
    if one.index is None or other.index is None:
        return "has no index" if one.is_sorted and other.is_bare else None
    import pandas as pd

    if is_reordering(one.index, other.index):
        # A RangeIndex may be one that was reset, which says nothing of the order.
        ascends = one.index.is_monotonic_increasing and not isinstance(one.index, pd.RangeIndex)
        compared = one.has_index and other.has_index
        return "has that index in another order" if ascends and not compared else None
    was_reset = other.index.equals(pd.RangeIndex(len(one.index)))
    lost_labels = was_reset and not other.index.equals(one.index)
    return "has no index but its row numbers" if one.is_sorted and lost_labels else None


def warn_if_sorted(arguments: Mapping[str, Any]) -> None:
    """Warn if `from_pandas` has sorted X but not another of these arguments, or the reverse."""
    origins = {name: _origin(unwrapped(values)) for name, values in arguments.items()}
    for name in list(arguments)[1:]:
        for one, other in (("X", name), (name, "X")):
            if is_dask(arguments[one]) and (cause := _mismatch(origins[one], origins[other])):
                warn(
                    f"from_pandas has sorted the rows of {one} by their index, but {other} {cause} "
                    f"and is matched by position. Unless it is sorted too, {_KEEP_ORDER}"
                )


def index_differences(X: Any, others: Mapping[str, Any]) -> Counter[str]:
    """For each of a block's other arguments whose index is not X's, its checksum less that of X."""
    differences: Counter[str] = Counter()
    for name, other in others.items():
        if is_pandas(X) and is_pandas(other) and not X.index.equals(other.index):
            if is_reordering(X.index, other.index):
                raise _reordered(name)
            differences[name] = _checksum(other.index) - _checksum(X.index)
    return differences


def require_same_order(differences: Counter[str]) -> None:
    """Refuse `index_differences` that cancel over the blocks: X's labels, in another order."""
    for name, checksum in sorted(differences.items()):
        if not checksum % 2**64:
            raise _reordered(name)


def _checksum(index: Any) -> int:
    from pandas.util import hash_pandas_object

    # Dask turns text into Arrow's, which must hash as it did before.
    labels = index.to_frame(index=False).convert_dtypes()
    return int(hash_pandas_object(labels, index=False).to_numpy().sum())


def _reordered(name: str) -> ValueError:
    return ValueError(
        f"X and {name} have the same index in different orders, but rows are matched by position. "
        f"After from_pandas, which sorts by the index, {_KEEP_ORDER}. {UNREPEATABLE}. If the "
        "positions are right, reset the index"
    )


def with_columns(name: str, columns: Any, block: Any, partition_info: Any = None) -> Any:
    """The block, if it has the columns that its frame states, which Dask does not check."""
    if len(block) and column_names(block) is not None and not columns.equals(block.columns):
        raise ValueError(
            f"in block {partition_info['number']}, {name} has the columns "
            f"{list(block.columns)!r:.200}, but its frame states {list(columns)!r:.200}: every "
            "partition must have the same columns in the same order"
        )
    return block
