"""The usual size of the data's values, and the checks that float64 can square them."""

import math
from typing import Any

import numpy as np

from .._kernels import Array, Index
from .._kernels.passes import all_within
from .storage.base import Storage
from .validation import describe_column, describe_entry

# Products of variances outside this range would overflow or underflow.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-240, 1e240
_PILOT_RESPONSES = 63


def pilot_response(responses: Array) -> Any:
    """The median of a few values along the last axis: one that occurs, so a constant cancels."""
    sample = responses[..., :: responses.shape[-1] // _PILOT_RESPONSES + 1].copy()
    sample.sort()
    return sample[..., sample.shape[-1] // 2]


def usual_size(sample: Array, column_std: Array) -> Array:
    """Each `column_std`, but at most ten times the median size of the sample's non-zero entries."""
    sizes = np.sort(np.abs(sample), axis=0)
    middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
    typical = sizes[middle, np.arange(len(column_std))]
    return np.where(typical > 0, np.minimum(column_std, 10 * typical), column_std)


def has_finite_squares(values: Array) -> bool:
    """A quick proof that a vector has neither NaN nor infinity, which huge values fail too."""
    return math.isfinite(np.vdot(values, values))  # unlike @, it frees the GIL and does not warn


def check_finite(storage: Storage, names: tuple[Any, ...] | None) -> None:
    if found := storage.first_non_finite():
        row, column, value = found
        raise ValueError(
            f"X has {describe_entry(value)} in {describe_column(names, column)} "
            f"(row {row}): impute or drop it first"
        )


def check_columns(storage: Storage, names: tuple[Any, ...] | None, variance: Array) -> None:
    if all_within(variance, _LEAST_VARIANCE, _MOST_VARIANCE):
        return
    if not variance.max() < _MOST_VARIANCE:
        check_finite(storage, names)
        column = describe_column(names, int(np.argmin(variance < _MOST_VARIANCE)))
        raise ValueError(f"X has values too large to square in {column}: rescale it")
    flat = np.flatnonzero(variance < _LEAST_VARIANCE)
    while len(flat) and not _is_constant(storage, flat):
        if len(flat) == 1:
            column = describe_column(names, flat[0])
            raise ValueError(f"X has values too small to square in {column}: rescale it")
        first, second = np.array_split(flat, 2)
        flat = second if _is_constant(storage, first) else first


def _is_constant(storage: Storage, columns: Index) -> bool:
    return storage.shifted_columns(columns).is_all_shift()


def check_response(y: Array, y_shift: float, variance: float) -> None:
    if not variance < _MOST_VARIANCE:
        raise ValueError("y has values too large to square: rescale it")
    if variance < _LEAST_VARIANCE and (y != y_shift).any():
        raise ValueError("y has values too small to square: rescale it")


def check_responses(responses: Array, shifts: Array, variances: Array) -> None:
    for k, variance in enumerate(variances.tolist()):
        if not _LEAST_VARIANCE <= variance < _MOST_VARIANCE:
            check_response(responses[k], shifts[k], variance)
