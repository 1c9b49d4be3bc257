"""From whole numbers to codes that count from zero."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import Codes, levels

# They are coded through a table if their range is at most this many times their count.
_MOST_RANGE = 4


def _by_sorting(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.unique(values, return_inverse=True)[::-1]


def encoded_integers(
    values: NDArray[Any], scattered: Callable[..., Any] = _by_sorting
) -> tuple[Codes, NDArray[Any]]:
    """Each signed integer's place among the distinct ones, and those. `scattered` finds the same
    for integers that lie far apart."""
    values = np.ascontiguousarray(values)
    low, high = int(values.min()), int(values.max())
    if high - low >= _MOST_RANGE * len(values) + 1000:
        places, distinct = scattered(values)
        return places.astype(np.int32), distinct
    codes, occurs = levels.from_zero(values, low, high - low + 1)
    if not occurs.all():
        levels.look_up(np.cumsum(occurs, dtype=np.int32) - np.int32(1), codes)
    return codes, np.flatnonzero(occurs) + low
