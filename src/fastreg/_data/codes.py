"""From whole numbers to codes that count from zero."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import Codes, Index, Mask, levels
from .._numerics.blocks import added, blocks
from .._numerics.threads import in_order

# They are coded through a table if their range is at most this many times their count.
_MOST_RANGE = 4


def _by_sorting(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.unique(values, return_inverse=True)[::-1]


def encoded_integers(
    values: NDArray[Any], scattered: Callable[..., Any] = _by_sorting, rows: Index | None = None
) -> tuple[Codes, NDArray[Any]]:
    """Each signed integer's place among the distinct ones, and those; on request for some `rows`
    alone. `scattered` finds the same for integers that lie far apart."""
    values = np.ascontiguousarray(values)
    low, high = levels.extremes(values)
    if high - low >= _MOST_RANGE * len(values) + 1000:
        places, distinct = scattered(values if rows is None else values[rows])
        return places.astype(np.int32), distinct
    codes = np.empty(len(values if rows is None else rows), np.int32)

    def encode(span: tuple[int, int]) -> Mask:
        mask = np.zeros(high - low + 1, dtype=bool)
        levels.from_zero(values, rows, low, codes, mask, *span)
        return mask

    occurs = added(in_order(encode, blocks(len(codes), 2 * len(codes), (high - low) // 64)))
    if len(distinct := occurs.nonzero()[0]) < len(occurs):
        levels.look_up(distinct, codes)
    return codes, distinct + low
