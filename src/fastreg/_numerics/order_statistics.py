"""Medians and other order statistics. Integer weights act as repeated rows."""

import math
from typing import Any

import numpy as np

from .._kernels import Array, Index, pointwise
from .blocks import in_slices

# The middle 6% of a sample this large nearly always holds the median.
_SAMPLE = 4096
_Band = tuple[float, float]


def sizes_in_bands(
    values: Array, weights: Array | None, first: _Band, second: _Band
) -> tuple[Index, float, float]:
    """The rows whose absolute value is in either band; then the total weight, and the weighted
    sum of squares, of the other values below the first band."""

    def search(s: slice) -> tuple[Index, float, float]:
        part = None if weights is None else weights[s]
        rows, mass, squares = pointwise.sizes_in_bands(values[s], part, first, second)
        return rows + s.start, mass, squares

    rows, masses, squares = zip(*in_slices(len(values), search), strict=True)
    return np.concatenate(rows), sum(masses), sum(squares)


def _around_middle(values: Array, weights: Array | None, total: float) -> tuple[Any, float]:
    """Rows that include the two in the middle, and the weight of those that are smaller."""
    if len(values) > 8 * _SAMPLE:
        every = slice(None, None, len(values) // _SAMPLE)
        sample, shares = np.abs(values[every]), np.array([0.47, 0.53])
        if weights is None:
            low, high = np.sort(sample)[(shares * len(sample)).astype(int)]
        else:
            low, high = np.quantile(sample, shares, method="inverted_cdf", weights=weights[every])
            weights = np.ascontiguousarray(weights)
        band = low, high
        rows, below, _ = sizes_in_bands(np.ascontiguousarray(values), weights, band, band)
        within, clear = len(rows) if weights is None else weights[rows].sum(), 1e-9 * total
        if below + clear < total / 2 < below + within - clear:
            return rows, below
    return slice(None), 0.0


def median_abs(values: Array, weights: Array | None) -> float:
    """The median absolute value: midway between the middle two if the weight splits exactly."""
    n = len(values)
    total = n if weights is None else float(weights.sum())
    rows, below = _around_middle(values, weights, total)
    values = np.abs(values[rows])
    if weights is None:
        values.partition(middle := n // 2 - int(below))
        lower = values[middle] if n % 2 else values[:middle].max()
        return float(lower + values[middle]) / 2
    weights, wanted, tie, above = weights[rows], total / 2 - below, 1e-12 * total, math.inf
    while len(values) > 2048:
        pivot = np.median(values[:: len(values) // 255])
        low = values <= pivot
        if low.all():
            break
        weight = float(weights @ low)
        if weight >= wanted - tie:
            above, chosen = min(above, values[~low].min()), np.flatnonzero(low)
        else:
            wanted, chosen = wanted - weight, np.flatnonzero(~low)
        values, weights = values[chosen], weights[chosen]
    order = np.argsort(values)
    ranks = np.searchsorted(np.cumsum(weights[order]), [wanted - tie, wanted + tie])
    return float(np.append(values[order], above)[ranks].mean())


def order_statistic(values: Array, share: float) -> float:
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def largest(scores: Array, count: int) -> Index:
    """The indices of the `count` largest scores, ascending. Among equals the first win."""
    if count >= len(scores):
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]
    chosen = scores > least
    chosen[np.flatnonzero(scores == least)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)
