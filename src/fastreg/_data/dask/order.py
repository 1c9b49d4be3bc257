"""Whether rows and columns can be matched by position.

Dask shuffles each selection of a frame's columns separately, and each time in another row order.
So collections line up only if the very same shuffles feed them all, in one computation.
`from_pandas` reorders rows too: it sorts them by their index.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..frames import column_names, is_dask, is_dask_frame, is_pandas, is_reordering

# The inner tasks of a shuffle on disk, between workers and by tasks. Persisting removes them.
_SHUFFLE_TASK = re.compile(r"zpartd-|(shuffle|hash-join)-transfer-|(split|group)-.*shuffle-")

UNREPEATABLE = (
    "Dask's shuffles (set_index, sort_values, shuffle, merge) do not repeat their row order. Call "
    "persist() on the shuffled frame before selecting its columns"
)
_KEEP_ORDER = "give from_pandas sort=False, or one frame that holds X, y and the weights"


def shuffles_in_graph(piece: Any) -> set[str]:
    """The names of those behind a delayed block."""
    keys = piece.__dask_graph__() if is_dask(piece) else ()
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return {name for name in names if isinstance(name, str) and _SHUFFLE_TASK.match(name)}


def shuffles_of_operands(frame: Any) -> list[set[str]]:
    """The names of those behind each frame that a `map_partitions` takes."""
    return [
        {node._name for node in operand.walk() if re.search("Shuffle|P2P", type(node).__name__)}
        for operand in frame.expr.lower_completely().dependencies()
    ]


def require_same_shuffles(names: Sequence[str], shuffles: Sequence[set[str]]) -> None:
    for name, own in zip(names, shuffles, strict=True):
        if own != shuffles[0]:
            raise ValueError(
                f"the rows of X and {name} cannot be matched by position: {UNREPEATABLE}, or pass "
                "X, y and sample_weight as columns of that one frame"
            )


def is_sorted_by_dask(values: Any) -> bool:
    """Whether this frame comes from one in memory whose rows `from_pandas` put in another order."""
    if not is_dask_frame(values):
        return False
    sources = (node for node in values.expr.walk() if type(node).__name__ == "FromPandas")
    return any(
        node.sort and not node.operand("frame").index.is_monotonic_increasing for node in sources
    )


def warn_if_sorted(names: Sequence[str], sources: Sequence[Any]) -> None:
    """An array has no index by which a pass could see that it was not sorted along with a frame."""
    arrays = [
        name
        for name, source in zip(names, sources, strict=True)
        if not (is_dask_frame(source) or is_pandas(source))
    ]
    for name, source in zip(names, sources, strict=True):
        if arrays and is_sorted_by_dask(source):
            warnings.warn(
                f"from_pandas has sorted the rows of {name} by their index, but {arrays[0]} has no "
                f"index and is matched by position. Unless it is sorted too, {_KEEP_ORDER}",
                stacklevel=5,
            )


@dataclass
class IndexComparison:
    """How the indexes of y and the weights differ from that of X, over some blocks."""

    checksums: dict[str, int]
    """For those that differ: the sum of their labels' hashes less that of X's."""

    @classmethod
    def of(cls, X: Any, others: Sequence[Any]) -> Self:
        checksums = {}
        for name, other in zip(("y", "sample_weight"), others, strict=False):
            if is_pandas(X) and is_pandas(other) and not X.index.equals(other.index):
                if is_reordering(X.index, other.index):
                    raise _reordered(name)
                checksums[name] = _checksum(other.index) - _checksum(X.index)
        return cls(checksums)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        names = {name for part in parts for name in part.checksums}
        return cls({name: sum(part.checksums.get(name, 0) for part in parts) for name in names})

    def require_same_order(self) -> None:
        """Unrelated indexes say nothing, but the same labels in another order betray a shuffle."""
        for name, checksum in sorted(self.checksums.items()):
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
