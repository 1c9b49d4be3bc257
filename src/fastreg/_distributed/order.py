"""Whether rows and columns can be matched by position.

Dask shuffles each selection of a frame's columns separately, and each time in another row order.
So collections line up only if the very same shuffles feed them all, in one computation.
"""

import re
from collections.abc import Sequence
from typing import Any

# The inner tasks of a shuffle on disk, between workers and by tasks. Persisting removes them.
_SHUFFLE_TASK = re.compile(r"zpartd-|(shuffle|hash-join)-transfer-|(split|group)-.*shuffle-")

UNREPEATABLE = (
    "Dask's shuffles (set_index, sort_values, shuffle, merge) do not repeat their row order. Call "
    "persist() on the shuffled frame before selecting its columns"
)


def shuffles_in_graph(piece: Any) -> set[str]:
    """The names of those behind a delayed block."""
    keys = piece.__dask_graph__() if hasattr(piece, "__dask_graph__") else ()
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


def require_same_order(X: Any, other: Any, name: str) -> None:
    """Unrelated indexes say nothing, but the same labels in another order betray a shuffle."""
    if not (hasattr(X, "iloc") and hasattr(other, "iloc")) or X.index.equals(other.index):
        return
    ours, theirs = X.index, other.index
    if ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all():
        raise ValueError(
            f"X and {name} have the same index in different orders, but rows are matched by "
            f"position. {UNREPEATABLE}; or, if the positions are right, reset the index"
        )


def with_columns(name: str, columns: Any, block: Any, partition_info: Any = None) -> Any:
    """The block, if it has the columns that its frame states, which Dask does not check."""
    if len(block) and not columns.equals(getattr(block, "columns", columns)):
        raise ValueError(
            f"in block {partition_info['number']}, {name} has the columns "
            f"{list(block.columns)!r:.200}, but its frame states {list(columns)!r:.200}: every "
            "partition must have the same columns in the same order"
        )
    return block
