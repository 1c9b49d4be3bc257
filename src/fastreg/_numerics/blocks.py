"""Split work into blocks that depend on the job alone, never on the number of threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._kernels import Index
from .threads import in_order, is_nested

# A block of fewer multiply-adds does not repay handing it to a thread.
_LEAST_WORK = 400_000
# A block of more would keep Ctrl-C waiting.
_MOST_WORK = 2_000_000_000
_USUAL_BLOCKS = 16
# The vectors of a block of targets have about this many entries.
_TARGET_ENTRIES = 1 << 18

_Result = TypeVar("_Result")
_Summand = TypeVar("_Summand", bound=Any)


def even_spans(length: int, count: int) -> list[tuple[int, int]]:
    """The (start, stop) of each of `count` nearly equal parts of `length` items."""
    return [(length * k // count, length * (k + 1) // count) for k in range(count)]


def even_slices(length: int, most: int) -> list[slice]:
    """The fewest nearly equal slices of `length` items that have at `most` so many each."""
    count = -(-length // most)
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def blocks(length: int, work: float, output: int = 0) -> Sequence[tuple[int, int]]:
    """The (start, stop) of each block of a job of `work` multiply-adds over `length` items.
    Each block returns `output` numbers. The number of threads plays no part."""
    affordable = int(work / (_LEAST_WORK + 64 * output))
    if affordable < 2:
        return [(0, length)]
    # Blocks grow more slowly than the work, and come in powers of two, which share out evenly.
    count = 1 if is_nested() else min(1 << (affordable.bit_length() + 1) // 2, _USUAL_BLOCKS)
    count = min(max(count, min(int(work / _MOST_WORK), affordable)), length)
    return even_spans(length, count)


def in_slices(length: int, function: Callable[[slice], _Result], cost: int = 4) -> list[_Result]:
    """The results of a function on slices of a long vector, computed on threads. An entry takes as
    long as `cost` multiply-adds."""
    if len(spans := blocks(length, cost * length)) == 1:
        return [function(slice(0, length))]
    return list(in_order(function, [slice(*span) for span in spans]))


def taken(array: NDArray[Any], rows: Index) -> NDArray[Any]:
    """`array[rows]`, on threads. Every one of the rows must be in range."""
    array, out = np.ascontiguousarray(array), np.empty((len(rows), *array.shape[1:]), array.dtype)
    in_slices(len(rows), lambda s: array.take(rows[s], 0, out[s], "clip"))
    return out


def placed(values: NDArray[Any], rows: Index, out: NDArray[Any]) -> None:
    """`out[rows] = values`, on threads. The rows must be distinct."""
    in_slices(len(rows), lambda s: out.__setitem__(rows[s], values[s]))


def added(parts: Iterator[_Summand]) -> _Summand:
    """The sum of the parts, accumulated in place in the first."""
    total = next(parts)
    for part in parts:
        total += part
    return total


def target_blocks(count: int, length: int) -> list[slice]:
    """Slices of `count` targets, each with a vector of this length, that suit matrix products."""
    return even_slices(count, min(max(_TARGET_ENTRIES // length, 64), 2048))
