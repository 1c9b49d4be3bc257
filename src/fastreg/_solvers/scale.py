"""Estimates of the residuals' scale. Integer weights act as repeated rows."""

import math

import numpy as np

from .._design.storage import in_slices
from .._kernels import Array, pointwise

# The median of |r| for standard normal r.
NORMAL_MAD = 0.6744897501960817
# The middle 6% of a sample this large nearly always holds the median.
_SAMPLE = 4096


def _around_middle(values: Array) -> tuple[Array, int]:
    """Sizes that include the two in the middle, and the rank of the upper one among them."""
    n = len(values)
    if n > 8 * _SAMPLE:
        sample = np.sort(np.abs(values[:: n // _SAMPLE]))
        low, high = sample[[int(0.47 * len(sample)), int(0.53 * len(sample))]]
        parts = in_slices(n, lambda s: pointwise.sizes_between(values[s], low, high))
        near, rank = np.concatenate([part[0] for part in parts]), n // 2 - sum(p[1] for p in parts)
        if 0 < rank < len(near):
            return near, rank
    return np.abs(values), n // 2


def median_size(values: Array, weights: Array | None) -> float:
    """The median absolute value: midway between the middle two if the weight splits exactly."""
    if weights is None:
        odd, (values, middle) = len(values) % 2, _around_middle(np.ascontiguousarray(values))
        values.partition(middle)
        lower = values[middle] if odd else values[:middle].max()
        return float(lower + values[middle]) / 2
    values = np.abs(values)
    total = float(weights.sum())
    wanted, tie, above = total / 2, 1e-12 * total, math.inf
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


class MedianScale:
    """The median absolute residual, scaled to be the standard deviation of Gaussian noise."""

    def __init__(self, in_penalty: bool = False) -> None:
        self.in_penalty = in_penalty

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        return median_size(residuals, weights) / NORMAL_MAD


class JointScale:
    """The σ at which min(r², (δσ)²) averages σ²: it minimises σ/2 + mean Huber loss / σ."""

    in_penalty = True

    def __init__(self, delta: float) -> None:
        self.delta = delta

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        # Newton's method in σ², on a concave function that is linear in pieces.
        total = len(residuals) if weights is None else float(weights.sum())
        scale = guess or math.inf
        for _ in range(200):
            squares, outside = pointwise.clipped_squares(residuals, weights, self.delta * scale)
            room = total - self.delta**2 * outside
            scale, previous = math.sqrt(squares / room) if room > 0 else math.inf, scale
            if scale in (previous, 0):
                break
        return scale
