"""Estimates of the residuals' scale. Integer weights act as repeated rows."""

import math
from typing import Protocol

from .._kernels import Array, pointwise
from .._numerics.blocks import in_slices
from .._numerics.order_statistics import median_abs

# The median of |r| for standard normal r.
NORMAL_MAD = 0.6744897501960817


class MedianScale:
    """The median absolute residual, scaled to be the standard deviation of Gaussian noise."""

    def __init__(self, in_penalty: bool = False) -> None:
        self.in_penalty = in_penalty

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        return median_abs(residuals, weights) / NORMAL_MAD


class JointScale:
    """The σ at which min(r², (δσ)²) averages σ²: it minimises σ/2 + mean Huber loss / σ."""

    in_penalty = True

    def __init__(self, delta: float) -> None:
        self.delta = delta

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float:
        # Newton's method in σ², on a concave function that is linear in pieces.
        total = len(residuals) if weights is None else float(weights.sum())
        scale = guess or math.inf

        def sums(s: slice) -> tuple[float, float]:
            part = None if weights is None else weights[s]
            return pointwise.clipped_squares(residuals[s], part, self.delta * scale)

        for step in range(200):
            squares, outside = map(sum, zip(*in_slices(len(residuals), sums), strict=True))
            denominator = total - self.delta**2 * outside
            previous = scale
            scale = math.sqrt(squares / denominator) if denominator > 0 else math.inf
            # After the first step the scale only falls, until rounding takes over.
            if step and scale >= previous:
                return previous
            if scale in (previous, 0):
                break
        return scale


class ScaleRule(Protocol):
    """Estimates the scale of residuals."""

    in_penalty: bool
    """Whether alpha is multiplied by the scale."""

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float: ...
